"""cuDNN accepts our graphs, and NVRTC our kernels. Neither needs a GPU."""

import pytest
from absent_gpu import plan

from pycudnn import CudaError, NotSupportedError
from pycudnn.device.cuda.nvrtc import compile_kernel
from pycudnn.ops import (
    activation,
    convolution,
    copy,
    dropout,
    lrn,
    matmul,
    norm,
    pointwise,
    pooling,
    reduction,
    softmax,
)
from pycudnn.problems.dtypes import FLOATS, accumulator
from pycudnn.problems.tensor import Tensor

LAYOUTS = ["channels_first", "channels_last"]


def options(padding=1):
    return 1, padding, 1, 1, "cross_correlation", None


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", FLOATS)
def test_each_pass_has_a_graph_plan_with_no_copy(dtype, layout):
    x, w = (Tensor.laid_out(shape, dtype, layout) for shape in ((8, 64, 28, 28), (64, 64, 3, 3)))
    for op, tensors, shape in [
        (convolution.CONV, (x, w, None, None, None), ()),
        (convolution.BACKWARD_DATA, (w, x, None), (x.shape,)),
        (convolution.BACKWARD_FILTER, (x, x, None), (w.shape,)),
    ]:
        info, kernels = plan(
            op, tensors, (*shape, *options()) if shape else (*options(), None), engine="graph"
        )
        assert (info.engine, info.copies, kernels) == ("graph", (), [])


def test_the_filter_gradient_never_sees_uneven_padding():
    x = Tensor.dense((8, 32, 20, 20), "float32")
    given = ((32, 32, 4, 4), *options("same"))
    info, _ = plan(convolution.BACKWARD_FILTER, (x, x, None), given, engine="graph")
    assert info.copies == ("x: padded",)


def test_settings_change_the_choice():
    x, w = Tensor.dense((32, 64, 56, 56), "float32"), Tensor.dense((64, 64, 3, 3), "float32")

    def choice(**settings):
        return plan(
            convolution.CONV,
            (x, w, None, None, None),
            (*options(), None),
            engine="graph",
            **settings,
        )[0]

    assert choice(tf32=True).algorithm != choice().algorithm
    assert choice(tf32=True).workspace > 0 == choice(tf32=True, workspace_limit=0).workspace


def test_huge_tensors_are_split_or_refused():
    w = Tensor.dense((1, 1, 1, 1), "float32")
    x = Tensor.dense((2, 1, 32769, 32768), "float32")
    info, _ = plan(convolution.CONV, (x, w, None, None, None), (*options(0), None), engine="graph")
    assert "in 2 pieces" in info.algorithm
    with pytest.raises(NotSupportedError, match=r"2\*\*31"):
        plan(
            convolution.CONV,
            (x.reshaped((1, 1, 65538, 32768)), w, None, None, None),
            (*options(0), None),
            engine="graph",
        )


@pytest.mark.parametrize("architecture", [75, 80, 90])
@pytest.mark.parametrize("dtype", FLOATS)
def test_kernels_compile(dtype, architecture):
    x = Tensor.laid_out((64, 64, 56, 56), dtype, "channels_last")
    for op, tensors, given in [
        (copy.COPY, (x, x), (None, None)),
        (copy.COPY, (x, None), ("bfloat16", "channels_first")),
        (convolution.BACKWARD_BIAS, (x, None), (None,)),
    ]:
        info, kernels = plan(op, tensors, given, "general", architecture)
        assert info.engine == "kernel"
        assert {image[:4] for image in kernels} == {b"\x7fELF"}


@pytest.mark.parametrize("architecture", [80, 90])
def test_the_direct_convolution_compiles(architecture):
    x, w = Tensor.dense((2, 16, 8), "bfloat16"), Tensor.dense((16, 16, 3), "bfloat16")
    for op, tensors, given in [
        (convolution.CONV, (x, w, None, x, None), (*options(), ("gelu", 0.0))),
        (convolution.BACKWARD_DATA, (w, x, None), (x.shape, *options())),
        (convolution.BACKWARD_FILTER, (x, x, None), (w.shape, *options())),
    ]:
        info, kernels = plan(op, tensors, given, "none", architecture, engine="kernel")
        assert (info.algorithm, kernels[0][:4]) == ("direct", b"\x7fELF")


@pytest.mark.parametrize(("dtype", "architecture"), [("float16", 90), ("float64", 80)])
def test_the_kernels_of_memory_bound_operations_compile(dtype, architecture):
    x, y = (Tensor.laid_out((64, 64, n, n), dtype, "channels_last") for n in (56, 28))
    c, window = Tensor.dense((64,), dtype), (3, "max", 2, 1, 1, False, False)
    for op, tensors, given in [
        (activation.ACTIVATION_BACKWARD, (x, x, x, None), ("gelu",)),
        (softmax.SOFTMAX, (x, None), (1, False, False)),
        (softmax.SOFTMAX_BACKWARD, (x, x, None), (-1, True, False)),
        (pooling.POOL, (x, None), (3, "avg", *window[2:])),
        (pooling.POOL_BACKWARD, (x, y, y, None), window),
        (reduction.REDUCE, (x, None), ("argmax", None, False, None)),
        (reduction.REDUCE_BACKWARD, (x, c, c, None), ("prod", (0, 2, 3))),
        (reduction.REDUCE_BACKWARD, (x, c, c, None), ("absmax", (0, 2, 3))),
        (pointwise.BACKWARD, (x, None, None, x, None, None, None), ("pow", [None, "float"])),
    ]:
        info, kernels = plan(op, tensors, given, architecture=architecture)
        assert (info.engine, info.copies) == ("kernel", ())
        assert {image[:4] for image in kernels} == {b"\x7fELF"}


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_bias_residual_and_relu_have_one_kernel(dtype):
    x, w = (Tensor.laid_out(s, dtype, "channels_last") for s in ((8, 64, 28, 28), (64, 64, 3, 3)))
    tensors = x, w, Tensor.dense((64,), dtype), x, None
    info, kernels = plan(convolution.CONV, tensors, (*options(), ("relu", 0.0)), engine="graph")
    assert (info.fused, info.copies, kernels) == (True, (), [])


@pytest.mark.parametrize(
    ("dtype", "architecture"),
    [("float16", 90), ("bfloat16", 75), ("float32", 80), ("float64", 90)],
)
def test_the_kernels_of_dense_layers_compile(dtype, architecture):
    x = Tensor.laid_out((64, 64, 56, 56), dtype, "channels_last")
    c = Tensor.dense((64,), accumulator(dtype))
    rows, row = Tensor.dense((2048, 2048), dtype), Tensor.dense((2048,), dtype)
    per_row = Tensor.dense((2048, 1), c.dtype)
    new = (None,) * 3
    for op, tensors, options in [
        (norm.BATCH, (x, c, c, *new, c, c), ("batch", None)),
        (norm.BATCH_BACKWARD, (x, x, c, c, c, *new), ("batch", None)),
        (norm.BATCH_INFERENCE, (x, c, c, c, c, None), ()),
        (norm.LAYER, (rows, row, row, *new, None, None), ("layer", -1)),
        (norm.LAYER_BACKWARD, (rows, rows, row, per_row, per_row, *new), ("layer", -1)),
        (lrn.LRN_BACKWARD, (x, x, x, None), (5,)),
        (dropout.DROPOUT, (x, None, None, Tensor.dense((2,), "uint64")), ()),
        (matmul.MATMUL, (rows, rows, None, None, None), (None,)),
    ]:
        info, kernels = plan(op, tensors, options, architecture=architecture, engine="kernel")
        assert info.copies == ()
        assert {image[:4] for image in kernels} == {b"\x7fELF"}


def test_norms_keep_to_the_workspace_limit():
    x, row = Tensor.dense((2048, 2048), "float32"), Tensor.dense((2048,), "float32")
    tensors = (x, x, row, None, Tensor.dense((2048, 1), "float32"), None, None, None)
    free, held = (
        plan(norm.RMS_BACKWARD, tensors, ("rms", -1), workspace_limit=limit, engine="kernel")[0]
        for limit in (2**30, 0)
    )
    assert free.workspace > 0 == held.workspace + held.temporaries


def test_a_gpu_newer_than_nvrtc_gets_ptx():
    assert b".entry run" in compile_kernel('extern "C" __global__ void run() {}', 990)


def test_a_compiler_error_carries_the_log():
    with pytest.raises(CudaError, match="no_such_name"):
        compile_kernel("int f() { return no_such_name; }", 90)
