"""Which plan runs a problem: a pinned one, a remembered or tuned one, or the first on offer."""

import json
import logging
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from statistics import median
from typing import Any, Literal, NamedTuple

from pycudnn import disk_cache
from pycudnn._ffi.owner import captures, release_queued
from pycudnn.engines import Plan, Refusal, Target
from pycudnn.engines.plan import Route
from pycudnn.errors import CudnnError, NotSupportedError, OutOfMemoryError, is_rejection
from pycudnn.pickling import Pickled
from pycudnn.problems.messages import warn
from pycudnn.problems.problem import Problem
from pycudnn.runner import adapters
from pycudnn.runner.compiling import worth_compiling
from pycudnn.runner.fingerprint import fingerprint
from pycudnn.runner.operation import Operation
from pycudnn.runner.timing import Stopwatch

ChosenBy = Literal["heuristic", "tuning", "disk cache", "pin"]

_FINALISTS = 4
_ROUNDS = 5
_NOISE = 0.02

_log = logging.getLogger("pycudnn")


@dataclass(frozen=True)
class Candidate(Pickled):
    """One way to run a call, as `Cudnn.candidates` lists it and `Cudnn.pin` takes it.

    Attributes:
        engine, algorithm, workspace, fused: as in `PlanInfo`.
        route: the choices that lead to it, such as padded channels.
        seconds: its GPU time, with any copies that it needs.

    >>> y = dnn.matmul(np.ones((4, 8)), np.ones((8, 2)))
    >>> small = [each for each in dnn.candidates() if each.workspace < 2**20]
    """

    engine: str
    algorithm: str
    workspace: int
    fused: bool
    route: Route
    seconds: float
    _problem: str = field(repr=False)


class Chosen(NamedTuple):
    """
    Attributes:
        provisional: the next call should choose again. Either a capture kept this one from being
            tuned, or a library failed, perhaps for a passing cause.
        uncompiled: plans that need a compile were left out, so a capture should choose again.
    """

    engine: str
    plan: Plan
    by: ChosenBy
    provisional: bool = False
    uncompiled: bool = False


def _offered(op: Operation, target: Target) -> list[str]:
    return [name for name in op.engines if name in (*target.queue.device.engines, "composition")]


def _engines(op: Operation, problem: Problem[Any], target: Target) -> list[str]:
    """Those to try, in order."""
    forced = "auto" if op.transfer_to else target.settings.engine
    if forced != "auto":
        return [forced, *op.engines.keys() & {"composition"}]
    preferred = op.prefers(problem, target.settings)
    return sorted(_offered(op, target), key=lambda name: name != preferred)


def first(
    op: Operation,
    problem: Problem[Any],
    target: Target,
    barred: Collection[tuple[str, Route]] = (),
) -> Chosen:
    """The first plan on offer, apart from those whose engine and route are `barred`."""
    if not worth_compiling(op, problem, target):
        with suppress(CudnnError):
            chosen, refused = _search(op, problem, replace(target, compiles=False), barred)
            if not chosen.plan.slow:
                chosen = chosen._replace(uncompiled=not target.settings.deterministic)
                return _after_refusals(op, problem, target, chosen, refused)
    return _after_refusals(op, problem, target, *_search(op, problem, target, barred))


def _search(
    op: Operation, problem: Problem[Any], target: Target, barred: Collection[tuple[str, Route]]
) -> tuple[Chosen, dict[str, Refusal]]:
    """The first plan, and why each engine passed over those before it."""
    device, refused = target.queue.device, dict[str, Refusal]()
    offered = _offered(op, target)
    for name in _engines(op, problem, target):
        if name not in offered:
            refused[name] = Refusal(
                f"it has no {op.name} on {device}, where the engines are {offered}"
            )
            continue
        refusals: list[Refusal] = []
        routes = [route for engine, route in barred if engine == name]
        for each in adapters.each_plan(op.engines[name], problem, target, barred=routes):
            if isinstance(each, Plan):
                refused |= {name: adapters.summary(refusals)} if refusals else {}
                return Chosen(name, each, "heuristic"), refused
            refusals.append(_logged(op, name, each))
        refused[name] = adapters.summary(refusals)
    if failure := adapters.summary(list(refused.values())).failure:
        failure.args = (
            f"{op.name}: cuDNN failed, and no other engine runs this.{_listed(refused)}",
        )
        raise failure
    reasons = {name: refusal.reason for name, refusal in refused.items()}
    raise NotSupportedError(f"{op.name}: no engine runs this.{_listed(refused)}", reasons=reasons)


def _inputs(problem: Problem[Any]) -> str:
    return ", ".join(map(str, problem.inputs.values()))


def _listed(refused: Mapping[str, Refusal]) -> str:
    return "".join(f"\n  {name}: {refusal.reason}" for name, refusal in refused.items())


def _logged(op: Operation, engine: str, refusal: Refusal) -> Refusal:
    if refusal.failure:
        _log.warning(
            "%s: the %s engine failed to build a plan: %s", op.name, engine, refusal.reason
        )
    else:
        _log.debug("%s: the %s engine passed over a plan: %s", op.name, engine, refusal.reason)
    return refusal


def _fails_anew(op: Operation, problem: Problem[Any], target: Target) -> bool:
    """Notes a failure in planning. The first for a problem may be passing, and a second is not."""
    mark = fingerprint(op, problem, target.settings)
    anew = mark not in target.failed
    target.failed.add(mark)
    return anew


def _after_refusals(
    op: Operation,
    problem: Problem[Any],
    target: Target,
    chosen: Chosen,
    refused: Mapping[str, Refusal],
) -> Chosen:
    engine, plan = chosen.engine, chosen.plan
    fall = op.name, engine, plan.algorithm
    if plan.slow and refused and target.settings.engine == "auto" and fall not in target.warned:
        target.warned.add(fall)
        warn(
            f"{op.name} of {_inputs(problem)} falls back to {plan.algorithm!r} "
            f"of the {engine} engine, which is many times slower than usual.{_listed(refused)}"
        )
    failed = any(refusal.failure for refusal in refused.values())
    passing = failed and (plan.slow or _fails_anew(op, problem, target))
    uncompiled = chosen.uncompiled or plan.uncompiled
    return chosen._replace(provisional=passing or plan.provisional, uncompiled=uncompiled)


def tuned_engines(op: Operation, problem: Problem[Any], target: Target) -> list[str]:
    usable = [name for name in _engines(op, problem, target) if name in target.queue.device.engines]
    return (
        []
        if adapters.is_empty(problem)
        else [name for name in usable if name in op.tuned and op.worth_timing(problem, name)]
    )


def follow(
    op: Operation, problem: Problem[Any], target: Target, engine: str, route: Route, by: ChosenBy
) -> Chosen | None:
    """Builds one plan anew, with every check that a search makes."""
    if engine not in tuned_engines(op, problem, target):
        return None
    for each in adapters.each_plan(op.engines[engine], problem, target, route):
        if isinstance(each, Plan):
            return Chosen(engine, each, by)
        _logged(op, engine, each)
    return None


def _timers(
    op: Operation, problem: Problem[Any], target: Target
) -> list[tuple[Chosen, Callable[[], float]]]:
    """Every plan that runs, with the heuristic's first."""
    found, failed = [], False
    for name in tuned_engines(op, problem, target):
        for each in adapters.each_plan(op.engines[name], problem, target):
            if isinstance(each, Plan):
                found.append((name, each))
            elif _logged(op, name, each).failure:
                failed = True
    if not found:
        return []
    _log.info(
        "%s: timing %d plans for %s",
        op.name,
        len(found),
        _inputs(problem),
    )
    provisional = failed and _fails_anew(op, problem, target)
    stopwatch, timers = Stopwatch(problem, max(plan.scratch for _, plan in found), target), []
    for name, plan in found:
        try:
            timers.append((Chosen(name, plan, "tuning", provisional), stopwatch.timer(plan)))
        except CudnnError as error:
            level = logging.DEBUG if is_rejection(error) else logging.WARNING
            _log.log(level, "%s: %s failed at launch: %s", op.name, plan.algorithm, error)
    return timers


def candidates(op: Operation, problem: Problem[Any], target: Target) -> list[Candidate]:
    mark = fingerprint(op, problem, target.settings)
    found = [
        Candidate(
            engine, p.algorithm, p.workspace, p.fused, p.route, median(t() for _ in range(3)), mark
        )
        for (engine, p, *_), t in _timers(op, problem, target)
    ]
    release_queued()
    return sorted(found, key=lambda candidate: candidate.seconds)


def winner(times: list[list[float]]) -> int:
    """The place of the fastest, if it clearly beats the first. Otherwise 0."""
    best = min(range(len(times)), key=lambda place: median(times[place]))
    ahead = median(times[best]) < (1 - _NOISE) * median(times[0])
    return best if ahead and median(times[best]) < min(times[0]) else 0


def _tune(op: Operation, problem: Problem[Any], target: Target) -> Chosen | None:
    timers = _timers(op, problem, target)
    if not timers:
        return None
    finalists = timers[:1] + sorted(timers[1:], key=lambda pair: pair[1]())[:_FINALISTS]
    rounds = [[timer() for _, timer in finalists] for _ in range(_ROUNDS)]
    times = [list(each) for each in zip(*rounds)]
    place = winner(times)
    chosen, taken, usual = finalists[place][0], median(times[place]), median(times[0])
    message = "%s: chose %s, %s: %.1f µs, against %.1f for the first choice"
    _log.info(message, op.name, chosen.engine, chosen.plan.algorithm, taken * 1e6, usual * 1e6)
    return chosen


def _remembered(op: Operation, problem: Problem[Any], target: Target, key: object) -> Chosen | None:
    with suppress(ValueError):
        match json.loads(disk_cache.read("tuning", key) or "null"):
            case {"engine": str(engine), "route": [*route]}:
                return follow(op, problem, target, engine, tuple(route), "disk cache")
    return None


def choose(op: Operation, problem: Problem[Any], target: Target) -> Chosen:
    if adapters.is_empty(problem) and not op.traced:
        return Chosen(
            adapters.copy_engine(target), adapters.plan_empty(problem, target), "heuristic"
        )
    if not (target.settings.autotune or target.pins) or not tuned_engines(op, problem, target):
        return first(op, problem, target)
    mark, chosen = fingerprint(op, problem, target.settings), None
    if mark in target.pins:
        chosen = follow(op, problem, target, *target.pins[mark], "pin")
    if chosen is None and target.settings.autotune:
        key = target.platform, mark
        chosen = _remembered(op, problem, target, key)
        if chosen is None and captures:  # Timing waits for the GPU, which a capture forbids.
            return first(op, problem, target)._replace(provisional=True)
        if chosen is None:
            try:
                chosen = _tune(op, problem, target)
            except OutOfMemoryError as error:
                _log.warning("%s: not tuned, for lack of scratch memory: %s", op.name, error)
            release_queued()
            if chosen and not chosen.provisional:
                record = {"engine": chosen.engine, "route": chosen.plan.route}
                disk_cache.write("tuning", key, json.dumps(record).encode())
    return chosen or first(op, problem, target)
