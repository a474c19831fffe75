"""Dropout, and its gradient."""

import numpy as np

from pycudnn.engines.reference.arrays import Array, engine
from pycudnn.problems.dropout import GAMMA, MULTIPLIERS
from pycudnn.problems.plan import Problem


def mix(words: Array) -> Array:
    for shift, multiplier in zip((30, 27), MULTIPLIERS):
        words = (words ^ (words >> np.uint64(shift))) * np.uint64(multiplier)
    words ^= words >> np.uint64(31)
    return words


@engine
def plan_forward(
    problem: Problem[None], x: Array, state: Array, rate: float, factor: float
) -> tuple[Array, ...]:
    words, gamma = state.astype(np.uint64), np.uint64(GAMMA)
    words[1:] += np.uint64(1)
    key = mix(mix(words[:1]) + gamma * words[1:])
    numbers = mix(key + gamma * np.arange(1, x.size + 1, dtype=np.uint64)) >> np.uint64(32)
    mask = (numbers >= rate * 2**32).reshape(x.shape)
    return x * (mask * factor), mask, words


@engine
def plan_backward(
    problem: Problem[None], dy: Array, mask: Array, rate: float, factor: float
) -> Array:
    return dy * (mask * factor)
