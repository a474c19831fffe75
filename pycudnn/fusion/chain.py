"""Elementwise calls as one kernel: each is a block of C++ within the elementwise template."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from pycudnn.engines import Plan, Target
from pycudnn.engines.answers import Composition
from pycudnn.engines.kernel.elementwise import Formula, elementwise_plan
from pycudnn.engines.kernel.source import named
from pycudnn.engines.plan import UNSCALED, Source
from pycudnn.fusion.nodes import Node
from pycudnn.ops.copy import COPY
from pycudnn.problems.dtypes import accumulator
from pycudnn.problems.problem import Problem
from pycudnn.runner.composition import Composer, Value
from pycudnn.runner.operation import Operation


class Link(NamedTuple):
    """
    Attributes:
        variable: the name of its result.
        operands: for each that it reads, an input of the chain or the variable of an earlier link.
        stored: memory holds its result, though perhaps through another kernel.
    """

    node: Node
    formula: Formula
    variable: str
    operands: Mapping[str, str]
    stored: bool

    @property
    def scalars(self) -> dict[str, str]:
        """What the chain calls each of them."""
        scaling = ("alpha", "beta") * (self.node.problem.scaling != "none")
        return {name: f"{self.variable}_{name}" for name in (*scaling, *self.formula.scalars)}


@dataclass(frozen=True)
class Chain:
    """
    Attributes:
        stored: the variable that goes to each output.
    """

    links: Sequence[Link]
    stored: Mapping[str, str]

    @property
    def algorithm(self) -> str:
        return ", ".join(link.formula.name for link in self.links)


def _value_type(link: Link) -> str:
    return link.formula.value or accumulator(link.node.problem.output.dtype)


def _block(link: Link) -> str:
    """Within it the formula finds its own names: its operands, `value_t` and `call`."""
    problem, result = link.node.problem, link.formula.result
    if problem.scaling != "none":
        result = f"value_t(call.alpha) * value_t({result})"
    if (old := problem.output_name) in link.operands:  # With a beta of 0, even NaN has no effect.
        result += f" + (call.beta != 0 ? value_t(call.beta) * {old} : value_t(-0.0))"
    # A half type stays in float32, unless memory holds it or the user asked for the cast.
    dtype = problem.output.dtype
    is_cast = link.formula.name == "copy" and problem["x"].dtype != dtype
    held = dtype if link.stored or is_cast else accumulator(dtype)
    lines = [f"typedef {_value_type(link)} value_t;"]
    lines += [f"const auto {name} = {source};" for name, source in link.operands.items()]
    if scalars := link.scalars:
        given = ", ".join(f"whole.{name}" for name in scalars.values())
        lines.append(f"const struct {{ double {', '.join(scalars)}; }} call = {{{given}}};")
    lines += [link.formula.declarations, f"{link.variable} = held_as<{held}>({result});"]
    return f"decltype(widen({dtype}())) {link.variable}; {{ {' '.join(lines)} }}"


def _kernel(problem: Problem[Chain], target: Target) -> Plan:
    chain = problem.params
    blocks = map(_block, chain.links)
    (output, result), *others = chain.stored.items()
    plan = elementwise_plan(
        problem,
        target,
        "fused",
        named(problem, *problem.inputs),
        result,
        value="float64" if "float64" in map(_value_type, chain.links) else "float32",
        output=output,
        declarations=" ".join(["const Call &whole = call;", *blocks]),
        scalars=[name for link in chain.links for name in link.scalars.values()],
        others=dict(others),
    )
    return replace(plan, algorithm=chain.algorithm)


def _reference(problem: Problem[Chain], target: Target) -> Composition:
    """The links in turn. As in the kernel, no output is written until all inputs have been read."""
    steps = Composer(problem)
    values: dict[str, Value] = {name: steps[name] for name in problem.inputs}
    for link in problem.params.links:
        own = link.node.problem
        operands = {name: values[source] for name, source in link.operands.items()}
        operands = {
            name: v.view(v.tensor.broadcast(own[name].shape)) for name, v in operands.items()
        }
        values[link.variable] = result = steps.temporary(own.output.packed())
        if old := operands.get(own.output_name):
            steps.call(COPY, old, result, options=(None, None))
        # The reference reads every operand's address, even of one that the call leaves out.
        absent: dict[str, Source] = dict.fromkeys(own.operands.keys() - own.tensors, "scratch")
        scalars = {**dict.fromkeys(link.node.op.scalars, 0.0), **link.scalars, **absent}
        steps.vary(link.node.op, own, {**operands, own.output_name: result}, **scalars)
    for output, variable in problem.params.stored.items():
        steps.call(COPY, values[variable], steps[output], options=(None, None))
    return steps.answer(problem.params.algorithm)


CHAIN = Operation("pointwise", (), COPY.check, {"kernel": _kernel, "reference": _reference})


def joined(links: Sequence[Link], inputs: Mapping[str, Value], stored: Sequence[Link]) -> Node:
    """The node that computes the links, and writes the results of those that are `stored`."""
    outputs = {f"out{number}": link for number, link in enumerate(stored)}
    values = {**inputs, **{name: link.node.result for name, link in outputs.items()}}
    problem = Problem(
        {name: values[name].tensor for name in inputs},
        {name: values[name].tensor for name in outputs},
        Chain(links, {name: link.variable for name, link in outputs.items()}),
    )
    scalars = {name: link.node.scalars[own] for link in links for own, name in link.scalars.items()}
    starts = {name: value.start for name, value in values.items()}
    return Node(CHAIN, problem, starts, {**UNSCALED, **scalars})
