"""After a norm of cuDNN's, computes again the calls in which its rounding errors are all that a
sum leaves. A first launch looks at a value or two of each channel or row, and the others nearly
always return at once.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from pycudnn.engines import Plan, Target
from pycudnn.engines.kernel.reduction import SUM, Reducer, reduction_plan
from pycudnn.engines.kernel.source import Operand, named
from pycudnn.engines.steps import Steps
from pycudnn.ops.norm import kernel
from pycudnn.ops.norm.problem import Norm
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import Tensor


def _only_if(
    again: Reducer,
    target: Target,
    inputs: Sequence[Operand],
    term: str,
    constants: Mapping[str, float] = {},
) -> Plan:
    """Runs `again` if the term, an expression of the inputs, has a positive sum."""
    steps, margin = Steps(), Tensor.dense((1,) * len(again.shape), again.value)
    deciding = Reducer(
        "norm_cancels",
        again.value,
        inputs,
        range(margin.rank),
        [Operand("out", margin, "margin")],
        defines={**SUM, "TERM": term},
        scalars=list(constants),
    )
    again = replace(
        again,
        results=[*again.results, Operand("margin", margin)],
        defines={**again.defines, "ONLY_IF": "*call.margin > 0"},
    )
    place = steps.temporary(margin.nbytes)
    steps.add(reduction_plan(deciding, target), margin=place, **constants)
    steps.add(reduction_plan(again, target), margin=place)
    return steps.plan("repair")


def training(problem: Problem[Norm], target: Target) -> Plan:
    """For a channel or a row whose mean is hundreds of deviations. cuDNN's mean is off in its last
    bits, and it takes that for variance. The running statistics have moved already.
    """
    again = kernel.training_reducer(problem, updates=False)
    return _only_if(again, target, named(problem, "mean", "inverse"), "fabs(mean) * inverse > 512")


def backward(problem: Problem[Norm], target: Target) -> Plan:
    """For a dy that is mostly its mean, where cuDNN leaves the errors that sums.py avoids. Each
    channel's first dy tells, beside the mean that dbias gives.
    """
    norm, mean = problem.params, "dbias * value_t(call.share)"
    firsts = Operand("dy", replace(problem["dy"], shape=norm.collapsed(norm.axes)))
    inputs, term = [firsts, *named(problem, "dbias")], f"fabs({mean}) - 4 * fabs(dy - {mean})"
    again = kernel.backward_reducer(problem)
    return _only_if(again, target, inputs, term, {"share": 1 / norm.count})
