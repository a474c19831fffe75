"""Which problems cuDNN's fused attention may be given, and how their arrays must lie.

cuDNN plans for much that it then gets wrong, and crashes in planning on a last stride other than 1.
So nothing reaches it that has not passed here. docs/architecture.md lists the faults.
"""

from dataclasses import replace

from pycudnn._ffi import loader
from pycudnn.engines import Refusal, Rewrite, Target
from pycudnn.engines.answers import rewrite_to
from pycudnn.engines.errata import Erratum, Remedy, matching
from pycudnn.engines.kernel.source import power_of_two
from pycudnn.ops.attention.problem import ADDENDS, Attention, is_backward, score_shape
from pycudnn.problems.dtypes import HALVES
from pycudnn.problems.options import INT_LIMIT
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import ALIGNED, Shape, Tensor, ceil_div

PER_HEAD = ("q", "k", "v", "out", "y", "dy", "dq", "dk", "dv")
"""The operands that are (batch, heads, length, head size)."""
PER_KEY = ("k", "v", "dk", "dv")
VECTOR = 8
"""Sixteen bytes of a half type. Every stride but the last must be a multiple."""

GRID_LIMIT = 65535
LEAST_CAPACITY = 256
UNPADDED_HEAD_SIZE = 192
"""Past it, a large call's dq can be wrong unless v is as wide as k."""
_SMALL = 2**22
"""Elements of q that cost too little to be worth a tighter capacity."""


def _version() -> tuple[int, ...]:
    return loader.cudnn().version


def _addends(problem: Problem[Attention]) -> list[Tensor]:
    return [problem[name] for name in ADDENDS if name in problem.tensors]


def is_ordered(problem: Problem[Attention], target: Target) -> bool:
    """Whether dq is added up in a fixed order, which is also the only form that gives dbias."""
    return is_backward(problem) and (target.settings.deterministic or "dbias" in problem.tensors)


def _errata(problem: Problem[Attention], target: Target, remedy: Remedy) -> list[Erratum]:
    band, (_, heads, queries, keys) = problem.params, score_shape(problem)
    traits = {
        "gradient": is_backward(problem),
        "added in a fixed order": is_ordered(problem, target),
        "one query": queries == 1,
        "causal": band.after is not None,
        "a window that is not causal": band.before is not None and band.after != 0,
        "grouped heads": problem["k"].shape[1] != heads,
        "heads wider than 128": problem["q"].shape[3] > 128,
        "over 1024 keys": keys > 1024,
        "keys not a multiple of 128": keys % 128 > 0,
    }
    present = [trait for trait, holds in traits.items() if holds]
    found = matching("attention", present, target.architecture, _version())
    return [erratum for erratum in found if erratum.remedy == remedy]


def refusal(problem: Problem[Attention], target: Target) -> Refusal | None:
    band, backward = problem.params, is_backward(problem)
    _, heads, queries, keys = score_shape(problem)
    faults = {
        "cuDNN fuses only float16 and bfloat16": problem["q"].dtype not in HALVES,
        "cuDNN fuses attention only from compute capability 8.0": target.architecture < 80,
        **{str(erratum): True for erratum in _errata(problem, target, "barred")},
        "cuDNN finds the greatest score before scaling, so the scale must be positive": (
            not band.positive_scale
        ),
        "cuDNN has no gradient for one key": backward and keys == 1,
        "cuDNN ignores a mask or a bias for one query on one key": (
            queries == keys == 1 and bool(_addends(problem))
        ),
        "cuDNN cannot drop every weight": band.dropout == 1,
        "the forward pass drew a dropout mask that cuDNN cannot": band.own_mask,
        f"cuDNN takes at most {GRID_LIMIT} heads": heads > GRID_LIMIT,
        "cuDNN needs a mask or a bias to have every key": any(
            t.shape[3] < keys and t.shape[2] * keys > _SMALL for t in _addends(problem)
        ),
        "cuDNN compares a window's ends in float32": (
            band.before is not None and queries + keys >= 2**23
        ),
    }
    return next((Refusal(reason) for reason, holds in faults.items() if holds), None)


def has_ragged_plans(problem: Problem[Attention], target: Target) -> bool:
    return not _errata(problem, target, "planned for each shape")


def needs_length_mask(problem: Problem[Attention], target: Target) -> bool:
    """Whether a backward pass is wrong without one, though the caller gives no lengths."""
    (_, _, queries, keys), band = score_shape(problem), problem.params
    if _errata(problem, target, "given a length mask"):
        return True
    # The last tile's missing keys get a score of 0, whose weight overflows where the real ones are
    # all below -88, and dq is NaN. A causal mask hides them.
    hidden = band.after == 0 and (band.bottom_right or queries <= keys)
    return queries == 1 or (keys % 128 == 64 and not hidden and not is_ordered(problem, target))


def capacity(problem: Problem[Attention]) -> Shape:
    """The scores of the ragged plan that serves a problem. One query has kernels of its own."""
    (batch, heads, *lengths), parts = score_shape(problem), fold(problem)
    samples = power_of_two(batch)
    least = min(power_of_two(_SMALL // (samples * heads * problem["q"].shape[3])), LEAST_CAPACITY)
    sizes = (1 if n == 1 else max(power_of_two(n), least) for n in lengths)
    return samples * parts, heads // parts, *sizes


def _heads_lie_in_rows(tensor: Tensor) -> bool:
    """As in (B, S, H, D), where their stride does not depend on the length."""
    return tensor.shape[1] == 1 or tensor.shape[2] == 1 or tensor.strides[1] < tensor.strides[2]


def fold(problem: Problem[Attention]) -> int:
    """How many samples of a ragged plan each of the caller's is.

    With each key head a sample, the stride of those heads is in the offsets, and not in the plan.
    Each then needs its own copy of a bias, which is worth it only for one row.
    """
    apart = not all(_heads_lie_in_rows(problem[name]) for name in "kv")
    return problem["k"].shape[1] if apart and all(t.shape[2] == 1 for t in _addends(problem)) else 1


def _strides_stay(tensor: Tensor, parts: int) -> bool:
    """Whether those in a ragged plan depend on neither the batch nor the length."""
    (batch, heads, length, _), (sample, _, row, _) = tensor.shape, tensor.strides
    return (heads == parts or _heads_lie_in_rows(tensor)) and (1 in (batch, length) or row < sample)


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


def head_sizes(problem: Problem[Attention]) -> tuple[int, int]:
    """Those of k and of v as cuDNN is given them, in whole vectors."""
    keys, values = (ceil_div(problem[name].shape[3], VECTOR) * VECTOR for name in "kv")
    if is_backward(problem) and keys > UNPADDED_HEAD_SIZE:
        values = max(keys, values)
    return keys, values


def layout_request(problem: Problem[Attention], ragged: bool) -> Rewrite | None:
    """Zeros fill up a head, and change no product."""
    wanted, parts, (keys, values) = {}, fold(problem), head_sizes(problem)
    for name, tensor in problem.tensors.items():
        if name in PER_HEAD:
            shape = (*tensor.shape[:3], keys if name in ("q", "k", "dq", "dk") else values)
            fits = not ragged or _strides_stay(tensor, parts)
            if not (fits and shape == tensor.shape and is_vectorised(tensor)):
                wanted[name] = Tensor.dense(shape, tensor.dtype, (0, 2, 1, 3))
        elif name in ("stats", "key") and not (
            tensor.is_in("channels_first") and tensor.alignment >= ALIGNED
        ):
            wanted[name] = Tensor.dense(tensor.shape, tensor.dtype)
    return rewrite_to(problem.with_tensors(wanted), problem)
