"""Half 1x1 layers with misaligned rows, where cuDNN's call of cuBLASLt rounds partial sums."""

from dataclasses import replace

import numpy as np
import pytest
from absent_gpu import card
from against_reference import assert_every_candidate_gives, check
from convolution_passes import PASSES, Layer
from differential.arrays import data
from support import REFERENCE, small_integers

from pycudnn import ActivationDescriptor, Cudnn
from pycudnn.engines import Rewrite, errata
from pycudnn.ops.convolution import CONV, classic, cudnn, graph, one_tap

FIRST, LAST = "channels_first", "channels_last"
CALLS = {
    "forward": lambda dnn, x, w, dy, bias: dnn.conv(x, w),
    "fused": lambda dnn, x, w, dy, bias: dnn.conv(x, w, bias, activation="relu"),
    "backward_data": lambda dnn, x, w, dy, bias: dnn.conv_backward_data(w, dy, x.shape),
    "backward_filter": lambda dnn, x, w, dy, bias: dnn.conv_backward_filter(x, dy, w.shape),
}
ODD = Layer((28, 116, 28, 28), (58, 116, 1, 1))


@pytest.mark.gpu
@pytest.mark.filterwarnings("ignore:engine (24|47) of cuDNN's backward_filter")
@pytest.mark.parametrize("engine", ["auto", "graph", "classic"])
@pytest.mark.parametrize(
    ("name", "x", "outputs", "layout", "dtype"),
    [
        ("forward", (25, 416, 2, 2), 473, LAST, "bfloat16"),
        ("forward", (1, 1680, 3, 3), 8, FIRST, "bfloat16"),
        ("forward", (392, 4090, 1, 1), 344, FIRST, "float16"),
        ("fused", (1, 3266, 4, 4), 200, LAST, "float16"),
        ("backward_data", (1, 200, 2, 2), 2293, LAST, "bfloat16"),
        ("backward_data", (1, 456, 7, 7), 9, LAST, "bfloat16"),
        ("backward_data", (1, 456, 7, 7), 1240, FIRST, "float16"),
        ("backward_filter", (28, 112, 28, 28), 3, LAST, "float16"),
        ("backward_filter", (5, 190, 33, 33), 162, LAST, "bfloat16"),
        ("backward_filter", (5, 190, 33, 33), 162, FIRST, "bfloat16"),
    ],
)
def test_every_candidate_rounds_once(name, x, outputs, layout, dtype, engine):
    """The sums are exact in float32, and have more bits than a half type does."""
    shapes = x, (outputs, x[1], 1, 1), (x[0], outputs, *x[2:])
    scales = (1, 1, 33) if "backward" in name else (33, 1, 1)
    arrays = [data(shape, dtype, "integers", 1, scale) for shape, scale in zip(shapes, scales)]
    bias = np.zeros(outputs, dtype)
    expected = CALLS[name](REFERENCE, *arrays, bias)
    with Cudnn(engine=engine) as dnn:
        operands = *(dnn.to_device(array, layout=layout) for array in arrays), dnn.to_device(bias)
        assert_every_candidate_gives(dnn, lambda: CALLS[name](dnn, *operands), expected)


@pytest.mark.parametrize("view", ["first", "last"])
@pytest.mark.parametrize("shape", [(4, 116, 7, 7), (33, 116, 1, 1), (2, 116, 51)])
@pytest.mark.parametrize("activation", [None, "relu", ActivationDescriptor("elu", coef=0.5)])
def test_the_epilogue_goes_with_the_product(dnn, monkeypatch, activation, shape, view):
    plain = CONV.engines["reference"]
    monkeypatch.setitem(  # So the cpu takes the way that a GPU does.
        CONV.engines,
        "reference",
        lambda p, t: one_tap.plan(p) if cudnn.is_misaligned_product(p) else plain(p, t),
    )
    shapes = shape, (58, 116, *[1] * len(shape[2:])), (58,), (shape[0], 58, *shape[2:])
    arrays = [small_integers(each, np.float16) for each in shapes]

    def call(dnn, x, w, bias=None, residual=None, **more):
        return dnn.conv(x, w, bias, residual=residual, activation=activation, **more)

    for count in (2, 3, 4):
        check(call, dnn, *arrays[:count], views=[view], terms=1)


@pytest.mark.parametrize(
    ("layer", "layout", "engines"),
    [
        (ODD, LAST, [58, 63, 62]),
        (ODD, FIRST, [58, 63]),
        (Layer((8, 64, 14, 14), (64, 64, 1, 1)), FIRST, [58, 63]),
        (Layer((8, 64, 14, 14), (64, 64, 1, 1)), LAST, []),
        (Layer((8, 64, 28, 28), (64, 64, 1, 1)), FIRST, []),
        (Layer((8, 64, 1, 1), (64, 64, 1, 1)), FIRST, []),
        (ODD._replace(stride=2), LAST, []),
        (ODD._replace(w=(58, 58, 1, 1)), LAST, []),
        (ODD._replace(w=(58, 116, 3, 3)), LAST, []),
    ],
)
def test_which_layers_have_the_fault(layer, layout, engines):
    def barred(dtype):
        problems = (layer.problem(direction, dtype, layout) for direction in PASSES)
        found = (each for problem in problems for each in cudnn.errata(problem, card(90)))
        return [each.engine for each in found if errata.MISALIGNED_PRODUCT in each.traits]

    assert (barred("float16"), barred("bfloat16"), barred("float32")) == (engines, engines, [])


@pytest.mark.parametrize("direction", PASSES)
def test_matmul_takes_the_place_of_the_barred_engine(monkeypatch, direction):
    """cuBLASLt's engines are offered only beside a GPU, so the first choice plays their part."""
    problem = ODD.problem(direction, "bfloat16", LAST)

    def offered(**settings):
        return list(graph.engines(problem, card(90, **settings)).options)

    first, *rest = (choice.name for choice in offered(engine="graph"))
    (erratum,) = (
        replace(each, engine=int(first.split()[1]))
        for each in cudnn.errata(problem, card(90))
        if errata.MISALIGNED_PRODUCT in each.traits
    )
    monkeypatch.setattr(errata, "ERRATA", (erratum,))
    choices = offered()
    assert [choice.name for choice in choices] == ["matmul", first, *rest]
    assert choices[0].answer().algorithm == "matmul"
    assert choices[1].answer().reason == str(erratum)
    assert [choice.name for choice in offered(engine="graph")] == [first, *rest]


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("direction", PASSES)
def test_an_unnamed_classic_call_runs_in_float32(monkeypatch, direction, dtype):
    """Only a GPU plans a classic call, so this shows no more than what cuDNN is asked for."""
    monkeypatch.setattr(classic._Call, "_plan", lambda call, *_: Rewrite(call._problem))
    name = "implicit_precomp_gemm" if direction == "forward" else "algo_1"
    whole_vectors = Layer((28, 128, 28, 28), (64, 128, 1, 1))
    for layer in (ODD, ODD._replace(algorithm=name), whole_vectors):
        problem, target = layer.problem(direction, dtype, LAST), card(90, engine="classic")
        answer = classic._Call(problem, target, graph.first_adds_in_half)._answer(None, name, True)
        assert answer.problem.output.dtype == ("float32" if layer is ODD else dtype)
