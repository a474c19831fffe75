"""cudnnCTCLoss. Its operands are checked on the host, so each call waits to fetch them."""

from collections.abc import Sequence
from itertools import pairwise
from math import inf, nan
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pycudnn._ffi import ffi, lib, native
from pycudnn._ffi.owner import Owned, created
from pycudnn._ffi.status import call_cudnn
from pycudnn.engines import Target
from pycudnn.engines.classic import calls
from pycudnn.engines.cudnn import DATA_TYPES
from pycudnn.errors import NotSupportedError
from pycudnn.problems.ctc import DX, LABEL_LENGTHS, LABELS, LENGTHS, LOSS, Ctc, X
from pycudnn.problems.options import INT_LIMIT
from pycudnn.problems.plan import SCRATCH, Answer, Plan, Problem, Refusal, Rewrite, stand_ins
from pycudnn.problems.tensor import Tensor

_MOST_WIDTH = 255
_MOST_SINGLE_STEPS = 256
"""cuDNN sums log probabilities in the type of x, and their error grows with the steps."""


def plan(problem: Problem[Ctc], target: Target) -> Answer:
    if problem.params.blank:
        return Refusal("cudnnCTCLoss needs a blank of 0")
    if problem.params.width > _MOST_WIDTH:
        return Refusal(f"the limit of a label is {_MOST_WIDTH} symbols")
    if problem.tensor(X).size >= INT_LIMIT:
        return Refusal("the limit of the classic calls is 2**31 - 1 elements")
    dtype = "float64" if problem.tensor(X).shape[0] > _MOST_SINGLE_STEPS else problem.output.dtype
    wanted = {
        slot: Tensor.dense(t.shape, dtype if slot in (X, LOSS, DX) else t.dtype)
        for slot, t in enumerate(problem.tensors)
        if t
    }
    if (conformed := stand_ins(problem, wanted)) != problem:
        return Rewrite(conformed)
    call = _Call(problem, target)
    if call.workspace > target.settings.workspace_limit:
        return Refusal(f"it needs {call.workspace:,} bytes, more than workspace_limit")
    return Plan(call.launch, "cudnnCTCLoss", call.workspace)


class _Call:
    def __init__(self, problem: Problem[Ctc], target: Target) -> None:
        self.problem, self.queue = problem, target.gpu_queue
        self.x = Tensor.dense(problem.tensor(X).shape, problem.output.dtype)
        (steps, batch, _), dtype = self.x.shape, DATA_TYPES[self.x.dtype]
        address = created(call_cudnn, lib.cudnnCreateCTCLossDescriptor)
        self.ctc = Owned(address, lib.cudnnDestroyCTCLossDescriptor)
        modes = lib.CUDNN_LOSS_NORMALIZATION_SOFTMAX, lib.CUDNN_CTC_ZERO_OOB_GRADIENTS
        call_cudnn(lib.cudnnSetCTCLossDescriptor_v9, address, dtype, *modes, _MOST_WIDTH)
        fields = dtype, 3, self.x.shape, self.x.strides
        self.x_desc = calls.descriptor("Tensor", *fields, setter="TensorNd")
        self.dx_desc = self.x_desc.value if problem.tensors[DX] else 0
        self.algorithm = lib.CUDNN_CTC_LOSS_ALGO_DETERMINISTIC

        # The longest labels that can be aligned need the most.
        longest = [1 + place % 2 for place in range(min(problem.params.width, steps))]
        size = ffi.new("size_t *")
        integers = [*longest * batch, 1], [len(longest)] * batch, [steps] * batch
        descriptors = self.queue.native.cudnn, self.x_desc.value, self.dx_desc
        query = *descriptors, *integers, self.algorithm, address, size
        call_cudnn(lib.cudnnGetCTCLossWorkspaceSize, *query)
        self.workspace: int = max(size[0], 16)

    def _fetch(self, pointers: list[int], slot: int, absent: object) -> list[Any]:
        if not (tensor := self.problem.tensors[slot]):
            return [absent] * self.x.shape[1]
        array = np.empty(tensor.shape, tensor.dtype)
        self.queue.download(native.address_of(array), pointers[slot], tensor.nbytes)
        return list(array.tolist())

    def _refuse_underflow(self, x: NDArray[Any], lengths: list[int]) -> None:
        """cuDNN 9.19 forms the probabilities themselves, and drops the paths through any that
        round to zero."""
        counted = np.isfinite(x) & (np.arange(len(x))[:, None] < lengths)[..., None]
        with np.errstate(over="ignore"):
            spread = x.max(2, where=counted, initial=-inf) - x.min(2, where=counted, initial=inf)
        if spread.max() > (most := int(-np.log(np.finfo(x.dtype).tiny * x.shape[2]))):
            raise NotSupportedError(f"cudnnCTCLoss needs the scores of a step to be within {most}")

    def _fill(self, tensor: Tensor, address: int, value: float) -> None:
        number = ffi.new("double *" if tensor.dtype == "float64" else "float *", value)
        descriptor = calls.tensor_descriptor(tensor)
        call_cudnn(lib.cudnnSetTensor, self.queue.native.cudnn, descriptor.value, address, number)

    def launch(self, pointers: list[int], scalars: Sequence[float]) -> None:
        if self.queue.device.is_capturing(self.queue.native.stream):
            raise NotSupportedError("cudnnCTCLoss reads host memory, so it cannot be captured")
        (steps, _, classes), width = self.x.shape, self.problem.params.width
        rows = self._fetch(pointers, LABELS, [])
        lengths = self._fetch(pointers, LENGTHS, steps)
        counts = self._fetch(pointers, LABEL_LENGTHS, width)
        x = np.empty(self.x.shape, self.x.dtype)
        self.queue.download(native.address_of(x), pointers[X], x.nbytes)
        # cuDNN gives a loss of 0 where no alignment exists, checks no range, and keeps a NaN out of
        # most of the gradient. Such a sample runs as a harmless one, and is then overwritten.
        symbols, known, spoiled = [], {}, {}
        for n, (row, length, count) in enumerate(zip(rows, lengths, counts)):
            label = row[:count]
            in_range = all(0 < symbol < classes for symbol in label)
            if not (in_range and 0 <= length <= steps and 0 <= count <= width):
                known[n], spoiled[n] = nan, steps
            elif not np.isfinite(x[:length, n].max(1)).all():
                known[n], spoiled[n] = nan, length
            elif count + sum(a == b for a, b in pairwise(label)) > length:
                known[n] = inf
            elif not length:
                known[n] = 0.0
            elif not count:
                raise NotSupportedError("cudnnCTCLoss gives an empty label a loss of 0")
            if n in known:
                label, lengths[n], counts[n] = [], 1, 0
            symbols += label
        self._refuse_underflow(x, lengths)

        data = self.queue.native.cudnn, self.x_desc.value, pointers[X]
        results = pointers[LOSS], self.dx_desc, pointers[DX]
        rest = self.algorithm, self.ctc.value, pointers[SCRATCH], self.workspace
        call_cudnn(lib.cudnnCTCLoss, *data, [*symbols, 1], counts, lengths, *results, *rest)

        # Rounding can take the loss of a nearly certain label below zero.
        certain = {n: 0.0 for n, loss in enumerate(self._fetch(pointers, LOSS, 0)) if loss < 0}
        for n, loss in (certain | known).items():
            self._fill(Tensor.dense([1], self.x.dtype), pointers[LOSS] + n * self.x.itemsize, loss)
        for n, length in enumerate(lengths if self.dx_desc else []):
            # cuDNN leaves the gradient unwritten past a sequence's end.
            start = spoiled.get(n, 0) if n in known else length
            for first, end, value in (start, steps, 0.0), (0, spoiled.get(n, 0), nan):
                if first < end:
                    part, offset = self.x.window((first, n), (end - first, 1, classes))
                    self._fill(part, pointers[DX] + offset, value)
