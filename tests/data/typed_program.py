"""A user's program for test_types.py. `right` is also run, and each line of `wrong` is an error."""

from typing import Any, assert_type

import numpy as np
from numpy.typing import NDArray

import pycudnn
from pycudnn import AttentionSaved, Cudnn, DeviceBuffer, RnnSaved, Saved, TensorDescriptor

Host = NDArray[Any]
Floats = NDArray[np.float32]


class Foreign:
    """Another library's array."""

    def __init__(self, array: Host) -> None:
        self.array = array

    def __dlpack__(self, **options: Any) -> object:
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return 1, 0


def right(dnn: Cudnn, a: Floats, b: DeviceBuffer, f: Foreign, unknown: Any) -> None:
    """Each is (1, 1, 4, 4), of float32."""
    assert_type(dnn.softmax(a), Host)
    assert_type(dnn.softmax(b), DeviceBuffer)
    assert_type(dnn.softmax(f), Any)
    assert_type(dnn.softmax(unknown), Any)
    assert_type(dnn.softmax([[1.0, 2.0]]), Host)
    assert_type(dnn.softmax(((1.0, 2.0), (3, 4))), Host)
    assert_type(dnn.softmax(dnn.softmax(b)), DeviceBuffer)
    assert_type(dnn.softmax(dnn.softmax(a)), Host)
    assert_type(dnn.softmax(b, out=None), DeviceBuffer)
    assert_type(dnn.softmax(a, out=b), DeviceBuffer)
    assert_type(dnn.softmax(b, out=a), Floats)
    assert_type(dnn.softmax(b, out=f), Foreign)
    assert_type(dnn.conv(a, b, padding="same", algorithm="fft", dtype=np.float32), Host)
    assert_type(dnn.conv_backward_data(a, b[..., :1, :1], a.shape), DeviceBuffer)
    assert_type(dnn.copy(b, dtype=a.dtype).to_host(), Host)
    assert_type(b.to_host(a), Floats)
    assert_type(dnn.full(3, 1.0, "float32"), DeviceBuffer)
    assert_type(dnn.full(a.shape, 1.0, "float32", out=a), Floats)
    assert_type(dnn.random_normal(3, float, dnn.dropout_state(0)), DeviceBuffer)
    assert_type(dnn.scatter(b, [0], out=a), Floats)

    assert_type(dnn.pointwise("add", 2, b), DeviceBuffer)
    assert_type(dnn.pointwise("add", a, a), Host)
    assert_type(dnn.pointwise("add", a, b), Any)
    assert_type(dnn.pointwise("add", [1.0], b), Any)
    assert_type(dnn.concatenate([b, b]), DeviceBuffer)
    assert_type(dnn.concatenate((a, a), out=dnn.empty((2, 1, 4, 4), "float32")), DeviceBuffer)

    assert_type(dnn.layer_norm(b), tuple[DeviceBuffer, Saved[DeviceBuffer]])
    assert_type(dnn.layer_norm(a, out=(b, None)), tuple[DeviceBuffer, Saved[DeviceBuffer]])
    assert_type(dnn.rms_norm(a)[1].inverse_deviation, Host)
    kept: Saved = dnn.layer_norm(b)[1]
    assert_type(dnn.layer_norm(b, out=(None, kept))[0], Any)
    assert_type(dnn.layer_norm(a, out=(None, dnn.layer_norm(b)[1]))[0], DeviceBuffer)
    assert_type(dnn.top_k(a, 1), tuple[Host, Host])
    assert_type(dnn.top_k(a, 4, out=(b, None)), tuple[DeviceBuffer, DeviceBuffer])
    assert_type(dnn.top_k(a, 4, out=(b, np.empty(a.shape, np.int64))), tuple[Any, Any])
    dx, dscale, _ = dnn.layer_norm_backward(b, a, a[0, 0, 0], dnn.layer_norm(b)[1])
    assert_type(dx, DeviceBuffer)
    dscale.to_host()
    assert_type(dnn.top_k(f, 1), tuple[Any, Any])
    assert_type(dnn.attention_training(b, a, a), tuple[DeviceBuffer, AttentionSaved[DeviceBuffer]])
    assert_type(dnn.attention_training(a, a, a)[1].y, Host)
    assert_type(dnn.pool(a, 2), Host)
    assert_type(dnn.pool(b, 2, return_indices=True), tuple[DeviceBuffer, DeviceBuffer])
    assert_type(dnn.pool(b, 2, return_indices=a.ndim > 2), Any)
    gru = pycudnn.RnnDescriptor("gru", 4, 2)
    y, _, _, saved = dnn.rnn_training(b[0], dnn.zeros(gru.weight_size, "float32"), gru)
    assert_type(y, DeviceBuffer)
    assert_type(saved, RnnSaved[DeviceBuffer])
    assert_type(saved.y, DeviceBuffer)

    softmax, desc = pycudnn.SoftmaxDescriptor(), TensorDescriptor(a.shape, "float32")
    assert_type(dnn.Forward(a, b), Host)
    assert_type(dnn.Forward(b, a, pycudnn.ConvolutionDescriptor()), DeviceBuffer)
    assert_type(dnn.Forward(softmax, b), DeviceBuffer)
    assert_type(dnn.Forward(softmax, desc, a, desc, b), DeviceBuffer)
    assert_type(dnn.Backward(softmax, a, b), DeviceBuffer)

    @dnn.fuse
    def descend(w: Any, dw: Any, rate: float) -> None:
        w -= rate * dw

    descend(b, a, rate=0.5)


def wrong(dnn: Cudnn, a: Floats, b: DeviceBuffer) -> None:
    dnn.softmax("x")
    dnn.softmax(None)
    dnn.softmax({"x": a})
    dnn.softmax(dnn)
    dnn.softmax(a, out=[0.0])
    dnn.softmax(a, axis="last")
    dnn.softmax(a, dim=1)
    dnn.softmax(a).to_host()
    dnn.softmax(b).sum()
    dnn.softmax(a, out=b).sum()
    dnn.softmax(b) + dnn.softmax(b)
    dnn.activation(dnn.layer_norm(a), "relu")
    dnn.activation(a, "ReLU")
    dnn.conv(a, "w")
    dnn.conv(a, a, mode="same")
    dnn.conv(a, a, padding="reflect")
    dnn.conv(a, a, algorithm="algo_0")
    dnn.conv(a, a, activation="softmax")
    dnn.conv_backward_data(a, a, a.shape, algorithm="algo_3")
    dnn.copy(a, dtype="fp16")
    dnn.copy(a, layout="NHWC")
    dnn.pointwise("add", a, "1")
    dnn.pointwise("mul", a, a)
    dnn.concatenate(["a", "b"])
    dnn.reduce(a, "average")
    dnn.pool(a, 2, mode="mean")
    dnn.pool(b, 2, return_indices=True).to_host()
    dnn.layer_norm(b).to_host()
    dnn.layer_norm(a)[1].mean.to_host()
    dnn.layer_norm(a, out=a)
    dnn.relu(a)
    dnn.layer_norm_backward(a, a, None, dnn.layer_norm(a))
    dnn.top_k(a, 1)[2]
    dnn.dropout(a, 0.5, 7)
    dnn.to_device("x")
    dnn.zeros(3, "real")
    dnn.Forward(a, "w")
    dnn.Backward(pycudnn.ConvolutionDescriptor(), a, a, a)
    dnn.fuse(plain)(a)
    dnn.fuse(plain)(a, "fast")
    dnn.fuse(plain)(a, step=0.5)
    b[[0, 1]]
    TensorDescriptor((1,), "single precision")
    Cudnn("cuda")
    Cudnn(engine="cudnn")


def plain(w: Any, rate: float) -> Any:
    return w * rate
