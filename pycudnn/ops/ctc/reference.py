"""The CTC loss, and its gradient."""

import numpy as np

from pycudnn.engines.reference.arrays import Array, engine
from pycudnn.ops.ctc.problem import Ctc
from pycudnn.problems.problem import Problem


def _arrivals(emitted: Array, states: Array) -> Array:
    """The log probability of arriving in each state at each step, before that step emits."""
    # A path may skip a blank between two labels that differ.
    skips = np.where(states[2:] != states[:-2], 0, -np.inf)
    arrivals = np.full(emitted.shape, -np.inf)
    arrivals[0, :2] = 0
    for t in range(1, len(emitted)):
        arrivals[t] = before = arrivals[t - 1] + emitted[t - 1]
        arrivals[t, 1:] = np.logaddexp(arrivals[t, 1:], before[:-1])
        arrivals[t, 2:] = np.logaddexp(arrivals[t, 2:], before[:-2] + skips)
    return arrivals


def _sample(x: Array, label: Array, blank: int) -> tuple[float, Array | float]:
    if not len(x):
        return np.inf if len(label) else 0.0, 0.0
    shifted = x - x.max(1, keepdims=True)
    logs = shifted - np.log(np.exp(shifted).sum(1, keepdims=True))
    states = np.full(2 * len(label) + 1, blank)
    states[1::2] = label
    emitted = logs[:, states]
    forward = _arrivals(emitted, states) + emitted
    total = np.logaddexp.reduce(forward[-1, -2:])
    if not np.isfinite(total):
        return -total, total if np.isnan(total) else 0.0
    backward = _arrivals(emitted[::-1, ::-1], states[::-1])[::-1, ::-1]
    dx = np.exp(logs)
    # Each step's shares sum to 1. Dividing by that sum takes out the drift of a long walk.
    shares = np.exp(forward + backward - total)
    np.subtract.at(dx.T, states, (shares / shares.sum(1, keepdims=True)).T)
    return max(0.0, -total), dx


@engine
def plan(
    problem: Problem[Ctc],
    x: Array,
    labels: Array | None,
    lengths: Array | None,
    label_lengths: Array | None,
) -> tuple[Array, Array]:
    (steps, batch, classes), blank, width = x.shape, problem.params.blank, problem.params.width
    loss, dx = np.zeros(batch), np.zeros(x.shape)
    for n in range(batch):
        length = steps if lengths is None else int(lengths[n])
        count = width if label_lengths is None else int(label_lengths[n])
        label = np.zeros(0, int) if labels is None else labels[n, :count].astype(np.int64)
        known = all(0 <= each < classes and each != blank for each in label)
        if known and 0 <= length <= steps and 0 <= count <= width:
            loss[n], dx[:length, n] = _sample(x[:length, n], label, blank)
        else:
            loss[n] = dx[:, n] = np.nan
    return loss, dx
