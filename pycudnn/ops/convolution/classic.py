"""cudnnConvolutionForward, BackwardData, BackwardFilter and BackwardBias."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from pycudnn import raw
from pycudnn._ffi import lib
from pycudnn.engines import Answer, Choice, Choices, Refusal, Rewrite, Target
from pycudnn.engines.classic import calls
from pycudnn.engines.classic.calls import ALPHA, BETA
from pycudnn.engines.errata import MAX_TMA_PADDING, WIDE_PADDING
from pycudnn.errors import CudnnError
from pycudnn.ops.convolution import cudnn
from pycudnn.ops.convolution.problem import ALGORITHMS, TRANSFORMS, Convolution, shared_layout
from pycudnn.ops.reduction.problem import Reduction
from pycudnn.problems.dtypes import HALVES, accumulator
from pycudnn.problems.messages import warn
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import Tensor, axis_order

# The part of the functions' names, and of the algorithms' constants, that tells the pass.
_NAMES = {
    "forward": ("Forward", "FWD"),
    "backward_data": ("BackwardData", "BWD_DATA"),
    "backward_filter": ("BackwardFilter", "BWD_FILTER"),
}
_MAX_SERIAL_BATCH = 2048

AddsInHalf = Callable[[Problem[Convolution], Target], bool]
"""Whether the heuristics' first engine adds in a half type. The classic calls follow them too."""


class _Call:
    """The descriptors of one problem. All three passes take two inputs and then the output."""

    def __init__(self, problem: Problem[Convolution], target: Target, first: AddsInHalf) -> None:
        self._problem, self._target, self._first_adds_in_half = problem, target, first
        self._pass, constant = _NAMES[problem.params.direction]
        self._codes = {
            name: getattr(
                lib, f"CUDNN_CONVOLUTION_{constant}_ALGO_{name.removeprefix('algo_').upper()}"
            )
            for name in ALGORITHMS[problem.params.direction]
        }
        self._tensors = {name: self._describe(name) for name in problem.tensors}

    def _describe(self, name: str) -> Any:
        tensor = cudnn.laid_out(self._problem, name)
        if name != "w":
            return calls.tensor_descriptor(tensor)
        last = cudnn.layout(self._problem) == "channels_last"
        order = lib.CUDNN_TENSOR_NHWC if last else lib.CUDNN_TENSOR_NCHW
        dtype = calls.data_type(tensor.dtype)
        return calls.descriptor(
            "Filter", dtype, order, tensor.rank, tensor.shape, setter="FilterNd"
        )

    def _convolution(self) -> Any:
        geometry, dtype = self._problem.params, self._problem.output.dtype
        convolution = calls.descriptor(
            "Convolution",
            len(geometry.stride),
            [before for before, _ in geometry.padding],
            geometry.stride,
            geometry.dilation,
            lib.CUDNN_CONVOLUTION if geometry.flip else lib.CUDNN_CROSS_CORRELATION,
            calls.data_type(accumulator(dtype)),
            setter="ConvolutionNd",
        )
        math = lib.CUDNN_TENSOR_OP_MATH if dtype in HALVES else lib.CUDNN_DEFAULT_MATH
        if dtype == "float32" and not (self._target.settings.tf32 or geometry.exact_in_tf32):
            math = lib.CUDNN_FMA_MATH  # The default permits TF32.
        raw.cudnnSetConvolutionMathType(convolution, math)
        raw.cudnnSetConvolutionGroupCount(convolution, geometry.groups)
        return convolution

    def _query(self, what: str, convolution: object, last: int) -> Any:
        a, b, out = self._tensors.values()
        function = getattr(raw, f"cudnnGetConvolution{self._pass}{what}")
        return function(self._target.handle, a, b, convolution, out, last)

    def _suggested(self, convolution: object) -> dict[str, bool]:
        """The algorithms that cuDNN offers, best first, and whether each is deterministic."""
        _, found = self._query("Algorithm_v7", convolution, 32)
        names = {code: name for name, code in self._codes.items()}
        suggested: dict[str, bool] = {}
        for each in found:
            if each.status == 0 and each.algo in names:
                repeatable = each.determinism == lib.CUDNN_DETERMINISTIC
                suggested[names[each.algo]] = suggested.get(names[each.algo], True) and repeatable
        return suggested

    def choices(self) -> Choices:
        convolution = self._convolution()
        suggested = self._suggested(convolution)
        # Transforms round more than a direct sum does, so they do not run unasked.
        names = [name for name in suggested if name not in TRANSFORMS]
        if cudnn.winograd_pays(self._problem):
            winograd = [name for name in suggested if name.startswith("winograd")]
            leads = cudnn.winograd_leads(self._problem, self._target.settings)
            names = winograd + names if leads else names + winograd
        if named := self._problem.params.algorithm:
            names = [named]
        return Choices(
            Choice(name, partial(self._answer, convolution, name, suggested.get(name, False)))
            for name in names
        )

    def _answer(self, convolution: object, name: str, repeatable: bool) -> Answer:
        if self._target.settings.deterministic and not repeatable:
            return Refusal(f"{name} is not known to be deterministic")
        problem = self._problem
        if problem.params.algorithm or not self._adds_in_half(name):
            return self._plan(convolution, name)
        wide = cudnn.in_float32(problem, inputs_too=True).problem
        named = replace(wide, params=replace(wide.params, algorithm=name))
        widened = _heed_errata(wide, self._target) or Rewrite(named)
        is_data_algo_1 = (name, problem.params.direction) == ("algo_1", "backward_data")
        if not is_data_algo_1 or cudnn.is_misaligned_product(problem):
            return widened
        # This meets the accuracy contract as it is, and in float32 it may need more workspace.
        as_it_is = Choice("in float16", partial(self._plan, convolution, name), fallback=True)
        return Choices([Choice("", lambda: widened), as_it_is])

    def _adds_in_half(self, algorithm: str) -> bool:
        """The atomics of algo_0 and algo_3 add in the type of the result. So do some engines of
        algo_1 and of implicit_precomp_gemm, which run one where the heuristics put it first,
        whatever its notes.
        """
        problem = self._problem
        geometry, dtype = problem.params, problem.output.dtype
        if dtype not in HALVES or algorithm not in ("algo_1", "implicit_precomp_gemm"):
            return dtype in HALVES and algorithm in ("algo_0", "algo_3")
        errata = cudnn.errata(problem, self._target)
        avoided = {each.engine for each in errata if each.remedy.endswith("by classic calls")}
        # Only where channels are few does it run engine 2 though that is not first.
        if problem["w"].shape[1] >= 32 or set(geometry.dilation) != {1}:
            avoided.discard(2)
        # The one noted engine that leads a forward pass, that of a stem, was measured to be exact.
        gradient = geometry.direction != "forward"
        return bool(avoided) or (gradient and self._first_adds_in_half(problem, self._target))

    def _plan(self, convolution: object, name: str) -> Answer:
        problem, code = self._problem, self._codes[name]
        a, b, out = ((tensor, operand) for operand, tensor in self._tensors.items())
        function = getattr(lib, f"cudnnConvolution{self._pass}")
        try:
            size = self._query("WorkspaceSize", convolution, code)
            arguments = [ALPHA, *a, *b, convolution, code, "scratch", size, BETA, *out]
            plan = calls.call_plan(self._target, function, arguments, problem.output.dtype, size)
        except CudnnError as error:
            return replace(Refusal.of(error), reason=f"{name}: {error}")
        return replace(plan, algorithm=name, needs_repair=name in TRANSFORMS)


def _heed_errata(problem: Problem[Convolution], target: Target) -> Refusal | None:
    """An algorithm does not tell which engine runs it, so one barred engine taints them all.

    Winograd's method is the exception, since it has algorithms of its own. Those and the FFTs
    never reach the engines that fail on a wide padding, which are direct sums.
    """
    transforms = problem.params.algorithm in TRANSFORMS
    for erratum in cudnn.errata(problem, target):
        if erratum.remedy != "barred" or (transforms and WIDE_PADDING in erratum.traits):
            continue
        reason = f"{erratum}, and a classic call may run that engine"
        if not (problem.params.algorithm or target.settings.engine == "classic"):
            return Refusal(reason)
        if (reason,) not in target.warned:
            target.warned.add((reason,))
            warn(f"{reason}. Name neither an engine nor an algorithm to avoid it.")
    return None


def plan(first: AddsInHalf, problem: Problem[Convolution], target: Target) -> Answer:
    conformed = cudnn.conform(
        problem, target, even=True, scales=True, mixes=False, fuses=False, max_batch=65535
    )
    if not isinstance(conformed, Problem):
        return conformed
    if problem.params.algorithm in TRANSFORMS and not problem.is_plain:
        return Rewrite(problem.plain())
    # A classic call cannot pass over the engines that fail on a wide padding, so it is given less.
    too_wide = any(WIDE_PADDING in each.traits for each in cudnn.errata(conformed, target))
    if too_wide and problem.params.algorithm not in TRANSFORMS:
        return cudnn.with_even_padding(conformed, MAX_TMA_PADDING)
    if refusal := _heed_errata(conformed, target):
        return refusal
    call = _Call(conformed, target, first)
    return Choices([Choice("", call.choices), *cudnn.channels_first(problem)])


def plan_bias(problem: Problem[Reduction], target: Target) -> Answer:
    dy = problem["x"]
    (batch, channels, *_), layout = dy.shape, shared_layout(dy)
    # A thread of cuDNN's takes every sample in turn, so a long batch is laid out as one sample.
    long = batch > _MAX_SERIAL_BATCH
    order = (1, 0, *range(2, dy.rank)) if long else axis_order(layout, dy.rank)
    if request := calls.conform(problem, order, dy.size / channels / calls.SUMMING_THREADS):
        return request
    given, db = (
        calls.described(
            Tensor.dense((1, channels, tensor.size // channels), dy.dtype)
            if long
            else Tensor.laid_out(tensor.shape, dy.dtype, layout),
            name,
        )
        for name, tensor in problem.tensors.items()
    )
    arguments = [ALPHA, *given, BETA, *db]
    return calls.call_plan(target, lib.cudnnConvolutionBackwardBias, arguments, dy.dtype)
