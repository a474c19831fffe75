"""cuDNN accepts our graphs, and NVRTC our kernels. Neither needs a GPU."""

import pytest
from absent_gpu import plan

from pycudnn import CudaError, NotSupportedError
from pycudnn.device.cuda.nvrtc import compile_kernel
from pycudnn.ops import convolution, copy
from pycudnn.problems.dtypes import FLOATS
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
    x, w = Tensor.dense((2, 4, 8), "bfloat16"), Tensor.dense((4, 4, 3), "bfloat16")
    for op, tensors, given in [
        (convolution.CONV, (x, w, None, x, None), (*options(), ("gelu", 0.0))),
        (convolution.BACKWARD_DATA, (w, x, None), (x.shape, *options())),
        (convolution.BACKWARD_FILTER, (x, x, None), (w.shape, *options())),
    ]:
        info, kernels = plan(op, tensors, given, "none", architecture, engine="kernel")
        assert (info.algorithm, kernels[0][:4]) == ("direct", b"\x7fELF")


def test_a_gpu_newer_than_nvrtc_gets_ptx():
    assert b".entry run" in compile_kernel('extern "C" __global__ void run() {}', 990)


def test_a_compiler_error_carries_the_log():
    with pytest.raises(CudaError, match="no_such_name"):
        compile_kernel("int f() { return no_such_name; }", 90)
