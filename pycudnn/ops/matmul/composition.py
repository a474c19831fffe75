"""A complex matrix product as one real product."""

from pycudnn.engines.answers import Composition
from pycudnn.ops.complex_steps import blocks, interleaved, interleaved_result
from pycudnn.problems.problem import Problem
from pycudnn.runner.composition import Composer
from pycudnn.runner.operation import Operation


def complex_product(op: Operation, problem: Problem[None]) -> Composition:
    steps, last = Composer(problem), problem.output.rank - 1
    a = interleaved(steps, steps["a"], last)
    b = blocks(steps, steps["b"], outputs=last, inputs=last - 1)
    with interleaved_result(steps, steps["out"], last) as out:
        steps.vary(op, problem.plain(), {"a": a, "b": b, "out": out})
    return steps.answer("real matmul")
