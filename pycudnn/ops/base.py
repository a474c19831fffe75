"""What the mixins of Cudnn share."""

from collections.abc import Callable
from typing import Any

Array = Any
"""A NumPy array, a list, a DeviceBuffer, or any array with DLPack or the CUDA array interface.

A result is `out` if that is given, and otherwise a NumPy array or a DeviceBuffer, by where the data
operand is. Protocols decide what is accepted, so no closed set of types can name it.
"""


class Operations:
    """A family's methods hold no state. They hand their arguments to the runner."""

    _run: Callable[..., Any]
