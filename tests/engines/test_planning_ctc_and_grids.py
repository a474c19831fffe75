"""NVRTC accepts the kernels of CTC and the spatial transformer. That needs no GPU."""

import pytest
from absent_gpu import plan

from pycudnn.ops import ctc, grid
from pycudnn.problems.tensor import Tensor


@pytest.mark.parametrize(
    ("dtype", "architecture", "size", "mode"),
    [("bfloat16", 80, (9, 9), "cubic"), ("float64", 90, (9, 9, 9), "linear")],
)
def test_kernels_compile(dtype, architecture, size, mode):
    rank, sampling = len(size), (mode, "border", False)
    shapes = (4, 3, *size), (4, *size, rank), (4, rank, rank + 1), (20, 4, 9)
    x, points, theta, scores = (Tensor.dense(shape, dtype) for shape in shapes)
    labels, lengths = Tensor.dense((4, 5), "int64"), Tensor.dense((4,), "uint8")
    for op, tensors, options in [
        (ctc.CTC_LOSS, (scores, labels, lengths, None, None, None), (0, True)),
        (grid.AFFINE_GRID, (theta, None), (size, False)),
        (grid.AFFINE_GRID_BACKWARD, (points, None), (False,)),
        (grid.GRID_SAMPLE, (x, points, None), sampling),
        (grid.GRID_SAMPLE_BACKWARD, (x, points, x, None, None), sampling),
    ]:
        info, kernels = plan(op, tensors, options, architecture=architecture)
        assert info.engine == "kernel"
        assert {image[:4] for image in kernels} == {b"\x7fELF"}
