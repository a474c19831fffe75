"""Each family of cuDNN's C API, run through pycudnn.raw and held against the reference."""

import numpy as np
import pytest
from support import REFERENCE, ROOT, assert_equal, host, normal, small_integers

from pycudnn import RnnDescriptor, raw

pytestmark = pytest.mark.gpu

FLOAT, ONE, ZERO = raw.CUDNN_DATA_FLOAT, np.float32(1), np.float32(0)
X, DY = normal((2, 3, 6, 4)), normal((2, 3, 6, 4), seed=1)


def tensor(*shape):
    made, strides = raw.cudnnCreateTensorDescriptor(), np.empty(shape, "u1").strides
    raw.cudnnSetTensorNdDescriptor(made, FLOAT, len(shape), shape, strides)
    return made


def poisoned(dnn, *shapes):
    return [dnn.to_device(np.full(shape, np.nan, np.float32)) for shape in shapes]


def assert_close(results, expected):
    assert len(results) == len(expected)
    for result, right in zip(results, expected):
        np.testing.assert_allclose(host(result), right, rtol=2e-4, atol=2e-4, equal_nan=False)


@pytest.fixture
def samples(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "samples")


def test_convolution_and_its_gradients_after_a_search(gpu, samples):
    from raw_convolution import passes

    w, dy = normal((4, 3, 3, 3)), normal((2, 4, 6, 4))
    expected = [
        REFERENCE.conv(X, w, padding=1),
        REFERENCE.conv_backward_data(w, dy, X.shape, padding=1),
        REFERENCE.conv_backward_filter(X, dy, w.shape, padding=1),
        REFERENCE.conv_backward_bias(dy),
    ]
    assert_close(passes(gpu, *map(gpu.to_device, (X, w, dy))), expected)


def test_pooling(gpu):
    pool = raw.cudnnCreatePoolingDescriptor()
    raw.cudnnSetPooling2dDescriptor(
        pool, raw.CUDNN_POOLING_MAX, raw.CUDNN_PROPAGATE_NAN, 2, 2, 0, 0, 2, 2
    )
    right = REFERENCE.pool(X, 2)
    large, small, gradient = tensor(*X.shape), tensor(*right.shape), normal(right.shape)
    x, dy, (y, dx) = gpu.to_device(X), gpu.to_device(gradient), poisoned(gpu, right.shape, X.shape)
    raw.cudnnPoolingForward(gpu, pool, ONE, large, x, ZERO, small, y)
    raw.cudnnPoolingBackward(gpu, pool, ONE, small, y, small, dy, large, x, ZERO, large, dx)
    assert_close([y, dx], [right, REFERENCE.pool_backward(X, right, gradient, 2)])


def test_activation(gpu):
    tanh, each = raw.cudnnCreateActivationDescriptor(), tensor(*X.shape)
    raw.cudnnSetActivationDescriptor(tanh, raw.CUDNN_ACTIVATION_TANH, raw.CUDNN_PROPAGATE_NAN, 0)
    x, dy, (y, dx) = gpu.to_device(X), gpu.to_device(DY), poisoned(gpu, X.shape, X.shape)
    raw.cudnnActivationForward(gpu, tanh, ONE, each, x, ZERO, each, y)
    raw.cudnnActivationBackward(
        gpu, tanh, np.float32(2), each, y, each, dy, each, x, ZERO, each, dx
    )
    right = REFERENCE.activation(X, "tanh")
    assert_close([y, dx], [right, 2 * REFERENCE.activation_backward(X, right, DY, "tanh")])


def test_softmax(gpu):
    modes, each = (raw.CUDNN_SOFTMAX_ACCURATE, raw.CUDNN_SOFTMAX_MODE_CHANNEL), tensor(*X.shape)
    x, dy, (y, dx) = gpu.to_device(X), gpu.to_device(DY), poisoned(gpu, X.shape, X.shape)
    raw.cudnnSoftmaxForward(gpu, *modes, ONE, each, x, ZERO, each, y)
    raw.cudnnSoftmaxBackward(gpu, *modes, ONE, each, y, each, dy, ZERO, each, dx)
    right = REFERENCE.softmax(X, 1)
    assert_close([y, dx], [right, REFERENCE.softmax_backward(right, DY, 1)])


def test_batch_norm(gpu):
    mode, data, channels = raw.CUDNN_BATCHNORM_SPATIAL, tensor(*X.shape), tensor(1, 1, 1, 1)
    raw.cudnnDeriveBNTensorDescriptor(channels, data, mode)
    factors = normal((3,)), normal((3,), seed=1)
    x, dy, scale, bias = map(gpu.to_device, (X, DY, *factors))
    y, dx, mean, inverse, dscale, dbias = poisoned(gpu, X.shape, X.shape, 3, 3, 3, 3)
    forward = ONE, ZERO, data, x, data, y, channels, scale, bias, 0.1, None, None
    raw.cudnnBatchNormalizationForwardTraining(gpu, mode, *forward, 1e-5, mean, inverse)
    backward = ONE, ZERO, ONE, ZERO, data, x, data, dy, data, dx, channels, scale, dscale, dbias
    raw.cudnnBatchNormalizationBackward(gpu, mode, *backward, 1e-5, mean, inverse)
    right, saved = REFERENCE.batch_norm_training(X, *factors)
    gradients = REFERENCE.batch_norm_backward(X, DY, factors[0], saved)
    assert_close([y, dx, dscale, dbias], [right, *gradients])


def test_dropout(gpu):
    """No reference draws cuDNN's mask, so the mask is read from y."""
    values = 1 + abs(normal((4, 4, 16, 16)))
    dropout, each = raw.cudnnCreateDropoutDescriptor(), tensor(*values.shape)
    with gpu.empty(raw.cudnnDropoutGetStatesSize(gpu), "uint8") as states:
        raw.cudnnSetDropoutDescriptor(dropout, gpu, 0.25, states, states.nbytes, 7)
        size, address = states.nbytes, states._address
    other = gpu.zeros(size, "uint8")
    assert other._address != address  # The descriptor keeps its states.
    assert raw.cudnnGetDropoutDescriptor(dropout, gpu) == (0.25, address, 7)
    reserve = gpu.empty(raw.cudnnDropoutGetReserveSpaceSize(each), "uint8")
    x, dy = gpu.to_device(values), gpu.to_device(-values)
    y, dx = poisoned(gpu, values.shape, values.shape)
    raw.cudnnDropoutForward(gpu, dropout, each, x, each, y, reserve, reserve.nbytes)
    raw.cudnnDropoutBackward(gpu, dropout, each, dy, each, dx, reserve, reserve.nbytes)
    mask = y.to_host() != 0
    assert 0.7 < mask.mean() < 0.8
    assert_close([y, dx], [values * mask / 0.75, -values * mask / 0.75])


def test_reduction_with_indices(gpu):
    largest = raw.cudnnCreateReduceTensorDescriptor()
    indexing = raw.CUDNN_REDUCE_TENSOR_FLATTENED_INDICES, raw.CUDNN_32BIT_INDICES
    raw.cudnnSetReduceTensorDescriptor(
        largest, raw.CUDNN_REDUCE_TENSOR_MAX, FLOAT, raw.CUDNN_NOT_PROPAGATE_NAN, *indexing
    )
    source, result = tensor(*X.shape), tensor(2, 3, 6, 1)
    index_bytes = raw.cudnnGetReductionIndicesSize(gpu, largest, source, result)
    size = raw.cudnnGetReductionWorkspaceSize(gpu, largest, source, result)
    indices, (y,) = gpu.zeros(index_bytes // 4, "int32"), poisoned(gpu, (2, 3, 6))
    memory = indices, index_bytes, gpu.empty(size, "uint8"), size
    raw.cudnnReduceTensor(gpu, largest, *memory, ONE, source, gpu.to_device(X), ZERO, result, y)
    assert_equal(y, REFERENCE.reduce(X, "max", 3))
    assert_equal(indices.to_host()[:36], REFERENCE.reduce(X, "argmax", 3).ravel())


def test_an_lstm_and_its_gradients(gpu):
    steps, batch, inputs, hidden = 5, 2, 3, 4
    lstm = RnnDescriptor("lstm", inputs, hidden)
    shapes = (steps, batch, inputs), (lstm.weight_size,), (steps, batch, hidden)
    values = [normal(shape) / 2 for shape in shapes]
    x, w, dy = map(gpu.to_device, values)

    dropout, rnn = raw.cudnnCreateDropoutDescriptor(), raw.cudnnCreateRNNDescriptor()
    raw.cudnnSetDropoutDescriptor(dropout, gpu, 0, None, 0, 0)
    kind = raw.CUDNN_RNN_ALGO_STANDARD, raw.CUDNN_LSTM, raw.CUDNN_RNN_DOUBLE_BIAS
    kind += raw.CUDNN_UNIDIRECTIONAL, raw.CUDNN_LINEAR_INPUT, FLOAT, FLOAT, raw.CUDNN_FMA_MATH
    raw.cudnnSetRNNDescriptor_v8(rnn, *kind, inputs, hidden, hidden, 1, dropout, 0)
    assert raw.cudnnGetRNNWeightSpaceSize(gpu, rnn) == w.nbytes
    x_desc, y_desc = raw.cudnnCreateRNNDataDescriptor(), raw.cudnnCreateRNNDataDescriptor()
    packed = FLOAT, raw.CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_PACKED, steps, batch
    for each, width in (x_desc, inputs), (y_desc, hidden):
        raw.cudnnSetRNNDataDescriptor(each, *packed, width, [steps] * batch, ZERO)
    state, mode = tensor(1, batch, hidden), raw.CUDNN_FWD_MODE_TRAINING
    memory = []
    for size in raw.cudnnGetRNNTempSpaceSizes(gpu, rnn, mode, x_desc):
        memory += [max(size, 16), gpu.empty(max(size, 16), "uint8")]

    y, dx, h, c, dh, dc = poisoned(gpu, dy.shape, x.shape, *[(1, batch, hidden)] * 4)
    dw, lengths = gpu.zeros(w.shape, "float32"), gpu.to_device(np.int32([steps] * batch))
    forward = x_desc, x, y_desc, y, state, None, h, state, None, c, w.nbytes, w
    raw.cudnnRNNForward(gpu, rnn, mode, lengths, *forward, *memory)
    backward = y_desc, y, dy, x_desc, dx, state, None, None, dh, state, None, None, dc, w.nbytes, w
    raw.cudnnRNNBackwardData_v8(gpu, rnn, lengths, *backward, *memory)
    weights = x_desc, x, state, None, y_desc, y, w.nbytes, dw
    raw.cudnnRNNBackwardWeights_v8(gpu, rnn, raw.CUDNN_WGRAD_MODE_ADD, lengths, *weights, *memory)

    *results, saved = REFERENCE.rnn_training(*values[:2], lstm)
    assert_close([y, h, c, dx, dw], [*results, *REFERENCE.rnn_backward(values[2], saved)[:2]])


def test_ctc_loss(gpu):
    scores, ctc = normal((6, 2, 5)), raw.cudnnCreateCTCLossDescriptor()
    modes = raw.CUDNN_LOSS_NORMALIZATION_SOFTMAX, raw.CUDNN_CTC_ZERO_OOB_GRADIENTS
    raw.cudnnSetCTCLossDescriptor_v9(ctc, FLOAT, *modes, 255)
    each, algo = tensor(*scores.shape), raw.CUDNN_CTC_LOSS_ALGO_DETERMINISTIC
    integers = [1, 2, 3, 4, 1], [3, 2], [6, 6]
    size = raw.cudnnGetCTCLossWorkspaceSize(gpu, each, each, *integers, algo, ctc)
    x, work, (loss, dx) = gpu.to_device(scores), gpu.empty(size, "u1"), poisoned(gpu, 2, (6, 2, 5))
    raw.cudnnCTCLoss(gpu, each, x, *integers, loss, each, dx, algo, ctc, work, size)
    assert_close([loss, dx], REFERENCE.ctc_loss(scores, [[1, 2, 3], [4, 1]]))


@pytest.mark.parametrize("captured", [False, True])
def test_a_backend_graph(gpu, samples, captured):
    from raw_backend_graph import SHAPES, operations, plan_for

    x, w, bias = (small_integers(SHAPES[name], np.float16) for name in ("x", "w", "bias"))
    operation_graph = raw.BackendDescriptor("OPERATIONGRAPH", ops=operations(), handle=gpu)
    plan = plan_for(operation_graph, handle=gpu)
    y = gpu.zeros(SHAPES["y"], "float16", layout="channels_last")
    pack = raw.BackendDescriptor(
        "VARIANT_PACK",
        unique_ids=[1, 2, 3, 4],
        data_pointers=[*(gpu.to_device(each, layout="channels_last") for each in (x, w, bias)), y],
        workspace=gpu.empty(plan.get("workspace_size", 1)[0], "uint8"),
    )
    if captured:
        with gpu.capture() as graph:
            raw.cudnnBackendExecute(gpu, plan, pack)
        plan.close()
        pack.close()
        gpu.synchronize()
        assert_equal(y, 0)
    # These would take the memory of the inputs, if the pack or the graph had not kept it.
    others = [gpu.zeros(each.shape, "float16") for each in (x, w, bias)]
    graph.launch() if captured else raw.cudnnBackendExecute(gpu, plan, pack)
    del others
    assert_equal(y, REFERENCE.conv(x, w, bias.ravel(), padding=1, activation="relu"))
