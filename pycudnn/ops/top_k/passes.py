"""Makes one plan of the launches that hand entries on, as entry.cu describes."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from pycudnn.engines import Plan, Target
from pycudnn.engines.kernel import source
from pycudnn.engines.kernel.source import Operand, kernel_plan, named
from pycudnn.engines.plan import Offset
from pycudnn.engines.steps import Steps
from pycudnn.ops.top_k.problem import TopK
from pycudnn.problems.options import INT_LIMIT
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import Tensor

_HERE = Path(__file__).parent


class Pass(NamedTuple):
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
    defines: Mapping[str, int] = {}


def word_of(problem: Problem[TopK]) -> str:
    """The dtype of a key, and of an index."""
    x = problem["x"]
    return "uint64" if x.itemsize == 8 or x.shape[problem.params.axis] >= INT_LIMIT else "uint32"


class Series:
    """The passes of one problem. Each reads what the one before it left, so two arrays serve."""

    def __init__(self, problem: Problem[TopK], target: Target, passes: Sequence[Pass]) -> None:
        self._problem, self._target, self._passes = problem, target, passes
        self._lines = problem["x"].size // problem["x"].shape[problem.params.axis]
        self.steps = Steps()
        rooms = [max(p.stride for p in passes[turn:-1:2]) for turn in range(len(passes[:-1][:2]))]
        self._arrays = [Tensor.dense((self._lines, room, 2), word_of(problem)) for room in rooms]
        self._places = [self.steps.temporary(array.nbytes) for array in self._arrays]

    def add(self, number: int, others: Mapping[Operand, Offset] = {}, **own: int) -> None:
        """Appends a launch of one pass, with any further temporaries and defines."""
        problem, passes, each = self._problem, self._passes, self._passes[number]
        x, axis = problem["x"], problem.params.axis
        operands = named(problem, "x", "values", "indices")
        across = source.fastest_first(x.shape, operands, (a for a in x.order if a != axis))
        along = [operand.tensor.strides[axis] for operand in operands]
        first, last = number == 0, number == len(passes) - 1
        turns = {} if first else {"source": (number - 1) % 2}
        turns |= {} if last else {"runs": number % 2}
        used = {Operand(name, self._arrays[t]): self._places[t] for name, t in turns.items()}
        used |= others
        sizes = self._lines, each.length, 0 if first else passes[number - 1].stride, each.stride
        defines = {"WORD": word_of(problem), "BITS": f"uint{8 * x.itemsize}", "RANK": len(across)}
        plan = kernel_plan(
            self._target,
            f"top_k_{each.template}",
            [_HERE / "entry.cu", _HERE / f"{each.template}.cu"],
            operands,
            [*source.offset_calculator(across), *along, *sizes, *each.fields],
            each.blocks,
            value="float32",
            # A run that has no partner still works out where that would start.
            positions=2 * max(x.size, *(self._lines * p.stride for p in passes)),
            others=list(used),
            defines={**defines, "FIRST": int(first), "LAST": int(last), **each.defines, **own},
        )
        self.steps.add(plan, **{operand.name: place for operand, place in used.items()})

    def plan(self) -> Plan:
        return self.steps.plan(", ".join(dict.fromkeys(each.template for each in self._passes)))
