"""The shapes and options of pooling. The pooled axes are the last ones of its tensors."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from math import prod
from typing import Any, Literal, NamedTuple, get_args

from pycudnn.pickling import Pickled
from pycudnn.problems import options
from pycudnn.problems.descriptors import TensorDescriptor, expect_descriptor
from pycudnn.problems.messages import naming
from pycudnn.problems.options import Ints, Padding, Pairs, expect_shape, float_dtype, per_axis
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import Shape, Tensor

PoolMode = Literal["max", "min", "avg"]
Window = Ints | Literal["global"]

MAX_IDLE_TAPS = 2**16
"""Engines visit every tap, so a window that dwarfs its input is limited."""

_MODE_SLIPS = {
    **dict.fromkeys(("mean", "average", "average_count_exclude_padding"), "avg"),
    "average_count_include_padding": "That is mode='avg' with count_padding=True",
    "max_deterministic": "max",
}
_WINDOW_SLIPS = {
    mode: f"The window is a size. What is taken of it is mode={mode!r}"
    for mode in get_args(PoolMode)
}


class PoolAxis(NamedTuple):
    """One pooled axis: `size` elements become `outputs`."""

    size: int
    outputs: int
    taps: int
    stride: int
    dilation: int
    before: int
    after: int

    @property
    def reach(self) -> int:
        return (self.taps - 1) * self.dilation + 1

    def has_empty_window(self) -> bool:
        if self.reach <= self.before or (self.outputs - 1) * self.stride >= self.before + self.size:
            return True
        # Taps that are far apart can step over the whole input.
        starts = range(-self.before, 0, self.stride)[: self.outputs]
        return self.dilation > self.size and any(
            start % self.dilation >= self.size for start in starts[: self.dilation]
        )


@dataclass(frozen=True)
class Pooling:
    mode: PoolMode
    axes: tuple[PoolAxis, ...]
    count_padding: bool

    @property
    def is_global(self) -> bool:
        """Whether its one window is exactly the input."""
        return all(
            (a.outputs, a.before, a.taps, a.reach) == (1, 0, a.size, a.size) for a in self.axes
        )


@dataclass(frozen=True, init=False)
class PoolingDescriptor(Pickled):
    """The window and options of pooling, as `Cudnn.pool` takes them.

    >>> from pycudnn import PoolingDescriptor
    >>> dnn.Forward(PoolingDescriptor((2,), mode="avg"), [1.0, 3.0, 8.0, 2.0])
    array([2., 5.])
    """

    window: int | Shape | Literal["global"]
    mode: PoolMode
    stride: int | Shape | None
    padding: int | str | Pairs
    dilation: int | Shape
    ceil_mode: bool
    count_padding: bool

    def __init__(
        self,
        window: Window,
        *,
        mode: PoolMode = "max",
        stride: Ints | None = None,
        padding: Padding = 0,
        dilation: Ints = 1,
        ceil_mode: bool = False,
        count_padding: bool = False,
    ) -> None:
        checked = {
            "window": options.choice("window", window, ("global",), _WINDOW_SLIPS)
            if isinstance(window, str)
            else options.integers("window", window, 1),
            "mode": options.choice("mode", mode, get_args(PoolMode), _MODE_SLIPS),
            "stride": None if stride is None else options.integers("stride", stride, 1),
            "padding": options.padding_option(padding),
            "dilation": options.integers("dilation", dilation, 1),
            "ceil_mode": options.flag("ceil_mode", ceil_mode),
            "count_padding": options.flag("count_padding", count_padding),
        }
        options.expect_one_rank(checked)
        vars(self).update(checked)

    @cached_property
    def _options(self) -> tuple[Any, ...]:
        """As the runner takes them."""
        return tuple(getattr(self, each.name) for each in fields(PoolingDescriptor))

    def output(self, x_desc: TensorDescriptor) -> TensorDescriptor:
        """Describes the result of `Forward`, which follows the layout of x.

        >>> from pycudnn import PoolingDescriptor, TensorDescriptor
        >>> PoolingDescriptor(2).output(TensorDescriptor((8, 3, 32, 32), "float32")).shape
        (8, 3, 16, 16)
        """
        with naming("output"):
            y = check_forward(expect_descriptor("x_desc", x_desc), *self._options).output
            return TensorDescriptor(y.shape, y.dtype, element_strides=y.strides)  # type: ignore[arg-type]


def _pooled_rank(x: Tensor, window: object) -> int:
    if isinstance(window, tuple):
        if len(window) > x.rank:
            raise ValueError(f"window is {window}, but x is only {x.shape}")
        return len(window)
    if x.rank not in (1, 4, 5):
        raise ValueError(
            f"window is {window!r}, which is ambiguous for an x of {x.shape}. "
            "Give a tuple, with an entry for each of the trailing axes to pool"
        )
    return max(x.rank - 2, 1)


def _pooling(x: Tensor, window: Any, *given: Any) -> tuple[Pooling, Shape]:
    names = "mode", "stride", "padding", "dilation", "ceil_mode", "count_padding"
    pool = PoolingDescriptor(window, **dict(zip(names, given)))
    rank = _pooled_rank(x, pool.window)
    sizes = x.shape[-rank:]
    taps = sizes if pool.window == "global" else per_axis("window", pool.window, rank)
    if 0 in sizes:
        raise ValueError(f"x is {x.shape}, and a pooled axis cannot be empty")
    if prod(taps) > max(MAX_IDLE_TAPS, 8 * prod(sizes)):
        raise ValueError(
            f"window is {taps}, and x is only {x.shape}. The limit is 2**16 taps, "
            "or 8 for each element of the pooled axes if that is more"
        )
    stride = taps if pool.stride is None else per_axis("stride", pool.stride, rank)
    dilation = per_axis("dilation", pool.dilation, rank)
    reach = tuple((k - 1) * gap + 1 for k, gap in zip(taps, dilation))
    padding = options.padding_pairs(pool.padding, sizes, reach, stride)
    axes = []
    for size, k, step, gap, covered, (before, after) in zip(
        sizes, taps, stride, dilation, reach, padding
    ):
        room = size + before + after - covered
        outputs = room // step + 1
        # In ceil mode one more window may hang over the end, if it starts within the input.
        if pool.ceil_mode and room % step and outputs * step < before + size:
            outputs += 1
        axes.append(PoolAxis(size, outputs, k, step, gap, before, after))
        summary = f"(x is {x.shape}, the window covers {reach}, padding is {padding})"
        if outputs < 1:
            raise ValueError(f"the window is larger than the padded input {summary}")
        if axes[-1].has_empty_window():
            raise ValueError(f"a window lies wholly in the padding {summary}")
    shape = x.shape[:-rank] + tuple(axis.outputs for axis in axes)
    return Pooling(pool.mode, tuple(axes), pool.count_padding), shape


def check_forward(x: Tensor, *given: Any) -> Problem[Pooling]:
    dtype = float_dtype(x=x)
    pooling, shape = _pooling(x, *given)
    return Problem({"x": x}, {"out": Tensor.dense(shape, dtype, x.order)}, pooling)


def check_with_indices(x: Tensor, *given: Any) -> Problem[Pooling]:
    problem = check_forward(x, *given)
    if problem.params.mode == "avg":
        raise ValueError('return_indices needs the mode "max" or "min"')
    return replace(problem, outputs={**problem.outputs, "indices": problem.output.packed("int64")})


def check_backward(x: Tensor, y: Tensor, dy: Tensor, *given: Any) -> Problem[Pooling]:
    float_dtype(x=x, y=y, dy=dy)
    pooling, shape = _pooling(x, *given)
    for name, tensor in (("y", y), ("dy", dy)):
        expect_shape(name, tensor, shape, f"like the forward result for an x of {x.shape}")
    return Problem({"x": x, "y": y, "dy": dy}, {"out": x.packed()}, pooling)
