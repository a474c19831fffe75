"""An array in a device's memory, as the runner sees it. DeviceBuffer adds the public methods."""

from math import gcd
from typing import Self

from pycudnn.device.base import Device
from pycudnn.device.pool import Memory
from pycudnn.problems.tensor import ALIGNED, Tensor
from pycudnn.problems.views import interned

_new = object.__new__


class View:
    """The underscored fields are shared within the package, and read on the hot path.

    Attributes:
        _memory: None once closed.
        _session: the session from whose pool the memory came, which may use it with no further
            checks or ordering. None for borrowed memory, and once closed.
    """

    __slots__ = ("__weakref__", "_address", "_device", "_key", "_memory", "_session", "_tensor")
    _address: int
    _device: Device
    _session: object
    _key: str
    _memory: Memory | None
    _tensor: Tensor

    def _fill(
        self, address: int, tensor: Tensor, memory: Memory, device: Device, session: object
    ) -> None:
        self._address = address
        self._tensor = tensor
        self._key = tensor.key
        self._memory = memory
        self._device = device
        self._session = session

    def _open_memory(self, name: str = "the buffer") -> Memory:
        if self._memory is None:
            raise ValueError(f"{name} is closed")
        return self._memory

    def _view(self, tensor: Tensor | None = None, offset: int = 0) -> Self:
        """Another view of the same memory. It does without `_fill`, which would add a tenth."""
        view = _new(type(self))
        view._address = address = self._address + offset
        tensor, alignment = tensor or self._tensor, gcd(address, ALIGNED)
        if tensor.alignment != alignment:
            tensor = interned(tensor.shape, tensor.strides, tensor.dtype, alignment)
        view._tensor = tensor
        view._key = tensor.key
        view._memory = self._memory or self._open_memory()
        view._device = self._device
        view._session = self._session
        return view
