"""The parts of a refusal's message."""

import reprlib
from collections.abc import Iterator
from contextlib import contextmanager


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
