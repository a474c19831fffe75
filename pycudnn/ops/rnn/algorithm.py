"""Which of cuDNN's algorithms runs a recurrent layer, in what dtype, and with what math type."""

from typing import NamedTuple

from pycudnn._ffi import lib, loader
from pycudnn.engines import Target
from pycudnn.ops.rnn.problem import Recurrence, RnnDescriptor
from pycudnn.problems.dtypes import HALVES

_LAUNCH_BOUND_PRODUCTS = 2**22
"""A step of up to so many multiplications takes the time of its launches, in any dtype."""


class Algorithm(NamedTuple):
    """`dtype` is that in which cuDNN is given the arrays."""

    dtype: str
    persistent: bool = False


def algorithms(target: Target, params: Recurrence, dtype: str, training: bool) -> list[Algorithm]:
    """The best comes first, and the last needs the least workspace."""
    if dtype == "bfloat16" and not (target.has_bfloat16 and loader.cudnn().version >= (9, 13)):
        dtype = "float32"
    widened = training and dtype in HALVES and _is_small_tanh(params)
    # The persistent algorithm has no kernels for bfloat16, and gains more than the casts cost.
    quick = "float32" if widened or dtype == "bfloat16" else dtype
    found = [Algorithm(quick, persistent=True)] * _is_persistent_faster(params, quick, training)
    return [*found, *[Algorithm("float32")] * widened, Algorithm(dtype)]


def math_type(target: Target, params: Recurrence, algorithm: Algorithm) -> int:
    dtype = algorithm.dtype
    if algorithm.persistent and _misplaces_biases(params.rnn, dtype, len(params.lengths)):
        return int(lib.CUDNN_DEFAULT_MATH)
    if dtype in HALVES:
        return int(lib.CUDNN_TENSOR_OP_MATH)
    # The default lets float32 products use TF32.
    exact = dtype == "float32" and not target.settings.tf32
    return int(lib.CUDNN_FMA_MATH if exact else lib.CUDNN_DEFAULT_MATH)


def _is_small_tanh(params: Recurrence) -> bool:
    """cuDNN takes the slope of tanh from its rounded result, which in bfloat16 is 1 from an input
    of 3.5. Where all of a layer's few units are near that, the gradient can have the wrong sign.
    """
    rnn = params.rnn
    inputs = max(rnn.input_size, rnn.directions * rnn.hidden_size * (rnn.layers > 1))
    products = len(params.lengths) * rnn.hidden_size * (inputs + rnn.hidden_size)
    return rnn.cell == "tanh" and products <= _LAUNCH_BOUND_PRODUCTS


def _is_persistent_faster(params: Recurrence, dtype: str, training: bool) -> bool:
    """A small layer keeps its weights on the chip for all steps, and so saves their launches."""
    rnn, batch, gates = params.rnn, len(params.lengths), len(params.rnn.gates)
    if dtype not in ("float16", "float32") or len(set(params.lengths)) > 1:
        return False
    if rnn.hidden_size > (128 if training else 192) * (2 if gates == 1 else 1):
        return False
    if _is_in_tiles(rnn, dtype, batch) and not _misplaces_biases(rnn, dtype, batch):
        return True
    # Off tensor cores its time grows with the batch, and four times as fast in the widest layers.
    # The standard algorithm's hardly does. These are the counts at which the two meet on an H200.
    wide = rnn.hidden_size > {1: 256, 3: 160, 4: 128}[gates]
    return batch * gates * rnn.hidden_size**2 <= (12_000_000 if wide else 50_000_000)


def _is_in_tiles(rnn: RnnDescriptor, dtype: str, batch: int) -> bool:
    """Whether the persistent algorithm would use tensor cores."""
    return dtype == "float16" and batch % 8 == 0 and rnn.hidden_size % 8 == 0


def _misplaces_biases(rnn: RnnDescriptor, dtype: str, batch: int) -> bool:
    """The persistent kernel that gated cells have for tensor cores gives most samples the biases
    of other units, where the last of several tiles of 32 units is not full.
    """
    partial_tile = rnn.hidden_size > 32 and rnn.hidden_size % 32 != 0
    return _is_in_tiles(rnn, dtype, batch) and len(rnn.gates) > 1 and partial_tile
