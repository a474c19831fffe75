"""Attention as cuDNN's graphs of many small operations, which it recognises and fuses.

It recognises them by their exact order and dtypes. A graph that is merely equivalent finds no
engine, or one that no longer skips the tiles which a mask hides.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from math import inf

from pycudnn.engines.graph.operation_graph import OperationGraph
from pycudnn.ops.attention.problem import ADDENDS, LENGTHS, Attention
from pycudnn.problems.tensor import Shape, Tensor


@dataclass(frozen=True)
class Fused:
    """All that a graph depends on.

    Attributes:
        tensors: its operands, in rank 4. The mask is one more bias. Either both lengths are here,
            as int32, or neither. "offsets of q" makes q ragged, and so on. A backward pass has the
            scratch "delta", and also "partial dq" if it may add up dq in any order.
    """

    tensors: Mapping[str, Tensor]
    attention: Attention

    @property
    def key(self) -> object:
        return *self.tensors.items(), self.attention


class _Nodes:
    def __init__(self, fused: Fused) -> None:
        self.graph, self.tensors, self.band = OperationGraph(), fused.tensors, fused.attention
        self.dtype = self.tensors["q"].dtype
        self.scores = (*self.tensors["q"].shape[:3], self.tensors["k"].shape[2])

    def array(self, name: str, transposed: bool = False) -> str:
        tensor, offsets = self.tensors[name], f"offsets of {name}"
        offsets = self.array(offsets) if offsets in self.tensors else ""
        if transposed:
            return self.graph.array(f"{name}.T", tensor.transposed((0, 1, 3, 2)), name, offsets)
        return self.graph.array(name, tensor, name, offsets)

    def tensor(self, name: str) -> Tensor:
        return self.graph.tensors[name].tensor

    def virtual(self, shape: Shape, dtype: str = "float32") -> str:
        return self.graph.virtual(Tensor.dense(shape, dtype), dtype)

    def pointwise(
        self, mode: str, x: str, *others: str, dtype: str = "float32", y: str = "", **more: int
    ) -> str:
        y = y or self.virtual(self.tensor(x).shape, dtype)
        compute = dtype if dtype in ("int32", "bool") and not more else "float32"
        ports = {"x": x, **dict(zip("bt", others)), "y": y}
        self.graph.add("POINTWISE", ports, mode=mode, compute=compute, **more)
        return y

    def times(self, x: str, factor: float, dtype: str = "float32", y: str = "") -> str:
        return self.pointwise("MUL", x, self.graph.constant(factor), dtype=dtype, y=y)

    def reduce(self, operator: str, x: str, y: str = "") -> str:
        """By default, over the last axis."""
        y = y or self.virtual((*self.tensor(x).shape[:3], 1))
        self.graph.add("REDUCTION", {"x": x, "y": y}, operator=operator)
        return y

    def matmul(self, a: str, b: str, c: str, queries: str, keys: str) -> str:
        """`queries` and `keys` say which of the sizes M, N and K each length stands for."""
        ports = {"a": a, "b": b, "c": c}
        for size, name in zip((queries, keys), LENGTHS):
            if name in self.tensors:
                ports[f"gemm_{size}_override"] = self.array(name)
        self.graph.add("MATMUL", ports, compute="float32")
        return c

    def products(self, rows: str, columns: str) -> str:
        left, right = self.array(rows), self.array(columns, transposed=True)
        return self.matmul(left, right, self.virtual(self.scores), "m", "n")

    def transpose(self, x: str) -> str:
        y = self.graph.virtual(self.tensor(x).transposed((0, 1, 3, 2)), self.dtype)
        offsets = self.graph.tensors[x].offsets
        self.graph.tensors[y] = self.graph.tensors[y]._replace(offsets=offsets)
        self.graph.add("RESHAPE", {"x": x, "y": y})
        return y

    def indices(self, s: str) -> list[str]:
        return [self.pointwise("GEN_INDEX", s, dtype="int32", axis=axis) for axis in (2, 3)]

    def hide(self, s: str, unless: str) -> str:
        return self.pointwise("BINARY_SELECT", s, self.graph.constant(-inf), unless)

    def biased_scores(self) -> str:
        """Scaled, biased, and cut to the lengths."""
        s = self.pointwise("MUL", self.products("q", "k"), self.graph.value("scale"))
        for name in ADDENDS:
            s = self.pointwise("ADD", s, self.array(name)) if name in self.tensors else s
        if LENGTHS[0] not in self.tensors:
            return s
        within = [
            self.pointwise("CMP_LT", index, self.array(name), dtype="bool")
            for index, name in zip(self.indices(s), LENGTHS)
        ]
        return self.hide(s, self.pointwise("LOGICAL_AND", *within, dtype="bool"))

    def banded(self, s: str) -> str:
        band, ragged = self.band, LENGTHS[0] in self.tensors

        def moved(mode: str, index: str, by: str | int) -> str:
            if isinstance(by, int):
                return self.pointwise(mode, index, self.graph.constant(by, "int32"), dtype="int32")
            return self.pointwise(mode, index, self.array(by), dtype="int32")

        queries, keys = LENGTHS if ragged else self.scores[2:]
        if band.after is not None:
            row, column = self.indices(s)
            if band.bottom_right:
                row = moved("SUB", moved("ADD", row, keys), queries)
            row = moved("ADD", row, band.after) if band.after else row
            s = self.hide(s, self.pointwise("CMP_GE", row, column, dtype="bool"))
        if band.before is not None:
            (row, column), width = self.indices(s), band.before + 1
            if band.bottom_right and ragged:
                column = moved("ADD", moved("SUB", moved("ADD", column, width), keys), queries)
            else:
                width -= (self.scores[3] - self.scores[2]) * band.bottom_right
                column = self.pointwise("ADD", column, self.graph.constant(float(width)))
            s = self.hide(s, self.pointwise("CMP_GT", column, row, dtype="bool"))
        return s

    def kept(self) -> str:
        """Dropout's mask, of zeros and ones."""
        ports = {"seed": self.array("seed"), "offset": self.array("offset")}
        ports["y"] = self.virtual(self.scores)
        self.graph.add("RNG", ports, probability=1 - self.band.dropout)
        return ports["y"]

    def key_gradient(self, weights: str, rows: str, name: str) -> None:
        """dk or dv. With grouped heads, each query head has its own, and those are summed."""
        result = self.array(name)
        batch, heads, keys, width = self.tensor(result).shape
        grouped = heads < self.scores[1]
        each = self.virtual((batch, self.scores[1], keys, width), self.dtype) if grouped else result
        self.matmul(self.transpose(weights), self.array(rows), each, "k", "m")
        if grouped:
            self.reduce("ADD", each, result)


def forward(fused: Fused) -> OperationGraph:
    nodes, rate = _Nodes(fused), fused.attention.dropout
    s = nodes.banded(nodes.biased_scores())
    peak = nodes.reduce("MAX", s)
    exponentials = nodes.pointwise("EXP", nodes.pointwise("SUB", s, peak))
    total = nodes.reduce("ADD", exponentials)
    # There is no engine without the stats, even where nobody wants them.
    stats = nodes.array("stats") if "stats" in fused.tensors else ""
    nodes.pointwise("ADD", peak, nodes.pointwise("LOG", total), y=stats)
    p = nodes.pointwise("DIV", exponentials, total, dtype="float32" if rate else nodes.dtype)
    if rate:
        p = nodes.times(nodes.pointwise("MUL", p, nodes.kept()), 1 / (1 - rate), nodes.dtype)
    nodes.matmul(p, nodes.array("v"), nodes.array("out"), "m", "k")
    return nodes.graph


def backward(fused: Fused) -> OperationGraph:
    nodes, rate = _Nodes(fused), fused.attention.dropout
    kept = nodes.kept() if rate else ""
    total = nodes.reduce("ADD", nodes.pointwise("MUL", nodes.array("dy"), nodes.array("y")))
    delta = nodes.times(total, 1 - rate, y=nodes.array("delta"))
    s = nodes.pointwise("SUB", nodes.biased_scores(), nodes.array("stats"))
    p = nodes.pointwise("EXP", nodes.banded(s))
    dropped = nodes.times(nodes.pointwise("MUL", p, kept), 1 / (1 - rate)) if rate else p
    nodes.key_gradient(dropped, "dy", "dv")
    dp = nodes.products("dy", "v")
    dp = nodes.pointwise("MUL", dp, kept) if rate else dp
    ds = nodes.pointwise("MUL", nodes.pointwise("SUB", dp, delta), p)
    ds = nodes.times(ds, 1 / (1 - rate)) if rate else ds
    if "dbias" in fused.tensors:
        nodes.reduce("ADD", ds, nodes.array("dbias"))
    ds = nodes.pointwise("MUL", ds, nodes.graph.value("scale"))
    nodes.key_gradient(ds, "q", "dk")
    first = "partial dq" if "partial dq" in fused.tensors else "dq"
    k = nodes.transpose(nodes.array("k", transposed=True))
    nodes.matmul(ds, k, nodes.array(first), "m", "k")
    if first != "dq":
        nodes.pointwise("IDENTITY", first, y=nodes.array("dq"))
    return nodes.graph
