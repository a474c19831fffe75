"""Plans the tiled kernels, for few channels in each group. tiled.cu describes their method."""

from dataclasses import replace
from math import prod
from pathlib import Path

from pycudnn.engines import Answer, Plan, Refusal, Rewrite, Settings, Target
from pycudnn.engines.answers import rewrite_to
from pycudnn.engines.kernel.formulas import ACTIVATIONS
from pycudnn.engines.kernel.reduction import SUM, Reducer, reduction_plan
from pycudnn.engines.kernel.source import Operand, Packing, divisor, kernel_plan, named, output_of
from pycudnn.engines.plan import Offset, renamed
from pycudnn.engines.steps import Steps
from pycudnn.ops.convolution.problem import Convolution, depth, products
from pycudnn.ops.convolution.tiling import (
    CHANNEL,
    THREADS,
    Tiling,
    group_channels,
    has_channels_last,
)
from pycudnn.problems.dtypes import COMPLEX, HALVES, accumulator
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import Tensor, ceil_div

_HERE = Path(__file__).parent
_TOO_FAR = Refusal("with this stride and dilation, a tile reaches beyond 64-bit offsets")


def _has_few_long_sums(problem: Problem[Convolution]) -> bool:
    """A filter that is nearly as large as its image, as in matching a template."""
    taps, results = (prod(problem[name].shape[2:]) for name in "wy")
    ungrouped = problem.params.direction == "forward" and problem.params.groups == 1
    return ungrouped and taps >= max(results, 2**10) and problem["y"].size <= 2**16


def serves(problem: Problem[Convolution]) -> bool:
    """Whether it is worth timing. A thread adds in turn, which a very long sum does not bear."""
    if problem.output.dtype == "int32":  # cuDNN has nothing for it.
        return not problem.params.algorithm
    shared = problem.params.direction == "backward_filter" or _has_few_long_sums(problem)
    usable = not problem.params.algorithm and (shared or depth(problem) <= 2**20)
    return usable and min(group_channels(problem)) <= 8 and prod(group_channels(problem)) <= 512


def wins(problem: Problem[Convolution], settings: Settings) -> bool:
    """Where it beats cuDNN's first choice on an H200. A tiny problem is not worth a compile."""
    if not serves(problem) or products(problem) < 2**14:
        return False
    dtype, gradient = problem.output.dtype, problem.params.direction == "backward_data"
    if dtype not in (*HALVES, "float32"):
        return True
    # A thread reads a group's channels one at a time, which wastes most of a wide pixel.
    pairs, read = prod(group_channels(problem)), group_channels(problem)[gradient]
    if read > 16 and has_channels_last(problem["y" if gradient else "x"]):
        return False
    if dtype in HALVES or settings.tf32:
        return pairs <= (64 if read <= 4 else 32)
    return pairs <= 128 or (gradient and read <= 4)


def takes_whole(problem: Problem[Convolution]) -> bool:
    """Whether it is best to read a boundary or an integer image in place, and not from a copy."""
    gathers = problem.params.direction != "backward_data"
    usual = problem["w"].dtype == problem["y"].dtype not in COMPLEX
    return gathers and usual and wins(problem, Settings(tf32=True))


def _arithmetic(dtype: str) -> str:
    """Only unsigned arithmetic is sure to wrap around in C++."""
    return "uint32" if dtype == "int32" else dtype


def _in_even_chunks(count: int, longest: int) -> int:
    return ceil_div(count, ceil_div(count, max(longest, 1)))


def _forward(problem: Problem[Convolution], target: Target) -> Answer:
    w, value = problem["w"], accumulator(problem.output.dtype)
    tiling = Tiling(problem, w, target.gpu_queue.gpu.multiprocessors)
    if tiling.reach >= 2**63:
        return _TOO_FAR
    # Each thread of a warp has other weights there, so they too must lie along the channels.
    axis = int(tiling.gradient and tiling.outputs > 1)
    if has_channels_last(tiling.result) and tiling.extents[CHANNEL] >= 8:
        packed = Tensor.dense(w.shape, value, [*range(2, w.rank), 1 - axis, axis])
        if request := rewrite_to(problem.with_stand_ins({"w": packed}), problem):
            return request
    shift = 0
    if tiling.gradient and tiling.outputs == 1:
        tiling.filter_strides = tiling.inputs * w.strides[0], w.strides[0]
    elif tiling.gradient:
        shift = tiling.inputs * w.strides[0] - tiling.outputs * w.strides[1]
    tiles, fields = tiling.fields(tiling.extents[CHANNEL])
    terms, phases = tiling.axes[0].terms, tiling.phases
    taps = _in_even_chunks(ceil_div(terms, phases), 16 if tiling.width == 1 else 8)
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
        ceil_div(tiles, THREADS),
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
    tiling = Tiling(problem, part, multiprocessors)
    if tiling.reach >= 2**63:
        return _TOO_FAR
    if tiling.rows > 8 and tiling.width > 1:
        tiling.rows //= 2
    (sliding, outer, inner), packs = tiling.axes, tiling.extents[CHANNEL]
    lanes = 1
    if has_channels_last(tiling.result):
        lanes = next(n for n in (16, 8, 4, 2, 1) if ceil_div(packs, n) * n <= 1.15 * packs)
    # The sums that a thread keeps must fit in its registers, and a block's in shared memory.
    room = 32 // tiling.width
    phases = min(tiling.phases, sliding.taps)
    phased = inner.taps == 1 and phases > 1
    columns = phases if phased else inner.taps
    taps = _in_even_chunks(ceil_div(sliding.taps, phases), min(room, 8 if columns > 1 else 16))
    chunk = _in_even_chunks(columns, min(room // taps, 16))
    counts = ceil_div(packs, lanes), ceil_div(columns, chunk), 1 if phased else phases
    jobs = (*counts, ceil_div(sliding.taps, tiling.phases * taps), outer.taps)
    blocks = prod(jobs) * tiling.inputs

    tiles, fields = tiling.fields(1)
    # 12 blocks for each multiprocessor are whole waves, whether it holds 3, 4 or 6 at once.
    wanted = min(
        max(12 * multiprocessors // blocks, 1),
        ceil_div(tiles * lanes, 2 * THREADS),
    )
    slices = max(min(wanted, target.settings.workspace_limit // (2 * part.nbytes)), 1)
    if slices < wanted and depth(problem) > slices * 2**20:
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
        positions=max(tiles + slices * THREADS, tiling.reach, blocks),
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
    if plan.scratch <= target.settings.workspace_limit:
        return replace(plan, workspace=plan.scratch, temporaries=0)
    # One slice is only the result, held aside, and so is a temporary and not a workspace.
    return plan if slices == 1 else Refusal("its partial sums need more than workspace_limit")


def _with_roles_swapped(problem: Problem[Convolution], target: Target) -> Answer:
    """Few long sums are shared as those of a filter gradient are, with the filter as its dy.

    The batch and the channels change places, and so do the stride and the dilation.
    """
    geometry, w = problem.params, problem["w"]
    if problem.has_epilogue:
        # A half result that will be scaled is not rounded first.
        wide = problem.output.packed(accumulator(problem.output.dtype))
        return Rewrite(
            problem.with_tensors({} if problem.scaling == "none" else {"y": wide}).plain()
        )
    start = 0
    if geometry.flip:
        w, start = w.window((0, 0, *(n - 1 for n in w.shape[2:])), w.shape)
        w = replace(w, strides=(*w.strides[:2], *(-step for step in w.strides[2:])))
    x, dy, dw = (t.transposed((1, 0, *range(2, w.rank))) for t in (problem["x"], w, problem["y"]))
    swapped = replace(
        geometry,
        direction="backward_filter",
        stride=geometry.dilation,
        dilation=geometry.stride,
        flip=False,
    )
    inner = Problem({"x": x, "y": dy}, {"w": dw}, swapped, scaling=problem.scaling)
    found = _filter_gradient(inner, target)
    return renamed(found, y=Offset("w", start), w="y") if isinstance(found, Plan) else found


def plan(problem: Problem[Convolution], target: Target) -> Answer:
    if problem.params.direction == "backward_filter":
        return _filter_gradient(problem, target)
    if _has_few_long_sums(problem):
        return _with_roles_swapped(problem, target)
    if "residual" in problem.tensors and not problem["residual"].places_like(problem.output):
        wanted = dict.fromkeys(("residual", "y"), problem.output.packed())
        return Rewrite(problem.with_stand_ins(wanted))
    return _forward(problem, target)
