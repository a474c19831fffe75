"""Dropout and drop-block with their gradients, and normal numbers."""

from math import prod

import numpy as np

from pycudnn.engines.reference.arrays import Array, engine
from pycudnn.ops.dropout.problem import Blocks
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import Shape

GAMMA = np.uint64(0x9E3779B97F4A7C15)


def mix(words: Array) -> Array:
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        words = (words ^ (words >> np.uint64(shift))) * np.uint64(multiplier)
    words ^= words >> np.uint64(31)
    return words


def next_key(state: Array) -> tuple[Array, Array]:
    """A key with its zero, and the next state."""
    state = state.astype(np.uint64)
    state[1:] += np.uint64(1)
    return np.append(mix(mix(state[:1]) + GAMMA * state[1:]), np.uint64(0)), state


def halves_at(key: Array, positions: Array) -> tuple[Array, Array]:
    """The high and the low half of each of these words of a draw."""
    words = mix(key.flat[0] + GAMMA * (positions.astype(np.uint64) + np.uint64(1)))
    return np.divmod(words, np.uint64(2**32))


def _draw(state: Array, shape: Shape) -> tuple[Array, Array, Array]:
    """The high and the low half of each word, and the next state."""
    key, state = next_key(state)
    high, low = (half.reshape(shape) for half in halves_at(key, np.arange(prod(shape))))
    return high, low, state


@engine
def plan_key(problem: Problem[None], state: Array) -> tuple[Array, Array]:
    return next_key(state)


@engine
def plan_forward(
    problem: Problem[None], x: Array, state: Array, rate: float, factor: float
) -> tuple[Array, ...]:
    numbers, _, state = _draw(state, x.shape)
    mask = numbers >= rate * 2**32
    return x * (mask * factor), mask, state


@engine
def plan_backward(problem: Problem[None], dy: Array, mask: Array, factor: float) -> Array:
    return np.where(mask, dy * factor, 0.0)


def _rescaled(x: Array, mask: Array) -> Array:
    return x * (mask * (mask.size / max(int(np.count_nonzero(mask)), 1)))


@engine
def plan_drop_block(
    problem: Problem[Blocks], x: Array, state: Array, rate: float
) -> tuple[Array, ...]:
    blocks, mask = problem.params, np.ones(x.shape, bool)
    numbers, _, state = _draw(state, blocks.corners)
    kept = numbers >= rate * blocks.chance * 2**32
    for offset in np.ndindex(blocks.block):
        mask[tuple(slice(o, o + n) for o, n in zip(offset, blocks.corners))] &= kept
    return _rescaled(x, mask), mask, state


@engine
def plan_drop_block_backward(problem: Problem[None], dy: Array, mask: Array) -> Array:
    return np.where(mask, _rescaled(dy, mask), 0.0)


@engine
def plan_normal(problem: Problem[None], state: Array, mean: float, std: float) -> tuple[Array, ...]:
    high, low, state = _draw(state, problem.output.shape)
    radius = np.sqrt(-2 * np.log((high + 0.5) / 2**32))
    return mean + std * radius * np.cos(np.pi * low / 2**31), state
