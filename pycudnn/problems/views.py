"""The views of a DeviceBuffer, by NumPy's rules."""

from dataclasses import replace
from functools import lru_cache
from math import gcd, prod
from typing import Any

from pycudnn.problems.dtypes import DTYPES
from pycudnn.problems.hints import hint
from pycudnn.problems.messages import brief
from pycudnn.problems.options import axis_option, integer, is_sequence, shape_option
from pycudnn.problems.tensor import Shape, Tensor, within_limits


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
        swap = dict(zip(order, reversed(order)))
        whole = tuple(swap.get(axis, axis) for axis in range(tensor.rank))
        raise ValueError(
            f"axes is {axes}, but must name each of {tensor.rank} axes once"
            + hint(f"To swap those two, use transpose{whole}" * (len(order) == len(swap) == 2))
        )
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


@lru_cache(maxsize=4096)
def interned(shape: Shape, strides: Shape, dtype: str, alignment: int) -> Tensor:
    """One Tensor for all the views of a form, so that its checks and its key are made once."""
    return within_limits(Tensor(shape, strides, dtype, alignment), "the view at that index")


def index(tensor: Tensor, key: Any) -> tuple[Tensor, int]:
    """The view that basic indexing gives, and its offset in bytes.

    A loop seldom takes the same slice twice, so this is written flat and not cached.
    """
    parts = key if isinstance(key, tuple) else (key,)
    shape, strides = [*tensor.shape], [*tensor.strides]
    axis = offset = 0
    for part in parts:
        if part is None:
            shape.insert(axis, 1)
            strides.insert(axis, 0)
            axis += 1
        elif part is ...:
            axis += _skipped_axes(tensor, parts)
        elif axis == len(shape):
            raise _too_many(tensor)
        elif type(part) is slice:
            try:
                start, stop, step = part.indices(shape[axis])
            except TypeError:
                message = f"index has {brief(part)}, but a slice takes integers or None"
                raise TypeError(message) from None
            except ValueError:
                raise ValueError(f"index has {brief(part)}, but a step cannot be 0") from None
            length = -((start - stop) // step)
            if length > 0:
                shape[axis] = length
                offset += start * strides[axis]
                if length > 1:
                    strides[axis] *= step
            else:
                shape[axis] = 0
            axis += 1
        else:
            size = shape.pop(axis)
            if type(part) is not int or not -size <= part < size:
                part = _position(part, size)
            offset += part % size * strides.pop(axis)
    offset *= DTYPES[tensor.dtype].itemsize
    alignment = gcd(tensor.alignment, offset)
    return interned(tuple(shape), tuple(strides), tensor.dtype, alignment), offset


def _skipped_axes(tensor: Tensor, parts: tuple[Any, ...]) -> int:
    """How many axes an ellipsis stands for."""
    skipped, ellipses = len(tensor.shape), 0
    for part in parts:
        if part is ...:
            ellipses += 1
        elif part is not None:
            skipped -= 1
    if skipped < 0 or ellipses > 1:
        raise _too_many(tensor)
    return skipped


def _too_many(tensor: Tensor) -> IndexError:
    return IndexError(f"too many indices or ellipses for a buffer of shape {tensor.shape}")


def _position(part: object, size: int) -> int:
    position = integer("an index that is no slice, None or ellipsis", part)
    if not -size <= position < size:
        raise IndexError(f"index {position} is out of range for an axis of size {size}")
    return position
