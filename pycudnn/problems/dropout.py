"""Dropout.

The state is a seed and the number of masks drawn so far. Element i of a mask, counted in C order,
is a function of those and of i alone, so no layout, engine or device changes it:

    key = mix(mix(seed) + GAMMA * (draws + 1))
    kept = mix(key + GAMMA * (i + 1)) >> 32 >= rate * 2**32

`mix` is the output function of SplitMix64. The scalars are the rate and the factor of what is kept.
"""

from pycudnn.problems.options import expect_shape, float_dtype
from pycudnn.problems.plan import Problem
from pycudnn.problems.tensor import Tensor

GAMMA = 0x9E3779B97F4A7C15
MULTIPLIERS = (0xBF58476D1CE4E5B9, 0x94D049BB133111EB)


def check_forward(x: Tensor, state: Tensor) -> Problem[None]:
    float_dtype(x=x)
    if state.dtype not in ("uint64", "int64"):
        raise TypeError(f"state is {state.dtype}, but must be uint64 or int64; see dropout_state")
    expect_shape("state", state, (2,), "a seed and a count of draws")
    return Problem((x,), (x.packed(), x.packed("bool")), None, updated=(state,))


def check_backward(dy: Tensor, mask: Tensor) -> Problem[None]:
    float_dtype(dy=dy)
    if mask.dtype != "bool":
        raise TypeError(f"mask is {mask.dtype}, but must be bool")
    expect_shape("mask", mask, dy.shape, "like dy")
    return Problem((dy, mask), (dy.packed(),), None)
