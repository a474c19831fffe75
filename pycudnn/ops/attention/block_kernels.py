"""The steps between the products of a block of attention."""

from dataclasses import replace
from pathlib import Path

from pycudnn.engines import Plan, Target
from pycudnn.engines.kernel.elementwise import elementwise_plan
from pycudnn.engines.kernel.reduction import SUM, Reducer, reduction_plan
from pycudnn.engines.kernel.source import POSITION, Operand, index_along, named, output_of
from pycudnn.engines.plan import renamed
from pycudnn.ops.attention.problem import LENGTHS, Block, has_lengths
from pycudnn.ops.dropout.kernel import RANDOM
from pycudnn.problems.problem import Problem

PRELUDE = Path(__file__).with_name("prelude.cu")


def plan_weights(problem: Problem[Block], target: Target) -> Plan:
    x, band = problem["x"], problem.params.attention
    inputs, seen = named(problem, *problem.inputs), ["mask"] * ("mask" in problem.tensors)
    queries, keys = (
        f"clamped({name}, call.{most})" if name in problem.tensors else f"int(call.{most})"
        for name, most in zip(LENGTHS, ("queries", "keys"))
    )
    i, j = "(int(call.row) + int(i))", "(int(call.column) + int(j))"
    diagonal = f"{i} + {keys} - {queries}" if band.bottom_right else i
    limits = [f"{i} < {queries} && {j} < {keys}"] * has_lengths(problem)
    limits += [f"{j} >= {diagonal} - int(call.before)"] * (band.before is not None)
    limits += [f"{j} <= {diagonal} + int(call.after)"] * (band.after is not None)
    if limits:
        inputs += [index_along("i", 2, x.shape), index_along("j", 4, x.shape)]
    defines = {
        "SEEN": " && ".join(seen + limits) or "true",
        "BIAS": "bias" if "bias" in problem.tensors else 0,
        "STATS": int("stats" in problem.tensors),
    }
    *_, queries_in_all, keys_in_all = problem.params.whole
    constants = {"queries": queries_in_all, "keys": keys_in_all}
    constants |= {"before": band.before or 0, "after": band.after or 0}
    reducer = Reducer(
        "attention_weights",
        x.dtype,
        inputs,
        [4],
        named(problem, "stats"),
        output_of(problem),
        defines=defines,
        template=PRELUDE.with_name("weights.cu"),
        includes=[PRELUDE],
        words=2,
        scalars=["scale", "row", "column", *constants],
    )
    return renamed(reduction_plan(reducer, target), **constants)


def plan_weights_backward(problem: Problem[None], target: Target) -> Plan:
    """Softmax's gradient, but a key that is not seen has none, however large its value."""
    terms = {"TERM": "p == 0 ? 0 : p * dp", "APPLIED": "p == 0 ? 0 : p * (dp - total)"}
    name, inputs = "attention_weights_backward", named(problem, "p", "dp")
    reducer = Reducer(
        name, problem["p"].dtype, inputs, [4], applied=output_of(problem), defines=SUM | terms
    )
    return reduction_plan(reducer, target)


def plan_drop(problem: Problem[Block], target: Target) -> Plan:
    x, rate = problem["x"], problem.params.attention.dropout
    key = Operand("key", replace(problem["key"], shape=(1,)))
    inputs = [
        Operand("x", x),
        key,
        Operand("position", problem.params.positions(x.shape), POSITION),
    ]
    kept = "word_at(key, uint64(call.first) + position) >> 32 >= uint64(ceil(call.least))"
    return elementwise_plan(
        problem,
        target,
        "attention_dropout",
        inputs,
        f"x * ({kept} ? value_t(call.factor) : 0)",
        scalars=["first"],
        constants={"least": rate * 2**32, "factor": 1 / (1 - rate) if rate < 1 else 0.0},
        includes=[RANDOM],
    )
