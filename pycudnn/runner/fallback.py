"""Gives a cached call another plan, when its own has failed or has no room for its workspace."""

import logging
from collections.abc import Callable
from dataclasses import replace

from pycudnn._ffi.owner import captures
from pycudnn.device.pool import Block
from pycudnn.engines import Target
from pycudnn.errors import CudaError, CudnnError, Error, OutOfMemoryError, is_rejection
from pycudnn.runner import choosing
from pycudnn.runner.prepare import Call
from pycudnn.runner.session import Session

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


def scratch_for(call: Call, target: Target, allocate: Callable[[int], Block]) -> Block | None:
    """The call's scratch memory. While there is no room, it gets a plan with half the workspace."""
    while call.scratch:
        try:
            return allocate(call.scratch)
        except OutOfMemoryError:
            needed = call.chosen.plan.workspace
            frugal = replace(target, settings=replace(target.settings, workspace_limit=needed // 2))
            if not (needed and _use_next(call, frugal, f"has no room for its {needed:,} bytes")):
                raise
    return None


def replace_failed(call: Call, target: Target, error: Error) -> bool:
    """Whether the call now has another plan. With none left it keeps this one, to try it again."""
    call.barred += ((call.chosen.engine, call.chosen.plan.route),)
    if _use_next(call, target, f"failed at launch: {error}"):
        return True
    call.barred = ()
    return False


def relaunch(
    call: Call, session: Session, error: Error, pointers: list[int], scalars: tuple[float, ...]
) -> None:
    """Runs a call whose launch has raised `error` on its next plans, or raises that."""
    in_place = any(low < pointers[j] - pointers[i] < high for i, j, low, high in call.hazards)
    reads_what_it_writes = scalars[1] or in_place or any(call.problem.updated.values())
    latest, made_room = error, False
    while session.queue.is_sound():
        wrote_nothing = call.chosen.plan.steps == 1 and is_rejection(latest)
        if isinstance(latest, OutOfMemoryError):  # cuDNN loads a kernel at its first launch.
            if made_room or captures:
                break
            made_room = True
            session.make_room()
        elif not replace_failed(call, session.target, latest):
            break
        if reads_what_it_writes and not wrote_nothing:
            break
        scratch = scratch_for(call, session.target, session.scratch)
        pointers[-1] = scratch.address if scratch else 0
        try:
            return call.launch(pointers, scalars)
        except (CudnnError, CudaError) as another:
            latest = another
    raise error
