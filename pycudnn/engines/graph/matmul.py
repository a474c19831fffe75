"""Matrix products. cuDNN takes one batch axis, and matrices that lie by rows or by columns."""

from functools import partial

from pycudnn.engines import Target
from pycudnn.engines.graph import backend, fusion
from pycudnn.engines.graph.backend import Descriptor
from pycudnn.engines.graph.planning import search
from pycudnn.problems.dtypes import accumulator
from pycudnn.problems.matmul import as_stacks, packed, product_alone, stack_request
from pycudnn.problems.plan import Answer, Choice, Choices, Problem, Refusal, Rewrite
from pycudnn.problems.tensor import ALIGNED, Tensor


def _search(problem: Problem[None], target: Target) -> Answer:
    left, right, (_, c) = as_stacks(problem)
    dtype = problem.tensor(0).dtype

    def product(result: Descriptor) -> Descriptor:
        return Descriptor(
            "OPERATION_MATMUL",
            desc=Descriptor("MATMUL", comp_type=backend.data_type(accumulator(dtype))),
            adesc=backend.tensor(*left),
            bdesc=backend.tensor(*right),
            cdesc=result,
        )

    rows = [(2, Tensor.dense((1, 1, bias.size), dtype)) for bias in problem.addends if bias]
    operations = fusion.with_epilogue(product, problem, rows, c)
    return search(operations, problem, target, target.settings.tf32)


def _fuses(problem: Problem[None]) -> bool:
    """A bias must be one aligned row, beside a result that lies by rows."""
    out, (bias,) = problem.output, problem.addends
    row = Tensor.dense((1,) * (out.rank - 1) + out.shape[-1:], out.dtype)
    fits = bias is None or (bias.places_like(row) and bias.alignment == row.alignment)
    return fusion.fuses(problem) and out.is_in("channels_first") and out.shape[-1] > 1 and fits


def _repeating(problem: Problem[None], slots: list[int]) -> Problem[None]:
    """With a copy of each of these shared matrices for every product of the batch."""
    tensors = {slot: problem.tensor(slot) for slot in slots}
    return problem.with_tensors({s: Tensor.dense(t.shape, t.dtype) for s, t in tensors.items()})


def plan(problem: Problem[None], target: Target) -> Answer:
    if problem.tensor(0).dtype == "float32" and not target.settings.tf32:
        # In 9.19 the one engine that has no note of tensor cores uses TF32 all the same.
        return Refusal("cuDNN's float32 products need tf32=True")
    wanted = problem if _fuses(problem) else product_alone(problem)
    # cuDNN 9.19 plans for a misaligned matrix, and then fails at launch.
    used = {slot: wanted.tensor(slot) for slot in (0, 1, problem.output_slots[0])}
    wanted = wanted.with_tensors({s: packed(t) for s, t in used.items() if t.alignment < ALIGNED})
    if request := stack_request(problem, wanted):
        return request
    *factors, (_, c) = as_stacks(problem)
    shared = [slot for slot, stack in factors if stack.shape[0] < c.shape[0]]
    if len(shared) == 2:  # cuDNN takes the batch from the factors.
        return Rewrite(_repeating(problem, shared[:1]))
    ask = partial(_search, problem, target)
    if problem.has_epilogue:
        return fusion.choices(problem, ask, pays=True)
    repeated = Choice("repeated", partial(Rewrite, _repeating(problem, shared)), spare=True)
    return Choices([Choice("", ask)] + [repeated] * len(shared))
