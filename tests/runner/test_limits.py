"""Sizes beyond the limits are refused at once, and below them costs grow in proportion.

Work is counted, in Python calls and bytes, since timings vary from run to run.
"""

import cProfile
import tracemalloc
from typing import NamedTuple

import numpy as np
import pytest
from support import REFERENCE, assert_equal, normal, small_integers

from pycudnn import (
    DeviceBuffer,
    OutOfMemoryError,
    PoolingDescriptor,
    RnnDescriptor,
    TensorDescriptor,
)

X, W = small_integers((1, 2, 4, 4)), small_integers((2, 2, 3, 3))
RNN = RnnDescriptor("gru", 4, 4)
MOST = 2**31 - 1


class Cost(NamedTuple):
    calls: int
    host_bytes: int


def cost(action):
    profile = cProfile.Profile()
    tracemalloc.start()
    try:
        profile.runcall(action)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    return Cost(sum(entry.callcount for entry in profile.getstats()), peak)


def endless(*shape, dtype=np.float32):
    return np.broadcast_to(np.ones((), dtype), shape)


def endless_buffer(dnn, *shape):
    return dnn.empty((), "float32").broadcast_to(shape)


RANK, BYTES = "the limit is 8", r"limit of 2\*\*48 bytes"
MEMORY, INT = "bytes are needed", r"limit of (2147483648|2\*\*31 - 1)"
BEYOND = {
    "an operand of rank 9": (RANK, lambda d: d.copy(np.ones((1,) * 9))),
    "a shape of rank 9": (RANK, lambda d: d.zeros((1,) * 9, "f4")),
    "a view of rank 9": (RANK, lambda d: endless_buffer(d, 1)[(None,) * 8]),
    "a result of rank 9": (RANK, lambda d: d.gather(X, np.zeros((1,) * 6, int))),
    "a buffer": (BYTES, lambda d: d.empty((2**24, 2**24), "f2")),
    "an empty buffer": (BYTES, lambda d: d.empty((0, 2**40, 2**40), "f4")),
    "an empty view": (BYTES, lambda d: d.empty(0, "f4").reshape(0, 2**40, 2**40)),
    "a descriptor": (BYTES, lambda d: TensorDescriptor((2, 2), "f4", element_strides=(2**48, 1))),
    "a stride": (BYTES, lambda d: DeviceBuffer.from_pointer(256, 1, "f4", strides=[2**70])),
    "a product": (BYTES, lambda d: d.matmul(endless(2**30, 1), endless(1, 2**30))),
    "a depth": (BYTES, lambda d: d.one_hot([0], 2**62)),
    "empty": (MEMORY, lambda d: d.empty(2**42, "f4")),
    "zeros": (MEMORY, lambda d: d.zeros(2**42, "f4")),
    "pinned memory": (MEMORY, lambda d: d.pinned_empty(2**42, "f4")),
    "a host operand": (MEMORY, lambda d: d.reduce(endless(2**42), "sum")),
    "a host result": (MEMORY, lambda d: d.pointwise("add", endless(2**21, 1), endless(2**21))),
    "a broadcast buffer": (MEMORY, lambda d: d.reduce(endless_buffer(d, 2**42), "sum")),
    "a batch": (MEMORY, lambda d: d.conv(endless_buffer(d, 2**38, 2, 4, 4), W)),
    "a padded convolution": (MEMORY, lambda d: d.conv(X, W, padding=2**20)),
    "a transposed convolution": (MEMORY, lambda d: d.conv_transpose(X, W, stride=2**19)),
    "a padded array": (MEMORY, lambda d: d.pad(X, (2**20, 2**20))),
    "repeats": (MEMORY, lambda d: d.tile(X, (2**19, 2**19))),
    "a size": (MEMORY, lambda d: d.resize(X, 2**21)),
    "a grid": (MEMORY, lambda d: d.affine_grid(np.ones((1, 2, 3)), (2**21, 2**21))),
    "a gradient": (MEMORY, lambda d: d.gather_backward([1.0], [0], 2**42)),
    "padding": (INT, lambda d: d.conv(X, W, padding=2**31)),
    "a padded axis": (INT, lambda d: d.conv(X, W, padding=MOST, stride=MOST)),
    "a dilated filter": (INT, lambda d: d.conv(X, W, padding="same", dilation=MOST)),
    "a step": (INT, lambda d: d.pool(X, 2, stride=2**31)),
    "a window": (INT, lambda d: d.pool(X, 2**31)),
    "channels": (INT, lambda d: d.lrn(X, 2**31)),
    "a window in the padding": (r"2\*\*16 taps", lambda d: d.pool(X, 2**29, padding="same")),
    "a described window": (
        r"2\*\*16 taps",
        lambda d: PoolingDescriptor(2**29, padding="same").output(TensorDescriptor.like(X)),
    ),
    "a tiled axis": (r"limit of 2\*\*30", lambda d: d.tile(X, 2**40)),
    "a resized axis": (r"limit is 2\*\*24", lambda d: d.resize(X, (2**25,))),
    "a scale": (r"to 2\*\*24", lambda d: d.resize(X, scale=1e300)),
    "layers": ("limit of 4097", lambda d: RnnDescriptor("gru", 1, 1, layers=MOST)),
    "sequences": (
        r"2\*\*31 - 1",
        lambda d: d.rnn(endless_buffer(d, 1, 2**31, 4), endless(RNN.weight_size), RNN),
    ),
    "lengths": (r"limit of 2\*\*24", lambda d: d.ctc_loss(X[0], [[1]] * 4, range(2**40))),
    "labels": (r"limit of 2\*\*24", lambda d: d.ctc_loss(X[0], endless(2**40, 1, dtype=int))),
}


@pytest.mark.parametrize("name", BEYOND)
def test_what_is_beyond_a_limit_is_refused_at_once(dnn, name):
    message, call = BEYOND[name]

    def refuse():
        with pytest.raises(OutOfMemoryError if message == MEMORY else ValueError, match=message):
            call(dnn)

    spent = cost(refuse)
    assert spent.calls < 20_000
    assert spent.host_bytes < 2**20
    assert dnn.usage().pooled_bytes < 2**20


def test_a_host_that_runs_out_of_memory_is_our_error(cpu, monkeypatch):
    monkeypatch.setattr(cpu._runner.queue.device, "total_memory", 2**60)
    # No address space has room for this result.
    with pytest.raises(OutOfMemoryError, match="tile: the host is out of memory"):
        cpu.tile(np.ones((1, 1), np.uint8), (2**24, 2**24))
    assert_equal(cpu.tile([1], 2), [1, 1])


def test_padding_that_a_stride_steps_over_costs_nothing(cpu):
    options, results = {"padding": 2**29, "stride": 2**29}, []

    def convolve():
        results.append(y := cpu.conv(X, W, **options))
        results.append(cpu.conv_backward_data(W, y, X.shape, **options))
        results.append(cpu.conv_backward_filter(X, y, W.shape, **options))

    assert cost(convolve).host_bytes < 2**20
    # The middle window alone meets x, at its corner.
    middle = REFERENCE.conv(X[..., :3, :3], W)
    assert_equal(results[0], np.pad(middle, [(0, 0), (0, 0), (1, 1), (1, 1)]))
    assert_equal(results[1][..., :3, :3], REFERENCE.conv_backward_data(W, middle, (1, 2, 3, 3)))
    assert_equal(results[2], REFERENCE.conv_backward_filter(X[..., :3, :3], middle, W.shape))


def images(n):
    return normal((n, 8, 16, 16))


FILTER = normal((8, 8, 3, 3))
GROWING = {
    "conv": lambda n: ("conv", [images(n), FILTER], {"padding": 1}),
    "conv of a tall image": lambda n: ("conv", [normal((1, 8, 16 * n, 16)), FILTER], {}),
    "conv_backward_filter": lambda n: (
        "conv_backward_filter",
        [images(n), images(n), FILTER.shape],
        {"padding": 1},
    ),
    "conv_transpose": lambda n: ("conv_transpose", [images(n), FILTER], {"stride": 2}),
    "pool": lambda n: ("pool", [images(n), 3], {}),
    "pool of a wide window": lambda n: (
        "pool",
        [normal((100 * n,)), 10 * n],
        {"mode": "avg", "stride": 1},
    ),
    "softmax": lambda n: ("softmax", [normal((4, 512 * n))], {}),
    "reduce": lambda n: ("reduce", [images(n), "sum", (0, 2)], {}),
    "pointwise": lambda n: ("pointwise", ["add", images(n), normal((16,))], {}),
    "copy": lambda n: ("copy", [images(n)], {"layout": "channels_last"}),
    "matmul": lambda n: ("matmul", [normal((64 * n, 32)), normal((32, 32))], {}),
    "batch_norm_training": lambda n: ("batch_norm_training", [images(n), None, None], {}),
    "layer_norm": lambda n: ("layer_norm", [images(n)], {}),
    "lrn": lambda n: ("lrn", [normal((2, 64 * n, 16))], {}),
    "resize": lambda n: ("resize", [images(1), (16 * n, 32)], {"mode": "linear"}),
    "pad": lambda n: ("pad", [images(1), (8 * n, 0)], {"mode": "reflect"}),
    "gather": lambda n: ("gather", [images(4), np.arange(n) % 4], {}),
    "concatenate": lambda n: ("concatenate", [[images(1)] * n], {}),
    "grid_sample": lambda n: ("grid_sample", [images(n), normal((n, 16, 16, 2))], {}),
    "dropout": lambda n: ("dropout", [images(n), 0.5, np.zeros(2, np.uint64)], {}),
    "rnn": lambda n: ("rnn", [normal((2 * n, 4, 4)), normal((RNN.weight_size,)), RNN], {}),
    "ctc_loss": lambda n: ("ctc_loss", [normal((4 * n, 2, 8)), [[1, 2], [3]]], {}),
}


def costs(dnn, name, n):
    """Those of a call that is planned anew, and its plan."""
    method, arguments, options = GROWING[name](n)
    arguments = [dnn.to_device(a) if isinstance(a, np.ndarray) else a for a in arguments]

    def call():
        getattr(dnn, method)(*arguments, **options)

    call()  # Compiling is not counted.
    dnn.clear()
    return cost(call), dnn.last_plan, dnn.usage().pooled_bytes


@pytest.mark.parametrize("name", GROWING)
def test_ten_times_the_size_costs_ten_times_as_much_at_most(dnn, name):
    (usual, _, usual_pool), (large, plan, large_pool) = costs(dnn, name, 8), costs(dnn, name, 80)
    # Twelve, since blocks are rounded up by as much as an eighth.
    assert large.calls <= 12 * usual.calls
    assert large.host_bytes <= 12 * usual.host_bytes
    # cuDNN may choose a workspace for one size and none for the other, and so may a reduction.
    assert large_pool <= 12 * usual_pool + 1.2 * (plan.workspace + plan.temporaries)
    assert plan.temporaries <= 8 * images(80).nbytes


def test_ten_times_the_calls_keep_no_more_memory(dnn):
    x, w = dnn.to_device(X), dnn.to_device(W)

    def train(steps):
        for step in range(steps):
            dnn.copy(dnn.conv_backward_filter(x, dnn.conv(x, w), W.shape), alpha=step + 2.0)
        return dnn.usage()

    assert train(20) == train(200)
