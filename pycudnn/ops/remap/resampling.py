"""Cubic and antialiased resize, in which a place is the weighted mean of a window of x.

Positions are whole multiples of one small unit. So every engine finds the same windows, and the
same weights of exactly 0, which spread no NaN.
"""

from dataclasses import dataclass
from fractions import Fraction
from math import lcm
from typing import NamedTuple

from pycudnn.problems.tensor import ceil_div

RADII = {"linear": 1, "cubic": 2}
"""How many elements each filter reaches to either side, before it is stretched."""


class AxisFilter(NamedTuple):
    """The j-th place that is `inside` stands at `(step * j + start) / unit` in x.

    Attributes:
        size: the length of the axis in x.
        inside: the places that read x at all. The others get the call's value.
        stretch: the filter is `stretch / unit` times as wide as the one that interpolates.
    """

    axis: int
    size: int
    inside: range
    radius: int
    unit: int
    start: int
    step: int
    stretch: int

    @property
    def support(self) -> int:
        """The most elements under the filter, were x endless."""
        return ceil_div(2 * self.radius * self.stretch, self.unit)

    @property
    def taps(self) -> int:
        """The length of every window. One that would leave x is moved back into it."""
        return min(self.support, self.size)


@dataclass(frozen=True)
class Resampling:
    """An axis that has no filter is copied.

    Attributes:
        cubic_coef: the slope of Keys' cubic at a distance of 1.
        exclude_outside: what lies outside x has no weight. Otherwise it repeats the edge.
    """

    filters: tuple[AxisFilter, ...]
    cubic_coef: float
    exclude_outside: bool


def in_units(reach: int, *lengths: Fraction) -> tuple[int, ...]:
    """A unit in which `reach` stays below 2**61, and the lengths in it: exact, if they can be."""
    unit = min(lcm(*(length.denominator for length in lengths)), 2 ** (61 - reach.bit_length()))
    return unit, *(round(length * unit) for length in lengths)
