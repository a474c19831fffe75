"""Recurrent layers: their descriptor, the places of their weights, and the checks of their calls.

A row is one direction of one layer, numbered `layer * directions + direction`.
"""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import cached_property, lru_cache
from math import prod
from typing import Any, Literal, NamedTuple, get_args

from pycudnn.pickling import Pickled
from pycudnn.problems.messages import naming
from pycudnn.problems.options import (
    INT_LIMIT,
    choice,
    expect_shape,
    flag,
    float_dtype,
    integer,
)
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import Shape, Tensor

Cell = Literal["lstm", "gru", "tanh", "relu"]

GATES = {
    "lstm": ("input", "forget", "cell", "output"),
    "gru": ("reset", "update", "new"),
    "tanh": ("hidden",),
    "relu": ("hidden",),
}
MAX_LAYERS = 4096
"""Far more than any network has. Each layer's weights are named and placed one by one."""
_BACKWARD_INPUTS = ("dy", "dh", "dc", "x", "w", "h0", "c0", "y", "reserve", "state")


class RnnWeights(NamedTuple):
    """Views of the weights of one gate. The biases are None in a network that has none.

    >>> from pycudnn import RnnDescriptor
    >>> gru = RnnDescriptor("gru", 3, 8)
    >>> [each.shape for each in gru.gate(np.zeros(gru.weight_size), "update")]
    [(8, 3), (8, 8), (8,), (8,)]
    """

    input: Any
    recurrent: Any
    input_bias: Any = None
    recurrent_bias: Any = None


@dataclass(frozen=True)
class RnnDescriptor(Pickled):
    """A stack of recurrent layers, whose weights are one flat array of `weight_size` elements.

    Args:
        cell: "lstm", "gru", or "tanh" or "relu" for a plain RNN.

    >>> from pycudnn import RnnDescriptor
    >>> lstm = RnnDescriptor("lstm", 3, 8)
    >>> lstm.gates, lstm.weight_size
    (('input', 'forget', 'cell', 'output'), 416)
    """

    cell: Cell
    input_size: int
    hidden_size: int
    _: KW_ONLY
    layers: int = 1
    bidirectional: bool = False
    bias: bool = True

    def __post_init__(self) -> None:
        checked: dict[str, object] = {"cell": choice("cell", self.cell, get_args(Cell))}
        for name in ("input_size", "hidden_size"):
            checked[name] = integer(name, getattr(self, name), 1, INT_LIMIT)
        checked["layers"] = integer("layers", self.layers, 1, MAX_LAYERS + 1)
        for name in ("bidirectional", "bias"):
            checked[name] = flag(name, getattr(self, name))
        vars(self).update(checked)

    @property
    def gates(self) -> tuple[str, ...]:
        """The names of the gates, in the order of their weights."""
        return GATES[self.cell]

    @property
    def directions(self) -> int:
        """2 for a bidirectional network, and otherwise 1."""
        return 1 + self.bidirectional

    @property
    def weight_size(self) -> int:
        """The number of elements in the flat weights, with the biases."""
        hidden, later = self.hidden_size, self.layers - 1
        columns = self.input_size + later * self.directions * hidden
        columns += self.layers * (hidden + 2 * self.bias)
        return self.directions * len(self.gates) * hidden * columns

    def views(self, w: Any) -> dict[str, Any]:
        """Views of the weights, or of their gradient, with PyTorch's names and shapes.

        Raises:
            ValueError: w is not (weight_size,).

        >>> from pycudnn import RnnDescriptor
        >>> lstm = RnnDescriptor("lstm", 3, 8)
        >>> lstm.views(np.zeros(lstm.weight_size))["weight_ih_l0"].shape
        (32, 3)
        """
        shape = tuple(w.shape) if hasattr(w, "reshape") and not isinstance(w, type) else ()
        if shape != (self.weight_size,):
            given = shape or f"of type {type(w).__name__}"
            raise ValueError(f"w is {given}, but must be an array of {(self.weight_size,)}")
        with naming("w"):
            return {
                part.name: w[part.start : part.start + prod(part.shape)].reshape(part.shape)
                for row in weight_parts(self)
                for part in row
            }

    def gate(self, w: Any, gate: str, *, layer: int = 0, reverse: bool = False) -> RnnWeights:
        """Views of one gate's part of the weights, or of their gradient.

        Raises:
            ValueError: the network has no such gate, layer or direction.

        >>> from pycudnn import RnnDescriptor
        >>> lstm = RnnDescriptor("lstm", 3, 8)
        >>> w = np.zeros(lstm.weight_size)
        >>> lstm.gate(w, "forget").input_bias[:] = 1
        >>> float(w.sum())
        8.0
        """
        first = self.gates.index(choice("gate", gate, self.gates)) * self.hidden_size
        row = integer("layer", layer, 0, self.layers) * self.directions + flag("reverse", reverse)
        if reverse and not self.bidirectional:
            raise ValueError("reverse is True, but the network is not bidirectional")
        views, units = self.views(w), slice(first, first + self.hidden_size)
        return RnnWeights(*(views[part.name][units] for part in weight_parts(self)[row]))

    @cached_property
    def _fields(self) -> tuple[Any, ...]:
        """As a plan's key holds it."""
        sizes = self.input_size, self.hidden_size, self.layers
        return self.cell, *sizes, self.bidirectional, self.bias


class Part(NamedTuple):
    """A matrix or a bias, for all the gates of a row."""

    name: str
    start: int
    shape: Shape


@lru_cache(maxsize=64)
def weight_parts(rnn: RnnDescriptor) -> list[list[Part]]:
    """For each row, its two matrices and then any biases. In memory, all matrices come first."""
    units, hidden = len(rnn.gates) * rnn.hidden_size, rnn.hidden_size
    rows: list[list[Part]] = [[] for _ in range(rnn.layers * rnn.directions)]
    start = 0
    for kind in ("weight", "bias")[: 1 + rnn.bias]:
        for row, parts in enumerate(rows):
            layer, reverse = divmod(row, rnn.directions)
            inputs = rnn.directions * hidden if layer else rnn.input_size
            for source, columns in (("ih", inputs), ("hh", hidden)):
                shape = (units, columns) if kind == "weight" else (units,)
                parts.append(Part(f"{kind}_{source}_l{layer}{'_reverse' * reverse}", start, shape))
                start += prod(shape)
    return rows


@dataclass(frozen=True)
class Recurrence:
    """`lengths` has an entry for each sequence of the batch."""

    rnn: RnnDescriptor
    lengths: Shape
    dropout: float


class OpaqueSizes(NamedTuple):
    """The bytes of the two arrays that only an engine can read. They depend on the device."""

    reserve: Callable[[Recurrence, str], int]
    state: Callable[[], int]


@lru_cache(maxsize=64)
def _descriptor(cell: Cell, inputs: int, hidden: int, *rest: Any) -> RnnDescriptor:
    layers, bidirectional, bias = rest
    return RnnDescriptor(
        cell, inputs, hidden, layers=layers, bidirectional=bidirectional, bias=bias
    )


def _lengths(lengths: list[int] | None, x: Tensor) -> Shape:
    steps, batch, _ = x.shape
    if lengths is None:
        return (steps,) * batch
    if len(lengths) != batch:
        raise ValueError(
            f"lengths has {len(lengths)} entries, but x is {x.shape}: {batch} sequences"
        )
    for place, length in enumerate(lengths):
        if not 1 <= length <= steps:
            raise ValueError(f"lengths[{place}] is {length}, but must be from 1 to {steps}")
    return tuple(lengths)


def _check(
    x: Tensor, w: Tensor, states: dict[str, Tensor | None], options: tuple[Any, ...]
) -> tuple[Recurrence, Tensor, Tensor, Tensor | None]:
    """What both passes check. Gives the parameters, and new tensors for y, h and c."""
    fields, lengths, dropout = options
    rnn, dtype = _descriptor(*fields), float_dtype(x=x, w=w, **states)
    if x.rank != 3 or x.shape[2] != rnn.input_size or not x.shape[0]:
        raise ValueError(
            f"x is {x.shape}, but must be (steps, batch, {rnn.input_size}), with a step at least"
        )
    if max(x.shape) >= INT_LIMIT:
        raise ValueError(f"x is {x.shape}, and the limit of its steps and batch is 2**31 - 1")
    expect_shape("w", w, (rnn.weight_size,), f"the weight_size of {rnn}")
    h = Tensor.dense((rnn.layers * rnn.directions, x.shape[1], rnn.hidden_size), dtype)
    for name, state in states.items():
        if state and name in ("c0", "dc") and rnn.cell != "lstm":
            raise ValueError(f"{name} was given, but only an LSTM has a cell state")
        if state:
            expect_shape(name, state, h.shape, "(layers * directions, batch, hidden_size)")
    y = Tensor.dense((*x.shape[:2], rnn.directions * rnn.hidden_size), dtype)
    return Recurrence(rnn, _lengths(lengths, x), dropout), y, h, h if rnn.cell == "lstm" else None


def _expect_opaque(name: str, given: Tensor | None, nbytes: int, maker: str) -> None:
    if given is None or (given.dtype, given.shape) != ("uint8", (nbytes,)):
        kind = ValueError if given and given.dtype == "uint8" else TypeError
        raise kind(f"{name} is {given}, but must be uint8 {(nbytes,)}, from {maker} on this device")


def _reserve_bytes(sizes: OpaqueSizes, params: Recurrence, x: Tensor, state: Tensor | None) -> int:
    if params.dropout:
        _expect_opaque("state", state, sizes.state(), "rnn_dropout_state")
    return sizes.reserve(params, x.dtype) if x.size else 0


def check_forward(
    sizes: OpaqueSizes | None,
    x: Tensor,
    w: Tensor,
    h0: Tensor | None,
    c0: Tensor | None,
    state: Tensor | None,
    *options: Any,
) -> Problem[Recurrence]:
    """Inference has no `sizes`, since it keeps nothing for a backward pass."""
    params, y, h, c = _check(x, w, {"h0": h0, "c0": c0}, options)
    reserve = Tensor.dense([_reserve_bytes(sizes, params, x, state)], "uint8") if sizes else None
    inputs, outputs = (
        {"x": x, "w": w, "h0": h0, "c0": c0},
        {"y": y, "h": h, "c": c, "reserve": reserve},
    )
    return Problem(inputs, outputs, params, updated={"state": state})


def check_backward(sizes: OpaqueSizes, *arguments: Any) -> Problem[Recurrence]:
    """Takes _BACKWARD_INPUTS, the forward call's options, and whether dw is wanted."""
    dy, dh, dc, x, w, h0, c0, y, reserve, state = inputs = arguments[:-4]
    states = {"h0": h0, "c0": c0, "dh": dh, "dc": dc}
    params, result, dh0, dc0 = _check(x, w, states, arguments[-4:-1])
    float_dtype(x=x, y=y, dy=dy)
    expect_shape("saved.y", y, result.shape, "as rnn_training gave it")
    expect_shape("dy", dy, result.shape, "like y")
    nbytes = _reserve_bytes(sizes, params, x, state)
    _expect_opaque("saved.reserve", reserve, nbytes, "rnn_training with these settings")
    dw = w.packed() if flag("weights", arguments[-1]) else None
    outputs = {"dx": Tensor.dense(x.shape, x.dtype), "dw": dw, "dh0": dh0, "dc0": dc0}
    return Problem(dict(zip(_BACKWARD_INPUTS, inputs)), outputs, params)


def check_state(sizes: OpaqueSizes, seed: object) -> Problem[int]:
    return Problem(
        {}, {"state": Tensor.dense([sizes.state()], "uint8")}, integer("seed", seed, 0, 2**64)
    )
