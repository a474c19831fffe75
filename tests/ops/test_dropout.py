import numpy as np
import pytest
from support import (
    FLOATS,
    REFERENCE,
    assert_equal,
    assert_within,
    finite_difference,
    host,
    normal,
    viewed,
    wide,
)

from pycudnn.ops.dropout.reference import GAMMA, mix


def test_the_generator_is_splitmix64():
    """The first outputs of the published generator, seeded with 0."""
    words = mix(GAMMA * np.arange(1, 4, dtype=np.uint64))
    assert words.tolist() == [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4, 0x06C45D188009454F]


def test_gradient_by_finite_differences(cpu):
    x, dy = normal((4, 5), np.float64), normal((4, 5), np.float64, 1)

    def function(value):
        return cpu.dropout(value, 0.3, cpu.dropout_state(5))

    dx = cpu.dropout_backward(dy, function(x)[1], 0.3)
    np.testing.assert_allclose(dx, finite_difference(lambda v: function(v)[0], x, dy), atol=1e-8)


def test_masks_have_the_rate_and_are_independent(dnn):
    x, rate = np.ones(1 << 16, "f4"), 0.25
    states = [dnn.dropout_state(seed) for seed in (0, 1, 2**64 - 1)]
    masks = np.array([dnn.dropout(x, rate, state)[1] for state in states for _ in range(3)])
    five_sigma = 5 / np.sqrt(x.size)
    assert abs(masks.mean(1) - (1 - rate)).max() < five_sigma * np.sqrt(rate * (1 - rate))
    shifted = [np.roll(masks[0], distance) for distance in (1, 2, 32, 256)]
    correlations = np.corrcoef([*masks, *shifted])
    assert abs(correlations - np.eye(len(correlations))).max() < five_sigma
    assert dnn.usage().plans == 2  # One is that of dropout_state.


@pytest.mark.parametrize(
    ("shape", "dtype", "view", "out_view"),
    [
        ((3, 8, 5, 4), FLOATS[0], "last", "last"),
        ((5003,), FLOATS[1], "first", "first"),
        ((3, 8, 5, 4), FLOATS[2], "flipped", "first"),
        ((6, 7), FLOATS[3], "fortran", "sliced"),
        ((), FLOATS[2], "offset", "first"),
    ],
)
def test_the_mask_depends_on_the_state_alone(dnn, shape, dtype, view, out_view):
    x, words = normal(shape, dtype), np.array([2**63 + 7, 41], np.uint64)
    _, expected = REFERENCE.dropout(np.ones(shape), 0.4, words.copy())
    state, on_device = viewed(words, "flipped", dnn), viewed(x, view, dnn)
    out = viewed(np.full_like(x, np.nan), out_view, dnn), viewed(~expected, out_view, dnn)
    y, mask = dnn.dropout(on_device, 0.4, state, out=out)
    assert_equal(mask, expected)
    assert_within(y, wide(x) * expected / 0.6)
    assert host(state).tolist() == [2**63 + 7, 42]
    dx = dnn.dropout_backward(on_device, mask, 0.4, alpha=-2)
    assert_within(dx, -2 * wide(x) * expected / 0.6)


def test_replays_draw_new_masks(dnn):
    x, state, again = dnn.to_device(np.ones(256, "f4")), dnn.dropout_state(3), dnn.dropout_state(3)
    with dnn.capture() as graph:
        y, mask = dnn.dropout(x, 0.5, state)
        dx = dnn.dropout_backward(x, mask, 0.5)
    seen = set()
    for _ in range(3):
        graph.launch()
        assert_equal(y, dnn.dropout(x, 0.5, again)[0])
        assert_equal(dx, y)
        seen.add(host(mask).tobytes())
    assert len(seen) == 3


def test_rates_of_none_and_all(dnn):
    x, state = np.float32([1, -2, np.nan, 4]), np.array([1, 0])
    assert_equal(dnn.dropout(x, 0, state)[0], x)
    y, mask = dnn.dropout(x, 1, state)
    assert_equal(y, x * 0)
    assert not mask.any()
    assert state.tolist() == [1, 2]


@pytest.mark.parametrize(
    ("rate", "state", "error", "message"),
    [
        (1.5, np.zeros(2, "u8"), ValueError, "rate is 1.5"),
        (np.nan, np.zeros(2, "u8"), ValueError, "rate is nan"),
        (0.5, np.zeros(2), TypeError, "state is float64"),
        (0.5, np.zeros(3, "u8"), ValueError, r"state is \(3,\)"),
        (0.5, 0, TypeError, "state is of type int"),
    ],
)
def test_bad_input_writes_nothing(dnn, rate, state, error, message):
    out = np.full(4, 7.0)
    with pytest.raises(error, match=f"dropout: {message}"):
        dnn.dropout(np.ones(4), rate, state, out=(out, None))
    assert_equal(out, 7)
    assert not np.any(state)


def test_bad_seeds_and_masks(dnn):
    with pytest.raises(ValueError, match="seed is -1"):
        dnn.dropout_state(-1)
    with pytest.raises(TypeError, match="mask is float64"):
        dnn.dropout_backward(np.ones(4), np.ones(4), 0.5)
    with pytest.raises(ValueError, match=r"mask is \(1,\)"):
        dnn.dropout_backward(np.ones(4), np.ones(1, bool), 0.5)
