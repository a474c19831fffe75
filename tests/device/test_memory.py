"""Everything that a handle keeps is bounded, and can be cleared."""

import gc
import os
from pathlib import Path

import numpy as np
import pytest
from support import assert_equal, normal

from pycudnn import Cudnn, OutOfMemoryError, Usage
from pycudnn._ffi.owner import Owned, release_queued
from pycudnn.device import pool
from pycudnn.runner.cache import MAX_PLANS


def resident_bytes():
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")


@pytest.mark.parametrize("size", [1, 2**20 - 1, 2**20 + 1, 5 * 2**20 + 3, 70 * 2**20 + 1])
def test_transfers_of_any_size_arrive_whole(dnn, size):
    values = np.random.default_rng(size).integers(0, 256, size, np.uint8)
    pinned = dnn.pinned_empty(size, np.uint8)
    buffer = dnn.to_device(values)
    assert np.array_equal(buffer.to_host(), values)
    assert np.array_equal(buffer.to_host(out=pinned), values)
    assert np.array_equal(dnn.to_device(pinned[1:]).to_host(), values[1:])
    assert dnn.usage().pinned_bytes <= 32 * 2**20


def test_a_host_result_stays_valid_while_any_view_of_it_does(device):
    x = normal((1024, 1024))
    with Cudnn(device) as dnn:
        kept = dnn.copy(x)[::2].T
        dropped = dnn.copy(x, alpha=2)
        address = dropped.__array_interface__["data"][0]
        del dropped
        recycled = dnn.copy(x, alpha=3)
        assert recycled.__array_interface__["data"][0] == address
        others = [dnn.copy(x, alpha=4) for _ in range(3)]
    assert type(recycled) is np.ndarray
    recycled += 1
    assert_equal(kept, x[::2].T)
    assert_equal(recycled, 3 * x + 1)
    assert_equal(others[0], 4 * x)


def test_recycled_and_pooled_memory_are_bounded_and_can_be_cleared(dnn):
    dnn._runner.host_pool.limit = dnn._runner.pool.limit = limit = 2**23
    results = [dnn.copy(np.ones(2**18 + 2**16 * step, np.float32)) for step in range(30)]
    largest = results[-1].nbytes
    del results
    assert 0 < dnn.usage().recycled_bytes <= limit
    assert 0 < dnn.usage().pooled_bytes <= limit + 2 * largest
    dnn.clear()
    assert dnn.usage() == Usage(0, 0, 0, 0, 0)
    assert_equal(dnn.conv([1, 2], [3]), [3, 6])


def test_a_dropped_result_is_reused(dnn):
    x = dnn.zeros(1000, "float32")
    for _ in range(100):
        dnn.copy(x)
    assert dnn.usage().pooled_bytes == 4096


def test_5000_lengths_level_off(dnn):
    x, w = dnn.to_device(np.ones(6000, np.float32)), dnn.to_device(np.ones(3, np.float32))
    levels = []
    for length in range(3, 5003):
        y = dnn.conv(x[:length], w)
        if length in (2502, 5002):
            assert_equal(y, np.full(length - 2, 3))
            dnn.synchronize()
            levels.append(resident_bytes())
    assert dnn.usage().plans == MAX_PLANS
    assert dnn.usage().pooled_bytes < 2**20
    assert levels[1] - levels[0] < 2**24


def test_a_size_beyond_the_device_is_refused_at_once(dnn):
    with pytest.raises(OutOfMemoryError, match="bytes are needed"):
        dnn.empty(2**45, "uint8")


@pytest.mark.gpu
def test_exhausted_memory_empties_the_pools_and_retries(gpu):
    total = gpu._runner.queue.device.total_memory
    with Cudnn() as other:
        other.empty(int(0.58 * total), "uint8")
        assert other.usage().pooled_bytes > total // 2
        held = gpu.empty(int(0.51 * total), "uint8")
        assert other.usage().pooled_bytes == 0
    with pytest.raises(OutOfMemoryError):
        gpu.copy(held)
    assert_equal(gpu.conv([1, 2], [3]), [3, 6])
    held.close()
    gpu.clear()


@pytest.mark.gpu
def test_100000_mixed_calls_leave_memory_flat(gpu, monkeypatch):
    import cupy
    import torch

    x, w = normal((1, 8, 8, 8)), normal((8, 8, 3, 3))
    xd, wd, xc = gpu.to_device(x), gpu.to_device(w), cupy.asarray(x)
    xt = torch.tensor(x, device="cuda")
    with gpu.capture() as graph:
        gpu.conv(xd, wd)

    def ten_calls(step):
        y = gpu.conv(xd, wd, alpha=step + 2.0)
        gpu.conv(xt + 0, wd)
        gpu.conv(xc, wd)
        gpu.conv_backward_filter(xd[..., ::-1], y, w.shape)
        gpu.conv_backward_bias(y)
        torch.from_dlpack(gpu.copy(y))
        gpu.to_device(x)
        graph.launch()
        with pytest.raises(ValueError, match="channels"):
            gpu.conv(xd[:, 1:], wd)
        return gpu.conv(x, w) if step % 20 == 0 else cupy.asarray(gpu.copy(y))

    def levels():
        gpu.synchronize()
        return np.array(
            [resident_bytes(), torch.cuda.memory_allocated(), -torch.cuda.mem_get_info()[0]]
        )

    for step in range(500):
        ten_calls(step)
    before = levels()
    device, allocations = gpu._runner.queue.device, []
    allocate = device.allocate
    monkeypatch.setattr(device, "allocate", lambda size: allocations.append(size) or allocate(size))
    for step in range(10_000):
        ten_calls(step)
    on_host, in_torch, on_device = levels() - before
    print(f"growth in bytes: host {on_host}, PyTorch's {in_torch}, whole GPU {on_device}")
    assert (allocations, in_torch) == ([], 0)
    assert on_host < 2**22
    # Parallel test workers share the GPU, and its free memory then tells nothing.
    assert on_device <= 0 or "PYTEST_XDIST_WORKER" in os.environ


def test_a_buffer_in_a_cycle_returns_to_the_pool_and_is_not_freed(dnn, monkeypatch):
    """The collector runs the finalisers of a whole cycle, even of what one of them saves."""
    device, freed = dnn._runner.queue.device, []
    allocate = device.allocate
    monkeypatch.setattr(
        device, "allocate", lambda n: Owned((m := allocate(n)).value, freed.append, m)
    )
    cycle = [dnn.empty(4096, "uint8")]
    cycle.append(cycle)
    del cycle
    gc.collect()
    dnn.synchronize()
    assert (freed, dnn.usage().pooled_bytes) == ([], 4096)
    assert_equal(dnn.to_device(np.ones(4096, "uint8")), 1)
    dnn.clear()
    assert len(freed) == 1


def test_what_a_native_object_needs_outlives_it_even_in_a_cycle():
    released = []
    cycle = [Owned(1, released.append, Owned(2, released.append))]
    cycle.append(cycle)
    del cycle
    gc.collect()
    release_queued()
    assert released == [1, 2]


@pytest.mark.parametrize(("size", "blocks"), [(512, pool.MAX_EXPORTED_BLOCKS), (2**26, 4)])
def test_exported_blocks_share_one_wait_where_that_stops_the_host(dnn, size, blocks, monkeypatch):
    queue, waits = dnn._runner.queue, []
    monkeypatch.setattr(queue, "waits_on_host", lambda: True)
    monkeypatch.setattr(queue, "wait_for_all_streams", lambda: waits.append(len(addresses)))
    addresses = []
    for _ in range(3 * blocks):
        addresses.append(dnn.empty(size, "uint8").ptr)
    assert (waits, len(set(addresses))) == ([blocks, 2 * blocks], blocks)
