"""Gives a cached call another plan, when its own has failed or has no room for its workspace."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from pycudnn.engines import Target
from pycudnn.errors import CudnnError, Error, is_rejection
from pycudnn.runner import choosing
from pycudnn.runner.prepare import Call

_log = logging.getLogger("pycudnn")


def _use_next(call: Call, target: Target, cause: str) -> bool:
    try:
        chosen = choosing.first(call.op, call.problem, target, call.barred)
    except CudnnError:
        return False
    old, new = call.chosen.plan.algorithm, chosen.plan.algorithm
    _log.warning("%s: %s takes the place of %s, which %s", call.op.name, new, old, cause)
    call.use(chosen)
    return True


def use_less_workspace(call: Call, target: Target) -> bool:
    """Whether the call now has a plan that needs at most half the workspace."""
    needed = call.chosen.plan.workspace
    frugal = replace(target, settings=replace(target.settings, workspace_limit=needed // 2))
    return needed > 0 and _use_next(call, frugal, f"has no room for its {needed:,} bytes")


def replace_failed(call: Call, target: Target, error: Error) -> bool:
    """Whether the call now has another plan. With none left it keeps this one, to try it again."""
    call.barred += ((call.chosen.engine, call.chosen.plan.route),)
    if _use_next(call, target, f"failed at launch: {error}"):
        return True
    call.barred = ()
    return False


def operands_are_intact(call: Call, error: Error, pointers: Sequence[int], beta: float) -> bool:
    """Whether all that the call reads is sure to be as it was before its plan failed."""
    if call.chosen.plan.steps == 1 and is_rejection(error):
        return True
    in_place = any(low < pointers[j] - pointers[i] < high for i, j, low, high in call.hazards)
    return not (beta or in_place or any(call.problem.updated))
