"""A product as the libraries take it: one batch axis, and matrices that lie by rows or columns."""

from dataclasses import replace
from math import gcd, prod

from pycudnn.engines import Refusal, Rewrite
from pycudnn.engines.answers import rewrite_to
from pycudnn.problems.dtypes import HALVES, product_accumulator
from pycudnn.problems.options import INT_LIMIT
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import ALIGNED, Tensor

_FEW_ROWS = 64
"""Matrices with fewer rows multiply much faster as one tall matrix than as a batch."""


def dtype_request(problem: Problem[None]) -> Rewrite | None:
    """Every engine gives a result in the factors' dtype, or in the one that it sums them in."""
    factors, out = problem["a"].dtype, problem.output
    if out.dtype in (factors, sums := product_accumulator(factors)):
        return None
    if out.dtype == "float64":
        widened = {name: replace(packed(problem[name]), dtype=out.dtype) for name in "ab"}
        return Rewrite(problem.with_tensors(widened))
    return Rewrite(problem.with_tensors({"out": out.packed(sums)}).plain())


def product_alone(problem: Problem[None]) -> Problem[None]:
    """`problem.plain()`. A half result that will be scaled is not rounded first."""
    out = problem.output
    if problem.scaling == "none" or out.dtype not in HALVES:
        return problem.plain()
    return problem.plain().with_tensors({"out": out.packed("float32")})


def suits_an_epilogue(problem: Problem[None]) -> bool:
    """Both libraries need a bias to be one aligned row, beside a result that lies by rows."""
    out, bias = problem.output, problem.addends["bias"]
    row = Tensor.dense((1,) * (out.rank - 1) + out.shape[-1:], out.dtype)
    fits = bias is None or (bias.places_like(row) and bias.alignment == row.alignment)
    return out.is_in("channels_first") and out.shape[-1] > 1 and fits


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


def alignment(stack: Tensor) -> int:
    """That of every row, or column, of every matrix."""
    return gcd(stack.alignment, stack.byte_strides[0], max(stack.byte_strides[1:]))


def lies_in_vectors(tensor: Tensor) -> bool:
    """Whether it is a stack that lies by rows, all of them aligned."""
    stack = _stack(tensor)
    return stack is not None and stack.strides[2] == 1 and alignment(stack) == ALIGNED


def turned(tensor: Tensor) -> Tensor:
    """With each matrix transposed."""
    return tensor.transposed((*range(tensor.rank - 2), tensor.rank - 1, tensor.rank - 2))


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
    tensors = wanted.plain().tensors
    if any(tensor.span >= INT_LIMIT for tensor in tensors.values()):
        return Refusal("the limit is 2**31 - 1 elements")
    unfit = {name: packed(tensor) for name, tensor in tensors.items() if not _stack(tensor)}
    return rewrite_to(wanted.with_tensors(unfit), problem)


def as_stacks(problem: Problem[None], tall: bool = True) -> list[tuple[str, Tensor]]:
    """The names and stacks of the left factor, the right one and the result, which lies by rows.

    With `tall`, a batch that shares its right factor becomes one matrix if it can.
    """
    a, b, c = filter(None, map(_stack, problem.plain().tensors.values()))
    if tall and b.shape[0] == 1 and a.shape[0] == c.shape[0]:
        tall_a, tall_c = _as_one_matrix(a), _as_one_matrix(c)
        a, c = (tall_a, tall_c) if tall_a and tall_c else (a, c)
    # cuDNN 9.19 has no float64 product that gives one column, though it has one for a row.
    if c.strides[2] == 1 and (c.strides[1] != 1 or c.shape[1] == 1):
        return [("a", a), ("b", b), ("out", c)]
    # A result that lies by columns is the transpose of b.T @ a.T.
    swapped = ((name, _stack(turned(t))) for name, t in (("b", b), ("a", a), ("out", c)))
    return [(name, stack) for name, stack in swapped if stack]


def with_residual(problem: Problem[None]) -> list[tuple[str, Tensor]] | None:
    """`as_stacks` and then the residual, if that lies by rows too. A batch may share one matrix.

    The problem must suit an epilogue.
    """
    residual = _stack(problem["residual"].broadcast(problem.output.shape))
    if residual is None or residual.strides[2] != 1:
        return None
    stacks, (count, rows, _) = as_stacks(problem), residual.shape
    if stacks[2][1].shape[1] == rows:
        return [*stacks, ("residual", residual)]
    if count > 1 and (tall := _as_one_matrix(residual)):
        return [*stacks, ("residual", tall)]
    return None if rows < _FEW_ROWS else [*as_stacks(problem, tall=False), ("residual", residual)]
