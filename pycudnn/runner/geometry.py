"""The tensors of views and of `empty`, remembered by the arguments that they were made from.

The keys are marshalled as those of plans are, so a hit proves that the very same values passed
their checks.
"""

from collections.abc import Callable
from contextlib import suppress
from marshal import dumps
from typing import Any, TypeVar

from pycudnn.device.pool import size_class
from pycudnn.problems.copy import new_tensor
from pycudnn.problems.tensor import Tensor, within_limits, within_memory
from pycudnn.runner.cache import exact_key, plain

T = TypeVar("T")

MAX_FORMS = 4096

_views: dict[tuple[Any, ...], Tensor] = {}
_buffers: dict[tuple[Any, ...], tuple[Tensor, int]] = {}
_MISSES = (KeyError, TypeError, ValueError)
"""The key is new, has no hash, or cannot be marshalled."""


def derived(rule: Callable[[Tensor, Any], Tensor], tensor: Tensor, argument: Any) -> Tensor:
    """`rule(tensor, argument)`"""
    try:
        return _views[rule, tensor.key, dumps(argument, 2)]
    except _MISSES:
        pass
    return _remember(_views, (rule, tensor.key), argument, lambda: rule(tensor, argument))


def new_form(shape: Any, dtype: Any, layout: Any, memory: int) -> tuple[Tensor, int]:
    """The tensor and the size class of a new buffer, on a device with this much memory."""
    try:
        return _buffers[dtype, memory, dumps((shape, layout), 2)]
    except _MISSES:
        pass

    def checked() -> tuple[Tensor, int]:
        tensor = within_limits(new_tensor(shape, dtype, layout), "empty: the buffer")
        return tensor, size_class(within_memory(tensor, "empty: the buffer", memory).nbytes)

    return _remember(_buffers, (dtype, memory), (shape, layout), checked)


def _remember(
    known: dict[tuple[Any, ...], T], start: tuple[Any, ...], argument: Any, make: Callable[[], T]
) -> T:
    """NumPy's integers and torch.Size find here what their plain values have stored."""
    key = None
    with suppress(*_MISSES):
        if exact := exact_key(plain(argument)):
            return known[(key := (*start, exact))]
    made = make()
    if len(known) >= MAX_FORMS:
        known.clear()
    with suppress(TypeError):
        if key:
            known[key] = made
    return made
