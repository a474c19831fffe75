"""Boundaries, integer images and complex numbers, around a convolution that has none of them."""

from dataclasses import replace

from pycudnn.engines.answers import Composition
from pycudnn.ops import complex_steps, pointwise, remap
from pycudnn.ops.complex_steps import every_other, interleaved, interleaved_result, part
from pycudnn.ops.convolution.problem import Convolution, shared_layout
from pycudnn.problems.dtypes import COMPLEX, FLOAT8S, FLOATS, SHORT_INTEGERS
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import Tensor
from pycudnn.runner.composition import Composer, Value, scaling_of
from pycudnn.runner.operation import Operation, Recipe

_POINTWISE = complex_steps.unheld(pointwise.FORWARD)


def recipe(problem: Problem[Convolution]) -> Recipe | None:
    """What no engine of a GPU takes as it is.

    Each recipe removes one such thing, and its own convolution comes back here for the rest.
    """
    if problem.output.dtype in COMPLEX:
        return _in_real_numbers
    if problem.params.boundary != "zeros":
        return _padded
    if problem["x"].dtype in SHORT_INTEGERS and _other_factor(problem) in FLOATS:
        return _widened
    return None


def _other_factor(problem: Problem[Convolution]) -> str:
    """The dtype of what x is multiplied by."""
    return problem["w" if "w" in problem.inputs else "y"].dtype


def _as(value: Value, dtype: str) -> Value:
    return value.view(replace(value.tensor, dtype=dtype))


def _widened(op: Operation, problem: Problem[Convolution]) -> Composition:
    steps = Composer(problem)
    wide = steps.temporary(problem["x"].packed(_other_factor(problem)))
    steps.vary(
        op, problem, {"x": complex_steps.copy(steps, steps["x"], wide)}, **scaling_of(problem)
    )
    return steps.answer("widen, convolve", finishes=True)


def _padded(op: Operation, problem: Problem[Convolution]) -> Composition:
    geometry, steps, scaling = problem.params, Composer(problem), scaling_of(problem)
    none = ((0, 0),) * len(geometry.padding)
    inner = replace(problem, params=replace(geometry, padding=none, boundary="zeros"))
    options = geometry.padding, geometry.boundary
    if geometry.direction != "backward_data":
        unused = {"value_high": 0.0, "value_low": 0.0}
        dtype = problem["x"].dtype
        source = _as(steps["x"], "uint8" if dtype in FLOAT8S else dtype)  # It only moves bytes.
        padded = steps.call(remap.PAD, source, options=(*options, "bool"), **unused)
        steps.vary(op, inner, {"x": _as(padded, dtype)}, **scaling)
        return steps.answer("pad, convolve", finishes=True)
    x = problem["x"]
    shape = x.shape[:2] + tuple(n + sum(pair) for n, pair in zip(x.shape[2:], geometry.padding))
    padded = steps.temporary(Tensor.laid_out(shape, x.dtype, shared_layout(problem["y"], x)))
    # alpha comes first, since a half gradient may be in range only once it is scaled.
    steps.vary(op, inner, {"x": padded}, alpha=scaling["alpha"])
    steps.call(remap.PAD_BACKWARD, padded, steps["x"], options=options, beta=scaling["beta"])
    return steps.answer("convolve, fold the padding", finishes=True)


def _in_real_numbers(op: Operation, problem: Problem[Convolution]) -> Composition:
    """Each channel becomes two. Where the channels lie last, or there is one, that is a view.

    The adjoints of the real convolution are those of the complex one, so they conjugate.
    """
    geometry, steps = problem.params, Composer(problem)
    inner = replace(problem.plain(), params=replace(geometry, conjugate=False))
    values = {name: interleaved(steps, steps[name], 1) for name in problem.inputs if name != "w"}
    if geometry.direction == "backward_filter":
        dw = steps["w"]
        sums = complex_steps.real_temporary(steps, dw.tensor, [0, 1], dw.tensor.order)
        steps.vary(op, inner, {**values, "w": sums})
        # A weight's gradient gathers those of the two places in its block that hold each part.
        for row, name in enumerate(("add", "subtract")):
            terms = every_other(sums, {0: row, 1: 0}), every_other(sums, {0: 1 - row, 1: 1})
            steps.call(_POINTWISE, *terms, None, part(dw, bool(row)), options=(name, [None, None]))
    else:
        transposes = geometry.direction == "backward_data" and not geometry.conjugate
        values["w"] = complex_steps.blocks(steps, steps["w"], 0, 1, conjugate=transposes)
        with interleaved_result(steps, steps[problem.output_name], 1) as result:
            steps.vary(op, inner, {**values, problem.output_name: result})
    return steps.answer("real convolution")
