import numpy as np
import pytest
from support import (
    BFLOAT16,
    FLOATS,
    REFERENCE,
    VIEWS,
    assert_equal,
    finite_difference,
    host,
    normal,
    onnx_cases,
    put,
    viewed,
    wide,
)

from pycudnn import Cudnn, NotSupportedError
from pycudnn.ops.rnn.algorithm import Algorithm, algorithms
from pycudnn.ops.rnn.problem import Recurrence, RnnDescriptor

CELLS = ["lstm", "gru", "tanh", "relu"]
RESULTS = ["y", "h", "c", "dx", "dw", "dh0", "dc0"]
# Each step rounds its state to the type. Errors are held against each result's largest element.
TOLERANCE = dict(zip(FLOATS, [1e-2, 6e-2, 2e-5, 1e-12]))


def network(cell="lstm", inputs=5, hidden=6, **options):
    return RnnDescriptor(cell, inputs, hidden, **{"layers": 2, "bidirectional": True, **options})


def data(rnn, steps=4, batch=3, dtype=np.float64, seed=0):
    """x, w, h0, c0, dy, dh and dc."""
    state = (rnn.layers * rnn.directions, batch, rnn.hidden_size)
    x, y = (steps, batch, rnn.input_size), (steps, batch, rnn.directions * rnn.hidden_size)
    shapes = [x, (rnn.weight_size,), state, state, y, state, state]
    arrays = [normal(shape, np.float64, 7 * seed + n) for n, shape in enumerate(shapes)]
    arrays[1] *= 0.5 / np.sqrt(max(rnn.input_size, rnn.hidden_size))
    return [
        None if n in (3, 6) and rnn.cell != "lstm" else array.astype(dtype)
        for n, array in enumerate(arrays)
    ]


def each(function, arrays):
    return [None if array is None else function(array) for array in arrays]


def both_passes(dnn, rnn, arrays, out=(None,) * 7, **options):
    x, w, h0, c0, dy, dh, dc = arrays
    *results, saved = dnn.rnn_training(x, w, rnn, h0, c0, out=tuple(out[:3]), **options)
    return [*results, *dnn.rnn_backward(dy, saved, dh, dc, out=tuple(out[3:]))]


def assert_close(results, expected, tolerance, names=RESULTS):
    assert [r is None for r in results] == [e is None for e in expected]
    errors = {}
    for name, result, right in zip(names, results, expected):
        if right is not None:
            assert result.shape == right.shape, name
            errors[name] = float(abs(wide(result) - wide(right)).max() / abs(wide(right)).max())
    assert all(error <= tolerance for error in errors.values()), errors


def assert_like_the_reference(dnn, rnn, arrays, lengths=None, view="first"):
    dtype = arrays[0].dtype
    expected = both_passes(REFERENCE, rnn, each(wide, arrays), lengths=lengths)
    given = each(lambda array: viewed(array, view, dnn), arrays)
    out = each(lambda array: viewed(np.full(array.shape, np.nan, dtype), view, dnn), expected)
    assert_close(both_passes(dnn, rnn, given, out, lengths=lengths), expected, TOLERANCE[dtype])
    assert dnn.last_plan.engine == ("reference" if dnn.device == "cpu" else "classic")
    for result in filter(lambda array: array is not None, out[:3]):
        result.copy_from(np.full(result.shape, np.nan, dtype))
    dnn.rnn(*given[:2], rnn, *given[2:4], lengths=lengths, out=tuple(out[:3]))
    assert_close(out[:3], expected[:3], TOLERANCE[dtype])


@pytest.mark.parametrize("cell", CELLS)
@pytest.mark.parametrize(
    ("options", "lengths"),
    [({}, [2, 4, 1]), ({"layers": 3, "bidirectional": False}, None), ({"bias": False}, [3, 1, 3])],
)
def test_pytorch(dnn, cell, options, lengths):
    torch = pytest.importorskip("torch")
    rnn = network(cell, **options)
    kind = {"lstm": torch.nn.LSTM, "gru": torch.nn.GRU}.get(cell, torch.nn.RNN)
    own = {"nonlinearity": cell} if kind is torch.nn.RNN else {}
    torch.manual_seed(0)
    model = kind(5, 6, rnn.layers, bias=rnn.bias, bidirectional=rnn.bidirectional, **own).double()
    arrays = data(rnn)
    arrays[1] = dnn.rnn_weights(rnn, model.state_dict())
    x, h0, c0, *weights = each(torch.tensor, [arrays[0], *arrays[2:]])
    each(torch.Tensor.requires_grad_, [x, h0, c0])

    packing = torch.nn.utils.rnn
    packed = packing.pack_padded_sequence(x, lengths or [4] * 3, enforce_sorted=False)
    y, last = model(packed, (h0, c0) if cell == "lstm" else h0)
    theirs = [packing.pad_packed_sequence(y, total_length=4)[0]]
    theirs += last if cell == "lstm" else [last, None]
    sum((a * b).sum() for a, b in zip(theirs, weights) if b is not None).backward()
    dw = REFERENCE.rnn_weights(rnn, {name: p.grad for name, p in model.named_parameters()})
    expected = each(lambda tensor: tensor.detach().numpy(), theirs)
    expected += [x.grad.numpy(), dw, *each(lambda tensor: tensor.grad.numpy(), [h0, c0])]
    assert_close(both_passes(dnn, rnn, arrays, lengths=lengths), expected, 1e-12)


ONNX_GATES = {
    "LSTM": ("input", "output", "forget", "cell"),
    "GRU": ("update", "reset", "new"),
    "RNN": ("hidden",),
}
ONNX_LEFT_OUT = {
    "test_lstm_with_peepholes": "cuDNN has no peepholes",
    "test_gru_with_initial_bias": "it resets before the recurrent product, and cuDNN after",
    "test_gru_seq_length": "it resets before the recurrent product, and cuDNN after",
}
"""The other GRU cases run because all their units are alike, so the order makes no difference."""


@pytest.mark.parametrize("operator", ONNX_GATES)
def test_onnx(dnn, operator):
    for name, inputs, attributes, outputs in onnx_cases(operator):
        if name in ONNX_LEFT_OUT:
            continue
        x, from_x, from_h, bias = [*inputs, None][:4]
        direction, gates = attributes.get("direction"), ONNX_GATES[operator]
        cell, hidden = {"RNN": "tanh"}.get(operator, operator.lower()), attributes["hidden_size"]
        options = {"bidirectional": direction == "bidirectional", "bias": bias is not None}
        rnn = RnnDescriptor(cell, x.shape[2], hidden, **options)
        w = np.full(rnn.weight_size, np.nan, x.dtype)
        for side in range(rnn.directions):
            parts = [from_x[side], from_h[side], *(np.split(bias[side], 2) if rnn.bias else [])]
            for place, gate in enumerate(gates):
                for view, part in zip(rnn.gate(w, gate, reverse=bool(side)), parts):
                    view[...] = np.split(part, len(gates))[place]
        order = slice(None, None, -1 if direction == "reverse" else 1)
        batch_first = attributes.get("layout")
        y, h, c = dnn.rnn((x.swapaxes(0, 1) if batch_first else x)[order], w, rnn)
        y = y[order].reshape(*y.shape[:2], rnn.directions, hidden)
        results = [y.swapaxes(0, 1), h.swapaxes(0, 1)] if batch_first else [y.swapaxes(1, 2), h, c]
        for result, expected in zip(results[outputs[0].ndim == 3 :], outputs):
            np.testing.assert_allclose(result, expected, 1e-4, 1e-6, err_msg=name)


@pytest.mark.parametrize("cell", CELLS)
def test_gradients_by_finite_differences(cpu, cell):
    rnn = network(cell, 2, 2, bidirectional=cell == "tanh")
    arrays = data(rnn, 3, 2)

    def loss(changed, value):
        x, w, h0, c0 = (value if n == changed else array for n, array in enumerate(arrays[:4]))
        results = cpu.rnn(x, w, rnn, h0, c0, lengths=[2, 3])
        return sum((a * b).sum() for a, b in zip(results, arrays[4:]) if b is not None)

    expected = [
        None if array is None else finite_difference(lambda v, n=n: loss(n, v), array, 1)
        for n, array in enumerate(arrays[:4])
    ]
    assert_close(both_passes(cpu, rnn, arrays, lengths=[2, 3])[3:], expected, 1e-7, RESULTS[3:])


@pytest.mark.gpu
@pytest.mark.parametrize("lengths", [None, [2, 5, 1, 5], [3] * 4, [1, 3, 2, 3]], ids=str)
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("cell", ["lstm", "gru", "tanh"])
def test_types(gpu, cell, dtype, lengths):
    rnn = network(cell, 7, 9)
    assert_like_the_reference(gpu, rnn, data(rnn, 5, 4, dtype), lengths)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("rnn", "steps", "batch", "dtype"),
    [
        (network("lstm", 1, 1, layers=1, bidirectional=False), 1, 1, np.float32),
        (network("relu", 3, 33, layers=4), 9, 5, np.float32),
        (network("lstm", 128, 256, bidirectional=False), 12, 32, np.float32),
        (network("gru", 64, 128), 12, 32, np.float16),
        (network("lstm", 64, 128), 12, 32, BFLOAT16),
        (network("gru", 2, 3, layers=1), 2, 70000, np.float64),
        # These are at the limits of the persistent algorithm.
        (network("gru", 2, 3, layers=1), 2, 70000, np.float32),
        (network("lstm", 7, 128), 5, 300, np.float32),
        (network("gru", 7, 192), 5, 3, np.float16),
        (network("tanh", 7, 256), 5, 3, np.float32),
        (network("tanh", 7, 384), 5, 3, np.float16),
        (network("lstm", 7, 9, bias=False), 5, 3, np.float32),
    ],
)
@pytest.mark.parametrize("ragged", [False, True])
def test_sizes(gpu, rnn, steps, batch, dtype, ragged):
    lengths = np.random.default_rng(0).integers(1, steps + 1, batch) if ragged else None
    assert_like_the_reference(gpu, rnn, data(rnn, steps, batch, dtype), lengths)


def with_large_biases(rnn, batch, dtype):
    arrays = data(rnn, 2, batch, dtype)
    for seed, (name, view) in enumerate(rnn.views(arrays[1]).items()):
        if name.startswith("bias"):
            view[:] = normal(view.shape, dtype, seed) / 2
    return arrays


@pytest.mark.gpu
@pytest.mark.parametrize("batch", [8, 12, 40, 256])
@pytest.mark.parametrize("dtype", [np.float16, BFLOAT16, np.float32])
@pytest.mark.parametrize("cell", ["lstm", "gru", "tanh"])
def test_the_hidden_sizes_of_the_persistent_algorithm(gpu, cell, dtype, batch):
    """It has a kernel for each range of sizes, and others for multiples of 8."""
    for hidden in range(8, 393, 8) if cell == "tanh" else range(4, 197, 4):
        rnn = network(cell, 8, hidden, layers=1, bidirectional=False)
        assert_like_the_reference(gpu, rnn, with_large_biases(rnn, batch, dtype))


@pytest.mark.parametrize("bias", [False, True])
@pytest.mark.parametrize("dtype", [np.float16, BFLOAT16])
def test_a_small_tanh_layer_has_a_slope_where_y_rounds_to_1(dnn, dtype, bias):
    rnn = RnnDescriptor("tanh", 1, 1, bias=bias)
    x, w = np.full((1, 1, 1), 4, dtype), np.array([1, 0.5, 0, 0][: rnn.weight_size], dtype)
    dx, _, dh0, _ = dnn.rnn_backward(np.ones_like(x), dnn.rnn_training(x, w, rnn)[3])
    slope = np.cosh(4) ** -2
    np.testing.assert_allclose([wide(dx).item(), wide(dh0).item()], [slope, slope / 2], 2e-2)


@pytest.mark.parametrize(
    ("cell", "hidden", "dtype", "batch", "persistent"),
    [
        ("lstm", 192, "float32", 32, True),
        ("lstm", 192, "float32", 256, False),
        ("lstm", 192, "float16", 256, True),
        ("lstm", 192, "float16", 255, False),
        ("lstm", 184, "float16", 256, False),
        ("gru", 128, "float32", 512, True),
        ("tanh", 256, "float32", 2048, False),
    ],
)
def test_off_tensor_cores_a_large_batch_takes_the_standard_algorithm(
    cpu, cell, hidden, dtype, batch, persistent
):
    params = Recurrence(RnnDescriptor(cell, 8, hidden), (5,) * batch, 0.0)
    best, *_ = algorithms(cpu._runner.target, params, dtype, training=False)
    assert best == Algorithm(dtype, persistent)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [np.float16, BFLOAT16, np.float32])
def test_a_layer_runs_where_only_the_standard_algorithm_has_the_workspace(gpu, dtype):
    rnn = network("lstm", 128, 128, layers=1, bidirectional=False)
    x, w, *_, dy, _, _ = arrays = data(rnn, 100, 64, dtype)
    *_, saved = gpu.rnn_training(x, w, rnn)
    with Cudnn(workspace_limit=gpu.last_plan.workspace - 1) as frugal:
        assert_like_the_reference(frugal, rnn, arrays)
        with pytest.raises(ValueError, match=r"saved\.reserve .* with these settings"):
            frugal.rnn_backward(dy, saved)


@pytest.mark.parametrize("view", VIEWS[2:])
@pytest.mark.gpu
def test_any_layout(dnn, view):
    assert_like_the_reference(dnn, network(), data(network(), dtype=np.float32), [4, 1, 2], view)


@pytest.mark.parametrize("lengths", [None, [4, 1, 2]], ids=str)
@pytest.mark.parametrize("cell", CELLS)
def test_states_that_are_left_out_are_zeros(dnn, cell, lengths):
    rnn = network(cell)
    x, w, *_, dy, _, _ = arrays = data(rnn)
    zeros = each(np.zeros_like, arrays[2:4])
    expected = both_passes(REFERENCE, rnn, [x, w, *zeros, dy, *zeros], lengths=lengths)
    results = both_passes(dnn, rnn, [x, w, None, None, dy, None, None], lengths=lengths)
    assert_close(results, expected, 1e-12)
    assert isinstance(results[0], np.ndarray)


@pytest.mark.parametrize("cell", CELLS)
def test_a_backward_pass_can_be_repeated(dnn, side, cell):
    rnn = network(cell)
    x, w, h0, c0, dy, dh, dc = each(lambda a: put(dnn, side, a), data(rnn, dtype=np.float32))
    *_, saved = dnn.rnn_training(x, w, rnn, h0, c0)
    first = each(host, dnn.rnn_backward(dy, saved, dh, dc))
    assert_close(dnn.rnn_backward(dy, saved, dh, dc), first, 0, RESULTS[3:])
    dnn.rnn_training(put(dnn, side, normal(x.shape, seed=9)), w, rnn)
    assert_close(dnn.rnn_backward(dy, saved, dh, dc), first, 0, RESULTS[3:])
    first[1] = None
    assert_close(dnn.rnn_backward(dy, saved, dh, dc, weights=False), first, 0, RESULTS[3:])


def test_padding_is_never_read_and_gives_zeros(dnn):
    rnn, lengths = network("gru"), [4, 1, 2]
    arrays = data(rnn)
    expected = both_passes(REFERENCE, rnn, arrays, lengths=lengths)
    past = np.arange(4)[:, None] >= lengths
    arrays[0][past] = arrays[4][past] = np.nan
    results = both_passes(dnn, rnn, arrays, lengths=lengths)
    assert_close(results, expected, 1e-12)
    assert_equal(results[0][past], 0)
    assert_equal(results[3][past], 0)
    with pytest.raises(ValueError, match=r"rnn: lengths\[1\] is 0, but must be from 1 to 4"):
        dnn.rnn(*arrays[:2], rnn, lengths=[4, 0, 2])


@pytest.mark.parametrize("cell", CELLS)
def test_a_nan_reaches_the_rest_of_its_sequence(dnn, cell):
    rnn = network(cell, layers=1, bidirectional=False)
    x, w, *_ = data(rnn, dtype=np.float32)
    x[2, 1, 0] = np.nan
    assert np.argwhere(np.isnan(dnn.rnn(x, w, rnn)[0]).any(2)).tolist() == [[2, 1], [3, 1]]


def passing_network(hidden, dtype=np.float32):
    """Two layers that pass positive inputs through as they are."""
    rnn = RnnDescriptor("relu", hidden, hidden, layers=2)
    w = np.zeros(rnn.weight_size, dtype)
    for layer in range(2):
        rnn.gate(w, "hidden", layer=layer).input[...] = np.eye(hidden)
    return rnn, w


def test_dropout_scales_what_it_keeps_and_follows_its_state(dnn):
    (rnn, w), x = passing_network(32), np.ones((8, 16, 32), np.float32)

    def draw(state):
        y, _, _, saved = dnn.rnn_training(x, w, rnn, dropout=0.25, state=state)
        return y, saved

    state = dnn.rnn_dropout_state(1)
    (y, saved), (later, _) = draw(state), draw(state)
    np.testing.assert_allclose(np.unique(y), [0, 4 / 3], 1e-6)
    assert np.mean(y == 0) == pytest.approx(0.25, abs=0.04)
    assert (y != later).any()
    np.testing.assert_allclose(dnn.rnn_backward(x, saved)[0], y, 1e-6)
    assert_equal(draw(dnn.rnn_dropout_state(1).to_host())[0], y)
    assert (draw(dnn.rnn_dropout_state(2))[0] != y).any()
    assert_equal(dnn.rnn_training(x, w, rnn, state=state)[0], x)


@pytest.mark.parametrize(("dtype", "step", "error"), [("f8", 1e-6, 1e-6), ("f4", 3e-3, 1e-2)])
@pytest.mark.parametrize("lengths", [None, [4, 1, 2]], ids=str)
def test_gradients_with_dropout(dnn, lengths, dtype, step, error):
    rnn, seeded = network(), dnn.rnn_dropout_state(3).to_host()
    arrays, nudges = data(rnn, dtype=dtype), data(rnn, dtype=dtype, seed=1)[:4]

    def passes(step):
        moved = [array + step * nudge for array, nudge in zip(arrays, nudges)] + arrays[4:]
        return both_passes(dnn, rnn, moved, lengths=lengths, dropout=0.4, state=seeded.copy())

    ahead, behind = passes(step), passes(-step)
    change = sum(((a - b) * weight).sum() for a, b, weight in zip(ahead, behind, arrays[4:]))
    slope = sum((gradient * nudge).sum() for gradient, nudge in zip(passes(0)[3:], nudges))
    assert slope == pytest.approx(change / (2 * step), error)


@pytest.mark.parametrize("lengths", [None, [4, 1, 2]], ids=str)
def test_capture(dnn, lengths):
    rnn = network()
    arrays, later = each(dnn.to_device, data(rnn)), data(rnn, seed=1)
    with dnn.capture() as graph:
        results = both_passes(dnn, rnn, arrays, lengths=lengths)
    for buffer, array in zip(arrays, later):
        buffer.copy_from(array)
    graph.launch()
    graph.launch()
    assert_close(results, both_passes(REFERENCE, rnn, later, lengths=lengths), 1e-12)


def test_each_replay_draws_a_new_mask(dnn):
    rnn, w = passing_network(32)
    x, w = each(dnn.to_device, [np.ones((4, 4, 32), np.float32), w])
    state = dnn.rnn_dropout_state(0)
    with dnn.capture() as graph:
        y, *_ = dnn.rnn_training(x, w, rnn, dropout=0.5, state=state)
    graph.launch()
    first = y.to_host()
    graph.launch()
    assert (first != y.to_host()).any()


@pytest.mark.gpu
def test_float32_is_exact_unless_tf32_is_allowed(gpu):
    (rnn, w), x = passing_network(256), np.full((8, 64, 256), 1 + 2**-12, np.float32)
    y, *_, saved = gpu.rnn_training(x, w, rnn)
    assert_equal(y, x)
    assert_equal(gpu.rnn_backward(x, saved)[0], x)
    with Cudnn(tf32=True) as dnn:
        np.testing.assert_allclose(dnn.rnn(x, w, rnn)[0], x, 1e-3)


@pytest.mark.gpu
def test_limits_are_named(gpu):
    rnn = network("tanh", 1, 1)
    x, w, *_ = data(rnn, 65536, 1)
    with pytest.raises(NotSupportedError, match="65535 steps"):
        gpu.rnn(x, w, rnn)
    with Cudnn(workspace_limit=0) as dnn, pytest.raises(NotSupportedError, match="workspace_limit"):
        dnn.rnn_training(x[:4], w, rnn)


def test_an_empty_batch(dnn):
    rnn = network()
    y, h, _, dx, dw, _, _ = both_passes(dnn, rnn, data(rnn, batch=0), lengths=[])
    assert (y.shape, h.shape, dx.shape) == ((4, 0, 12), (4, 0, 6), (4, 0, 5))
    assert_equal(dw, np.zeros(rnn.weight_size))
