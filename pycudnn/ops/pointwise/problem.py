"""Pointwise operations: what each takes and gives, broadcasting, and scalar operands."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from pycudnn.ops.activation.problem import MODES
from pycudnn.problems.dtypes import COMPLEX, FLOATS, INTEGERS, accumulator
from pycudnn.problems.hints import hint
from pycudnn.problems.numbers import check_element, split_number
from pycudnn.problems.options import choice, common_dtype, expect_shape, float_dtype
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import Shape, Tensor

# fmt: off
PointwiseOp = Literal[
    "add", "subtract", "multiply", "divide", "floor_divide", "trunc_divide", "mod", "fmod", "pow",
    "minimum", "maximum", "clip", "where", "heaviside", "arctan2",
    "equal", "not_equal", "less", "less_equal", "greater", "greater_equal",
    "logical_and", "logical_or", "logical_xor", "logical_not", "isnan", "isinf", "isfinite",
    "bitwise_and", "bitwise_or", "bitwise_xor", "invert", "left_shift", "right_shift",
    "floor", "ceil", "trunc", "round", "sign", "abs", "negative", "reciprocal", "square",
    "conjugate", "conj",
    "sqrt", "rsqrt", "exp", "expm1", "log", "log1p", "erf", "sin", "cos", "tan",
    "arcsin", "arccos", "arctan", "sinh", "cosh", "tanh", "arcsinh", "arccosh", "arctanh",
    "power", "remainder", "absolute", "rint",
    "asin", "acos", "atan", "atan2", "asinh", "acosh", "atanh",
]
# fmt: on


class Signature(NamedTuple):
    """`gives` is "bool", or "same" for the operands' dtype, or "smooth" if it has gradients too."""

    arity: int
    dtypes: tuple[str, ...]
    gives: Literal["bool", "same", "smooth"]


_NUMBERS = FLOATS + INTEGERS
_ALL = (*_NUMBERS, "bool")
_BITS = (*INTEGERS, "bool")

SIGNATURES = {
    name: signature
    for names, signature in {
        "add multiply minimum maximum": Signature(2, _ALL, "smooth"),
        "subtract mod fmod pow": Signature(2, _NUMBERS, "smooth"),
        "divide arctan2": Signature(2, FLOATS, "smooth"),
        "floor_divide trunc_divide": Signature(2, _NUMBERS, "same"),
        "heaviside": Signature(2, FLOATS, "same"),
        "clip where": Signature(3, _ALL, "smooth"),
        "equal not_equal less less_equal greater greater_equal": Signature(2, _ALL, "bool"),
        "logical_and logical_or logical_xor": Signature(2, _ALL, "bool"),
        "logical_not isnan isinf isfinite": Signature(1, _ALL, "bool"),
        "bitwise_and bitwise_or bitwise_xor": Signature(2, _BITS, "same"),
        "invert": Signature(1, _BITS, "same"),
        "left_shift right_shift": Signature(2, INTEGERS, "same"),
        "floor ceil trunc round sign": Signature(1, _NUMBERS, "same"),
        "abs": Signature(1, _ALL, "smooth"),
        "negative reciprocal square conjugate": Signature(1, _NUMBERS, "smooth"),
        "sqrt rsqrt exp expm1 log log1p erf": Signature(1, FLOATS, "smooth"),
        "sin cos tan sinh cosh tanh": Signature(1, FLOATS, "smooth"),
        "arcsin arccos arctan arcsinh arccosh arctanh": Signature(1, FLOATS, "smooth"),
    }.items()
    for name in names.split()
}
ALIASES = {"power": "pow", "remainder": "mod", "absolute": "abs", "rint": "round"}
ALIASES |= {"conj": "conjugate"} | {"a" + n[3:]: n for n in SIGNATURES if n.startswith("arc")}
COMPLEX_OPS = ("add", "subtract", "multiply", "divide", "negative", "abs", "conjugate")
"""These also take complex numbers, for which they have no gradient."""
_CHOOSING = ("minimum", "maximum", "clip", "where")
_SLIPS: dict[str, str] = {
    **{mode: f'That is dnn.activation(x, "{mode}")' for mode in MODES},
    **{op: f'That is dnn.reduce(x, "{op}", axis)' for op in ("sum", "mean", "prod")},
    **{
        op: f'Of two arrays it is "{op}imum", and along an axis dnn.reduce(x, "{op}", axis)'
        for op in ("min", "max")
    },
    **{"sub": "subtract", "mul": "multiply", "div": "divide", "true_divide": "divide"},
    **{"neg": "negative", "clamp": "clip", "bitwise_not": "invert", "eq": "equal"},
    **{"ne": "not_equal", "lt": "less", "le": "less_equal", "gt": "greater", "ge": "greater_equal"},
}
MAX_OPERANDS = 3
NAMES = ("a", "b", "c")


@dataclass(frozen=True)
class Pointwise:
    """
    Attributes:
        dtype: of the operands, apart from a condition or an integer exponent.
        numbers: which of a, b and c are numbers and not arrays.
        complex_numbers: those of them that were given as complex numbers.
    """

    op: str
    dtype: str
    numbers: tuple[str, ...]
    complex_numbers: tuple[str, ...] = ()

    @property
    def number_dtype(self) -> str:
        """What a number among the operands is rounded to. One that is compared with an array, or
        chosen in its place, takes the array's dtype, so that a half 0.1 equals 0.1.
        """
        compared = SIGNATURES[self.op].gives == "bool" or self.op in _CHOOSING
        return self.dtype if compared else accumulator(self.dtype)

    @property
    def flat_in_part(self) -> bool:
        """Whether a slope of 0 gives a gradient of 0 even for a dy that is not finite."""
        return self.op in (*_CHOOSING, "abs", "mod", "fmod")

    @property
    def steep(self) -> bool:
        """Whether a slope may overflow, which is all that makes it infinite at finite operands
        other than 0. A dy of 0 still gives a gradient of 0 there.
        """
        return self.op in ("exp", "expm1", "sinh", "cosh", "pow", "divide", "reciprocal", "rsqrt")


def split_numbers(
    method: str, operands: Sequence[Any]
) -> tuple[list[Any], list[str | None], tuple[float, ...]]:
    """Takes the numbers out of the operands. Gives the arrays, each one's kind, and the scalars."""
    if len(operands) > MAX_OPERANDS:
        raise TypeError(f"{method}: {len(operands)} operands were given, and the most is 3")
    arrays, kinds = [*operands, None, None, None][:MAX_OPERANDS], []
    scalars: tuple[float, ...] = ()
    for place, value in enumerate(operands):
        kind, pair = split_number(value)
        kinds.append(kind)
        if kind:
            arrays[place], scalars = None, (*scalars, 0.0, 0.0, 0.0, 0.0)[: 2 * place] + pair
    return arrays, kinds, scalars


def _for_shapes(arrays: dict[str, Tensor]) -> str:
    full = max(arrays.values(), key=lambda tensor: tensor.rank)
    for name, tensor in arrays.items():
        if full.rank > 2 and tensor.shape == full.shape[1:2] != full.shape[-1:]:
            return f"For one value to each channel, pass {name}[:{', None' * (full.rank - 2)}]"
    return ""


def _pointwise(
    tensors: Sequence[Tensor | None], op: object, kinds: Sequence[str | None]
) -> tuple[Pointwise, Shape]:
    name = choice("op", op, [*SIGNATURES, *ALIASES], _SLIPS)
    name = ALIASES.get(name, name)
    arity, dtypes, _ = SIGNATURES[name]
    if name in COMPLEX_OPS:
        dtypes = (*dtypes, *COMPLEX)
    if len(kinds) != arity:
        raise TypeError(f"{op} takes {arity} operand{'s' * (arity > 1)}, not {len(kinds)}")
    names = ("condition", "a", "b") if name == "where" else NAMES
    arrays = {n: t for n, t in zip(names, tensors) if t}
    numbers = {n: kind for n, kind in zip(names, kinds) if kind}
    if missing := [n for n in names[:arity] if n not in arrays and n not in numbers]:
        raise TypeError(f"{missing[0]} is None, but must be an array or a number")
    try:
        shape = np.broadcast_shapes(*(tensor.shape for tensor in arrays.values()))
    except ValueError:
        shapes = ", ".join(f"{n} is {tensor.shape}" for n, tensor in arrays.items())
        raise ValueError(
            f"the operands do not broadcast together: {shapes}{hint(_for_shapes(arrays))}"
        ) from None

    condition = arrays.pop("condition", None)
    if (condition and condition.dtype != "bool") or numbers.pop("condition", "bool") != "bool":
        raise TypeError("condition must be bool")
    a, b = tensors[:2]
    if name == "pow" and a and b and a.dtype in FLOATS and b.dtype in INTEGERS:
        del arrays["b"]
    if arrays:
        dtype = common_dtype(**arrays)
    elif "complex" in numbers.values():
        dtype = "complex128"
    elif "float" in numbers.values() or "int64" not in dtypes:
        dtype = "float64"
    else:
        dtype = "bool" if set(numbers.values()) == {"bool"} else "int64"
    if dtype not in dtypes:
        others = "; see floor_divide and trunc_divide" if name == "divide" else ""
        raise TypeError(f"{op} is not defined for {dtype}, only for {', '.join(dtypes)}{others}")
    for number, kind in numbers.items():
        check_element(number, kind, dtype)
        if (name, number) == ("pow", "b") and kind.startswith("-") and dtype not in FLOATS:
            raise ValueError("b is negative, and integers have no negative powers")
    given = {n: kind for n, kind in zip(NAMES, kinds) if kind}
    return Pointwise(
        name, dtype, tuple(given), tuple(n for n in given if given[n] == "complex")
    ), shape


def check_forward(
    a: Tensor | None, b: Tensor | None, c: Tensor | None, op: object, kinds: Sequence[str | None]
) -> Problem[Pointwise]:
    pointwise, shape = _pointwise((a, b, c), op, kinds)
    largest = max(filter(None, (a, b, c)), key=lambda tensor: tensor.size, default=None)
    dtype = "bool" if SIGNATURES[pointwise.op].gives == "bool" else pointwise.dtype
    if pointwise.op == "abs":
        dtype = COMPLEX.get(dtype, dtype)
    result = Tensor.dense(shape, dtype, largest.broadcast(shape).order if largest else None)
    return Problem({"a": a, "b": b, "c": c}, {"out": result}, pointwise)


def check_backward(
    a: Tensor | None,
    b: Tensor | None,
    c: Tensor | None,
    dy: Tensor,
    op: object,
    kinds: Sequence[str | None],
) -> Problem[Pointwise]:
    pointwise, shape = _pointwise((a, b, c), op, kinds)
    if SIGNATURES[pointwise.op].gives != "smooth":
        raise ValueError(f"{op} has no gradient")
    if pointwise.complex_numbers:
        raise TypeError(f"{pointwise.complex_numbers[0]} is complex, but must be a real number")
    values = {n: t for n, t in zip(NAMES, (a, b, c)) if t and t.dtype == pointwise.dtype}
    pointwise = replace(pointwise, dtype=float_dtype(**values, dy=dy))
    expect_shape("dy", dy, shape, "like the forward result")
    gradients = [values[n].packed() if n in values else None for n in NAMES]
    return Problem(
        {"a": a, "b": b, "c": c, "dy": dy},
        {
            f"d{n}": g and g.reshaped((1,) * (dy.rank - g.rank) + g.shape)
            for n, g in zip(NAMES, gradients)
        },
        pointwise,
        result_shapes=tuple(g.shape if g else () for g in gradients),
    )
