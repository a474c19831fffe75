"""DeviceBuffer: an array in a device's memory."""

import threading
from collections.abc import Sequence
from dataclasses import replace
from types import EllipsisType
from typing import Any, NoReturn, Self, SupportsIndex, cast

from pycudnn._ffi import lib, native
from pycudnn.device import DeviceName, device_count, open_device
from pycudnn.device.base import Device
from pycudnn.device.cpu import CPU
from pycudnn.device.pool import Block, Memory
from pycudnn.device.protocols import CUDA, export_capsule, strided
from pycudnn.device.view import View
from pycudnn.engines import Settings
from pycudnn.ops.arrays import Array, OnHost
from pycudnn.ops.copy import COPY_FROM, TO_DEVICE, TO_HOST
from pycudnn.problems import views
from pycudnn.problems.dtype_like import DTypeLike
from pycudnn.problems.dtypes import (
    COMPLEX,
    ML_DTYPES,
    dtype_name,
    is_byte_swapped,
    numpy_dtype,
    public_dtype,
)
from pycudnn.problems.messages import warn
from pycudnn.problems.operators import without_operators
from pycudnn.problems.options import Ints, flag, integer, is_sequence, shape_option
from pycudnn.problems.tensor import Layout, Shape, Tensor
from pycudnn.runner.geometry import derived, new_form
from pycudnn.runner.runner import Runner, tracing

Index = SupportsIndex | slice | EllipsisType | None


@without_operators
class DeviceBuffer(View):
    """An array on a device. It has views, but no arithmetic, and it never copies silently.

    Make one with `Cudnn.to_device`, `empty` or `zeros`, or with `from_pointer`. Other libraries
    take it with no copy through DLPack or `__cuda_array_interface__`. Indexing with integers,
    slices, None and an ellipsis gives a view, as in NumPy.

    >>> x = dnn.to_device(np.arange(6).reshape(2, 3))
    >>> x.T[1:].to_host()
    array([[1, 4],
           [2, 5]])
    """

    __slots__ = ()

    def __init__(self) -> None:
        raise TypeError("make a DeviceBuffer with dnn.to_device, dnn.empty or from_pointer")

    @classmethod
    def from_pointer(
        cls,
        ptr: int,
        shape: Ints,
        dtype: DTypeLike,
        *,
        strides: Sequence[int] | None = None,
        owner: object = None,
    ) -> Self:
        """Wraps memory that something else allocated. `strides` are in bytes.

        `owner` is kept alive while the buffer, its views or our work on them are. The address
        tells the GPU; one in host memory gives a buffer for `Cudnn(device="cpu")`. Nothing is
        known of the stream that filled the memory, so order that with the handle's yourself.

        Raises:
            ValueError: the array is not within an allocation.

        >>> from pycudnn import DeviceBuffer
        >>> x = dnn.to_device([1.0, 2.0, 3.0])
        >>> DeviceBuffer.from_pointer(x.ptr, 2, x.dtype, strides=(16,), owner=x).to_host()
        array([1., 3.])
        """
        address = integer("ptr", ptr, 0, 2**64)
        steps = None if strides is None else _integers("strides", strides)
        try:
            tensor = strided(shape_option("shape", shape), steps, dtype_name(dtype), address)
        except ValueError as error:
            raise ValueError(f"from_pointer: {error}") from None
        low, high = (address + offset for offset in tensor.extent)
        found = lib.pc_locate(address) if device_count() else None
        if found is not None and found.memory_type:
            device, fits = found.device, found.start <= low and high <= found.start + found.bytes
        elif tensor.size:
            device, fits = "cpu", 0 < low < high < 2**64 and lib.pc_is_mapped(low, high - low)
        else:
            device, fits = "cpu" if found is None else 0, True
        if not fits:
            raise ValueError(f"from_pointer: {tensor} at {address:#x} is not within an allocation")
        buffer = object.__new__(cls)
        buffer._fill(address, tensor, Memory(owner), open_device(device), None)
        return buffer

    @property
    def shape(self) -> Shape:
        """The size of each axis. Layout changes the strides, and never this."""
        return self._tensor.shape

    @property
    def dtype(self) -> Any:
        """A NumPy dtype. Without ml_dtypes, bfloat16 and the 8-bit floats are their names."""
        return public_dtype(self._tensor.dtype)

    @property
    def strides(self) -> Shape:
        """In bytes, as in NumPy."""
        return self._tensor.byte_strides

    @property
    def ndim(self) -> int:
        """The number of axes, at most 8."""
        return self._tensor.rank

    @property
    def size(self) -> int:
        """The number of elements."""
        return self._tensor.size

    @property
    def nbytes(self) -> int:
        """The bytes of its elements, without any gaps between them."""
        return self._tensor.nbytes

    @property
    def device(self) -> DeviceName:
        """The GPU's number, or "cpu"."""
        return self._device.name

    @property
    def ptr(self) -> int:
        """The address of the first element."""
        self._open_memory().mark_exported()
        return self._address

    def _runner(self) -> Runner:
        """The runner that has the latest work on this memory, or else the device's fallback.

        Within a fused function it is that function's, so that no copy runs just once, at tracing.
        """
        last: Runner | None = self._open_memory().session
        last = tracing.get(threading.get_ident(), last) if tracing else last
        return last if last and (last.usable or last.forked) else _fallback_runner(self._device)

    def to_host(self, out: OnHost | None = None) -> OnHost:
        """A NumPy copy, with the same order of axes in memory. It waits for earlier work.

        `out` is a host array of the same shape and dtype, to fill and return instead.

        >>> dnn.to_device([1.0, 2.0]).to_host()
        array([1., 2.])
        """
        result: OnHost = self._runner().run(TO_HOST, (self, out), (None, None))
        return result

    def item(self) -> Any:
        """The only element, as a Python number.

        Raises:
            ValueError: the buffer has another number of elements.

        >>> dnn.reduce(dnn.to_device([1.0, 2.0]), "sum").item()
        3.0
        """
        if self.size != 1:
            raise ValueError(f"item needs a buffer of one element, and this is {self.shape}")
        return self.to_host().item()

    def copy_from(self, array: Array) -> Self:
        """Overwrites the buffer with any array of its shape and dtype.

        >>> dnn.empty(2, "float32").copy_from([1, 2]).to_host()
        array([1., 2.], dtype=float32)
        """
        self._runner().run(COPY_FROM, (array, self), (None, None))
        return self

    def close(self) -> None:
        """Lets go of the memory, which is freed once no view, export or graph holds it.

        >>> x = dnn.to_device([1.0, 2.0])
        >>> tail = x[1:]
        >>> x.close()
        >>> tail.to_host()
        array([2.])
        """
        self._session = self._memory = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def reshape(self, *shape: Ints) -> Self:
        """A view under another shape, in which one size may be -1.

        Raises:
            ValueError: the sizes do not fit, or the strides would need a copy.

        >>> dnn.zeros((2, 6), "float32").reshape(3, -1).shape
        (3, 4)
        """
        sizes = shape[0] if len(shape) == 1 else shape
        return self._view(derived(views.reshape, self._tensor, sizes))

    def transpose(self, *axes: Ints | None) -> Self:
        """A view with its axes permuted, or by default reversed.

        >>> dnn.zeros((8, 32, 32, 3), "float32").transpose(0, 3, 1, 2).shape
        (8, 3, 32, 32)
        """
        order = axes[0] if len(axes) == 1 else axes or None
        return self._view(derived(views.transpose, self._tensor, order))

    @property
    def T(self) -> Self:
        """A view with its axes reversed."""
        return self.transpose()

    def broadcast_to(self, shape: Ints) -> Self:
        """A view that repeats the buffer, as in NumPy. If it does repeat, it cannot be an `out`.

        >>> dnn.zeros(3, "float32").broadcast_to((2, 3)).strides
        (0, 4)
        """
        return self._view(derived(views.broadcast, self._tensor, shape))

    @property
    def real(self) -> Self:
        """A view of the real parts. That of a real buffer is all of it."""
        if self._tensor.dtype not in COMPLEX:
            return self._view()
        return self._view(*self._tensor.part(imaginary=False))

    @property
    def imag(self) -> Self:
        """A view of the imaginary parts of a complex buffer.

        >>> dnn.to_device([1 + 2j, 3 - 4j]).imag.to_host()
        array([ 2., -4.])
        """
        self._open_memory()
        if self._tensor.dtype not in COMPLEX:
            raise AttributeError(f"a buffer of {self._tensor.dtype} has no imaginary parts to view")
        return self._view(*self._tensor.part(imaginary=True))

    def view(self, dtype: DTypeLike) -> Self:
        """A view of the same bytes as another dtype. As in NumPy, another item size changes the
        length of the last axis, which must be contiguous.

        >>> dnn.to_device([1.0, 2.0, 3.0, 4.0]).view("complex128").to_host()
        array([1.+2.j, 3.+4.j])
        """
        name = dtype_name(dtype)
        if is_byte_swapped(dtype):
            raise TypeError(
                f"dtype is {dtype}, but a buffer has the native byte order. "
                "View the bytes on the host, and then use to_device"
            )
        return self._view(derived(views.reinterpret, self._tensor, name))

    def __getitem__(self, index: Index | tuple[Index, ...]) -> Self:
        """A view by integers, slices, None and an ellipsis, as in NumPy."""
        tensor, offset = views.index(self._tensor, index)
        return self._view(tensor, offset)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a buffer of rank 0 has no length")
        return self.shape[0]

    def __bool__(self) -> NoReturn:
        raise TypeError("a DeviceBuffer has no truth value; use .item(), .size or `is None`")

    def __array__(self, dtype: object = None, copy: object = None) -> NoReturn:
        raise TypeError("a DeviceBuffer is not copied to the host silently; call its to_host()")

    def __reduce__(self) -> NoReturn:
        raise TypeError("a DeviceBuffer is memory of this process; pickle its to_host() instead")

    def __repr__(self) -> str:
        tensor, closed = self._tensor, "closed, " if self._memory is None else ""
        placing = "" if tensor.is_in("channels_first") else f", strides={self.strides}"
        if placing and tensor.is_in("channels_last"):
            placing = ", layout='channels_last'"
        return (
            f"DeviceBuffer({closed}shape={self.shape}, dtype={tensor.dtype}{placing}, "
            f"device={self.device!r})"
        )

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._device.dlpack

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        """Makes the consumer's `stream` wait for our work, unless it is -1.

        It exports a dense copy if `copy` is True, or if `dl_device` asks for the host.
        """
        self._open_memory()
        versioned = max_version is not None and _integers("max_version", max_version) >= (1,)
        here = self._device.dlpack
        wanted = here if dl_device is None else _integers("dl_device", dl_device)
        copied = wanted != here if copy is None else flag("copy", copy)
        number = None if stream is None else integer("stream", stream, -1)
        if wanted not in (here, CPU.dlpack):
            raise BufferError(
                f"dl_device is {wanted}, but a DeviceBuffer goes only to the host or stays on "
                f"{self._device}"
            )
        if wanted != here:
            if not copied:
                raise BufferError(f"copy is False, but the buffer is on {self._device}")
            return self._export_to_host(versioned)
        source = self._runner().run(TO_DEVICE, (self, None), (None, None)) if copied else self
        if number != -1:
            source._runner().make_wait(number)
        memory = source._open_memory()
        memory.mark_exported()
        tensor = source._exported_tensor()
        return export_capsule(source._address, tensor, here, memory, versioned, copied)

    def _export_to_host(self, versioned: bool) -> object:
        dtype, bits = self._tensor.dtype, 8 * self._tensor.itemsize
        array = (self.view(f"uint{bits}") if dtype in ML_DTYPES else self).to_host()  # type: ignore[arg-type]
        tensor = Tensor(self.shape, tuple(step // array.itemsize for step in array.strides), dtype)
        return export_capsule(native.address_of(array), tensor, CPU.dlpack, array, versioned, True)

    def _exported_tensor(self) -> Tensor:
        """PyTorch takes no negative stride, so one that leads nowhere is made positive."""
        tensor = self._tensor
        if min(tensor.strides, default=0) >= 0:
            return tensor
        axes = zip(tensor.shape, tensor.strides)
        strides = tuple(step if size > 1 and self.size else abs(step) for size, step in axes)
        if min(strides) < 0:
            warn(
                f"this buffer runs backwards along an axis (its strides are {self.strides}), and "
                "PyTorch aborts the process on such an array. CuPy and NumPy take it as it is. "
                "For any other library, export dnn.copy(buffer)"
            )
        return replace(tensor, strides=strides)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        if self._device.dlpack[0] != CUDA or self._tensor.dtype in ML_DTYPES:
            raise AttributeError(
                "only DLPack can describe a bfloat16 or FP8 buffer, or one on the cpu"
            )
        tensor = self._exported_tensor()
        return {
            "version": 3,
            "shape": self.shape,
            "typestr": numpy_dtype(tensor.dtype).str,
            "data": (self.ptr if self.size else 0, False),
            "strides": None if tensor.is_in("channels_first") else tensor.byte_strides,
            "stream": self._runner().queue.stream or 1,
        }


def empty(runner: Runner, shape: Ints, dtype: DTypeLike, layout: Layout | None) -> DeviceBuffer:
    """`Cudnn.empty`."""
    pool, device = runner.pool, runner.queue.device
    tensor, size = new_form(shape, dtype, layout, device.total_memory)
    with runner.lock:
        if runner.tracer:
            return cast(DeviceBuffer, runner.tracer.empty(tensor))
        # A block that the pool has ready needs nothing of the driver.
        if runner.usable and not runner.recording and pool.has_free(size):
            block = Block(pool, size, runner)
        else:
            with runner.selected():
                arena = runner.recording and runner.recording.arena
                block = arena.unused(size, tensor.nbytes) if arena else runner.block(size)
    buffer = object.__new__(DeviceBuffer)
    buffer._fill(block.address, tensor, block, device, runner)
    return buffer


def _integers(name: str, value: Any) -> Shape:
    if not is_sequence(value):
        raise TypeError(f"{name} must be a tuple of integers, not {type(value).__name__}")
    return tuple(integer(name, each) for each in value)


_fallback_runners: dict[Device, Runner] = {}
_fallback_runners_lock = threading.Lock()


def _fallback_runner(device: Device) -> Runner:
    """Copies for the buffers that have no open handle, on the default stream."""
    with _fallback_runners_lock:
        if device not in _fallback_runners or not _fallback_runners[device].usable:
            _fallback_runners[device] = Runner(open_device(device.name), Settings(), DeviceBuffer)
            _fallback_runners[device].pool.limit = 0
        return _fallback_runners[device]
