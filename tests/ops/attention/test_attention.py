"""Every option, in every way that attention runs, against its definition."""

import numpy as np
import pytest
from attention_cases import CASES, assert_all_near, by_definition, case, weights
from attention_ways import EVERY, FUSED, ON_CPU, on_gpu, ways
from support import BFLOAT16, FLOATS, VIEWS, assert_equal, finite_difference, normal, viewed, wide

from pycudnn import Cudnn, NotSupportedError
from pycudnn._ffi import lib
from pycudnn.ops.attention import pieces

SOME = ["everything", "packed", "decoding", "odd heads", "zero lengths, grouped"]


def hold(way, case, dtype):
    q, k, v, dy, options = case.arrays(dtype)
    expected = by_definition(q, k, v, dy, **options)
    assert_all_near(way.both_passes(q, k, v, dy, options, case.layout), expected, dtype)


def hold_inference(way, case, dtype):
    q, k, v, dy, options = case.arrays(dtype)
    given = [way.put(each, case.layout) for each in (q, k, v)]
    placed = {name: way.put(value) for name, value in options.items()}
    y = way.run("attention", *given, **placed, out=way.poisoned(dy, case.layout))
    assert_all_near([y], by_definition(q, k, v, dy, **options), dtype)


@ways(*EVERY)
@pytest.mark.parametrize("name", CASES)
def test_inference(way, name):
    hold_inference(way, CASES[name], np.float16)


@ways(on_gpu("kernel"))
@pytest.mark.parametrize("name", [name for name in CASES if "decoding" in name])
def test_the_kernel_for_one_query(way, name):
    hold_inference(way, CASES[name], np.float16)


@ways(on_gpu("kernel"))
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("vectors", [(1, 1), (9, 2), (3, 32)], ids=str)
def test_the_kernel_for_one_query_with_any_head_size(way, vectors, dtype):
    widths = tuple(count * 16 // dtype.itemsize for count in vectors)
    options = {"window": (None, 600), "scale": -0.2, "mask": (900,), "kv_lengths": [900, 450]}
    hold_inference(way, case(lengths=(1, 900), widths=widths, **options), dtype)


@ways(on_gpu("kernel"))
def test_the_kernel_for_one_query_keeps_nan_and_reads_nothing_past_a_length(way):
    q, k, v, *_ = case(lengths=(1, 300)).arrays(np.float16)
    k[0, :, 200:] = v[0, :, 200:] = q[1, 0, 0, 3] = k[1, 1, 299, 3] = v[1, 2, 0] = np.nan
    y = way.run("attention", q, k, v, kv_lengths=[200, 300])
    assert np.isnan(y).any(3).ravel().tolist() == np.isnan(y).all(3).ravel().tolist()
    assert np.isnan(y).all(3).ravel().tolist() == [False] * 4 + [True] * 3 + [False]


@ways(*EVERY)
@pytest.mark.parametrize("name", CASES)
def test_training(way, name):
    hold(way, CASES[name], np.float16)


@ways(*FUSED)
@pytest.mark.parametrize("name", SOME)
def test_bfloat16_is_fused(way, name):
    hold(way, CASES[name], BFLOAT16)


@ways(*ON_CPU, on_gpu("composition"))
@pytest.mark.parametrize("dtype", FLOATS[1:], ids=str)
@pytest.mark.parametrize("name", SOME)
def test_the_other_types(way, name, dtype):
    hold(way, CASES[name], dtype)


@ways(*ON_CPU, on_gpu("composition"))
@pytest.mark.parametrize("options", [{}, {"causal": True}, {"bias": (77, 77)}], ids=str)
@pytest.mark.parametrize(("dtype", "size"), [("float32", 1e4), ("float32", 1e6), ("float64", 1e7)])
def test_a_score_far_above_the_others_has_a_weight_of_one(way, dtype, size, options):
    q, k, v, dy, options = case(**options).arrays(dtype)
    q, k = q * size, k * size
    results = way.both_passes(q, k, v, dy, options)
    assert_all_near(results, by_definition(q, k, v, dy, **options), dtype)


def test_the_gradients_are_those_of_the_forward_pass(cpu):
    own = {"lengths": (3, 5), "widths": (2, 3), "mask": (3, 5), "bias": (4, 1, 5)}
    made = case(heads=(4, 2), causal="bottom_right", kv_lengths=[5, 2], dropout=0.3, **own)
    *heads, dy, options = made.arrays(np.float64)
    given = dict(zip("qkv", heads), bias=options.pop("bias"))

    def forward(**changes):
        return cpu.attention_training(**given | changes, **options, state=cpu.dropout_state(3))

    gradients = cpu.attention_backward(dy, forward()[1], bias=True)
    for (name, array), gradient in zip(given.items(), gradients, strict=True):
        expected = finite_difference(lambda x, name=name: forward(**{name: x})[0], array, dy)
        np.testing.assert_allclose(gradient, expected, atol=1e-8)


@pytest.mark.parametrize("dtype", FLOATS[::2], ids=str)
@pytest.mark.parametrize("view", VIEWS)
def test_any_view_of_any_operand(dnn, view, dtype):
    """A last stride other than 1 crashes cuDNN's planning, and it misreads a misaligned array."""
    made = case(lengths=(24, 40), bias=(4, 24, 40), mask=(24, 40), kv_lengths=[40, 7])
    *arrays, options = made.arrays(dtype)
    expected = by_definition(*arrays, **options)
    q, k, v, dy = (viewed(each, view, dnn) for each in arrays)
    options = {name: viewed(each, view, dnn) for name, each in options.items()}
    y, *outs = (viewed(np.full(each.shape, np.nan, dtype), view, dnn) for each in expected)
    _, saved = dnn.attention_training(q, k, v, **options, out=y)
    dnn.attention_backward(dy, saved, bias=True, out=outs)
    assert_all_near([y, *outs], expected, dtype)


@ways(*EVERY)
def test_operands_that_are_broadcast(way):
    q, k, v, dy, options = case(bias=(2, 4, 77, 77)).arrays(np.float16)
    small = k[:1, :1], v[:, :, :1], options["bias"][:, :1, :1]
    shapes = k.shape, v.shape, options["bias"].shape
    k, v, bias = (way.put(each).broadcast_to(shape) for each, shape in zip(small, shapes))
    y, saved = way.run("attention_training", way.put(q), k, v, bias=bias)
    expected = by_definition(q, k.to_host(), v.to_host(), dy, bias=bias.to_host())
    gradients = way.run("attention_backward", way.put(dy), saved, bias=True)
    assert_all_near([y, *gradients], expected, np.float16)


@pytest.mark.parametrize("dtype", FLOATS[::2], ids=str)
def test_slices_of_one_projection_are_used_in_place_and_the_heads_join_as_a_view(dnn, dtype):
    packed = normal((2, 50, 3, 4, 16), dtype)
    q, k, v = (dnn.to_device(packed)[:, :, part].transpose(0, 2, 1, 3) for part in range(3))
    y = dnn.attention(q, k, v)
    assert dnn.last_plan.copies == ()
    assert y.transpose(0, 2, 1, 3).reshape(2, 50, 64).ptr == y.ptr
    q, k, v = packed.transpose(2, 0, 3, 1, 4)
    assert_all_near([y], [weights(q, k) @ wide(v)], dtype)


@pytest.mark.parametrize("dtype", FLOATS[::2], ids=str)
def test_scaling_host_arrays_and_lists(dnn, dtype):
    q, k, v, old, _ = case(lengths=(5, 3)).arrays(dtype)
    listed = {"mask": [True, False, True], "kv_lengths": [3, 1], "bias": [0, 1, 2]}
    y = dnn.attention(q, k, v, **listed, out=old.copy(), alpha=0.5, beta=2)
    p = weights(q, k, **{name: np.array(each) for name, each in listed.items()})
    assert_all_near([y], [0.5 * p @ wide(v) + 2 * wide(old)], dtype)


def test_a_new_scale_or_length_needs_no_new_plan(dnn):
    q, k, v, *_ = case().arrays(np.float16)
    for number, (scale, length) in enumerate([(0.1, 77), (0.3, 5), (1e-9, 60)]):
        options = {"scale": scale, "kv_lengths": np.array([length, 9])}
        y = dnn.attention(q, k, v, **options)
        assert_all_near([y], [weights(q, k, **options) @ wide(v)], np.float16)
        assert dnn.usage().plans == 1, number


@ways(*FUSED)
@pytest.mark.parametrize("name", ["plain", "decoding", "everything"])
def test_calls_that_keep_coming_see_new_values_and_scales_and_can_be_captured(way, name):
    """By then cuDNN's launch has become a CUDA graph."""
    *arrays, options = CASES[name].arrays(np.float16)
    dnn, (q, k, v, dy) = way.dnn, map(way.put, arrays)
    placed = {name: way.put(value) for name, value in options.items()}
    y, *outs = (dnn.empty(each.shape, "float16") for each in (dy, q, k, v))

    def both_passes(scale):
        saved = dnn.attention_training(q, k, v, **placed | {"scale": scale}, out=y)[1]
        dnn.attention_backward(dy, saved, out=outs)

    def hold(scale):
        expected = by_definition(*arrays, **options | {"scale": scale})
        assert_all_near([y, *outs], expected, np.float16)

    for scale in (0.1, 0.2):
        both_passes(scale)
        hold(scale)
        for _ in range(3 * lib.PC_USES_BEFORE_REPLAY):
            both_passes(scale)
        q.copy_from(np.negative(arrays[0], out=arrays[0]))
        both_passes(scale)
        hold(scale)
    with dnn.capture() as graph:
        both_passes(0.2)
    q.copy_from(np.negative(arrays[0], out=arrays[0]))
    graph.launch()
    hold(0.2)


@ways(*ON_CPU, *map(on_gpu, ["exact", "composition", "kernel"]))
def test_one_graph_serves_a_decoding_loop_and_clamps_its_lengths(way):
    dnn, dtype = way.dnn, np.float16
    q, k, v, *_ = case(heads=(8, 2), lengths=(1, 300), widths=(64, 64)).arrays(dtype)
    given, lengths = list(map(dnn.to_device, (q, k, v))), dnn.zeros(2, "int64")
    with dnn.capture() as graph:
        y = dnn.attention(*given, kv_lengths=lengths, causal="bottom_right")
    for values in ([1, 300], [130, 0], [-5, 301], [2**40, -(2**40) + 7]):
        lengths.copy_from(np.array(values))
        graph.launch()
        p = weights(q, k, kv_lengths=np.clip(values, 0, 300))
        assert_all_near([y], [p @ np.repeat(wide(v), 4, 1)], dtype)


@pytest.mark.parametrize(
    "shapes",
    [
        [(0, 2, 3, 8), (0, 2, 4, 8), (0, 2, 4, 8)],
        [(1, 0, 3, 8), (1, 0, 4, 8), (1, 0, 4, 8)],
        [(1, 2, 0, 8), (1, 2, 4, 8), (1, 2, 4, 8)],
        [(1, 2, 3, 8), (1, 2, 0, 8), (1, 2, 0, 8)],
        [(1, 2, 3, 8), (1, 2, 4, 8), (1, 2, 4, 0)],
    ],
)
def test_empty_arrays_give_zeros(dnn, shapes):
    y, saved = dnn.attention_training(*map(normal, shapes))
    assert_equal(y, np.zeros((*shapes[0][:3], shapes[2][3])))
    for gradient, shape in zip(dnn.attention_backward(y + 1, saved), shapes, strict=True):
        assert_equal(gradient, np.zeros(shape))


@ways(*EVERY)
@pytest.mark.parametrize("spoiled", range(3), ids="qkv")
def test_nan_is_not_lost(way, spoiled):
    arrays = case(causal=True).arrays(np.float16)
    arrays[spoiled][1, 2, 40, 3] = np.nan
    y, *gradients = map(wide, way.both_passes(*arrays))
    assert np.isnan(y[1, 2, 40 : 41 if spoiled == 0 else None, 3]).all()
    assert np.isnan(gradients[0][1, 2, 40]).all()
    assert all(np.isfinite(each[0]).all() for each in (y, *gradients))


DROPPED = {
    "plain": case(lengths=(150, 200), widths=(64, 64)),
    "grouped": case(batch=3, heads=(4, 2), layout="BSHD", causal=True, lengths=(130, 130)),
    "biased": case(lengths=(70, 140), widths=(64, 64), bias=(4, 70, 140), kv_lengths=[140, 99]),
    "masked": case(lengths=(130, 192), widths=(64, 64), mask=(2, 1, 1, 192)),
    "window": case(lengths=(130, 200), widths=(64, 64), causal="bottom_right", window=(90, 0)),
    "one query": case(batch=8, heads=(8, 4), lengths=(1, 200), widths=(64, 64)),
}


def dropout_factors(way, made, rate, seed):
    """With parts of an identity matrix as v, y shows which weights were kept."""
    q, k, v, _, options = made.arrays(np.float16)
    keys, width = v.shape[2:]
    placed, parts = {name: way.put(value) for name, value in options.items()}, []
    for start in range(0, keys, width):
        identity = np.broadcast_to(np.eye(keys, width, -start, np.float16) * 1024, v.shape).copy()
        given = [way.put(each, made.layout) for each in (q, k, identity)]
        more = {"dropout": rate, "state": way.dnn.dropout_state(seed)}
        parts.append(wide(way.run("attention_training", *given, **placed, **more)[0]))
    return (np.concatenate(parts, 3)[..., :keys] > 0) / (1 - rate)


@ways(*EVERY)
@pytest.mark.parametrize("name", DROPPED)
def test_the_gradients_use_the_forward_passes_dropout_mask(way, name):
    hold_dropout(way, DROPPED[name])


@ways(*FUSED)
@pytest.mark.parametrize("dropout", [False, True])
@pytest.mark.parametrize(
    ("heads", "bias"),
    [(12, (6, 70, 140)), (12, (3, 1, 1, 140)), (4, (70, 140)), (2, (3, 6, 70, 140))],
)
def test_a_call_in_pieces_of_so_many_heads(way, monkeypatch, heads, bias, dropout):
    monkeypatch.setattr(pieces, "_most_heads", lambda *_: heads)
    made = case(3, (6, 3), (70, 140), (72, 72), bias=bias, kv_lengths=[140, 99, 120])
    hold_dropout(way, made) if dropout else hold(way, made, np.float16)
    assert "pieces" in way.dnn.last_plan.algorithm


@pytest.mark.gpu
def test_a_backward_pass_with_dropout_is_cut_as_its_forward_pass_was(gpu):
    *heads, dy, _ = case(batch=3, lengths=(700, 900), widths=(64, 64)).arrays(np.float16)
    with Cudnn(deterministic=True, workspace_limit=2**23) as frugal:
        _, saved = frugal.attention_training(*heads, dropout=0.5, state=frugal.dropout_state(0))
        assert "pieces" in frugal.last_plan.algorithm
        expected = list(map(wide, frugal.attention_backward(dy, saved)))
    assert_all_near(gpu.attention_backward(dy, saved), expected, np.float16)


def hold_dropout(way, made):
    q, k, v, dy, options = made.arrays(np.float16)
    factors, seen = dropout_factors(way, made, 0.3, 7), weights(q, k, **options) > 0
    assert np.mean(factors[seen] == 0) == pytest.approx(0.3, abs=0.02)
    shifted = [np.roll(factors, 1, 0), np.roll(factors, 2, 1)]
    for other in (*shifted, dropout_factors(way, made, 0.3, 8)):
        assert np.mean((factors != other)[seen]) > 0.2
    more = {"dropout": 0.3, "state": way.dnn.dropout_state(7)}
    results = way.both_passes(q, k, v, dy, options, made.layout, **more)
    assert_all_near(results, by_definition(q, k, v, dy, factors, **options), np.float16)
    assert more["state"].to_host().tolist() == [7, 1]


def test_each_replay_draws_a_new_mask_and_an_old_one_can_still_be_used(dnn):
    *heads, dy = map(dnn.to_device, case().arrays(np.float16)[:4])
    state = dnn.dropout_state(1)
    _, saved = dnn.attention_training(*heads, dropout=0.5, state=state)
    before = dnn.attention_backward(dy, saved)[2].to_host()
    with dnn.capture() as graph:
        y, _ = dnn.attention_training(*heads, dropout=0.5, state=state)
    first, second = [(graph.launch(), y.to_host())[1] for _ in range(2)]
    assert np.mean(first != second) > 0.9
    assert_equal(dnn.attention_backward(dy, saved)[2], before)
    for _ in range(3 * lib.PC_USES_BEFORE_REPLAY * (dnn.device != "cpu")):
        dnn.attention_training(*heads, dropout=0.5, state=state, out=y)
    state.copy_from(np.uint64([1, 1]))
    assert_equal(dnn.attention_training(*heads, dropout=0.5, state=state, out=y)[0], first)


def test_dropping_every_weight_gives_zeros(dnn):
    *heads, dy, _ = case().arrays(np.float16)
    y, saved = dnn.attention_training(*heads, dropout=1, state=dnn.dropout_state(0))
    assert not any(each.any() for each in (y, *dnn.attention_backward(dy, saved)))


@pytest.mark.gpu
def test_our_own_mask_is_the_same_on_every_device_and_cudnns_is_refused_by_others(cpu, gpu):
    *heads, dy, _ = case(heads=(4, 2)).arrays(np.float32)
    y, saved = cpu.attention_training(*heads, dropout=0.2, state=cpu.dropout_state(4))
    theirs, _ = gpu.attention_training(*heads, dropout=0.2, state=gpu.dropout_state(4))
    results = theirs, *gpu.attention_backward(dy, saved)
    assert_all_near(results, [y, *cpu.attention_backward(dy, saved)], np.float32)
    *heads, dy = (each.astype(np.float16) for each in (*heads, dy))
    _, saved = gpu.attention_training(*heads, dropout=0.2, state=gpu.dropout_state(4))
    with pytest.raises(NotSupportedError, match="cuDNN drew"):
        cpu.attention_backward(dy, saved)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("made", "engines"),
    [
        (case(widths=(512, 512)), ["graph", "composition"]),
        (case(widths=(512, 512), dropout=0.25), ["composition", "composition"]),
        (case(lengths=(9, 1)), ["graph", "composition"]),
    ],
)
def test_what_cudnn_has_no_gradient_for(cpu, gpu, made, engines):
    *heads, dy, options = made.arrays(np.float16)
    y, saved = gpu.attention_training(*heads, **options, state=gpu.dropout_state(2))
    ran, results = [gpu.last_plan.engine], (y, *gpu.attention_backward(dy, saved))
    assert [*ran, gpu.last_plan.engine] == engines
    y, saved = cpu.attention_training(*map(wide, heads), **options, state=cpu.dropout_state(2))
    assert_all_near(results, [y, *cpu.attention_backward(wide(dy), saved)], np.float16)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("dtype", "limit", "words"),
    [("float16", 2**30, "engine"), ("float16", 2**23, "pieces"), ("float32", 2**30, "blocks")],
)
def test_deterministic_gradients_have_the_same_bits(dtype, limit, words):
    *heads, dy, _ = case(batch=3, lengths=(700, 900), widths=(64, 64)).arrays(dtype)
    runs = []
    for _ in range(3):
        with Cudnn(deterministic=True, workspace_limit=limit) as dnn:
            y, saved = dnn.attention_training(*heads)
            runs += [(y, *dnn.attention_backward(dy, saved)) for _ in range(2)]
            assert words in dnn.last_plan.algorithm
            assert dnn.last_plan.workspace <= limit
    assert all(np.array_equal(a, b) for run in runs for a, b in zip(run, runs[0]))
    assert_all_near(runs[0], by_definition(*heads, dy), dtype)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_more_samples_than_a_grid_has_rows(gpu, dtype):
    *arrays, _ = case(batch=70000, heads=(1, 1), lengths=(2, 3), widths=(8, 8)).arrays(dtype)
    y, saved = gpu.attention_training(*arrays[:3])
    results = y, *gpu.attention_backward(arrays[3], saved)
    assert_all_near(results, by_definition(*arrays), dtype)


@pytest.mark.gpu
def test_memory_grows_with_the_length_and_not_its_square(gpu):
    needed = []
    for length in (8192, 16384):
        x = gpu.zeros((1, 2, length, 16), "float32")
        gpu.attention_backward(x, gpu.attention_training(x, x, x)[1])
        needed.append(gpu.last_plan.workspace + gpu.last_plan.temporaries)
    assert needed[1] <= 2.1 * needed[0] < 8192**2 * 4


@pytest.mark.gpu
def test_a_large_half_problem_that_cudnn_refuses_warns_once(gpu):
    x = gpu.zeros((1, 2, 2048, 264), "float16")
    _, saved = gpu.attention_training(x, x, x)
    with pytest.warns(RuntimeWarning, match="many times slower(.|\n)*graph: "):
        gpu.attention_backward(x, saved)
