"""Cubic and antialiased resize: against exact fractions, Pillow and PyTorch, and the kernels
against the reference.
"""

from fractions import Fraction
from math import ceil, floor

import numpy as np
import pytest
from against_reference import SCALINGS, check, method
from support import BFLOAT16, REFERENCE, assert_close, assert_equal, host, normal, wide

HALF = Fraction(1, 2)
REGION = Fraction(1, 8), Fraction(3, 4)
POSITIONS = {
    "half_pixel": lambda j, n, m, scale: (j + HALF) / scale - HALF,
    "half_pixel_symmetric": lambda j, n, m, scale: (j + HALF - m * HALF) / scale + (n - 1) * HALF,
    "pytorch_half_pixel": lambda j, n, m, scale: ((j + HALF) / scale - HALF) * (m > 1),
    "align_corners": lambda j, n, m, scale: Fraction(j * (n - 1), max(m - 1, 1)),
    "asymmetric": lambda j, n, m, scale: j / scale,
    "tf_crop_and_resize": lambda j, n, m, scale: (
        (n - 1) * (REGION[0] + (REGION[1] - REGION[0]) * (Fraction(j, m - 1) if m > 1 else HALF))
    ),
}
FILTERS = {
    "cubic": {"mode": "cubic"},
    "cubic within": {"mode": "cubic", "cubic_coef": -1, "exclude_outside": True},
    "smooth linear": {"mode": "linear", "antialias": True},
    "smooth cubic": {"mode": "cubic", "antialias": True},
    "Pillow's linear": {"mode": "linear", "antialias": True, "exclude_outside": True},
    "Pillow's cubic": {
        "mode": "cubic",
        "antialias": True,
        "cubic_coef": -0.5,
        "exclude_outside": True,
    },
}


def matrix(n, positions, scale, mode, antialias=False, cubic_coef=-0.75, exclude_outside=False):
    """The textbook's sum over each tap, in exact fractions."""
    a, rows = Fraction(cubic_coef), []
    stretch = max(1 / scale, 1) if antialias else 1
    for position in positions:
        row = [Fraction(0)] * n
        for i in range(floor(position - 2 * stretch), ceil(position + 2 * stretch)):
            t = abs(i - position) / stretch
            if mode == "linear":
                weight = max(1 - t, 0)
            elif t < 1:
                weight = (a + 2) * t**3 - (a + 3) * t**2 + 1
            else:
                weight = a * (t**3 - 5 * t**2 + 8 * t - 4) * (t < 2)
            if 0 <= i < n or not exclude_outside:
                row[min(max(i, 0), n - 1)] += weight
        rows.append(np.array(row) / sum(row))
    return np.array(rows, float)


@pytest.mark.parametrize("name", FILTERS)
@pytest.mark.parametrize("coordinates", POSITIONS)
def test_each_weight_is_the_textbooks(dnn, coordinates, name):
    options = FILTERS[name] | {"coordinates": coordinates}
    if coordinates == "tf_crop_and_resize":
        options["region"] = [tuple(map(float, REGION))]
    sizes = [(n, m, None) for n, m in [(1, 5), (5, 1), (2, 7), (3, 9), (9, 3), (11, 7), (45, 2)]]
    for n, m, given in [*sizes, (9, 5, 0.6), (5, 13, 2.75), (21, 3, 0.125), (7, 7, 0.95)]:
        scale = Fraction(str(given)) if given else Fraction(m, n)
        positions = [POSITIONS[coordinates](j, n, m, scale) for j in range(m)]
        expected = matrix(n, positions, scale, **FILTERS[name])
        options["scale"] = given and [given]
        np.testing.assert_allclose(dnn.resize(np.eye(n), [m], **options), expected.T, 0, 1e-13)
        dx = dnn.resize_backward(np.eye(m), (m, n), **options)
        np.testing.assert_allclose(dx, expected, 0, 1e-13)


def test_positions_with_no_small_common_unit(dnn):
    x, scale, (low, high) = normal((50,), "f8"), 1 / np.pi, (np.e / 10, np.sqrt(0.5))
    options = {"coordinates": "tf_crop_and_resize", "region": [(low, high)], "scale": scale}
    positions = map(Fraction, 49 * np.linspace(low, high, 15))
    expected = matrix(50, positions, Fraction(scale), **FILTERS["smooth cubic"]) @ x
    assert_close(dnn.resize(x, **options, **FILTERS["smooth cubic"]), expected, "f8")


def test_places_far_beyond_x_repeat_its_edge(dnn):
    options = {"scale": 1, "mode": "cubic"}
    assert_equal(dnn.resize(np.arange(6.0), 90, **options), np.arange(90).clip(0, 5))
    assert_equal(dnn.resize_backward(np.ones(90), 6, **options), [1, 1, 1, 1, 1, 85])


@pytest.mark.parametrize(("name", "theirs"), [("linear", "BILINEAR"), ("cubic", "BICUBIC")])
def test_it_is_pillows(dnn, name, theirs):
    from PIL import Image

    x = normal((37, 50), "f4")
    for size in [(9, 16), (80, 21), (1, 3)]:
        expected = Image.fromarray(x).resize(size[::-1], Image.Resampling[theirs])
        assert_close(dnn.resize(x, size, **FILTERS[f"Pillow's {name}"]), np.asarray(expected), "f4")


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (FILTERS["cubic"], {"mode": "bicubic"}),
        (
            {"mode": "cubic", "coordinates": "align_corners"},
            {"mode": "bicubic", "align_corners": True},
        ),
        (FILTERS["Pillow's linear"], {"mode": "bilinear", "antialias": True}),
        (FILTERS["Pillow's cubic"], {"mode": "bicubic", "antialias": True}),
    ],
)
def test_it_is_pytorchs(cpu, ours, theirs):
    import torch

    x = normal((2, 3, 17, 30), "f8")
    for size, scale in [((5, 9), None), ((40, 11), None), (None, (0.4, 1.75))]:
        leaf = torch.tensor(x, requires_grad=True)
        y = torch.nn.functional.interpolate(leaf, size, scale, **theirs)
        dy = normal(tuple(y.shape), "f8", 1)
        y.backward(torch.tensor(dy))
        assert_close(cpu.resize(x, size, scale=scale, **ours), y.detach().numpy(), "f8")
        assert_close(cpu.resize_backward(dy, x.shape, scale=scale, **ours), leaf.grad.numpy(), "f8")


def test_a_weight_of_zero_spreads_no_nan(dnn):
    """Every third place stands on an element, though a third is no binary fraction."""
    options, x = {"mode": "cubic", "coordinates": "align_corners"}, [1, 2, np.nan, 4, 5]
    y = dnn.resize(x, 13, **options)
    assert_equal(y[::3], x)
    assert np.isnan(y).sum() == 9
    dy = np.where(np.arange(13) == 6, np.inf, 0)
    assert_equal(dnn.resize_backward(dy, 5, **options), [0, 0, np.inf, 0, 0])


@pytest.mark.parametrize("name", ["cubic", "Pillow's cubic"])
def test_a_region_that_leaves_the_input(dnn, name):
    x, dy = normal((4, 5), "f8"), normal((7, 3), "f8", 1)
    options = FILTERS[name] | {"coordinates": "tf_crop_and_resize"}
    options["region"] = [(-0.5, 1), (0.5, 1.5)]
    rows = matrix(4, [j * Fraction(3, 4) for j in range(5)], Fraction(7, 4), **FILTERS[name])
    columns = matrix(5, [Fraction(2), Fraction(4)], Fraction(3, 5), **FILTERS[name])
    expected = np.pad(rows @ x @ columns.T, [(2, 0), (0, 1)], constant_values=-np.inf)
    np.testing.assert_allclose(dnn.resize(x, (7, 3), value=-np.inf, **options), expected, 0, 1e-13)
    assert_close(dnn.resize_backward(dy, x.shape, **options), rows.T @ dy[2:, :2] @ columns, "f8")
    check(method("resize", (7, 3), value=3, **options), dnn, x, scaling=(-2, 0.25), terms=4)
    options["region"] = [(2, 3), (0, 1)]
    assert_equal(dnn.resize(x, (7, 3), value=3, **options), np.full((7, 3), 3))
    assert_equal(dnn.resize_backward(dy, x.shape, **options), np.zeros(x.shape))


def test_nothing_to_filter(dnn):
    x, options = normal((3, 4), "f4"), FILTERS["smooth cubic"]
    assert_equal(dnn.resize(x, x.shape, **options), x)
    assert dnn.resize(x, (0, 9), **options).shape == (0, 9)
    assert dnn.resize(x[:0], [9], **options).shape == (0, 9)
    assert_equal(dnn.resize_backward(np.ones((0, 9)), x.shape, **options), np.zeros(x.shape))
    enlarged = dnn.resize(x, (5, 9), **FILTERS["Pillow's linear"])
    assert_equal(enlarged, dnn.resize(x, (5, 9), mode="linear"))


def test_results_follow_their_input_and_can_be_captured(dnn):
    x, new = dnn.zeros((2, 8, 9, 9), "f2", layout="channels_last"), normal((2, 8, 9, 9), "f2")
    with dnn.capture() as graph:
        y = dnn.resize(x, 4, **FILTERS["smooth cubic"])
    x.copy_from(new)
    graph.launch()
    assert_close(y, REFERENCE.resize(wide(new), 4, **FILTERS["smooth cubic"]), "f2")
    assert host(y).strides[1] == 2


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"antialias": True}, ValueError, 'antialias needs mode="linear"'),
        ({"mode": "cubic", "antialias": 1}, TypeError, "antialias must be True or False"),
        ({"exclude_outside": None}, TypeError, "exclude_outside must be True or False"),
        ({"mode": "cubic", "cubic_coef": 0.5}, ValueError, "cubic_coef is 0.5"),
        ({"mode": "cubic", "cubic_coef": np.nan}, ValueError, "cubic_coef is nan"),
        ({"mode": "cubic", "cubic_coef": "1"}, TypeError, "cubic_coef must be a real number"),
        (FILTERS["cubic within"] | {"scale": 1}, ValueError, "a sample lies 1 elements outside x"),
        (
            FILTERS["smooth cubic"] | {"scale": 2**-24, "coordinates": "align_corners"},
            ValueError,
            r"limit of 2\*\*26",
        ),
    ],
)
def test_bad_input_writes_nothing(dnn, options, error, message):
    x, y = np.full(4, 7.0), np.full(5, 7.0)
    with pytest.raises(error, match=f"^resize: .*{message}"):
        dnn.resize(x, 5, out=y, **options)
    with pytest.raises(error, match=f"^resize_backward: .*{message}"):
        dnn.resize_backward(y, 4, out=x, **options)
    assert_equal(np.concatenate([x, y]), 7)


@pytest.mark.parametrize("name", ["cubic", "smooth linear"])
def test_integers_are_refused(dnn, name):
    with pytest.raises(TypeError, match=r"^resize: x is uint8"):
        dnn.resize(np.ones(9, "u1"), 3, **FILTERS[name])
    with pytest.raises(TypeError, match=r"^resize_backward: dy is uint8"):
        dnn.resize_backward(np.ones(3, "u1"), 9, **FILTERS[name])


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("shape", "size", "name", "dtype", "views", "scaling"),
    [
        ((2, 8, 5, 11, 7), (7, 5, 16), "cubic", "f4", ("first", "first"), 3),
        ((2, 8, 19, 13), (8, 30), "Pillow's cubic", "f2", ("last", "last"), 0),
        ((3, 2, 21, 40), (9, 8), "smooth linear", BFLOAT16, ("offset", "first"), 1),
        ((2, 3, 9, 14), (20, 6), "smooth cubic", "f8", ("flipped", "sliced"), 2),
        # Long runs, which threads share: the windows of a reduction, the readers of an enlargement.
        ((1, 3, 300, 400), (2, 1), "smooth cubic", "f4", ("first", "first"), 0),
        ((1, 8, 200, 3), (3, 150), "Pillow's linear", "f2", ("last", "last"), 3),
        ((2, 2, 5), (3000,), "cubic within", "f8", ("sliced", "first"), 1),
    ],
)
def test_the_kernels_in_any_layout(gpu, shape, size, name, dtype, views, scaling):
    x, dy = normal(shape, dtype), normal((*shape[:2], *size), dtype, 1)
    for operation, given, argument in ("resize", x, size), ("resize_backward", dy, shape):
        call = method(operation, argument, **FILTERS[name])
        # Some weights are negative, so the size of the terms is bounded with a margin.
        terms = 2 * call(REFERENCE, abs(wide(given))).max() / (64 if x.itemsize == 2 else 1)
        check(call, gpu, given, views=views, scaling=SCALINGS[scaling], terms=terms)
        assert (gpu.last_plan.algorithm, gpu.last_plan.copies) == ("resampling", ())
