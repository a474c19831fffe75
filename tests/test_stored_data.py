"""What users stored with release 2cc15d7 still opens, and what they store now will."""

import pickle
import pickletools
import shutil
from ast import literal_eval

import numpy as np
import pytest
from support import ROOT, output_of

import pycudnn
from pycudnn import ConvolutionDescriptor, Cudnn, PoolingDescriptor, TensorDescriptor, disk_cache
from pycudnn.engines import Settings, Target
from pycudnn.runner.fingerprint import fingerprint

STORED = ROOT / "tests/data/stored-2cc15d7"
VALUES = pickle.loads((STORED / "values.pickle").read_bytes())
CALLS = pickle.loads((STORED / "calls.pickle").read_bytes())
PLATFORM = literal_eval((STORED / "platform.txt").read_text())


def assert_same(value, expected):
    assert type(value) is type(expected)
    if isinstance(expected, Exception):
        assert (value.args, vars(value)) == (expected.args, vars(expected))
    else:
        assert (value, repr(value)) == (expected, repr(expected))


@pytest.mark.parametrize("source", VALUES)
def test_an_old_pickle_is_the_value_that_made_it(source):
    assert_same(VALUES[source], eval(source, vars(pycudnn)))


def test_old_descriptors_work_in_a_process_that_has_not_imported_pycudnn():
    program = """
        import pickle, sys
        values = list(pickle.load(open(sys.argv[1], "rb")).values())
        x = type(values[0])(values[0].shape, values[2].dtype)
        print(values[3].output(x, values[2]).shape, values[6].output(values[0]).shape)
    """
    assert output_of(program, STORED / "values.pickle") == "(2, 4, 2, 3) (2, 3, 5, 5)\n"


@pytest.mark.parametrize(
    "value",
    [*(v for name, v in VALUES.items() if "Descriptor" in name[:22]), *CALLS[0][2:]],
    ids=repr,
)
def test_a_new_pickle_names_nothing_internal(value):
    stored = pickle.dumps(value, 4)
    words = {text for _, text, _ in pickletools.genops(stored) if isinstance(text, str)}
    assert {word for word in words if word.startswith(("pycudnn", "_"))} <= {
        "pycudnn.pickling",
        "_problem",
    }
    assert_same(pickle.loads(stored), value)


class Halving(PoolingDescriptor):
    def __init__(self, note):
        super().__init__(2)
        vars(self)["note"] = note


def test_a_subclass_pickles_as_itself(cpu):
    again = pickle.loads(pickle.dumps(Halving("mine")))
    assert (type(again), again.note) == (Halving, "mine")
    assert cpu.Forward(again, np.ones(4)).shape == (2,)
    assert hash(pickle.loads(pickle.dumps(ConvolutionDescriptor()))) == hash(
        ConvolutionDescriptor()
    )
    assert pickle.loads(pickle.dumps(TensorDescriptor(3, "f4"))).nbytes == 12


def run(dnn, call):
    def ones(shape, dtype, layout=None):
        return dnn.to_device(np.ones(shape, dtype), layout=layout)

    eval(call, {"dnn": dnn, "ones": ones, "LAST": "channels_last"})
    return dnn.last_plan


@pytest.fixture
def old_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PYCUDNN_CACHE", str(tmp_path))
    shutil.copytree(STORED / "tuning", tmp_path / "format-1")
    (tmp_path / "format-1").chmod(0o700)


@pytest.mark.parametrize(("settings", "call", "plan", "candidate"), CALLS)
def test_each_problem_has_the_name_that_it_had(cpu, old_cache, settings, call, plan, candidate):
    run(cpu, call)
    last = cpu._runner.last_call
    name = fingerprint(last.op, last.problem, Settings(autotune=True, **settings))
    assert name == candidate._problem
    assert plan.engine.encode() in disk_cache.read("tuning", (PLATFORM, name))


@pytest.mark.gpu
@pytest.mark.parametrize(("settings", "call", "plan", "candidate"), CALLS)
def test_what_was_tuned_is_found_and_pins(
    old_cache, monkeypatch, caplog, settings, call, plan, candidate
):
    caplog.set_level("DEBUG", "pycudnn")
    with Cudnn(autotune=True, **settings) as dnn:
        (_, multiprocessors, _), libraries = dnn._runner.target.platform
        if (multiprocessors, libraries) != (PLATFORM[0][1], PLATFORM[1]):
            pytest.skip("another GPU or cuDNN offers other plans")
        monkeypatch.setattr(Target, "platform", PLATFORM)
        found = run(dnn, call)
        if plan.algorithm.startswith("engine 47"):  # It is found, but turns -inf into 0.
            before, _, _ = caplog.text.partition("timing")
            assert (found.chosen_by, "a kernel loses" in before) == ("tuning", True)
        else:
            assert found.chosen_by == "disk cache"
            assert (found.algorithm, found.copies) == (plan.algorithm, plan.copies)
        dnn.pin(candidate)
        pinned = run(dnn, call)
        assert (pinned.chosen_by, pinned.algorithm) == ("pin", candidate.algorithm)
