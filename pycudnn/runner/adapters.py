"""Carries out what engines ask for: packing, casting, padding, scaling, splitting and composing."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from pycudnn.engines import Answer, Choices, Engine, Plan, Refusal, Rewrite, Split, Target
from pycudnn.engines.answers import Composition, changing_plans
from pycudnn.engines.kernel import copy as kernel_copy
from pycudnn.engines.plan import UNSCALED, Offset, Route, Source
from pycudnn.engines.reference import copy as reference_copy
from pycudnn.engines.steps import Steps, in_turn
from pycudnn.errors import CudnnError
from pycudnn.problems.copy import Copy, copy_problem
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import Tensor, ceil_div, padded_size

COPY_ENGINES: dict[str, Engine] = {"kernel": kernel_copy.plan, "reference": reference_copy.plan}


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
            if isinstance(answer, Composition):
                whole = problem.is_plain or answer.finishes
                answer = composed(answer, target) if whole else Rewrite(problem.plain())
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
        for name, ask, fallback, in_route in choices.options:
            step, taken = ((name,), 1) if in_route else ((), 0)
            if (fallback and found) if route is None else route[:taken] != step:
                continue
            beyond = [each[taken:] for each in barred if each[:taken] == step]
            for each in follow(ask, route and route[taken:], beyond):
                found += isinstance(each, Plan)
                yield replace(each, route=(*step, *each.route)) if isinstance(each, Plan) else each
            if route or found >= choices.max_plans:
                return

    return follow(partial(engine, problem, target), route, barred)


def summary(refusals: Sequence[Refusal]) -> Refusal:
    """One refusal that gives the reasons of all, and the first failure among them."""
    reasons = Counter(refusal.reason for refusal in refusals)
    listed = (reason + f" ({count} times)" * (count > 1) for reason, count in reasons.items())
    failure = next((refusal.failure for refusal in refusals if refusal.failure), None)
    return Refusal("; ".join(listed) or "cuDNN offers nothing for it", failure)


def first_plan(engine: Engine, problem: Problem[Any], target: Target) -> Plan | Refusal:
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

    def _add_copy(self, problem: Problem[Copy], x: Source, out: Source) -> None:
        plan = COPY_ENGINES[copy_engine(self._target)](problem, self._target)
        assert isinstance(plan, Plan)
        self.add(plan, x=x, out=out)

    def copy(self, source: Tensor | None, at: Source, result: Tensor, to: Source) -> None:
        """A source of None gives zeros."""
        self._add_copy(copy_problem(source, result), at, to)

    def finish(self, problem: Problem[Any], name: str, source: Tensor | None, at: Source) -> None:
        """Writes an output from a plain result, with the problem's scaling and epilogue."""
        last = copy_problem(source, problem[name], 0.0 if source else problem.empty_value)
        last = replace(last, addends=problem.addends, activation=problem.activation)
        self._add_copy(replace(last, scaling=problem.scaling, scales=problem.scales), at, name)


def is_empty(problem: Problem[Any]) -> bool:
    return any(t and not t.size for t in (*problem.inputs.values(), *problem.outputs.values()))


def plan_empty(problem: Problem[Any], target: Target) -> Plan:
    """With nothing to compute, any output that has elements gets the operation's empty value."""
    steps = _Copies(target)
    for name, output in problem.outputs.items():
        if output and output.size:
            steps.finish(problem, name, None, name)
    return steps.plan("empty")


def _reason(old: Tensor, new: Tensor) -> str:
    if new.shape != old.shape:
        return "padded"
    return "packed" if new.dtype == old.dtype else f"held as {new.dtype}"


def _around(inner: Plan, problem: Problem[Any], request: Rewrite, target: Target) -> Plan:
    """Copies operands into their stand-ins, runs `inner`, and copies the results out."""
    new, steps, copies = request.problem, _Copies(target), list(inner.copies)
    sources: dict[str, Source] = dict(UNSCALED if new.scaling == "none" else {})
    finishes = new.is_plain and not problem.is_plain
    # A plain result may go straight into the output, unless its old values are still needed.
    needs_old = problem.scaling != "none" or any(
        addend and addend.shape == problem.output.shape for addend in problem.addends.values()
    )
    returning = []
    for name, stand_in in new.tensors.items():
        old, is_output = problem[name], name in problem.outputs
        inside, at = old, Offset(name)
        if stand_in != old or (is_output and finishes and needs_old):
            # An output that is held aside keeps its strides, which may run backwards.
            below, above = padded_size(-stand_in.extent[0]), stand_in.extent[1]
            sources[name] = start = steps.temporary(below + above).moved(below)
            inside, offset = stand_in.window(request.origins.get(name, ()), old.shape)
            at = start.moved(offset)
            copies.append((name, _reason(old, stand_in) if stand_in != old else "held aside"))
            if not is_output:
                if stand_in.shape != old.shape:
                    whole = Tensor.dense((stand_in.span,), stand_in.dtype)
                    steps.copy(None, start, whole, start)
                once = tuple(n if step else 1 for n, step in zip(old.shape, inside.strides))
                steps.copy(replace(old, shape=once), name, replace(inside, shape=once), at)
        if (is_output and finishes) or (name in sources and (is_output or name in problem.updated)):
            returning.append((problem if is_output else problem.plain(), name, inside, at))
    steps.add(inner, **sources)
    for each in returning:
        steps.finish(*each)
    return replace(steps.plan(inner.algorithm, copies), fused=inner.fused, route=inner.route)


def _in_pieces(engine: Engine, problem: Problem[Any], cut: Split, target: Target) -> Plan | Refusal:
    total = next(problem[name].shape[axis] for name, axis in cut.axes.items())
    steps, plans = Steps(), dict[object, Plan]()
    for start in range(0, total, cut.length):
        parts, sources = {}, dict[str, Source]()
        for name, axis in cut.axes.items():
            shape = list(problem[name].shape)
            shape[axis] = min(cut.length, total - start)
            parts[name], offset = problem[name].window([0] * axis + [start], shape)
            sources[name] = Offset(name, offset)
        piece = problem.with_tensors(parts)
        if start and problem.output_name not in cut.axes:
            piece, sources["alpha"], sources["beta"] = (
                replace(piece, scaling="accumulate"),
                1.0,
                1.0,
            )
        key = piece.scaling, *parts.values()
        plan = plans.get(key) or first_plan(engine, piece, target)
        if isinstance(plan, Refusal):
            return plan
        plans[key] = plan
        steps.add(plan, **sources)
    copies = [copy for plan in plans.values() for copy in plan.copies]
    algorithm = next(iter(plans.values())).algorithm
    return steps.plan(f"{algorithm}, in {ceil_div(total, cut.length)} pieces", copies)


def composed(composition: Composition, target: Target) -> Plan:
    """Each temporary takes the lowest place that is free from its first step to its last."""
    uses = [
        {source.name for source in sources.values() if isinstance(source, Offset)}
        for _, sources in composition.steps
    ]
    last_use = {name: number for number, names in enumerate(uses) for name in names}
    starts, taken, end = dict[str, int](), list[tuple[int, int, int]](), 0
    for number, names in enumerate(uses):
        taken = [(low, high, last) for low, high, last in taken if last >= number]
        for name in sorted(names & composition.temporaries.keys() - starts.keys()):
            start, size = 0, padded_size(composition.temporaries[name])
            for low, high, _ in sorted(taken):
                start = high if low < start + size else start
            taken.append((start, start + size, last_use[name]))
            starts[name], end = start, max(end, start + size)
    steps = Steps()
    first = steps.temporary(end)

    def placed(source: Source) -> Source:
        if isinstance(source, Offset) and source.name in starts:
            return first.moved(starts[source.name] + source.nbytes)
        return source

    plans = {planner: planner(target) for planner in dict(composition.steps)}
    for planner, sources in composition.steps:
        steps.add(plans[planner], **{name: placed(source) for name, source in sources.items()})
    plan = steps.plan(composition.algorithm)
    fused = [plans[planner].fused for planner, _ in composition.steps] == [True]
    return replace(plan, slow=plan.slow or composition.slow, fused=fused)
