"""Activations and softmax, with their gradients."""

from pycudnn.engines.classic import activation as classic_activation
from pycudnn.engines.classic import softmax as classic_softmax
from pycudnn.engines.kernel import activation as kernel_activation
from pycudnn.engines.kernel import softmax as kernel_softmax
from pycudnn.engines.reference import activation as reference_activation
from pycudnn.engines.reference import softmax as reference_softmax
from pycudnn.ops.base import Array, Operations, kernel_first
from pycudnn.problems import activation, softmax
from pycudnn.problems.activation import ActivationMode, coef_scalars
from pycudnn.problems.options import Ints
from pycudnn.runner.adapters import repairing
from pycudnn.runner.operation import Operation

ACTIVATION = Operation(
    "activation",
    ("x",),
    activation.check_forward,
    kernel_first(kernel_activation.forward, classic_activation.plan, reference_activation.forward),
    aliases=frozenset({"x"}),
)
ACTIVATION_BACKWARD = Operation(
    "activation_backward",
    ("x", "y", "dy"),
    activation.check_backward,
    kernel_first(
        kernel_activation.backward, classic_activation.plan, reference_activation.backward
    ),
    aliases=frozenset({"x", "y", "dy"}),
)
SOFTMAX = Operation(
    "softmax",
    ("x",),
    softmax.check_forward,
    kernel_first(
        kernel_softmax.forward,
        repairing(classic_softmax.plan, kernel_softmax.repair),
        reference_softmax.forward,
    ),
)
SOFTMAX_BACKWARD = Operation(
    "softmax_backward",
    ("y", "dy"),
    softmax.check_backward,
    kernel_first(kernel_softmax.backward, classic_softmax.plan, reference_softmax.backward),
    data=1,
)


class ActivationOperations(Operations):
    def activation(
        self,
        x: Array,
        mode: ActivationMode,
        *,
        coef: float | None = None,
        out: Array = None,
        alpha: float = 1.0,
        beta: float = 0.0,
    ) -> Array:
        """Applies an activation function. `out` may be x itself.

        `coef` is the ceiling of clipped_relu (6), the scale of elu (1), the slope of leaky_relu
        (0.01) and of hard_sigmoid (1/6), and the sharpness of swish and softplus (1).

        >>> dnn.activation([-2.0, 3.0], "leaky_relu", coef=0.5)
        array([-1.,  3.])
        """
        scalars = coef_scalars("activation", mode, coef)
        return self._run(ACTIVATION, (x, out), (mode,), alpha, beta, scalars)

    def activation_backward(
        self,
        x: Array,
        y: Array,
        dy: Array,
        mode: ActivationMode,
        *,
        coef: float | None = None,
        out: Array = None,
        alpha: float = 1.0,
        beta: float = 0.0,
    ) -> Array:
        """The gradient for x, where y is `activation(x, mode)`. `out` may be any of the three.

        After an activation in place, y can stand in for x with relu, clipped_relu, sigmoid, tanh,
        and leaky_relu of a positive slope. The others need the original x.
        """
        scalars = coef_scalars("activation_backward", mode, coef)
        return self._run(ACTIVATION_BACKWARD, (x, y, dy, out), (mode,), alpha, beta, scalars)

    def softmax(
        self,
        x: Array,
        axis: Ints = -1,
        *,
        log: bool = False,
        out: Array = None,
        alpha: float = 1.0,
        beta: float = 0.0,
    ) -> Array:
        """Softmax, or its logarithm, over an axis or over several together.

        >>> dnn.softmax([[0.0, 0.0], [0.0, -np.inf]])
        array([[0.5, 0.5],
               [1. , 0. ]])
        """
        return self._run(SOFTMAX, (x, out), (axis, log, False), alpha, beta)

    def softmax_backward(
        self,
        y: Array,
        dy: Array,
        axis: Ints = -1,
        *,
        log: bool = False,
        out: Array = None,
        alpha: float = 1.0,
        beta: float = 0.0,
    ) -> Array:
        """The gradient for x, where y is `softmax(x, axis, log=log)`."""
        return self._run(SOFTMAX_BACKWARD, (y, dy, out), (axis, log, False), alpha, beta)
