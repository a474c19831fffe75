"""Resize, with ONNX's coordinate and rounding modes.

Positions are worked out here as exact fractions, and engines get them in fixed point. So no
engine's rounding decides which neighbour is the nearest, not even in a tie.
"""

from collections.abc import Sequence
from fractions import Fraction
from math import ceil, floor, inf
from typing import Any, Literal, NamedTuple, get_args

from pycudnn.ops.remap.problem import AxisMap, Remap, backward_problem, forward_problem
from pycudnn.ops.remap.resampling import RADII, AxisFilter, Resampling, in_units
from pycudnn.problems.messages import brief
from pycudnn.problems.numbers import check_element
from pycudnn.problems.options import (
    INTERPOLATION_NAMES,
    choice,
    flag,
    float_dtype,
    integer,
    is_sequence,
    real,
    shape_option,
)
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import Shape, Tensor

ResizeMode = Literal["nearest", "linear", "cubic"]
Coordinates = Literal[
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_crop_and_resize",
]
Rounding = Literal["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
Scale = float | Sequence[float]
Region = Sequence[Sequence[float]]

LONGEST = 2**24
"""The longest axis that is resized. It leaves a position 35 bits for its fraction."""
_HALF = Fraction(1, 2)


class _Axis(NamedTuple):
    size: int
    length: int
    scale: Fraction
    region: tuple[Fraction, Fraction]

    def line(self, coordinates: str) -> tuple[Fraction, Fraction]:
        """Place j of the result stands at `step * j + start` in x. Gives step and start."""
        size, length, scale, (low, high) = self
        if coordinates in ("align_corners", "tf_crop_and_resize"):
            if length > 1:
                return (high - low) * (size - 1) / (length - 1), low * (size - 1)
            middle = 0 if coordinates == "align_corners" else (low + high) / 2
            return Fraction(0), Fraction(middle * (size - 1))
        if coordinates == "asymmetric" or (coordinates == "pytorch_half_pixel" and length == 1):
            return 1 / scale, Fraction(0)
        centring = (size - length / scale) / 2 if coordinates == "half_pixel_symmetric" else 0
        return 1 / scale, _HALF / scale - _HALF + centring

    def stretch(self, antialias: bool) -> Fraction:
        """How much wider than for interpolation a filter is. As in ONNX, only the scale counts."""
        return max(1 / self.scale, Fraction(1)) if antialias and self.size > 1 else Fraction(1)


def _fraction(number: float) -> Fraction:
    """The simple fraction that a float stands for, so that 0.1 is a tenth."""
    return Fraction(number).limit_denominator(2**32)


def _trailing(name: str, value: Any, rank: int) -> list[Any]:
    """An entry or None for every axis. A sequence is for the trailing axes."""
    if value is None:
        return [None] * rank
    if not is_sequence(value) and rank not in (1, 4, 5):
        raise ValueError(
            f"{name} is {brief(value)}, which is ambiguous for an x of rank {rank}. "
            "Give a tuple, with an entry for each of the trailing axes to resize"
        )
    entries = list(value) if is_sequence(value) else [value] * max(rank - 2, 1)
    if any(entry is None for entry in entries):
        raise TypeError(
            f"{name} is {brief(value)}, but must have a value for each axis that it covers"
        )
    if len(entries) > rank:
        raise ValueError(
            f"{name} is {brief(value)}, which is for more axes than the {rank} there are"
        )
    return [None] * (rank - len(entries)) + entries


def _region(entry: Any) -> tuple[Fraction, Fraction]:
    if entry is None:
        return Fraction(0), Fraction(1)
    ends = [real("region", end) for end in entry] if is_sequence(entry) else []
    if len(ends) != 2 or not -inf < ends[0] <= ends[1] < inf:
        raise ValueError(
            f"region has {brief(entry)}, but each axis takes (start, end), in rising order"
        )
    return _fraction(ends[0]), _fraction(ends[1])


def _axis(size: int, length: Any, scale: Any, region: Any) -> _Axis:
    if scale is not None:
        scale = real("scale", scale)
        if not 1 / LONGEST <= scale <= LONGEST:
            raise ValueError(f"scale is {scale}, but must be from 2**-24 to 2**24")
    length = floor(size * (scale or 1)) if length is None else integer("size", length, 0)
    if length and not size:
        raise ValueError(f"an empty axis cannot be resized to {length}")
    ratio = _fraction(scale) if scale else Fraction(length or 1, size or 1)
    return _Axis(size, length, ratio, _region(region))


class _Samples(NamedTuple):
    """The line of an axis, the places that read x, and a bound on all their positions."""

    step: Fraction
    start: Fraction
    inside: range
    reach: int


def _samples(place: int, axis: _Axis, coordinates: str, blurs: bool = False) -> _Samples | None:
    """None for an axis that is only copied."""
    step, start = axis.line(coordinates)
    unmoved = axis.size == axis.length and not start and (step == 1 or axis.size < 2)
    if not axis.length or (unmoved and not blurs):
        return None
    if max(axis.size, axis.length) > LONGEST:
        raise ValueError(f"axis {place} goes from {axis.size} to {axis.length}; the limit is 2**24")
    inside = range(axis.length)
    if coordinates == "tf_crop_and_resize":
        if step:
            last = floor((axis.size - 1 - start) / step)
            inside = inside[max(ceil(-start / step), 0) : max(last + 1, 0)]
        elif not 0 <= start <= axis.size - 1:
            inside = range(0)
    reach = max(ceil(abs(start) + step * axis.length), axis.size) + 1
    _expect_near(place, reach)
    return _Samples(step, start, inside, reach)


def _expect_near(place: int, position: Fraction | int) -> None:
    if position >= 4 * LONGEST:
        raise ValueError(f"axis {place} would be read at positions beyond the limit of 2**26")


def _map(place: int, axis: _Axis, coordinates: str, rounding: str | None) -> AxisMap | None:
    """`rounding` is None for linear interpolation."""
    if not (samples := _samples(place, axis, coordinates)):
        return None
    step, start, inside, reach = samples
    shift = 61 - reach.bit_length()
    start += {"round_prefer_floor": -_HALF, "round_prefer_ceil": _HALF}.get(rounding or "", 0)
    # Engines take the floor. Fixed point errs upwards, so a whole position is never missed; or,
    # for the modes that take the ceiling, downwards, with just under 1 added.
    upwards = rounding in ("round_prefer_floor", "ceil")
    fixed_step, fixed_start = ((floor if upwards else ceil)(n * 2**shift) for n in (step, start))
    fixed_start += upwards * (2**shift - 1)
    return AxisMap(place, 0, axis.size, inside, fixed_start, fixed_step, shift)


def _filter(
    place: int, axis: _Axis, coordinates: str, radius: int, antialias: bool, exclude_outside: bool
) -> AxisFilter | None:
    stretch = axis.stretch(antialias)
    if not (samples := _samples(place, axis, coordinates, blurs=stretch > 1)):
        return None
    step, start, inside, reach = samples
    _expect_near(place, stretch * axis.length)
    start += step * inside.start
    # Any further out, the weights within x may sum to 0.
    overhang = max(-start, start + step * (len(inside) - 1) - (axis.size - 1))
    if exclude_outside and inside and 2 * overhang >= 1 + stretch:
        raise ValueError(
            f"exclude_outside leaves nothing to read on axis {place}: with this size and scale, "
            f"a sample lies {float(overhang):g} elements outside x"
        )
    lengths = in_units(reach + ceil(2 * radius * stretch), start, step, stretch)
    return AxisFilter(place, axis.size, inside, radius, *lengths)


def _resize(
    x: Shape,
    size: Any,
    scale: Any,
    mode: Any,
    coordinates: Any,
    rounding: Any,
    region: Any,
    antialias: Any,
    cubic_coef: Any,
    exclude_outside: Any,
) -> tuple[Shape, Remap | Resampling]:
    mode = choice("mode", mode, get_args(ResizeMode), INTERPOLATION_NAMES)
    coordinates = choice("coordinates", coordinates, get_args(Coordinates))
    rounding = choice("rounding", rounding, get_args(Rounding))
    antialias, excludes = flag("antialias", antialias), flag("exclude_outside", exclude_outside)
    cubic_coef = real("cubic_coef", cubic_coef)
    if not -3 <= cubic_coef <= 0:
        raise ValueError(f"cubic_coef is {cubic_coef}, but must be from -3 to 0")
    if antialias and mode == "nearest":
        raise ValueError('antialias needs mode="linear" or mode="cubic"')
    crops = coordinates == "tf_crop_and_resize"
    if size is None and scale is None:
        raise TypeError("size or scale must be given")
    if region is not None and not crops:
        raise ValueError('region needs coordinates="tf_crop_and_resize"')
    options = {"size": size, "scale": scale, "region": region}
    axes = list(map(_axis, x, *(_trailing(name, v, len(x)) for name, v in options.items())))
    shape = tuple(axis.length for axis in axes)
    if mode == "cubic" or any(axis.stretch(antialias) > 1 for axis in axes):
        how = coordinates, RADII[mode], antialias, excludes
        found = (_filter(place, axis, *how) for place, axis in enumerate(axes))
        filters = tuple(filter(None, found))
        return shape, Resampling(filters, cubic_coef, excludes) if filters else Remap("linear", ())
    rounding = rounding if mode == "nearest" else None
    maps = (_map(place, axis, coordinates, rounding) for place, axis in enumerate(axes))
    return shape, Remap(mode, tuple(filter(None, maps)), crops)


def _interpolates(params: Remap | Resampling) -> bool:
    return isinstance(params, Resampling) or params.kind == "linear"


def check_forward(x: Tensor, value: str, *given: Any) -> Problem[Remap | Resampling]:
    shape, params = _resize(x.shape, *given)
    if _interpolates(params):
        float_dtype(x=x)
    check_element("value", value, x.dtype)
    return forward_problem(x, shape, params)


def check_backward(dy: Tensor, x_shape: Any, *given: Any) -> Problem[Remap | Resampling]:
    x = shape_option("x_shape", x_shape)
    if len(x) != dy.rank:
        raise ValueError(f"x_shape is {x}, but must have the rank of dy, {dy.shape}")
    _, params = _resize(x, dy.shape, *given)
    if _interpolates(params):
        float_dtype(dy=dy)
    return backward_problem(dy, x, params)
