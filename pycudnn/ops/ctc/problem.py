"""Connectionist temporal classification.

A sample whose lengths or labels are out of range has a loss and a gradient of NaN. That is left to
the engines, since values on the device cannot be refused before the call.
"""

from dataclasses import dataclass

from pycudnn.problems.dtypes import INTEGERS, accumulator
from pycudnn.problems.options import expect_shape, flag, float_dtype, integer
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import Tensor


@dataclass(frozen=True)
class Ctc:
    """`width` is the length of a row of the labels."""

    blank: int
    width: int


def check(
    x: Tensor,
    labels: Tensor,
    lengths: Tensor | None,
    label_lengths: Tensor | None,
    blank: object,
    gradient: object,
) -> Problem[Ctc]:
    dtype = float_dtype(x=x)
    if x.rank != 3 or not x.shape[0] or not x.shape[2]:
        raise ValueError(f"x is {x.shape}, but must be (steps >= 1, batch, classes >= 1)")
    _, batch, classes = x.shape
    if labels.rank != 2 or labels.shape[0] != batch:
        raise ValueError(
            f"labels is {labels.shape}, but must have a row for each of {batch} samples"
        )
    integers = {"labels": labels, "lengths": lengths, "label_lengths": label_lengths}
    for name, tensor in integers.items():
        if tensor and tensor.dtype not in INTEGERS:
            raise TypeError(f"{name} is {tensor.dtype}, but must be integers")
        if tensor and name != "labels":
            expect_shape(name, tensor, (batch,), f"since x is {x.shape}")
    params = Ctc(integer("blank", blank, 0, classes), labels.shape[1])
    dx = x.packed() if flag("gradient", gradient) else None
    # Labels with no elements still give a loss, which an empty input would not.
    inputs = {"x": x, **integers, "labels": labels if labels.size else None}
    return Problem(inputs, {"loss": Tensor.dense([batch], accumulator(dtype)), "dx": dx}, params)
