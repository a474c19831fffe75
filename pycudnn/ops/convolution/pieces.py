"""Convolutions that run in pieces, for either of two reasons.

A sum may be too long for the accuracy contract. Tensor cores truncate at each addition, so theirs
shrinks in proportion to its length: by 1.2e-3 over 2**20 half products, and by twice that in TF32.

Or a batch is too large for the workspace, where cuDNN transposes channels-first images for the
tensor cores. Without them it takes many times as long.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from math import prod

from pycudnn.engines import Answer, Engine, Plan, Refusal, Target
from pycudnn.engines.answers import Composition, changing_plans
from pycudnn.ops import complex_steps
from pycudnn.ops.convolution import cudnn
from pycudnn.ops.convolution.problem import Convolution, depth, products
from pycudnn.ops.reduction import REDUCE
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import ceil_div
from pycudnn.runner.composition import Composer, Value, scaling_of
from pycudnn.runner.operation import Operation

_MAX_DEPTH = {"float32": 3 * 2**17, "float16": 2**20, "bfloat16": 2**22}
"""These leave a fifth or more of the accuracy contract's bound. TF32 also truncates its inputs."""
_STEP_BYTES = 32
"""What a tensor core takes of a sum at once. Fewer channels lose as much at each step."""
_MIN_REUSE = 128
"""The products for each element of x and y, below which tensor cores hardly repay transposing."""
_MIN_PIECE = 2**30
"""The products of a piece, below which its launches take longer than its work."""

_Piece = tuple[Convolution, dict[str, Value]]
"""Its geometry, and the operands that are not the whole's."""


def parts_needed(problem: Problem[Convolution], target: Target, tensor_cores: bool = True) -> int:
    """Into how many parts a kernel must split each sum."""
    geometry, w, factor = problem.params, problem["w"], problem[next(iter(problem.inputs))]
    tensor_cores = tensor_cores and cudnn.may_use_tensor_cores(factor.dtype, geometry, target)
    if geometry.direction == "backward_filter":  # The errata bar a plain kernel that adds in turn.
        return ceil_div(depth(problem), _MAX_DEPTH[factor.dtype]) if tensor_cores else 1
    channels = w.shape[1] if geometry.direction == "forward" else w.shape[0] // geometry.groups
    taps, step = prod(w.shape[2:]), _STEP_BYTES // factor.itemsize
    if tensor_cores:
        return ceil_div(ceil_div(channels, step) * step * taps, _MAX_DEPTH[factor.dtype])
    return ceil_div(channels * taps, cudnn.MAX_SERIAL_DEPTH) if factor.dtype == "float32" else 1


def _samples_with_room(problem: Problem[Convolution], target: Target) -> int:
    """How many samples fit in the workspace as transposed copies, where that matters."""
    x, w, y = (problem[name] for name in "xwy")
    transposes = cudnn.layout(problem) == "channels_first"
    pays = products(problem) >= max(_MIN_REUSE * (x.size + y.size), 4 * _MIN_PIECE)
    if not (transposes and pays and cudnn.may_use_tensor_cores(x.dtype, problem.params, target)):
        return x.shape[0]
    sample = sum(ceil_div(t.shape[1], 8) * 8 * prod(t.shape[2:]) * t.itemsize for t in (x, y))
    # An eighth is left for partial sums.
    room = max(target.settings.workspace_limit * 7 // 8 - w.nbytes, 0)
    return min(room // sample, x.shape[0])


def _ranges(size: int, count: int) -> Iterator[tuple[int, int]]:
    length = ceil_div(size, count)
    return ((start, min(start + length, size)) for start in range(0, size, length))


def _window(value: Value, axis: int, start: int, stop: int) -> Value:
    shape = list(value.tensor.shape)
    shape[axis] = stop - start
    return value.view(*value.tensor.window([0] * axis + [start], shape))


def _summed_axes(problem: Problem[Convolution]) -> list[int]:
    """Those of y in a filter gradient, and else of w, along which a sum can be cut."""
    geometry = problem.params
    if geometry.direction == "backward_filter":
        shape, outer = problem["y"].shape, [0]
    else:
        shape, outer = problem["w"].shape, []
    axes = [axis for axis in (*outer, *range(2, len(shape))) if shape[axis] > 1]
    return axes or [int(geometry.direction == "forward")] * (geometry.groups == 1)


def _piece(
    geometry: Convolution, whole: dict[str, Value], axis: int, start: int, stop: int
) -> _Piece | None:
    """The terms in a range of a summed axis. None if they all lie in the padding."""
    name = "y" if geometry.direction == "backward_filter" else "w"
    values = {**whole, name: _window(whole[name], axis, start, stop)}
    if axis < 2:
        other, along = ("y", 1) if geometry.direction == "backward_data" else ("x", axis)
        return geometry, {**values, other: _window(whole[other], along, start, stop)}
    skipped = start, whole[name].tensor.shape[axis] - stop
    if name == "w" and geometry.flip:
        skipped = skipped[1], skipped[0]
    step = (geometry.stride if name == "y" else geometry.dilation)[axis - 2]
    # The padding shrinks by what is skipped, and beyond that x does.
    before, after = (n - count * step for n, count in zip(geometry.padding[axis - 2], skipped))
    first, last = max(-before, 0), whole["x"].tensor.shape[axis] - max(-after, 0)
    if first >= last:
        return None
    padding = list(geometry.padding)
    padding[axis - 2] = max(before, 0), max(after, 0)
    values["x"] = _window(whole["x"], axis, first, last)
    return replace(geometry, padding=tuple(padding)), values


def _algorithm(problem: Problem[Convolution], count: int) -> str:
    return ", ".join(filter(None, [problem.params.algorithm, f"in {count} pieces"]))


def _summed(op: Operation, problem: Problem[Convolution], axis: int, count: int) -> Composition:
    """Cuts a summed axis, and adds the pieces' results in float32. A piece that is still too long
    is cut along the next axis. A half piece is rounded, which costs less than its drift.
    """
    steps, name = Composer(problem), problem.output_name
    size = problem["y" if problem.params.direction == "backward_filter" else "w"].shape[axis]
    ranges, each = list(_ranges(size, count)), cudnn.laid_out(problem, name)
    stack = replace(each, shape=(len(ranges), *each.shape), strides=(each.size, *each.strides))
    results = steps.temporary(stack)
    if axis >= 2:  # A piece may leave out some of its result, or all.
        complex_steps.zero(steps, results)
    whole = {operand: steps[operand] for operand in problem.inputs}
    for number, (start, stop) in enumerate(ranges):
        whole[name] = results.view(each.moved(number * each.nbytes), number * each.nbytes)
        if piece := _piece(problem.params, whole, axis, start, stop):
            geometry, values = piece
            steps.vary(op, replace(problem.plain(), params=geometry), values)
    reduce, options = complex_steps.unheld(REDUCE), ("sum", 0, False, None)
    steps.call(reduce, results, steps[name], options=options, **scaling_of(problem))
    return steps.answer(_algorithm(problem, len(ranges)), finishes=not problem.has_epilogue)


def _in_batches(op: Operation, problem: Problem[Convolution], count: int) -> Composition:
    """Of a forward pass or a data gradient, whose samples are independent."""
    steps, ranges = Composer(problem), list(_ranges(problem["x"].shape[0], count))
    for start, stop in ranges:
        values = {name: _window(steps[name], 0, start, stop) for name in "xy"}
        steps.vary(op, problem.plain(), values, **scaling_of(problem))
    return steps.answer(_algorithm(problem, len(ranges)), finishes=not problem.has_epilogue)


def where_needed(engine: Engine, operation: Callable[[Problem[Convolution]], Operation]) -> Engine:
    """The engine, with pieces in place of the first plan that would drift or be slow, and less any
    later such plan. The runner chooses each piece's plan anew.
    """

    def plan(problem: Problem[Convolution], target: Target) -> Answer:
        batch, parts = problem["x"].shape[0], parts_needed(problem, target)
        samples = _samples_with_room(problem, target)
        if parts == 1 and samples == batch:
            return engine(problem, target)
        batches_pay = samples < batch and products(problem) * samples >= _MIN_PIECE * batch
        offered = False

        def pieces() -> Answer:
            op, count = operation(problem), ceil_div(batch, samples) if batches_pay else 1
            if batches_pay and problem.params.direction != "backward_filter":
                return _in_batches(op, problem, count)
            if axes := _summed_axes(problem):
                return _summed(op, problem, axes[0], max(parts, count))
            return Refusal("a sum is too long for cuDNN to meet the accuracy contract")

        def checked(found: Plan) -> Answer:
            nonlocal offered
            needed = parts_needed(problem, target, found.tensor_cores is not False)
            drifts = found.split_k < needed and not found.needs_repair  # A transform's sums differ.
            plain = found.tensor_cores is False
            # The plain kernels at the end of cuDNN's list would take tuning seconds each.
            if not (drifts or (plain and (batches_pay or offered))):
                return replace(found, slow=found.slow or (plain and samples < batch))
            first, offered = not offered, True
            return pieces() if first else Refusal("it runs in pieces")

        return changing_plans(engine(problem, target), checked)

    return plan
