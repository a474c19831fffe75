"""cudnnCTCLoss. Its operands are checked on the host, so each call waits to fetch them."""

from itertools import pairwise
from math import inf, nan
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pycudnn import raw
from pycudnn._ffi import native
from pycudnn.engines import Answer, Plan, Refusal, Target
from pycudnn.engines.answers import rewrite_to
from pycudnn.engines.classic import calls
from pycudnn.engines.plan import calling
from pycudnn.errors import NotSupportedError
from pycudnn.ops.ctc.problem import Ctc
from pycudnn.problems.dtypes import FLOATS
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import Tensor

_MAX_WIDTH = 255
_MAX_SINGLE_STEPS = 256
"""cuDNN sums log probabilities in the type of x, and their error grows with the steps."""
_SMALL_LOSS = 0.25


def plan(problem: Problem[Ctc], target: Target) -> Answer:
    if problem.params.blank:
        return Refusal("cudnnCTCLoss needs a blank of 0")
    if problem.params.width > _MAX_WIDTH:
        return Refusal(f"the limit of a label is {_MAX_WIDTH} symbols")
    calls.expect_32_bit_sizes(problem)
    dtype = "float64" if problem["x"].shape[0] > _MAX_SINGLE_STEPS else problem.output.dtype
    wanted = {
        name: Tensor.dense(t.shape, dtype if t.dtype in FLOATS else t.dtype)
        for name, t in problem.tensors.items()
    }
    if request := rewrite_to(problem.with_stand_ins(wanted), problem):
        return request
    call = _Call(problem, target)
    if call.workspace > target.settings.workspace_limit:
        return Refusal(f"it needs {call.workspace:,} bytes, more than workspace_limit")
    bind = calling(call.launch, "scratch", *problem.operands)
    return Plan(bind, "cudnnCTCLoss", call.workspace, runs_alone=True)


class _Call:
    def __init__(self, problem: Problem[Ctc], target: Target) -> None:
        self.problem, self.queue, self.handle = problem, target.gpu_queue, target.handle
        self.x = Tensor.dense(problem["x"].shape, problem.output.dtype)
        (steps, batch, _), dtype = self.x.shape, calls.data_type(self.x.dtype)
        self.ctc = raw.cudnnCreateCTCLossDescriptor()
        modes = raw.CUDNN_LOSS_NORMALIZATION_SOFTMAX, raw.CUDNN_CTC_ZERO_OOB_GRADIENTS
        raw.cudnnSetCTCLossDescriptor_v9(self.ctc, dtype, *modes, _MAX_WIDTH)
        self.x_desc = calls.tensor_descriptor(self.x, rank=3)
        self.dx_desc = self.x_desc if "dx" in problem.tensors else None
        self.algorithm = raw.CUDNN_CTC_LOSS_ALGO_DETERMINISTIC

        # The longest labels that can be aligned need the most.
        longest = [1 + place % 2 for place in range(min(problem.params.width, steps))]
        integers = [*longest * batch, 1], [len(longest)] * batch, [steps] * batch
        descriptors = self.handle, self.x_desc, self.dx_desc
        query = *descriptors, *integers, self.algorithm, self.ctc
        self.workspace = max(raw.cudnnGetCTCLossWorkspaceSize(*query), 16)

    def _download(self, tensor: Tensor, address: int) -> NDArray[Any]:
        array = np.empty(tensor.shape, tensor.dtype)
        self.queue.download(native.address_of(array), address, tensor.nbytes)
        return array

    def _fetch(self, pointers: dict[str, int], name: str, absent: object) -> list[Any]:
        if not (tensor := self.problem.operands[name]):
            return [absent] * self.x.shape[1]
        return list(self._download(tensor, pointers[name]).tolist())

    def _refuse_underflow(self, x: NDArray[Any], lengths: list[int]) -> None:
        """cuDNN 9.19 forms the probabilities themselves, and drops the paths through any that
        round to zero."""
        counted = np.isfinite(x) & (np.arange(len(x))[:, None] < lengths)[..., None]
        with np.errstate(over="ignore"):
            spread = x.max(2, where=counted, initial=-inf) - x.min(2, where=counted, initial=inf)
        if spread.max() > (most := int(-np.log(np.finfo(x.dtype).tiny * x.shape[2]))):
            raise NotSupportedError(f"cudnnCTCLoss needs the scores of a step to be within {most}")

    def _fill(self, tensor: Tensor, address: int, value: float) -> None:
        number = np.dtype(tensor.dtype).type(value)
        raw.cudnnSetTensor(self.handle, calls.tensor_descriptor(tensor), address, number)

    def _repair_certain_symbols(self, address: int, likely: list[int]) -> None:
        """A gradient is a symbol's probability less its share of the paths. cuDNN 9.19 leaves out
        the share where both round to 1. No right gradient exceeds its loss, so those stand out."""
        dx = self._download(self.x, address)
        part = dx[:, likely]
        dx[:, likely] = np.subtract(part, 1, out=part, where=part > 2 * _SMALL_LOSS)
        self.queue.upload(address, native.address_of(dx), dx.nbytes)

    def launch(self, scratch: int, *addresses: int) -> None:
        pointers = dict(zip(self.problem.operands, addresses))
        if self.queue.device.is_capturing(self.queue.native.stream):
            raise NotSupportedError("cudnnCTCLoss reads host memory, so it cannot be captured")
        (steps, _, classes), width = self.x.shape, self.problem.params.width
        rows = self._fetch(pointers, "labels", [])
        lengths = self._fetch(pointers, "lengths", steps)
        counts = self._fetch(pointers, "label_lengths", width)
        x = self._download(self.x, pointers["x"])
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

        data = self.x_desc, pointers["x"], [*symbols, 1], counts, lengths
        results = pointers["loss"], self.dx_desc, pointers["dx"]
        arguments = *data, *results, self.algorithm, self.ctc, scratch, self.workspace
        raw.cudnnCTCLoss(self.handle, *arguments)

        losses = list(enumerate(self._fetch(pointers, "loss", 0)))
        # Scores of -inf can bar every alignment, and cuDNN still gives a gradient.
        known = {n: inf for n, loss in losses if loss == inf} | known
        # Rounding can take the loss of a nearly certain label below zero.
        certain = {n: 0.0 for n, loss in losses if loss < 0}
        for n, loss in (certain | known).items():
            self._fill(
                Tensor.dense([1], self.x.dtype), pointers["loss"] + n * self.x.itemsize, loss
            )
        likely = [n for n, loss in losses if loss < _SMALL_LOSS and n not in known]
        if likely and self.dx_desc:
            self._repair_certain_symbols(pointers["dx"], likely)
        for n, length in enumerate(lengths if self.dx_desc else []):
            # cuDNN leaves the gradient unwritten past a sequence's end.
            start = spoiled.get(n, 0) if n in known else length
            for first, end, value in (start, steps, 0.0), (0, spoiled.get(n, 0), nan):
                if first < end:
                    part, offset = self.x.window((first, n), (end - first, 1, classes))
                    self._fill(part, pointers["dx"] + offset, value)
