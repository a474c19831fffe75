"""Convolution, its gradients, and its transpose."""

from dataclasses import replace

from pycudnn.engines.classic import convolution as classic
from pycudnn.engines.cudnn import winograd_leads
from pycudnn.engines.graph import convolution as graph
from pycudnn.engines.kernel import convolution as kernel
from pycudnn.engines.kernel import reduction as kernel_reduction
from pycudnn.engines.reference import convolution as reference
from pycudnn.engines.reference import reduction as reference_reduction
from pycudnn.ops.base import Array, Operations
from pycudnn.problems import convolution
from pycudnn.problems.activation import ActivationDescriptor, ActivationMode, fused
from pycudnn.problems.convolution import ConvolutionMode
from pycudnn.problems.options import Ints, Padding
from pycudnn.runner.adapters import repairing
from pycudnn.runner.operation import Operation
from pycudnn.runner.trial import on_trial

_ENGINES = {
    "graph": repairing(on_trial(graph.plan, names_kernels=True), kernel.repair),
    "classic": repairing(on_trial(classic.plan, names_kernels=False), kernel.repair),
    "kernel": kernel.plan,
    "reference": reference.plan,
}
_TUNED = ("graph", "classic")

CONV = Operation(
    "conv",
    ("x", "w", "bias", "residual"),
    convolution.check_forward,
    _ENGINES,
    optional=frozenset({"bias", "residual"}),
    aliases=frozenset({"residual"}),
    tuned=_TUNED,
)
BACKWARD_DATA = Operation(
    "conv_backward_data",
    ("w", "dy"),
    convolution.check_backward_data,
    _ENGINES,
    data=1,
    tuned=_TUNED,
    prefers=lambda problem, settings: "classic" if winograd_leads(problem, settings) else None,
)
BACKWARD_FILTER = Operation(
    "conv_backward_filter", ("x", "dy"), convolution.check_backward_filter, _ENGINES, tuned=_TUNED
)
BACKWARD_BIAS = Operation(
    "conv_backward_bias",
    ("dy",),
    convolution.check_backward_bias,
    {
        "kernel": kernel_reduction.forward,
        "classic": classic.plan_bias,
        "reference": reference_reduction.forward,
    },
)
_TRANSPOSE = replace(
    CONV,
    name="conv_transpose",
    inputs=("w", "x", "bias"),
    check=convolution.check_transpose,
    data=1,
)


class ConvolutionOperations(Operations):
    def conv(
        self,
        x: Array,
        w: Array,
        bias: Array = None,
        *,
        stride: Ints = 1,
        padding: Padding = 0,
        dilation: Ints = 1,
        groups: int = 1,
        mode: ConvolutionMode = "cross_correlation",
        algorithm: str | None = None,
        residual: Array = None,
        activation: ActivationMode | ActivationDescriptor | None = None,
        out: Array = None,
        alpha: float = 1.0,
        beta: float = 0.0,
    ) -> Array:
        """Gives `activation(alpha * conv(x, w) + bias + residual + beta * out)`.

        Args:
            x: (N, C, *spatial) with one to three spatial axes, or (C, *spatial), or a plain
                signal or image if w is one too.
            w: (K, C/groups, *spatial).
            bias: (K,).
            stride: an int, or one for each spatial axis. So is `dilation`.
            padding: an int; an int for each axis; a (before, after) pair for each axis; or
                "valid", "same" or "full".
            mode: "convolution" flips the filter.
            algorithm: runs the classic engine with this algorithm, such as "implicit_gemm".
            residual: of the result's shape. It may be `out` itself.

        Returns:
            (N, K, *spatial), in the layout of x.
        """
        last = None if activation is None else fused("conv", activation)
        options = (stride, padding, dilation, groups, mode, algorithm, last)
        return self._run(CONV, (x, w, bias, residual, out), options, alpha, beta, last and last[1:])

    def conv_backward_data(
        self,
        w: Array,
        dy: Array,
        x_shape: Ints,
        *,
        stride: Ints = 1,
        padding: Padding = 0,
        dilation: Ints = 1,
        groups: int = 1,
        mode: ConvolutionMode = "cross_correlation",
        algorithm: str | None = None,
        out: Array = None,
        alpha: float = 1.0,
        beta: float = 0.0,
    ) -> Array:
        """The gradient for x, of shape `x_shape`. The options are those of the forward call."""
        options = (x_shape, stride, padding, dilation, groups, mode, algorithm)
        return self._run(BACKWARD_DATA, (w, dy, out), options, alpha, beta)

    def conv_backward_filter(
        self,
        x: Array,
        dy: Array,
        w_shape: Ints,
        *,
        stride: Ints = 1,
        padding: Padding = 0,
        dilation: Ints = 1,
        groups: int = 1,
        mode: ConvolutionMode = "cross_correlation",
        algorithm: str | None = None,
        out: Array = None,
        alpha: float = 1.0,
        beta: float = 0.0,
    ) -> Array:
        """The gradient for w, of shape `w_shape`. The options are those of the forward call."""
        options = (w_shape, stride, padding, dilation, groups, mode, algorithm)
        return self._run(BACKWARD_FILTER, (x, dy, out), options, alpha, beta)

    def conv_backward_bias(
        self, dy: Array, *, out: Array = None, alpha: float = 1.0, beta: float = 0.0
    ) -> Array:
        """The gradient for the bias: dy (N, K, *spatial) summed to (K,)."""
        return self._run(BACKWARD_BIAS, (dy, out), (None,), alpha, beta)

    def conv_transpose(
        self,
        x: Array,
        w: Array,
        bias: Array = None,
        *,
        stride: Ints = 1,
        padding: Padding = 0,
        dilation: Ints = 1,
        groups: int = 1,
        mode: ConvolutionMode = "cross_correlation",
        algorithm: str | None = None,
        output_padding: Ints = 0,
        out: Array = None,
        alpha: float = 1.0,
        beta: float = 0.0,
    ) -> Array:
        """The transposed convolution of x (N, C, *spatial) with w (C, K/groups, *spatial).

        An axis of length n becomes `(n - 1) * stride + (taps - 1) * dilation + 1 + output_padding`,
        less the padding. With `padding="same"` it becomes `n * stride`. The algorithms are those
        of `conv_backward_data`.
        """
        options = (output_padding, stride, padding, dilation, groups, mode, algorithm)
        return self._run(_TRANSPOSE, (w, x, bias, out), options, alpha, beta)
