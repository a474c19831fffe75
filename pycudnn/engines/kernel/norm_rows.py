"""Plans norm_rows.cu, for the layer and RMS norms whose rows are one run that fits in registers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod

from pycudnn.engines import Target
from pycudnn.engines.kernel import source
from pycudnn.engines.kernel.source import THREADS, Axis, Operand, Packing, ceil_div, power_of_two
from pycudnn.engines.kernel.sweep import Sweep, sweep_plan
from pycudnn.problems.dtypes import accumulator
from pycudnn.problems.norm import BACKWARD, Norm
from pycudnn.problems.plan import Plan
from pycudnn.problems.sequence import Place, Steps
from pycudnn.problems.tensor import Shape, Tensor

_MOST_LANES = 512
"""A multiprocessor holds this many threads of the backward kernel, with 128 registers each."""


@dataclass(frozen=True)
class _Rows:
    """The first `inputs` operands are read, and the last is the full-sized result."""

    norm: Norm
    operands: Sequence[Operand]
    inputs: int
    axes: list[Axis]
    steps: Shape
    packing: Packing
    lanes: int

    @property
    def count(self) -> int:
        return prod(size for size, _ in self.axes)

    @property
    def threads(self) -> int:
        return max(self.lanes, THREADS)

    @property
    def value(self) -> str:
        return accumulator(self.operands[0].tensor.dtype)

    def plan(self, target: Target, blocks: int, **own: int) -> Plan:
        packs, out = self.norm.count // self.packing.width, self.operands[-1]
        defines = source.common_defines(
            self.operands, self.inputs, self.packing, self.value, "none", out.tensor.size
        )
        defines |= own
        defines |= {
            "THREADS": self.threads,
            "RANK": len(self.axes),
            "LANES": self.lanes,
            "PACKS": ceil_div(packs, self.lanes),
            "CENTRED": int(self.norm.centred),
            "OUT_SLOT": out.slot,
            "OUT_TYPE": out.tensor.dtype,
            "OUT_ACCESS": self.packing.access[-1],
        }
        geometry = [*source.walk(self.axes), *self.steps, self.count, packs]
        return source.kernel_plan(target, ("norm_rows.cu",), defines, geometry, (blocks, 1))


def _rows(
    norm: Norm, inputs: Sequence[Operand], others: Sequence[Operand], held: int
) -> _Rows | None:
    """`held` is the most values of x that a thread may hold, counted in float32."""
    operands, x = [*inputs, *others], inputs[0].tensor
    along, across = (
        source.fastest_first(x.shape, operands, (a for a in x.order if (a in norm.axes) == inside))
        for inside in (True, False)
    )
    if norm.per_channel or len(along) > 1 or along[0][1][0] != 1:
        return None
    packing = source.choose_packing(operands, [*along, *across], 0, short_tail=False)
    packs = norm.count // packing.width
    most = min(held * 4 // max(x.itemsize, 4) // packing.width, 8)
    # Short rows still take enough lanes to read whole lines of the cache.
    lanes = max(power_of_two(ceil_div(packs, most)), min(power_of_two(packs), 8))
    if lanes > _MOST_LANES:
        return None
    return _Rows(norm, operands, len(inputs), across, along[0][1], packing, lanes)


def plan_training(
    norm: Norm, target: Target, inputs: Sequence[Operand], results: Sequence[Operand]
) -> Plan | None:
    """The results are the mean if there is one, the inverse deviation, and y."""
    rows = _rows(norm, inputs, results, 32)
    if rows is None:
        return None
    blocks = ceil_div(rows.count * rows.lanes, rows.threads)
    return rows.plan(target, blocks, BACKWARD=0, MEAN=len(inputs), INVERSE=len(rows.operands) - 2)


def plan_backward(
    norm: Norm, target: Target, inputs: Sequence[Operand], gradients: Sequence[Operand], dx: Operand
) -> Plan | None:
    """`gradients` are those for scale and bias, as far as they are wanted."""
    rows = _rows(norm, inputs, [*gradients, dx], 16)
    if rows is None:
        return None
    resident = target.gpu_queue.gpu.multiprocessors * _MOST_LANES // rows.threads
    blocks = min(ceil_div(rows.count * rows.lanes, rows.threads), resident)
    parts = min(blocks * rows.threads // rows.lanes, rows.count)
    sums = Tensor.dense((parts, norm.count), rows.value)

    # In the kernel's slots for dscale and dbias are their partial sums. A sweep then adds those up.
    steps, places = Steps(), list(map(Place, range(len(BACKWARD))))
    partial = [steps.temporary(sums.nbytes) for _ in gradients]
    first = rows.plan(target, blocks, BACKWARD=1, PARAMETERS=int(bool(gradients)))
    if not gradients:
        return first
    steps.add(first, [*places[: dx.slot + 1], *partial])
    results = [
        o._replace(tensor=replace(o.tensor, shape=(1, norm.count), strides=(0, step)))
        for o, step in zip(gradients, rows.steps[len(inputs) :])
    ]
    adding = Sweep(
        "norm_parameters.cu",
        words=2,
        value=rows.value,
        inputs=[Operand(o.name, slot, sums) for slot, o in enumerate(gradients)],
        reduced=[0],
        scratch_slot=len(places),
        results=results,
        defines={"FOR_SCALE": "dscale"} | ({"FOR_BIAS": "dbias"} if norm.centred else {}),
    )
    steps.add(sweep_plan(adding, target), [*partial, *places[len(partial) :]])
    plan = steps.plan(first.algorithm)
    if plan.scratch > target.settings.workspace_limit:
        return None
    return replace(plan, workspace=plan.scratch, temporaries=0)
