"""The options of a convolution as one value, for the descriptor form."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pycudnn.ops.convolution.problem import Boundary, ConvolutionMode, Options, check_forward
from pycudnn.pickling import Pickled
from pycudnn.problems.descriptors import FilterDescriptor, TensorDescriptor, expect_descriptor
from pycudnn.problems.hints import for_descriptors
from pycudnn.problems.messages import naming
from pycudnn.problems.options import Ints, Padding, Pairs, expect_one_rank
from pycudnn.problems.tensor import Shape


@dataclass(frozen=True, init=False)
class ConvolutionDescriptor(Pickled):
    """The options of a convolution, as `Cudnn.conv` takes them.

    >>> from pycudnn import ConvolutionDescriptor, FilterDescriptor, TensorDescriptor
    >>> x = TensorDescriptor((8, 3, 32, 32), "float32")
    >>> w = FilterDescriptor((16, 3, 3, 3), "float32")
    >>> ConvolutionDescriptor(stride=2, padding=1).output(x, w).shape
    (8, 16, 16, 16)
    """

    stride: int | Shape
    padding: int | str | Pairs
    dilation: int | Shape
    groups: int
    mode: ConvolutionMode
    boundary: Boundary = "zeros"  # Pickles from release 2cc15d7 lack it, and find this default.

    def __init__(
        self,
        *,
        stride: Ints = 1,
        padding: Padding = 0,
        dilation: Ints = 1,
        groups: int = 1,
        mode: ConvolutionMode = "cross_correlation",
        boundary: Boundary = "zeros",
    ) -> None:
        options = Options.check(stride, padding, dilation, groups, mode, boundary)
        expect_one_rank(options._asdict())
        vars(self).update(options._asdict())

    @cached_property
    def _options(self) -> tuple[Any, ...]:
        """As a gradient hands them to the runner, with no algorithm."""
        return self.stride, self.padding, self.dilation, self.groups, self.mode, None, self.boundary

    @cached_property
    def _forward_options(self) -> tuple[Any, ...]:
        """As `conv` does, with no activation either, and a boundary only if it is not zeros."""
        return *self._options[:-1], None, *[self.boundary] * (self.boundary != "zeros")

    def output(self, x_desc: TensorDescriptor, w_desc: FilterDescriptor) -> TensorDescriptor:
        """Describes the result of `Forward`, which follows the layout of x.

        >>> from pycudnn import ConvolutionDescriptor, FilterDescriptor, TensorDescriptor
        >>> x = TensorDescriptor((8, 3, 32, 32), "float16", layout="channels_last")
        >>> ConvolutionDescriptor().output(x, FilterDescriptor((16, 3, 3, 3), "float16"))
        TensorDescriptor((8, 16, 30, 30), 'float16', layout='channels_last')
        """
        x, w = expect_descriptor("x_desc", x_desc), expect_descriptor("w_desc", w_desc)
        with naming("output"):
            try:
                problem = check_forward(x, w, None, None, *self._forward_options)
            except ValueError as error:
                error.args = (for_descriptors(str(error)),)
                raise
            y = problem.output.reshaped(problem.shown_shapes[0])
            return TensorDescriptor(y.shape, y.dtype, element_strides=y.strides)  # type: ignore[arg-type]
