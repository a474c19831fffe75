"""cudnnReduceTensor."""

from dataclasses import replace

from pycudnn import raw
from pycudnn._ffi import lib
from pycudnn.engines import Answer, Refusal, Rewrite, Target
from pycudnn.engines.classic import calls
from pycudnn.engines.classic.calls import ALPHA, BETA
from pycudnn.ops.reduction.problem import Reduction
from pycudnn.problems.dtypes import accumulator
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import Tensor

_OPS = {
    "sum": "ADD",
    "mean": "AVG",
    "prod": "MUL",
    "min": "MIN",
    "max": "MAX",
    "absmax": "AMAX",
    "norm1": "NORM1",
    "norm2": "NORM2",
}


def _beside_a_zero(problem: Problem[Reduction]) -> Rewrite | Refusal:
    """cuDNN refuses to reduce over one element, so each is given a zero for company."""
    x, (op, axes) = problem["x"], (problem.params.op, problem.params.axes)
    if not axes:
        return Refusal("cuDNN refuses a reduction over no axes")
    shape = [2 if axis == axes[0] else size for axis, size in enumerate(x.shape)]
    params = Reduction(op if op in ("absmax", "norm1", "norm2") else "sum", axes)
    return Rewrite(replace(problem, inputs={"x": Tensor.dense(shape, x.dtype)}, params=params))


def plan(problem: Problem[Reduction], target: Target) -> Answer:
    x, y, op = problem["x"], problem.output, problem.params.op
    if op not in _OPS:
        return Refusal(f"cuDNN has no classic call that gives {op} as NumPy does")
    if x.size == y.size:
        return _beside_a_zero(problem)
    if request := calls.conform(problem, x.order):
        return request
    source, result = calls.merged_operands(problem, ("x", "out"), x)
    reduction = calls.descriptor(
        "ReduceTensor",
        getattr(lib, f"CUDNN_REDUCE_TENSOR_{_OPS[op]}"),
        calls.data_type(accumulator(x.dtype)),
        lib.CUDNN_PROPAGATE_NAN,
        lib.CUDNN_REDUCE_TENSOR_NO_INDICES,
        lib.CUDNN_32BIT_INDICES,
    )
    size = raw.cudnnGetReductionWorkspaceSize(target.handle, reduction, source[0], result[0])
    arguments = [reduction, 0, 0, "scratch", size, ALPHA, *source, BETA, *result]
    answer = calls.call_plan(target, lib.cudnnReduceTensor, arguments, x.dtype, size)
    return calls.needing_repair(problem, answer) if op in ("min", "max", "norm2") else answer
