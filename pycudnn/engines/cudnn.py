"""What the two cuDNN engines share: their dtypes, and the convolutions that they accept."""

from dataclasses import replace
from functools import partial

from pycudnn._ffi import lib
from pycudnn.problems.convolution import Convolution, depth, products, shared_layout, slots
from pycudnn.problems.dtypes import HALVES
from pycudnn.problems.options import INT_LIMIT
from pycudnn.problems.plan import Choice, Problem, Refusal, Rewrite, Settings, Split, stand_ins
from pycudnn.problems.tensor import Layout, Tensor

DATA_TYPES: dict[str, int] = {
    "float16": lib.CUDNN_DATA_HALF,
    "bfloat16": lib.CUDNN_DATA_BFLOAT16,
    "float32": lib.CUDNN_DATA_FLOAT,
    "float64": lib.CUDNN_DATA_DOUBLE,
}


_WINOGRAD_DEPTH = (9 * 2**11, 2**18)
"""The longest sums of a forward pass or data gradient, and of a filter gradient."""


def convolution_mode(geometry: Convolution) -> int:
    return int(lib.CUDNN_CONVOLUTION if geometry.flip else lib.CUDNN_CROSS_CORRELATION)


def convolution_layout(problem: Problem[Convolution]) -> Layout:
    """The layout to run in. The large tensors decide, so that only a filter need be repacked."""
    x, w, y = map(problem.tensor, slots(problem))
    return shared_layout(*((y, x, w) if problem.params.direction == "backward_data" else (x, y, w)))


def laid_out(problem: Problem[Convolution], slot: int, dtype: str | None = None) -> Tensor:
    """A tensor as cuDNN wants it. It tells the layout from every stride, even of a size-1 axis."""
    tensor = problem.tensor(slot)
    return Tensor.laid_out(tensor.shape, dtype or tensor.dtype, convolution_layout(problem))


def in_float32(problem: Problem[Convolution], inputs_too: bool) -> Rewrite:
    """For a half result that will be scaled or summed, and so must not be rounded first."""
    wide = slots(problem) if inputs_too else problem.output_slots
    wanted = {s: laid_out(problem, s, "float32" if s in wide else None) for s in slots(problem)}
    params = replace(problem.params, exact_in_tf32=inputs_too)
    return Rewrite(replace(stand_ins(problem, wanted).plain(), params=params))


def channels_first(problem: Problem[Convolution]) -> list[Choice]:
    """A second try for a refused problem. cuDNN has more kernels for this layout, as in float64."""
    tensors = {slot: problem.tensor(slot) for slot in slots(problem)}
    wanted = stand_ins(problem, {s: Tensor.dense(t.shape, t.dtype) for s, t in tensors.items()})
    choice = Choice("channels first", partial(Rewrite, wanted), spare=True)
    return [choice] * (convolution_layout(problem) != "channels_first")


def winograd_pays(problem: Problem[Convolution]) -> bool:
    """Winograd's method rounds some ten times more than a direct sum, and its result must be
    checked for NaN. That is worth it only for large float32 problems, which it runs up to three
    times as fast. It would break the accuracy contract with a 5x5 filter, where it is wrong in the
    third digit, and on a very long sum.
    """
    w = problem.tensor(slots(problem).w)
    plain = problem == problem.plain() and not problem.params.exact_in_tf32
    accurate = (
        w.dtype == "float32"
        and max(w.shape[2:]) <= 3
        and depth(problem) <= _WINOGRAD_DEPTH[problem.params.direction == "backward_filter"]
    )
    return plain and accurate and products(problem) >= 2**30


def winograd_leads(problem: Problem[Convolution], settings: Settings) -> bool:
    """Where cuDNN's own first choice would be an FFT, and a direct sum takes two to three times as
    long. A forward pass stays a direct sum unless it is tuned.
    """
    geometry, w = problem.params, problem.tensor(slots(problem).w)
    regular = {*geometry.stride, *geometry.dilation, geometry.groups} == {1}
    return (
        geometry.direction == "backward_data"
        and (regular and w.shape[2:] == (3, 3) and min(w.shape[:2]) >= 64)
        and (not settings.tf32 and convolution_layout(problem) == "channels_first")
        and winograd_pays(problem)
    )


def conform(
    problem: Problem[Convolution],
    *,
    even: bool,
    scales: bool,
    mixes: bool,
    fuses: bool,
    most_batch: int,
) -> Problem[Convolution] | Rewrite | Split | Refusal:
    """The problem as a cuDNN engine can take it, or the next request that leads there.

    Args:
        even: whether the engine needs the same padding on both sides.
        scales: whether it takes alpha and beta at launch.
        mixes: whether it may give a float32 result from half inputs.
        fuses: whether it may apply the problem's addends and activation.
        most_batch: the largest batch that it takes.
    """
    if problem.output.dtype not in DATA_TYPES:
        return Refusal("cuDNN convolves float types only")
    pieces = _in_batches(problem, most_batch)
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
    used = (slot for slot, tensor in enumerate(wanted.tensors) if tensor)
    wanted = stand_ins(wanted, {slot: laid_out(problem, slot) for slot in used})
    return Rewrite(wanted) if wanted != problem else pieces or regular


def _regular_padding(problem: Problem[Convolution], even: bool) -> Problem[Convolution] | Rewrite:
    geometry, (x_slot, _, y_slot) = problem.params, slots(problem)
    x, w, y = map(problem.tensor, slots(problem))
    layout = convolution_layout(problem)
    size = geometry.output_size(x.shape[2:], w.shape[2:])
    if size != y.shape[2:]:  # A transposed convolution's output_padding has passed its stride.
        longer = Tensor.laid_out(y.shape[:2] + size, y.dtype, layout)
        return Rewrite(problem.with_tensors({y_slot: longer}))
    # Padding at the end that no window reaches makes no difference.
    mirrored = replace(geometry, padding=tuple((before, before) for before, _ in geometry.padding))
    if mirrored.output_size(x.shape[2:], w.shape[2:]) == size:
        return replace(problem, params=mirrored)
    if not even:
        return problem
    shape = x.shape[:2] + tuple(n + abs(b - a) for n, (b, a) in zip(x.shape[2:], geometry.padding))
    origin = (0, 0, *(max(before - after, 0) for before, after in geometry.padding))
    evened = replace(geometry, padding=tuple((min(pair), min(pair)) for pair in geometry.padding))
    padded = problem.with_tensors({x_slot: Tensor.laid_out(shape, x.dtype, layout)})
    return Rewrite(replace(padded, params=evened), {x_slot: origin})


def _in_batches(problem: Problem[Convolution], most_batch: int) -> Split | Refusal | None:
    """Keeps each tensor under 2**31 elements, since many of cuDNN's kernels index in 32 bits."""
    x, w, y = map(problem.tensor, slots(problem))
    batch = x.shape[0]
    sample = max(x.size, y.size) // batch
    if max(sample, w.size) >= INT_LIMIT:
        return Refusal("the limit for one sample, and for the filter, is 2**31 - 1 elements")
    length = min((INT_LIMIT - 1) // sample, most_batch)
    if batch <= length:
        return None
    # A multiple of 8 samples keeps every piece aligned.
    return Split({slots(problem).x: 0, slots(problem).y: 0}, length // 8 * 8 or length)
