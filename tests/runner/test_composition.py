"""An operation made of others, and one with many operands."""

import numpy as np
import pytest
from against_reference import SCALINGS, check
from support import assert_equal, normal, small_integers

from pycudnn import Cudnn
from pycudnn.engines.kernel.elementwise import elementwise_plan
from pycudnn.engines.kernel.source import named
from pycudnn.engines.reference.arrays import engine
from pycudnn.ops.matmul import MATMUL
from pycudnn.ops.pointwise import FORWARD as POINTWISE
from pycudnn.problems.problem import Problem
from pycudnn.runner.composition import Composer
from pycudnn.runner.operation import Operation


def fifth_power(problem, target):
    """Gives `gain * x @ x @ x @ x @ x`, transposed, plus x @ x."""
    steps = Composer(problem)
    x = steps["x"]
    square = power = steps.call(MATMUL, x, x, options=(None,))
    for alpha in (1.0, 1.0, "gain"):
        power = steps.call(MATMUL, power, x, options=(None,), alpha=alpha)
    turned = power.view(power.tensor.transposed((1, 0)))
    steps.call(POINTWISE, turned, square, None, steps["out"], options=("add", [None, None]))
    return steps.answer("fifth power")


POWER = Operation(
    "power",
    ("x",),
    lambda x: Problem({"x": x}, {"out": x.packed()}, None),
    {"composition": fifth_power},
    scalars=("gain",),
)


def power(dnn, x, gain=3.0, out=None, alpha=1.0, beta=0.0):
    return dnn._run(POWER, (x, out), (), alpha, beta, (gain,))


X = small_integers((8, 8), most=1)


def test_a_composition_runs_its_steps_with_the_scalars_of_each_call(dnn):
    for gain in (3.0, -0.5):
        assert_equal(power(dnn, X, gain), gain * np.linalg.matrix_power(X, 5).T + X @ X)
    assert (dnn.last_plan.engine, dnn.last_plan.algorithm) == ("composition", "fifth power")
    assert dnn.usage().plans == 1


def test_a_temporary_takes_the_place_of_one_that_is_no_longer_read(dnn):
    power(dnn, X)
    assert dnn.last_plan.temporaries == 3 * X.nbytes


@pytest.mark.parametrize("scaling", SCALINGS)
def test_the_runner_scales_it_and_takes_any_view(dnn, scaling):
    check(power, dnn, X, views=["sliced", "flipped"], scaling=scaling)


def test_it_can_be_captured(dnn):
    x = dnn.zeros(X.shape, "float32")
    with dnn.capture() as graph:
        y = power(dnn, x)
    x.copy_from(np.eye(8, dtype="f4"))
    graph.launch()
    assert_equal(y, 4 * np.eye(8))


@pytest.mark.gpu
def test_a_handle_that_is_held_to_an_engine_runs_it():
    with Cudnn(engine="kernel") as dnn:
        assert_equal(power(dnn, np.eye(8, dtype="f4")), 4 * np.eye(8))


NAMES = tuple(f"x{number}" for number in range(30))
TOTAL = Operation(
    "total",
    NAMES,
    lambda *given: Problem(dict(zip(NAMES, given)), {"out": given[0].packed()}, None),
    {
        "kernel": lambda problem, target: elementwise_plan(
            problem, target, "total", named(problem, *NAMES), " + ".join(NAMES)
        ),
        "reference": engine(lambda problem, **given: sum(given[name] for name in NAMES)),
    },
)


def test_a_launch_takes_thirty_addresses(dnn):
    arrays = [normal((5,), np.float64, seed) for seed in range(len(NAMES))]
    np.testing.assert_allclose(dnn._run(TOTAL, (*arrays, None)), np.sum(arrays, 0), atol=1e-13)
