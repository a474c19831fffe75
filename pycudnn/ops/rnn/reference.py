"""Recurrent layers, and their gradients.

The dropout state is a seed and a count of draws. The reserve is the state that a forward pass
started from, which is all that the backward pass needs to run it again.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from pycudnn.engines import Target
from pycudnn.engines.reference.arrays import Array, engine
from pycudnn.engines.reference.formulas import gated
from pycudnn.ops.rnn.problem import Recurrence, RnnDescriptor, weight_parts
from pycudnn.problems.problem import Problem

Pullback = Callable[[Array, Array], tuple[Any, ...]]
Step = tuple[Array, Array, Pullback]
"""The new h and c, and a function from their gradients to those of a cell's four arguments."""


def state_bytes(target: Target) -> int:
    return 16


def reserve_bytes(target: Target, params: Recurrence, dtype: str) -> int:
    return state_bytes(target)


def _sigmoid(x: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-x)))


def _lstm(from_x: Array, from_h: Array, h: Array, c: Array) -> Step:
    i, f, g, o = np.split(from_x + from_h, 4, 1)
    i, f, g, o = _sigmoid(i), _sigmoid(f), np.tanh(g), _sigmoid(o)
    squashed = np.tanh(f * c + i * g)

    def pull(dh: Array, dc: Array) -> tuple[Any, ...]:
        dc = dc + dh * o * (1 - squashed**2)
        di, df, dg = dc * g * i * (1 - i), dc * c * f * (1 - f), dc * i * (1 - g**2)
        gates = np.hstack([di, df, dg, dh * squashed * o * (1 - o)])
        return gates, gates, 0, dc * f

    return o * squashed, f * c + i * g, pull


def _gru(from_x: Array, from_h: Array, h: Array, c: Array) -> Step:
    (xr, xz, xn), (hr, hz, hn) = np.split(from_x, 3, 1), np.split(from_h, 3, 1)
    r, z = _sigmoid(xr + hr), _sigmoid(xz + hz)
    n = np.tanh(xn + r * hn)

    def pull(dh: Array, dc: Array) -> tuple[Any, ...]:
        dn = dh * (1 - z) * (1 - n**2)
        dr, dz = dn * hn * r * (1 - r), dh * (h - n) * z * (1 - z)
        return np.hstack([dr, dz, dn]), np.hstack([dr, dz, dn * r]), dh * z, dc

    return (1 - z) * n + z * h, c, pull


def _tanh(from_x: Array, from_h: Array, h: Array, c: Array) -> Step:
    y = np.tanh(from_x + from_h)
    return y, c, lambda dh, dc: (dh * (1 - y**2), dh * (1 - y**2), 0, dc)


def _relu(from_x: Array, from_h: Array, h: Array, c: Array) -> Step:
    """The slope at exactly 0, and at NaN, is 1, as it is in cuDNN."""
    total = from_x + from_h
    slope = ~(total < 0)
    return np.maximum(total, 0), c, lambda dh, dc: (gated(dh, slope), gated(dh, slope), 0, dc)


_CELLS = {"lstm": _lstm, "gru": _gru, "tanh": _tanh, "relu": _relu}


def _rows(rnn: RnnDescriptor, w: Array) -> list[list[Array]]:
    """Each row's two matrices and two biases. Missing biases are zeros that belong to nothing."""
    views = rnn.views(w)
    missing = [] if rnn.bias else list(np.zeros((2, len(rnn.gates) * rnn.hidden_size)))
    return [[views[part.name] for part in row] + missing for row in weight_parts(rnn)]


class _Pass:
    """A forward pass. A step takes only the sequences that reach it, so padding is never read."""

    def __init__(
        self, params: Recurrence, x: Array, w: Array, h0: Array | None, c0: Array | None, seed: Any
    ) -> None:
        rnn, (steps, batch, _) = params.rnn, x.shape
        self.rnn, self.rows = rnn, _rows(rnn, w)
        shape = (len(self.rows), batch, rnn.hidden_size)
        self.h, self.c = (np.zeros(shape) if s is None else s.copy() for s in (h0, c0))
        self.live = np.arange(steps)[:, None] < np.array(params.lengths)
        self.layers: list[tuple[Array, Any, list[Any]]] = []
        random = np.random.default_rng(seed)
        for layer in range(rnn.layers):
            kept: Any = 1.0
            if layer and params.dropout:
                kept = (random.random(x.shape) >= params.dropout) / (1 - params.dropout)
            x, y, tape = x * kept, np.zeros((steps, batch, rnn.directions, shape[2])), []
            for direction in range(rnn.directions):
                row = layer * rnn.directions + direction
                w_x, w_h, bias_x, bias_h = self.rows[row]
                for t in range(steps)[:: -1 if direction else 1]:
                    at = row, self.live[t]
                    h, from_x = self.h[at], x[t, self.live[t]] @ w_x.T + bias_x
                    step = _CELLS[rnn.cell](from_x, h @ w_h.T + bias_h, h, self.c[at])
                    self.h[at], self.c[at], pull = step
                    y[t, self.live[t], direction] = self.h[at]
                    tape.append((row, direction, t, h, pull))
            self.layers.append((x, kept, tape))
            x = y.reshape(steps, batch, -1)
        self.y = x

    def gradients(self, dy: Array, dh: Array | None, dc: Array | None) -> tuple[Array, ...]:
        dw = np.zeros(self.rnn.weight_size)
        totals = _rows(self.rnn, dw)
        dh, dc = (np.zeros(self.h.shape) if d is None else d.copy() for d in (dh, dc))
        for x, kept, tape in reversed(self.layers):
            dx, dy = np.zeros(x.shape), dy.reshape(*x.shape[:2], self.rnn.directions, -1)
            for row, direction, t, h, pull in reversed(tape):
                live, (w_x, w_h, _, _) = self.live[t], self.rows[row]
                at = row, live
                from_x, from_h, direct, dc[at] = pull(dh[at] + dy[t, live, direction], dc[at])
                dh[at] = direct + from_h @ w_h
                dx[t, live] += from_x @ w_x
                terms = from_x.T @ x[t, live], from_h.T @ h, from_x.sum(0), from_h.sum(0)
                for total, term in zip(totals[row], terms):
                    total += term
            dy = dx * kept
        return dy, dw, dh, dc


@engine
def plan_forward(
    problem: Problem[Recurrence], x: Array, w: Array, h0: Array, c0: Array, state: Array | None
) -> tuple[Array, ...]:
    words = np.zeros(2, np.uint64) if state is None else state.copy().view(np.uint64)
    done = _Pass(problem.params, x, w, h0, c0, words)
    advanced = words + np.array([0, 1], np.uint64)
    return done.y, done.h, done.c, words.view(np.uint8), advanced.view(np.uint8)


@engine
def plan_backward(
    problem: Problem[Recurrence], x: Array, w: Array, h0: Array, c0: Array, **given: Array
) -> tuple[Array, ...]:
    again = _Pass(problem.params, x, w, h0, c0, given["reserve"].copy().view(np.uint64))
    return again.gradients(given["dy"], given["dh"], given["dc"])


@engine
def plan_state(problem: Problem[int]) -> Array:
    return np.array([problem.params, 0], np.uint64).view(np.uint8)
