"""cudnnActivationForward and cudnnActivationBackward."""

import numpy as np

from pycudnn._ffi import lib
from pycudnn._ffi.status import call_cudnn
from pycudnn.engines import Answer, Plan, Refusal, Rewrite, Target
from pycudnn.engines.classic import calls
from pycudnn.engines.classic.calls import ALPHA, BETA
from pycudnn.engines.kernel.elementwise import elementwise_plan
from pycudnn.engines.kernel.source import named
from pycudnn.engines.plan import calling
from pycudnn.engines.steps import Steps, after
from pycudnn.ops.activation.problem import Activation
from pycudnn.problems.dtypes import HALVES, accumulator
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import Tensor

_BELOW_ZERO = "value_t(call.coef) * exp(x) - maximum(value_t(call.coef), value_t(0))"
_STAND_INS = {
    # cuDNN takes ELU's slope as y + coef, which cancels in a half type, and at 0 it takes 1. This
    # makes that sum right, and is negative from 0 down.
    "elu": f"x > 0 ? x : minimum({_BELOW_ZERO}, value_t(-1e-37))",
    # Its slope of swish cancels as coef * x grows, and is 0 from 2**24. The true one is 1 from 45.
    "swish": "isfinite(x) && value_t(call.coef) * x > 45 ? 45 / value_t(call.coef) : x",
}
"""The one array, as an expression of x, that cuDNN's gradient is given as both its x and its y."""


def plan(problem: Problem[Activation], target: Target) -> Answer:
    mode = getattr(lib, f"CUDNN_ACTIVATION_{problem.params.mode.upper()}", None)
    if mode is None:
        return Refusal(f"cuDNN has no classic call for {problem.params.mode}")
    if request := calls.conform(problem, problem.output.order):
        return request
    stand_in = _STAND_INS.get(problem.params.mode)
    if not stand_in or "dy" not in problem.inputs:
        return _call(problem, target, mode)
    if problem.output.dtype in HALVES:
        wider = {name: tensor.packed("float32") for name, tensor in problem.tensors.items()}
        return Rewrite(problem.with_stand_ins(wider))
    steps, x = Steps(), problem["x"]
    y, alone = steps.temporary(x.nbytes), Problem({}, {"out": x}, None)
    name, inputs = problem.params.mode, named(problem, "x")
    steps.add(elementwise_plan(alone, target, name, inputs, stand_in, scalars=["coef"]), out=y)
    steps.add(backward := _call(problem, target, mode), x=y, y=y)
    return steps.plan(backward.algorithm)


def _call(problem: Problem[Activation], target: Target, mode: int) -> Plan:
    flat = Tensor.dense((1, 1, 1, problem.output.size), problem.output.dtype)
    function, read = lib.cudnnActivationForward, calls.described(flat, "x")
    if "dy" in problem.inputs:
        function, read = lib.cudnnActivationBackward, calls.described(flat, "y", "dy", "x")
    activation = calls.descriptor("Activation", mode, lib.CUDNN_PROPAGATE_NAN, 1.0)
    arguments = [activation, ALPHA, *read, BETA, *calls.described(flat, "out")]
    # cuDNN lets the gradient through at the ceiling itself, and we do not.
    open_ended = mode == lib.CUDNN_ACTIVATION_CLIPPED_RELU and "dy" in problem.inputs
    value, address = np.dtype(accumulator(flat.dtype)).type, int(activation)

    def set_coef(coef: float) -> None:
        if open_ended:
            coef = float(np.nextafter(value(coef), value(0)))
        elif mode == lib.CUDNN_ACTIVATION_ELU and "dy" in problem.inputs:
            coef = max(coef, 0.0)
        call_cudnn(lib.cudnnSetActivationDescriptor, address, mode, lib.CUDNN_PROPAGATE_NAN, coef)
        if mode == lib.CUDNN_ACTIVATION_SWISH:
            call_cudnn(lib.cudnnSetActivationDescriptorSwishBeta, address, coef)

    return after(
        calling(set_coef, "coef"), calls.call_plan(target, function, arguments, flat.dtype)
    )
