"""cudnnRNNForward, cudnnRNNBackwardData_v8 and cudnnRNNBackwardWeights_v8.

The lengths are in the data descriptors. Since 8.9.1 cuDNN needs no copy of them on the device.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from math import prod
from typing import Any

import numpy as np

from pycudnn import raw
from pycudnn._ffi import lib
from pycudnn._ffi.status import call_cuda, call_cudnn
from pycudnn.engines import Answer, Plan, Refusal, Rewrite, Target
from pycudnn.engines.answers import rewrite_to
from pycudnn.engines.classic import calls
from pycudnn.engines.plan import calling
from pycudnn.engines.steps import Steps, in_turn
from pycudnn.errors import NotSupportedError
from pycudnn.ops.rnn.algorithm import Algorithm, algorithms, math_type
from pycudnn.ops.rnn.problem import Recurrence, RnnDescriptor, weight_parts
from pycudnn.problems.dtypes import DTYPES, FLOATS, HALVES, accumulator
from pycudnn.problems.options import INT_LIMIT
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import Tensor
from pycudnn.raw.objects import borrowed_handle

_CELLS = {
    "lstm": lib.CUDNN_LSTM,
    "gru": lib.CUDNN_GRU,
    "tanh": lib.CUDNN_RNN_TANH,
    "relu": lib.CUDNN_RNN_RELU,
}
_MAX_STEPS = 65535
_SOMEWHERE = 2**20
"""An address for the calls that only note it or add to it."""
_ZERO = np.float64(0)
"""It reads as zero in every float type."""


def state_bytes(target: Target) -> int:
    return raw.cudnnDropoutGetStatesSize(target.handle)


def reserve_bytes(target: Target, params: Recurrence, dtype: str) -> int:
    return _network(target, params, dtype, training=True).marked_reserve_bytes


class _Network:
    """The native descriptors of one problem, and the sizes that cuDNN gives for them."""

    def __init__(
        self, target: Target, params: Recurrence, algorithm: Algorithm, training: bool
    ) -> None:
        rnn, lengths, dtype = params.rnn, params.lengths, algorithm.dtype
        self.target, self.params, self.dtype = target, params, dtype
        self.handle = target.handle
        # Steps that no sequence reaches are left out. They lie at the end of x and y.
        steps, batch, width = max(lengths), len(lengths), rnn.directions * rnn.hidden_size
        if steps > _MAX_STEPS:
            raise NotSupportedError(f"the limit of a sequence is {_MAX_STEPS} steps")
        widest = max(rnn.input_size, len(rnn.gates) * width)
        if max(steps * batch * widest, rnn.weight_size) >= INT_LIMIT:
            raise NotSupportedError("the limit of x, w and a layer's gates is 2**31 - 1 elements")
        ragged, math = min(lengths) < steps, math_type(target, params, algorithm)
        if refusal := _misplaced_weights(int(self.handle), rnn, dtype, math):
            raise NotSupportedError(refusal.reason)

        self.dropout = calls.descriptor("Dropout", self.handle, 0.0, 0, 0, 0)
        self.state_bytes = state_bytes(target) if params.dropout else 0
        self._use_state(_SOMEWHERE)
        small = lib.CUDNN_RNN_ALGO_PERSIST_STATIC_SMALL_H
        code = small if algorithm.persistent else lib.CUDNN_RNN_ALGO_STANDARD
        self._fields = code, *_network_fields(rnn, dtype, math, self.dropout, ragged)
        self.rnn = _network_descriptor(self._fields)

        # Sequences of one length are packed as they lie, so cuDNN has nothing to rearrange.
        layout = lib.CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_PACKED
        if ragged:
            layout = lib.CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_UNPACKED
        self.x, self.y = (
            calls.descriptor(
                "RNNData", calls.data_type(dtype), layout, steps, batch, n, lengths, _ZERO
            )
            for n in (rnn.input_size, width)
        )
        h = Tensor.dense((rnn.layers * rnn.directions, batch, rnn.hidden_size), dtype)
        self.h = calls.tensor_descriptor(h, rank=3)
        self.mode = lib.CUDNN_FWD_MODE_TRAINING if training else lib.CUDNN_FWD_MODE_INFERENCE
        sizes = raw.cudnnGetRNNTempSpaceSizes(self.handle, self.rnn, self.mode, self.x)
        # cuDNN refuses a null pointer for either, even where it needs no bytes.
        self.workspace: int = max(sizes[0], 16)
        self.reserve_bytes: int = max(sizes[1], 16) if training else 0
        # Two algorithms may fill reserves of one size differently. Bytes left over tell them apart,
        # so that a backward pass under another workspace limit cannot misread one.
        self.marked_reserve_bytes = self.reserve_bytes + algorithm.persistent
        self.marked_reserve_bytes += 2 * (dtype in HALVES)

    def _use_state(self, address: int) -> None:
        if rate := self.params.dropout:
            state = self.dropout, self.handle, rate, address, self.state_bytes, 0
            raw.cudnnRestoreDropoutDescriptor(*state)

    def dropout_steps(self) -> list[Plan]:
        """What points the descriptors at the state of each call."""

        def point_at(state: int) -> None:
            self._use_state(state)
            raw.cudnnSetRNNDescriptor_v8(self.rnn, *self._fields)

        return [Plan(calling(point_at, "state"), "dropout")] if self.params.dropout else []

    def call(self, function: Callable[..., int], signature: str) -> Plan:
        """`signature` names the arguments after the descriptor. What is absent has address 0."""
        fixed = {
            "mode": self.mode,
            "add": lib.CUDNN_WGRAD_MODE_ADD,
            "lengths": 0,
            "x_desc": self.x,
            "y_desc": self.y,
            "h_desc": self.h,
            "w_bytes": self.params.rnn.weight_size * DTYPES[self.dtype].itemsize,
        }
        arguments = [self.rnn, *(fixed.get(name, name) for name in signature.split())]
        arguments += [self.workspace, "scratch", self.reserve_bytes, "reserve"]
        return calls.call_plan(self.target, function, arguments, self.dtype, self.workspace)


def _network_descriptor(fields: Sequence[Any]) -> "raw.cudnnRNNDescriptor_t":
    network = raw.cudnnCreateRNNDescriptor()
    raw.cudnnSetRNNDescriptor_v8(network, *fields)
    return network


def _network_fields(
    rnn: RnnDescriptor, dtype: str, math: int, dropout: object, ragged: bool
) -> tuple[Any, ...]:
    return (
        _CELLS[rnn.cell],
        lib.CUDNN_RNN_DOUBLE_BIAS if rnn.bias else lib.CUDNN_RNN_NO_BIAS,
        lib.CUDNN_BIDIRECTIONAL if rnn.bidirectional else lib.CUDNN_UNIDIRECTIONAL,
        lib.CUDNN_LINEAR_INPUT,
        calls.data_type(dtype),
        calls.data_type(accumulator(dtype)),
        math,
        rnn.input_size,
        rnn.hidden_size,
        rnn.hidden_size,  # No projection.
        rnn.layers,
        dropout,
        lib.CUDNN_RNN_PADDED_IO_ENABLED if ragged else lib.CUDNN_RNN_PADDED_IO_DISABLED,
    )


@lru_cache(maxsize=64)
def _misplaced_weights(address: int, rnn: RnnDescriptor, dtype: str, math: int) -> Refusal | None:
    """cuDNN does not promise its layout, so it is asked whether that is the one we publish."""
    handle = borrowed_handle(address)  # The cache must not keep a handle alive.
    dropout = calls.descriptor("Dropout", handle, 0.0, 0, 0, 0)
    fields = lib.CUDNN_RNN_ALGO_STANDARD, *_network_fields(rnn, dtype, math, dropout, False)
    network = _network_descriptor(fields)
    itemsize, gates = DTYPES[dtype].itemsize, len(rnn.gates)
    nbytes = raw.cudnnGetRNNWeightSpaceSize(handle, network)
    if nbytes != (expected := rnn.weight_size * itemsize):
        return Refusal(f"cuDNN keeps the weights in {nbytes} bytes, not {expected}")
    matrix, bias = (calls.tensor_descriptor(Tensor.dense([1], dtype)) for _ in range(2))
    for row, parts in enumerate(weight_parts(rnn)):
        for number in range(2 * gates):
            query = handle, network, row, nbytes, _SOMEWHERE, number
            found = raw.cudnnGetRNNWeightParams(*query, matrix, bias)
            source, gate = divmod(number, gates)
            for address, part in zip(found, parts[source::2]):
                ours = (part.start + gate * prod(part.shape) // gates) * itemsize
                if (theirs := address - _SOMEWHERE) != ours:
                    return Refusal(f"cuDNN has gate {gate} of {part.name} at {theirs}, not {ours}")
    return None


def _network(target: Target, params: Recurrence, dtype: str, training: bool) -> _Network:
    """On the best algorithm that cuDNN takes and that keeps to the workspace limit."""
    *better, last = algorithms(target, params, dtype, training)
    for algorithm in better:
        with suppress(NotSupportedError):  # The persistent one of 9.19 needs biases, for one.
            network = _Network(target, params, algorithm, training)
            if network.workspace <= target.settings.workspace_limit:
                return network
    return _Network(target, params, last, training)


def _conform(problem: Problem[Recurrence], network: _Network) -> Rewrite | Refusal | None:
    # A call that finds no room for its workspace is planned again, under a lower limit.
    if "reserve" in problem.tensors and problem["reserve"].size != network.marked_reserve_bytes:
        return Refusal("the reserve space is for another algorithm")
    wanted = {
        name: Tensor.dense(t.shape, network.dtype if t.dtype in FLOATS else t.dtype)
        for name, t in problem.tensors.items()
    }
    return rewrite_to(problem.with_stand_ins(wanted), problem)


def _padding_steps(problem: Problem[Recurrence], target: Target, name: str) -> list[Plan]:
    padded = min(problem.params.lengths) < problem[name].shape[0]
    return [_zeroing(problem, target, name)] if padded else []


def _zeroing(problem: Problem[Recurrence], target: Target, name: str) -> Plan:
    queue, nbytes = target.gpu_queue.native, problem[name].nbytes
    return Plan(
        calling(lambda to: call_cuda(lib.cuMemsetD8Async, to, 0, nbytes, queue.stream), name),
        "memset",
    )


def plan_forward(problem: Problem[Recurrence], target: Target) -> Answer:
    network = _network(target, problem.params, problem.output.dtype, "reserve" in problem.tensors)
    if answer := _conform(problem, network):
        return answer
    signature = "mode lengths x_desc x y_desc y h_desc h0 h h_desc c0 c w_bytes w"
    forward = network.call(lib.cudnnRNNForward, signature)
    first = network.dropout_steps() + _padding_steps(problem, target, "y")
    return in_turn([*first, forward], forward.algorithm)


def plan_backward(problem: Problem[Recurrence], target: Target) -> Answer:
    network = _network(target, problem.params, problem.output.dtype, training=True)
    if answer := _conform(problem, network):
        return answer
    plans = network.dropout_steps() + _padding_steps(problem, target, "dx")
    signature = "lengths y_desc y dy x_desc dx h_desc h0 dh dh0 h_desc c0 dc dc0 w_bytes w"
    plans.append(network.call(lib.cudnnRNNBackwardData_v8, signature))
    if "dw" in problem.tensors:
        # cuDNN can only add to dw, and reads what the data gradient left in the reserve.
        signature = "add lengths x_desc x h_desc h0 y_desc y w_bytes dw"
        plans.append(_zeroing(problem, target, "dw"))
        plans.append(network.call(lib.cudnnRNNBackwardWeights_v8, signature))
    queue, steps = target.gpu_queue.native, Steps()

    def copy(to: int, source: int) -> None:
        call_cuda(lib.cuMemcpyDtoDAsync_v2, to, source, network.reserve_bytes, queue.stream)

    # The data gradient overwrites the reserve, so a second backward pass would be wrong.
    aside = steps.temporary(network.reserve_bytes)
    steps.add(Plan(calling(copy, "copy", "reserve"), "memcpy"), copy=aside)
    steps.add(in_turn(plans, ""), reserve=aside)
    return steps.plan("cudnnRNNBackwardData_v8", [("reserve", "held aside")])


def plan_state(problem: Problem[int], target: Target) -> Answer:
    handle = target.handle
    dropout = calls.descriptor("Dropout", handle, 0.0, 0, 0, 0)
    # The states do not depend on the rate, but a rate of 0 may leave them unset.
    arguments = [dropout, handle, 0.5, "state", problem.output.nbytes, problem.params]
    seeding = partial(call_cudnn, lib.cudnnSetDropoutDescriptor)
    return calls.library_plan(seeding, arguments, "uint8", "cudnnSetDropoutDescriptor", 0)
