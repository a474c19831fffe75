"""PyTorch before 2.10 has no DLPack exchange table, and its streams have no __cuda_stream__.

A later one loses both here, and then takes the tests that it passes with them.
"""

import numpy as np
import pytest
import test_interop
import test_streams
from support import assert_equal
from test_streams import ours as ours

from pycudnn import Cudnn, Stream
from pycudnn.device import protocols


@pytest.fixture
def torch(monkeypatch):
    import torch

    def forget():
        protocols._readers.clear()
        protocols.FAST_READERS.clear()

    monkeypatch.setattr(torch.Tensor, "__dlpack_c_exchange_api__", None, raising=False)
    monkeypatch.setattr(torch.cuda.Stream, "__cuda_stream__", None, raising=False)
    forget()
    assert protocols._find_exchange(torch.Tensor) == (protocols._exchange_with_torch, torch)
    yield torch
    forget()


@pytest.fixture
def peer(torch):
    yield from test_streams.warmed(test_streams.Torch())


def test_a_stream_may_be_known_by_its_cuda_stream_alone(device):
    with Stream(device) as stream:

        class Old:
            cuda_stream = int(stream)

        with Cudnn(device, stream=Old()) as dnn:
            assert dnn.stream == int(stream)
            with pytest.raises(TypeError, match="stream must be a Stream"):
                dnn.set_stream(Old)


def test_a_cpu_tensor_and_one_that_requires_a_gradient_may_be_out(dnn, torch):
    for place in {"cpu", "cpu" if dnn.device == "cpu" else "cuda"}:
        plain = torch.zeros(4, device=place)
        for out in plain, torch.nn.Parameter(plain.clone()), plain.clone().requires_grad_() * 1:
            for value in (1, 2):  # The second call takes the hot path.
                assert dnn.copy(dnn.full(4, value, "float32"), out=out) is out
                assert_equal(out.detach().cpu().numpy(), np.full(4, value))


@pytest.mark.gpu
@pytest.mark.parametrize(
    "test",
    [
        "test_we_wait_for_a_producer",
        "test_a_producer_waits_for_what_we_write",
        "test_a_producer_waits_for_what_we_read",
        "test_a_graph_is_ordered_with_its_producers_at_each_launch",
        "test_a_dropped_tensor_is_held_until_our_work_ends",
    ],
)
def test_streams_wait_for_each_other(test, ours, peer):
    getattr(test_streams.TestOrdering(), test)(ours, peer)


@pytest.mark.gpu
def test_its_stream_can_be_the_handles(peer):
    with Cudnn(stream=peer.stream) as dnn:
        assert dnn.stream == peer.number
        for _ in range(2):
            assert_equal(dnn.copy(peer.full(7)), 7)


@pytest.mark.gpu
def test_tensors_of_every_kind(gpu, torch):
    test_interop.test_torch_tensors_of_every_kind(gpu)
    test_interop.test_their_views(gpu)
    test_interop.test_complex_arrays_pass_both_ways(gpu)
