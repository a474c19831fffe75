"""Numbers that stand in for elements, and are passed at launch.

A double cannot hold an int64, so each is two scalars: `high * 2**32 + low`. An integer's kind is
the narrowest type that holds it, so a plan's checks hold for every value that reaches it.
A complex number has its imaginary part as `high`, and its real part as `low`.
"""

from typing import Any, cast

import numpy as np

from pycudnn.problems.deferred import Deferred
from pycudnn.problems.dtypes import COMPLEX, FLOATS
from pycudnn.problems.messages import brief


def halves(*names: str) -> tuple[str, ...]:
    """The names of these numbers' scalars."""
    return tuple(f"{name}_{half}" for name in names for half in ("high", "low"))


def split_number(value: Any) -> tuple[str | None, tuple[float, ...]]:
    """A number's kind and halves. The kind of anything else is None."""
    if isinstance(value, np.generic) and value.dtype.kind not in "mM":
        value = value.item()
    if isinstance(value, int) and -(2**63) <= value < 2**64:
        bits = next(n for n in (7, 8, 15, 16, 31, 32, 63, 64) if max(value, -1 - value) >> n == 0)
        return "bool" if isinstance(value, bool) else f"{'-' * (value < 0)}{bits}", divmod(
            value, 2**32
        )
    if isinstance(value, float) or (isinstance(value, int) and abs(value) < 2**1023):
        return "float", (-0.0, float(value))
    if isinstance(value, complex):
        return "complex", (value.imag, value.real)
    if isinstance(value, Deferred):
        return "float", (-0.0, cast(float, value))
    return None, ()


def element(method: str, name: str, value: Any) -> tuple[str, tuple[float, ...]]:
    """A number that becomes an element of a result: its kind and halves, as `split_number`."""
    if isinstance(value, np.ndarray) and not value.shape:
        value = value[()]
    kind, scalars = split_number(value)
    if kind is None:
        raise TypeError(f"{method}: {name} must be a number on the host, not {brief(value)}")
    return "bool" if kind == "7" and value < 2 else kind, scalars


def check_element(name: str, kind: str, dtype: str) -> None:
    """Floats round a number. Any other dtype must hold every number of its kind."""
    if kind == "complex" and dtype not in COMPLEX:
        raise TypeError(f"{name} is complex, but must be a real number to go with {dtype}")
    if dtype in FLOATS or dtype in COMPLEX or kind == "bool":
        return
    if kind == "float":
        raise TypeError(f"{name} must be an integer that {dtype} can hold")
    low, high = (0, 1) if dtype == "bool" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    if 2 ** abs(int(kind)) - 1 > high or (kind.startswith("-") and not low):
        raise ValueError(f"{name} is out of range for {dtype}")
