"""A failure is no refusal: its cause is told, and the call goes on another way where it can."""

import logging
import warnings
from functools import partial

import numpy as np
import pytest
from support import REFERENCE, assert_equal, output_of, small_integers

from pycudnn import Cudnn, CudnnError, NotSupportedError, OutOfMemoryError
from pycudnn.engines import Choice, Choices, Plan, Refusal
from pycudnn.engines.graph import planning
from pycudnn.engines.plan import calling
from pycudnn.engines.reference.arrays import engine
from pycudnn.engines.steps import after, in_turn
from pycudnn.ops.convolution import tiled
from pycudnn.problems.problem import Problem
from pycudnn.runner.operation import Operation

doubling = engine(lambda problem, x: 2 * x)


def broken(status=4000):
    return CudnnError("cuDNN's own words", status=status, explanation="own words")


class Scripted:
    """An operation that doubles x, in named ways that each fail while the test says so."""

    def __init__(self, dnn, **ways):
        self.dnn, self.unbuildable, self.unlaunchable = dnn, {}, {}

        def answer(name, problem, target):
            if name in self.unbuildable:
                raise self.unbuildable[name]
            if ways[name].get("workspace", 0) > target.settings.workspace_limit:
                return Refusal("it needs more than workspace_limit")

            def fail():
                if name in self.unlaunchable:
                    raise self.unlaunchable[name]

            return Plan(after(calling(fail), doubling(problem, target)).bind, name, **ways[name])

        def plan(problem, target):
            return Choices(Choice(name, partial(answer, name, problem, target)) for name in ways)

        self.op = Operation(
            "double",
            ("x",),
            lambda x: Problem({"x": x}, {"out": x.packed()}, None),
            {"reference": plan},
        )
        self.x, self.out = dnn.to_device([1.0, 2.0]), dnn.to_device([10.0, 10.0])

    def __call__(self, beta=0.0, x=None):
        self.dnn._run(self.op, (self.x if x is None else x, self.out), (), 1.0, beta)
        return self.dnn.last_plan.algorithm


def test_a_failure_with_no_other_way_is_not_called_unsupported(cpu):
    run = Scripted(cpu, quick={}, other={})
    run.unbuildable = {"quick": broken(), "other": NotSupportedError("no such kernel")}
    with pytest.raises(CudnnError, match="own words; no such kernel") as caught:
        run()
    assert (type(caught.value), caught.value.status) == (CudnnError, 4000)
    assert "x is float64 (2,)" in caught.value.operands


def test_a_passing_failure_is_logged_and_its_stand_in_is_not_kept(cpu, caplog):
    run = Scripted(cpu, quick={}, other={})
    run.unbuildable = {"quick": broken()}
    assert run() == "other"
    assert [(r.levelno, "own words" in r.message) for r in caplog.records] == [
        (logging.WARNING, True)
    ]
    run.unbuildable = {}
    assert run() == "quick"


def test_a_lasting_failure_is_not_met_at_every_call(cpu, caplog):
    run = Scripted(cpu, quick={}, other={})
    run.unbuildable = {"quick": broken()}
    assert {run() for _ in range(9)} == {"other"}
    assert len(caplog.records) == 2


def test_a_fall_to_a_slow_plan_warns_once_and_a_failure_never_keeps_it(cpu):
    run = Scripted(cpu, quick={}, crawl={"slow": True})
    run.unbuildable = {"quick": broken()}
    with pytest.warns(RuntimeWarning, match="(?s)many times slower.*own words") as caught:
        assert {run() for _ in range(4)} == {"crawl"}
    assert [each.filename for each in caught] == [__file__]
    run.unbuildable = {}
    assert run() == "quick"


@pytest.mark.parametrize("x", [None, [1.0, 2.0]], ids=["device", "host"])
def test_a_cached_plan_that_fails_gives_way_to_the_next(cpu, caplog, x):
    run = Scripted(cpu, first={}, second={}, third={})
    assert run(x=x) == "first"
    run.unlaunchable = {"first": broken(5000), "second": broken(5000)}
    run.out.copy_from([0, 0])
    assert run(x=x) == run(x=x) == "third"
    assert_equal(run.out, [2, 4])
    assert ["own words" in message for message in caplog.messages] == [True, True]


@pytest.mark.parametrize(("status", "goes_on"), [(5000, False), (2003, True)])
def test_a_sum_into_out_is_not_repeated_if_it_may_have_begun(cpu, status, goes_on):
    run = Scripted(cpu, first={}, second={})
    run(beta=1)
    run.unlaunchable = {"first": broken(status)}
    if not goes_on:
        with pytest.raises(CudnnError, match="own words"):
            run(beta=1)
    assert run(beta=1) == "second"
    assert_equal(run.out, [14, 18])


def test_a_failure_on_the_hot_path_names_the_operands_and_need_not_last(cpu):
    run = Scripted(cpu, only={})
    run()
    run.unlaunchable = {"only": broken()}
    with pytest.raises(CudnnError, match="own words") as caught:
        run()
    assert caught.value.operands == "x is float64 (2,); out is float64 (2,)"
    run.unlaunchable = {}
    assert run() == "only"


def refusing_large_blocks(dnn, monkeypatch, most):
    device = dnn._runner.queue.device
    allocate = device.allocate

    def limited(nbytes):
        if nbytes > most:
            raise OutOfMemoryError("the device is full")
        return allocate(nbytes)

    monkeypatch.setattr(device, "allocate", limited)


def test_with_no_room_for_the_workspace_a_leaner_plan_runs(cpu, monkeypatch):
    run = Scripted(cpu, a={"workspace": 2**29}, b={"workspace": 2**25}, c={"workspace": 2**21})
    refusing_large_blocks(cpu, monkeypatch, 2**22)
    assert run() == "c"
    assert_equal(run.out, [2, 4])
    with pytest.raises(OutOfMemoryError):
        Scripted(cpu, a={"workspace": 2**29})()


def test_plans_in_turn_count_their_temporaries():
    plan = in_turn([Plan(print, "a", 100, 0), Plan(print, "b", 10, 500)], "both")
    assert (plan.workspace, plan.scratch) == (100, 510)


@pytest.mark.gpu
def test_cudnn_runs_in_less_workspace_where_the_first_choice_has_no_room(monkeypatch):
    x, w = small_integers((32, 64, 56, 56)), small_integers((64, 64, 3, 3))
    with Cudnn(tf32=True) as dnn:
        on_x, on_w = dnn.to_device(x), dnn.to_device(w)
        y = dnn.conv(on_x, on_w)
        assert dnn.last_plan.workspace > 2**22
        y.copy_from(np.zeros(y.shape, "f4"))
        dnn.clear()
        refusing_large_blocks(dnn, monkeypatch, 2**22)
        dnn.conv(on_x, on_w, out=y)
        assert dnn.last_plan.workspace <= 2**22
        assert_equal(y[-1], REFERENCE.conv(x[-1], w))


@pytest.mark.gpu
def test_the_graph_engine_tells_a_failure_from_a_refusal(monkeypatch):
    def failing(*arguments):
        raise broken()

    monkeypatch.setattr(planning._Search, "_built", failing)
    with Cudnn(engine="graph") as dnn, pytest.raises(CudnnError, match="own words") as caught:
        dnn.conv(np.ones((1, 8, 8, 8), "f4"), np.ones((8, 8, 3, 3), "f4"))
    assert not isinstance(caught.value, NotSupportedError)


@pytest.mark.gpu
def test_only_a_large_problem_on_the_direct_kernel_warns(gpu, monkeypatch):
    monkeypatch.setattr(tiled, "serves", lambda problem: False)
    x, w = np.ones((8, 32, 34, 34), "i4"), np.ones((32, 32, 3, 3), "i4")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        gpu.conv(x[:1], w)
        assert not caught
        assert_equal(gpu.conv(x, w), 288)
        gpu.conv(x, w, padding=1)
    assert ["cuDNN convolves float types only" in str(each.message) for each in caught] == [True]


@pytest.mark.gpu
@pytest.mark.whole_gpu
def test_a_handle_on_a_full_gpu_is_out_of_memory():
    program = """
        from pycudnn import Cudnn, OutOfMemoryError
        dnn, held, size = Cudnn(), [], 2**40
        while size >= 512:
            try:
                held.append(dnn.empty(size, "uint8"))
            except OutOfMemoryError:
                size //= 2
        try:
            handles = [Cudnn() for _ in range(16)]
        except OutOfMemoryError:
            print("full")
        held.clear()
        print(Cudnn().conv([1, 2], [3]))
    """
    assert output_of(program).split("\n")[:2] == ["full", "[3. 6.]"]
