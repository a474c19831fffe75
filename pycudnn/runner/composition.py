"""Lets an engine answer with other operations, whose own checks and engines then apply."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from pycudnn.engines import Plan, Target
from pycudnn.engines.answers import Composition
from pycudnn.engines.plan import UNSCALED, Offset, Source
from pycudnn.problems.problem import Problem, Scaling
from pycudnn.problems.tensor import Tensor
from pycudnn.runner.choosing import Chosen, choose
from pycudnn.runner.operation import Operation
from pycudnn.runner.prepare import checked


class Value(NamedTuple):
    """An operand of the whole, a temporary, or a view of either."""

    tensor: Tensor
    start: Offset

    def view(self, tensor: Tensor, nbytes: int = 0) -> "Value":
        return Value(tensor, self.start.moved(nbytes))


def scaling_of(problem: Problem[Any]) -> dict[str, Source]:
    """The scalars with which a step scales as the whole does."""
    if problem.scaling == "general":
        return {"alpha": "alpha", "beta": "beta"}
    return {"alpha": 1.0, "beta": float(problem.scaling == "accumulate")}


def scaling_class(sources: Mapping[str, Source]) -> Scaling:
    classes: dict[object, Scaling] = {(1, 0): "none", (1, 1): "accumulate"}
    return classes.get((sources["alpha"], sources["beta"]), "general")


class Composer:
    """Collects the calls that make a problem's plain result. The runner adds any scaling."""

    def __init__(self, problem: Problem[Any]) -> None:
        self._problem = problem
        self._steps: list[tuple[partial[Plan], dict[str, Source]]] = []
        self._temporaries: dict[str, int] = {}
        self._planners: dict[object, list[partial[Plan]]] = {}

    def __getitem__(self, name: str) -> Value:
        return Value(self._problem[name], Offset(name))

    def temporary(self, tensor: Tensor) -> Value:
        name = f"temporary {len(self._temporaries)}"
        self._temporaries[name] = tensor.extent[1]
        return Value(tensor, Offset(name))

    def call(
        self,
        op: Operation,
        *operands: Value | None,
        options: tuple[Any, ...] = (),
        **scalars: Source,
    ) -> Value:
        """Adds a step, and returns its first result. A result that is not given is a temporary.

        Args:
            operands, options: as the operation's method hands them to the runner.
            scalars: each a constant, or the name of a scalar of the whole.
        """
        values = [*operands, *[None] * (len(op.names) - len(operands))]
        tensors, sources = [value and value.tensor for value in values], {**UNSCALED, **scalars}
        problem = checked(op, tensors, options, scaling_class(sources))
        placed = [self.temporary(t) if t and not v else v for v, t in zip(values, tensors)]
        # An operand that is left out still needs an address, which nothing reads.
        sources |= {n: v.start if v else "scratch" for n, v in zip(problem.operands, placed)}
        self._steps.append((self._planner(op, problem), {**sources, **problem.constants}))
        return next(filter(None, placed[len(op.inputs) :]))

    def vary(
        self, op: Operation, problem: Problem[Any], values: Mapping[str, Value], **scalars: Source
    ) -> None:
        """Adds a step that is a variant of the whole, and is not checked again.

        The `values` take the place of the operands of their names, and any other is the whole's.
        """
        sources = {**UNSCALED, **scalars, **{name: value.start for name, value in values.items()}}
        varied = problem.with_tensors({name: value.tensor for name, value in values.items()})
        varied = replace(varied, scaling=scaling_class(sources), result_shapes=None)
        self._steps.append((self._planner(op, varied), sources))

    def _planner(self, op: Operation, problem: Problem[Any]) -> partial[Plan]:
        """Equal steps get the same one, and so are planned once."""
        alike = self._planners.setdefault((op, *problem.operands.values()), [])
        if not (equal := [planner for planner in alike if planner.args[1] == problem]):
            alike += (equal := [partial(_plan, op, problem)])
        return equal[0]

    def answer(self, algorithm: str, finishes: bool = False, slow: bool = False) -> Composition:
        """With `finishes`, the steps have applied the scaling and the epilogue themselves."""
        return Composition(algorithm, self._steps, self._temporaries, finishes, slow)


def choose_step(op: Operation, problem: Problem[Any], target: Target) -> Chosen:
    """A handle that is held to one engine holds only the steps that have it."""
    if target.settings.engine not in op.engines:
        target = replace(target, settings=replace(target.settings, engine="auto"))
    return choose(op.running(problem), problem, target)


def _plan(op: Operation, problem: Problem[Any], target: Target) -> Plan:
    return choose_step(op, problem, target).plan
