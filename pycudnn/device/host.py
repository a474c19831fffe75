"""NumPy arrays over raw addresses, and the memory of host results."""

from collections import deque
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pycudnn._ffi import native
from pycudnn.device.pool import size_class
from pycudnn.problems.dtypes import numpy_dtype
from pycudnn.problems.tensor import Tensor


class _Interface:
    def __init__(self, address: int, tensor: Tensor, owner: object, writable: bool) -> None:
        self.owner = owner
        self.__array_interface__ = {
            "version": 3,
            # NumPy refuses a null address, which empty arrays may have.
            "data": (address or 256, not writable),
            "shape": tensor.shape,
            "strides": tensor.byte_strides,
            "typestr": f"V{tensor.itemsize}",
        }


def untyped_array(
    address: int, tensor: Tensor, owner: object = None, writable: bool = True
) -> NDArray[Any]:
    """An array with the tensor's place and item size. Making one reads no memory."""
    return np.asarray(_Interface(address, tensor, owner, writable))


def array_at(
    address: int, tensor: Tensor, owner: object = None, writable: bool = True
) -> NDArray[Any]:
    """An array over host memory that `owner` keeps alive."""
    return untyped_array(address, tensor, owner, writable).view(numpy_dtype(tensor.dtype))


class _PooledMemory:
    """The memory under a result. It goes back once the result and all its views have gone."""

    def __init__(self, host_pool: "HostPool", memory: NDArray[np.uint8]) -> None:
        self._host_pool = host_pool
        self._memory = memory

    def __del__(self) -> None:
        self._host_pool._take_back(self._memory)


class HostPool:
    """Makes host results. Filling fresh pages costs more than the transfer, so large results
    reuse the memory of dropped ones."""

    SMALLEST = 2**18

    def __init__(self, limit: int = 2**30) -> None:
        self.limit = limit
        self._free: deque[NDArray[np.uint8]] = deque(maxlen=64)

    @property
    def free_bytes(self) -> int:
        return sum(memory.size for memory in self._free.copy())

    def empty(self, tensor: Tensor) -> NDArray[Any]:
        """An ordinary writable array with the layout of a dense tensor."""
        dtype = numpy_dtype(tensor.dtype)
        if not self.SMALLEST <= tensor.nbytes <= self.limit:
            return np.ndarray(tensor.shape, dtype, strides=tensor.byte_strides)
        memory = self._take(size_class(tensor.nbytes))
        return array_at(native.address_of(memory), tensor, _PooledMemory(self, memory))

    # Finalisers call _take_back at any moment, so both methods use only a deque's atomic steps.
    def _take(self, size: int) -> NDArray[np.uint8]:
        try:
            for _ in range(len(self._free)):
                memory = self._free.pop()
                if memory.size == size:
                    return memory
                self._free.appendleft(memory)
        except IndexError:
            pass
        return np.empty(size, np.uint8)

    def _take_back(self, memory: NDArray[np.uint8]) -> None:
        self._free.append(memory)
        try:
            while self.free_bytes > self.limit:
                self._free.popleft()
        except IndexError:
            pass

    def clear(self) -> None:
        self._free.clear()

    def close(self) -> None:
        self.limit = 0
        self.clear()
