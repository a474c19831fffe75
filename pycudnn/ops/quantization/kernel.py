"""Two kernels: one writes the scale, and the next divides by it."""

from pycudnn.engines import Plan, Target
from pycudnn.engines.kernel.elementwise import elementwise_plan
from pycudnn.engines.kernel.reduction import Reducer, reduction_plan
from pycudnn.engines.kernel.source import Operand, named
from pycudnn.engines.steps import in_turn
from pycudnn.ops.quantization.problem import Quantization
from pycudnn.ops.quantization.scales import FLOAT32_MAX, FLOAT32_MIN
from pycudnn.problems.dtypes import QUANTIZED, accumulator
from pycudnn.problems.problem import Problem


def _scale(problem: Problem[Quantization], target: Target, most: str) -> Plan:
    if not problem.params.measures:
        given = named(problem, "given")
        result = "given" if given else "call.factor"
        return elementwise_plan(
            problem, target, "copy_scale", given, result, output="used", scalars=["factor"]
        )
    x, limits = problem["x"], f"value_t({FLOAT32_MIN}), value_t({FLOAT32_MAX})"
    defines = {
        "IDENTITY": "0",
        "TERM": "isfinite(x) ? fabs(x) : 0",
        "COMBINE": "fmax(total, next)",
        "FINISH": f"total == 0 ? 1 : clip(total / {most}, {limits})",
    }
    inputs, used = named(problem, "x"), Operand("out", problem["used"], "used")
    reducer = Reducer(
        "find_scale", accumulator(x.dtype), inputs, range(x.rank), [used], defines=defines
    )
    return reduction_plan(reducer, target)


def plan(problem: Problem[Quantization], target: Target) -> Plan:
    dtype, value = problem["q"].dtype, accumulator(problem["x"].dtype)
    most = f"value_t({QUANTIZED[dtype]})"
    # The cast to int8 saturates and gives 0 for NaN. That to an 8-bit float rounds.
    result = "rint(x / used)" if dtype == "int8" else f"clip(x / used, -{most}, {most})"
    inputs = named(problem, "x", "used")
    dividing = elementwise_plan(problem, target, "quantize", inputs, result, value=value)
    return in_turn([_scale(problem, target, most), dividing], dividing.algorithm)
