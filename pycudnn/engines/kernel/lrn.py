"""Local response normalisation, and its gradient."""

from dataclasses import replace
from math import prod

from pycudnn.engines import Target
from pycudnn.engines.kernel import source
from pycudnn.engines.kernel.source import POSITION, THREADS, Operand, Packing, ceil_div
from pycudnn.problems.dtypes import accumulator
from pycudnn.problems.lrn import Lrn
from pycudnn.problems.plan import Plan, Problem
from pycudnn.problems.tensor import Tensor

_RUN = 16
"""The channels that one thread takes, so that the cache still holds what its windows share."""


def plan(problem: Problem[Lrn], target: Target) -> Plan:
    lrn, out, out_slot = problem.params, problem.output, problem.output_slots[0]
    channels = out.shape[1]
    numbering = Tensor(out.shape, (0, 1) + (0,) * (out.rank - 2), "int64")
    operands = [
        *(Operand(f"input{slot}", slot, problem.tensor(slot)) for slot in range(out_slot)),
        Operand("channel", POSITION, numbering),
        Operand("out", out_slot, out),
    ]
    run = 1 if abs(out.strides[1]) == 1 else _RUN
    shape = (out.shape[0], ceil_div(channels, run), *out.shape[2:])

    def in_runs(operand: Operand) -> Operand:
        batch, channel, *spatial = operand.tensor.strides
        strides = (batch, channel * run, *spatial)
        return operand._replace(tensor=replace(operand.tensor, shape=shape, strides=strides))

    axes = source.fastest_first(shape, list(map(in_runs, operands)), out.order)
    packing = Packing(1, ["VECTOR"] * len(operands), False)
    value = accumulator(out.dtype)
    defines = source.common_defines(operands, 0, packing, value, problem.scaling, out.size)
    defines |= {"RANK": len(axes), "BACKWARD": int(out_slot > 1)}
    defines |= {"OUT_SLOT": out_slot, "TYPE": out.dtype}
    across = [operand.tensor.strides[1] for operand in operands]
    window = (lrn.size, lrn.before, lrn.after)
    geometry = [*source.walk(axes), *across, prod(shape), run, channels, *window]
    grid = (ceil_div(prod(shape), THREADS), 1)
    return source.kernel_plan(target, ("lrn.cu",), defines, geometry, grid)
