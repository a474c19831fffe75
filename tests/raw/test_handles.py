"""What a raw call takes from its handle: the stream, the order of work, and what it keeps alive."""

import numpy as np
import pytest
from support import assert_equal

from pycudnn import Cudnn, Stream, raw

pytestmark = pytest.mark.gpu

SIZE, ONE = 1024, np.float32(1)


def add(handle, x, y):
    """y += x"""
    each = raw.cudnnCreateTensorDescriptor()
    raw.cudnnSetTensor4dDescriptor(each, raw.CUDNN_TENSOR_NCHW, raw.CUDNN_DATA_FLOAT, 1, 1, 1, SIZE)
    raw.cudnnAddTensor(handle, ONE, each, x, ONE, each, y)


def filled(dnn, value):
    return dnn.to_device(np.full(SIZE, value, np.float32))


def test_a_cudnn_lends_its_handle_and_stream():
    with Stream() as stream, Cudnn(stream=stream) as dnn:
        assert dnn.handle == dnn._runner.queue.native.cudnn != 0
        assert raw.cudnnGetStream(dnn) == int(stream)
        x, y = filled(dnn, 2), filled(dnn, 3)
        add(dnn, x.ptr, y)
        assert_equal(y, 5)
        x.close()
        with pytest.raises(ValueError, match="cudnnAddTensor: A is closed"):
            add(dnn, x, y)
    with pytest.raises(ValueError, match="closed"):
        add(dnn, y, y)


def test_a_handle_of_ones_own(gpu):
    x, y = filled(gpu, 2), filled(gpu, 3)
    gpu.synchronize()
    handle, stream = raw.cudnnCreate(), Stream()
    raw.cudnnSetStream(handle, stream)
    assert raw.cudnnGetStream(handle) == int(stream)
    add(handle, x, y)
    stream.synchronize()
    assert_equal(y, 5)
    raw.cudnnDestroy(handle)
    raw.cudnnDestroy(handle)
    with pytest.raises(ValueError, match="handle is closed"):
        add(handle, x, y)


def test_a_capture_keeps_its_buffers_and_runs_nothing(gpu):
    x, y = filled(gpu, 2), filled(gpu, 3)
    add(gpu, x, y)
    with gpu.capture() as graph:
        add(gpu, x, y)
    x.close()
    other = filled(gpu, 100)
    assert_equal(y, 5)
    graph.launch()
    graph.launch()
    assert_equal(y, 9)
    assert_equal(other, 100)


@pytest.mark.parametrize("late", ["producer", "handle"])
def test_work_is_ordered_with_pytorchs_stream_both_ways(late):
    """One side is held up for 50 ms, so a missing wait shows as the old values."""
    import torch

    with Stream() as ours, Cudnn(stream=ours) as dnn, torch.cuda.stream(torch.cuda.Stream()):
        x, y = torch.zeros(SIZE, device="cuda"), torch.ones(SIZE, device="cuda")
        add(dnn, x, y)  # The first call loads its kernel, which may wait for the whole GPU.
        torch.cuda.synchronize()
        stalled = torch.cuda.ExternalStream(int(ours)) if late == "handle" else None
        with torch.cuda.stream(stalled):
            torch.cuda._sleep(100_000_000)
        x.fill_(2)
        add(dnn, x, y)
        assert dnn.usage().loans
        assert_equal(y.cpu().numpy(), 3)


def test_an_immutable_array_is_not_written(gpu):
    y = filled(gpu, 3)

    class ReadOnly:
        @property
        def __cuda_array_interface__(self):
            return {**y.__cuda_array_interface__, "data": (y.ptr, True)}

    with pytest.raises(ValueError, match="C is read-only"):
        add(gpu, filled(gpu, 1), ReadOnly())
    total = filled(gpu, 1)
    add(gpu, ReadOnly(), total)
    assert_equal(total, 4)
