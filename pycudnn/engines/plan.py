"""A plan, and how the names of its operands and scalars become positions in a launch."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from pycudnn._ffi import lib
from pycudnn.device.base import Launch

Route = tuple[str, ...]
"""The name of each choice on the way to a plan. It leads to the same plan in another process."""


class Argument(NamedTuple):
    """Where a launch finds one address or scalar. C knows it as a pc_argument."""

    kind: int
    position: int = 0
    offset: int = 0
    constant: float = 0.0

    def read(self, pointers: list[int], scalars: tuple[float, ...]) -> Any:
        if self.kind == lib.PC_ADDRESS:
            return pointers[self.position] + self.offset
        return scalars[self.position] if self.kind == lib.PC_SCALAR else self.constant


Binding = Mapping[str, Argument]
Bind = Callable[[Binding], Launch]


def binding(operands: Iterable[str], scalars: Iterable[str] = ()) -> Binding:
    """For launches whose pointers are the operands and then "scratch", and whose scalars are
    "alpha", "beta" and then these.
    """
    groups = (lib.PC_ADDRESS, (*operands, "scratch")), (lib.PC_SCALAR, ("alpha", "beta", *scalars))
    return {name: Argument(kind, n) for kind, names in groups for n, name in enumerate(names)}


class Offset(NamedTuple):
    """The address that lies some bytes into an operand, or into the scratch memory."""

    name: str
    nbytes: int = 0

    def moved(self, nbytes: int) -> "Offset":
        return Offset(self.name, self.nbytes + nbytes)


Source = str | Offset | float
"""What a name stands for: another operand or scalar, a place in one, or a constant."""


UNSCALED: Mapping[str, Source] = {"alpha": 1.0, "beta": 0.0}


def rebound(outer: Binding, sources: Mapping[str, Source]) -> Binding:
    def argument(source: Source) -> Argument:
        if isinstance(source, Offset):
            return outer[source.name]._replace(offset=outer[source.name].offset + source.nbytes)
        return outer[source] if isinstance(source, str) else Argument(lib.PC_CONSTANT, 0, 0, source)

    return {**outer, **{name: argument(source) for name, source in sources.items()}}


def calling(function: Callable[..., None], *names: str) -> Bind:
    """For a plan that calls a Python function with the addresses and scalars of these names."""

    def bind(bound: Binding) -> Launch:
        readers = [bound[name].read for name in names]
        return lambda pointers, scalars: function(*[read(pointers, scalars) for read in readers])

    return bind


@dataclass(frozen=True)
class Plan:
    """A way to run one problem.

    Attributes:
        bind: looks up the names that the plan uses, once, and gives the function that launches it.
        algorithm: what the engine chose, in its own terms.
        workspace: the bytes that the engine asked for, which `workspace_limit` bounds.
        temporaries: the bytes that adapters keep their copies in.
        copies: the name of each operand that is copied, and the reason.
        needs_repair: it gets some values wrong, such as NaN, so another pass must go over them.
        fused: one library kernel computes the product, its addends and its activation.
        kernel: what tells its kernel from the library's others, where `algorithm` does not.
        tensor_cores: whether a library's kernel uses them. None where it does not tell.
        split_k: into how many parts that kernel is known to split each sum.
        slow: it takes many times as long as the usual plans, on a problem large enough to matter.
        steps: how many plans it runs in turn.
        runs_alone: it may use state that no operand shows, such as the streams and the workspace
            within a cuDNN handle. So in a captured graph no other call runs beside it.
        parts: for a fused function, the PlanInfo of each step.
        provisional, uncompiled: the choice of one of those steps is, as `Chosen` describes.
    """

    bind: Bind
    algorithm: str
    workspace: int = 0
    temporaries: int = 0
    copies: tuple[tuple[str, str], ...] = ()
    needs_repair: bool = False
    fused: bool = False
    slow: bool = False
    steps: int = 1
    route: Route = ()
    kernel: tuple[object, ...] = ()
    runs_alone: bool = False
    parts: tuple[Any, ...] = ()
    provisional: bool = False
    uncompiled: bool = False
    tensor_cores: bool | None = None
    split_k: int = 1

    @property
    def scratch(self) -> int:
        return self.workspace + self.temporaries


def renamed(plan: Plan, **sources: Source) -> Plan:
    """The plan, where these of its names stand for something else."""
    return replace(plan, bind=lambda bound: plan.bind(rebound(bound, sources)))
