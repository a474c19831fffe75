"""`dnn.fuse`: arguments -> signature -> traced program -> one call of the runner"""

import inspect
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import update_wrapper
from operator import is_
from typing import Any, cast

import numpy as np

from pycudnn.buffer import DeviceBuffer
from pycudnn.device.protocols import FAST_READERS
from pycudnn.fusion.mirror import mirrored
from pycudnn.fusion.program import Program, program_of
from pycudnn.fusion.structure import FLOAT, Skeleton, array_labels, put_together, take_apart
from pycudnn.fusion.trace import Trace, read_arrays
from pycudnn.problems.deferred import Deferred
from pycudnn.problems.messages import brief, naming, warn
from pycudnn.problems.tensor import Tensor
from pycudnn.runner.cache import PlanCache
from pycudnn.runner.prepare import OverlapError
from pycudnn.runner.runner import Runner

_PLAIN = (int, bool, str, type(None))
_MAX_TRACES_IN_A_ROW = 24
_MAX_TRACES = 256
"""Past either of these it warns. An optimiser meets some tens of shapes, again and again."""


class FusedFunction:
    def __init__(self, methods: object, runner: Runner, function: Callable[..., Any]) -> None:
        if not callable(function):
            raise TypeError(f"fuse: function must be callable, not {brief(function)}")
        if not runner.usable:
            runner.enter()  # It says why.
        update_wrapper(self, function, updated=())
        self._methods, self._runner, self._function = methods, runner, function
        self._name: str = getattr(function, "__name__", type(function).__name__)
        self._programs = runner.programs[id(self)] = PlanCache[Program]()
        self._traces = self._traces_in_a_row = 0
        self._warned = False

    def __repr__(self) -> str:
        return f"<fused function {self._name}>"

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Buffers and floats take the short way, which is written flat as `Runner.run` is."""
        trace: Any = self._runner.tracer
        if trace and trace.thread == threading.get_ident():
            return self._inline(trace, args, kwargs)
        signature: list[Any] = []
        arrays: list[Any] = []
        floats: list[float] = []
        unread = False
        for value in args:
            kind = type(value)
            if kind is DeviceBuffer:
                signature.append(value._key)
                arrays.append(value)
            elif kind is float:
                signature.append(FLOAT)
                floats.append(value)
            elif (read := FAST_READERS.get(kind)) and (seen := read(value)):
                signature.append(seen[1])
                arrays.append(value)
            else:
                signature.append(take_apart(value, arrays, floats))
                unread = unread or kind not in _PLAIN
        if kwargs:
            signature.append((None, take_apart(kwargs, arrays, floats)))
        if unread or kwargs:
            signature += self._keys(arrays)
        if program := self._programs.get(tuple(signature)):
            program.used, self._traces_in_a_row = True, 0
        else:
            program = self._traced(args, kwargs, tuple(signature))
        try:
            return self._run(program, arrays, floats)
        except OverlapError:
            pass
        return self._run_overlapping(program, args, kwargs)

    def _keys(self, arrays: list[Any]) -> list[object]:
        """What tells the arrays' tensors apart. It also makes NumPy arrays of any lists."""
        if all(type(array) in (DeviceBuffer, np.ndarray) for array in arrays):
            return [
                a._key if type(a) is DeviceBuffer else (a.shape, a.strides, a.dtype) for a in arrays
            ]
        try:
            bound = read_arrays(self._runner, ("",) * len(arrays), arrays)
        except (TypeError, ValueError):  # Tracing says what is wrong, by the argument's name.
            return [object()]
        for place, (array, _) in bound.hosts.items():
            if type(arrays[place]) is list:
                arrays[place], array.flags.writeable = array, False
        return [(tensor, place in bound.hosts) for place, tensor in enumerate(bound.tensors)]

    def _run(self, program: Program, arrays: list[Any], floats: list[float]) -> Any:
        arrays = arrays + program.held
        scalars = program.tape.values(floats, self._name) if program.tape.steps else tuple(floats)
        results = self._runner.run(program.op, program.operands(arrays), (), 1.0, 0.0, scalars)
        return results if program.returns_result else program.returning(arrays, results, scalars)

    def _labels(self, skeleton: Any) -> tuple[str, ...]:
        """What the function calls each array of its arguments and then of its keywords."""
        (_, _, positional), (_, keywords, named) = skeleton[2]
        names = [f"argument {place}" for place in range(len(positional))]
        with suppress(ValueError):  # Not every callable has a signature.
            listed = inspect.signature(self._function).parameters.values()
            own = [each.name for each in listed if each.kind < each.VAR_POSITIONAL]
            names[: len(own)] = own[: len(names)]
        parts = zip((*positional, *named), (*names, *keywords))
        return tuple(label for part, name in parts for label in array_labels(part, name))

    def _traced(self, args: Any, kwargs: Any, signature: tuple[Any, ...] | None) -> Program:
        """With no signature, the program is for arrays that overlap, and is not kept here."""
        arrays: list[Any] = []
        floats: list[float] = []
        skeleton = take_apart((args, kwargs), arrays, floats)
        labels = self._labels(skeleton)
        trace = Trace(self._methods, self._runner, len(floats), overlapping=signature is None)
        with trace.taking_calls(self._name):
            if known := signature is not None and self._programs.get(signature):
                return known  # Another thread was first.
            with naming(self._name):
                bound = read_arrays(self._runner, labels, arrays)
            stand_ins = [
                trace.new(cast(Tensor, tensor), label, place in bound.hosts)
                for place, (tensor, label) in enumerate(zip(bound.tensors, labels))
            ]
            deferred = [Deferred(trace.tape, place) for place in range(len(floats))]
            returned = self._call_function(skeleton, stand_ins, deferred)
            with naming(self._name):
                program = program_of(self._name, trace, len(arrays), returned)
            if signature is not None:
                self._programs.add(signature, program)
        self._count_trace()
        return program

    def _count_trace(self) -> None:
        self._traces += 1
        self._traces_in_a_row += 1
        often = self._traces > _MAX_TRACES or self._traces_in_a_row > _MAX_TRACES_IN_A_ROW
        if often and not self._warned:
            self._warned = True
            warn(
                f"{self._name} keeps being traced anew, which takes milliseconds each time. "
                "Each new shape, dtype, int or string among its arguments does that. "
                "Pass a number that changes as a float"
            )

    def _inline(self, trace: Trace, args: Any, kwargs: Any) -> Any:
        """Within another fused function, its calls join that one's."""
        arrays: list[Any] = []
        floats: list[Any] = []
        skeleton = take_apart((args, kwargs), arrays, floats)
        with naming(self._name):
            stand_ins = trace.stand_ins(self._labels(skeleton), arrays)
        return self._call_function(skeleton, stand_ins, floats)

    def _call_function(self, skeleton: Skeleton, stand_ins: list[Any], floats: list[Any]) -> Any:
        """It gets copies of the caller's lists and dicts, so a change to one would be lost."""
        args, kwargs = put_together(skeleton, iter(stand_ins), iter(floats))
        returned = self._function(*args, **kwargs)
        arrays_after: list[Any] = []
        floats_after: list[Any] = []
        alike = take_apart((args, kwargs), arrays_after, floats_after) == skeleton
        if not (alike and all(map(is_, (*arrays_after, *floats_after), (*stand_ins, *floats)))):
            raise TypeError(
                f"{self._name} changes a list or a dict among its arguments, which its caller "
                "would never see. Write to the array with out= or +=, or return the new one"
            )
        return returned

    def _run_overlapping(self, program: Program, args: Any, kwargs: Any) -> Any:
        """An array that it writes overlaps another, which the usual program took to be apart."""
        arrays: list[Any] = []
        floats: list[float] = []
        skeleton = take_apart((args, kwargs), arrays, floats)
        self._keys(arrays)
        bound = read_arrays(self._runner, ("",) * len(arrays), arrays)
        hosts = {place: array for place, (array, _) in bound.hosts.items()}
        if not hosts:
            program.overlapping = program.overlapping or self._traced(args, kwargs, None)
            return self._run(program.overlapping, arrays, floats)
        with naming(self._name):
            mirrors = mirrored(self._runner, hosts)
        on_device = (mirrors.get(place, array) for place, array in enumerate(arrays))
        args, kwargs = put_together(skeleton, on_device, iter(floats))
        results: list[Any] = []
        returned = take_apart(self(*args, **kwargs), results, [], fixed=True)
        for place in hosts.keys() & program.written:
            mirrors[place].to_host(hosts[place])
        given = {id(array): array for array in (*arrays, *program.held)}
        given |= {id(mirror): arrays[place] for place, mirror in mirrors.items()}
        brought = (
            given.get(id(r), r) if id(r) in given or 0 not in hosts else r.to_host()
            for r in results
        )
        return put_together(returned, brought, iter(()))
