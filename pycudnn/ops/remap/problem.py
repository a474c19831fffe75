"""Operations that read each axis of x at positions given by a formula. Here, pad and tile."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, TypeVar, get_args

from pycudnn.ops.gather.problem import expect_summable
from pycudnn.problems.hints import hint
from pycudnn.problems.messages import brief
from pycudnn.problems.numbers import check_element
from pycudnn.problems.options import (
    BOUNDARY_NAMES,
    FLAT_PADDING,
    INT_LIMIT,
    Pairs,
    choice,
    integer,
    is_sequence,
    shape_option,
)
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import Shape, Tensor

P = TypeVar("P")
PadMode = Literal["constant", "edge", "reflect", "symmetric", "wrap"]
PadWidths = int | Sequence[int | Sequence[int]]
Kind = Literal["edge", "reflect", "wrap", "nearest", "linear"]

_MODE_SLIPS = BOUNDARY_NAMES | {"fill": "constant", "zeros": "constant"}


class AxisMap(NamedTuple):
    """Place j on an axis of the result stands at `(step * j + start) / 2**shift` in x.

    A position outside x is moved to the edge, reflected or wrapped, by the kind of the remap.

    Attributes:
        first: with `size`, the part of x that is read. Positions count from there.
        inside: the places that read x at all. The others get the call's value.
        symmetric: a reflection repeats the edge, and so has a period of twice the size.
    """

    axis: int
    first: int
    size: int
    inside: range
    start: int
    step: int = 1
    shift: int = 0
    symmetric: bool = False

    def period(self, kind: Kind) -> int:
        if self.symmetric:
            return 2 * self.size
        return max(2 * self.size - 2, 1) if kind == "reflect" else self.size


@dataclass(frozen=True)
class Remap:
    """An axis that has no map is copied. An x of None leaves only the value.

    Attributes:
        fills: whether there may be places that are not `inside`.
        complex_value: whether the value was given as a complex number.
    """

    kind: Kind
    maps: tuple[AxisMap, ...]
    fills: bool = False
    complex_value: bool = False


def forward_problem(x: Tensor, shape: Shape, params: P) -> Problem[P]:
    return Problem(
        {"x": x if x.size else None}, {"out": Tensor.dense(shape, x.dtype, x.order)}, params
    )


def backward_problem(dy: Tensor, x_shape: Shape, params: P) -> Problem[P]:
    expect_summable(dy)
    return Problem({"dy": dy}, {"out": Tensor.dense(x_shape, dy.dtype, dy.order)}, params)


def _pairs(padding: Any, rank: int) -> Pairs:
    """(before, after) for every axis. A sequence is for the trailing axes."""
    pairs = []
    for entry in padding if is_sequence(padding) else [padding] * rank:
        sides = entry if is_sequence(entry) else (entry, entry)
        if len(sides) != 2:
            raise ValueError(
                f"padding is {brief(padding)}, but each axis takes an int or (before, after)"
            )
        pairs.append((integer("padding", sides[0]), integer("padding", sides[1])))
    if len(pairs) > rank:
        flat = len(pairs) in range(2, 2 * rank + 1, 2) and not any(map(is_sequence, padding))
        raise ValueError(
            f"padding is {brief(padding)}, which is for more axes than the {rank} there are"
            + hint(FLAT_PADDING * flat)
        )
    return ((0, 0),) * (rank - len(pairs)) + tuple(pairs)


def _pad(x: Shape, pairs: Pairs, mode: object) -> tuple[Shape, Remap]:
    name = choice("mode", mode, get_args(PadMode), _MODE_SLIPS)
    kind: Kind = "edge" if name == "constant" else "reflect" if name == "symmetric" else name
    shape, maps = tuple(size + sum(pair) for size, pair in zip(x, pairs)), []
    for axis, (size, length, (before, after)) in enumerate(zip(x, shape, pairs)):
        if not before and not after:
            continue
        if max(size, length, abs(before)) >= INT_LIMIT // 2:
            raise ValueError(f"axis {axis} would be padded or tiled past the limit of 2**30 - 1")
        # Negative padding crops first, and what is left is padded.
        first = max(-before, 0)
        kept, before = size - first - max(-after, 0), max(before, 0)
        if length < 0 or (length and kept < 1 and name != "constant"):
            raise ValueError(f"padding {pairs[axis]} leaves nothing to read on axis {axis} of {x}")
        if kept < 1:
            maps.append(AxisMap(axis, 0, 1, range(0), 0))
            continue
        inside = range(before, before + kept) if name == "constant" else range(length)
        found = AxisMap(axis, first, kept, inside, -before, symmetric=name == "symmetric")
        # Whole periods make every position positive, which a Divisor needs.
        maps.append(found if kind == "edge" else found._replace(start=-before % found.period(kind)))
    return shape, Remap(kind, tuple(maps), fills=name == "constant")


def check_pad(x: Tensor, padding: Any, mode: object, value: str) -> Problem[Remap]:
    check_element("value", value, x.dtype)
    shape, remap = _pad(x.shape, _pairs(padding, x.rank), mode)
    return forward_problem(x, shape, replace(remap, complex_value=value == "complex"))


def check_pad_backward(dy: Tensor, padding: Any, mode: object) -> Problem[Remap]:
    pairs = _pairs(padding, dy.rank)
    x = tuple(size - sum(pair) for size, pair in zip(dy.shape, pairs))
    if min(x, default=0) < 0:
        raise ValueError(f"dy is {dy.shape}, which is smaller than the padding, {pairs}")
    return backward_problem(dy, x, _pad(x, pairs, mode)[1])


def check_tile(x: Tensor, repeats: Any) -> Problem[Remap]:
    """To tile is to pad by wrapping."""
    counts = shape_option("repeats", repeats)
    x = x.reshaped((1,) * (len(counts) - x.rank) + x.shape)
    counts = (1,) * (x.rank - len(counts)) + counts
    pairs = tuple((0, (count - 1) * size) for count, size in zip(counts, x.shape))
    return forward_problem(x, *_pad(x.shape, pairs, "wrap"))
