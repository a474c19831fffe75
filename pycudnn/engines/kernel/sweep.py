"""Plans sweep.cu: chooses the shape of a block, and whether to cut the reduced axes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import prod
from typing import Any

from pycudnn.engines import Target
from pycudnn.engines.kernel import source
from pycudnn.engines.kernel.source import THREADS, Axis, Operand, Packing, ceil_div, power_of_two
from pycudnn.problems.dtypes import ITEMSIZE, accumulator
from pycudnn.problems.plan import Plan, Problem, Scaling
from pycudnn.problems.sequence import in_turn
from pycudnn.problems.tensor import Shape

SUM = {"IDENTITY": "0", "TERM": "x", "COMBINE": "total + next", "FINISH": "total"}
"""The defines that make fold.cu a sum of x."""

_WARP = 32
_THREADS_PER_MULTIPROCESSOR = 2048


@dataclass(frozen=True)
class Sweep:
    """A fold over the axes `reduced` of the first input, to whose shape the others broadcast.

    Attributes:
        template: the file that defines struct State, of at most `words` values.
        scratch_slot: the place of the scratch memory among the call's pointers.
        results: what `emit` writes. They have size 1 on the reduced axes.
        applied: what `apply` writes, if anything.
    """

    template: str
    words: int
    value: str
    inputs: Sequence[Operand]
    reduced: Sequence[int]
    scratch_slot: int
    results: Sequence[Operand] = ()
    applied: Operand | None = None
    scaling: Scaling = "none"
    defines: Mapping[str, object] = field(default_factory=dict)

    @property
    def shape(self) -> Shape:
        return self.inputs[0].tensor.shape

    @property
    def operands(self) -> list[Operand]:
        return [*self.inputs, *self.results, *filter(None, [self.applied])]

    @property
    def state_bytes(self) -> int:
        return self.words * max(ITEMSIZE[self.value], 4)


@dataclass(frozen=True)
class _Launch:
    """`kept` and `reduced` count packs on the axis that is packed."""

    kept: list[Axis]
    reduced: list[Axis]
    steps: Shape
    packing: Packing
    inner: bool
    lanes: int
    threads: int = THREADS
    slices: int = 1

    @property
    def kept_count(self) -> int:
        return prod(size for size, _ in self.kept)

    @property
    def reduced_count(self) -> int:
        return prod(size for size, _ in self.reduced)

    @property
    def blocks(self) -> int:
        return ceil_div(self.kept_count, self.threads // self.lanes)


def _axes(sweep: Sweep) -> tuple[list[Axis], list[Axis]]:
    order = sweep.inputs[0].tensor.order
    kept, reduced = ([a for a in order if (a in sweep.reduced) == want] for want in (False, True))
    return (
        source.fastest_first(sweep.shape, sweep.operands, kept),
        source.fastest_first(sweep.shape, sweep.operands, reduced),
    )


def _shape_launch(sweep: Sweep, target: Target) -> _Launch:
    kept, reduced = _axes(sweep)
    (kept_size, kept_steps), (reduced_size, reduced_steps) = kept[0], reduced[0]
    inner = kept_size == 1 or (reduced_size > 1 and abs(reduced_steps[0]) < abs(kept_steps[0]))
    fast, slow = (reduced, kept) if inner else (kept, reduced)
    packing = source.choose_packing(sweep.operands, [*fast, *slow], 0, short_tail=inner)
    steps, fast = fast[0][1], packing.packed(fast)
    launch = _Launch(slow if inner else fast, fast if inner else slow, steps, packing, inner, 1)
    count, length = launch.kept_count, launch.reduced_count
    full = target.gpu_queue.gpu.multiprocessors * _THREADS_PER_MULTIPROCESSOR
    if not (inner or sweep.applied) and length <= 64 and 3 * count >= full:
        return launch  # A thread for each pack fills the bus, and then nothing need be merged.
    if inner:
        # Four packs for each thread, and whole sectors of memory for each row.
        lanes = max(power_of_two(length) // 4, min(power_of_two(length), 2))
        # Longer rows take larger blocks, so that the rows in flight stay in the cache.
        threads = 4 * THREADS if sweep.applied and length > 8 * THREADS else THREADS
        most = threads
        if not sweep.applied:
            lanes = min(lanes, max(power_of_two(ceil_div(2 * full, count)), _WARP))
    else:
        lanes, threads = (
            min(power_of_two(ceil_div(2 * full, count)), power_of_two(length) // 8),
            THREADS,
        )
        most = threads // min(power_of_two(count), _WARP)
    launch = replace(launch, lanes=max(min(lanes, most), 1), threads=threads)
    # Slices cost a second launch, so each thread must still have plenty to do.
    states = prod(size for size, _ in kept)
    room = target.settings.workspace_limit // (states * sweep.state_bytes) - 1
    wanted = full // (launch.blocks * threads)
    return replace(launch, slices=max(min(wanted, length // (launch.lanes * 16), room), 1))


def _stores_vectors(sweep: Sweep, launch: _Launch) -> bool:
    """Results can be gathered into packs only where `emit` reads none of their old values."""
    only_writes = sweep.scaling == "none" and not sweep.applied
    vectors = set(launch.packing.access[len(sweep.inputs) :]) == {"VECTOR"}
    return only_writes and vectors and not launch.inner and launch.slices == 1


def _launch_plan(
    sweep: Sweep,
    target: Target,
    launch: _Launch,
    steps: str,
    saved: tuple[int, int, int] = (0, 0, 0),
) -> Plan:
    operands, packing = sweep.operands, launch.packing
    defines = source.common_defines(
        operands, len(sweep.inputs), packing, sweep.value, sweep.scaling, prod(sweep.shape)
    )
    rows = enumerate(sweep.results, len(sweep.inputs))
    defines |= sweep.defines
    defines |= {step: int(step in steps) for step in ("ABSORB", "SAVE", "EMIT", "APPLY")}
    defines |= {
        "THREADS": launch.threads,
        "KEPT_RANK": len(launch.kept),
        "REDUCED_RANK": len(launch.reduced),
        "INNER": int(launch.inner),
        "TAIL": int(packing.tail),
        "PACKED": int(_stores_vectors(sweep, launch)),
        "UNROLL": 8 if packing.width * operands[0].tensor.itemsize <= 4 else 4,
        "SAVED_SLOT": sweep.scratch_slot,
        "STATE_BYTES": sweep.state_bytes,
        "RESULTS(X)": " ".join(f"X({o.name}, {i}, {o.slot}, {o.tensor.dtype})" for i, o in rows),
    }
    if out := sweep.applied:
        defines |= {"OUT_SLOT": out.slot, "OUT_TYPE": out.tensor.dtype}
        defines |= {"OUT_ACCESS": packing.access[-1]}
    geometry = [
        *source.walk(launch.kept),
        *source.walk(launch.reduced),
        *launch.steps,
        launch.kept_count,
        launch.reduced_count,
        prod(sweep.shape[axis] for axis in sweep.reduced),
        launch.lanes.bit_length() - 1,
        ceil_div(launch.reduced_count, launch.slices),
        *saved,
    ]
    grid = (launch.blocks, launch.slices)
    return source.kernel_plan(target, (sweep.template, "sweep.cu"), defines, geometry, grid)


def sweep_plan(sweep: Sweep, target: Target) -> Plan:
    launch = _shape_launch(sweep, target)
    if launch.slices == 1:
        return _launch_plan(sweep, target, launch, "ABSORB EMIT" + " APPLY" * bool(sweep.applied))
    kept, _ = _axes(sweep)
    nothing = (0,) * len(sweep.operands)
    single = source.choose_packing(sweep.operands, [(1, nothing)], 0)
    lanes = min(power_of_two(ceil_div(launch.slices, 4)), THREADS)
    merging = _Launch(kept, [(1, nothing)], nothing, single, True, lanes)
    layer = merging.kept_count * sweep.state_bytes
    merged = launch.slices * layer
    finish = "EMIT SAVE" if sweep.applied else "EMIT"
    plans = [
        _launch_plan(sweep, target, launch, "ABSORB SAVE"),
        _launch_plan(sweep, target, merging, finish, (launch.slices, 0, merged)),
    ]
    if sweep.applied:
        plans.append(_launch_plan(sweep, target, launch, "APPLY", (1, merged, 0)))
    return replace(in_turn(plans, f"sweep in {launch.slices} slices"), workspace=merged + layer)


def applying(
    problem: Problem[Any],
    target: Target,
    template: str,
    inputs: Sequence[Operand],
    axes: Sequence[int],
    defines: Mapping[str, object],
) -> Plan:
    """A sweep whose state, of at most 16 bytes, is applied to give the problem's one output."""
    out = Operand("out", problem.output_slots[0], problem.output)
    value, scratch = accumulator(inputs[-1].tensor.dtype), len(problem.tensors)
    sweep = Sweep(template, 4, value, inputs, axes, scratch, (), out, problem.scaling, defines)
    return sweep_plan(sweep, target)
