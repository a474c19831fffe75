"""The long sums in the gradients of the norms, where their terms may cancel."""

from collections.abc import Sequence
from pathlib import Path

from pycudnn.engines import Plan, Target
from pycudnn.engines.kernel.reduction import Reducer, reduction_plan
from pycudnn.engines.kernel.source import Operand
from pycudnn.ops.norm.problem import Norm
from pycudnn.problems.dtypes import accumulator
from pycudnn.problems.problem import Problem

COMPENSATED = Path(__file__).parent / "compensated.cu"

ORIGIN = "(fabs(value_t(mean) * inverse) < 0.5f ? value_t(0) : value_t(mean))"
"""In C++, what x is measured from in a sum of dy times x - mean.

Taking a small mean from each x rounds most of them the same way, and with a dy of one sign those
errors add up. So a small mean is taken from the sum, once.
"""


def parameter_sums(
    problem: Problem[Norm],
    target: Target,
    inputs: Sequence[Operand],
    axes: Sequence[int],
    gradients: Sequence[Operand],
    terms: Sequence[str],
) -> Plan:
    """Sums a term, an expression of the inputs, for the gradient of the scale, and of any bias."""
    reducer = Reducer(
        f"{problem.params.kind}_norm_parameters",
        accumulator(problem.output.dtype),
        inputs,
        axes,
        gradients,
        defines=dict(zip(("FOR_SCALE", "FOR_BIAS"), terms)),
        template=Path(__file__).parent / "norm_parameters.cu",
        includes=[COMPENSATED],
        words=3,
    )
    return reduction_plan(reducer, target)
