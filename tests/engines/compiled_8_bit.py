"""8-bit graphs that cuDNN compiles. test_planning_cudnn.py runs these with a stand-in driver."""

import pytest
from absent_gpu import plan

from pycudnn.ops import convolution, matmul
from pycudnn.problems.tensor import Tensor


@pytest.mark.parametrize("dtype", ["int8", "float8_e4m3fn"])
@pytest.mark.parametrize(("size", "taps"), [(28, 3), (1, 1)])
def test_a_scaled_convolution_is_one_graph(size, taps, dtype):
    shapes = (8, 64, size, size), (64, 64, taps, taps)
    x, w = (Tensor.laid_out(shape, dtype, "channels_last") for shape in shapes)
    scale, bias = Tensor.dense((64, 1, 1, 1), "float32"), Tensor.dense((64,), "float16")
    options = 1, taps // 2, 1, 1, "cross_correlation", None, ("relu", 0.0), "zeros", "float16"
    info, kernels = plan(convolution.SCALED_CONV, (x, w, None, scale, bias, None, None), options)
    assert (info.engine, info.fused, kernels) == ("graph", True, [])


def test_a_scaled_product_of_int8_is_one_graph():
    a, rows = Tensor.dense((128, 128), "int8"), Tensor.dense((128, 1), "float32")
    tensors = a, a.transposed((1, 0)), rows, rows.transposed((1, 0)), None, None, None
    info, kernels = plan(matmul.SCALED_MATMUL, tensors, (None, "bfloat16"), engine="graph")
    assert (info.fused, kernels) == (True, [])
