"""Softmax and its gradient."""

from pycudnn.ops.arrays import Array, Data, Out, Side
from pycudnn.ops.base import Operations, kernel_first
from pycudnn.ops.softmax import classic, kernel, problem, reference
from pycudnn.problems.options import Ints
from pycudnn.runner.adapters import repairing
from pycudnn.runner.operation import Operation

SOFTMAX = Operation(
    "softmax",
    ("x",),
    problem.check_forward,
    kernel_first(
        kernel.forward,
        repairing(classic.plan, kernel.repair),
        reference.forward,
    ),
)
SOFTMAX_BACKWARD = Operation(
    "softmax_backward",
    ("y", "dy"),
    problem.check_backward,
    kernel_first(kernel.backward, classic.plan, reference.backward),
    data=1,
)


class SoftmaxOperations(Operations):
    def softmax(
        self,
        x: Data[Side],
        axis: Ints = -1,
        *,
        log: bool = False,
        out: Out | None = None,
        alpha: float = 1.0,
        beta: float = 0.0,
    ) -> Out:
        """Softmax, or its logarithm, over an axis or over several together.

        >>> dnn.softmax([[0.0, 0.0], [0.0, -np.inf]])
        array([[0.5, 0.5],
               [1. , 0. ]])
        """
        return self._run(SOFTMAX, (x, out), (axis, log, False), alpha, beta)

    def softmax_backward(
        self,
        y: Array,
        dy: Data[Side],
        axis: Ints = -1,
        *,
        log: bool = False,
        out: Out | None = None,
        alpha: float = 1.0,
        beta: float = 0.0,
    ) -> Out:
        """The gradient for x, where y is `softmax(x, axis, log=log)`.

        >>> dnn.softmax_backward([0.5, 0.5], [1.0, 0.0])
        array([ 0.25, -0.25])
        """
        return self._run(SOFTMAX_BACKWARD, (y, dy, out), (axis, log, False), alpha, beta)
