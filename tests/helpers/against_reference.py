"""Holds a handle to one engine, and that engine against the reference."""

import numpy as np
import pytest
from support import FLOATS, REFERENCE, assert_equal, assert_within, host, viewed, wide

from pycudnn import Cudnn

SCALINGS = [(1, 0), (1, 1), (0.5, 0), (-2, 0.25)]


def each_engine(*engines, **settings):
    """A fixture: a handle on the reference, and then one held to each of these GPU engines."""

    @pytest.fixture(
        params=["reference", *(pytest.param(e, marks=pytest.mark.gpu) for e in engines)]
    )
    def handle(request):
        engine = request.param
        with Cudnn("cpu") if engine == "reference" else Cudnn(engine=engine, **settings) as dnn:
            yield dnn
            plan = dnn.last_plan
            assert plan is None or plan.algorithm == "empty" or plan.engine == engine

    return handle


def each_candidate(dnn, call):
    """The result of the default plan, and then of each that tuning may pick."""
    yield call()
    for candidate in dnn.candidates():
        dnn.pin(candidate)
        yield call()


def assert_every_candidate_gives(dnn, call, expected):
    for result in each_candidate(dnn, call):
        np.testing.assert_array_equal(host(result), expected, str(dnn.last_plan))


def exactly(array):
    return wide(array) if isinstance(array, np.ndarray) and array.dtype in FLOATS else array


def check(call, dnn, *arrays, views=("first",), scaling=(1, 0), terms=0, ulps=None):
    """Holds `call(dnn, *arrays, out=...)` against the reference in float64.

    The arrays and then the output take the `views` in turn. The output starts out poisoned.
    `terms` is the size of what each element sums, beyond that of the element itself.
    """
    alpha, beta = scaling
    like, plain = call(REFERENCE, *arrays), call(REFERENCE, *map(exactly, arrays))
    floating = like.dtype in FLOATS
    old = np.cos(np.arange(like.size)).reshape(like.shape).astype(like.dtype)
    start = old if beta else np.full_like(like, np.nan if floating else 1)
    *operands, out = (
        viewed(array, views[place % len(views)], dnn) if isinstance(array, np.ndarray) else array
        for place, array in enumerate([*arrays, start])
    )
    assert call(dnn, *operands, out=out, alpha=alpha, beta=beta) is out
    if not floating:
        return assert_equal(out, plain)
    expected = np.asarray(alpha * plain + beta * wide(old))
    assert_within(out, expected, abs(alpha) * (abs(plain) + terms) + abs(beta * wide(old)), ulps)


def method(name, *arguments, **options):
    """For `check`: a method whose arrays come first."""
    return lambda dnn, *arrays, **more: getattr(dnn, name)(*arrays, *arguments, **options, **more)
