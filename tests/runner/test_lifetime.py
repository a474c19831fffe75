"""Memory is held as long as work needs it and no longer, and Ctrl-C leaves a handle that works."""

import gc
import itertools
import os
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import assert_equal, output_of

from pycudnn import Cudnn, DeviceBuffer, PoolingDescriptor
from pycudnn._ffi import owner
from pycudnn.device.pool import empty_pools


@pytest.mark.gpu
@pytest.mark.parametrize("closing", [True, False])
def test_5000_graphs_leave_memory_level(gpu, closing):
    import torch

    x, levels = gpu.zeros(8, "float32"), []
    for number in range(5000):
        with gpu.capture() as graph:
            gpu.pointwise("add", x, 1, out=x)
        graph.launch()
        if closing:
            graph.close()
        if number in (500, 4999):
            levels.append(torch.cuda.mem_get_info()[0])
    assert len(owner._queued) < 10
    assert_equal(x, 5000)
    # Parallel test workers share the GPU, and its free memory then tells nothing.
    assert levels[0] - levels[1] < 2**24 or "PYTEST_XDIST_WORKER" in os.environ


def interrupted(action, place):
    """Runs an action, with Ctrl-C as the `place`th function in it is called or returns."""
    count = itertools.count()

    def strike(frame, event, argument):
        # A signal is handled as a Python function starts, and after any call. An exception in a
        # finaliser goes nowhere.
        caller = frame
        while (
            caller
            and caller.f_code.co_name != "__del__"
            and "weakref" not in caller.f_code.co_filename
        ):
            caller = caller.f_back
        ignored = caller or frame.f_code.co_name == "<genexpr>"  # One of those may be closing.
        if event in ("call", "c_return") and not ignored and next(count) == place:
            raise KeyboardInterrupt

    sys.setprofile(strike)
    try:
        action()
    except KeyboardInterrupt:
        return True
    finally:
        sys.setprofile(None)
    return False


def test_ctrl_c_anywhere_in_a_capture_leaves_a_handle_that_works(dnn):
    x, count = dnn.zeros(1, "float32"), dnn.zeros(1, "float32")

    def capture():
        with dnn.capture() as graph:
            dnn.pointwise("add", x, 1, out=x)
        return graph

    capture()
    for place in itertools.count():
        if not interrupted(capture, place):
            break
        assert not owner.captures, place
        # In another thread, since this one could take the lock again.
        thread = threading.Thread(
            target=dnn.pointwise, args=("add", count, 1), kwargs={"out": count}
        )
        thread.daemon = True
        thread.start()
        thread.join(20)
        assert not thread.is_alive(), place
        assert count.item() == place + 1
    assert place > 50
    capture().launch()
    assert x.item() == 1


def test_a_graph_that_is_closed_in_its_own_block_stays_closed(dnn):
    x = dnn.zeros(1, "float32")
    with dnn.capture() as graph:
        dnn.pointwise("add", x, 1, out=x)
        graph.close()
    with pytest.raises(ValueError, match="is closed"):
        graph.launch()
    assert x.item() == 0


@pytest.mark.parametrize("later", ["own", "borrowed", "graph"])
def test_the_owner_of_a_small_view_is_let_go_by_the_next_call(dnn, device, later):
    class Owner:
        pass

    memory, y = dnn.zeros(8, "float32"), dnn.zeros(8, "float32")
    borrowed = DeviceBuffer.from_pointer(memory.ptr, 8, "float32")
    with dnn.capture() as graph:
        dnn.copy(memory, out=y)
    calls = {"own": lambda: dnn.copy(memory), "borrowed": lambda: dnn.copy(borrowed)}
    call = calls.get(later, graph.launch)
    call()
    holder = Owner()
    alive = weakref.ref(holder)
    dnn.copy(DeviceBuffer.from_pointer(memory.ptr, 8, "float32", owner=holder))
    del holder
    assert alive()
    dnn._runner.queue.device.stream_done(dnn.stream, block=True)
    gc.collect()
    call()
    assert not alive()


@pytest.mark.gpu
@pytest.mark.parametrize("library", ["torch", "cupy"])
def test_a_large_foreign_array_is_not_held_for_eight_of_its_elements(gpu, library):
    import cupy
    import torch

    ones, used = {
        "torch": (lambda n: torch.ones(n, device="cuda"), torch.cuda.memory_allocated),
        "cupy": (lambda n: cupy.ones(n, "f4"), cupy.get_default_memory_pool().used_bytes),
    }[library]
    small = ones(8)
    for _ in range(3):
        gpu.copy(small)
    before = used()
    gpu.copy(ones(2**25)[:8])
    assert used() >= before + 2**27
    torch.cuda.synchronize()
    gpu.copy(small)
    assert used() <= before


@pytest.mark.gpu
@pytest.mark.parametrize("warmed", [False, True])
def test_a_tensors_storage_is_held_when_its_data_is_swapped(gpu, warmed):
    import torch

    x = torch.ones(2**18, device="cuda")
    for _ in range(2 * warmed):
        gpu.copy(x)
    gpu.synchronize()
    gpu.copy(x)
    before = torch.cuda.memory_allocated()
    x.data = torch.empty(0, device="cuda")
    assert torch.cuda.memory_allocated() == before
    gpu.synchronize()
    assert torch.cuda.memory_allocated() == before - 2**20


def test_a_dropped_handle_frees_its_pool_though_a_buffer_and_a_graph_live(device):
    dnn = Cudnn(device)
    kept, later = dnn.zeros(4, "float32"), dnn.empty(2**22, "uint8")
    with dnn.capture() as graph:
        dnn.pointwise("add", kept, 1, out=kept)
    dnn.empty(2**24, "uint8")
    pool = dnn._runner.pool
    assert pool.free_bytes >= 2**24
    del dnn, later
    gc.collect()
    assert (pool.free_bytes, len(pool._owned)) == (0, 0)
    graph.launch()
    assert_equal(kept[::2], 1)


def test_a_view_that_runs_backwards_warns_as_it_is_exported(dnn):
    buffer = dnn.to_device(np.arange(4.0))
    with pytest.warns(RuntimeWarning, match=r"PyTorch aborts.*dnn\.copy") as caught:
        buffer[::-1].__dlpack__()
    assert caught[0].filename == __file__
    if dnn.device != "cpu":
        with pytest.warns(RuntimeWarning, match="PyTorch aborts"):
            assert buffer[::-1].__cuda_array_interface__["strides"] == (-8,)


@pytest.mark.gpu
def test_what_runs_backwards_reaches_cupy_and_a_single_element_reaches_pytorch():
    program = """
        import warnings, cupy, torch
        from pycudnn import Cudnn
        buffer = Cudnn().to_device([1, 2, 3])[::-1]
        print(cupy.from_dlpack(buffer).tolist(), cupy.asarray(buffer).tolist())
        warnings.simplefilter("error")
        print(torch.from_dlpack(buffer[:1]).tolist())
    """
    assert output_of(program).splitlines() == ["[3, 2, 1] [3, 2, 1]", "[3]"]


@pytest.mark.gpu
def test_an_address_that_the_driver_knows_as_something_else_is_no_stream():
    program = """
        from pycudnn import Cudnn, Stream
        dnn, stream = Cudnn(), Stream()
        pinned, buffer = dnn.pinned_empty(64, "int64"), dnn.zeros(64, "int64")
        pinned[:] = 8
        context = dnn._runner.queue.device.context
        for number in (pinned.__array_interface__["data"][0], buffer.ptr, context, int(stream) + 1):
            try:
                dnn.set_stream(number)
            except ValueError as error:
                print("not a CUDA stream" in str(error))
    """
    assert output_of(program).split() == ["True"] * 4


@pytest.mark.gpu
def test_each_graph_of_another_library_has_its_own_scratch():
    import torch

    stream, x = torch.cuda.Stream(), torch.ones(2**22, device="cuda")
    sums, graphs, blocks = torch.zeros(2, device="cuda"), [], []
    with Cudnn(stream=stream) as dnn:
        dnn.reduce(x, "sum", out=sums[0])
        assert dnn.last_plan.workspace
        for place in range(2):
            graphs.append(torch.cuda.CUDAGraph())
            with torch.cuda.graph(graphs[-1], stream=stream):
                dnn.reduce(x, "sum", out=sums[place])
            blocks.append(dnn._runner.recorded_by_others._scratch.address)
        assert blocks[0] != blocks[1]
        sums.zero_()
        for graph in graphs:
            graph.replay()
        assert sums.tolist() == [2**22] * 2


def test_pools_may_be_emptied_while_their_handles_work(dnn):
    def allocate():
        for _ in range(300):
            dnn.empty(512, "uint8").ptr  # noqa: B018 - An exported block takes the longer way back.

    def emptying(frame, event, argument):
        # Another thread gets its turn between any two lines of the pool.
        if frame.f_code.co_name == "_obtain":
            other = threading.Thread(target=empty_pools, args=[dnn._runner.queue.device])
            if next(turns) % 11 == 0:
                other.start()
                other.join(0.002)
            return emptying

    turns = itertools.count()
    with ThreadPoolExecutor(1, initializer=sys.settrace, initargs=[emptying]) as thread:
        thread.submit(allocate).result()
    assert_equal(dnn.zeros(512, "uint8"), 0)


def test_a_subclass_of_a_descriptor_is_one(dnn):
    class Halving(PoolingDescriptor):
        pass

    assert dnn.Forward(Halving(2), np.ones((1, 1, 4, 4))).shape == (1, 1, 2, 2)
