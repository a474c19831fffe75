"""Pointwise operations on complex numbers, as real expressions of their parts."""

from dataclasses import replace

from pycudnn.engines import Plan, Target
from pycudnn.engines.kernel.elementwise import elementwise_plan
from pycudnn.engines.kernel.source import Operand, index_along, number
from pycudnn.engines.plan import Offset, renamed
from pycudnn.ops.pointwise.problem import NAMES, Pointwise
from pycudnn.problems.dtypes import COMPLEX
from pycudnn.problems.numbers import halves
from pycudnn.problems.problem import Problem

# The real part of a result, and then its imaginary part if it has one.
_ROWS = {
    "add": ("a_re + b_re", "a_im + b_im"),
    "subtract": ("a_re - b_re", "a_im - b_im"),
    "multiply": ("a_re * b_re - a_im * b_im", "a_re * b_im + a_im * b_re"),
    "divide": (
        "(level ? a_re + a_im * ratio : a_re * ratio + a_im) / divisor",
        "(level ? a_im - a_re * ratio : a_im * ratio - a_re) / divisor",
    ),
    "negative": ("-a_re", "-a_im"),
    "conjugate": ("a_re", "-a_im"),
    "abs": ("hypot(a_re, a_im)",),
}
# Smith's division, which NumPy uses too, squares nothing and so does not overflow early.
_DIVISION = (
    "const bool level = absolute(b_re) >= absolute(b_im); "
    "const value_t ratio = !level ? b_re / b_im : b_im == 0 ? value_t(0) : b_im / b_re; "
    "const value_t divisor = level ? b_re + b_im * ratio : b_im + b_re * ratio;"
)


def _number(pointwise: Pointwise, name: str) -> str:
    high, low = (f"call.{half}" for half in halves(name))
    real, imaginary = (
        (low, high)
        if name in pointwise.complex_numbers
        else (number(name, COMPLEX[pointwise.dtype]), "0")
    )
    return f"const value_t {name}_re = {real}, {name}_im = {imaginary};"


def complex_plan(problem: Problem[Pointwise], target: Target) -> Plan:
    """A complex element is aligned to its size, so both its parts are in one thread's pack. That
    thread reads before it writes, which lets the result be an operand.
    """
    pointwise, out = problem.params, problem.output
    row, is_pair = _ROWS[pointwise.op], out.dtype in COMPLEX
    inputs, starts = [], {}
    for name in (each for each in NAMES if each in problem.tensors):
        for imaginary, label in (False, f"{name}_re"), (True, f"{name}_im"):
            part, offset = problem[name].part(imaginary)
            if is_pair:
                part = replace(part, shape=(*part.shape, 1), strides=(*part.strides, 0))
            inputs.append(Operand(label, part))
            starts[label] = Offset(name, offset)
    if is_pair:
        problem = problem.with_tensors({"out": out.pairs()})
        inputs.append(index_along("imaginary", out.rank, problem.output.shape))
    declarations = [_number(pointwise, name) for name in pointwise.numbers]
    plan = elementwise_plan(
        problem,
        target,
        f"complex_{pointwise.op}",
        inputs,
        "imaginary ? {1} : {0}".format(*row) if is_pair else row[0],
        declarations=" ".join(declarations + [_DIVISION] * (pointwise.op == "divide")),
        scalars=halves(*pointwise.numbers),
    )
    return renamed(plan, **starts)
