"""cublasLtMatmul. cuDNN has no classic product, and its graph one cannot do without TF32."""

from functools import partial
from math import gcd

from pycudnn._ffi import ffi, lib
from pycudnn._ffi.owner import Owned, created
from pycudnn._ffi.status import call_cublas
from pycudnn.engines import Answer, Choice, Choices, Target
from pycudnn.engines.classic import calls
from pycudnn.engines.classic.calls import ALPHA, BETA
from pycudnn.ops.matmul.stacks import as_stacks, product_alone, stack_request
from pycudnn.problems.dtypes import DTYPES, accumulator
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import Tensor

_PREFIXES = {
    "MatrixLayout": "MATRIX_LAYOUT",
    "MatmulDesc": "MATMUL_DESC",
    "MatmulPreference": "MATMUL_PREF",
}
_WIDE_ATTRIBUTES = ("strided_batch_offset", "max_workspace_bytes")
_MAX_WORKSPACE = 2**25
_MAX_CANDIDATES = 6


def _data_type(dtype: str) -> int:
    return int(getattr(lib, f"CUDA_R_{DTYPES[dtype].cublas}"))


def _made(kind: str, *arguments: int, **attributes: int) -> Owned:
    address = created(call_cublas, getattr(lib, f"cublasLt{kind}Create"), *arguments)
    owned = Owned(address, getattr(lib, f"cublasLt{kind}Destroy"))
    for name, number in attributes.items():
        value = ffi.new("int64_t[]" if name in _WIDE_ATTRIBUTES else "int32_t[]", [number])
        code = getattr(lib, f"CUBLASLT_{_PREFIXES[kind]}_{name.upper()}")
        setter = getattr(lib, f"cublasLt{kind}SetAttribute")
        call_cublas(setter, address, code, value, ffi.sizeof(value))
    return owned


def _by_columns(stack: Tensor) -> bool:
    return stack.strides[2] != 1


def _layout(stack: Tensor, batch: int) -> Owned:
    """cuBLAS reads by columns, so it sees a matrix that lies by rows as its transpose."""
    count, rows, columns = stack.shape
    sizes = (rows, columns) if _by_columns(stack) else (columns, rows)
    return _made(
        "MatrixLayout",
        _data_type(stack.dtype),
        *sizes,
        max(stack.strides[1:]),
        batch_count=batch,
        strided_batch_offset=stack.strides[0] * (count > 1),
    )


def _alignment(stack: Tensor) -> int:
    return gcd(stack.alignment, stack.byte_strides[0], max(stack.byte_strides[1:]))


def plan(problem: Problem[None], target: Target) -> Answer:
    if request := stack_request(
        problem, product_alone(problem) if problem.has_epilogue else problem
    ):
        return request
    # The transpose of the result is b.T @ a.T, so the operands change places.
    (second_name, second), (first_name, first), (_, c) = as_stacks(problem)
    scale = accumulator(first.dtype)
    compute = lib.CUBLAS_COMPUTE_64F if scale == "float64" else lib.CUBLAS_COMPUTE_32F
    if first.dtype == "float32" and target.settings.tf32:
        compute = lib.CUBLAS_COMPUTE_32F_FAST_TF32
    product = _made(
        "MatmulDesc",
        compute,
        _data_type(scale),
        transa=_by_columns(first),
        transb=_by_columns(second),
    )
    stacks = first, second, c, c
    layouts = [_layout(stack, c.shape[0]) for stack in stacks]
    preference = _made(
        "MatmulPreference",
        max_workspace_bytes=min(target.settings.workspace_limit, _MAX_WORKSPACE),
        # The other schemes add partial sums in the result's type.
        reduction_scheme_mask=lib.CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE,
        **{f"min_alignment_{n}_bytes": _alignment(stack) for n, stack in zip("abcd", stacks)},
    )
    queue, handle = target.gpu_queue.native, target.gpu_queue.cublas
    described = [layout.value for layout in layouts]
    found, count = ffi.new("cublasLtMatmulHeuristicResult_t[]", _MAX_CANDIDATES), ffi.new("int *")
    query = handle.value, product.value, *described, preference.value, len(found), found, count
    call_cublas(lib.cublasLtMatmulAlgoGetHeuristic, *query)

    def multiply(*arguments: object, _owner: object = found) -> None:
        call_cublas(lib.cublasLtMatmul, *arguments, queue.stream)

    def choice(place: int) -> Choice:
        name, (a, b, result, _), size = (
            f"cublasLtMatmul {place}",
            layouts,
            found[place].workspaceSize,
        )
        arguments = [handle, product, ALPHA, first_name, a, second_name, b, BETA, "out", result]
        arguments += ["out", result, found[place].algo, "scratch", size]
        return Choice(name, partial(calls.library_plan, multiply, arguments, scale, name, size))

    return Choices(choice(place) for place in range(count[0]) if not found[place].state)
