"""The floats of a fused function, whose values are known only at each launch."""

import math
import operator
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np


class Tape:
    """The arithmetic that a function did on its floats, to be done again on those of each call.

    Attributes:
        size: how many values there are: those that are given, and then one from each step.
    """

    def __init__(self, given: int) -> None:
        self.size = given
        self.steps: list[Callable[[list[float]], float]] = []

    def add(self, step: Callable[[list[float]], float]) -> "Deferred":
        self.steps.append(step)
        self.size += 1
        return Deferred(self, self.size - 1)

    def values(self, given: list[float], function: str) -> tuple[float, ...]:
        values = given.copy()
        try:
            for step in self.steps:
                values.append(step(values))
        except (ArithmeticError, ValueError) as error:
            error.add_note(f"It arose from the floats that were passed to {function}: {given}")
            raise
        return tuple(values)


def _binary(function: Callable[[float, float], float]) -> tuple[Any, Any]:
    """An operator's method, and its reflected one."""

    def method(self: "Deferred", other: Any, reflected: bool = False) -> Any:
        here = self.place
        if isinstance(other, Deferred):
            there = other.place_on(self.tape)
            return self.tape.add(lambda values: function(values[here], values[there]))
        if not isinstance(other, int | float | np.integer | np.floating):
            return NotImplemented
        fixed = float(other)
        if reflected:
            return self.tape.add(lambda values: function(fixed, values[here]))
        return self.tape.add(lambda values: function(values[here], fixed))

    return method, lambda self, other: method(self, other, True)


class Deferred:
    """Stands for one of a tape's values. It has arithmetic, and refuses to be looked at."""

    __slots__ = ("place", "tape")
    __array_ufunc__ = None  # NumPy's scalars then leave an operator to this class.

    def __init__(self, tape: Tape, place: int) -> None:
        self.tape, self.place = tape, place

    def place_on(self, tape: Tape) -> int:
        if tape is not self.tape:
            raise TypeError("a float argument was kept from another call of a fused function")
        return self.place

    def then(self, function: Callable[[float], float]) -> float:
        """A function of the value, such as its check. It travels among a call's scalars."""
        here = self.place
        result: Any = self.tape.add(lambda values: function(values[here]))
        return result  # type: ignore[no-any-return]

    __add__, __radd__ = _binary(operator.add)
    __sub__, __rsub__ = _binary(operator.sub)
    __mul__, __rmul__ = _binary(operator.mul)
    __truediv__, __rtruediv__ = _binary(operator.truediv)
    __floordiv__, __rfloordiv__ = _binary(operator.floordiv)
    __mod__, __rmod__ = _binary(operator.mod)
    __pow__, __rpow__ = _binary(math.pow)  # It raises where ** would give a complex number.

    def __neg__(self) -> float:
        return self.then(operator.neg)

    def __pos__(self) -> "Deferred":
        return self

    def __abs__(self) -> float:
        return self.then(abs)

    def _refuse(self, *_: object) -> NoReturn:
        raise TypeError(
            "a float argument of a fused function is known only at launch. The function cannot "
            "branch on it, convert it, or pass it to math or to an option that is part of a plan. "
            "Use operators such as ** 0.5, or work the value out before the call, or close over it"
        )

    def _compare(self, other: object) -> Any:
        """An array's own method compares each of its elements."""
        return NotImplemented if getattr(other, "__dlpack__", None) else self._refuse()

    __bool__ = __float__ = __int__ = __index__ = __round__ = __hash__ = __array__ = _refuse
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = _compare

    def __repr__(self) -> str:
        return "<a float known at launch>"
