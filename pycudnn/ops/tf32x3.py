"""What matmul and conv share of `tf32="x3"`: a float32 product as three in TF32.

A number is a high part plus a low one, both exact in TF32. So a * b is

    low(a) * high(b) + high(a) * low(b) + high(a) * high(b)

to some 2**-22, and with the parts side by side along the summed axis that is one product of three
times the depth. An infinity or a NaN is 0 in the first two terms, where a low part could turn its
sign or make it NaN. The small terms come first, while the sum is too small to lose them.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from pycudnn.engines import Answer, Choice, Choices, Engine, Plan, Rewrite, Split, Target
from pycudnn.engines.kernel.elementwise import elementwise_plan
from pycudnn.engines.kernel.source import named
from pycudnn.engines.reference.arrays import Array, engine
from pycudnn.ops.complex_steps import zero
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import Tensor, ceil_div
from pycudnn.runner.composition import Composer, Value
from pycudnn.runner.operation import Operation

ALGORITHM = "three TF32 products"
MAX_DEPTH = 4096
"""The most products in one sum. Tensor cores truncate at each addition, so the error grows in
proportion to their number, and not with its root. At half a unit for every eight terms it is then
about 4e-5 if a kernel takes the parts in the worst order, and a third of that in ours."""
BYTES_PER_ELEMENT = 12
ARCHITECTURES = (80, 90, 100, 103)
"""On the others, tensor cores are at most twice as fast in TF32 as the plain cores in float32."""
_VECTOR = 4


def offering(
    plain: Engine, pays: Callable[[Problem[Any]], bool], split: Callable[..., Answer]
) -> Engine:
    """The engine, with `split(problem, target)` before its own ways where the handle allows that
    and it `pays`.
    """

    def plan(problem: Problem[Any], target: Target) -> Answer:
        allowed = target.settings.tf32x3 and target.gpu_queue.gpu.architecture in ARCHITECTURES
        single = {tensor.dtype for tensor in problem.tensors.values()} == {"float32"}
        if not (allowed and single and pays(problem)):
            return plain(problem, target)
        last = Choice("plain", partial(plain, problem, target), in_route=False)
        return Choices([Choice("x3", partial(split, problem, target)), last])

    return plan


def in_pieces(problem: Problem[Any], axes: dict[str, int], longest: int) -> Answer:
    """Asks for pieces of even length. Where they add up, that is with rounding to nearest."""
    if problem.has_epilogue or problem.scaling == "general":
        return Rewrite(problem.plain())
    total = next(problem[name].shape[axis] for name, axis in axes.items())
    length = ceil_div(total, ceil_div(total, longest))
    return Split(
        axes, ceil_div(length, _VECTOR) * _VECTOR if length + _VECTOR <= longest else length
    )


def _check(x: Tensor, crossed: bool) -> Problem[bool]:
    return Problem({"x": x}, {"out": Tensor.dense((3, *x.shape), x.dtype)}, crossed)


def _kernel(problem: Problem[bool], target: Target) -> Plan:
    out = problem.output
    first = out.transposed(range(1, out.rank)).moved(out.byte_strides[0])
    return elementwise_plan(
        problem.with_tensors({"out": first}),
        target,
        "split",
        named(problem, "x"),
        "crossed(parts_of(x))" if problem.params else "parts_of(x)",
        constants={"apart": out.strides[0]},
        includes=[Path(__file__).with_suffix(".cu")],
    )


def _to_tf32(x: Array) -> Array:
    bits, kept = x.view(np.uint32), np.uint32(0xFFFFE000)
    nearest = ((bits + np.uint32(0x1000)) & kept).view(np.float32)
    return np.where(np.isfinite(nearest), nearest, (bits & kept).view(np.float32))


@engine
def _reference(problem: Problem[bool], x: Array) -> Array:
    finite = np.where(np.isfinite(x), x, 0).astype(np.float32)
    high = _to_tf32(finite)
    pair = _to_tf32(finite - high), high
    return np.stack([*pair[:: -1 if problem.params else 1], np.where(np.isfinite(x), high, x)])


SPLIT = Operation("split", ("x",), _check, {"kernel": _kernel, "reference": _reference})


def split_into(steps: Composer, source: Value, first: Value, apart: int, crossed: bool) -> None:
    """Writes the first part to `first`, and each other `apart` elements further on."""
    shape, strides = (3, *first.tensor.shape), (apart, *first.tensor.strides)
    parts = first.view(replace(first.tensor, shape=shape, strides=strides))
    steps.call(SPLIT, source, parts, options=(crossed,))


def tripled(
    steps: Composer, source: Value, axis: int, order: tuple[int, ...], crossed: bool
) -> Value:
    """A factor with its parts along the summed axis, and then zeros up to a whole vector."""
    shape, size = list(source.tensor.shape), source.tensor.shape[axis]
    shape[axis] = ceil_div(3 * size, _VECTOR) * _VECTOR
    whole = steps.temporary(Tensor.dense(shape, "float32", order))
    first = whole.view(*whole.tensor.window((), source.tensor.shape))
    split_into(steps, source, first, size * whole.tensor.strides[axis], crossed)
    shape[axis] -= 3 * size
    if shape[axis]:
        zero(steps, whole.view(*whole.tensor.window([0] * axis + [3 * size], shape)))
    return whole
