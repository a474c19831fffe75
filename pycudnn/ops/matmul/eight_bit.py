"""Products of int8 or FP8: on tensor cores as they are, or else widened to float16, which holds
each of their values exactly.

Both libraries want the two factors to lie along the summed axis, and every row to be whole vectors.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from pycudnn.engines import Answer, Choice, Choices, Engine, Refusal, Rewrite, Target
from pycudnn.engines.answers import rewrite_to
from pycudnn.engines.graph import epilogue
from pycudnn.ops.matmul import classic, graph
from pycudnn.ops.matmul.stacks import (
    as_stacks,
    lies_in_vectors,
    packed,
    stack_request,
    suits_an_epilogue,
    turned,
    with_residual,
)
from pycudnn.ops.quantization.products import suits_tensor_cores
from pycudnn.problems.dtypes import HALVES, QUANTIZED, product_accumulator
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import ALIGNED, Tensor, ceil_div


def _widened(problem: Problem[None]) -> Answer:
    out = problem.output
    if out.dtype == "int32":
        return Refusal("no float type holds every sum of int8 exactly")
    dtype = "float64" if out.dtype == "float64" else "float16"
    wide = problem.with_tensors({n: replace(packed(problem[n]), dtype=dtype) for n in "ab"})
    if not problem.scales:
        return Rewrite(wide)
    return Rewrite(_alone(wide) if out.dtype in HALVES else wide.plain())


def _alone(problem: Problem[None]) -> Problem[None]:
    """The bare product, in the dtype of its sums. Before its scales it may fit in no other."""
    sums = Tensor.dense(problem.output.shape, product_accumulator(problem["a"].dtype))
    return problem.with_stand_ins({"out": sums}).plain()


def _in_vectors(tensor: Tensor, rows: int | None = None) -> Tensor:
    """The tensor, or a stand-in that lies by rows of whole vectors, and has this many if given."""
    *batch, own_rows, columns = tensor.shape
    per_vector = ALIGNED // tensor.itemsize
    shape = (*batch, rows or own_rows, ceil_div(columns, per_vector) * per_vector)
    if shape == tensor.shape and lies_in_vectors(tensor):
        return tensor
    return packed(replace(tensor, shape=shape))


def _layout_request(problem: Problem[None]) -> Rewrite | Refusal | None:
    wanted = problem if _in_vectors(problem.output) == problem.output else _alone(problem)
    out = _in_vectors(wanted.output)
    b = turned(_in_vectors(turned(problem["b"]), out.shape[-1]))
    tensors = {"a": _in_vectors(problem["a"]), "b": b, "out": out}
    return stack_request(problem, wanted.with_tensors(tensors))


def _fusable_scales(problem: Problem[None], mixes: bool) -> dict[str, Tensor] | None:
    """The arrays of scales as a library reads them, if it can: each a single value, or for a
    product that is one matrix, a dense vector. Unless it `mixes`, it takes two vectors or none.
    """
    arrays = {name: scale for name, scale in problem.scales.items() if scale}
    if all(scale.span == 1 for scale in arrays.values()):
        return {name: replace(scale, alignment=ALIGNED) for name, scale in arrays.items()}
    stacks = ("residual" in problem.tensors and with_residual(problem)) or as_stacks(problem)
    (count, _, columns), vectors = stacks[2][1].shape, {}
    if "a_scale" in arrays:  # Its rows are those of every matrix in the batch.
        vectors["a_scale"] = Tensor.dense(arrays["a_scale"].shape, "float32")
    if "b_scale" in arrays:
        vectors["b_scale"] = packed(arrays["b_scale"])
        count *= vectors["b_scale"].span // columns
    return vectors if count == 1 and (mixes or len(vectors) == 2) else None


def _fused_or_not(problem: Problem[None], fused: list[Choice], mixes: bool) -> Answer:
    unfused = Rewrite(_alone(problem))
    if not fused or (scales := _fusable_scales(problem, mixes)) is None:
        return unfused
    ways = Choices([*fused, Choice("unfused", lambda: unfused, fallback=True)])
    return rewrite_to(problem.with_stand_ins(scales), problem) or ways


def with_cublaslt(problem: Problem[None], target: Target) -> Answer:
    """It does nothing to a product of int8. That of FP8 may have scales and an epilogue."""
    if problem["a"].dtype == "int8":
        bare = problem.is_plain and problem.output.dtype == "int32"
        return classic.algorithms(problem, target) if bare else Rewrite(_alone(problem))
    if not problem.has_epilogue:
        return classic.algorithms(problem, target)
    # Beside a float32 result, cuBLASLt would read the bias as bfloat16.
    fuses = "bias" not in problem.tensors or problem.output.dtype in HALVES
    return _fused_or_not(problem, classic.epilogues(problem, target) * fuses, mixes=False)


def with_cudnn(problem: Problem[None], target: Target) -> Answer:
    if len({stack.shape[0] for _, stack in as_stacks(problem)}) > 1:
        return Refusal("an 8-bit matrix that the batch shares is left to cuBLASLt")
    if problem.is_plain:
        return graph.engines(problem, target)
    fuses = epilogue.fuses(problem) and suits_an_epilogue(problem)
    fused = [Choice("fused", partial(graph.engines, problem, target))]
    return _fused_or_not(problem, fused * (fuses and "residual" not in problem.tensors), mixes=True)


def for_library(engine: Engine, in_8_bits: Callable[[Problem[None], Target], Answer]) -> Engine:
    """A library's engine, with its way to multiply 8-bit factors that lie as it wants."""

    def native(problem: Problem[None], target: Target) -> Answer:
        return _layout_request(problem) or in_8_bits(problem, target)

    def plan(problem: Problem[None], target: Target) -> Answer:
        a, b = problem["a"], problem["b"]
        if a.dtype not in QUANTIZED:
            return engine(problem, target)
        usable = problem.output.dtype != "float64" and {a.dtype, b.dtype} != {"float8_e5m2"}
        usable = usable and suits_tensor_cores(a.dtype, a.shape[-1], target)
        ways = [Choice("8-bit", partial(native, problem, target))] * usable
        return Choices([*ways, Choice("widened", partial(_widened, problem), fallback=True)])

    return plan


def for_kernels(engine: Engine) -> Engine:
    """Our own kernel sums int8 in int32 as it is."""

    def plan(problem: Problem[None], target: Target) -> Answer:
        widens = problem["a"].dtype in QUANTIZED and problem.output.dtype != "int32"
        return _widened(problem) if widens else engine(problem, target)

    return plan
