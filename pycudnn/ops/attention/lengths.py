"""Plans lengths.cu."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from pycudnn.engines import Plan, Target
from pycudnn.engines.kernel.source import THREADS, Operand, kernel_plan, named
from pycudnn.ops.attention.block_kernels import PRELUDE
from pycudnn.ops.attention.problem import LENGTHS, Attention, score_shape
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import ALIGNED, Tensor, ceil_div


class Tables(NamedTuple):
    """
    Attributes:
        capacity: the samples of cuDNN's plan.
        fold: how many of those each of the caller's is, by its heads.
        ragged: the operands that have a table of offsets.
    """

    capacity: int
    fold: int = 1
    ragged: Sequence[str] = ()

    @property
    def tensor(self) -> Tensor:
        return Tensor.dense((2 + len(self.ragged), ceil_div(self.capacity + 1, 4) * 4), "int32")


def plan(
    problem: Problem[Attention], target: Target, tables: Tables | None, cleared: Sequence[str]
) -> Plan:
    """Writes the operand "tables", and zeros past the lengths in the `cleared` outputs."""
    batch, _, queries, keys = score_shape(problem)
    operands = named(problem, *LENGTHS, *cleared)
    strides, rows, most = [], [], 1
    if tables:
        operands.append(Operand("tables", tables.tensor))
        for tensor in (problem[name] for name in tables.ragged):
            within = tensor.shape[1] // tables.fold * tensor.strides[1]
            strides += [tensor.strides[0] if batch > 1 else tensor.span, within]
    for name in cleared:
        tensor = problem[name]
        word = 1 if name == "stats" else ALIGNED // tensor.itemsize
        strides += [tensor.shape[1], (*tensor.shape, 1)[3] // word]
        strides += [stride // word for stride in tensor.strides[:3]]
        rows.append(f"X({name}, {'uint4' if word > 1 else 'uint32'}, {int(name in ('dk', 'dv'))})")
        most = max(most, tensor.size // (batch * word))
    per_sample = min(ceil_div(most, 8 * THREADS), ceil_div(1024, batch))
    steps = [problem[name].strides[0] if name in problem.tensors else 0 for name in LENGTHS]
    sizes = [batch, *((tables.fold, tables.capacity) if tables else (1, batch)), queries, keys]
    table_count, table_step = tables.tensor.shape if tables else (0, 0)
    defines: dict[str, object] = {"TABLES": table_count, "CLEARED(X)": " ".join(rows)}
    for name, side, whole in zip(LENGTHS, ("q", "kv"), ("g.queries", "g.keys")):
        given = f"call.{name}[sample * g.{side}_step]"
        defines[f"{side.upper()}_LENGTH"] = given if name in problem.tensors else whole
    return kernel_plan(
        target,
        "attention_lengths",
        [PRELUDE, Path(__file__).with_suffix(".cu")],
        [],
        [*sizes, *steps, table_step, per_sample, *strides],
        batch * per_sample,
        value="float32",
        others=operands,
        defines=defines,
    )
