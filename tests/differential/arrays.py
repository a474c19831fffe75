"""The arrays of a case: their values, and their perturbed twins."""

import ml_dtypes
import numpy as np
from eight_bits import FLOAT8S
from support import FLOATS, REFERENCE

INEXACT = [*FLOATS, np.dtype(np.complex64), np.dtype(np.complex128)]


def widest(array):
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)


def data(shape, dtype, kind="normal", seed=0, scale=1):
    random, dtype = np.random.default_rng([seed, len(shape)]), np.dtype(dtype)
    if dtype.kind == "c":
        return np.asarray(
            data((*shape, 2), np.finfo(dtype).dtype, kind, seed, scale).view(dtype)[..., 0]
        )
    if dtype in FLOAT8S:
        with np.errstate(all="ignore"):
            return data(shape, np.float16, kind, seed, scale).astype(dtype)
    if dtype not in FLOATS:
        return np.asarray(_integers(random, shape, dtype, kind, scale))
    values, top = np.asarray(random.standard_normal(shape)), float(ml_dtypes.finfo(dtype).max)
    mean = {2: 20, 4: 1000, 8: 1e6}[dtype.itemsize]
    kinds = {
        "integers": lambda: np.rint(1.5 * values),
        "offset": lambda: values + mean,
        "constant": lambda: np.full(shape, random.choice([0, 1, -0.1, mean + 0.1])),
        "near 1": lambda: 1 + values / (4 + values.size),
        "wide": lambda: values * 10 ** random.uniform(-3, 3, shape),
        "extreme": lambda: values * 2 ** random.uniform(0, 70, shape),
        "huge": lambda: values * top**0.6,
        "tiny": lambda: values / top**0.6,
        "masked": lambda: np.where(random.random(shape) < random.choice([0.3, 1]), -np.inf, values),
    }
    values = np.array(kinds.get(kind, lambda: values)() * scale)
    if kind in ("special", "extreme", "nan") and values.size:
        specials = [np.nan] if kind == "nan" else [np.nan, np.inf, -np.inf]
        count = random.integers(1, 4)
        values.flat[random.integers(0, values.size, count)] = random.choice(specials, count)
    with np.errstate(all="ignore"):
        return values.astype(dtype)


def _integers(random, shape, dtype, kind, scale):
    if dtype.kind == "b":
        return random.random(shape) < 0.5
    if kind == "indices":  # One in some twenty is out of range.
        return random.integers(-scale - 1, scale + 1 + scale // 10, shape, dtype)
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    if kind not in ("wide", "extreme", "special"):
        low, high = max(low, -3), 3
    return random.integers(low, high, shape, dtype, endpoint=True)


def data_like(array, kind, seed):
    return data(array.shape, array.dtype, kind, seed)


def spelling(x, labels, lengths, label_lengths, margin):
    """Scores such as a trained network's, in which one alignment of each label leads."""
    x = x.copy()
    for n, (label, length, count) in enumerate(zip(labels, lengths, label_lengths)):
        states = np.zeros(2 * count + 1, int)
        states[1::2] = label[:count]
        steps = np.arange(length)
        x[steps, n, states[(2 * steps + 1) * len(states) // (2 * length)]] += x.dtype.type(margin)
    return x


def shape_of_conv(x_shape, w_shape, **options):
    return x_shape[0], *REFERENCE.conv(
        np.ones((0, *x_shape[1:])), np.ones(w_shape), **options
    ).shape[1:]


def shape_of_matmul(a_shape, b_shape):
    columns = b_shape[-1:] if len(b_shape) > 1 else ()
    return (*np.broadcast_shapes(a_shape[:-2], b_shape[:-2]), *a_shape[-2:-1], *columns)


def each_array(function, value):
    """The value, which may be a tuple of tuples, with `function` of each array in its place."""
    if isinstance(value, dict):
        return {name: each_array(function, each) for name, each in value.items()}
    if isinstance(value, tuple):
        parts = [each_array(function, each) for each in value]
        return type(value)(*parts) if hasattr(value, "_fields") else tuple(parts)
    return function(value) if hasattr(value, "dtype") else value


def flat(value):
    found = []
    each_array(found.append, value)
    return found


def perturbed(array, size, seed=1):
    """In float64, with each value moved by between a half and the whole of `size` of itself.

    The move is a hash of the value, so ties stay ties and a constant stays one. A move of nearly
    nothing would hide how badly a call is conditioned there.
    """
    if array.dtype.kind == "c":
        return np.asarray(
            perturbed(array.real, size, seed) + 1j * perturbed(array.imag, size, seed)
        )
    if array.dtype not in (*FLOATS, *FLOAT8S):
        return array.copy()
    with np.errstate(all="ignore"):
        values = array.astype(np.float64)
        if not size:
            return values
        bits = values.view(np.uint64)
        for _ in range(2):
            bits = (bits ^ bits >> np.uint64(29)) * np.uint64(0x9E3779B97F4A7C15 + 2 * seed)
        move = bits / 2.0**63 - 1
        return np.asarray(values * (1 + size * (move + np.copysign(1, move)) / 2))
