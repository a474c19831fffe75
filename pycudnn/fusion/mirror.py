"""Host arrays that overlap, as buffers that overlap in the same way."""

from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray

from pycudnn._ffi import native
from pycudnn.buffer import DeviceBuffer
from pycudnn.device.host import array_at
from pycudnn.device.protocols import strided
from pycudnn.ops.copy import TO_DEVICE
from pycudnn.problems.dtypes import dtype_name
from pycudnn.problems.tensor import Tensor
from pycudnn.runner.overlap import same_view
from pycudnn.runner.runner import Runner


def _bounds(array: NDArray[Any]) -> tuple[int, int]:
    start, (low, high) = (
        native.address_of(array),
        Tensor(array.shape, array.strides, "uint8").extent,
    )
    return start + low, start + high + (array.itemsize - 1) * bool(array.size)


def mirrored(runner: Runner, arrays: Mapping[int, NDArray[Any]]) -> dict[int, DeviceBuffer]:
    """Each run of bytes that the arrays cover crosses the bus once."""
    runs: list[tuple[int, int, list[int]]] = []
    for (low, high), place in sorted((_bounds(a), place) for place, a in arrays.items()):
        start, end, members = runs.pop() if runs and low < runs[-1][1] else (low, high, [])
        runs.append((start, max(end, high), [*members, place]))
    buffers: dict[int, DeviceBuffer] = {}
    for start, end, members in runs:
        first = arrays[members[0]]
        if all(same_view(first, arrays[place]) for place in members):
            buffers |= dict.fromkeys(members, runner.run(TO_DEVICE, (first, None), (None, None)))
            continue
        memory = array_at(start, Tensor.dense((end - start,), "uint8"), arrays)
        run = runner.run(TO_DEVICE, (memory, None), (None, None))
        for place in members:
            array = arrays[place]
            if not array.dtype.isnative:
                raise ValueError("arrays that overlap must have the native byte order")
            offset = native.address_of(array) - start
            tensor = strided(array.shape, array.strides, dtype_name(array.dtype), offset)
            buffers[place] = run._view(tensor, offset)
    return buffers
