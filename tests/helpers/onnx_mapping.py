"""ONNX's operators as calls of the public API.

A translation takes a handle, the node's inputs and its attributes. It works out options from
attributes and shapes, and leaves every value to the library. An attribute that it does not name
is a TypeError, so none can be ignored by accident. `outputs` is how many results the node has.
"""

from functools import partial, reduce
from math import prod

import numpy as np
from onnx_attention import attention
from onnx_indexing import INDEXING
from onnx_precision import PRECISION, cast, centred
from support import onnx_padding

# Pointwise operations

POINTWISE = {
    **{
        name: name.lower()
        for name in (
            *("Abs", "Acos", "Acosh", "Add", "Asin", "Asinh", "Atan", "Atanh", "Ceil", "Cos"),
            *("Cosh", "Equal", "Erf", "Exp", "Floor", "Greater", "IsNaN", "Less", "Log"),
            *("Reciprocal", "Round", "Sign", "Sin", "Sinh", "Sqrt", "Tan", "Where"),
        )
    },
    **{name: f"logical_{name.lower()}" for name in ("And", "Not", "Or", "Xor")},
    **{f"Bitwise{name}": f"bitwise_{name.lower()}" for name in ("And", "Or", "Xor")},
    "BitwiseNot": "invert",
    "GreaterOrEqual": "greater_equal",
    "LessOrEqual": "less_equal",
    "Mul": "multiply",
    "Neg": "negative",
    "Sub": "subtract",
}


def pointwise(op, dnn, *operands):
    return dnn.pointwise(op, *operands)


def variadic(op, dnn, first, *rest):
    return reduce(partial(dnn.pointwise, op), rest, first) if rest else dnn.copy(first)


def bit_shift(dnn, a, b, *, direction):
    return dnn.pointwise(f"{direction.lower()}_shift", a, b)


def clip(dnn, x, low=None, high=None):
    if low is None and high is None:
        return dnn.copy(x)
    if low is None or high is None:
        return dnn.pointwise(*(("maximum", x, low) if high is None else ("minimum", x, high)))
    return dnn.pointwise("clip", x, low, high)


def divide(dnn, a, b):
    return dnn.pointwise("trunc_divide" if a.dtype.kind in "iu" else "divide", a, b)


def mod(dnn, a, b, *, fmod=0):
    return dnn.pointwise("fmod" if fmod else "mod", a, b)


def power(dnn, a, b):
    if a.dtype.kind in "iu" and b.dtype.kind == "f":
        return dnn.copy(dnn.pointwise("pow", dnn.copy(a, dtype=b.dtype), b), dtype=a.dtype)
    return dnn.pointwise("pow", a, b)


# Activations and softmax


def gelu(dnn, x, *, approximate="none"):
    return dnn.activation(x, {"none": "gelu", "tanh": "gelu_tanh"}[approximate])


def hard_sigmoid(dnn, x, *, alpha=0.2, beta=0.5):
    moved = x if beta == 0.5 else dnn.pointwise("add", x, (beta - 0.5) / alpha)
    return dnn.activation(moved, "hard_sigmoid", coef=alpha)


def selu(dnn, x, *, alpha=1.6732632, gamma=1.050701):
    return dnn.activation(x, "elu", coef=alpha, alpha=gamma)


ACTIVATIONS = {
    "Elu": lambda dnn, x, alpha=1.0: dnn.activation(x, "elu", coef=alpha),
    "Gelu": gelu,
    "HardSigmoid": hard_sigmoid,
    "HardSwish": lambda dnn, x: dnn.activation(x, "hard_swish"),
    "LeakyRelu": lambda dnn, x, alpha=0.01: dnn.activation(x, "leaky_relu", coef=alpha),
    "LogSoftmax": lambda dnn, x, axis=-1: dnn.softmax(x, axis, log=True),
    "Mish": lambda dnn, x: dnn.activation(x, "mish"),
    "Relu": lambda dnn, x: dnn.activation(x, "relu"),
    "Selu": selu,
    "Sigmoid": lambda dnn, x: dnn.activation(x, "sigmoid"),
    "Softmax": lambda dnn, x, axis=-1: dnn.softmax(x, axis),
    "Softplus": lambda dnn, x: dnn.activation(x, "softplus"),
    "Swish": lambda dnn, x, alpha=1.0: dnn.activation(x, "swish", coef=alpha),
    "Tanh": lambda dnn, x: dnn.activation(x, "tanh"),
}

# Reductions

REDUCTIONS = {"L1": "norm1", "L2": "norm2", "SumSquare": "sum_squares"} | {
    name: name.lower() for name in ("Max", "Mean", "Min", "Prod", "Sum")
}


def reduction(op, dnn, x, axes=(), *, keepdims=1, noop_with_empty_axes=0):
    axis = list(axes) if len(axes) or noop_with_empty_axes else None
    return dnn.reduce(x, op, axis, keepdims=bool(keepdims))


def arg_reduction(op, dnn, x, *, axis=0, keepdims=1, select_last_index=0):
    if not select_last_index:
        return dnn.reduce(x, op, axis, keepdims=bool(keepdims))
    backwards = dnn.to_device(x)[(slice(None),) * (axis % x.ndim) + (slice(None, None, -1),)]
    from_end = dnn.reduce(backwards, op, axis, keepdims=bool(keepdims))
    return dnn.pointwise("subtract", x.shape[axis] - 1, from_end)


def cumsum(dnn, x, axis, *, exclusive=0, reverse=0):
    axis = int(axis) % x.ndim
    along = (slice(None),) * axis + (slice(None, None, -1 if reverse else 1),)
    sums = dnn.cumsum(dnn.to_device(x)[along], axis)
    if exclusive:
        sums = dnn.pad(sums, [(1, -1)] + [0] * (x.ndim - 1 - axis))
    return dnn.copy(sums[along], dtype=x.dtype)  # ONNX does not widen integers, and NumPy does.


def top_k(dnn, x, k, *, axis=-1, largest=1, sorted=1):
    if largest:
        return dnn.top_k(x, k.item(), axis)
    turned = dnn.pointwise("invert" if x.dtype.kind in "iu" else "negative", x)
    _, indices = dnn.top_k(turned, k.item(), axis)
    return dnn.gather_elements(x, indices, axis), indices


# Pooling and convolution


def window_options(x, taps, *, strides=None, dilations=None, pads=None, auto_pad="NOTSET"):
    stride, dilation = strides or [1] * len(taps), dilations or [1] * len(taps)
    reach = [(n - 1) * gap + 1 for n, gap in zip(taps, dilation)]
    given = {"auto_pad": auto_pad} | ({"pads": pads} if pads else {})
    padding = onnx_padding(given, x.shape[2:], reach, stride)
    return {"stride": stride, "dilation": dilation, "padding": padding}


def average_pool(dnn, x, *, kernel_shape, ceil_mode=0, count_include_pad=0, **window):
    options = window_options(x, kernel_shape, **window)
    options |= {"ceil_mode": bool(ceil_mode), "count_padding": bool(count_include_pad)}
    return dnn.pool(x, kernel_shape, mode="avg", **options)


def max_pool(dnn, x, *, outputs, kernel_shape, ceil_mode=0, storage_order=0, **window):
    options = window_options(x, kernel_shape, **window)
    pool = partial(dnn.pool, ceil_mode=bool(ceil_mode), return_indices=outputs > 1)
    if x.dtype.kind in "iu":  # ONNX pools only bytes, which float16 holds exactly.
        return dnn.copy(pool(dnn.copy(x, dtype="float16"), kernel_shape, **options), dtype=x.dtype)
    if not storage_order:
        return pool(x, kernel_shape, **options)
    axes = (0, 1, *reversed(range(2, x.ndim)))
    options = {name: value[::-1] for name, value in options.items()}
    results = pool(dnn.to_device(x).transpose(axes), kernel_shape[::-1], **options)
    return [result.transpose(axes) for result in results]


def conv(dnn, x, w, bias=None, *, group=1, kernel_shape=None, **window):
    return dnn.conv(x, w, bias, groups=group, **window_options(x, w.shape[2:], **window))


def conv_integer(dnn, x, w, x_zero=0, w_zero=0, **options):
    per_output = np.reshape(w_zero, (-1, *[1] * (w.ndim - 1)))
    x, w = centred(dnn, x, x_zero, "int32"), centred(dnn, w, per_output, "int32")
    return conv(dnn, x, w, **options)


def conv_transpose(
    dnn, x, w, bias=None, *, group=1, kernel_shape=None, output_padding=0, output_shape=(), **window
):
    options = window_options(x, w.shape[2:], **window)
    if output_shape:
        axes = zip(output_shape, x.shape[2:], w.shape[2:], options["stride"], options["dilation"])
        output_padding = [m - (n - 1) * step - (k - 1) * gap - 1 for m, n, k, step, gap in axes]
    return dnn.conv_transpose(x, w, bias, groups=group, output_padding=output_padding, **options)


# Norms, products and dropout


def batch_norm(dnn, x, scale, bias, mean, var, *, epsilon=1e-5, momentum=0.9, training_mode=0):
    if not training_mode:
        return dnn.batch_norm_inference(x, scale, bias, mean, var, eps=epsilon)
    y, saved = dnn.batch_norm_training(x, scale, bias, eps=epsilon)
    # ONNX's running variance takes the biased variance, and ours the unbiased.
    biased = dnn.pointwise("subtract", dnn.pointwise("pow", saved.inverse_deviation, -2), epsilon)
    return y, *(
        dnn.copy(batch.reshape(-1), out=dnn.copy(running), alpha=1 - momentum, beta=momentum)
        for batch, running in ((saved.mean, mean), (biased, var))
    )


def group_norm(dnn, x, scale, bias, *, num_groups, epsilon=1e-5):
    return dnn.group_norm(x, num_groups, scale, bias, eps=epsilon)[0]


def instance_norm(dnn, x, scale, bias, *, epsilon=1e-5):
    return dnn.instance_norm(x, scale, bias, eps=epsilon)[0]


def layer_norm(dnn, x, scale, bias=None, *, axis=-1, epsilon=1e-5):
    y, saved = dnn.layer_norm(x, scale, bias, axis=[*range(x.ndim)][axis:], eps=epsilon)
    return y, saved.mean, saved.inverse_deviation


def rms_norm(dnn, x, scale, *, axis=-1, epsilon=1e-5):
    return dnn.rms_norm(x, scale, axis=[*range(x.ndim)][axis:], eps=epsilon)[0]


def lrn(dnn, x, *, size, alpha=1e-4, beta=0.75, bias=1.0):
    return dnn.lrn(x, size, coef=alpha, power=beta, offset=bias)


def gemm(dnn, a, b, c=None, *, alpha=1.0, beta=1.0, transA=0, transB=0):
    a, b = (m.swapaxes(-1, -2) if swap else m for m, swap in ((a, transA), (b, transB)))
    return dnn.matmul(a, b, c if c is None or beta == 1 else dnn.copy(c, alpha=beta), alpha=alpha)


def dropout(dnn, x, rate=0.5, training=False, *, seed=0, ratio=None):
    return dnn.dropout(x, rate if training else 0.0, dnn.dropout_state(seed))


# Casts and views


def numpy_type(number):
    from onnx.helper import tensor_dtype_to_np_dtype

    return tensor_dtype_to_np_dtype(number)


def reshape(dnn, x, shape, *, allowzero=0):
    return dnn.to_device(x).reshape(
        [n if n or allowzero else x.shape[a] for a, n in enumerate(shape)]
    )


def flatten(dnn, x, *, axis=1):
    return dnn.to_device(x).reshape(prod(x.shape[:axis]), prod(x.shape[axis:]))


def squeeze(dnn, x, axes):
    return dnn.to_device(x)[tuple(0 if a in axes % x.ndim else np.s_[:] for a in range(x.ndim))]


def unsqueeze(dnn, x, axes):
    rank = x.ndim + len(axes)
    return dnn.to_device(x)[tuple(None if a in axes % rank else np.s_[:] for a in range(rank))]


def slice_of(dnn, x, starts, ends, axes=None, steps=None):
    index = [slice(None)] * x.ndim
    for place, axis in enumerate(range(len(starts)) if axes is None else axes):
        index[axis] = slice(starts[place], ends[place], None if steps is None else steps[place])
    return dnn.to_device(x)[tuple(index)]


def split(dnn, x, sizes=None, *, outputs, axis=0, num_outputs=None):
    ends = np.cumsum([-(-x.shape[axis] // outputs)] * outputs if sizes is None else sizes)
    return [slice_of(dnn, x, [start], [end], [axis]) for start, end in zip([0, *ends], ends)]


def depth_to_space(dnn, x, *, blocksize, mode="DCR"):
    (n, _, h, w), b = x.shape, blocksize
    parts, axes = {"DCR": ((b, b, -1), (3, 4, 1, 5, 2)), "CRD": ((-1, b, b), (1, 4, 2, 5, 3))}[mode]
    moved = dnn.to_device(x).reshape(n, *parts, h, w).transpose(0, *axes)
    return dnn.copy(moved, layout="channels_first").reshape(n, -1, h * b, w * b)


VIEWS = {
    "Cast": lambda dnn, x, to, saturate=1: cast(dnn, x, numpy_type(to), saturate),
    "CastLike": lambda dnn, x, like, saturate=1: cast(dnn, x, like.dtype, saturate),
    "DepthToSpace": depth_to_space,
    "Expand": lambda dnn, x, shape: dnn.to_device(x).broadcast_to(
        np.broadcast_shapes(x.shape, tuple(shape))
    ),
    "Flatten": flatten,
    "Identity": lambda dnn, x: dnn.copy(x),
    "Reshape": reshape,
    "Shape": lambda dnn, x, start=0, end=None: np.int64(dnn.to_device(x).shape[start:end]),
    "Size": lambda dnn, x: np.int64(dnn.to_device(x).size),
    "Slice": slice_of,
    "Split": split,
    "Squeeze": squeeze,
    "Transpose": lambda dnn, x, perm=None: dnn.copy(
        dnn.to_device(x).transpose(perm), layout="channels_first"
    ),
    "Unsqueeze": unsqueeze,
}

MAPPING = {
    **{name: partial(pointwise, op) for name, op in POINTWISE.items()},
    **{f"Reduce{name}": partial(reduction, op) for name, op in REDUCTIONS.items()},
    **ACTIVATIONS,
    **VIEWS,
    **INDEXING,
    **PRECISION,
    "ArgMax": partial(arg_reduction, "argmax"),
    "ArgMin": partial(arg_reduction, "argmin"),
    "Attention": attention,
    "AveragePool": average_pool,
    "BatchNormalization": batch_norm,
    "BitShift": bit_shift,
    "Clip": clip,
    "Conv": conv,
    "ConvInteger": conv_integer,
    "ConvTranspose": conv_transpose,
    "CumSum": cumsum,
    "Div": divide,
    "Dropout": dropout,
    "Gemm": gemm,
    "GlobalAveragePool": lambda dnn, x: dnn.pool(x, x.shape[2:], mode="avg"),
    "GlobalMaxPool": lambda dnn, x: dnn.pool(x, x.shape[2:]),
    "GroupNormalization": group_norm,
    "InstanceNormalization": instance_norm,
    "LayerNormalization": layer_norm,
    "LRN": lrn,
    "MatMul": lambda dnn, a, b: dnn.matmul(a, b),
    "Max": partial(variadic, "maximum"),
    "MaxPool": max_pool,
    "Min": partial(variadic, "minimum"),
    "Mod": mod,
    "Pow": power,
    "RMSNormalization": rms_norm,
    "Sum": partial(variadic, "add"),
    "TopK": top_k,
}
