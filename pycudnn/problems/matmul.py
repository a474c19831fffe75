"""Matrix products, by NumPy's rules.

A problem holds a as (*batch, M, K), b as (*batch, K, N) and the result as (*batch, M, N), all with
the same batch. An operand that is broadcast has strides of 0 there.
"""

from dataclasses import replace
from itertools import zip_longest
from math import prod

from pycudnn.problems.dtypes import HALVES
from pycudnn.problems.options import INT_LIMIT, float_dtype
from pycudnn.problems.plan import Problem, Refusal, Rewrite
from pycudnn.problems.tensor import Shape, Tensor


def _batch(a: Shape, b: Shape) -> Shape | None:
    pairs = list(zip_longest(reversed(a), reversed(b), fillvalue=1))[::-1]
    if any(m != n and 1 not in (m, n) for m, n in pairs):
        return None
    return tuple(n if m == 1 else m for m, n in pairs)


def check_matmul(
    a: Tensor, b: Tensor, bias: Tensor | None, activation: tuple[str, float] | None
) -> Problem[None]:
    dtype = float_dtype(a=a, b=b, bias=bias)
    summary = f"(a is {a.shape}, b is {b.shape})"
    if not (a.rank and b.rank):
        raise ValueError(f"a and b must each have at least one axis {summary}")
    left = a if a.rank > 1 else a.reshaped((1, *a.shape))
    right = b if b.rank > 1 else b.reshaped((*b.shape, 1))
    (m, k), (rows, n) = left.shape[-2:], right.shape[-2:]
    if k != rows:
        hint = ".\nIf b is (outputs, inputs), pass b.T; that copies nothing"
        fits = b.rank == 2 and n == k
        raise ValueError(f"a has {k} columns, but b has {rows} rows {summary}{hint * fits}")
    batch = _batch(left.shape[:-2], right.shape[:-2])
    if batch is None:
        raise ValueError(f"the batch axes of a and b do not broadcast {summary}")
    full = (*batch, m, n)
    shown = (*batch, *[m] * (a.rank > 1), *[n] * (b.rank > 1))
    if bias:
        if _batch(bias.shape, shown) != shown:
            raise ValueError(f"bias is {bias.shape}, but must broadcast to the result, {shown}")
        sizes = (1,) * (len(shown) - bias.rank) + bias.shape
        rows, columns = (sizes[len(batch)] if a.rank > 1 else 1), (sizes[-1] if b.rank > 1 else 1)
        bias = bias.reshaped((*sizes[: len(batch)], rows, columns))
    inputs = left.broadcast((*batch, m, k)), right.broadcast((*batch, k, n))
    outputs = (Tensor.dense(full, dtype),)
    return Problem(inputs, outputs, None, (bias,), activation=activation, result_shapes=(shown,))


def product_alone(problem: Problem[None]) -> Problem[None]:
    """`problem.plain()`. A half result that will be scaled is not rounded first."""
    out = problem.output
    if problem.scaling == "none" or out.dtype not in HALVES:
        return problem.plain()
    return problem.plain().with_tensors({problem.output_slots[0]: out.packed("float32")})


def _stack(tensor: Tensor) -> Tensor | None:
    """As (batch, rows, columns), if it lies by rows or by columns. A shared matrix has batch 1."""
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


def packed(tensor: Tensor) -> Tensor:
    """A dense stand-in. A matrix that the whole batch shares stays one matrix."""
    shared = not any(step for size, step in zip(tensor.shape[:-2], tensor.strides) if size > 1)
    if shared and prod(tensor.shape[:-2]) > 1:
        return Tensor.dense(tensor.shape[-2:], tensor.dtype).broadcast(tensor.shape)
    return Tensor.dense(tensor.shape, tensor.dtype)


def stack_request(problem: Problem[None], wanted: Problem[None]) -> Rewrite | Refusal | None:
    """What stands between `problem` and a library that takes `wanted` with one batch axis."""
    tensors = {slot: wanted.tensor(slot) for slot in (0, 1, problem.output_slots[0])}
    if any(tensor.span >= INT_LIMIT for tensor in tensors.values()):
        return Refusal("the limit is 2**31 - 1 elements")
    unfit = {slot: packed(tensor) for slot, tensor in tensors.items() if not _stack(tensor)}
    wanted = wanted.with_tensors(unfit)
    return Rewrite(wanted) if wanted != problem else None


def as_stacks(problem: Problem[None]) -> list[tuple[int, Tensor]]:
    """The slots and stacks of the left factor, the right one and the result, which lies by rows."""
    out = problem.output_slots[0]
    a, b, c = filter(None, (_stack(problem.tensor(slot)) for slot in (0, 1, out)))
    if b.shape[0] == 1 and a.shape[0] == c.shape[0]:
        tall_a, tall_c = _as_one_matrix(a), _as_one_matrix(c)
        a, c = (tall_a, tall_c) if tall_a and tall_c else (a, c)
    # cuDNN 9.19 has no float64 product that gives one column, though it has one for a row.
    if c.strides[2] == 1 and (c.strides[1] != 1 or c.shape[1] == 1):
        return [(0, a), (1, b), (out, c)]
    # A result that lies by columns is the transpose of b.T @ a.T.
    turned = ((slot, _stack(t.transposed((0, 2, 1)))) for slot, t in ((1, b), (0, a), (out, c)))
    return [(slot, stack) for slot, stack in turned if stack]
