"""Complex padding as real padding."""

from pycudnn.engines.answers import Composition
from pycudnn.engines.plan import Source
from pycudnn.ops.complex_steps import pairwise, part
from pycudnn.ops.remap.problem import Remap
from pycudnn.problems.problem import Problem
from pycudnn.runner.composition import Composer, scaling_of
from pycudnn.runner.operation import Operation


def complex_pad(op: Operation, problem: Problem[Remap]) -> Composition:
    """A constant has a value for each part, so those are padded in turn."""
    if not problem.params.fills:
        return pairwise(op, problem)
    # The halves of each part. Adding -0.0 changes no number, not even the sign of a zero.
    values: list[tuple[Source, Source]] = [("value_high", "value_low"), (0.0, 0.0)]
    if problem.params.complex_value:
        values = [(-0.0, "value_low"), (-0.0, "value_high")]
    steps = Composer(problem)
    for imaginary, (high, low) in zip((False, True), values):
        parts = {name: part(steps[name], imaginary) for name in problem.tensors}
        steps.vary(op, problem, parts, value_high=high, value_low=low, **scaling_of(problem))
    return steps.answer("each part", finishes=True)
