"""A capture reuses the memory of what is dropped in it, unless a replay still needs that."""

import gc

import numpy as np
import pytest
from captured_graphs import own_bytes
from support import assert_equal

from pycudnn import DeviceBuffer, OutOfMemoryError
from pycudnn.runner import arena
from pycudnn.runner.schedule import MAX_BRANCHES

SIZE = 1024
BYTES = 4 * SIZE


@pytest.fixture
def ones(dnn):
    return dnn.to_device(np.ones(SIZE, np.float32))


def churn(dnn, x, steps=12):
    """Adds `steps` to x, through temporaries that would take any memory that is free."""
    for _ in range(steps):
        x = dnn.pointwise("add", x, 1)
    return x


@pytest.mark.parametrize("through_empty", [False, True])
def test_a_chain_needs_two_buffers(dnn, ones, through_empty):
    with dnn.capture() as graph:
        x = ones
        for _ in range(50):
            x = dnn.pointwise("add", x, 1, out=dnn.empty(SIZE, "f4") if through_empty else None)
    assert own_bytes(graph) == 2 * BYTES
    assert dnn.usage().pooled_bytes <= BYTES
    for _ in range(2):
        graph.launch()
        assert_equal(x, 51)


def test_a_large_buffer_is_split_and_joined_again(dnn, ones):
    with dnn.capture() as graph:
        total = dnn.reduce(dnn.copy(ones.broadcast_to((4, SIZE))), "sum", 0)
        before = sum(block.size for block in dnn._runner.recording.arena.blocks)
        parts = [dnn.copy(total) for _ in range(4)]
        for part in parts:
            dnn.copy(part, out=total, beta=1)
        del parts, part
        wide = dnn.copy(total.broadcast_to((4, SIZE)))
    assert own_bytes(graph) == before
    graph.launch()
    assert_equal(wide, 20)


def test_a_small_result_does_not_keep_a_large_block(dnn, ones):
    with dnn.capture() as graph:
        y = dnn.copy(dnn.copy(dnn.copy(ones.broadcast_to((SIZE, SIZE)))[0]))
    graph.launch()
    graph.close()
    assert dnn.usage().pooled_bytes >= SIZE * BYTES
    assert_equal(y, 1)


@pytest.mark.parametrize("budget", [0, arena.MAX_EXTRA_BYTES])
def test_independent_temporaries_take_bounded_memory(dnn, ones, budget, monkeypatch):
    monkeypatch.setattr(arena, "MAX_EXTRA_BYTES", budget)
    with dnn.capture() as graph:
        for _ in range(100):
            dnn.copy(ones)
    assert own_bytes(graph) == (MAX_BRANCHES if budget else 1) * BYTES


def test_with_no_room_a_call_waits_for_used_memory(dnn, ones, monkeypatch):
    def refuse(size):
        raise OutOfMemoryError("full")

    with dnn.capture() as graph:
        dnn.copy(ones)
        monkeypatch.setattr(dnn._runner.queue.device, "allocate", refuse)
        y = dnn.pointwise("add", ones, 1)
        with pytest.raises(OutOfMemoryError, match="full"):
            dnn.copy(y)
        monkeypatch.undo()
    graph.launch()
    assert_equal(y, 2)


def test_an_older_buffer_is_not_reused_though_it_is_dropped(dnn):
    older = dnn.to_device(np.ones(SIZE, np.float32))
    with dnn.capture() as graph:
        first = dnn.copy(older)
        del older
        y = churn(dnn, first)
    for _ in range(2):
        graph.launch()
        assert_equal(y, 13)


def test_a_result_of_an_earlier_graph_is_an_older_buffer(dnn, ones):
    with dnn.capture() as earlier:
        x = churn(dnn, ones)
    earlier.launch()
    earlier.close()
    with dnn.capture() as graph:
        first = dnn.copy(x)
        del x
        y = churn(dnn, first)
    bystanders = [dnn.zeros(SIZE, "f4") for _ in range(4)]
    for _ in range(2):
        graph.launch()
        assert_equal(y, 25)
    assert_equal(bystanders[0], 0)


def test_an_exported_buffer_is_not_reused(dnn, ones):
    with dnn.capture() as graph:
        exported = churn(dnn, ones, 3)
        address, x = exported.ptr, dnn.copy(exported)
        del exported
        churn(dnn, x)
    graph.launch()
    assert_equal(DeviceBuffer.from_pointer(address, SIZE, "f4"), 4)


def test_a_buffer_from_empty_can_be_an_input(dnn, ones):
    with dnn.capture() as graph:
        y = churn(dnn, ones)
        given = dnn.empty(SIZE, "f4")
        dnn.copy(y[:8], out=given[:8])
        z = dnn.copy(given)
    given.copy_from(np.full(SIZE, 7, "f4"))
    graph.launch()
    assert_equal(z, np.where(np.arange(SIZE) < 8, 13, 7))


@pytest.mark.parametrize("reading", ["operand", "beta", "half written", "written twice"])
def test_a_buffer_that_is_read_before_it_is_written_carries_its_values(dnn, ones, reading):
    dnn.clear()
    dnn.zeros(SIZE, "f4")  # The pool gives this very block to `empty`.
    with dnn.capture() as graph:
        count = dnn.empty(SIZE, "f4")
        for _ in range({"half written": 1, "written twice": 2}.get(reading, 0)):
            dnn.copy(ones[::2], out=count[::2])
        if reading == "beta":
            dnn.copy(ones, out=count, beta=1)
        else:
            dnn.pointwise("add", count, 1, out=count)
        x = dnn.copy(count)
        del count
        y = churn(dnn, x)
    for launches in (1, 2, 3):
        graph.launch()
        assert_equal(y[1::2], 12 + launches)


def test_a_buffer_that_is_filled_in_parts_is_reused(dnn, ones):
    with dnn.capture() as graph:
        x = dnn.empty(SIZE, "f4")
        for start in (0, 1):
            dnn.pointwise("add", ones[::2], start, out=x[start::2])
        for _ in range(4):
            x = dnn.copy(x)
    assert own_bytes(graph) == 2 * BYTES
    graph.launch()
    assert_equal(x, 1 + np.arange(SIZE) % 2)


@pytest.mark.parametrize("known_by", ["view", "pointer"])
def test_a_buffer_from_empty_stays_where_it_is_known_to_be(dnn, ones, known_by):
    with dnn.capture() as graph:
        x, out = churn(dnn, ones), dnn.empty(SIZE, "f4")
        alias = out[:] if known_by == "view" else DeviceBuffer.from_pointer(out.ptr, SIZE, "f4")
        dnn.copy(x, out=out)
        y = dnn.copy(alias)
    graph.launch()
    assert_equal(y, 13)


@pytest.mark.parametrize("fails", [False, True])
def test_all_memory_returns_to_the_pool(dnn, ones, fails):
    def record():
        with dnn.capture() as graph:
            y = dnn.copy(churn(dnn, ones), out=dnn.empty(SIZE, "f4"))
            if fails:
                raise KeyError
        return graph, y

    gc.disable()  # Memory must not wait for the collector.
    try:
        try:
            record()
        except KeyError:
            assert fails
        assert dnn.usage().pooled_bytes == 3 * BYTES
    finally:
        gc.enable()


def test_a_call_that_fails_leaves_its_output_able_to_carry_values(cpu, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    y = cpu.full(1024, 1, "float32")
    with cpu.capture() as graph:
        for _ in range(3):
            y = cpu.pointwise("add", y, 1)
        given = cpu.empty(1024, "float32")
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(type(cpu._runner.queue), "record", interrupt)
            cpu.copy(y, out=given)
        result = cpu.copy(given)
    given.copy_from(np.full(1024, 7, "float32"))
    graph.launch()
    assert (result[0].item(), y[0].item()) == (7, 4)
