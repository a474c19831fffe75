"""An error names the likely slip, its advice works, and it gives none that does not fit."""

import operator
import re

import numpy as np
import pytest

import pycudnn
from pycudnn import ConvolutionDescriptor, DeviceBuffer, FilterDescriptor, TensorDescriptor


def ones(*shape):
    return np.ones(shape, np.float32)


@pytest.fixture
def names(cpu):
    x, w, y = ones(2, 3, 8, 8), ones(4, 3, 3, 3), ones(2, 4, 6, 6)
    return {
        **vars(pycudnn),
        **{"dnn": cpu, "ones": ones, "x": x, "w": w, "y": y, "b": cpu.to_device(x)},
        **{"image": ones(8, 8), "box": ones(3, 3), "state": cpu.dropout_state(0)},
        **{"xd": TensorDescriptor.like(x), "wd": FilterDescriptor.like(w)},
        **{"yd": TensorDescriptor.like(y), "conv": ConvolutionDescriptor()},
        **{"pool": pycudnn.PoolingDescriptor(2), "relu": pycudnn.ActivationDescriptor("relu")},
    }


def refusal(code, names, kinds=(TypeError, ValueError)):
    with pytest.raises(kinds) as caught:
        eval(code, names)
    assert type(caught.value) in (TypeError, ValueError)
    return str(caught.value)


@pytest.mark.parametrize("array", ["x", "b"])
@pytest.mark.parametrize(
    ("inner", "words"),
    [
        ("layer_norm({})", "A norm gives (y, saved)"),
        ("rms_norm({})", "A norm gives (y, saved)"),
        ("attention_training({0}, {0}, {0})", "attention_training gives (y, saved)"),
        ("dropout({}, 0.5, state)", "give (y, mask)"),
        ("top_k({}, 4)", "give (values, indices)"),
        ("pool({}, 2, return_indices=True)", "give (values, indices)"),
        ("quantize({}, 'int8')", "quantize gives (q, scale)"),
        ("pointwise_backward('add', ({0}, {0}[0]), {0})", "several results"),
    ],
)
@pytest.mark.filterwarnings("ignore:conv. x is a tuple")
def test_several_results_passed_as_one(names, array, inner, words):
    message = refusal(f"dnn.conv(dnn.{inner.format(array)}, w)", names)
    assert words in message and "rows differ" not in message and message.count("unpack") == 1


def test_several_results_within_a_fused_function(cpu):
    with pytest.raises(TypeError, match=r"A norm gives \(y, saved\)"):
        cpu.fuse(lambda x: cpu.activation(cpu.layer_norm(x), "relu"))(ones(2, 3))


@pytest.mark.parametrize("inner", ["dropout(x, 0.5, state)", "top_k(x, 8)"])
def test_several_results_that_stack_warn(names, inner):
    with pytest.warns(RuntimeWarning, match="activation: x is a tuple.* unpack it"):
        assert eval(f"dnn.activation(dnn.{inner}, 'relu')", names).shape == (2, 2, 3, 8, 8)


@pytest.mark.filterwarnings("error")
def test_host_arrays_that_stack_are_still_one_array(cpu):
    assert cpu.copy((ones(3), ones(3))).shape == cpu.copy([ones(3), ones(3)]).shape == (2, 3)


@pytest.mark.parametrize(
    ("code", "advice"),
    [
        # From SciPy and NumPy.
        ("dnn.conv(image, box, mode='same')", "padding='same'"),
        ("dnn.conv(image, box, boundary='full')", "padding='full'"),
        ("dnn.conv(image, box, 'same')", "padding='same'"),
        ("dnn.conv(image, box, mode='nearest')", "boundary='edge'"),
        ("dnn.conv(image, box, mode='reflect')", "scipy.ndimage is boundary='symmetric'"),
        ("dnn.conv(image, box, padding='reflect')", "boundary='reflect'"),
        ("dnn.conv(image, box, boundary='symm')", "called 'symmetric'"),
        ("dnn.conv(image, box, mode='correlate')", "called 'cross_correlation'"),
        ("dnn.conv(box, image)", "The data comes first"),
        ("dnn.conv_backward_data(w, y, x.shape, mode='valid')", "padding='valid'"),
        ("dnn.to_device([b, b])", "dnn.concatenate"),
        ("dnn.pointwise(x, 'exp')", "changed places"),
        ("dnn.reduce('sum', x)", "changed places"),
        ("dnn.pointwise('subtrct', x, x)", "Did you mean 'subtract'?"),
        # From PyTorch and TensorFlow.
        ("dnn.conv(x, w, padding='SAME')", "called 'same'"),
        ("dnn.conv(x, w, padding='circular')", "boundary='wrap'"),
        ("dnn.conv(x, w, padding=(1, 1, 2, 2))", "((top, bottom), (left, right))"),
        ("dnn.conv(x, w, stride=(1, 2, 2, 1))", "Leave out the entries for the batch"),
        ("dnn.conv(x, ones(6, 1, 3, 3))", "groups=3"),
        ("dnn.conv(x, w, activation='ReLU')", "called 'relu'"),
        ("dnn.activation(x, 'hardswish')", "called 'hard_swish'"),
        ("dnn.activation(x, 'relu6')", "called 'clipped_relu'"),
        ("dnn.activation(x, 'softmax')", "dnn.softmax"),
        ("dnn.activation('relu', x)", "The array comes first"),
        ("dnn.pointwise('relu', x)", 'dnn.activation(x, "relu")'),
        ("dnn.pointwise('mul', x, x)", "called 'multiply'"),
        ("dnn.pointwise('add', x, ones(3))", "b[:, None, None]"),
        ("dnn.pool(x, 2, mode='mean')", "called 'avg'"),
        ("dnn.pool(x, 'avg')", "mode='avg'"),
        ("dnn.layer_norm(x, (8,))", "no normalized_shape"),
        ("dnn.layer_norm(x, ones(8, 8))", "axis=(-2, -1)"),
        ("dnn.instance_norm(ones(2, 8, 8, 3), ones(3))", "x.transpose(0, 3, 1, 2)"),
        ("dnn.dropout(x, 0.5, True)", "dnn.dropout_state"),
        ("dnn.pad(x, 1, mode='replicate')", "called 'edge'"),
        ("dnn.pad(image, (1, 1, 2, 2))", "((top, bottom), (left, right))"),
        ("dnn.resize(x, (4, 4), mode='bicubic')", "called 'cubic'"),
        ("dnn.grid_sample(x, ones(2, 4, 4, 2), mode='bilinear')", "called 'linear'"),
        ("b.transpose(1, -1)", "transpose(0, 3, 2, 1)"),
        # From cuDNN's C API.
        ("dnn.conv(x, w, algorithm='CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM')", "'implicit_gemm'"),
        ("ActivationDescriptor('CUDNN_ACTIVATION_CLIPPED_RELU')", "called 'clipped_relu'"),
        ("TensorDescriptor(x.shape, 'CUDNN_DATA_HALF')", "called 'float16'"),
        ("TensorDescriptor(x.shape, 'f4', layout='CUDNN_TENSOR_NHWC')", "called 'channels_last'"),
        ("dnn.reduce(x, 'CUDNN_REDUCE_TENSOR_AMAX')", "cuDNN's is 'absmax'"),
        ("dnn.batch_norm_training(x, ones(1, 3, 1, 1), ones(3))", "scale.reshape(3)"),
        ("dnn.conv(x, w, conv)", "dnn.Forward"),
        ("dnn.pool(x, pool)", "dnn.Forward"),
        ("dnn.activation(x, relu)", "dnn.Forward"),
        ("dnn.BackwardData(w, y, xd, conv)", ".shape is (2, 3, 8, 8)"),
        ("dnn.Forward(1.0, xd, x, wd, w, conv, 0, None, 0, 0.0, yd, y)", "Leave out the C call's"),
        ("dnn.Forward(x, xd, w, wd, conv, y, yd)", "Forward(x_desc, x, w_desc, w, conv, y_desc"),
        ("dnn.Forward(conv, x, w)", "Forward(x, w, conv)"),
        ("dnn.Forward(x, pool)", "Forward(op, x)"),
        ("dnn.Forward(xd, b.ptr, wd, w, conv, yd, y)", "DeviceBuffer.from_pointer"),
        ("conv.output(TensorDescriptor((2, 8, 8, 3), 'f4'), wd)", "layout='channels_last'"),
        ("dnn.Forward(TensorDescriptor((2, 8, 8, 3), 'f4'), x, wd, w, conv, yd, y)", "layout="),
    ],
)
def test_the_last_lines_name_the_slip(names, code, advice):
    assert advice in refusal(code, names).partition("\n")[2]


@pytest.mark.parametrize(
    "code",
    [
        "dnn.conv(x, w, mode='nonsense')",
        "dnn.pool(x, 2, padding='reflect')",  # Pooling has no boundary.
        "dnn.conv(x, ones(4, 5, 3, 3))",
        "dnn.conv(x, ones(4, 1, 3, 3))",  # Three groups would not divide four filters.
        "dnn.conv(ones(2, 5, 100), ones(4, 3, 3))",  # As a volume, x would be thinner than w.
        "dnn.conv(ones(2, 8), ones(3, 3))",
        "dnn.conv(x, w, stride=(2, 2, 2))",
        "dnn.conv([[1, 2], [3]], box)",
        "dnn.conv(x, w, out=(y, y))",
        "dnn.conv_backward_data(ones(3, 3, 3), y, (8, 8, 8))",
        "dnn.activation(x, 'prelu')",
        "dnn.pointwise('log2', x)",
        "dnn.pointwise('add', x, ones(5))",
        "dnn.layer_norm(x, ones(7))",
        "dnn.Forward(xd, x, wd, w, conv, xd, ones(2, 3, 8, 8))",
        "dnn.Forward(xd, x, FilterDescriptor((3, 4, 3, 3), 'f4'), w, conv, yd, y)",
    ],
)
def test_no_hint_fits(names, code):
    assert "\n" not in refusal(code, names)


@pytest.mark.parametrize(
    ("method", "x", "w", "result"),
    [
        ("conv", (8, 8, 8), (3, 3, 3), (1, 1, 6, 6, 6)),
        ("conv", (8, 9, 3), (3, 3), (3, 1, 6, 7)),
        ("conv", (5, 8, 9), (3, 3), (5, 1, 6, 7)),
        ("conv", (8, 9), (3,), (6, 9)),
        ("conv", (8, 9), (4, 3, 3), (4, 6, 7)),
        ("conv", (8, 9), (4, 1, 3, 3), (4, 6, 7)),
        ("conv", (9,), (4, 3), (4, 7)),
        ("conv", (2, 8, 9, 3), (4, 3, 3, 3), (2, 4, 6, 7)),
        ("conv", (2, 5, 8, 9), (3, 3, 5, 4), (2, 4, 6, 7)),
        ("conv", (2, 8, 9, 5), (3, 3, 5, 4), (2, 4, 6, 7)),
        ("conv", (2, 5, 8, 9), (5, 4, 3, 3), (2, 4, 6, 7)),
        ("conv_transpose", (2, 5, 8, 9), (4, 5, 3, 3), (2, 4, 10, 11)),
    ],
)
def test_the_views_that_it_advises_make_the_call_valid(cpu, method, x, w, result):
    arrays = {"dnn": cpu, "x": ones(*x), "w": ones(*w)}
    advice = refusal(f"dnn.{method}(x, w)", arrays).partition("\n")[2]
    views = re.findall(r"\b([xw])((?:\.\w+\(.*?\)|\[.*?\])+)", advice)
    arrays |= {name: eval(name + view, arrays) for name, view in views}
    assert eval(f"dnn.{method}(x, w)", arrays).shape == result


@pytest.mark.parametrize(
    ("code", "start"),
    [
        ("Forward(x, ones(4, 5, 3, 3))", "Forward: x has 3 channels"),
        ("Forward(x, w, pool)", "Forward: conv must be"),
        ("Forward(pool, image)", "Forward: window is 2"),
        ("Forward(relu, x.astype(int))", "Forward: x is int64"),
        ("Forward(SoftmaxDescriptor(), ones(3))", "Forward: axis is 1, which is out of range"),
        ("Forward(xd, x, wd, w, conv, xd, x.copy())", "Forward: y is (2, 3, 8, 8), but the"),
        ("Backward(pool, x, x, x)", "Backward: y is"),
        ("Backward(relu, xd, x, xd, x, xd, x, xd, ones(3))", "Backward: dx has 3 elements"),
        ("Backward(conv, y, y, x)", "Backward: op must be"),
        ("BackwardData(wd, w, yd, y, conv, xd, ones(3))", "BackwardData: dx has 3 elements"),
        ("BackwardFilter(xd, x, yd, y, conv, wd, ones(3))", "BackwardFilter: dw has 3 elements"),
        ("BackwardBias(ones(3))", "BackwardBias: dy is (3,)"),
    ],
)
def test_the_descriptor_form_speaks_of_its_own_call(names, code, start):
    assert refusal(f"dnn.{code}", names).startswith(start)


@pytest.mark.parametrize(
    "code",
    [
        *(f"a {symbol} b" for symbol in ("+", "-", "*", "/", "//", "%", "**", "@", "<", ">=")),
        *("-a", "abs(a)", "~i", "i & i", "i | i", "i ^ i"),
    ],
)
def test_an_operator_names_the_call_that_does_it(cpu, code):
    host = {"a": np.float32([[-1, 2], [3, 4]]), "b": 2 * ones(2, 2), "i": np.int32([1, 6])}
    buffers = {name: cpu.to_device(array) for name, array in host.items()}
    message = refusal(code, buffers, TypeError)
    assert "dnn.fuse" in message
    arrays = {"a": host["i"], "b": host["i"]} if "i" in code else host
    advised = eval(re.search(r"dnn\.\w+\(.*?\)", message)[0], {"dnn": cpu, **arrays})
    np.testing.assert_allclose(advised, eval(code, host))


@pytest.mark.parametrize("code", ["2 * b", "b / 2.0", "b + x", "0 < b", "operator.isub(b, b)"])
def test_an_operator_with_a_number_or_in_place(names, code):
    assert "dnn.pointwise" in refusal(code, names | {"operator": operator}, TypeError)


def test_assigning_to_an_item(cpu):
    with pytest.raises(TypeError, match=r"buffer\[index\].copy_from"):
        cpu.zeros(3, "float32")[0] = 1


def test_other_types_keep_their_reflected_operators(cpu):
    class Other:
        __radd__ = __rsub__ = __rmatmul__ = __gt__ = lambda self, buffer: type(buffer)

    buffer = cpu.zeros(3, "float32")
    for function in (operator.add, operator.isub, operator.matmul, operator.lt):
        assert function(buffer, Other()) is DeviceBuffer
    assert buffer in {buffer} and buffer != cpu.zeros(3, "float32")


def test_a_closed_over_buffer_still_reaches_a_stand_in(cpu):
    total = cpu.to_device([10.0, 20.0])

    @cpu.fuse
    def step(x):
        w = total
        w -= x
        return total + x, total > x

    restored, greater = step(np.array([1.0, 15.0]))
    assert total.to_host().tolist() == [9, 5]
    assert (restored.tolist(), greater.tolist()) == ([10, 20], [True, False])


def advice_for(dnn, name):
    with pytest.raises(AttributeError, match=f"no attribute '{name}'") as caught:
        getattr(dnn, name)
    return str(caught.value).partition(".\nUse ")[2]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("relu", [0, 2, 0, 4]),
        ("sum", [2]),
        ("conv1d", [3, -4, 5]),
        ("convolve", [-1, 0, 1, -2, 8]),
        ("max_pool1d", [2, 4]),
        ("avg_pool1d", [0.5, 0.5]),
    ],
)
def test_another_librarys_function_leads_to_a_call_that_does_the_same(cpu, name, expected):
    x, w = np.array([[[-1.0, 2, -3, 4]]]), np.array([[[1.0, 2]]])
    found = eval(advice_for(cpu, name), {"dnn": cpu, "x": x, "w": w})
    assert found.ravel().tolist() == expected


def test_only_a_known_name_gets_advice(cpu):
    assert advice_for(cpu, "exp") == "dnn.pointwise('exp', ...)"
    assert advice_for(cpu, "cudnnConvolutionForward").startswith("pycudnn.raw")
    assert advice_for(cpu, "catalogue") == advice_for(cpu, "__array__") == ""
