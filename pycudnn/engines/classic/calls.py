"""Native descriptors, and the plan of one classic call."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from pycudnn._ffi import ffi, lib
from pycudnn._ffi.owner import Owned, created
from pycudnn._ffi.status import call_cudnn, cudnn_error
from pycudnn.engines import Target
from pycudnn.engines.cudnn import DATA_TYPES
from pycudnn.problems.dtypes import HALVES
from pycudnn.problems.options import INT_LIMIT
from pycudnn.problems.plan import SCRATCH, Answer, Plan, Problem, Refusal, Rewrite, stand_ins
from pycudnn.problems.tensor import Shape, Tensor, merge_axes


def descriptor(kind: str, *fields: object, setter: str = "") -> Owned:
    """Creates a cudnn<kind>Descriptor, and sets it through cudnnSet<setter or kind>Descriptor."""
    address = created(call_cudnn, getattr(lib, f"cudnnCreate{kind}Descriptor"))
    owned = Owned(address, getattr(lib, f"cudnnDestroy{kind}Descriptor"))
    call_cudnn(getattr(lib, f"cudnnSet{setter or kind}Descriptor"), address, *fields)
    return owned


def tensor_descriptor(tensor: Tensor) -> Owned:
    """Most classic calls want four axes at least, so a smaller rank gains axes at the end."""
    ones = (1,) * (4 - tensor.rank)
    shape, strides = tensor.shape + ones, tensor.strides + ones
    dtype = DATA_TYPES[tensor.dtype]
    return descriptor("Tensor", dtype, len(shape), shape, strides, setter="TensorNd")


def conform(problem: Problem[Any], order: Sequence[int] | None = None) -> Rewrite | Refusal | None:
    """Asks for dense tensors with their axes in one order, and nothing added to the result."""
    tensors = {slot: t for slot, t in enumerate(problem.plain().tensors) if t}
    if any(tensor.dtype not in DATA_TYPES for tensor in tensors.values()):
        return Refusal("the classic calls take float types only")
    if any(tensor.size >= INT_LIMIT for tensor in tensors.values()):
        return Refusal("the limit of the classic calls is 2**31 - 1 elements")
    # cuDNN would round a half result before it scales it, and has few calls for bfloat16.
    dtypes = {tensor.dtype for tensor in tensors.values()}
    widen = len(dtypes) > 1 or "bfloat16" in dtypes
    widen |= problem.scaling == "general" and problem.output.dtype in HALVES
    dtype = ("float64" if "float64" in dtypes else "float32") if widen else problem.output.dtype

    def dense(tensor: Tensor) -> Tensor:
        # An operand of lower rank lines up with the last axes, as in broadcasting.
        own = order or tensor.order
        missing = len(own) - tensor.rank
        return Tensor.dense(
            tensor.shape, dtype, [axis - missing for axis in own if axis >= missing]
        )

    wanted = stand_ins(problem, {slot: dense(tensor) for slot, tensor in tensors.items()})
    if problem.has_epilogue:
        wanted = wanted.plain()
    return Rewrite(wanted) if wanted != problem else None


class Address(NamedTuple):
    """Among a call's arguments, the address that a slot has at launch."""

    slot: int


class Scalar(NamedTuple):
    """Among a call's arguments, a pointer to alpha or beta."""

    place: int


ALPHA, BETA, WORKSPACE = Scalar(0), Scalar(1), Address(SCRATCH)


def call_plan(
    target: Target,
    function: Callable[..., int],
    arguments: Sequence[object],
    dtype: str,
    *,
    algorithm: str = "",
    workspace: int = 0,
) -> Plan | Refusal:
    """The plan that calls `function(handle, *arguments)`, on data of type `dtype`."""
    if workspace > target.settings.workspace_limit:
        return Refusal(f"it needs {workspace:,} bytes, more than workspace_limit")
    factors = ffi.new("double[2]" if dtype == "float64" else "float[2]")
    fixed: list[object] = [target.gpu_queue.native.cudnn]
    addresses = []
    for argument in arguments:
        if isinstance(argument, Address):
            addresses.append((len(fixed), argument.slot))
        elif isinstance(argument, Scalar):
            argument = factors + argument.place
        fixed.append(argument.value if isinstance(argument, Owned) else argument)

    def launch(pointers: list[int], scalars: Sequence[float], _owners: object = arguments) -> None:
        factors[0], factors[1] = scalars[0], scalars[1]
        for place, slot in addresses:
            fixed[place] = pointers[slot]
        if status := function(*fixed):
            raise cudnn_error(status, function.__name__)

    return Plan(launch, algorithm or function.__name__, workspace)


def needing_repair(problem: Problem[Any], answer: Plan | Refusal) -> Answer:
    """A repair goes over the plain result, so any scaling has to come after it."""
    if problem.scaling != "none":
        return Rewrite(problem.plain())
    return replace(answer, needs_repair=True) if isinstance(answer, Plan) else answer


def operand(
    problem: Problem[Any], slot: int, tensor: Tensor | None = None
) -> tuple[Owned, Address]:
    """The descriptor and the address that stand for one tensor among a call's arguments."""
    tensor = tensor or problem.tensor(slot)
    return tensor_descriptor(tensor), Address(slot)


def merged_axes(
    problem: Problem[Any], slots: Sequence[int], largest: Tensor
) -> list[tuple[int, Shape]]:
    """The fewest axes that describe tensors which broadcast to `largest`, in its order."""
    spread = [problem.tensor(s).broadcast(largest.shape).transposed(largest.order) for s in slots]
    return merge_axes(spread[0].shape, [tensor.strides for tensor in spread])


def merged_operands(
    problem: Problem[Any], slots: Sequence[int], largest: Tensor
) -> list[tuple[Owned, Address]]:
    """`operand` for each slot, under `merged_axes`. A broadcast axis has size 1."""
    axes = merged_axes(problem, slots, largest)
    operands = []
    for place, slot in enumerate(slots):
        shape = [1] * (4 - len(axes)) + [size if steps[place] else 1 for size, steps in axes]
        strides = [0] * (4 - len(axes)) + [steps[place] for _, steps in axes]
        order = Tensor(tuple(shape), tuple(strides), largest.dtype).order
        operands.append(operand(problem, slot, Tensor.dense(shape, largest.dtype, order)))
    return operands
