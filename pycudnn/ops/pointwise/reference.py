"""Pointwise operations. A row holds an operation, and then its derivative by each operand."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pycudnn.engines.reference.arrays import element, engine, total
from pycudnn.engines.reference.formulas import Formula, erf, gated
from pycudnn.ops.pointwise.problem import NAMES, SIGNATURES, Pointwise
from pycudnn.problems.problem import Problem


def _power(a: Any, b: Any) -> Any:
    if a.dtype.kind == "f":
        odd = b.dtype.kind != "f" and b % 2 == 1  # A float cannot tell that of a large integer.
        return np.where(odd, np.copysign(a**b, a), a**b)
    # NumPy refuses a negative power of an integer, which a GPU cannot do element by element.
    return np.where(b >= 0, a ** np.maximum(b, 0), np.where(abs(a) == 1, a ** (b % 2), 0))


def _trunc_divide(a: Any, b: Any) -> Any:
    return np.trunc(a / b) if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b


def _rounding(function: Formula) -> Formula:
    return lambda a: function(a) if a.dtype.kind == "f" else a


def _lead(a: Any, b: Any) -> Any:
    """1 where a is the greater or NaN, and a half where they tie."""
    return np.where(a == b, 0.5, (a > b) | np.isnan(a))


_ROWS: dict[str, tuple[Formula, ...]] = {
    "add": (np.add, lambda a, b: 1, lambda a, b: 1),
    "subtract": (np.subtract, lambda a, b: 1, lambda a, b: -1),
    "multiply": (np.multiply, lambda a, b: b, lambda a, b: a),
    "divide": (np.divide, lambda a, b: 1 / b, lambda a, b: -a / b / b),
    "trunc_divide": (_trunc_divide,),
    "mod": (np.mod, lambda a, b: 1, lambda a, b: -(a // b)),
    "fmod": (np.fmod, lambda a, b: 1, lambda a, b: -np.rint((a - np.fmod(a, b)) / b)),
    "pow": (
        _power,
        lambda a, b: np.where(b == 0, 0, b * a ** (b - 1.0)),
        lambda a, b: np.where((a == 0) & (b >= 0), 0, a**b * np.log(a)),
    ),
    "minimum": (np.minimum, lambda a, b: _lead(-a, -b), lambda a, b: _lead(-b, -a)),
    "maximum": (np.maximum, _lead, lambda a, b: _lead(b, a)),
    "clip": (
        lambda a, b, c: np.minimum(np.maximum(a, b), c),
        lambda a, b, c: (b <= a) & (a <= c),
        lambda a, b, c: (a < b) & (b <= c),
        lambda a, b, c: (a > c) | (b > c),
    ),
    "where": (np.where, lambda a, b, c: 0, lambda a, b, c: a, lambda a, b, c: ~a),
    "arctan2": (
        np.arctan2,
        lambda a, b: b / np.hypot(a, b) / np.hypot(a, b),
        lambda a, b: -a / np.hypot(a, b) / np.hypot(a, b),
    ),
    "floor": (_rounding(np.floor),),
    "ceil": (_rounding(np.ceil),),
    "trunc": (_rounding(np.trunc),),
    "round": (_rounding(np.rint),),
    "abs": (np.abs, np.sign),
    "negative": (np.negative, lambda a: -1),
    "conjugate": (np.conjugate, lambda a: 1),
    "reciprocal": (
        lambda a: 1 / a if a.dtype.kind == "f" else a * (abs(a) == 1),
        lambda a: -1 / a / a,
    ),
    "square": (np.square, lambda a: 2 * a),
    "sqrt": (np.sqrt, lambda a: 0.5 / np.sqrt(a)),
    "rsqrt": (lambda a: 1 / np.sqrt(a), lambda a: -0.5 / np.sqrt(a) / a),
    "exp": (np.exp, np.exp),
    "expm1": (np.expm1, np.exp),
    "log": (np.log, lambda a: 1 / a),
    "log1p": (np.log1p, lambda a: 1 / (1 + a)),
    "erf": (erf, lambda a: 2 / np.sqrt(np.pi) * np.exp(-a * a)),
    "sin": (np.sin, np.cos),
    "cos": (np.cos, lambda a: -np.sin(a)),
    "tan": (np.tan, lambda a: 1 + np.tan(a) ** 2),
    "arcsin": (np.arcsin, lambda a: 1 / np.sqrt((1 - a) * (1 + a))),
    "arccos": (np.arccos, lambda a: -1 / np.sqrt((1 - a) * (1 + a))),
    "arctan": (np.arctan, lambda a: 1 / (1 + a * a)),
    "sinh": (np.sinh, np.cosh),
    "cosh": (np.cosh, np.sinh),
    "tanh": (np.tanh, lambda a: 1 / np.cosh(a) ** 2),
    "arcsinh": (np.arcsinh, lambda a: 1 / np.hypot(a, 1)),
    "arccosh": (np.arccosh, lambda a: 1 / np.sqrt(a - 1) / np.sqrt(a + 1)),
    "arctanh": (np.arctanh, lambda a: 1 / ((1 - a) * (1 + a))),
}
"""An operation with no row is NumPy's function of the same name, and has no gradient."""


def _operands(pointwise: Pointwise, given: Mapping[str, Any]) -> list[Any]:
    """The arrays, with each number in its place, rounded as the GPU rounds it."""
    operands = {name: given[name] for name in NAMES[: SIGNATURES[pointwise.op].arity]}
    for name in pointwise.numbers:
        dtype = "bool" if (pointwise.op, name) == ("where", "a") else pointwise.number_dtype
        operands[name] = element(dtype, given, name, name in pointwise.complex_numbers)
    return list(operands.values())


@engine
def forward(problem: Problem[Pointwise], **given: Any) -> Any:
    op = problem.params.op
    function = _ROWS[op][0] if op in _ROWS else getattr(np, op)
    return np.asarray(function(*_operands(problem.params, given)))


@engine
def backward(problem: Problem[Pointwise], **given: Any) -> list[Any]:
    dy, operands, gradients = given["dy"], _operands(problem.params, given), []

    def times_dy(slope: Any) -> Any:
        if problem.params.flat_in_part:
            return gated(dy, slope)
        overflowed = problem.params.steep & np.isinf(slope)
        for operand in operands:
            overflowed = overflowed & np.isfinite(operand) & (operand != 0)
        return np.where(overflowed & (dy == 0), 0.0, dy * slope)

    for slope, output in zip(_ROWS[problem.params.op][1:], problem.outputs.values()):
        spread = tuple(a for a, size in enumerate(output.shape) if size == 1) if output else ()
        gradients.append(output and total(times_dy(slope(*operands)), spread))
    return gradients
