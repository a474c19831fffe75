"""Carries out what engines ask for: packing, casting, padding, scaling and splitting."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from pycudnn.engines import Engine, Target
from pycudnn.engines.kernel import copy as kernel_copy
from pycudnn.engines.reference import copy as reference_copy
from pycudnn.errors import CudnnError
from pycudnn.problems.copy import Copy
from pycudnn.problems.plan import (
    UNSCALED,
    Answer,
    Choices,
    Plan,
    Problem,
    Refusal,
    Rewrite,
    Route,
    Split,
    changing_plans,
)
from pycudnn.problems.sequence import Place, Steps, in_turn
from pycudnn.problems.tensor import Tensor

COPY_ENGINES: dict[str, Engine] = {"kernel": kernel_copy.plan, "reference": reference_copy.plan}

_UNUSED = Place(0)


def copy_engine(target: Target) -> str:
    return next(name for name in COPY_ENGINES if name in target.queue.device.engines)


def each_plan(
    engine: Engine,
    problem: Problem[Any],
    target: Target,
    route: Route | None = None,
    barred: Collection[Route] = (),
) -> Iterator[Plan | Refusal]:
    """Meets an engine's requests, and gives its plans and refusals as they are asked for.

    With a route, it builds only the plan that this leads to, if it still leads to one. The plans
    at the end of the `barred` routes are passed over.
    """

    def follow(
        ask: Callable[[], Answer], route: Route | None, barred: Collection[Route]
    ) -> Iterator[Plan | Refusal]:
        try:
            answer = Refusal("a plan failed at launch") if () in barred else ask()
        except CudnnError as error:
            answer = Refusal.of(error)
        if isinstance(answer, Rewrite):
            if answer.problem.outputs != problem.outputs:
                answer = replace(answer, problem=answer.problem.plain())
            for inner in each_plan(engine, answer.problem, target, route, barred):
                yield _around(inner, problem, answer, target) if isinstance(inner, Plan) else inner
        elif isinstance(answer, Choices):
            yield from choose(answer, route, barred)
        else:
            yield (
                _in_pieces(engine, problem, answer, target) if isinstance(answer, Split) else answer
            )

    def choose(
        choices: Choices, route: Route | None, barred: Collection[Route]
    ) -> Iterator[Plan | Refusal]:
        found = 0
        for name, ask, spare in choices.options:
            if (spare and found) if route is None else route[:1] != (name,):
                continue
            beyond = [each[1:] for each in barred if each[0] == name]
            for each in follow(ask, route and route[1:], beyond):
                found += isinstance(each, Plan)
                yield replace(each, route=(name, *each.route)) if isinstance(each, Plan) else each
            if route or found >= choices.most:
                return

    return follow(partial(engine, problem, target), route, barred)


def summary(refusals: Sequence[Refusal]) -> Refusal:
    """One refusal that gives the reasons of all, and the first failure among them."""
    reasons = Counter(refusal.reason for refusal in refusals)
    listed = (reason + f" ({count} times)" * (count > 1) for reason, count in reasons.items())
    failure = next((refusal.failure for refusal in refusals if refusal.failure), None)
    return Refusal("; ".join(listed) or "cuDNN offers nothing for it", failure)


def _first_plan(engine: Engine, problem: Problem[Any], target: Target) -> Plan | Refusal:
    refusals = []
    for each in each_plan(engine, problem, target):
        if isinstance(each, Plan):
            return each
        refusals.append(each)
    return summary(refusals)


def repairing(engine: Engine, repair: Callable[[Problem[Any], Target], Plan]) -> Engine:
    """The engine, with `repair` after each of its plans that needs one."""

    def plan(problem: Problem[Any], target: Target) -> Answer:
        def repaired(inner: Plan) -> Plan:
            needed = inner.needs_repair
            return in_turn([inner, repair(problem, target)], inner.algorithm) if needed else inner

        return changing_plans(engine(problem, target), repaired)

    return plan


class _Copies(Steps):
    def __init__(self, target: Target) -> None:
        super().__init__()
        self._target = target

    def _add_copy(self, problem: Problem[Copy], places: list[Place]) -> None:
        plan = COPY_ENGINES[copy_engine(self._target)](problem, self._target)
        assert isinstance(plan, Plan)
        self.add(plan, places, UNSCALED if problem.scaling == "none" else None)

    def copy(self, source: Tensor | None, at: Place, result: Tensor, to: Place) -> None:
        """A source of None gives zeros."""
        self._add_copy(Problem((source,), (result,), Copy()), [at, to])

    def finish(
        self, problem: Problem[Any], slot: int, source: Tensor | None, at: Place = _UNUSED
    ) -> None:
        """Writes an output from a plain result, with the problem's scaling and epilogue."""
        params = Copy(problem.empty_value if source is None else 0.0)
        last = replace(
            problem, inputs=(source,), outputs=(problem.tensor(slot),), params=params, updated=()
        )
        addends = range(len(problem.inputs), problem.output_slots.start)
        self._add_copy(last, [at, *map(Place, addends), Place(slot)])


def is_empty(problem: Problem[Any]) -> bool:
    return any(tensor and not tensor.size for tensor in problem.inputs + problem.outputs)


def plan_empty(problem: Problem[Any], target: Target) -> Plan:
    """With nothing to compute, any output that has elements gets the operation's empty value."""
    steps = _Copies(target)
    for slot, output in zip(problem.output_slots, problem.outputs):
        if output and output.size:
            steps.finish(problem, slot, None)
    return steps.plan("empty")


def _reason(old: Tensor, new: Tensor) -> str:
    if new.shape != old.shape:
        return "padded"
    return "packed" if new.dtype == old.dtype else f"held as {new.dtype}"


def _around(inner: Plan, problem: Problem[Any], request: Rewrite, target: Target) -> Plan:
    """Copies operands into their stand-ins, runs `inner`, and copies the results out."""
    new, outputs = request.problem, problem.output_slots
    steps, copies = _Copies(target), list(inner.copies)
    places = [Place(slot) for slot in range(len(problem.tensors))]
    finishes = new == new.plain() and problem != problem.plain()
    # A plain result may go straight into the output, unless its old values are still needed.
    needs_old = problem.scaling != "none" or any(
        addend and addend.shape == problem.output.shape for addend in problem.addends
    )
    returning = []
    for slot, (old, stand_in) in enumerate(zip(problem.tensors, new.tensors)):
        if old is None or stand_in is None:
            continue
        inside, at = old, places[slot]
        if stand_in != old or (slot in outputs and finishes and needs_old):
            places[slot] = steps.temporary(stand_in.extent[1])
            inside, offset = stand_in.window(request.origins.get(slot, ()), old.shape)
            at = places[slot].moved(offset)
            copies.append((slot, _reason(old, stand_in) if stand_in != old else "held aside"))
            if slot not in outputs:
                if stand_in.shape != old.shape:
                    steps.copy(None, _UNUSED, stand_in, places[slot])
                once = tuple(n if step else 1 for n, step in zip(old.shape, inside.strides))
                steps.copy(replace(old, shape=once), Place(slot), replace(inside, shape=once), at)
        if slot >= outputs.start and (at != Place(slot) or (finishes and slot in outputs)):
            returning.append((slot, inside, at))
    steps.add(inner, places, UNSCALED if new.scaling == "none" else None)
    for slot, inside, at in returning:
        steps.finish(problem if slot in outputs else problem.plain(), slot, inside, at)
    return replace(steps.plan(inner.algorithm, copies), fused=inner.fused, route=inner.route)


def _in_pieces(engine: Engine, problem: Problem[Any], cut: Split, target: Target) -> Plan | Refusal:
    slot, axis = next(iter(cut.axes.items()))
    total = problem.tensor(slot).shape[axis]
    summed = problem.output_slots[0] not in cut.axes
    steps, plans = Steps(), dict[Problem[Any], Plan]()
    for start in range(0, total, cut.length):
        parts, places = {}, [Place(slot) for slot in range(len(problem.tensors))]
        for slot, axis in cut.axes.items():
            shape = list(problem.tensor(slot).shape)
            shape[axis] = min(cut.length, total - start)
            parts[slot], offset = problem.tensor(slot).window([0] * axis + [start], shape)
            places[slot] = Place(slot, offset)
        piece, adding = problem.with_tensors(parts), summed and start > 0
        if adding:
            piece = replace(piece, scaling="accumulate")
        plan = plans.get(piece) or _first_plan(engine, piece, target)
        if isinstance(plan, Refusal):
            return plan
        plans[piece] = plan
        steps.add(plan, places, (1.0, 1.0) if adding else None)
    copies = [copy for plan in plans.values() for copy in plan.copies]
    algorithm = next(iter(plans.values())).algorithm
    return steps.plan(f"{algorithm}, in {-(-total // cut.length)} pieces", copies)
