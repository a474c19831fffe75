"""Plans the launches of select.cu and merge.cu that leave one run of k entries for each line."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from pycudnn.engines import Plan, Target
from pycudnn.engines.kernel import source
from pycudnn.engines.kernel.source import THREADS, Operand, kernel_plan, named, power_of_two
from pycudnn.engines.steps import Steps
from pycudnn.ops.top_k.problem import TopK
from pycudnn.problems.options import INT_LIMIT
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import Tensor, ceil_div

_HERE = Path(__file__).parent
_TILE = 2048
_TILE_THREADS = 512


class _Pass(NamedTuple):
    """One launch.

    Attributes:
        length: the elements or entries that it reads in each line.
        stride: the room that its result takes for each line.
        fields: the rest of its Geometry.
    """

    template: str
    length: int
    stride: int
    blocks: int
    fields: list[int]


def _selection(lines: int, length: int, k: int) -> _Pass:
    segment, run = min(power_of_two(length), _TILE), min(power_of_two(k), _TILE)
    groups, segments = ceil_div(lines, _TILE // segment), ceil_div(length, segment)
    logs = segment.bit_length() - 1, run.bit_length() - 1
    fields = [*source.divisor(groups), *logs, k if segments == 1 else run]
    return _Pass("select", length, segments * run, groups * segments, fields)


def _merges(lines: int, length: int, k: int) -> Iterator[_Pass]:
    """From tiles that have been sorted whole."""
    run = _TILE
    while length > run:
        kept = min(2 * run, k)
        pairs, rest = divmod(length, 2 * run)
        merged = pairs * kept + min(rest, kept)
        fields = [*source.divisor(length), *source.divisor(run), kept]
        yield _Pass("merge", length, merged, ceil_div(lines * length, THREADS), fields)
        length, run = merged, kept


def _passes(lines: int, length: int, k: int) -> list[_Pass]:
    passes = [_selection(lines, length, k)]
    if power_of_two(k) >= _TILE:  # A tile would hold only one run, and could discard nothing.
        return [*passes, *_merges(lines, length, k)]
    while passes[-1].length > _TILE:
        passes.append(_selection(lines, passes[-1].stride, k))
    return passes


def plan(problem: Problem[TopK], target: Target) -> Plan:
    x, k, axis = problem["x"], problem.params.k, problem.params.axis
    operands, length = named(problem, "x", "values", "indices"), x.shape[axis]
    across = source.fastest_first(x.shape, operands, (a for a in x.order if a != axis))
    lines, along = x.size // length, [operand.tensor.strides[axis] for operand in operands]
    word = "uint64" if x.itemsize == 8 or length >= INT_LIMIT else "uint32"
    passes, steps = _passes(lines, length, k), Steps()
    # No pass leaves more than the one before it, so two arrays serve them all in turn.
    arrays = [Tensor.dense((lines, each.stride, 2), word) for each in passes[:-1][:2]]
    places = [steps.temporary(array.nbytes) for array in arrays]

    for number, each in enumerate(passes):
        first, last = number == 0, number == len(passes) - 1
        used = {} if first else {"source": (number - 1) % 2}
        used |= {} if last else {"runs": number % 2}
        strides = 0 if first else passes[number - 1].stride, each.stride
        defines = {"WORD": word, "RANK": len(across), "FIRST": int(first), "LAST": int(last)}
        if each.template == "select":
            defines |= {"TILE": _TILE, "THREADS": _TILE_THREADS}
        launch = kernel_plan(
            target,
            f"top_k_{each.template}",
            [_HERE / "entry.cu", _HERE / f"{each.template}.cu"],
            operands,
            [*source.offset_calculator(across), *along, lines, each.length, *strides, *each.fields],
            each.blocks,
            value="float32",
            # A run that has no partner still works out where that would start.
            positions=2 * max(x.size, lines * passes[0].stride),
            others=[Operand(name, arrays[turn]) for name, turn in used.items()],
            defines=defines,
        )
        steps.add(launch, **{name: places[turn] for name, turn in used.items()})
    return steps.plan(", ".join(dict.fromkeys(each.template for each in passes)))
