"""One checked call, with no memory attached."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Generic, Literal, TypeVar

from pycudnn.problems.tensor import Shape, Tensor

P = TypeVar("P", covariant=True)
Operands = Mapping[str, Tensor | None]

Scaling = Literal["none", "accumulate", "general"]
"""alpha and beta by class: (1, 0), (1, 1), or values that are known only at launch."""


@dataclass(frozen=True)
class Problem(Generic[P]):
    """`outputs = activation(alpha * scales * op(inputs) + addends + beta * outputs)`

    Engines know an operand by its name here, as in `problem["x"]`. The operands are in the order of
    the operation's own, and one that this call leaves out is None.

    Attributes:
        params: whatever else the operation's engines need.
        addends: such as a bias. They have the output's rank, and broadcast to its shape.
        updated: operands that are both read and written, and never scaled.
        activation: its name and coefficient. That is also the call's scalar "coef".
        result_shapes: the shapes that the caller sees, where `outputs` has more axes.
        empty_value: the result of the operation when an input has no elements.
        trial_values: what a trial run must fill an operand with, such as a length. Any other
            holds small positive floats, or integer zeros.
        constants: the scalars that follow from the shapes, in place of the call's.
        lengths: for each operand that holds lengths, the greatest. Those on the host are checked
            at every call.
        scales: float32 arrays that broadcast to the output, as addends do. One that the call gave
            as a number is None. The product of those numbers is the scalar "factor".
    """

    inputs: Operands
    outputs: Operands
    params: P
    addends: Operands = field(default_factory=dict)
    updated: Operands = field(default_factory=dict)
    scaling: Scaling = "none"
    activation: tuple[str, float] | None = None
    result_shapes: tuple[Shape, ...] | None = None
    empty_value: float = 0.0
    trial_values: Mapping[str, float] = field(default_factory=dict)
    constants: Mapping[str, float] = field(default_factory=dict)
    lengths: Mapping[str, int] = field(default_factory=dict)
    scales: Operands = field(default_factory=dict)

    @cached_property
    def operands(self) -> Operands:
        return {**self.inputs, **self.scales, **self.addends, **self.outputs, **self.updated}

    @cached_property
    def tensors(self) -> Mapping[str, Tensor]:
        """The operands that this call has."""
        return {name: tensor for name, tensor in self.operands.items() if tensor}

    def __getitem__(self, name: str) -> Tensor:
        return self.tensors[name]

    @property
    def output_name(self) -> str:
        """That of the first output, which for most operations is the only one."""
        return next(iter(self.outputs))

    @property
    def output(self) -> Tensor:
        return self[self.output_name]

    @property
    def shown_shapes(self) -> tuple[Shape, ...]:
        return self.result_shapes or tuple(y.shape if y else () for y in self.outputs.values())

    @property
    def has_epilogue(self) -> bool:
        """Whether it has scales, addends or an activation."""
        return bool(self.scales) or any(self.addends.values()) or self.activation is not None

    @property
    def is_plain(self) -> bool:
        return self.scaling == "none" and not self.has_epilogue

    def plain(self) -> "Problem[P]":
        """The operation alone, with nothing done to its result."""
        addends = dict.fromkeys(self.addends)
        return replace(self, addends=addends, scaling="none", activation=None, scales={})

    def with_tensors(self, changes: Operands) -> "Problem[P]":
        inputs, scales, addends, outputs, updated = (
            {name: changes.get(name, old) for name, old in group.items()}
            for group in (self.inputs, self.scales, self.addends, self.outputs, self.updated)
        )
        return replace(
            self, inputs=inputs, scales=scales, addends=addends, outputs=outputs, updated=updated
        )

    def in_pairs(self) -> "Problem[P]":
        """With each tensor as its `pairs`, for an operation that treats the two parts alike."""
        return self.with_tensors({name: tensor.pairs() for name, tensor in self.tensors.items()})

    def with_stand_ins(self, wanted: Mapping[str, Tensor]) -> "Problem[P]":
        """With each `wanted` tensor in place of one that cannot serve as it."""

        def serves(have: Tensor, want: Tensor) -> bool:
            alike = have.dtype == want.dtype and have.places_like(want)
            return alike and have.alignment >= want.alignment

        return self.with_tensors(
            {n: want for n, want in wanted.items() if not serves(self[n], want)}
        )
