"""Attention's graphs. test_planning_cudnn.py runs these tests with a stand-in driver.

A plan that builds is no evidence that it is right. tests/ops/attention runs them on a GPU.
"""

from dataclasses import replace

import numpy as np
import pytest
from absent_gpu import h200
from attention_cases import CASES, case
from support import REFERENCE, viewed

from pycudnn.ops.attention import ATTENTION, BACKWARD, TRAINING, decoding, support
from pycudnn.problems.tensor import Tensor
from pycudnn.runner import compiling
from pycudnn.runner.prepare import prepare

SOME = ["plain", "grouped, transposed", "decoding in a window", "key mask", "everything"]


def planned(made, target, view="first", dropout=0.0):
    """What an H200 would plan for inference, then for training and its backward pass."""
    *heads, options = made.arrays(np.float16)
    given = [options.get(name) for name in ATTENTION.inputs[3:]]
    q, k, v, dy, *others = (
        None if each is None else viewed(each, view, REFERENCE)._tensor for each in heads + given
    )
    if made.layout != "BHSD":
        q, k, v, dy = (Tensor.dense(t.shape, t.dtype, (0, 2, 1, 3)) for t in (q, k, v, dy))
    inputs, band = (
        [q, k, v, *others],
        (options.get("causal", False), options.get("window"), "default"),
    )
    yield prepare(ATTENTION, [*inputs, None], {}, band, "none", target).info
    state = Tensor.dense((2,), "uint64") if dropout else None
    call = prepare(TRAINING, [*inputs, *[None] * 3, state], {}, (*band, dropout), "none", target)
    yield call.info
    (generator,) = call.chosen.plan.route
    own = *band, dropout, generator, "bias" in options
    yield prepare(BACKWARD, [dy, *call.tensors[:10], *[None] * 4], {}, own, "none", target).info


def forms(plans):
    return [(plan.engine, plan.algorithm.startswith("ragged")) for plan in plans]


@pytest.fixture(params=[False, True], ids=["exact", "ragged"])
def ragged(request, monkeypatch):
    monkeypatch.setattr(decoding, "MAX_HEADS", 0)
    monkeypatch.setattr(compiling, "FIRST_SHAPES", 0 if request.param else 4)
    return request.param


@pytest.mark.parametrize("name", SOME)
def test_each_pass_is_fused(name, ragged):
    assert forms(planned(CASES[name], h200())) == [("graph", ragged)] * 3


@pytest.mark.parametrize(("version", "expected"), [((9, 18, 0), False), ((9, 18, 1), True)])
def test_ampere_gets_ragged_plans_only_from_a_cudnn_that_has_them(monkeypatch, version, expected):
    monkeypatch.setattr(support, "_version", lambda: version)
    monkeypatch.setattr(compiling, "FIRST_SHAPES", 0)
    target = h200(architecture=80)
    assert forms(planned(CASES["plain"], target)) == [("graph", expected)] * 3


def test_dropout_is_fused_both_ways(ragged):
    assert forms(planned(CASES["plain"], h200(), dropout=0.1)) == [("graph", ragged)] * 3


def test_deterministic_plans_depend_on_no_history():
    assert forms(planned(CASES["plain"], h200(deterministic=True))) == [("graph", True)] * 3


@pytest.mark.parametrize("view", ["fortran", "sliced", "flipped", "offset"])
def test_no_view_reaches_the_crashes_in_planning(view):
    made = case(lengths=(24, 40), bias=(4, 24, 40), mask=(24, 40))
    for plan in planned(made, h200(), view):
        assert plan.engine == "graph"
        assert {"q: packed", "saved.q: packed"} & set(plan.copies)


def test_new_sizes_share_a_plan():
    target = h200()
    for length in range(60, 70):
        plan = next(planned(replace(CASES["plain"], lengths=(length, length)), target))
        assert forms([plan]) == [("graph", length >= 64)]
    assert len(target.shared) == 1


def large(q, k=None, bias=None, dropout=0.0, **settings):
    """The plans of both passes of a call too large to make arrays for, with any dbias."""
    q, k, bias = (shape and Tensor.dense(shape, "float16") for shape in (q, k or q, bias))
    state, target = Tensor.dense((2,), "uint64") if dropout else None, h200(**settings)
    inputs, options = [q, k, k, None, bias, None, None], (False, None, "default", dropout)
    call = prepare(TRAINING, [*inputs, *[None] * 3, state], {}, options, "none", target)
    own = *options, *call.chosen.plan.route, bool(bias)
    later = prepare(BACKWARD, [q, *call.tensors[:10], *[None] * 4], {}, own, "none", target)
    return call.info, later.info


@pytest.mark.parametrize(
    "call",
    [
        {"q": (64, 16, 1024, 64), "bias": (64, 1, 1, 1024), "dropout": 0.1},
        {"q": (64, 16, 1024, 64), "bias": (16, 1024, 1024)},
        {"q": (8, 16, 4096, 64), "bias": (8, 16, 4096, 4096)},
        {"q": (1, 32, 4096, 128), "k": (1, 8, 4096, 128), "deterministic": True},
        {"q": (16, 32, 4096, 128), "k": (16, 8, 4096, 128), "dropout": 0.1},
    ],
)
def test_a_large_call_is_fused_in_pieces(call):
    forward, backward = large(**call)
    assert (forward.engine, backward.engine) == ("graph", "graph")
    assert "pieces" in backward.algorithm
    assert backward.workspace <= 2**30


def test_a_ragged_plan_of_many_short_sequences_stays_small(monkeypatch):
    monkeypatch.setattr(compiling, "FIRST_SHAPES", 0)
    _, backward = large((4096, 8, 9, 64))
    assert backward.temporaries < 4 * 4096 * 8 * 9 * 64 * 4
