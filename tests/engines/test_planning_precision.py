"""cuDNN and NVRTC accept the steps for the 8-bit types and for tf32="x3", with no GPU."""

from dataclasses import replace

import absent_gpu
import pytest
from absent_gpu import plan

from pycudnn.engines import Choice, Choices
from pycudnn.ops import convolution, copy, matmul, quantization, tf32x3
from pycudnn.ops.convolution import ranking
from pycudnn.problems.tensor import Tensor

OPTIONS = 1, 1, 1, 1, "cross_correlation", None


def last(shape, dtype):
    return Tensor.laid_out(shape, dtype, "channels_last")


@pytest.mark.parametrize("architecture", [75, 80, 89, 90, 100, 120])
def test_fp8_kernels_compile(architecture):
    for op, tensors, options in [
        (copy.COPY, (Tensor.dense((64,), "float8_e4m3fn"), None), ("float8_e5m2", None)),
        (copy.COPY, (Tensor.dense((64,), "float8_e5m2"), None), ("float8_e4m3fn", None)),
    ]:
        _, (image,) = plan(op, tensors, options, architecture=architecture)
        assert image[:4] == b"\x7fELF"


@pytest.mark.parametrize(("dtype", "included"), [("int8", False), ("float8_e5m2", True)])
def test_only_kernels_with_fp8_include_its_header(monkeypatch, dtype, included):
    sources, compiled = [], absent_gpu.compiled
    monkeypatch.setattr(absent_gpu, "compiled", lambda s, a: sources.append(s) or compiled(s, a))
    plan(quantization.QUANTIZE, (Tensor.dense((64,), "float64"), None, None, None), (dtype, True))
    assert sorted("float8.cu" in source for source in sources) == [False, included]


def test_our_own_matmul_sums_int8_as_it_is():
    a = Tensor.dense((64, 64), "int8")
    info, _ = plan(matmul.MATMUL, (a, a, None, None, None), (None,), engine="kernel")
    assert (info.algorithm, info.copies) == ("matmul", ())


@pytest.mark.parametrize(
    ("dtype", "result", "pieces"), [("int8", "int32", True), ("float8_e4m3fn", "float16", False)]
)
def test_an_8_bit_layer_has_a_plan_that_cudnn_need_not_compile(dtype, result, pieces):
    tensors = last((8, 256, 14, 14), dtype), last((64, 256, 3, 3), dtype), None, None, None
    info, _ = plan(convolution.CONV, tensors, (*OPTIONS, None, "zeros", result), deterministic=True)
    assert info.engine == "graph"
    assert "x: held as float32" in info.copies
    assert info.algorithm.endswith("in 3 pieces") == pieces


def test_a_list_of_fp8_kernels_is_timed_once_and_its_winner_kept(monkeypatch, tmp_path):
    seconds, timed = {"first": 3.0, "broken": float("inf"), "best": 1.0}, []
    monkeypatch.setenv("PYCUDNN_CACHE", str(tmp_path))
    monkeypatch.setattr(ranking, "_seconds", lambda *a: timed.append(1) or seconds[a[2].name])
    target = replace(absent_gpu.h200(), profile=None)
    monkeypatch.setattr(type(target), "platform", "a GPU")

    def order(batch):
        monkeypatch.setattr(ranking, "_winners", {})  # As in a new process.
        x, w = (last(s, "float8_e4m3fn") for s in [(batch, 256, 28, 28), (256, 256, 3, 3)])
        problem = convolution.CONV.check(x, w, None, None, *OPTIONS, None)
        choices = Choices(Choice(name, None) for name in seconds)
        return [choice.name for choice in ranking.ranked(problem, target, choices).options]

    assert (order(1), len(timed)) == (["first", "broken", "best"], 0)
    assert order(32) == order(64) == ["best", "first", "broken"]
    assert len(timed) == 3


@pytest.mark.parametrize(
    ("channels", "taps", "settings", "splits"),
    [
        (256, 3, {}, True),
        (256, 3, {"workspace_limit": 2**20}, False),
        (256, 3, {"architecture": 86}, False),
        (32, 1, {}, False),
    ],
)
def test_where_a_layer_is_split_in_three(channels, taps, settings, splits):
    x, w = (last(s, "float32") for s in [(32, channels, 28, 28), (channels, channels, taps, taps)])
    options = 1, "same", *OPTIONS[2:]
    for op, tensors, given in [
        (convolution.CONV, (x, w, None, None, None), (*options, None)),
        (convolution.BACKWARD_DATA, (w, x, None), (x.shape, *options)),
        (convolution.BACKWARD_FILTER, (x, x, None), (w.shape, *options)),
    ]:
        info, _ = plan(op, tensors, given, tf32x3=True, engine="graph", **settings)
        assert info.algorithm.startswith(tf32x3.ALGORITHM) == splits
