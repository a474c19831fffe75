"""Which calls are worth a plan that must be compiled for their shape, which takes about 0.5 s.

Tuned and captured calls are, and so are the first few shapes that a layer meets. A layer that goes
on meeting new ones would spend far longer compiling than its plans could save.
"""

from typing import Any

from pycudnn._ffi.owner import captures
from pycudnn.engines import Target
from pycudnn.problems.problem import Problem
from pycudnn.runner.operation import Operation

FIRST_SHAPES = 4
MAX_LAYERS = 1024


def worth_compiling(op: Operation, problem: Problem[Any], target: Target) -> bool:
    """For a call that is not tuned. It counts the call's shape among those of its layer."""
    if op.layer is None:
        return True
    if target.settings.deterministic:  # The bits must depend on neither history nor a capture.
        return False
    if captures:
        return True
    dtypes = tuple((name, tensor.dtype) for name, tensor in problem.tensors.items())
    layer = op.name, op.layer(problem), dtypes, problem.activation, problem.scaling
    layers, shape = target.layers, tuple(problem.tensors.values())
    # The layer that has gone longest without planning stands first, and is forgotten first.
    layers[layer] = shapes = layers.pop(layer, set())
    if len(layers) > MAX_LAYERS:
        del layers[next(iter(layers))]
    if len(shapes) < FIRST_SHAPES:
        shapes.add(shape)
    return shape in shapes
