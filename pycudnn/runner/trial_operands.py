"""Operands in scratch memory, on which a plan can be tried without touching the caller's."""

from collections.abc import Callable
from functools import partial
from math import isnan

import numpy as np

from pycudnn._ffi import lib, native
from pycudnn.engines import Plan, Target
from pycudnn.engines.plan import binding
from pycudnn.problems.dtypes import FLOAT8S, FLOATS, QUANTIZED
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import ALIGNED, Shape, padded_size

_POSITIVE = 0x3C
"""In every float type, this byte repeated is a positive number of about 1 at most. A factor
of int8 keeps it too."""
_UPPER_HALF_OF = {"bfloat16": "float32", **dict.fromkeys(FLOAT8S, "float16")}
"""NumPy's types that stand in for those it lacks. An E4M3 read so keeps only its sign and order."""


class TrialOperands:
    def __init__(self, problem: Problem[object], scratch: int, target: Target) -> None:
        self._problem, self._gpu = problem, target.gpu_queue.gpu
        offsets, self.nbytes = dict.fromkeys(problem.operands, 0), 0
        for name, tensor in problem.tensors.items():
            low, high = tensor.extent
            # An operand is no better aligned here than it is in the call.
            offsets[name] = self.nbytes + padded_size(-low) + tensor.alignment % ALIGNED
            self.nbytes = padded_size(offsets[name] + high)
        self.memory = self._gpu.allocate(self.nbytes + scratch)
        self._addresses = {name: self.memory.value + offset for name, offset in offsets.items()}
        self._pointers = [*self._addresses.values(), self.memory.value + self.nbytes]
        alpha = 0.5 if problem.scaling == "general" else 1.0
        coef = problem.activation[1] if problem.activation else 0.0
        self._scalars = alpha, alpha * (problem.scaling != "none"), coef, 1.0

    def launcher(self, plan: Plan) -> Callable[[], None]:
        launch = plan.bind(binding(self._problem.operands, ["coef", "factor"]))
        return partial(launch, self._pointers, self._scalars)

    def fill_all(self, stream: int) -> None:
        self._gpu.call(lib.cuMemsetD8Async, self.memory.value, _POSITIVE, self.nbytes, stream)
        for name, tensor in self._problem.tensors.items():
            if name in self._problem.trial_values or tensor.dtype not in (*FLOATS, *QUANTIZED):
                self.fill(name, self._problem.trial_values.get(name, 0), stream)

    def fill(self, name: str, value: float, stream: int, index: Shape | None = None) -> None:
        """Sets an operand or one element. No memset takes eight bytes, so an upload is doubled."""
        tensor, offset = (
            self._problem[name].window(index, ()) if index else (self._problem[name], 0)
        )
        start, call = self._addresses[name] + offset + tensor.extent[0], self._gpu.call
        total = tensor.span * tensor.itemsize
        element = np.array(value, _UPPER_HALF_OF.get(tensor.dtype, tensor.dtype)).tobytes()
        if tensor.dtype in FLOAT8S and isnan(value):
            element = b"\x7f"  # The only NaN that both have.
        first = (element[-tensor.itemsize :] * 4096)[:total]
        call(lib.cuMemcpyHtoDAsync_v2, start, native.address_of(first), done := len(first), stream)
        while more := min(done, total - done):
            call(lib.cuMemcpyDtoDAsync_v2, start + done, start, more, stream)
            done += more

    def middle(self, name: str, stream: int) -> float:
        """The value of an operand's middle element. It waits for the stream."""
        tensor = self._problem[name]
        element = np.zeros(1, _UPPER_HALF_OF.get(tensor.dtype, tensor.dtype))
        to = native.address_of(element) + element.itemsize - tensor.itemsize
        source = self._addresses[name] + tensor.window([n // 2 for n in tensor.shape], ())[1]
        self._gpu.call(lib.cuMemcpyDtoHAsync_v2, to, source, tensor.itemsize, stream)
        return float(element[0])
