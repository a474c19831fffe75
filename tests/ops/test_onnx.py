"""ONNX's node cases, through the public API. docs/operators.md lists those that may fail."""

import inspect
import re
from collections import Counter
from fnmatch import fnmatchcase
from importlib.metadata import version

import numpy as np
import pytest
from onnx_mapping import MAPPING
from operator_page import TEXT, listed, tables
from support import host, onnx_cases, wide

LACKING = tables("cases", "count", "needs")
COUNTS = {
    operator: (int(passing), int(total or passing))
    for row in tables("family", "passing cases")
    for operator, passing, total in re.findall(r"(\w+) (\d+)(?: of (\d+))?", row["passing cases"])
}
TOLERANCES = {"float64": 1e-9, "float32": 1e-5, "float16": 1e-3, "bfloat16": 8e-3}
TOLERANCES |= {"float8_e4m3fn": 1e-9, "float8_e5m2": 1e-9}
FOUR_DECIMALS = {"test_averagepool_2d_ceil_last_window_starts_on_pad"}
"""Cases whose expected values are written out, and rounded."""
CHANGED_IN = {
    f"test_resize_downsample_scales_{mode}_align_corners": (1, 24) for mode in ("linear", "cubic")
}
"""Cases that older versions define otherwise. These divided by a length before rounding it."""
VERSION = tuple(map(int, version("onnx").split(".")[:2]))

as_counted = pytest.mark.skipif(
    f"onnx {version('onnx')}" not in TEXT, reason="the page counts the cases of another onnx"
)


def reason_for(name):
    """The first row of the list that names a case, if any does."""
    for row in LACKING:
        if any(fnmatchcase(name, f"test_{pattern}") for pattern in listed(row["cases"])):
            return row
    return None


def run_case(dnn, operator, name, inputs, attributes, outputs):
    translation = MAPPING[operator]
    if "outputs" in inspect.signature(translation).parameters:
        attributes = attributes | {"outputs": len(outputs)}
    results = translation(dnn, *inputs, **attributes)
    results = results if isinstance(results, tuple | list) else [results]
    assert len(results) >= len(outputs)
    for result, expected in zip(map(host, results), outputs):
        assert (result.dtype, result.shape) == (expected.dtype, expected.shape)
        if tolerance := TOLERANCES.get(expected.dtype.name):
            margin = 1e-4 if name in FOUR_DECIMALS else tolerance
            np.testing.assert_allclose(wide(result), wide(expected), tolerance, margin)
        else:
            np.testing.assert_array_equal(result, expected)


def failures(dnn, operator, cases):
    found = {}
    for name, *case in cases:
        try:
            run_case(dnn, operator, name, *case)
        except Exception as error:
            found[name] = f"{type(error).__name__}: {error}"
    return found


def assert_passes(dnn, operator):
    cases = [case for case in onnx_cases(operator) if not reason_for(case[0])]
    cases = [case for case in cases if CHANGED_IN.get(case[0], VERSION) <= VERSION]
    if found := failures(dnn, operator, cases):
        report = "".join(f"\n\n{name}: {error}" for name, error in found.items())
        pytest.fail(f"{len(found)} of {len(cases)} cases fail:{report}", pytrace=False)


@pytest.mark.parametrize("operator", sorted(MAPPING))
def test_cases(dnn, operator):
    assert_passes(dnn, operator)


@pytest.mark.parametrize("operator", ["Conv", "ConvTranspose"])
def test_convolution_cases_on_each_engine(convolver, operator):
    assert_passes(convolver, operator)


def test_the_page_counts_every_operator():
    assert sorted(COUNTS) == sorted(MAPPING)


@as_counted
def test_the_counts_of_the_page():
    found, reasons = {}, Counter()
    for operator in MAPPING:
        rows = [reason_for(name) for name, *_ in onnx_cases(operator)]
        found[operator] = rows.count(None), len(rows)
        reasons.update(row["cases"] for row in rows if row)
    assert found == COUNTS
    assert reasons == {row["cases"]: int(row["count"]) for row in LACKING}
    passing, total = map(sum, zip(*found.values()))
    assert f"{passing} of the {total} node cases of {len(found)} operators pass" in TEXT


@as_counted
def test_no_listed_case_passes(cpu):
    for operator in MAPPING:
        cases = [case for case in onnx_cases(operator) if reason_for(case[0])]
        assert sorted(failures(cpu, operator, cases)) == sorted(name for name, *_ in cases)


def test_dropout_given_the_mask_of_a_case(dnn):
    """ONNX's masks come from NumPy's generator. What is done with a mask can still be compared."""
    cases = [case for case in onnx_cases("Dropout") if reason_for(case[0]) and len(case[3]) == 2]
    assert cases
    for name, (x, rate, _), _, (y, mask) in cases:
        np.testing.assert_allclose(dnn.dropout_backward(x, mask, rate), y, 1e-6, err_msg=name)
