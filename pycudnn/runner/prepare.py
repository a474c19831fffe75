"""What happens when a call is not in the plan cache: check it, and find its plan."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from pycudnn.device.base import Launch
from pycudnn.device.host import untyped_array
from pycudnn.device.pool import size_class
from pycudnn.engines import Target
from pycudnn.engines.plan import Route, binding, rebound
from pycudnn.pickling import Pickled
from pycudnn.problems.copy import is_verbatim
from pycudnn.problems.dtypes import COMPLEX, FLOAT8S, FLOATS, numpy_dtype
from pycudnn.problems.problem import Problem, Scaling
from pycudnn.problems.tensor import Tensor, within_limits, within_memory
from pycudnn.runner.choosing import Chosen, ChosenBy, choose
from pycudnn.runner.operation import Operation
from pycudnn.runner.overlap import overlap, overlaps_itself, same_view
from pycudnn.runner.staging import StagedTransfer


@dataclass(frozen=True)
class PlanInfo(Pickled):
    """How a call was run.

    Attributes:
        operation: the method's name.
        engine: "graph", "classic", "kernel", "composition" or "reference".
        algorithm: what that engine chose, in its own terms.
        workspace: the bytes of device memory that the engine used, at most `workspace_limit`.
        temporaries: the bytes of device memory that held `copies`.
        copies: each operand that could not be used where it was, and why, as in "x: packed".
        transfers: the operands that were in host memory.
        fused: one kernel computed the product, its addends and its activation.
        chosen_by: "heuristic", "tuning", "disk cache" or "pin".
        steps: for a fused function, how each of its launches was run. Otherwise it is empty.

    >>> y = dnn.softmax([1.0, 2.0])
    >>> dnn.last_plan.operation, dnn.last_plan.engine
    ('softmax', 'reference')
    """

    operation: str
    engine: str
    algorithm: str
    workspace: int
    temporaries: int
    copies: tuple[str, ...]
    transfers: tuple[str, ...]
    fused: bool
    chosen_by: ChosenBy
    steps: tuple["PlanInfo", ...] = ()


def plan_info(op: Operation, problem: Problem[Any], chosen: Chosen) -> PlanInfo:
    """For a call with no operand on the host."""
    plan, shown = chosen.plan, dict(zip(problem.operands, op.names))
    copies = tuple(f"{shown[name]}: {reason}" for name, reason in plan.copies)
    memory = plan.workspace, plan.temporaries
    return PlanInfo(
        op.name,
        chosen.engine,
        plan.algorithm,
        *memory,
        copies,
        (),
        plan.fused,
        chosen.by,
        plan.parts,
    )


class OverlapError(ValueError):
    """Tells a fused function, before anything has run, that it must mind overlapping arrays."""


@dataclass(slots=True)
class Call:
    """An entry of the plan cache: all that follows from a call's key.

    Attributes:
        scratch: the size class of the plan's scratch memory, or 0.
        hazards: slots i and j, and the range in which address j minus address i lies when their
            byte ranges meet.
        allocations: for each new result on the device, its slot, tensor and size class.
        host_results: for each new result on the host, its slot and tensor.
        returned: the slot of the only result, or a slot or None for each.
        verbatim: the plan is a plain copy, which a transfer to or from the host makes needless.
        chosen: its plan. `launch` and `scratch` repeat what the hot path needs of that.
        barred: the engine and route of each plan that has failed at launch.
        staged: how its host operands travel, if they are small and some come back.
    """

    op: Operation
    problem: Problem[Any]
    tensors: list[Tensor | None]
    hazards: list[tuple[int, int, int, int]]
    allocations: list[tuple[int, Tensor, int]]
    host_results: list[tuple[int, Tensor]]
    returned: int | list[int | None]
    verbatim: bool
    nbytes: int
    packed_on_host: tuple[int, ...]
    transfers: tuple[int, ...]
    chosen: Chosen = field(init=False)
    launch: Launch = field(init=False)
    scratch: int = field(init=False)
    info: PlanInfo | None = None
    barred: tuple[tuple[str, Route], ...] = ()
    staged: StagedTransfer | None = None
    used: bool = False

    def use(self, chosen: Chosen) -> None:
        op, plan = self.op, chosen.plan
        bound = rebound(binding(self.problem.operands, op.scalars), self.problem.constants)
        self.chosen, self.launch = chosen, plan.bind(bound)
        self.scratch = plan.scratch and size_class(plan.scratch)
        info = plan_info(op, self.problem, chosen)
        packed = (f"{op.names[slot]}: packed on the host" for slot in self.packed_on_host)
        transfers = tuple(op.names[slot] for slot in self.transfers)
        info = replace(info, copies=(*packed, *info.copies), transfers=transfers)
        self.info = None if op.transfer_to else info


def written_pairs(op: Operation, slots: Sequence[int]) -> Iterator[tuple[int, int]]:
    """The pairs of the given slots in which the second is written."""
    pairs = ((i, j) for j in slots if j >= len(op.inputs) for i in slots if i < j)
    return pairs if op.apart is None else filter(op.apart.__contains__, pairs)


def refuse_overlap(op: Operation, i: int, j: int, a: Any, b: Any) -> None:
    aliasing = op.names[i] in op.aliases
    if not (aliasing and same_view(a, b)) and overlap(a, b):
        hint = ", and is not the very same view" if aliasing else ""
        kind = OverlapError if op.traced and op.apart is None else ValueError
        raise kind(f"{op.names[j]} overlaps {op.names[i]}{hint}")


def _refuse_dtype(op: Operation, name: str, tensor: Tensor | None) -> None:
    if tensor and tensor.dtype in COMPLEX and not op.takes_complex:
        raise TypeError(
            f"{name} is {tensor.dtype}, but this operation takes no complex numbers. "
            "The views .real and .imag give the parts"
        )
    if tensor and tensor.dtype in FLOAT8S and not op.takes_float8:
        raise TypeError(
            f"{name} is {tensor.dtype}, but this operation takes no 8-bit floats. "
            "dnn.dequantize and dnn.copy give a wider type"
        )


def checked(
    op: Operation, tensors: list[Tensor | None], options: Sequence[object], scaling: Scaling
) -> Problem[Any]:
    """The problem, with the caller's outputs in it. New outputs are added to `tensors`."""
    outputs = op.output_slots
    for slot, (name, tensor) in enumerate(zip(op.names, tensors)):
        if tensor is None and slot not in outputs and name not in op.optional:
            raise TypeError(f"{name} is None, but must be an array")
        _refuse_dtype(op, name, tensor)
        if tensor and slot >= outputs.start and overlaps_itself(untyped_array(0, tensor)):
            raise ValueError(f"{name} overlaps itself: it is {tensor}")
    problem = op.check(*tensors[: outputs.start], *tensors[outputs.stop :], *options)
    assert len(problem.operands) == len(op.names), "the check must give every operand a name"
    given: dict[str, Tensor] = {}
    for slot, (key, result), shape in zip(outputs, problem.outputs.items(), problem.shown_shapes):
        name, out = op.names[slot], tensors[slot]
        if result is None:
            if out:
                raise ValueError(f"{name} was given, but this call has no such result")
            continue
        _refuse_dtype(op, "the result", result)
        if scaling != "none" and result.dtype not in (*FLOATS, *COMPLEX):
            raise TypeError(f"alpha and beta need a floating result, and this is {result.dtype}")
        if out is None:
            tensors[slot] = within_limits(result.reshaped(shape), "the result")
        elif out.dtype != result.dtype:
            raise TypeError(f"{name} is {out.dtype}, but the result is {result.dtype}")
        elif out.shape != shape:
            raise ValueError(f"{name} is {out.shape}, but the result is {shape}")
        else:
            given[key] = out.reshaped(result.shape)
    return replace(problem.with_tensors(given), scaling=scaling)


def prepare(
    op: Operation,
    operands: Sequence[Tensor | None],
    on_host: dict[int, bool],
    options: Sequence[object],
    scaling: Scaling,
    target: Target,
) -> Call:
    """`on_host` has the slots of host arrays, and whether each has to be packed on the host."""
    tensors = list(operands)
    problem = checked(op, tensors, options, scaling)
    op = op.running(problem)
    new = [(s, t) for s, t in enumerate(tensors) if t and operands[s] is None]
    for slot, tensor in enumerate(tensors):
        # Only what lies on the device already, and is no broadcast, is known to fit there.
        if tensor and (slot in on_host or not operands[slot] or tensor.size > tensor.span):
            within_memory(tensor, op.names[slot], target.queue.device.total_memory)
    # A new result goes where the caller's own outputs are, or else where the data is.
    lead = next((s for s in op.output_slots if operands[s]), op.data)
    while lead + 1 < len(op.inputs) and operands[lead] is None:
        lead += 1
    to_host = op.transfer_to == "host" if op.transfer_to else lead in on_host
    if to_host:
        for _, tensor in new:
            numpy_dtype(tensor.dtype)

    extents = {s: t.extent for s, t in enumerate(operands) if t and t.size and s not in on_host}
    hazards = [
        (i, j, extents[i][0] - extents[j][1], extents[i][1] - extents[j][0])
        for i, j in written_pairs(op, list(extents))
    ]
    moved = sorted([*on_host, *(slot for slot, _ in new if to_host)])
    returned = [slot if tensors[slot] else None for slot in op.output_slots]
    call = Call(
        op=op,
        problem=problem,
        tensors=tensors,
        hazards=hazards,
        allocations=[] if to_host else [(s, t, size_class(t.nbytes)) for s, t in new],
        host_results=new if to_host else [],
        returned=op.output_slots[0] if len(returned) == 1 else returned,
        verbatim=len(moved) == 1 and is_verbatim(problem),
        nbytes=sum(tensor.nbytes for tensor in operands if tensor),
        packed_on_host=tuple(slot for slot, packed in on_host.items() if packed),
        transfers=tuple(moved),
    )
    call.use(choose(op, problem, target))
    return call
