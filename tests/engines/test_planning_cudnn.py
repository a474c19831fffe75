"""The real cuDNN accepts the graphs and descriptors of every path that it can with no GPU."""

from pathlib import Path

import pytest
from absent_gpu import pass_with_a_stand_in_driver, plan
from valid_calls import OPERATIONS

from pycudnn import Cudnn, NotSupportedError
from pycudnn.engines import Refusal
from pycudnn.engines.graph import planning
from pycudnn.engines.graph.lowering import lower
from pycudnn.engines.graph.operation_graph import OperationGraph
from pycudnn.ops import convolution, lrn
from pycudnn.problems.tensor import Tensor
from pycudnn.runner import runner

OPTIONS = 1, 1, 1, 1, "cross_correlation", None


def last(shape, dtype="float16"):
    return Tensor.laid_out(shape, dtype, "channels_last")


X, W = last((8, 64, 28, 28)), last((64, 64, 3, 3))


@pytest.mark.parametrize("scaling", ["accumulate", "general"])
def test_each_pass_with_scaling(scaling):
    for op, tensors, options in [
        (convolution.CONV, (X, W, None, None, X), (*OPTIONS, None)),
        (convolution.BACKWARD_DATA, (W, X, X), (X.shape, *OPTIONS)),
        (convolution.BACKWARD_FILTER, (X, X, W), (W.shape, *OPTIONS)),
    ]:
        info, kernels = plan(op, tensors, options, scaling, engine="graph")
        assert bool(kernels) == ("out: held as float32" in info.copies) == (scaling == "general")


def test_a_stem_gets_more_channels():
    tensors = last((32, 3, 224, 224)), last((64, 3, 7, 7)), None, None, None
    info, _ = plan(convolution.CONV, tensors, (2, 3, *OPTIONS[2:], None), engine="graph")
    assert info.copies == ("x: padded", "w: padded")


def test_odd_counts_of_channels_are_padded_to_whole_vectors():
    in_fours = last((2, 44, 24, 1033)), last((14, 44, 2, 2)), None, None, None
    assert plan(convolution.CONV, in_fours, (*OPTIONS, None), engine="graph")[0].copies == ()
    tensors = last((2, 44, 24, 1033)), last((34, 44, 2, 2)), None, None, None
    info, _ = plan(convolution.CONV, tensors, (*OPTIONS, None), engine="graph")
    assert info.copies == ("x: padded", "w: padded", "out: padded")
    info, _ = plan(convolution.CONV, tensors, (2, *OPTIONS[1:], None), engine="graph")
    assert "out: padded" not in info.copies


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_no_filter_gradient_adds_its_parts_in_a_half_type(monkeypatch, dtype):
    """cuDNN offers engine 47 for a stem, and notes its fault only in float16."""
    offered, answer = {}, planning._Search._answer

    def noting(search, configuration, engine, name, compiles):
        offered[name] = answer(search, configuration, engine, name, compiles)
        return Refusal("so that the search goes on")

    monkeypatch.setattr(planning._Search, "_answer", noting)
    x, dy, dw = (last(s, dtype) for s in [(32, 3, 224, 224), (32, 64, 112, 112), (64, 3, 7, 7)])
    with pytest.raises(NotSupportedError):
        plan(
            convolution.BACKWARD_FILTER, (x, dy, dw), (dw.shape, 2, 3, *OPTIONS[2:]), engine="graph"
        )
    answers = {each for name, each in offered.items() if name.startswith("engine 47 ")}
    words = "accumulates in low precision" if dtype == "float16" else "partial sums in bfloat16"
    assert answers
    assert all(words in each.reason for each in answers)


@pytest.mark.parametrize(
    ("x", "w", "is_first"),
    [((4, 33, 20, 20), (31, 33, 5, 5), True), ((32, 64, 56, 56), (64, 64, 3, 3), False)],
)
def test_a_classic_call_can_learn_whether_it_would_run_engine_2(monkeypatch, x, w, is_first):
    asked, engines = [], convolution.graph.engines
    monkeypatch.setattr(convolution.graph, "engines", lambda *a: asked.append(a) or engines(*a))
    y = x[0], w[0], *(size - taps + 1 for size, taps in zip(x[2:], w[2:]))
    tensors = Tensor.dense(w, "float16"), Tensor.dense(y, "float16"), None
    plan(convolution.BACKWARD_DATA, tensors, (x, 1, 0, *OPTIONS[2:]), engine="graph")
    problem, target = asked[0]
    first, _ = planning.first_classic_engine(convolution.graph._graph(problem), target)
    assert (first == 2) == is_first
    assert convolution.graph.first_adds_in_half(problem, target) == is_first


def test_a_small_float16_data_gradient_runs_on_no_direct_engine():
    """For LeNet's second layer, cuDNN puts engine 2 first, and engine 0 or 1 next."""
    w, dy = (Tensor.dense(shape, "float16") for shape in ((16, 6, 5, 5), (64, 16, 10, 10)))
    options = (64, 6, 14, 14), 1, 0, *OPTIONS[2:]
    info, _ = plan(convolution.BACKWARD_DATA, (w, dy, None), options, engine="graph")
    assert info.algorithm.split()[1] not in ("0", "1", "2")


@pytest.mark.parametrize(
    "file", ["compiled_graphs.py", "compiled_attention.py", "compiled_8_bit.py"]
)
def test_the_graphs_that_cudnn_compiles(tmp_path, file):
    pass_with_a_stand_in_driver(Path(__file__).with_name(file), tmp_path)


def test_a_graph_is_a_value():
    def made():
        graph = OperationGraph()
        ports = {"x": graph.array("x", X), "b": graph.value("gain"), "y": graph.array("y", X)}
        graph.add("POINTWISE", ports, mode="ADD")
        return graph

    assert made() == made()
    assert len(lower(made())) == 1


@pytest.mark.parametrize(
    "name",
    [
        *("activation", "activation_backward", "softmax", "softmax_backward", "copy", "pointwise"),
        *("lrn", "lrn_backward", "Forward layer", "pool_backward", "conv_backward_bias"),
        *("batch_norm_inference", "batch_norm_training", "batch_norm_backward"),
    ],
)
def test_the_classic_calls_that_need_no_handle(name, monkeypatch):
    prepare, found = runner.prepare, []

    def also_for_a_gpu(op, tensors, on_host, options, scaling, target):
        found.append(plan(op, tensors, options, scaling, engine="classic")[0])
        return prepare(op, tensors, on_host, options, scaling, target)

    with Cudnn("cpu") as dnn:
        call = OPERATIONS[name](dnn)
        monkeypatch.setattr(runner, "prepare", also_for_a_gpu)
        call()
    assert [info.algorithm[:5] for info in found] == ["cudnn"]


def test_a_repaired_half_result_is_added_to_out_before_it_is_rounded():
    x = Tensor.dense((2, 12, 5), "float16")
    info, kernels = plan(lrn.LRN, (x, x), (3,), "accumulate", engine="classic")
    assert "out: held as float32" in info.copies
    assert sum(b"lrn_repair" in image for image in kernels) == 1
