"""Notes the calls that a function makes, with the checks that each would get if it ran."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from itertools import chain, repeat
from typing import Any, NoReturn, cast

import numpy as np

from pycudnn.device.pool import Memory
from pycudnn.engines.plan import Offset, Route, Source
from pycudnn.fusion.nodes import Node, as_array
from pycudnn.fusion.stand_ins import NO_VALUES, StandIn, Storage
from pycudnn.ops.copy import COPY
from pycudnn.problems.deferred import Deferred, Tape
from pycudnn.problems.messages import naming
from pycudnn.problems.options import real
from pycudnn.problems.tensor import ALIGNED, Tensor
from pycudnn.runner.bound import BoundOperands
from pycudnn.runner.cache import plain
from pycudnn.runner.composition import Value, choose_step, scaling_class
from pycudnn.runner.operands import LITERALS, Described
from pycudnn.runner.operation import Operation
from pycudnn.runner.prepare import checked, refuse_overlap, written_pairs
from pycudnn.runner.runner import Runner, tracing
from pycudnn.runner.session import Session


@lru_cache(maxsize=256)
def _reader(names: tuple[str, ...]) -> Operation:
    return Operation("", names, COPY.check, {}, takes_complex=True)


def read_arrays(session: Session, names: tuple[str, ...], arrays: Sequence[Any]) -> BoundOperands:
    """Checks arrays as any operation would its inputs."""
    bound = BoundOperands(session, _reader(names), arrays)
    bound.bind_all()
    return bound


def float_name(place: int) -> str:
    return f"float {place}"


class Trace:
    """
    Attributes:
        storages: by name. Those of the arguments come first.
        held: by the name of its storage, each array that the function closes over, and each list.
        overlapping: the arrays that exist before the call may overlap one another.
    """

    def __init__(self, methods: object, runner: Runner, floats: int, overlapping: bool) -> None:
        self._methods, self._runner, self.queue = methods, runner, runner.queue
        self.thread = threading.get_ident()
        self.tape = Tape(floats)
        self.overlapping = overlapping
        self.nodes: list[Node] = []
        self.storages: dict[str, Storage] = {}
        self.held: dict[str, object] = {}
        self._closed_over: list[tuple[int, StandIn]] = []

    @contextmanager
    def taking_calls(self, name: str) -> Iterator[None]:
        """Holds the handle's lock, so the calls of other threads wait and are not traced."""

        def refuse() -> NoReturn:
            raise ValueError(
                f"{name} is a fused function, so it can only call operations. "
                "Wait, capture, change the stream and use raw outside it"
            )

        runner = self._runner
        with runner.selected():
            enter, runner.enter, runner.tracer = runner.enter, refuse, self
            outer, tracing[self.thread] = tracing.get(self.thread), runner
            try:
                yield
            finally:
                runner.enter, runner.tracer = enter, None
                del tracing[self.thread]
                tracing.update({self.thread: outer} if outer else {})
                for storage in self.storages.values():
                    storage.methods = None

    def new(self, tensor: Tensor, label: str = "", on_host: bool = False) -> StandIn:
        name = f"array {len(self.storages)}"
        storage = Storage(name, tensor, self._runner, self._methods, label, on_host)
        self.storages[name], array = storage, object.__new__(StandIn)
        # Views work out their alignment from this address.
        address = tensor.alignment % ALIGNED
        array._fill(address, tensor, cast(Memory, storage), self.queue.device, None)
        return array

    def empty(self, tensor: Tensor) -> StandIn:
        return self.new(tensor)

    def value(self, array: StandIn) -> Value:
        storage = array.storage
        if self.storages.get(storage.name) is not storage:
            storage.refuse()
        start = Offset(storage.name, array._address - storage.tensor.alignment % ALIGNED)
        return Value(array._tensor, start)

    def adopt(self, array: StandIn) -> tuple[None, None]:
        """As a session's, so that operands are read here just as they are in a call."""
        self.value(array)
        return None, None

    def stand_in(self, array: Any, name: str) -> StandIn:
        """For an array that the function has in hand, which it may have closed over."""
        if isinstance(array, StandIn):
            return array
        bound = read_arrays(self._runner, (name,), [array])
        if bound.hosts:
            raise TypeError(
                f"{name} is a host array, but not an argument of the fused function, so it would "
                "go stale. Pass it as an argument, or close over dnn.to_device of it"
            )
        address, tensor = bound.pointers[0], cast(Tensor, bound.tensors[0])
        low, high = (address + offset for offset in tensor.extent)
        # Views such as w and w.T share a storage, so that how they overlap is known.
        for start, known in self._closed_over:
            whole = known._tensor
            within = start <= low and high <= start + whole.nbytes and whole.is_dense
            if within or (start, whole) == (address, tensor):
                return known._view(tensor, address - start)
        self._closed_over.append((address, self._hold(array, tensor, "a closed-over array", False)))
        return self._closed_over[-1][1]

    def _hold(self, array: object, tensor: Tensor, label: str, on_host: bool) -> StandIn:
        stand_in = self.new(tensor, label, on_host)
        self.held[stand_in.storage.name] = array
        return stand_in

    def copy(self, array: StandIn) -> StandIn:
        result: StandIn = self.call(COPY, (array, None), (None, None), 1.0, 0.0, ())
        return result

    def stand_ins(self, names: tuple[str, ...], arrays: Sequence[Any]) -> list[StandIn]:
        """For the arguments of a fused function within this one."""
        return self._read(_reader(names), arrays)[0]

    def _read(
        self, op: Operation, operands: Sequence[Any]
    ) -> tuple[list[Any], list[Tensor | None]]:
        """The stand-in of each operand, and the tensor that the call sees."""
        arrays: list[Any] = [each.array if type(each) is Described else each for each in operands]
        for slot, array in enumerate(arrays):
            if not (array is None or type(array) in LITERALS or isinstance(array, np.generic)):
                arrays[slot] = self.stand_in(array, op.names[slot])
        given = [
            each._replace(array=array) if type(each) is Described else array
            for each, array in zip(operands, arrays)
        ]
        bound = BoundOperands(cast(Session, self), op, given)
        bound.bind_all()
        for slot, (constant, form) in bound.hosts.items():
            arrays[slot] = self._hold(constant, form.tensor, "a list", True)
        return arrays, bound.tensors

    def _admitted(self, op: Operation, operands: Sequence[Any]) -> list[Value | None]:
        arrays, tensors = self._read(op, operands)
        if self.overlapping:
            self._detach_inputs(op, arrays, tensors)
        return [self.value(a).view(t) if t else None for a, t in zip(arrays, tensors)]

    def _detach_inputs(self, op: Operation, arrays: list[Any], tensors: list[Any]) -> None:
        """A call that writes one of the user's arrays reads copies of the others."""
        theirs = {s: a.storage for s, a in enumerate(arrays) if a is not None and a.storage.label}
        written = {storage for slot, storage in theirs.items() if slot >= len(op.inputs)}
        for slot, storage in theirs.items():
            if slot < len(op.inputs) and written - {storage}:
                arrays[slot] = self.copy(arrays[slot]._view(tensors[slot]))
                tensors[slot] = arrays[slot]._tensor

    def _source(self, name: str, value: Any) -> Source:
        if isinstance(value, Deferred):
            return float_name(value.place_on(self.tape))
        return real(name, value)

    def call(
        self,
        op: Operation,
        operands: Sequence[Any],
        options: tuple[Any, ...],
        alpha: Any,
        beta: Any,
        own_scalars: tuple[float, ...],
    ) -> Any:
        """As `Runner.run`."""
        if op.transfer_to == "host":
            raise TypeError(NO_VALUES.format(op.name))
        with naming(op.name):
            # A call may end its scalars early.
            numbers = chain((alpha, beta), own_scalars or (), repeat(0.0))
            scalars = {
                n: self._source(n, v) for n, v in zip(("alpha", "beta", *op.scalars), numbers)
            }
            values = self._admitted(op, operands)
            tensors = [value and value.tensor for value in values]
            problem = checked(op, tensors, plain(options), scaling_class(scalars))
            present = {slot: value for slot, value in enumerate(values) if value}
            for i, j in written_pairs(op, list(present)):
                if present[i].start.name == present[j].start.name:
                    refuse_overlap(op, i, j, as_array(present[i]), as_array(present[j]))
            new = {slot: t for slot, t in enumerate(tensors) if t and slot not in present}
            if new and scalars["beta"]:
                raise ValueError(f"beta is {beta}, which needs out: there is nothing to add to")
        results: list[Any] = [each.array if type(each) is Described else each for each in operands]
        for slot, tensor in new.items():
            results[slot] = self.new(tensor)
            present[slot] = self.value(results[slot])
        names = list(problem.operands)
        starts = {names[slot]: value.start for slot, value in present.items()}
        scalars |= problem.constants
        self.nodes.append(Node(op, problem, starts, scalars, len(op.inputs) in new))
        outputs = [results[slot] for slot in op.output_slots]
        return outputs[0] if len(outputs) == 1 else outputs

    def latest_route(self) -> Route:
        node = self.nodes[-1]
        chosen = choose_step(node.op, node.problem, self._runner.target)
        self.nodes[-1] = replace(node, chosen=chosen)
        return chosen.plan.route
