"""cudnnOpTensor."""

from dataclasses import replace

from pycudnn._ffi import ffi, lib
from pycudnn.device.base import Launch
from pycudnn.engines import Answer, Refusal, Rewrite, Target
from pycudnn.engines.classic import calls
from pycudnn.engines.classic.calls import BETA
from pycudnn.engines.plan import Binding
from pycudnn.ops.pointwise.problem import Pointwise
from pycudnn.problems.dtypes import COMPLEX, accumulator
from pycudnn.problems.problem import Problem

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
    if pointwise.op not in _ROWS or pointwise.numbers:
        return Refusal(f"cudnnOpTensor has only {', '.join(_ROWS)}, and only of arrays")
    if pointwise.dtype in COMPLEX:
        return Refusal("cuDNN has no complex types")
    name, *factors = _ROWS[pointwise.op]
    names = ["a", "b" if "b" in problem.tensors else "a"]
    if problem["a"].size != y.size:
        names, factors = names[::-1], factors[::-1]
    if problem[names[0]].size != y.size:
        return Refusal("cudnnOpTensor broadcasts only one of its operands")
    if request := calls.conform(problem, y.order):
        return request
    if problem.scaling == "general":
        return Rewrite(problem.plain())
    if len(calls.merged_axes(problem, names, y)) > 5:
        return Refusal("cudnnOpTensor takes at most five axes")
    a, b, result = calls.merged_operands(problem, (*names, "out"), y)
    code, compute = getattr(lib, f"CUDNN_OP_TENSOR_{name}"), accumulator(y.dtype)
    descriptor = calls.descriptor(
        "OpTensor", code, calls.data_type(compute), lib.CUDNN_PROPAGATE_NAN
    )
    first, second = (ffi.new("double *" if compute == "float64" else "float *", f) for f in factors)
    usual, swapped = (
        calls.call_plan(target, lib.cudnnOpTensor, [descriptor, *pair, BETA, *result], y.dtype)
        for pair in ((first, *a, second, *b), (second, *b, first, *a))
    )

    def bind(bound: Binding) -> Launch:
        launches, other, out = (
            (usual.bind(bound), swapped.bind(bound)),
            bound[names[1]],
            bound["out"],
        )

        def launch(pointers: list[int], scalars: tuple[float, ...]) -> None:
            # cuDNN lets only its first operand be the output.
            launches[other.read(pointers, scalars) == out.read(pointers, scalars)](
                pointers, scalars
            )

        return launch

    return replace(usual, bind=bind)
