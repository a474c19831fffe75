"""What an engine may answer when it is given a problem. runner/adapters.py carries these out."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from pycudnn.engines.plan import Plan, Source
from pycudnn.engines.target import Target
from pycudnn.errors import Error, is_rejection
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import Shape


@dataclass(frozen=True)
class Rewrite:
    """ "I can run this equivalent problem, if you copy the operands over."

    A tensor that differs from the original is a stand-in. It is dense, though an input's may be
    broadcast where the original is. One that is larger is filled with zeros around the original,
    which starts at `origins[name]`. When an output has a stand-in, or the problem has been made
    `plain`, the runner applies the scaling and the epilogue in a last step.
    """

    problem: Problem[Any]
    origins: Mapping[str, Shape] = field(default_factory=dict)


@dataclass(frozen=True)
class Split:
    """ "Give me this in pieces, each at most `length` long."

    `axes` names the axis to cut, by operand. An output with none is summed over the pieces.
    """

    axes: Mapping[str, int]
    length: int


@dataclass(frozen=True)
class Composition:
    """ "Run these operations in turn." runner/composition.py makes one.

    Attributes:
        steps: for each, what plans it, and what the names of its operands and scalars stand for.
        temporaries: by name, the bytes of each array that only the steps know.
        finishes: the steps apply the problem's scaling and epilogue. Otherwise the runner does.
        slow: as in `Plan`.
    """

    algorithm: str
    steps: Sequence[tuple[Callable[[Target], Plan], Mapping[str, Source]]]
    temporaries: Mapping[str, int]
    finishes: bool = False
    slow: bool = False


@dataclass(frozen=True)
class Refusal:
    """ "I cannot run this."

    Attributes:
        failure: the error, if a library broke down where it might have run the problem.
    """

    reason: str
    failure: Error | None = None

    @staticmethod
    def of(error: Error) -> "Refusal":
        return Refusal(str(error), None if is_rejection(error) else error)


class Choice(NamedTuple):
    """
    Attributes:
        fallback: it is worth its cost only if the choices before it gave no plan.
        in_route: whether routes name it. The last choice may go unnamed, so that routes which were
            stored when it was the only way still lead through it.
    """

    name: str
    answer: Callable[[], "Answer"]
    fallback: bool = False
    in_route: bool = True


@dataclass(frozen=True)
class Choices:
    """ "I have several ways, the most promising first." Tuning takes up to `max_plans` of them."""

    options: Iterable[Choice]
    max_plans: int = 2**31


Answer = Plan | Rewrite | Split | Composition | Choices | Refusal
Engine = Callable[[Problem[Any], Target], Answer]


def rewrite_to(wanted: Problem[Any], problem: Problem[Any]) -> Rewrite | None:
    return Rewrite(wanted) if wanted != problem else None


def changing_plans(answer: Answer, change: Callable[[Plan], Answer]) -> Answer:
    """The answer, with `change` applied to every plan in it."""

    def changed(choice: Choice) -> Choice:
        return choice._replace(answer=lambda: changing_plans(choice.answer(), change))

    if isinstance(answer, Choices):
        return replace(answer, options=map(changed, answer.options))
    return change(answer) if isinstance(answer, Plan) else answer
