"""Cuts a call into pieces that fit cuDNN's grid, its 32 bits and the workspace.

The runner's Split would not do. Grouped heads are cut at different places in q and in k, pieces may
share a dbias, and each needs a dropout mask of its own.
"""

from dataclasses import replace
from itertools import product

from pycudnn.engines import Engine, Plan, Refusal, Target
from pycudnn.engines.kernel import copy as kernel_copy
from pycudnn.engines.kernel.elementwise import elementwise_plan
from pycudnn.engines.kernel.source import Operand, index_along, power_of_two
from pycudnn.engines.plan import UNSCALED, Offset, Source
from pycudnn.engines.steps import Steps
from pycudnn.ops.attention import support
from pycudnn.ops.attention.problem import ADDENDS, Attention, Cut, is_backward, score_shape
from pycudnn.ops.attention.support import GRID_LIMIT, LEAST_CAPACITY, PER_KEY
from pycudnn.problems.copy import copy_problem
from pycudnn.problems.options import INT_LIMIT
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import Shape, Tensor, ceil_div
from pycudnn.runner.adapters import first_plan

STAGED_ELEMENTS = 2**29
"""Of the copies of a piece's mask, bias and dbias, unless one key head needs more."""


def _most_heads(problem: Problem[Attention], target: Target, ragged: bool, dbias: bool) -> int:
    """The query heads that one piece may have, over all its samples."""
    (_, heads, queries, keys), settings = score_shape(problem), target.settings
    group, widths = heads // problem["k"].shape[1], [problem[name].shape[3] for name in "kv"]
    if widths[0] > support.UNPADDED_HEAD_SIZE and (is_backward(problem) or problem.params.dropout):
        widths = [max(widths)] * 2  # The backward pass may pad v.
    # A ragged plan's arrays grow at most twofold in the batch and in the length, or stay small.
    limits = [(INT_LIMIT - 1) // (max(queries, keys) * (max(widths) + 7) * (4 if ragged else 1))]
    if ragged:
        queries, keys = (max(power_of_two(n), LEAST_CAPACITY) for n in (queries, keys))
    rows = [problem[name].shape[2] for name in ADDENDS if name in problem.tensors]
    if staged := keys * (sum(queries if n > 1 else 1 for n in rows) + queries * dbias):
        limits += [max(STAGED_ELEMENTS // staged, group), (INT_LIMIT - 1) // staged]
    if is_backward(problem) or problem.params.dropout:
        # In order, the backward pass keeps the gradient of every score. With grouped heads it
        # keeps a dk and a dv for each query head. The margin is for cuDNN's small tables.
        scores = ceil_div(queries, 128) * ceil_div(keys, 128) * 128**2
        kept = scores * (dbias or settings.deterministic) + keys * (sum(widths) + 14) * (group > 1)
        limits += [settings.workspace_limit * 63 // 64 // (2 * kept)] if kept else []
    return min(limits)


def choose(problem: Problem[Attention], target: Target, ragged: bool) -> Cut | Refusal:
    """With dropout, a forward pass is cut for the most that its backward pass may ask for."""
    (batch, heads, *_), key_heads = score_shape(problem), problem["k"].shape[1]
    group = heads // key_heads
    most = _most_heads(problem, target, ragged, "dbias" in problem.tensors)
    if problem.params.dropout and "bias" in problem.tensors:
        with_dbias = _most_heads(problem, target, ragged, True)
        most = with_dbias if with_dbias >= group else most
    if most < group:
        return Refusal("one head needs more than workspace_limit, or than cuDNN's 32 bits")
    if most < heads:
        return Cut(ragged, 1, most // group)
    samples = min(most // heads, GRID_LIMIT // (support.fold(problem) if ragged else 1))
    return Cut(ragged, min(power_of_two(samples + 1) // 2 if ragged else samples, batch), key_heads)


def _piece(
    problem: Problem[Attention], cut: Cut, name: str, tensor: Tensor, start: Shape
) -> tuple[Tensor, int]:
    """The part of an operand from a sample and a key head on, and its offset in bytes."""
    heads = 1 if name in PER_KEY else problem["q"].shape[1] // problem["k"].shape[1]
    origin = [n * (size > 1) for n, size in zip((start[0], start[1] * heads), tensor.shape)]
    lengths = cut.samples, cut.key_heads * heads
    shape = [min(n, size - first) for n, size, first in zip(lengths, tensor.shape, origin)]
    return tensor.window(origin, (*shape, *tensor.shape[2:]))


def plan(engine: Engine, problem: Problem[Attention], target: Target, cut: Cut) -> Plan | Refusal:
    counts = problem["k"].shape[:2]
    starts = list(product(*(range(0, *each) for each in zip(counts, cut[1:]))))
    if len(starts) == 1:
        return first_plan(engine, problem, target)
    steps, plans = Steps(), dict[object, Plan]()
    sliced = {name: t for name, t in problem.tensors.items() if name not in ("key", "state")}
    dbias = problem.tensors.get("dbias")
    shared = dbias and any(
        size == 1 and n < all_ for size, n, all_ in zip(dbias.shape, cut[1:], counts)
    )
    if dbias and shared:
        total = Tensor.dense(dbias.shape, "float32")
        total_at = steps.temporary(total.nbytes)
        term_at = steps.temporary(_piece(problem, cut, "dbias", dbias, (0, 0))[0].nbytes)
        steps.add(kernel_copy.fill_plan(target, "out", total, 0), out=total_at)
    if key := problem.tensors.get("key"):
        key_at, own_key = steps.temporary(key.nbytes), Problem({}, {"out": key.packed()}, None)
        inputs, result = (
            [Operand("key", key), index_along("i", 0, (2,))],
            "key + (i ? 0 : uint64(call.piece))",
        )
        reseed = elementwise_plan(
            own_key, target, "attention_seed", inputs, result, scalars=["piece"]
        )

    for number, start in enumerate(starts):
        found = {name: _piece(problem, cut, name, t, start) for name, t in sliced.items()}
        parts = {name: part for name, (part, _) in found.items()}
        sources: dict[str, Source] = {name: Offset(name, at) for name, (_, at) in found.items()}
        if key:
            steps.add(reseed, out=key_at, piece=number)
            parts["key"], sources["key"] = key.packed(), key_at
        if shared:
            parts["dbias"], sources["dbias"] = parts["dbias"].packed(), term_at
        form = tuple(parts.values())
        piece = plans.get(form) or first_plan(engine, problem.with_tensors(parts), target)
        if isinstance(piece, Refusal):
            return piece
        plans[form] = piece
        steps.add(piece, **sources)
        if shared:
            part, offset = _piece(problem, cut, "dbias", total, start)
            adding = replace(copy_problem(parts["dbias"], part), scaling="accumulate")
            places = {"x": term_at, "out": total_at.moved(offset)}
            steps.add(kernel_copy.plan(adding, target), **places, **dict.fromkeys(UNSCALED, 1.0))
    if dbias and shared:
        steps.add(kernel_copy.plan(copy_problem(total, dbias), target), x=total_at, out="dbias")
    copies = [copy for each in plans.values() for copy in each.copies]
    return steps.plan(f"{plans[form].algorithm}, in {len(starts)} pieces", copies)
