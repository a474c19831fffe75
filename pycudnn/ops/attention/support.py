"""Which problems cuDNN's fused attention may be given, and how their arrays must lie.

cuDNN plans for much that it then gets wrong, and crashes in planning on a last stride other than 1.
So nothing reaches it that has not passed here. docs/architecture.md lists the faults.
"""

from dataclasses import replace

from pycudnn._ffi import loader
from pycudnn.engines import Refusal, Rewrite, Split, Target
from pycudnn.engines.answers import rewrite_to
from pycudnn.engines.kernel.source import power_of_two
from pycudnn.ops.attention.problem import Attention, is_backward, score_shape
from pycudnn.problems.dtypes import HALVES
from pycudnn.problems.options import INT_LIMIT
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import ALIGNED, Tensor, ceil_div

PER_HEAD = ("q", "k", "v", "out", "y", "dy", "dq", "dk", "dv")
"""The operands that are (batch, heads, length, head size)."""
PER_KEY = ("k", "v", "dk", "dv")
VECTOR = 8
"""Sixteen bytes of a half type. Every stride but the last must be a multiple."""

_GRID_LIMIT = 65535
_LEAST_CAPACITY = 256


def _version() -> tuple[int, ...]:
    return loader.cudnn().version


def refusal(problem: Problem[Attention]) -> Refusal | None:
    version, band, backward = _version(), problem.params, is_backward(problem)
    (_, heads, queries, keys), width = score_shape(problem), problem["q"].shape[3]
    windowed = band.before is not None and band.after != 0
    faults = {
        "cuDNN fuses only float16 and bfloat16": problem["q"].dtype not in HALVES,
        "cuDNN's attention has too many faults before 9.10.2": version < (9, 10, 2),
        "cuDNN 9.14.0 is wrong with this window": version == (9, 14, 0)
        and windowed
        and keys > 1024,
        "cuDNN 9.11 and 9.12 are wrong in this gradient": (
            backward and version[1] in (11, 12) and width > 128
        ),
        "cuDNN finds the greatest score before scaling, so the scale must be positive": (
            not band.positive_scale
        ),
        "cuDNN has no gradient for one key": backward and keys == 1,
        "cuDNN cannot drop every weight": band.dropout == 1,
        "the forward pass drew a dropout mask that cuDNN cannot": band.generator == "own",
        f"cuDNN takes at most {_GRID_LIMIT} heads": heads > _GRID_LIMIT,
        "cuDNN compares a window's ends in float32": (
            band.before is not None and queries + keys >= 2**23
        ),
    }
    return next((Refusal(reason) for reason, holds in faults.items() if holds), None)


def needs_length_mask(problem: Problem[Attention], ordered: bool) -> bool:
    """Whether a backward pass is wrong without one, though the caller gives no lengths."""
    (_, _, queries, keys), band = score_shape(problem), problem.params
    if _version() <= (9, 15, 0) and keys % 128:
        return True
    # The last tile's missing keys get a score of 0, whose weight overflows where the real ones are
    # all below -88, and dq is NaN. A causal mask hides them.
    hidden = band.after == 0 and (band.bottom_right or queries <= keys)
    return queries == 1 or (keys % 128 == 64 and not hidden and not ordered)


def capacity(length: int) -> int:
    """The length of the ragged plan that serves this one. One query has kernels of its own."""
    return 1 if length == 1 else max(power_of_two(length), _LEAST_CAPACITY)


def _heads_lie_in_rows(tensor: Tensor) -> bool:
    """As in (B, S, H, D), where no stride but the batch's depends on the length."""
    return tensor.shape[1] == 1 or tensor.shape[2] == 1 or tensor.strides[1] < tensor.strides[2]


def fold(problem: Problem[Attention]) -> int:
    """How many samples of a ragged plan each of the caller's is.

    With each key head a sample, the stride of those heads is in the offsets, and not in the plan.
    """
    apart = not all(_heads_lie_in_rows(problem[name]) for name in "kv")
    return problem["k"].shape[1] if apart and not {"mask", "bias"} & problem.tensors.keys() else 1


def is_vectorised(tensor: Tensor) -> bool:
    """Whether its rows lie apart, in order, and on whole vectors."""
    *outer, (width, last) = zip(tensor.shape, tensor.strides)
    strides_fit = all(step >= width and not step % VECTOR for size, step in outer if size > 1)
    return strides_fit and last == 1 and tensor.alignment >= ALIGNED and tensor.span < INT_LIMIT


def with_true_strides(tensor: Tensor) -> Tensor:
    """cuDNN reads the stride of an axis of size 1 too, which a caller may leave at anything."""
    strides = list(tensor.strides)
    for axis in (2, 1, 0):
        if tensor.shape[axis] == 1:
            inner = zip(tensor.shape[axis + 1 :], strides[axis + 1 :])
            strides[axis] = ceil_div(max(n * step for n, step in inner), VECTOR) * VECTOR
    return replace(tensor, strides=tuple(strides))


def layout_request(problem: Problem[Attention], ragged: bool) -> Rewrite | None:
    """Zeros fill a head size up to a whole vector, and change no product."""
    wanted, parts = {}, fold(problem)
    for name, tensor in problem.tensors.items():
        if name in PER_HEAD:
            shape = (*tensor.shape[:3], ceil_div(tensor.shape[3], VECTOR) * VECTOR)
            fits = not ragged or tensor.shape[1] == parts or _heads_lie_in_rows(tensor)
            if not (fits and shape == tensor.shape and is_vectorised(tensor)):
                wanted[name] = Tensor.dense(shape, tensor.dtype, (0, 2, 1, 3))
        elif name in ("stats", "key") and not (
            tensor.is_in("channels_first") and tensor.alignment >= ALIGNED
        ):
            wanted[name] = Tensor.dense(tensor.shape, tensor.dtype)
    return rewrite_to(problem.plain().with_tensors(wanted), problem)


def _workspace_per_head(problem: Problem[Attention], ragged: bool, ordered: bool) -> int:
    """In order, the backward pass keeps the gradient of every score. With grouped heads it keeps a
    dk and a dv for each query head.
    """
    if not is_backward(problem):
        return 0
    queries, keys = (capacity(n) if ragged else n for n in score_shape(problem)[2:])
    tiles = ceil_div(queries, 128) * ceil_div(keys, 128) * 128**2
    widths = sum(problem[name].shape[3] for name in "kv")
    grouped = problem["k"].shape[1] < problem["q"].shape[1]
    return 2 * (tiles * ordered + keys * widths * grouped)


def size_request(
    problem: Problem[Attention], target: Target, ragged: bool, ordered: bool
) -> Split | Refusal | None:
    """Cuts the batch, or else the heads, to fit cuDNN's grid, its 32 bits and the workspace."""
    (batch, heads, _, _), limit = score_shape(problem), target.settings.workspace_limit
    per_head = _workspace_per_head(problem, ragged, ordered)
    # The margin is for the small tables that cuDNN keeps there too.
    most_heads = (limit - limit // 64) // per_head if per_head else INT_LIMIT
    per_sample = max(problem[name].size // batch for name in PER_HEAD if name in problem.tensors)
    most = min(most_heads // heads, (INT_LIMIT - 1) // (4 * per_sample if ragged else per_sample))
    most = min(most, _GRID_LIMIT // (fold(problem) if ragged else 1))
    if ragged and most:
        most = power_of_two(most + 1) // 2
    if batch <= most:
        return None
    axis, length = (0, max(most, 1)) if batch > 1 else (1, most_heads)
    axes = {
        name: axis
        for name, tensor in problem.tensors.items()
        if name not in ("key", "state") and tensor.rank > axis and tensor.shape[axis] > 1
    }
    whole = axis == 0 or (0 < length < heads and problem["k"].shape[1] == heads)
    # Each piece would draw the same dropout mask, and would overwrite a dbias that they share.
    if not whole or problem.params.dropout or "dbias" in problem.tensors.keys() - axes:
        return Refusal("it needs more than workspace_limit, or is too large for cuDNN's kernels")
    return Split(axes, length)
