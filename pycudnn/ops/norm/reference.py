"""Batch, instance, group, layer and RMS norm, and their gradients."""

import numpy as np

from pycudnn.engines.reference.arrays import Array, engine, total
from pycudnn.ops.norm.problem import Norm
from pycudnn.problems.problem import Problem


def _mean(x: Array, norm: Norm) -> Array:
    """A second pass takes out the rounding error of the first, so a constant has its exact mean."""
    rough = x.mean(norm.axes, keepdims=True)
    rest = (x - rough).mean(norm.axes, keepdims=True)
    return np.asarray(rough + np.where(np.isfinite(rest), rest, 0))


def _affine(unit: Array, scale: Array | None, bias: Array | None) -> Array:
    scaled = unit if scale is None else unit * scale
    return scaled if bias is None else scaled + bias


@engine
def plan_training(
    problem: Problem[Norm],
    x: Array,
    scale: Array | None,
    bias: Array | None,
    running_mean: Array | None,
    running_var: Array | None,
    eps: float,
    momentum: float,
) -> tuple[Array | None, ...]:
    norm = problem.params
    mean = _mean(x, norm) if norm.centred else np.zeros(())
    var = total(np.square(x - mean), norm.axes) / norm.count
    inverse = 1 / np.sqrt(var + eps)
    if running_mean is not None and running_var is not None:
        running_mean = (1 - momentum) * running_mean + momentum * mean
        running_var = (1 - momentum) * running_var + momentum * var * norm.count / (norm.count - 1)
    return _affine((x - mean) * inverse, scale, bias), mean, inverse, running_mean, running_var


@engine
def plan_inference(
    problem: Problem[Norm],
    x: Array,
    scale: Array | None,
    bias: Array | None,
    mean: Array,
    var: Array,
    eps: float,
) -> Array:
    return _affine((x - mean) / np.sqrt(var + eps), scale, bias)


@engine
def plan_backward(
    problem: Problem[Norm],
    x: Array,
    dy: Array,
    scale: Array | None,
    mean: Array | None,
    inverse: Array,
) -> tuple[Array, ...]:
    norm = problem.params
    unit = (x if mean is None else x - mean) * inverse
    pull = _affine(dy, scale, None)
    dx = pull - unit * (total(pull * unit, norm.axes) / norm.count)
    if norm.centred:
        dx -= total(pull, norm.axes) / norm.count
    # A small mean rounds most of x - mean the same way, which a dy of one sign would add up.
    finer = unit if mean is None else (x - mean.astype(np.longdouble)) * inverse
    dscale, dbias = (total(terms, norm.shared_axes) for terms in (dy * finer, dy))
    return dx * inverse, dscale, dbias
