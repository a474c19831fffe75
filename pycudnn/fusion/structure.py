"""Takes a fused function's arguments or results apart, and puts them together again."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from pycudnn.pickling import Pickled
from pycudnn.problems.deferred import Deferred
from pycudnn.problems.dtypes import FLOATS

Skeleton = Any
"""ARRAY, FLOAT, (None, its type, a constant) or (type of container, a dict's keys, its parts)."""

ARRAY, FLOAT = "array", "float"
_MAX_DEPTH = 8
_CONSTANTS = (type(None), int, complex, str, type, np.dtype, Pickled)
_NUMBERS = (int, float, complex, np.generic)


def _holds_numbers(value: object, depth: int) -> bool:
    if isinstance(value, list | tuple) and value and depth <= _MAX_DEPTH:
        return all(_holds_numbers(each, depth + 1) for each in (value[0], value[-1]))
    return isinstance(value, _NUMBERS)


def take_apart(
    value: Any, arrays: list[Any], floats: list[Any], fixed: bool = False, depth: int = 0
) -> Skeleton:
    """Adds the value's arrays and floats to the lists, and gives all the rest of it.

    Anything unknown counts as an array, and is refused as any operand would be.

    Args:
        fixed: its floats are constants, and so are its lists of numbers.
    """
    if depth > _MAX_DEPTH:
        raise ValueError("a value is nested too deeply, or holds itself")
    if isinstance(value, np.generic) and not isinstance(value, str):
        value = float(value) if value.dtype.name in FLOATS else value.item()
    kind = type(value)
    if isinstance(value, Deferred if fixed else (Deferred, float)):
        floats.append(value)
        return FLOAT
    if isinstance(value, (*_CONSTANTS, float)) or str(kind) == "<class 'torch.dtype'>":
        return None, (kind, isinstance(value, complex) and repr(value)), value  # 0j equals -0j.
    if isinstance(value, tuple | dict) or (
        kind is list and (fixed or not _holds_numbers(value, depth))
    ):
        # The numbers in what a forward pass saves are options of its backward pass.
        fixed = fixed or kind.__module__.startswith("pycudnn.")
        keys, parts = (tuple(value), value.values()) if isinstance(value, dict) else ((), value)
        return kind, keys, tuple(take_apart(p, arrays, floats, fixed, depth + 1) for p in parts)
    arrays.append(value)
    return ARRAY


def put_together(skeleton: Any, arrays: Iterator[Any], floats: Iterator[Any]) -> Any:
    if isinstance(skeleton, str):
        return next(arrays if skeleton == ARRAY else floats)
    kind, keys, rest = skeleton
    if kind is None:
        return rest
    parts = [put_together(part, arrays, floats) for part in rest]
    if issubclass(kind, dict):
        return dict(zip(keys, parts))
    return getattr(kind, "_make", kind)(parts)


def array_labels(skeleton: Any, label: str) -> Iterator[str]:
    """What the user calls each array, as in `layers[0]`."""
    if skeleton == ARRAY:
        yield label
    elif skeleton != FLOAT and skeleton[0]:
        _, keys, parts = skeleton
        for key, part in zip(keys or range(len(parts)), parts):
            yield from array_labels(part, f"{label}[{key!r}]")
