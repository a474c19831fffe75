"""cuDNN and NVRTC accept the steps for boundaries, integers and complex numbers, with no GPU."""

import numpy as np
import pytest
from absent_gpu import h200, plan

from pycudnn.engines.plan import Plan, binding
from pycudnn.ops import convolution, copy, matmul, pointwise, reduction, remap
from pycudnn.ops.convolution import lost_infinity
from pycudnn.ops.pointwise.problem import COMPLEX_OPS, SIGNATURES
from pycudnn.problems.tensor import Tensor


@pytest.mark.parametrize(
    ("x_dtype", "dtype", "layout", "boundary"),
    [
        ("float16", "float16", "channels_last", "symmetric"),
        ("uint8", "float32", "channels_first", "edge"),
        ("complex64", "complex64", "channels_first", "zeros"),
    ],
)
def test_a_layer_is_planned(x_dtype, dtype, layout, boundary):
    x, y = (Tensor.laid_out((2, 32, 12, 12), each, layout) for each in (x_dtype, dtype))
    w, options = Tensor.laid_out((32, 32, 3, 3), dtype, layout), (1, 1, 1, 1, "convolution", None)
    for op, tensors, given in [
        (convolution.CONV, (x, w, None, None, None), (*options, None, boundary)),
        (convolution.BACKWARD_DATA, (w, y, None), (x.shape, *options, boundary)),
        (convolution.BACKWARD_FILTER, (x, y, None), (w.shape, *options, boundary)),
    ]:
        info, kernels = plan(op, tensors, given, "general")
        assert info.engine == "composition"
        assert {image[:4] for image in kernels} == {b"\x7fELF"}


def test_a_complex_image_is_read_and_written_in_place():
    x, w = Tensor.dense((512, 512), "complex64"), Tensor.dense((3, 3), "complex64")
    options = (1, 1, 1, 1, "convolution", None, None)
    info, _ = plan(convolution.CONV, (x, w, None, None, None), options)
    assert info.temporaries < x.nbytes / 100


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_complex_kernels_compile(dtype):
    z = Tensor.dense((6, 6), dtype)
    calls = [
        (copy.COPY, (Tensor.dense((6, 6), "int16"), None), (dtype, None)),
        (matmul.MATMUL, (z, z, z, z, None), (None,)),
        (reduction.REDUCE, (z, None), ("mean", 0, False, None)),
        (remap.PAD, (z, None), (1, "constant", "complex")),
        (remap.PAD_BACKWARD, (z, None), (1, "symmetric")),
    ]
    for name in COMPLEX_OPS:
        kinds = [None, "float" if name == "add" else "complex"][: SIGNATURES[name].arity]
        calls.append((pointwise.FORWARD, (z, None, None, None), (name, kinds)))
    for op, tensors, options in calls:
        _, kernels = plan(op, tensors, options, engine="kernel")
        assert {image[:4] for image in kernels} == {b"\x7fELF"}


def test_the_guard_against_a_lost_infinity_compiles_and_mends_nothing_else():
    shapes = (2, 36, 192, 192), (18, 36, 2, 2)
    x, w = (Tensor.laid_out(shape, "float16", "channels_last") for shape in shapes)
    problem = convolution.CONV.check(x, w, None, None, 3, 0, 1, 1, "cross_correlation", None, None)
    inner = Plan(lambda _: print, "engine 47")
    plan = lost_infinity.guarded(problem, h200(), inner, {-np.inf: 0.0})
    assert (plan.algorithm, plan.steps > 3) == ("engine 47", True)
    plan.bind(binding(problem.operands))
    for lost in ({-np.inf: 1.0}, {-np.inf: 0.0, np.inf: 0.0}):
        assert lost_infinity.guarded(problem, h200(), inner, lost) is None
