"""Sums that are too long for tensor cores.

Those truncate at each addition, so a sum shrinks in proportion to its length: by 1.6e-3 over 2**20
half products, and by twice that in TF32.
"""

from pycudnn.engines import Rewrite, Split, Target
from pycudnn.problems.dtypes import HALVES
from pycudnn.problems.problem import Problem

_MAX_SERIAL_DEPTH = 2**18
"""At twice as many terms, TF32 would be at the accuracy contract's bound."""
_PIECE = 2**16


def drifts(problem: Problem[None], target: Target, parts: int = 1) -> bool:
    """Whether the sum is too long for a kernel that splits it into so many parts."""
    a = problem["a"]
    tensor_cores = a.dtype in HALVES or (a.dtype == "float32" and target.settings.tf32)
    return tensor_cores and a.shape[-1] > parts * _MAX_SERIAL_DEPTH


def in_pieces(problem: Problem[None]) -> Rewrite | Split:
    """The pieces are added in float32, and any scaling and epilogue come after them."""
    out = problem.output
    if out.dtype in HALVES or not problem.is_plain:
        return Rewrite(problem.plain().with_tensors({"out": out.packed("float32")}))
    return Split({"a": out.rank - 1, "b": out.rank - 2}, _PIECE)
