"""Softmax and log-softmax."""

from dataclasses import dataclass
from typing import Any, Literal

from pycudnn.pickling import Pickled
from pycudnn.problems.options import axes_option, choice, expect_shape, flag, float_dtype
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import Shape, Tensor


@dataclass(frozen=True, kw_only=True)
class SoftmaxDescriptor(Pickled):
    """Softmax over axis 1 ("channel"), or over all axes but the first ("instance").

    The "fast" algorithm is the "accurate" one here: that costs no more, and cannot overflow.

    >>> from pycudnn import SoftmaxDescriptor
    >>> dnn.Forward(SoftmaxDescriptor(), [[3.0, 3.0]])
    array([[0.5, 0.5]])
    """

    mode: Literal["channel", "instance"] = "channel"
    algorithm: Literal["accurate", "fast", "log"] = "accurate"

    def __post_init__(self) -> None:
        choice("mode", self.mode, ("channel", "instance"))
        choice("algorithm", self.algorithm, ("accurate", "fast", "log"))


@dataclass(frozen=True)
class Softmax:
    axes: Shape
    log: bool


def _softmax(x: Tensor, axis: Any, log: object, onward: bool) -> Softmax:
    """With `onward`, it also covers the axes after `axis`."""
    axes = axes_option(axis, x.rank)
    return Softmax(tuple(range(axes[0], x.rank)) if onward else axes, flag("log", log))


def check_forward(x: Tensor, *options: Any) -> Problem[Softmax]:
    float_dtype(x=x)
    return Problem({"x": x}, {"out": x.packed()}, _softmax(x, *options))


def check_backward(y: Tensor, dy: Tensor, *options: Any) -> Problem[Softmax]:
    float_dtype(y=y, dy=dy)
    expect_shape("dy", dy, y.shape, "like y")
    return Problem({"y": y, "dy": dy}, {"out": y.packed()}, _softmax(y, *options))
