"""A valid call of every public method, to be spoiled.

Each entry takes a handle and gives a `partial`. After a space, its name may tell it from another
call of the same method. Labels and lengths are lists, since they stay on the host.
"""

from functools import partial

import numpy as np
from support import REFERENCE, normal

from pycudnn import (
    ActivationDescriptor,
    Candidate,
    ConvolutionDescriptor,
    Cudnn,
    DeviceBuffer,
    Event,
    FilterDescriptor,
    PoolingDescriptor,
    RnnDescriptor,
    SoftmaxDescriptor,
    Stream,
    TensorDescriptor,
)

X, DX = normal((2, 4, 6, 6)), normal((2, 4, 6, 6), seed=1)
W, DY, SMALL = normal((4, 4, 3, 3)), normal((2, 4, 4, 4)), normal((2, 4, 3, 3))
CHANNEL, ROW, MATRIX = normal((4,)), normal((6,)), normal((6, 4))
THETA, GRID = normal((2, 2, 3)), normal((2, 3, 3, 2))
INDICES, PLACES = np.array([1, 0, -1]), np.arange(SMALL.size).reshape(SMALL.shape) % 2
STATE, MASK = np.array([7, 0], np.uint64), DX > 0
CONV, POOL = ConvolutionDescriptor(), PoolingDescriptor((2, 2))
TANH, SOFTMAX = ActivationDescriptor("tanh"), SoftmaxDescriptor()
RNN = RnnDescriptor("lstm", 3, 4, layers=2)
STEPS, WEIGHTS, HIDDEN = normal((5, 2, 3)), normal((RNN.weight_size,)) / 4, normal((2, 2, 4))
SCORES = normal((5, 2, 4))


def of(method, *arguments, **options):
    return lambda dnn: partial(getattr(dnn, method), *arguments, **options)


def free(function, *arguments, **options):
    return lambda dnn: partial(function, *arguments, **options)


def of_buffer(method, *arguments, array=X, **options):
    return lambda dnn: partial(getattr(dnn.to_device(array), method), *arguments, **options)


def described(*arrays):
    return [each for array in arrays for each in (TensorDescriptor.like(array), array)]


def quantized(array):
    return REFERENCE.quantize(array, "int8")[0]


def norm_backward(name, scale):
    forward = "batch_norm_training" if name == "batch_norm" else name
    _, saved = getattr(REFERENCE, forward)(X, *[scale] * (1 if name == "rms_norm" else 2))
    return of(f"{name}_backward", X, DX, scale, saved)


def rnn_backward(dnn):
    *_, saved = dnn.rnn_training(STEPS, WEIGHTS, RNN, HIDDEN, HIDDEN)
    return partial(dnn.rnn_backward, SCORES, saved, HIDDEN, HIDDEN)


def attention_backward(dnn):
    y, saved = dnn.attention_training(X, X, DX, bias=ROW, dropout=0.5, state=STATE.copy())
    return partial(dnn.attention_backward, y, saved, bias=True)


def candidates(dnn):
    dnn.reduce(CHANNEL, "sum")  # It has nothing to time.
    return partial(dnn.candidates, dnn.last_plan)


def from_pointer(dnn):
    # There is room on both sides for the strides to go wrong in.
    owner = dnn.to_device(np.arange(4096, dtype=np.float32))[2048:]
    return partial(DeviceBuffer.from_pointer, owner.ptr, (2, 3), "f4", strides=(24, 8), owner=owner)


def graph(dnn):
    x = dnn.to_device(X)
    with dnn.capture() as recorded:
        dnn.activation(x, "tanh")
    return recorded


def event(dnn):
    return Event(dnn.device, timing=True).record()


def seconds_since(dnn):
    start = event(dnn)
    return partial(event(dnn).seconds_since, start)


POOLED, SQUASHED = REFERENCE.Forward(POOL, X), REFERENCE.Forward(TANH, X)
SOFT, SUMS = REFERENCE.softmax(X, 1), REFERENCE.reduce(X, "norm2", (2, 3))
QX, SCALE = quantized(X), np.full((2, 1, 1, 1), 0.125, np.float32)
FILTER = FilterDescriptor.like(W), W

OPERATIONS = {
    "Forward": of("Forward", X, W, CONV),
    "Forward long": of("Forward", *described(X), *FILTER, CONV, *described(DY)),
    "Forward layer": of("Forward", POOL, *described(X, SMALL)),
    "Backward": of("Backward", TANH, SQUASHED, DX, X),
    "Backward long": of("Backward", SOFTMAX, *described(SOFT, DX, X)),
    "BackwardData": of("BackwardData", W, DY, X.shape, conv=CONV),
    "BackwardData long": of("BackwardData", *FILTER, *described(DY), CONV, *described(DX)),
    "BackwardFilter": of("BackwardFilter", X, DY, W.shape),
    "BackwardFilter long": of("BackwardFilter", *described(X, DY), CONV, *FILTER),
    "BackwardBias": of("BackwardBias", *described(DY, CHANNEL)),
    "activation": of("activation", X, "elu", coef=0.5),
    "activation_backward": of("activation_backward", X, SQUASHED, DX, "tanh"),
    "affine_grid": of("affine_grid", THETA, (3, 3)),
    "affine_grid_backward": of("affine_grid_backward", GRID),
    "batch_norm_backward": norm_backward("batch_norm", CHANNEL),
    "batch_norm_inference": of("batch_norm_inference", X, *[CHANNEL] * 3, CHANNEL**2 + 1),
    "batch_norm_training": of("batch_norm_training", X, CHANNEL, CHANNEL, +CHANNEL, CHANNEL**2 + 1),
    "concatenate": of("concatenate", [X, DX], 1),
    "conv": of("conv", X, W, CHANNEL, stride=(1, 1), padding=((0, 0), (0, 0)), residual=DY),
    "conv plain": of("conv", MATRIX, SMALL[0, 0], padding="same"),
    "conv_backward_bias": of("conv_backward_bias", DY),
    "conv_backward_data": of("conv_backward_data", W, DY, X.shape),
    "conv_backward_filter": of("conv_backward_filter", X, DY, W.shape),
    "conv_transpose": of("conv_transpose", DY, W, CHANNEL, stride=2),
    "copy": of("copy", X),
    "arange": of("arange", 1, 9, 2, dtype="float32"),
    "attention": of("attention", X, X, DX, window=(2, 1), mask=MASK, q_lengths=[6, 3], scale=0.5),
    "attention_backward": attention_backward,
    "attention_training": of("attention_training", X, X, DX, bias=ROW, dropout=0.5, state=STATE),
    "ctc_loss": of("ctc_loss", SCORES, [[1, 2], [3, 3]], [5, 4], [2, 1]),
    "cumsum": of("cumsum", X, 2),
    "drop_block": of("drop_block", X, 0.25, (2, 2), STATE),
    "drop_block_backward": of("drop_block_backward", DX, MASK),
    "dropout": of("dropout", X, 0.25, STATE),
    "dropout_backward": of("dropout_backward", DX, MASK, 0.25),
    "dropout_state": of("dropout_state", 7),
    "full": of("full", (2, 3), 2, "float32"),
    "gather": of("gather", X, INDICES, 1),
    "gather_backward": of("gather_backward", X[:, :3], INDICES, X.shape, 1),
    "gather_elements": of("gather_elements", X, PLACES, 2),
    "gather_elements_backward": of("gather_elements_backward", SMALL, PLACES, X.shape, 2),
    "grid_sample": of("grid_sample", X, GRID),
    "grid_sample_backward": of("grid_sample_backward", X, GRID, SMALL),
    "group_norm": of("group_norm", X, 2, CHANNEL, CHANNEL),
    "group_norm_backward": of(
        "group_norm_backward", X, DX, 2, CHANNEL, REFERENCE.group_norm(X, 2)[1]
    ),
    "instance_norm": of("instance_norm", X, CHANNEL, CHANNEL),
    "instance_norm_backward": norm_backward("instance_norm", CHANNEL),
    "layer_norm": of("layer_norm", X, ROW, ROW),
    "layer_norm_backward": norm_backward("layer_norm", ROW),
    "lrn": of("lrn", X, 3),
    "lrn_backward": of("lrn_backward", X, REFERENCE.lrn(X, 3), DX, 3),
    "matmul": of("matmul", X, MATRIX, CHANNEL),
    "matmul residual": of("matmul", X, MATRIX, residual=CHANNEL, dtype="float32"),
    "one_hot": of("one_hot", INDICES, 3),
    "pad": of("pad", X, ((1, 2), 1), mode="reflect"),
    "pad_backward": of("pad_backward", DX, ((1, 2), 1)),
    "pointwise": of("pointwise", "add", X, ROW),
    "pointwise where": of("pointwise", "where", MASK, X, 2),
    "pointwise_backward": of("pointwise_backward", "multiply", (X, ROW), DX),
    "pool": of("pool", X, (2, 2), mode="avg", padding="same"),
    "pool indices": of("pool", X, 2, return_indices=True),
    "pool_backward": of("pool_backward", X, POOLED, SMALL, (2, 2)),
    "matmul scaled": of("matmul", QX, quantized(MATRIX), CHANNEL, scales=(0.5, CHANNEL)),
    "conv scaled": of("conv", QX, quantized(W), scales=(SCALE, 2.0), dtype="float16"),
    "quantize": of("quantize", X, "int8", scale=SCALE),
    "dequantize": of("dequantize", QX, SCALE, "float16"),
    "random_normal": of("random_normal", (2, 3), "float32", STATE),
    "reduce": of("reduce", X, "sum", (2, 3)),
    "reduce_backward": of("reduce_backward", X, SUMS, normal(SUMS.shape), "norm2", (2, 3)),
    "resize": of("resize", X, (3, 9), mode="linear"),
    "resize crop": of("resize", X, scale=2, coordinates="tf_crop_and_resize", region=[(0, 0.5)]),
    "resize cubic": of("resize", X, (3, 9), mode="cubic", antialias=True, cubic_coef=-0.5),
    "resize_backward": of("resize_backward", SMALL, X.shape),
    "resize_backward cubic": of(
        "resize_backward", SMALL, X.shape, mode="cubic", exclude_outside=True
    ),
    "rms_norm": of("rms_norm", X, ROW),
    "rms_norm_backward": norm_backward("rms_norm", ROW),
    "rnn": of("rnn", STEPS, WEIGHTS, RNN, HIDDEN, HIDDEN, lengths=[5, 3]),
    "rnn_backward": rnn_backward,
    "rnn_dropout_state": of("rnn_dropout_state", 7),
    "rnn_training": of("rnn_training", STEPS, WEIGHTS, RNN, HIDDEN, HIDDEN, lengths=[5, 3]),
    "rnn_weights": of("rnn_weights", RNN, RNN.views(WEIGHTS)),
    "scatter": of("scatter", X[:, :3], INDICES, 1, out=DX),
    "softmax": of("softmax", X, 1),
    "softmax_backward": of("softmax_backward", SOFT, DX, 1),
    "tile": of("tile", X, (2, 1)),
    "to_device": of("to_device", X),
    "top_k": of("top_k", X, 2),
    "zeros": of("zeros", (2, 3), "float32"),
}

CALLS = {f"Cudnn.{name}": entry for name, entry in OPERATIONS.items()} | {
    "Cudnn": lambda dnn: partial(Cudnn, dnn.device),
    "Cudnn.candidates": candidates,
    "Cudnn.capture": of("capture"),
    "Cudnn.clear": of("clear"),
    "Cudnn.close": lambda dnn: partial(Cudnn(dnn.device).close),
    "Cudnn.empty": of("empty", (2, 3), "float32"),
    "Cudnn.fuse": of("fuse", abs),
    "Cudnn.pin": of("pin", Candidate("graph", "any", 0, False, (), 1.0, "of another problem")),
    "Cudnn.pinned_empty": of("pinned_empty", (2, 3), "float32"),
    "Cudnn.set_stream": lambda dnn: partial(dnn.set_stream, Stream(dnn.device)),
    "Cudnn.synchronize": of("synchronize"),
    "Cudnn.usage": of("usage"),
    "DeviceBuffer.__dlpack__": lambda dnn: partial(
        (x := dnn.to_device(X)).__dlpack__, max_version=(1, 0), dl_device=x.__dlpack_device__()
    ),
    "DeviceBuffer.__getitem__": of_buffer("__getitem__", (1, slice(1, 3), ..., None)),
    "DeviceBuffer.broadcast_to": of_buffer("broadcast_to", (2, 3, 4), array=CHANNEL),
    "DeviceBuffer.close": of_buffer("close"),
    "DeviceBuffer.copy_from": of_buffer("copy_from", DX),
    "DeviceBuffer.from_pointer": from_pointer,
    "DeviceBuffer.item": of_buffer("item", array=ROW[:1]),
    "DeviceBuffer.reshape": of_buffer("reshape", (8, -1, 6)),
    "DeviceBuffer.to_host": of_buffer("to_host"),
    "DeviceBuffer.transpose": of_buffer("transpose", 0, 2, 3, 1),
    "DeviceBuffer.view": of_buffer("view", "complex64"),
    "Event": lambda dnn: partial(Event, dnn.device),
    "Event.close": lambda dnn: partial(event(dnn).close),
    "Event.query": lambda dnn: partial(event(dnn).query),
    "Event.record": lambda dnn: partial(event(dnn).record, Stream(dnn.device)),
    "Event.seconds_since": seconds_since,
    "Event.synchronize": lambda dnn: partial(event(dnn).synchronize),
    "Graph.close": lambda dnn: partial(graph(dnn).close),
    "Graph.launch": lambda dnn: partial(graph(dnn).launch),
    "Stream": lambda dnn: partial(Stream, dnn.device),
    "Stream.close": lambda dnn: partial(Stream(dnn.device).close),
    "Stream.query": lambda dnn: partial(Stream(dnn.device).query),
    "Stream.synchronize": lambda dnn: partial(Stream(dnn.device).synchronize),
    "Stream.wait": lambda dnn: partial(Stream(dnn.device).wait, event(dnn)),
    "ActivationDescriptor": free(ActivationDescriptor, "elu", coef=0.5),
    "ConvolutionDescriptor": free(ConvolutionDescriptor, stride=(1, 2), padding=((0, 1), 1)),
    "ConvolutionDescriptor.output": free(CONV.output, TensorDescriptor.like(X), FILTER[0]),
    "FilterDescriptor": free(FilterDescriptor, W.shape, "float32"),
    "FilterDescriptor.like": free(FilterDescriptor.like, W),
    "PoolingDescriptor": free(PoolingDescriptor, (2, 2), padding=(1, 1)),
    "PoolingDescriptor.output": free(POOL.output, TensorDescriptor.like(X)),
    "RnnDescriptor": free(RnnDescriptor, "gru", 3, 4),
    "RnnDescriptor.gate": free(RNN.gate, WEIGHTS, "forget"),
    "RnnDescriptor.views": free(RNN.views, WEIGHTS),
    "SoftmaxDescriptor": free(SoftmaxDescriptor),
    "TensorDescriptor": free(TensorDescriptor, (2, 3), "float32", element_strides=(4, 1)),
    "TensorDescriptor.like": free(TensorDescriptor.like, X),
}
