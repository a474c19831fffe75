"""Plans norm_rows.cu, for the layer, RMS and group norms whose rows are one run in registers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod
from pathlib import Path

from pycudnn.engines import Plan, Target
from pycudnn.engines.kernel import source
from pycudnn.engines.kernel.source import (
    THREADS,
    Axis,
    Operand,
    Packing,
    kernel_plan,
    named,
    offset_calculator,
    output_of,
    power_of_two,
)
from pycudnn.engines.steps import Steps
from pycudnn.ops.norm.problem import Norm
from pycudnn.ops.norm.sums import parameter_sums
from pycudnn.problems.dtypes import accumulator
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import Shape, Tensor, ceil_div

_MAX_LANES = 512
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

    def plan(self, target: Target, blocks: int, others: Sequence[Operand] = (), **own: int) -> Plan:
        packs = self.norm.count // self.packing.width
        defines = {"THREADS": self.threads, "RANK": len(self.axes), "LANES": self.lanes}
        defines |= {"PACKS": ceil_div(packs, self.lanes), "CENTRED": int(self.norm.centred)}
        return kernel_plan(
            target,
            f"{self.norm.kind}_norm{'_backward' * own['BACKWARD']}_rows",
            [Path(__file__).parent / "norm_rows.cu"],
            self.operands,
            [*offset_calculator(self.axes), *self.steps, self.count, packs],
            blocks,
            value=self.value,
            positions=self.operands[-1].tensor.size,
            inputs=self.inputs,
            packing=self.packing,
            others=others,
            scalars=["eps"],
            defines=defines | own,
        )


def _rows(problem: Problem[Norm], held: int) -> _Rows | None:
    """`held` is the most values of x that a thread may hold, counted in float32."""
    norm, x, inputs = problem.params, problem["x"], named(problem, *problem.inputs)
    operands = [*inputs, *named(problem, *problem.outputs)[1:], output_of(problem)]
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
    if lanes > _MAX_LANES:
        return None
    return _Rows(norm, operands, len(inputs), across, along[0][1], packing, lanes)


def plan_training(problem: Problem[Norm], target: Target) -> Plan | None:
    rows = _rows(problem, 32)
    if rows is None:
        return None
    return rows.plan(target, ceil_div(rows.count * rows.lanes, rows.threads), BACKWARD=0)


def plan_backward(problem: Problem[Norm], target: Target) -> Plan | None:
    rows, gradients, count = (
        _rows(problem, 16),
        named(problem, "dscale", "dbias"),
        problem.params.count,
    )
    # The kernel adds up the parameters' gradients over all rows, but each group has its own.
    if rows is None or (gradients and problem.params.kind == "group"):
        return None
    resident = target.gpu_queue.gpu.multiprocessors * _MAX_LANES // rows.threads
    blocks = min(ceil_div(rows.count * rows.lanes, rows.threads), resident)
    sums = Tensor.dense((min(blocks * rows.threads // rows.lanes, rows.count), count), rows.value)
    parts = [Operand(f"{gradient.name}_parts", sums) for gradient in gradients]
    first = rows.plan(target, blocks, parts, BACKWARD=1, PARAMETERS=int(bool(gradients)))
    if not gradients:
        return first

    results = [
        o._replace(tensor=replace(o.tensor, shape=(1, count), strides=(0, step)))
        for o, step in zip(gradients, rows.steps[rows.inputs :])
    ]
    steps = Steps()
    places = {part.name: steps.temporary(sums.nbytes) for part in parts}
    steps.add(first, **places)
    steps.add(parameter_sums(problem, target, parts, [0], results, list(places)), **places)
    plan = steps.plan(first.algorithm)
    if plan.scratch > target.settings.workspace_limit:
        return None
    return replace(plan, workspace=plan.scratch, temporaries=0)
