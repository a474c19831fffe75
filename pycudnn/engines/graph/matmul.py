"""Matrix products. cuDNN takes one batch axis, and matrices that lie by rows or by columns."""

from dataclasses import replace
from functools import partial
from math import prod

from pycudnn.engines import Target
from pycudnn.engines.graph import backend, fusion
from pycudnn.engines.graph.backend import Descriptor
from pycudnn.engines.graph.planning import search
from pycudnn.problems.dtypes import accumulator
from pycudnn.problems.matmul import product_alone
from pycudnn.problems.options import INT_LIMIT
from pycudnn.problems.plan import Answer, Problem, Refusal, Rewrite
from pycudnn.problems.tensor import Tensor


def _stack(tensor: Tensor) -> Tensor | None:
    """The tensor as (batch, rows, columns), if cuDNN can use it so. A shared matrix has batch 1."""
    *batch, rows, columns = tensor.shape
    stack = tensor.view((prod(batch), rows, columns))
    if stack is None:
        return None
    count, (apart, down, across) = stack.shape[0], stack.strides
    # cuDNN tells the layout from every stride, even of a size-1 axis.
    if (across == 1 or columns == 1) and (down >= columns or rows == 1):
        down, across = down if rows > 1 else columns, 1
        length = rows * down
    elif (down == 1 or rows == 1) and across >= rows:
        down, length = 1, columns * across
    else:
        return None
    if count == 1 or apart == 0:
        count, apart = 1, length
    elif apart < 0:
        return None
    return replace(stack, shape=(count, rows, columns), strides=(apart, down, across))


def _as_one_matrix(stack: Tensor) -> Tensor | None:
    count, rows, columns = stack.shape
    matrix = stack.view((count * rows, columns))
    return matrix and _stack(matrix)


def _search(problem: Problem[None], target: Target) -> Answer:
    out = problem.output_slots[0]
    a, b, c = filter(None, (_stack(problem.tensor(slot)) for slot in (0, 1, out)))
    if b.shape[0] == 1 and (tall_a := _as_one_matrix(a)) and (tall_c := _as_one_matrix(c)):
        a, c = tall_a, tall_c
    left, right = (0, a), (1, b)
    if c.strides[2] != 1:  # A result that lies by columns is the transpose of b.T @ a.T.
        left, right, (_, c) = ((s, t.transposed((0, 2, 1))) for s, t in (right, left, (out, c)))

    def product(result: Descriptor) -> Descriptor:
        return Descriptor(
            "OPERATION_MATMUL",
            desc=Descriptor("MATMUL", comp_type=backend.data_type(accumulator(a.dtype))),
            adesc=backend.tensor(*left),
            bdesc=backend.tensor(*right),
            cdesc=result,
        )

    rows = [(2, Tensor.dense((1, 1, bias.size), a.dtype)) for bias in problem.addends if bias]
    operations = fusion.with_epilogue(product, problem, rows, c)
    return search(operations, problem, target, target.settings.tf32)


def _fuses(problem: Problem[None]) -> bool:
    """A bias must be one aligned row, beside a result that lies by rows."""
    out, (bias,) = problem.output, problem.addends
    row = Tensor.dense((1,) * (out.rank - 1) + out.shape[-1:], out.dtype)
    fits = bias is None or (bias.places_like(row) and bias.alignment == row.alignment)
    return fusion.fuses(problem) and out.is_in("channels_first") and fits


def plan(problem: Problem[None], target: Target) -> Answer:
    slots = 0, 1, problem.output_slots[0]
    if any(problem.tensor(slot).span >= INT_LIMIT for slot in slots):
        return Refusal("the limit is 2**31 - 1 elements")
    wanted = problem if _fuses(problem) else product_alone(problem)
    a, b, c = (_stack(wanted.tensor(slot)) for slot in slots)
    if a and b and c and a.shape[0] == b.shape[0] == 1 < c.shape[0]:
        a = None  # Both are broadcast, and cuDNN takes the batch from them.
    unfit = {slot: wanted.tensor(slot) for slot, stack in zip(slots, (a, b, c)) if stack is None}
    wanted = wanted.with_tensors({s: Tensor.dense(t.shape, t.dtype) for s, t in unfit.items()})
    if wanted != problem:
        return Rewrite(wanted)
    ask = partial(_search, problem, target)
    return fusion.choices(problem, ask) if problem.has_epilogue else ask()
