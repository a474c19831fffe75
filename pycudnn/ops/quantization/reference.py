"""Quantization. The quotient is rounded to float32 first, unless x is float64."""

import numpy as np

from pycudnn.engines.reference.arrays import Array, engine
from pycudnn.ops.quantization.problem import Quantization
from pycudnn.ops.quantization.scales import FLOAT32_MAX, FLOAT32_MIN
from pycudnn.problems.dtypes import QUANTIZED, accumulator
from pycudnn.problems.problem import Problem


@engine
def plan(
    problem: Problem[Quantization], x: Array, given: Array | None, factor: float
) -> tuple[Array, Array]:
    dtype = problem["q"].dtype
    most = QUANTIZED[dtype]
    if problem.params.measures:
        peak = abs(x[np.isfinite(x)]).max(initial=0)
        factor = np.clip(peak / most, FLOAT32_MIN, FLOAT32_MAX) if peak else 1.0
    scale = np.asarray(factor if given is None else given, np.float32)
    quotient = np.asarray(x / scale).astype(accumulator(problem["x"].dtype))
    if dtype == "int8":
        return np.clip(np.rint(np.nan_to_num(quotient)), -128, 127), scale
    return np.clip(quotient, -most, most), scale
