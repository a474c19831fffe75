"""python -m pycudnn check"""

import importlib

import numpy as np
import pytest
from support import ROOT, run_python

from pycudnn.check import TOLERANCES, check_family
from pycudnn.check.calls import FAMILIES
from pycudnn.runner.operation import Operation

FOLDERS = sorted(path.parent.name for path in ROOT.glob("pycudnn/ops/*/__init__.py"))

CHECK = """
import runpy, sys
sys.modules.update(dict.fromkeys(["ml_dtypes", "pytest", "scipy", "torch"]))  # Importing one fails.
{}
sys.argv[1:] = ["check", *sys.argv[1:]]
runpy.run_module("pycudnn", run_name="__main__")
"""
PLANT = """
import pycudnn
right = pycudnn.Cudnn.cumsum
def cumsum(dnn, x, axis):
    y = right(dnn, x, axis)
    if x.dtype == "float16":
        {}
    return y
pycudnn.Cudnn.cumsum = cumsum
"""


@pytest.mark.parametrize("name", FOLDERS)
def test_no_family_is_left_out(cpu, name):
    assert name in FAMILIES, f"pycudnn/check/calls.py needs an entry for ops/{name}"
    members = vars(importlib.import_module(f"pycudnn.ops.{name}")).values()
    own = {member.name for member in members if isinstance(member, Operation)}
    outcomes = list(check_family(cpu, FAMILIES[name], TOLERANCES))
    assert own & {outcome.call.split()[0] for outcome in outcomes}
    assert not [outcome for outcome in outcomes if outcome.fault]


def test_it_passes_with_nothing_else_installed(device):
    finished = run_python(CHECK.format(""), "--device", device)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    progress, _, report = finished.stdout.partition("For a bug report")
    assert [line.split()[1:] for line in progress.strip().splitlines()] == [
        [name, "right"] for name in FAMILIES
    ]
    assert all(word in report for word in ("Python", "cuDNN", "NVRTC", "results are right"))
    assert device == "cpu" or "engine 23 of cuDNN's backward_data" in report


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("y[3, 5:6].copy_from([99])", "1 of 1600 elements are wrong; the one at (3, 5) is 99,"),
        ("y[0, :2].copy_from([float('nan')] * 2)", "2 of 1600 elements are wrong"),
        ("y = y[1:]", "its shape is (7, 200), and not (8, 200)"),
        ("raise pycudnn.CudaError('it broke')", "a call in float16: CudaError: it broke"),
    ],
)
def test_a_planted_fault_is_reported_and_exits_with_1(fault, words):
    finished = run_python(CHECK.format(PLANT.format(fault)), "--device", "cpu")
    (failure,) = (line for line in finished.stdout.splitlines() if line.startswith("FAILED"))
    assert finished.returncode == 1
    assert all(each in failure for each in ("cumsum", "float16", words))
    assert finished.stdout.count(" right\n") == len(FAMILIES) - 1


def test_an_integer_result_must_be_exact(cpu):
    def calls(dnn, new):
        yield dnn.copy(dnn.to_device(np.array([1000, new.dtype == "float64"])))

    (outcome,) = check_family(cpu, calls, ["float16"])
    assert "the one at (1,) is 0, and not 1" in outcome.fault


def test_without_a_gpu_it_fails_and_says_why():
    finished = run_python(CHECK.format(""), CUDA_VISIBLE_DEVICES="")
    assert finished.returncode == 1
    assert "FAILED      NoDeviceError" in finished.stdout


def test_a_wrong_device_is_refused():
    finished = run_python(CHECK.format(""), "--device", "cuda")
    assert finished.returncode == 2
    assert "neither a GPU's number nor cpu" in finished.stderr
