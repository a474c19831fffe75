"""Arrays of other libraries, by protocol and with no copy: DLPack and the CUDA array interface."""

import sys
from array import array as int_array
from collections.abc import Callable, Hashable
from functools import lru_cache, partial
from math import gcd
from typing import Any, NamedTuple

import numpy as np

from pycudnn._ffi import lib, native
from pycudnn.device.view import View
from pycudnn.problems.dtypes import DTYPES, dtype_name
from pycudnn.problems.options import shape_option
from pycudnn.problems.tensor import ALIGNED, Shape, Tensor, within_limits

_CPU, CUDA, _PINNED, _MANAGED = 1, 2, 3, 13
_READ_ONLY, _COPIED = 1, 2
_CODES = {name: (dtype.dlpack, 8 * dtype.itemsize) for name, dtype in DTYPES.items()}
_NAMES = {code: name for name, code in _CODES.items()}
_CODE_BYTE, _COMPLEX = 16, DTYPES["complex64"].dlpack
"""Where a DLPack signature has its type code, and the code of complex types."""
_FLAGS_FIELD = 5


class Form(NamedTuple):
    """What a protocol says of an array, apart from its address.

    Attributes:
        gpu: None for host memory.
        writable: None where the protocol cannot say.
    """

    tensor: Tensor
    gpu: int | None
    writable: bool | None


Reading = tuple[int, Form, int | None, object]
"""The address, the form, the producer's stream if it is known, and what keeps the memory alive."""

Reader = Callable[[Any, int], Reading]
"""Takes an array and the stream on which it will be read."""


def strided(shape: Shape, byte_strides: Shape | None, dtype: str, address: int) -> Tensor:
    """The tensor that device memory with these strides holds."""
    size = DTYPES[dtype].itemsize
    strides = Tensor.dense(shape, dtype).strides
    if byte_strides is not None:
        if len(byte_strides) != len(shape):
            raise ValueError(f"its strides {byte_strides} do not fit its shape {shape}")
        if any(step % size for n, step in zip(shape, byte_strides) if n > 1):
            raise ValueError(f"its strides {byte_strides} are not multiples of {size} bytes")
        strides = tuple(step // size for step in byte_strides)
    if address % size:
        raise ValueError(f"its address is not a multiple of {size} bytes, which a GPU needs")
    return within_limits(Tensor(shape, strides, dtype, gcd(address, ALIGNED)), "it")


@lru_cache(maxsize=4096)
def _dlpack_form(signature: bytes) -> Form:
    kind, device, code, bits, lanes, flags, address, rank, *extents = int_array("q", signature)
    if kind not in (_CPU, CUDA, _PINNED, _MANAGED):
        raise ValueError(f"it is on DLPack device type {kind}, which is neither host nor CUDA")
    if lanes != 1 or (code, bits) not in _NAMES:
        raise TypeError(
            f"it has DLPack type code {code} with {bits} bits and {lanes} lanes, "
            "but must be of a float, complex, integer or bool type"
        )
    on_host = kind in (_CPU, _PINNED)
    steps = tuple(step * bits // 8 for step in extents[rank:]) or None
    place = 0 if on_host or address < 0 else address
    tensor = strided(tuple(extents[:rank]), steps, _NAMES[code, bits], place)
    if address < 0 and tensor.size:
        raise ValueError(
            "it has no memory of its own: its storage was freed, it is a fake tensor, "
            "or it wraps another, as a masked or distributed tensor does"
        )
    writable = None if flags < 0 else not flags & (_READ_ONLY | _COPIED)
    return Form(tensor, None if on_host else device, writable)


Exchange = Callable[[Any, Any], tuple[int, bytes, int, object]]
"""Takes a library's exchange table, or what stands for one, and an array. It never waits, and gives
the address, a DLPack signature, the library's current stream and an owner."""


def _exchange_with_torch(torch: Any, tensor: Any) -> tuple[int, bytes, int, object]:
    """PyTorch has no table before 2.10, and neither of its protocols names its stream."""
    address, signature, _, owner = native.consume(torch.utils.dlpack.to_dlpack(tensor))
    fields = int_array("q", signature)
    fields[_FLAGS_FIELD] = 0  # That capsule cannot say so, but every tensor is writable.
    stream = torch._C._cuda_getCurrentRawStream(fields[1]) if fields[0] == CUDA else 0
    return address, fields.tobytes(), stream, owner


def _find_exchange(kind: type) -> tuple[Exchange, object] | None:
    if table := native.find_table(getattr(kind, "__dlpack_c_exchange_api__", None)):
        return native.exchange, table
    torch = sys.modules.get("torch")
    if issubclass(kind, getattr(torch, "Tensor", ())):
        return _exchange_with_torch, torch
    return None


def _read_table(exchange: Exchange, table: object, array: Any, stream: int) -> Reading:
    try:
        address, signature, producer, owner = exchange(table, array)
    except (BufferError, RuntimeError) as error:
        raise TypeError(f"it cannot be exported: {str(error).splitlines()[0]}") from error
    return address, _dlpack_form(signature), 0 if producer == 1 else producer, owner


def _read_dlpack(array: Any, stream: int) -> Reading:
    """`__dlpack__`. The producer makes our stream wait, but does not name its own."""
    if getattr(array, "requires_grad", False):
        array = lasting_view(array)
    on_gpu = array.__dlpack_device__()[0] in (CUDA, _MANAGED)
    ours = (stream or 1) if on_gpu else None  # DLPack calls the default stream 1.
    try:
        capsule = array.__dlpack__(stream=ours, max_version=(1, 0))
    except TypeError:
        capsule = array.__dlpack__(stream=ours)
    address, signature, _, owner = native.consume(capsule)
    return address, _dlpack_form(signature), None, owner


@lru_cache(maxsize=4096)
def _interface_form(
    shape: Shape, strides: Shape | None, typestr: str, read_only: bool, address: int, gpu: int
) -> Form:
    if not np.dtype(typestr).isnative:
        raise TypeError(f"it is byte-swapped ({typestr}) in device memory")
    steps = None if strides is None else tuple(map(int, strides))
    tensor = strided(shape_option("its shape", shape), steps, dtype_name(typestr, "it"), address)
    if gpu < 0 and tensor.size:
        raise ValueError("its address is not in any GPU's memory")
    return Form(tensor, max(gpu, 0), not read_only)


def _read_interface(array: Any, stream: int) -> Reading:
    """`__cuda_array_interface__`, whose version 3 names the producer's stream."""
    interface = getattr(array, "__cuda_array_interface__", None)
    if interface is None:  # Some array types have it only for arrays that are on a GPU.
        return _read_dlpack(array, stream)
    try:
        address, read_only = interface["data"]
        typestr, strides = interface["typestr"], interface.get("strides")
        producer = interface.get("stream")
        # It has no name for bfloat16 or FP8.
        if ("V" in typestr or typestr[1:] == "f1") and hasattr(array, "__dlpack__"):
            address, form, _, owner = _read_dlpack(array, stream)
            return address, form._replace(writable=not read_only), producer, owner
        form = _interface_form(
            tuple(interface["shape"]),
            tuple(strides) if strides else None,
            typestr,
            read_only,
            address & 15,
            lib.pc_device_of(address),
        )
    except KeyError as error:
        raise ValueError(f"its __cuda_array_interface__ lacks {error}") from None
    if interface.get("mask") is not None:
        raise TypeError("it is a masked array, and pycudnn would ignore the mask")
    return address, form, 0 if producer == 1 else producer, array


def _resolving(read: Reader, array: Any, stream: int) -> Reading:
    # PyTorch can negate or conjugate a tensor by setting a flag, which no protocol carries.
    if array.is_neg():
        raise ValueError("its negation is pending; call resolve_neg() on it first")
    if hasattr(array, "is_conj") and array.is_conj():
        raise ValueError("its conjugation is pending; call resolve_conj() on it first")
    return read(array, stream)


def _holding_storage(read: Reader, array: Any, stream: int) -> Reading:
    # A PyTorch export holds the tensor and not its storage, which `tensor.data = ...` swaps.
    address, form, producer, owner = read(array, stream)
    return address, form, producer, (owner, array.untyped_storage())


FAST_READERS: dict[type, Callable[[Any], tuple[int, Hashable, int | None, object] | None]] = {}
"""For the types that have been read before, a reader for the hot path, which checks nothing.

It gives the address, a signature, the producer's stream and an owner; or None if in doubt. Arrays
with one signature would pass the same checks.
"""


def _fast_table_reader(
    exchange: Exchange, table: object, negatable: bool, has_storage: bool
) -> Callable[[Any], Any]:
    def read(array: Any) -> Any:
        try:
            if negatable and array.is_neg():
                return None
            address, signature, producer, owner = exchange(table, array)
            if negatable and signature[_CODE_BYTE] == _COMPLEX and array.is_conj():
                return None
            return address, signature, producer, array.untyped_storage() if has_storage else owner
        except Exception:  # The full reading will say what is wrong.
            return None

    return read


def choose_reader(array: object) -> tuple[Reader | None, bool]:
    """An array's best protocol, and whether that is the best for every array of its type.

    One that names the producer's stream comes first. Some types have the CUDA array interface
    only for arrays that are on a GPU, so one without it says nothing of the rest.
    """
    read: Reader
    kind, negatable = type(array), hasattr(array, "is_neg")
    has_storage = hasattr(array, "untyped_storage")
    table = _find_exchange(kind)
    interface = {} if table else _interface(array)
    if table:
        read = partial(_read_table, *table)
        FAST_READERS[kind] = _fast_table_reader(*table, negatable, has_storage)
    elif "stream" in interface:
        read = _read_interface
        if not (negatable or has_storage):
            FAST_READERS[kind] = native.read_interface_fast
    elif hasattr(array, "__dlpack__"):
        read = _read_dlpack
    elif interface:
        read = _read_interface
    else:
        return None, False
    typical = bool(table or (interface and hasattr(kind, "__dlpack__")))
    read = partial(_holding_storage, read) if has_storage else read
    return partial(_resolving, read) if negatable else read, typical


_readers: dict[type, Reader] = {}


def reader_for(value: object) -> Reader | None:
    """How to read a foreign array. None for anything else, NumPy's own arrays included."""
    kind = type(value)
    if known := _readers.get(kind):
        return known
    if kind in (list, tuple, bool, int, float) or isinstance(value, (np.ndarray, View, type)):
        return None
    if len(_readers) + len(FAST_READERS) > 512:
        _readers.clear()
        FAST_READERS.clear()
    read, typical = choose_reader(value)
    if read and typical:
        _readers[kind] = read
    return read


def _interface(array: object) -> dict[str, Any]:
    try:
        return dict(array.__cuda_array_interface__)  # type: ignore[attr-defined]
    except (AttributeError, RuntimeError, TypeError):  # Libraries refuse with any of these.
        return {}


def is_writable(array: object, form: Form) -> bool:
    """An old DLPack capsule cannot say, so it is read-only unless the array interface says not."""
    if form.writable is not None:
        return form.writable
    return not _interface(array).get("data", (0, True))[1]


def lasting_view(array: Any) -> object:
    """An array over the same memory, which keeps it alive whatever becomes of the first.

    A PyTorch export holds the tensor and not its storage, which `tensor.data = ...` swaps.
    """
    tracked = hasattr(array, "requires_grad") and hasattr(array, "detach")
    return array.detach() if tracked else array


def export_capsule(
    address: int,
    tensor: Tensor,
    device: tuple[int, int],
    owner: object,
    versioned: bool,
    copied: bool,
) -> object:
    extents = int_array("q", tensor.shape + tensor.strides).tobytes()
    address = address if tensor.size else 0
    flags = _COPIED if copied else 0
    return native.produce(address, *device, *_CODES[tensor.dtype], extents, owner, versioned, flags)
