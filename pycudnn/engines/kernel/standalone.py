"""For templates that do their own indexing, and take from common.cu only its types."""

from pycudnn.engines.kernel.source import THREADS
from pycudnn.problems.dtypes import accumulator


def standalone_defines(dtype: str) -> dict[str, object]:
    """What common.cu needs, and TYPE."""
    return {
        "INDEX": "int64",
        "UNSIGNED_INDEX": "uint64",
        "VALUE": accumulator(dtype),
        "THREADS": THREADS,
        "WIDTH": 1,
        "SCALING": "NONE",
        "OPERANDS": 1,
        "INPUTS(X)": "",
        "TYPE": dtype,
    }
