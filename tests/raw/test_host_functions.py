"""Every function of pycudnn.raw that needs no GPU, on the real cuDNN."""

import fractions
import inspect
import re
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, output_of

import pycudnn
from pycudnn import raw
from pycudnn._ffi import declarations, loader

FLOAT, NCHW = raw.CUDNN_DATA_FLOAT, raw.CUDNN_TENSOR_NCHW
KINDS = [n.removeprefix("cudnnCreate") for n in dir(raw) if re.match("cudnnCreate.", n)]


def create(kind):
    return getattr(raw, f"cudnnCreate{kind}")(*[0] * ("Fused" in kind))


def tensor(*shape):
    made = raw.cudnnCreateTensorDescriptor()
    raw.cudnnSetTensorNdDescriptorEx(made, NCHW, FLOAT, len(shape), shape)
    return made


def shape_of(descriptor):
    return raw.cudnnGetTensorNdDescriptor(descriptor, 8)[2]


def test_every_function_with_no_handle_or_stream_is_called_in_this_file():
    text = Path(__file__).read_text()
    uncalled = []
    for each in map(declarations.Prototype, declarations.functions()):
        on_gpu = {"cudnnHandle_t", "cudaStream_t"} & {p.base for p in each.parameters}
        made = re.sub("cudnn(Create|Destroy)", "", each.name) in KINDS
        if not (on_gpu or made or re.search(rf"raw\.{each.name}\b", text)):
            uncalled.append(each.name)
    assert uncalled == []


@pytest.mark.parametrize("kind", KINDS)
def test_create_and_destroy(kind):
    made, destroy = create(kind), getattr(raw, f"cudnnDestroy{kind}")
    assert int(made)
    assert isinstance(made, getattr(raw, f"cudnn{kind}_t"))
    destroy(made)
    destroy(made)
    with pytest.raises(ValueError, match="closed"):
        int(made)


def test_versions():
    major, minor, patch = loader.cudnn().version
    assert raw.cudnnGetVersion() == major * 10000 + minor * 100 + patch
    assert [raw.cudnnGetProperty(part) for part in range(3)] == [major, minor, patch]
    assert raw.cudnnGetCudartVersion() // 1000 in (12, 13)
    assert raw.cudnnGetMaxDeviceVersion() >= 900
    checks = raw.cudnnGraphVersionCheck, raw.cudnnOpsVersionCheck, raw.cudnnCnnVersionCheck
    assert [check() for check in (*checks, raw.cudnnAdvVersionCheck)] == [None] * 4


def test_newer_functions_run_or_name_the_version():
    library = loader.cudnn()
    for function, arguments in [
        (raw.cudnnSubquadraticOpsVersionCheck, ()),
        (raw.cudnnLongFFTCausalConv1dGetBufferSizes, (1, 2, 4096, 4096, FLOAT)),
    ]:
        if function.__name__ in library.absent:
            with pytest.raises(pycudnn.NotSupportedError, match=loader.dotted(library.version)):
                function(*arguments)
        elif arguments:
            assert min(function(*arguments)) > 0
        else:
            assert function() is None


def test_errors():
    assert raw.cudnnGetErrorString(raw.CUDNN_STATUS_BAD_PARAM) == "CUDNN_STATUS_BAD_PARAM"
    with pytest.raises(pycudnn.CudnnError) as caught:
        raw.cudnnSetTensor4dDescriptor(create("TensorDescriptor"), NCHW, FLOAT, 0, 1, 1, 1)
    assert (caught.value.status, caught.value.function) == (2000, "cudnnSetTensor4dDescriptor")
    assert raw.cudnnGetLastErrorString(256) == ""  # Raising has read it.


def test_the_logging_callback():
    printed = output_of("""
        from pycudnn import raw
        seen = []
        def log(severity, udata, debug, message):
            seen.append((severity, udata, debug.cudnn_version, message))
        raw.cudnnSetCallback(raw.CUDNN_SEV_INFO_EN, 7, log)
        mask, udata, function = raw.cudnnGetCallback()
        assert (mask & raw.CUDNN_SEV_INFO_EN, udata, function) == (8, 7, log)
        kept = raw.cudnnCreateTensorDescriptor()
        raw.cudnnSetTensor4dDescriptor(kept, 0, 0, 1, 2, 3, 4321)
        *about, message = seen[-1]
        assert about == [raw.CUDNN_SEV_INFO, 7, raw.cudnnGetVersion()], about
        print(message)
    """)
    assert "cudnnSetTensor4dDescriptor" in printed
    assert "4321" in printed


ROUND_TRIPS = [
    (
        raw.cudnnSetTensor4dDescriptorEx,
        raw.cudnnGetTensor4dDescriptor,
        (0, 2, 3, 4, 5, 99, 21, 5, 1),
    ),
    (raw.cudnnSetFilter4dDescriptor, raw.cudnnGetFilter4dDescriptor, (2, 1, 4, 3, 5, 7)),
    (raw.cudnnSetOpTensorDescriptor, raw.cudnnGetOpTensorDescriptor, (3, 0, 1)),
    (raw.cudnnSetReduceTensorDescriptor, raw.cudnnGetReduceTensorDescriptor, (3, 0, 1, 1, 0)),
    (raw.cudnnSetPooling2dDescriptor, raw.cudnnGetPooling2dDescriptor, (2, 1, 3, 4, 1, 2, 5, 6)),
    (raw.cudnnSetActivationDescriptor, raw.cudnnGetActivationDescriptor, (3, 1, 6.5)),
    (raw.cudnnSetActivationDescriptorSwishBeta, raw.cudnnGetActivationDescriptorSwishBeta, (1.5,)),
    (raw.cudnnSetLRNDescriptor, raw.cudnnGetLRNDescriptor, (5, 0.25, 0.75, 2.0)),
    (raw.cudnnSetConvolutionMathType, raw.cudnnGetConvolutionMathType, (3,)),
    (raw.cudnnSetConvolutionGroupCount, raw.cudnnGetConvolutionGroupCount, (4,)),
    (raw.cudnnSetConvolutionReorderType, raw.cudnnGetConvolutionReorderType, (1,)),
    (raw.cudnnSetConvolution2dDescriptor, raw.cudnnGetConvolution2dDescriptor, (*range(6), 1, 0)),
    (raw.cudnnRNNSetClip_v8, raw.cudnnRNNGetClip_v8, (1, 1, -2.0, 3.0)),
    (raw.cudnnRNNSetClip_v9, raw.cudnnRNNGetClip_v9, (1, -2.0, 3.0)),
    (raw.cudnnSetCTCLossDescriptor, raw.cudnnGetCTCLossDescriptor, (1,)),
    (raw.cudnnSetCTCLossDescriptorEx, raw.cudnnGetCTCLossDescriptorEx, (0, 1, 1)),
    (raw.cudnnSetCTCLossDescriptor_v8, raw.cudnnGetCTCLossDescriptor_v8, (0, 1, 1, 40)),
    (raw.cudnnSetCTCLossDescriptor_v9, raw.cudnnGetCTCLossDescriptor_v9, (0, 1, 1, 40)),
]


@pytest.mark.parametrize(("put", "get", "values"), ROUND_TRIPS)
def test_a_getter_returns_what_was_set(put, get, values):
    (parameter,) = inspect.signature(get).parameters.values()
    made = create(parameter.annotation[5:-2])
    assert put(made, *values) is None
    assert get(made) == (values if len(values) > 1 else values[0])


def test_tensors():
    x, derived, other = (raw.cudnnCreateTensorDescriptor() for _ in range(3))
    raw.cudnnSetTensorNdDescriptor(x, FLOAT, 4, np.array([2, 3, 8, 8]), [192, 64, 8, 1, 99])
    assert raw.cudnnGetTensorNdDescriptor(x, 8) == (FLOAT, 4, [2, 3, 8, 8], [192, 64, 8, 1])
    assert raw.cudnnGetTensorNdDescriptor(x, 2) == (FLOAT, 4, [2, 3], [192, 64])
    assert raw.cudnnGetTensorSizeInBytes(x) == 384 * 4
    assert raw.cudnnDropoutGetReserveSpaceSize(x) >= 384 // 8
    raw.cudnnDeriveBNTensorDescriptor(derived, x, raw.CUDNN_BATCHNORM_PER_ACTIVATION)
    assert shape_of(derived) == [1, 3, 8, 8]
    raw.cudnnDeriveNormTensorDescriptor(derived, other, x, raw.CUDNN_NORM_PER_CHANNEL, 1)
    assert shape_of(derived) == shape_of(other) == [1, 3, 1, 1]
    sampler = raw.cudnnCreateSpatialTransformerDescriptor()
    assert raw.cudnnSetSpatialTransformerNdDescriptor(sampler, 0, FLOAT, 4, shape_of(x)) is None


def test_a_transform():
    transform, result = raw.cudnnCreateTensorTransformDescriptor(), tensor(1, 1, 1, 1)
    fields = NCHW, [0, 0, 1, 1], [0, 0, 2, 3], [1, 1], raw.CUDNN_TRANSFORM_FOLD
    raw.cudnnSetTensorTransformDescriptor(transform, 4, *fields)
    assert raw.cudnnGetTensorTransformDescriptor(transform, 4) == fields
    assert raw.cudnnInitTransformDest(transform, tensor(2, 3, 4, 4), result) == 2 * 3 * 7 * 8 * 4
    assert shape_of(result) == [2, 3, 7, 8]


def test_the_shapes_of_convolution_and_pooling():
    x, w, conv = tensor(2, 3, 9, 8), create("FilterDescriptor"), create("ConvolutionDescriptor")
    raw.cudnnSetFilterNdDescriptor(w, FLOAT, NCHW, 4, (5, 3, 3, 3))
    assert raw.cudnnGetFilterNdDescriptor(w, 8) == (FLOAT, NCHW, 4, [5, 3, 3, 3])
    assert raw.cudnnGetFilterSizeInBytes(w) == 135 * 4
    fields = 2, [1, 0], [2, 1], [1, 1], raw.CUDNN_CROSS_CORRELATION, FLOAT
    raw.cudnnSetConvolutionNdDescriptor(conv, *fields)
    assert raw.cudnnGetConvolutionNdDescriptor(conv, 3) == fields
    assert raw.cudnnGetConvolution2dForwardOutputDim(conv, x, w) == (2, 5, 5, 6)
    assert raw.cudnnGetConvolutionNdForwardOutputDim(conv, x, w, 4) == [2, 5, 5, 6]
    pool, fields = create("PoolingDescriptor"), (0, 1, 2, [3, 2], [0, 0], [3, 2])
    raw.cudnnSetPoolingNdDescriptor(pool, *fields)
    assert raw.cudnnGetPoolingNdDescriptor(pool, 3) == fields
    assert raw.cudnnGetPooling2dForwardOutputDim(pool, x) == (2, 3, 3, 4)
    assert raw.cudnnGetPoolingNdForwardOutputDim(pool, x, 4) == [2, 3, 3, 4]


def test_recurrent_layers_and_attention():
    rnn, dropout = create("RNNDescriptor"), create("DropoutDescriptor")
    fields, address = (0, raw.CUDNN_LSTM, 2, 1, 0, FLOAT, FLOAT, 0, 3, 5, 5, 2), int(dropout)
    raw.cudnnSetRNNDescriptor_v8(rnn, *fields, dropout, 1)
    dropout.close()  # The network keeps it.
    *found, kept, flags = raw.cudnnGetRNNDescriptor_v8(rnn)
    assert (tuple(found), int(kept), flags) == (fields, address, 1)

    data, fields = create("RNNDataDescriptor"), (FLOAT, 0, 4, 2, 3, [4, 2], np.float32(1.5))
    raw.cudnnSetRNNDataDescriptor(data, *fields)
    assert raw.cudnnGetRNNDataDescriptor(data, 5) == fields

    sequences, fields = create("SeqDataDescriptor"), (FLOAT, 4, [6, 2, 1, 8], [0, 1, 2, 3], 2)
    raw.cudnnSetSeqDataDescriptor(sequences, *fields, [6, 5], None)
    assert raw.cudnnGetSeqDataDescriptor(sequences, 4, 3)[:6] == (*fields, [6, 5])

    attention = create("AttnDescriptor")
    fields = 0, 2, 0.5, FLOAT, FLOAT, 0, None, None, 8, 8, 8, 4, 4, 4, 8, 6, 6, 2, 1
    raw.cudnnSetAttnDescriptor(attention, *fields)
    assert raw.cudnnGetAttnDescriptor(attention) == fields


def test_the_parameters_of_fused_operations():
    pack = create("FusedOpsConstParamPack")
    put = raw.cudnnSetFusedOpsConstParamPackAttribute
    get = raw.cudnnGetFusedOpsConstParamPackAttribute
    assert get(pack, raw.CUDNN_PARAM_XDESC)[1]
    put(pack, raw.CUDNN_PARAM_XDESC, tensor(2, 8, 4, 4))
    x, is_null = get(pack, raw.CUDNN_PARAM_XDESC)
    assert (shape_of(x), is_null) == ([2, 8, 4, 4], 0)
    put(pack, raw.CUDNN_PARAM_XDATA_PLACEHOLDER, raw.CUDNN_PTR_16B_ALIGNED)
    assert get(pack, raw.CUDNN_PARAM_XDATA_PLACEHOLDER)[0] == raw.CUDNN_PTR_16B_ALIGNED
    with pytest.raises(TypeError, match="must be a cudnnFilterDescriptor_t"):
        put(pack, raw.CUDNN_PARAM_WDESC, x)

    pack = create("FusedOpsVariantParamPack")
    for label in (raw.CUDNN_PTR_XDATA, raw.CUDNN_SCALAR_SIZE_T_WORKSPACE_SIZE_IN_BYTES):
        raw.cudnnSetFusedOpsVariantParamPackAttribute(pack, label, 2**40)
        assert raw.cudnnGetFusedOpsVariantParamPackAttribute(pack, label) == 2**40


def test_the_backend_in_its_own_calls():
    made = raw.cudnnBackendCreateDescriptor(raw.CUDNN_BACKEND_TENSOR_DESCRIPTOR)
    for name, kind, values in [
        ("UNIQUE_ID", "INT64", [2**40]),
        ("DATA_TYPE", "DATA_TYPE", [raw.CUDNN_DATA_HALF]),
        ("DIMENSIONS", "INT64", [2, 3]),
        ("STRIDES", "INT64", [3, 1]),
        ("BYTE_ALIGNMENT", "INT64", [16]),
        ("IS_VIRTUAL", "BOOLEAN", [True]),
    ]:
        codes = getattr(raw, f"CUDNN_ATTR_TENSOR_{name}"), getattr(raw, f"CUDNN_TYPE_{kind}")
        raw.cudnnBackendSetAttribute(made, *codes, len(values), values)
    raw.cudnnBackendFinalize(made)
    query = raw.CUDNN_ATTR_TENSOR_DIMENSIONS, raw.CUDNN_TYPE_INT64
    assert raw.cudnnBackendGetAttribute(made, *query, 8) == (2, [2, 3])
    assert (made.get("unique_id"), made.get("is_virtual", 1)) == ([2**40], [True])
    raw.cudnnBackendDestroyDescriptor(made)
    with pytest.raises(ValueError, match="descriptor is closed"):
        raw.cudnnBackendInitialize(made)
    assert raw.cudnnBackendInitialize(raw.BackendDescriptor("TENSOR")) is None


def test_fractions():
    halves = [fractions.Fraction(1, 2), raw.cudnnFraction_t(1, 2)]
    resample = raw.BackendDescriptor(
        "RESAMPLE",
        mode=raw.CUDNN_RESAMPLE_BILINEAR,
        comp_type=FLOAT,
        spatial_dims=2,
        window_dims=[2, 2],
        strides=halves,
        pre_paddings=halves,
        post_paddings=[1, 1],
        padding_mode=raw.CUDNN_EDGE_VAL_PAD,
    )
    query = raw.CUDNN_ATTR_RESAMPLE_STRIDES, raw.CUDNN_TYPE_FRACTION, 2
    assert raw.cudnnBackendGetAttribute(resample, *query) == (2, [(1, 2), (1, 2)])


def test_the_sample_graph_is_planned_for_an_absent_gpu(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "samples")
    from raw_backend_graph import operations, plan_for

    profile = (ROOT / "tests/data/h200-profile.json").read_text()
    gpu = raw.BackendDescriptor("DEVICEPROP", json_representation=profile)
    graph = raw.BackendDescriptor("OPERATIONGRAPH", ops=operations())
    plan = plan_for(graph, deviceprop=gpu)
    assert plan.get("workspace_size")[0] >= 0
    assert plan.get("json_representation").endswith(b"}")
