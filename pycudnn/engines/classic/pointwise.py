"""cudnnOpTensor."""

from collections.abc import Sequence
from dataclasses import replace

from pycudnn._ffi import ffi, lib
from pycudnn.engines import Target
from pycudnn.engines.classic import calls
from pycudnn.engines.classic.calls import BETA
from pycudnn.engines.cudnn import DATA_TYPES
from pycudnn.problems.dtypes import accumulator
from pycudnn.problems.plan import Answer, Plan, Problem, Refusal, Rewrite
from pycudnn.problems.pointwise import Pointwise

# cuDNN's operation, and the factor of each operand.
_ROWS = {
    "add": ("ADD", 1, 1),
    "subtract": ("ADD", 1, -1),
    "multiply": ("MUL", 1, 1),
    "minimum": ("MIN", 1, 1),
    "maximum": ("MAX", 1, 1),
    "sqrt": ("SQRT", 1, 1),
}


def plan(problem: Problem[Pointwise], target: Target) -> Answer:
    pointwise, y = problem.params, problem.output
    if pointwise.op not in _ROWS or any(place is not None for place in pointwise.scalars):
        return Refusal(f"cudnnOpTensor has only {', '.join(_ROWS)}, and only of arrays")
    name, *factors = _ROWS[pointwise.op]
    slots = [0, len(pointwise.scalars) - 1]
    if problem.tensor(0).size != y.size:
        slots, factors = slots[::-1], factors[::-1]
    if problem.tensor(slots[0]).size != y.size:
        return Refusal("cudnnOpTensor broadcasts only one of its operands")
    if request := calls.conform(problem, y.order):
        return request
    if problem.scaling == "general":
        return Rewrite(problem.plain())
    if len(calls.merged_axes(problem, slots, y)) > 5:
        return Refusal("cudnnOpTensor takes at most five axes")
    out = problem.output_slots[0]
    a, b, result = calls.merged_operands(problem, (*slots, out), y)
    code, compute = getattr(lib, f"CUDNN_OP_TENSOR_{name}"), accumulator(y.dtype)
    descriptor = calls.descriptor("OpTensor", code, DATA_TYPES[compute], lib.CUDNN_PROPAGATE_NAN)
    first, second = (ffi.new("double *" if compute == "float64" else "float *", f) for f in factors)
    usual, swapped = (
        calls.call_plan(target, lib.cudnnOpTensor, [descriptor, *pair, BETA, *result], y.dtype)
        for pair in ((first, *a, second, *b), (second, *b, first, *a))
    )
    assert isinstance(usual, Plan) and isinstance(swapped, Plan)

    def launch(pointers: list[int], scalars: Sequence[float]) -> None:
        # cuDNN lets only its first operand be the output.
        (swapped if pointers[slots[1]] == pointers[out] else usual).launch(pointers, scalars)

    return replace(usual, launch=launch)
