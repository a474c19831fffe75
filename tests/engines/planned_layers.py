"""Common layers on every card. test_matrix.py runs these tests with each cuDNN.

A plan that builds is no evidence that it is right, and a real GPU is offered more engines than its
profile is. So this shows only that no card is left with a barred engine, a naive one, or none.
"""

from itertools import islice, product

import pytest
from absent_gpu import CARDS, WHOLE_MATRIX, card
from attention_cases import CASES
from compiled_attention import planned
from convolution_passes import PASSES, Layer, engine_number

from pycudnn._ffi import loader
from pycudnn.engines import Plan, Refusal, Rewrite
from pycudnn.ops import matmul
from pycudnn.ops.attention import decoding
from pycudnn.ops.convolution import classic, cudnn, graph
from pycudnn.problems.dtypes import FLOATS
from pycudnn.problems.tensor import Tensor
from pycudnn.runner.prepare import prepare

NAIVE = 0
LAYERS = {
    "3x3": Layer((32, 64, 56, 56), (64, 64, 3, 3)),
    "1x1": Layer((32, 256, 14, 14), (1024, 256, 1, 1)),
    "stem": Layer((32, 3, 224, 224), (64, 3, 7, 7), stride=2),
    "strided": Layer((32, 128, 56, 56), (128, 128, 3, 3), stride=2),
    "1-D": Layer((16, 256, 1000), (256, 256, 5)),
    "3-D": Layer((2, 32, 32, 32, 32), (32, 32, 3, 3, 3)),
    "video": Layer((4, 64, 8, 28, 28), (128, 64, 3, 3, 3)),
}
DEPTHWISE = Layer((32, 96, 56, 56), (96, 1, 3, 3))
LARGE_FILTERS = [
    Layer((19, 208, 15, 15), (56, 208, 9, 9), stride=2),
    Layer((24, 64, 28, 28), (256, 64, 7, 7)),
    Layer((16, 128, 14, 14), (256, 128, 9, 9)),
    Layer((4, 256, 14, 14), (120, 256, 5, 5), stride=3),
]
LAYOUTS = ["channels_first", "channels_last"]
VERSION = loader.cudnn().version

each_card = pytest.mark.parametrize("architecture", CARDS)


def is_a_known_gap(architecture, dtype, layer, direction):
    """Here every engine but the naive one is noted as accumulating in low precision."""
    if (dtype, direction) == ("float64", "backward_filter"):
        return len(layer.x) == 5
    early_blackwell = architecture == 100 and VERSION == (9, 10, 2)
    return early_blackwell and (dtype, direction) == ("bfloat16", "backward_data")


@each_card
@pytest.mark.parametrize(("dtype", "tf32"), [*product(FLOATS, [False]), ("float32", True)])
def test_a_layer_gets_an_engine_that_is_neither_barred_nor_naive(architecture, dtype, tf32):
    target = card(architecture, engine="graph", tf32=tf32)
    for name, layout, direction in product(LAYERS, LAYOUTS, PASSES):
        layer, where = LAYERS[name], f"{direction} of the {name} layer, {layout}"
        call = layer.prepared(direction, dtype, layout, target)
        errata, number = cudnn.errata(call.problem, target), engine_number(call.chosen.plan)
        assert number not in [each.engine for each in errata if each.remedy == "barred"], where
        if number == NAIVE:
            assert is_a_known_gap(architecture, dtype, layer, direction), where
            others = layer.each_plan(direction, dtype, layout, target)
            assert set(map(engine_number, others)) == {NAIVE}, where


@each_card
@pytest.mark.parametrize("dtype", FLOATS)
def test_a_depthwise_layer_gets_the_tiled_kernel(architecture, dtype):
    """cuDNN has only its naive engine for some of these."""
    for layout in LAYOUTS:
        for direction in PASSES:
            info = DEPTHWISE.prepared(direction, dtype, layout, card(architecture)).info
            assert (info.engine, info.algorithm[:5]) == ("kernel", "tiled")


@each_card
@pytest.mark.parametrize("taps", [1, 3])
def test_engine_61_makes_no_float16_filter_gradient(architecture, taps, monkeypatch):
    def engines():
        layer, target = (
            DEPTHWISE._replace(w=(96, 1, taps, taps)),
            card(architecture, engine="graph"),
        )
        return set(
            map(engine_number, layer.each_plan("backward_filter", "float16", LAYOUTS[1], target))
        )

    allowed = engines()
    monkeypatch.setattr(cudnn, "errata", lambda *_: [])
    assert allowed
    assert 61 not in allowed  # A compiled engine may come in its place, as it does for bfloat16.
    assert engines() - allowed <= {61}


def filter_gradient_engines(layer, dtype, target):
    """Each engine that the heuristics offer, in their order, with its choice."""
    choices = graph.engines(layer.problem("backward_filter", dtype, LAYOUTS[1]), target).options
    return [(int(each.name.split()[1]), each) for each in choices if each.name]


def is_noted_as_adding_in_half(choice):
    answer = choice.answer()
    return isinstance(answer, Refusal) and "accumulates in low precision" in answer.reason


@pytest.mark.parametrize("architecture", list(CARDS)[1:])
def test_an_engine_that_adds_in_float16_runs_in_no_half_type(architecture):
    """cuDNN leaves the note out of the bfloat16 form of some engines."""
    target, noted, run = card(architecture), set(), set()
    for layer in (*LARGE_FILTERS, LAYERS["stem"]):
        for number, choice in filter_gradient_engines(layer, "float16", target):
            if not choice.fallback and is_noted_as_adding_in_half(choice):
                noted.add(number)
        for number, choice in filter_gradient_engines(layer, "bfloat16", target):
            if not choice.fallback and isinstance(choice.answer(), Plan):
                run.add(number)
    assert noted
    assert run
    assert not noted & run


@pytest.mark.filterwarnings("ignore:engine 63 of cuDNN's backward_filter")
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_an_unnamed_algo_1_runs_in_float32_where_engine_24_or_47_leads(dtype, monkeypatch):
    """Only a GPU plans a classic call, so this shows no more than what cuDNN is asked for."""
    monkeypatch.setattr(classic._Call, "_plan", lambda call, *_: Rewrite(call._problem))
    seen = set()
    for architecture, layer in product(list(CARDS)[1:], (*LARGE_FILTERS, LAYERS["3x3"])):
        target = card(architecture, engine="classic")
        offered = filter_gradient_engines(layer, dtype, target)
        # Engine 20 adds with atomics, so it belongs to algo_0.
        first = next(number for number, each in offered if number != 20 and not each.fallback)
        expected = "float32" if first in (24, 47) else dtype
        for name, runs_in in (None, expected), ("algo_1", dtype):
            problem = layer._replace(algorithm=name).problem("backward_filter", dtype, LAYOUTS[1])
            call = classic._Call(problem, target, graph.first_adds_in_half)
            assert call._answer(None, "algo_1", True).problem.output.dtype == runs_in
        seen.add(expected)
    assert seen == {"float32", dtype}


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("algorithm", ["algo_0", "algo_3"])
def test_an_unnamed_algorithm_with_atomics_runs_in_float32(algorithm, dtype, monkeypatch):
    monkeypatch.setattr(classic._Call, "_plan", lambda call, *_: Rewrite(call._problem))
    for name, runs_in in (None, "float32"), (algorithm, dtype):
        layer = LAYERS["3x3"]._replace(algorithm=name)
        problem = layer.problem("backward_filter", dtype, LAYOUTS[0])
        call = classic._Call(problem, card(90, engine="classic"), graph.first_adds_in_half)
        assert call._answer(None, algorithm, False).problem.output.dtype == runs_in


@each_card
def test_bfloat16_is_widened_only_where_the_card_lacks_it(architecture):
    for direction in PASSES:
        info = LAYERS["3x3"].prepared(direction, "bfloat16", LAYOUTS[1], card(architecture)).info
        widened = [copy for copy in info.copies if copy.endswith("held as float32")]
        assert (info.engine, len(widened)) == ("graph", 3 if architecture < 80 else 0)


@pytest.mark.parametrize("direction", ["forward", "backward_data"])
def test_engine_23_is_on_offer_for_3d_and_runs_only_where_it_is_sound(direction, monkeypatch):
    def engines():
        target = card(80, engine="graph")
        found = LAYERS["3-D"].each_plan(direction, "bfloat16", LAYOUTS[1], target)
        return set(map(engine_number, found))

    allowed = engines()
    monkeypatch.setattr(cudnn, "errata", lambda *_: [])
    faulty = direction == "backward_data" or (9, 8) <= VERSION < (9, 15)
    assert engines() - allowed == ({23} if faulty else set())


@pytest.mark.parametrize("architecture", list(CARDS)[1:] if WHOLE_MATRIX else [86, 120])
@pytest.mark.parametrize("deterministic", [False, True])
def test_half_attention_is_fused(architecture, deterministic, monkeypatch):
    monkeypatch.setattr(decoding, "MAX_HEADS", 0)
    plans = planned(CASES["plain"], card(architecture, deterministic=deterministic))
    # An erratum sends this one gradient to the composition, whose products plan only on a GPU.
    passes = 2 if deterministic and architecture == 100 and VERSION < (9, 18) else 3
    assert [info.engine for info in islice(plans, passes)] == ["graph"] * passes


@pytest.mark.parametrize(("architecture", "dtype"), [(75, "float32"), (80, "bfloat16")])
def test_cublaslt_gets_bfloat16_only_where_the_card_has_it(architecture, dtype, monkeypatch):
    """cuBLASLt plans only on a GPU, so this shows no more than what it is asked for."""
    monkeypatch.setattr(
        matmul.classic, "_algorithms", lambda problem, _: Plan(lambda _: None, problem["a"].dtype)
    )
    a, b = Tensor.dense((3, 40, 64), "bfloat16"), Tensor.dense((64, 24), "bfloat16")
    call = prepare(matmul.MATMUL, [a, b, None, None, None], {}, (None,), "none", card(architecture))
    assert (call.info.engine, call.info.algorithm) == ("classic", dtype)
