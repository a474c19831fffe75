"""Which form of cuDNN's fused attention runs a call.

A plan holds its sizes, and takes 50 ms or more to build. Where a call is not worth that, it gets a
ragged plan. That is built for a capacity, and reads each sample's length and start from the device,
so it serves every smaller batch and length.
"""

from dataclasses import replace
from functools import partial

from pycudnn.engines import Answer, Choice, Choices, Refusal, Rewrite, Target
from pycudnn.engines.steps import in_turn
from pycudnn.ops.attention import fused, pieces, support
from pycudnn.ops.attention.problem import Attention, Cut, backward_of, is_backward
from pycudnn.ops.dropout.kernel import plan_key
from pycudnn.problems.problem import Problem


def _plan_cut(problem: Problem[Attention], target: Target, cut: Cut) -> Answer:
    engine = partial(fused.plan, ragged=cut.ragged)
    found = pieces.plan(engine, problem, target, cut)
    if isinstance(found, Refusal):
        return found
    if problem.params.dropout and not is_backward(problem):
        # No other engine could draw this mask again, so the backward pass must plan too.
        later = backward_of(problem)
        trial = support.refusal(later, target) or pieces.plan(engine, later, target, cut)
        if isinstance(trial, Refusal):
            return replace(trial, reason=f"for its backward pass, {trial.reason}")
        found = in_turn([plan_key(problem, target), found], found.algorithm)
    return replace(found, fused=True, route=())


def plan(problem: Problem[Attention], target: Target) -> Answer:
    """The plan's route is its cut, which a backward pass with dropout must repeat."""
    if refusal := support.refusal(problem, target):
        return refusal
    if not problem.is_plain:
        return Rewrite(problem.plain())
    ragged = not target.compiles and support.has_ragged_plans(problem, target)
    cut = problem.params.cut or pieces.choose(problem, target, ragged=ragged)
    if isinstance(cut, Refusal):
        return cut
    return Choices([Choice(str(cut), partial(_plan_cut, problem, target, cut))])
