"""What the tests share: data, views, error bounds and child processes."""

import os
import subprocess
import sys
import textwrap
import warnings
from functools import cache
from pathlib import Path

import ml_dtypes
import numpy as np

from pycudnn import Cudnn, DeviceBuffer

ROOT = Path(__file__).parents[2]
BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
FLOATS = [np.dtype(np.float16), BFLOAT16, np.dtype(np.float32), np.dtype(np.float64)]
VIEWS = ["first", "last", "fortran", "sliced", "flipped", "offset"]
REFERENCE = Cudnn("cpu")


def normal(shape, dtype=np.float32, seed=0):
    return np.asarray(np.random.default_rng([seed, *shape]).standard_normal(shape)).astype(dtype)


def complex_normal(shape, dtype=np.complex64, seed=0):
    return np.asarray(normal(shape, "f8", seed) + 1j * normal(shape, "f8", seed + 100)).astype(
        dtype
    )


def small_integers(shape, dtype=np.float32, seed=0, most=2):
    """Values whose sums of products are exact."""
    return np.asarray(
        np.random.default_rng([seed, *shape]).integers(-most, most + 1, shape)
    ).astype(dtype)


def wide(array):
    return np.asarray(host(array)).astype(np.float64)


def host(array):
    return array.to_host() if isinstance(array, DeviceBuffer) else array


def put(dnn, side, array):
    return dnn.to_device(array) if side == "device" else np.array(array)


def viewed(array, view, dnn=None):
    """The same values under other strides, in a larger allocation whose rest is poisoned.

    With a handle it is a DeviceBuffer.
    """
    rank, shape = array.ndim, array.shape
    order = {"last": (0, *range(2, rank), 1), "fortran": tuple(reversed(range(rank)))}.get(view)
    order = order if order and rank > 1 else tuple(range(rank))
    stored = tuple(shape[axis] for axis in order)
    if view == "sliced" and rank:
        stored = (*stored[:-1], 2 * stored[-1] + 1)
    skipped = int(view == "offset")

    def look(flat):
        result = flat[skipped:].reshape(stored).transpose(tuple(np.argsort(order).tolist()))
        index = {"sliced": slice(1, None, 2), "flipped": slice(None, None, -1)}.get(view)
        return result[..., index] if index and rank else result

    poison = 1 if array.dtype.kind in "iub" else np.nan
    flat = np.full(int(np.prod(stored)) + skipped, poison, array.dtype)
    if array.dtype.kind == "c":
        flat.imag = poison
    look(flat)[...] = array
    return look(dnn.to_device(flat) if dnn else flat)


def assert_within(result, expected, magnitude=None, ulps=None):
    """Bounds each element's error by the type's precision times the size of its terms."""
    result = host(result)
    assert result.shape == expected.shape
    limits = ml_dtypes.finfo(result.dtype)
    ulps = ulps or (1 if result.dtype.itemsize == 2 else 8)
    with np.errstate(all="ignore"):
        rounded = wide(expected.astype(result.dtype))
        magnitude = abs(expected) if magnitude is None else magnitude
        bound = ulps * (float(limits.eps) * magnitude + float(limits.smallest_subnormal))
        close = np.isfinite(expected) & (abs(wide(result) - expected) <= bound)
        same = (wide(result) == rounded) | (np.isnan(wide(result)) & np.isnan(expected))
    wrong = np.argwhere(~(close | same))
    assert not len(wrong), (
        f"{len(wrong)} of {result.size} elements are wrong; the first, at {wrong[0]}, is "
        f"{result[tuple(wrong[0])]} and not {expected[tuple(wrong[0])]}"
    )


def assert_close(result, expected, dtype):
    """Bounds each element's error by a share of the largest one. Both may be complex."""
    result = host(result)
    assert (result.dtype, result.shape) == (dtype, np.shape(expected))
    share = {16: 2e-3, 32: 2e-5, 64: 1e-13}[np.finfo(dtype).bits]
    np.testing.assert_allclose(result, expected, 0, share * np.abs(expected).max(), equal_nan=False)


def assert_equal(result, expected):
    result, expected = host(result), np.asarray(host(expected))
    if expected.ndim:
        assert result.shape == expected.shape
    np.testing.assert_array_equal(
        *(wide(a) if a.dtype == BFLOAT16 else a for a in (result, expected))
    )


def finite_difference(function, array, weights, step=1e-6):
    """The gradient of sum(weights * function(array)), in float64."""
    gradient = np.zeros(array.shape)
    for index in np.ndindex(array.shape):
        nudge = np.zeros(array.shape)
        nudge[index] = step
        change = function(array + nudge) - function(array - nudge)
        gradient[index] = np.sum(weights * change) / (2 * step)
    return gradient


def run_python(code, *arguments, **environment):
    """Runs code, or a script, in a new process that imports this checkout."""
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    program = [str(code)] if isinstance(code, Path) else ["-c", textwrap.dedent(code)]
    return subprocess.run(
        [sys.executable, *program, *map(str, arguments)],
        env={**os.environ, "PYTHONPATH": path, **environment},
        capture_output=True,
        text=True,
        timeout=240,
    )


def output_of(code, *arguments, **environment):
    finished = run_python(code, *arguments, **environment)
    assert finished.returncode == 0, finished.stderr
    return finished.stdout


@cache
def _all_onnx_cases():
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings(action="ignore"):
        return collect_testcases(None)


def onnx_cases(operator):
    """ONNX's node cases of one operator, each as (name, inputs, attributes, outputs)."""
    from onnx import TensorProto, helper, numpy_helper

    def array(value):
        if isinstance(value, TensorProto):
            return numpy_helper.to_array(value)
        return value if isinstance(value, list) else np.asarray(value)  # A list is a sequence.

    def attribute(proto):
        value = helper.get_attribute_value(proto)
        if isinstance(value, TensorProto):
            return array(value)
        return value.decode() if isinstance(value, bytes) else value

    cases = []
    for case in _all_onnx_cases():
        nodes = case.model.graph.node
        if len(nodes) == 1 and nodes[0].op_type == operator and "expanded" not in case.name:
            attributes = {proto.name: attribute(proto) for proto in nodes[0].attribute}
            given, outputs = case.data_sets[0]
            given = iter(given)
            inputs = [array(next(given)) if name else None for name in nodes[0].input]
            cases.append((case.name, inputs, attributes, [array(o) for o in outputs]))
    assert cases, f"onnx has no cases of {operator}"
    return cases


def onnx_padding(attributes, sizes, reach, strides):
    """ONNX's pads or auto_pad as pycudnn's padding."""
    auto, rank = attributes.get("auto_pad", "NOTSET"), len(sizes)
    if auto == "SAME_UPPER":
        return "same"
    if auto == "SAME_LOWER":
        totals = [max((-(-n // s) - 1) * s + r - n, 0) for n, r, s in zip(sizes, reach, strides)]
        return [(total - total // 2, total // 2) for total in totals]
    pads = attributes.get("pads", [0] * 2 * rank)
    return list(zip(pads[:rank], pads[rank:]))
