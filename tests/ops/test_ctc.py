from itertools import groupby, product

import numpy as np
import pytest
from against_reference import each_engine
from support import (
    FLOATS,
    REFERENCE,
    assert_equal,
    assert_within,
    finite_difference,
    normal,
    viewed,
    wide,
)

from pycudnn import Cudnn, NotSupportedError

LABELS, LENGTHS = [[1, 2, 2, 4], [3], [4, 1, 4]], [7, 2, 5]


held = each_engine("kernel", "classic")


def random_labels(batch, longest, classes):
    random = np.random.default_rng(0)
    counts = [longest, *random.integers(1, longest + 1, batch - 1)]
    return [random.integers(1, classes, count) for count in counts]


def test_the_loss_sums_every_path(held):
    x, labels = normal((4, 4, 3), np.float64), [[1], [1, 1], [2, 1, 2], [1, 2]]
    chances = np.exp(x) / np.exp(x).sum(2, keepdims=True)
    totals = np.zeros(4)
    for path in product(range(3), repeat=4):
        spelled = [symbol for symbol, _ in groupby(path) if symbol]
        totals += chances[range(4), :, path].prod(0) * [spelled == label for label in labels]
    loss, dx = held.ctc_loss(x, labels, gradient=False)
    np.testing.assert_allclose(loss, -np.log(totals), 1e-12)
    assert dx is None


def their_results(x, labels, lengths, blank=0):
    torch = pytest.importorskip("torch")
    x, symbols = torch.tensor(x, requires_grad=True), torch.tensor(np.concatenate(labels))
    counts = [len(label) for label in labels]
    loss = torch.nn.functional.ctc_loss(x.log_softmax(2), symbols, lengths, counts, blank, "none")
    loss.sum().backward()
    return loss.detach().numpy(), x.grad.numpy()


def test_pytorch(held):
    x = normal((7, 3, 5), np.float64)
    for ours, theirs in zip(held.ctc_loss(x, LABELS, LENGTHS), their_results(x, LABELS, LENGTHS)):
        np.testing.assert_allclose(ours, theirs, atol=1e-12)


def test_another_blank(dnn):
    x, labels = normal((7, 3, 5), np.float64), [[0, 0, 3], [4], [1, 0]]
    ours = dnn.ctc_loss(x, labels, LENGTHS, blank=2)
    for result, theirs in zip(ours, their_results(x, labels, LENGTHS, 2)):
        np.testing.assert_allclose(result, theirs, atol=1e-12)


def test_gradient_by_finite_differences(cpu):
    x = normal((7, 3, 5), np.float64)
    expected = finite_difference(lambda value: cpu.ctc_loss(value, LABELS, LENGTHS)[0], x, 1)
    np.testing.assert_allclose(cpu.ctc_loss(x, LABELS, LENGTHS)[1], expected, atol=1e-8)


def assert_like_the_reference(dnn, x, labels, lengths, view="first"):
    loss, dx = REFERENCE.ctc_loss(wide(x), labels, lengths)
    dtype = np.float32 if x.itemsize == 2 else x.dtype
    out = [np.full(loss.shape, np.nan, dtype), np.full_like(x, np.nan)]
    out = tuple(viewed(each, view, dnn) for each in out)
    dnn.ctc_loss(viewed(x, view, dnn), labels, lengths, out=out)
    assert_within(out[0], loss, 1 + loss, 64)
    # A share of the paths is the exponential of sums that are as large as the loss.
    assert_within(out[1], dx, *((1, 1) if x.itemsize == 2 else (1 + loss[:, None], 64)))


@pytest.mark.gpu
@pytest.mark.parametrize("engine", ["kernel", "classic"])
@pytest.mark.parametrize(
    ("shape", "longest", "dtype", "view"),
    [
        ((20, 5, 7), 6, FLOATS[0], "first"),
        ((20, 5, 70), 6, FLOATS[1], "last"),
        ((50, 33, 29), 20, FLOATS[2], "first"),
        ((30, 3, 1000), 12, FLOATS[2], "flipped"),
        ((700, 2, 5), 255, FLOATS[3], "sliced"),
    ],
)
def test_engines(engine, shape, longest, dtype, view):
    steps, batch, classes = shape
    lengths = np.random.default_rng(1).integers(2 * longest, steps + 1, batch)
    labels = random_labels(batch, longest, classes)
    with Cudnn(engine=engine) as dnn:
        assert_like_the_reference(dnn, normal(shape, dtype), labels, lengths, view)
        assert dnn.last_plan.engine == engine


def test_an_impossible_alignment_is_an_infinite_loss(held):
    x = normal((3, 4, 5))
    # Two equal symbols need a blank between them.
    loss, dx = held.ctc_loss(x, [[1, 2, 3, 4], [1, 1], [1, 1], [1]], [3, 2, 3, 0])
    assert (loss == np.inf).tolist() == [True, True, False, True]
    assert_equal(dx[:, [0, 1, 3]], 0)
    alone = REFERENCE.ctc_loss(x[:, 2:3], [[1, 1]])
    np.testing.assert_allclose(loss[2:3], alone[0], 1e-5)
    np.testing.assert_allclose(dx[:, 2:3], alone[1], atol=1e-5)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("margin", [8, 16, 20, 40, 80, np.inf])
def test_a_certain_label_has_no_gradient(held, dtype, margin):
    # Each step has the classes that lead by the margin. The last sample's label is a wrong one.
    leading = [
        [[1], [1], [0], [2], [0], [2]],
        [[0, 3], [3], [0, 3], [0], [0], [0]],
        [[4], [0], [0], [0], [0], [0]],
        [[1], [1], [0], [2], [0], [3]],
    ]
    x = np.full((6, 4, 5), -margin, dtype)
    for n, steps in enumerate(leading):
        for t, classes in enumerate(steps):
            x[t, n, classes] = 0
    labels, lengths = [[1, 2, 2], [3], [4], [1, 2, 2]], [6, 6, 1, 6]
    loss, dx = held.ctc_loss(x, labels, lengths)
    right_loss, right_dx = REFERENCE.ctc_loss(wide(x), labels, lengths)
    assert right_loss[:3].max() < 0.01 < right_loss[3]
    np.testing.assert_allclose(loss, right_loss, 1e-6, 2e-6)
    assert_within(dx[:, :3], right_dx[:, :3], 1, 1 if x.itemsize == 2 else 16)
    np.testing.assert_allclose(wide(dx[:, 3]), right_dx[:, 3], atol=4e-3)


def test_empty_labels(dnn):
    x = np.zeros((3, 3, 4), np.float32)
    loss, dx = dnn.ctc_loss(x, [[], [], []], [3, 1, 0])
    np.testing.assert_allclose(loss, np.log(4) * np.array([3, 1, 0]), 1e-6)
    live = np.arange(3)[:, None, None] < [[3], [1], [0]]
    np.testing.assert_allclose(dx, live * [-0.75, 0.25, 0.25, 0.25], 1e-6)
    no_columns = dnn.empty((3, 0), "int32")
    assert_equal(dnn.ctc_loss(x, no_columns, [3, 1, 0])[0], loss)


def test_an_empty_batch(dnn):
    loss, dx = dnn.ctc_loss(np.ones((3, 0, 4)), [], [])
    assert (loss.shape, dx.shape) == ((0,), (3, 0, 4))


def test_padding_is_never_read(held):
    x, padded = normal((7, 3, 5)), [[1, 2, 2, 4], [3, -1, 0, 99], [4, 1, 4, 0]]
    expected = REFERENCE.ctc_loss(x, LABELS, LENGTHS)
    x[np.arange(7)[:, None] >= LENGTHS] = np.nan
    for labels in np.array(padded), held.to_device(np.int32(padded)):
        for result, right in zip(held.ctc_loss(x, labels, LENGTHS, [4, 1, 3]), expected):
            np.testing.assert_allclose(result, right, 1e-5, 1e-5)


def test_extreme_scores(dnn):
    x = normal((7, 3, 5), np.float64)
    x[:, 0] *= 1000
    x[:, 0, 3] = x[:, 1, 3] = -np.inf
    x[1, 2, 0] = np.nan
    loss, dx = dnn.ctc_loss(x, LABELS, LENGTHS)
    assert_within(
        loss, np.array([their_results(x, LABELS, LENGTHS)[0][0], np.inf, np.nan]), ulps=32
    )
    np.testing.assert_allclose(dx[:, :2], REFERENCE.ctc_loss(x, LABELS, LENGTHS)[1][:, :2], 0, 1e-9)
    assert np.isfinite(dx[:, :2]).all() and np.isnan(dx[:5, 2]).all()


def test_values_on_the_device_that_are_out_of_range_give_nan(held):
    labels = [[1, 2], [1, 5], [-1, 2], [0, 1], [1, 2], [1, 2], [1, 2], [1, 2]]
    given = labels, [4, 4, 4, 4, 5, -1, 4, 4], [2, 2, 2, 2, 2, 2, 3, -1]
    x = normal((4, 8, 5))
    loss, dx = held.ctc_loss(x, *(held.to_device(np.int64(each)) for each in given))
    np.testing.assert_allclose(loss[0], REFERENCE.ctc_loss(x[:, :1], [[1, 2]])[0][0], 1e-5)
    assert np.isnan(loss[1:]).all() and np.isnan(dx[:, 1:]).all()


def test_new_labels_and_lengths_make_no_new_plan(dnn):
    for labels, lengths in (LABELS, LENGTHS), ([[1], [2, 3], []], [1, 7, 3]):
        dnn.ctc_loss(normal((7, 3, 5)), labels, lengths)
    assert dnn.usage().plans == 1


def test_a_replay_reads_new_labels(dnn):
    x = normal((7, 3, 5))
    inputs = [dnn.to_device(x), *(dnn.zeros(shape, "int32") for shape in ((3, 2), 3))]
    with dnn.capture() as graph:
        loss, _ = dnn.ctc_loss(*inputs)
    labels = np.int32([[1, 2], [3, 3], [4, 1]])
    inputs[1].copy_from(labels)
    inputs[2].copy_from(np.int32(LENGTHS))
    graph.launch()
    assert_within(loss, REFERENCE.ctc_loss(wide(x), labels, LENGTHS)[0])


@pytest.mark.gpu
def test_the_kernel_has_no_limit_on_labels_and_keeps_to_the_workspace_limit():
    x, labels = normal((900, 3, 4), np.float64), random_labels(3, 400, 4)
    with Cudnn(workspace_limit=2**23) as dnn:
        assert_like_the_reference(dnn, x, labels, None)
        assert dnn.last_plan.algorithm == "ctc, in 3 pieces"
        assert dnn.last_plan.workspace <= 2**23
        assert_equal(*(dnn.ctc_loss(x, labels)[1] for _ in range(2)))


@pytest.mark.gpu
def test_what_the_classic_engine_refuses():
    with Cudnn(engine="classic") as dnn:
        x, labels = dnn.zeros((300, 1, 3), "float32"), dnn.to_device(np.int32([[1]]))
        with pytest.raises(NotSupportedError, match="blank of 0"):
            dnn.ctc_loss(x, labels, blank=2)
        with pytest.raises(NotSupportedError, match="255 symbols"):
            dnn.ctc_loss(x, [[1, 2] * 128])
        with pytest.raises(NotSupportedError, match="empty label"):
            dnn.ctc_loss(x, [[]])
        with pytest.raises(NotSupportedError, match="within 86"):
            dnn.ctc_loss(np.float32([[[0, -100, 0]]]), [[1]])
        with pytest.raises(NotSupportedError, match="cannot be captured"), dnn.capture():
            dnn.ctc_loss(x, labels)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"x": np.ones((7, 3))}, ValueError, r"x is \(7, 3\)"),
        ({"x": np.ones((0, 3, 5))}, ValueError, r"x is \(0, 3, 5\)"),
        ({"x": np.ones((7, 3, 5), int)}, TypeError, "x is int64"),
        (
            {"labels": [[1], [1, 5], [1]]},
            ValueError,
            r"labels\[1, 1\] is 5, but must be from 0 to 4",
        ),
        ({"labels": [[1], [-1], [1]]}, ValueError, r"labels\[1, 0\] is -1"),
        ({"labels": [[1], [1], [2, 0]]}, ValueError, r"labels\[2, 1\] is 0, the blank"),
        ({"labels": [[1], [1.0], [1]]}, TypeError, r"labels\[1\] is float64"),
        ({"labels": [[1], [1]]}, ValueError, "labels .* a row for each of 3"),
        ({"labels": np.ones(3, int)}, ValueError, "labels .* must have rank 2"),
        ({"labels": None}, TypeError, "labels must be a list or an array"),
        ({"lengths": [7, 8, 1]}, ValueError, r"lengths\[1\] is 8, but must be from 0 to 7"),
        ({"lengths": [7, 2**32, 1]}, ValueError, r"lengths\[1\] is 4294967296"),
        ({"lengths": [7]}, ValueError, r"lengths is \(1,\), but must be \(3,\)"),
        ({"label_lengths": [1, 2, 1]}, ValueError, r"label_lengths\[1\] is 2"),
        ({"label_lengths": [1]}, ValueError, "label_lengths has 1 entries"),
        ({"blank": 5}, ValueError, "blank is 5"),
        ({"gradient": False}, ValueError, r"out\[1\] was given"),
    ],
)
def test_bad_input_writes_nothing(dnn, change, error, message):
    out = np.full(3, 7.0), np.full((7, 3, 5), 7.0)
    with pytest.raises(error, match=f"ctc_loss: {message}"):
        dnn.ctc_loss(**{"x": np.ones((7, 3, 5)), "labels": LABELS, "out": out} | change)
    for each in out:
        assert_equal(each, 7)
