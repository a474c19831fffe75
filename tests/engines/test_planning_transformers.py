"""NVRTC accepts the kernels of attention, group norm, scatter, top_k and cumsum, with no GPU."""

import pytest
from absent_gpu import h200, plan

from pycudnn import NotSupportedError
from pycudnn.ops import activation, attention, cumsum, gather, matmul, norm, pointwise, top_k
from pycudnn.problems.dtypes import accumulator
from pycudnn.problems.tensor import Tensor
from pycudnn.runner.adapters import each_plan


def compiled(op, tensors, options, scaling="none", architecture=90):
    """The algorithm, and how many launches of ours it takes."""
    info, kernels = plan(op, tensors, options, scaling, architecture, engine="kernel")
    assert {image[:4] for image in kernels} == {b"\x7fELF"}
    return info.algorithm, len(kernels)


@pytest.mark.parametrize(("dtype", "architecture"), [("float16", 90), ("float64", 80)])
@pytest.mark.parametrize(
    ("layout", "groups", "algorithm"),
    [("channels_last", 32, "by channels"), ("channels_first", 2, "slices")],
)
def test_group_norm(layout, groups, algorithm, dtype, architecture):
    x, each = Tensor.laid_out((2, 320, 64, 64), dtype, layout), Tensor.dense((320,), dtype)
    saved, new = Tensor.dense((2, groups), accumulator(dtype)), (None,) * 3
    for op, tensors in [
        (norm.GROUP, (x, each, each, *new, None, None)),
        (norm.GROUP_BACKWARD, (x, x, each, saved, saved, *new)),
    ]:
        assert algorithm in compiled(op, tensors, ("group", groups), "none", architecture)[0]


def test_group_norm_of_an_odd_length():
    x, each = Tensor.dense((59, 126, 1095), "float16"), Tensor.dense((126,), "float16")
    assert compiled(norm.GROUP, (x, each, each, *[None] * 5), ("group", 63)) == ("sweep", 1)


@pytest.mark.parametrize(
    ("dtype", "count", "architecture", "launches"),
    [("float16", 1, 90, 1), ("bool", 1000, 75, 3), ("float64", 2**31, 80, 3)],
)
def test_scatter(dtype, count, architecture, launches):
    x, cache = (Tensor.dense((1, 2, n, 4), dtype) for n in (count, 1024))
    tensors = x, Tensor.dense((count,), "int32"), cache
    assert compiled(gather.SCATTER, tensors, (2,), "none", architecture)[1] == launches


@pytest.mark.parametrize(
    ("shape", "dtype", "k", "architecture", "expected"),
    [
        ((2**16, 8), "bool", 2, 75, ("select", 1)),
        ((1, 50_257), "float16", 50, 90, ("select", 2)),
        ((1, 151_936), "float64", 200, 80, ("select", 4)),
        ((3, 9000), "int32", 9000, 90, ("select, merge", 4)),
        ((2**32,), "bfloat16", 2, 90, ("groups, select", 6)),
        ((4, 2**20), "float32", 1500, 75, ("groups, select, merge", 14)),
        ((13_751, 305), "int8", 1, 90, ("sweep", 1)),
        ((2, 2**21), "float16", 2**20, 75, ("radix", 6)),
        ((2**32,), "float32", 2**31, 90, ("radix", 10)),
        ((512, 2000), "float64", 2000, 80, ("radix", 8)),
    ],
)
def test_top_k(shape, dtype, k, architecture, expected):
    tensors = Tensor.dense(shape, dtype), None, None
    assert compiled(top_k.TOP_K, tensors, (k, -1), "none", architecture) == expected


@pytest.mark.parametrize(
    ("shape", "dtype", "axis", "scaling", "architecture", "launches"),
    [
        ((2**24,), "float16", 0, "general", 90, 2),
        ((2**20, 4), "float64", 0, "accumulate", 80, 2),
        ((2**29, 5), "bool", 1, "none", 75, 1),
        ((64, 2**16), "int8", 0, "none", 90, 1),
        ((2, 2**16), "float16", 0, "none", 90, 1),
        ((1, 2**16), "bfloat16", 0, "general", 90, 1),
    ],
)
def test_cumsum(shape, dtype, axis, scaling, architecture, launches):
    tensors = Tensor.dense(shape, dtype), None
    assert compiled(cumsum.CUMSUM, tensors, (axis,), scaling, architecture)[1] == launches


@pytest.mark.parametrize("dtype", ["float16", "float64"])
def test_activations_and_rsqrt(dtype):
    x = Tensor.dense((64, 64), dtype)
    for mode in ("gelu_tanh", "mish", "silu"):
        compiled(activation.ACTIVATION, (x, None), (mode,))
        compiled(activation.ACTIVATION_BACKWARD, (x, x, x, None), (mode,))
    compiled(pointwise.FORWARD, (x, None, None, None), ("rsqrt", [None]))
    compiled(pointwise.BACKWARD, (x, None, None, x, None, None, None), ("rsqrt", [None]))


@pytest.mark.parametrize(("result", "launches"), [("float32", 2), ("bfloat16", 2), ("float64", 4)])
def test_a_product_with_a_residual_and_another_dtype(result, launches):
    a, residual = Tensor.dense((64, 64), "float16"), Tensor.dense((64, 64), result)
    options = ("gelu_tanh", 0.0), result
    assert compiled(matmul.MATMUL, (a, a, None, residual, None), options)[1] == launches


@pytest.mark.parametrize(("dtype", "architecture"), [("float16", 75), ("float64", 90)])
def test_attention_in_blocks(dtype, architecture):
    q, k = Tensor.dense((2, 4, 70, 12), dtype), Tensor.dense((2, 2, 90, 12), dtype)
    mask, lengths = Tensor.dense((2, 1, 1, 90), "bool"), Tensor.dense((2,), "uint64")
    inputs = q, k, k, mask, Tensor.dense((70, 90), dtype), lengths, lengths
    stats, key = Tensor.dense(q.shape[:3], accumulator(dtype)), Tensor.dense((2,), "uint64")
    options = "bottom_right", (9, 0), "default", 0.1
    for op, tensors, own in [
        (attention.TRAINING, (*inputs, None, None, None, key), ()),
        (attention.BACKWARD, (q, *inputs, q, stats, key, *[None] * 4), ("own", True)),
    ]:
        assert compiled(op, tensors, options + own, "none", architecture)[0] == "products in blocks"


@pytest.mark.parametrize(("dtype", "width"), [("bfloat16", 256), ("float32", 4), ("float64", 64)])
def test_attention_for_one_query(dtype, width):
    q, k = Tensor.dense((2, 4, 1, width), dtype), Tensor.dense((2, 2, 90, width), dtype)
    row, lengths = Tensor.dense((90,), dtype), Tensor.dense((2,), "uint8")
    tensors = q, k, k, row.packed("bool"), row, lengths, lengths, None
    assert compiled(attention.ATTENTION, tensors, (False, None, "default")) == ("decoding", 1)


def test_attention_in_more_blocks_than_could_be_planned_is_refused():
    x = Tensor.dense((1, 1, 2**24, 8), "float32")
    with pytest.raises(NotSupportedError, match=r"the limit is 2\*\*15 blocks"):
        plan(attention.ATTENTION, (x, x, x, *[None] * 5), (False, None, "default"))


def test_a_product_with_one_row():
    a, w, bias = (Tensor.dense(shape, "bfloat16") for shape in ((1, 768), (70, 768), (70,)))
    tensors, options = (a, w.transposed((1, 0)), bias, bias, None), (("gelu_tanh", 0.0),)
    assert compiled(matmul.MATMUL, tensors, options) == ("dot products", 1)


@pytest.mark.parametrize("result", ["bfloat16", "float16"])
def test_each_plan_of_a_product_with_one_row_has_its_own_route(result):
    a, w = (Tensor.dense(shape, "bfloat16") for shape in ((1, 768), (70, 768)))
    problem = matmul.MATMUL.check(a, w.transposed((1, 0)), None, None, ("relu", 0.0), result)
    plans = list(each_plan(matmul.kernel.plan, problem, h200()))
    assert len({each.route for each in plans}) == len(plans) > 2
    assert [each.fused for each in plans] == [True] + [False] * (len(plans) - 1)
