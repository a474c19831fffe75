import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import BFLOAT16, FLOATS, VIEWS, assert_equal, assert_within, normal, viewed, wide

from pycudnn import Cudnn

OTHERS = [np.dtype(name) for name in ("bool", "int8", "uint8", "int16", "int32", "uint32", "int64")]


@pytest.mark.parametrize("source", FLOATS + OTHERS, ids=str)
def test_casts_round_as_numpy_does(dnn, source):
    x = (abs(normal((1003,), float)) * 25).astype(source)
    for target in [*FLOATS, np.dtype("int32"), np.dtype("uint8"), np.dtype("bool")]:
        result = dnn.copy(x, dtype=target)
        assert result.dtype == target
        assert_equal(result, (wide(x) if source == BFLOAT16 else x).astype(target))


def test_float64_is_rounded_to_bfloat16_once(dnn):
    ties = np.array([1 + 2**-8, 1 + 3 * 2**-8, -1 - 2**-8, 2**-134])
    x = ties * (1 + 2**-40 * np.array([1, -1, 1, 1]))  # float32 would round them to the ties.
    assert_equal(wide(dnn.copy(x, dtype=BFLOAT16)), [1 + 2**-7, 1 + 2**-7, -1 - 2**-7, 2**-133])
    x = np.array([1 + 2**-8, 1e300, -np.inf, np.nan, 1e-300])
    assert_equal(wide(dnn.copy(x, dtype=BFLOAT16)), [1, np.inf, -np.inf, np.nan, 0])


def test_special_values_survive(dnn):
    x = np.array([np.nan, np.inf, -np.inf, 1e5, 1e-7, -0.0, 1 + 2**-11 + 2**-40])
    with np.errstate(over="ignore"):
        expected = x.astype(np.float16)
    assert_equal(dnn.copy(x, dtype=np.float16), expected)
    big = np.array([2**63 - 1, -(2**62) - 1, 5])
    assert_equal(dnn.copy(dnn.to_device(big)[::-1]), big[::-1])


@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.float32, np.float64])
@pytest.mark.parametrize("shape", [(2, 70, 9, 15), (3, 3, 20, 20), (1, 128, 8, 16), (3, 28, 5, 15)])
def test_changes_of_layout(dnn, shape, dtype):
    x = (abs(normal(shape)) * 40).astype(dtype)
    last = dnn.copy(dnn.to_device(x), layout="channels_last")
    assert last.strides[1] == x.itemsize
    assert_equal(last, x)
    assert dnn.copy(last).strides == last.strides
    assert dnn.copy(last, layout="channels_first").to_host().tobytes() == x.tobytes()


@pytest.mark.parametrize(
    "engine",
    ["reference", *(pytest.param(e, marks=pytest.mark.gpu) for e in ("kernel", "classic"))],
)
def test_drawn_views_with_scaling(engine):
    @settings(max_examples=40)
    @given(
        st.lists(st.sampled_from([1, 2, 3, 8, 17]), max_size=4).map(tuple),
        st.sampled_from(FLOATS),
        st.tuples(*[st.sampled_from(VIEWS)] * 2),
        st.sampled_from([(1, 0), (1, 1), (-0.3, 0), (0.1, 0.9)]),
    )
    def holds(shape, dtype, views, scaling):
        x, old, (alpha, beta) = normal(shape, dtype), normal(shape, dtype, seed=1), scaling
        out = viewed(old if beta else np.full_like(old, np.nan), views[1], dnn)
        dnn.copy(viewed(x, views[0], dnn), out=out, alpha=alpha, beta=beta)
        assert dnn.last_plan.engine == engine
        terms = alpha * wide(x), beta * wide(old)
        assert_within(out, np.asarray(sum(terms)), sum(map(abs, terms)))

    with Cudnn("cpu") if engine == "reference" else Cudnn(engine=engine) as dnn:
        holds()


def test_rank_eight(dnn):
    x = normal((2, 3, 2, 3, 2, 3, 2, 3))
    assert_equal(dnn.copy(dnn.to_device(x).T, layout="channels_first"), x.T)


def test_a_strided_out_keeps_what_lies_between(dnn):
    memory = dnn.to_device(np.full((4, 20), 9, np.float32))
    dnn.copy(np.ones((4, 8), np.float32), out=memory[:, 4:12], alpha=2)
    assert_equal(memory, np.tile([9] * 4 + [2] * 8 + [9] * 8, (4, 1)))


def test_a_cast_must_be_asked_for_and_scaling_needs_floats(dnn):
    with pytest.raises(TypeError, match="out is float16, but the result is float32"):
        dnn.copy(np.ones(3, np.float32), out=np.ones(3, np.float16))
    with pytest.raises(TypeError, match="need a floating result"):
        dnn.copy(np.ones(3, int), alpha=2)
    assert_equal(dnn.copy(np.array([255, 51], np.uint8), dtype="f4", alpha=1 / 51), [5, 1])
