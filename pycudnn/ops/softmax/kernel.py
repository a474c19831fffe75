"""Softmax, log-softmax and their gradients."""

from functools import partial
from pathlib import Path

from pycudnn.engines import Plan, Target
from pycudnn.engines.kernel.conditional import only_if
from pycudnn.engines.kernel.reduction import SUM
from pycudnn.engines.kernel.source import FRAME, named
from pycudnn.ops.reduction.kernel import applying, repair_rows
from pycudnn.ops.softmax.problem import Softmax
from pycudnn.problems.dtypes import HALVES
from pycudnn.problems.problem import Problem


def forward(problem: Problem[Softmax], target: Target) -> Plan:
    # The quick exponential is off by far less than a half type can show.
    exp = "__expf" if problem.output.dtype in HALVES else "exp"
    defines, template = (
        {"LOG": int(problem.params.log), "EXP": exp},
        Path(__file__).parent / "softmax.cu",
    )
    return applying(problem, target, "softmax", template, problem.params.axes, defines)


def repair(problem: Problem[Softmax], target: Target) -> Plan:
    """A row of -inf has no softmax, and cuDNN 9.19 gives it one. For the logarithm it adds the
    row's maximum to the log of the sum, where a large one rounds off that log's digits.
    """
    if problem.params.log:
        return only_if(partial(forward, problem), target, named(problem, "x"), "fabs(x) > 16")
    return repair_rows(problem, target, problem.params.axes, bound="-INFINITY", result="NAN")


def backward(problem: Problem[Softmax], target: Target) -> Plan:
    defines = SUM | {"TERM": "y * dy", "APPLIED": "y * (dy - total)"}
    if problem.params.log:
        defines = SUM | {"TERM": "dy", "APPLIED": "dy - exp(y) * total"}
    return applying(
        problem, target, "softmax_backward", FRAME / "fold.cu", problem.params.axes, defines
    )
