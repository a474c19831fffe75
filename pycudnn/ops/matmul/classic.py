"""cublasLtMatmul: `activation(alpha * a @ b + beta * c + bias)`, with nothing to compile.

c is the residual if there is one, and otherwise the old result. cuDNN has no classic product, and
its graph one cannot do without TF32.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from pycudnn._ffi import ffi, lib
from pycudnn._ffi.owner import Owned, created
from pycudnn._ffi.status import call_cublas
from pycudnn.engines import Answer, Choice, Choices, Plan, Refusal, Rewrite, Target
from pycudnn.engines.answers import changing_plans
from pycudnn.engines.classic import calls
from pycudnn.engines.classic.calls import ALPHA, BETA
from pycudnn.engines.kernel import copy as kernel_copy
from pycudnn.engines.plan import renamed
from pycudnn.engines.steps import in_turn
from pycudnn.errors import CudaError, OutOfMemoryError
from pycudnn.ops.matmul import long_sums
from pycudnn.ops.matmul.stacks import (
    alignment,
    as_stacks,
    dtype_request,
    packed,
    product_alone,
    stack_request,
    suits_an_epilogue,
    with_residual,
)
from pycudnn.problems.copy import copy_problem
from pycudnn.problems.dtypes import DTYPES, HALVES, product_accumulator
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import ALIGNED, Tensor

_PREFIXES = {
    "MatrixLayout": "MATRIX_LAYOUT",
    "MatmulDesc": "MATMUL_DESC",
    "MatmulPreference": "MATMUL_PREF",
}
_POINTERS = {"bias_pointer": "bias", "a_scale_pointer": "b_scale", "b_scale_pointer": "a_scale"}
"""The attributes that hold an operand's address. The factors change places."""
_WIDE_ATTRIBUTES = ("strided_batch_offset", "max_workspace_bytes", *_POINTERS)
_ACTIVATIONS = {"relu": "RELU", "gelu_tanh": "GELU"}
_MAX_WORKSPACE = 2**25
_MAX_CANDIDATES = 6
_LARGE_RESULT = 2**20
_MAX_SPLIT_INT8_DEPTH = 2**13
"""cuBLASLt 13.1 can lose the last terms of a longer sum that it splits, and int8 has no NaN with
which to try a plan for that."""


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


def _epilogue(problem: Problem[None]) -> dict[str, int]:
    """The attributes that have cuBLASLt scale the product, add the bias and activate the sum."""
    parts = [_ACTIVATIONS[problem.activation[0]]] if problem.activation else []
    parts += ["BIAS"] * ("bias" in problem.tensors)
    attributes = (
        {"epilogue": getattr(lib, "_".join(["CUBLASLT_EPILOGUE", *parts]))} if parts else {}
    )
    if any(scale and scale.span > 1 for scale in problem.scales.values()):
        vectors = lib.CUBLASLT_MATMUL_MATRIX_SCALE_OUTER_VEC_32F
        attributes |= {"a_scale_mode": vectors, "b_scale_mode": vectors}
    # The heuristics read only the alignment of these addresses. Each launch sets the real ones.
    return attributes | {key: ALIGNED for key, name in _POINTERS.items() if name in problem.tensors}


def _pointer(product: Owned, attribute: str) -> tuple[Any, tuple[object, ...]]:
    """Where a launch puts an address, and the arguments that then set the attribute to it."""
    address = ffi.new("uintptr_t *")
    code = getattr(lib, f"CUBLASLT_MATMUL_DESC_{attribute.upper()}")
    return address, (product.value, code, address, ffi.sizeof("uintptr_t"))


def _scaled(
    problem: Problem[None], product: Owned, multiply: Callable[..., None], arguments: list[object]
) -> tuple[Callable[..., None], list[object]]:
    """The function and arguments that also set every pointer, and put "factor" into alpha."""
    used = {key: name for key, name in _POINTERS.items() if name in problem.tensors}
    pointers, alpha = [_pointer(product, key) for key in used], ffi.new("float *")

    def multiply_scaled(own_alpha: float, factor: float, *rest: Any) -> None:
        alpha[0] = own_alpha * factor
        for (address, setting), value in zip(pointers, rest):
            address[0] = value
            call_cublas(lib.cublasLtMatmulDescSetAttribute, *setting)
        multiply(*rest[len(pointers) :])

    arguments = [alpha if each is ALPHA else each for each in arguments]
    return multiply_scaled, ["alpha", "factor", *used.values(), *arguments]


def _setting(algorithm: object, name: str) -> int:
    value, written = ffi.new("int32_t *"), ffi.new("size_t *")
    code = getattr(lib, f"CUBLASLT_ALGO_CONFIG_{name}")
    call_cublas(lib.cublasLtMatmulAlgoConfigGetAttribute, algorithm, code, value, 4, written)
    return int(value[0])


def _configuration(algorithm: object) -> tuple[int, ...]:
    """What selects an algorithm's kernel. Into how many parts it splits a sum does not."""
    names = "ID", "TILE_ID", "STAGES_ID", "CUSTOM_OPTION", "REDUCTION_SCHEME"
    read = partial(_setting, algorithm)
    return *map(read, names), min(read("SPLITK_NUM"), 2)


def _algorithms(problem: Problem[None], target: Target) -> Answer:
    """cuBLASLt's ways to compute all of the problem, whose activation must be one of its own."""
    operands = with_residual(problem) if "residual" in problem.tensors else as_stacks(problem)
    if operands is None:
        return Refusal("the residual does not lie by rows as the result does")
    # The transpose of the result is b.T @ a.T, so the operands change places.
    (second_name, second), (first_name, first), (_, d) = operands[:3]
    c_name, c = operands[-1]
    scale = product_accumulator(first.dtype)
    compute = getattr(lib, f"CUBLAS_COMPUTE_{DTYPES[scale].cublas}")
    if first.dtype == "float32" and target.settings.tf32:
        compute = lib.CUBLAS_COMPUTE_32F_FAST_TF32
    turned = {"transa": _by_columns(first), "transb": _by_columns(second)}
    product = _made("MatmulDesc", compute, _data_type(scale), **turned, **_epilogue(problem))
    stacks = first, second, c, d
    # Where c and the result are the same memory, cuBLASLt asks for the same descriptor too.
    distinct = {stack: _layout(stack, d.shape[0]) for stack in stacks}
    layouts = [distinct[stack] for stack in stacks]
    alignments = {f"min_alignment_{n}_bytes": alignment(each) for n, each in zip("abcd", stacks)}
    # The other schemes add partial sums in the result's type.
    schemes = lib.CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE
    if scale == "int32" and problem["a"].shape[-1] > _MAX_SPLIT_INT8_DEPTH:
        schemes = lib.CUBLASLT_REDUCTION_SCHEME_NONE
    preference = _made(
        "MatmulPreference",
        max_workspace_bytes=min(target.settings.workspace_limit, _MAX_WORKSPACE),
        reduction_scheme_mask=schemes,
        **alignments,
    )
    queue, handle = target.gpu_queue.native, target.gpu_queue.cublas
    described = [layout.value for layout in layouts]
    # Where the best kernel's activation loses NaN, a second pass is safer than a lesser kernel.
    room = 1 if problem.activation else _MAX_CANDIDATES
    found, count = ffi.new("cublasLtMatmulHeuristicResult_t[]", room), ffi.new("int *")
    query = handle.value, product.value, *described, preference.value, room, found, count
    call_cublas(lib.cublasLtMatmulAlgoGetHeuristic, *query)
    address, setting = _pointer(product, "bias_pointer")

    def multiply(*arguments: object, _owner: object = found) -> None:
        call_cublas(lib.cublasLtMatmul, *arguments, queue.stream)

    def multiply_and_add(bias: int, *arguments: object, _owner: object = found) -> None:
        address[0] = bias
        call_cublas(lib.cublasLtMatmulDescSetAttribute, *setting)
        call_cublas(lib.cublasLtMatmul, *arguments, queue.stream)

    def planned(name: str, place: int) -> Plan:
        a, b, added, result = layouts
        algorithm, size = found[place].algo, found[place].workspaceSize
        alpha, beta = (ffi.new("int *", 1), ffi.new("int *")) if scale == "int32" else (ALPHA, BETA)
        arguments = [handle, product, alpha, first_name, a, second_name, b, beta, c_name, added]
        arguments += ["out", result, algorithm, "scratch", size]
        function: Callable[..., None] = multiply
        if problem.scales:
            function, arguments = _scaled(problem, product, multiply, arguments)
        elif "bias" in problem.tensors:
            function, arguments = multiply_and_add, ["bias", *arguments]
        made = calls.library_plan(function, arguments, scale, name, size)
        if c_name == "residual":
            made = renamed(made, beta=1.0)
        if not problem.activation:
            return replace(made, fused=problem.has_epilogue)
        # One algorithm stands for several kernels, among which the form of the call decides.
        form = compute, problem.scaling, d.shape[1] == 1, *turned.values(), *alignments.values()
        return replace(made, fused=True, kernel=(*_configuration(algorithm), *form))

    places = [place for place in range(count[0]) if not found[place].state]
    if long_sums.drifts(problem, target):
        parts = {place: _setting(found[place].algo, "SPLITK_NUM") for place in places}
        places = [place for place in places if not long_sums.drifts(problem, target, parts[place])]
        if not places:
            return long_sums.in_pieces(problem)
    names = {place: f"cublasLtMatmul {place}" for place in places}
    return Choices(Choice(name, partial(planned, name, place)) for place, name in names.items())


def algorithms(problem: Problem[None], target: Target) -> Answer:
    """`_algorithms`, for a problem that cuBLASLt may lack altogether."""
    try:
        return _algorithms(problem, target)
    except OutOfMemoryError:
        raise
    except CudaError as error:  # cuBLASLt may call what it lacks an invalid value.
        return Refusal(str(error))


def _activated_afterwards(problem: Problem[None], target: Target) -> Answer:
    """cuBLASLt adds the addends, and a kernel of ours applies the activation in place."""
    last = replace(copy_problem(problem.output, problem.output), activation=problem.activation)

    def finished(biased: Plan) -> Plan:
        return in_turn([biased, renamed(kernel_copy.plan(last, target), x="out")], biased.algorithm)

    return changing_plans(algorithms(replace(problem, activation=None), target), finished)


def _has_the_activation(problem: Problem[None], target: Target) -> bool:
    """cuBLASLt's GELU is the tanh form. It promises no precision, and the GPU's fast tanh has 11
    bits, so it serves only where the result or the product has no more than that.
    """
    mode = problem.activation[0] if problem.activation else None
    in_tf32 = problem["a"].dtype == "float32" and target.settings.tf32
    coarse = in_tf32 or problem.output.dtype in HALVES
    return mode in (None, "relu") or (mode == "gelu_tanh" and coarse)


def _reads_the_residual_slowly(problem: Problem[None]) -> bool:
    """Where the rows of a half matrix are not aligned, cuBLASLt 13.1 takes longer to read a large c
    than a second kernel takes to add it.
    """
    large = "residual" in problem.tensors and problem.output.size >= _LARGE_RESULT
    if not large or problem["a"].dtype not in HALVES or stack_request(problem, problem):
        return False
    return any(alignment(stack) < ALIGNED for _, stack in as_stacks(problem))


def epilogues(problem: Problem[None], target: Target) -> list[Choice]:
    arrays = (tensor for name, tensor in problem.tensors.items() if name not in problem.scales)
    aligned = all(tensor.alignment >= ALIGNED for tensor in arrays)
    if not (aligned and suits_an_epilogue(problem)) or problem.output.dtype == "float64":
        return []
    # With an alpha of 0, cuBLASLt 13.1 may leave the bias out.
    if problem.scaling == "general" and (problem.activation or any(problem.addends.values())):
        return []
    if problem.scaling == "accumulate" and "residual" in problem.tensors:  # Both would be c.
        return []
    if _reads_the_residual_slowly(problem):
        return []
    choices = []
    if _has_the_activation(problem, target):
        choices.append(Choice("fused", partial(algorithms, problem, target)))
    finishes = problem.scales or any(problem.addends.values())
    if problem.activation and finishes and problem.scaling == "none":
        choices.append(Choice("fused bias", partial(_activated_afterwards, problem, target)))
    return choices


def plan(problem: Problem[None], target: Target) -> Answer:
    if request := dtype_request(problem):
        return request
    if problem["a"].dtype == "bfloat16" and not target.has_bfloat16:
        wide = {name: replace(packed(problem[name]), dtype="float32") for name in "ab"}
        wide["out"] = problem.output.packed("float32")
        return Rewrite(problem.with_tensors(wide).plain())
    if not problem.has_epilogue:
        return stack_request(problem, problem) or _algorithms(problem, target)
    unfused = stack_request(problem, product_alone(problem))
    assert unfused
    if not (choices := epilogues(problem, target)):
        return unfused
    last = Choice("unfused", lambda: unfused, in_route=False)
    return stack_request(problem, problem) or Choices([*choices, last])
