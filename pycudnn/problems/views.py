"""The views of a DeviceBuffer, by NumPy's rules."""

from dataclasses import replace
from math import prod
from typing import Any

from pycudnn.problems.dtypes import DTYPES
from pycudnn.problems.messages import brief
from pycudnn.problems.options import axis_option, integer, is_sequence, shape_option
from pycudnn.problems.tensor import Tensor, within_limits


def reshape(tensor: Tensor, shape: Any) -> Tensor:
    sizes = [integer("shape", size, -1) for size in (shape if is_sequence(shape) else [shape])]
    asked = tuple(sizes)
    known = -prod(sizes)
    if sizes.count(-1) == 1 and known:
        sizes[sizes.index(-1)] = tensor.size // known
    if -1 in sizes or prod(sizes) != tensor.size:
        raise ValueError(f"a buffer of shape {tensor.shape} cannot be reshaped to {asked}")
    view = tensor.view(sizes)
    if view is None:
        raise ValueError(
            f"no view has the shape {asked} of this buffer ({tensor}). "
            'Pack it first, with dnn.copy(x, layout="channels_first")'
        )
    return within_limits(view, "a view of that shape")


def transpose(tensor: Tensor, axes: Any) -> Tensor:
    if axes is None:
        return tensor.transposed(reversed(range(tensor.rank)))
    named = axes if is_sequence(axes) else [axes]
    order = [axis_option(axis, tensor.rank, "an entry of axes") for axis in named]
    if sorted(order) != list(range(tensor.rank)):
        raise ValueError(f"axes is {axes}, but must name each of {tensor.rank} axes once")
    return tensor.transposed(order)


def broadcast(tensor: Tensor, shape: Any) -> Tensor:
    sizes = shape_option("shape", shape)
    pairs = zip(reversed(tensor.shape), reversed(sizes))
    if len(sizes) < tensor.rank or any(old not in (1, new) for old, new in pairs):
        raise ValueError(f"a buffer of shape {tensor.shape} cannot be broadcast to {sizes}")
    return within_limits(tensor.broadcast(sizes), "a view of that shape")


def reinterpret(tensor: Tensor, dtype: str) -> Tensor:
    """The same bytes as elements of another dtype. Another item size changes the last axis."""
    size = DTYPES[dtype].itemsize
    if size == tensor.itemsize:
        return replace(tensor, dtype=dtype)
    refusal = f"a buffer ({tensor}) cannot be viewed as {dtype}"
    if not tensor.rank or (tensor.size and tensor.shape[-1] > 1 and tensor.strides[-1] != 1):
        raise ValueError(f"{refusal}: another item size needs a last axis that is contiguous")
    *outer, row = (*tensor.shape[:-1], tensor.shape[-1] * tensor.itemsize)
    if row % size:
        raise ValueError(f"{refusal}: its last axis has {row} bytes, not a multiple of {size}")
    steps = tensor.byte_strides[:-1]
    moving = (step for length, step in zip(outer, steps) if length > 1)
    if tensor.size and any(nbytes % size for nbytes in (tensor.alignment, *moving)):
        raise ValueError(f"{refusal}: its address and strides must be multiples of {size} bytes")
    return Tensor((*outer, row // size), (*(step // size for step in steps), 1), dtype)


def _taken(size: int, part: slice) -> range:
    try:
        return range(size)[part]
    except TypeError:
        raise TypeError(f"index has {brief(part)}, but a slice takes integers or None") from None
    except ValueError:
        raise ValueError(f"index has {brief(part)}, but a step cannot be 0") from None


def index(tensor: Tensor, key: Any) -> tuple[Tensor, int]:
    """The view that basic indexing gives, and its offset in bytes."""
    parts = list(key) if isinstance(key, tuple) else [key]
    ellipses = [place for place, part in enumerate(parts) if part is ...]
    unnamed = tensor.rank - sum(part is not None and part is not ... for part in parts)
    if unnamed < 0 or len(ellipses) > 1:
        raise IndexError(f"too many indices or ellipses for a buffer of shape {tensor.shape}")
    place = ellipses[0] if ellipses else len(parts)
    parts[place : place + 1] = [slice(None)] * unnamed

    axes = iter(zip(tensor.shape, tensor.strides))
    shape, strides, offset = [], [], 0
    for part in parts:
        size, stride = (1, 0) if part is None else next(axes)
        if part is None or isinstance(part, slice):
            taken = _taken(size, part or slice(None))
            shape.append(len(taken))
            strides.append(stride * taken.step if len(taken) > 1 else stride)
            offset += taken.start * stride if taken else 0
            continue
        position = integer("an index that is no slice, None or ellipsis", part)
        if not -size <= position < size:
            raise IndexError(f"index {position} is out of range for an axis of size {size}")
        offset += position % size * stride
    offset *= tensor.itemsize
    view = replace(tensor, shape=tuple(shape), strides=tuple(strides))
    return within_limits(view, "the view at that index"), offset
