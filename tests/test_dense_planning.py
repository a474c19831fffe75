"""NVRTC accepts the kernels of the norms, matmul and dropout. That needs no GPU."""

import pytest
from absent_gpu import plan

from pycudnn.ops import dropout, lrn, matmul, norm
from pycudnn.problems.dtypes import accumulator
from pycudnn.problems.tensor import Tensor


@pytest.mark.parametrize(
    ("dtype", "architecture"),
    [("float16", 90), ("bfloat16", 75), ("float32", 80), ("float64", 90)],
)
def test_kernels_compile(dtype, architecture):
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
        (matmul.MATMUL, (rows, rows, None, None), (None,)),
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
