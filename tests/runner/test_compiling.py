"""Which calls get a plan that must be compiled for their shape."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from support import REFERENCE, assert_equal, assert_within, normal, viewed, wide

from pycudnn import Cudnn
from pycudnn.engines import Choice, Choices, Plan, Refusal
from pycudnn.engines.reference.arrays import engine
from pycudnn.problems.problem import Problem
from pycudnn.runner import compiling
from pycudnn.runner.adapters import each_plan
from pycudnn.runner.operation import Operation

scaling = engine(lambda problem, x, w: x * w.sum())


class Layer:
    """An operation with a compiled plan, and with a ready one unless `ready` is None."""

    def __init__(self, dnn, ready=()):
        self.dnn, self.compiles = dnn, 0

        def plan(problem, target):
            if target.compiles:
                self.compiles += 1
                return replace(scaling(problem, target), algorithm="compiled")
            if ready is None:
                return Refusal("nothing is ready")
            return replace(scaling(problem, target), algorithm="ready", **dict(ready))

        self.op = Operation(
            "scale",
            ("x", "w"),
            lambda x, w: Problem({"x": x, "w": w}, {"out": x.packed()}, None),
            {"reference": plan},
            layer=lambda problem: problem["w"].shape,
        )

    def __call__(self, size, weights=2, captured=False):
        x, w = self.dnn.to_device(np.ones(size)), self.dnn.to_device(np.ones(weights))
        run = partial(self.dnn._run, self.op, (x, w, None), ())
        if captured:
            with self.dnn.capture() as graph:
                y = run()
            graph.launch()
        else:
            y = run()
        assert_equal(y, weights)
        return self.dnn.last_plan.algorithm


@pytest.fixture
def worn(cpu):
    """A layer that has met its four shapes."""
    run = Layer(cpu)
    assert [run(size) for size in (1, 2, 1, 3, 2, 4)] == ["compiled"] * 6
    return run


def test_only_the_first_four_shapes_compile(worn):
    assert {worn(size) for size in range(5, 30)} == {"ready"}
    assert (worn(3), worn.compiles) == ("compiled", 4)


def test_other_weights_are_another_layer(worn):
    assert (worn(5), worn(5, weights=3)) == ("ready", "compiled")


def test_a_first_shape_whose_plan_was_dropped_gets_the_same_again(worn):
    worn.dnn._runner.plans.clear()
    assert (worn(5), worn(4)) == ("ready", "compiled")


def test_a_capture_compiles_once_whether_or_not_the_shape_ran_before(worn):
    assert worn(5) == "ready"
    assert {worn(size, captured=True) for size in (5, 6, 5, 6)} == {"compiled"}
    assert (worn(5), worn(7), worn.compiles) == ("compiled", "ready", 6)


def test_clear_forgets_the_shapes(worn):
    worn.dnn.clear()
    assert worn(5) == "compiled"


def test_the_layers_that_are_remembered_are_bounded(worn, monkeypatch):
    monkeypatch.setattr(compiling, "MAX_LAYERS", 3)
    for size in range(5, 15):
        worn(1, weights=size)
        assert worn(size) == "ready"
    assert len(worn.dnn._runner.target.layers) == 3


def test_deterministic_choices_depend_on_neither_history_nor_a_capture():
    with Cudnn("cpu", deterministic=True) as dnn:
        run = Layer(dnn)
        assert {run(n, captured=captured) for n in range(1, 9) for captured in (0, 1)} == {"ready"}


@pytest.mark.parametrize("ready", [None, {"slow": True}], ids=["none", "slow"])
def test_a_plan_is_compiled_where_no_other_will_do(cpu, ready):
    run = Layer(cpu, ready)
    assert {run(size) for size in range(1, 9)} == {"compiled"}


def test_routes_lead_through_a_choice_that_they_do_not_name():
    def ways(kind):
        return Choices(Choice(name, partial(Plan, print, f"{kind} {name}")) for name in "ab")

    def offer(problem, target):
        old = Choice("old", partial(ways, "old"), in_route=False)
        return Choices([Choice("new", partial(ways, "new")), old])

    def found(**how):
        answers = each_plan(offer, None, None, **how)
        return {each.route: each.algorithm for each in answers if isinstance(each, Plan)}

    routes = {("new", "a"): "new a", ("new", "b"): "new b", ("a",): "old a", ("b",): "old b"}
    assert found() == routes
    for route, algorithm in routes.items():
        assert found(route=route) == {route: algorithm}
        assert found(barred=[route]).keys() == routes.keys() - {route}


@pytest.mark.gpu
def test_a_convolution_past_its_first_shapes_is_fused_only_in_a_capture(gpu, monkeypatch):
    monkeypatch.setattr(compiling, "FIRST_SHAPES", 0)
    arrays = normal((4, 32, 12, 12), "f2"), normal((32, 32, 3, 3), "f2") / np.float16(16)
    x, w = (viewed(each, "last", gpu) for each in arrays)
    expected = REFERENCE.conv(*map(wide, arrays), activation="swish")
    assert_within(gpu.conv(x, w, activation="swish"), expected, abs(expected) + 4)
    assert not gpu.last_plan.fused
    with gpu.capture() as graph:
        y = gpu.conv(x, w, activation="swish")
    graph.launch()
    assert gpu.last_plan.fused
    assert_within(y, expected, abs(expected) + 4)
