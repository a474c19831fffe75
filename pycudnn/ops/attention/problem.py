"""Scaled dot-product attention, and its gradients.

A problem holds a mask and a bias in rank 4, with size 1 on each axis along which they broadcast.
Training also gives "stats", the logarithm of each query's sum of exponentials, and with dropout
a "key" as in dropout/problem.py. Our own dropout draws a word for each of (B, Hq, Sq, Sk).
"""

import re
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, get_args

from pycudnn.ops.dropout.problem import check_key
from pycudnn.problems.dtypes import INTEGERS, accumulator
from pycudnn.problems.messages import brief
from pycudnn.problems.options import (
    INT_LIMIT,
    expect_broadcast,
    expect_shape,
    flag,
    float_dtype,
    integer,
    is_sequence,
)
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import Shape, Tensor

Diagonal = Literal["top_left", "bottom_right"]
Scale = Literal["default", "positive", "other"]
"""The class of the scale. The number itself is a scalar of the launch."""

LENGTHS = ("q_lengths", "kv_lengths")
ADDENDS = ("bias", "mask")
FORWARD_INPUTS = ("q", "k", "v", "mask", "bias", *LENGTHS)


OWN = "own"
"""The generator of a dropout mask that cuDNN did not draw. Any other is the text of a Cut."""


class Cut(NamedTuple):
    """How cuDNN is given a call: in which kind of plan, and in pieces of what size.

    Its dropout masks depend on all three.
    """

    ragged: bool
    samples: int
    key_heads: int

    def __str__(self) -> str:
        return f"cudnn {'ragged' if self.ragged else 'exact'} {self.samples} {self.key_heads}"


@dataclass(frozen=True)
class Attention:
    """Query i sees the keys from d - before to d + after, where d is i on the top left diagonal.
    On the bottom right one it is i plus the sample's count of keys, less its count of queries.

    Attributes:
        before, after: None where there is no limit, or one that would hide nothing.
        own_mask, cut: in a backward pass with dropout, whether we drew the forward pass's mask,
            or else how cuDNN did.
    """

    before: int | None = None
    after: int | None = None
    bottom_right: bool = False
    positive_scale: bool = True
    dropout: float = 0.0
    own_mask: bool = False
    cut: Cut | None = None


def score_shape(problem: Problem[Attention]) -> Shape:
    return (*problem["q"].shape[:3], problem["k"].shape[2])


def has_lengths(problem: Problem[Any]) -> bool:
    return any(name in problem.tensors for name in LENGTHS)


def is_backward(problem: Problem[Attention]) -> bool:
    return "dy" in problem.inputs


def _expect_heads(q: Tensor, k: Tensor, v: Tensor) -> None:
    summary = f"(q is {q.shape}, k is {k.shape}, v is {v.shape})"
    if not q.rank == k.rank == v.rank == 4:
        raise ValueError(f"q, k and v must each be (batch, heads, length, head size) {summary}")
    if not q.shape[0] == k.shape[0] == v.shape[0]:
        raise ValueError(f"q, k and v must have the same batch {summary}")
    if k.shape[1:3] != v.shape[1:3]:
        raise ValueError(f"k and v must have the same heads and length {summary}")
    if q.shape[3] != k.shape[3] or not q.shape[3]:
        raise ValueError(f"q and k must have the same head size, of at least 1 {summary}")
    if q.shape[1] % k.shape[1] if k.shape[1] else q.shape[1]:
        hint = ".\nIf they are (B, S, H, D), pass .transpose(0, 2, 1, 3); that copies nothing"
        fits = k.shape[2] and not q.shape[2] % k.shape[2]
        raise ValueError(f"the heads of k must divide those of q {summary}{hint * bool(fits)}")


def _band(causal: object, window: Any, queries: int, keys: int, lengths: bool) -> Attention:
    if causal is True and queries != keys:
        raise ValueError(
            f"causal is True, which is ambiguous for {queries} queries and {keys} keys. "
            "Say 'top_left' for PyTorch's meaning, or 'bottom_right' for FlashAttention's"
        )
    if not (isinstance(causal, bool | str) and causal in (False, True, *get_args(Diagonal))):
        kind = ValueError if isinstance(causal, str) else TypeError
        raise kind(f"causal is {brief(causal)}, but must be a bool, 'top_left' or 'bottom_right'")
    if window is not None and not (is_sequence(window) and len(window) == 2):
        raise TypeError(f"window is {brief(window)}, but must be (before, after)")
    before, after = (None if n is None else integer("window", n, 0) for n in window or (None, None))
    after = 0 if causal else after
    bottom_right = causal == "bottom_right" and (lengths or queries != keys)
    most_before, most_after = (keys, queries) if bottom_right else (queries, keys)
    before = None if before is None or before >= most_before - 1 else before
    after = None if after is None or after >= most_after - 1 else after
    return Attention(before, after, bottom_right and (before, after) != (None, None))


def _lifted(name: str, tensor: Tensor, scores: Shape) -> Tensor:
    expect_broadcast(name, tensor, scores)
    spread = tensor.broadcast(scores)
    sizes = (size if step or not size else 1 for size, step in zip(scores, spread.strides))
    return replace(spread, shape=tuple(sizes))


def check_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    bias: Tensor | None,
    q_lengths: Tensor | None,
    kv_lengths: Tensor | None,
    causal: object,
    window: object,
    scale: Scale,
) -> Problem[Attention]:
    dtype = float_dtype(q=q, k=k, v=v)
    _expect_heads(q, k, v)
    batch, _, queries, keys = scores = (*q.shape[:3], k.shape[2])
    if max(scores) >= INT_LIMIT // 4:
        raise ValueError(f"the scores are {scores}, and the limit on each axis is 2**29 - 1")
    if mask and mask.dtype != "bool":
        raise TypeError(f"mask is {mask.dtype}, but must be bool. Numbers to add go in bias")
    if bias and bias.dtype == "bool":
        raise TypeError(f"bias is bool, but must be {dtype}. Which keys to attend goes in mask")
    float_dtype(q=q, bias=bias)
    for name, lengths in zip(LENGTHS, (q_lengths, kv_lengths)):
        if lengths:
            if lengths.dtype not in INTEGERS:
                raise TypeError(f"{name} is {lengths.dtype}, but must be integers")
            expect_shape(name, lengths, (batch,), "one for each sample")
    mask, bias = (t and _lifted(n, t, scores) for n, t in (("mask", mask), ("bias", bias)))
    band = _band(causal, window, queries, keys, bool(q_lengths or kv_lengths))
    return Problem(
        dict(zip(FORWARD_INPUTS, (q, k, v, mask, bias, q_lengths, kv_lengths))),
        {"out": Tensor.dense((*q.shape[:3], v.shape[3]), dtype, q.order)},
        replace(band, positive_scale=scale != "other"),
        constants={"scale": q.shape[3] ** -0.5} if scale == "default" else {},
        lengths=dict(zip(LENGTHS, (queries, keys))),
    )


def _stats(q: Tensor) -> Tensor:
    return Tensor.dense(q.shape[:3], accumulator(q.dtype))


def check_training(*arguments: Any) -> Problem[Attention]:
    """Takes what `check_attention` does, with the state after the operands, and then the rate."""
    *operands, state, causal, window, scale, dropout = arguments
    problem = check_attention(*operands, causal, window, scale)  # type: ignore[call-arg]
    if dropout and not state:
        raise TypeError(f"dropout is {dropout}, which needs a state; see dropout_state")
    key = state and check_key(state).output
    return replace(
        problem,
        outputs={**problem.outputs, "stats": _stats(problem["q"]), "key": key},
        updated={"state": state},
        params=replace(problem.params, dropout=dropout),
    )


def _cut(generator: object) -> Cut:
    pattern = r"cudnn (exact|ragged) ([1-9]\d{0,9}) ([1-9]\d{0,9})"
    if not (found := isinstance(generator, str) and re.fullmatch(pattern, generator)):
        raise ValueError(f"saved.generator is {brief(generator)}, which no forward pass gives")
    return Cut(found[1] == "ragged", int(found[2]), int(found[3]))


def check_backward(dy: Tensor, *arguments: Any) -> Problem[Attention]:
    """Takes the forward pass's inputs and outputs, its options, the generator, and `bias`."""
    *operands, y, stats, key, causal, window, scale, dropout, generator, wanted = arguments
    forward = check_attention(*operands, causal, window, scale)  # type: ignore[call-arg]
    q, k, v, _, bias, *_ = operands
    float_dtype(q=q, dy=dy, y=y)
    expect_shape("dy", dy, forward.output.shape, "like y")
    for name, given, made in (("y", y, forward.output), ("stats", stats, _stats(q))):
        if (given.shape, given.dtype) != (made.shape, made.dtype):
            raise ValueError(f"saved.{name} is {given}, but the forward pass gives {made}")
    if dropout and not (key and (key.shape, key.dtype) == ((2,), "uint64")):
        raise ValueError(f"saved.key is {key}, but the forward pass gives uint64 (2,)")
    if flag("bias", wanted) and not bias:
        raise ValueError("bias is True, but the forward pass had no bias")
    cut = _cut(generator) if dropout and generator != OWN else None
    dbias = Tensor.dense((1,) * (4 - bias.rank) + bias.shape, q.dtype) if wanted else None
    return replace(
        forward,
        inputs={"dy": dy, **forward.inputs, "y": y, "stats": stats, "key": key},
        outputs={"dq": q.packed(), "dk": k.packed(), "dv": v.packed(), "dbias": dbias},
        params=replace(
            forward.params, dropout=dropout, own_mask=bool(dropout) and not cut, cut=cut
        ),
        result_shapes=(q.shape, k.shape, v.shape, bias.shape if wanted else ()),
    )


def backward_of(problem: Problem[Attention]) -> Problem[Attention]:
    """The backward pass of a training pass, from a dy that lies like y."""
    saved = {"y": problem.output, "stats": problem["stats"], "key": problem.outputs["key"]}
    outputs = {f"d{name}": problem[name].packed() for name in "qkv"}
    inputs = {"dy": problem.output, **problem.inputs, **saved}
    return replace(problem, inputs=inputs, outputs={**outputs, "dbias": None}, updated={})


def layer(problem: Problem[Attention]) -> object:
    """What a model's layer keeps while its batch and lengths change."""
    return problem.params, *(problem[name].shape[1::2] for name in "qkv")


def foreign_mask(problem: Problem[Attention]) -> str | None:
    """Why no engine but cuDNN's may run this backward pass, if that is so."""
    if not problem.params.cut:
        return None
    return "cuDNN drew the forward pass's dropout mask, and it alone can draw that again"


@dataclass(frozen=True)
class Block:
    """Some of the scores, as (samples, key heads, queries, query heads of each, keys).

    Its scalars say where it starts in the whole: "row" is its first query, "column" its first key,
    and "first" the number of its first score in C order.

    Attributes:
        whole: (B, Hq, Sq, Sk).
    """

    attention: Attention
    whole: Shape

    def positions(self, shape: Shape) -> Tensor:
        """Each element's offset is its number in the whole, less "first"."""
        _, heads, queries, keys = self.whole
        head = queries * keys
        return Tensor(shape, (heads * head, shape[3] * head, keys, head, 1), "int64")


def check_weights(
    x: Tensor,
    mask: Tensor | None,
    bias: Tensor | None,
    q_lengths: Tensor | None,
    kv_lengths: Tensor | None,
    block: Block,
    dtype: str,
    stats: bool,
) -> Problem[Block]:
    """The softmax of a block of products, scaled, biased and masked."""
    inputs = dict(zip(("x", *FORWARD_INPUTS[3:]), (x, mask, bias, q_lengths, kv_lengths)))
    rows = Tensor.dense((*x.shape[:4], 1), x.dtype) if stats else None
    return Problem(inputs, {"out": x.packed(dtype), "stats": rows}, block)


def check_weights_backward(p: Tensor, dp: Tensor, dtype: str) -> Problem[None]:
    return Problem({"p": p, "dp": dp}, {"out": p.packed(dtype)}, None)


def check_drop(x: Tensor, key: Tensor, block: Block, dtype: str) -> Problem[Block]:
    return Problem({"x": x, "key": key}, {"out": x.packed(dtype)}, block)
