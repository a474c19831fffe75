"""Activations and their gradients."""

from pycudnn.ops.activation import classic, kernel, problem, reference
from pycudnn.ops.activation.problem import ActivationMode, coef_scalars
from pycudnn.ops.arrays import Array, Data, Out, Side
from pycudnn.ops.base import Operations, kernel_first
from pycudnn.runner.operation import Operation

ACTIVATION = Operation(
    "activation",
    ("x",),
    problem.check_forward,
    kernel_first(kernel.plan, classic.plan, reference.forward),
    scalars=("coef",),
    aliases=frozenset({"x"}),
    formula=kernel.formula,
)
ACTIVATION_BACKWARD = Operation(
    "activation_backward",
    ("x", "y", "dy"),
    problem.check_backward,
    kernel_first(kernel.plan, classic.plan, reference.backward),
    scalars=("coef",),
    aliases=frozenset({"x", "y", "dy"}),
    formula=kernel.formula,
)


class ActivationOperations(Operations):
    def activation(
        self,
        x: Data[Side],
        mode: ActivationMode,
        *,
        coef: float | None = None,
        out: Out | None = None,
        alpha: float = 1.0,
        beta: float = 0.0,
    ) -> Out:
        """Applies an activation function. `out` may be x itself.

        `coef` is the ceiling of clipped_relu (6), the scale of elu (1), the slope of leaky_relu
        (0.01) and of hard_sigmoid (1/6), and the sharpness of swish and softplus (1). "silu" is
        another name for swish. "gelu" is the exact function, and "gelu_tanh" its approximation.

        Raises:
            ValueError: `coef` is given for a mode that has none.

        >>> dnn.activation([-2.0, 3.0], "leaky_relu", coef=0.5)
        array([-1.,  3.])
        """
        scalars = coef_scalars("activation", mode, coef)
        return self._run(ACTIVATION, (x, out), (mode,), alpha, beta, scalars)

    def activation_backward(
        self,
        x: Data[Side],
        y: Array,
        dy: Array,
        mode: ActivationMode,
        *,
        coef: float | None = None,
        out: Out | None = None,
        alpha: float = 1.0,
        beta: float = 0.0,
    ) -> Out:
        """The gradient for x, where y is `activation(x, mode)`. `out` may be any of the three.

        After an activation in place, y can stand in for x with relu, clipped_relu, sigmoid, tanh,
        and leaky_relu of a positive slope. The others need the original x.

        >>> x = np.array([-2.0, 3.0])
        >>> dnn.activation_backward(x, dnn.activation(x, "relu"), [5.0, 5.0], "relu")
        array([0., 5.])
        """
        scalars = coef_scalars("activation_backward", mode, coef)
        return self._run(ACTIVATION_BACKWARD, (x, y, dy, out), (mode,), alpha, beta, scalars)
