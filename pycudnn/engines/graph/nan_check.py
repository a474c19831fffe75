"""Finds out, by trying, whether a fused kernel lets NaN through.

cuDNN's notes do not tell. In 9.19 most fused ReLUs do, and one of the TF32 kernels does not.
"""

from math import isnan
from typing import Any

import numpy as np

from pycudnn._ffi import lib, native
from pycudnn._ffi.owner import release_queued
from pycudnn.engines import Target
from pycudnn.problems.plan import UNSCALED, Plan, Problem

_GRAIN = 256
_known: dict[tuple[object, ...], bool] = {}
"""It is bounded by the number of cuDNN's kernels."""


def keeps_nan(plan: Plan, problem: Problem[Any], target: Target) -> bool:
    if not plan.fused or target.profile:
        return True
    gpu, out = target.gpu_queue.gpu, problem.output
    mode = problem.activation and problem.activation[0]
    graph = type(problem.params), mode, tuple(map(bool, problem.addends))
    key = gpu.architecture, graph, out.dtype, out.layout, plan.algorithm
    if key not in _known:
        _known[key] = _try(plan, problem, target)
        release_queued()
    return _known[key]


def _try(plan: Plan, problem: Problem[Any], target: Target) -> bool:
    queue, gpu, out = target.gpu_queue, target.gpu_queue.gpu, problem.output
    inputs = max(tensor.extent[1] for tensor in problem.inputs + problem.addends if tensor)
    result, scratch = (-(-n // _GRAIN) * _GRAIN for n in (inputs, out.extent[1]))
    memory = gpu.allocate(result + scratch + plan.scratch)
    start, first = memory.value, np.zeros(1, np.float32)
    pointers = [start] * problem.output_slots[0] + [start + result, start + result + scratch]
    with queue.aside() as stream:
        # Two of these bytes are a quiet NaN in either half type, and four are one in float32.
        gpu.call(lib.cuMemsetD16Async, start, 0x7FC0, result // 2, stream)
        gpu.call(lib.cuMemsetD8Async, start + result, 0, out.itemsize, stream)
        plan.launch(pointers, UNSCALED)
        gpu.call(
            lib.cuMemcpyDtoHAsync_v2, native.address_of(first), start + result, out.itemsize, stream
        )
    if out.dtype == "bfloat16":
        first = (first.view(np.uint32) << 16).view(np.float32)
    return isnan(first.view(np.float16 if out.dtype == "float16" else np.float32)[0])
