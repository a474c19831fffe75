"""Pointwise operations. A row holds an expression of a, b and c, then its derivative by each."""

import re

from pycudnn.engines import Plan, Target
from pycudnn.engines.kernel.elementwise import Formula, elementwise_plan
from pycudnn.engines.kernel.reduction import SUM, Reducer, reduction_plan
from pycudnn.engines.kernel.source import Operand, named, number
from pycudnn.engines.steps import in_turn
from pycudnn.ops.pointwise.complex_kernel import complex_plan
from pycudnn.ops.pointwise.problem import NAMES, SIGNATURES, Pointwise
from pycudnn.problems.dtypes import COMPLEX, INTEGERS, accumulator
from pycudnn.problems.numbers import halves
from pycudnn.problems.problem import Problem

_ROWS: dict[str, tuple[str, ...]] = {
    "add": ("a + b", "1", "1"),
    "subtract": ("a - b", "1", "-1"),
    "multiply": ("a * b", "b", "a"),
    "divide": ("a / b", "1 / b", "-a / b / b"),
    "floor_divide": ("floored_quotient(a, b)",),
    "trunc_divide": ("truncated_quotient(a, b)",),
    "mod": ("floored_remainder(a, b)", "1", "-floored_quotient(a, b)"),
    "fmod": ("truncated_remainder(a, b)", "1", "-rint((a - fmod(a, b)) / b)"),
    "pow": (
        "power(a, b)",
        "b == 0 ? 0 : b * power(a, value_t(b) - 1)",
        "a == 0 && b >= 0 ? 0 : power(a, b) * log(a)",
    ),
    "minimum": ("minimum(a, b)", "lead(-a, -b)", "lead(-b, -a)"),
    "maximum": ("maximum(a, b)", "lead(a, b)", "lead(b, a)"),
    "clip": ("clip(a, b, c)", "b <= a && a <= c", "a < b && b <= c", "a > c || b > c"),
    "where": ("a ? b : c", "0", "bool(a)", "!a"),
    "heaviside": ("a == 0 ? b : a != a ? a : value_t(a > 0)",),
    "arctan2": ("atan2(a, b)", "b / hypot(a, b) / hypot(a, b)", "-a / hypot(a, b) / hypot(a, b)"),
    "equal": ("a == b",),
    "not_equal": ("a != b",),
    "less": ("a < b",),
    "less_equal": ("a <= b",),
    "greater": ("a > b",),
    "greater_equal": ("a >= b",),
    "logical_and": ("a && b",),
    "logical_or": ("a || b",),
    "logical_xor": ("!a != !b",),
    "logical_not": ("!a",),
    "isnan": ("a != a",),
    "isinf": ("a == a && a - a != 0",),
    "isfinite": ("a - a == 0",),
    "bitwise_and": ("a & b",),
    "bitwise_or": ("a | b",),
    "bitwise_xor": ("a ^ b",),
    "invert": ("a ^ value_t(-1)",),
    "left_shift": ("shift_left(a, b)",),
    "right_shift": ("shift_right(a, b)",),
    "floor": ("ROUNDED(floor, a)",),
    "ceil": ("ROUNDED(ceil, a)",),
    "trunc": ("ROUNDED(trunc, a)",),
    "round": ("ROUNDED(rint, a)",),
    "sign": ("sign(a)",),
    "abs": ("absolute(a)", "sign(a)"),
    "negative": ("-a", "-1"),
    "conjugate": ("a", "1"),
    "reciprocal": ("reciprocal(a)", "-1 / a / a"),
    "square": ("a * a", "2 * a"),
    "sqrt": ("sqrt(a)", "1 / (2 * sqrt(a))"),
    "rsqrt": ("rsqrt(a)", "value_t(-0.5) * rsqrt(a) / a"),
    "exp": ("exp(a)", "exp(a)"),
    "expm1": ("expm1(a)", "exp(a)"),
    "log": ("log(a)", "1 / a"),
    "log1p": ("log1p(a)", "1 / (1 + a)"),
    "erf": ("erf(a)", "value_t(1.1283791670955126) * exp(-a * a)"),
    "sin": ("sin(a)", "cos(a)"),
    "cos": ("cos(a)", "-sin(a)"),
    "tan": ("tan(a)", "1 + tan(a) * tan(a)"),
    "arcsin": ("asin(a)", "rsqrt((1 - a) * (1 + a))"),
    "arccos": ("acos(a)", "-rsqrt((1 - a) * (1 + a))"),
    "arctan": ("atan(a)", "1 / (1 + a * a)"),
    "sinh": ("sinh(a)", "cosh(a)"),
    "cosh": ("cosh(a)", "sinh(a)"),
    "tanh": ("tanh(a)", "1 / cosh(a) / cosh(a)"),
    "arcsinh": ("asinh(a)", "1 / hypot(a, value_t(1))"),
    "arccosh": ("acosh(a)", "rsqrt(a - 1) * rsqrt(a + 1)"),
    "arctanh": ("atanh(a)", "1 / ((1 - a) * (1 + a))"),
}

_WRAPPING = ("add", "subtract", "multiply", "negative", "square")
"""Integers do these unsigned. C++ assumes that signed ones never overflow, so that x + 1 > x."""


def _numbers(pointwise: Pointwise) -> str:
    """Gives each number its name, as the arrays have theirs."""
    return " ".join(
        f"const auto {n} = {number(n, pointwise.number_dtype)};" for n in pointwise.numbers
    )


def formula(problem: Problem[Pointwise]) -> Formula | None:
    pointwise = problem.params
    if pointwise.dtype in COMPLEX:
        return None
    value, scalars = accumulator(pointwise.dtype), halves(*pointwise.numbers)
    result = _ROWS[pointwise.op][0]
    if pointwise.dtype in INTEGERS and pointwise.op in _WRAPPING:
        result = re.sub(r"\b([ab])\b", r"uint64(\1)", result)
    return Formula(pointwise.op, result, value, _numbers(pointwise), scalars)


def _map(problem: Problem[Pointwise], target: Target, name: str, result: str, output: str) -> Plan:
    pointwise = problem.params
    return elementwise_plan(
        problem,
        target,
        name,
        named(problem, "dy", *NAMES),
        result,
        value=accumulator(pointwise.dtype),
        output=output,
        declarations=_numbers(pointwise),
        scalars=halves(*pointwise.numbers),
    )


def forward(problem: Problem[Pointwise], target: Target) -> Plan:
    real = formula(problem)
    return real.plan(problem, target) if real else complex_plan(problem, target)


def _times_dy(pointwise: Pointwise, slope: str) -> str:
    if pointwise.flat_in_part:
        return f"gated(dy, {slope})"
    product = f"dy * value_t({slope})"
    if not pointwise.steep:
        return product
    names = NAMES[: SIGNATURES[pointwise.op].arity]
    ordinary = " && ".join(f"isfinite(value_t({name})) && {name} != 0" for name in names)
    return f"(dy == 0 && isinf(value_t({slope})) && {ordinary} ? value_t(0) : {product})"


def backward(problem: Problem[Pointwise], target: Target) -> Plan:
    pointwise, plans = problem.params, []
    name, value = f"{pointwise.op}_backward", accumulator(pointwise.dtype)
    for slope, (output, tensor) in zip(_ROWS[pointwise.op][1:], problem.outputs.items()):
        term = _times_dy(pointwise, slope)
        if tensor and tensor.shape == problem["dy"].shape:
            plans.append(_map(problem, target, name, term, output))
        elif tensor:
            reducer = Reducer(
                name,
                value,
                named(problem, "dy", *NAMES),
                [axis for axis, size in enumerate(tensor.shape) if size == 1],
                [Operand("out", tensor, output)],
                scaling=problem.scaling,
                defines=SUM | {"TERM": term, "NAMES": _numbers(pointwise)},
                scalars=halves(*pointwise.numbers),
            )
            plans.append(reduction_plan(reducer, target))
    return in_turn(plans, ", ".join(plan.algorithm for plan in plans))
