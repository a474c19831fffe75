"""The calls in cuDNN's own form. Each is a small adapter over the array form."""

from typing import Any, overload

from pycudnn.buffer import DeviceBuffer
from pycudnn.descriptor_errors import LAYERS, reword
from pycudnn.errors import Error
from pycudnn.ops import convolution
from pycudnn.ops.activation import ActivationOperations
from pycudnn.ops.activation.problem import ActivationDescriptor
from pycudnn.ops.arrays import Array, Data, Given, Side
from pycudnn.ops.convolution.descriptor import ConvolutionDescriptor
from pycudnn.ops.pooling import POOL, POOL_BACKWARD
from pycudnn.ops.pooling.problem import PoolingDescriptor
from pycudnn.ops.softmax import SOFTMAX, SOFTMAX_BACKWARD
from pycudnn.ops.softmax.problem import SoftmaxDescriptor
from pycudnn.problems.descriptors import (
    ArrayDescriptor,
    FilterDescriptor,
    TensorDescriptor,
    expect_descriptor,
)
from pycudnn.problems.options import Ints, flag
from pycudnn.runner.operands import Described

Layer = PoolingDescriptor | ActivationDescriptor | SoftmaxDescriptor


_REFUSALS = (TypeError, ValueError, Error)
_DEFAULT = ConvolutionDescriptor()


def _described(name: str, descriptor: Any, array: object) -> object:
    """The array as an operand that the runner reads as its descriptor says."""
    if type(array) is DeviceBuffer and isinstance(descriptor, ArrayDescriptor):
        given, wanted = array._tensor, descriptor._tensor
        if given.shape == wanted.shape and given.dtype == wanted.dtype:
            return array
    return Described(array, expect_descriptor(f"{name}_desc", descriptor))


def _convolution(conv: object) -> ConvolutionDescriptor:
    if isinstance(conv, ConvolutionDescriptor):
        return conv
    if conv is None:
        return _DEFAULT
    raise TypeError(f"conv must be a ConvolutionDescriptor, not {type(conv).__name__}")


def _spelled_out(
    method: str, arguments: tuple[Any, ...], count: int, accumulate: object, short: str
) -> tuple[tuple[Any, ...], float]:
    """The `count` arguments of a long form, and its beta. `accumulate` may come after them."""
    if len(arguments) == count + 1 and accumulate is False:
        arguments, accumulate = arguments[:count], arguments[count]
    if len(arguments) != count:
        raise TypeError(
            f"{method} takes ({short}), or {count} arguments in the order of the C call with "
            f"accumulate and no other keyword, but was given {len(arguments)}"
        )
    return arguments, 0.0 if accumulate is False else float(flag("accumulate", accumulate))


def _short(arguments: tuple[Any, ...], count: int, conv: object, accumulate: object) -> bool:
    """Whether a call is in the short form: `count` arguments, and perhaps conv."""
    short = len(arguments) == count or (len(arguments) == count + 1 and conv is None)
    if short and accumulate is not False:
        raise TypeError("accumulate needs an output to add to, which only the long form has")
    if not short and conv is not None:
        raise TypeError("conv is a keyword only in the short form")
    return short


def _layer_operands(
    method: str, arguments: tuple[Any, ...], names: tuple[str, ...], accumulate: object
) -> tuple[list[Any], float]:
    """The operands of a call that starts with a Layer, with the output last; and its beta."""
    if len(arguments) == len(names) and _short(arguments, len(names), None, accumulate):
        return [*arguments[1:], None], 0.0
    short = ", ".join(("op", *names[:-1]))
    arguments, beta = _spelled_out(method, arguments, 2 * len(names) + 1, accumulate, short)
    return list(map(_described, names, arguments[1::2], arguments[2::2])), beta


def _softmax_options(op: SoftmaxDescriptor) -> tuple[object, ...]:
    return 1, op.algorithm == "log", op.mode == "instance"


class DescriptorForm(ActivationOperations):
    """An array with its descriptor's shape is read by index, whatever its strides. Any other must
    be C-contiguous and large enough, and is read as raw memory laid out as the descriptor says.
    """

    @overload
    def Forward(self, op: Layer, x: Data[Side], /) -> Side: ...
    @overload
    def Forward(
        self,
        op: Layer,
        x_desc: TensorDescriptor,
        x: Array,
        y_desc: TensorDescriptor,
        y: Given,
        /,
        accumulate: bool = False,
    ) -> Given: ...
    @overload
    def Forward(
        self, x: Data[Side], w: Array, /, conv: ConvolutionDescriptor | None = None
    ) -> Side: ...
    @overload
    def Forward(
        self,
        x_desc: TensorDescriptor,
        x: Array,
        w_desc: FilterDescriptor,
        w: Array,
        conv: ConvolutionDescriptor,
        y_desc: TensorDescriptor,
        y: Given,
        /,
        accumulate: bool = False,
    ) -> Given: ...
    def Forward(self, *arguments: Any, conv: Any = None, accumulate: Any = False) -> Any:
        """Convolves x with w, or applies `op` to x. A long form fills y, or adds to it.

        The short forms are `(x, w, conv)` and `(op, x)`. The long ones are
        `(x_desc, x, w_desc, w, conv, y_desc, y)` and `(op, x_desc, x, y_desc, y)`.
        They return y, and add to it with `accumulate=True`. `op` is a pooling, activation or
        softmax descriptor.

        >>> dnn.Forward(np.ones((8, 3, 32, 32)), np.ones((16, 3, 5, 5))).shape
        (8, 16, 28, 28)
        """
        try:
            if arguments and isinstance(arguments[0], LAYERS) and conv is None:
                op = arguments[0]
                (x, y), beta = _layer_operands("Forward", arguments, ("x", "y"), accumulate)
                if isinstance(op, ActivationDescriptor):
                    return self.activation(x, op.mode, coef=op.coef, out=y, beta=beta)
                if isinstance(op, PoolingDescriptor):
                    return self._run(POOL, (x, y), op._options, 1.0, beta)
                return self._run(SOFTMAX, (x, y), _softmax_options(op), 1.0, beta)
            if _short(arguments, 2, conv, accumulate):
                x, w, conv = (*arguments, conv)[:3]
                options = _convolution(conv)._forward_options
                return self._run(convolution.CONV, (x, w, None, None, None), options)
            listed, beta = _spelled_out("Forward", arguments, 7, accumulate, "x, w, conv")
            x_desc, x, w_desc, w, conv, y_desc, y = listed
            x, w, y = (
                _described("x", x_desc, x),
                _described("w", w_desc, w),
                _described("y", y_desc, y),
            )
            options = _convolution(conv)._forward_options
            return self._run(convolution.CONV, (x, w, None, None, y), options, 1.0, beta)
        except _REFUSALS as error:
            reword(error, "Forward", arguments)
            raise

    @overload
    def Backward(self, op: SoftmaxDescriptor, y: Array, dy: Data[Side], /) -> Side: ...
    @overload
    def Backward(
        self, op: PoolingDescriptor | ActivationDescriptor, y: Array, dy: Array, x: Data[Side], /
    ) -> Side: ...
    @overload
    def Backward(
        self,
        op: SoftmaxDescriptor,
        y_desc: TensorDescriptor,
        y: Array,
        dy_desc: TensorDescriptor,
        dy: Array,
        dx_desc: TensorDescriptor,
        dx: Given,
        /,
        accumulate: bool = False,
    ) -> Given: ...
    @overload
    def Backward(
        self,
        op: PoolingDescriptor | ActivationDescriptor,
        y_desc: TensorDescriptor,
        y: Array,
        dy_desc: TensorDescriptor,
        dy: Array,
        x_desc: TensorDescriptor,
        x: Array,
        dx_desc: TensorDescriptor,
        dx: Given,
        /,
        accumulate: bool = False,
    ) -> Given: ...
    def Backward(self, op: Layer, *arguments: Any, accumulate: bool = False) -> Any:
        """The gradient for x of `Forward(op, ...)`.

        The short form is `(op, y, dy, x)`. The long one, which fills dx or adds to it, is
        `(op, y_desc, y, dy_desc, dy, x_desc, x, dx_desc, dx)`. Softmax leaves x out of both.

        >>> from pycudnn import ActivationDescriptor
        >>> relu, x = ActivationDescriptor("relu"), np.array([-2.0, 3.0])
        >>> dnn.Backward(relu, dnn.Forward(relu, x), np.ones(2), x)
        array([0., 1.])
        """
        try:
            if not isinstance(op, LAYERS):
                raise TypeError(
                    "Backward: op must be a pooling, activation or softmax descriptor, "
                    f"not {type(op).__name__}. Convolution has BackwardData and BackwardFilter"
                )
            names = (
                ("y", "dy", "dx") if isinstance(op, SoftmaxDescriptor) else ("y", "dy", "x", "dx")
            )
            operands, beta = _layer_operands("Backward", (op, *arguments), names, accumulate)
            if isinstance(op, SoftmaxDescriptor):
                return self._run(SOFTMAX_BACKWARD, operands, _softmax_options(op), 1.0, beta)
            y, dy, x, dx = operands
            if isinstance(op, ActivationDescriptor):
                return self.activation_backward(x, y, dy, op.mode, coef=op.coef, out=dx, beta=beta)
            return self._run(POOL_BACKWARD, (x, y, dy, dx), op._options, 1.0, beta)
        except _REFUSALS as error:
            reword(error, "Backward", (op, *arguments))
            raise

    @overload
    def BackwardData(
        self, w: Array, dy: Data[Side], x_shape: Ints, /, conv: ConvolutionDescriptor | None = None
    ) -> Side: ...
    @overload
    def BackwardData(
        self,
        w_desc: FilterDescriptor,
        w: Array,
        dy_desc: TensorDescriptor,
        dy: Array,
        conv: ConvolutionDescriptor,
        dx_desc: TensorDescriptor,
        dx: Given,
        /,
        accumulate: bool = False,
    ) -> Given: ...
    def BackwardData(self, *arguments: Any, conv: Any = None, accumulate: Any = False) -> Any:
        """The gradient for x. The long form fills dx, or adds to it, and returns it.

        The short form is `(w, dy, x_shape, conv)`, and the long one is
        `(w_desc, w, dy_desc, dy, conv, dx_desc, dx)`.

        >>> dnn.BackwardData(np.ones((16, 3, 5, 5)), np.ones((8, 16, 4, 4)), (8, 3, 8, 8)).shape
        (8, 3, 8, 8)
        """
        return self._gradient("BackwardData", ("w", "x"), arguments, conv, accumulate)

    @overload
    def BackwardFilter(
        self, x: Data[Side], dy: Array, w_shape: Ints, /, conv: ConvolutionDescriptor | None = None
    ) -> Side: ...
    @overload
    def BackwardFilter(
        self,
        x_desc: TensorDescriptor,
        x: Array,
        dy_desc: TensorDescriptor,
        dy: Array,
        conv: ConvolutionDescriptor,
        dw_desc: FilterDescriptor,
        dw: Given,
        /,
        accumulate: bool = False,
    ) -> Given: ...
    def BackwardFilter(self, *arguments: Any, conv: Any = None, accumulate: Any = False) -> Any:
        """The gradient for w. The long form fills dw, or adds to it, and returns it.

        The short form is `(x, dy, w_shape, conv)`, and the long one is
        `(x_desc, x, dy_desc, dy, conv, dw_desc, dw)`.

        >>> dnn.BackwardFilter(np.ones((8, 3, 8, 8)), np.ones((8, 16, 4, 4)), (16, 3, 5, 5)).shape
        (16, 3, 5, 5)
        """
        return self._gradient("BackwardFilter", ("x", "w"), arguments, conv, accumulate)

    def _gradient(
        self,
        method: str,
        names: tuple[str, str],
        arguments: tuple[Any, ...],
        conv: object,
        accumulate: object,
    ) -> Any:
        known, sought = names
        op = convolution.BACKWARD_DATA if sought == "x" else convolution.BACKWARD_FILTER
        try:
            if _short(arguments, 3, conv, accumulate):
                array, dy, shape, conv = (*arguments, conv)[:4]
                return self._run(op, (array, dy, None), (shape, *_convolution(conv)._options))
            short = f"{known}, dy, {sought}_shape, conv"
            listed, beta = _spelled_out(method, arguments, 7, accumulate, short)
            desc, array, dy_desc, dy, conv, out_desc, out = listed
            array, dy = _described(known, desc, array), _described("dy", dy_desc, dy)
            out = _described(f"d{sought}", out_desc, out)
            options = (out_desc.shape, *_convolution(conv)._options)
            return self._run(op, (array, dy, out), options, 1.0, beta)
        except _REFUSALS as error:
            reword(error, method, arguments)
            raise

    @overload
    def BackwardBias(self, dy: Data[Side], /) -> Side: ...
    @overload
    def BackwardBias(
        self,
        dy_desc: TensorDescriptor,
        dy: Array,
        db_desc: TensorDescriptor,
        db: Given,
        /,
        accumulate: bool = False,
    ) -> Given: ...
    def BackwardBias(self, *arguments: Any, accumulate: Any = False) -> Any:
        """The gradient for the bias, (K,). In the long form db_desc may also be (1, K, 1, ...).

        >>> dnn.BackwardBias(np.ones((2, 3, 4, 4)))
        array([32., 32., 32.])
        """
        try:
            if len(arguments) == 1 and _short(arguments, 1, None, accumulate):
                return self._run(convolution.BACKWARD_BIAS, (arguments[0], None), (None,))
            listed, beta = _spelled_out("BackwardBias", arguments, 4, accumulate, "dy")
            dy_desc, dy, db_desc, db = listed
            operands = _described("dy", dy_desc, dy), _described("db", db_desc, db)
            return self._run(convolution.BACKWARD_BIAS, operands, (db_desc.shape,), 1.0, beta)
        except _REFUSALS as error:
            reword(error, "BackwardBias", arguments)
            raise
