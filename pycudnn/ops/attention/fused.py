"""One launch of cuDNN's fused attention, with the small steps that it needs before and after."""

from dataclasses import replace

from pycudnn.engines import Answer, Plan, Refusal, Target
from pycudnn.engines.graph.planning import search
from pycudnn.engines.kernel import copy as kernel_copy
from pycudnn.engines.kernel.elementwise import elementwise_plan
from pycudnn.engines.kernel.reduction import SUM, Reducer, reduction_plan
from pycudnn.engines.kernel.source import Operand
from pycudnn.engines.plan import Offset, Source
from pycudnn.engines.steps import Steps
from pycudnn.ops.attention import lengths, nodes, support
from pycudnn.ops.attention.problem import (
    ADDENDS,
    LENGTHS,
    Attention,
    has_lengths,
    is_backward,
    score_shape,
)
from pycudnn.ops.attention.support import PER_HEAD, PER_KEY, VECTOR
from pycudnn.problems.copy import copy_problem
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import Shape, Tensor, ceil_div
from pycudnn.runner.adapters import first_plan

_MAX_SHARED = 64
_HIDDEN_STATS = -(2**24)
"""cuDNN's backward pass takes each weight from its query's stats, the log of the sum in float32.
A bias that puts those below this absorbs the log, and every key would then get a weight of 1."""


class _Launches:
    """Declares each tensor of the graph, and collects the steps that fill or finish it.

    Attributes:
        scores: their shape in the graph.
        places: where the graph's tensors lie, if not in the operands of their names.
    """

    def __init__(self, problem: Problem[Attention], target: Target, ragged: bool) -> None:
        self.problem, self.target, self.ragged = problem, target, ragged
        self.steps, self.after = Steps(), list[tuple[Plan, dict[str, Source]]]()
        self.tensors, self.places = dict[str, Tensor](), dict[str, Offset]()
        self.fold = support.fold(problem) if ragged else 1
        self.scores = support.capacity(problem) if ragged else score_shape(problem)

    def scratch(self, name: str, tensor: Tensor, zeros: bool = False) -> Offset:
        """A ragged plan reads whole tiles, and NaN in their unused part would leak."""
        self.tensors[name], self.places[name] = tensor, self.steps.temporary(tensor.extent[1])
        if zeros:
            whole = Tensor.dense((tensor.span,), tensor.dtype)
            self.steps.add(
                kernel_copy.fill_plan(self.target, "out", whole, 0), out=self.places[name]
            )
        return self.places[name]

    def stage(self, name: str, given: Tensor, staged: Tensor, result: str) -> None:
        """Fills the graph's tensor of this name with an expression of x, the operand."""
        problem, inputs = Problem({}, {"out": staged}, None), [Operand("x", given, name)]
        plan = elementwise_plan(problem, self.target, f"attention_{name}", inputs, result)
        self.steps.add(plan, out=self.places[name])

    def add_heads(self) -> None:
        for name in PER_HEAD:
            if tensor := self.problem.tensors.get(name):
                if self.ragged:
                    _, heads, _, width = tensor.shape
                    heads, rows = heads // self.fold, self.scores[3 if name in PER_KEY else 2]
                    head = tensor.strides[1] if heads > 1 else width
                    row = tensor.strides[2] if tensor.shape[2] > 1 else heads * head
                    shape = self.scores[0], heads, rows, width
                    self.tensors[name] = Tensor(shape, (rows * row, head, row, 1), tensor.dtype)
                else:
                    self.tensors[name] = support.with_true_strides(tensor)

    def add_lengths(self) -> None:
        problem, samples = self.problem, self.scores[0]
        ragged = [name for name in PER_HEAD if name in problem.tensors] * self.ragged
        tables = lengths.Tables(samples, self.fold, ragged)
        start = self.steps.temporary(tables.tensor.nbytes)
        for row, name in enumerate([*LENGTHS, *(f"offsets of {name}" for name in ragged)]):
            self.tensors[name] = Tensor.dense((samples + (name not in LENGTHS), 1, 1, 1), "int32")
            self.places[name] = start.moved(row * tables.tensor.byte_strides[0])
        written = [name for name in (*PER_HEAD, "stats") if problem.outputs.get(name)]
        cleared = written * has_lengths(problem)
        # Inference saves a launch by clearing first. cuDNN would undo that in a sum over grouped
        # heads, and for a single query, whose length it ignores.
        early = cleared * (cleared == ["out"] and "q_lengths" not in problem.tensors)
        self.steps.add(lengths.plan(problem, self.target, tables, early), tables=start)
        if cleared and not early:
            self.after.append((lengths.plan(problem, self.target, None, cleared), {}))

    def like_scores(self, given: Tensor, rows: bool) -> Shape:
        """The shape that cuDNN takes for a bias: it has every key, and with `rows` every query.
        Folded heads are samples, so they share nothing.
        """
        sizes = [whole if size > 1 else 1 for size, whole in zip(given.shape, self.scores)]
        outer = self.scores[:2] if self.fold > 1 else sizes[:2]
        return *outer, self.scores[2] if rows else sizes[2], self.scores[3]

    def used_part(self, room: Tensor, given: Tensor, *lengths: int) -> Tensor:
        """Of a dense tensor of the graph, by the caller's samples and heads."""
        batch, heads = (self.problem["q"] if self.fold > 1 else given).shape[:2]
        strides = heads * room.strides[1], *room.strides[1 : 2 + len(lengths)]
        return Tensor((batch, heads, *lengths), strides, room.dtype)

    def add_addend(self, name: str) -> None:
        """A mask becomes a bias of 0 and -inf. A bool bias would kill cuDNN's planning."""
        given, keys = self.problem[name], self.problem["k"].shape[2]
        in_place = given.shape[3] == keys and support.is_vectorised(given)
        tensor = given
        if name == "mask" or self.ragged or not in_place:
            *outer, width = shape = self.like_scores(given, rows=False)
            room = Tensor.dense((*outer, ceil_div(width, VECTOR) * VECTOR), self.problem["q"].dtype)
            self.scratch(name, tensor := replace(room, shape=shape), zeros=self.ragged)
            result = "x ? 0.0f : -INFINITY" if name == "mask" else "x"
            self.stage(name, given, self.used_part(room, given, given.shape[2], keys), result)
        tensor = support.with_true_strides(tensor)
        if is_backward(self.problem) and tensor.shape[2] < self.scores[2]:
            # cuDNN 9.19's gradients are wrong with a bias of one row, and right with a stride of 0.
            (sample, head, _, key), shape = tensor.strides, self.like_scores(tensor, rows=True)
            tensor = replace(tensor, shape=shape, strides=(sample, head, 0, key))
        self.tensors[name] = tensor

    def add_stats(self) -> None:
        problem, given = self.problem, self.problem["stats"]
        self.tensors["stats"] = rows = Tensor.dense((*self.scores[:3], 1), "float32")
        staged = self.used_part(rows, given, given.shape[2])
        band = problem.params
        may_see_none = band.before is not None or band.bottom_right or has_lengths(problem)
        may_see_none |= any(name in problem.tensors for name in ADDENDS)
        if is_backward(problem) and (self.ragged or may_see_none):
            self.scratch("stats", rows, zeros=self.ragged)
            hidden = _HIDDEN_STATS if "bias" in problem.tensors else "-INFINITY"
            self.stage("stats", given, staged, f"x <= {hidden} ? 0 : x")
        elif self.ragged:
            copy = kernel_copy.plan(copy_problem(staged, given), self.target)
            self.after.insert(0, (copy, {"x": self.scratch("stats", rows), "out": "stats"}))

    def add_dbias(self) -> None:
        """cuDNN sums over the batch and the heads, unless those are folded. We sum the rest."""
        dbias = self.problem["dbias"]
        self.tensors["dbias"] = full = Tensor.dense(self.like_scores(dbias, rows=True), dbias.dtype)
        if full.places_like(dbias) and dbias.alignment == full.alignment and self.fold == 1:
            return
        written = self.used_part(full, dbias, *score_shape(self.problem)[2:])
        if summed := [axis for axis in range(4) if dbias.shape[axis] < written.shape[axis]]:
            inputs, results = [Operand("x", written)], [Operand("out", dbias)]
            reducer = Reducer("sum", "float32", inputs, summed, results, defines=SUM)
            last = reduction_plan(reducer, self.target)
        else:
            last = kernel_copy.plan(copy_problem(written, dbias), self.target)
        self.after.append((last, {"x": self.scratch("dbias", full), "out": "dbias"}))

    def add_all(self) -> None:
        problem, ordered = self.problem, support.is_ordered(self.problem, self.target)
        if problem.params.dropout:
            for name, start in (("seed", 0), ("offset", 8)):
                self.tensors[name] = Tensor.dense((1,) * 4, "int64").moved(start)
                self.places[name] = Offset("key", start)
        self.add_heads()
        guarded = is_backward(problem) and support.needs_length_mask(problem, self.target)
        if self.ragged or has_lengths(problem) or guarded:
            self.add_lengths()
        for name in ADDENDS:
            if name in problem.tensors:
                self.add_addend(name)
        if "stats" in problem.tensors:
            self.add_stats()
        if is_backward(problem):
            self.scratch("delta", self.tensors["stats"], zeros=LENGTHS[0] in self.tensors)
            if not ordered:
                self.scratch("partial dq", Tensor.dense(self.tensors["q"].shape, "float32"))
        if "dbias" in problem.tensors:
            self.add_dbias()


def _fused_plan(launches: _Launches) -> Plan | Refusal:
    problem, target = launches.problem, launches.target
    fused = nodes.Fused(launches.tensors, replace(problem.params, cut=None))
    key = fused.key, target.settings.workspace_limit
    found: Plan | Refusal | None = target.shared.pop(key, None)
    if not found:
        graph = (nodes.backward if "dy" in fused.tensors else nodes.forward)(fused)
        engines = search(graph, replace(target, compiles=True), replays=True)
        found = first_plan(lambda *_: engines, problem, target)
    if isinstance(found, Plan) and launches.ragged:
        target.shared[key] = found
        if len(target.shared) > _MAX_SHARED:
            del target.shared[next(iter(target.shared))]
    return found


def plan(problem: Problem[Attention], target: Target, ragged: bool) -> Answer:
    """With dropout, the operand "key" has been written already."""
    if request := support.layout_request(problem, ragged):
        return request
    launches = _Launches(problem, target, ragged)
    launches.add_all()
    if isinstance(found := _fused_plan(launches), Refusal):
        return found
    launches.steps.add(found, **launches.places)
    for step, sources in launches.after:
        launches.steps.add(step, **sources)
    return launches.steps.plan("ragged, " * ragged + found.algorithm)
