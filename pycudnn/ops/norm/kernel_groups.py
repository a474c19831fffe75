"""Group norm with the channels last, where a group is only a few bytes of each pixel.

Reducing a group at a time would use a part of each sector that it reads. These steps go over x by
channels, in whole vectors, and combine the channels of a group in small arrays between the passes.
"""

from collections.abc import Mapping, Sequence
from math import prod
from pathlib import Path

from pycudnn.engines import Plan, Target
from pycudnn.engines.kernel.elementwise import elementwise_plan
from pycudnn.engines.kernel.reduction import Reducer, reduction_plan
from pycudnn.engines.kernel.source import Operand, index_along, named
from pycudnn.engines.plan import Offset
from pycudnn.engines.steps import Steps
from pycudnn.ops.norm.problem import Norm
from pycudnn.ops.norm.sums import ORIGIN, parameter_sums
from pycudnn.problems.dtypes import accumulator
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import Shape, Tensor

_MEMBERS = 2
"""The axis of the channels within a group. The spatial axes follow it."""
_CACHE_LINE = 128


def pays(problem: Problem[Norm]) -> bool:
    """A small x is quicker in fewer launches, and a small image stays in the cache as it is."""
    x = problem["x"]
    if problem.params.kind != "group" or x.size < 2**18 or prod(x.shape[_MEMBERS + 1 :]) < 32:
        return False
    fastest = [axis for axis in x.order if x.shape[axis] > 1][-1]
    return fastest == _MEMBERS and x.shape[1] > 1 and x.shape[_MEMBERS] * x.itemsize < _CACHE_LINE


class _Passes:
    """Steps that all know the small arrays between them by name."""

    def __init__(self, problem: Problem[Norm], target: Target) -> None:
        self._problem, self._target, self._steps = problem, target, Steps()
        self._places: dict[str, Offset] = {}
        norm = problem.params
        self.value = accumulator(problem["x"].dtype)
        self.spatial = norm.axes[1:]
        self._per_channel, self._per_group = norm.collapsed(self.spatial), norm.collapsed(norm.axes)

    def _arrays(self, shape: Shape, names: Sequence[str]) -> list[Operand]:
        tensor = Tensor.dense(shape, self.value)
        self._places |= {name: self._steps.temporary(tensor.nbytes) for name in names}
        return [Operand(name, tensor) for name in names]

    def per_channel(self, *names: str) -> list[Operand]:
        return self._arrays(self._per_channel, names)

    def per_group(self, *names: str) -> list[Operand]:
        return self._arrays(self._per_group, names)

    def add(self, plan: Plan) -> None:
        self._steps.add(plan, **self._places)

    def spread(self, inputs: Sequence[Operand], **expressions: str) -> list[Operand]:
        """Two arrays with a value for each channel, so that a vector of x may span groups.

        The expressions may use `call.share`, the reciprocal of a group's count of elements.
        """
        (name, first), (other_name, second) = expressions.items()
        (both,) = self._arrays((2, *self._per_channel), [f"{name} and {other_name}"])
        inputs = [*inputs, index_along("is_second", 0, both.tensor.shape)]
        filling = Problem({}, {both.name: both.tensor}, None)
        result = f"is_second ? value_t({second}) : value_t({first})"
        share = {"share": 1 / self._problem.params.count}
        self.add(elementwise_plan(filling, self._target, "spread", inputs, result, constants=share))
        half, start = Tensor.dense(self._per_channel, self.value), self._places[both.name]
        self._places |= {name: start, other_name: start.moved(half.nbytes)}
        return [Operand(name, half), Operand(other_name, half.moved(half.nbytes))]

    def centres_and_gains(self, centre: str = "mean") -> list[Operand]:
        gain = "value_t(inverse)" + " * scale" * ("scale" in self._problem.tensors)
        inputs = named(self._problem, "mean", "inverse", "scale")
        return self.spread(inputs, centre=centre, gain=gain)

    def sums(
        self, inputs: Sequence[Operand], axes: Shape, results: Sequence[Operand], *terms: str
    ) -> None:
        """Two sums in one pass. The template knows its results by the names of the gradients."""
        known = [Operand(n, o.tensor, o.name) for n, o in zip(("dscale", "dbias"), results)]
        self.add(parameter_sums(self._problem, self._target, inputs, axes, known, terms))

    def plan(self) -> Plan:
        return self._steps.plan("by channels")


def plan_training(problem: Problem[Norm], target: Target) -> Plan:
    passes, x = _Passes(problem, target), named(problem, "x")

    def moments(
        inputs: Sequence[Operand], axes: Shape, results: Sequence[Operand], own: Mapping[str, int]
    ) -> None:
        reducer = Reducer(
            "group_norm_moments",
            passes.value,
            inputs,
            axes,
            results,
            defines={"CENTRED": 1, "RUNNING": 0, **own},
            template=Path(__file__).parent / "norm_training.cu",
            words=5,
            scalars=["eps"],
        )
        passes.add(reduction_plan(reducer, target))

    centres, *rest = parts = passes.per_channel("part_centre", "part_sum", "part_squares")
    moments(x, passes.spatial, parts, {"TO_PARTS": 1})
    as_x = Operand("x", centres.tensor, centres.name)
    moments([as_x, *rest], (_MEMBERS,), named(problem, "mean", "inverse"), {"FROM_PARTS": 1})
    inputs = [*x, *passes.centres_and_gains(), *named(problem, "bias")]
    result = "(x - centre) * gain" + " + bias" * ("bias" in problem.tensors)
    passes.add(elementwise_plan(problem, target, "group_norm", inputs, result))
    return passes.plan()


def plan_backward(problem: Problem[Norm], target: Target) -> Plan:
    passes, full = _Passes(problem, target), named(problem, "x", "dy")
    saved, scale = named(problem, "mean", "inverse"), named(problem, "scale")
    centre, gain = passes.centres_and_gains(ORIGIN)
    offset = f"(mean - {ORIGIN})"
    centred = f"(products - {offset} * totals)"
    by_channel = passes.per_channel("products", "totals")
    passes.sums([*full, centre], passes.spatial, by_channel, "dy * (x - centre)", "dy")
    by_group = passes.per_group("group_product", "group_total")
    terms = f"{centred} * gain", "totals * gain"
    passes.sums([*by_channel, gain, *saved], (_MEMBERS,), by_group, *terms)
    steepness = "group_product * value_t(call.share) * inverse * inverse"
    slope, shift = passes.spread(
        [*by_group, *saved],
        slope=steepness,
        shift=f"group_total * value_t(call.share) - {offset} * ({steepness})",
    )
    inputs, result = [*full, centre, gain, slope, shift], "dy * gain - shift - (x - centre) * slope"
    passes.add(elementwise_plan(problem, target, "group_norm_backward", inputs, result))
    if scale:
        gradients = named(problem, "dscale", "dbias")
        passes.sums([*by_channel, *saved], (0,), gradients, f"{centred} * inverse", "totals")
    return passes.plan()
