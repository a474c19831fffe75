"""The types of operands and results, with which an operation needs one signature.

    def softmax(self, x: Data[Side], *, out: Out | None = None) -> Out

`Side` follows from the data operand. `Out` is the type of `out`, and without one it is its
default, `Side`. This is a stub because a TypeVar has no default before Python 3.13, and because
DeviceBuffer lies above the operations.
"""

from collections.abc import Iterator, Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray
from typing_extensions import TypeVar

from pycudnn.buffer import DeviceBuffer

_Own = TypeVar("_Own", covariant=True)

class _Instance(Protocol[_Own]):
    """Hands an array's own type to `Side`. In `Side | Array`, mypy would infer nothing."""

    @property  # type: ignore[misc]
    def __class__(self) -> type[_Own]: ...  # type: ignore[override]

class _DLPack(_Instance[_Own], Protocol[_Own]):
    def __dlpack__(self, *args: Any, **kwargs: Any) -> object: ...

class _CudaInterface(_Instance[_Own], Protocol[_Own]):
    @property
    def __cuda_array_interface__(self) -> object: ...

class _HostInterface(_Instance[_Own], Protocol[_Own]):
    @property
    def __array_interface__(self) -> object: ...

class _Convertible(_Instance[_Own], Protocol[_Own]):
    def __array__(self, *args: Any, **kwargs: Any) -> object: ...

class _Bytes(_Instance[_Own], Protocol[_Own]):
    def __buffer__(self, flags: int, /) -> memoryview: ...

class _Listed(_Instance[_Own], Protocol[_Own]):
    """A list or a tuple. A string's `__contains__` takes only strings."""

    def __contains__(self, value: object, /) -> bool: ...
    def __reversed__(self) -> Iterator[Any]: ...
    def count(self, value: Any, /) -> int: ...

_Shared: TypeAlias = _DLPack[_Own] | _CudaInterface[_Own] | _HostInterface[_Own] | _Bytes[_Own]
# A tuple of arrays is left out, since that is the whole result of a call such as `layer_norm`.
_Numbers: TypeAlias = complex | Sequence[complex | np.generic] | list[Any] | tuple[_Numbers, ...]

Data: TypeAlias = _Shared[_Own] | _Convertible[_Own] | _Numbers
"""The operand on whose side, host or device, a new result is."""
Peer: TypeAlias = _Shared[_Own] | _Convertible[_Own] | _Listed[_Own] | complex
"""One of several operands, any of which may be the data. Where they differ, `Side` is Any."""
Array: TypeAlias = Data[Any]
"""Any other operand."""
Writable: TypeAlias = _Shared[_Own]
"""An output, or an operand that changes in place."""
Slot: TypeAlias = Writable[_Own] | None
"""An entry of a tuple `out`."""

# The narrowest that fits is taken, so only another library's array gives Any. A list gives the
# default.
Side = TypeVar("Side", Any, NDArray[Any], DeviceBuffer, default=NDArray[Any])
Out = TypeVar("Out", bound=Writable[Any], default=Side)
Outs = TypeVar("Outs", Any, NDArray[Any], DeviceBuffer, default=Side)  # type: ignore[misc]
"""Each of several results. Those that `out` leaves to be allocated go where its others are."""
Held = TypeVar("Held", default=Any)
"""The arrays of a `Saved`."""
Given = TypeVar("Given", bound=Writable[Any])
"""An output that cannot be left out."""
Made = TypeVar("Made", bound=Writable[Any], default=DeviceBuffer)
"""The result of an operation that has no operand."""
OnHost = TypeVar("OnHost", bound=Writable[Any], default=NDArray[Any])
"""The result of `to_host`."""

Buffer: TypeAlias = DeviceBuffer
MaybeNone: TypeAlias = Any
"""`Outs | MaybeNone` is None for some arguments. A caller who knows that it is not need not ask."""

class Results(Any):  # type: ignore[misc]
    """What the runner returns, which is whatever the method's signature says."""
