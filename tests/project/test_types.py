"""mypy accepts a right program and finds each mistake of a wrong one, and its types are true."""

import ast
import inspect
import re
import runpy
import subprocess
import sys
import typing

import numpy as np
import pytest
from support import ROOT
from valid_calls import OPERATIONS

from pycudnn import Cudnn, DeviceBuffer
from pycudnn.ops import convolution
from pycudnn.ops.arrays import Data, Side, Writable
from pycudnn.ops.convolution.problem import ALGORITHMS
from pycudnn.problems.dtype_like import DTypeName
from pycudnn.problems.dtypes import DTYPES

PROGRAM = ROOT / "tests/data/typed_program.py"


def test_mypy_finds_the_wrong_lines_and_no_others(tmp_path):
    pytest.importorskip("mypy.version", minversion="2.5", reason="needs mypy, from the test extra")
    options = ["--strict", "--follow-imports=silent", f"--cache-dir={tmp_path}"]
    command = [sys.executable, "-m", "mypy", *options, PROGRAM]
    said = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    found = {int(line) for line in re.findall(r"typed_program.py:(\d+): error", said.stdout)}
    functions = {getattr(node, "name", ""): node for node in ast.parse(PROGRAM.read_text()).body}
    assert found == {each.lineno for each in functions["wrong"].body}, said.stdout + said.stderr


def test_the_right_program_gets_the_types_that_it_asserts(cpu):
    def assert_type(value, kind):
        origin, parts = typing.get_origin(kind) or kind, typing.get_args(kind)
        if origin is tuple:
            for each, part in zip(value, parts, strict=True):
                assert_type(each, part)
        elif kind is not typing.Any:
            # Newer versions of NumPy make NDArray with a type statement.
            assert isinstance(value, origin if inspect.isclass(origin) else np.ndarray)

    program = runpy.run_path(str(PROGRAM))
    program["right"].__globals__["assert_type"] = assert_type
    a = np.ones((1, 1, 4, 4), np.float32)
    program["right"](cpu, a, cpu.to_device(a), program["Foreign"](a.copy()), a.copy())


def data_operands(method):
    parameters = inspect.signature(method).parameters.values()
    return [each.name for each in parameters if each.annotation in (Data[Side], Writable[Side])]


@pytest.mark.parametrize(
    "name", [name for name in OPERATIONS if data_operands(getattr(Cudnn, name.split()[0]))]
)
def test_results_follow_the_operand_that_is_typed_as_the_data(cpu, name):
    valid = OPERATIONS[name](cpu)
    call = inspect.signature(valid.func).bind(*valid.args, **valid.keywords)
    (data,) = data_operands(valid.func)
    for key, value in call.arguments.items():
        if isinstance(value, np.ndarray):  # Some calls change an operand in place.
            call.arguments[key] = cpu.to_device(value) if key == data else value.copy()
    results = valid.func(*call.args, **call.kwargs)
    results = results if isinstance(results, tuple) else (results,)
    assert {type(each) for each in results if not isinstance(each, tuple)} == {DeviceBuffer}


def test_the_literals_list_what_the_checks_accept():
    assert typing.get_args(DTypeName) == tuple(DTYPES)
    literals = convolution.ForwardAlgorithm, convolution.DataAlgorithm, convolution.FilterAlgorithm
    assert [typing.get_args(each) for each in literals] == list(ALGORITHMS.values())
