import gc
import threading

import numpy as np
import pytest
from support import REFERENCE, assert_equal, small_integers

from pycudnn import Cudnn

X, W, BIAS = small_integers((2, 8, 9, 9)), small_integers((8, 8, 4, 4)), small_integers((8,))
Y = REFERENCE.conv(X, W, BIAS, padding="same", alpha=2)


@pytest.fixture
def operands(dnn):
    return [dnn.to_device(array) for array in (X, W, BIAS)]


def test_a_capture_runs_nothing_and_each_launch_runs_all(dnn, operands):
    total = dnn.zeros(Y.shape, "float32")
    with dnn.capture() as graph:
        y = dnn.conv(*operands, padding="same", alpha=2)
        dnn.copy(y, out=total, beta=1)
        db = dnn.conv_backward_bias(y)
    assert_equal(total, 0)
    graph.launch()
    assert_equal(y, Y)
    assert_equal(db, Y.sum((0, 2, 3)))
    operands[0].copy_from(0 * X)
    graph.launch()
    assert_equal(total, Y + BIAS[:, None, None])


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_a_first_call_of_each_pass_can_be_captured(convolver, dtype):
    x, w, dy = (convolver.to_device(array, dtype=dtype) for array in (X, W, X))
    with convolver.capture() as graph:
        y = convolver.conv(x, w, padding="same", alpha=0.5)
        dx = convolver.conv_backward_data(w, dy, x.shape, padding="same")
        dw = convolver.conv_backward_filter(x, dy, w.shape, padding="same")
    graph.launch()
    assert_equal(y, REFERENCE.conv(X, W, padding="same", alpha=0.5))
    assert_equal(dx, REFERENCE.conv_backward_data(W, X, X.shape, padding="same"))
    assert_equal(dw, REFERENCE.conv_backward_filter(X, X, W.shape, padding="same"))


def test_a_graph_owns_what_it_recorded(dnn):
    doomed = [dnn.to_device(array) for array in (X, W, BIAS, X)]
    with dnn.capture() as graph:
        y = dnn.copy(dnn.conv(*doomed[:3], padding="same", alpha=2))
        doomed[0].close()
        del doomed
        gc.collect()
    dnn.clear()
    dnn.conv(np.ones((16, 8, 64, 64), np.float32), W, BIAS, padding="same", alpha=2)
    bystanders = [dnn.to_device(np.full(a.shape, 9, "f4")) for a in (X, W, BIAS, Y) * 4]
    graph.launch()
    assert_equal(y, Y)
    for bystander in bystanders:
        assert_equal(bystander, 9)


@pytest.mark.parametrize(
    ("misuse", "words"),
    [
        (lambda dnn, x: dnn.conv(x, W), "w is in host memory"),
        (lambda dnn, x: dnn.to_device(X), "array is in host memory"),
        (lambda dnn, x: x.to_host(), "out is in host memory"),
        (lambda dnn, x: dnn.synchronize(), "during a capture"),
        (lambda dnn, x: dnn.set_stream(None), "during a capture"),
        (lambda dnn, x: dnn.capture().__enter__(), "during a capture"),
        (lambda dnn, x: dnn.close(), "during a capture"),
    ],
)
def test_what_cannot_be_recorded_is_refused_and_the_capture_goes_on(dnn, operands, misuse, words):
    with dnn.capture() as graph:
        with pytest.raises(ValueError, match=words):
            misuse(dnn, operands[0])
        y = dnn.copy(operands[0])
    graph.launch()
    assert_equal(y, X)


def test_a_graph_that_cannot_launch_says_why(dnn, operands):
    with pytest.raises(KeyError), dnn.capture() as failed:
        dnn.copy(operands[0])
        raise KeyError
    with dnn.capture() as closed, pytest.raises(ValueError, match="during a capture"):
        closed.launch()
    closed.launch()
    closed.close()
    closed.close()
    for graph, words in ((failed, "failed"), (closed, "closed"), (dnn.capture(), "not been")):
        with pytest.raises(ValueError, match=words):
            graph.launch()
    with dnn.capture() as orphan:
        dnn.copy(operands[0])
    dnn.close()
    with pytest.raises(ValueError, match="handle is closed"):
        orphan.launch()


def test_another_threads_call_waits_and_is_not_recorded(dnn):
    count = dnn.zeros(1, "float32")
    thread = threading.Thread(target=lambda: dnn.copy([1], out=count, beta=1))
    with dnn.capture() as graph:
        thread.start()
        thread.join(0.05)
    thread.join()
    graph.launch()
    assert count.item() == 1


@pytest.mark.gpu
def test_a_graph_keeps_the_memory_of_a_tensor_that_is_given_other_data(gpu):
    import torch

    torch.cuda.empty_cache()
    w = torch.nn.Parameter(torch.full((2**22,), 7.0, device="cuda"))
    with gpu.capture() as graph:
        y = gpu.copy(w)
    w.data = torch.zeros(1, device="cuda")
    bystanders = [torch.full((2**22,), 9.0, device="cuda") for _ in range(8)]
    graph.launch()
    assert_equal(y, 7)
    assert_equal(bystanders[0].cpu().numpy(), 9)


@pytest.mark.gpu
@pytest.mark.parametrize("nbytes", [0, 2**20])
@pytest.mark.parametrize("moved", [0, 2])
def test_a_graph_does_not_launch_on_a_tensor_whose_storage_has_moved(gpu, nbytes, moved):
    import torch

    tensors, y = [torch.ones(8, device="cuda") for _ in range(3)], gpu.zeros(8, "float32")
    with gpu.capture() as graph:
        for x in tensors:
            gpu.copy(x, out=y)
    tensors[moved].untyped_storage().resize_(nbytes)
    with pytest.raises(ValueError, match="captured again"):
        graph.launch()
    assert_equal(y, 0)


@pytest.mark.gpu
@pytest.mark.parametrize("stream_set_inside", [False, True])
def test_pytorch_can_record_warmed_up_calls(stream_set_inside):
    import torch

    x, w, bias = (torch.tensor(array, device="cuda") for array in (X, W, BIAS))
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    with Cudnn(stream=None if stream_set_inside else stream) as dnn:

        def step():
            return torch.from_dlpack(dnn.conv(x + 0, w, bias, padding="same", alpha=2)) + 1

        step()
        with torch.cuda.graph(graph, stream=stream):
            dnn.set_stream(stream)
            y = step()
        dnn.set_stream(None)
        dnn.clear()
        bystanders = [dnn.to_device(np.full(Y.shape, 9, "f4")) for _ in range(8)]
        for scale in (1, -1):
            x.copy_(torch.tensor(scale * X))
            graph.replay()
            expected = REFERENCE.conv(scale * X, W, BIAS, padding="same", alpha=2) + 1
            assert_equal(y.cpu().numpy(), expected)
        for bystander in bystanders:
            assert_equal(bystander, 9)


@pytest.mark.gpu
def test_a_capture_on_another_stream_than_the_handles_is_explained(gpu):
    import torch

    x = torch.ones(4, device="cuda")
    gpu.copy(x)
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        x += 1
        with pytest.raises(ValueError, match="set_stream"):
            gpu.copy(x)
