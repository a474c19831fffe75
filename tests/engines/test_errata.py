"""The table of errata says what its sources do, and every way of choosing a plan obeys it."""

import json
import warnings
from dataclasses import replace

import errata_page
import numpy as np
import pytest
from absent_gpu import card
from convolution_passes import PASSES, Layer, engine_number
from support import REFERENCE, assert_equal, small_integers

from pycudnn import Cudnn, disk_cache
from pycudnn._ffi import loader
from pycudnn.engines import Plan, Refusal, Rewrite, errata
from pycudnn.ops.attention import ATTENTION, BACKWARD, support
from pycudnn.ops.convolution import classic, cudnn, graph
from pycudnn.problems.tensor import Tensor
from pycudnn.runner import choosing
from pycudnn.runner.fingerprint import fingerprint
from pycudnn.runner.prepare import checked

FLAT, SOLID = Layer((8, 64, 28, 28), (64, 64, 3, 3)), Layer((2, 32, 8, 8, 8), (32, 32, 3, 3, 3))
LONG = Layer((64, 8, 224, 224), (8, 8, 3, 3))
DEPTHWISE_12, DEPTHWISE_16 = (Layer((8, c, 28, 28), (c, 1, 3, 3)) for c in (12, 16))
PADDED_15, PADDED_16 = (Layer((2, 64, 80), (64, 64, taps)) for taps in (31, 33))
LAST = "channels_last"


def pretend(monkeypatch, name, version):
    library = replace(getattr(loader, name)(), version=version)
    monkeypatch.setattr(loader, name, lambda: library)


@pytest.mark.parametrize(
    ("layer", "direction", "dtype", "architecture", "version", "cublas", "engines"),
    [
        (SOLID, "forward", "bfloat16", 80, (9, 7, 1), (12, 9), []),
        (SOLID, "forward", "bfloat16", 80, (9, 8, 0), (12, 9), [23]),
        (SOLID, "forward", "float32", 90, (9, 14, 0), (12, 9), [23]),
        (SOLID, "forward", "bfloat16", 80, (9, 15, 0), (12, 9), []),
        (FLAT, "forward", "bfloat16", 80, (9, 10, 2), (12, 9), []),
        (SOLID, "backward_data", "float16", 90, (9, 19, 0), (13, 1), [23, 2]),
        (FLAT, "backward_data", "float16", 90, (9, 19, 0), (13, 1), [2]),
        (FLAT, "backward_data", "bfloat16", 90, (9, 19, 0), (13, 1), []),
        (FLAT, "forward", "float16", 86, (9, 23, 0), (12, 9), []),
        (FLAT, "forward", "float16", 86, (9, 23, 1), (12, 9), [5]),
        (FLAT, "forward", "float16", 89, (9, 23, 1), (12, 9), []),
        (FLAT, "forward", "float16", 86, (9, 24, 0), (12, 9), []),
        (FLAT, "forward", "float16", 120, (9, 22, 0), (12, 9), []),
        (FLAT, "forward", "float16", 120, (9, 23, 0), (12, 9), [58]),
        (FLAT, "backward_data", "float16", 120, (9, 29, 0), (13, 6, 0), [63, 2]),
        (FLAT, "backward_filter", "float16", 120, (9, 29, 0), (13, 6, 0), [63, 17]),
        (FLAT, "forward", "float16", 120, (9, 29, 0), (13, 6, 1), []),
        (FLAT, "forward", "float16", 100, (9, 29, 0), (12, 9), []),
        (FLAT, "backward_filter", "bfloat16", 90, (9, 19, 0), (13, 1), [17, 47, 24]),
        (FLAT, "backward_filter", "float32", 90, (9, 19, 0), (13, 1), [17]),
        (LONG, "backward_filter", "float32", 90, (9, 19, 0), (13, 1), [17, 67]),
        (DEPTHWISE_16, "backward_filter", "float16", 90, (9, 19, 0), (13, 1), [17, 61]),
        (DEPTHWISE_16, "backward_filter", "float32", 90, (9, 19, 0), (13, 1), [17]),
        (DEPTHWISE_12, "backward_filter", "float16", 90, (9, 19, 0), (13, 1), [17]),
        (PADDED_15, "backward_data", "float16", 90, (9, 19, 0), (13, 1), [2]),
        (PADDED_16, "backward_data", "float16", 90, (9, 19, 0), (13, 1), [2, 73, 76]),
        (PADDED_16, "backward_data", "float32", 90, (9, 19, 0), (13, 1), []),
        (PADDED_16, "backward_data", "float16", 100, (9, 19, 0), (13, 1), [2]),
    ],
)
def test_the_edges_of_each_erratum_of_convolution(
    monkeypatch, layer, direction, dtype, architecture, version, cublas, engines
):
    pretend(monkeypatch, "cublaslt", cublas)
    pretend(monkeypatch, "cudnn", version)
    found = cudnn.errata(layer.problem(direction, dtype, LAST), card(architecture))
    assert [each.engine for each in found] == engines


def attention(queries=128, keys=128, key_heads=4, width=64, causal=False, window=None, back=False):
    q = Tensor.dense((2, 4, queries, width), "float16")
    k = Tensor.dense((2, key_heads, keys, width), "float16")
    inputs, band = [q, k, k, *[None] * 4], (causal, window, "default")
    if not back:
        return checked(ATTENTION, [*inputs, None], band, "none")
    saved = q, Tensor.dense(q.shape[:3], "float32"), None
    return checked(BACKWARD, [q, *inputs, *saved, *[None] * 4], (*band, 0.0, "", False), "none")


@pytest.mark.parametrize(
    ("call", "architecture", "faulty", "sound"),
    [
        ({}, 90, [(9, 1, 0), (9, 10, 1)], [(9, 10, 2)]),
        ({"width": 192, "back": True}, 90, [(9, 11, 0), (9, 12, 0)], [(9, 10, 2), (9, 13, 0)]),
        ({"width": 192}, 90, [], [(9, 12, 0)]),
        ({"keys": 1100, "window": (5, 5)}, 90, [(9, 14, 0)], [(9, 13, 1), (9, 14, 1)]),
        ({"queries": 1, "key_heads": 2, "causal": "top_left"}, 90, [(9, 18, 1)], [(9, 19, 0)]),
        ({"queries": 1, "key_heads": 2, "causal": "bottom_right"}, 90, [], [(9, 18, 1)]),
        ({"queries": 1}, 100, [(9, 19, 0), (9, 24, 0), (9, 25, 0)], [(9, 24, 1), (9, 25, 1)]),
        ({"queries": 1}, 120, [], [(9, 19, 0)]),
        ({"queries": 2}, 100, [], [(9, 19, 0)]),
        ({}, 75, [(9, 19, 0)], []),
    ],
)
def test_the_edges_of_each_erratum_of_attention(monkeypatch, call, architecture, faulty, sound):
    problem, target = attention(**call), card(architecture)
    for version in faulty + sound:
        pretend(monkeypatch, "cudnn", version)
        assert bool(support.refusal(problem, target)) == (version in faulty), version


def test_attention_takes_another_form_where_that_avoids_the_fault(monkeypatch):
    uneven, ordered = attention(keys=100, back=True), attention(back=True)
    for version, masked in ((9, 15, 0), True), ((9, 15, 1), False):
        pretend(monkeypatch, "cudnn", version)
        assert support.needs_length_mask(uneven, card(90)) == masked
    assert support.refusal(ordered, card(100, deterministic=True))
    pretend(monkeypatch, "cudnn", (9, 18, 1))
    assert not support.refusal(ordered, card(100, deterministic=True))
    ragged = [n for n in (86, 90, 120) if support.has_ragged_plans(ordered, card(n))]
    assert ragged == [86, 90, 120]
    assert [
        n for n in ragged if support.has_ragged_plans(ordered, card(n, deterministic=True))
    ] == [90]


class TestAnEngineThatBecomesBarred:
    """It is cuDNN's real first choice, and was chosen before its erratum was known."""

    CALL = "forward", "float16", LAST

    @pytest.fixture
    def first(self):
        return FLAT.prepared(*self.CALL, card(80)).chosen.plan

    @pytest.fixture
    def bar(self, first, monkeypatch):
        erratum = errata.Erratum("forward", engine_number(first), "is wrong", "this test")
        return lambda: monkeypatch.setattr(errata, "ERRATA", (erratum,))

    def assert_it_is_dropped(self, target, chosen_by, first, bar):
        before = FLAT.prepared(*self.CALL, target).chosen
        assert (before.by, before.plan.route) == (chosen_by, first.route)
        bar()
        after = FLAT.prepared(*self.CALL, target).chosen
        assert (after.by, after.engine) == ("heuristic", "graph")
        assert engine_number(after.plan) != engine_number(first)

    def mark(self, target):
        return fingerprint(PASSES["forward"], FLAT.problem(*self.CALL), target.settings)

    def test_leaves_the_heuristics_choice(self, first, bar):
        self.assert_it_is_dropped(card(80), "heuristic", first, bar)

    def test_leaves_tuning(self, first, bar):
        before = set(map(engine_number, FLAT.each_plan(*self.CALL, card(80))))
        bar()
        after = set(map(engine_number, FLAT.each_plan(*self.CALL, card(80))))
        assert after
        assert before - after == {engine_number(first)}

    def test_leaves_a_pin(self, first, bar):
        target = card(80)
        target.pins[self.mark(target)] = "graph", first.route
        self.assert_it_is_dropped(target, "pin", first, bar)

    def test_leaves_the_disk_cache(self, first, bar, monkeypatch):
        monkeypatch.setattr(choosing, "_tune", lambda *_: None)  # Timing needs a GPU.
        target, record = card(80, autotune=True), {"engine": "graph", "route": first.route}
        key = target.platform, self.mark(target)
        disk_cache.write("tuning", key, json.dumps(record).encode())
        self.assert_it_is_dropped(target, "disk cache", first, bar)


@pytest.mark.parametrize(
    ("layer", "algorithm", "dtype"),
    [
        (DEPTHWISE_16, None, "float32"),
        (DEPTHWISE_16, "algo_1", "float16"),
        (DEPTHWISE_12, None, "float16"),
    ],
)
def test_an_unnamed_algo_1_avoids_engine_61_in_float32(monkeypatch, layer, algorithm, dtype):
    """Only a GPU plans a classic call, so this shows no more than what cuDNN is asked for."""
    monkeypatch.setattr(classic._Call, "_plan", lambda call, *_: Rewrite(call._problem))
    problem = layer._replace(algorithm=algorithm).problem("backward_filter", "float16", LAST)
    call = classic._Call(problem, card(90, engine="classic"), graph.first_adds_in_half)
    assert call._answer(None, "algo_1", True).problem.output.dtype == dtype


class TestTheClassicEngine:
    @pytest.fixture(autouse=True)
    def no_algorithms(self, monkeypatch):
        """Only a GPU lists them."""
        monkeypatch.setattr(classic._Call, "choices", lambda _: Plan(None, "any"))

    def answer(self, layer, target):
        problem = layer.problem("backward_data", "float16", LAST)
        return classic.plan(graph.first_adds_in_half, problem, target)

    def test_is_neither_chosen_nor_tuned_under_an_erratum(self):
        assert "engine 23" in self.answer(SOLID, card(90, autotune=True)).reason
        assert not isinstance(self.answer(FLAT, card(90, autotune=True)), Refusal)

    def test_takes_a_wide_padding_into_x(self):
        layer = Layer((2, 64, 80), (64, 64, 41))
        narrower = self.answer(layer, card(90, engine="classic"))
        assert narrower.problem.params.padding[-1] == (15, 15)
        assert (narrower.problem["x"].shape[-1], narrower.origins["x"][-1]) == (90, 5)

    def test_gives_a_named_fft_its_wide_padding_with_no_warning(self):
        layer = Layer((2, 64, 80), (64, 64, 41))._replace(algorithm="fft")
        with warnings.catch_warnings(action="error"):
            assert not isinstance(self.answer(layer, card(90)), Refusal | Rewrite)

    @pytest.mark.parametrize(("algorithm", "engine"), [("algo_1", "auto"), (None, "classic")])
    def test_runs_and_warns_once_when_it_is_named(self, algorithm, engine):
        target, layer = card(90, engine=engine), SOLID._replace(algorithm=algorithm)
        with pytest.warns(RuntimeWarning, match="engine 23 .* numerical faults") as caught:
            answers = [self.answer(layer, target) for _ in range(2)]
        assert [each.filename for each in caught] == [__file__]
        assert not any(isinstance(answer, Refusal) for answer in answers)


@pytest.mark.gpu
def test_a_gpu_tunes_without_the_classic_engine_and_runs_it_when_named():
    w, dy = small_integers((16, 16, 3, 3, 3)), small_integers((2, 16, 4, 4, 4))
    arguments = w, dy, (2, 16, 6, 6, 6)
    expected = REFERENCE.conv_backward_data(*arguments)
    with Cudnn() as dnn, warnings.catch_warnings(action="error", category=RuntimeWarning):
        assert_equal(dnn.conv_backward_data(*arguments), expected)
        engines = {each.engine for each in dnn.candidates()}
        assert "graph" in engines
        assert "classic" not in engines
    with Cudnn(engine="classic") as dnn, pytest.warns(RuntimeWarning, match="engine 23") as caught:
        assert_equal(dnn.conv_backward_data(*arguments), expected)
        assert_equal(dnn.conv_backward_data(*arguments, alpha=2), 2 * expected)
    assert sum("engine 23" in str(each.message) for each in caught) == 1


@pytest.mark.gpu
@pytest.mark.parametrize("algorithm", ["fft", "fft_tiling"])
def test_a_named_fft_is_right_under_a_wide_padding(algorithm):
    w, dy = small_integers((64, 64, 41)), small_integers((2, 64, 80))
    expected = REFERENCE.conv_backward_data(w, dy, dy.shape, padding=20)
    with Cudnn(tf32=True) as dnn, warnings.catch_warnings(action="error", category=RuntimeWarning):
        dx = dnn.conv_backward_data(w, dy, dy.shape, padding=20, algorithm=algorithm)
    assert np.linalg.norm(dx - expected) < 2e-3 * np.linalg.norm(expected)


def test_the_page_has_the_table():
    page = errata_page.PAGE.read_text()
    assert errata_page.table() + "\n" in page, "run tests/helpers/errata_page.py"
