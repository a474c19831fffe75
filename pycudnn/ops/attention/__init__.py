"""Scaled dot-product attention, and its gradients."""

import sys
from dataclasses import replace
from typing import Any, Generic, NamedTuple

import numpy as np

from pycudnn.engines import Engine
from pycudnn.ops.arrays import Array, Data, Held, MaybeNone, Out, Outs, Side, Slot, Writable
from pycudnn.ops.attention import composition, decoding, graph, reference
from pycudnn.ops.attention import problem as checks
from pycudnn.ops.attention.problem import FORWARD_INPUTS, LENGTHS, OWN, Diagonal, Scale
from pycudnn.ops.base import Operations, several
from pycudnn.ops.host_integers import host_integers
from pycudnn.problems.messages import naming
from pycudnn.problems.options import flag, scalar
from pycudnn.runner.operands import LITERALS, literal_array
from pycudnn.runner.operation import Operation
from pycudnn.runner.runner import Runner

Window = tuple[int | None, int | None]

_MAX_FLOAT = sys.float_info.max
_LEAST_FLOAT32 = 2.0**-126


class AttentionSaved(NamedTuple, Generic[Held]):
    """What `attention_backward` needs. The arrays are those of the forward call, not copies.

    Attributes:
        stats, key, generator: what the engine keeps of its softmax and its dropout mask.

    >>> q = k = v = np.ones((1, 2, 3, 8))
    >>> y, saved = dnn.attention_training(q, k, v)
    >>> saved.q is q and saved.y is y
    True
    """

    q: Any
    k: Any
    v: Any
    mask: Any
    bias: Any
    q_lengths: Any
    kv_lengths: Any
    y: Held
    stats: Held
    key: "Held | MaybeNone"
    scale: float | None
    causal: bool | Diagonal
    window: Window | None
    dropout: float
    generator: str


_FORWARD_ENGINES: dict[str, Engine] = {
    "graph": graph.plan,
    "reference": reference.plan_forward,
    "composition": composition.plan_forward,
}
ATTENTION = Operation(
    "attention",
    FORWARD_INPUTS,
    checks.check_attention,
    {**_FORWARD_ENGINES, "kernel": decoding.plan},
    scalars=("scale",),
    optional=frozenset({"mask", "bias", *LENGTHS, "state"}),
    own_dtype=frozenset({"mask", *LENGTHS, "saved.stats", "saved.key", "state"}),
    prefers=decoding.preferred,
    layer=checks.layer,
)
TRAINING = replace(
    ATTENTION,
    name="attention_training",
    check=checks.check_training,
    engines=_FORWARD_ENGINES,
    outputs=("out", "saved.stats", "saved.key"),
    updated=("state",),
)
BACKWARD = Operation(
    "attention_backward",
    ("dy", *(f"saved.{name}" for name in AttentionSaved._fields[:10])),
    checks.check_backward,
    {
        "graph": graph.plan,
        "reference": reference.plan_backward,
        "composition": composition.plan_backward,
    },
    outputs=("out[0]", "out[1]", "out[2]", "out[3]"),
    scalars=("scale",),
    optional=frozenset(f"saved.{name}" for name in ("mask", "bias", *LENGTHS, "key")),
    own_dtype=frozenset(f"saved.{name}" for name in ("mask", *LENGTHS, "stats", "key")),
    layer=checks.layer,
)


def _unlisted(method: str, mask: Any, *lengths: Any) -> list[Any]:
    """The runner would read a list as floats."""
    if type(mask) in LITERALS:
        with naming(f"{method}: mask"):
            mask = literal_array(mask, None, False)
    return [
        mask,
        *(
            host_integers(f"{method}: {name}", each).astype(np.int64)
            if type(each) in (*LITERALS, range)
            else each
            for name, each in zip(LENGTHS, lengths)
        ),
    ]


def _scale(method: str, scale: float | None) -> tuple[Scale, tuple[float, ...]]:
    """Its class, and the call's scalars."""
    if scale is None:
        return "default", ()
    number = scalar(method, "scale", scale, -_MAX_FLOAT)
    return "positive" if number >= _LEAST_FLOAT32 else "other", (number,)


class AttentionOperations(Operations):
    _runner: Runner

    def attention(
        self,
        q: Data[Side],
        k: Array,
        v: Array,
        *,
        scale: float | None = None,
        causal: bool | Diagonal = False,
        window: Window | None = None,
        mask: Array | None = None,
        bias: Array | None = None,
        q_lengths: Array | None = None,
        kv_lengths: Array | None = None,
        out: Out | None = None,
        alpha: float = 1.0,
        beta: float = 0.0,
    ) -> Out:
        """Gives `softmax(scale * q @ k.T + bias) @ v` for each head, over the keys that are seen.

        A query that sees no key gives zeros, and so does one past its length.

        Args:
            q, k, v: (B, Hq, Sq, D), (B, Hk, Sk, D) and (B, Hk, Sk, Dv), where Hk divides Hq.
            scale: by default 1 / sqrt(D).
            causal: "top_left" lets query i see the keys up to i. "bottom_right" lets each sample's
                last query see its last key. True is "top_left", and needs Sq to equal Sk.
            window: (before, after), how many keys a query sees on each side of that diagonal,
                which by default is the top left one. None is no limit.
            mask, bias: they broadcast to (B, Hq, Sq, Sk). The mask is bool, and True attends.
            q_lengths, kv_lengths: integers (B,), which are read at launch. Those on the device are
                clamped to the arrays. What lies past a length must be finite.

        Returns:
            y (B, Hq, Sq, Dv), whose axes lie in the order of q's.

        Raises:
            ValueError: `causal` is True, and Sq is not Sk.
            TypeError: the mask is not bool, or the bias is.

        >>> q = k = np.zeros((1, 1, 3, 8))
        >>> dnn.attention(q, k, np.reshape([1.0, 3.0, 8.0], (1, 1, 3, 1)), causal=True).ravel()
        array([1., 2., 4.])
        """
        if mask is not None or q_lengths is not None or kv_lengths is not None:
            mask, q_lengths, kv_lengths = _unlisted("attention", mask, q_lengths, kv_lengths)
        operands = q, k, v, mask, bias, q_lengths, kv_lengths, out
        kind, own = _scale("attention", scale)
        return self._run(ATTENTION, operands, (causal, window, kind), alpha, beta, own)

    def attention_training(
        self,
        q: Data[Side],
        k: Array,
        v: Array,
        *,
        scale: float | None = None,
        causal: bool | Diagonal = False,
        window: Window | None = None,
        mask: Array | None = None,
        bias: Array | None = None,
        q_lengths: Array | None = None,
        kv_lengths: Array | None = None,
        dropout: float = 0.0,
        state: Writable[Any] | None = None,
        out: Out | None = None,
    ) -> tuple[Outs, AttentionSaved[Outs]]:
        """`attention`, which also returns what `attention_backward` needs.

        The operands and y must keep their values until the backward pass.

        Args:
            dropout: the rate at which weights are dropped, after the softmax.
            state: from `dropout_state`, where there is dropout. It advances in place. cuDNN draws
                masks of its own, so the mask depends on the plan too.

        Raises:
            TypeError: there is dropout, and no state.

        >>> q = k = v = np.ones((1, 2, 3, 8))
        >>> y, saved = dnn.attention_training(q, k, v, dropout=0.1, state=dnn.dropout_state(0))
        >>> y.shape
        (1, 2, 3, 8)
        """
        name, runner = TRAINING.name, self._runner
        mask, *lengths = _unlisted(name, mask, q_lengths, kv_lengths)
        dropout, (kind, own) = scalar(name, "dropout", dropout, 0.0, 1.0), _scale(name, scale)
        inputs, options = (q, k, v, mask, bias, *lengths), (causal, window, kind, dropout)
        operands = *inputs, out, None, None, state if dropout else None
        with runner.lock:  # No other thread may run between this call and the look at its plan.
            y, stats, key = self._run(TRAINING, operands, options, 1.0, 0.0, own)
            (generator,) = runner.latest_route() or (OWN,)
        sides = None if window is None else tuple(window)  # The caller may change a list.
        fields: Any = *inputs, y, stats, key, scale, causal, sides, dropout, generator
        return y, AttentionSaved._make(fields)

    def attention_backward(
        self,
        dy: Data[Side],
        saved: AttentionSaved,
        *,
        bias: bool = False,
        out: tuple[Slot[Outs], ...] | None = None,
    ) -> tuple[Outs, ...]:
        """dq, dk and dv, and with `bias=True` also dbias. It leaves `saved` as it is.

        Raises:
            ValueError: `bias` is True, but the forward call had none.

        >>> q, kv = np.ones((1, 4, 3, 8)), np.ones((1, 2, 5, 8))
        >>> y, saved = dnn.attention_training(q, kv, kv)
        >>> [each.shape for each in dnn.attention_backward(np.ones_like(y), saved)]
        [(1, 4, 3, 8), (1, 2, 5, 8), (1, 2, 5, 8)]
        """
        name = BACKWARD.name
        if not isinstance(saved, AttentionSaved):
            given = type(saved).__name__
            raise TypeError(f"{name}: saved is of type {given}, but must be from {TRAINING.name}")
        with naming(name):
            count = 4 if flag("bias", bias) else 3
        dropout = scalar(name, "saved.dropout", saved.dropout, 0.0, 1.0)
        kind, own = _scale(name, saved.scale)
        options = saved.causal, saved.window, kind, dropout, saved.generator, bias
        operands = dy, *saved[:10], *(*several(name, out, count), None)[:4]
        results = self._run(BACKWARD, operands, options, 1.0, 0.0, own)
        return tuple(results[:count])
