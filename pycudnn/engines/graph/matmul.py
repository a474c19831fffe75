"""Matrix products. cuDNN takes one batch axis, and matrices that lie by rows or by columns."""

from dataclasses import replace
from math import prod

from pycudnn.engines import Target
from pycudnn.engines.graph import backend
from pycudnn.engines.graph.backend import Descriptor
from pycudnn.engines.graph.planning import Search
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


def plan(problem: Problem[None], target: Target) -> Answer:
    slots = 0, 1, problem.output_slots[0]
    if any(problem.tensor(slot).span >= INT_LIMIT for slot in slots):
        return Refusal("the limit is 2**31 - 1 elements")
    bare = product_alone(problem)
    stacks = [_stack(bare.tensor(slot)) for slot in slots]
    unfit = [slot for slot, stack in zip(slots, stacks) if stack is None]
    dense = {slot: Tensor.dense(bare.tensor(slot).shape, bare.tensor(slot).dtype) for slot in unfit}
    if dense or bare != problem:
        return Rewrite(bare.with_tensors(dense))

    a, b, c = filter(None, stacks)
    if a.shape[0] == b.shape[0] == 1 < c.shape[0]:
        return Rewrite(problem.with_tensors({0: Tensor.dense(problem.tensor(0).shape, a.dtype)}))
    if b.shape[0] == 1 and (tall_a := _as_one_matrix(a)) and (tall_c := _as_one_matrix(c)):
        a, c = tall_a, tall_c
    left, right, result = zip(slots, (a, b, c))
    if c.strides[2] != 1:  # A result that lies by columns is the transpose of b.T @ a.T.
        left, right, result = ((s, t.transposed((0, 2, 1))) for s, t in (right, left, result))
    operation = Descriptor(
        "OPERATION_MATMUL",
        desc=Descriptor("MATMUL", comp_type=backend.data_type(accumulator(a.dtype))),
        adesc=backend.tensor(*left),
        bdesc=backend.tensor(*right),
        cdesc=backend.tensor(*result),
    )
    return Search([operation], problem, target, target.settings.tf32).first()
