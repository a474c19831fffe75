"""Assembles a kernel from the templates, and makes the plan that launches it.

Dtypes, ranks and ways of access are compiled in. Sizes, strides and scalars are arguments, so
one kernel serves every shape of its kind.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

from pycudnn._ffi import ffi, native
from pycudnn._ffi.status import cuda_error
from pycudnn.device.base import Launch
from pycudnn.engines import Plan, Target
from pycudnn.engines.plan import Binding, rebound
from pycudnn.problems.dtypes import DTYPES
from pycudnn.problems.numbers import halves
from pycudnn.problems.problem import Problem, Scaling
from pycudnn.problems.tensor import ALIGNED, Shape, Tensor, ceil_div, merge_axes

THREADS = 256
FRAME = Path(__file__).parent

POSITION = "position"
"""As a source: the operand has no memory, and the value of an element is its offset."""

Axis = tuple[int, Shape]
"""A size, and a stride for each operand."""


class Operand(NamedTuple):
    """A tensor, by the name that it has in C++. `source` is its name in the plan, if another."""

    name: str
    tensor: Tensor
    source: str = ""

    @property
    def has_memory(self) -> bool:
        return self.source != POSITION


SCRATCH = Operand("scratch", Tensor.dense((), "uint8"))
VERDICT = Operand("verdict", Tensor.dense((), "float64"))
"""Positive where the kernels of a conditional plan are to run."""


def named(problem: Problem[Any], *names: str) -> list[Operand]:
    """Those of these operands that the problem has."""
    return [Operand(name, problem[name]) for name in names if name in problem.tensors]


def output_of(problem: Problem[Any]) -> Operand:
    """The problem's first output, as the templates know it."""
    return Operand("out", problem.output, problem.output_name)


def index_along(name: str, axis: int, shape: Shape) -> Operand:
    """An operand whose value is an element's index on one axis."""
    sizes = [size if a == axis else 1 for a, size in enumerate(shape)]
    return Operand(name, Tensor.dense(sizes, "int64"), POSITION)


def number(name: str, dtype: str) -> str:
    """In C++, a number that comes in `halves`, rounded to a dtype."""
    return "number<{}>(call.{}, call.{})".format(dtype, *halves(name))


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
    largest = max(o.tensor.size for o in operands if o.has_memory)
    itemsize = max(o.tensor.itemsize for o in operands if o.has_memory and o.tensor.size == largest)

    def access(place: int, width: int) -> str:
        tensor = operands[place].tensor
        if not operands[place].has_memory:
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


def offset_calculator(axes: Sequence[Axis]) -> list[int]:
    """The fields of an OffsetCalculator."""
    sizes = [field for size, _ in axes for field in divisor(size)]
    return sizes + [stride for _, strides in axes for stride in strides]


def in_packs(
    operands: Sequence[Operand], axes: Sequence[Axis], lead: int, probed: Sequence[Axis] = ()
) -> tuple[Packing, list[Axis], int, list[int]]:
    """The packing, the axes in packs, the count of packs, and how such a kernel's Geometry starts:
    with an OffsetCalculator, the steps within a pack, and that count.

    Args:
        probed: in place of `axes`, all along which a pack must stay aligned. None is then short.
    """
    packing = choose_packing(operands, probed or axes, lead, short_tail=not probed)
    packed = packing.packed(axes)
    packs = prod(size for size, _ in packed)
    return packing, packed, packs, [*offset_calculator(packed), *axes[0][1], packs]


@cache
def _template(path: Path) -> str:
    return f'#line 1 "{path.name}"\n{path.read_text()}'


_TYPEDEFS = [f"typedef {t.cuda} {name};" for name, t in DTYPES.items() if t.cuda not in (name, "")]


def kernel_plan(
    target: Target,
    name: str,
    templates: Sequence[Path],
    operands: Sequence[Operand],
    geometry: Sequence[int],
    blocks: int | tuple[int, int],
    *,
    value: str,
    positions: int = 2**62,
    inputs: int = 0,
    packing: Packing | None = None,
    scaling: Scaling = "none",
    others: Sequence[Operand] = (),
    scalars: Sequence[str] = (),
    constants: Mapping[str, float] = {},
    defines: Mapping[str, object] = {},
) -> Plan:
    """Compiles the templates after common.cu, which says what they may use of all this.

    Args:
        name: what profilers call the kernel, before the dtype of its first operand.
        operands: those that an OffsetCalculator has strides for. `Inputs` has the first `inputs`.
        geometry: the fields of the last template's struct Geometry, which are all int64.
        value: the dtype of the arithmetic.
        positions: how many places the kernel counts through, which may need 64 bits.
        others: operands that the kernel indexes by itself.
        scalars, constants: the doubles that it reads besides alpha and beta: the call's, and
            the plan's own.
    """
    width, access = packing[:2] if packing else (1, ["VECTOR"] * len(operands))
    rows, others = [], [*others, *[VERDICT] * target.conditional]
    for place, (o, how) in enumerate(zip([*operands, *others], access + ["VECTOR"] * len(others))):
        dtype, base = (o.tensor.dtype, f"call.{o.name}") if o.has_memory else ("index_t", "nullptr")
        rows.append((o, f"X({o.name}, {place}, {dtype}, {how}, {base})"))
    arrays = [operand for operand, _ in rows if operand.has_memory]
    numbers = ["alpha", "beta", *scalars, *constants]
    # The margin is for the threads that run past the end.
    small = max([positions, *(operand.tensor.span for operand in operands)]) < 2**31 - 2**24
    name = f"{name}_{arrays[0].tensor.dtype}"
    macros = {
        "CONDITIONAL_KERNEL" if target.conditional else "KERNEL": name,
        "INDEX": "int32" if small else "int64",
        "UNSIGNED_INDEX": "uint32" if small else "uint64",
        "VALUE": value,
        "THREADS": THREADS,
        "WIDTH": width,
        "SCALING": scaling.upper(),
        "OPERANDS": len(operands) or 1,
        "INPUTS(X)": " ".join(row for _, row in rows[:inputs]),
        "ARRAYS(X)": " ".join(row for operand, row in rows if operand.has_memory),
        "SCALARS": ", ".join(numbers),
        **defines,
    }
    lines = [*_TYPEDEFS, *(f"#define {macro} {text}" for macro, text in macros.items())]
    if any("float8_" in line for line in lines):
        lines.append(_template(FRAME / "float8.cu"))
    lines += map(_template, (FRAME / "common.cu", FRAME / "math.cu", *templates))
    lines.append(f'static_assert(sizeof(Geometry) == {8 * len(geometry)}, "Python gives others");')
    queue = target.gpu_queue.native
    function = target.gpu_queue.gpu.load_kernel("\n".join(lines), name)
    fields, grid = (
        ffi.new("int64_t[]", list(geometry)),
        (blocks, 1) if isinstance(blocks, int) else blocks,
    )
    names = [operand.source or operand.name for operand in arrays] + numbers

    def bind(bound: Binding) -> Launch:
        bound = rebound(bound, constants)
        arguments = ffi.new("pc_argument[]", [bound[each] for each in names])
        members = queue, function.value, grid, macros["THREADS"], fields, len(names), arguments
        kernel = ffi.new("pc_kernel *", members)
        run, address, owners = (
            native.launch,
            int(ffi.cast("uintptr_t", kernel)),
            (kernel, members, function),
        )

        def launch(pointers: list[int], scalars: tuple[float, ...], _: object = owners) -> None:
            if status := run(address, pointers, scalars):
                raise cuda_error(status, "cuLaunchKernel")

        return launch

    return Plan(bind, templates[-1].stem)
