"""The bounded plan cache, and the part of its key that stands for the options."""

import marshal
from typing import Any

import numpy as np

from pycudnn.runner.prepare import Call

MOST_PLANS = 1024


class PlanCache(dict[tuple[Any, ...], Call]):
    """A hit only sets `Call.used`. An entry that was used gets one more turn before it goes."""

    def add(self, key: tuple[Any, ...], call: Call) -> None:
        while key not in self and len(self) >= MOST_PLANS:
            oldest = next(iter(self))
            entry = self.pop(oldest)
            if entry.used:
                entry.used = False
                self[oldest] = entry
        self[key] = call


def plain(value: Any) -> Any:
    """Options with NumPy's numbers, and subclasses such as torch.Size, as built-in values.

    The key of options is `marshal.dumps` of them. Unlike a tuple it takes lists, and it tells 1
    from 1.0 and from True, so a hit proves that the very same values passed their checks.
    """
    if isinstance(value, np.generic) or (isinstance(value, np.ndarray) and value.size <= 64):
        return value.tolist()
    if isinstance(value, tuple | list):
        return (list if isinstance(value, list) else tuple)(map(plain, value))
    if isinstance(value, str):
        return str.__str__(value)
    return value.__index__() if isinstance(value, int) and not isinstance(value, bool) else value


def exact_key(options: Any) -> bytes | None:
    """The key of plain options. There is none if they hold something that marshal cannot tell."""

    def exact(value: object) -> bool:
        if isinstance(value, tuple | list):
            return all(map(exact, value))
        return value is None or type(value) in (bool, int, float, str)

    return marshal.dumps(options, 2) if exact(options) else None
