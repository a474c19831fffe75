"""Native descriptors, and the plan of one classic call."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from pycudnn import raw
from pycudnn._ffi import ffi
from pycudnn._ffi.owner import Owned
from pycudnn._ffi.status import call_cudnn
from pycudnn.device.base import Launch
from pycudnn.engines import Answer, Plan, Refusal, Rewrite, Target
from pycudnn.engines.answers import rewrite_to
from pycudnn.engines.plan import Binding
from pycudnn.errors import NotSupportedError
from pycudnn.problems.dtypes import DTYPES, FLOATS, HALVES, drifts
from pycudnn.problems.options import INT_LIMIT
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import Shape, Tensor, merge_axes
from pycudnn.raw.objects import Descriptor

SUMMING_THREADS = 256
"""About how many threads of a classic call share one long sum, as its drift shows."""


def data_type(dtype: str) -> int:
    return int(getattr(raw, f"CUDNN_DATA_{DTYPES[dtype].cudnn}"))


def descriptor(kind: str, *fields: object, setter: str = "") -> Any:
    """Creates a cudnn<kind>Descriptor, and sets it through cudnnSet<setter or kind>Descriptor."""
    made = getattr(raw, f"cudnnCreate{kind}Descriptor")()
    getattr(raw, f"cudnnSet{setter or kind}Descriptor")(made, *fields)
    return made


def tensor_descriptor(tensor: Tensor, rank: int = 4) -> "raw.cudnnTensorDescriptor_t":
    """Most classic calls want four axes at least, so a smaller rank gains axes at the end."""
    ones = (1,) * (rank - tensor.rank)
    shape, strides = tensor.shape + ones, tensor.strides + ones
    made = raw.cudnnCreateTensorDescriptor()
    raw.cudnnSetTensorNdDescriptor(made, data_type(tensor.dtype), len(shape), shape, strides)
    return made


def expect_32_bit_sizes(problem: Problem[Any]) -> None:
    if any(tensor.size >= INT_LIMIT for tensor in problem.tensors.values()):
        raise NotSupportedError("the limit of the classic calls is 2**31 - 1 elements")


def conform(
    problem: Problem[Any], order: Sequence[int] | None = None, terms: float = 0
) -> Rewrite | Refusal | None:
    """Asks for dense tensors with their axes in one order, and nothing added to the result.

    They are float64 if a thread of cuDNN's adds so many `terms` in turn that they would drift.
    """
    tensors = problem.plain().tensors
    if any(tensor.dtype not in FLOATS for tensor in tensors.values()):
        return Refusal("the classic calls take float types only")
    expect_32_bit_sizes(problem)

    def dense(tensor: Tensor, dtype: str) -> Tensor:
        # An operand of lower rank lines up with the last axes, as in broadcasting.
        own = order or tensor.order
        missing = len(own) - tensor.rank
        return Tensor.dense(
            tensor.shape, dtype, [axis - missing for axis in own if axis >= missing]
        )

    # cuDNN has few calls for bfloat16. A half result would be rounded before cuDNN scales it, and
    # before the runner adds its stand-in to `out`.
    out, dtypes = problem.output, {tensor.dtype for tensor in tensors.values()}
    stands_in = problem.with_stand_ins({problem.output_name: dense(out, out.dtype)}).output != out
    rounds_twice = problem.scaling == "general" or (problem.scaling != "none" and stands_in)
    widen = len(dtypes) > 1 or "bfloat16" in dtypes or (rounds_twice and out.dtype in HALVES)
    dtype = ("float64" if "float64" in dtypes else "float32") if widen else out.dtype
    if drifts(out.dtype, terms):
        dtype = "float64"
    wanted = problem.with_stand_ins({name: dense(each, dtype) for name, each in tensors.items()})
    return rewrite_to(wanted.plain() if problem.has_epilogue else wanted, problem)


class Factor(NamedTuple):
    """Among a call's arguments, a pointer to alpha or beta."""

    place: int


ALPHA, BETA = Factor(0), Factor(1)


def library_plan(
    function: Callable[..., None],
    arguments: Sequence[object],
    dtype: str,
    algorithm: str,
    workspace: int,
) -> Plan:
    """The plan that calls a C function on data of type `dtype`.

    Among the arguments, a string stands for the address or the scalar of that name. They are
    converted once, so a launch calls the bare function from `lib`, and not that of `raw`.
    """
    factors = ffi.new("double[2]" if dtype == "float64" else "float[2]")

    def fixed(argument: object) -> object:
        if isinstance(argument, Factor):
            return factors + argument.place
        if isinstance(argument, Owned):  # An object of cuBLASLt's.
            return argument.value
        return int(argument) if isinstance(argument, Descriptor) else argument

    def bind(bound: Binding) -> Launch:
        values, alpha, beta = list(map(fixed, arguments)), bound["alpha"].read, bound["beta"].read
        named = [(place, bound[a].read) for place, a in enumerate(arguments) if isinstance(a, str)]

        def launch(pointers: list[int], scalars: tuple[float, ...], _: object = arguments) -> None:
            factors[0], factors[1] = alpha(pointers, scalars), beta(pointers, scalars)
            for place, read in named:
                values[place] = read(pointers, scalars)
            function(*values)

        return launch

    return Plan(bind, algorithm, workspace)


def call_plan(
    target: Target,
    function: Callable[..., int],
    arguments: Sequence[object],
    dtype: str,
    workspace: int = 0,
) -> Plan:
    """`library_plan` for a function of cuDNN's, which takes the handle first."""
    if workspace > target.settings.workspace_limit:
        raise NotSupportedError(f"it needs {workspace:,} bytes, more than workspace_limit")
    checked = partial(call_cudnn, function, target.gpu_queue.native.cudnn)
    plan = library_plan(checked, arguments, dtype, function.__name__, workspace)
    return replace(plan, runs_alone=True)


def needing_repair(problem: Problem[Any], plan: Plan) -> Answer:
    """A repair goes over the plain result, so any scaling has to come after it.

    A half result is held as float32 until then, so that it is rounded once.
    """
    plain = problem.plain()
    if plain == problem:
        return replace(plan, needs_repair=True)
    halves = {name: tensor for name, tensor in plain.tensors.items() if tensor.dtype in HALVES}
    return Rewrite(plain.with_tensors({name: t.packed("float32") for name, t in halves.items()}))


def described(tensor: Tensor, *names: str) -> list[Any]:
    """Among a call's arguments, the descriptor and the address of operands that are all alike."""
    shared = tensor_descriptor(tensor)
    return [argument for name in names for argument in (shared, name)]


def merged_axes(
    problem: Problem[Any], names: Sequence[str], largest: Tensor
) -> list[tuple[int, Shape]]:
    """The fewest axes that describe tensors which broadcast to `largest`, in its order."""
    spread = [problem[name].broadcast(largest.shape).transposed(largest.order) for name in names]
    return merge_axes(spread[0].shape, [tensor.strides for tensor in spread])


def merged_operands(
    problem: Problem[Any], names: Sequence[str], largest: Tensor
) -> list[list[Any]]:
    """`described` for each name, under `merged_axes`. A broadcast axis has size 1."""
    axes = merged_axes(problem, names, largest)
    operands = []
    for place, name in enumerate(names):
        shape = [1] * (4 - len(axes)) + [size if steps[place] else 1 for size, steps in axes]
        strides = [0] * (4 - len(axes)) + [steps[place] for _, steps in axes]
        order = Tensor(tuple(shape), tuple(strides), largest.dtype).order
        operands.append(described(Tensor.dense(shape, largest.dtype, order), name))
    return operands
