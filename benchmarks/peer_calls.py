"""Each operation beside PyTorch's calls that give the same, built from plain arguments."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from math import prod
from typing import Any, NamedTuple

import torch
from measure import Work
from torch.nn import functional

from pycudnn import Cudnn, RnnDescriptor

DEVICE = "cuda"
PAD_MODES = {"constant": "constant", "edge": "replicate", "reflect": "reflect", "wrap": "circular"}
REDUCTIONS = {
    "sum": torch.sum,
    "mean": torch.mean,
    "max": torch.amax,
    "norm2": lambda x, axes: torch.linalg.vector_norm(x, 2, axes),
    "argmax": lambda x, axes: x.argmax(*axes),
}
ACTIVATIONS = {"gelu_tanh": partial(functional.gelu, approximate="tanh")}
"""Those that `torch.nn.functional` does not have under our name."""
POINTWISE = {
    "add": torch.add,
    "subtract": torch.sub,
    "divide": torch.div,
    "pow": torch.pow,
    "maximum": torch.maximum,
    "arctan2": torch.atan2,
    "less": torch.lt,
    "where": torch.where,
    "exp": torch.exp,
    "log": torch.log,
    "rsqrt": torch.rsqrt,
    "tanh": torch.tanh,
    "erf": torch.erf,
    "sin": torch.sin,
}
UNARY = ("exp", "log", "rsqrt", "tanh", "erf", "sin")
Shape = tuple[int, ...]


class Pair(NamedTuple):
    """Each call gives a result or several. The fastest of `theirs` counts.

    Attributes:
        captured: false where PyTorch waits for the host, so that no graph can hold its call.
        tolerance: if not that of the dtype.
        expected: gives the answer from our result, where that is random.
    """

    ours: Callable[[Cudnn], Any]
    theirs: Sequence[Work]
    captured: bool = True
    tolerance: float | None = None
    expected: Callable[[Any], Any] | None = None


def random(shape: Sequence[int], dtype: str = "float32", last: bool = False) -> torch.Tensor:
    drawn = torch.complex64 if dtype.startswith("complex") else torch.float32
    tensor = torch.randn(tuple(shape), dtype=drawn, device=DEVICE).to(getattr(torch, dtype))
    last = last and tensor.ndim > 2
    return tensor.movedim(1, -1).contiguous().movedim(-1, 1) if last else tensor


def gradients(function: Callable[..., torch.Tensor], dy: torch.Tensor, *inputs) -> Work:
    """PyTorch's backward pass alone. It runs on the stream that is current now."""
    leaves = [each.detach().requires_grad_() for each in inputs]
    y = function(*leaves)
    return lambda: torch.autograd.grad(y, leaves, dy, retain_graph=True)


def either(backward: bool, functions, inputs, forward, gradient, **more) -> Pair:
    """`forward` takes the handle, and `gradient` the handle, y and dy."""
    if not backward:
        return Pair(forward, [lambda f=f: f(*inputs) for f in functions], **more)
    y = functions[0](*inputs)
    dy = torch.randn_like(y)
    theirs = [gradients(function, dy, *inputs) for function in functions]
    return Pair(lambda dnn: gradient(dnn, y, dy), theirs, **more)


def conv(which: str, x_shape: Shape, w_shape: Shape, dtype: str, last: bool, **options) -> Pair:
    x, w = random(x_shape, dtype, last), random(w_shape, dtype, last) / prod(w_shape[1:]) ** 0.5
    rank = len(x_shape) - 2
    convolve = getattr(functional, f"conv{rank}d")
    dy = torch.randn_like(convolve(x, w, **options))
    if which == "forward":
        return Pair(lambda dnn: dnn.conv(x, w, **options), [lambda: convolve(x, w, **options)])
    if which == "transpose":
        transpose = getattr(functional, f"conv_transpose{rank}d")
        return Pair(
            lambda dnn: dnn.conv_transpose(dy, w, **options), [lambda: transpose(dy, w, **options)]
        )
    if which == "bias":
        return Pair(
            lambda dnn: dnn.conv_backward_bias(dy), [lambda: dy.sum((0, *range(2, dy.ndim)))]
        )
    if which == "data":
        theirs = gradients(lambda leaf: convolve(leaf, w, **options), dy, x)
        return Pair(lambda dnn: dnn.conv_backward_data(w, dy, x_shape, **options), [theirs])
    if which == "filter of NaN":
        x.fill_(torch.nan)
    theirs = gradients(lambda leaf: convolve(x, leaf, **options), dy, w)
    return Pair(lambda dnn: dnn.conv_backward_filter(x, dy, w_shape, **options), [theirs])


def filtering(
    which: str, x_shape: Shape, w_shape: Shape, dtype: str, last: bool, boundary: str, groups: int
) -> Pair:
    """A convolution that keeps the size. `dtype` is that of x, and may be complex or an integer."""
    convolve, padding = (
        getattr(functional, f"conv{len(x_shape) - 2}d"),
        [n // 2 for n in w_shape[2:]],
    )
    if "int" in dtype:
        x, w = (
            (random(x_shape, last=last).abs() * 20).to(getattr(torch, dtype)),
            random(w_shape, last=last),
        )
    else:
        x, w = random(x_shape, dtype, last), random(w_shape, dtype, last)
    w /= prod(w_shape[1:]) ** 0.5

    def theirs(x: torch.Tensor, w: torch.Tensor) -> torch.Tensor:
        if boundary == "zeros":
            return convolve(x.to(w.dtype), w, padding=padding, groups=groups)
        sides = [n for n in padding[::-1] for _ in range(2)]
        return convolve(functional.pad(x.to(w.dtype), sides, PAD_MODES[boundary]), w, groups=groups)

    options = {"padding": padding, "boundary": boundary, "groups": groups}
    if which == "forward":
        return Pair(lambda dnn: dnn.conv(x, w, **options), [lambda: theirs(x, w)])
    dy = torch.randn_like(theirs(x, w))
    if which == "data":
        peer = gradients(lambda leaf: theirs(leaf, w), dy, x)
        return Pair(lambda dnn: dnn.conv_backward_data(w, dy, x_shape, **options), [peer])
    # PyTorch's forward pass has padded and widened x already, and ours does that again.
    peer = gradients(lambda leaf: theirs(x, leaf), dy, w)
    return Pair(lambda dnn: dnn.conv_backward_filter(x, dy, w_shape, **options), [peer])


def image_gradient(side: int, taps: int) -> Pair:
    """PyTorch's best way to the data gradient of one channel is to filter with the flipped w."""
    dy, w, half = random((1, 1, side, side)), random((1, 1, taps, taps)), taps // 2
    return Pair(
        lambda dnn: dnn.conv_backward_data(w, dy, (1, 1, side, side), padding=half),
        [lambda: functional.conv2d(dy, w.flip(2, 3), padding=half)],
    )


def matmul(a_shape: Shape, b_shape: Shape, dtype: str) -> Pair:
    a, b = random(a_shape, dtype), random(b_shape, dtype) / b_shape[-2] ** 0.5
    return Pair(lambda dnn: dnn.matmul(a, b), [lambda: a @ b])


def linear(rows: int, inputs: int, outputs: int, dtype: str, ending: str) -> Pair:
    """A layer with a bias that ends in a "residual" or in "gelu_tanh", or a "float32" product."""
    a, w = random((rows, inputs), dtype), random((outputs, inputs), dtype) / inputs**0.5
    bias, skip = random((outputs,), dtype), random((rows, outputs), dtype)
    if ending == "residual":
        return Pair(
            lambda dnn: dnn.matmul(a, w.T, bias, residual=skip),
            [lambda: functional.linear(a, w, bias).add_(skip)],
        )
    if ending == "gelu_tanh":
        return Pair(
            lambda dnn: dnn.matmul(a, w.T, bias, activation=ending),
            [
                lambda: ACTIVATIONS[ending](functional.linear(a, w, bias)),
                lambda: torch._addmm_activation(bias, a, w.T, use_gelu=True),
            ],
        )
    return Pair(
        lambda dnn: dnn.matmul(a, w.T, dtype="float32"),
        [lambda: torch.mm(a, w.T, out_dtype=torch.float32)],
    )


def pool(
    backward: bool, shape: Shape, dtype: str, last: bool, mode: str, window: Shape, **options
) -> Pair:
    x, rank = random(shape, dtype, last), len(window)
    theirs = options | {"count_include_pad": False} if mode == "avg" else options
    functions = [lambda x: getattr(functional, f"{mode}_pool{rank}d")(x, window, **theirs)]

    def reduced(x: torch.Tensor) -> torch.Tensor:
        if window == shape[2:] and mode == "avg":
            return x.mean(tuple(range(2, x.ndim)), keepdim=True)
        if window == shape[2:]:
            return x.flatten(2).max(2).values.reshape(*shape[:2], *[1] * rank)
        for axis, (taps, step) in enumerate(zip(window, options.get("stride", window))):
            x = x.unfold(2 + axis, taps, step)
        return (torch.mean if mode == "avg" else torch.amax)(x, tuple(range(-rank, 0)))

    if not any(options.get("padding", ())) and (window == shape[2:] or not backward):
        # PyTorch's own pooling gives a huge window to one thread, and would only waste the time.
        functions = [reduced, *functions * (prod(window) < 4096)]
    if backward and last and mode == "avg" and any(options.get("padding", ())):
        # PyTorch 2.11's channels-last gradient is wrong with padding.
        functions = [lambda x, pooled=functions[0]: pooled(x.contiguous())]
    options = options | {"mode": mode}
    return either(
        backward,
        functions,
        [x],
        lambda dnn: dnn.pool(x, window, **options),
        lambda dnn, y, dy: dnn.pool_backward(x, y, dy, window, **options),
    )


def resize(backward: bool, shape: Shape, last: bool, mode: str, size: Shape) -> Pair:
    x, options = random(shape, last=last), {"mode": mode, "rounding": "round_prefer_ceil"}
    name = ["linear", "bilinear", "trilinear"][len(size) - 1]
    name = name if mode == "linear" else "nearest-exact"
    if backward and set(shape[2:]) == {1}:
        dy, axes = random((*shape[:2], *size), last=last), tuple(range(2, len(shape)))
        return Pair(
            lambda dnn: dnn.resize_backward(dy, shape, **options),
            [lambda: dy.sum(axes, keepdim=True)],
        )
    return either(
        backward,
        [lambda x: functional.interpolate(x, size, mode=name)],
        [x],
        lambda dnn: dnn.resize(x, size, **options),
        lambda dnn, y, dy: dnn.resize_backward(dy, shape, **options),
    )


def pad(backward: bool, shape: Shape, last: bool, mode: str, padding: Shape) -> Pair:
    x, sides = random(shape, last=last), [n for n in padding[::-1] for _ in range(2)]
    return either(
        backward,
        [lambda x: functional.pad(x, sides, PAD_MODES[mode])],
        [x],
        lambda dnn: dnn.pad(x, padding, mode=mode),
        lambda dnn, y, dy: dnn.pad_backward(dy, padding, mode=mode),
    )


def rows_gradient(shape: Shape, mode: str, transposed: bool) -> Pair:
    """The gradient of one row that was padded to many."""
    dy = random(shape[::-1]).T if transposed else random(shape)
    return Pair(
        lambda dnn: dnn.pad_backward(dy, [(0, shape[0] - 1), 0], mode=mode),
        [lambda: dy.sum(0, keepdim=True)],
    )


def tile(shape: Shape, dtype: str, repeats: Shape) -> Pair:
    x = random(shape, dtype)
    return Pair(lambda dnn: dnn.tile(x, repeats), [lambda: x.repeat(repeats)])


def concatenate(count: int, shape: Shape, dtype: str, last: bool, axis: int) -> Pair:
    arrays = [random(shape, dtype, last) for _ in range(count)]
    # A replay asks each borrowed tensor for its stream, and so many would leave the GPU waiting.
    own = cache(lambda dnn: [dnn.copy(each) for each in arrays])
    return Pair(lambda dnn: dnn.concatenate(own(dnn), axis), [lambda: torch.cat(arrays, axis)])


def gather(backward: bool, shape: Shape, axis: int, count: int, elements: bool) -> Pair:
    x, name = random(shape), "gather_elements" if elements else "gather"
    places = (*shape[:axis], count, *shape[axis + 1 :]) if elements else (count,)
    indices = torch.randint(shape[axis], places, device=DEVICE)
    return either(
        backward,
        [lambda x: x.gather(axis, indices) if elements else x.index_select(axis, indices)],
        [x],
        lambda dnn: getattr(dnn, name)(x, indices, axis),
        lambda dnn, y, dy: getattr(dnn, f"{name}_backward")(dy, indices, shape, axis),
    )


def scatter(shape: Shape, dtype: str, axis: int, count: int) -> Pair:
    """No index repeats, since PyTorch then leaves the winner open. Each side has its own out."""
    x, ours = random((*shape[:axis], count, *shape[axis + 1 :]), dtype), random(shape, dtype)
    indices, theirs = torch.randperm(shape[axis], device=DEVICE)[:count], ours.clone()
    return Pair(
        lambda dnn: dnn.scatter(x, indices, axis, out=ours),
        [lambda: theirs.index_copy_(axis, indices, x)],
    )


def top_k(shape: Shape, dtype: str, k: int, axis: int) -> Pair:
    """PyTorch orders ties as it likes, so only the values are compared."""
    x = random(shape, dtype)
    theirs = [lambda: x.topk(k, axis).values]
    if k == 1:
        theirs.append(lambda: x.max(axis, keepdim=True).values)
    if 2 * k > shape[axis]:
        theirs.append(lambda: x.sort(axis, descending=True).values.narrow(axis, 0, k))
    return Pair(lambda dnn: dnn.top_k(x, k, axis)[0], theirs)


def cumsum(shape: Shape, dtype: str, last: bool, axis: int) -> Pair:
    """The answer is summed in float64, since PyTorch keeps a half sum in its own type."""
    x = random(shape, dtype, last)
    return Pair(
        lambda dnn: dnn.cumsum(x, axis),
        [lambda: x.cumsum(axis)],
        expected=lambda got: x.double().cumsum(axis).to(x.dtype),
    )


def one_hot(count: int, depth: int) -> Pair:
    indices = torch.randint(depth, (count,), device=DEVICE)
    return Pair(
        lambda dnn: dnn.one_hot(indices, depth),
        [lambda: torch.zeros(count, depth, device=DEVICE).scatter_(1, indices[:, None], 1.0)],
    )


def full(shape: Shape, dtype: str) -> Pair:
    return Pair(
        lambda dnn: dnn.full(shape, 3, dtype),
        [lambda: torch.full(shape, 3, dtype=getattr(torch, dtype), device=DEVICE)],
    )


def copy(shape: Shape, dtype: str, axes: Shape) -> Pair:
    x = random(shape, dtype).permute(axes)
    return Pair(
        lambda dnn: dnn.copy(x, layout="channels_first"),
        [lambda: x.clone(memory_format=torch.contiguous_format)],
    )


def affine_grid(backward: bool, batch: int, size: Shape) -> Pair:
    theta = random((batch, len(size), len(size) + 1))
    return either(
        backward,
        [lambda theta: functional.affine_grid(theta, [batch, 1, *size], align_corners=False)],
        [theta],
        lambda dnn: dnn.affine_grid(theta, size),
        lambda dnn, y, dy: dnn.affine_grid_backward(dy),
    )


def grid_sample(backward: bool, shape: Shape, last: bool, size: Shape) -> Pair:
    x, grid = random(shape, last=last), random((shape[0], *size, len(size))) / 2
    return either(
        backward,
        [lambda x, grid: functional.grid_sample(x, grid, align_corners=False)],
        [x, grid],
        lambda dnn: dnn.grid_sample(x, grid),
        lambda dnn, y, dy: dnn.grid_sample_backward(x, grid, dy),
        tolerance=2e-2,  # The slope jumps at each pixel, and rounding decides a point's side.
    )


def reduce(backward: bool, shape: Shape, dtype: str, last: bool, op: str, axes: Shape) -> Pair:
    x, axis = random(shape, dtype, last), axes[0] if op == "argmax" else axes
    pair = either(
        backward and op != "argmax",
        [lambda x: REDUCTIONS[op](x, axes)],
        [x],
        lambda dnn: dnn.reduce(x, op, axis),
        lambda dnn, y, dy: dnn.reduce_backward(x, y, dy, op, axis),
    )
    if not backward or op != "sum":
        return pair
    # PyTorch's gradient of a sum is a view, which has yet to be written.
    return pair._replace(theirs=[lambda: pair.theirs[0]()[0].clone()])


def softmax(backward: bool, shape: Shape, last: bool, axis: int, log: bool) -> Pair:
    x = random(shape, last=last)
    return either(
        backward,
        [lambda x: x.log_softmax(axis) if log else x.softmax(axis)],
        [x],
        lambda dnn: dnn.softmax(x, axis, log=log),
        lambda dnn, y, dy: dnn.softmax_backward(y, dy, axis, log=log),
    )


def activation(backward: bool, shape: Shape, dtype: str, last: bool, mode: str) -> Pair:
    x = random(shape, dtype, last)
    return either(
        backward,
        [ACTIVATIONS.get(mode) or getattr(functional, mode)],
        [x],
        lambda dnn: dnn.activation(x, mode),
        lambda dnn, y, dy: dnn.activation_backward(x, y, dy, mode),
    )


def multiply(backward: bool, a_shape: Shape, b_shape: Shape, dtype: str, last: bool) -> Pair:
    a, b = random(a_shape, dtype, last), random(b_shape, dtype)
    return either(
        backward,
        [torch.mul],
        [a, b],
        lambda dnn: dnn.pointwise("multiply", a, b),
        lambda dnn, y, dy: dnn.pointwise_backward("multiply", (a, b), dy),
    )


def pointwise(
    backward: bool, op: str, a_shape: Shape, b_shape: Shape, dtype: str, last: bool
) -> Pair:
    """The operands are positive, which is within every domain. A unary operation takes only a."""
    a, b = random(a_shape, dtype, last).abs() + 0.5, random(b_shape, dtype).abs() + 0.5
    inputs, condition = [a] if op in UNARY else [a, b], [a > 1] if op == "where" else []
    pair = either(
        backward and op != "less",
        [partial(POINTWISE[op], *condition)],
        inputs,
        lambda dnn: dnn.pointwise(op, *condition, *inputs),
        lambda dnn, y, dy: dnn.pointwise_backward(op, [*condition, *inputs], dy)[len(condition) :],
    )
    if not backward or op not in ("add", "subtract"):
        return pair
    # For an operand that is added and not broadcast, PyTorch gives dy itself, and writes nothing.
    passed_on = [True, op == "add" and a_shape == b_shape]
    return pair._replace(
        theirs=[lambda: [g.clone() if same else g for g, same in zip(pair.theirs[0](), passed_on)]]
    )


def group_norm(backward: bool, shape: Shape, dtype: str, last: bool, groups: int) -> Pair:
    """dy lies as x does, though PyTorch's own result always has its channels first."""
    x, dy, scale, bias = (random(each, dtype, last) for each in [shape] * 2 + [shape[1:2]] * 2)
    if not backward:
        return Pair(
            lambda dnn: dnn.group_norm(x, groups, scale, bias)[0],
            [lambda: functional.group_norm(x, groups, scale, bias)],
        )
    saved = cache(lambda dnn: dnn.group_norm(x, groups, scale, bias)[1])
    return Pair(
        lambda dnn: dnn.group_norm_backward(x, dy, groups, scale, saved(dnn)),
        [gradients(lambda x, *both: functional.group_norm(x, groups, *both), dy, x, scale, bias)],
    )


def norm(backward: bool, shape: Shape, last: bool, kind: str) -> Pair:
    x, width = random(shape, last=last), shape[-1 if kind in ("layer", "rms") else 1]
    inputs = [x, random((width,)), random((width,))][: 2 if kind == "rms" else 3]
    if kind == "inference":
        mean, var = random((width,)), random((width,)).abs() + 1
        return Pair(
            lambda dnn: dnn.batch_norm_inference(*inputs, mean, var),
            [lambda: functional.batch_norm(x, mean, var, *inputs[1:])],
        )
    theirs = {
        "batch": lambda x, *both: functional.batch_norm(x, None, None, *both, training=True),
        "instance": lambda x, *both: functional.instance_norm(x, None, None, *both),
        "layer": lambda x, *both: functional.layer_norm(x, (width,), *both),
        "rms": lambda x, scale: functional.rms_norm(x, (width,), scale, 1e-5),
    }
    saved = []

    def forward(dnn: Cudnn) -> Any:
        return getattr(dnn, f"{kind}_norm" + "_training" * (kind == "batch"))(*inputs)

    def gradient(dnn: Cudnn, y: torch.Tensor, dy: torch.Tensor) -> Any:
        if not saved:
            saved.append(forward(dnn)[1])
        return getattr(dnn, f"{kind}_norm_backward")(x, dy, inputs[1], *saved)

    return either(backward, [theirs[kind]], inputs, lambda dnn: forward(dnn)[0], gradient)


def lrn(backward: bool, shape: Shape, last: bool, size: int) -> Pair:
    x = random(shape, last=last)
    return either(
        backward,
        [lambda x: functional.local_response_norm(x, size, 0.5)],
        [x],
        lambda dnn: dnn.lrn(x, size, coef=0.5),
        lambda dnn, y, dy: dnn.lrn_backward(x, y, dy, size, coef=0.5),
    )


def dropout(backward: bool, shape: Shape, last: bool, block: int) -> Pair:
    """With a block of 0 it is plain dropout. torchvision drops blocks by pooling a mask."""
    x, states = random(shape, last=last), []

    def kept() -> torch.Tensor:
        corners = x.new_empty((*shape[:2], *(n - block + 1 for n in shape[2:])))
        corners = functional.pad(corners.bernoulli_(0.1 / block**2), [block - 1] * 4)
        return 1 - functional.max_pool2d(corners, block, 1)

    def masked(mask: torch.Tensor) -> torch.Tensor:
        return x * mask / (mask.mean(dtype=x.dtype) if block else 0.9)

    def forward(dnn: Cudnn) -> Any:
        if not states:
            states.append(dnn.dropout_state(1))
        return dnn.drop_block(x, 0.1, block, *states) if block else dnn.dropout(x, 0.1, *states)

    if backward:
        mask = torch.rand_like(x) > 0.1
        if block:
            return Pair(lambda dnn: dnn.drop_block_backward(x, mask), [lambda: masked(mask)])
        return Pair(
            lambda dnn: dnn.dropout_backward(x, mask, 0.1),
            [lambda: torch.ops.aten.native_dropout_backward(x, mask, 1 / 0.9)],
        )
    return Pair(
        forward,
        [lambda: masked(kept()) if block else torch.native_dropout(x, 0.1, True)],
        expected=lambda got: masked(torch.from_dlpack(got[1])),
    )


def random_normal(shape: Shape) -> Pair:
    states = []

    def ours(dnn: Cudnn) -> Any:
        if not states:
            states.append(dnn.dropout_state(1))
        return dnn.random_normal(shape, "float32", *states)

    def standardised(got: Any) -> torch.Tensor:
        drawn = torch.from_dlpack(got)
        return (drawn - drawn.mean()) / drawn.std()

    return Pair(ours, [lambda: torch.randn(shape, device=DEVICE)], True, 2e-2, standardised)


def ctc(steps: int, batch: int, classes: int, length: int) -> Pair:
    x, labels = random((steps, batch, classes)), torch.randint(1, classes, (batch, length))
    leaf, labels = x.clone().requires_grad_(), labels.to(DEVICE)

    def theirs() -> tuple[torch.Tensor, ...]:
        lengths = [steps] * batch, [length] * batch
        loss = functional.ctc_loss(leaf.log_softmax(2), labels, *lengths, reduction="none")
        return loss, *torch.autograd.grad(loss.sum(), leaf)

    return Pair(lambda dnn: dnn.ctc_loss(x, labels), [theirs], captured=False, tolerance=1e-2)


def rnn(backward: bool, cell: str, steps: int, batch: int, inputs: int, width: int) -> Pair:
    """The gradient is timed with its forward pass."""
    model = getattr(torch.nn, cell.upper())(inputs, width, device=DEVICE)
    x, dy, weights = random((steps, batch, inputs)), random((steps, batch, width)), []
    leaf, descriptor = x.clone().requires_grad_(), RnnDescriptor(cell, inputs, width)

    def ours(dnn: Cudnn) -> Any:
        if not weights:
            weights.append(dnn.rnn_weights(descriptor, model.state_dict()))
        if not backward:
            return dnn.rnn(x, *weights, descriptor)[0]
        return dnn.rnn_backward(dy, dnn.rnn_training(x, *weights, descriptor)[3])[0]

    def theirs() -> torch.Tensor:
        with torch.set_grad_enabled(backward):
            y = model(leaf)[0]
        return torch.autograd.grad(y, [leaf, *model.parameters()], dy)[0] if backward else y

    return Pair(ours, [theirs], captured=False)
