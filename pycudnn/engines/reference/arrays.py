"""Turns a function of NumPy arrays into a plan."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pycudnn.device.host import array_at
from pycudnn.engines import Engine, Target
from pycudnn.engines.reference.formulas import ACTIVATIONS
from pycudnn.problems.dtypes import FLOATS
from pycudnn.problems.plan import Plan, Problem

Array = NDArray[Any]


def _wide(array: Array) -> Array:
    return array.astype(np.float64) if array.dtype.name in FLOATS else array


def engine(compute: Callable[..., Any]) -> Engine:
    """`compute(problem, *inputs, *updated, *scalars)` gets its floats as float64.

    It returns the outputs and then the new values of the updated operands.
    """

    def plan(problem: Problem[Any], target: Target) -> Plan:
        outputs = problem.output_slots
        addends = range(len(problem.inputs), outputs.start)
        updated = range(outputs.stop, len(problem.tensors))

        def launch(pointers: list[int], scalars: Sequence[float]) -> None:
            alpha, beta, *own = scalars
            arrays: list[Any] = [t and array_at(p, t) for p, t in zip(pointers, problem.tensors)]
            read = [arrays[slot] for slot in (*range(addends.start), *updated)]
            with np.errstate(all="ignore"):
                results = compute(problem, *(a if a is None else _wide(a) for a in read), *own)
                values: Any = [results] if isinstance(results, np.ndarray | np.generic) else results
                for slot, value in zip((*outputs, *updated), values):
                    if arrays[slot] is None:
                        continue
                    if slot in outputs:
                        if problem.scaling == "general":
                            value = alpha * value
                        for addend in addends:
                            if arrays[addend] is not None:
                                value = value + _wide(arrays[addend])
                        if problem.scaling != "none" and beta:
                            value = value + beta * _wide(arrays[slot])
                        if problem.activation:
                            value = ACTIVATIONS[problem.activation[0]][0](value, own[0])
                    arrays[slot][...] = np.asarray(value).astype(arrays[slot].dtype)

        return Plan(launch, "numpy")

    return plan
