"""The runner's rules for operands, shown through convolution and copy."""

import array

import numpy as np
import pytest
from support import REFERENCE, assert_equal, host, put, small_integers, viewed

from pycudnn import Cudnn, DeviceBuffer, NotSupportedError

X, W = small_integers((1, 4, 6, 6)), small_integers((2, 4, 3, 3))
Y = REFERENCE.conv(X, W)


def misaligned(values):
    raw = np.zeros(values.nbytes + 1, np.uint8)[1:].view(values.dtype).reshape(values.shape)
    raw[...] = values
    return raw


def field_of_records(values):
    records = np.zeros(values.shape, [("flag", "u1"), ("value", values.dtype)])
    records["value"] = values
    return records["value"]


@pytest.mark.parametrize(
    "form",
    [
        misaligned,
        field_of_records,
        np.asfortranarray,
        lambda values: values.astype(values.dtype.newbyteorder()),
        lambda values: viewed(values, "sliced"),
        lambda values: viewed(values, "flipped"),
    ],
)
def test_any_host_array_is_an_input_and_an_output(dnn, form):
    out = form(np.ones_like(Y))
    assert dnn.conv(form(X), form(W), out=out, beta=2) is out
    assert_equal(out, Y + 2)


def test_read_only_and_memory_mapped_arrays(dnn, tmp_path):
    np.save(tmp_path / "x.npy", X)
    out = np.memmap(tmp_path / "y", np.float32, "w+", shape=Y.shape)
    dnn.conv(np.load(tmp_path / "x.npy", mmap_mode="r"), W, out=out)
    out.flush()
    assert_equal(np.fromfile(tmp_path / "y", np.float32), Y.ravel())


def test_other_host_containers(dnn):
    out = array.array("f", [0, 0])
    assert dnn.conv(memoryview(array.array("f", [1, 2, 3])), (1, 1), out=out) is out
    assert out.tolist() == [3, 5]


def test_lists_take_the_arrays_dtype(dnn):
    assert dnn.conv([1, 2], [1]).dtype == np.float64
    assert dnn.conv([1, 2], dnn.to_device([1], dtype="float16"), 3).dtype == np.float16
    with pytest.raises(TypeError, match="values that the arrays' dtype, int32, cannot"):
        dnn.copy([0.5], out=np.zeros(1, np.int32))


def test_a_result_lives_where_out_or_else_the_data_does(dnn):
    x, w = dnn.to_device(X), dnn.to_device(W)
    assert type(dnn.conv(x, W)) is DeviceBuffer
    assert type(dnn.conv(X, w)) is np.ndarray
    assert type(dnn.conv_backward_data(W, dnn.to_device(Y), X.shape)) is DeviceBuffer
    assert type(dnn.conv_transpose(Y, w)) is np.ndarray
    assert_equal(dnn.conv(x, w, out=np.empty_like(Y)), Y)
    assert_equal(dnn.conv(X, W, out=dnn.empty(Y.shape, Y.dtype)), Y)


@pytest.mark.parametrize(
    ("change", "kind", "words"),
    [
        (
            {"w": W[:, :3]},
            ValueError,
            r"4 channels, but w expects 3 .*\(1, 4, 6, 6\).*\(2, 3, 3, 3\)",
        ),
        (
            {"w": np.ones((2, 4, 7, 7), "f4")},
            ValueError,
            r"covers \(7, 7\).*\(1, 4, 6, 6\).*\(2, 4, 7",
        ),
        ({"x": np.ones((1, 5, 6, 6), "f4"), "groups": 2}, ValueError, r"\(1, 5, 6, 6\).*groups=2"),
        ({"w": np.ones((3, 2, 3, 3), "f4"), "groups": 2}, ValueError, "groups does not divide"),
        ({"x": X.transpose(0, 2, 3, 1)}, ValueError, r"pass x.transpose\(0, 3, 1, 2\)"),
        ({"x": X[0, 0]}, ValueError, "ranks of x and w"),
        ({"x": X.astype(float)}, TypeError, "w is float32, but x is float64"),
        ({"x": X.astype(int), "w": W.astype(int)}, TypeError, "x is int64, but must be one of"),
        ({"x": X.astype(complex)}, TypeError, "but x is complex128"),
        ({"x": np.ma.array(X)}, TypeError, "x is a masked array"),
        ({"x": None}, TypeError, "x is None"),
        ({"x": "image.png"}, TypeError, "x is of type str"),
        ({"x": [[1, 2], [3]]}, ValueError, "x is a list whose rows differ"),
        ({"x": np.ones((1,) * 9, "f4")}, ValueError, "x has rank 9"),
        ({"bias": np.ones(3, "f4")}, ValueError, r"bias is \(3,\), but must be \(2,\)"),
        ({"stride": (1, 1, 1)}, ValueError, "stride is .* each of 2 axes"),
        ({"padding": -1}, ValueError, "padding is -1"),
        ({"padding": 2**31}, ValueError, "limit"),
        ({"padding": 2**29}, ValueError, "but the result is"),
        ({"padding": "reflect"}, ValueError, "'valid', 'same', 'full'"),
        ({"dilation": 0}, ValueError, "dilation is 0"),
        ({"mode": "conv"}, ValueError, "mode is 'conv'"),
        ({"algorithm": "algo_1"}, ValueError, "'implicit_gemm'"),
        ({"alpha": "2"}, TypeError, "alpha must be a real number"),
        ({"beta": 1j}, TypeError, "beta must be a real number"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_written(dnn, side, change, kind, words):
    out = put(dnn, side, np.full_like(Y, 7))
    dnn.conv(X, W, out=put(dnn, side, Y))
    with pytest.raises(kind, match=f"(?s)^conv: .*{words}"):
        dnn.conv(**{"x": X, "w": W, "out": out} | change)
    assert_equal(out, 7)
    assert_equal(dnn.conv(X, W, out=out), Y)


@pytest.mark.parametrize(
    ("out", "kind", "words"),
    [
        (np.zeros((1, 2, 4, 5), "f4"), ValueError, r"out is \(1, 2, 4, 5\), but the result is"),
        (np.zeros(Y.shape), TypeError, "out is float64, but the result is float32"),
        (np.broadcast_to(np.float32(0), Y.shape), ValueError, "out is read-only"),
        (Y.tolist(), TypeError, "must be a writable array"),
        (np.lib.stride_tricks.as_strided(Y.copy(), Y.shape, (0, 16, 8, 4)), ValueError, "itself"),
    ],
)
def test_a_bad_out_is_refused(dnn, out, kind, words):
    with pytest.raises(kind, match=words):
        dnn.conv(X, W, out=out)


def test_beta_needs_out(dnn, side):
    x = put(dnn, side, X)
    dnn.conv(x, W, alpha=2)
    with pytest.raises(ValueError, match="needs out"):
        dnn.conv(x, W, alpha=2, beta=1)


def test_overlap_is_refused_also_under_a_cached_plan(dnn, side):
    a, w = put(dnn, side, np.arange(64.0)), put(dnn, side, [1.0])
    dnn.conv(a[:16], w, out=a[16:32])
    before = host(a).copy()
    for x, out in ((a[:16], a[:16]), (a[:16], a[14:30]), (a[14:30], a[:16]), (a[15::-1], a[15:31])):
        with pytest.raises(ValueError, match="out overlaps x"):
            dnn.conv(x, w, out=out)
    with pytest.raises(ValueError, match="not the very same view"):
        dnn.copy(a, out=a[::-1])
    assert_equal(a, before)
    assert_equal(dnn.copy(a, out=a, alpha=2, beta=1), 3 * before)
    assert_equal(dnn.copy(a[::2], out=a[1::2]), 3 * before[::2])


def test_self_overlap_on_the_device_is_judged_exactly(dnn):
    memory = dnn.zeros(16, "float32")

    def out(strides):
        return DeviceBuffer.from_pointer(memory.ptr, (3, 2), "f4", strides=strides, owner=memory)

    values = small_integers((3, 2))
    assert_equal(dnn.copy(values, out=out((8, 12))), values)
    with pytest.raises(ValueError, match="out overlaps itself"):
        dnn.copy(values, out=out((4, 8)))


def test_anything_closed_is_refused(device):
    dnn = Cudnn(device)
    x = dnn.to_device(X)
    dnn.conv(x, W)
    x.close()
    x.close()
    with pytest.raises(ValueError, match="conv: x is closed"):
        dnn.conv(x, W)
    dnn.close()
    dnn.close()
    for call in (lambda: dnn.conv(X, W), lambda: dnn.empty(1, "f4"), dnn.synchronize):
        with pytest.raises(ValueError, match="the handle is closed"):
            call()


@pytest.mark.gpu
def test_memory_of_another_device_is_refused(gpu, cpu):
    with pytest.raises(ValueError, match="x is on the cpu, but the handle is on GPU 0"):
        gpu.conv(cpu.to_device(X), W)
    with pytest.raises(ValueError, match="x is on GPU 0, but the handle is on the cpu"):
        cpu.conv(gpu.to_device(X), W)


def test_a_forced_engine_is_that_one_or_an_error(device):
    with Cudnn(device, engine="graph") as dnn, pytest.raises(NotSupportedError) as caught:
        dnn.copy(dnn.to_device(X))
    assert list(caught.value.reasons) == ["graph"]
    assert "x is float32 (1, 4, 6, 6)" in str(caught.value)


@pytest.mark.parametrize(
    ("arguments", "kind"),
    [
        ({"device": "cuda"}, ValueError),
        ({"device": -1}, ValueError),
        ({"device": 0.0}, TypeError),
        ({"engine": "fast"}, ValueError),
        ({"tf32": "no"}, TypeError),
        ({"workspace_limit": -1}, ValueError),
        ({"stream": "default"}, TypeError),
    ],
)
def test_a_handle_checks_its_arguments(arguments, kind):
    with pytest.raises(kind, match=next(iter(arguments))):
        Cudnn(**{"device": "cpu"} | arguments)
