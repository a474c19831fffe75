"""Matrix products, by NumPy's rules.

A problem holds a as (*batch, M, K), b as (*batch, K, N) and the result as (*batch, M, N), all with
the same batch. An operand that is broadcast has strides of 0 there.
"""

from dataclasses import replace
from itertools import zip_longest

from pycudnn.ops.quantization.products import are_8_bit, result_dtype
from pycudnn.ops.quantization.scales import lined_up
from pycudnn.problems.dtypes import COMPLEX, FLOATS, QUANTIZED
from pycudnn.problems.hints import hint
from pycudnn.problems.options import dtype_among, expect_activatable, expect_broadcast
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import Shape, Tensor


def _batch(a: Shape, b: Shape) -> Shape | None:
    pairs = list(zip_longest(reversed(a), reversed(b), fillvalue=1))[::-1]
    if any(m != n and 1 not in (m, n) for m, n in pairs):
        return None
    return tuple(n if m == 1 else m for m, n in pairs)


def _result_dtype(
    a: Tensor, b: Tensor, dtype: str | None, scaled: bool, **addends: Tensor | None
) -> str:
    if are_8_bit(a, b):
        return result_dtype(a.dtype, dtype, scaled, **addends)
    alike = {} if dtype or scaled else addends
    factors = dtype_among((*FLOATS, *COMPLEX, *QUANTIZED), a=a, b=b, **alike)
    return result_dtype(factors, dtype, scaled, **addends)


def check_matmul(
    a: Tensor,
    b: Tensor,
    bias: Tensor | None,
    residual: Tensor | None,
    activation: tuple[str, float] | None,
    dtype: str | None = None,
    scaled: bool = False,
) -> Problem[None]:
    dtype = _result_dtype(a, b, dtype, scaled, bias=bias, residual=residual)
    expect_activatable(activation, dtype)
    summary = f"(a is {a.shape}, b is {b.shape})"
    if not (a.rank and b.rank):
        raise ValueError(f"a and b must each have at least one axis {summary}")
    left = a if a.rank > 1 else a.reshaped((1, *a.shape))
    right = b if b.rank > 1 else b.reshaped((*b.shape, 1))
    (m, k), (rows, n) = left.shape[-2:], right.shape[-2:]
    if k != rows:
        advice = "If b is (outputs, inputs), pass b.T; that copies nothing" * (
            b.rank == 2 and n == k
        )
        raise ValueError(f"a has {k} columns, but b has {rows} rows {summary}{hint(advice)}")
    batch = _batch(left.shape[:-2], right.shape[:-2])
    if batch is None:
        raise ValueError(f"the batch axes of a and b do not broadcast {summary}")
    full = (*batch, m, n)
    shown = (*batch, *[m] * (a.rank > 1), *[n] * (b.rank > 1))

    def lifted(name: str, addend: Tensor) -> Tensor:
        expect_broadcast(name, addend, shown)
        sizes = (1,) * (len(shown) - addend.rank) + addend.shape
        rows, columns = (sizes[len(batch)] if a.rank > 1 else 1), (sizes[-1] if b.rank > 1 else 1)
        return addend.reshaped((*sizes[: len(batch)], rows, columns))

    addends = {n: t and lifted(n, t) for n, t in (("bias", bias), ("residual", residual))}
    inputs = {"a": left.broadcast((*batch, m, k)), "b": right.broadcast((*batch, k, n))}
    outputs = {"out": Tensor.dense(full, dtype)}
    return Problem(inputs, outputs, None, addends, activation=activation, result_shapes=(shown,))


def check_scaled(
    a: Tensor,
    b: Tensor,
    a_scale: Tensor | None,
    b_scale: Tensor | None,
    bias: Tensor | None,
    residual: Tensor | None,
    activation: tuple[str, float] | None,
    dtype: str | None,
) -> Problem[None]:
    """The scales are held as (*batch, M, 1) and (*batch, 1, N), with strides of 0 where they
    repeat.
    """
    problem = check_matmul(a, b, bias, residual, activation, dtype, scaled=True)
    *batch, m, n = problem.output.shape
    rows = a_scale and lined_up("a_scale", a_scale, a, [a.rank - 1])
    columns = b_scale and lined_up("b_scale", b_scale, b, [max(b.rank - 2, 0)])
    scales = {
        "a_scale": rows and rows.broadcast((*batch, m, 1)),
        "b_scale": columns and columns.broadcast((*batch, 1, n)),
    }
    return replace(problem, scales=scales)
