"""In a captured graph a call waits for the calls whose memory it meets, and for no others."""

from dataclasses import replace

import numpy as np
import pytest
from captured_graphs import Edges
from support import assert_equal, small_integers

from pycudnn import DeviceBuffer, RnnDescriptor, raw
from pycudnn._ffi import ffi, lib
from pycudnn.ops.matmul import MATMUL
from pycudnn.ops.softmax import SOFTMAX
from pycudnn.problems.problem import Problem
from pycudnn.runner import accesses
from pycudnn.runner.composition import Composer
from pycudnn.runner.operation import Operation
from pycudnn.runner.schedule import MAX_BRANCHES


def parents(cpu, *calls):
    with cpu.capture():
        for call in calls:
            call()
        return Edges(cpu).parents


@pytest.fixture
def arrays(cpu):
    return [cpu.zeros((8, 8), "float32") for _ in range(4)]


def test_reads_run_side_by_side_between_the_writes(cpu, arrays):
    a, b, c, d = arrays
    copies = [(d, a), (a, b), (a, c), (d, a), (d, a), (b, c)]
    calls = [lambda x=x, out=out: cpu.copy(x, out=out) for x, out in copies]
    assert parents(cpu, *calls) == [set(), {0}, {0}, {1, 2}, {3}, {1, 2}]


@pytest.mark.parametrize(
    ("first", "second", "meet"),
    [
        (np.s_[:4], np.s_[4:], False),
        (np.s_[:5], np.s_[4:], True),
        (np.s_[:, :4], np.s_[:, 4:], False),
        (np.s_[:, ::2], np.s_[::-1, 1::2], False),
        (np.s_[:, 3], np.s_[7], True),
        (np.s_[::-1], np.s_[0, 0], True),
        (np.s_[:], np.s_[:0], False),
    ],
)
@pytest.mark.parametrize("aliased", [False, True])
def test_views_meet_where_they_share_a_byte(cpu, arrays, first, second, meet, aliased):
    a, b, *_ = arrays
    same = DeviceBuffer.from_pointer(a.ptr, a.shape, a.dtype) if aliased else a
    calls = lambda: cpu.copy(b[first], out=a[first]), lambda: cpu.copy(same[second])
    assert parents(cpu, *calls)[1] == ({0} if meet else set())


def test_a_write_with_gaps_hides_no_earlier_write_between_them(cpu, arrays):
    a, b, *_ = arrays
    writes = [lambda n=n: cpu.copy(b[n], out=a[n]) for n in (np.s_[1], np.s_[::2])]
    assert parents(cpu, *writes, lambda: cpu.copy(a[1])) == [set(), set(), {0}]


def test_many_views_of_one_array_still_wait(cpu, monkeypatch):
    monkeypatch.setattr(accesses, "MAX_VIEWS", 4)
    a, column = cpu.zeros((8, 12), "float32"), cpu.zeros(8, "float32")
    with cpu.capture():
        for n in range(12):
            cpu.copy(column, out=a[:, n])
        cpu.copy(a[0])
        assert Edges(cpu).ancestors[-1] == set(range(12))


def test_state_that_calls_update_orders_them(cpu, arrays):
    x, state, other = arrays[0], cpu.dropout_state(1), cpu.dropout_state(2)
    drops = [lambda s=s: cpu.dropout(x, 0.5, s) for s in (state, other, state)]
    assert parents(cpu, *drops) == [set(), set(), {0}]
    scale, bias, mean, var = (cpu.zeros(8, "float32") for _ in range(4))
    norms = [
        lambda: cpu.batch_norm_training(x, scale, bias, running_mean=mean, running_var=var),
        lambda: cpu.batch_norm_training(x, scale, bias),
        lambda: cpu.batch_norm_inference(x, scale, bias, mean, var),
    ]
    assert parents(cpu, *norms) == [set(), set(), {0}]


@pytest.mark.parametrize("fused", [False, True])
def test_a_plan_with_hidden_state_runs_alone(cpu, arrays, monkeypatch, fused):
    plain = SOFTMAX.engines["reference"]
    monkeypatch.setitem(
        SOFTMAX.engines, "reference", lambda *a: replace(plain(*a), runs_alone=True)
    )
    x, softmax = cpu.zeros(8, "float32"), cpu.fuse(cpu.softmax) if fused else cpu.softmax

    def copy():
        cpu.copy(arrays[0])

    found = parents(cpu, copy, copy, lambda: softmax(x), copy, copy)
    assert found == [set(), set(), {0, 1}, {2}, {2}]


def test_the_gradients_of_a_convolution_meet_in_no_reused_memory(cpu):
    w, activations = cpu.zeros((4, 4, 3, 3), "float32"), [cpu.zeros((2, 4, 8, 8), "float32")]
    with cpu.capture():
        for _ in range(10):
            activations.append(cpu.conv(activations[-1], w, padding=1))
        dy, gradients = activations.pop(), []
        while activations:
            gradients.append(cpu.conv_backward_filter(activations.pop(), dy, w.shape, padding=1))
            dy = cpu.conv_backward_data(w, dy, dy.shape, padding=1)
        ancestors = Edges(cpu).ancestors
    for filter_gradient in range(10, 30, 2):
        assert filter_gradient not in ancestors[filter_gradient + 1]


def cube(problem, target):
    steps = Composer(problem)
    square = steps.call(MATMUL, steps["x"], steps["x"], options=(None,))
    steps.call(MATMUL, square, steps["x"], None, None, steps["out"], options=(None,))
    return steps.answer("cube")


CUBE = Operation(
    "cube", ("x",), lambda x: Problem({"x": x}, {"out": x}, None), {"composition": cube}
)


def test_scratch_memory_is_shared_in_a_chain_and_not_across_branches(cpu, arrays):
    a, b, c, d = arrays
    with cpu.capture():
        for operands in ((a, b), (a, c), (c, d)):
            cpu._run(CUBE, operands)
        scratches = [run.args[0][-1] for run, _ in cpu._runner.queue.nodes]
        assert Edges(cpu).parents == [set(), set(), {1}]
    assert scratches[0] != scratches[1] == scratches[2]


def test_the_number_of_branches_is_bounded(cpu, arrays):
    found = parents(cpu, *[lambda: cpu.copy(arrays[0])] * 3 * MAX_BRANCHES)
    assert found == [{n - MAX_BRANCHES} if n >= MAX_BRANCHES else set() for n in range(len(found))]


def test_other_work_on_the_stream_is_a_barrier(cpu, arrays):
    def copy():
        cpu.copy(arrays[0])

    def foreign():
        cpu._runner.queue.record(print, [], ())

    assert parents(cpu, copy, copy, foreign, copy, copy) == [set(), set(), {0, 1}, {2}, {2}]


def test_what_a_failed_call_has_recorded_is_waited_for(cpu, arrays, monkeypatch):
    queue, record = cpu._runner.queue, cpu._runner.queue.record

    def copy():
        cpu.copy(arrays[0])

    def fail_half_way(*arguments):
        record(*arguments)
        monkeypatch.undo()
        raise KeyboardInterrupt

    def failing():
        monkeypatch.setattr(queue, "record", fail_half_way)
        with pytest.raises(KeyboardInterrupt):
            copy()

    assert parents(cpu, copy, failing, copy) == [set(), set(), {0, 1}]


def slow_sevens(gpu):
    """A function whose calls take milliseconds, so that a missing edge shows as old values."""
    a = gpu.to_device(np.full((2048, 2048), 1 / 2048, "float64"))
    return lambda out: gpu.copy(gpu.matmul(gpu.matmul(a, a), a)[0], out=out, alpha=7 * 2048)


@pytest.mark.gpu
@pytest.mark.parametrize("way", ["raw", "handle"])
def test_cudnn_calls_from_outside_are_barriers(gpu, way):
    x, y, fill = gpu.zeros(2048, "float64"), gpu.zeros(2048, "float64"), slow_sevens(gpu)
    described = raw.cudnnCreateTensorDescriptor()
    raw.cudnnSetTensorNdDescriptor(
        described, raw.CUDNN_DATA_DOUBLE, 4, (1, 1, 1, 2048), (2048,) * 3 + (1,)
    )
    with gpu.capture() as graph:
        fill(x)
        gpu.copy(y)  # The last call is on another branch.
        if way == "raw":
            raw.cudnnScaleTensor(gpu, described, x, np.float64(2))
        else:
            assert not lib.cudnnScaleTensor(
                gpu.handle, int(described), x.ptr, ffi.new("double *", 2)
            )
        gpu.copy(x, out=y)
    graph.launch()
    assert_equal(y, 14)


@pytest.mark.gpu
def test_the_driver_gets_the_branches(gpu):
    x, queue = gpu.zeros(8, "float32"), gpu._runner.queue
    with gpu.capture():
        a, b = gpu.pointwise("add", x, 1), gpu.pointwise("add", x, 2)
        assert len(queue.capture_dependencies()) == 2
        gpu.pointwise("add", a, b)
        assert len(queue.capture_dependencies()) == 1
        raw.cudnnGetStream(gpu)
        gpu.pointwise("add", x, 1)
        assert len(queue.capture_dependencies()) == 1


@pytest.mark.gpu
def test_a_recurrent_network_and_a_large_batch_norm_run_alone(gpu):
    descriptor = RnnDescriptor("gru", 8, 8)
    x, w = gpu.zeros((2, 1, 8), "float32"), gpu.zeros(descriptor.weight_size, "float32")
    images = gpu.zeros((32, 64, 64, 64), "float16", layout="channels_last")
    ones = gpu.full(64, 1, "float32")
    for call in (
        lambda: gpu.rnn(x, w, descriptor),
        lambda: gpu.batch_norm_training(images, ones, ones),
    ):
        call()
        assert gpu._runner.last_call.chosen.plan.runs_alone


def convolutions(dnn, x):
    w = x[: 64 * 9 * 64].reshape(64, 3, 3, 64).transpose(0, 3, 1, 2)
    x = x.reshape(4, 32, 32, 64).transpose(0, 3, 1, 2)
    y = dnn.conv(x, w, padding=1)
    dx = dnn.conv_backward_data(w, y, x.shape, padding=1)
    return dx, dnn.conv_backward_filter(x, y, w.shape, padding=1)


def long_products(dnn, x):
    return (dnn.matmul(x.reshape(16, -1), x.reshape(-1, 16)),)


def attention(dnn, x):
    q = x.reshape(2, 4, 512, 64)
    y, saved = dnn.attention_training(q, q, q)
    return dnn.attention(q, q, q), *dnn.attention_backward(y, saved)


def reductions(dnn, x):
    return dnn.reduce(x, "sum"), dnn.cumsum(x.reshape(2, -1), 1)


@pytest.mark.gpu
@pytest.mark.parametrize("work", [convolutions, long_products, attention, reductions])
def test_one_plan_runs_on_several_branches_at_once(gpu, work):
    """It would fail if a library kept state on the device in its handle or in a plan."""
    inputs = [gpu.to_device(small_integers((2**18,), "f2", seed, 1)) for seed in range(8)]
    expected = [[each.to_host() for each in work(gpu, x)] for x in inputs]
    with gpu.capture() as graph:
        results = [work(gpu, x) for x in inputs]
    assert all(np.isfinite(array).all() for arrays in expected for array in arrays)
    for _ in range(5):
        graph.launch()
        for buffers, arrays in zip(results, expected):
            for buffer, array in zip(buffers, arrays):
                np.testing.assert_allclose(buffer.to_host(), array, 0, 4e-3 * abs(array).max())
