"""Puts an error of the array form in the terms of the descriptor form's call that led to it."""

import re
from collections.abc import Sequence

from pycudnn.errors import Error
from pycudnn.ops.activation.problem import ActivationDescriptor
from pycudnn.ops.convolution.descriptor import ConvolutionDescriptor
from pycudnn.ops.pooling.problem import PoolingDescriptor
from pycudnn.ops.softmax.problem import SoftmaxDescriptor
from pycudnn.problems.descriptors import ArrayDescriptor
from pycudnn.problems.hints import for_descriptors, hint

LAYERS = (PoolingDescriptor, ActivationDescriptor, SoftmaxDescriptor)

_FORMS = {
    "Forward": ("x, w, conv", "x_desc, x, w_desc, w, conv, y_desc, y"),
    "Forward of a layer": ("op, x", "op, x_desc, x, y_desc, y"),
    "Backward": ("op, y, dy, x", "op, y_desc, y, dy_desc, dy, x_desc, x, dx_desc, dx"),
    "Backward of softmax": ("op, y, dy", "op, y_desc, y, dy_desc, dy, dx_desc, dx"),
    "BackwardData": ("w, dy, x_shape, conv", "w_desc, w, dy_desc, dy, conv, dx_desc, dx"),
    "BackwardFilter": ("x, dy, w_shape, conv", "x_desc, x, dy_desc, dy, conv, dw_desc, dw"),
    "BackwardBias": ("dy", "dy_desc, dy, db_desc, db"),
}
_OPERATION = re.compile(r"^(conv|pool|activation|softmax)(_backward\w*)?(?=: )")
_OUT = re.compile(r"(?<=: )out\b|(?<=needs )out\b")


def _forms(method: str, arguments: Sequence[object]) -> tuple[str, str]:
    """The short form and the long one, for the kind of operation that the arguments describe."""
    op = next((each for each in arguments if isinstance(each, LAYERS)), None)
    if method == "Forward" and op and (op is arguments[0] or len(arguments) in (2, 5)):
        return _FORMS["Forward of a layer"]
    if method == "Backward" and isinstance(op, SoftmaxDescriptor):
        return _FORMS["Backward of softmax"]
    return _FORMS[method]


def _is_in_place(name: str, value: object) -> bool:
    """Whether a descriptor stands where one belongs, and nowhere else."""
    if name.endswith("_desc"):
        return isinstance(value, ArrayDescriptor)
    if isinstance(value, ArrayDescriptor):
        return name.endswith("_shape")  # That has advice of its own.
    kinds = "op" if isinstance(value, LAYERS) else "conv" * isinstance(value, ConvolutionDescriptor)
    return kinds == name or not kinds


def _advice(method: str, arguments: Sequence[object]) -> list[str]:
    short, long = _forms(method, arguments)
    forms = f"The forms are {method}({short}) and {method}({long})"
    is_short = len(arguments) <= short.count(",") + 1
    names = (short if is_short else long).split(", ")
    given = dict(zip(names, arguments))
    if not is_short and len(arguments) > len(names) and float in map(type, arguments):
        return [
            "Leave out the C call's alpha, beta, algorithm and workspace. "
            "A beta of 1 is accumulate=True",
            forms,
        ]
    if not all(_is_in_place(*each) for each in given.items()):
        return [forms]
    if any(type(value) is int and f"{name}_desc" in given for name, value in given.items()):
        return ["An address is no array: wrap it with DeviceBuffer.from_pointer"]
    return []


def reword(error: Exception, method: str, arguments: Sequence[object]) -> None:
    """Changes the message in place, so that the error keeps its type and its traceback."""
    message = _OPERATION.sub(method, str(error.args[0]) if error.args else "")
    if not isinstance(error, Error):
        output = _forms(method, arguments)[1].rpartition(" ")[2]
        message = _OUT.sub(output, message)
        if any(isinstance(each, ArrayDescriptor) for each in arguments[:2]):
            message = for_descriptors(message)
        if not re.match(rf"{method}\b", message):
            message = f"{method}: {message}"
        if advice := _advice(method, arguments):  # It outdates any that the runner gave.
            message = message.partition(".\n")[0] + hint(*advice)
    error.args = (message, *error.args[1:])
