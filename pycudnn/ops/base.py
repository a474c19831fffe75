"""What the mixins of Cudnn share."""

from collections.abc import Callable
from typing import Any

from pycudnn.engines import Engine
from pycudnn.ops.arrays import Results


class Operations:
    """A family's methods hold no state. They hand their arguments to the runner."""

    _run: Callable[..., Results]


def kernel_first(kernel: Engine, classic: Engine, reference: Engine) -> dict[str, Engine]:
    """The engines of an operation that our kernels run at least as fast as cuDNN does."""
    return {"kernel": kernel, "classic": classic, "reference": reference}


def several(method: str, out: object, count: int) -> tuple[Any, ...]:
    """The `out` of an operation with `count` results: None, or a tuple where None allocates."""
    if out is None:
        return (None,) * count
    if not isinstance(out, tuple | list) or len(out) != count:
        raise TypeError(f"{method}: out must be a tuple of {count}, each an array or None")
    return tuple(out)
