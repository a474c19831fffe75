"""The calls that `python -m pycudnn check` makes, with an entry for each folder of ops/, and
one for `fuse`.

An entry yields the result of each call, or a tuple of its results, before it makes the next.
Each new kernel costs a compile in each dtype, so keep it short.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from pycudnn.handle import Cudnn
from pycudnn.ops.rnn.problem import RnnDescriptor


class Inputs:
    """Makes arrays on the device, with the same values in every dtype."""

    def __init__(self, dnn: Cudnn, dtype: Any) -> None:
        self._dnn, self._random, self.dtype = dnn, np.random.default_rng(0), dtype

    def __call__(self, *shape: int, most: float = 2, channels_last: bool = False) -> Any:
        """`most` is a power of two. The values have seven bits, so that bfloat16 holds them."""
        values = (self._random.integers(-127, 128, shape) * (most / 128)).astype(np.float32)
        x = self._dnn.to_device(values, layout="channels_last" if channels_last else None)
        return x if self.dtype == "float32" else self._dnn.copy(x, dtype=self.dtype)


Results = Iterator[Any]
Calls = Callable[[Cudnn, Inputs], Results]

FAMILIES: dict[str, Calls] = {}
IMAGE = (2, 16, 12, 12)


def family(calls: Calls) -> Calls:
    FAMILIES[calls.__name__] = calls
    return calls


@family
def convolution(dnn: Cudnn, new: Inputs) -> Results:
    """A plain layer, a 3-D one, and a depthwise one, which a kernel of ours runs."""
    for size, last, groups in ((14, 14), False, 1), ((6, 6, 6), True, 1), ((14, 14), True, 32):
        x, dy = (new(2, 32, *size, channels_last=last) for _ in range(2))
        w = new(32, 32 // groups, *[3] * len(size), channels_last=last)
        yield dnn.conv(x, w, padding=1, groups=groups)
        yield dnn.conv_backward_data(w, dy, x.shape, padding=1, groups=groups)
        yield dnn.conv_backward_filter(x, dy, w.shape, padding=1, groups=groups)
    w = new(32, 32, 3, 3, channels_last=True)
    yield dnn.conv(x, w, new(32), padding=1, residual=dy, activation="relu")


@family
def matmul(dnn: Cudnn, new: Inputs) -> Results:
    yield dnn.matmul(new(3, 40, 64), new(3, 64, 24))
    yield dnn.matmul(new(48, 64), new(64, 32), new(32), activation="relu")


@family
def attention(dnn: Cudnn, new: Inputs) -> Results:
    q, k, v = new(2, 4, 96, 64), new(2, 2, 96, 64), new(2, 2, 96, 64)
    y, saved = dnn.attention_training(q, k, v, causal=True)
    yield y
    yield dnn.attention_backward(new(*q.shape), saved)
    yield dnn.attention(new(2, 4, 1, 64), k, v)


@family
def rnn(dnn: Cudnn, new: Inputs) -> Results:
    lstm = RnnDescriptor("lstm", 16, 32)
    y, *_, saved = dnn.rnn_training(new(5, 3, 16), new(lstm.weight_size, most=0.25), lstm)
    yield y
    yield dnn.rnn_backward(new(*y.shape), saved)[:2]


@family
def norm(dnn: Cudnn, new: Inputs) -> Results:
    x, scale = new(*IMAGE), new(16)
    y, saved = dnn.batch_norm_training(x, scale, new(16))
    yield y
    yield dnn.batch_norm_backward(x, new(*IMAGE), scale, saved)
    yield dnn.layer_norm(new(8, 256), new(256), new(256))[0]


@family
def pooling(dnn: Cudnn, new: Inputs) -> Results:
    yield (y := dnn.pool(x := new(*IMAGE), 2))
    yield dnn.pool_backward(x, y, new(*y.shape), 2)


@family
def activation(dnn: Cudnn, new: Inputs) -> Results:
    yield (y := dnn.activation(x := new(*IMAGE), "gelu"))
    yield dnn.activation_backward(x, y, new(*IMAGE), "gelu")


@family
def softmax(dnn: Cudnn, new: Inputs) -> Results:
    yield (y := dnn.softmax(new(8, 200)))
    yield dnn.softmax_backward(y, new(8, 200))


@family
def reduction(dnn: Cudnn, new: Inputs) -> Results:
    yield dnn.reduce(new(*IMAGE), "sum", (0, 2, 3))


@family
def pointwise(dnn: Cudnn, new: Inputs) -> Results:
    yield dnn.pointwise("multiply", new(*IMAGE), new(12))


@family
def copy(dnn: Cudnn, new: Inputs) -> Results:
    yield dnn.copy(new(*IMAGE), layout="channels_last")


@family
def fill(dnn: Cudnn, new: Inputs) -> Results:
    yield dnn.full(IMAGE, 1.5, new.dtype)
    yield dnn.arange(-20, 80, dtype=new.dtype)


@family
def lrn(dnn: Cudnn, new: Inputs) -> Results:
    yield dnn.lrn(new(*IMAGE), 5, coef=1.0)


@family
def dropout(dnn: Cudnn, new: Inputs) -> Results:
    yield dnn.dropout(new(*IMAGE), 0.25, dnn.dropout_state(7))


@family
def ctc(dnn: Cudnn, new: Inputs) -> Results:
    yield dnn.ctc_loss(new(12, 2, 5), [[1, 2, 2], [3, 4, 1]], [12, 9], [3, 2])


@family
def grid(dnn: Cudnn, new: Inputs) -> Results:
    yield dnn.grid_sample(new(*IMAGE), new(2, 5, 7, 2, most=1))


@family
def remap(dnn: Cudnn, new: Inputs) -> Results:
    yield dnn.resize(new(*IMAGE), (17, 9), mode="linear")
    yield dnn.resize(new(*IMAGE), (17, 5), mode="cubic", antialias=True)


@family
def gather(dnn: Cudnn, new: Inputs) -> Results:
    yield dnn.gather(new(50, 32), [7, 0, 49, 7], 0)


@family
def cumsum(dnn: Cudnn, new: Inputs) -> Results:
    yield dnn.cumsum(new(8, 200), 1)


@family
def top_k(dnn: Cudnn, new: Inputs) -> Results:
    yield dnn.top_k(new(8, 200), 5)


@family
def quantization(dnn: Cudnn, new: Inputs) -> Results:
    """The cpu holds the 8-bit floats only with a package that may not be there."""
    x, scale = dnn.quantize(new(2, 32, 8, 8, channels_last=True), "int8", scale=1 / 64)
    w, _ = dnn.quantize(new(32, 32, 3, 3, channels_last=True), "int8", scale=1 / 64)
    yield dnn.dequantize(x, scale, new.dtype)
    yield dnn.conv(x, w, scales=(scale, scale), dtype=new.dtype)
    rows = x.transpose(0, 2, 3, 1).reshape(-1, 32)
    yield dnn.matmul(rows, rows.T)


@family
def fusion(dnn: Cudnn, new: Inputs) -> Results:
    @dnn.fuse
    def block(x: Any, w: Any, gain: Any, rate: float) -> tuple[Any, Any]:
        y = dnn.activation(dnn.conv(x, w, padding=1) * gain + x, "swish")
        return y, x * rate - x**2

    x, w = new(*IMAGE, channels_last=True), new(16, 16, 3, 3, channels_last=True)
    yield block(x, w, new(16, 1, 1), 0.5)
