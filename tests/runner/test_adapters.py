"""The runner packs, pads, scales and splits for an engine that takes only the plainest input."""

from dataclasses import replace

import numpy as np
import pytest
from support import REFERENCE, VIEWS, assert_equal, small_integers, viewed

from pycudnn import Cudnn, NotSupportedError
from pycudnn.engines import Refusal
from pycudnn.ops import convolution as ops
from pycudnn.ops.convolution import cudnn, reference
from pycudnn.problems.problem import Problem


def fussy(problem, target):
    """Makes the requests of the cuDNN engines, and then insists that they were met."""
    answer = cudnn.conform(
        problem, target, even=True, scales=False, mixes=False, fuses=False, max_batch=2
    )
    if not isinstance(answer, Problem):
        return answer
    assert all(t.is_dense and t.alignment == 16 for t in answer.tensors.values())
    assert all(before == after for before, after in answer.params.padding)
    assert answer.scaling != "general"
    assert not any(answer.addends.values())
    assert answer["y"].shape[0] <= 2
    return reference.plan(answer, target)


@pytest.fixture
def picky(monkeypatch):
    with Cudnn("cpu") as dnn:
        run = dnn._run

        def run_fussily(op, *arguments):
            return run(
                op if op.transfer_to else replace(op, engines={"reference": fussy}), *arguments
            )

        monkeypatch.setattr(dnn, "_run", run_fussily)
        yield dnn


@pytest.mark.parametrize("dtype", [np.float16, np.float64])
@pytest.mark.parametrize(("alpha", "beta"), [(1, 0), (1, 1), (2, 0), (-2, 3)])
@pytest.mark.parametrize("view", VIEWS)
def test_the_result_is_that_of_the_original_problem(picky, view, alpha, beta, dtype):
    shapes = (5, 2, 5, 7), (3, 2, 3, 2), (5, 3, 3, 4), (3,)
    x, w, dy, bias = (small_integers(shape, dtype) for shape in shapes)
    options = {"padding": ((2, 0), (0, 1)), "stride": 2, "alpha": alpha, "beta": beta}
    for method, arrays, rest, like in [
        ("conv", (x, w, bias), (), dy),
        ("conv_backward_data", (w, dy), (x.shape,), x),
        ("conv_backward_filter", (x, dy), (w.shape,), w),
    ]:
        out = viewed(like if beta else np.full_like(like, np.nan), view, picky)
        getattr(picky, method)(*(viewed(a, view, picky) for a in arrays), *rest, out=out, **options)
        assert_equal(out, getattr(REFERENCE, method)(*arrays, *rest, out=like.copy(), **options))
        assert "in 3 pieces" in picky.last_plan.algorithm


def test_last_plan_names_each_copy(picky):
    x, w = picky.zeros((1, 2, 8), "float32"), picky.zeros((2, 2, 2), "float32")
    picky.conv(x, w)
    assert (picky.last_plan.copies, picky.last_plan.temporaries) == ((), 0)
    picky.conv(x, w[..., ::-1], padding="same", alpha=2)
    assert set(picky.last_plan.copies) == {"x: padded", "w: packed", "out: held aside"}


def test_the_next_engine_is_asked_when_one_refuses(cpu, monkeypatch):
    monkeypatch.setattr(cpu._runner.queue.device, "engines", ("first", "second", "reference"))
    refusing = {"first": lambda *_: Refusal("too odd"), "second": lambda *_: Refusal("too even")}
    arguments = ([1.0, 2.0], [3.0], None, None, None), (1, 0, 1, 1, "convolution", None, None)
    op = replace(ops.CONV, engines={**refusing, "reference": reference.plan})
    assert_equal(cpu._run(op, *arguments), [3, 6])
    with pytest.raises(NotSupportedError) as caught:
        cpu._run(replace(op, engines=refusing), *arguments)
    assert caught.value.reasons == {"first": "too odd", "second": "too even"}
