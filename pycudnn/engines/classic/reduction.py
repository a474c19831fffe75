"""cudnnReduceTensor."""

from dataclasses import replace

from pycudnn._ffi import ffi, lib
from pycudnn._ffi.status import call_cudnn
from pycudnn.engines import Target
from pycudnn.engines.classic import calls
from pycudnn.engines.classic.calls import ALPHA, BETA, WORKSPACE
from pycudnn.engines.cudnn import DATA_TYPES
from pycudnn.problems.dtypes import accumulator
from pycudnn.problems.plan import Answer, Problem, Refusal, Rewrite
from pycudnn.problems.reduction import Reduction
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
    x, (op, axes) = problem.tensor(0), (problem.params.op, problem.params.axes)
    if not axes:
        return Refusal("cuDNN refuses a reduction over no axes")
    shape = [2 if axis == axes[0] else size for axis, size in enumerate(x.shape)]
    params = Reduction(op if op in ("absmax", "norm1", "norm2") else "sum", axes)
    return Rewrite(replace(problem, inputs=(Tensor.dense(shape, x.dtype),), params=params))


def plan(problem: Problem[Reduction], target: Target) -> Answer:
    x, y, op = problem.tensor(0), problem.output, problem.params.op
    if op not in _OPS:
        return Refusal(f"cuDNN has no classic call that gives {op} as NumPy does")
    if x.size == y.size:
        return _beside_a_zero(problem)
    if request := calls.conform(problem, x.order):
        return request
    source, result = calls.merged_operands(problem, (0, 1), x)
    reduction = calls.descriptor(
        "ReduceTensor",
        getattr(lib, f"CUDNN_REDUCE_TENSOR_{_OPS[op]}"),
        DATA_TYPES[accumulator(x.dtype)],
        lib.CUDNN_PROPAGATE_NAN,
        lib.CUDNN_REDUCE_TENSOR_NO_INDICES,
        lib.CUDNN_32BIT_INDICES,
    )
    size, handle = ffi.new("size_t *"), target.gpu_queue.native.cudnn
    described = reduction.value, source[0].value, result[0].value
    call_cudnn(lib.cudnnGetReductionWorkspaceSize, handle, *described, size)
    arguments = [reduction, 0, 0, WORKSPACE, size[0], ALPHA, *source, BETA, *result]
    answer = calls.call_plan(target, lib.cudnnReduceTensor, arguments, x.dtype, workspace=size[0])
    return calls.needing_repair(problem, answer) if op in ("min", "max", "norm2") else answer
