"""The name under which a problem's tuning result, and a pin for it, are found in any process.

Users have these stored, so the text that is hashed is a format, and is spelled out here in full. It
looks like Python, but follows no class. Whatever is added must leave it as it is at its default.
"""

from hashlib import sha256
from typing import Any

from pycudnn.engines import Settings
from pycudnn.problems.problem import Operands, Problem
from pycudnn.runner.operation import Operation


def _group(operands: Operands) -> str:
    entries = [
        f"Tensor(shape={t.shape}, strides={t.strides}, dtype={t.dtype!r}, alignment={t.alignment})"
        if t
        else "None"
        for t in operands.values()
    ]
    return f"({', '.join(entries)}{',' * (len(entries) == 1)})"


def fingerprint(op: Operation, problem: Problem[Any], settings: Settings) -> str:
    addends = {n: t for n, t in problem.addends.items() if t or n not in op.later_addends}
    scales = f", scales={_group(problem.scales)}" if problem.scales else ""
    tf32 = "x3" if settings.tf32x3 else settings.tf32
    text = (
        f"({op.name!r}, Problem(inputs={_group(problem.inputs)}, "
        f"outputs={_group(problem.outputs)}, params={op.spell(problem.params)}, "
        f"addends={_group(addends)}, updated={_group(problem.updated)}, "
        f"scaling={problem.scaling!r}, activation={problem.activation}, "
        f"result_shapes={problem.result_shapes}, empty_value={problem.empty_value}{scales}), "
        f"Settings(tf32={tf32!r}, deterministic={settings.deterministic}, autotune=False, "
        f"workspace_limit={settings.workspace_limit}, engine={settings.engine!r}))"
    )
    return sha256(text.encode()).hexdigest()
