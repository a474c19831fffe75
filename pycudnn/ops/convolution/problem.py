"""The shapes and options of convolution and its gradients."""

from dataclasses import dataclass, replace
from math import prod
from typing import Any, Literal, NamedTuple, get_args

from pycudnn.ops.convolution import hints
from pycudnn.ops.quantization.products import are_8_bit, result_dtype
from pycudnn.ops.quantization.scales import lined_up
from pycudnn.ops.reduction.problem import Reduction
from pycudnn.problems import options
from pycudnn.problems.dtypes import COMPLEX, FLOATS, SHORT_INTEGERS
from pycudnn.problems.hints import channels_last, hint
from pycudnn.problems.options import Pairs, dtype_among, expect_activatable, expect_shape, per_axis
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import Layout, Shape, Tensor

ConvolutionMode = Literal["cross_correlation", "convolution"]
Boundary = Literal["zeros", "edge", "reflect", "symmetric", "wrap"]
Direction = Literal["forward", "backward_data", "backward_filter"]

DTYPES = (*FLOATS, *COMPLEX, "int32")
"""In int32, products and sums are exact and wrap around."""
TRANSFORMS = ("fft", "fft_tiling", "winograd", "winograd_nonfused")
ALGORITHMS: dict[Direction, tuple[str, ...]] = {
    "forward": ("implicit_gemm", "implicit_precomp_gemm", "gemm", "direct", *TRANSFORMS),
    "backward_data": ("algo_0", "algo_1", *TRANSFORMS),
    "backward_filter": ("algo_0", "algo_1", "algo_3", *TRANSFORMS),
}


_OPERANDS = {
    "forward": ("x", "w", "y"),
    "backward_data": ("w", "y", "x"),
    "backward_filter": ("x", "y", "w"),
}

LARGE = 2**26
"""The products from which a convolution by its definition takes milliseconds."""


@dataclass(frozen=True)
class Convolution:
    """The geometry of a problem whose tensors have a batch, channels and two or three more axes.

    In every pass the operands are x, w and y. In a gradient, y and the output stand for gradients.

    Attributes:
        exact_in_tf32: the inputs were widened or split, so that TF32 loses nothing of them.
        boundary: what the padding holds. With no padding it is "zeros".
        conjugate: this is a complex gradient, which conjugates w or x. A transpose does not.
    """

    direction: Direction
    stride: Shape
    padding: Pairs
    dilation: Shape
    groups: int
    flip: bool
    algorithm: str | None
    exact_in_tf32: bool = False
    boundary: Boundary = "zeros"
    conjugate: bool = False

    def spelled(self) -> str:
        """As in a fingerprint."""
        added = f", boundary={self.boundary!r}" * (self.boundary != "zeros")
        added += ", conjugate=True" * self.conjugate
        return (
            f"Convolution(direction={self.direction!r}, stride={self.stride}, "
            f"padding={self.padding}, dilation={self.dilation}, groups={self.groups}, "
            f"flip={self.flip}, algorithm={self.algorithm!r}, "
            f"exact_in_tf32={self.exact_in_tf32}{added})"
        )

    def output_size(self, x_size: Shape, w_size: Shape) -> Shape:
        axes = zip(x_size, self.padding, _reach(w_size, self.dilation), self.stride)
        return tuple((size + sum(pair) - reach) // step + 1 for size, pair, reach, step in axes)


def products(problem: Problem[Convolution]) -> int:
    w, y = problem["w"], problem["y"]
    return y.size * prod(w.shape[1:])


def depth(problem: Problem[Convolution]) -> int:
    """How many products each element of the result sums, with those of the padding."""
    return products(problem) // max(problem.output.size, 1)


class Options(NamedTuple):
    """The options of a convolution, checked as far as they can be without its shapes."""

    stride: int | Shape
    padding: int | str | Pairs
    dilation: int | Shape
    groups: int
    mode: ConvolutionMode
    boundary: Boundary

    @staticmethod
    def check(
        stride: Any, padding: Any, dilation: Any, groups: Any, mode: Any, boundary: Any = "zeros"
    ) -> "Options":
        return Options(
            options.integers("stride", stride, 1),
            options.padding_option(padding, hints.PADDING_SLIPS),
            options.integers("dilation", dilation, 1),
            options.integer("groups", groups, 1, options.INT_LIMIT),
            options.choice("mode", mode, get_args(ConvolutionMode), hints.MODE_SLIPS),
            options.choice("boundary", boundary, get_args(Boundary), hints.BOUNDARY_SLIPS),
        )


def _dtype(**tensors: Tensor | None) -> str:
    return dtype_among(DTYPES, **tensors)


def _widening_dtype(x: Tensor, **others: Tensor | None) -> str:
    """The result's dtype, where x may be an image of integers. The first of `others` decides."""
    if x.dtype not in SHORT_INTEGERS:
        return _dtype(x=x, **others)
    name, other = next(iter(others.items()))
    if other and other.dtype not in ("float32", "float64"):
        raise TypeError(
            f"x is {x.dtype}, so {name} must be float32 or float64, but it is {other.dtype}"
        )
    return _dtype(**others)


def _reach(w_size: Shape, dilation: Shape) -> Shape:
    return tuple((taps - 1) * gap + 1 for taps, gap in zip(w_size, dilation))


class _Shapes:
    """Relates the caller's shapes, which may leave out axes, to full ones."""

    def __init__(self, x: Shape, w: Shape, given: tuple[Any, ...], gradient: bool = False) -> None:
        """`given` is stride, padding, dilation, groups, mode, algorithm, and perhaps boundary.

        A `gradient` gets no advice to pass x or w otherwise, since its dy would have to change too.
        """
        self._algorithm, self._gradient = given[5], gradient
        self.options = Options.check(*given[:5], *given[6:])
        self.summary = f"(x is {x}, w is {w}, groups={self.options.groups})"
        plain = len(w) in (1, 2) and len(x) == len(w)
        if not plain and not (3 <= len(w) <= 5 and len(x) in (len(w), len(w) - 1)):
            raise ValueError(
                f"the ranks of x and w do not fit {self.summary}. Expected (N, C, *spatial) "
                "or (C, *spatial) with (K, C/groups, *spatial), for one to three spatial axes; "
                "or a plain signal or image with a filter of the same rank"
                + hint("" if gradient else hints.for_ranks(x, w))
            )
        self.rank = len(w) if plain else len(w) - 2
        self._missing = self.rank + 2 - len(x)
        self.x, self.w = self._full(x), self._full(w)
        if 0 in self.w[2:]:
            raise ValueError(f"w has no taps {self.summary}")
        self.stride = per_axis("stride", self.options.stride, self.rank)
        self.dilation = per_axis("dilation", self.options.dilation, self.rank)
        self.reach = _reach(self.w[2:], self.dilation)

    def _full(self, shape: Shape) -> Shape:
        return (1,) * (self.rank + 2 - len(shape)) + shape

    def shown(self, shape: Shape) -> Shape:
        """A full shape as the caller sees it."""
        return shape[self._missing :]

    def lifted(self, shape: Shape) -> Shape:
        """A shape as engines see it. cuDNN has no 1-D convolution, so that gains a height of 1."""
        full = self._full(shape)
        return (*full[:2], 1, full[2]) if self.rank == 1 else full

    def lift(self, tensor: Tensor) -> Tensor:
        return tensor.reshaped(self.lifted(tensor.shape))

    def padding(self, size: Shape) -> Pairs:
        return options.padding_pairs(self.options.padding, size, self.reach, self.stride)

    def expect_channels(self, expected: int, transposed: bool = False) -> None:
        if self.w[0] % self.options.groups:
            raise ValueError(f"groups does not divide the first axis of w {self.summary}")
        if self.x[1] != expected:
            x, advice = self.shown(self.x), []
            if self._missing < 2 and not self._gradient:
                advice = hints.for_channels(x, self.w, self.options.groups, transposed)
            elif self._missing < 2 and x[-1] == expected:
                advice = [channels_last(len(x), not self._missing)]
            raise ValueError(
                f"x has {self.x[1]} channels, but w expects {expected} {self.summary}"
                + hint(*advice)
            )

    def boundary(self, padding: Pairs) -> Boundary:
        boundary = self.options.boundary
        padded = [(size, sum(pair)) for size, pair in zip(self.x[2:], padding) if any(pair)]
        if boundary == "zeros" or not padded:
            return "zeros"
        if not all(size for size, _ in padded):
            raise ValueError(
                f"boundary is {boundary!r}, but x has nothing to pad with {self.summary}"
            )
        if max(map(sum, padded)) >= options.INT_LIMIT // 2:
            raise ValueError(
                f"padding is {padding}, but with a boundary an axis has the limit of 2**30 - 1"
            )
        return boundary

    def geometry(self, direction: Direction, padding: Pairs) -> Convolution:
        algorithm = self._algorithm
        if algorithm is not None:
            algorithm = options.choice("algorithm", algorithm, ALGORITHMS[direction])
        lead = 1 if self.rank == 1 else 0
        return Convolution(
            direction,
            stride=(1,) * lead + self.stride,
            padding=((0, 0),) * lead + padding,
            dilation=(1,) * lead + self.dilation,
            groups=self.options.groups,
            flip=self.options.mode == "convolution",
            algorithm=algorithm,
            boundary=self.boundary(padding),
        )

    def forward(self, direction: Direction) -> tuple[Convolution, Shape]:
        """The geometry, and the shape of the forward result as the caller sees it."""
        self.expect_channels(self.w[1] * self.options.groups)
        padding = self.padding(self.x[2:])
        geometry = self.geometry(direction, padding)
        size = geometry.output_size(self.lifted(self.x)[2:], self.lifted(self.w)[2:])[-self.rank :]
        if min(size) < 1:
            padded = tuple(n + sum(pair) for n, pair in zip(self.x[2:], padding))
            within = all(n <= taps for n, taps in zip(self.x[2:], self.w[2:]))
            swapped = within and self.x[2:] != self.w[2:] and not self._gradient
            raise ValueError(
                f"the filter covers {self.reach}, more than the padded input's {padded} "
                f"{self.summary}{hint('The data comes first, and then the filter' * swapped)}"
            )
        return geometry, self.shown((self.x[0], self.w[0], *size))

    def problem(
        self,
        geometry: Convolution,
        inputs: tuple[Tensor, Tensor],
        shape: Shape,
        dtype: str,
        **addends: Tensor | None,
    ) -> Problem[Convolution]:
        a, b = map(self.lift, inputs)
        layout = shared_layout(*((b, a) if geometry.direction == "backward_data" else (a, b)))
        output = Tensor.laid_out(self.lifted(shape), dtype, layout)
        first, second, result = _OPERANDS[geometry.direction]
        return Problem(
            {first: a, second: b}, {result: output}, geometry, addends, result_shapes=(shape,)
        )

    def bias(self, bias: Tensor | None, channels: int) -> Tensor | None:
        if bias is None:
            return None
        spread = (1, channels) + (1,) * self.rank
        if bias.shape != spread and (bias.shape or channels != 1):
            expect_shape("bias", bias, (channels,), "with one value for each output channel")
        return bias.reshaped(self.lifted(spread))


def shared_layout(*tensors: Tensor) -> Layout:
    """The layout of the first tensor that shows one."""
    return next((tensor.layout for tensor in tensors if tensor.layout), "channels_first")


def check_forward(
    x: Tensor,
    w: Tensor,
    bias: Tensor | None,
    residual: Tensor | None,
    *given: Any,
    scaled: bool = False,
) -> Problem[Convolution]:
    """`given` has the activation after the algorithm, and may have a dtype after the boundary."""
    activation, named = given[6], given[8] if len(given) > 8 else None
    alike = {} if named else {"bias": bias, "residual": residual}
    factors = w.dtype if are_8_bit(x, w) else _widening_dtype(x, w=w, **alike)
    dtype = result_dtype(factors, named, scaled, bias=bias, residual=residual)
    expect_activatable(activation, dtype)
    shapes = _Shapes(x.shape, w.shape, given[:6] + given[7:8])
    geometry, y_shape = shapes.forward("forward")
    if residual and residual.shape != y_shape:
        options.expect_broadcast("residual", residual, y_shape)
        # The fused kernels read a residual of the result's size, so engines see it at that size.
        residual = residual.broadcast(y_shape)
    addends = {
        "bias": shapes.bias(bias, shapes.w[0]),
        "residual": residual and shapes.lift(residual),
    }
    problem = shapes.problem(geometry, (x, w), y_shape, dtype, **addends)
    return replace(problem, activation=activation)


def check_scaled(
    x: Tensor,
    w: Tensor,
    x_scale: Tensor | None,
    w_scale: Tensor | None,
    bias: Tensor | None,
    residual: Tensor | None,
    *given: Any,
) -> Problem[Convolution]:
    """x may have a scale for each sample, and w one for each output channel."""
    problem = check_forward(x, w, bias, residual, *given, scaled=True)

    def along(axis: int, name: str, scale: Tensor | None, operand: Tensor) -> Tensor | None:
        if scale is None:
            return None
        kept = w.rank > 2 and operand.rank == w.rank  # An x may have no batch, and an image no K.
        lined = lined_up(name, scale, operand, range(kept, operand.rank))
        return lined.reshaped([lined.size if a == axis else 1 for a in range(problem.output.rank)])

    scales = {
        "x_scale": along(0, "x_scale", x_scale, x),
        "w_scale": along(1, "w_scale", w_scale, w),
    }
    return replace(problem, scales=scales)


def _gradient(
    direction: Direction,
    x: Shape,
    w: Shape,
    inputs: tuple[Tensor, Tensor],
    dtype: str,
    given: tuple[Any, ...],
) -> Problem[Convolution]:
    shapes = _Shapes(x, w, given, gradient=True)
    geometry, y_shape = shapes.forward(direction)
    expect_shape("dy", inputs[1], y_shape, f"like the forward result {shapes.summary}")
    geometry = replace(geometry, conjugate=inputs[1].dtype in COMPLEX)
    return shapes.problem(geometry, inputs, x if direction == "backward_data" else w, dtype)


def check_backward_data(w: Tensor, dy: Tensor, x_shape: Any, *given: Any) -> Problem[Convolution]:
    dtype = _dtype(dy=dy, w=w)
    x = options.shape_option("x_shape", x_shape)
    return _gradient("backward_data", x, w.shape, (w, dy), dtype, given)


def check_backward_filter(x: Tensor, dy: Tensor, w_shape: Any, *given: Any) -> Problem[Convolution]:
    """`given` may have a dtype after the boundary."""
    dtype = result_dtype(_widening_dtype(x, dy=dy), given[7] if len(given) > 7 else None, False)
    w = options.shape_option("w_shape", w_shape)
    return _gradient("backward_filter", x.shape, w, (x, dy), dtype, given[:7])


def check_transpose(
    w: Tensor, x: Tensor, bias: Tensor | None, output_padding: Any, *given: Any
) -> Problem[Convolution]:
    """A transposed convolution is the data gradient of the one that maps its result to x."""
    _dtype(x=x, w=w, bias=bias)
    shapes = _Shapes(x.shape, w.shape, given)
    shapes.expect_channels(shapes.w[0], transposed=True)
    extra = options.integers("output_padding", output_padding, 0)
    extras = per_axis("output_padding", extra, shapes.rank)
    if any(e >= max(s, d) for e, s, d in zip(extras, shapes.stride, shapes.dilation)):
        raise ValueError(f"output_padding is {extra}, but must be below the stride or the dilation")
    size = tuple(n * step for n, step in zip(shapes.x[2:], shapes.stride))
    padding = shapes.padding(size)
    if shapes.options.padding != "same":
        axes = zip(shapes.x[2:], shapes.stride, shapes.reach, padding, extras)
        size = tuple((n - 1) * step + reach - sum(pair) + e for n, step, reach, pair, e in axes)
    elif any(extras):
        raise ValueError('output_padding must be 0 with padding="same", which fixes the size')
    if min(*size, *shapes.x[2:]) < 1:
        raise ValueError(f"the result would have the size {size} {shapes.summary}")
    channels = shapes.w[1] * shapes.options.groups
    return shapes.problem(
        shapes.geometry("backward_data", padding),
        (w, x),
        shapes.shown((shapes.x[0], channels, *size)),
        x.dtype,
        bias=shapes.bias(bias, channels),
    )


def check_backward_bias(dy: Tensor, db_shape: Shape | None) -> Problem[Reduction]:
    """`db_shape` comes from the descriptor form, which also takes (1, K, 1, ...)."""
    dtype = _dtype(dy=dy)
    if not 2 <= dy.rank <= 5:
        raise ValueError(f"dy is {dy.shape}, but must be (N, K) and up to three spatial axes")
    spread = (1, dy.shape[1]) + (1,) * (dy.rank - 2)
    total = Reduction("sum", (0, *range(2, dy.rank)))
    problem = Problem({"x": dy}, {"out": Tensor.dense(spread, dtype)}, total)
    return replace(problem, result_shapes=(spread if db_shape == spread else (dy.shape[1],),))
