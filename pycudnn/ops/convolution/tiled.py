"""Plans the tiled kernels, for few channels in each group. tiled.cu describes their method."""

from dataclasses import replace
from math import gcd, prod
from pathlib import Path
from typing import NamedTuple

from pycudnn.engines import Answer, Plan, Refusal, Rewrite, Settings, Target
from pycudnn.engines.answers import rewrite_to
from pycudnn.engines.kernel.formulas import ACTIVATIONS
from pycudnn.engines.kernel.reduction import SUM, Reducer, reduction_plan
from pycudnn.engines.kernel.source import Operand, Packing, divisor, kernel_plan, named, output_of
from pycudnn.engines.steps import Steps
from pycudnn.ops.convolution.problem import Convolution, depth, products
from pycudnn.problems.dtypes import COMPLEX, HALVES, accumulator
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import ALIGNED, Tensor, ceil_div

_HERE = Path(__file__).parent
_THREADS = 128
_WARP = 32
_CHANNEL, _SAMPLE = 3, 4
TUNE: dict[str, int] = {}


def _group_channels(problem: Problem[Convolution]) -> tuple[int, int]:
    """The channels of x and of y in one group."""
    outputs, inputs = problem["w"].shape[:2]
    return inputs, outputs // problem.params.groups


def serves(problem: Problem[Convolution]) -> bool:
    """Whether it is worth timing. A thread adds in turn, which a very long sum does not bear."""
    summed = 0 if problem.params.direction == "backward_filter" else depth(problem)
    if problem.output.dtype == "int32":  # cuDNN has nothing for it.
        return True
    usable = not problem.params.algorithm and summed <= 2**20
    return usable and min(_group_channels(problem)) <= 8 and prod(_group_channels(problem)) <= 512


def wins(problem: Problem[Convolution], settings: Settings) -> bool:
    """Where it beats cuDNN's first choice on an H200. A tiny problem is not worth a compile."""
    if not serves(problem) or products(problem) < 2**14:
        return False
    tensor_cores = problem.output.dtype in HALVES or settings.tf32
    return prod(_group_channels(problem)) <= (9 if tensor_cores else 32)


def takes_whole(problem: Problem[Convolution]) -> bool:
    """Whether it is best to read a boundary or an integer image in place, and not from a copy."""
    gathers = problem.params.direction != "backward_data"
    return gathers and problem.output.dtype not in COMPLEX and wins(problem, Settings(tf32=True))


class _Axis(NamedTuple):
    """As in tiled.cu."""

    size: int = 1
    stride: int = 0
    results: int = 1
    result_stride: int = 0
    taps: int = 1
    tap_stride: int = 0
    step: int = 1
    dilation: int = 1
    before: int = 0
    tap_step: int = 1
    place_step: int = 1

    @property
    def terms(self) -> int:
        """The most that a result sums along this axis."""
        return ceil_div(self.taps, abs(self.tap_step))


def _arithmetic(dtype: str) -> str:
    """Only unsigned arithmetic is sure to wrap around in C++."""
    return "uint32" if dtype == "int32" else dtype


def _in_even_chunks(count: int, longest: int) -> int:
    return ceil_div(count, ceil_div(count, max(longest, 1)))


def _has_channels_last(tensor: Tensor) -> bool:
    return tensor.shape[1] > 1 and tensor.layout != "channels_first"


def _is_vector(tensor: Tensor, width: int, axis: int = 1) -> bool:
    """Whether a pack along an axis is one aligned word, wherever it is on the others."""
    word = min(width * tensor.itemsize, ALIGNED)
    others = (
        s for a, (n, s) in enumerate(zip(tensor.shape, tensor.byte_strides)) if a != axis and n > 1
    )
    return (
        tensor.strides[axis] == 1 and tensor.alignment >= word and not any(s % word for s in others)
    )


class _Tiling:
    """What both kernels need: the sliding axis, the tile, and the fields of struct Tiling.

    The data gradient reads y as its image. The filter gradient reads its "results", which are dy.
    """

    def __init__(
        self, problem: Problem[Convolution], filter_: Tensor, multiprocessors: int
    ) -> None:
        geometry = problem.params
        self.boundary = geometry.boundary
        self.gradient = geometry.direction == "backward_data"
        self.transposed = self.gradient and max(geometry.stride) > 1
        self.image, self.result = (problem[name] for name in ("yx" if self.gradient else "xy"))
        self.inputs, self.outputs = _group_channels(problem)[:: -1 if self.gradient else 1]
        self.filter_strides = filter_.strides[:2][:: -1 if self.gradient else 1]
        self.first_tap, spatial = 0, {}
        for axis, step, dilation, (before, _) in zip(
            (2, 3, 4), geometry.stride, geometry.dilation, geometry.padding
        ):
            taps, tap_stride, moves = filter_.shape[axis], filter_.strides[axis], (1, dilation)
            mirrored = self.gradient and not self.transposed
            if geometry.flip != mirrored:
                self.first_tap, tap_stride = self.first_tap + (taps - 1) * tap_stride, -tap_stride
            if mirrored:
                before = (taps - 1) * dilation - before
            elif self.transposed:
                moves = -step // gcd(step, dilation), dilation // gcd(step, dilation)
            image, result = ((t.shape[axis], t.strides[axis]) for t in (self.image, self.result))
            spatial[axis] = _Axis(*image, *result, taps, tap_stride, step, dilation, before, *moves)
        self.width = self._choose_width()
        self._choose_axes(spatial)
        self.rows = self._choose_rows(multiprocessors)

    def _choose_width(self) -> int:
        """Channels share a thread if they read the same image, or neighbours in memory."""
        channels, self.depthwise = self.result.shape[1], self.inputs == self.outputs == 1
        for width in (4, 2):
            if width > TUNE.get("width", 4) or width * self.result.itemsize > ALIGNED:
                continue
            if self.depthwise and channels % width == 0 and _is_vector(self.image, width):
                return width
            if self.outputs % width == 0:
                return width
        return 1

    def _choose_axes(self, spatial: dict[int, _Axis]) -> None:
        """The tile slides along the axis with the most taps, but if it can, not along the warp."""
        sizes = {0: self.result.shape[0], 1: self.result.shape[1] // self.width}
        sizes |= {axis: each.results for axis, each in spatial.items()}
        order = self.result.order[::-1]
        lanes = {
            axis: ceil_div(_WARP, prod(sizes[a] for a in order[: order.index(axis)]))
            for axis in spatial
        }
        first = max(
            spatial,
            key=lambda a: (
                spatial[a].results >= 4,
                spatial[a].terms > 1,
                lanes[a] < _WARP,
                spatial[a].terms,
                a,
            ),
        )
        others = sorted(spatial.keys() - {first}, key=lambda a: (spatial[a].terms, a))
        roles = [first, *[-1] * (2 - len(others)), *others, 1, 0]
        self.axes = [spatial.get(axis, _Axis(tap_step=-1)) for axis in roles[:3]]
        self.extents = [sizes.get(axis, 1) for axis in roles]
        self.order = sorted(
            range(5), key=lambda role: order.index(roles[role]) if roles[role] >= 0 else -1
        )

        # Where the warp lies along the sliding axis, a tile's rows are a warp apart.
        sliding = self.axes[0]
        spread = _WARP if lanes[first] == _WARP and sliding.results >= 4 * _WARP else 1
        common = gcd(sliding.step, sliding.dilation)
        self.row_gap = (
            spread * sliding.dilation // common * (sliding.step if self.transposed else 1)
        )
        self.phases = spread * (1 if self.transposed else sliding.step // common)

    def _choose_rows(self, multiprocessors: int) -> int:
        """The longest tile that wastes little at the end of the axis, and leaves enough threads."""
        length = ceil_div(self.axes[0].results, self.row_gap)
        others = prod(self.extents[1:]) * self.row_gap
        longest = TUNE.get("rows", 16 if self.width == 1 and self.result.itemsize < 8 else 8)
        for rows in (16, 14, 8, 7, 4):
            busy = others * ceil_div(length, rows) >= multiprocessors * 2 * _THREADS
            if rows <= longest and busy and ceil_div(length, rows) * rows <= 1.1 * length:
                return rows
        return 4 if length > 2 else 1

    @property
    def reach(self) -> int:
        """A bound on every place and offset that a thread works out, in the padding too."""
        sliding = self.axes[0]
        overhang = 16 * self.row_gap * sliding.step + 32 * self.phases * sliding.dilation
        places = [a.results * a.step + a.taps * a.dilation + abs(a.before) for a in self.axes]
        beyond = max(abs(sliding.stride), abs(sliding.result_stride)) * (
            overhang + sliding.taps * sliding.dilation + abs(sliding.before)
        )
        return max(overhang + max(places), beyond + max(self.image.span, self.result.span))

    def fields(self, channel_extent: int) -> tuple[int, list[int]]:
        """The count of tiles, and the fields."""
        along = ceil_div(self.axes[0].results, self.row_gap * self.rows) * self.row_gap
        extents = [along, *self.extents[1:3], channel_extent, self.extents[_SAMPLE]]
        fields = [field for axis in self.axes for field in axis]
        gaps = self.row_gap, self.phases * self.axes[0].place_step
        fields += [field for n in (*extents, *gaps, self.outputs) for field in divisor(n)]
        fields += [self.phases, prod(extents), self.inputs, self.first_tap]
        fields += [*self.image.strides[1::-1], *self.result.strides[1::-1], *self.filter_strides]
        return prod(extents), fields

    def access(self, tensor: Tensor, axis: int = 1) -> str:
        return "VECTOR" if self.width == 1 or _is_vector(tensor, self.width, axis) else "STRIDED"

    @property
    def image_access(self) -> str:
        return "VECTOR" if self.depthwise else "SAME"

    @property
    def defines(self) -> dict[str, object]:
        sliding = self.axes[0]
        gap = self.phases * sliding.place_step
        return {
            "THREADS": _THREADS,
            "ROWS": self.rows,
            "BOUNDARY": self.boundary.upper(),
            "ORDER": ", ".join(map(str, self.order)),
            "MOSTLY_INSIDE": int(
                self.width == 1 and sliding.size >= TUNE.get("long", 8) * self.rows * gap
            ),
            "CONTIGUOUS": int(gap * sliding.stride == _WARP),
        }


def _forward(problem: Problem[Convolution], target: Target) -> Answer:
    w, value = problem["w"], accumulator(problem.output.dtype)
    tiling = _Tiling(problem, w, target.gpu_queue.gpu.multiprocessors)
    # Each thread of a warp has other weights there, so they too must lie along the channels.
    axis = int(tiling.gradient and tiling.outputs > 1)
    if _has_channels_last(tiling.result) and tiling.extents[_CHANNEL] >= 8:
        packed = Tensor.dense(w.shape, value, [*range(2, w.rank), 1 - axis, axis])
        if request := rewrite_to(problem.with_stand_ins({"w": packed}), problem):
            return request
    shift = 0
    if tiling.gradient and tiling.outputs == 1:
        tiling.filter_strides = tiling.inputs * w.strides[0], w.strides[0]
    elif tiling.gradient:
        shift = tiling.inputs * w.strides[0] - tiling.outputs * w.strides[1]
    tiles, fields = tiling.fields(tiling.extents[_CHANNEL])
    terms, phases = tiling.axes[0].terms, tiling.phases
    taps = _in_even_chunks(
        ceil_div(terms, phases), TUNE.get("taps", 16 if tiling.width == 1 else 8)
    )
    image = Operand("image", tiling.image, "y" if tiling.gradient else "x")
    last = [output_of(problem), *named(problem, "residual", "bias")]
    access = [tiling.image_access, tiling.access(w, axis), *(tiling.access(o.tensor) for o in last)]
    defines = tiling.defines | {
        "TAPS": taps,
        "WHOLE": int(not tiling.transposed and terms % (phases * taps) == 0),
        "TRANSPOSED": int(tiling.transposed),
        "COLUMNS": int(tiling.axes[2].taps > 1),
        "BIAS": int("bias" in problem.tensors),
        "RESIDUAL": int("residual" in problem.tensors),
    }
    if problem.activation:
        defines["ACTIVATION"] = ACTIVATIONS[problem.activation[0]][0]
    plan = kernel_plan(
        target,
        f"conv_{problem.params.direction}_tiled",
        [_HERE / "tiled.cu", _HERE / "tiled_forward.cu"],
        [image, Operand("filter", w, "w"), *last],
        [*fields, shift, problem["bias"].strides[1] if defines["BIAS"] else 0],
        ceil_div(tiles, _THREADS),
        value=_arithmetic(value),
        positions=max(tiles, tiling.reach),
        packing=Packing(tiling.width, access, False),
        scaling=problem.scaling,
        scalars=["coef"] if problem.activation else [],
        defines=defines,
    )
    return replace(plan, algorithm="tiled", fused=problem.has_epilogue)


def _filter_gradient(problem: Problem[Convolution], target: Target) -> Plan | Refusal:
    dw, value = problem.output, accumulator(problem.output.dtype)
    multiprocessors, part = target.gpu_queue.gpu.multiprocessors, dw.packed(value)
    tiling = _Tiling(problem, part, multiprocessors)
    tiling.rows = min(tiling.rows, TUNE.get("wrows", 8)) if tiling.rows != 14 else 7
    (sliding, outer, inner), packs = tiling.axes, tiling.extents[_CHANNEL]
    lanes = 1
    if _has_channels_last(tiling.result):
        lanes = next(
            n
            for n in (32, 16, 8, 4, 2, 1)
            if n <= TUNE.get("lanes", 16) and ceil_div(packs, n) * n <= 1.15 * packs
        )
    # The sums that a thread keeps must fit in its registers, and a block's in shared memory.
    room = TUNE.get("room", 64) // (part.itemsize // 4) // tiling.width
    phases = min(tiling.phases, sliding.taps)
    phased = inner.taps == 1 and phases > 1
    columns = phases if phased else inner.taps
    taps = _in_even_chunks(ceil_div(sliding.taps, phases), min(room, 8 if columns > 1 else 16))
    chunk = _in_even_chunks(columns, min(room // taps, 16))
    counts = ceil_div(packs, lanes), ceil_div(columns, chunk), 1 if phased else phases
    jobs = (*counts, ceil_div(sliding.taps, tiling.phases * taps), outer.taps)
    blocks = prod(jobs) * tiling.inputs

    tiles, fields = tiling.fields(1)
    wanted = min(
        ceil_div(TUNE.get("blocks", 8) * multiprocessors, blocks),
        ceil_div(tiles * lanes, 2 * _THREADS),
    )
    slices = min(wanted, target.settings.workspace_limit // (2 * part.nbytes))
    if not slices or (slices < wanted and depth(problem) > 2**20):
        return Refusal("its partial sums need more than workspace_limit")
    parts = Operand(
        "parts", Tensor.dense((slices, *dw.shape), value, (0, *(a + 1 for a in dw.order)))
    )
    fields += [*(field for count in jobs for field in divisor(count)), dw.shape[0], dw.size]
    own = {"TAPS": taps, "COLUMNS": chunk, "CHANNEL_LANES": lanes, "PHASED": int(phased)}
    summing = kernel_plan(
        target,
        "conv_backward_filter_tiled",
        [_HERE / "tiled.cu", _HERE / "tiled_filter_gradient.cu"],
        [Operand("image", tiling.image, "x"), Operand("dy", tiling.result, "y")],
        fields,
        (blocks, slices),
        value=_arithmetic(value),
        positions=max(tiles + slices * _THREADS, tiling.reach, blocks),
        packing=Packing(tiling.width, [tiling.image_access, tiling.access(tiling.result)], False),
        others=[parts],
        defines=tiling.defines | own,
    )
    total = Operand("out", dw.reshaped((1, *dw.shape)), "w")
    adding = Reducer(
        "sum_parts",
        value,
        [parts._replace(name="x", source="parts")],
        [0],
        [total],
        None,
        problem.scaling,
        SUM,
    )
    steps = Steps()
    place = steps.temporary(parts.tensor.nbytes)
    steps.add(summing, parts=place)
    steps.add(reduction_plan(adding, target), parts=place)
    plan = steps.plan("tiled")
    if plan.scratch > target.settings.workspace_limit:
        return Refusal("its partial sums need more than workspace_limit")
    return replace(plan, workspace=plan.scratch, temporaries=0)


def plan(problem: Problem[Convolution], target: Target) -> Answer:
    if "residual" in problem.tensors and not problem["residual"].places_like(problem.output):
        wanted = dict.fromkeys(("residual", "y"), problem.output.packed())
        return Rewrite(problem.with_stand_ins(wanted))
    if problem.params.direction == "backward_filter":
        return _filter_gradient(problem, target)
    return _forward(problem, target)
