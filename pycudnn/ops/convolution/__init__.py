"""Convolution, its gradients, and its transpose."""

from dataclasses import replace
from functools import partial
from typing import Any, Literal

from pycudnn.engines import Answer, Engine, Plan, Settings, Target
from pycudnn.ops.activation.problem import ActivationDescriptor, ActivationMode, fused
from pycudnn.ops.arrays import Array, Data, Out, Side
from pycudnn.ops.base import Operations
from pycudnn.ops.complex_steps import if_complex, pairwise
from pycudnn.ops.convolution import (
    classic,
    composition,
    cudnn,
    dtypes,
    graph,
    kernel,
    lost_infinity,
    pieces,
    problem,
    reference,
    tf32x3,
    tiled,
)
from pycudnn.ops.convolution.problem import Boundary, Convolution, ConvolutionMode
from pycudnn.ops.quantization.products import ADDENDS, addend_dtype, giving, with_scales
from pycudnn.ops.quantization.scales import split_scales
from pycudnn.ops.reduction import kernel as kernel_reduction
from pycudnn.ops.reduction import reference as reference_reduction
from pycudnn.ops.tf32x3 import offering
from pycudnn.problems.dtype_like import DTypeLike
from pycudnn.problems.dtypes import dtype_option
from pycudnn.problems.options import Ints, Padding
from pycudnn.problems.problem import Problem
from pycudnn.runner.adapters import repairing
from pycudnn.runner.operation import Operation
from pycudnn.runner.trial import Probe, on_trial

_Transform = Literal["fft", "fft_tiling", "winograd", "winograd_nonfused"]
ForwardAlgorithm = Literal["implicit_gemm", "implicit_precomp_gemm", "gemm", "direct", _Transform]
DataAlgorithm = Literal["algo_0", "algo_1", _Transform]
FilterAlgorithm = Literal["algo_0", "algo_1", "algo_3", _Transform]


def _probe(problem: Problem[Convolution], plan: Plan) -> Probe | None:
    """An infinite filter would meet the padding's zeros. A named algorithm runs as it is."""
    probe = Probe(
        "x" if "x" in problem.inputs else "y", per_kernel=plan.algorithm.startswith("engine")
    )
    return None if problem.params.algorithm else probe


def _preferred(problem: Problem[Convolution], settings: Settings) -> str | None:
    if dtypes.has_8_bit_factors(problem):  # Both engines would widen it, where it has few channels.
        problem = problem.with_tensors({"y": problem["y"].packed("float32")})
        settings = replace(settings, tf32=True)
    if tiled.wins(problem, settings):
        return "kernel"
    return "classic" if cudnn.winograd_leads(problem, settings) else None


def _operation(problem: Problem[Convolution]) -> Operation:
    passes = {"forward": CONV, "backward_data": BACKWARD_DATA, "backward_filter": BACKWARD_FILTER}
    return passes[problem.params.direction]


def _in_three(problem: Problem[Convolution], target: Target) -> Answer:
    return tf32x3.plan(_operation(problem), problem, target)


def _of_cudnn(engine: Engine, is_graph: bool) -> Engine:
    of_any_dtype = dtypes.for_cudnn(pieces.where_needed(engine, _operation), is_graph=is_graph)
    tried = on_trial(of_any_dtype, _probe, lost_infinity.guarded)
    return offering(repairing(tried, kernel.repair), tf32x3.pays, _in_three)


CONV: Operation = Operation(
    "conv",
    ("x", "w", "bias", "residual"),
    problem.check_forward,
    {
        "graph": _of_cudnn(graph.plan, is_graph=True),
        "classic": _of_cudnn(partial(classic.plan, graph.first_adds_in_half), is_graph=False),
        "kernel": dtypes.for_kernels(kernel.plan),
        "reference": reference.plan,
    },
    scalars=("coef",),
    optional=frozenset({"bias", "residual"}),
    aliases=frozenset({"residual"}),
    # The padding that "same" stands for changes with the size.
    layer=lambda problem: (problem["w"].shape, replace(problem.params, padding=())),
    prefers=_preferred,
    tuned=("graph", "classic", "kernel"),
    worth_timing=lambda problem, engine: engine != "kernel" or tiled.serves(problem),
    spell=Convolution.spelled,
    widens=frozenset({"x"}),
    groups={ADDENDS: addend_dtype},
    takes_complex=True,
    takes_float8=True,
    recipe=composition.recipe,
    unaided=lambda problem: {"kernel": tiled.plan} if tiled.takes_whole(problem) else {},
)
SCALED_CONV = with_scales(CONV, problem.check_scaled)
BACKWARD_DATA: Operation = replace(
    CONV,
    name="conv_backward_data",
    inputs=("w", "dy"),
    check=problem.check_backward_data,
    data=1,
)
BACKWARD_FILTER: Operation = replace(
    CONV, name="conv_backward_filter", inputs=("x", "dy"), check=problem.check_backward_filter
)
BACKWARD_BIAS = Operation(
    "conv_backward_bias",
    ("dy",),
    problem.check_backward_bias,
    {
        "kernel": kernel_reduction.forward,
        "classic": classic.plan_bias,
        "reference": reference_reduction.forward,
    },
    takes_complex=True,
    recipe=if_complex(pairwise),
)
_TRANSPOSE = replace(
    CONV,
    name="conv_transpose",
    inputs=("w", "x", "bias"),
    check=problem.check_transpose,
    data=1,
)


class ConvolutionOperations(Operations):
    def conv(
        self,
        x: Data[Side],
        w: Array,
        bias: Array | None = None,
        *,
        stride: Ints = 1,
        padding: Padding = 0,
        dilation: Ints = 1,
        groups: int = 1,
        mode: ConvolutionMode = "cross_correlation",
        boundary: Boundary = "zeros",
        algorithm: ForwardAlgorithm | None = None,
        residual: Array | None = None,
        activation: ActivationMode | ActivationDescriptor | None = None,
        dtype: DTypeLike | None = None,
        scales: tuple[Array, Array] | None = None,
        out: Out | None = None,
        alpha: float = 1.0,
        beta: float = 0.0,
    ) -> Out:
        """Gives `activation(alpha * conv(x, w) + bias + residual + beta * out)`.

        Args:
            x: (N, C, *spatial) with one to three spatial axes, or (C, *spatial), or a plain
                signal or image if w is one too. It may hold 8- or 16-bit integers if w is float32
                or float64, and the result then has the dtype of w.
            w: (K, C/groups, *spatial). A complex one is not conjugated.
            bias: (K,).
            stride: an int, or one for each spatial axis. So is `dilation`.
            padding: an int; an int for each axis; a (before, after) pair for each axis; or
                "valid", "same" or "full". "same" gives ceil(size / stride), and puts an odd
                element after.
            groups: C makes it depthwise.
            mode: "convolution" flips the filter.
            boundary: what the padding holds: "zeros", or "edge", "reflect", "symmetric" or
                "wrap", as in `numpy.pad`.
            algorithm: runs the classic engine with this algorithm of cuDNN's.
            residual: it broadcasts to the result, and may be `out` itself.
            dtype: the float type of the result, the bias and the residual, as in `matmul`.
            scales: for x and w of int8, or of 8-bit floats, what each is multiplied by: a number,
                or a float32 array with one value, or one for each sample, (N, 1, ...), or for each
                filter, (K, 1, ...).

        Returns:
            (N, K, *spatial), in the layout of x.

        Raises:
            ValueError: the channels of x and w do not fit, or w is larger than the padded x.
            NotSupportedError: cuDNN does not have the named algorithm for this problem.

        >>> dnn.conv([1, 2, 4], [1, 1, 1], padding="same", boundary="edge")
        array([ 4.,  7., 10.])
        """
        last = None if activation is None else fused("conv", activation)
        options: tuple[object, ...] = (stride, padding, dilation, groups, mode, algorithm, last)
        if dtype is not None or scales is not None:
            options += boundary, (name := dtype_option(dtype) or "float32")
            op, arrays, own = CONV, list[Any](), [last[1] if last else 0.0]
            if scales is not None:
                *arrays, factor = split_scales("conv", SCALED_CONV.inputs[2:4], scales)
                op, own = SCALED_CONV, [*own, factor]
            operands = x, w, *arrays, bias, residual, out
            return self._run(giving(op, name), operands, options, alpha, beta, tuple(own))
        # The usual options just fit marshal's first buffer, and a longer key is slower to make.
        if type(boundary) is not str or boundary != "zeros":
            options += (boundary,)
        return self._run(CONV, (x, w, bias, residual, out), options, alpha, beta, last and last[1:])

    def conv_backward_data(
        self,
        w: Array,
        dy: Data[Side],
        x_shape: Ints,
        *,
        stride: Ints = 1,
        padding: Padding = 0,
        dilation: Ints = 1,
        groups: int = 1,
        mode: ConvolutionMode = "cross_correlation",
        boundary: Boundary = "zeros",
        algorithm: DataAlgorithm | None = None,
        out: Out | None = None,
        alpha: float = 1.0,
        beta: float = 0.0,
    ) -> Out:
        """The gradient for x, of shape `x_shape`. The options are those of the forward call.

        It is the adjoint of `conv`, so it conjugates a complex w.

        >>> dnn.conv_backward_data([1.0, 2.0], [1.0, 1.0], (3,))
        array([1., 3., 2.])
        """
        options = (x_shape, stride, padding, dilation, groups, mode, algorithm, boundary)
        return self._run(BACKWARD_DATA, (w, dy, out), options, alpha, beta)

    def conv_backward_filter(
        self,
        x: Data[Side],
        dy: Array,
        w_shape: Ints,
        *,
        stride: Ints = 1,
        padding: Padding = 0,
        dilation: Ints = 1,
        groups: int = 1,
        mode: ConvolutionMode = "cross_correlation",
        boundary: Boundary = "zeros",
        algorithm: FilterAlgorithm | None = None,
        dtype: DTypeLike | None = None,
        out: Out | None = None,
        alpha: float = 1.0,
        beta: float = 0.0,
    ) -> Out:
        """The gradient for w, of shape `w_shape`. The options are those of the forward call.

        It is the adjoint of `conv`, so it conjugates a complex x. As there, x may hold integers.
        `dtype` is the result's: "float32" gives a gradient of half arrays that is never rounded to
        their type.

        >>> dnn.conv_backward_filter([1.0, 2.0, 4.0], [1.0, 1.0], (2,))
        array([3., 6.])
        """
        options = (w_shape, stride, padding, dilation, groups, mode, algorithm, boundary)
        if dtype is not None:
            op = giving(BACKWARD_FILTER, name := dtype_option(dtype))
            return self._run(op, (x, dy, out), (*options, name), alpha, beta)
        return self._run(BACKWARD_FILTER, (x, dy, out), options, alpha, beta)

    def conv_backward_bias(
        self, dy: Data[Side], *, out: Out | None = None, alpha: float = 1.0, beta: float = 0.0
    ) -> Out:
        """The gradient for the bias: dy (N, K, *spatial) summed to (K,).

        dy may be complex.

        >>> dnn.conv_backward_bias(np.ones((2, 3, 4, 4)))
        array([32., 32., 32.])
        """
        return self._run(BACKWARD_BIAS, (dy, out), (None,), alpha, beta)

    def conv_transpose(
        self,
        x: Data[Side],
        w: Array,
        bias: Array | None = None,
        *,
        stride: Ints = 1,
        padding: Padding = 0,
        dilation: Ints = 1,
        groups: int = 1,
        mode: ConvolutionMode = "cross_correlation",
        algorithm: DataAlgorithm | None = None,
        output_padding: Ints = 0,
        out: Out | None = None,
        alpha: float = 1.0,
        beta: float = 0.0,
    ) -> Out:
        """The transposed convolution of x (N, C, *spatial) with w (C, K/groups, *spatial).

        An axis of length n becomes `(n - 1) * stride + (taps - 1) * dilation + 1 + output_padding`,
        less the padding. With `padding="same"` it becomes `n * stride`. The algorithms are those
        of `conv_backward_data`, but a complex w is not conjugated.

        Raises:
            ValueError: `output_padding` is below neither the stride nor the dilation.

        >>> dnn.conv_transpose([1.0, 2.0], [1.0, 1.0], stride=2)
        array([1., 1., 2., 2.])
        """
        options = (output_padding, stride, padding, dilation, groups, mode, algorithm)
        return self._run(_TRANSPOSE, (w, x, bias, out), options, alpha, beta)
