"""cudnnActivationForward and cudnnActivationBackward."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pycudnn._ffi import lib
from pycudnn._ffi.status import call_cudnn
from pycudnn.engines import Target
from pycudnn.engines.classic import calls
from pycudnn.engines.classic.calls import ALPHA, BETA
from pycudnn.problems.activation import Activation
from pycudnn.problems.dtypes import accumulator
from pycudnn.problems.plan import Answer, Plan, Problem, Refusal
from pycudnn.problems.tensor import Tensor


def plan(problem: Problem[Activation], target: Target) -> Answer:
    mode = getattr(lib, f"CUDNN_ACTIVATION_{problem.params.mode.upper()}", None)
    if mode is None:
        return Refusal(f"cuDNN has no classic call for {problem.params.mode}")
    if request := calls.conform(problem, problem.output.order):
        return request
    flat = Tensor.dense((1, 1, 1, problem.output.size), problem.output.dtype)
    *inputs, out = (calls.operand(problem, slot, flat) for slot in range(len(problem.tensors)))
    function, read = lib.cudnnActivationForward, [*inputs[0]]
    if len(inputs) > 1:
        x, y, dy = inputs
        function, read = lib.cudnnActivationBackward, [*y, *dy, *x]
    activation = calls.descriptor("Activation", mode, lib.CUDNN_PROPAGATE_NAN, 1.0)
    inner = calls.call_plan(target, function, [activation, ALPHA, *read, BETA, *out], flat.dtype)
    assert isinstance(inner, Plan)

    # cuDNN lets the gradient through at the ceiling itself, and we do not.
    open_ended = mode == lib.CUDNN_ACTIVATION_CLIPPED_RELU and len(inputs) > 1
    value = np.dtype(accumulator(flat.dtype)).type

    def launch(pointers: list[int], scalars: Sequence[float]) -> None:
        address, coef = activation.value, scalars[2]
        if open_ended:
            coef = float(np.nextafter(value(coef), value(0)))
        call_cudnn(lib.cudnnSetActivationDescriptor, address, mode, lib.CUDNN_PROPAGATE_NAN, coef)
        if mode == lib.CUDNN_ACTIVATION_SWISH:
            call_cudnn(lib.cudnnSetActivationDescriptorSwishBeta, address, coef)
        inner.launch(pointers, scalars)

    return replace(inner, launch=launch)
