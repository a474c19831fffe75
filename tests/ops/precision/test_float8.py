"""The 8-bit floats in buffers, protocols and casts."""

import ml_dtypes
import numpy as np
import pytest
from eight_bits import E4M3, FLOAT8S, assert_same, every_value
from support import FLOATS, VIEWS, output_of, viewed, wide

from pycudnn import Cudnn, DeviceBuffer
from pycudnn.device.cuda import nvrtc

each_float8 = pytest.mark.parametrize("dtype", FLOAT8S, ids=str)


def around_every_tie(dtype, source):
    """Each value, each midpoint, the neighbours of both, and what lies beyond the range."""
    with np.errstate(all="ignore"):
        values = np.unique(abs(wide(every_value(dtype))))
        values = values[np.isfinite(values)]
        values = np.append(values, 2 * values[-1] - values[-2])
        marks = np.concatenate([values, (values[1:] + values[:-1]) / 2])
        nudge = 1 + float(ml_dtypes.finfo(source).eps) * np.array([[-1], [0], [1]])
        sizes = np.append(marks * nudge, [1e-30, 1e30, np.inf, np.nan])
        return np.append(sizes, -sizes).astype(source)


def rounded_once(x, dtype):
    """ml_dtypes' cast. Its older versions round a float64 to float32 first."""
    with np.errstate(all="ignore"):
        size = abs(wide(x))
        exponent = np.maximum(np.frexp(size)[1] - 1, ml_dtypes.finfo(dtype).minexp)
        step = 2.0 ** (exponent - ml_dtypes.finfo(dtype).nmant)
        return (np.rint(wide(x) / step) * step).astype(dtype)


@each_float8
@pytest.mark.parametrize("view", VIEWS)
def test_every_value_survives_a_round_trip(dnn, dtype, view):
    values = every_value(dtype).reshape(2, 4, 8, 4)
    buffer = viewed(values, view, dnn)
    assert buffer.dtype == dtype
    assert_same(buffer, values)
    assert_same(dnn.copy(buffer, layout="channels_last"), values)
    assert not dnn.zeros(3, dtype.name).to_host().view("u1").any()


@each_float8
@pytest.mark.parametrize("result", [*FLOATS, *FLOAT8S], ids=str)
def test_a_cast_from_float8(dnn, dtype, result):
    values = every_value(dtype)
    with np.errstate(all="ignore"):
        assert_same(dnn.copy(values, dtype=result), wide(values).astype(result))


@each_float8
@pytest.mark.parametrize("source", FLOATS, ids=str)
def test_a_cast_to_float8_is_that_of_ml_dtypes(dnn, dtype, source):
    x = around_every_tie(dtype, source)
    with np.errstate(all="ignore"):
        once = source == np.float64
        assert_same(dnn.copy(x, dtype=dtype), rounded_once(x, dtype) if once else x.astype(dtype))


@pytest.mark.gpu
@each_float8
def test_the_cast_of_a_gpu_without_fp8(dtype, monkeypatch):
    """The driver finishes PTX for compute capability 7.5, which has no such instruction."""
    x = around_every_tie(dtype, np.float32)
    with Cudnn() as dnn, np.errstate(all="ignore"):
        gpu, asked = dnn._runner.queue.device, []
        monkeypatch.setattr(nvrtc, "_target", lambda _: asked.append(1) or ("compute_75", "PTX"))
        monkeypatch.setattr(gpu, "load_kernel", gpu._load_kernel)
        assert_same(dnn.copy(x, dtype=dtype), x.astype(dtype))
        assert asked


def test_casts_with_integers(dnn):
    assert dnn.copy(np.array([-300, 2.75, np.nan]).astype(E4M3), dtype="int8").tolist() == [
        -128,
        2,
        0,
    ]
    assert wide(dnn.copy(np.int64([17, 19, -448]), dtype=E4M3)).tolist() == [16, 20, -448]


@each_float8
def test_a_buffer_passes_through_dlpack(dnn, dtype):
    class Exporter:
        def __init__(self, buffer):
            self.__dlpack__, self.__dlpack_device__ = buffer.__dlpack__, buffer.__dlpack_device__

    buffer = dnn.to_device(every_value(dtype))
    assert not hasattr(buffer, "__cuda_array_interface__")
    assert_same(dnn.copy(Exporter(buffer)), every_value(dtype))


@pytest.mark.gpu
@each_float8
def test_pytorch_shares_its_tensors(gpu, dtype):
    import torch

    theirs = torch.arange(16.0, device="cuda").div(4).floor().to(getattr(torch, dtype.name))
    doubled = torch.empty_like(theirs)
    gpu.quantize(gpu.copy(theirs, dtype="float32"), theirs.dtype, scale=0.5, out=(doubled, None))
    assert doubled.float().tolist() == [2.0 * (n // 4) for n in range(16)]
    ours = gpu.copy(theirs)
    assert (gpu.last_plan.copies, gpu.last_plan.transfers) == ((), ())
    shared = torch.from_dlpack(ours)
    assert (shared.dtype, shared.data_ptr()) == (theirs.dtype, ours.ptr)


@pytest.mark.gpu
@each_float8
def test_jax_shares_its_arrays(gpu, dtype):
    import jax.numpy as jnp

    ours = gpu.copy(jnp.asarray(every_value(dtype)))
    assert isinstance(ours, DeviceBuffer)
    assert (gpu.last_plan.copies, gpu.last_plan.transfers) == ((), ())
    shared = jnp.from_dlpack(ours)
    assert shared.unsafe_buffer_pointer() == ours.ptr
    assert_same(np.asarray(shared), every_value(dtype))


def test_other_operations_refuse_them(dnn):
    x = np.ones((2, 2), E4M3)
    for call in (
        lambda: dnn.pointwise("add", x, x),
        lambda: dnn.reduce(x, "max"),
        lambda: dnn.gather(x, [0]),
        lambda: dnn.full(2, 1, E4M3),
    ):
        with pytest.raises(TypeError, match="is float8_e4m3fn, but this operation takes no 8-bit"):
            call()


def test_the_host_needs_ml_dtypes_for_them():
    code = """
        import sys
        sys.modules["ml_dtypes"] = None
        from pycudnn import Cudnn
        buffer = Cudnn("cpu").empty(2, "float8_e5m2")
        try:
            buffer.to_host()
        except TypeError as error:
            print(buffer.dtype, error)
    """
    assert "float8_e5m2 to_host: NumPy holds float8_e5m2 only through ml_dtypes" in output_of(code)
