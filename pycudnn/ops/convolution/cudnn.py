"""What the two cuDNN engines share: the convolutions that they accept."""

from dataclasses import replace
from functools import partial
from math import prod

from pycudnn._ffi import loader
from pycudnn.engines import Choice, Refusal, Rewrite, Settings, Split, Target
from pycudnn.engines.answers import rewrite_to
from pycudnn.engines.errata import (
    DEPTHWISE,
    MAX_TMA_PADDING,
    MISALIGNED_PRODUCT,
    WIDE_PADDING,
    Erratum,
    matching,
)
from pycudnn.ops.convolution.problem import Convolution, depth, products, shared_layout
from pycudnn.ops.quantization.products import are_8_bit
from pycudnn.problems.dtypes import FLOATS, HALVES
from pycudnn.problems.options import INT_LIMIT
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import Layout, Tensor

_WINOGRAD_DEPTH = (9 * 2**14, 2**19)
"""The longest sums of a forward pass or data gradient, and of a filter gradient. The error
grows with their root, and is 3.6e-5 at the second."""
MAX_SERIAL_DEPTH = 2**21
"""The error of adding one term after another passes the contract's bound at twice as many."""


def may_use_tensor_cores(dtype: str, geometry: Convolution, target: Target) -> bool:
    tf32 = target.settings.tf32 or geometry.exact_in_tf32
    return dtype in HALVES or (dtype == "float32" and tf32)


def errata(problem: Problem[Convolution], target: Target) -> list[Erratum]:
    """The known faults that cuDNN's engines have on this problem."""
    geometry, dtype = problem.params, problem.output.dtype
    traits = {f"{len(geometry.stride)}-D", dtype}
    if may_use_tensor_cores(dtype, geometry, target):
        traits.add("tensor cores")
    if max(map(max, geometry.padding)) > MAX_TMA_PADDING:
        traits.add(WIDE_PADDING)
    if problem["w"].shape[:2] == (geometry.groups, 1) and geometry.groups % 8 == 0:
        traits.add(DEPTHWISE)
    if depth(problem) > MAX_SERIAL_DEPTH:
        traits.add("sums of millions")
    if is_misaligned_product(problem):
        traits.add(MISALIGNED_PRODUCT)
    operation = "fused " * problem.has_epilogue + geometry.direction
    return matching(operation, traits, target.architecture, loader.cudnn().version)


def is_misaligned_product(problem: Problem[Convolution]) -> bool:
    """Whether it is a plain product of half matrices, with rows that are not whole vectors."""
    geometry, (outputs, inputs, *taps) = problem.params, problem["w"].shape
    plain = {*taps, *geometry.stride, geometry.groups} == {1}
    if not plain or any(map(any, geometry.padding)) or problem.output.dtype not in HALVES:
        return False
    rows, positions = [outputs, inputs], prod(problem["y"].shape[2:])
    if layout(problem) == "channels_first":
        if geometry.direction == "backward_filter":  # cuDNN's is exact in this layout.
            return False
        rows += [positions] * (positions > 1)
    return any(length % 8 for length in rows)


def layout(problem: Problem[Convolution]) -> Layout:
    """The layout to run in. The large tensors decide, so that only a filter need be repacked."""
    order = "yxw" if problem.params.direction == "backward_data" else "xyw"
    tensors = [problem[name] for name in order]
    if are_8_bit(problem["x"], problem["w"]) and not any(tensor.layout for tensor in tensors):
        return "channels_last"  # cuDNN's 8-bit kernels have no other.
    return shared_layout(*tensors)


def laid_out(problem: Problem[Convolution], name: str, dtype: str | None = None) -> Tensor:
    """A tensor as cuDNN wants it. It tells the layout from every stride, even of a size-1 axis."""
    return Tensor.laid_out(problem[name].shape, dtype or problem[name].dtype, layout(problem))


def in_float32(problem: Problem[Convolution], inputs_too: bool) -> Rewrite:
    """For a half result that must not be rounded yet, or a half type that cuDNN cannot take."""
    wanted = {
        name: laid_out(problem, name, "float32" if inputs_too or name in problem.outputs else None)
        for name in "xwy"
    }
    params = replace(problem.params, exact_in_tf32=inputs_too)
    return Rewrite(replace(problem.with_stand_ins(wanted).plain(), params=params))


def channels_first(problem: Problem[Convolution]) -> list[Choice]:
    """A second try for a refused problem. cuDNN has more kernels for this layout, as in float64."""
    dense = {name: Tensor.dense(problem[name].shape, problem[name].dtype) for name in "xwy"}
    choice = Choice(
        "channels first", partial(Rewrite, problem.with_stand_ins(dense)), fallback=True
    )
    return [choice] * (layout(problem) != "channels_first")


def guard_pays(problem: Problem[Convolution]) -> bool:
    """Whether the padded copy of x that lost_infinity.py saves costs more than its launches."""
    half = {tensor.dtype for tensor in problem.tensors.values()} == {"float16"}
    forward = problem.params.direction == "forward" and problem.is_plain
    return half and forward and problem["x"].size >= 2**21 and problem["w"].shape[1] % 8 > 0


def winograd_pays(problem: Problem[Convolution]) -> bool:
    """Winograd's method rounds some ten times more than a direct sum, and its result must be
    checked for NaN. That is worth it only for large float32 problems, which it runs up to four
    times as fast. It would break the accuracy contract with a 5x5 filter, where it is wrong in the
    third digit, and on a very long sum.
    """
    w = problem["w"]
    plain = problem.is_plain and not problem.params.exact_in_tf32
    accurate = (
        w.dtype == "float32"
        and max(w.shape[2:]) <= 3
        and depth(problem) <= _WINOGRAD_DEPTH[problem.params.direction == "backward_filter"]
    )
    least = 2**28 if problem.params.direction == "backward_filter" else 2**30
    return plain and accurate and products(problem) >= least


def winograd_leads(problem: Problem[Convolution], settings: Settings) -> bool:
    """Where cuDNN's own first choice would be an FFT, and a direct sum takes two to three times as
    long. A forward pass stays a direct sum unless it is tuned.
    """
    geometry, w = problem.params, problem["w"]
    regular = {*geometry.stride, *geometry.dilation, geometry.groups} == {1}
    return (
        geometry.direction == "backward_data"
        and (regular and w.shape[2:] == (3, 3) and min(w.shape[:2]) >= 64)
        and (not settings.tf32 and layout(problem) == "channels_first")
        and winograd_pays(problem)
    )


def conform(
    problem: Problem[Convolution],
    target: Target,
    *,
    even: bool,
    scales: bool,
    mixes: bool,
    fuses: bool,
    max_batch: int,
) -> Problem[Convolution] | Rewrite | Split | Refusal:
    """The problem as a cuDNN engine can take it, or the next request that leads there.

    Args:
        even: whether the engine needs the same padding on both sides.
        scales: whether it takes alpha and beta at launch.
        mixes: whether it may give a float32 result from half inputs.
        fuses: whether it may apply the problem's addends and activation.
        max_batch: the largest batch that it takes.
    """
    if problem.output.dtype not in FLOATS:
        return Refusal("cuDNN convolves float types only")
    if any(problem[name].dtype == "bfloat16" for name in "xwy") and not target.has_bfloat16:
        return in_float32(problem, inputs_too=True)
    pieces = _in_batches(problem, max_batch)
    if isinstance(pieces, Refusal):
        return pieces
    summed = pieces is not None and problem.params.direction == "backward_filter"
    if problem.output.dtype in HALVES and (problem.scaling == "general" or summed):
        return in_float32(problem, inputs_too=not mixes)
    regular = _regular_padding(problem, even)
    if isinstance(regular, Rewrite):
        return regular
    wanted = problem
    if problem.has_epilogue:
        wanted = problem if fuses and not pieces else problem.plain()
    elif problem.scaling == "general" and (pieces or not scales):
        wanted = problem.plain()
    wanted = wanted.with_stand_ins({name: laid_out(problem, name) for name in wanted.tensors})
    return rewrite_to(wanted, problem) or pieces or regular


def _regular_padding(problem: Problem[Convolution], even: bool) -> Problem[Convolution] | Rewrite:
    geometry, x, w, y = problem.params, problem["x"], problem["w"], problem["y"]
    size = geometry.output_size(x.shape[2:], w.shape[2:])
    if size != y.shape[2:]:  # A transposed convolution's output_padding has passed its stride.
        longer = Tensor.laid_out(y.shape[:2] + size, y.dtype, layout(problem))
        return Rewrite(problem.with_tensors({"y": longer}))
    # Padding at the end that no window reaches makes no difference.
    mirrored = replace(geometry, padding=tuple((before, before) for before, _ in geometry.padding))
    if mirrored.output_size(x.shape[2:], w.shape[2:]) == size:
        return replace(problem, params=mirrored)
    return with_even_padding(problem) if even else problem


def with_even_padding(problem: Problem[Convolution], most: int = INT_LIMIT) -> Rewrite:
    """Leaves cuDNN the same padding on both sides, up to `most`. The rest becomes part of x."""
    geometry, x = problem.params, problem["x"]
    kept = [min(*pair, most) for pair in geometry.padding]
    moved = [(before - n, after - n) for (before, after), n in zip(geometry.padding, kept)]
    shape = x.shape[:2] + tuple(n + sum(pair) for n, pair in zip(x.shape[2:], moved))
    origin = (0, 0, *(before for before, _ in moved))
    evened = replace(geometry, padding=tuple((n, n) for n in kept))
    padded = problem.with_tensors({"x": Tensor.laid_out(shape, x.dtype, layout(problem))})
    return Rewrite(replace(padded, params=evened), {"x": origin})


def _in_batches(problem: Problem[Convolution], max_batch: int) -> Split | Refusal | None:
    """Keeps each tensor under 2**31 elements, since many of cuDNN's kernels index in 32 bits."""
    x, w, y = problem["x"], problem["w"], problem["y"]
    batch = x.shape[0]
    sample = max(x.size, y.size) // batch
    if max(sample, w.size) >= INT_LIMIT:
        return Refusal("the limit for one sample, and for the filter, is 2**31 - 1 elements")
    length = min((INT_LIMIT - 1) // sample, max_batch)
    if batch <= length:
        return None
    # A multiple of 8 samples keeps every piece aligned.
    return Split({"x": 0, "y": 0}, length // 8 * 8 or length)
