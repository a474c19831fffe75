"""Matrix products as graphs, with their epilogues."""

from functools import partial

from pycudnn._ffi import loader
from pycudnn.engines import Answer, Choice, Choices, Refusal, Rewrite, Target
from pycudnn.engines.errata import matching
from pycudnn.engines.graph import epilogue
from pycudnn.engines.graph.operation_graph import OperationGraph
from pycudnn.engines.graph.planning import search
from pycudnn.ops.matmul import long_sums
from pycudnn.ops.matmul.stacks import (
    alignment,
    as_stacks,
    dtype_request,
    packed,
    product_alone,
    stack_request,
    suits_an_epilogue,
)
from pycudnn.problems.dtypes import HALVES, product_accumulator
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import ALIGNED, Tensor


def engines(problem: Problem[None], target: Target) -> Answer:
    """cuDNN's engines for all of a problem whose operands lie as it wants."""
    left, right, (_, c) = as_stacks(problem)
    dtype = problem["a"].dtype

    def product(graph: OperationGraph, result: str) -> None:
        ports = {"a": graph.array(*left), "b": graph.array(*right), "c": result}
        graph.add("MATMUL", ports, compute=product_accumulator(dtype))

    rows = {
        name: Tensor.dense((1, t.span, 1) if name == "a_scale" else (1, 1, t.span), t.dtype)
        for name, t in {**problem.scales, **problem.addends}.items()
        if t
    }
    traits = ["scales"] * bool(problem.scales)
    if problem.activation:
        traits.append(problem.activation[0])
    errata = matching("matmul", traits, target.architecture, loader.cudnn().version)
    graph = epilogue.with_epilogue(product, problem, rows, c)
    return search(graph, target, target.settings.tf32, errata=errata)


def _repeating(problem: Problem[None], names: list[str]) -> Problem[None]:
    """With a copy of each of these shared matrices for every product of the batch."""
    return problem.with_tensors(
        {n: Tensor.dense(problem[n].shape, problem[n].dtype) for n in names}
    )


def _may_round_partial_sums(problem: Problem[None]) -> bool:
    """Engine 0 lets cuBLASLt add the parts of a sum over misaligned rows in the result's type."""
    half = problem.output.dtype in HALVES
    return half and any(alignment(stack) < ALIGNED for _, stack in as_stacks(problem))


def plan(problem: Problem[None], target: Target) -> Answer:
    if conversion := dtype_request(problem):
        return conversion
    if problem["a"].dtype == "float32" and not target.settings.tf32:
        # In 9.19 the one engine that has no note of tensor cores uses TF32 all the same.
        return Refusal("cuDNN's float32 products need tf32=True")
    if long_sums.drifts(problem, target):  # cuDNN does not tell whether an engine splits it.
        return long_sums.in_pieces(problem)
    fuses = (
        epilogue.fuses(problem) and suits_an_epilogue(problem) and "residual" not in problem.tensors
    )
    wanted = problem if fuses else product_alone(problem)
    # cuDNN 9.19 plans for a misaligned matrix, and then fails at launch.
    used = wanted.plain().tensors
    wanted = wanted.with_tensors({n: packed(t) for n, t in used.items() if t.alignment < ALIGNED})
    if request := stack_request(problem, wanted):
        return request
    if _may_round_partial_sums(problem):
        return Rewrite(problem.plain().with_tensors({"out": problem.output.packed("float32")}))
    *factors, (_, c) = as_stacks(problem)
    shared = [name for name, stack in factors if stack.shape[0] < c.shape[0]]
    if len(shared) == 2:  # cuDNN takes the batch from the factors.
        return Rewrite(_repeating(problem, shared[:1]))
    ask = partial(engines, problem, target)
    if problem.has_epilogue:
        return epilogue.choices(problem, ask, pays=True)
    repeated = Choice("repeated", partial(Rewrite, _repeating(problem, shared)), fallback=True)
    return Choices([Choice("", ask)] + [repeated] * len(shared))
