"""The descriptor of recurrent layers, their weights, and what their calls refuse."""

import pickle

import numpy as np
import pytest
from support import REFERENCE, assert_equal
from test_rnn import data, network

from pycudnn import DeviceBuffer


def test_weights_by_gate_and_by_name(dnn):
    rnn = pickle.loads(pickle.dumps(network()))
    assert {rnn} == {network()}
    named = rnn.views(np.arange(rnn.weight_size, dtype=np.float32))
    w = dnn.rnn_weights(rnn, named)
    assert isinstance(w, DeviceBuffer)
    assert_equal(w, np.arange(rnn.weight_size))
    forget = rnn.gate(w, "forget", layer=1, reverse=True)
    assert_equal(forget.input, named["weight_ih_l1_reverse"][6:12])
    forget.recurrent_bias.copy_from(np.ones(6, np.float32))
    assert_equal(rnn.views(w)["bias_hh_l1_reverse"][6:12], 1)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: network("elman"), ValueError, "cell is 'elman'"),
        (lambda: network(hidden=0), ValueError, "hidden_size is 0"),
        (lambda: network(layers=1.0), TypeError, "layers must be an integer"),
        (lambda: network().views(np.ones(3)), ValueError, r"w is \(3,\)"),
        (lambda: network().gate(None, "reset"), ValueError, "gate is 'reset'"),
        (lambda: network().gate(None, "cell", layer=2), ValueError, "layer is 2"),
        (lambda: network(bidirectional=False).gate(0, "cell", reverse=True), ValueError, "not bi"),
        (lambda: REFERENCE.rnn_weights(network(), {}), ValueError, "lacks weight_ih_l0"),
        (lambda: REFERENCE.rnn_dropout_state(-1), ValueError, "seed is -1"),
    ],
)
def test_bad_descriptions(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"weight_hr_l0": np.ones(1)}, ValueError, "has weight_hr_l0"),
        ({"bias_ih_l0": np.ones(1)}, ValueError, r"bias_ih_l0 is \(1,\), but must be \(24,\)"),
        ({"bias_ih_l0": np.ones(24, np.float32)}, TypeError, "bias_ih_l0 is float32"),
    ],
)
def test_bad_parameters(cpu, change, error, message):
    with pytest.raises(error, match=message):
        cpu.rnn_weights(network(), network().views(np.ones(network().weight_size)) | change)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"x": np.ones((4, 3, 4))}, ValueError, r"x is \(4, 3, 4\), but must be \(steps, batch, 5"),
        ({"x": np.ones((0, 3, 5))}, ValueError, "x is .* with a step at least"),
        ({"x": np.ones((4, 3, 5), np.float32)}, TypeError, "w is float64, but x is float32"),
        ({"w": np.ones(7)}, ValueError, r"w is \(7,\)"),
        ({"descriptor": "gru"}, TypeError, "descriptor is of type str"),
        ({"h0": np.ones((2, 3, 6))}, ValueError, r"h0 is \(2, 3, 6\), but must be \(4, 3, 6\)"),
        ({"c0": np.ones((4, 3, 6))}, ValueError, "c0 was given, but only an LSTM"),
        ({"lengths": [4, 5, 1]}, ValueError, r"lengths\[1\] is 5"),
        ({"lengths": [4, 1]}, ValueError, "lengths has 2 entries"),
        ({"lengths": [4.0, 1.0, 1.0]}, TypeError, "lengths is float64"),
        ({"lengths": REFERENCE.zeros(3, "int32")}, TypeError, "lengths is on a device"),
        ({"dropout": 1.0}, ValueError, "dropout is 1.0"),
        ({"dropout": 0.5}, TypeError, "state is None, .* rnn_dropout_state"),
        ({"dropout": 0.5, "state": np.zeros(2, np.uint64)}, TypeError, "state is uint64"),
    ],
)
def test_bad_input_writes_nothing(dnn, change, error, message):
    rnn, y = network("gru"), np.full((4, 3, 12), 7.0)
    arguments = dict(zip("xw", data(rnn)), descriptor=rnn, out=(y, None, None))
    with pytest.raises(error, match=f"rnn_training: {message}"):
        dnn.rnn_training(**arguments | change)
    assert_equal(y, 7)


def test_bad_input_to_the_backward_pass(dnn):
    x, w, *_ = data(network())
    y, *_, saved = dnn.rnn_training(x, w, network())
    with pytest.raises(ValueError, match=r"dy is \(3, 3, 12\), but must be \(4, 3, 12\)"):
        dnn.rnn_backward(y[1:], saved)
    with pytest.raises(ValueError, match=r"saved\.reserve is uint8"):
        dnn.rnn_backward(y, saved._replace(reserve=saved.reserve[1:]))
    with pytest.raises(TypeError, match="saved is of type ndarray"):
        dnn.rnn_backward(y, y)
