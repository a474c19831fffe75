"""cublasLtMatmul. cuDNN has no classic product, and its graph one cannot do without TF32."""

from collections.abc import Sequence
from functools import partial
from math import gcd
from typing import Any

from pycudnn._ffi import ffi, lib
from pycudnn._ffi.owner import Owned, created
from pycudnn._ffi.status import call_cublas
from pycudnn.engines import Target
from pycudnn.problems.dtypes import accumulator
from pycudnn.problems.matmul import as_stacks, product_alone, stack_request
from pycudnn.problems.plan import Answer, Choice, Choices, Plan, Problem
from pycudnn.problems.tensor import Tensor

_TYPES = {
    "float16": lib.CUDA_R_16F,
    "bfloat16": lib.CUDA_R_16BF,
    "float32": lib.CUDA_R_32F,
    "float64": lib.CUDA_R_64F,
}
_PREFIXES = {
    "MatrixLayout": "MATRIX_LAYOUT",
    "MatmulDesc": "MATMUL_DESC",
    "MatmulPreference": "MATMUL_PREF",
}
_WIDE_ATTRIBUTES = ("strided_batch_offset", "max_workspace_bytes")
_MOST_WORKSPACE = 2**25
_MOST_CANDIDATES = 6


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
        _TYPES[stack.dtype],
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
    (second_slot, second), (first_slot, first), (out, c) = as_stacks(problem)
    scale = accumulator(first.dtype)
    compute = lib.CUBLAS_COMPUTE_64F if scale == "float64" else lib.CUBLAS_COMPUTE_32F
    if first.dtype == "float32" and target.settings.tf32:
        compute = lib.CUBLAS_COMPUTE_32F_FAST_TF32
    product = _made(
        "MatmulDesc", compute, _TYPES[scale], transa=_by_columns(first), transb=_by_columns(second)
    )
    stacks = first, second, c, c
    layouts = [_layout(stack, c.shape[0]) for stack in stacks]
    preference = _made(
        "MatmulPreference",
        max_workspace_bytes=min(target.settings.workspace_limit, _MOST_WORKSPACE),
        # The other schemes add partial sums in the result's type.
        reduction_scheme_mask=lib.CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE,
        **{f"min_alignment_{n}_bytes": _alignment(stack) for n, stack in zip("abcd", stacks)},
    )
    queue, handle = target.gpu_queue.native, target.gpu_queue.cublas
    a, b, result, _ = described = [layout.value for layout in layouts]
    found, count = ffi.new("cublasLtMatmulHeuristicResult_t[]", _MOST_CANDIDATES), ffi.new("int *")
    query = handle.value, product.value, *described, preference.value, len(found), found, count
    call_cublas(lib.cublasLtMatmulAlgoGetHeuristic, *query)
    factors, owners = ffi.new("double[2]" if scale == "float64" else "float[2]"), (layouts, found)

    def launch(chosen: Any, _owners: object, pointers: list[int], scalars: Sequence[float]) -> None:
        factors[0], factors[1] = scalars[0], scalars[1]
        call_cublas(
            lib.cublasLtMatmul,
            *(handle.value, product.value),
            *(factors, pointers[first_slot], a, pointers[second_slot], b),
            *(factors + 1, pointers[out], result, pointers[out], result),
            *(chosen.algo, pointers[-1], chosen.workspaceSize, queue.stream),
        )

    def choice(place: int) -> Choice:
        name, chosen = f"cublasLtMatmul {place}", found[place]
        return Choice(
            name, partial(Plan, partial(launch, chosen, owners), name, chosen.workspaceSize)
        )

    return Choices(choice(place) for place in range(count[0]) if not found[place].state)
