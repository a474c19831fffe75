"""A traced call, and which memory it touches."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from numpy.typing import NDArray

from pycudnn.device.host import untyped_array
from pycudnn.engines.kernel.elementwise import Formula
from pycudnn.engines.plan import Offset, Source
from pycudnn.problems.dtypes import COMPLEX
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import MAX_BYTES
from pycudnn.runner.choosing import Chosen
from pycudnn.runner.composition import Value
from pycudnn.runner.operation import Operation
from pycudnn.runner.overlap import overlap


@dataclass(frozen=True, eq=False)
class Node:
    """
    Attributes:
        starts: where each operand of the problem lies: in which storage, and how far in.
        scalars: each a constant, or the name of a float at launch.
        fresh: it made the storage of its first result, so nothing before it knows that memory.
        chosen: its plan, if the function has already depended on which one that is.
        parts: the calls that it was folded from, if it is a product with an epilogue.
    """

    op: Operation
    problem: Problem[Any]
    starts: Mapping[str, Offset]
    scalars: Mapping[str, Source]
    fresh: bool = False
    chosen: Chosen | None = None
    parts: tuple["Node", ...] = ()

    def __getitem__(self, name: str) -> Value:
        return Value(self.problem[name], self.starts[name])

    @property
    def result(self) -> Value:
        return self[self.problem.output_name]

    @cached_property
    def reads(self) -> dict[str, Value]:
        unread = () if self.scalars["beta"] else self.problem.outputs
        return {name: self[name] for name in self.problem.tensors if name not in unread}

    @cached_property
    def writes(self) -> list[Value]:
        written = {**self.problem.outputs, **self.problem.updated}
        return [self[name] for name, tensor in written.items() if tensor]

    @property
    def touches(self) -> list[Value]:
        return [*self.reads.values(), *self.writes]

    @cached_property
    def formula(self) -> Formula | None:
        """It has one if it can be a link of a chain."""
        tensors = self.problem.tensors.values()
        real = all(tensor.size and tensor.dtype not in COMPLEX for tensor in tensors)
        return self.op.formula(self.problem) if self.op.formula and real else None


def as_array(value: Value) -> NDArray[Any]:
    """For NumPy's test of overlap. A view may reach below the start of its storage."""
    return untyped_array(MAX_BYTES + value.start.nbytes, value.tensor)


def is_same(a: Value, b: Value) -> bool:
    return (
        a.start == b.start and a.tensor.dtype == b.tensor.dtype and a.tensor.places_like(b.tensor)
    )


def repeats(view: Value, source: Value) -> bool:
    """Whether a view is the source, or a broadcast of it."""
    shape, own = view.tensor.shape, source.tensor.shape
    fits = len(own) <= len(shape) and all(n in (1, m) for n, m in zip(own[::-1], shape[::-1]))
    return fits and is_same(view, source.view(source.tensor.broadcast(shape)))


@dataclass(frozen=True)
class Aliasing:
    """
    Attributes:
        shared: the storages that may overlap one another, in ways that are not known.
    """

    shared: Collection[str] = ()

    def meet(self, a: Value, b: Value) -> bool:
        if a.start.name == b.start.name:
            return overlap(as_array(a), as_array(b))
        return a.start.name in self.shared and b.start.name in self.shared

    def depend(self, first: Node, second: Node) -> bool:
        """Whether one writes what the other touches, so that they must keep their order."""
        pairs = (first, second), (second, first)
        return any(
            self.meet(a, b) for one, other in pairs for a in one.writes for b in other.touches
        )
