"""Assembles a kernel from the templates, and makes the plan that launches it.

Dtypes, ranks and ways of access are compiled in. Sizes, strides and scalars are arguments, so
one kernel serves every shape of its kind.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from importlib import resources
from typing import Any, NamedTuple

from pycudnn._ffi import ffi, native
from pycudnn._ffi.status import cuda_error
from pycudnn.engines import Target
from pycudnn.problems.dtypes import accumulator
from pycudnn.problems.plan import Plan, Problem, Scaling
from pycudnn.problems.tensor import ALIGNED, Shape, Tensor, merge_axes

THREADS = 256
POSITION = -1
"""As a slot: the operand has no memory, and the value of an element is its offset."""

Axis = tuple[int, Shape]
"""A size, and a stride for each operand."""


class Operand(NamedTuple):
    """A tensor, by the name that it has in C++ expressions."""

    name: str
    slot: int
    tensor: Tensor


def named_inputs(problem: Problem[Any], *names: str) -> list[Operand]:
    """The inputs that a problem has, under the given names."""
    return [Operand(n, slot, t) for slot, (n, t) in enumerate(zip(names, problem.inputs)) if t]


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def power_of_two(least: int) -> int:
    return 1 << max(least - 1, 0).bit_length()


def fastest_first(shape: Shape, operands: Sequence[Operand], order: Iterable[int]) -> list[Axis]:
    """The axes in `order`, merged where they can be, from the fastest to the slowest."""
    order = tuple(order)
    spread = [operand.tensor.broadcast(shape).transposed(order) for operand in operands]
    merged = merge_axes(spread[0].shape, [tensor.strides for tensor in spread])
    return merged[::-1] or [(1, (0,) * len(operands))]


class Packing(NamedTuple):
    """How threads take the fastest axis: `width` elements at once, with an access per operand."""

    width: int
    access: list[str]
    tail: bool

    def packed(self, axes: Sequence[Axis]) -> list[Axis]:
        """The axes, with the first counted in packs."""
        (size, steps), *rest = axes
        return [(ceil_div(size, self.width), tuple(s * self.width for s in steps)), *rest]


def choose_packing(
    operands: Sequence[Operand], axes: Sequence[Axis], lead: int, short_tail: bool = True
) -> Packing:
    """The widest packs in which operand `lead` is read as vectors along the first of `axes`.

    With `short_tail`, the last pack may be short if that axis is the only one.
    """
    (size, steps), *others = axes
    others = [axis for axis in others if axis[0] > 1]
    largest = max(o.tensor.size for o in operands if o.slot != POSITION)
    itemsize = max(
        o.tensor.itemsize for o in operands if o.slot != POSITION and o.tensor.size == largest
    )

    def access(place: int, width: int) -> str:
        tensor = operands[place].tensor
        if operands[place].slot == POSITION:
            return "POSITION"
        word = min(width * tensor.itemsize, ALIGNED)
        rows_aligned = not any(strides[place] * tensor.itemsize % word for _, strides in others)
        if width == 1 or (steps[place] == 1 and tensor.alignment >= word and rows_aligned):
            return "VECTOR"
        return "STRIDED" if steps[place] else "SAME"

    width = ALIGNED // itemsize
    while width > 1 and (
        access(lead, width) != "VECTOR" or (size % width and (others or not short_tail))
    ):
        width //= 2
    return Packing(
        width, [access(place, width) for place in range(len(operands))], size % width > 0
    )


def divisor(value: int) -> tuple[int, int, int]:
    """The fields of a Divisor: n // value is (n * multiplier // 2**32 + n) >> shift."""
    shift = (value - 1).bit_length()
    return value, (2**32 * (2**shift - value)) // value + 1, shift


def walk(axes: Sequence[Axis]) -> list[int]:
    """The fields of a Walk."""
    sizes = [field for size, _ in axes for field in divisor(size)]
    return sizes + [stride for _, strides in axes for stride in strides]


def common_defines(
    operands: Sequence[Operand],
    inputs: int,
    packing: Packing,
    value: str,
    scaling: Scaling,
    positions: int,
) -> dict[str, object]:
    """What common.cu needs. The first `inputs` operands are read, at up to `positions` places."""
    rows = (
        f"X({o.name}, {place}, {max(o.slot, 0)}, "
        f"{'index_t' if o.slot == POSITION else o.tensor.dtype}, {packing.access[place]})"
        for place, o in enumerate(operands[:inputs])
    )
    # The margin is for the threads that run past the end.
    small = max(positions, *(operand.tensor.span for operand in operands)) < 2**31 - 2**24
    return {
        "INDEX": "int32" if small else "int64",
        "UNSIGNED_INDEX": "uint32" if small else "uint64",
        "VALUE": value,
        "THREADS": THREADS,
        "WIDTH": packing.width,
        "SCALING": scaling.upper(),
        "OPERANDS": len(operands),
        "INPUTS(X)": " ".join(rows),
    }


def standalone_defines(dtype: str) -> dict[str, object]:
    """`common_defines` for a template that does its own indexing, and TYPE."""
    return {
        "INDEX": "int64",
        "UNSIGNED_INDEX": "uint64",
        "VALUE": accumulator(dtype),
        "THREADS": THREADS,
        "WIDTH": 1,
        "SCALING": "NONE",
        "OPERANDS": 1,
        "INPUTS(X)": "",
        "TYPE": dtype,
    }


@cache
def _template(name: str) -> str:
    text = resources.files(__package__).joinpath(name).read_text()
    return f'#line 1 "{name}"\n{text}'


def kernel_plan(
    target: Target,
    templates: Sequence[str],
    defines: Mapping[str, object],
    geometry: Sequence[int],
    grid: tuple[int, int],
) -> Plan:
    """`geometry` holds the fields of the last template's struct Geometry, which are all int64."""
    lines = [f"#define {name} {value}" for name, value in defines.items()]
    check = f'static_assert(sizeof(Geometry) == {8 * len(geometry)}, "Python gives other fields");'
    source = "\n".join([*lines, *map(_template, ("common.cu", "math.cu", *templates)), check])
    queue = target.gpu_queue
    function = queue.gpu.load_kernel(source)
    fields = ffi.new("int64_t[]", list(geometry))
    kernel = ffi.new(
        "pc_kernel *", (queue.native, function.value, grid, defines["THREADS"], fields)
    )
    owners = kernel, function, fields, queue.native
    run, address = native.launch, int(ffi.cast("uintptr_t", kernel))

    def launch(pointers: list[int], scalars: Sequence[float], _owners: object = owners) -> None:
        if status := run(address, pointers, tuple(scalars)):
            raise cuda_error(status, "cuLaunchKernel")

    return Plan(launch, templates[-1].removesuffix(".cu"))
