"""The bounded plan cache, and the part of its key that stands for the options."""

import marshal
from typing import Any, Protocol, TypeVar

import numpy as np

from pycudnn.problems.options import is_sequence

MAX_PLANS = 1024
_DEEPEST = 6


class _Entry(Protocol):
    used: bool


E = TypeVar("E", bound=_Entry)


class PlanCache(dict[tuple[Any, ...], E]):
    """A hit only sets `used`. An entry that was used gets one more turn before it goes."""

    def add(self, key: tuple[Any, ...], call: E) -> None:
        while key not in self and len(self) >= MAX_PLANS:
            oldest = next(iter(self))
            entry = self.pop(oldest)
            if entry.used:
                entry.used = False
                self[oldest] = entry
        self[key] = call


def plain(value: Any, depth: int = 0) -> Any:
    """Options with NumPy's numbers, and subclasses such as torch.Size, as built-in values.

    The key of options is `marshal.dumps` of them. Unlike a tuple it takes lists, and it tells 1
    from 1.0 and from True, so a hit proves that the very same values passed their checks.
    """
    if isinstance(value, np.generic | np.ndarray) and (not value.ndim or is_sequence(value)):
        return value if value.dtype.kind in "mMO" else value.tolist()
    if isinstance(value, tuple | list):
        if depth == _DEEPEST:
            raise ValueError("an option is nested more deeply than any can be, or holds itself")
        entries = [plain(each, depth + 1) for each in value]
        return entries if isinstance(value, list) else tuple(entries)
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
