"""Joins plans into one, with temporaries carved from its scratch memory."""

from collections.abc import Iterable, Mapping

from pycudnn.device.base import Launch
from pycudnn.engines.plan import Bind, Binding, Offset, Plan, Source, rebound
from pycudnn.problems.tensor import padded_size


class Steps:
    """Collects plans that run one after another, and so share one workspace."""

    def __init__(self) -> None:
        self._steps: list[tuple[Plan, Mapping[str, Source]]] = []
        self._reserved = 0

    def temporary(self, nbytes: int) -> Offset:
        start = Offset("scratch", self._reserved)
        self._reserved += padded_size(nbytes)
        return start

    def add(self, plan: Plan, /, **sources: Source) -> None:
        """Appends a step. A name that `sources` leaves out means what it does in the whole."""
        self._steps.append((plan, sources))

    def plan(self, algorithm: str, copies: Iterable[tuple[str, str]] = ()) -> Plan:
        plans, rest = [plan for plan, _ in self._steps], Offset("scratch", self._reserved)

        def bind(bound: Binding) -> Launch:
            launches = [p.bind(rebound(bound, {**own, "scratch": rest})) for p, own in self._steps]
            if len(launches) == 1:
                return launches[0]

            def launch(pointers: list[int], scalars: tuple[float, ...]) -> None:
                for step in launches:
                    step(pointers, scalars)

            return launch

        workspace = max((plan.workspace for plan in plans), default=0)
        scratch = self._reserved + max((plan.scratch for plan in plans), default=0)
        return Plan(
            bind,
            algorithm,
            workspace,
            scratch - workspace,
            tuple(dict.fromkeys(copies)),
            slow=any(plan.slow for plan in plans),
            runs_alone=any(plan.runs_alone for plan in plans),
            steps=sum(plan.steps for plan in plans),
        )


def in_turn(plans: Iterable[Plan], algorithm: str) -> Plan:
    """Plans that all mean the same by each name, one after another."""
    steps, copies = Steps(), list[tuple[str, str]]()
    for plan in plans:
        steps.add(plan)
        copies += plan.copies
    return steps.plan(algorithm, copies)


def after(preparation: Bind, plan: Plan) -> Plan:
    """The plan, with a step before it that needs no memory, such as setting a descriptor."""
    return in_turn([Plan(preparation, ""), plan], plan.algorithm)
