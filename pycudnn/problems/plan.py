"""What the runner asks of an engine, and what the engine may answer."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Generic, Literal, NamedTuple, TypeVar

from pycudnn.errors import Error, is_rejection
from pycudnn.problems.tensor import Shape, Tensor

P = TypeVar("P", covariant=True)

Scaling = Literal["none", "accumulate", "general"]
"""alpha and beta by class: (1, 0), (1, 1), or values that are known only at launch."""

Launch = Callable[[list[int], Sequence[float]], None]
"""Takes an address for each of the problem's tensors and then one for scratch memory; and the
scalars, which are alpha, beta and then the operation's own."""

Route = tuple[str, ...]
"""The name of each choice on the way to a plan. It leads to the same plan in another process."""

UNSCALED = (1.0, 0.0)
SCRATCH = -1
"""The slot of the scratch memory."""


@dataclass(frozen=True)
class Settings:
    """The choices of a handle that bear on planning."""

    tf32: bool = False
    deterministic: bool = False
    autotune: bool = False
    workspace_limit: int = 2**30
    engine: str = "auto"


@dataclass(frozen=True)
class Problem(Generic[P]):
    """One checked call: `outputs = activation(alpha * op(inputs) + addends + beta * outputs)`.

    A tensor's slot is its place in `tensors`, which is also its operand's place in the call.

    Attributes:
        inputs: None for an optional operand that was left out.
        outputs: None for a result that this call does not give.
        params: whatever else the operation's engines need.
        addends: such as a bias. They have the output's rank, and broadcast to its shape.
        updated: operands that are both read and written, and never scaled.
        activation: its name and coefficient. That is also the first of the call's own scalars.
        result_shapes: the shapes that the caller sees, where `outputs` has extra axes of size 1.
        empty_value: the result of the operation when an input has no elements.
    """

    inputs: tuple[Tensor | None, ...]
    outputs: tuple[Tensor | None, ...]
    params: P
    addends: tuple[Tensor | None, ...] = ()
    updated: tuple[Tensor | None, ...] = ()
    scaling: Scaling = "none"
    activation: tuple[str, float] | None = None
    result_shapes: tuple[Shape, ...] | None = None
    empty_value: float = 0.0

    @property
    def tensors(self) -> tuple[Tensor | None, ...]:
        return self.inputs + self.addends + self.outputs + self.updated

    @property
    def output_slots(self) -> range:
        first = len(self.inputs) + len(self.addends)
        return range(first, first + len(self.outputs))

    @property
    def output(self) -> Tensor:
        return self.tensor(self.output_slots[0])

    @property
    def shown_shapes(self) -> tuple[Shape, ...]:
        return self.result_shapes or tuple(y.shape if y else () for y in self.outputs)

    def tensor(self, slot: int) -> Tensor:
        """The tensor in a slot that is known to hold one."""
        tensor = self.tensors[slot]
        assert tensor is not None, slot
        return tensor

    def with_tensors(self, changes: Mapping[int, Tensor | None]) -> "Problem[P]":
        tensors = iter(changes.get(slot, old) for slot, old in enumerate(self.tensors))
        inputs, addends, outputs, updated = (
            tuple(next(tensors) for _ in group)
            for group in (self.inputs, self.addends, self.outputs, self.updated)
        )
        return replace(self, inputs=inputs, addends=addends, outputs=outputs, updated=updated)

    def plain(self) -> "Problem[P]":
        """The operation alone, with nothing done to its result."""
        return replace(self, addends=(None,) * len(self.addends), scaling="none", activation=None)

    @property
    def has_epilogue(self) -> bool:
        """Whether it has addends or an activation."""
        return any(self.addends) or self.activation is not None


@dataclass(frozen=True)
class Plan:
    """A way to run one problem.

    Attributes:
        algorithm: what the engine chose, in its own terms.
        workspace: the bytes that the engine asked for, which `workspace_limit` bounds.
        temporaries: the bytes that adapters keep their copies in.
        copies: the slot of each operand that is copied, and the reason.
        needs_repair: it may get NaN or infinity wrong, so another pass must go over its result.
        fused: one cuDNN kernel computes the product, its addends and its activation.
        slow: it takes many times as long as the usual plans, on a problem large enough to matter.
        steps: how many plans it runs in turn.
    """

    launch: Launch
    algorithm: str
    workspace: int = 0
    temporaries: int = 0
    copies: tuple[tuple[int, str], ...] = ()
    needs_repair: bool = False
    fused: bool = False
    slow: bool = False
    steps: int = 1
    route: Route = ()

    @property
    def scratch(self) -> int:
        return self.workspace + self.temporaries


@dataclass(frozen=True)
class Rewrite:
    """An engine's answer: "I can run this equivalent problem, if you copy the operands over".

    A tensor that differs from the original is a stand-in. It is dense, though an input's may be
    broadcast where the original is. One that is larger is filled with zeros around the original,
    which starts at `origins[slot]`. When an output has a stand-in, or the problem has been made
    `plain`, the runner applies the scaling and the epilogue in a last step.
    """

    problem: Problem[Any]
    origins: Mapping[int, Shape] = field(default_factory=dict)


@dataclass(frozen=True)
class Split:
    """An engine's answer: "Give me this in pieces, each at most `length` long".

    `axes` names the axis to cut, by slot. An output with none is summed over the pieces.
    """

    axes: Mapping[int, int]
    length: int


@dataclass(frozen=True)
class Refusal:
    """An engine's answer: "I cannot run this".

    Attributes:
        failure: the error, if a library broke down where it might have run the problem.
    """

    reason: str
    failure: Error | None = None

    @staticmethod
    def of(error: Error) -> "Refusal":
        return Refusal(str(error), None if is_rejection(error) else error)


class Choice(NamedTuple):
    """A `spare` choice is worth its cost only if those before it gave no plan."""

    name: str
    answer: Callable[[], "Answer"]
    spare: bool = False


@dataclass(frozen=True)
class Choices:
    """An engine's answer: "I have several ways, the most promising first".

    Tuning takes choices until they have given `most` plans.
    """

    options: Iterable[Choice]
    most: int = 2**31


Answer = Plan | Rewrite | Split | Choices | Refusal


def changing_plans(answer: Answer, change: Callable[[Plan], Answer]) -> Answer:
    """The answer, with `change` applied to every plan in it."""

    def changed(choice: Choice) -> Choice:
        return choice._replace(answer=lambda: changing_plans(choice.answer(), change))

    if isinstance(answer, Choices):
        return replace(answer, options=map(changed, answer.options))
    return change(answer) if isinstance(answer, Plan) else answer


def stand_ins(problem: Problem[P], wanted: Mapping[int, Tensor]) -> Problem[P]:
    """The problem with each `wanted` tensor in place of one that cannot serve as it."""

    def serves(have: Tensor, want: Tensor) -> bool:
        alike = have.dtype == want.dtype and have.places_like(want)
        return alike and have.alignment >= want.alignment

    return problem.with_tensors(
        {slot: want for slot, want in wanted.items() if not serves(problem.tensor(slot), want)}
    )
