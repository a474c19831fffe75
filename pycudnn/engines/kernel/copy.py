"""Copies, casts and fills."""

from collections.abc import Sequence
from math import isnan

from pycudnn._ffi import lib
from pycudnn._ffi.status import call_cuda
from pycudnn.engines import Target
from pycudnn.engines.kernel.elementwise import problem_plan
from pycudnn.engines.kernel.source import Operand
from pycudnn.problems.copy import Copy, is_verbatim
from pycudnn.problems.dtypes import HALVES
from pycudnn.problems.plan import Plan, Problem


def plan(problem: Problem[Copy], target: Target) -> Plan:
    x, y, fill = problem.inputs[0], problem.output, problem.params.fill
    queue, slot, nbytes = target.gpu_queue.native, problem.output_slots[0], y.nbytes

    # The driver does these two with nothing to compile.
    def copy_bytes(pointers: list[int], scalars: Sequence[float]) -> None:
        if pointers[slot] != pointers[0]:
            call_cuda(lib.cuMemcpyDtoDAsync_v2, pointers[slot], pointers[0], nbytes, queue.stream)

    def zero_bytes(pointers: list[int], scalars: Sequence[float]) -> None:
        call_cuda(lib.cuMemsetD8Async, pointers[slot], 0, nbytes, queue.stream)

    if is_verbatim(problem):
        return Plan(copy_bytes, "memcpy")
    if x is None and fill == 0 and y.is_dense and problem == problem.plain():
        return Plan(zero_bytes, "memset")
    single = all(t.dtype in (*HALVES, "float32") for t in problem.tensors if t)
    value = "float32" if single else "float64"
    if x is None:
        return problem_plan(
            problem, target, [], f"value_t({'NAN' if isnan(fill) else fill})", value
        )
    return problem_plan(problem, target, [Operand("x", 0, x)], "x", value)
