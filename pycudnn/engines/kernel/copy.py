"""Copies, casts and fills."""

from math import isnan

from pycudnn._ffi import lib
from pycudnn._ffi.status import call_cuda
from pycudnn.engines import Plan, Target
from pycudnn.engines.kernel.elementwise import Formula
from pycudnn.engines.plan import Offset, calling, renamed
from pycudnn.engines.steps import in_turn
from pycudnn.problems.copy import Copy, copy_problem, is_verbatim
from pycudnn.problems.dtypes import COMPLEX, accumulator
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import Tensor


def formula(problem: Problem[Copy]) -> Formula:
    single = all(accumulator(tensor.dtype) == "float32" for tensor in problem.tensors.values())
    value, fill = "float32" if single else "float64", problem.params.fill
    filled = "fill", f"value_t({'NAN' if isnan(fill) else fill})"
    name, result = ("copy", "x") if problem.inputs["x"] else filled
    if not problem.scales:
        return Formula(name, result, value)
    factors = "value_t(call.factor)", *(name for name, scale in problem.scales.items() if scale)
    return Formula("scale", f"value_t({result}) * ({' * '.join(factors)})", scalars=["factor"])


def plan(problem: Problem[Copy], target: Target) -> Plan:
    x, out, fill = problem.inputs["x"], problem.output, problem.params.fill
    queue, nbytes = target.gpu_queue.native, out.nbytes

    # The driver does these two with nothing to compile, but cannot read a plan's verdict.
    def copy_bytes(to: int, source: int) -> None:
        if to != source:
            call_cuda(lib.cuMemcpyDtoDAsync_v2, to, source, nbytes, queue.stream)

    def zero_bytes(to: int) -> None:
        call_cuda(lib.cuMemsetD8Async, to, 0, nbytes, queue.stream)

    if is_verbatim(problem) and not target.conditional:
        return Plan(calling(copy_bytes, "out", "x"), "memcpy")
    if not x and fill == 0 and out.is_dense and problem.is_plain and not target.conditional:
        return Plan(calling(zero_bytes, "out"), "memset")
    if out.dtype in COMPLEX:
        real = x and x.dtype not in COMPLEX
        return _to_complex(problem, target) if real else plan(problem.in_pairs(), target)
    return formula(problem).plan(problem, target)


def _to_complex(problem: Problem[Copy], target: Target) -> Plan:
    """A real x goes to the real parts, and zeros go to the imaginary ones."""
    (real, _), (imaginary, offset) = problem.output.part(False), problem.output.part(True)
    first = plan(problem.with_tensors({"out": real}), target)
    second = plan(problem.with_tensors({"x": None, "out": imaginary}), target)
    return in_turn([first, renamed(second, out=Offset("out", offset))], first.algorithm)


def fill_plan(target: Target, name: str, tensor: Tensor, value: float) -> Plan:
    """Fills the operand of this name with a constant."""
    return renamed(plan(copy_problem(None, tensor, value), target), out=name)
