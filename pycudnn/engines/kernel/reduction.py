"""Plans reduction.cu: chooses the shape of a block, and whether to cut the reduced axes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import prod
from pathlib import Path

from pycudnn.engines import Plan, Target
from pycudnn.engines.kernel import source
from pycudnn.engines.kernel.source import FRAME, THREADS, Axis, Operand, Packing, power_of_two
from pycudnn.engines.steps import in_turn
from pycudnn.problems.dtypes import DTYPES, drifts
from pycudnn.problems.problem import Scaling
from pycudnn.problems.tensor import ALIGNED, Shape, ceil_div

SUM = {"IDENTITY": "0", "TERM": "x", "COMBINE": "total + next", "FINISH": "total"}
"""The defines that make fold.cu a sum of x."""

_ALGORITHM = "sweep"
"""What `last_plan` calls this kernel. Programs may compare it, so it stays."""
_WARP = 32
_THREADS_PER_MULTIPROCESSOR = 2048
_WIDE_STATES = 24
"""With this many words of state in a thread, registers let in only a quarter of those threads. More
slices than fit at once would only be more states to save and merge."""
_RUN = 512
"""A thread whose sum would drift, as it may with no workspace for slices or over a large pooling
window, adds its terms in runs of this many."""


@dataclass(frozen=True)
class Reducer:
    """A reduction over the axes `reduced` of the first input, to whose shape the others broadcast.

    Attributes:
        name, value, scalars: as in `kernel_plan`.
        results: what `emit` writes. They have size 1 on the reduced axes.
        applied: what `apply` writes, if anything. Its name is "out".
        template: the file that defines struct State, of at most `words` values.
        includes: the files that come before it.
        only_where: an expression of a state's old `results`, which is seldom true. The plan then
            has at most two launches, whose blocks take few states, and do nothing unless it is
            true for one. It needs `applied`.
    """

    name: str
    value: str
    inputs: Sequence[Operand]
    reduced: Sequence[int]
    results: Sequence[Operand] = ()
    applied: Operand | None = None
    scaling: Scaling = "none"
    defines: Mapping[str, object] = field(default_factory=dict)
    template: Path = FRAME / "fold.cu"
    words: int = 1
    scalars: Sequence[str] = ()
    includes: Sequence[Path] = ()
    only_where: str = ""

    @property
    def shape(self) -> Shape:
        return self.inputs[0].tensor.shape

    @property
    def operands(self) -> list[Operand]:
        return [*self.inputs, *self.results, *filter(None, [self.applied])]

    @property
    def state_bytes(self) -> int:
        return self.words * max(DTYPES[self.value].itemsize, 4)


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

    @property
    def run(self) -> int:
        """The packs in a run, or 0 where a thread needs no runs."""
        terms = self.packing.width if self.inner else 1
        in_turn = self.reduced_count * terms / (self.lanes * self.slices)
        return _RUN // terms * drifts("float32", in_turn)


def resident_threads(target: Target) -> int:
    """How many threads fill the GPU."""
    return target.gpu_queue.gpu.multiprocessors * _THREADS_PER_MULTIPROCESSOR


def _packing(reducer: Reducer, axes: Sequence[Axis], inner: bool) -> Packing:
    """Each width is a kernel to compile, so a plain fold of columns has no packs of 8 bytes. Those
    of 4 are unrolled twice as far, and keep as much in flight.
    """
    operands, itemsize = reducer.operands, reducer.inputs[0].tensor.itemsize
    packing = source.choose_packing(operands, axes, 0, short_tail=inner)
    plain = reducer.template.name == "fold.cu" and len(reducer.inputs) == 1 and not reducer.applied
    if inner or not plain or packing.width == 1 or packing.width * itemsize != 8:
        return packing
    narrowing = (2, (packing.width // 2,) + (0,) * (len(operands) - 1))
    return source.choose_packing(operands, [*axes, narrowing], 0)


def _axes(reducer: Reducer) -> tuple[list[Axis], list[Axis]]:
    order = reducer.inputs[0].tensor.order
    kept, reduced = ([a for a in order if (a in reducer.reduced) == want] for want in (False, True))
    return (
        source.fastest_first(reducer.shape, reducer.operands, kept),
        source.fastest_first(reducer.shape, reducer.operands, reduced),
    )


def _shape_launch(reducer: Reducer, target: Target) -> _Launch:
    kept, reduced = _axes(reducer)
    (kept_size, kept_steps), (reduced_size, reduced_steps) = kept[0], reduced[0]
    inner = kept_size == 1 or (reduced_size > 1 and abs(reduced_steps[0]) < abs(kept_steps[0]))
    fast, slow = (reduced, kept) if inner else (kept, reduced)
    packing = _packing(reducer, [*fast, *slow], inner)
    steps, fast = fast[0][1], packing.packed(fast)
    launch = _Launch(slow if inner else fast, fast if inner else slow, steps, packing, inner, 1)
    count, length = launch.kept_count, launch.reduced_count
    full = resident_threads(target)
    if reducer.only_where:
        lanes = min(power_of_two(ceil_div(length, 4)), THREADS)
        return _sliced(reducer, target, replace(launch, lanes=lanes))
    if not (inner or reducer.applied) and length <= 64 and 3 * count >= full:
        return launch  # A thread for each pack fills the bus, and then nothing need be merged.
    if inner:
        # Four packs for each thread, and whole sectors of memory for each row.
        lanes = max(power_of_two(length) // 4, min(power_of_two(length), 2))
        # Longer rows take larger blocks, so that the rows in flight stay in the cache.
        threads = 4 * THREADS if reducer.applied and length > 8 * THREADS else THREADS
        most = threads
        pack_bytes = packing.width * reducer.inputs[0].tensor.itemsize
        if not reducer.applied:
            # A warp would spend longer on merging a short row of narrow packs than on reading it.
            short = length <= 128 and pack_bytes <= 4
            lanes = min(lanes, max(power_of_two(ceil_div(2 * full, count)), 8 if short else _WARP))
        elif pack_bytes <= 4:
            # Four narrow packs are less work than the merge, so a thread takes as many bytes as
            # four vectors have, if the rows still fill the GPU.
            filling = power_of_two(ceil_div(full, count))
            lanes = min(lanes, max(lanes * pack_bytes // ALIGNED, filling, _WARP))
            threads = threads if lanes > THREADS else THREADS
    else:
        lanes, threads = (
            min(power_of_two(ceil_div(2 * full, count)), power_of_two(length) // 8),
            THREADS,
        )
        most = threads // min(power_of_two(count), _WARP)
    launch = replace(launch, lanes=max(min(lanes, most), 1), threads=threads)
    return _sliced(reducer, target, launch)


def _layer_bytes(reducer: Reducer) -> int:
    """The size of the states that one slice saves."""
    kept = (size for axis, size in enumerate(reducer.shape) if axis not in reducer.reduced)
    return prod(kept) * reducer.state_bytes


def _sliced(reducer: Reducer, target: Target, launch: _Launch) -> _Launch:
    """Slices cost a second launch, so each thread must still have plenty to do."""
    full = resident_threads(target)
    if not launch.inner and reducer.words * launch.packing.width >= _WIDE_STATES:
        full //= 4
    wanted = full // (launch.blocks * launch.threads)
    room = target.settings.workspace_limit // _layer_bytes(reducer) - 1
    slices = min(wanted, launch.reduced_count // (launch.lanes * 16), room)
    one_wave, two_waves = (replace(launch, slices=max(slices, 1) * waves) for waves in (1, 2))
    # A second wave of blocks can spare a long sum its runs, which are another kernel to compile.
    spares_runs = one_wave.run and not two_waves.run
    return two_waves if spares_runs and 1 < slices <= room // 2 else one_wave


def _stores_vectors(reducer: Reducer, launch: _Launch) -> bool:
    """Results can be gathered into packs only where `emit` reads none of their old values."""
    only_writes = reducer.scaling == "none" and not reducer.applied
    vectors = set(launch.packing.access[len(reducer.inputs) :]) == {"VECTOR"}
    return only_writes and vectors and not launch.inner and launch.slices == 1


def _unroll(reducer: Reducer, packing: Packing) -> int:
    """The packs in flight: enough to fill the bus, and few enough to leave room for two blocks."""
    sizes = [packing.width * operand.tensor.itemsize for operand in reducer.inputs]
    if sizes[0] <= 4:
        return 8
    loaded = sum(size for size, access in zip(sizes, packing.access) if access == "VECTOR")
    return 2 if loaded > 64 and not reducer.applied else 4


def _launch_plan(
    reducer: Reducer,
    target: Target,
    launch: _Launch,
    steps: str,
    saved: tuple[int, int, int] = (0, 0, 0),
) -> Plan:
    operands, packing = reducer.operands, launch.packing
    defines = {
        **reducer.defines,
        **{s: int(s in steps) for s in ("ABSORB", "SAVE", "EMIT", "APPLY")},
    }
    defines |= {
        "THREADS": launch.threads,
        "KEPT_RANK": len(launch.kept),
        "REDUCED_RANK": len(launch.reduced),
        "INNER": int(launch.inner),
        "TAIL": int(packing.tail),
        "PACKED": int(_stores_vectors(reducer, launch)),
        "UNROLL": _unroll(reducer, packing),
        "RUN": launch.run * ("ABSORB" in steps),
        "STATE_BYTES": reducer.state_bytes,
        "RESULTS(X)": " ".join(f"X({result.name})" for result in reducer.results),
    }
    if reducer.only_where:
        defines["ONLY_WHERE"] = reducer.only_where
    geometry = [
        *source.offset_calculator(launch.kept),
        *source.offset_calculator(launch.reduced),
        *launch.steps,
        launch.kept_count,
        launch.reduced_count,
        prod(reducer.shape[axis] for axis in reducer.reduced),
        launch.lanes.bit_length() - 1,
        ceil_div(launch.reduced_count, launch.slices),
        *saved,
    ]
    plan = source.kernel_plan(
        target,
        reducer.name,
        [*reducer.includes, reducer.template, FRAME / "reduction.cu"],
        operands,
        geometry,
        (launch.blocks, launch.slices),
        value=reducer.value,
        positions=prod(reducer.shape),
        inputs=len(reducer.inputs),
        packing=packing,
        scaling=reducer.scaling,
        others=[source.SCRATCH],
        scalars=reducer.scalars,
        defines=defines,
    )
    return replace(plan, algorithm=_ALGORITHM)


def _sliced_plans(reducer: Reducer, target: Target, launch: _Launch) -> list[Plan]:
    """The scratch has a layer of states for each slice, and one more layer: for the merged states,
    or for the verdicts of `only_where`.
    """
    layer = _layer_bytes(reducer)
    if reducer.only_where:  # Each block merges for itself, which spares a launch.
        return [
            _launch_plan(reducer, target, launch, "ABSORB SAVE", (0, 0, layer)),
            _launch_plan(reducer, target, launch, "EMIT APPLY", (launch.slices, layer, 0)),
        ]
    kept, _ = _axes(reducer)
    nothing = (0,) * len(reducer.operands)
    single = source.choose_packing(reducer.operands, [(1, nothing)], 0)
    lanes = min(power_of_two(ceil_div(launch.slices, 4)), THREADS)
    merging = _Launch(kept, [(1, nothing)], nothing, single, True, lanes)
    merged = launch.slices * layer
    finish = "EMIT SAVE" if reducer.applied else "EMIT"
    plans = [
        _launch_plan(reducer, target, launch, "ABSORB SAVE"),
        _launch_plan(reducer, target, merging, finish, (launch.slices, 0, merged)),
    ]
    if reducer.applied:
        plans.append(_launch_plan(reducer, target, launch, "APPLY", (1, merged, 0)))
    return plans


def reduction_plan(reducer: Reducer, target: Target) -> Plan:
    launch = _shape_launch(reducer, target)
    if launch.slices == 1:
        return _launch_plan(
            reducer, target, launch, "ABSORB EMIT" + " APPLY" * bool(reducer.applied)
        )
    plan = in_turn(
        _sliced_plans(reducer, target, launch), f"{_ALGORITHM} in {launch.slices} slices"
    )
    return replace(plan, workspace=(launch.slices + 1) * _layer_bytes(reducer))
