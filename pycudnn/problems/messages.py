"""The parts of errors and warnings."""

import reprlib
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType


def brief(value: object) -> str:
    """A short repr of a wrong value, however long or deeply nested that is."""
    try:
        return reprlib.repr(value)
    except ValueError:  # Python will not print an integer of thousands of digits.
        return f"an enormous {type(value).__name__}"


@contextmanager
def naming(method: str) -> Iterator[None]:
    """Puts the method's name before a refusal, as the runner does for an operation."""
    try:
        yield
    except (TypeError, ValueError) as error:
        error.args = (f"{method}: {error}",)
        raise


def warn(message: str) -> None:
    """A RuntimeWarning that points at the user's line, however deep in pycudnn it arises."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] == "pycudnn":
        frame, level = frame.f_back, level + 1
    warnings.warn(message, RuntimeWarning, stacklevel=level)
