"""Activation functions: their names, their coefficients, and the checks of their calls."""

from dataclasses import dataclass
from typing import Literal, get_args

from pycudnn.pickling import Pickled
from pycudnn.problems.deferred import Deferred
from pycudnn.problems.hints import hint
from pycudnn.problems.messages import brief
from pycudnn.problems.options import choice, expect_shape, float_dtype, real
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import Tensor

ActivationMode = Literal[
    "sigmoid",
    "relu",
    "tanh",
    "clipped_relu",
    "elu",
    "swish",
    "leaky_relu",
    "gelu",
    "softplus",
    "hard_sigmoid",
    "hard_swish",
    "gelu_tanh",
    "mish",
    "silu",
]
MODES: tuple[ActivationMode, ...] = get_args(ActivationMode)

_ALIASES = {"silu": "swish"}
"""Other names for a function. Descriptors and problems hold its own, so engines never see these."""

FLAT_IN_PART = ("relu", "clipped_relu", "leaky_relu", "hard_sigmoid", "hard_swish")
"""Where the slope of one of these is 0, its gradient is 0 even for a dy that is not finite."""

_DEFAULT_COEF = {
    "clipped_relu": 6.0,
    "elu": 1.0,
    "swish": 1.0,
    "silu": 1.0,
    "leaky_relu": 0.01,
    "softplus": 1.0,
    "hard_sigmoid": 1 / 6,
}
_DEFAULT_SCALARS = {mode: (_DEFAULT_COEF.get(mode, 0.0),) for mode in MODES}
_SLIPS = {
    "relu6": "clipped_relu",
    "logistic": "sigmoid",
    "expit": "sigmoid",
    "softmax": "That is dnn.softmax(x, axis)",
    "log_softmax": "That is dnn.softmax(x, axis, log=True)",
    **{name: f'That is dnn.pointwise("{name}", x)' for name in ("abs", "exp", "log", "sqrt")},
}


@dataclass(frozen=True, init=False)
class ActivationDescriptor(Pickled):
    """An activation function and its coefficient, as `Cudnn.activation` takes them.

    >>> from pycudnn import ActivationDescriptor
    >>> dnn.Forward(ActivationDescriptor("clipped_relu", coef=2), [-1.0, 1.0, 3.0])
    array([0., 1., 2.])
    """

    mode: ActivationMode
    coef: float | None

    def __init__(self, mode: ActivationMode, *, coef: float | None = None) -> None:
        (value,) = map(float, coef_scalars("ActivationDescriptor", mode, coef))
        vars(self).update(mode=_own_name(choice("mode", mode, MODES)))
        vars(self).update(coef=value if mode in _DEFAULT_COEF else None)


def _own_name(mode: str) -> str:
    return _ALIASES.get(mode, mode)


def _for_mode(method: str, mode: object) -> str:
    if isinstance(mode, ActivationDescriptor):
        return "Pass the descriptor's mode and coef, or give it to dnn.Forward or dnn.Backward"
    swapped = method == "activation" and hasattr(mode, "__dlpack__")
    return 'The array comes first, as in activation(x, "relu")' * swapped


def coef_scalars(method: str, mode: object, coef: object) -> tuple[float]:
    """The coefficient as a call's scalars. It is a run-time value, so it is checked each time."""
    if coef is None and type(mode) is str and mode in _DEFAULT_SCALARS:
        return _DEFAULT_SCALARS[mode]
    try:
        name = choice(f"{method}: the activation", mode, MODES, _SLIPS)
    except TypeError as error:
        error.args = (f"{error}{hint(_for_mode(method, mode))}",)
        raise
    if coef is None:
        return _DEFAULT_SCALARS[name]
    if name not in _DEFAULT_COEF:
        raise ValueError(f"{method}: coef is {brief(coef)}, but {name} has no coefficient")
    if isinstance(coef, Deferred):
        return (coef.then(lambda known: coef_scalars(method, mode, known)[0]),)
    value = real(f"{method}: coef", coef)
    if value != value or (value <= 0 and name in ("clipped_relu", "softplus")):
        raise ValueError(f"{method}: coef is {value}, but {name} needs a positive number")
    return (value,)


def fused(method: str, activation: object) -> tuple[str, float]:
    """An `activation=` argument as `Problem.activation`."""
    if isinstance(activation, ActivationDescriptor):
        return activation.mode, activation.coef or 0.0
    (coef,) = coef_scalars(method, activation, None)
    return _own_name(str(activation)), coef


@dataclass(frozen=True)
class Activation:
    mode: str


def check_forward(x: Tensor, mode: str) -> Problem[Activation]:
    float_dtype(x=x)
    return Problem({"x": x}, {"out": x.packed()}, Activation(_own_name(mode)))


def check_backward(x: Tensor, y: Tensor, dy: Tensor, mode: str) -> Problem[Activation]:
    float_dtype(x=x, y=y, dy=dy)
    expect_shape("y", y, x.shape, "like x")
    expect_shape("dy", dy, x.shape, "like x")
    return Problem({"x": x, "y": y, "dy": dy}, {"out": x.packed()}, Activation(_own_name(mode)))
