"""What draws random numbers: dropout, drop-block and normal numbers.

The state is a seed and the number of draws so far. Word i of a draw, counted in C order, is a
function of those and of i alone, so no layout, engine or device changes it:

    key = mix(mix(seed) + GAMMA * (draws + 1))
    word = mix(key + GAMMA * (i + 1))

GAMMA is the increment of SplitMix64, and `mix` its output function. With `high` and `low` as the
halves of a word:

- Dropout keeps element i if `high >= rate * 2**32`. Its scalars are the rate and the factor of
  what is kept.
- Drop-block has a word for each place where a block fits, and drops that block if
  `high < chance * 2**32`. Its scalar is the rate.
- A normal number is `sqrt(-2 * log((high + 0.5) / 2**32)) * cos(2 * pi * low / 2**32)`. The scalars
  are the mean and the standard deviation.
"""

from dataclasses import dataclass
from math import prod

from pycudnn.problems.copy import new_tensor
from pycudnn.problems.dtypes import FLOATS
from pycudnn.problems.options import expect_shape, float_dtype, integers
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import Shape, Tensor


@dataclass(frozen=True)
class Blocks:
    """
    Attributes:
        block: its size on every axis of x.
        corners: how many places it has on each.
        chance: of each block, for a rate of 1. It would drop that share if blocks never met.
    """

    block: Shape
    corners: Shape
    chance: float


def _expect_state(state: Tensor) -> None:
    if state.dtype not in ("uint64", "int64"):
        raise TypeError(f"state is {state.dtype}, but must be uint64 or int64; see dropout_state")
    expect_shape("state", state, (2,), "a seed and a count of draws")


def check_forward(x: Tensor, state: Tensor) -> Problem[None]:
    float_dtype(x=x)
    _expect_state(state)
    return Problem(
        {"x": x}, {"out": x.packed(), "mask": x.packed("bool")}, None, updated={"state": state}
    )


def check_key(state: Tensor) -> Problem[None]:
    """For a draw that is made again later: its key and a zero, which cuDNN's own generator takes
    as a seed and an offset.
    """
    _expect_state(state)
    return Problem({}, {"key": Tensor.dense((2,), "uint64")}, None, updated={"state": state})


def check_backward(dy: Tensor, mask: Tensor) -> Problem[None]:
    float_dtype(dy=dy)
    if mask.dtype != "bool":
        raise TypeError(f"mask is {mask.dtype}, but must be bool")
    expect_shape("mask", mask, dy.shape, "like dy")
    return Problem({"dy": dy, "mask": mask}, {"out": dy.packed()}, None)


def check_drop_block(x: Tensor, state: Tensor, block: object) -> Problem[Blocks]:
    outputs = check_forward(x, state).outputs
    sizes = integers("block", block, 1)
    if isinstance(sizes, int):
        if x.rank not in (1, 4, 5):
            raise ValueError(
                f"block is {block}, which is ambiguous for an x of {x.shape}. "
                "Give a tuple, with an entry for each of the trailing axes that a block covers"
            )
        sizes = (sizes,) * max(x.rank - 2, 1)
    lead = x.rank - len(sizes)
    if not 1 <= len(sizes) <= min(x.rank, 3) or any(b > n for b, n in zip(sizes, x.shape[lead:])):
        raise ValueError(f"block is {block}, but must fit in one to three last axes of {x.shape}")
    sizes = (1,) * lead + sizes
    corners = tuple(n - b + 1 for n, b in zip(x.shape, sizes))
    chance = prod(x.shape[lead:]) / (prod(sizes) * prod(corners[lead:]))
    return Problem({"x": x}, outputs, Blocks(sizes, corners, chance), updated={"state": state})


def check_normal(state: Tensor, shape: object, dtype: object, layout: object) -> Problem[None]:
    _expect_state(state)
    result = new_tensor(shape, dtype, layout)
    if result.dtype not in FLOATS:
        raise TypeError(f"dtype is {result.dtype}, but must be one of {', '.join(FLOATS)}")
    return Problem({}, {"out": result}, None, updated={"state": state})
