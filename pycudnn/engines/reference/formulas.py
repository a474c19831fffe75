"""Activation functions: each of x and its coefficient, and its derivative, which may also use y."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

Formula = Callable[..., Any]

_FLAT_FROM = 30
"""From here on the slopes of tanh GELU and of mish are constant, and their terms could overflow."""

erf: Formula = np.vectorize(math.erf, otypes=[float])
_erfc: Formula = np.vectorize(math.erfc, otypes=[float])


def gated(dy: Any, slope: Any) -> Any:
    """dy times the slope of a piecewise linear function. A flat piece gives 0 for any dy."""
    return np.where(slope == 0, 0.0, dy * slope)


def _sigmoid(x: Any) -> Any:
    """No exponential overflows, so the lower tail lasts as long as float64 does."""
    return np.exp(np.minimum(x, 0)) / (1 + np.exp(-np.abs(x)))


def _softplus(x: Any, coef: float) -> Any:
    """coef * x may overflow where the result does not, so it is only an exponent."""
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(coef * x))) / coef


def _swish_slope(x: Any, coef: float) -> Any:
    gate = _sigmoid(coef * x)
    return gate + x * (coef * gate * _sigmoid(-coef * x))


def _normal_cdf(x: Any) -> Any:
    return _erfc(-x / math.sqrt(2)) / 2


def _gelu_logit(x: Any) -> Any:
    """The tanh form of GELU has the factor (1 + tanh(u)) / 2, which is the sigmoid of this, 2u."""
    return math.sqrt(8 / math.pi) * (x + 0.044715 * x**3)


def _gelu_tanh_slope(x: Any) -> Any:
    x = np.clip(x, -_FLAT_FROM, _FLAT_FROM)
    logit, rise = _gelu_logit(x), math.sqrt(8 / math.pi) * (1 + 3 * 0.044715 * x * x)
    return _sigmoid(logit) * (1 + x * rise * _sigmoid(-logit))


def _mish_slope(x: Any) -> Any:
    x = np.minimum(x, _FLAT_FROM)
    softplus = np.logaddexp(0, x)
    return np.tanh(softplus) + x * _sigmoid(x) / np.cosh(softplus) ** 2


ACTIVATIONS: dict[str, tuple[Formula, Formula]] = {
    "sigmoid": (lambda x, c: _sigmoid(x), lambda x, y, c: y * (1 - y)),
    "relu": (lambda x, c: np.maximum(x, 0), lambda x, y, c: x > 0),
    "tanh": (lambda x, c: np.tanh(x), lambda x, y, c: 1 - y * y),
    "clipped_relu": (lambda x, c: np.clip(x, 0, c), lambda x, y, c: (x > 0) & (x < c)),
    "elu": (
        lambda x, c: np.where(x > 0, x, c * np.expm1(x)),
        lambda x, y, c: np.where(x > 0, 1, c * np.exp(x)),
    ),
    "swish": (lambda x, c: x * _sigmoid(c * x), lambda x, y, c: _swish_slope(x, c)),
    "leaky_relu": (lambda x, c: np.where(x > 0, x, c * x), lambda x, y, c: np.where(x > 0, 1, c)),
    "gelu": (
        lambda x, c: x * _normal_cdf(x),
        lambda x, y, c: _normal_cdf(x) + x * np.exp(-x * x / 2) / math.sqrt(2 * math.pi),
    ),
    "gelu_tanh": (lambda x, c: x * _sigmoid(_gelu_logit(x)), lambda x, y, c: _gelu_tanh_slope(x)),
    "mish": (lambda x, c: x * np.tanh(np.logaddexp(0, x)), lambda x, y, c: _mish_slope(x)),
    "softplus": (_softplus, lambda x, y, c: _sigmoid(c * x)),
    "hard_sigmoid": (
        lambda x, c: np.clip(c * x + 0.5, 0, 1),
        lambda x, y, c: np.where(abs(c * x) < 0.5, c, 0),
    ),
    "hard_swish": (
        lambda x, c: x * (np.clip(x + 3, 0, 6) / 6),
        lambda x, y, c: np.where(x <= -3, 0, np.where(x < 3, x / 3 + 0.5, 1)),
    ),
}
