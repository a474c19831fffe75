"""The part of onnx_mapping.py for casts and the 8-bit types."""

import numpy as np
from eight_bits import FLOAT8S


def cast(dnn, x, dtype, saturate=1):
    """ONNX's cast to FP8 saturates unless it is told not to."""
    if saturate and dtype in FLOAT8S:
        return dnn.quantize(x, dtype, scale=1)[0]
    return dnn.copy(x, dtype=dtype)


def centred(dnn, q, zero, dtype):
    """An array less its zero point, in a dtype that holds the difference."""
    return dnn.pointwise("subtract", *(dnn.copy(each, dtype=dtype) for each in (q, zero)))


def spread(dnn, parameter, x, axis, block_size):
    """A scale or a zero point, so that it broadcasts to x."""
    if block_size:
        return dnn.gather(parameter, np.arange(x.shape[axis]) // block_size, axis)
    shape = [parameter.size if each == axis % x.ndim else 1 for each in range(x.ndim)]
    return parameter.reshape(shape)


def quantize_linear(dnn, x, scale, zero=None, *, axis=1, block_size=0, output_dtype=2):
    """`quantize` has no zero points and no other integers, so those cases are pointwise calls."""
    from onnx.helper import tensor_dtype_to_np_dtype

    dtype = tensor_dtype_to_np_dtype(output_dtype) if zero is None else zero.dtype
    scale = spread(dnn, scale, x, axis, block_size)
    if dtype in FLOAT8S:  # Its zero point must be 0.
        return dnn.quantize(x, dtype, scale=scale)[0]
    steps = dnn.pointwise("round", dnn.pointwise("divide", x, scale))
    if zero is not None:
        zero = dnn.copy(spread(dnn, zero, x, axis, block_size), dtype=x.dtype)
        steps = dnn.pointwise("add", steps, zero)
    return dnn.copy(steps, dtype=dtype)


def dequantize_linear(dnn, q, scale, zero=None, *, axis=1, block_size=0):
    result, scale = scale.dtype, dnn.copy(spread(dnn, scale, q, axis, block_size), dtype="float32")
    if q.dtype in FLOAT8S:
        return dnn.dequantize(q, scale, result)
    steps = centred(dnn, q, spread(dnn, zero, q, axis, block_size), result)
    return dnn.pointwise("multiply", steps, scale)


def matmul_integer(dnn, a, b, a_zero, b_zero):
    """A uint8 less 128 is an int8, and what the zero points then add is three more products."""

    def signed(q):
        return dnn.copy(centred(dnn, q, 128 * (q.dtype == np.uint8), "int16"), dtype="int8")

    a_zero, b_zero = (np.broadcast_to(signed(z), q.shape) for z, q in ((a_zero, a), (b_zero, b)))
    a, b = signed(a), signed(b)
    added = dnn.matmul(a, b, residual=dnn.matmul(a_zero, b_zero))
    return dnn.pointwise("subtract", added, dnn.matmul(a, b_zero, residual=dnn.matmul(a_zero, b)))


PRECISION = {
    "DequantizeLinear": dequantize_linear,
    "MatMulInteger": matmul_integer,
    "QuantizeLinear": quantize_linear,
}
