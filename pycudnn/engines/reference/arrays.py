"""Turns a function of NumPy arrays into a plan."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pycudnn.device.base import Launch
from pycudnn.device.host import array_at
from pycudnn.engines import Engine, Plan, Target
from pycudnn.engines.plan import Binding
from pycudnn.engines.reference.formulas import ACTIVATIONS
from pycudnn.problems.dtypes import COMPLEX, FLOAT8S, FLOATS, ML_DTYPES, numpy_dtype
from pycudnn.problems.numbers import halves
from pycudnn.problems.problem import Problem

Array = NDArray[Any]


def _wide(value: Any) -> Any:
    dtype = value.dtype.name if isinstance(value, np.ndarray) else None
    if dtype in COMPLEX:
        return value.astype(np.complex128)
    return value.astype(np.float64) if dtype in (*FLOATS, *FLOAT8S) else value


def _rounded(value: Array, dtype: np.dtype[Any]) -> Array:
    """Some versions of ml_dtypes round a float64 to float32 on the way, which can make a tie.
    So it is cut to a float32 whose last bit says whether anything was lost.
    """
    if dtype.name in ML_DTYPES and value.dtype == np.float64:
        single = value.astype(np.float32)
        cut = single.view(np.uint32) - (abs(single) > abs(value))
        value = np.asarray(cut | (single != value), np.uint32).view(np.float32)
    return value.astype(dtype)


def summable(factor: Array, result: str) -> Array:
    """A factor of a product with this dtype. NumPy would sum products of int8 in int8."""
    if factor.dtype != np.int8:
        return factor
    return factor.astype(np.int64 if result == "int32" else np.float64)


def total(terms: Array, axes: tuple[int, ...]) -> Array:
    """A sum that keeps its axes. Along all but the fastest, NumPy adds in turn, and so drifts."""
    longer = np.longdouble if terms.dtype == np.float64 else None
    return np.asarray(terms.sum(axes, longer, keepdims=True), terms.dtype)


def engine(compute: Callable[..., Any]) -> Engine:
    """`compute(problem, ...)` gets the operands and scalars that its parameters name, with floats
    as float64 and complex numbers as complex128, and in `**` all that it reads. It returns the
    outputs, and then the new values of the updated operands.
    """
    _, *parameters = inspect.signature(compute).parameters.values()
    takes_all = any(each.kind == each.VAR_KEYWORD for each in parameters)

    def plan(problem: Problem[Any], target: Target) -> Plan:
        def run(given: dict[str, Any]) -> None:
            names = given.keys() - problem.outputs if takes_all else [p.name for p in parameters]
            results = compute(problem, **{name: _wide(given[name]) for name in names})
            values: Any = [results] if isinstance(results, np.ndarray | np.generic) else results
            for name, value in zip((*problem.outputs, *problem.updated), values):
                if (array := given[name]) is not None:
                    value = (
                        _finished(problem, given, array, value)
                        if name in problem.outputs
                        else value
                    )
                    array[...] = _rounded(np.asarray(value), array.dtype)

        def bind(bound: Binding) -> Launch:
            def launch(pointers: list[int], scalars: tuple[float, ...]) -> None:
                given = {}
                for name, argument in bound.items():
                    with suppress(IndexError):  # A call may end its scalars early.
                        given[name] = argument.read(pointers, scalars)
                for name, tensor in problem.operands.items():
                    given[name] = tensor and array_at(given[name], tensor)
                with np.errstate(all="ignore"):
                    run(given)

            return launch

        return Plan(bind, "numpy")

    return plan


def _finished(problem: Problem[Any], given: dict[str, Any], old: Array, value: Any) -> Any:
    """A result with the problem's scaling and epilogue."""
    if problem.scales:
        value = given["factor"] * value
    for name, scale in problem.scales.items():
        value = value * _wide(given[name]) if scale else value
    if problem.scaling == "general":
        value = given["alpha"] * value
    for name, addend in problem.addends.items():
        value = value + _wide(given[name]) if addend else value
    if problem.scaling != "none" and given["beta"]:
        value = value + given["beta"] * _wide(old)
    return (
        ACTIVATIONS[problem.activation[0]][0](value, given["coef"]) if problem.activation else value
    )


def element(dtype: str, scalars: Mapping[str, Any], name: str, is_complex: bool = False) -> Array:
    """A number from its halves, rounded to the dtype. A complex dtype may get a real number."""
    high, low = (scalars[half] for half in halves(name))
    if dtype in COMPLEX:
        number = complex(low, high) if is_complex else high * 2**32 + low
        return np.array(number, dtype).astype(np.complex128)
    if dtype in FLOATS:
        return np.array(high * 2**32 + low).astype(numpy_dtype(dtype)).astype(np.float64)
    return np.array(int(high) * 2**32 + int(low), dtype)
