"""Batch, instance, group, layer and RMS norm, and their gradients."""

from dataclasses import replace
from typing import Any, Generic, NamedTuple

from pycudnn.engines import Settings
from pycudnn.ops.arrays import Array, Data, Held, MaybeNone, Out, Outs, Side, Slot, Writable
from pycudnn.ops.base import Operations, several
from pycudnn.ops.norm import classic, graph, kernel, problem, reference, repair
from pycudnn.ops.norm.problem import Norm, NormKind
from pycudnn.problems.dtypes import HALVES
from pycudnn.problems.options import Ints, scalar
from pycudnn.problems.problem import Problem
from pycudnn.runner.adapters import repairing
from pycudnn.runner.operation import Operation


class Saved(NamedTuple, Generic[Held]):
    """What a norm's gradient needs from its forward call. Half types give float32 statistics.

    Attributes:
        mean: None for RMS norm.
        inverse_deviation: `1 / sqrt(variance + eps)`, with the biased variance.

    >>> y, saved = dnn.layer_norm([[1.0, 5.0]], eps=0.0)
    >>> saved.mean.ravel(), saved.inverse_deviation.ravel()
    (array([3.]), array([0.5]))
    """

    mean: "Held | MaybeNone"
    inverse_deviation: Held
    eps: float


def _batch_engine(problem: Problem[Norm], settings: Settings) -> str | None:
    """On a large half tensor with its channels last, cuDNN's kernels are a quarter faster."""
    x = problem["x"]
    if x.dtype not in HALVES or x.layout != "channels_last" or x.size < 2**23:
        return None
    if "dy" not in problem.inputs:
        return "graph"
    return "classic" if classic.has_quick_gradient(x) else None


BATCH_INFERENCE = Operation(
    "batch_norm_inference",
    ("x", "scale", "bias", "mean", "var"),
    problem.check_inference,
    {
        "kernel": kernel.plan_inference,
        "classic": classic.plan_inference,
        "reference": reference.plan_inference,
    },
    scalars=("eps",),
    optional=frozenset({"scale", "bias"}),
    formula=kernel.inference,
)

INSTANCE = Operation(
    "instance_norm",
    ("x", "scale", "bias"),
    problem.check_training,
    {"kernel": kernel.plan_training, "reference": reference.plan_training},
    outputs=("out[0]", "out[1].mean", "out[1].inverse_deviation"),
    scalars=("eps", "momentum"),
    updated=("running_mean", "running_var"),
    optional=frozenset({"scale", "bias", "running_mean", "running_var"}),
)
GROUP = replace(INSTANCE, name="group_norm")
LAYER = replace(
    INSTANCE,
    name="layer_norm",
    engines={**INSTANCE.engines, "graph": repairing(graph.plan, repair.training)},
)
RMS = replace(LAYER, name="rms_norm")
BATCH = replace(
    LAYER,
    name="batch_norm_training",
    engines={**LAYER.engines, "classic": repairing(classic.plan_training, repair.training)},
    prefers=_batch_engine,
    layer=lambda problem: problem["x"].shape[1],
)

INSTANCE_BACKWARD = Operation(
    "instance_norm_backward",
    ("x", "dy", "scale", "saved.mean", "saved.inverse_deviation"),
    problem.check_backward,
    {"kernel": kernel.plan_backward, "reference": reference.plan_backward},
    outputs=("out[0]", "out[1]", "out[2]"),
    scalars=("eps",),
    optional=frozenset({"scale"}),
)
GROUP_BACKWARD = replace(INSTANCE_BACKWARD, name="group_norm_backward")
LAYER_BACKWARD = replace(
    INSTANCE_BACKWARD,
    name="layer_norm_backward",
    engines={**INSTANCE_BACKWARD.engines, "graph": graph.plan},
)
RMS_BACKWARD = replace(
    LAYER_BACKWARD, name="rms_norm_backward", optional=frozenset({"scale", "saved.mean"})
)
BATCH_BACKWARD = replace(
    LAYER_BACKWARD,
    name="batch_norm_backward",
    engines={
        **LAYER_BACKWARD.engines,
        "graph": repairing(graph.plan, repair.backward),
        "classic": repairing(classic.plan_backward, repair.backward),
    },
    prefers=_batch_engine,
)


def _fields(method: str, name: str, saved: object) -> tuple[Any, ...]:
    if not isinstance(saved, tuple | list) or len(saved) != 3:
        raise TypeError(
            f"{method}: {name} must be (mean, inverse_deviation, eps), as the forward call gives it"
        )
    return tuple(saved)


class NormOperations(Operations):
    def batch_norm_inference(
        self,
        x: Data[Side],
        scale: Array | None,
        bias: Array | None,
        mean: Array,
        var: Array,
        *,
        eps: float = 1e-5,
        out: Out | None = None,
        alpha: float = 1.0,
        beta: float = 0.0,
    ) -> Out:
        """Gives `(x - mean) / sqrt(var + eps) * scale + bias`.

        x is (N, C, *spatial), of rank 2 to 5. The others are (C,), in float32 or the dtype of x.

        >>> dnn.batch_norm_inference([[5.0]], [3.0], [1.0], [1.0], [4.0], eps=0.0)
        array([[7.]])
        """
        own = (scalar(BATCH_INFERENCE.name, "eps", eps, 0.0),)
        return self._run(BATCH_INFERENCE, (x, scale, bias, mean, var, out), (), alpha, beta, own)

    def batch_norm_training(
        self,
        x: Data[Side],
        scale: Array | None,
        bias: Array | None,
        running_mean: Writable[Any] | None = None,
        running_var: Writable[Any] | None = None,
        *,
        momentum: float = 0.1,
        eps: float = 1e-5,
        out: tuple[Slot[Outs], Saved[Outs] | None] | None = None,
    ) -> tuple[Outs, Saved[Outs]]:
        """Normalises each channel of x (N, C, *spatial) by the batch's own mean and variance.

        The running statistics change in place, to `(1 - momentum) * running + momentum * batch`.
        The running variance takes the batch's unbiased variance.
        scale, bias and the running statistics are (C,), in float32 or the dtype of x.

        Returns:
            y, and what `batch_norm_backward` needs.

        Raises:
            ValueError: a channel has only one value, or only one running statistic is given.

        >>> mean, var = np.zeros(1), np.ones(1)
        >>> y, saved = dnn.batch_norm_training([[1.0], [3.0]], [1.0], [0.0], mean, var, eps=0.0)
        >>> y.ravel(), mean
        (array([-1.,  1.]), array([0.2]))
        """
        momentum = scalar(BATCH.name, "momentum", momentum, 0.0, 1.0)
        running = running_mean, running_var
        return self._normalise(BATCH, "batch", None, (x, scale, bias), eps, out, running, momentum)

    def batch_norm_backward(
        self,
        x: Data[Side],
        dy: Array,
        scale: Array | None,
        saved: Saved,
        *,
        out: tuple[Slot[Outs], Slot[Outs], Slot[Outs]] | None = None,
    ) -> tuple[Outs, Outs | MaybeNone, Outs | MaybeNone]:
        """The gradients of `batch_norm_training`: dx, dscale and dbias.

        >>> x, scale = np.ones((8, 3, 4, 4)), np.ones(3)
        >>> y, saved = dnn.batch_norm_training(x, scale, np.zeros(3))
        >>> [each.shape for each in dnn.batch_norm_backward(x, np.ones_like(y), scale, saved)]
        [(8, 3, 4, 4), (3,), (3,)]
        """
        return self._gradients(BATCH_BACKWARD, "batch", None, (x, dy, scale), saved, out)

    def instance_norm(
        self,
        x: Data[Side],
        scale: Array | None = None,
        bias: Array | None = None,
        *,
        eps: float = 1e-5,
        out: tuple[Slot[Outs], Saved[Outs] | None] | None = None,
    ) -> tuple[Outs, Saved[Outs]]:
        """Normalises each channel of each sample of x (N, C, *spatial). scale and bias are (C,).

        Both are in float32 or the dtype of x.

        Returns:
            y, and what `instance_norm_backward` needs.

        >>> y, saved = dnn.instance_norm([[[1.0, 3.0]]], eps=0.0)
        >>> y
        array([[[-1.,  1.]]])
        """
        return self._normalise(INSTANCE, "instance", None, (x, scale, bias), eps, out)

    def instance_norm_backward(
        self,
        x: Data[Side],
        dy: Array,
        scale: Array | None,
        saved: Saved,
        *,
        out: tuple[Slot[Outs], Slot[Outs], Slot[Outs]] | None = None,
    ) -> tuple[Outs, Outs | MaybeNone, Outs | MaybeNone]:
        """dx, dscale and dbias. With a scale of None, the last two are None.

        >>> x, scale = np.ones((8, 3, 4)), np.ones(3)
        >>> y, saved = dnn.instance_norm(x, scale)
        >>> [each.shape for each in dnn.instance_norm_backward(x, np.ones_like(y), scale, saved)]
        [(8, 3, 4), (3,), (3,)]
        """
        return self._gradients(INSTANCE_BACKWARD, "instance", None, (x, dy, scale), saved, out)

    def group_norm(
        self,
        x: Data[Side],
        groups: int,
        scale: Array | None = None,
        bias: Array | None = None,
        *,
        eps: float = 1e-5,
        out: tuple[Slot[Outs], Saved[Outs] | None] | None = None,
    ) -> tuple[Outs, Saved[Outs]]:
        """Normalises each group of channels of each sample of x (N, C, *spatial).

        A group is `C // groups` neighbouring channels. scale and bias are (C,).
        Both are in float32 or the dtype of x.

        Returns:
            y, and what `group_norm_backward` needs. Its statistics are (N, groups).

        Raises:
            ValueError: `groups` does not divide C.

        >>> y, saved = dnn.group_norm(np.ones((8, 6, 4, 4)), 2)
        >>> saved.mean.shape
        (8, 2)
        """
        return self._normalise(GROUP, "group", groups, (x, scale, bias), eps, out)

    def group_norm_backward(
        self,
        x: Data[Side],
        dy: Array,
        groups: int,
        scale: Array | None,
        saved: Saved,
        *,
        out: tuple[Slot[Outs], Slot[Outs], Slot[Outs]] | None = None,
    ) -> tuple[Outs, Outs | MaybeNone, Outs | MaybeNone]:
        """dx, dscale and dbias. With a scale of None, the last two are None.

        >>> x, scale = np.ones((8, 6, 4)), np.ones(6)
        >>> y, saved = dnn.group_norm(x, 2, scale)
        >>> [each.shape for each in dnn.group_norm_backward(x, np.ones_like(y), 2, scale, saved)]
        [(8, 6, 4), (6,), (6,)]
        """
        return self._gradients(GROUP_BACKWARD, "group", groups, (x, dy, scale), saved, out)

    def layer_norm(
        self,
        x: Data[Side],
        scale: Array | None = None,
        bias: Array | None = None,
        *,
        axis: Ints = -1,
        eps: float = 1e-5,
        out: tuple[Slot[Outs], Saved[Outs] | None] | None = None,
    ) -> tuple[Outs, Saved[Outs]]:
        """Normalises x over an axis, or a tuple of them. scale and bias have those axes' shape.

        Both are in float32 or the dtype of x.

        Returns:
            y, and what `layer_norm_backward` needs.

        >>> y, saved = dnn.layer_norm([[1.0, 3.0]], eps=0.0)
        >>> y
        array([[-1.,  1.]])
        """
        return self._normalise(LAYER, "layer", axis, (x, scale, bias), eps, out)

    def layer_norm_backward(
        self,
        x: Data[Side],
        dy: Array,
        scale: Array | None,
        saved: Saved,
        *,
        axis: Ints = -1,
        out: tuple[Slot[Outs], Slot[Outs], Slot[Outs]] | None = None,
    ) -> tuple[Outs, Outs | MaybeNone, Outs | MaybeNone]:
        """dx, dscale and dbias. With a scale of None, the last two are None.

        >>> x, scale = np.ones((8, 16)), np.ones(16)
        >>> y, saved = dnn.layer_norm(x, scale)
        >>> [each.shape for each in dnn.layer_norm_backward(x, np.ones_like(y), scale, saved)]
        [(8, 16), (16,), (16,)]
        """
        return self._gradients(LAYER_BACKWARD, "layer", axis, (x, dy, scale), saved, out)

    def rms_norm(
        self,
        x: Data[Side],
        scale: Array | None = None,
        *,
        axis: Ints = -1,
        eps: float = 1e-5,
        out: tuple[Slot[Outs], Saved[Outs] | None] | None = None,
    ) -> tuple[Outs, Saved[Outs]]:
        """Gives `x / sqrt(mean(x**2) + eps) * scale`, with the mean taken over `axis`.

        scale has the shape of those axes, and is in float32 or the dtype of x.

        Returns:
            y, and what `rms_norm_backward` needs.

        >>> y, saved = dnn.rms_norm([[1.0, 7.0]], eps=0.0)
        >>> y
        array([[0.2, 1.4]])
        """
        return self._normalise(RMS, "rms", axis, (x, scale, None), eps, out)

    def rms_norm_backward(
        self,
        x: Data[Side],
        dy: Array,
        scale: Array | None,
        saved: Saved,
        *,
        axis: Ints = -1,
        out: tuple[Slot[Outs], Slot[Outs]] | None = None,
    ) -> tuple[Outs, Outs | MaybeNone]:
        """dx and dscale. With a scale of None, dscale is None.

        Raises:
            ValueError: `saved` comes from another norm.

        >>> x, scale = np.ones((8, 16)), np.ones(16)
        >>> y, saved = dnn.rms_norm(x, scale)
        >>> [each.shape for each in dnn.rms_norm_backward(x, np.ones_like(y), scale, saved)]
        [(8, 16), (16,)]
        """
        outs = (*several(RMS_BACKWARD.name, out, 2), None)
        return self._gradients(RMS_BACKWARD, "rms", axis, (x, dy, scale), saved, outs)[:2]

    def _normalise(
        self,
        op: Operation,
        kind: NormKind,
        axis: Ints | None,
        inputs: tuple[Any, ...],
        eps: float,
        out: object,
        running: tuple[Any, Any] = (None, None),
        momentum: float = 0.0,
    ) -> tuple[Any, Saved]:
        eps = scalar(op.name, "eps", eps, 0.0)
        y, saved = several(op.name, out, 2)
        statistics = (None, None) if saved is None else _fields(op.name, "out[1]", saved)[:2]
        operands = (*inputs, y, *statistics, *running)
        y, mean, inverse = self._run(op, operands, (kind, axis), 1.0, 0.0, (eps, momentum))
        return y, Saved(mean, inverse, eps)

    def _gradients(
        self,
        op: Operation,
        kind: NormKind,
        axis: Ints | None,
        inputs: tuple[Any, ...],
        saved: object,
        out: object,
    ) -> tuple[Any, Any, Any]:
        mean, inverse, eps = _fields(op.name, "saved", saved)
        own = (scalar(op.name, "saved.eps", eps, 0.0),)
        operands = (*inputs, mean, inverse, *several(op.name, out, 3))
        dx, dscale, dbias = self._run(op, operands, (kind, axis), 1.0, 0.0, own)
        return dx, dscale, dbias
