"""Softmax, log-softmax and their gradients."""

from pycudnn.engines import Target
from pycudnn.engines.kernel.reduction import repair_rows
from pycudnn.engines.kernel.source import named_inputs
from pycudnn.engines.kernel.sweep import SUM, applying
from pycudnn.problems.dtypes import HALVES
from pycudnn.problems.plan import Plan, Problem
from pycudnn.problems.softmax import Softmax


def forward(problem: Problem[Softmax], target: Target) -> Plan:
    # The quick exponential is off by far less than a half type can show.
    exp = "__expf" if problem.output.dtype in HALVES else "exp"
    defines = {"LOG": int(problem.params.log), "EXP": exp}
    inputs = named_inputs(problem, "x")
    return applying(problem, target, "softmax.cu", inputs, problem.params.axes, defines)


def repair(problem: Problem[Softmax], target: Target) -> Plan:
    """A row of -inf has no softmax, and cuDNN 9.19 gives it one."""
    return repair_rows(problem, target, problem.params.axes, BOUND="-INFINITY", RESULT="NAN")


def backward(problem: Problem[Softmax], target: Target) -> Plan:
    defines = SUM | {"TERM": "y * dy", "APPLIED": "y * (dy - total)"}
    if problem.params.log:
        defines = SUM | {"TERM": "dy", "APPLIED": "dy - exp(y) * total"}
    inputs = named_inputs(problem, "y", "dy")
    return applying(problem, target, "fold.cu", inputs, problem.params.axes, defines)
