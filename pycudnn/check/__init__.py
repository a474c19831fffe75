"""Runs every family of operations on a device, and holds the results against the reference."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pycudnn.buffer import DeviceBuffer
from pycudnn.check.calls import Calls, Inputs
from pycudnn.handle import Cudnn
from pycudnn.runner.prepare import PlanInfo

TOLERANCES = {"float32": 1e-4, "float16": 2**-7, "bfloat16": 2**-4}
"""By dtype, the error that an element may have, as a share of the largest expected one. For the
half types that is eight units in the last place, since a gradient starts from rounded results."""


class Outcome(NamedTuple):
    """What became of one result. `fault` is empty if it is right."""

    call: str
    fault: str = ""


def _results(dnn: Cudnn, calls: Calls, dtype: str) -> Iterator[tuple[PlanInfo, NDArray[Any]]]:
    for made in calls(dnn, Inputs(dnn, dtype)):
        plan = dnn.last_plan
        assert plan
        results: Iterable[DeviceBuffer] = made if isinstance(made, tuple | list) else [made]
        for result in results:
            # NumPy holds bfloat16 only with a package that may not be there.
            narrow = str(result.dtype) == "bfloat16"
            yield plan, (dnn.copy(result, dtype="float32") if narrow else result).to_host()


def _mismatch(result: NDArray[Any], expected: NDArray[Any], tolerance: float) -> str:
    if result.shape != expected.shape:
        return f"its shape is {result.shape}, and not {expected.shape}"
    bound = tolerance * np.abs(expected).max() if expected.dtype.kind in "fc" else 0
    wrong = np.argwhere(~np.isclose(result, expected, rtol=0, atol=bound))
    if not len(wrong):
        return ""
    first = tuple(wrong[0].tolist())
    return (
        f"{len(wrong)} of {result.size} elements are wrong; "
        f"the one at {first} is {result[first]:.6g}, and not {expected[first]:.6g}"
    )


def check_family(dnn: Cudnn, calls: Calls, dtypes: Iterable[str]) -> Iterator[Outcome]:
    """The reference runs the same calls in float64. An error ends only those of its dtype."""
    with Cudnn("cpu") as reference:
        expected = [result for _, result in _results(reference, calls, "float64")]
    for dtype in dtypes:
        try:
            for (plan, result), right in zip(_results(dnn, calls, dtype), expected, strict=True):
                call = f"{plan.operation} in {dtype} on {plan.engine} ({plan.algorithm})"
                yield Outcome(call, _mismatch(result, right, TOLERANCES[dtype]))
        except Exception as error:  # Whatever it is, the report must still be printed.
            yield Outcome(f"a call in {dtype}", f"{type(error).__name__}: {error}")
