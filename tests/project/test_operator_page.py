"""Runs the table of Aidge's operators in docs/operators.md, so that it cannot drift."""

import csv
import hashlib
from inspect import signature

import numpy as np
import pytest
from against_reference import exactly
from numpy.lib.stride_tricks import sliding_window_view
from operator_page import FUNCTIONS, listed, tables
from scipy.signal import windows
from scipy.special import expit
from support import REFERENCE, ROOT, assert_equal, host, normal

from pycudnn import DeviceBuffer
from pycudnn.ops.rnn.problem import RnnDescriptor

ROWS = tables("operator", "call", "dtypes", "gradient", "engine")
INSTEAD = tables("operator", "what to do instead", "example")
with open(ROOT / "tests/data/aidge-operators.tsv") as file:
    AIDGE = {row["operator"]: row for row in csv.DictReader(file, delimiter="\t")}
WANTED = {operator: row for operator, row in AIDGE.items() if row["wanted"] == "yes"}
NARROW_DOMAIN = {"Asin", "Ln", "Pow", "Reciprocal", "Sqrt", "Tan"}
TOLERANCES = {"f16": 4e-3, "f32": 1e-5, "f64": 1e-12}


def each(rows):
    return pytest.mark.parametrize("row", rows, ids=[row["operator"] for row in rows])


def short(dtype):
    return dtype.replace("float", "f").replace("uint", "u").replace("int", "i")


def operands(operator, short_dtype):
    dtype = np.dtype(
        bool if short_dtype == "bool" else f"{short_dtype[0]}{int(short_dtype[1:]) // 8}"
    )
    rank = int(operator[-2]) if operator[-2:] in ("1D", "3D") else 2
    shape = (8, 16) if operator in ("FC", "Gemm", "MatMul") else (2, 4, *[6] * rank)
    shape = shape[:3] if operator in ("GRU", "LSTM", "SLSTM") else shape
    shape = (2, 4, 2) if operator == "InnerPairToComplex" else shape
    rnn = RnnDescriptor("gru" if operator == "GRU" else "lstm", 6, 8)
    rng = np.random.default_rng(0)

    def draw(shape, low=-3.0, high=3.0):
        if dtype.kind == "c":
            return (rng.uniform(low, high, shape) + 1j * rng.uniform(low, high, shape)).astype(
                dtype
            )
        if dtype.kind == "f":
            return rng.uniform(low, high, shape).astype(dtype)
        return rng.integers(low if dtype.kind == "i" else 0, high + 1, shape).astype(dtype)

    return {
        "x": draw(shape, 0.1, 0.9) if operator in NARROW_DOMAIN else draw(shape),
        "z": draw(shape, 1, 3),
        "w": draw((4, 4, *[3] * rank)),
        "wd": draw((4, 1, *[3] * rank)),
        "m": draw((4, 16)),
        **{name: draw(4, 1, 2) for name in ("scale", "bias", "mean", "var")},
        "condition": rng.random(shape) < 0.5,
        "indices": rng.integers(-6, 6, shape),
        "state": np.array([5, 0], np.uint64),
        "step": np.array(1),
        "grid": draw((2, 5, 5, 2), -1, 1),
        "rnn": rnn,
        "weights": draw(rnn.weight_size, -0.3, 0.3),
    }


def evaluate(dnn, expression, arrays):
    """The results of a cell, as a tuple, with all of its operands on the handle's device."""

    def moved(value):
        if isinstance(value, tuple):
            return type(value)(*map(moved, value))
        return dnn.to_device(host(value)) if hasattr(value, "shape") else value

    code = compile(expression, "docs/operators.md", "eval")
    names = {name: moved(arrays[name]) for name in code.co_names if name in arrays}
    results = eval(code, {"dnn": dnn, "hashlib": hashlib, **FUNCTIONS, **names})
    return results if isinstance(results, tuple) else (results,)


def after_forward(arrays, results):
    y, second = (*results, None)[:2]
    dy = abs(3 * normal(y.shape, np.float64)).astype(y.dtype)
    return arrays | {"y": y, "dy": dy, "saved": second, "mask": second}


def assert_alike(results, expected, dtype):
    for result, wanted in zip(results, expected, strict=True):
        if isinstance(wanted, tuple):
            assert_alike(result, wanted, dtype)
        elif isinstance(wanted, DeviceBuffer):
            assert (result.shape, result.dtype) == (wanted.shape, wanted.dtype)
            share = TOLERANCES.get(dtype, 0) * (wanted.dtype.kind == "f")
            result, wanted = (exactly(host(array)) * 1.0 for array in (result, wanted))
            np.testing.assert_allclose(result, wanted, 0, share * abs(wanted).max(), False, dtype)
        else:
            assert result == wanted


def test_the_rows_cover_what_aidge_has():
    assert {row["operator"] for row in ROWS + INSTEAD} == set(WANTED)
    assert all(row["aidge_cuda"] == "none" for name, row in AIDGE.items() if name not in WANTED)
    for row in INSTEAD:
        assert row["Aidge's CUDA back end"] == WANTED[row["operator"]]["aidge_cuda"] == "generic"
    for operator in {row["operator"] for row in ROWS}:
        aidge, rows = WANTED[operator], [row for row in ROWS if row["operator"] == operator]
        dtypes = [short(name) for name in aidge["aidge_input_dtypes"].split(",") if name != "-"]
        gradient = aidge["aidge_gradient"] == "yes"
        cell = (
            aidge["aidge_cuda"] + f": {', '.join(dtypes)}" * bool(dtypes) + "; gradient" * gradient
        )
        assert {row["Aidge's CUDA back end"] for row in rows} == {cell}
        enough = [row for row in rows if row["gradient"] or not gradient]
        assert enough, operator
        assert set(dtypes) <= {name for row in enough for name in listed(row["dtypes"])}, operator


@each(ROWS)
def test_a_row_runs_in_each_of_its_dtypes(dnn, device, row):
    """On the GPU this is also a comparison with the reference."""
    for dtype in listed(row["dtypes"]):
        arrays, before = operands(row["operator"], dtype), dnn.last_plan
        expected = evaluate(REFERENCE, row["call"], arrays)
        assert_alike(evaluate(dnn, row["call"], arrays), expected, dtype)
        if row["engine"] == "view":
            assert dnn.last_plan is before
        else:
            engines = ["reference"] if device == "cpu" else listed(row["engine"])
            assert all(p.engine in engines for p in dnn.last_plan.steps or [dnn.last_plan])
        if row["gradient"]:
            arrays = after_forward(arrays, expected)
            gradients = evaluate(dnn, row["gradient"], arrays)
            assert (gradients[0].shape, gradients[0].dtype) == (
                arrays["x"].shape,
                arrays["x"].dtype,
            )
            assert_alike(gradients, evaluate(REFERENCE, row["gradient"], arrays), dtype)


@each([row for row in ROWS if row["gradient"]])
def test_a_rows_gradient_is_that_of_its_call(cpu, row):
    """The first result of the gradient, against a finite difference in one direction of x."""
    arrays = operands(row["operator"], "f64")
    arrays = after_forward(arrays, evaluate(cpu, row["call"], arrays))
    nudge = 1e-7 * normal(arrays["x"].shape, np.float64, 1)
    above, below = (
        host(evaluate(cpu, row["call"], arrays | {"x": arrays["x"] + step})[0])
        for step in (nudge, -nudge)
    )
    terms = host(evaluate(cpu, row["gradient"], arrays)[0]) * nudge
    change = np.sum(arrays["dy"] * (above - below)) / 2
    assert abs(change - terms.sum()) < 1e-6 * abs(terms).sum()


def synaptic_lstm(x, weights, rnn):
    w, mem, syn, mems = rnn.views(weights), np.zeros((4, 8)), 0, []
    for step in x:
        gates = step @ w["weight_ih_l0"].T + mem @ w["weight_hh_l0"].T
        i, f, g, o = np.split(gates + w["bias_ih_l0"] + w["bias_hh_l0"], 4, 1)
        syn = expit(f) * syn + expit(i) * np.tanh(g)
        mems.append(mem := expit(o) * np.tanh(syn))
    return np.stack(mems), mem[None], syn[None]


def unfolded(x):
    patches = sliding_window_view(x, (2, 5), (2, 3))[:, :, ::2, :, :, ::2]
    return patches.transpose(0, 1, 4, 5, 2, 3).reshape(2, 4 * 6, 3 * 2)


FORMULAS = {
    "ComplexToInnerPair": lambda x: np.stack([x.real, x.imag], -1),
    "CryptoHash": lambda x: hashlib.sha256(x.astype("<f4")).digest(),
    "Cusum": lambda x, z: np.maximum(0, z + x - 2.5),
    "GatherND": lambda x, indices: [
        [x[n, c][tuple(indices[n, c, 0, :2])] for c in range(4)] for n in range(2)
    ],
    "HannWindow": lambda: windows.hann(12, sym=False),
    "InnerPairToComplex": lambda x: x[..., 0] + 1j * x[..., 1],
    "Memorize": lambda x: x,
    "Pop": lambda x: x[1],
    "Producer": lambda: [1.5, 2.5],
    "Range": lambda: list(range(40, -9, -3)),
    "Select": lambda z: z,
    "SLSTM": synaptic_lstm,
    "Stack": lambda x, z: [x[0], z[0]],
    "Unfold2D": unfolded,
}
"""The operators that are no single call of that meaning, from their definitions."""


@each([row for row in ROWS if row["operator"] in FORMULAS] + INSTEAD)
def test_a_row_is_its_operators_formula(dnn, row):
    formula = FORMULAS[row["operator"]]
    for dtype in listed(row.get("dtypes", "f32")):
        arrays = operands(row["operator"], dtype)
        results = evaluate(dnn, row.get("call") or row["example"], arrays)
        expected = formula(*(exactly(arrays[name]) for name in signature(formula).parameters))
        expected = expected if isinstance(expected, tuple) else (expected,)
        for result, wanted in zip(results, expected, strict=True):
            if isinstance(wanted, bytes):
                assert result == wanted
                continue
            assert result.shape == np.shape(wanted)
            bound = TOLERANCES.get(dtype, 0) * np.abs(wanted).max()
            np.testing.assert_allclose(exactly(host(result)), wanted, 0, bound, False, dtype)


def test_gather_nd_out_of_range(dnn):
    x, indices = np.arange(12.0).reshape(3, 4), np.array([[2, -4], [0, 4], [3, 4], [-4, 3]])
    assert_equal(FUNCTIONS["gather_nd"](dnn, x, indices), [8, np.nan, np.nan, np.nan])
