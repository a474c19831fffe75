"""Makes safe the float16 kernel of cuDNN 9.19 that stores 0 where a result is -inf.

For few filters, and channels that are no multiple of 8, it is the only one that needs no padded
copy of x, and is up to six times as fast as the others. A result can be -inf only if the largest
magnitude in x, times a filter's sum of magnitudes, reaches the end of float16's range. Only then
are the zeros computed again.
"""

from collections.abc import Mapping
from dataclasses import replace
from math import inf

from pycudnn.engines import Plan, Target
from pycudnn.engines.kernel.reduction import SUM, Reducer, reduction_plan
from pycudnn.engines.kernel.source import Operand, named
from pycudnn.engines.steps import Steps
from pycudnn.ops.convolution import cudnn, kernel
from pycudnn.ops.convolution.problem import Convolution
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import Tensor

_PEAK = {"IDENTITY": "0", "COMBINE": "fmax(total, next)", "FINISH": "total"}


def _magnitudes(
    problem: Problem[Convolution], target: Target, name: str, kept: int, fold: Mapping[str, object]
) -> Plan:
    """Folds the magnitudes of an operand over all but its first `kept` axes."""
    shape = problem[name].shape
    result = Tensor.dense(shape[:kept] + (1,) * (len(shape) - kept), "float32")
    reducer = Reducer(
        "magnitude",
        "float32",
        named(problem, name),
        range(kept, len(shape)),
        [Operand("out", result)],
        defines={**fold, "TERM": f"fabs({name})"},
    )
    return reduction_plan(reducer, target)


def guarded(
    problem: Problem[Convolution], target: Target, plan: Plan, lost: Mapping[float, float]
) -> Plan | None:
    """`lost` has what the plan's kernel made of each value that it did not keep."""
    if lost != {-inf: 0.0} or not cudnn.guard_pays(problem):
        return None
    steps = Steps()
    peak, sums = steps.temporary(4), steps.temporary(4 * problem["w"].shape[0])
    steps.add(_magnitudes(problem, target, "x", 0, _PEAK), out=peak)
    steps.add(_magnitudes(problem, target, "w", 1, SUM), out=sums)
    steps.add(plan)
    steps.add(kernel.repair_zeros(problem, target), peak=peak, sums=sums)
    return replace(steps.plan(plan.algorithm), kernel=plan.kernel)
