"""NVRTC accepts the plans that share much work for few results, and few kernels serve all sizes."""

import pytest
from absent_gpu import plan

from pycudnn.ops import gather, grid, lrn, pooling, reduction, remap
from pycudnn.problems.tensor import Tensor


@pytest.mark.parametrize(
    ("dtype", "layout", "batch", "architecture"),
    [("float16", "channels_last", 1, 90), ("float64", "channels_first", 2**12, 75)],
)
def test_kernels_compile(dtype, layout, batch, architecture):
    x, y = (Tensor.laid_out((batch, 16, side, side), dtype, layout) for side in (256, 2))
    indices, points = Tensor.dense((256,), "int64"), Tensor.dense((batch, 2, 2, 2), dtype)
    linear = (None, "linear", "half_pixel", "floor", None, False, -0.75, False)
    calls = [
        (remap.PAD_BACKWARD, (x, None), ((100, 100), "edge")),
        (remap.PAD_BACKWARD, (x, None), ((127, 127), "reflect")),
        (remap.RESIZE_BACKWARD, (x, None), (y.shape, *linear)),
        (grid.AFFINE_GRID_BACKWARD, (Tensor.dense((batch, 99, 99, 99, 3), dtype), None), (False,)),
        (grid.GRID_SAMPLE_BACKWARD, (x, points, y, None, None), ("linear", "zeros", False)),
        (gather.GATHER_BACKWARD, (x, indices, None), ((batch, 16, 2, 256), 2, False)),
        (gather._concatenation(5), (*[y] * 5, None), (1,)),
        (lrn.LRN_BACKWARD, (x, x, x, None), (15,)),
    ]
    for mode in ("max", "avg"):
        for window, padding in [(128, 0), (130, 2)]:
            options = (window, mode, None, padding, 1, False, False)
            calls += [(pooling.POOL, (x, None), options)]
            calls += [(pooling.POOL_BACKWARD, (x, y, y, None), options)]
    for op, tensors, options in calls:
        settings = {"architecture": architecture, "engine": "kernel", "deterministic": True}
        assert {image[:4] for image in plan(op, tensors, options, **settings)[1]} == {b"\x7fELF"}


def test_one_kernel_concatenates_any_count_in_few_launches():
    kernels = set()
    for count in (5, 93, 500):
        arrays = [Tensor.dense((1 + place % 4, 64), "float32") for place in range(count)]
        launches = plan(gather._concatenation(count), (*arrays, None), (0,))[1]
        assert len(launches) <= 1 + count // 64
        kernels.update(launches)
    assert len(kernels) == 1


def test_few_kernels_sum_the_columns_of_every_matrix():
    kernels = set()
    for rows in (3, 100, 5000, 300_000):
        for columns in (2, 7, 64, 1000, 1001, 1002, 100_002):
            x = Tensor.dense((rows, columns), "float32")
            if x.size < 2**30:
                kernels.update(plan(reduction.REDUCE, (x, None), ("sum", 0, False, None))[1])
    assert len(kernels) <= 5
