"""After a norm of cuDNN's, computes again what has little but its rounding errors left. These
kernels look at a value or two of each channel or row, and nearly always return at once.
"""

from dataclasses import replace
from functools import partial

from pycudnn.engines import Plan, Target
from pycudnn.engines.kernel.conditional import only_if
from pycudnn.engines.kernel.reduction import reduction_plan
from pycudnn.engines.kernel.source import Operand, named
from pycudnn.ops.norm import kernel
from pycudnn.ops.norm.problem import Norm
from pycudnn.problems.dtypes import HALVES
from pycudnn.problems.problem import Problem


def training(problem: Problem[Norm], target: Target) -> Plan:
    """For a channel or a row whose mean is many deviations. cuDNN's mean is off in its last bits,
    and it takes that for variance. It also finds an infinite variance, and not NaN, beside an
    infinity. The running statistics have moved already.
    """
    deviations = 64
    if problem.params.per_channel and problem.output.dtype in HALVES:
        # Up to 4096 the error is below y's rounding, and the default path should seldom be slow.
        deviations = 4096 if target.settings.engine == "auto" else 512
    mean, inverse = "results.mean.old()", "results.inverse.old()"
    wrong = f"{inverse} == 0 || fabs({mean}) * {inverse} > {deviations}"
    again = kernel.training_reducer(problem, updates=False)
    return reduction_plan(replace(again, only_where=wrong), target)


def backward(problem: Problem[Norm], target: Target) -> Plan:
    """For a dy that is mostly its mean, where cuDNN leaves the errors that sums.py avoids. Each
    channel's first dy tells, beside the mean that dbias gives.
    """
    norm, mean = problem.params, "dbias * value_t(call.share)"
    firsts = Operand("dy", replace(problem["dy"], shape=norm.collapsed(norm.axes)))
    inputs, term = [firsts, *named(problem, "dbias")], f"fabs({mean}) - 4 * fabs(dy - {mean})"
    again = partial(reduction_plan, kernel.backward_reducer(problem))
    return only_if(again, target, inputs, term, {"share": 1 / norm.count})
