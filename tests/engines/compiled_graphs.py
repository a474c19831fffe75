"""Graphs that cuDNN compiles. test_planning_cudnn.py runs these tests with a stand-in driver."""

import pytest
from absent_gpu import h200, plan

from pycudnn import Cudnn
from pycudnn.engines.kernel import source
from pycudnn.ops import convolution, matmul, norm
from pycudnn.problems.tensor import Tensor
from pycudnn.runner.choosing import choose
from pycudnn.runner.prepare import checked, prepare

X, W = (Tensor.laid_out(s, "float16", "channels_last") for s in ((8, 64, 28, 28), (64, 64, 3, 3)))


@pytest.mark.parametrize(
    "mode",
    [
        "clipped_relu",
        "leaky_relu",
        "sigmoid",
        "tanh",
        "elu",
        "gelu",
        "gelu_tanh",
        "softplus",
        "swish",
    ],
)
def test_each_activation_is_fused(mode):
    tensors, options = (
        (X, W, Tensor.dense((64,), "float16"), X, None),
        (1, 1, 1, 1, "cross_correlation", None),
    )
    info, kernels = plan(convolution.CONV, tensors, (*options, (mode, 0.5)), engine="graph")
    assert (info.fused, kernels) == (True, [])


def test_a_layer_with_ever_new_sizes_stops_compiling():
    target, options = h200(), (2, "same", 1, 1, "cross_correlation", None, ("swish", 1.0))
    fused = []
    for size in range(20, 32):
        x = Tensor.laid_out((8, 64, size, size), "float16", "channels_last")
        tensors = x, W, Tensor.dense((64,), "float16"), None, None
        info = prepare(convolution.CONV, tensors, {}, options, "none", target).info
        assert (info.engine, info.copies) == ("graph", ())
        fused.append(info.fused)
    assert fused == [True] * 4 + [False] * 8
    assert len(set(target.gpu_queue.gpu.images)) == 1


def test_a_handle_held_to_compiled_plans_still_gets_them():
    each = Tensor.dense((64,), "float32")
    tensors = X, each, each, None, None, None, each, each
    info, _ = plan(norm.BATCH, tensors, ("batch", -1), engine="graph", deterministic=True)
    assert info.engine == "graph"


@pytest.mark.parametrize("kind", ["batch", "layer", "rms"])
def test_each_norm_and_its_gradient(kind):
    x = X if kind == "batch" else Tensor.dense((512, 64), "float16")
    each = Tensor.dense((64,), "float32")
    bias, running = None if kind == "rms" else each, each if kind == "batch" else None
    saved = running or Tensor.dense((512, 1), "float32")
    forward, backward = (getattr(norm, kind.upper() + ending) for ending in ("", "_BACKWARD"))
    for op, tensors in [
        (forward, (x, each, bias, None, None, None, running, running)),
        (backward, (x, x, each, bias and saved, saved, None, None, None)),
    ]:
        info, kernels = plan(op, tensors, (kind, -1), engine="graph")
        # The repair of batch norm's gradient decides in one launch, and runs again in three.
        names = {
            "batch_norm_training": [b"batch_norm"],
            "layer_norm": [b"layer_norm"],
            "batch_norm_backward": [b"needs_repair", *[b"batch_norm_backward"] * 3],
        }.get(op.name, [])
        assert (info.copies, len(kernels)) == ((), len(names))
        assert all(name in image for name, image in zip(names, kernels))


@pytest.mark.parametrize("shape", [(16, 8, 256, 256), (32, 64, 112, 112), (64, 256, 56, 56)])
def test_the_repair_of_a_large_batch_norm_fills_the_gpu_in_two_launches(monkeypatch, shape):
    """One block for each vector of channels would take up to sixty times as long as the norm."""
    grids, kernel_plan = [], source.kernel_plan
    monkeypatch.setattr(
        source, "kernel_plan", lambda *a, **k: grids.append(a[5]) or kernel_plan(*a, **k)
    )
    x, each = (
        Tensor.laid_out(shape, "float16", "channels_last"),
        Tensor.dense(shape[1:2], "float32"),
    )
    info, _ = plan(norm.BATCH, (x, each, each, *[None] * 5), ("batch", -1))
    assert (info.engine, len(grids)) == ("graph", 2)
    assert all(blocks * slices >= 132 for blocks, slices in grids)


@pytest.mark.parametrize("activation", [None, ("gelu", 0.0), ("gelu_tanh", 0.0)])
def test_a_product_with_a_bias_is_one_graph(activation):
    a, b, bias = (Tensor.dense(shape, "float16") for shape in ((4, 128, 64), (64, 32), (32,)))
    info, kernels = plan(matmul.MATMUL, (a, b, bias, None, None), (activation,), engine="graph")
    assert (info.fused, kernels) == (True, [])


@pytest.mark.parametrize("scaling", ["none", "accumulate", "general"])
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
@pytest.mark.parametrize(("k", "ending"), [(2**18, ""), (2**20 + 8, " in 17 pieces")])
def test_a_sum_that_is_too_long_for_tensor_cores_is_cut(k, ending, dtype, scaling):
    a, b, bias, out = (Tensor.dense(s, dtype) for s in ((2, 8, k), (k, 8), (8,), (2, 8, 8)))
    held = {"engine": "graph", "tf32": True, "workspace_limit": 0}
    info, _ = plan(matmul.MATMUL, (a, b, bias, None, out), (None,), scaling, **held)
    assert info.algorithm.partition(",")[2] == ending
    assert not ending or dtype == "float32" or "out: held as float32" in info.copies


def test_a_float32_result_of_half_factors_is_one_graph_with_its_bias():
    a, bias = Tensor.dense((128, 128), "float16"), Tensor.dense((128,), "float32")
    info, kernels = plan(matmul.MATMUL, (a, a, bias, None, None), (None, "float32"), engine="graph")
    assert (info.fused, kernels) == (True, [])


@pytest.mark.parametrize(("channels", "launches"), [(64, 1), (60, 2)])
def test_a_gain_joins_the_epilogue_of_a_fused_convolution(channels, launches):
    def block(x, w, gain, shift, skip):
        return dnn.activation(dnn.conv(x, w, padding=1) * gain + shift + skip, "swish")

    shapes = (2, channels, 8, 8), (64, channels, 3, 3), (64, 1, 1), (64, 1, 1), (2, 64, 8, 8)
    with Cudnn("cpu") as dnn:
        dnn.fuse(block)(*(dnn.zeros(s, "float16", layout="channels_last") for s in shapes))
        call = dnn._runner.last_call
    steps = choose(call.op, call.problem, h200()).plan.parts
    assert (len(steps), steps[0].engine, steps[0].fused) == (launches, "graph", launches == 1)


@pytest.mark.parametrize(
    ("size", "taps", "layout", "offered"),
    [
        (1, 1, "channels_last", False),  # No operand shows that layout.
        (3, 3, "channels_first", False),
        (3, 3, "channels_last", True),
        (2, 1, "channels_last", True),
    ],
)
def test_no_compiled_kernel_is_given_channels_first_strides(size, taps, layout, offered):
    """cuDNN offers one wherever the result is a single pixel, which lies in both layouts."""
    shapes = (8, 64, size, size), (64, 64, taps, taps)
    x, w = (Tensor.laid_out(shape, "float16", layout) for shape in shapes)
    options = 1, 0, 1, 1, "cross_correlation", None, ("swish", 1.0)
    problem = checked(convolution.CONV, [x, w, None, None, None], options, "none")
    assert bool(list(convolution.graph.engines(problem, h200()).options)) == offered
