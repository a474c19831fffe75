"""Checks of the arguments that operations have in common."""

import operator
import sys
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Literal, TypeVar, get_args

import numpy as np

from pycudnn.problems.deferred import Deferred
from pycudnn.problems.dtypes import COMPLEX, FLOATS
from pycudnn.problems.hints import Slips, hint, meant
from pycudnn.problems.messages import brief
from pycudnn.problems.tensor import MAX_RANK, Layout, Shape, Tensor

T = TypeVar("T")

Ints = int | Sequence[int]
PaddingName = Literal["valid", "same", "full"]
Padding = int | PaddingName | Sequence[int | Sequence[int]]
Pairs = tuple[tuple[int, int], ...]

INT_LIMIT = 2**31
"""cuDNN counts elements, strides and padding in 32 bits."""
MAX_ENTRIES = 64
"""No option has this many. A broadcast array may have more than could ever be looked at."""

BOUNDARY_NAMES = {
    "nearest": "edge",
    "replicate": "edge",
    "mirror": "reflect",
    "symm": "symmetric",
    "circular": "wrap",
    "fill": "zeros",
}
"""What SciPy and PyTorch call the contents of padding, with our names for them."""
INTERPOLATION_NAMES = {"bilinear": "linear", "trilinear": "linear", "bicubic": "cubic"}
FLAT_PADDING = (
    "For each side by itself, give a (before, after) pair for each axis, in the order of the axes: "
    "PyTorch's (left, right, top, bottom) is ((top, bottom), (left, right))"
)
_LAYOUT_SLIPS = {
    **dict.fromkeys(("NCHW", "NCDHW", "contiguous_format"), "channels_first"),
    **dict.fromkeys(("NHWC", "NDHWC", "channels_last_3d"), "channels_last"),
}


def integer(name: str, value: Any, least: int | None = None, below: int | None = None) -> int:
    try:
        if isinstance(value, bool | np.bool_):
            raise TypeError
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {brief(value)}") from None
    if number.bit_length() > 128:
        raise ValueError(f"{name} has {number.bit_length()} bits, which is beyond every limit")
    if least is not None and number < least:
        raise ValueError(f"{name} is {number}, but must be at least {least}")
    if below is not None and number >= below:
        raise ValueError(f"{name} is {number}, but must be below the limit of {below}")
    return number


def real(name: str, value: Any) -> float:
    numeric = isinstance(value, int | float) or (
        isinstance(value, np.generic | np.ndarray)
        and not value.shape
        and (value.dtype.kind in "iuf" or value.dtype.name in FLOATS)
    )
    if not numeric or isinstance(value, bool):
        raise TypeError(f"{name} must be a real number on the host, not {brief(value)}")
    try:
        return float(value)
    except OverflowError:
        raise ValueError(f"{name} is too large for a float") from None


def scalar(
    method: str, name: str, value: Any, least: float, most: float = sys.float_info.max
) -> float:
    """A number that is passed at launch. It is in no plan's key, so it is checked at each call."""
    if type(value) is float and least <= value <= most:
        return value
    if isinstance(value, Deferred):
        return value.then(lambda known: scalar(method, name, known, least, most))
    number = real(f"{method}: {name}", value)
    if not least <= number <= most:
        bounded = most < sys.float_info.max
        floor = f" and at least {least}" * (least > -sys.float_info.max)
        span = f"from {least} to {most}" if bounded else f"finite{floor}"
        raise ValueError(f"{method}: {name} is {number}, but must be {span}")
    return number


def flag(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, not {brief(value)}")
    return bool(value)


def tf32_option(value: object) -> bool | str:
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, str) and value == "x3":
        return "x3"
    raise TypeError(f"tf32 must be True or False, or 'x3', not {brief(value)}")


def choice(name: str, value: object, choices: Collection[T], slips: Slips | None = None) -> T:
    if isinstance(value, str):
        for candidate in choices:
            if candidate == value:
                return candidate
    kind = ValueError if isinstance(value, str) else TypeError
    listed, advice = ", ".join(map(repr, choices)), meant(value, choices, slips)
    raise kind(f"{name} is {brief(value)}, but must be one of {listed}{hint(advice)}")


def is_sequence(value: object) -> bool:
    if isinstance(value, np.ndarray):
        return value.ndim > 0 and max(value.size, len(value)) <= MAX_ENTRIES
    return isinstance(value, tuple | list) and len(value) <= MAX_ENTRIES


def integers(name: str, value: Any, least: int) -> int | Shape:
    """An option that is one integer for all axes, or one for each."""
    if is_sequence(value):
        return tuple(integer(name, each, least, INT_LIMIT) for each in value)
    return integer(name, value, least, INT_LIMIT)


def per_axis(name: str, value: T | tuple[T, ...], rank: int) -> tuple[T, ...]:
    if not isinstance(value, tuple):
        return (value,) * rank
    if len(value) != rank:
        raise ValueError(
            f"{name} is {value}, but must have one entry for each of {rank} axes"
            + hint(_for_entries(name, value, rank))
        )
    return value


def _for_entries(name: str, value: tuple[object, ...], rank: int) -> str:
    idle = (0, 0) if name == "padding" else 1
    if len(value) == rank + 2 and value[0] == idle and idle in (value[1], value[-1]):
        return "Leave out the entries for the batch and the channels"
    return FLAT_PADDING * (name == "padding" and len(value) == 2 * rank)


def shape_option(name: str, value: Any) -> Shape:
    try:
        shape = tuple(integer(name, size, 0) for size in (value if is_sequence(value) else [value]))
    except TypeError:
        if not (isinstance(own := getattr(value, "shape", None), tuple) and len(own) > 1):
            raise
        raise TypeError(
            f"{name} must be a tuple of integers, not {type(value).__name__}"
            + hint(f"Its own .shape is {brief(tuple(own))}")
        ) from None
    if len(shape) > MAX_RANK:
        raise ValueError(f"{name} has rank {len(shape)}, and the limit is {MAX_RANK}")
    return shape


def axis_option(value: Any, rank: int, name: str = "axis") -> int:
    axis = integer(name, value)
    if not -rank <= axis < rank:
        raise ValueError(f"{name} is {axis}, which is out of range for rank {rank}")
    return axis % rank


def axes_option(value: Any, rank: int) -> Shape:
    """An axis or several, in rising order."""
    axes = [axis_option(axis, rank) for axis in (value if is_sequence(value) else [value])]
    if len(set(axes)) < len(axes):
        raise ValueError(f"axis is {value}, which names an axis twice")
    return tuple(sorted(axes))


def expect_one_rank(checked: Mapping[str, object]) -> None:
    """The options that have an entry for each axis must agree on how many there are."""
    listed = {name: value for name, value in checked.items() if isinstance(value, tuple)}
    ranks = set(map(len, listed.values()))
    if len(ranks) > 1 or not ranks <= {1, 2, 3}:
        given = " and ".join(f"{name} {value}" for name, value in listed.items())
        raise ValueError(f"{given} must agree on one, two or three spatial axes")


def layout_option(value: object) -> Layout:
    layout: Layout = choice("layout", value, get_args(Layout), _LAYOUT_SLIPS)
    return layout


def padding_option(value: Any, slips: Slips | None = None) -> int | str | Pairs:
    if isinstance(value, str):
        return str(choice("padding", value, get_args(PaddingName), slips))
    if not is_sequence(value):
        return integer("padding", value, 0, INT_LIMIT)
    sides = [integers("padding", each, 0) for each in value]
    if any(isinstance(each, tuple) and len(each) != 2 for each in sides):
        raise ValueError(
            f"padding is {brief(value)}, but each axis takes an int or (before, after)"
        )
    return tuple((s[0], s[1]) if isinstance(s, tuple) else (s, s) for s in sides)


def padding_pairs(padding: int | str | Pairs, sizes: Shape, reach: Shape, stride: Shape) -> Pairs:
    """(before, after) for each axis. `reach` is the length that a dilated window covers."""
    pairs = _amounts(padding, sizes, reach, stride)
    if any(size < INT_LIMIT <= size + sum(pair) for size, pair in zip(sizes, pairs)):
        raise ValueError(f"padding is {pairs}, which takes {sizes} past the limit of 2**31 - 1")
    return pairs


def _amounts(padding: int | str | Pairs, sizes: Shape, reach: Shape, stride: Shape) -> Pairs:
    if padding == "same":
        totals = [max((-(-n // s) - 1) * s + r - n, 0) for n, r, s in zip(sizes, reach, stride)]
        return tuple((total // 2, total - total // 2) for total in totals)
    if padding == "full":
        return tuple((r - 1, r - 1) for r in reach)
    if isinstance(padding, tuple):
        return per_axis("padding", padding, len(sizes))
    amount = 0 if isinstance(padding, str) else padding
    return ((amount, amount),) * len(sizes)


def common_dtype(**tensors: Tensor | None) -> str:
    """The dtype that the named tensors must share."""
    (first, dtype), *rest = ((name, t.dtype) for name, t in tensors.items() if t is not None)
    for name, other in rest:
        if other != dtype:
            raise TypeError(
                f"{name} is {other}, but {first} is {dtype}. pycudnn never changes precision "
                "silently: cast one of them, with astype or dnn.copy"
            )
    return dtype


def dtype_among(allowed: Sequence[str], **tensors: Tensor | None) -> str:
    """`common_dtype`, which must be one of those allowed."""
    dtype = common_dtype(**tensors)
    if dtype not in allowed:
        raise TypeError(
            f"{next(iter(tensors))} is {dtype}, but must be one of {', '.join(allowed)}"
        )
    return dtype


def float_dtype(**tensors: Tensor | None) -> str:
    """`common_dtype`, for operations that are defined on floats alone."""
    return dtype_among(FLOATS, **tensors)


def inexact_dtype(**tensors: Tensor | None) -> str:
    """`common_dtype`, for operations that are defined on floats and complex numbers."""
    return dtype_among((*FLOATS, *COMPLEX), **tensors)


def expect_activatable(activation: tuple[str, float] | None, dtype: str) -> None:
    if activation and dtype not in FLOATS:
        raise TypeError(
            f"the activation {activation[0]} needs a floating result, and this is {dtype}"
        )


def expect_broadcast(name: str, tensor: Tensor, result: Shape) -> None:
    sizes = zip(reversed(tensor.shape), reversed(result))
    if tensor.rank > len(result) or any(own not in (1, size) for own, size in sizes):
        raise ValueError(f"{name} is {tensor.shape}, but must broadcast to the result, {result}")


def expect_shape(name: str, tensor: Tensor, shape: Shape, reason: str) -> None:
    if tensor.shape != shape:
        raise ValueError(f"{name} is {tensor.shape}, but must be {shape}, {reason}")
