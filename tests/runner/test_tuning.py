import json
import logging
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import (
    REFERENCE,
    assert_equal,
    assert_within,
    normal,
    put,
    small_integers,
    viewed,
    wide,
)

from pycudnn import Cudnn, disk_cache
from pycudnn.runner.choosing import winner

X, W = small_integers((4, 16, 12, 12), "f2", most=1), small_integers((16, 16, 3, 3), "f2", most=1)
Y = REFERENCE.conv(X, W)


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PYCUDNN_CACHE", str(tmp_path))


@pytest.fixture
def tuner(device):
    with Cudnn(device, autotune=True) as handle:
        yield handle


def test_the_first_choice_stays_unless_it_is_clearly_beaten():
    assert winner([[10, 10.1, 10.2], [9.9, 10, 10], [12, 12, 12]]) == 0
    assert winner([[8, 10, 12], [9, 9, 9]]) == 0
    assert winner([[10, 10.1, 10.2], [9, 9, 30], [8, 8.5, 9]]) == 2


@pytest.mark.parametrize(("old", "beta", "expected"), [(10, 1, 16), (np.nan, 0, 6)])
def test_tuning_never_touches_the_output(tuner, side, old, beta, expected):
    x, w, out = (put(tuner, side, np.full((1, 1, 1, 1), v, np.float32)) for v in (2, 3, old))
    assert_equal(tuner.conv(x, w, out=out, alpha=1, beta=beta), expected)
    assert tuner.last_plan.chosen_by == ("heuristic" if tuner.device == "cpu" else "tuning")


@pytest.mark.gpu
@pytest.mark.parametrize(("biased", "activation"), [(True, "relu"), (True, None), (False, None)])
def test_no_tf32_candidate_loses_nan(biased, activation):
    """cuDNN 9.19 offers one that does."""
    x, w = np.ones((16, 64, 56, 56), "f4"), np.ones((256, 64, 1, 1), "f4")
    x[0, 0, 0, 0] = np.nan
    with Cudnn(tf32=True) as dnn:
        operands = [
            *(dnn.to_device(a, layout="channels_last") for a in (x, w)),
            dnn.zeros(256, "f4"),
        ]
        dnn.conv(*operands[: 2 + biased], activation=activation)
        for candidate in dnn.candidates():
            dnn.pin(candidate)
            assert_equal(
                dnn.conv(*operands[: 2 + biased], activation=activation)[0, 0, 0, :2], [np.nan, 64]
            )


def test_float32_stays_true_float32(tuner):
    value, identity = np.float32(1 + 2**-12), np.eye(64, dtype="f4").reshape(64, 64, 1, 1)
    x = np.full((8, 64, 16, 16), value)
    assert_equal(tuner.conv(x, identity), value)
    for candidate in tuner.candidates():
        tuner.pin(candidate)
        assert_equal(tuner.conv(x, identity), value)


@pytest.mark.gpu
@pytest.mark.parametrize("limit", [2**20, 0])
def test_the_workspace_limit_holds_and_scratch_is_released(limit):
    x, w = small_integers((16, 64, 56, 56)), small_integers((64, 64, 5, 5))
    with Cudnn(autotune=True, workspace_limit=limit) as dnn:
        y = dnn.conv(dnn.to_device(x), dnn.to_device(w))
        assert_equal(y[-1], REFERENCE.conv(x[-1], w))
        assert (dnn.last_plan.chosen_by, dnn.last_plan.workspace <= limit) == ("tuning", True)
        assert max(candidate.workspace for candidate in dnn.candidates()) <= limit


@pytest.mark.gpu
def test_scratch_memory_is_freed(monkeypatch):
    from pycudnn._ffi import lib
    from pycudnn.device.cuda.device import open_gpu

    # A patch on the class would be hidden by the method that other tests restore on the instance.
    device = open_gpu(0)
    allocate, addresses = device.allocate, []

    def noting(nbytes):
        memory = allocate(nbytes)
        addresses.append(memory.value)
        return memory

    with Cudnn(autotune=True, workspace_limit=0) as dnn:
        x, w, y = (viewed(each, "last", dnn) for each in (X, W, Y))
        monkeypatch.setattr(device, "allocate", noting)
        dnn.conv(x, w, out=y)
        assert addresses
        assert not lib.pc_locate(addresses[0]).memory_type


@pytest.mark.gpu
@pytest.mark.parametrize("direction", ["plain", "fused", "data", "filter", "matmul"])
@pytest.mark.parametrize(
    ("dtype", "view", "channels"),
    [
        ("f2", "last", 64),
        ("f2", "last", 3),
        ("f2", "first", 8),
        ("f4", "first", 32),
        ("f8", "last", 8),
    ],
)
def test_every_candidate_is_right(direction, dtype, view, channels):
    x, w = normal((4, channels, 14, 14), dtype), normal((32, channels, 3, 3), dtype)
    dy, bias = normal((4, 32, 14, 14), dtype), normal((32,), dtype)
    x[0, 0, 0, 0] = np.nan
    call = {
        "plain": lambda d, x, w, dy, b: d.conv(x, w, padding=1),
        "fused": lambda d, x, w, dy, b: d.conv(x, w, b, padding=1, residual=dy, activation="relu"),
        "data": lambda d, x, w, dy, b: d.conv_backward_data(w, dy, x.shape, padding=1),
        "filter": lambda d, x, w, dy, b: d.conv_backward_filter(x, dy, w.shape, padding=1),
        "matmul": lambda d, x, w, dy, b: d.matmul(x[0, 0], dy[0, :, 0].T, b, activation="relu"),
    }[direction]
    arrays = x, w, dy, bias
    expected = call(REFERENCE, *map(wide, arrays))
    terms = call(REFERENCE, *(abs(wide(each)) for each in arrays))
    with Cudnn() as dnn:
        operands = [viewed(each, view, dnn) for each in arrays]
        call(dnn, *operands)
        found = dnn.candidates()
        assert [each.seconds for each in found] == sorted(each.seconds for each in found)
        assert len({(each.engine, each.route) for each in found}) == len(found) > (dtype != "f8")
        for candidate in found:
            dnn.pin(candidate)
            result, plan = call(dnn, *operands), dnn.last_plan
            assert (plan.chosen_by, plan.algorithm) == ("pin", candidate.algorithm)
            assert_within(result, expected, terms)
    if channels == 3 and direction != "matmul":
        assert {"4 channels", "8 channels"} <= {each.route[0] for each in found}


@pytest.mark.gpu
def test_deterministic_holds_for_every_candidate():
    x = normal((16, 16, 32, 32))
    with Cudnn(deterministic=True) as dnn:
        dnn.conv_backward_filter(x, x, (16, 16, 3, 3), padding=1)
        for candidate in dnn.candidates():
            dnn.pin(candidate)
            runs = (dnn.conv_backward_filter(x, x, (16, 16, 3, 3), padding=1) for _ in range(4))
            assert len({each.tobytes() for each in runs}) == 1


@pytest.mark.gpu
def test_a_result_is_remembered_for_the_same_settings(caplog):
    def run(**settings):
        with Cudnn(autotune=True, **settings) as dnn:
            assert_equal(dnn.conv(X, W), Y)
            return dnn.last_plan

    with caplog.at_level(logging.INFO, "pycudnn"):
        first, second = run(), run()
    assert (first.chosen_by, second.chosen_by) == ("tuning", "disk cache")
    assert (first.engine, first.algorithm) == (second.engine, second.algorithm)
    assert [message.split()[1] for message in caplog.messages] == ["timing", "chose"]
    assert run(deterministic=True).chosen_by == "tuning"


@pytest.mark.gpu
@pytest.mark.parametrize(
    "record",
    [
        b"\xff",
        b"[]",
        {"engine": "graph", "route": ["", "engine 999"]},
        {"engine": "os", "route": []},
    ],
)
def test_a_record_that_leads_nowhere_is_tuned_again(record, monkeypatch):
    payload = record if isinstance(record, bytes) else json.dumps(record).encode()
    monkeypatch.setattr(disk_cache, "read", lambda kind, key: payload if kind == "tuning" else None)
    with Cudnn(autotune=True) as dnn:
        assert_equal(dnn.conv(X, W), Y)
        assert dnn.last_plan.chosen_by == "tuning"


@pytest.mark.gpu
def test_a_compiled_plan_comes_back_from_disk():
    for _ in range(2):
        with Cudnn() as dnn:
            y = dnn.conv(viewed(X, "last", dnn), W, activation="leaky_relu")
            assert_within(y, REFERENCE.conv(wide(X), wide(W), activation="leaky_relu"))
            assert dnn.last_plan.fused
        assert sum(entry.name.startswith("plan") for entry in disk_cache.entries()) == 1


@pytest.mark.gpu
def test_a_capture_runs_untuned_and_the_next_call_tunes():
    with Cudnn(autotune=True) as dnn:
        x, w = dnn.to_device(X), dnn.to_device(W)
        with dnn.capture() as graph:
            y = dnn.conv(x, w)
            with pytest.raises(ValueError, match="during a capture"):
                dnn.candidates()
        assert dnn.last_plan.chosen_by == "heuristic"
        graph.launch()
        assert_equal(y, Y)
        dnn.conv(x, w)
        assert dnn.last_plan.chosen_by == "tuning"


@pytest.mark.gpu
def test_two_threads_tune_at_once():
    def work(size):
        with Cudnn(autotune=True) as dnn:
            for height in range(size, size + 4):
                assert_equal(dnn.conv(X[:, :, :height], W), Y[:, :, : height - 2])

    with ThreadPoolExecutor(2) as threads:
        list(threads.map(work, (3, 8)))


@pytest.mark.gpu
def test_a_pin_crosses_handles_and_ends_with_clear(gpu):
    gpu.conv(X, W)
    plan = gpu.last_plan
    gpu.activation(X, "relu")
    slowest = pickle.loads(pickle.dumps(gpu.candidates(plan)[-1]))
    with Cudnn(autotune=True) as dnn:
        dnn.pin(slowest)
        assert_equal(dnn.conv(X, W), Y)
        assert (dnn.last_plan.chosen_by, dnn.last_plan.algorithm) == ("pin", slowest.algorithm)
        dnn.pin(slowest)
        assert dnn.candidates()
        dnn.clear()
        dnn.conv(X, W)
        assert dnn.last_plan.chosen_by == "tuning"


def test_bad_requests(dnn):
    with pytest.raises(ValueError, match="Make the call first"):
        dnn.candidates()
    with pytest.raises(TypeError, match="value of last_plan"):
        dnn.candidates("conv")
    with pytest.raises(TypeError, match="not int"):
        dnn.pin(0)
    with pytest.raises(TypeError, match="autotune must be True or False"):
        Cudnn("cpu", autotune="yes")
    dnn.activation(X, "relu")
    assert dnn.candidates() == []
