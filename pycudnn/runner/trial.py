"""Finds out, by trying, whether a library's kernel keeps NaN and infinity.

Its notes do not tell. In 9.19 a fused TF32 ReLU loses NaN, and a float16 kernel for images of few
channels turns -inf into 0. A term that a kernel leaves out of its sum shows in the same way, and so
does a slope or a ceiling that it leaves out of its ReLU.
"""

import logging
from collections.abc import Callable, Mapping
from math import inf, isfinite, isnan, nan
from typing import Any, NamedTuple

import numpy as np

from pycudnn._ffi.owner import release_queued
from pycudnn.engines import Answer, Engine, Plan, Refusal, Target
from pycudnn.engines.answers import changing_plans
from pycudnn.engines.reference.formulas import ACTIVATIONS
from pycudnn.errors import OutOfMemoryError
from pycudnn.problems.dtypes import INTEGERS
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import Shape
from pycudnn.runner.trial_operands import TrialOperands

_log = logging.getLogger("pycudnn")

Lost = Mapping[float, float]
"""The values that a kernel loses, each with what it gives instead."""

_verdicts: dict[tuple[object, ...], Lost] = {}
"""For each kernel. The libraries have only so many."""


class _Inconclusive(Exception):
    pass


class Probe(NamedTuple):
    """Where a trial puts its values.

    Attributes:
        element: the one element of the operand that gets them. By default all do.
        per_kernel: the plan's `kernel` or `algorithm` tells which kernel runs, and the shapes do
            not matter. One trial then serves every problem.
    """

    operand: str
    element: Shape | None = None
    per_kernel: bool = False


def on_trial(
    engine: Engine,
    probe_for: Callable[[Problem[Any], Plan], Probe | None],
    mend: Callable[[Problem[Any], Target, Plan, Lost], Plan | None] = lambda *_: None,
) -> Engine:
    """The engine, less its plans that lose a value, unless `mend` can make one safe.

    A plan with no probe is trusted.
    """

    def plan(problem: Problem[Any], target: Target) -> Answer:
        def tried(found: Plan) -> Answer:
            if found.needs_repair or target.profile or not (probe := probe_for(problem, found)):
                return found
            if problem[probe.operand].dtype in INTEGERS:
                # Only an addend or a scale can then bring such a value in.
                floats = [n for n in (*problem.addends, *problem.scales) if n in problem.tensors]
                if not (floats and problem.activation):
                    return found
                probe = Probe(floats[0], per_kernel=probe.per_kernel)
            out, mode = problem.output, problem.activation and problem.activation[0]
            dtypes = tuple((name, tensor.dtype) for name, tensor in problem.tensors.items())
            kernel = target.gpu_queue.gpu.architecture, found.kernel or found.algorithm
            tests = len(_survivors(problem, probe.operand)), _ceiling(problem) < inf
            key, verdicts = (
                (kernel, dtypes, mode, tests, out.rank, out.layout),
                _verdicts if probe.per_kernel else {},
            )
            if key not in verdicts:
                try:
                    verdicts[key] = _lost_values(found, problem, probe, target)
                except (_Inconclusive, OutOfMemoryError) as reason:
                    _log.info("%s was not tried on NaN and infinity: %s", found.algorithm, reason)
                release_queued()
            if not (lost := verdicts.get(key)):
                return found
            what = "its ceiling" if inf in lost and _ceiling(problem) < inf else next(iter(lost))
            return mend(problem, target, found, lost) or Refusal(f"a kernel loses {what}")

        return changing_plans(engine(problem, target), tried)

    return plan


def _survivors(problem: Problem[Any], operand: str) -> list[float]:
    """The operand's values that are not finite, and that the problem's activation leaves so."""
    if problem[operand].dtype == "float8_e4m3fn":
        return [nan]
    if not problem.activation:
        return [nan, -inf, inf]
    mode, coef = problem.activation
    with np.errstate(all="ignore"):
        ends = ACTIVATIONS[mode][0](np.array([-inf, inf]), coef)
    return [nan, *(value for value, end in zip((-inf, inf), ends) if np.isinf(end))]


def _ceiling(problem: Problem[Any]) -> float:
    """What no result may pass, with room for its rounding."""
    mode, coef = problem.activation or ("", inf)
    shows = mode == "clipped_relu" and (problem.output.dtype != "float16" or coef < 65504)
    return 1.01 * coef if shows else inf


def _lost_values(plan: Plan, problem: Problem[Any], probe: Probe, target: Target) -> Lost:
    operands = TrialOperands(problem, plan.scratch, target)
    launch = operands.launcher(plan)

    def result(value: float, stream: int) -> float:
        """The middle of the output is where padding is least likely to hide the data."""
        operands.fill_all(stream)
        operands.fill(probe.operand, value, stream, probe.element)
        launch()
        return operands.middle(problem.output_name, stream)

    def trial(stream: int) -> Lost:
        # A long half sum overflows, so infinity does not show that a NaN was in it.
        lost = {
            value: got
            for value in _survivors(problem, probe.operand)
            if isfinite(got := result(value, stream)) or (isnan(value) and not isnan(got))
        }
        if lost and not probe.element and result(4.0, stream) == result(-4.0, stream):
            raise _Inconclusive("the middle of its result reads only padding")
        if (ceiling := _ceiling(problem)) < inf and (got := result(inf, stream)) > ceiling:
            lost[inf] = got
        return lost

    return target.gpu_queue.run_aside(trial)
