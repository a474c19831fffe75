"""A float32 matmul as three TF32 products. ops/tf32x3.py describes the method."""

from dataclasses import replace

from pycudnn.engines import Answer, Refusal, Rewrite, Target
from pycudnn.ops import tf32x3
from pycudnn.ops.complex_steps import repeated, without_repeats
from pycudnn.ops.tf32x3 import BYTES_PER_ELEMENT, MAX_DEPTH
from pycudnn.problems.problem import Problem
from pycudnn.runner.composition import Composer, Value, scaling_of
from pycudnn.runner.operation import Operation

_MIN_DEPTH = 256
"""Shorter pieces would spend their time on reading and writing the result."""


def _factors(steps: Composer, rank: int) -> list[Value]:
    """A matrix that the batch shares is split once."""
    return [without_repeats(steps[name], rank - 2, rank - 1) for name in "ab"]


def pays(problem: Problem[None]) -> bool:
    out, depth = problem.output, problem["a"].shape[-1]
    split = sum(each.tensor.size for each in _factors(Composer(problem), out.rank))
    return out.size * depth > 256 * split + 2**29


def plan(op: Operation, problem: Problem[None], target: Target) -> Answer:
    # In TF32 the libraries may fuse other activations with no more than its precision.
    if problem.activation and problem.activation[0] != "relu":
        return Rewrite(problem.plain())
    steps, depth, last = Composer(problem), problem["a"].shape[-1], problem.output.rank - 1
    a, b = _factors(steps, last + 1)
    lines = (a.tensor.size + b.tensor.size) // depth
    most = min(target.settings.workspace_limit // (BYTES_PER_ELEMENT * lines), MAX_DEPTH)
    if most < min(depth, _MIN_DEPTH):
        return Refusal("the parts of the factors need more than workspace_limit")
    if most < depth:
        return tf32x3.in_pieces(problem, {"a": last, "b": last - 1}, most)
    values, batch = {}, problem.output.shape[:-2]
    # Tensor cores read TF32 fastest along the summed axis.
    for name, factor, axis, other in ("a", a, last, last - 1), ("b", b, last - 1, last):
        parts = tf32x3.tripled(steps, factor, axis, (*range(last - 1), other, axis), name == "b")
        values[name] = repeated(parts, batch + parts.tensor.shape[-2:])
    steps.vary(op, problem, values, **scaling_of(problem))
    composed = steps.answer(tf32x3.ALGORITHM, finishes=True)
    in_tf32 = replace(target, settings=replace(target.settings, tf32=True, tf32x3=False))
    *splits, (product, sources) = composed.steps
    return replace(composed, steps=[*splits, (lambda _: product(in_tf32), sources)])
