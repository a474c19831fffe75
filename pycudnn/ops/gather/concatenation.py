"""Concatenation: a copy for each large array, and one launch for many small ones."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from pycudnn.engines import Plan, Target
from pycudnn.engines.kernel import copy
from pycudnn.engines.kernel.source import THREADS, Operand, divisor, kernel_plan, output_of
from pycudnn.engines.plan import Offset
from pycudnn.engines.steps import Steps
from pycudnn.ops.gather.problem import Concatenation
from pycudnn.problems.copy import copy_problem
from pycudnn.problems.dtypes import accumulator
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import Tensor, ceil_div, merge_axes

_SMALL = 2**19
"""Up to this many elements, a launch costs an array more than a copy's wide accesses save."""
_FEW = 4
"""So few arrays take a copy each, which often needs nothing compiled."""
_PART_WORDS = 460
"""Of the 512 words that CUDA allows a kernel's parameters, those that describe the arrays."""
_UNROLL = 4


class _Part(NamedTuple):
    name: str
    tensor: Tensor
    start: int


def _together(
    problem: Problem[Concatenation], target: Target, parts: Sequence[_Part]
) -> Iterator[Plan]:
    """Plans concatenate.cu. Every launch has all its slots, so one kernel serves every count."""
    out, axis = problem.output, problem.params.axis
    tensors, cut = [out, *(part.tensor for part in parts)], out.order.index(axis)
    slower, faster = (
        merge_axes([out.shape[a] for a in side], [[t.strides[a] for a in side] for t in tensors])
        for side in (out.order[:cut], out.order[cut + 1 :])
    )
    axes = [*slower, (1, tuple(tensor.strides[axis] for tensor in tensors)), *faster][::-1]
    out_strides, *strides = zip(*(steps for _, steps in axes))
    shared = [field for size, _ in axes for field in divisor(size)]
    shared += [*out_strides, out.size // out.shape[axis]]
    slots = _PART_WORDS // (3 + len(axes))
    for first in range(0, len(parts), slots):
        batch = parts[first : first + slots]
        filled = [min(place, len(parts) - 1) for place in range(first, first + slots)]
        geometry, arrays = list(shared), []
        for slot, place in enumerate(filled):
            name, tensor, start = parts[place]
            geometry += [tensor.shape[axis], start, *strides[place]]
            arrays.append(Operand(f"array{slot}", tensor, name))
        yield kernel_plan(
            target,
            "concatenate",
            [Path(__file__).parent / "concatenate.cu"],
            [],
            geometry,
            (ceil_div(max(part.tensor.size for part in batch), THREADS * _UNROLL), len(batch)),
            value=accumulator(out.dtype),
            positions=max(out.span, *(part.tensor.span for part in batch)),
            scaling=problem.scaling,
            others=[*arrays, output_of(problem)],
            defines={"SLOTS": slots, "UNROLL": _UNROLL, "RANK": len(axes), "JOINED": len(faster)},
        )


def plan(problem: Problem[Concatenation], target: Target) -> Plan:
    steps, start, axis, parts = Steps(), 0, problem.params.axis, []
    for name, array in problem.inputs.items():
        if array:
            parts.append(_Part(name, array, start))
            start += array.shape[axis]
    small = [part for part in parts if part.tensor.size <= _SMALL]
    if len(small) > _FEW:
        parts = [part for part in parts if part.tensor.size > _SMALL]
        for launch in _together(problem, target, small):
            steps.add(launch)
    for name, array, start in parts:
        window, offset = problem.output.window([0] * axis + [start], array.shape)
        step = replace(copy_problem(array, window), scaling=problem.scaling)
        steps.add(copy.plan(step, target), x=name, out=Offset("out", offset))
    return steps.plan("concatenate")
