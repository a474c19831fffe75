"""Attention as matrix products, a block of scores at a time, for all that cuDNN cannot fuse.

A block holds some queries of some heads, and every key that they may see. So each softmax is whole,
and the backward pass can repeat it. The query heads that share a key head are rows of one matrix.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice, product
from math import prod
from typing import NamedTuple

from pycudnn.engines import Answer, Refusal, Target
from pycudnn.engines.plan import Source
from pycudnn.ops import dropout
from pycudnn.ops.attention import block_kernels, reference
from pycudnn.ops.attention import problem as checks
from pycudnn.ops.attention.problem import LENGTHS, Attention, Block, has_lengths, score_shape
from pycudnn.ops.copy import COPY, ZEROS
from pycudnn.ops.matmul import MATMUL
from pycudnn.ops.reduction import REDUCE
from pycudnn.problems.dtypes import HALVES, accumulator
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import Shape, Tensor, ceil_div
from pycudnn.runner.composition import Composer, Value
from pycudnn.runner.operation import Operation

BLOCK_SCORES = 2**25
BLOCK_ROWS = 512
_FILLING_ROWS = 8192
"""The rows of a stack from which its product with v has a tile for each multiprocessor."""
_MAX_BLOCKS = 2**15
"""Planning takes a millisecond or so for each."""
_SLOW_FROM = 2**22
"""The count of scores from which a half type's call is far slower here than in cuDNN."""

_WEIGHTS = Operation(
    "attention_weights",
    ("x", "mask", "bias", *LENGTHS),
    checks.check_weights,
    {"kernel": block_kernels.plan_weights, "reference": reference.plan_weights},
    outputs=("out", "stats"),
    optional=frozenset({"mask", "bias", *LENGTHS}),
)
_WEIGHTS_BACKWARD = Operation(
    "attention_weights_backward",
    ("p", "dp"),
    checks.check_weights_backward,
    {"kernel": block_kernels.plan_weights_backward, "reference": reference.plan_weights_backward},
)
_DROP = Operation(
    "attention_dropout",
    ("x", "key"),
    checks.check_drop,
    {"kernel": block_kernels.plan_drop, "reference": reference.plan_drop},
)


class _Place(NamedTuple):
    """A block's range on each of its axes."""

    samples: range
    heads: range
    queries: range
    group: range
    keys: range


def _pieces(size: int, most: int) -> list[range]:
    """As few as may be, and of nearly one length."""
    length = ceil_div(size, ceil_div(size, max(most, 1)))
    return [range(start, min(start + length, size)) for start in range(0, size, length)]


def _diagonal_moves(problem: Problem[Attention]) -> bool:
    return problem.params.bottom_right and has_lengths(problem)


def _keys_seen(problem: Problem[Attention], queries: range) -> range:
    """At least one. The range starts and ends on whole vectors."""
    band, (_, _, count, keys) = problem.params, score_shape(problem)
    if _diagonal_moves(problem):
        return range(keys)
    shift = (keys - count) * band.bottom_right
    low = 0 if band.before is None else queries.start + shift - band.before
    high = keys if band.after is None else queries.stop + shift + band.after
    low = min(max(low, 0), keys - 1) // 8 * 8
    return range(low, min(ceil_div(max(high, low + 1), 8) * 8, keys))


def _places(problem: Problem[Attention]) -> Iterator[_Place]:
    (batch, heads, queries, keys), key_heads = score_shape(problem), problem["k"].shape[1]
    group, band = heads // key_heads, problem.params
    if band.before is not None and band.after is not None and not _diagonal_moves(problem):
        keys = min(keys, band.before + band.after + BLOCK_ROWS)
    # cuBLASLt splits the long sums of one matrix among multiprocessors, but not those of a stack.
    stacked = min(batch * key_heads * min(queries * group, BLOCK_ROWS), BLOCK_SCORES // keys)
    large = min(queries * group, 2 * BLOCK_ROWS) * keys >= BLOCK_SCORES // 16
    alone = large and stacked < _FILLING_ROWS
    for rows in _pieces(queries, min(BLOCK_ROWS * (1 + alone), BLOCK_SCORES // keys) // group):
        seen = _keys_seen(problem, rows)
        matrices = 1 if alone else BLOCK_SCORES // (len(rows) * group * len(seen))
        for stack in product(_pieces(batch, matrices // key_heads), _pieces(key_heads, matrices)):
            yield _Place(*stack, rows, range(group), seen)


def _cut(value: Value, ranges: Sequence[range]) -> Value:
    """On the leading axes. One of size 1 stays, since it broadcasts."""
    shape = value.tensor.shape
    kept = [part if size > 1 else range(1) for size, part in zip(shape, ranges)]
    sizes = (*map(len, kept), *shape[len(kept) :])
    return value.view(*value.tensor.window([part.start for part in kept], sizes))


def _matrices(value: Value) -> Value:
    """From five axes to (samples, key heads, rows, columns)."""
    samples, heads, queries, group, columns = value.tensor.shape
    return value.view(value.tensor.reshaped((samples, heads, queries * group, columns)))


def _turned(value: Value) -> Value:
    return value.view(value.tensor.transposed((0, 1, 3, 2)))


def _too_large(problem: Problem[Attention]) -> Refusal | None:
    if next(islice(_places(problem), _MAX_BLOCKS, None), None):
        return Refusal("the limit is 2**15 blocks of up to 2**25 scores; give fewer heads at once")
    return None


class _Blocks:
    def __init__(self, problem: Problem[Attention]) -> None:
        self.problem, self.steps = problem, Composer(problem)
        self.dtype = problem["q"].dtype
        self.wide = accumulator(self.dtype)
        self.block = Block(problem.params, score_shape(problem))
        self.places = list(_places(problem))
        self._held_aside: list[tuple[Value, Value]] = []

    def grouped(self, name: str) -> Value:
        """An operand in a block's five axes. That of the group has size 1 in k and v."""
        tensor, key_heads = self.problem[name], self.problem["k"].shape[1]
        batch, heads, rows, columns = (*tensor.shape, 1, 1, 1)[:4]
        split = (key_heads, heads // key_heads) if heads > 1 else (1, 1)
        view = tensor.reshaped((batch, *split, rows, columns)).transposed((0, 1, 3, 2, 4))
        return self.steps[name].view(view)

    def copy(self, source: Value, to: Value, beta: float = 0.0) -> None:
        self.steps.call(COPY, source, to, options=(to.tensor.dtype, None), beta=beta)

    def _is_stack(self, value: Value) -> bool:
        """Whether every block of it is a stack of matrices with one stride."""
        batch, heads, queries, group, columns = value.tensor.shape
        stack = value.tensor.view((batch * heads, queries * group, columns))
        return bool(stack and min(stack.strides) > 0 and stack.strides[2] == 1)

    def input(self, name: str) -> Value:
        if self._is_stack(value := self.grouped(name)):
            return value
        packed = self.steps.temporary(Tensor.dense(value.tensor.shape, self.dtype))
        self.copy(value, packed)
        return packed

    def output(self, name: str, summed: bool = False) -> Value:
        """One that blocks are `summed` into starts from zeros, and has the accumulator's type."""
        value, dtype = self.grouped(name), self.wide if summed else self.dtype
        if not self._is_stack(value) or dtype != self.dtype:
            aside = self.steps.temporary(Tensor.dense(value.tensor.shape, dtype))
            self._held_aside.append((aside, value))
            value = aside
        if summed:
            self.steps.call(ZEROS, None, value, options=(value.tensor.shape, dtype, None))
        return value

    def scores(self, place: _Place, dtype: str, reuse: Value | None = None) -> Value:
        """Room for a block, with rows that the fastest products can use."""
        if reuse and reuse.tensor.dtype == dtype:
            return reuse
        *rows, keys = shape = tuple(map(len, place))
        room = self.steps.temporary(Tensor.dense((*rows, ceil_div(keys, 8) * 8), dtype))
        return room.view(replace(room.tensor, shape=shape))

    def multiply(self, a: Value, b: Value, out: Value, **scalars: Source) -> None:
        options = None, out.tensor.dtype
        self.steps.call(MATMUL, a, b, None, None, _matrices(out), options=options, **scalars)

    def products(self, place: _Place, rows: Value, columns: Value) -> Value:
        result = self.scores(place, self.wide)
        self.multiply(rows, _turned(columns), result)
        return result

    def weights(self, place: _Place, x: Value, dtype: str, stats: Value | None = None) -> Value:
        given = [
            _cut(self.grouped(name), place) if name in self.problem.tensors else None
            for name in _WEIGHTS.inputs[1:]
        ]
        operands = x, *given, self.scores(place, dtype, x), stats
        start = {"row": place.queries.start, "column": place.keys.start}
        return self.steps.call(
            _WEIGHTS, *operands, options=(self.block, dtype, bool(stats)), **start
        )

    def dropped(self, place: _Place, x: Value, dtype: str) -> Value:
        out = self.scores(place, dtype, x)
        if self.problem.params.dropout:
            steps = self.block.positions(x.tensor.shape).strides
            first = sum(part.start * step for part, step in zip(place, steps))
            key, options = self.steps["key"], (self.block, dtype)
            self.steps.call(_DROP, x, key, out, options=options, first=first)
        elif out is not x:
            self.copy(x, out)
        return out

    def answer(self) -> Answer:
        for aside, value in self._held_aside:
            self.copy(aside, value)
        slow = self.dtype in HALVES and prod(self.block.whole) >= _SLOW_FROM
        return self.steps.answer("products in blocks", slow=slow)


def _queries(value: Value, place: _Place) -> Value:
    return _cut(value, place[:3])


def _keys(value: Value, place: _Place) -> Value:
    return _cut(value, (*place[:2], place.keys))


def plan_forward(problem: Problem[Attention], target: Target) -> Answer:
    if refusal := _too_large(problem):
        return refusal
    blocks = _Blocks(problem)
    if problem.params.dropout:
        blocks.steps.call(dropout.KEY, blocks.steps["key"], blocks.steps["state"])
    (q, k, v), y = map(blocks.input, "qkv"), blocks.output("out")
    for place in blocks.places:
        s = blocks.products(place, _matrices(_queries(q, place)), _matrices(_keys(k, place)))
        stats = _queries(blocks.grouped("stats"), place) if "stats" in problem.tensors else None
        p = blocks.dropped(place, blocks.weights(place, s, blocks.dtype, stats), blocks.dtype)
        blocks.multiply(_matrices(p), _matrices(_keys(v, place)), _queries(y, place))
    return blocks.answer()


def _add_to_bias(blocks: _Blocks, ds: Value, dbias: Value) -> None:
    shared: Shape = tuple(a for a in range(5) if dbias.tensor.shape[a] < ds.tensor.shape[a])
    if shared:
        blocks.steps.call(REDUCE, ds, dbias, options=("sum", shared, True, blocks.wide), beta=1.0)
    else:
        blocks.copy(ds, dbias, beta=1.0)


def plan_backward(problem: Problem[Attention], target: Target) -> Answer:
    if reason := checks.foreign_mask(problem):
        return Refusal(reason)
    if refusal := _too_large(problem):
        return refusal
    blocks, (_, _, queries, keys) = _Blocks(problem), score_shape(problem)
    first, dtype, wide = blocks.places[0], blocks.dtype, blocks.wide
    summed = (len(first.queries), len(first.keys)) != (queries, keys)
    all_q, all_k, all_v, all_dy = map(blocks.input, ("q", "k", "v", "dy"))
    dq, dk, dv = blocks.output("dq"), blocks.output("dk", summed), blocks.output("dv", summed)
    dbias = blocks.output("dbias", summed=True) if "dbias" in problem.tensors else None
    for place in blocks.places:
        q, dy = (_matrices(_queries(each, place)) for each in (all_q, all_dy))
        k, v = (_matrices(_keys(each, place)) for each in (all_k, all_v))
        p = blocks.weights(place, blocks.products(place, q, k), wide)
        dp = blocks.dropped(place, blocks.products(place, dy, v), wide)
        ds = blocks.scores(place, dtype, dp)
        blocks.steps.call(_WEIGHTS_BACKWARD, p, dp, ds, options=(dtype,))
        if dbias:
            _add_to_bias(blocks, ds, _cut(dbias, place))
        ds, p, beta = _matrices(ds), _matrices(blocks.dropped(place, p, dtype)), float(summed)
        blocks.multiply(ds, k, _queries(dq, place), alpha="scale")
        blocks.multiply(_turned(ds), q, _keys(dk, place), alpha="scale", beta=beta)
        blocks.multiply(_turned(p), dy, _keys(dv, place), beta=beta)
    return blocks.answer()
