"""Plans matmul.cu: chooses the size of a tile, and the way in which each operand is read."""

from dataclasses import replace
from functools import partial
from math import prod
from pathlib import Path

from pycudnn.engines import Answer, Choice, Choices, Rewrite, Split, Target
from pycudnn.engines.kernel import source
from pycudnn.engines.kernel.source import Packing, kernel_plan, named, offset_calculator
from pycudnn.ops.matmul import dots
from pycudnn.ops.matmul.stacks import dtype_request, product_alone
from pycudnn.problems.dtypes import accumulator
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import ALIGNED, Tensor, ceil_div

_WIDTH = 4
_DEEPEST = 2**20
"""A thread adds one term after another, and a longer sum would break the accuracy contract."""
_TILINGS = ((16, 8), (16, 4), (8, 4))
"""The threads along a side of a tile, and the elements that each has there."""


def _access(tensor: Tensor, axis: int) -> str:
    """How packs that lie along `axis` can be moved."""
    word = min(_WIDTH * tensor.itemsize, ALIGNED)
    axes = enumerate(zip(tensor.shape, tensor.byte_strides))
    aligned = not any(step % word for other, (size, step) in axes if other != axis and size > 1)
    whole = tensor.strides[axis] == 1 and tensor.alignment >= word and aligned
    return "VECTOR" if whole else "STRIDED"


def _is_deep(tensor: Tensor, side: int, depth: int) -> bool:
    """Whether the summed axis is the faster one in memory."""
    steps = tensor.strides
    return tensor.shape[side] == 1 or (
        tensor.shape[depth] > 1 and abs(steps[depth]) < abs(steps[side])
    )


def plan(problem: Problem[None], target: Target) -> Answer:
    tiles = Choice("tiles", partial(_tiles, problem, target), in_route=False)
    # The tiles may ask for a plainer product, whose dot products must have another route.
    name = f"dots into {problem.output.dtype}" + ", fused" * problem.has_epilogue
    own = [Choice(name, partial(dots.plan, problem, target))] * dots.runs(problem)
    return Choices([*own, tiles])


def _tiles(problem: Problem[None], target: Target) -> Answer:
    if request := dtype_request(problem):
        return request
    if problem.has_epilogue:
        return Rewrite(product_alone(problem))
    a, b, out = problem["a"], problem["b"], problem.output
    *batch, m, n = out.shape
    k, rows, columns = a.shape[-1], out.rank - 2, out.rank - 1
    # Only unsigned arithmetic is sure to wrap around in C++.
    value = "uint32" if a.dtype == "int8" else accumulator(a.dtype)
    if a.dtype == "float32" and k > _DEEPEST:
        pieces = Split({"a": columns, "b": rows}, _DEEPEST)
        return Rewrite(problem.plain()) if problem.scaling == "general" else pieces

    # The largest tile that still gives every multiprocessor one.
    for side, per in _TILINGS[value == "float64" :]:
        tile = side * per
        blocks = prod(batch) * ceil_div(m, tile) * ceil_div(n, tile)
        if blocks >= target.gpu_queue.gpu.multiprocessors and min(m, n) > tile // 2:
            break
    depth = 32 if tile == 32 else 16

    operands = named(problem, "a", "b", "out")
    matrices = [o._replace(tensor=o.tensor.transposed(range(rows))) for o in operands]
    axes = source.fastest_first(tuple(batch), matrices, range(rows))
    a_deep, b_deep = _is_deep(a, rows, columns), _is_deep(b, columns, rows)
    access = [_access(a, columns if a_deep else rows), _access(b, rows if b_deep else columns)]
    # Threads that lie past an edge still compute their offsets.
    reach = max(out.size, *(abs(step) * tile for t in (a, b) for step in t.strides[rows:]))
    defines = {
        "THREADS": side * side,
        "RANK": len(axes),
        "SIDE": side,
        "PER": per,
        "DEPTH": depth,
        "EDGES": int(bool(m % tile or n % tile or k % depth)),
        "A_DEEP": int(a_deep),
        "B_DEEP": int(b_deep),
    }
    geometry = [
        *offset_calculator(axes),
        *source.divisor(ceil_div(n, tile)),
        *source.divisor(ceil_div(m, tile)),
        *(m, a.strides[rows], a.strides[columns]),
        *(n, b.strides[columns], b.strides[rows]),
        k,
        *out.strides[rows:],
    ]
    found = kernel_plan(
        target,
        "matmul",
        [Path(__file__).parent / "matmul.cu"],
        operands,
        geometry,
        blocks,
        value=value,
        positions=reach,
        packing=Packing(_WIDTH, [*access, _access(out, columns)], False),
        scaling=problem.scaling,
        defines=defines,
    )
    # It has no tensor cores, which make the libraries' half products twenty times as fast.
    return replace(found, slow=a.itemsize <= 2 and out.size * k >= 2**32)
