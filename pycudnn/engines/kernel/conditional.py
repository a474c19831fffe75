"""Kernels that run only for some values of the operands, with no wait on the host to learn them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from pycudnn.engines import Plan, Target
from pycudnn.engines.kernel.reduction import SUM, Reducer, reduction_plan
from pycudnn.engines.kernel.source import VERDICT, Operand
from pycudnn.engines.steps import Steps
from pycudnn.problems.dtypes import accumulator


def only_if(
    planner: Callable[[Target], Plan],
    target: Target,
    inputs: Sequence[Operand],
    term: str,
    constants: Mapping[str, float] = {},
) -> Plan:
    """Sums `term`, an expression of the inputs and of the constants as `call.name`. Unless the sum
    is positive, each kernel of the planner's returns at once, which takes about 1.3 µs.
    """
    first, steps = inputs[0].tensor, Steps()
    deciding = Reducer(
        "needs_repair",
        accumulator(first.dtype),
        inputs,
        range(first.rank),
        [Operand("out", VERDICT.tensor.reshaped((1,) * first.rank), VERDICT.name)],
        defines={**SUM, "TERM": term},
        scalars=list(constants),
    )
    verdict = steps.temporary(VERDICT.tensor.nbytes)
    steps.add(reduction_plan(deciding, target), verdict=verdict, **constants)
    steps.add(planner(replace(target, conditional=True)), verdict=verdict)
    return steps.plan("repair")
