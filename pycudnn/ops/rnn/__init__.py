"""LSTM, GRU and plain recurrent layers, their gradients, and their weights."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from typing import Any, Generic, NamedTuple

from pycudnn.ops.arrays import Array, Buffer, Data, Held, MaybeNone, Outs, Side, Slot, Writable
from pycudnn.ops.base import Operations, several
from pycudnn.ops.copy import COPY_FROM, TO_DEVICE, ZEROS
from pycudnn.ops.host_integers import host_integers
from pycudnn.ops.rnn import classic, reference
from pycudnn.ops.rnn.problem import (
    OpaqueSizes,
    RnnDescriptor,
    check_backward,
    check_forward,
    check_state,
    weight_parts,
)
from pycudnn.problems.messages import naming
from pycudnn.problems.options import expect_shape, float_dtype, scalar
from pycudnn.runner.operation import Operation
from pycudnn.runner.runner import Runner

_MAX_DROPOUT = 1 - 2**-24
"""The last float32 below 1. cuDNN divides by what is left."""


class RnnSaved(NamedTuple, Generic[Held]):
    """What `rnn_backward` needs. The arrays are those of the forward call, not copies of them.

    Attributes:
        reserve: bytes that only the engine can read.

    >>> from pycudnn import RnnDescriptor
    >>> gru = RnnDescriptor("gru", 3, 8)
    >>> y, h, c, saved = dnn.rnn_training(np.ones((5, 4, 3)), np.zeros(gru.weight_size), gru)
    >>> saved.y is y
    True
    """

    x: Any
    w: Any
    h0: Any
    c0: Any
    y: Held
    reserve: Held
    state: Any
    descriptor: RnnDescriptor
    lengths: list[int] | None
    dropout: float


RNN = Operation(
    "rnn",
    ("x", "w", "h0", "c0"),
    partial(check_forward, None),
    {"classic": classic.plan_forward, "reference": reference.plan_forward},
    outputs=("out[0]", "out[1]", "out[2]", "saved.reserve"),
    updated=("state",),
    optional=frozenset({"h0", "c0", "state"}),
    own_dtype=frozenset({"saved.reserve", "state"}),
)

# The checks of these three take a handle's OpaqueSizes first.
TRAINING = replace(RNN, name="rnn_training", check=check_forward)
BACKWARD = Operation(
    "rnn_backward",
    ("dy", "dh", "dc", *(f"saved.{name}" for name in RnnSaved._fields[:7])),
    check_backward,
    {"classic": classic.plan_backward, "reference": reference.plan_backward},
    outputs=("out[0]", "out[1]", "out[2]", "out[3]"),
    optional=frozenset({"dh", "dc", "saved.h0", "saved.c0", "saved.state"}),
    own_dtype=frozenset({"saved.reserve", "saved.state"}),
)
STATE = Operation(
    "rnn_dropout_state",
    (),
    check_state,
    {"classic": classic.plan_state, "reference": reference.plan_state},
    transfer_to="device",
)


@lru_cache(maxsize=256)
def _upload(name: str) -> Operation:
    """`to_device`, whose errors name one of the parameters of `rnn_weights`."""
    return replace(TO_DEVICE, name="rnn_weights", inputs=(name,))


def _options(
    method: str, descriptor: object, lengths: object
) -> tuple[tuple[Any, ...], list[int] | None]:
    if not isinstance(descriptor, RnnDescriptor):
        kind = type(descriptor).__name__
        raise TypeError(f"{method}: descriptor is of type {kind}, but must be an RnnDescriptor")
    if lengths is None:
        return descriptor._fields, None
    return descriptor._fields, host_integers(f"{method}: lengths", lengths).tolist()


class RnnOperations(Operations):
    _runner: Runner

    @cached_property
    def _sized(self) -> dict[Operation, Operation]:
        """The operations whose shapes depend on the device, with this handle's sizes."""
        target = self._runner.target
        engine: Any = classic if "classic" in target.queue.device.engines else reference
        sizes = OpaqueSizes(
            partial(engine.reserve_bytes, target), partial(engine.state_bytes, target)
        )
        return {
            op: replace(op, check=partial(op.check, sizes)) for op in (TRAINING, BACKWARD, STATE)
        }

    def rnn(
        self,
        x: Data[Side],
        w: Array,
        descriptor: RnnDescriptor,
        h0: Array | None = None,
        c0: Array | None = None,
        *,
        lengths: Array | None = None,
        out: tuple[Slot[Outs], Slot[Outs], Slot[Outs]] | None = None,
    ) -> tuple[Outs, Outs, Outs | MaybeNone]:
        """Runs recurrent layers over x (steps, batch, input_size), keeping nothing for gradients.

        Args:
            w: the flat weights, as from `rnn_weights`.
            h0, c0: the first states, (layers * directions, batch, hidden_size). None is zeros.
            lengths: the steps of each sequence, from 1 up, as integers on the host.

        Returns:
            y (steps, batch, directions * hidden_size), which is zero past each sequence's end, and
            the last states h and c. Only an LSTM has a c; otherwise it is None.

        Raises:
            ValueError: a length is not from 1 to steps, or c0 is given for a cell that has none.

        >>> from pycudnn import RnnDescriptor
        >>> lstm = RnnDescriptor("lstm", 3, 8, layers=2)
        >>> y, h, c = dnn.rnn(np.ones((5, 4, 3)), np.zeros(lstm.weight_size), lstm)
        >>> y.shape, h.shape
        ((5, 4, 8), (2, 4, 8))
        """
        operands = (x, w, h0, c0, *several(RNN.name, out, 3), None, None)
        y, h, c, _ = self._run(RNN, operands, (*_options(RNN.name, descriptor, lengths), 0.0))
        return y, h, c

    def rnn_training(
        self,
        x: Data[Side],
        w: Array,
        descriptor: RnnDescriptor,
        h0: Array | None = None,
        c0: Array | None = None,
        *,
        lengths: Array | None = None,
        dropout: float = 0.0,
        state: Writable[Any] | None = None,
        out: tuple[Slot[Outs], Slot[Outs], Slot[Outs]] | None = None,
    ) -> tuple[Outs, Outs, Outs | MaybeNone, RnnSaved[Outs]]:
        """`rnn`, which also returns what `rnn_backward` needs.

        x, w, h0, c0 and y must keep their values until the backward pass.

        Args:
            dropout: the rate at which the outputs of each layer but the last are dropped.
            state: from `rnn_dropout_state`, where there is dropout. It advances in place.

        >>> from pycudnn import RnnDescriptor
        >>> gru = RnnDescriptor("gru", 3, 8)
        >>> y, h, c, saved = dnn.rnn_training(np.ones((5, 4, 3)), np.zeros(gru.weight_size), gru)
        >>> y.shape, h.shape, c
        ((5, 4, 8), (1, 4, 8), None)
        """
        fields, listed = _options(TRAINING.name, descriptor, lengths)
        dropout = scalar(TRAINING.name, "dropout", dropout, 0.0, _MAX_DROPOUT)
        if not dropout or descriptor.layers == 1:
            dropout, state = 0.0, None
        operands = (x, w, h0, c0, *several(TRAINING.name, out, 3), None, state)
        y, h, c, reserve = self._run(self._sized[TRAINING], operands, (fields, listed, dropout))
        return y, h, c, RnnSaved(x, w, h0, c0, y, reserve, state, descriptor, listed, dropout)

    def rnn_backward(
        self,
        dy: Data[Side],
        saved: RnnSaved,
        dh: Array | None = None,
        dc: Array | None = None,
        *,
        weights: bool = True,
        out: tuple[
            Slot[Outs],
            Slot[Outs],
            Slot[Outs],
            Slot[Outs],
        ]
        | None = None,
    ) -> tuple[Outs, Outs | MaybeNone, Outs, Outs | MaybeNone]:
        """dx, dw, dh0 and dc0, from the gradients of y and of the last states. None is zeros.

        It leaves `saved` as it is, so it may run again. With `weights=False`, dw is None.

        >>> from pycudnn import RnnDescriptor
        >>> gru = RnnDescriptor("gru", 3, 8)
        >>> y, h, c, saved = dnn.rnn_training(np.ones((5, 4, 3)), np.zeros(gru.weight_size), gru)
        >>> dx, dw, dh0, dc0 = dnn.rnn_backward(np.ones_like(y), saved)
        >>> dx.shape, dw.shape, dh0.shape, dc0
        ((5, 4, 3), (312,), (1, 4, 8), None)
        """
        if not isinstance(saved, RnnSaved):
            kind = type(saved).__name__
            raise TypeError(f"rnn_backward: saved is of type {kind}, but must be from rnn_training")
        dropout = scalar(BACKWARD.name, "saved.dropout", saved.dropout, 0.0, _MAX_DROPOUT)
        options = (*_options(BACKWARD.name, saved.descriptor, saved.lengths), dropout, weights)
        operands = (dy, dh, dc, *saved[:7], *several(BACKWARD.name, out, 4))
        dx, dw, dh0, dc0 = self._run(self._sized[BACKWARD], operands, options)
        return dx, dw, dh0, dc0

    def rnn_dropout_state(self, seed: int) -> Buffer:
        """A DeviceBuffer for the `state` of `rnn_training`. Seeding is slow, so make it once.

        It holds bytes whose number depends on the device.

        >>> dnn.rnn_dropout_state(0).dtype.name
        'uint8'
        """
        return self._run(self._sized[STATE], (None,), (seed,))

    def rnn_weights(self, descriptor: RnnDescriptor, parameters: Mapping[str, Array]) -> Buffer:
        """The flat weights as a DeviceBuffer, from arrays with PyTorch's names and shapes.

        `parameters` may be the `state_dict()` of a `torch.nn.LSTM`, `GRU` or `RNN`.

        Raises:
            ValueError: a name is missing or unknown, or its array has another shape.

        >>> from pycudnn import RnnDescriptor
        >>> rnn = RnnDescriptor("tanh", 1, 1, bias=False)
        >>> dnn.rnn_weights(rnn, {"weight_ih_l0": [[2.0]], "weight_hh_l0": [[3.0]]}).to_host()
        array([2., 3.])
        """
        _options("rnn_weights", descriptor, None)
        if not isinstance(parameters, Mapping):
            raise TypeError("rnn_weights: parameters must be a mapping from names to arrays")
        shapes = {part.name: part.shape for row in weight_parts(descriptor) for part in row}
        for name in (*shapes, *parameters):
            if name not in shapes or name not in parameters:
                fault, has = ("lacks", "has") if name in shapes else ("has", "lacks")
                raise ValueError(
                    f"rnn_weights: parameters {fault} {name}, which {descriptor} {has}"
                )
        parts = {n: self._run(_upload(n), (parameters[n], None), (None, None)) for n in shapes}
        tensors = {name: part._tensor for name, part in parts.items()}
        for name, tensor in tensors.items():
            expect_shape(f"rnn_weights: {name}", tensor, shapes[name], f"for {descriptor}")
        with naming("rnn_weights"):
            dtype = float_dtype(**tensors)
        w = self._run(ZEROS, (None, None), (descriptor.weight_size, dtype, None))
        for name, view in descriptor.views(w).items():
            self._run(COPY_FROM, (parts[name], view), (None, None))
        return w
