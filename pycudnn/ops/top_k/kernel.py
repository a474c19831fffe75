"""Chooses how to find the k largest, and plans the ways that compare entries."""

from collections.abc import Iterator
from math import isqrt

from pycudnn.engines import Plan, Target
from pycudnn.engines.kernel import source
from pycudnn.engines.kernel.source import THREADS, power_of_two
from pycudnn.ops.reduction.kernel import locate
from pycudnn.ops.top_k import radix
from pycudnn.ops.top_k.passes import Pass, Series
from pycudnn.ops.top_k.problem import TopK
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import ceil_div

_TILE = 2048
_TILE_THREADS = 512
_LARGE = 2**19
"""With fewer elements, the count of launches matters more than the work that each does."""
_MAX_MEMBERS = 32
"""One thread reads all of a group, so larger groups would leave the GPU idle."""


def _selection(lines: int, length: int, k: int, unsorted: bool = False) -> Pass:
    segment, run = min(power_of_two(length), _TILE), min(power_of_two(k), _TILE)
    groups, segments = ceil_div(lines, _TILE // segment), ceil_div(length, segment)
    logs = segment.bit_length() - 1, run.bit_length() - 1
    fields = [*source.divisor(groups), *logs, k if segments == 1 else run]
    defines = {"TILE": _TILE, "THREADS": _TILE_THREADS, "UNSORTED": int(unsorted)}
    return Pass("select", length, segments * run, groups * segments, fields, defines)


def _merges(lines: int, length: int, k: int) -> Iterator[Pass]:
    """From tiles that have been sorted whole."""
    run = _TILE
    while length > run:
        kept = min(2 * run, k)
        pairs, rest = divmod(length, 2 * run)
        merged = pairs * kept + min(rest, kept)
        fields = [*source.divisor(length), *source.divisor(run), kept]
        yield Pass("merge", length, merged, ceil_div(lines * length, THREADS), fields)
        length, run = merged, kept


def _ranking(lines: int, length: int, k: int) -> list[Pass]:
    """The passes that leave one run of k entries for each line."""
    passes = [_selection(lines, length, k, unsorted=True)]
    if power_of_two(k) >= _TILE:  # A tile would hold only one run, and could discard nothing.
        return [*passes, *_merges(lines, length, k)]
    while passes[-1].length > _TILE:
        passes.append(_selection(lines, passes[-1].stride, k))
    return passes


def _by_groups(lines: int, length: int, k: int) -> list[Pass]:
    """The two rankings have least to do where they are equally long."""
    members = min(isqrt(length // k), _MAX_MEMBERS)
    groups, passes = ceil_div(length, members), list[Pass]()
    for read, made in (length, groups), (k, k * members):
        fields = [field for n in (made, groups, members) for field in source.divisor(n)]
        blocks = ceil_div(lines * made, THREADS)
        passes += Pass("groups", read, made, blocks, [*fields, length]), *_ranking(lines, made, k)
    return passes


def plan(problem: Problem[TopK], target: Target) -> Plan:
    x, k, axis = problem["x"], problem.params.k, problem.params.axis
    if k == 1:
        return locate(problem, target, [axis], "max", "best", "mark")
    length = x.shape[axis]
    # A radix sort's cost grows with the itemsize, and that of groups with the root of k / length.
    if x.size >= _LARGE and k > 128 * x.itemsize and length * x.itemsize**2 < 256 * k:
        return radix.plan(problem, target)
    grouped = x.size >= 2 * _LARGE and length > _TILE and length >= 16 * k
    passes = (_by_groups if grouped else _ranking)(x.size // length, length, k)
    series = Series(problem, target, passes)
    for number in range(len(passes)):
        series.add(number)
    return series.plan()
