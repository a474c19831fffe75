"""Ways to spoil an argument. Each takes the valid value and the handle, and gives another value."""

from copy import deepcopy
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from support import BFLOAT16, host, viewed

from pycudnn import (
    ActivationDescriptor,
    ConvolutionDescriptor,
    Cudnn,
    DeviceBuffer,
    Event,
    FilterDescriptor,
    PoolingDescriptor,
    RnnDescriptor,
    SoftmaxDescriptor,
    Stream,
    TensorDescriptor,
)


@dataclass
class Exporter:
    """Another library's array or stream, which speaks its protocol wrongly."""

    protocol: str
    value: object

    def __getattr__(self, name):
        if name != self.protocol:
            raise AttributeError(name)
        return self.value


def closed(resource):
    resource.close()
    return resource


def misaligned(array):
    moved = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    moved[...] = array
    return moved


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def nested(depth):
    value = 1
    for _ in range(depth):
        value = [value]
    return value


def circular():
    value = [1]
    value.append(value)
    return value


def on_host(**changes):
    return {name: lambda v, dnn, f=f: f(np.array(host(v))) for name, f in changes.items()}


def constants(*values):
    return {repr(value)[:60]: lambda v, dnn, value=value: deepcopy(value) for value in values}


HARMLESS = {
    **{
        f"{view} on the {side}": lambda v, dnn, view=view, side=side: viewed(
            host(v), view, dnn if side == "device" else None
        )
        for view in ("last", "sliced", "flipped", "offset")
        for side in ("host", "device")
    },
    **on_host(
        fortran=lambda a: a.copy("F"),
        byte_swapped=lambda a: a.astype(a.dtype.newbyteorder()),
        misaligned=misaligned,
        read_only=read_only,
        memoryview=memoryview,
    ),
}
"""These keep an array's values, so they must not change the result."""

FATAL = {
    "an object": lambda v, dnn: object(),
    "a closed buffer": lambda v, dnn: closed(dnn.to_device(v if is_array(v) else [1.0])),
    "a closed stream": lambda v, dnn: closed(Stream(dnn.device)),
    "a closed event": lambda v, dnn: closed(Event(dnn.device)),
    "a closed handle": lambda v, dnn: closed(Cudnn("cpu")),
    "a circular list": lambda v, dnn: circular(),
    "a deep list": lambda v, dnn: nested(5000),
    "an unknown name": lambda v, dnn: "nonsense",
    "a complex number": lambda v, dnn: 1j,
    "a wrong stream": lambda v, dnn: Exporter("__cuda_stream__", lambda: 0),
}
"""No argument may be one of these."""

OF_ARRAYS = {
    **on_host(
        longer=lambda a: np.concatenate([a, a], -1),
        shorter=lambda a: a[1:],
        narrower=lambda a: a[..., :1],
        no_batch=lambda a: a[:0],
        no_columns=lambda a: a[..., :0],
        flat=np.ravel,
        scalar=lambda a: a.flat[0],
        rank_0=lambda a: np.array(a.flat[0]),
        lower_rank=lambda a: a[0],
        higher_rank=lambda a: a[None],
        rank_9=lambda a: a.reshape((1,) * (9 - a.ndim) + a.shape),
        transposed=np.transpose,
        broadcast=lambda a: np.broadcast_to(a[:1], a.shape),
        enormous=lambda a: np.broadcast_to(a[:1], (2**36, *a.shape[1:])),
        beyond_the_limit=lambda a: np.broadcast_to(a[:1], (2**50, *a.shape[1:])),
        masked=np.ma.masked_array,
        listed=np.ndarray.tolist,
        ragged=lambda a: [a.tolist(), []],
    ),
    **{
        f"as {dtype}": lambda v, dnn, dtype=dtype: abs(host(v) + 0).astype(dtype)
        for dtype in ("f2", BFLOAT16, "f8", "i4", "u1", bool, "c8", "longdouble", "U3", object)
    },
    "enormous on the device": lambda v, dnn: dnn.to_device(v)[:1].broadcast_to(
        (2**36, *v.shape[1:])
    ),
    "overlapping on the device": lambda v, dnn: dnn.to_device(v)[:1].broadcast_to(v.shape),
}

OF_SEQUENCES = {
    "one more": lambda v, dnn: (*v, v[-1]),
    "one fewer": lambda v, dnn: tuple(v[1:]),
    "many more": lambda v, dnn: tuple(v) * 9,
    "a list": lambda v, dnn: list(v),
    "an iterator": lambda v, dnn: iter(v),
}

ADDRESS_LIKE = constants(2**31 - 1, 2**31, 2**40)
"""As a stream or a pointer, one of these could hit some object of this process by chance."""

OF_ANYTHING = {
    **constants(
        0,
        1,
        2,
        3,
        7,
        -1,
        -2,
        -9,
        -(2**31),
        2**63,
        2**64,
        -(2**63) - 1,
    ),
    **ADDRESS_LIKE,
    **constants(0.0, 0.5, -1.5, 2.0, 1e30, np.nan, np.inf, -np.inf, Fraction(1, 2)),
    **constants(None, True, False, ..., slice(None), slice(0, 2, 0), slice(0.5), slice(2**70)),
    **constants(np.int8(2), np.uint64(2**64 - 1), np.float16(2), np.True_, np.datetime64(1, "D")),
    **constants("", "same", "full", "global", "max", "relu", "channels_last", "wrap", b"relu"),
    **constants("float16", "int8", "complex64", ",", float, np.floating, (np.float32, -1)),
    **constants((), [], (1,), (2, 2), (0, 0), (1, -1), (1,) * 9, [(1, 2), (3,)], [[]], [None, 1]),
    **constants((2**31 - 1,) * 2, (0, 2**40, 2**40), (1.5, 2), ("1", 1), [2**64], {1}, {"a": 1}),
    **constants(range(2), range(2**62), np.array([1, 2]), np.array([[0.5]]), np.array(1)),
    **constants(
        TensorDescriptor((2, 4, 6, 6), "f4", layout="channels_last"),
        TensorDescriptor((2, 4, 6, 6), "f4", element_strides=(0, 1, 0, 0)),
        TensorDescriptor((2**20, 4, 2**10, 2**10), "f4"),
        TensorDescriptor((), "i4"),
        FilterDescriptor((4, 4, 0, 3), "f4"),
        ConvolutionDescriptor(padding=2**29, stride=2**29),
        ConvolutionDescriptor(stride=(1, 1, 1), groups=3),
        PoolingDescriptor(2**29, padding=2**29 - 1),
        ActivationDescriptor("gelu"),
        SoftmaxDescriptor(mode="instance"),
        RnnDescriptor("gru", 2**20, 2**10, layers=1000),
    ),
    "an endless integer": lambda v, dnn: 10**5000,
    "an endless array": lambda v, dnn: np.broadcast_to(1, 2**40),
    "a buffer": lambda v, dnn: dnn.to_device([1, 2]),
    "a stream": lambda v, dnn: Stream(dnn.device),
    "an event": lambda v, dnn: Event(dnn.device),
}

SPOILERS = HARMLESS | FATAL | OF_ARRAYS | OF_SEQUENCES | OF_ANYTHING


def is_array(value):
    return isinstance(value, np.ndarray | DeviceBuffer)


def families(value):
    """The groups of spoilers that apply to a value."""
    if is_array(value):
        return [HARMLESS, OF_ARRAYS, OF_ANYTHING, FATAL]
    return [OF_ANYTHING, FATAL] + [OF_SEQUENCES] * (isinstance(value, tuple | list) and value != ())
