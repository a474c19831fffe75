"""Normal numbers and drop-block, which draw from dropout's state."""

import numpy as np
import pytest
from scipy import ndimage, stats
from support import FLOATS, REFERENCE, assert_equal, assert_within, host, normal, viewed, wide

from pycudnn import DeviceBuffer

WORDS = np.array([2**63 + 7, 41], np.uint64)


def test_numbers_are_normal_and_independent(dnn):
    state, count = dnn.dropout_state(1), 1 << 16
    draws = np.array(
        [host(dnn.random_normal(count, "f4", state, mean=-3, std=2)) for _ in range(3)]
    )
    assert stats.kstest(draws.ravel(), stats.norm(-3, 2).cdf).pvalue > 1e-3
    correlations = np.corrcoef([*draws, np.roll(draws[0], 1), np.roll(draws[0], 256)])
    assert abs(correlations - np.eye(5)).max() < 5 / np.sqrt(count)


@pytest.mark.parametrize(
    ("shape", "dtype", "view"),
    [
        ((3, 8, 5, 4), FLOATS[0], "last"),
        ((5003,), FLOATS[1], "first"),
        ((1 << 18,), FLOATS[2], "first"),
        ((6, 7), FLOATS[3], "flipped"),
    ],
)
def test_numbers_depend_on_the_state_alone(dnn, shape, dtype, view):
    expected = REFERENCE.random_normal(shape, "f8", WORDS.copy())
    state, out = viewed(WORDS, "flipped", dnn), viewed(np.full(shape, np.nan, dtype), view, dnn)
    dnn.random_normal(shape, dtype, state, out=out)
    assert_within(out, expected, abs(expected) + 1)
    assert host(state).tolist() == [2**63 + 7, 42]


def test_numbers_are_where_the_state_is_and_can_be_added(dnn):
    assert isinstance(dnn.random_normal(4, "f4", dnn.dropout_state(0)), DeviceBuffer)
    noise = dnn.random_normal(4, "f4", WORDS.copy())
    out = dnn.random_normal(4, "f4", WORDS.copy(), out=np.ones(4, "f4"), alpha=0.5, beta=3)
    assert_within(out, wide(noise) / 2 + 3, 4)


def test_replays_draw_anew(dnn):
    x, state, again = dnn.full((4, 8, 8), 1, "f4"), dnn.dropout_state(3), dnn.dropout_state(3)
    with dnn.capture() as graph:
        noise = dnn.random_normal(64, "f4", state)
        y, _ = dnn.drop_block(x, 0.3, (2, 2), state)
    seen = set()
    for _ in range(3):
        graph.launch()
        assert_equal(noise, dnn.random_normal(64, "f4", again))
        assert_equal(y, dnn.drop_block(x, 0.3, (2, 2), again)[0])
        seen |= {host(noise).tobytes(), host(y).tobytes()}
    assert len(seen) == 6


def test_whole_blocks_are_dropped_at_about_the_rate(dnn):
    y, mask = dnn.drop_block(np.ones((8, 16, 32, 32), "f4"), 0.05, 4, WORDS.copy())
    assert_equal(ndimage.binary_opening(~mask, np.ones((1, 1, 4, 4))), ~mask)
    assert 0.04 < 1 - mask.mean() < 0.06
    assert_within(y, mask / mask.mean())


@pytest.mark.parametrize(
    ("shape", "block", "dtype", "view"),
    [
        ((3, 8, 9, 7), (3, 2), FLOATS[0], "last"),
        ((301,), 5, FLOATS[1], "flipped"),
        ((2, 2, 4, 5, 6), (4, 2, 3), FLOATS[3], "sliced"),
    ],
)
def test_blocks_depend_on_the_state_alone(dnn, shape, block, dtype, view):
    x, state = normal(shape, dtype), dnn.to_device(WORDS)
    _, expected = REFERENCE.drop_block(np.ones(shape), 0.4, block, WORDS.copy())
    out = None, viewed(~expected, view, dnn)
    y, mask = dnn.drop_block(viewed(x, view, dnn), 0.4, block, state, out=out)
    assert_equal(mask, expected)
    assert_within(y, wide(x) * expected / expected.mean())
    assert host(state).tolist() == [2**63 + 7, 42]
    dx = dnn.drop_block_backward(x, mask, alpha=-2)
    assert_within(dx, -2 * wide(x) * expected / expected.mean())


def test_dropping_no_block_and_everything(dnn):
    x = np.ones((4, 8, 8), "f4")
    assert_equal(dnn.drop_block(x, 0, (2, 2), WORDS.copy())[0], x)
    assert_equal(dnn.drop_block(x, 1, (8, 8), WORDS.copy())[0], 0 * x)


@pytest.mark.parametrize(
    ("method", "arguments", "options", "error", "message"),
    [
        ("random_normal", (4, "i4"), {}, TypeError, "dtype is int32"),
        ("random_normal", (-4, "f4"), {}, ValueError, "shape is -4"),
        ("random_normal", (4, "f4"), {"std": -1}, ValueError, "std is -1"),
        ("random_normal", (4, "f4"), {"mean": np.nan}, ValueError, "mean is nan"),
        ("drop_block", (np.ones((4, 4)), 2, (2, 2)), {}, ValueError, "rate is 2"),
        ("drop_block", (np.ones((4, 4)), 0.5, 2), {}, ValueError, "block is 2, which is ambiguous"),
        ("drop_block", (np.ones((4, 4)), 0.5, (5, 2)), {}, ValueError, "must fit"),
        ("drop_block", (np.ones((4, 4)), 0.5, (1, 1, 1)), {}, ValueError, "must fit"),
        ("drop_block", (np.ones(4), 0.5, 0), {}, ValueError, "block is 0"),
        ("drop_block", (np.ones(4, int), 0.5, 2), {}, TypeError, "x is int64"),
    ],
)
def test_bad_input_leaves_the_state_alone(dnn, method, arguments, options, error, message):
    state = WORDS.copy()
    with pytest.raises(error, match=f"^{method}: .*{message}"):
        getattr(dnn, method)(*arguments, state, **options)
    assert_equal(state, WORDS)
