"""Conversion to and from the 8-bit types."""

from pycudnn.engines.kernel.copy import formula
from pycudnn.ops.arrays import Array, Data, Out, Outs, Side, Slot
from pycudnn.ops.base import Operations, several
from pycudnn.ops.quantization import kernel, problem, reference
from pycudnn.ops.quantization.scales import FLOAT32_MIN, in_float32, split_scale
from pycudnn.problems.dtype_like import DTypeLike
from pycudnn.problems.dtypes import dtype_option
from pycudnn.runner.adapters import COPY_ENGINES
from pycudnn.runner.operation import Operation

_SCALE = frozenset({"scale"})
QUANTIZE = Operation(
    "quantize",
    ("x", "scale"),
    problem.check_quantize,
    {"kernel": kernel.plan, "reference": reference.plan},
    outputs=("out[0]", "out[1]"),
    scalars=("factor",),
    optional=_SCALE,
    own_dtype=_SCALE | {"out[0]", "out[1]"},
    groups={("scale",): in_float32},
    takes_float8=True,
)
DEQUANTIZE = Operation(
    "dequantize",
    ("q", "scale"),
    problem.check_dequantize,
    COPY_ENGINES,
    scalars=("factor",),
    optional=_SCALE,
    groups={("scale",): in_float32, ("q",): lambda _: "int8"},
    formula=formula,
    takes_float8=True,
)


class QuantizationOperations(Operations):
    def quantize(
        self,
        x: Data[Side],
        dtype: DTypeLike,
        *,
        scale: Array | None = None,
        out: tuple[Slot[Outs], Slot[Outs]] | None = None,
    ) -> tuple[Outs, Outs]:
        """Gives `q = saturate(round(x / scale))`, with ties to even, and the scale as an array.

        Infinities saturate. NaN stays NaN in an 8-bit float, and becomes 0 in int8.

        Args:
            dtype: "int8", "float8_e4m3fn" or "float8_e5m2".
            scale: a positive number, or a float32 array that broadcasts to x. By default it is
                the largest finite magnitude in x over the dtype's largest value, or 1 for zeros.

        >>> dnn.quantize([-254.0, 3.0, 5.0], "int8")
        (array([-127,    2,    2], dtype=int8), array(2., dtype=float32))
        """
        array, factor = None, 1.0
        if scale is not None:
            array, factor = split_scale("quantize", "scale", scale, FLOAT32_MIN)
        operands = x, array, *several("quantize", out, 2)
        options = dtype_option(dtype), scale is None
        q, used = self._run(QUANTIZE, operands, options, 1.0, 0.0, (factor,))
        return q, used

    def dequantize(
        self,
        q: Data[Side],
        scale: Array,
        dtype: DTypeLike = "float32",
        *,
        out: Out | None = None,
        alpha: float = 1.0,
        beta: float = 0.0,
    ) -> Out:
        """Gives `q * scale` in a float dtype.

        Args:
            q: of int8 or an 8-bit float.
            scale: a number, or a float32 array that broadcasts to q.

        >>> dnn.dequantize(np.int8([-127, 2]), 0.5)
        array([-63.5,   1. ], dtype=float32)
        """
        array, factor = split_scale("dequantize", "scale", scale)
        options = (dtype_option(dtype),)
        return self._run(DEQUANTIZE, (q, array, out), options, alpha, beta, (factor,))
