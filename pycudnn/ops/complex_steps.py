"""What the compositions for complex numbers share. Every step of theirs is a real operation.

A complex product is one real product of twice the width. Along the axis that it sums over, and the
one that it makes, each real part is followed by its imaginary part. The weights become 2x2 blocks.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from pycudnn.engines.answers import Composition
from pycudnn.ops.copy import COPY
from pycudnn.problems.copy import copy_problem
from pycudnn.problems.dtypes import COMPLEX
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import Shape, Tensor
from pycudnn.runner.composition import Composer, Value, scaling_of
from pycudnn.runner.operation import Operation, Recipe


def if_complex(recipe: Recipe) -> Callable[[Problem[Any]], Recipe | None]:
    """The `recipe` of an operation that is composed for complex numbers alone."""
    return lambda problem: recipe if problem.output.dtype in COMPLEX else None


def unheld(op: Operation) -> Operation:
    """For a step that the classic engine may refuse, on a handle that is held to that engine."""
    return replace(op, engines={name: op.engines[name] for name in ("kernel", "reference")})


_COPY = unheld(COPY)


def copy(steps: Composer, source: Value, result: Value, factor: float = 1.0) -> Value:
    """Adds a copy or a cast, of any rank."""
    return steps.call(_COPY, source, result, options=(result.tensor.dtype, None), alpha=factor)


def zero(steps: Composer, result: Value) -> None:
    steps.vary(_COPY, copy_problem(None, result.tensor), {"out": result})


def part(value: Value, imaginary: bool) -> Value:
    return value.view(*value.tensor.part(imaginary))


def pairwise(op: Operation, problem: Problem[Any]) -> Composition:
    """The recipe of an operation that does the same to both parts, such as a sum."""
    steps = Composer(problem.in_pairs())
    steps.vary(unheld(op), problem.in_pairs(), {}, **scaling_of(problem))
    return steps.answer("both parts", finishes=True)


def _doubled(shape: Shape, *axes: int) -> Shape:
    return tuple(2 * size if axis in axes else size for axis, size in enumerate(shape))


def every_other(value: Value, starts: dict[int, int]) -> Value:
    """Along each of these axes, the even places from a start of 0, and the odd ones from 1."""
    tensor = value.tensor
    origin = [starts.get(axis, 0) for axis in range(tensor.rank)]
    shape = [size // 2 if axis in starts else size for axis, size in enumerate(tensor.shape)]
    first, offset = tensor.window(origin, shape)
    return value.view(replace(first, strides=_doubled(first.strides, *starts)), offset)


def _beside(value: Value, axis: int) -> Value:
    """A complex value as a real one, whose parts are on a new axis after `axis`."""
    rank = value.tensor.rank
    return value.view(
        value.tensor.pairs().transposed([*range(axis + 1), rank, *range(axis + 1, rank)])
    )


def _in_place(value: Value, axis: int) -> Value | None:
    """The parts interleaved along an axis, if they already lie so."""
    view = _beside(value, axis).tensor.view(_doubled(value.tensor.shape, axis))
    return value.view(view) if view else None


def without_repeats(value: Value, *kept: int) -> Value:
    """Without its repeats along broadcast axes, so that a copy stays as small as the original."""
    axes = enumerate(zip(value.tensor.shape, value.tensor.strides))
    shape = tuple(size if step or axis in kept else 1 for axis, (size, step) in axes)
    return value.view(replace(value.tensor, shape=shape))


def real_temporary(
    steps: Composer, like: Tensor, axes: Sequence[int], order: Sequence[int] | None = None
) -> Value:
    """Room for a complex tensor, with these axes twice as long."""
    return steps.temporary(Tensor.dense(_doubled(like.shape, *axes), COMPLEX[like.dtype], order))


def repeated(value: Value, shape: Shape) -> Value:
    return value if value.tensor.shape == shape else value.view(value.tensor.broadcast(shape))


def interleaved(steps: Composer, value: Value, axis: int) -> Value:
    """A complex input as a real one, with its parts interleaved along an axis."""
    if view := _in_place(value, axis):
        return view
    once = without_repeats(value, axis)
    source, real = (
        _beside(once, axis),
        real_temporary(steps, once.tensor, [axis], once.tensor.order),
    )
    copy(steps, source, real.view(real.tensor.reshaped(source.tensor.shape)))
    return repeated(real, _doubled(value.tensor.shape, axis))


@contextmanager
def interleaved_result(steps: Composer, value: Value, axis: int) -> Iterator[Value]:
    """Where the steps within should write a complex output, with its parts along an axis."""
    if view := _in_place(value, axis):
        yield view
        return
    real, result = (
        real_temporary(steps, value.tensor, [axis], value.tensor.order),
        _beside(value, axis),
    )
    yield real
    copy(steps, real.view(real.tensor.reshaped(result.tensor.shape)), result)


def blocks(
    steps: Composer, weights: Value, outputs: int, inputs: int, conjugate: bool = False
) -> Value:
    """Each weight a + bi as [[a, -b], [b, a]], with its rows along the axis `outputs`."""
    once, sign = without_repeats(weights, outputs, inputs), -1.0 if conjugate else 1.0
    real = real_temporary(steps, once.tensor, [outputs, inputs], once.tensor.order)
    for row, column, factor in (0, 0, 1.0), (0, 1, -sign), (1, 0, sign), (1, 1, 1.0):
        place = every_other(real, {outputs: row, inputs: column})
        copy(steps, part(once, row != column), place, factor)
    return repeated(real, _doubled(weights.tensor.shape, outputs, inputs))
