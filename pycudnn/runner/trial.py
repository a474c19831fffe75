"""Finds out, by trying, whether one of cuDNN's kernels keeps NaN and infinity.

Its notes do not tell. In 9.19 a fused TF32 ReLU loses NaN, and a float16 kernel for images of few
channels turns -inf into 0.
"""

import logging
from math import inf, nan
from typing import Any

import numpy as np

from pycudnn._ffi import lib, native
from pycudnn._ffi.owner import release_queued
from pycudnn.engines import Engine, Target
from pycudnn.engines.reference.formulas import ACTIVATIONS
from pycudnn.errors import OutOfMemoryError
from pycudnn.problems.plan import UNSCALED, Answer, Plan, Problem, Refusal, changing_plans

_GRAIN = 256
_log = logging.getLogger("pycudnn")
_verdicts: dict[tuple[object, ...], float | None] = {}
"""The value that each kernel loses, or None. cuDNN has only so many kernels, which bounds this."""


def on_trial(engine: Engine, *, names_kernels: bool) -> Engine:
    """The engine, less its plans that lose a value.

    Args:
        names_kernels: a plan's `algorithm` tells which kernel runs, so one trial serves all shapes.
    """

    def plan(problem: Problem[Any], target: Target) -> Answer:
        def tried(found: Plan) -> Answer:
            if found.needs_repair or target.profile or getattr(problem.params, "algorithm", None):
                return found
            key = _kernel_key(found, problem, target)
            try:
                lost = _verdicts[key] if key in _verdicts else _lost_value(found, problem, target)
            except _Inconclusive as reason:
                _log.info("%s was not tried on NaN and infinity: %s", found.algorithm, reason)
                return found
            finally:
                release_queued()
            if names_kernels:
                _verdicts[key] = lost
            return found if lost is None else Refusal(f"a kernel loses {lost}")

        return changing_plans(engine(problem, target), tried)

    return plan


class _Inconclusive(Exception):
    pass


def _kernel_key(plan: Plan, problem: Problem[Any], target: Target) -> tuple[object, ...]:
    out, mode = problem.output, problem.activation and problem.activation[0]
    graph = getattr(problem.params, "direction", None), mode, tuple(map(bool, problem.addends))
    dtypes = problem.tensor(0).dtype, out.dtype
    return target.gpu_queue.gpu.architecture, graph, dtypes, out.rank, out.layout, plan.algorithm


def _survivors(problem: Problem[Any]) -> list[float]:
    """The values that are not finite, and that the problem's activation leaves so."""
    if not problem.activation:
        return [nan, -inf, inf]
    mode, coef = problem.activation
    with np.errstate(all="ignore"):
        ends = ACTIVATIONS[mode][0](np.array([-inf, inf]), coef)
    return [nan, *(value for value, end in zip((-inf, inf), ends) if np.isinf(end))]


def _encoded(value: float, dtype: str) -> bytes:
    return (
        np.float32(value).tobytes()[2:] if dtype == "bfloat16" else np.array(value, dtype).tobytes()
    )


def _is_finite(element: bytes, dtype: str) -> bool:
    if dtype == "bfloat16":
        element, dtype = b"\0\0" + element, "float32"
    return bool(np.isfinite(np.frombuffer(element, dtype)[0]))


def _lost_value(plan: Plan, problem: Problem[Any], target: Target) -> float | None:
    """Fills the data operand with each value in turn, and all others with small numbers."""
    queue, gpu, out = target.gpu_queue, target.gpu_queue.gpu, problem.output
    # In a data gradient the filter comes first, and an infinite one would meet the padding's zeros.
    slot = int(getattr(problem.params, "direction", None) == "backward_data")
    data, others = problem.tensor(slot), [t for t in problem.inputs + problem.addends if t]
    others.remove(data)
    sizes = max(tensor.extent[1] for tensor in others), data.extent[1], out.extent[1]
    shared, poisoned, written = (-(-size // _GRAIN) * _GRAIN for size in sizes)
    try:
        memory = gpu.allocate(shared + poisoned + written + plan.scratch)
    except OutOfMemoryError as error:
        raise _Inconclusive(error) from None
    pointers = [memory.value] * problem.output_slots[0]
    pointers[slot] += shared
    pointers += [pointers[slot] + poisoned, pointers[slot] + poisoned + written]
    middle = pointers[-2] + out.window([size // 2 for size in out.shape], ())[1]

    def result(value: float, stream: int) -> bytes:
        """The element in the middle of the output, where padding is least likely to hide x."""
        first, element = _encoded(value, data.dtype) * (_GRAIN // data.itemsize), np.zeros(8, "u1")
        start, done = pointers[slot], _GRAIN
        gpu.call(lib.cuMemcpyHtoDAsync_v2, start, native.address_of(first), _GRAIN, stream)
        while done < poisoned:  # No memset takes eight bytes, so the pattern doubles instead.
            more = min(done, poisoned - done)
            gpu.call(lib.cuMemcpyDtoDAsync_v2, start + done, start, more, stream)
            done += more
        gpu.call(lib.cuMemsetD8Async, middle, 0, out.itemsize, stream)
        plan.launch(pointers, UNSCALED)
        gpu.call(lib.cuMemcpyDtoHAsync_v2, native.address_of(element), middle, out.itemsize, stream)
        return element.tobytes()[: out.itemsize]

    def trial(stream: int) -> float | None:
        gpu.call(lib.cuMemsetD8Async, memory.value, 0x3C, shared, stream)  # Positive in any type.
        for value in _survivors(problem):
            if _is_finite(result(value, stream), out.dtype):
                if result(4.0, stream) == result(-4.0, stream):
                    raise _Inconclusive("the middle of its result reads only padding")
                return value
        return None

    return queue.run_aside(trial)
