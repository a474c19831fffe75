"""The shape, strides and dtype of an array, apart from its memory."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import gcd, prod
from typing import Literal

from pycudnn.errors import OutOfMemoryError
from pycudnn.problems.dtypes import COMPLEX, DTYPES

Shape = tuple[int, ...]
Layout = Literal["channels_first", "channels_last"]

MAX_RANK = 8
MAX_BYTES = 2**48
ALIGNED = 16
"""The widest access that any engine makes, in bytes."""


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def padded_size(nbytes: int) -> int:
    """The bytes that an array takes among others in one block, so that each is aligned as a new
    allocation would be.
    """
    return ceil_div(nbytes, 256) * 256


def axis_order(layout: Layout, rank: int) -> Shape:
    """The axes of a layout, from the slowest in memory to the fastest."""
    if layout == "channels_last" and rank > 2:
        return (0, *range(2, rank), 1)
    return tuple(range(rank))


@dataclass(frozen=True)
class Tensor:
    """Strides count elements. `alignment` is that of the first element's address, in bytes."""

    shape: Shape
    strides: Shape
    dtype: str
    alignment: int = ALIGNED

    @staticmethod
    def dense(shape: Sequence[int], dtype: str, order: Sequence[int] | None = None) -> "Tensor":
        """A tensor with no gaps, whose axes lie in `order` from the slowest to the fastest."""
        strides, step = [0] * len(shape), 1
        for axis in reversed(order or range(len(shape))):
            strides[axis] = step
            step *= max(shape[axis], 1)
        return Tensor(tuple(shape), tuple(strides), dtype)

    @staticmethod
    def laid_out(shape: Sequence[int], dtype: str, layout: Layout) -> "Tensor":
        return Tensor.dense(shape, dtype, axis_order(layout, len(shape)))

    def __str__(self) -> str:
        strides = "" if self.is_in("channels_first") else f" with strides {self.strides}"
        return f"{self.dtype} {self.shape}{strides}"

    @cached_property
    def key(self) -> str:
        """Stands for the tensor in the plan cache. A string remembers its hash."""
        return f"{self.dtype}{self.shape}{self.strides}{self.alignment}"

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def itemsize(self) -> int:
        return DTYPES[self.dtype].itemsize

    @cached_property
    def size(self) -> int:
        return prod(self.shape)

    @cached_property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    @property
    def byte_strides(self) -> Shape:
        return tuple(stride * self.itemsize for stride in self.strides)

    @cached_property
    def extent(self) -> tuple[int, int]:
        """The first byte touched and the one after the last, counted from the first element."""
        if not self.size:
            return 0, 0
        reaches = [(size - 1) * step for size, step in zip(self.shape, self.byte_strides)]
        return sum(r for r in reaches if r < 0), sum(r for r in reaches if r > 0) + self.itemsize

    @property
    def span(self) -> int:
        """The length of `extent`, in elements."""
        return (self.extent[1] - self.extent[0]) // self.itemsize

    @property
    def order(self) -> Shape:
        """The axes from the slowest to the fastest. One that goes nowhere keeps its place."""
        moving = [a for a in range(self.rank) if self.shape[a] > 1 and self.strides[a]]
        by_stride = iter(sorted(moving, key=lambda axis: -abs(self.strides[axis])))
        return tuple(next(by_stride) if axis in moving else axis for axis in range(self.rank))

    @property
    def layout(self) -> Layout | None:
        """The layout that the strides lean to, or None where the shape cannot tell."""
        steps = [abs(stride) if size > 1 else 0 for size, stride in zip(self.shape, self.strides)]
        spatial = [step for step in steps[2:] if step]
        if not spatial or not steps[1]:
            return None
        return "channels_last" if steps[1] < min(spatial) else "channels_first"

    def places_like(self, other: "Tensor") -> bool:
        """Whether both put every element at the same offset."""
        return self.shape == other.shape and (
            not self.size
            or all(n == 1 or a == b for n, a, b in zip(self.shape, self.strides, other.strides))
        )

    def is_in(self, layout: Layout) -> bool:
        return self.places_like(Tensor.laid_out(self.shape, self.dtype, layout))

    @property
    def is_dense(self) -> bool:
        return self.places_like(self.packed())

    def packed(self, dtype: str | None = None) -> "Tensor":
        """A dense tensor with this shape and this order of axes."""
        return Tensor.dense(self.shape, dtype or self.dtype, self.order)

    def moved(self, offset: int) -> "Tensor":
        """This tensor, `offset` bytes further on."""
        return replace(self, alignment=gcd(self.alignment, offset))

    def window(self, origin: Sequence[int], shape: Sequence[int]) -> tuple["Tensor", int]:
        """The part of the given shape that starts at `origin`, and its offset in bytes."""
        offset = sum(start * step for start, step in zip(origin, self.byte_strides))
        return replace(self, shape=tuple(shape)).moved(offset), offset

    def transposed(self, axes: Iterable[int]) -> "Tensor":
        """The given axes in the given order. Any other is held at index 0."""
        axes = tuple(axes)
        shape, strides = (tuple(of[axis] for axis in axes) for of in (self.shape, self.strides))
        return replace(self, shape=shape, strides=strides)

    def part(self, imaginary: bool) -> tuple["Tensor", int]:
        """The real or the imaginary parts of a complex tensor, and their offset in bytes."""
        strides, offset = tuple(2 * step for step in self.strides), imaginary * self.itemsize // 2
        return replace(self, strides=strides, dtype=COMPLEX[self.dtype]).moved(offset), offset

    def pairs(self) -> "Tensor":
        """A complex tensor as a real one, with the two parts along a new last axis."""
        real, _ = self.part(imaginary=False)
        return replace(real, shape=(*real.shape, 2), strides=(*real.strides, 1))

    def broadcast(self, shape: Shape) -> "Tensor":
        kept = (0 if size == 1 else stride for size, stride in zip(self.shape, self.strides))
        return replace(self, shape=shape, strides=(0,) * (len(shape) - self.rank) + tuple(kept))

    def view(self, shape: Sequence[int]) -> "Tensor | None":
        """The same elements in C order under another shape, or None if strides cannot say so."""
        if not self.size:
            return replace(Tensor.dense(shape, self.dtype), alignment=self.alignment)
        runs = [(size, step) for size, (step,) in merge_axes(self.shape, [self.strides])]
        strides, left, step = [], 1, 1
        for size in reversed(shape):
            if left == 1 and size > 1:
                left, step = runs.pop()
            if left % size:
                return None
            strides.append(step)
            left, step = left // size, step * size
        return replace(self, shape=tuple(shape), strides=tuple(reversed(strides)))

    def reshaped(self, shape: Sequence[int]) -> "Tensor":
        """`view`, where one is known to exist, as when only axes of size 1 come or go."""
        view = self.view(shape)
        assert view is not None, (self, shape)
        return view


def merge_axes(shape: Sequence[int], strides: Sequence[Sequence[int]]) -> list[tuple[int, Shape]]:
    """Drops axes of size 1, and joins neighbours that are one run in every set of strides.

    Returns each remaining axis as its size and its stride in each set.
    """
    merged: list[tuple[int, Shape]] = []
    for axis, size in enumerate(shape):
        steps = tuple(each[axis] for each in strides)
        if size == 1:
            continue
        if merged and merged[-1][1] == tuple(step * size for step in steps):
            size *= merged.pop()[0]
        merged.append((size, steps))
    return merged


def within_limits(tensor: Tensor, name: str) -> Tensor:
    """Refuses a tensor that no machine could hold, before anything tries to."""
    if tensor.rank > MAX_RANK:
        raise ValueError(f"{name} has rank {tensor.rank}, and the limit is {MAX_RANK}")
    if min(tensor.shape, default=0) < 0:
        raise ValueError(f"{name} has the shape {tensor.shape}, but sizes cannot be negative")
    # An empty tensor reaches nowhere, but its sizes and strides must still fit in 64 bits.
    elements = prod(filter(None, tensor.shape))
    if max(tensor.span, elements, *map(abs, tensor.strides)) * tensor.itemsize > MAX_BYTES:
        raise ValueError(f"{name} ({tensor}) reaches over more than the limit of 2**48 bytes")
    return tensor


def within_memory(tensor: Tensor, name: str, memory: int) -> Tensor:
    """Refuses a tensor that is larger than all of a device's memory."""
    if tensor.nbytes > memory:
        raise OutOfMemoryError(
            f"{name} is {tensor}: {tensor.nbytes:,} bytes are needed, "
            f"and there are {memory:,} in all"
        )
    return tensor
