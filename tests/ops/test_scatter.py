"""Scatter, against a loop that writes one slice after another."""

import numpy as np
import pytest
from support import FLOATS, VIEWS, assert_equal, normal, put, viewed


def in_turn(x, indices, axis, out):
    result, before = out.copy(), (slice(None),) * axis
    for turn in np.ndindex(indices.shape):
        if -out.shape[axis] <= int(indices[turn]) < out.shape[axis]:
            result[(*before, int(indices[turn]))] = x[before + turn]
    return result


def compare(dnn, shape, axis, places, dtype=np.float32, views=("first",) * 3):
    """Some indices repeat, some are negative, and some are out of range."""
    indices = np.random.default_rng(0).integers(-shape[axis] - 2, shape[axis] + 2, places)
    x = abs(40 * normal((*shape[:axis], *places, *shape[axis + 1 :]), seed=1)).astype(dtype)
    old = abs(40 * normal(shape)).astype(dtype)
    on_x, on_indices, out = (viewed(a, view, dnn) for a, view in zip((x, indices, old), views))
    assert dnn.scatter(on_x, on_indices, axis, out=out) is out
    assert_equal(out, in_turn(x, indices, axis, old))


@pytest.mark.parametrize("dtype", ["float16", "int8", "float64"])
@pytest.mark.parametrize(
    ("shape", "axis", "places"),
    [
        ((9, 32), 0, ()),
        ((2, 3, 10, 64), 2, (5,)),
        ((7, 40), 1, (3, 20)),
        ((30, 6), 0, (128,)),
        ((30, 6), 0, (129,)),
        ((3, 500, 16), 1, (20, 40)),
        ((5000,), 0, (4000,)),
    ],
)
def test_the_last_of_equal_indices_wins(dnn, shape, axis, places, dtype):
    compare(dnn, shape, axis, places, dtype)
    assert dnn.last_plan.copies == ()


@pytest.mark.parametrize("places", [(3, 4), (12, 15)])
@pytest.mark.parametrize("turn", range(len(VIEWS)))
def test_any_strides(dnn, turn, places):
    compare(dnn, (4, 9, 8), turn % 3, places, FLOATS[turn % 4], (VIEWS * 2)[turn : turn + 3])


def test_a_call_is_not_misled_by_the_one_before(dnn):
    """Both leave the last turn of each place in the same scratch memory."""
    x, out = np.arange(300.0), dnn.zeros(300, "float64")
    for indices in (np.arange(300), np.arange(300)[::-1]):
        assert_equal(dnn.scatter(x, indices, out=out), indices)


def test_it_is_the_inverse_of_gather(dnn, side):
    x, order = normal((5, 200)), np.random.default_rng(0).permutation(200)
    out = put(dnn, side, np.zeros_like(x))
    assert_equal(dnn.scatter(dnn.gather(x, order, -1), order, -1, out=out), x)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "uint64", "int64"])
def test_indices_at_the_ends_of_their_type_write_nothing(dnn, dtype):
    indices = np.array([np.iinfo(dtype).max, 1, np.iinfo(dtype).min or 3], dtype)
    assert_equal(dnn.scatter([5, 6, 7], indices, out=np.ones(3)), [1, 6, 1])


def test_one_graph_fills_a_key_value_cache(dnn):
    packed = normal((6, 1, 1, 3, 4, 16), np.float16)  # For each step, (B, S, qkv, H, D).
    step, cache = dnn.to_device(packed[0]), dnn.zeros((1, 4, 8, 16), "float16")
    position = dnn.zeros(1, "int32")
    with dnn.capture() as graph:
        dnn.scatter(step[:, :, 1].transpose(0, 2, 1, 3), position, 2, out=cache)
        plan = dnn.last_plan
        dnn.pointwise("add", position, 1, out=position)
    for each in packed:
        step.copy_from(each)
        graph.launch()
    assert_equal(cache[0, :, :6], packed[:, 0, 0, 1].transpose(1, 0, 2))
    assert_equal(cache[0, :, 6:], 0)
    assert plan.algorithm in ("scatter", "numpy") and plan.temporaries == 0


def test_with_nothing_to_write_out_stays(dnn, side):
    out = put(dnn, side, np.full((3, 2), 7.0))
    assert_equal(dnn.scatter(np.ones((0, 2)), [], out=out), 7)
    assert dnn.scatter(np.ones((1, 2)), [0], out=put(dnn, side, np.ones((0, 2)))).shape == (0, 2)


@pytest.mark.parametrize(
    ("x", "indices", "axis", "error", "message"),
    [
        (np.ones((3, 2)), [0, 1], 0, ValueError, r"x is \(3, 2\), but must be \(2, 2\)"),
        (np.ones((1, 2), "f4"), [0], 0, TypeError, "x is float32, but out is float64"),
        (np.ones((1, 2)), [0.0], 0, TypeError, "indices is float64"),
        (np.ones((1, 2)), [0], 2, ValueError, "axis is 2"),
    ],
)
def test_bad_input_writes_nothing(dnn, x, indices, axis, error, message):
    out = np.full((3, 2), 7.0)
    with pytest.raises(error, match=f"scatter: {message}"):
        dnn.scatter(x, indices, axis, out=out)
    assert_equal(out, 7)


def test_out_must_be_an_array_of_its_own(dnn, side):
    out = put(dnn, side, np.ones((3, 2)))
    with pytest.raises(ValueError, match="out overlaps x"):
        dnn.scatter(out[:1], [2], out=out)
    with pytest.raises(TypeError, match="out is None"):
        dnn.scatter(out, [0, 1, 2], out=None)
