"""The checks of quantize and dequantize."""

from dataclasses import dataclass, replace

from pycudnn.ops.quantization.scales import lined_up
from pycudnn.problems.copy import Copy
from pycudnn.problems.dtypes import FLOATS, QUANTIZED
from pycudnn.problems.options import dtype_among, float_dtype
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import Tensor


@dataclass(frozen=True)
class Quantization:
    """The scale goes to the output "used". With `measures`, x decides it. Otherwise it is the array
    "given", or else the scalar "factor".
    """

    measures: bool


def check_quantize(
    x: Tensor, scale: Tensor | None, dtype: str | None, measures: bool
) -> Problem[Quantization]:
    float_dtype(x=x)
    if dtype not in QUANTIZED:
        raise TypeError(f"dtype is {dtype}, but must be one of {', '.join(QUANTIZED)}")
    given = scale and lined_up("scale", scale, x)
    used = given.packed() if given else Tensor.dense((1,) * x.rank, "float32")
    problem = Problem(
        {"x": x, "given": given},
        {"q": x.packed(dtype), "used": used},
        Quantization(measures),
        result_shapes=(x.shape, scale.shape if scale else ()),
    )
    if x.size:
        return problem
    # No engine runs then. The runner's empty value, once scaled, is the scale.
    return replace(problem, inputs={"x": x}, scales={"given": given}, empty_value=1.0)


def check_dequantize(q: Tensor, scale: Tensor | None, dtype: str | None) -> Problem[Copy]:
    dtype_among(list(QUANTIZED), q=q)
    if dtype not in FLOATS:
        raise TypeError(f"dtype is {dtype}, but must be one of {', '.join(FLOATS)}")
    scales = {"scale": scale and lined_up("scale", scale, q)}
    return Problem({"x": q}, {"out": q.packed(dtype)}, Copy(), scales=scales)
