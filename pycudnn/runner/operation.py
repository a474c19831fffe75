"""What an operation tells the runner."""

from collections.abc import Callable, Collection, Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

from pycudnn.engines import Engine, Settings
from pycudnn.engines.answers import Composition
from pycudnn.engines.kernel.elementwise import Formula
from pycudnn.problems.problem import Problem

Recipe = Callable[["Operation", Problem[Any]], Composition]
"""Makes a problem of an operation out of simpler ones, which may be of that same operation."""
ListDtype = Callable[[str | None], str | None]


@dataclass(frozen=True, eq=False)
class Operation:
    """A call's operands are its inputs, then its outputs, then those it updates in place.

    Attributes:
        inputs: their names, with the problem's scales and then its addends last.
        check: takes a Tensor or None for each input and updated operand, and then the options.
            It raises TypeError or ValueError, or returns the problem with new, dense outputs.
        engines: by name, in the order in which to try them. Every device has "composition".
        scalars: the names of the numbers that it takes at launch, besides alpha and beta.
        prefers: names the engine to try before those, for the problems that have one.
        optional: operands that may be None. Outputs always may.
        data: the input whose side, host or device, a new result is on.
        aliases: inputs of which the very same view may be an output.
        own_dtype: operands that need not have the others' dtype, and lend theirs to no list.
        widens: inputs that may hold 8- or 16-bit integers beside floats, and then lend that dtype
            to no list.
        groups: operands that share a dtype apart from the others. Each group's function gives
            the dtype of its lists, from the one that the other lists take.
        takes_complex: without it, a complex operand or result is refused.
        takes_float8: likewise for the 8-bit floats.
        recipe: gives one for the problems that no engine of a GPU may be asked to run.
        unaided: the engines that can run such a problem all the same, and are tried first.
        floating: whether lists of integers are read as floats when no array sets the dtype.
        tuned: the engines whose plans `autotune` times.
        layer: for an operation with plans that are compiled for each shape, what a layer keeps
            while its data changes size, such as its options and the shape of its weights.
        worth_timing: whether one of those has a chance on a problem.
        spell: how the problem's params are written in its fingerprint. A tuned operation must
            keep that text as it is, since users' tuning results are stored under it.
        later_addends: those that it gained after users had stored tuning results. A fingerprint
            lists one only where the call has it.
        transfer_to: for the calls that move buffers about, the side of a new result. These leave
            `last_plan` alone, and run whatever engine the handle is held to.
        formula: gives one for the problems that are elementwise, and so can share a kernel.
        traced: it is a fused function. An empty operand does not make all of its steps empty.
        apart: the pairs of slots that must not overlap, if not every pair that has a written one.
    """

    name: str
    inputs: tuple[str, ...]
    check: Callable[..., Problem[Any]]
    engines: Mapping[str, Engine]
    outputs: tuple[str, ...] = ("out",)
    updated: tuple[str, ...] = ()
    scalars: tuple[str, ...] = ()
    optional: frozenset[str] = field(default_factory=frozenset)
    data: int = 0
    aliases: frozenset[str] = field(default_factory=frozenset)
    own_dtype: frozenset[str] = field(default_factory=frozenset)
    widens: frozenset[str] = field(default_factory=frozenset)
    groups: Mapping[tuple[str, ...], ListDtype] = field(default_factory=dict)
    takes_complex: bool = False
    takes_float8: bool = False
    recipe: Callable[[Problem[Any]], Recipe | None] = lambda problem: None
    unaided: Callable[[Problem[Any]], Mapping[str, Engine]] = lambda problem: {}
    floating: bool = True
    prefers: Callable[[Problem[Any], Settings], str | None] = lambda problem, settings: None
    tuned: tuple[str, ...] = ()
    layer: Callable[[Problem[Any]], Hashable] | None = None
    worth_timing: Callable[[Problem[Any], str], bool] = lambda problem, engine: True
    spell: Callable[[Any], str] = repr
    later_addends: frozenset[str] = field(default_factory=frozenset)
    transfer_to: Literal["host", "device"] | None = None
    formula: Callable[[Problem[Any]], Formula | None] | None = None
    traced: bool = False
    apart: Collection[tuple[int, int]] | None = None

    def running(self, problem: Problem[Any]) -> "Operation":
        """The operation with the engines for this problem. The reference needs no recipe."""
        if (recipe := self.recipe(problem)) is None:
            return self
        engines: dict[str, Engine] = {
            **self.unaided(problem),
            "reference": self.engines["reference"],
            "composition": lambda whole, _: recipe(self, whole),
        }
        # Each step is tuned, and counted as a layer, by itself.
        return replace(self, engines=engines, tuned=(), layer=None, prefers=lambda *_: None)

    @cached_property
    def names(self) -> tuple[str, ...]:
        return self.inputs + self.outputs + self.updated

    @cached_property
    def output_slots(self) -> range:
        return range(len(self.inputs), len(self.inputs) + len(self.outputs))
