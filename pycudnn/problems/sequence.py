"""Joins plans into one, with temporaries carved from its scratch memory."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from pycudnn.problems.plan import SCRATCH, Launch, Plan

_GRAIN = 256


class Place(NamedTuple):
    """An address: that of a slot of the whole plan, plus a number of bytes."""

    slot: int
    offset: int = 0

    def moved(self, offset: int) -> "Place":
        return Place(self.slot, self.offset + offset)


class Steps:
    """Collects plans that run one after another, and so share one workspace."""

    def __init__(self) -> None:
        self._steps: list[tuple[Plan, list[Place], Sequence[float] | None]] = []
        self._reserved = 0

    def temporary(self, nbytes: int) -> Place:
        place = Place(SCRATCH, self._reserved)
        self._reserved += -(-nbytes // _GRAIN) * _GRAIN
        return place

    def add(
        self, plan: Plan, places: Iterable[Place], factors: Sequence[float] | None = None
    ) -> None:
        """Appends a step. It gets the call's scalars, with `factors` in place of alpha and beta."""
        self._steps.append((plan, list(places), factors))

    def plan(self, algorithm: str, copies: Iterable[tuple[int, str]] = ()) -> Plan:
        shared = Place(SCRATCH, self._reserved)
        steps: list[tuple[Launch, list[tuple[int, int]], Sequence[float] | None]] = [
            # Plain tuples unpack faster than named ones.
            (plan.launch, [(slot, offset) for slot, offset in (*places, shared)], factors)
            for plan, places, factors in self._steps
        ]

        def launch(pointers: list[int], scalars: Sequence[float]) -> None:
            for step, places, factors in steps:
                addresses = [pointers[slot] + offset for slot, offset in places]
                step(addresses, (*factors, *scalars[2:]) if factors else scalars)

        return _joined(
            [plan for plan, _, _ in self._steps], launch, algorithm, self._reserved, copies
        )


def in_turn(plans: Sequence[Plan], algorithm: str) -> Plan:
    """Plans that all take the very same pointers, one after another."""
    launches = [plan.launch for plan in plans]

    def launch(pointers: list[int], scalars: Sequence[float]) -> None:
        for each in launches:
            each(pointers, scalars)

    return _joined(plans, launch, algorithm, 0, (copy for plan in plans for copy in plan.copies))


def _joined(
    plans: Sequence[Plan],
    launch: Launch,
    algorithm: str,
    reserved: int,
    copies: Iterable[tuple[int, str]],
) -> Plan:
    workspace = max((plan.workspace for plan in plans), default=0)
    scratch = reserved + max((plan.scratch for plan in plans), default=0)
    return Plan(
        launch,
        algorithm,
        workspace,
        scratch - workspace,
        tuple(dict.fromkeys(copies)),
        slow=any(plan.slow for plan in plans),
        steps=sum(plan.steps for plan in plans),
    )
