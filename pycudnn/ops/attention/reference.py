"""Attention in NumPy, some queries at a time so that long sequences fit."""

from collections.abc import Iterator
from math import prod
from typing import Any

import numpy as np

from pycudnn.engines import Answer, Refusal, Target
from pycudnn.engines.reference.arrays import Array, engine
from pycudnn.ops.attention.problem import Attention, Block, foreign_mask, score_shape
from pycudnn.ops.dropout.reference import halves_at, next_key
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import Shape

_SCORES_AT_ONCE = 2**20


def _weights(
    band: Attention, whole: Shape, products: Array, i: Array, j: Array, given: dict[str, Any]
) -> tuple[Array, Array]:
    """The softmax over the last axis and its stats, for the queries i and the keys j."""
    queries, keys = (
        most if n is None else np.clip(n.astype(float), 0, most).reshape(-1, *[1] * (j.ndim - 1))
        for n, most in zip((given["q_lengths"], given["kv_lengths"]), whole[2:])
    )
    diagonal = i + keys - queries if band.bottom_right else i
    seen = (i < queries) & (j < keys) & (True if given["mask"] is None else given["mask"])
    if band.before is not None:
        seen = seen & (j >= diagonal - band.before)
    if band.after is not None:
        seen = seen & (j <= diagonal + band.after)
    scores = products * given["scale"] + (0 if given["bias"] is None else given["bias"])
    scores = np.where(seen, scores, -np.inf)
    peak = scores.max(-1, keepdims=True)
    peak[peak == -np.inf] = 0
    exponentials = np.exp(scores - peak)
    total = exponentials.sum(-1, keepdims=True)
    return exponentials / np.where(total == 0, 1, total), peak + np.log(total)


def _kept(rate: float, key: Array, positions: Array) -> Array:
    """The factor of each weight."""
    return (halves_at(key, positions)[0] >= rate * 2**32) * (1 / (1 - rate) if rate < 1 else 0.0)


def _weights_backward(p: Array, dp: Array) -> Array:
    """A key that is not seen has no gradient, however large its value."""
    total = np.where(p == 0, 0, p * dp).sum(-1, keepdims=True)
    return np.where(p == 0, 0, p * (dp - total))


def _blocks(
    problem: Problem[Attention], given: dict[str, Any], k: Array, key: Array | None
) -> Iterator[tuple[slice, Array, Array, Any]]:
    """For each run of queries: its slice, its weights, their stats, and their dropout factors."""
    batch, heads, queries, keys = whole = score_shape(problem)
    step, j = max(_SCORES_AT_ONCE // (batch * heads * keys), 1), np.arange(keys)[None, None, None]
    for start in range(0, queries, step):
        rows = slice(start, start + step)
        i, products = np.arange(queries)[rows, None], given["q"][:, :, rows] @ k.swapaxes(2, 3)
        own = {n: _rows(given[n], rows) for n in ("mask", "bias") if given[n] is not None}
        factors: Any = 1.0
        if key is not None:
            head = np.arange(batch * heads).reshape(batch, heads, 1, 1)
            factors = _kept(problem.params.dropout, key, (head * queries + i) * keys + j)
        yield rows, *_weights(problem.params, whole, products, i, j, given | own), factors


def _rows(array: Array, rows: slice) -> Array:
    return array if array.shape[2] == 1 else array[:, :, rows]


def _for_each_query_head(given: dict[str, Any]) -> list[Array]:
    group = given["q"].shape[1] // given["k"].shape[1]
    return [np.repeat(given[name], group, axis=1) for name in "kv"]


@engine
def plan_forward(problem: Problem[Attention], **given: Any) -> tuple[Any, ...]:
    key, state = next_key(given["state"]) if problem.params.dropout else (None, None)
    k, v = _for_each_query_head(given)
    y, stats = np.empty(problem.output.shape), np.empty(problem.output.shape[:3])
    for rows, p, logs, factors in _blocks(problem, given, k, key):
        y[:, :, rows], stats[:, :, rows] = (p * factors) @ v, logs[..., 0]
    return y, stats, key, state


@engine
def _gradients(problem: Problem[Attention], **given: Any) -> tuple[Any, ...]:
    k, v = _for_each_query_head(given)
    dq, dk, dv = np.empty(given["q"].shape), np.zeros(k.shape), np.zeros(v.shape)
    dbias = np.zeros(problem["dbias"].shape) if "dbias" in problem.tensors else None
    for rows, p, _, factors in _blocks(problem, given, k, given["key"]):
        dy = given["dy"][:, :, rows]
        ds = _weights_backward(p, dy @ v.swapaxes(2, 3) * factors)
        dq[:, :, rows] = ds @ k * given["scale"]
        dk += ds.swapaxes(2, 3) @ given["q"][:, :, rows] * given["scale"]
        dv += (p * factors).swapaxes(2, 3) @ dy
        if dbias is not None:
            shared = tuple(axis for axis in range(4) if dbias.shape[axis] == 1)
            _rows(dbias, rows)[...] += ds.sum(shared, keepdims=True)
    dk, dv = (d.reshape(*given["k"].shape[:2], -1, *d.shape[2:]).sum(2) for d in (dk, dv))
    return dq, dk, dv, dbias


def plan_backward(problem: Problem[Attention], target: Target) -> Answer:
    return Refusal(reason) if (reason := foreign_mask(problem)) else _gradients(problem, target)


@engine
def plan_weights(problem: Problem[Block], **given: Any) -> tuple[Array, Array]:
    x, block = given["x"], problem.params
    i = given["row"] + np.arange(x.shape[2]).reshape(-1, 1, 1)
    j = given["column"] + np.arange(x.shape[4]).reshape(1, 1, 1, 1, -1)
    return _weights(block.attention, block.whole, x, i, j, given)


@engine
def plan_weights_backward(problem: Problem[None], p: Array, dp: Array) -> Array:
    return _weights_backward(p, dp)


@engine
def plan_drop(problem: Problem[Block], x: Array, key: Array, first: float) -> Array:
    steps = problem.params.positions(x.shape).strides
    positions = int(first) + sum(map(prod, zip(steps, np.indices(x.shape, sparse=True))))
    return x * _kept(problem.params.attention.dropout, key, np.asarray(positions))
