"""Small parts of plans that several families share."""

from dataclasses import replace

from pycudnn.engines import Target
from pycudnn.engines.kernel import copy
from pycudnn.engines.kernel.source import POSITION, Operand
from pycudnn.problems.copy import Copy
from pycudnn.problems.plan import UNSCALED, Plan, Problem
from pycudnn.problems.sequence import Place, Steps
from pycudnn.problems.tensor import Shape, Tensor


def index_along(name: str, axis: int, shape: Shape) -> Operand:
    """An operand whose value is an element's index on one axis."""
    sizes = [size if a == axis else 1 for a, size in enumerate(shape)]
    return Operand(name, POSITION, Tensor.dense(sizes, "int64"))


def with_scalar(plan: Plan, place: int, value: float) -> Plan:
    """The plan with a value at a place among its scalars, so that one kernel serves every value."""
    run = plan.launch
    return replace(plan, launch=lambda pointers, scalars: run(pointers, (*scalars[:place], value)))


def add_fill(steps: Steps, target: Target, tensor: Tensor, place: Place, value: float) -> None:
    steps.add(copy.plan(Problem((None,), (tensor,), Copy(value)), target), [place, place], UNSCALED)
