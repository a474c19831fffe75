"""pycudnn.raw refuses bad arguments by name, and nothing in it crashes."""

import gc
import inspect
import pickle
import pydoc

import numpy as np
import pytest
from support import output_of

import pycudnn
from pycudnn import raw
from pycudnn._ffi import declarations, loader
from pycudnn.raw import objects

ONE = np.float32(1)
NO_HANDLE = objects.borrowed_handle(0)
"""cuDNN refuses it, which shows that every argument has got that far."""


def tensor():
    made = raw.cudnnCreateTensorDescriptor()
    raw.cudnnSetTensor4dDescriptor(made, 0, 0, 4, 2, 3, 1)
    return made


def arguments_for(function):
    """Arguments of the right types. Their descriptors have never been set."""
    for name, parameter in inspect.signature(function).parameters.items():
        kind = parameter.annotation.removeprefix("Cudnn | ").removesuffix(" | None")
        if kind == "cudnnHandle_t":
            yield NO_HANDLE
        elif kind == "cudnnBackendDescriptor_t":
            kinds = {"executionPlan": "EXECUTION_PLAN", "variantPack": "VARIANT_PACK"}
            yield raw.BackendDescriptor(kinds.get(name, "TENSOR"))
        elif declarations.is_object(kind):
            yield getattr(raw, f"cudnnCreate{kind[5:-2]}")(*[0] * ("Fused" in kind))
        elif kind in declarations.structures():
            yield getattr(raw, kind)()
        else:
            usual = {"int": 1, "float": 0.5, "Ints": [1] * 8}
            yield usual.get(kind, ONE if "np." in kind else None)


def test_names_and_help_load_no_library():
    printed = output_of("""
        import pydoc, pycudnn.raw
        from pycudnn.raw import *
        pydoc.render_doc(cudnnConvolutionForward)
        print(len(pycudnn.raw.__all__), open("/proc/self/maps").read())
    """)
    assert int(printed.split()[0]) == len(dir(raw)) > 1200
    assert not [name for name in ("libcuda", "libcudnn", "libcublas") if name in printed]


def test_without_cudnn_a_call_says_how_to_get_it():
    printed = output_of("""
        import sys, pycudnn
        create = pycudnn.raw.cudnnCreateTensorDescriptor
        sys.path.clear()
        try:
            print("the system has a copy", create())
        except pycudnn.LibraryError as error:
            print(error)
    """)
    assert "pip install" in printed or "the system has a copy <cudnnTensor" in printed


def test_help_shows_parameters_and_results():
    shown = pydoc.plain(pydoc.render_doc(raw.cudnnGetTensorNdDescriptor))
    assert "nbDimsRequested: 'int') -> 'tuple[int, int, list[int], list[int]]'" in " ".join(
        shown.replace("\n)", ")").split()
    )
    assert "Returns dataType, nbDims, dimA, strideA." in shown
    assert raw.cudnnStatus_t(3000).name == "CUDNN_STATUS_NOT_SUPPORTED"
    assert (raw.CUDNN_LRN_MIN_K, raw.CUDNN_OPERATIONGRAPH_MODE_AUTO) == (1e-5, -1)
    assert not hasattr(raw, "cudnnNothing")


@pytest.mark.parametrize("name", declarations.functions())
def test_each_descriptor_is_checked(name):
    function = getattr(raw, name)
    if name in loader.cudnn().absent:
        with pytest.raises(pycudnn.NotSupportedError, match=f"cuDNN 9.* has no {name}"):
            function(*arguments_for(function))
        return
    parameters = list(inspect.signature(function).parameters.values())
    with pytest.raises(TypeError, match="positional argument"):
        function(*[None] * (len(parameters) + 1))
    for place, parameter in enumerate(parameters):
        arguments = list(arguments_for(function))
        right = arguments[place]
        if not isinstance(right, objects.Descriptor):
            continue
        other = raw.cudnnCreateLRNDescriptor() if "Tensor" in repr(right) else tensor()
        for wrong in [other, int(right), *[None] * ("None" not in parameter.annotation)]:
            arguments[place] = wrong
            with pytest.raises(TypeError, match=f"^{name}: {parameter.name} must be"):
                function(*arguments)
        if right is not NO_HANDLE and "Destroy" not in name:
            right.close()
            arguments[place] = right
            with pytest.raises(ValueError, match=f"^{name}: {parameter.name} is closed"):
                function(*arguments)


def test_arguments_of_the_right_types_reach_cudnn():
    refused = set()
    for name in set(declarations.functions()) - loader.cudnn().absent:
        function = getattr(raw, name)
        annotations = [p.annotation for p in inspect.signature(function).parameters.values()]
        if "Cudnn | cudnnHandle_t" in annotations:
            try:
                function(*arguments_for(function))
            except pycudnn.CudnnError as error:
                refused.add(error.function)
    assert len(refused) > 75


def scale(handle=NO_HANDLE, y=None, alpha=ONE):
    raw.cudnnScaleTensor(handle, tensor(), y, alpha)


def set_tensor(*arguments):
    raw.cudnnSetTensorNdDescriptor(tensor(), *arguments)


def ctc_workspace(*integers):
    ctc = raw.cudnnCreateCTCLossDescriptor()
    raw.cudnnGetCTCLossWorkspaceSize(NO_HANDLE, tensor(), None, *integers, 0, ctc)


def backend(kind, **values):
    return lambda dnn: raw.BackendDescriptor(kind, **values)


def finalize_blank(kind):
    return lambda dnn: raw.cudnnBackendFinalize(raw.BackendDescriptor(kind))


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda dnn: scale(alpha=1.0), TypeError, "alpha must be a numpy.float32"),
        (lambda dnn: scale(y=np.ones(3)), TypeError, "y must be an array on a GPU.* host memory"),
        (lambda dnn: scale(y=dnn.zeros(3, "f4")), TypeError, "y must be an array on a GPU"),
        (lambda dnn: scale(y=-1), ValueError, "y is -1, which is not an address"),
        (lambda dnn: scale(dnn), ValueError, "has no cudnnHandle_t"),
        (lambda dnn: dnn.handle, ValueError, "has no cudnnHandle_t"),
        (lambda dnn: (dnn.close(), scale(dnn)), ValueError, "the handle is closed"),
        (lambda dnn: raw.cudnnDestroy(dnn), TypeError, "A Cudnn manages its own"),
        (lambda dnn: raw.cudnnSetStream(dnn, None), TypeError, "A Cudnn manages its own"),
        (lambda dnn: raw.cudnnSetStream(NO_HANDLE, 12345), ValueError, "not a CUDA stream"),
        (lambda dnn: raw.cudnnSetTensor(NO_HANDLE, tensor(), 0, 1), TypeError, "NumPy scalar"),
        (lambda dnn: set_tensor(0, 3, [1, 1], [1] * 3), ValueError, "dimA has 2 .* read 3"),
        (lambda dnn: set_tensor(0, -1, [], []), ValueError, "cannot be negative"),
        (lambda dnn: set_tensor(0, 1, [1.5], [1]), TypeError, "dimA must hold values of type int"),
        (lambda dnn: set_tensor(0, 1, [2**31], [1]), ValueError, "dimA: "),
        (lambda dnn: set_tensor(0, 1, None, [1]), TypeError, "dimA must be a sequence"),
        (lambda dnn: set_tensor(ONE, 1, [1], [1]), TypeError, "dataType must be an integer"),
        (lambda dnn: set_tensor(2**40, 1, [1], [1]), ValueError, "dataType is 1099511627776"),
        (
            lambda dnn: raw.cudnnSetTensorNdDescriptorEx(tensor(), 0, 0, 77, [1] * 77),
            ValueError,
            "1 to 8 axes",
        ),
        (lambda dnn: ctc_workspace([1, 1], [2, 1], [4, 4]), ValueError, "labels has 2 .* read 3"),
        (lambda dnn: ctc_workspace([1], [1], [4, 4]), ValueError, "labelLengths has 1 .* read 2"),
        (lambda dnn: raw.cudnnTensorDescriptor_t(), TypeError, "cudnnCreate"),
        (lambda dnn: pickle.dumps(tensor()), TypeError, "cannot be pickled"),
        (backend("TENSORS"), ValueError, "no CUDNN_BACKEND_TENSORS_DESCRIPTOR"),
        (backend("TENSOR", shape=[1]), TypeError, "TENSOR has no attribute 'shape'"),
        (backend("TENSOR", unique_id=1), pycudnn.CudnnError, "cudnnBackendFinalize"),
        (backend("OPERATIONGRAPH", ops=[None]), TypeError, "OPS must be a cudnnBackendDesc"),
        (backend("VARIANT_PACK", data_pointers=[np.ones(2)]), TypeError, "host memory"),
        (backend("OPERATIONGRAPH", ops=[]), ValueError, "OPS must be set"),
        (
            lambda dnn: raw.BackendDescriptor("ENGINECFG", engine=raw.BackendDescriptor("ENGINE")),
            ValueError,
            "must be finalised first",
        ),
        (finalize_blank("ENGINECFG"), ValueError, "ENGINECFG_ENGINE must be set"),
        (finalize_blank("EXECUTION_PLAN"), ValueError, "ENGINE_CONFIG must be set"),
        (
            lambda dnn: raw.BackendDescriptor("ENGINECFG", engine=raw.BackendDescriptor("TENSOR")),
            TypeError,
            "of type ENGINE, not a backend descriptor of type TENSOR",
        ),
    ],
)
def test_a_refusal_names_its_cause(cpu, call, error, words):
    with pytest.raises(error, match=words):
        call(cpu)


def test_a_descriptor_is_destroyed_once_and_after_what_needs_it():
    destroyed = []

    def watched(descriptor):
        release = descriptor._native._release
        descriptor._native._release = lambda address: (destroyed.append(address), release(address))
        return descriptor

    with watched(raw.cudnnCreateAttnDescriptor()) as attention:
        dropout = watched(raw.cudnnCreateDropoutDescriptor())
        addresses = [int(attention), int(dropout)]
        raw.cudnnSetAttnDescriptor(attention, 0, 1, 1.0, 0, 0, 0, dropout, None, *[4] * 11)
        del dropout
        gc.collect()
        assert destroyed == []
    raw.cudnnDestroyAttnDescriptor(attention)
    assert destroyed == addresses


def test_device_info(device):
    info = pycudnn.device_info(device)
    assert 0 < info.free_memory <= info.total_memory
    if device == "cpu":
        assert info[:2] == ("cpu", (0, 0))
    else:
        import torch

        assert info[:2] == (torch.cuda.get_device_name(0), torch.cuda.get_device_capability(0))
    with pytest.raises(pycudnn.NoDeviceError):
        pycudnn.device_info(pycudnn.device_count())
