"""Calls on which cuDNN 9.19's attention is wrong unless it is stepped around.

test_attention.py has those that are plain options: the key mask, lengths of 0, and odd strides.
"""

import ml_dtypes
import numpy as np
import pytest
from attention_cases import assert_all_near, by_definition, case, weights
from attention_ways import EVERY, FUSED, on_gpu, ways
from support import BFLOAT16, assert_equal, normal, wide

from pycudnn.ops.attention import decoding, support


@ways(*FUSED, on_gpu("ragged", deterministic=True))
@pytest.mark.parametrize(
    ("lengths", "options"),
    [
        *(((128, keys), {}) for keys in (64, 192, 197, 256, 704)),
        ((192, 192), {"causal": True}),
        ((320, 192), {"causal": "top_left"}),
        ((64, 192), {"causal": "bottom_right"}),
        ((192, 192), {"window": (20, None)}),
        ((1, 192), {}),
    ],
)
def test_scores_that_are_all_very_negative(way, lengths, options):
    q, k, v, dy, _ = case(lengths=lengths, widths=(64, 64)).arrays(np.float16)
    q[..., 0], k[..., 0] = 31, -31
    results = way.both_passes(q, k, v, dy, options)
    # The rounding of each score's gradient is multiplied by that channel.
    assert_all_near(results, by_definition(q, k, v, dy, **options), np.float16, times=16)


@ways(*EVERY)
@pytest.mark.parametrize("dtype", [np.dtype(np.float16), BFLOAT16], ids=str)
@pytest.mark.parametrize("heads", [(4, 4), (4, 2)])
def test_what_lies_past_a_length_has_no_effect(way, dtype, heads):
    made = case(heads=heads, lengths=(200, 333), q_lengths=[70, 200], kv_lengths=[333, 130])
    q, k, v, dy, options = made.arrays(dtype)
    expected = by_definition(q, k, v, dy, **options)
    q[0, :, 70:], dy[0, :, 70:], k[1, :, 130:], v[1, :, 130:] = 6e4, -6e4, 6e4, -6e4
    results = list(map(wide, placed := way.both_passes(q, k, v, dy, options)))
    assert_all_near(placed, expected, dtype)
    assert not any(each[0, :, 70:].any() for each in results[:2])
    assert not any(each[1, :, 130:].any() for each in results[2:])


@pytest.mark.parametrize("scale", [-0.3, 0, 1e-50])
@pytest.mark.parametrize("causal", [False, True])
def test_a_scale_that_is_not_positive(dnn, scale, causal):
    *arrays, _ = case(lengths=(192, 192)).arrays(np.float16)
    dnn.attention_training(*arrays[:3], scale=0.3, causal=causal)
    y, saved = dnn.attention_training(*arrays[:3], scale=scale, causal=causal)
    results = y, *dnn.attention_backward(arrays[3], saved)
    assert_all_near(results, by_definition(*arrays, scale=scale, causal=causal), np.float16)


PADDING = 9
FILLS = [-(2.0**25), -1e9, -1e30, float(ml_dtypes.finfo(BFLOAT16).min)]


def left_padded(fill, whole_mask):
    """A causal call whose first keys a bias hides, and with them all that the first queries see."""
    *arrays, _ = case(lengths=(160, 160), widths=(64, 64)).arrays(BFLOAT16)
    seen = (np.arange(160) >= PADDING) & (np.tri(160, dtype=bool) if whole_mask else True)
    return *arrays, {"bias": np.where(seen, 0, fill).astype(BFLOAT16), "causal": not whole_mask}


@ways(*EVERY)
@pytest.mark.parametrize("whole_mask", [False, True])
@pytest.mark.parametrize("fill", [-1e4, -1e7, *FILLS])
def test_a_large_negative_bias_masks_the_keys_of_the_other_queries(way, fill, whole_mask):
    q, k, v, dy, options = left_padded(fill, whole_mask)
    dy[:, :, :PADDING] = 0
    y, *gradients = way.both_passes(q, k, v, dy, options)
    right_y, *right = by_definition(q, k, v, dy, **left_padded(-np.inf, whole_mask)[4])
    assert np.isfinite(wide(y)).all()
    assert_all_near([y[:, :, PADDING:], *gradients], [right_y[:, :, PADDING:], *right], BFLOAT16)


@ways(*FUSED, on_gpu("ragged", deterministic=True))
@pytest.mark.parametrize("whole_mask", [False, True])
@pytest.mark.parametrize("fill", FILLS)
def test_a_query_whose_scores_a_bias_absorbs_passes_no_gradient(way, fill, whole_mask):
    _, *gradients = way.both_passes(*left_padded(fill, whole_mask))
    *arrays, hidden = left_padded(-np.inf, whole_mask)
    assert_all_near(gradients, by_definition(*arrays, **hidden)[1:], BFLOAT16)


@ways(*EVERY)
def test_a_query_that_a_bias_leaves_no_key_gives_zeros(way):
    q, k, v, dy, options = case(bias=(2, 4, 77, 77)).arrays(np.float16)
    options["bias"][:, :, 5], options["bias"][1, :, :, :70] = -np.inf, -np.inf
    results = way.both_passes(q, k, v, dy, options)
    assert_all_near(results, by_definition(q, k, v, dy, **options), np.float16)
    assert not any(wide(each)[:, :, 5].any() for each in results[:2])


@pytest.mark.parametrize("hiding", ["mask", "bias"])
def test_one_query_on_one_hidden_key_gives_zeros(dnn, monkeypatch, hiding):
    monkeypatch.setattr(decoding, "MAX_HEADS", 0)
    q, k, v = (normal((2, 2, 1, 8), np.float16, seed) for seed in range(3))
    seen = np.array([True, False]).reshape(2, 1, 1, 1)
    given = seen if hiding == "mask" else np.where(seen, 0, -np.inf).astype(np.float16)
    assert_equal(dnn.attention(q, k, v, **{hiding: given}), v * seen)
    assert_equal(dnn.attention_training(q, k, v, **{hiding: given})[0], v * seen)


@pytest.mark.gpu
@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 2, 1, 3), (2, 0, 1, 3)], ids=str)
@pytest.mark.parametrize("more", [{}, {"causal": True, "heads": (4, 2)}, {"mask": True}])
def test_ever_new_sizes_share_one_plan_and_each_is_right(gpu, order, more):
    """cuDNN's own cache of kernels would compute each as if it had the first one's sizes."""

    def turn(x):
        return x.transpose(order).copy().transpose(np.argsort(order))

    ragged = []
    for number, length in enumerate([33, 34, 35, 36, 200, 129, 77, 256, 3]):
        own = more | ({"mask": (3 + number % 2, 1, 1, length)} if "mask" in more else {})
        made = case(batch=3 + number % 2, lengths=(length, length), **own)
        *arrays, options = made.arrays(np.float16)
        y, saved = gpu.attention_training(*map(turn, arrays[:3]), **options)
        results = y, *gpu.attention_backward(turn(arrays[3]), saved)
        assert_all_near(results, by_definition(*arrays, **options), np.float16)
        ragged.append(gpu.last_plan.algorithm.startswith("ragged"))
    assert ragged == [False] * 4 + [True] * 5
    assert len(gpu._runner.target.shared) == 2


@ways(*FUSED, on_gpu("kernel"))
@pytest.mark.parametrize("masked", [False, True])
def test_growing_slices_of_a_cache_are_used_in_place(way, masked):
    gpu = way.dnn
    q, k, v = normal((2, 8, 1, 64), "f2"), *(normal((2, 2, 256, 64), "f2", seed) for seed in (1, 2))
    cache = [
        gpu.to_device(np.where(np.arange(256)[:, None] < 110, each, np.nan)) for each in (k, v)
    ]
    for length in range(101, 111):
        mask = normal((2, 1, 1, length)) > 0 if masked else None
        y = way.run("attention", q, *(each[:, :, :length] for each in cache), mask=mask)
        assert gpu.last_plan.copies == ()
        expected = weights(q, k[:, :, :length], mask=mask) @ np.repeat(wide(v[:, :, :length]), 4, 1)
        assert_all_near([y], [expected], np.float16)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("version", "made", "engines"),
    [
        ((9, 10, 1), case(), ["composition", "composition"]),
        ((9, 12, 0), case(widths=(192, 128)), ["graph", "composition"]),
        ((9, 14, 0), case(1, (1, 1), (1100, 1100), window=(5, 5)), ["composition", "composition"]),
        ((9, 15, 0), case(), ["graph", "graph"]),
    ],
)
def test_a_version_with_a_known_fault_is_not_given_that_call(
    gpu, monkeypatch, version, made, engines
):
    monkeypatch.setattr(support, "_version", lambda: version)
    *arrays, options = made.arrays(np.float16)
    y, saved = gpu.attention_training(*arrays[:3], **options)
    ran, results = [gpu.last_plan.engine], (y, *gpu.attention_backward(arrays[3], saved))
    assert [*ran, gpu.last_plan.engine] == engines
    assert_all_near(results, by_definition(*arrays, **options), np.float16)
