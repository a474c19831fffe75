"""cudnnActivationForward and cudnnActivationBackward."""

import numpy as np

from pycudnn._ffi import lib
from pycudnn._ffi.status import call_cudnn
from pycudnn.engines import Answer, Refusal, Target
from pycudnn.engines.classic import calls
from pycudnn.engines.classic.calls import ALPHA, BETA
from pycudnn.engines.plan import calling
from pycudnn.engines.steps import after
from pycudnn.ops.activation.problem import Activation
from pycudnn.problems.dtypes import accumulator
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import Tensor


def plan(problem: Problem[Activation], target: Target) -> Answer:
    mode = getattr(lib, f"CUDNN_ACTIVATION_{problem.params.mode.upper()}", None)
    if mode is None:
        return Refusal(f"cuDNN has no classic call for {problem.params.mode}")
    if request := calls.conform(problem, problem.output.order):
        return request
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
        call_cudnn(lib.cudnnSetActivationDescriptor, address, mode, lib.CUDNN_PROPAGATE_NAN, coef)
        if mode == lib.CUDNN_ACTIVATION_SWISH:
            call_cudnn(lib.cudnnSetActivationDescriptorSwishBeta, address, coef)

    return after(
        calling(set_coef, "coef"), calls.call_plan(target, function, arguments, flat.dtype)
    )
