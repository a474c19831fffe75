"""Plans radix.cu: a pass for each byte of the keys, from the lowest up."""

from pycudnn.engines import Plan, Target
from pycudnn.engines.kernel import source
from pycudnn.engines.kernel.source import THREADS, Operand, power_of_two
from pycudnn.ops.cumsum import kernel as cumsum
from pycudnn.ops.cumsum.problem import Cumsum
from pycudnn.ops.top_k.passes import Pass, Series, word_of
from pycudnn.ops.top_k.problem import TopK
from pycudnn.problems.dtypes import DTYPES
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import Tensor, ceil_div

_DIGITS = 256
_TILE_BYTES = 2**15


def plan(problem: Problem[TopK], target: Target) -> Plan:
    x, word = problem["x"], word_of(problem)
    length = x.shape[problem.params.axis]
    tile = min(max(power_of_two(length), THREADS), _TILE_BYTES // (2 * DTYPES[word].itemsize))
    lines, tiles = x.size // length, ceil_div(length, tile)

    def ordering(byte: int) -> Pass:
        kept = problem.params.k if byte == x.itemsize - 1 else length
        fields = [*source.divisor(tiles), 8 * byte, kept]
        defines = {"TILE": tile, "SEVERAL": int(tiles > 1), "COUNTING": 0}
        return Pass("radix", length, kept, lines * tiles, fields, defines)

    series = Series(problem, target, [ordering(byte) for byte in range(x.itemsize)])
    if tiles == 1:
        for byte in range(x.itemsize):
            series.add(byte)
        return series.plan()
    steps, table = series.steps, Tensor.dense((lines, _DIGITS * tiles), word)
    counts, ends = steps.temporary(table.nbytes), steps.temporary(table.nbytes)
    sums = cumsum.plan(Problem({"x": table}, {"out": table}, Cumsum(1)), target)
    for byte in range(x.itemsize):
        series.add(byte, {Operand("counts", table): counts}, COUNTING=1)
        steps.add(sums, x=counts, out=ends)
        series.add(byte, {Operand("ends", table): ends})
    return series.plan()
