"""Hypothesis strategies for calls. A case is Python source, so a failure prints as a program."""

from dataclasses import dataclass, field, replace
from math import prod
from typing import get_args

from hypothesis import strategies as st
from support import VIEWS

from pycudnn.ops.activation.problem import MODES, ActivationDescriptor
from pycudnn.ops.pointwise.problem import COMPLEX_OPS, SIGNATURES
from pycudnn.ops.reduction.problem import ReduceOp
from pycudnn.ops.remap.resize import Coordinates, Rounding
from pycudnn.problems.dtypes import (
    COMPLEX,
    FLOAT8S,
    FLOATS,
    HALVES,
    INTEGERS,
    QUANTIZED,
    SHORT_INTEGERS,
)

DTYPES = ["float32", "float16", "bfloat16", "float64"]
ANY_DTYPE = [*DTYPES, *DTYPES, *INTEGERS, "bool"]
VALUES = ["normal", "normal", "normal", "integers", "special", "offset", "constant"]
SIZES = [1, 2, 3, 4, 5, 7, 8, 12, 16, 17, 31, 32, 33, 64, 100, 129, 256, 1000, 1024, 4099, 70000]
NUMBERS = [2, 0, 1, -1, 3, 0.5, -2.25, 1000.5, 65536]


@dataclass(frozen=True)
class Case:
    """
    Attributes:
        call: an expression of `dnn` and the arrays. `out`, alpha and beta go before its last ")".
        arrays: by name, expressions of `data`, of `cpu`, a handle, and of the arrays before.
        sums: "" where a result comes from one element of each operand; "terms" where it sums many;
            "products" for what the accuracy contract names; "steps" for a recurrence.
        views: how the arrays and then the outputs lie, in turn. With "host " they stay there.
        mode: "direct"; "capture"; "tuned", which also runs every candidate; or "uncompiled", as
            in a layer that has met many shapes.
        meaning: where `call` takes no float64 arrays, a call that does and means the same.
    """

    call: str
    arrays: dict[str, str]
    sums: str = ""
    views: tuple[str, ...] = ("first",)
    out: bool = False
    scaling: tuple[float, float] = (1, 0)
    mode: str = "direct"
    settings: dict[str, object] = field(default_factory=dict)
    meaning: str = ""

    @property
    def line(self):
        more = ", out=out" * self.out
        more += ", alpha={}, beta={}".format(*self.scaling) * (self.scaling != (1, 0))
        return f"{self.call[:-1]}{more})"

    def __str__(self):
        arrays = "".join(f"{name} = {value}\n" for name, value in self.arrays.items())
        return f"{arrays}{self.line}\n\nTo run it again: check({self!r})"


class Drawing:
    """Draws the parts of one case."""

    def __init__(self, draw):
        self.draw, self.arrays = draw, {}
        self.dtype = None  # That of a product's factors, where it is not to be drawn.

    def pick(self, *choices):
        return self.draw(st.sampled_from(choices))

    def between(self, low, high):
        """In digits below 100. Hypothesis mixes in the larger constants of whichever modules
        are imported, so a seed would draw one case in the suite and another alone.
        """
        if max(-low, high) < 100:
            return self.draw(st.integers(low, high))
        span = high - low
        return low + (100 * self.between(0, span // 100) + self.between(0, 99)) % (span + 1)

    def flag(self):
        return self.draw(st.booleans())

    def width(self, *usual):
        """A count of channels or the like. Kernels work in tiles, and go wrong in a partial one."""
        return self.pick(*usual, *[8 * self.between(1, max(usual) // 8)] * 2, self.between(1, 70))

    def each(self, count, low, high):
        return tuple(self.between(low, high) for _ in range(count))

    def shape(self, least=1, most=4, elements=150_000):
        sizes = []
        for _ in range(self.between(least, most)):
            sizes.append(self.pick(*(n for n in SIZES if n * prod(sizes) <= elements)))
        return tuple(self.draw(st.permutations(sizes)))

    def axes(self, rank):
        return tuple(self.draw(st.lists(st.integers(0, rank - 1), min_size=1, unique=True)))

    def broadcast(self, shape):
        """A shape that broadcasts to the given one."""
        if self.flag():
            return shape
        return tuple(self.pick(n, 1) for n in shape[self.between(0, len(shape)) :])

    def residual(self, result, dtype, *values):
        """The option, or not. `result` is an expression of its shape, which it may broadcast to."""
        if not self.flag():
            return ""
        shape = self.pick(result, result, f"{result}[1:]", f"{result}[:-1] + (1,) * bool({result})")
        return f", residual={self.data('residual', shape, dtype, *values)}"

    def data(self, name, shape, dtype, *values, scale=1):
        kind = self.pick(*(values or VALUES))
        return self.let(
            name, f"data({shape}, {dtype!r}, {kind!r}, {self.between(0, 999)}, {scale})"
        )

    def let(self, name, expression):
        self.arrays[name] = expression
        return name

    def like(self, name, expression, *values):
        """An array of the shape and dtype of an expression."""
        kind = self.pick(*(values or VALUES))
        return self.let(name, f"data_like({expression}, {kind!r}, {self.between(0, 999)})")

    def case(self, call, sums="", *, scales=True, engines=("kernel", "classic"), tunes=False):
        """Adds what every call may have: views, `out`, scaling, capture and settings."""
        mode = self.pick("direct", "direct", "capture", *["tuned"] * 3 * tunes)
        sides = [""] if mode != "direct" else ["", "", "", "host "]
        if self.flag():  # The layouts for which libraries keep their best kernels.
            views = (self.pick("first", "last"),)
        else:
            views = tuple(self.pick(*sides) + self.pick(*VIEWS) for _ in range(self.between(1, 4)))
        out = self.flag()
        scaling = (1, 0)
        if scales:
            scaling = self.pick((1, 0), (1, 0), (0.5, 0), *[(1, 1), (-2, 0.25)] * out)
        settings = {"engine": self.pick("auto", "auto", "auto", *engines)}
        if sums:
            settings["deterministic"] = self.pick(False, False, True)
            settings["workspace_limit"] = self.pick(*[2**30] * 6, 2**16, 0)
        if sums in ("products", "steps"):
            settings["tf32"] = self.pick(False, False, True)
        return Case(call, self.arrays, sums, views, out, scaling, mode, settings)


def keywords(**options):
    return ", ".join(f"{name}={value!r}" for name, value in options.items())


def activation_option(d):
    mode = d.pick(*[None] * 4, "relu", "relu", "gelu_tanh", *MODES)
    if mode and ActivationDescriptor(mode).coef is not None and d.flag():
        # Few results reach the default ceiling of 6, so a kernel could ignore it unseen.
        return f", activation=ActivationDescriptor({mode!r}, coef=0.5)"
    return f", activation={mode!r}" * bool(mode)


def convolution_case(d, x_shape, w_shape, options, values):
    dtype = d.dtype or d.pick("float32", *DTYPES, *["int32"] * (prod(x_shape) < 2**14))
    padded = options.get("padding") not in (0, "valid")
    # Engines differ on zero padding times a value that is not finite.
    finite = [each for each in values if each != "special"]
    weights, given = finite if padded else values, keywords(**options)
    scale = 2.0 ** -(prod(w_shape[1:]).bit_length() // 2)
    y = f"shape_of_conv({x_shape}, {w_shape}, {given})"
    which = d.pick("conv", "conv_backward_data", "conv_backward_filter", "fused", "conv_transpose")
    if which == "conv_backward_filter":
        d.data("x", x_shape, dtype, *values)
        d.data("dy", y, dtype, *weights, scale=2.0 ** -(prod(x_shape).bit_length() // 3))
        call = f"dnn.{which}(x, dy, {w_shape}, {given})"
    elif which in ("conv", "fused"):
        d.data("x", x_shape, dtype, *values)
        d.data("w", w_shape, dtype, *weights, scale=scale)
        more = ""
        if which == "fused":
            more += f", bias={d.data('bias', w_shape[:1], dtype, 'normal')}" if d.flag() else ""
            more += d.residual(y, dtype, *values)
            more += activation_option(d) if dtype in FLOATS else ""
        call = f"dnn.conv(x, w, {given}{more})"
    else:
        d.data("w", w_shape, dtype, *finite, scale=scale)
        d.data("dy", y, dtype, *values)
        call = f"dnn.conv_backward_data(w, dy, {x_shape}, {given})"
        # With more padding than the filter covers, the transpose may have no result.
        if which == "conv_transpose" and min(x_shape[2:]) > 2:
            bias = d.data("bias", x_shape[1:2], dtype, "normal") if d.flag() else None
            call = f"dnn.conv_transpose(dy, w, {bias}, {given})"
    engines = ("graph", "classic", *["kernel"] * (prod(x_shape) < 2**14))
    return d.case(call, "products", scales=dtype in FLOATS, engines=engines, tunes=True)


def convolution(d):
    rank, groups = d.pick(2, 2, 1, 3), d.pick(1, 1, 1, 2, 3, 8)
    taps = d.each(rank, 1, 11 if rank < 3 else 4)
    stride, dilation = (d.each(rank, 1, d.pick(1, 3)) for _ in range(2))
    padding = d.pick(0, "same", "full", tuple(zip(d.each(rank, 0, 4), d.each(rank, 0, 4))))
    size = [(t - 1) * gap + n for t, gap, n in zip(taps, dilation, d.each(rank, 1, 30 // rank))]
    inputs, outputs = (d.width(1, 2, 3, 4, 8, 16, 32) for _ in range(2))
    options = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    options["mode"] = d.pick("cross_correlation", "convolution")
    x_shape = (d.between(1, 4), groups * inputs, *size)
    return convolution_case(d, x_shape, (groups * outputs, inputs, *taps), options, VALUES)


def size_one_axes(d):
    """With one channel or one pixel, an array lies in both layouts, and cuDNN may misread it."""
    rank, d.dtype = d.pick(2, 2, 1, 3), d.pick(*HALVES, "float32")
    taps = tuple(d.pick(1, 1, 3) for _ in range(rank))
    size = [tap + d.pick(0, 0, 0, 1, 6) for tap in taps]
    batch, inputs, outputs = (d.pick(8, 1, 1, 5, 32) for _ in range(3))
    options = {"stride": d.pick(1, 1, 2), "padding": d.pick(0, 0, 0, 1)}
    shapes = (batch, inputs, *size), (outputs, inputs, *taps)
    case = convolution_case(d, *shapes, options, ("normal", "integers"))
    return replace(case, mode="tuned", views=(d.pick("first", "last"),)) if d.flag() else case


def far_reaching(d):
    """On one axis, the padding or the filter is near 16 or 32, the limits of Hopper's TMA."""
    rank, d.dtype = d.pick(2, 1, 3), d.pick(*HALVES, "float32")
    taps, dilation, padding = list(d.each(rank, 1, 2)), [1] * rank, [(0, 0)] * rank
    axis = d.between(0, rank - 1)
    taps[axis] = d.pick(9, 2, 3, 4, 17, 25)
    dilation[axis] = d.between(1, 48 // (taps[axis] - 1))
    reach = (taps[axis] - 1) * dilation[axis]
    before = d.pick(reach, 0, reach // 2, 15, 16, 17, d.between(0, 42))
    padding[axis] = before, d.pick(before, before, 0, d.between(0, 42))
    size = [(t - 1) * gap + n for t, gap, n in zip(taps, dilation, d.each(rank, 1, 18 // rank))]
    options = {"stride": d.pick(1, 1, 2), "padding": tuple(padding), "dilation": tuple(dilation)}
    inputs, outputs = (d.width(16, 8, 64) for _ in range(2))
    x_shape = d.between(1, 3), inputs, *size
    return convolution_case(d, x_shape, (outputs, inputs, *taps), options, ("normal", "integers"))


def filtering(d):
    """Convolutions with a boundary, of complex numbers, or of an integer image."""
    rank, groups = d.pick(2, 2, 1, 3), d.pick(1, 1, 2, 3)
    taps, (stride, dilation) = (
        d.each(rank, 1, 9 // rank),
        (d.each(rank, 1, d.pick(1, 2)) for _ in range(2)),
    )
    padding = d.pick("same", "full", tuple(zip(d.each(rank, 0, 9), d.each(rank, 0, 9))))
    # Named padding always leaves a result, so there x may be shorter than the filter.
    least = [0 if isinstance(padding, str) else (t - 1) * gap for t, gap in zip(taps, dilation)]
    size = [n + more for n, more in zip(least, d.each(rank, 1, 24 // rank))]
    inputs, outputs = (d.pick(1, 1, 2, 3, 8) for _ in range(2))
    x_shape, w_shape = (d.between(1, 2), groups * inputs, *size), (groups * outputs, inputs, *taps)
    options = keywords(stride=stride, padding=padding, dilation=dilation, groups=groups)
    y = f"shape_of_conv({x_shape}, {w_shape}, {options})"
    options += f", mode={d.pick('cross_correlation', 'convolution')!r}"
    given = f"{options}, boundary={d.pick('symmetric', 'edge', 'reflect', 'wrap', 'zeros')!r}"
    dtype = x_dtype = d.pick(*DTYPES, *COMPLEX)
    if dtype in ("float32", "float64") and d.flag():
        x_dtype = d.pick(*SHORT_INTEGERS)
    x_values = ("normal", "wide") if x_dtype in INTEGERS else ("normal", "integers")
    which = d.pick("conv", "conv_backward_data", "conv_backward_filter", "conv_transpose")
    if which == "conv_backward_filter":
        d.data("x", x_shape, x_dtype, *x_values)
        d.data("dy", y, dtype, "normal", "integers")
        call = f"dnn.{which}(x, dy, {w_shape}, {given})"
    elif which == "conv":
        d.data("x", x_shape, x_dtype, *x_values)
        d.data("w", w_shape, dtype, "normal", "integers")
        given += f", bias={d.data('bias', w_shape[:1], dtype, 'normal')}" if d.flag() else ""
        given += d.residual(y, dtype, "normal")
        call = f"dnn.conv(x, w, {given}{activation_option(d) if dtype in FLOATS else ''})"
    else:
        d.data("w", w_shape, dtype, "normal", "integers")
        d.data("dy", y, dtype, "normal", "integers")
        call = f"dnn.conv_backward_data(w, dy, {x_shape}, {given})"
        if which == "conv_transpose" and min(size) > 2:
            call = f"dnn.conv_transpose(dy, w, {options})"
    case = d.case(call, "products", engines=("graph", "classic", "kernel"))
    # A boundary repeats values, so a sum can cancel further than TF32's bound allows for.
    return replace(case, settings=case.settings | {"tf32": False})


def complex_numbers(d):
    """Those of their operations that are no convolution."""
    dtype, shape, values = d.pick(*COMPLEX), d.shape(1, 4, 5000), ("normal", "integers")
    which = d.pick("pointwise", "matmul", "reduce", "pad", "copy")
    d.data("x", shape, d.pick(dtype, COMPLEX[dtype]) if which == "copy" else dtype, *values)
    if which == "pointwise":
        op, other = d.pick(*COMPLEX_OPS), ""
        if SIGNATURES[op].arity == 2:
            number = d.pick(None, None, 2, 0.5 - 3j)
            other = f", {number or d.data('b', d.broadcast(shape), dtype, 'normal')}"
        return d.case(f"dnn.pointwise({op!r}, x{other})", engines=("kernel",))
    if which == "matmul":
        d.data("b", (*d.broadcast(shape[:-2]), shape[-1], d.between(1, 9)), dtype, *values)
        return d.case("dnn.matmul(x, b)", "products", engines=("graph", "classic", "kernel"))
    if which == "reduce":
        return d.case(f"dnn.reduce(x, {d.pick('sum', 'mean')!r}, {d.axes(len(shape))})", "terms")
    if which == "pad":
        mode = d.pick("constant", "edge", "reflect", "symmetric", "wrap")
        options = keywords(mode=mode, value=d.pick(0, 2, 0.5 - 3j))
        return d.case(f"dnn.pad(x, [{d.each(2, 0, 5)}], {options})")
    return d.case(f"dnn.copy(x, dtype={dtype!r})", engines=("kernel",))


def few_channels(d):
    """Few channels for each group: images, long signals, filter banks and depthwise layers."""
    rank, groups = d.pick(2, 2, 1, 3), d.pick(1, 1, 3, 8, 20, 36)
    taps = tuple(d.pick(3, 1, 2, 5, 7, *[(101, 40), (17, 11), ()][rank - 1]) for _ in range(rank))
    stride, dilation = (d.each(rank, 1, d.pick(1, 1, 4)) for _ in range(2))
    padding = d.pick("same", 0, "full", tuple(zip(d.each(rank, 0, 4), d.each(rank, 0, 4))))
    room = d.each(rank, 1, [3000, 140, 12][rank - 1] // (4 if groups > 3 else 1))
    size = [(t - 1) * gap + n for t, gap, n in zip(taps, dilation, room)]
    inputs, outputs = d.pick((1, 1), (1, 1), (1, 1), (3, 1), (1, 2), (1, 8), (3, 3), (2, 4))
    options = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    options["mode"] = d.pick("cross_correlation", "convolution")
    x_shape = (d.between(1, 3), groups * inputs, *size)
    return convolution_case(d, x_shape, (groups * outputs, inputs, *taps), options, VALUES)


def large_convolution(d):
    """About 2**30 products, from where cuDNN and pycudnn reach for other kernels."""
    rank, side = d.pick(2, 2, 2, 2, 2, 1, 3), d.pick(3, 5, 1, 3, 7, 2, 4, 6, 8, 9, 10, 11)
    taps = (min(side, 5),) * 3 if rank == 3 else (d.pick(side, side, side, 1), side)[-rank:]
    inputs, outputs = d.width(64, 128, 192, 32, 3, 4, 256, 1), d.width(64, 32, 128, 256, 48)
    groups, stride = d.pick(1, 1, 1, 1, 1, 2, 32), d.pick(1, 1, 1, 2)
    if groups == 32:
        inputs = outputs = d.pick(1, 4, 8)
    size = (d.pick(*{1: (3000, 4096), 2: (28, 14, 56, 31, 112), 3: (12, 16)}[rank]),) * rank
    per_sample = groups * inputs * outputs * prod(taps) * prod(size) // stride**rank
    largest = groups * prod(size) * max(inputs, outputs // stride**rank)
    batch = max(min(-(-(2**30) // per_sample), 2**22 // largest), 1)
    options = {"stride": stride, "padding": d.pick("same", tuple(t // 2 for t in taps), 0)}
    shapes = (batch, groups * inputs, *size), (groups * outputs, inputs, *taps)
    return convolution_case(d, *shapes, options | {"groups": groups}, ["normal"] * 3 + ["special"])


def large_grouped(d):
    """Every candidate of depthwise layers and narrow groups, which have engines of their own."""
    rank, side, d.dtype = d.pick(2, 2, 2, 1, 3), d.pick(3, 1, 5, 7, 2), d.pick(*HALVES, "float32")
    taps = (min(side, 3) if rank == 3 else side,) * rank
    inputs, outputs = d.pick(*[(1, 1)] * 4, (1, 2), (2, 2), (4, 4), (8, 8), (16, 16))
    groups = max(d.width(32, 96, 144) // inputs, 2)
    size = (d.pick(*{1: (500, 1024), 2: (14, 7, 28, 31, 56), 3: (8, 12)}[rank]),) * rank
    batch = -(-(2**20) // (groups * inputs * prod(size)))
    options = {"stride": d.pick(1, 1, 2), "padding": taps[0] // 2, "groups": groups}
    shapes = (batch, groups * inputs, *size), (groups * outputs, inputs, *taps)
    case = convolution_case(d, *shapes, options, ("normal", "integers"))
    return replace(case, mode="tuned", views=(d.pick("last", "first"),))


def large_one_tap(d):
    """Half 1x1 layers, which cuDNN hands to cuBLASLt. That splits a long sum for a small result."""
    d.dtype, size = d.pick(*HALVES), d.pick(7, 1, 2, 8, 14, 28)
    inputs, outputs = (d.pick(d.between(9, 300), 256, 24, d.between(1000, 3000)) for _ in range(2))
    batch = min(d.pick(1, 2, 32), max(2**28 // (inputs * outputs * size**2), 1))
    shapes = (batch, inputs, size, size), (outputs, inputs, 1, 1)
    case = convolution_case(d, *shapes, {"stride": 1}, ("normal", "integers", "special"))
    return replace(case, views=d.pick(("last",), ("first",), case.views))


def bias_gradient(d):
    d.data("dy", d.shape(2, 5), d.pick(*DTYPES))
    return d.case("dnn.conv_backward_bias(dy)", "terms")


def matmul_case(d, a_shape, b_shape, *values):
    dtype = d.dtype or d.pick("float32", *DTYPES)
    d.data("a", a_shape, dtype, *values)
    b_values = values or [each for each in VALUES if each != "offset"]
    d.data("b", b_shape, dtype, *b_values, scale=2.0 ** -(a_shape[-1].bit_length() // 2))
    result = d.pick(*[dtype] * 6, "float32", *DTYPES)
    bias = d.data("bias", b_shape[-1:], result, "normal") if len(b_shape) > 1 and d.flag() else None
    more = d.residual(f"shape_of_matmul({a_shape}, {b_shape})", result, *values)
    more += f", dtype={result!r}" * (result != dtype)
    call = f"dnn.matmul(a, b, {bias}{more}{activation_option(d)})"
    return d.case(call, "products", engines=("graph", "classic", "kernel"), tunes=True)


def matmul(d):
    batch = d.each(d.between(0, 2), 1, 4)
    m, k, n = d.shape(3, 3, 2**19)
    a, b = (*d.broadcast(batch), m, k), (*d.broadcast(batch), k, n)
    return matmul_case(d, d.pick(a, a, a, (k,)), d.pick(b, b, b, (k,)))


def large_matmul(d):
    k = d.pick(1024, 4096, 1000, 2**16, 2**20, 2**22 + 8)
    m, n = (min(d.pick(512, 1024, 1000, 64, 8, 777), max(2**23 // k, 2)) for _ in range(2))
    return matmul_case(d, (m, k), (k, n), "normal", "normal", "special")


def large_tf32x3(d):
    d.dtype = "float32"
    case = d.pick(large_convolution, large_convolution, large_matmul)(d)
    mode = "direct" if case.mode == "tuned" else case.mode
    return replace(case, mode=mode, settings=case.settings | {"tf32": "x3"})


def result_dtype(d):
    """A convolution or a filter gradient that names another dtype than that of its factors."""
    groups, (inputs, outputs) = d.pick(1, 1, 2, 8), (d.pick(1, 3, 8, 32) for _ in range(2))
    x_shape = (d.between(1, 4), groups * inputs, *d.each(2, 5, 20))
    w_shape, dtype = (groups * outputs, inputs, *d.each(2, 1, 4)), d.pick(*HALVES, *DTYPES)
    given = keywords(stride=d.pick(1, 2), padding=d.pick(0, "same"), groups=groups)
    result, y = (
        d.pick("float32", "float32", *DTYPES),
        f"shape_of_conv({x_shape}, {w_shape}, {given})",
    )
    d.data("x", x_shape, dtype, "normal", "integers")
    if d.flag():
        d.data("dy", y, dtype, "normal", "integers")
        call = f"conv_backward_filter(x, dy, {w_shape}, {given}"
    else:
        d.data("w", w_shape, dtype, "normal", "integers", scale=0.25)
        call = f"conv(x, w, {given}{d.residual(y, result, 'normal')}{activation_option(d)}"
    engines = "graph", "classic", "kernel"
    return d.case(f"dnn.{call}, dtype={result!r})", "products", engines=engines, tunes=True)


def scale_of(d, name, shape, size=1):
    """A number or a float32 array of about this size, which broadcasts to the shape."""
    if d.pick(False, False, True):
        return repr(size * d.pick(1.0, 0.5, 3.0))
    seed = d.between(0, 999)
    return d.let(name, f"np.asarray({size} * 2 ** data({d.broadcast(shape)}, 'f4', seed={seed}))")


def quantization(d):
    shape, dtype, wide = d.shape(0, 5), d.pick(*QUANTIZED), d.pick(*DTYPES)
    which = d.pick("quantize", "quantize", "dequantize", "copy")
    if which == "copy":
        source, result = d.draw(st.permutations([d.pick(*FLOAT8S), d.pick(*ANY_DTYPE, *FLOAT8S)]))
        d.data("x", shape, source, "wide", *VALUES)
        given = keywords(dtype=result, layout=d.pick(None, "channels_last"))
        case = d.case(f"dnn.copy(x, {given})", scales=result in FLOATS, engines=("kernel",))
        return replace(case, meaning="dnn.copy(x, dtype='float64')" * (result in FLOAT8S))
    if which == "dequantize":
        d.data("q", shape, dtype, "wide", *VALUES)
        scale = scale_of(d, "scale", shape)
        case = d.case(f"dnn.dequantize(q, {scale}, {wide!r})", engines=())
        return replace(case, meaning=f"dnn.copy(np.asarray(widest(q) * {scale}))")
    d.data("x", shape, wide, "wide", "extreme", *VALUES)
    scale = d.flag() and scale_of(d, "scale", shape, 2.0**-5)
    call = f"dnn.quantize(x, {dtype!r}{f', scale={scale}' * bool(scale)})"
    case = d.case(call, scales=False, engines=())
    return replace(case, out=False, meaning=call.replace("=scale", "=np.asarray(scale, 'f4')"))


def quantized_product(d):
    """matmul and conv of int8 or FP8."""
    sizes = 16, 32, 64, 8, 3, 1, 40
    if d.flag():
        method, names, given = "matmul", "ab", ""
        batch, (m, n) = d.each(d.between(0, 2), 1, 3), (d.width(*sizes, 130) for _ in range(2))
        depth = d.pick(*sizes, 1000, 4096)
        first, second = (*d.broadcast(batch), m, depth), (*d.broadcast(batch), depth, n)
        along = (*first[:-1], 1), (*second[:-2], 1, n)
    else:
        method, names, groups = "conv", "xw", d.pick(1, 1, 1, 2)
        rank, (n, inputs) = d.pick(2, 2, 1, 3), (d.width(*sizes) for _ in range(2))
        first = (d.between(1, 3), groups * inputs, *d.each(rank, 5, 24 // rank))
        second, n = (groups * n, inputs, *d.each(rank, 1, 3)), groups * n
        given = ", " + keywords(
            stride=d.pick(1, 1, 2),
            padding=d.pick(0, "same"),
            dilation=d.pick(1, 1, 2),
            groups=groups,
            mode=d.pick("cross_correlation", "convolution"),
        )
        depth, along = prod(second[1:]), [(s[0], *(1,) * (rank + 1)) for s in (first, second)]
    shape, integers = f"shape_of_{method}({first}, {second}{given})", d.flag()
    result = d.pick(*DTYPES, *["int32"] * 2 * integers)
    unscaled = result != "int32" and d.pick(False, False, False, True)
    for name, own, values in zip(names, (first, second), (VALUES, ["normal", "integers"])):
        dtype = "int8" if integers else d.pick(FLOAT8S[0], *FLOAT8S)
        d.data(name, own, dtype, *(["integers"] if unscaled else ["wide"] if integers else values))
    given += f", bias={d.data('bias', (n,), result, 'normal')}" if d.flag() else ""
    given += d.residual(shape, result, "normal")
    engines = "graph", "classic", "kernel"
    if result == "int32":
        call = f"dnn.{method}({', '.join(names)}{given})"
        case = d.case(call, "products", scales=False, engines=engines, tunes=True)
    else:
        size = 2.0 ** -(depth.bit_length() // 4 + 6 * integers)
        scales, scaling = ["1", "1"], ""
        if not unscaled:
            scales = [scale_of(d, f"{name}_scale", own, size) for name, own in zip(names, along)]
            scaling = f", scales=({', '.join(scales)})"
        given += f"{activation_option(d)}, dtype={result!r}"
        call = f"dnn.{method}({', '.join(names)}{scaling}{given})"
        wide = ", ".join(f"widest({name}) * {scale}" for name, scale in zip(names, scales))
        case = d.case(call, "products", engines=engines, tunes=True)
        case = replace(case, meaning=f"dnn.{method}({wide}{given})")
    return replace(case, mode="uncompiled") if case.mode == "direct" and d.flag() else case


def copy(d):
    shape, source, result = d.shape(0, 5), d.pick(*ANY_DTYPE), d.pick(*ANY_DTYPE)
    d.data("x", shape, source, "extreme", "wide", *VALUES)
    layout = d.pick(None, "channels_last", "channels_first")
    return d.case(f"dnn.copy(x, {keywords(dtype=result, layout=layout)})", scales=result in FLOATS)


def activation(d):
    mode = d.pick(*MODES)
    takes_coef = ActivationDescriptor(mode).coef is not None
    given = f"{mode!r}, coef={d.pick(None, 0.5, 2) if takes_coef else None}"
    d.data("x", d.shape(), d.pick(*DTYPES), "wide", *VALUES)
    if d.flag():
        return d.case(f"dnn.activation(x, {given})")
    d.let("y", f"cpu.activation(x, {given})")
    d.like("dy", "x")
    return d.case(f"dnn.activation_backward(x, y, dy, {given})")


def softmax(d):
    shape = d.shape()
    given = f"{d.axes(len(shape))}, log={d.flag()}"
    d.data("x", shape, d.pick(*DTYPES), "wide", "masked", *VALUES)
    if d.flag():
        return d.case(f"dnn.softmax(x, {given})", "terms")
    d.let("y", f"cpu.softmax(x, {given})")
    d.like("dy", "x")
    return d.case(f"dnn.softmax_backward(y, dy, {given})", "terms")


def pointwise(d):
    op = d.pick(*SIGNATURES)
    arity, dtypes, gives = SIGNATURES[op]
    shape, dtype = d.shape(), d.pick(*(each for each in ANY_DTYPE if each in dtypes))
    operands, whole = [], d.between(op == "where", arity - 1)
    for place, name in enumerate("abc"[:arity]):
        own = shape if place == whole else d.broadcast(shape)
        if (op, place) == ("where", 0):
            operands.append(d.data(name, own, "bool", "normal"))
        elif place != whole and d.pick(False, False, True):
            operands.append(str(d.pick(*NUMBERS[: {"f": 9, "b": 0}.get(dtype[0], 3)] or [True])))
        elif (op, place, whole) == ("pow", 1, 0) and dtype in FLOATS and d.flag():
            operands.append(d.data(name, own, "int32", "integers"))
        else:
            operands.append(d.data(name, own, dtype, "wide", *VALUES))
    listed = ", ".join(operands)
    if gives == "smooth" and dtype in FLOATS and d.flag():
        d.data("dy", shape, dtype)
        return d.case(f"dnn.pointwise_backward({op!r}, [{listed}], dy)", "terms", scales=False)
    return d.case(f"dnn.pointwise({op!r}, {listed})", scales=gives != "bool" and dtype in FLOATS)


def reduction(d):
    op, shape = d.pick(*get_args(ReduceOp)), d.shape(elements=d.pick(2**17, 2**17, 2**21))
    takes_integers = op in ("sum", "prod", "min", "max", "argmin", "argmax")
    dtype = d.pick(*(ANY_DTYPE if takes_integers else DTYPES))
    # The order of a product decides whether it overflows on the way.
    values = {"prod": ["near 1"], "norm2": ["huge", "tiny", *VALUES]}.get(op, ["masked", *VALUES])
    d.data("x", shape, dtype, *values)
    given, floating = f"{op!r}, {d.pick(None, d.axes(len(shape)))}", op[:3] != "arg"
    floating &= dtype in FLOATS
    if floating and d.flag():
        d.let("y", f"cpu.reduce(x, {given})")
        d.like("dy", "y")
        return d.case(f"dnn.reduce_backward(x, y, dy, {given})", "terms")
    wider = d.pick(None, None, "float64", *["float32"] * (dtype in HALVES)) if floating else None
    call = f"dnn.reduce(x, {given}, {keywords(keepdims=d.flag(), dtype=wider)})"
    return d.case(call, "terms", scales=floating)


def pooling(d):
    rank = d.pick(2, 2, 1, 3)
    taps = d.pick((1, 5), (1, 5), [(64, 300), (6, 20), (3, 7)][rank - 1])
    window, dilation = d.each(rank, *taps), d.each(rank, 1, d.pick(1, 1, 2))
    size = [(t - 1) * gap + n for t, gap, n in zip(window, dilation, d.each(rank, 1, 40 // rank))]
    mode = d.pick("max", "avg", "min")
    padding = tuple(d.between(0, t // 2) for t in window)
    options = {"stride": d.pick(None, d.each(rank, 1, 3)), "padding": d.pick(padding, 0)}
    options |= {"dilation": dilation, "ceil_mode": d.flag(), "count_padding": d.flag()}
    given = f"{window}, {keywords(mode=mode, **options)}"
    if d.pick(*[False] * 5, True):
        given = f"{tuple(size)}, mode={mode!r}"
    d.data(
        "x",
        (*d.shape(2, 2, 64 if max(window) <= 5 else 16), *size),
        d.pick(*DTYPES),
        "masked",
        *VALUES,
    )
    if d.flag():
        indices = mode != "avg" and d.flag()
        return d.case(
            f"dnn.pool(x, {given}, return_indices={indices})", "terms", scales=not indices
        )
    d.let("y", f"cpu.pool(x, {given})")
    d.like("dy", "y")
    return d.case(f"dnn.pool_backward(x, y, dy, {given})", "terms")


def norm_case(d, kind, shape, dtype):
    d.data("x", shape, dtype, "offset", "constant", *VALUES)
    axes = sorted(d.pick((len(shape) - 1,), d.axes(len(shape))))
    own = shape[1:2] if kind in ("batch", "instance") else tuple(shape[axis] for axis in axes)
    held = d.pick(dtype, "float32")
    scale = d.data("scale", own, held, "normal") if kind == "batch" or d.flag() else None
    bias = d.data("bias", own, held, "normal") if kind == "batch" or d.flag() else None
    axis = f", axis={tuple(axes)}" * (kind in ("layer", "rms"))
    forward = f"{kind}_norm(x, {scale}{f', {bias}' * (kind != 'rms')}{axis}"
    forward = forward.replace("batch_norm", "batch_norm_training")
    engines = ("kernel", "graph", "classic")
    if d.flag():
        d.let("saved", f"cpu.{forward})[1]")
        d.like("dy", "x")
        call = f"dnn.{kind}_norm_backward(x, dy, {scale}, saved{axis})"
        return d.case(call, "terms", scales=False, engines=engines)
    if kind == "batch" and d.flag():
        forward += f", {d.data('mean', own, held, 'normal')}, {d.data('var', own, held, 'near 1')}"
        if d.flag():
            return d.case(f"dnn.{forward.replace('training', 'inference')})", "terms")
    return d.case(f"dnn.{forward})", "terms", scales=False, engines=engines)


def norm(d):
    kind = d.pick("layer", "batch", "rms", "instance")
    shape = d.shape({"batch": 2, "instance": 3}.get(kind, 1), 5)
    shape = (max(shape[0], 2), *shape[1:]) if kind == "batch" else shape
    return norm_case(d, kind, shape, d.pick(*DTYPES))


def group_norm(d):
    """From 2**18 elements, narrow groups with their channels last have their own steps."""
    groups, dtype = d.pick(2, 1, 3, 8, 32), d.pick(*DTYPES)
    channels, batch = groups * d.pick(4, 1, 2, 3, 10, 16, 70), d.between(1, 4)
    large = (d.pick(7, 8), 2**18 // (7 * batch * channels) + d.between(5, 8))
    spatial = d.pick(d.shape(0, 3, 50_000 // channels), large)
    d.data("x", (batch, channels, *spatial), dtype, "offset", "constant", *VALUES)
    held = d.pick(dtype, "float32")
    scale, bias = (
        d.data(name, (channels,), held, "normal") if d.flag() else None
        for name in ("scale", "bias")
    )
    call = f"group_norm(x, {groups}, {scale}, {bias})"
    if d.flag():
        d.let("saved", f"cpu.{call}[1]")
        d.like("dy", "x")
        call = f"group_norm_backward(x, dy, {groups}, {scale}, saved)"
    return d.case(f"dnn.{call}", "terms", scales=False, engines=())


def large_batch_norm(d):
    """From 2**23 elements, half types with their channels last go to cuDNN."""
    shape = d.pick((32, 64, 64, 64), (11, 256, 56, 56), (9, 36, 170, 160))
    return replace(norm_case(d, "batch", shape, d.pick(*HALVES)), views=("last",))


def lrn(d):
    given = f"{d.between(1, 18)}, {keywords(coef=d.pick(1e-4, 0.5), power=d.pick(0.75, 2.0))}"
    d.data("x", d.shape(2, 5, 30_000), d.pick(*DTYPES))
    if d.flag():
        return d.case(f"dnn.lrn(x, {given})", "terms")
    d.let("y", f"cpu.lrn(x, {given})")
    d.like("dy", "x")
    return d.case(f"dnn.lrn_backward(x, y, dy, {given})", "terms")


def random(d):
    shape, dtype, rate = d.shape(), d.pick(*DTYPES), d.pick(0.25, 0.5, 0.0, 1.0)
    which = d.pick(
        "dropout", "drop_block", "random_normal", "dropout_backward", "drop_block_backward"
    )
    if which.endswith("backward"):
        d.data("dy", shape, dtype)
        d.data("mask", shape, "bool", "normal")
        return d.case(f"dnn.{which}(dy, mask{f', {rate}' * ('dropout' in which)})", engines=())
    d.data("state", (2,), "uint64", "wide")
    if which == "random_normal":
        call = f"dnn.random_normal({shape}, {dtype!r}, state, mean={d.pick(0, 3.5)}, std=2)"
        return d.case(call, "terms", engines=())
    d.data("x", shape, dtype)
    block = f"{tuple(d.between(1, min(n, 4)) for n in shape[-2:])}, " * (which == "drop_block")
    return d.case(f"dnn.{which}(x, {rate}, {block}state)", scales=False, engines=())


def indexing(d):
    shape, dtype = d.shape(elements=20_000), d.pick(*ANY_DTYPE)
    axis, floating = d.between(0, len(shape) - 1), dtype in FLOATS
    which = d.pick("gather", "gather_elements", "concatenate", "one_hot", "full", "arange")
    if which == "arange":
        whole = dtype if dtype.startswith("int") else "int64"
        step, length = d.pick(0.1, -2.5) if floating else d.pick(1, -1), d.between(1, 100)
        start = d.between(-20, 20)
        call = f"{start}, {start + length * step}, {step}, dtype={dtype if floating else whole!r}"
        return d.case(f"dnn.arange({call})", scales=floating, engines=())
    if which == "full":
        value = d.pick(*NUMBERS) if floating else True
        scales = floating and abs(value) < 1000  # The others are rounded before they are scaled.
        return d.case(f"dnn.full({shape}, {value}, {dtype!r})", scales=scales, engines=())
    if which == "concatenate":
        count = d.between(1, d.pick(4, 12))
        shapes = [(*shape[:axis], n, *shape[axis + 1 :]) for n in d.each(count, 0, 9)]
        names = ", ".join(d.data(f"x{n}", each, dtype) for n, each in enumerate(shapes))
        return d.case(f"dnn.concatenate([{names}], {axis})", scales=floating, engines=())
    places = d.each(d.between(0, 2), 1, 6)
    if which == "gather_elements":
        places = tuple(d.between(1, 9 if a == axis else n) for a, n in enumerate(shape))
    elif which == "gather" and prod(shape) <= 100 * shape[axis] and d.flag():
        places = (d.between(500, 1500),)
    d.data("indices", places, d.pick("int64", "int32"), "indices", scale=shape[axis])
    if which == "one_hot":
        call = f"dnn.one_hot(indices, {shape[axis]}, dtype={dtype!r})"
        return d.case(call, scales=floating, engines=())
    if dtype == "bool" or d.flag():
        d.data("x", shape, dtype)
        return d.case(f"dnn.{which}(x, indices, {axis})", scales=floating, engines=())
    d.like("dy", f"cpu.{which}(data({shape}, {dtype!r}), indices, {axis})")
    call = f"dnn.{which}_backward(dy, indices, {shape}, {axis})"
    return d.case(call, "terms", scales=floating, engines=())


def scatter(d):
    shape, dtype = d.shape(elements=5000), d.pick(*ANY_DTYPE)
    axis, places = d.between(0, len(shape) - 1), d.each(d.between(0, 2), 1, d.pick(4, 20))
    d.data("x", (*shape[:axis], *places, *shape[axis + 1 :]), dtype, "wide", *VALUES)
    d.data("indices", places, d.pick("int64", "int32"), "indices", scale=shape[axis])
    d.data("whole", shape, dtype)
    case = d.case(f"dnn.scatter(x, indices, {axis}, out=whole)", scales=False, engines=())
    return replace(case, out=False)


def top_k(d):
    shape = d.shape()
    axis = d.between(0, len(shape) - 1)
    k = min(d.pick(1, 2, 5, 50, 300, 1024, 1025, 5000, shape[axis]), shape[axis])
    d.data("x", shape, d.pick(*ANY_DTYPE), "wide", "masked", *VALUES)
    return d.case(f"dnn.top_k(x, {k}, {axis})", scales=False, engines=())


def cumsum(d):
    shape, dtype = d.shape(elements=d.pick(2**17, 2**17, 2**19)), d.pick(*ANY_DTYPE)
    d.data("x", shape, dtype)
    call = f"dnn.cumsum(x, {d.between(0, len(shape) - 1)})"
    return d.case(call, "terms", scales=dtype in FLOATS, engines=())


def remap(d):
    which, shape = d.pick("pad", "resize", "tile"), d.shape(elements=4100)
    reach = 1
    if which != "tile" and d.flag():  # Each element then has a long run of readers.
        shape, reach = d.shape(1, 3, 16), 20
    if which == "pad":
        mode = d.pick("constant", "edge", "reflect", "symmetric", "wrap")
        pairs = [
            (d.between(-(n // 3), 4 * reach), d.between(-(n // 3), 9 * reach)) for n in shape[-2:]
        ]
        first, options = pairs, f"mode={mode!r}"
    elif which == "resize":
        mode = d.pick("nearest", "linear", "cubic")
        first = d.each(min(len(shape), 2), 1, 12 * reach)
        how = d.pick(*get_args(Coordinates)), d.pick(*get_args(Rounding))
        options = keywords(mode=mode, coordinates=how[0], rounding=how[1])
        if mode != "nearest":
            filtering = {"antialias": d.flag(), "exclude_outside": d.flag()}
            options += ", " + keywords(**filtering, cubic_coef=d.pick(-0.75, -0.5))
    else:
        mode, first, options = "wrap", d.each(len(shape), 1, 3), "alpha=1"
    blends = mode in ("linear", "cubic")
    dtype = d.pick(*(DTYPES if blends else ANY_DTYPE))
    call, floating = f"{which}(x, {first}, {options})".replace(", alpha=1", ""), dtype in FLOATS
    d.data("x", shape, dtype)
    if which == "tile" or dtype == "bool" or d.flag():
        return d.case(f"dnn.{call}", "terms" * blends, scales=floating, engines=())
    d.like("dy", f"cpu.{call}")
    call = f"dnn.{which}_backward(dy, {first if which == 'pad' else shape}, {options})"
    return d.case(call, "terms", scales=floating, engines=())


def grid(d):
    rank, batch, dtype = d.pick(2, 2, 3), d.between(1, 3), d.pick(*DTYPES)
    size, corners = d.each(rank, 1, 12), f"align_corners={d.pick(True, False)}"
    which = d.pick("grid_sample", "grid_sample_backward", "affine_grid", "affine_grid_backward")
    if which == "affine_grid":
        d.data("theta", (batch, rank, rank + 1), dtype, "normal", "offset")
        return d.case(f"dnn.affine_grid(theta, {size}, {corners})", "terms")
    if which == "affine_grid_backward":
        size = d.pick(size, (*size[:-1], d.between(100, 400)))
        d.data("dgrid", (batch, *size, rank), dtype)
        return d.case(f"dnn.affine_grid_backward(dgrid, {corners})", "terms")
    mode, padding = d.pick("linear", "nearest", "cubic"), d.pick("zeros", "border", "reflection")
    given = f"{keywords(mode=mode, padding=padding)}, {corners}"
    channels, held = d.pick(1, 3, 17), d.pick(dtype, "float32") if dtype in HALVES else dtype
    d.data("x", (batch, channels, *d.each(rank, 1, 20)), dtype)
    d.data("grid", (batch, *size, rank), held, "normal", "integers", "special", "offset")
    if which == "grid_sample":
        return d.case(f"dnn.grid_sample(x, grid, {given})", "terms")
    d.data("dy", (batch, channels, *size), dtype)
    return d.case(f"dnn.{which}(x, grid, dy, {given})", "terms", scales=False)


def ctc(d):
    steps, batch, classes = d.pick(1, 2, 7, 30, 100, 600), d.between(1, 4), d.pick(2, 5, 40)
    width = d.pick(1, 3, 12, 60)
    d.data("x", (steps, batch, classes), d.pick(*DTYPES), *VALUES, scale=d.pick(1, 8))
    d.let("labels", f"1 + abs(data({(batch, width)}, 'int32', 'wide') % {classes - 1})")
    d.let("lengths", f"np.array({d.each(batch, 0, steps) if d.flag() else (steps,) * batch})")
    d.let("label_lengths", f"np.array({d.each(batch, 0, width)})")
    if margin := d.pick(0, 0, 0, 12, 20, 50):
        d.let("x", f"spelling({', '.join(d.arrays.values())}, {margin})")
    call = f"dnn.ctc_loss(x, labels, lengths, label_lengths, gradient={d.pick(True, False)})"
    case = d.case(call, "terms", scales=False)
    # Labels on the host come with their lengths on the host.
    return replace(case, views=case.views[:1] if "host" in str(case.views) else case.views)


def recurrent(d):
    cell, dtype = d.pick("lstm", "gru", "tanh", "relu"), d.pick(*DTYPES)
    steps, inputs = d.between(1, 9), d.pick(1, 3, 8, 16, 40)
    # cuDNN has other kernels where the batch and the hidden size are multiples of 8.
    batch = d.pick(d.between(1, 9), d.between(1, 9), 8, 24)
    hidden = d.pick(1, 3, 8, 16, 40, 8 * d.between(3, 25), d.between(17, 200))
    layers, directions = d.between(1, 2), d.between(1, 2)
    options = keywords(layers=layers, bidirectional=directions == 2, bias=d.flag())
    d.let("rnn", f"RnnDescriptor({cell!r}, {inputs}, {hidden}, {options})")
    d.data("x", (steps, batch, inputs), dtype, "normal", "normal", "constant", "nan")
    d.data("w", "(rnn.weight_size,)", dtype, "normal", scale=2.0 ** -(hidden.bit_length() // 2 + 1))
    states = (layers * directions, batch, hidden)
    # cuDNN leaves out the products with a missing h0, as some engines do those with padding.
    h0 = d.data("h0", states, dtype, "normal") if d.flag() or "nan" in d.arrays["x"] else None
    c0 = d.data("c0", states, dtype, "normal") if cell == "lstm" and d.flag() else None
    given = f"x, w, rnn, {h0}, {c0}, lengths={d.pick(None, d.each(batch, 1, steps))}"
    # Rounding to fewer bits moves a ReLU's input across 0, and its gradient jumps there.
    if d.flag() or (cell == "relu" and dtype in HALVES):
        return d.case(f"dnn.rnn({given})", "steps", scales=False, engines=())
    d.data("dy", (steps, batch, directions * hidden), dtype, "normal")
    call = f"dnn.rnn_backward(dy, dnn.rnn_training({given})[3])"
    case = d.case(call, "steps", scales=False, engines=())
    return replace(case, settings=case.settings | {"tf32": False}) if cell == "relu" else case


def attention(d):
    dtype, batch = d.pick(*DTYPES, *HALVES), d.between(1, 3)
    key_heads, width = d.between(1, 3), d.width(8, 16, 64, 64, 128, 72, 5, 264)
    heads = key_heads * d.pick(1, 1, 2, 3)
    value_width = d.pick(width, width, width, *[d.width(8, 33, 256)] * 2)
    lengths = 1, 1, 2, 7, 33, 64, 100, 128, 192, 257, 520
    keys = d.pick(*lengths[1:])
    queries = d.pick(keys, keys, 1, *[d.pick(*lengths)] * 2)
    scores = batch, heads, queries, keys
    d.data("q", (*scores[:3], width), dtype, "normal", scale=d.pick(1, 1, 0, 3))
    d.data("k", (batch, key_heads, keys, width), dtype, "normal", "integers")
    d.data("v", (batch, key_heads, keys, value_width), dtype, "normal")
    sides = [d.pick(None, 0, 1, 30, 130) for _ in range(2)]
    given = "q, k, v, " + keywords(
        scale=d.pick(None, None, 0.1, -0.05),
        causal=d.pick(False, False, "top_left", "bottom_right"),
        window=d.pick(None, None, tuple(sides)),
    )
    if d.pick(False, False, True):
        given += ", mask=" + d.data("mask", d.broadcast(scores), "bool")
    if biased := d.pick(False, False, True):
        given += ", bias=" + d.data("bias", d.broadcast(scores), dtype, "normal", "masked")
    for name, most in (("q_lengths", queries), ("kv_lengths", keys)):
        if d.pick(False, False, True):
            values = d.each(batch, 0, most), d.pick("int32", "int64", "uint16")
            given += f", {name}=" + d.let(name, "np.array({}, {!r})".format(*values))
    if d.flag():
        case = d.case(f"dnn.attention({given})", "steps", engines=("classic", "graph"))
    else:
        d.data("dy", (*scores[:3], value_width), dtype, "normal")
        call = f"dnn.attention_backward(dy, dnn.attention_training({given}DROPOUT)[1], "
        case = d.case(
            f"{call}bias={biased and d.flag()})", "steps", scales=False, engines=("classic",)
        )
        # Only our own generator draws the reference's mask, and cuDNN fuses only half types.
        own = dtype not in HALVES or case.settings["engine"] == "classic"
        dropout = own and d.flag() and d.let("state", "np.array([5, 9], 'uint64')")
        case = replace(
            case, call=case.call.replace("DROPOUT", ", dropout=0.25, state=state" * bool(dropout))
        )
    return replace(case, mode="uncompiled") if case.mode == "direct" and d.flag() else case


SMALL = [convolution, bias_gradient, matmul, copy, activation, softmax, pointwise, reduction]
SMALL += [few_channels, filtering, complex_numbers, pooling, norm, lrn, random, indexing, remap]
SMALL += [grid, ctc, recurrent, group_norm, scatter, top_k, cumsum, attention]
SMALL += [quantization, quantized_product, result_dtype, far_reaching, size_one_axes]
LARGE = [large_convolution, large_grouped, large_one_tap, large_matmul, large_batch_norm]
LARGE += [large_tf32x3]
FAMILIES = {family.__name__: family for family in SMALL + LARGE}


@st.composite
def cases(draw, family):
    return FAMILIES[family](Drawing(draw))
