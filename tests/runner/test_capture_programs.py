"""Random programs give the same results fused, captured and call by call."""

from functools import partial

import numpy as np
import pytest
from captured_graphs import Edges
from random_programs import draw

from pycudnn.runner import accesses, arena


def call_by_call(dnn, program, arrays):
    """The results and the arguments after each of two runs."""
    buffers = [dnn.to_device(array) for array in arrays]
    return [[each.to_host() for each in (*program(dnn, *buffers), *buffers)] for _ in range(2)]


def assert_same(buffers, expected, tolerance):
    for buffer, array in zip(buffers, expected, strict=True):
        assert abs(array).max() <= 1.001
        np.testing.assert_allclose(buffer.to_host(), array, 0, tolerance)


@pytest.mark.parametrize("seed", range(16))
def test_two_replays_equal_two_runs(dnn, seed):
    program, arrays = draw(seed)
    buffers = [dnn.to_device(array) for array in arrays]
    with dnn.capture() as graph:
        results = program(dnn, *buffers)
    for expected in call_by_call(dnn, program, arrays):
        graph.launch()
        assert_same((*results, *buffers), expected, 1e-4)  # A capture may choose other plans.


@pytest.mark.parametrize("captured", [False, True])
@pytest.mark.parametrize("seed", range(16))
def test_two_fused_runs_equal_two_runs(dnn, seed, captured):
    program, arrays = draw(seed)
    fused, buffers = dnn.fuse(partial(program, dnn)), [dnn.to_device(array) for array in arrays]
    if captured:
        with dnn.capture() as graph:
            results = fused(*buffers)
    for expected in call_by_call(dnn, program, arrays):
        if captured:
            graph.launch()
        else:
            results = fused(*buffers)
        assert_same((*results, *buffers), expected, 1e-4)


@pytest.mark.parametrize("limits", ["usual", "tight"])
@pytest.mark.parametrize("seed", range(40))
def test_any_order_that_the_edges_allow_gives_the_same_bits(cpu, seed, limits, monkeypatch):
    if limits == "tight":
        monkeypatch.setattr(arena, "MAX_EXTRA_BYTES", 0)
        monkeypatch.setattr(accesses, "MAX_VIEWS", 3)
    program, arrays = draw(seed)
    buffers = [cpu.to_device(array) for array in arrays]
    with cpu.capture() as graph:
        results = program(cpu, *buffers)
        edges = Edges(cpu)
    for order, expected in zip((None, seed), call_by_call(cpu, program, arrays)):
        edges.replay(order)
        assert_same((*results, *buffers), expected, 0)
    graph.close()
