import numpy as np
import pytest
from against_reference import SCALINGS, check, each_engine, method
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from support import (
    FLOATS,
    REFERENCE,
    VIEWS,
    assert_equal,
    finite_difference,
    normal,
    small_integers,
    viewed,
    wide,
)

from pycudnn import Cudnn, NotSupportedError

REGULAR = [
    ((2, 8, 9, 9), 3, {"stride": 2, "padding": 1}),
    ((2, 8, 6, 8), 2, {}),
    ((2, 3, 11), (3,), {"stride": 1, "padding": 1, "count_padding": True}),
    ((3, 7, 6), (2, 3), {"stride": (1, 2)}),
    ((1, 4, 5, 4, 6), 2, {"padding": 1}),
    ((2, 8, 7, 7), "global", {}),
]
IRREGULAR = [
    ((2, 8, 9, 8), 3, {"stride": 2, "dilation": 2}),
    ((2, 3, 6, 7), (2, 3), {"stride": 1, "padding": ((0, 1), (2, 0)), "count_padding": True}),
    ((2, 3, 8), (3,), {"stride": 2, "ceil_mode": True, "count_padding": True}),
]
LARGE = [
    ((1, 3, 64, 96), (32, 48), {}),
    ((2, 8, 12, 16), "global", {}),
    ((2, 4, 21, 22), (16, 18), {"stride": (1, 2)}),
    ((1, 2, 40, 37), (9, 8), {"stride": (7, 3), "dilation": (2, 3), "padding": (3, 0)}),
    ((2, 3, 30, 41), 20, {"stride": 9, "padding": 4, "ceil_mode": True, "count_padding": True}),
    ((1, 2, 9, 8, 7), (5, 4, 4), {"stride": 3, "padding": 1}),
    ((1, 1, 10000), (9000,), {"stride": 1500, "padding": 300}),
]
held = each_engine("kernel", "classic")


@pytest.mark.parametrize("mode", ["max", "min", "avg"])
@pytest.mark.parametrize(("shape", "window", "options"), REGULAR + IRREGULAR)
def test_gradients_by_finite_differences(cpu, shape, window, options, mode):
    x, options = (
        normal((1, 2, *shape[2:]) if len(shape) > 3 else shape, "f8"),
        options | {"mode": mode},
    )
    y = cpu.pool(x, window, **options)
    dy = normal(y.shape, np.float64, 1)
    expected = finite_difference(lambda value: cpu.pool(value, window, **options), x, dy)
    np.testing.assert_allclose(cpu.pool_backward(x, y, dy, window, **options), expected, atol=1e-8)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_nan_and_minus_infinity(held, dtype):
    windows = np.where(np.eye(5, 4), np.nan, np.arange(4)).astype(dtype)
    windows[4] = -np.inf
    y = held.pool(windows.reshape(1, 5, 2, 2), 2)
    assert_equal(y.ravel(), [np.nan] * 4 + [-np.inf])


def test_what_an_average_divides_by(dnn):
    x = np.float32([1, 2, 3, 4, 5])
    for options, last in [
        ({"padding": ((0, 1),), "count_padding": True}, 2.5),
        ({"padding": ((0, 1),)}, 5),
        ({"ceil_mode": True}, 5),
        ({"ceil_mode": True, "count_padding": True}, 5),
    ]:
        assert_equal(dnn.pool(x, 2, mode="avg", stride=2, **options), [1.5, 3.5, last])


def test_the_first_of_a_tie_takes_the_gradient(held):
    x = np.ones((1, 1, 2, 4), np.float32)
    y = held.pool(x, 2)
    assert_equal(held.pool_backward(x, y, 3 * y, 2), [[[[3, 0, 3, 0], [0, 0, 0, 0]]]])


def test_indices_count_through_the_pooled_axes(dnn):
    x = np.float32([[[1, 9, 2, 2], [3, 4, 2, np.nan]], [[5, 5, 0, 7], [5, 5, 7, 0]]])
    y, indices = dnn.pool(x, (2, 2), return_indices=True)
    assert_equal(y, [[[9, np.nan]], [[5, 7]]])
    np.testing.assert_array_equal(indices, [[[1, 7]], [[0, 3]]], strict=True)
    assert_equal(dnn.pool(x, (2, 4), mode="min", return_indices=True)[1], [[[7]], [[2]]])


def both_passes(dnn, shape, window, dtype, options, **how):
    """Small integers give many ties."""
    x = small_integers(shape, dtype, most=6)
    y = REFERENCE.pool(x, window, **options)
    dy = normal(y.shape, dtype)
    terms = REFERENCE.pool_backward(wide(x), wide(y), abs(wide(dy)), window, **options)
    check(method("pool", window, **options), dnn, x, terms=options["mode"] == "avg", **how)
    check(method("pool_backward", window, **options), dnn, x, y, dy, terms=terms, **how)


@pytest.mark.gpu
@pytest.mark.parametrize("engine", ["kernel", "classic"])
@pytest.mark.parametrize("mode", ["max", "avg"])
@pytest.mark.parametrize("view", ["first", "last"])
@pytest.mark.parametrize("case", range(len(REGULAR)))
def test_regular_windows(engine, mode, view, case):
    shape, window, options = REGULAR[case]
    dtype = FLOATS[(case + (view == "first") * 2) % 4]
    with Cudnn(engine=engine) as dnn:
        both_passes(dnn, shape, window, dtype, options | {"mode": mode}, views=[view])
        assert dnn.last_plan.engine == engine


@pytest.mark.gpu
@pytest.mark.parametrize(("shape", "window", "options"), [*IRREGULAR, ((4,), 2, {"mode": "min"})])
def test_what_only_the_kernel_runs(gpu, shape, window, options):
    for mode in ("min", "avg"):
        both_passes(gpu, shape, window, np.float32, options | {"mode": mode})
    with Cudnn(engine="classic") as dnn, pytest.raises(NotSupportedError, match="has no"):
        dnn.pool(np.ones(shape), window, **options)


@pytest.mark.gpu
def test_a_batch_over_65535(held):
    both_passes(held, (65537, 2, 2, 2), 2, np.float32, {"mode": "max", "stride": 1, "padding": 1})


@pytest.mark.gpu
@pytest.mark.parametrize("engine", ["kernel", "classic"])
@pytest.mark.parametrize("turn", range(4))
def test_views_and_scaling(engine, turn):
    how = {"views": VIEWS[turn + 1 :], "scaling": SCALINGS[turn]}
    with Cudnn(engine=engine) as dnn:
        for mode in ("max", "avg"):
            both_passes(dnn, (2, 8, 9, 9), 3, FLOATS[turn], {"mode": mode, "stride": 2}, **how)


@pytest.mark.gpu
@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize("mode", ["max", "avg"])
@settings(max_examples=10)
@given(data=st.data())
def test_any_window(rank, mode, data):
    def each(least, most):
        return data.draw(st.tuples(*[st.integers(least, most)] * rank))

    shape = data.draw(st.sampled_from([(), (3,), (2, 8)])) + each(3, 12)
    window, dtype = each(1, 4), data.draw(st.sampled_from(FLOATS))
    options = {"mode": mode, "stride": each(1, 3), "dilation": each(1, 2)}
    options["padding"] = tuple(zip(each(0, 1), each(0, 2)))
    options |= {name: data.draw(st.booleans()) for name in ("ceil_mode", "count_padding")}
    views = data.draw(st.tuples(*[st.sampled_from(VIEWS)] * 2))
    x = small_integers(shape, dtype)
    try:
        REFERENCE.pool(x, window, **options)
    except ValueError:
        assume(False)
    with Cudnn() as dnn:
        both_passes(dnn, shape, window, dtype, options, views=views)
        if mode == "max":
            results = dnn.pool(viewed(x, views[0], dnn), window, **options, return_indices=True)
            for pair in zip(results, REFERENCE.pool(x, window, **options, return_indices=True)):
                assert_equal(*pair)


@pytest.mark.parametrize(
    ("shape", "window", "options", "error", "message"),
    [
        ((1, 1, 4, 4), 2, {"padding": 2}, ValueError, "wholly in the padding"),
        ((1, 1, 1), (2,), {"padding": 1, "dilation": 2}, ValueError, "wholly in the padding"),
        ((1, 1, 4, 4), 5, {}, ValueError, "larger than the padded input"),
        ((1, 4, 4), 2, {}, ValueError, "ambiguous"),
        ((4,), (2, 2), {}, ValueError, r"x is only \(4,\)"),
        ((1, 1, 4, 4), 0, {}, ValueError, "window is 0"),
        ((1, 1, 4, 4), 2, {"mode": "sum"}, ValueError, "mode is 'sum'"),
        ((1, 1, 4, 4), 2, {"stride": 2.0}, TypeError, "stride must be an integer"),
        ((1, 1, 4, 4), 2, {"stride": (1, 1, 1)}, ValueError, "stride is"),
    ],
)
def test_bad_input_writes_nothing(dnn, shape, window, options, error, message):
    out = np.full((1, 1, 2, 2), 7.0)
    with pytest.raises(error, match=f"pool: .*{message}"):
        dnn.pool(np.ones(shape), window, **options, out=out)
    assert_equal(out, 7)


@pytest.mark.gpu
@pytest.mark.parametrize("mode", ["max", "avg"])
@pytest.mark.parametrize("number", range(len(LARGE)))
def test_threads_share_a_large_window(number, mode):
    shape, window, options = LARGE[number]
    dtype, view = [("f4", "first"), ("f2", "last"), ("f8", "flipped")][number % 3]
    options = options | {"mode": "min" if mode == "max" and number % 2 else mode}
    x = small_integers(shape, dtype, most=40)  # Most windows then have a tie.
    y = REFERENCE.pool(x, window, **options)
    dy, how = normal(y.shape, dtype), {"views": (view,), "scaling": SCALINGS[number % 4]}
    with Cudnn(engine="kernel") as dnn:
        check(method("pool", window, **options), dnn, x, terms=20 * (mode == "avg"), **how)
        assert dnn.last_plan.algorithm.startswith("sweep")
        check(method("pool_backward", window, **options), dnn, x, y, dy, terms=4, **how)
        if mode == "max":
            x.flat[x.size // 2], x[0, 0, : shape[2] // 2] = np.nan, -np.inf
            options["return_indices"] = True
            got = dnn.pool(viewed(x, view, dnn), window, **options)
            for ours, expected in zip(got, REFERENCE.pool(x, window, **options)):
                assert_equal(ours, expected)


@pytest.mark.parametrize("most", [0, 2, 40])
@pytest.mark.parametrize(
    ("shape", "window", "options", "dtype", "view"),
    [
        ((2, 3, 3, 23, 31), (1, 5, 10), {"stride": (1, 3, 4)}, "f4", "last"),
        ((2, 5, 19, 40), (3, 7), {"stride": (2, 5), "padding": (1, 3)}, "f2", "first"),
        ((1, 2, 30, 33), 3, {"stride": 4, "dilation": (2, 3), "ceil_mode": True}, "f8", "flipped"),
        ((3, 2, 900), (300,), {"stride": 70, "padding": 100}, "f4", "sliced"),
    ],
)
def test_a_gradient_with_few_winners(dnn, shape, window, options, dtype, view, most):
    """With `most` of 0 all elements tie. Otherwise overlapping windows often share a winner."""
    x = small_integers(shape, dtype, most=most)
    y = REFERENCE.pool(x, window, **options)
    assert x.size >= 8 * y.size
    dy = small_integers(y.shape, dtype)
    check(method("pool_backward", window, **options), dnn, x, y, dy, views=[view])
