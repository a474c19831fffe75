"""Ordering. One side is held up for 100 ms, so a missing wait shows as the old values."""

from dataclasses import replace

import numpy as np
import pytest
from support import assert_equal

from pycudnn import Cudnn, Event, Stream
from pycudnn._ffi import loader
from pycudnn.device import pool

SIZE = 4096


def test_streams_and_events(device):
    with Stream(device) as stream, Cudnn(device, stream=stream) as dnn:
        assert dnn.stream == int(stream) == stream.__cuda_stream__()[1]
        start = Event(device, timing=True).record(stream)
        y = dnn.conv(dnn.to_device([1.0, 2.0]), [3])
        end = Event(device, timing=True).record(stream)
        assert 0 < end.seconds_since(start) < 60
        assert end.query()
        for other in (Stream(device), int(stream), None):
            dnn.set_stream(other)
            dnn.copy(y, out=y, alpha=2)
        assert_equal(y, [24, 48])
        with pytest.raises(ValueError, match="timing=True"):
            Event(device).record(stream).seconds_since(start)
    with pytest.raises(ValueError, match="Stream is closed"):
        Cudnn(device, stream=stream)


@pytest.mark.gpu
@pytest.mark.parametrize(("number", "words"), [(12345, "not a CUDA stream"), (2, "per-thread")])
def test_an_integer_that_cannot_serve_is_refused(gpu, number, words):
    with pytest.raises(ValueError, match=words):
        gpu.set_stream(number)


def stall(stream):
    import torch

    with torch.cuda.stream(torch.cuda.ExternalStream(stream)):
        torch.cuda._sleep(200_000_000)


class Torch:
    def __init__(self):
        import torch

        self.torch, self.stream = torch, torch.cuda.Stream()
        self.number, self.take = self.stream.cuda_stream, torch.from_dlpack

    def current(self):
        return self.torch.cuda.stream(self.stream)

    def full(self, value):
        return self.torch.full((SIZE,), float(value), device="cuda")

    def read(self, array):
        return array.cpu().numpy()


class CuPy:
    def __init__(self):
        import cupy

        self.cupy, self.stream = cupy, cupy.cuda.Stream(non_blocking=True)
        self.number, self.take = self.stream.ptr, cupy.asarray

    def current(self):
        return self.stream

    def full(self, value):
        return self.cupy.full(SIZE, value, np.float32)

    def read(self, array):
        return array.get()


def warmed(other):
    with other.current():
        warm = other.full(0)  # Loading a kernel waits for the GPU, which would hide a race.
        warm += 7
        other.read(warm + 0)
        stall(other.number)
        other.stream.synchronize()
        yield other


@pytest.fixture(params=[Torch, CuPy])
def peer(request):
    yield from warmed(request.param())


@pytest.fixture
def ours():
    with Cudnn(stream=Stream()) as dnn:
        for _ in range(2):
            warm = [dnn.copy(dnn.zeros(SIZE, "float32"), alpha=2) for _ in range(4)]
            warm[0].to_host()
        del warm
        dnn.synchronize()
        yield dnn


def full(dnn, value):
    buffer = dnn.to_device(np.full(SIZE, value, np.float32))
    dnn.synchronize()
    return buffer


@pytest.mark.gpu
class TestOrdering:
    def test_we_wait_for_a_producer(self, ours, peer):
        x = peer.full(0)
        stall(peer.number)
        x += 7
        assert_equal(ours.copy(x), 7)

    def test_a_producer_waits_for_what_we_write(self, ours, peer):
        sevens, out = full(ours, 7), peer.full(0)
        stall(ours.stream)
        ours.copy(sevens, out=out)
        assert_equal(peer.read(out), 7)

    def test_a_producer_waits_for_what_we_read(self, ours, peer):
        x = peer.full(7)
        stall(ours.stream)
        y = ours.copy(x)
        x += 7
        assert_equal(y, 7)

    def test_a_producer_waits_though_its_first_array_named_no_stream(self, ours, peer):
        class Array:
            def __init__(self, array):
                self.array = array

            def __dlpack__(self, **options):
                return self.array.__dlpack__(**options)

            def __dlpack_device__(self):
                return self.array.__dlpack_device__()

            @property
            def __cuda_array_interface__(self):
                return self.array.__cuda_array_interface__ | {"version": 3, "stream": peer.number}

        assert_equal(ours.copy(Array(np.ones(SIZE, np.float32))), 1)
        x = peer.full(7)
        stall(ours.stream)
        y = ours.copy(Array(x))
        x += 7
        assert_equal(y, 7)

    def test_a_consumer_waits_for_us(self, ours, peer):
        sevens, y = full(ours, 7), full(ours, 0)
        stall(ours.stream)
        ours.copy(sevens, out=y)
        assert_equal(peer.read(peer.take(y)), 7)

    def test_a_graph_is_ordered_with_its_producers_at_each_launch(self, ours, peer):
        x, out = peer.full(0), peer.full(0)
        with ours.capture() as graph:
            ours.copy(x, out=out, alpha=2)
        graph.launch()
        stall(peer.number)
        x += 7
        graph.launch()
        assert_equal(peer.read(out), 14)

    def test_a_dropped_tensor_is_held_until_our_work_ends(self, ours, peer):
        x = peer.full(7)
        peer.stream.synchronize()
        with type(peer)().current():  # Its own stream is then not the one that waits for ours.
            stall(ours.stream)
            y = ours.copy(x)
        del x
        refills = [peer.full(np.nan) for _ in range(8)]
        assert_equal(y, 7)
        assert np.isnan(peer.read(refills[0])).all()

    def test_an_exported_block_is_not_reused_under_a_late_reader(self, ours, peer):
        ours.clear()
        zeros, buffer = full(ours, 0), full(ours, 7)
        with type(peer)().current():  # The reader's stream is not the one named at export.
            taken = peer.take(buffer)
        stall(peer.number)
        seen = taken + 0
        del buffer, taken
        others = [ours.copy(zeros) for _ in range(4)]
        assert_equal(peer.read(seen), 7)
        assert_equal(others[0], 0)

    def test_a_driver_before_555_reuses_other_blocks_first(self, ours, peer, monkeypatch):
        older = replace(loader.driver(), absent=frozenset({"cuCtxRecordEvent"}))
        monkeypatch.setattr(loader, "driver", lambda: older)
        monkeypatch.setattr(pool, "MAX_EXPORTED_BLOCKS", 2)
        ours.clear()
        zeros, buffer = full(ours, 0), full(ours, 7)
        address, taken = buffer.ptr, peer.take(buffer)
        stall(peer.number)
        seen = taken + 0
        del buffer, taken
        assert ours.copy(zeros).ptr != address
        assert not Event().record(peer.number).query()
        others = [ours.copy(zeros) for _ in range(2)]
        assert address in [other.ptr for other in others]
        assert_equal(peer.read(seen), 7)

    def test_their_stream_can_be_the_handles(self, peer):
        with Cudnn(stream=peer.stream) as dnn:
            assert dnn.stream == peer.number
            assert_equal(dnn.copy(peer.full(7)), 7)

    def test_a_new_stream_waits_for_the_old(self, ours):
        sevens, y, old = full(ours, 7), full(ours, 0), Stream()
        ours.set_stream(old)
        stall(ours.stream)
        ours.copy(sevens, out=y)
        ours.set_stream(Stream())
        assert_equal(y, 7)

    def test_two_handles_wait_for_each_other(self, ours):
        sevens, y = full(ours, 7), full(ours, 0)
        with Cudnn(stream=Stream()) as other:
            other.copy(y).to_host()
            stall(ours.stream)
            ours.copy(sevens, out=y)
            assert_equal(other.copy(y), 7)

    def test_jax_waits_for_us_and_we_for_jax(self, ours):
        import jax

        @jax.jit
        def slow_sevens(a):
            a = jax.lax.fori_loop(0, 40, lambda _, b: jax.numpy.tanh(b @ b), a)
            return jax.numpy.round(a[0]) + 6

        start = jax.numpy.ones((SIZE, SIZE))
        assert_equal(ours.copy(slow_sevens(-start)), 7)
        sevens, y = full(ours, 7), full(ours, 0)
        np.asarray(jax.dlpack.from_dlpack(y) + 0)
        stall(ours.stream)
        ours.copy(sevens, out=y)
        assert_equal(np.asarray(jax.dlpack.from_dlpack(y) + 0), 7)

    def test_a_planned_call_returns_at_once(self, ours):
        x, w = full(ours, 1), ours.to_device(np.ones(3, np.float32))
        ours.conv(x, w)
        stall(ours.stream)
        y = ours.conv(x, w)
        assert not Event().record(ours.stream).query()
        assert_equal(y, 3)

    @pytest.mark.parametrize("size", [SIZE, 2**22])
    @pytest.mark.parametrize("pinned", [False, True])
    def test_host_memory_has_been_read_when_a_call_returns(self, ours, pinned, size):
        source = (ours.pinned_empty if pinned else np.empty)(size, "float32")
        buffer = ours.to_device(source)
        source[...] = 7
        stall(ours.stream)
        buffer.copy_from(source)
        source[...] = 0
        assert_equal(buffer, 7)
