"""Makes an operation of a trace, so that the runner treats a fused function as one call."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from operator import itemgetter
from typing import Any

from pycudnn.engines import Plan, Target
from pycudnn.engines.answers import Composition
from pycudnn.engines.plan import Offset
from pycudnn.fusion.grouping import grouped
from pycudnn.fusion.nodes import Aliasing, Node, is_same
from pycudnn.fusion.products import planned, with_epilogues
from pycudnn.fusion.stand_ins import Storage
from pycudnn.fusion.structure import ARRAY, Skeleton, put_together, take_apart
from pycudnn.fusion.trace import Trace, float_name
from pycudnn.problems.deferred import Tape
from pycudnn.problems.messages import brief
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import Tensor
from pycudnn.runner.adapters import composed
from pycudnn.runner.composition import Value
from pycudnn.runner.operation import Operation
from pycudnn.runner.prepare import plan_info


@dataclass(slots=True)
class Program:
    """A function, as traced for one signature.

    Attributes:
        held: the operands that are no arguments. They follow those in a call's list of arrays.
        operands: picks those of `op` from that list.
        written: the arguments that it writes.
        returned: what the function returns, the place of each of its arrays in that list or among
            the results after it, and the place of each of its floats.
        returns_result: it returns the operation's only result, and nothing else.
        overlapping: the program for calls whose arrays overlap, once there has been one.
    """

    op: Operation
    held: list[object]
    operands: Callable[[list[Any]], Sequence[Any]]
    written: list[int]
    tape: Tape
    returned: tuple[Skeleton, list[int], list[int]]
    returns_result: bool
    overlapping: "Program | None" = None
    used: bool = False

    def returning(self, arrays: list[Any], results: Any, scalars: tuple[float, ...]) -> Any:
        skeleton, array_places, float_places = self.returned
        arrays = arrays + ([results] if len(self.op.outputs) == 1 else results)
        found = map(arrays.__getitem__, array_places), map(scalars.__getitem__, float_places)
        return put_together(skeleton, *found)


def _whole(storage: Storage) -> Value:
    return Value(storage.tensor, Offset(storage.name))


def _results(trace: Trace, returned: Sequence[Any]) -> tuple[list[str], dict[str, Tensor]]:
    """The storage of each returned array, and the tensor of each of those that is a new result.

    An array that is all of a temporary takes its place. Any other view is copied.
    """
    names, new = list[str](), dict[str, Tensor]()
    for each in returned:
        array = trace.stand_in(each, "a result")
        (tensor, start), storage = trace.value(array), array.storage
        if storage.label:
            usable = is_same(trace.value(array), _whole(storage))
        else:
            fills = tensor.is_dense and not start.nbytes and tensor.nbytes == storage.tensor.nbytes
            usable = fills and new.get(storage.name, tensor) == tensor
        if not usable:
            array = trace.copy(array)
        names.append(array.storage.name)
        if not array.storage.label:
            new[array.storage.name] = array._tensor
    return names, new


def _is_overwritten(storage: Storage, nodes: Sequence[Node]) -> bool:
    """Whether its old values are never read, so that a host array need not be sent."""
    first = next(n for n in nodes if any(v.start.name == storage.name for v in n.touches))
    unread = all(value.start.name != storage.name for value in first.reads.values())
    return unread and any(is_same(value, _whole(storage)) for value in first.writes)


def _lengths(nodes: Sequence[Node], inputs: Sequence[Storage]) -> dict[str, int]:
    """The bounds of the inputs that a step takes as lengths."""
    bounds = [
        (most, storage.name)
        for node in nodes
        for name, most in node.problem.lengths.items()
        for storage in inputs
        if name in node.starts and node.starts[name] == Offset(storage.name)
        if storage.tensor.shape == (node.problem[name].size,)
    ]
    return {name: most for most, name in sorted(bounds, reverse=True)}


def _check(
    problem: Problem[None], labels: Mapping[str, str], *given: Tensor | None
) -> Problem[None]:
    """The signature holds the arguments to their tensors, but not what the function closes over."""
    for (name, traced), tensor in zip({**problem.inputs, **problem.updated}.items(), given):
        if tensor != traced:
            raise ValueError(f"{labels[name]} is {tensor}, but was {traced} when it was traced")
    return problem


def _plan(
    nodes: Sequence[Node], temporaries: Mapping[str, int], problem: Problem[None], target: Target
) -> Plan:
    pairs = [pair for node in nodes for pair in planned(node, target)]
    steps = [
        # An operand that is left out still needs an address, which nothing reads.
        (
            partial(_ready, chosen.plan),
            {**dict.fromkeys(node.problem.operands, "scratch"), **node.starts, **node.scalars},
        )
        for node, chosen in pairs
    ]
    parts = tuple(plan_info(node.op, node.problem, chosen) for node, chosen in pairs)
    algorithm = ", ".join(part.operation for part in parts)
    return replace(
        composed(Composition(algorithm, steps, temporaries), target),
        parts=parts,
        fused=len(parts) == 1 and parts[0].fused,
        slow=False,  # A step that is slow has warned by itself.
        provisional=any(chosen.provisional for _, chosen in pairs),
        uncompiled=any(chosen.uncompiled for _, chosen in pairs),
    )


def _ready(plan: Plan, target: Target) -> Plan:
    return plan


def _picker(places: list[int]) -> Callable[[list[Any]], Sequence[Any]]:
    """An itemgetter of one place gives no tuple."""
    return itemgetter(*places) if len(places) > 1 else lambda arrays: [arrays[p] for p in places]


def program_of(name: str, trace: Trace, arguments: int, returned: object) -> Program:
    """The trace's first storages are those of the `arguments`."""
    arrays: list[Any] = []
    floats: list[Any] = []
    skeleton = take_apart(returned, arrays, floats, fixed=True)
    if returned is not None and skeleton != ARRAY and not isinstance(returned, tuple | list | dict):
        raise TypeError(f"it returns {brief(returned)}, but must return arrays or None")
    result_names, new = _results(trace, arrays)
    given = [storage for storage in trace.storages.values() if storage.label]
    order = [storage.name for storage in given]
    visible, aliasing = {*order, *new}, Aliasing(order if trace.overlapping else ())
    nodes = grouped(with_epilogues(trace.nodes, visible, aliasing), visible, aliasing)

    changed = {value.start.name for node in trace.nodes for value in node.writes}
    inputs = [storage for storage in given if storage.name not in changed]
    # The runner puts new results where the outputs are, which must be the first array's side.
    outputs = [
        storage
        for storage in given[:arguments]
        if storage.name in changed and not trace.overlapping
        if storage.on_host == given[0].on_host and _is_overwritten(storage, trace.nodes)
    ]
    updated = [storage for storage in given if storage not in (*inputs, *outputs)]
    problem = Problem(
        {storage.name: storage.tensor for storage in inputs},
        new | {storage.name: storage.tensor for storage in outputs},
        None,
        updated={storage.name: storage.tensor for storage in updated},
        lengths=_lengths(trace.nodes, inputs),
    )
    labels = {storage.name: storage.label for storage in given}
    labels |= {each: f"result {number}" for number, each in enumerate(new)}
    slots = {each: slot for slot, each in enumerate(problem.operands)}
    temporaries = {n: s.tensor.nbytes for n, s in trace.storages.items() if n not in visible}
    # No order of steps helps two arrays that one call writes.
    written = [{value.start.name for value in node.writes} & {*slots} for node in trace.nodes]
    together = {
        p for each in written for p in combinations(sorted(map(slots.__getitem__, each)), 2)
    }
    op = Operation(
        name,
        tuple(map(labels.__getitem__, problem.inputs)),
        partial(_check, problem, labels),
        {"composition": partial(_plan, nodes, temporaries)},
        outputs=tuple(map(labels.__getitem__, problem.outputs)),
        updated=tuple(map(labels.__getitem__, problem.updated)),
        scalars=tuple(map(float_name, range(trace.tape.size))),
        data=slots[order[0]] if order else 0,
        takes_complex=True,
        takes_float8=True,
        traced=True,
        apart=together if trace.overlapping else None,
    )
    # A call lists its arguments, the held arrays, one None for all new results, and the results.
    places = {each: place for place, each in enumerate(order)}
    result_places = places | {each: len(order) + 1 + place for place, each in enumerate(new)}
    return Program(
        op,
        held=[*trace.held.values(), None],
        operands=_picker([places.get(each, len(order)) for each in problem.operands]),
        written=[place for place in range(arguments) if order[place] in changed],
        tape=trace.tape,
        returned=(
            skeleton,
            [result_places[each] for each in result_names],
            [each.place_on(trace.tape) for each in floats],
        ),
        returns_result=skeleton == ARRAY and list(problem.outputs) == result_names,
    )
