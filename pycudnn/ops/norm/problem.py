"""Batch, instance, group, layer and RMS norm: one computation, over different axes.

Every tensor of a problem has the rank of x, with size 1 on the axes along which it is constant.
Group norm sees the channels as two axes: the groups, and the channels within one.
"""

from dataclasses import dataclass
from math import nan, prod
from typing import Any, Literal

from pycudnn.problems.dtypes import accumulator
from pycudnn.problems.hints import channels_last, hint
from pycudnn.problems.options import (
    INT_LIMIT,
    axis_option,
    expect_shape,
    float_dtype,
    integer,
    is_sequence,
)
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import Shape, Tensor

NormKind = Literal["batch", "instance", "group", "layer", "rms"]

FULL_SIZED = frozenset({"x", "y", "dy", "dx"})


@dataclass(frozen=True)
class Norm:
    """
    Attributes:
        shape: that of x in the problem.
        axes: those over which the statistics are taken.
    """

    kind: NormKind
    shape: Shape
    axes: Shape

    @property
    def centred(self) -> bool:
        return self.kind != "rms"

    @property
    def per_channel(self) -> bool:
        """Whether each statistic belongs to one channel, and so has one scale and one bias."""
        return self.kind in ("batch", "instance")

    @property
    def count(self) -> int:
        """The number of elements behind each statistic."""
        return prod(self.shape[axis] for axis in self.axes)

    @property
    def shared_axes(self) -> Shape:
        """Those along which scale and bias are constant."""
        own = (1, 2) if self.kind == "group" else (1,) if self.per_channel else self.axes
        return tuple(axis for axis in range(len(self.shape)) if axis not in own)

    def collapsed(self, axes: Shape) -> Shape:
        return tuple(1 if axis in axes else size for axis, size in enumerate(self.shape))

    def without(self, axes: Shape) -> Shape:
        return tuple(size for axis, size in enumerate(self.shape) if axis not in axes)

    @property
    def statistic_shape(self) -> Shape:
        """As the caller sees it. Where the caller chooses the axes, the shape records them."""
        chosen = self.kind in ("layer", "rms")
        return self.collapsed(self.axes) if chosen else self.without(self.axes)

    @property
    def parameter_shape(self) -> Shape:
        """That of scale and bias, as the caller sees it."""
        own = self.without(self.shared_axes)
        return (prod(own),) if self.kind == "group" else own

    def seen(self, full: Tensor) -> Tensor:
        """A tensor of the shape of the caller's x, as the problem holds it."""
        return full.reshaped(self.shape) if self.kind == "group" else full


def _grouped(x: Tensor, groups: Any) -> Norm:
    count = integer("groups", groups, 1, INT_LIMIT)
    if x.rank < 2:
        raise ValueError(f"x is {x.shape}, but must be (N, C, *spatial), of rank 2 or more")
    batch, channels, *spatial = x.shape
    if channels % count:
        raise ValueError(
            f"groups is {count}, but must divide the {channels} channels of x, {x.shape}"
        )
    return Norm("group", (batch, count, channels // count, *spatial), tuple(range(2, x.rank + 1)))


def _describe(kind: NormKind, x: Tensor, axis: Any) -> Norm:
    """For group norm, `axis` is the number of groups."""
    if kind == "group":
        return _grouped(x, axis)
    if kind in ("batch", "instance"):
        least = 2 if kind == "batch" else 3
        if not least <= x.rank <= 5:
            raise ValueError(f"x is {x.shape}, but must be (N, C, *spatial), of rank {least} to 5")
        return Norm(kind, x.shape, (0,) * (kind == "batch") + tuple(range(2, x.rank)))
    axes = sorted(axis_option(each, x.rank) for each in (axis if is_sequence(axis) else [axis]))
    if not axes or len(set(axes)) < len(axes):
        raise ValueError(f"axis is {axis}, but must name at least one axis, and none twice")
    return Norm(kind, x.shape, tuple(axes))


def _expect_dtype(name: str, tensor: Tensor, x: Tensor) -> None:
    if tensor.dtype not in (x.dtype, "float32"):
        allowed = " or ".join(dict.fromkeys((x.dtype, "float32")))
        raise TypeError(f"{name} is {tensor.dtype}, but must be {allowed}, as x is {x.dtype}")


def _for_parameter(name: str, tensor: Tensor, x: Tensor, norm: Norm) -> str:
    if tensor.size == prod(norm.parameter_shape):
        return f"Pass {name}.reshape({', '.join(map(str, norm.parameter_shape))})"
    if norm.kind not in ("layer", "rms"):
        return channels_last(x.rank) * (tensor.shape == x.shape[-1:])
    if tensor.rank and tensor.shape == x.shape[-tensor.rank :]:
        return f"To normalise over the axes that it covers, pass axis={(*range(-tensor.rank, 0),)}"
    could_be_a_shape = name == "scale" and tensor.rank <= 1 and tensor.size < x.rank
    return "There is no normalized_shape: axis= names the axes" * could_be_a_shape


def _parameter(name: str, tensor: Tensor | None, x: Tensor, norm: Norm) -> Tensor | None:
    if tensor is None:
        return None
    _expect_dtype(name, tensor, x)
    place = f"position on the axes {norm.axes}" if norm.kind in ("layer", "rms") else "channel"
    if tensor.shape != norm.parameter_shape:
        raise ValueError(
            f"{name} is {tensor.shape}, but must be {norm.parameter_shape}, with one value for "
            f"each {place} of x, which is {x.shape}{hint(_for_parameter(name, tensor, x, norm))}"
        )
    return tensor.reshaped(norm.collapsed(norm.shared_axes))


def _parameters(x: Tensor, norm: Norm, **given: Tensor | None) -> dict[str, Tensor | None]:
    return {name: _parameter(name, tensor, x, norm) for name, tensor in given.items()}


def _statistic(name: str, tensor: Tensor | None, x: Tensor, norm: Norm) -> Tensor | None:
    if tensor is None:
        return None
    _expect_dtype(name, tensor, x)
    over = f"{norm.shape[1]} groups" if norm.kind == "group" else f"the axes {norm.axes}"
    reason = f"as the forward call gives it over {over} of {x.shape}"
    expect_shape(name, tensor, norm.statistic_shape, reason)
    return tensor.reshaped(norm.collapsed(norm.axes))


def _expect_a_batch(norm: Norm) -> None:
    if norm.kind == "batch" and norm.count < 2:
        raise ValueError(f"x is {norm.shape}, but training needs more than one value per channel")


def check_training(
    x: Tensor,
    scale: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    kind: NormKind,
    axis: Any,
) -> Problem[Norm]:
    dtype = float_dtype(x=x)
    norm = _describe(kind, x, axis)
    _expect_a_batch(norm)
    if (running_mean is None) != (running_var is None):
        raise ValueError("running_mean and running_var go together, but one of them is None")
    statistic = Tensor.dense(norm.collapsed(norm.axes), accumulator(dtype))
    return Problem(
        {"x": norm.seen(x), **_parameters(x, norm, scale=scale, bias=bias)},
        {
            "y": norm.seen(x.packed()),
            "mean": statistic if norm.centred else None,
            "inverse": statistic,
        },
        norm,
        updated=_parameters(x, norm, running_mean=running_mean, running_var=running_var),
        result_shapes=(x.shape, norm.statistic_shape, norm.statistic_shape),
        empty_value=nan,
    )


def check_inference(x: Tensor, *given: Tensor | None) -> Problem[Norm]:
    float_dtype(x=x)
    norm = _describe("batch", x, None)
    parameters = _parameters(x, norm, **dict(zip(("scale", "bias", "mean", "var"), given)))
    return Problem({"x": x, **parameters}, {"y": x.packed()}, norm)


def check_backward(
    x: Tensor,
    dy: Tensor,
    scale: Tensor | None,
    mean: Tensor | None,
    inverse: Tensor,
    kind: NormKind,
    axis: Any,
) -> Problem[Norm]:
    float_dtype(x=x, dy=dy)
    norm = _describe(kind, x, axis)
    _expect_a_batch(norm)
    expect_shape("dy", dy, x.shape, "like x")
    if mean and not norm.centred:
        raise ValueError("saved has a mean, so it does not come from rms_norm")
    inputs = {"x": norm.seen(x), "dy": norm.seen(dy), **_parameters(x, norm, scale=scale)}
    inputs["mean"] = _statistic("saved.mean", mean, x, norm)
    inputs["inverse"] = _statistic("saved.inverse_deviation", inverse, x, norm)
    gradient = scale and Tensor.dense(norm.collapsed(norm.shared_axes), scale.dtype)
    dx = norm.seen(x.packed())
    outputs = {"dx": dx, "dscale": gradient, "dbias": gradient if norm.centred else None}
    shown = norm.parameter_shape
    return Problem(inputs, outputs, norm, result_shapes=(x.shape, shown, shown))
