"""Where a handle has what other libraries offer as a function of its own, such as relu."""

import re
from typing import get_args

from pycudnn.ops.activation.problem import MODES
from pycudnn.ops.pointwise.problem import SIGNATURES
from pycudnn.ops.reduction.problem import ReduceOp

_ELSEWHERE = {
    "conv[123]d|correlate(2d)?": "dnn.conv(x, w)",
    "convolve(2d)?|fftconvolve": "dnn.conv(x, w, mode='convolution', padding='full')",
    "conv_transpose[123]d": "dnn.conv_transpose(x, w)",
    "max_pool1d": "dnn.pool(x, (2,))",
    "max_pool([23]d)?": "dnn.pool(x, 2)",
    "avg_pool1d": "dnn.pool(x, (2,), mode='avg')",
    "avg_pool([23]d)?": "dnn.pool(x, 2, mode='avg')",
    "linear": "dnn.matmul(x, w.T, bias)",
    "log_softmax": "dnn.softmax(x, log=True)",
    "batch_norm": "dnn.batch_norm_training or dnn.batch_norm_inference",
    "scaled_dot_product_attention": "dnn.attention(q, k, v)",
    "embedding": "dnn.gather(w, indices, 0)",
    "interpolate|zoom": "dnn.resize",
    "cat": "dnn.concatenate",
    "lstm|gru": "dnn.rnn, with an RnnDescriptor",
}


def call_for(name: str) -> str:
    """The call that does what this name does elsewhere, or else ""."""
    if name in MODES:
        return f"dnn.activation(x, {name!r})"
    if name in get_args(ReduceOp):
        return f"dnn.reduce(x, {name!r})"
    if name in SIGNATURES:
        return f"dnn.pointwise({name!r}, ...)"
    if re.match("cudnn[A-Z]", name):
        return "pycudnn.raw, which has cuDNN's C API"
    return next((call for names, call in _ELSEWHERE.items() if re.fullmatch(names, name)), "")
