"""The faults of cuDNN that belong to some of its engines, versions or GPUs.

The heuristic's choice, a tuned one, a pin and a stored result are all built through the same
search, which asks here. So none can bring back an engine that this table bars.
"""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from pycudnn._ffi import loader

Version = tuple[int, ...]

Remedy = Literal[
    "barred",
    "barred, and avoided by classic calls",
    "treated as Winograd",
    "given a length mask",
    "planned for each shape",
]

MAX_TMA_PADDING = 15
"""The most that the signed five bits of a TMA descriptor hold."""
WIDE_PADDING = f"padding over {MAX_TMA_PADDING}"
DEPTHWISE = "depthwise over a multiple of 8 channels"
MISALIGNED_PRODUCT = "half 1x1 with misaligned rows"

_PYTORCH = "https://github.com/pytorch/pytorch/"
_FRONTEND = "NVIDIA's cudnn-frontend: sdpa_support_surface.h, scaled_dot_product_flash_attention.h"
_MEASURED = "measured with cuDNN 9.19 on an H200"


@dataclass(frozen=True)
class Erratum:
    """
    Attributes:
        operation: a pass of convolution, "fused forward", "matmul", or "attention" for both of its
            passes. Each numbers its engines anew.
        engine: its number, or None for all.
        traits: what a call must have to meet the fault, in the words of the operation's family.
        since, fixed: the first cuDNN with the fault, and the first that is known to be without it.
        gpus: the compute capabilities that have it, as 86 for 8.6, or None for all.
        cublas_fixed: for a fault in a kernel that cuDNN takes from cuBLASLt, the first without it.
    """

    operation: str
    engine: int | None
    symptom: str
    source: str
    traits: tuple[str, ...] = ()
    since: Version = (9,)
    fixed: Version | None = None
    gpus: Collection[int] | None = None
    cublas_fixed: Version | None = None
    remedy: Remedy = "barred"

    def holds(self, architecture: int, version: Version) -> bool:
        """Whether this GPU has the fault with this cuDNN, and the cuBLASLt in use."""
        return (
            self.since <= version
            and not (self.fixed and version >= self.fixed)
            and (self.gpus is None or architecture in self.gpus)
            and not (self.cublas_fixed and loader.cublaslt().version >= self.cublas_fixed)
        )

    def __str__(self) -> str:
        calls = f" ({', '.join(self.traits)})" if self.traits else ""
        engine = "" if self.engine is None else f"engine {self.engine} of "
        return f"{engine}cuDNN's {self.operation}{calls} {self.symptom}"


ERRATA = (
    Erratum(
        "forward",
        23,
        "gives wrong results",
        _PYTORCH + "issues/163539",
        ("3-D",),
        since=(9, 8),
        fixed=(9, 15),
    ),
    Erratum("backward_data", 23, "has numerical faults", _PYTORCH + "pull/171747", ("3-D",)),
    Erratum(
        "forward",
        5,
        "differs from run to run",
        _PYTORCH + "pull/189207",
        since=(9, 23, 1),
        fixed=(9, 24),
        gpus=(86,),
    ),
    *(
        Erratum(
            operation,
            engine,
            "touches illegal addresses",
            _PYTORCH + "pull/191701",
            since=(9, 23),
            gpus=(120,),
            cublas_fixed=(13, 6, 1),
        )
        for operation, engine in (("forward", 58), ("backward_data", 63), ("backward_filter", 63))
    ),
    # These three hold for every version. From 9.10.2 to 9.29 the numbers 47 and 67 name engines
    # with the same notes, and 17 is offered only where there is a GPU to ask.
    Erratum(
        "backward_filter",
        17,
        "uses Winograd's method, with no note of it",
        _MEASURED,
        remedy="treated as Winograd",
    ),
    Erratum(
        "backward_filter",
        47,
        "adds its partial sums in bfloat16, with no note of it",
        _MEASURED,
        ("bfloat16",),
    ),
    Erratum(
        "backward_filter",
        67,
        "adds in turn, and is wrong in the fourth digit",
        _MEASURED,
        ("float32", "sums of millions"),
    ),
    # Like engine 47, this one has the note in float16 alone.
    Erratum(
        "backward_filter",
        24,
        "adds its partial sums in bfloat16, with no note of it",
        "the note of its float16 form in cuDNN 9.10.2 and 9.19, on compute capability 12.0",
        ("bfloat16",),
    ),
    Erratum(
        "backward_data",
        2,
        "adds its tiles' edges in float16, with no note of it",
        _MEASURED,
        ("float16",),
        remedy="barred, and avoided by classic calls",
    ),
    # From 9.10.2 to 9.29 this is the first choice for most such layers, and serves no others.
    Erratum(
        "backward_filter",
        61,
        "is up to 3e-3 off, more with more partial sums, and has no note of it",
        _MEASURED,
        ("float16", DEPTHWISE),
        remedy="barred, and avoided by classic calls",
    ),
    # These call cuBLASLt, and let it split a sum in any way. On Hopper, only its kernels for
    # misaligned rows then keep the parts in the result's type, even for a sum of 9 terms.
    *(
        Erratum(
            operation,
            engine,
            "adds its partial sums in the half type, with no note of it",
            _MEASURED,
            (MISALIGNED_PRODUCT,),
            remedy="barred, and avoided by classic calls",
        )
        for operation, engine in (
            ("forward", 58),
            ("fused forward", 39),
            ("backward_data", 63),
            ("backward_filter", 62),
        )
    ),
    # This engine hands two single scales to cuBLASLt, which reads both on the GPU.
    Erratum("matmul", 0, "reads a scalar's host address on the GPU", _MEASURED, ("scales",)),
    # It also hands over the activation, and cuBLASLt has no other GELU.
    Erratum("matmul", 0, "runs GELU's tanh form for the exact one", _MEASURED, ("gelu",)),
    # These two load dy through TMA, whose descriptor has five bits for a padding. cuDNN does not
    # check that, so a row of dx runs on into the next. The fault was measured in engine 76. From
    # 9.10.2 to 9.29 both accept the same paddings, which no other engine with that limit does.
    *(
        Erratum(
            "backward_data",
            engine,
            "misplaces the rows of its result",
            "measured with cuDNN 9.19 on an H100",
            ("tensor cores", WIDE_PADDING),
            gpus=(90,),
        )
        for engine in (73, 76)
    ),
    Erratum("attention", None, "has too many faults", _FRONTEND, fixed=(9, 10, 2)),
    Erratum(
        "attention",
        None,
        "mishandles some head sizes",
        _FRONTEND,
        ("gradient", "heads wider than 128"),
        since=(9, 11),
        fixed=(9, 13),
    ),
    Erratum(
        "attention",
        None,
        "gives wrong results",
        _FRONTEND,
        ("a window that is not causal", "over 1024 keys"),
        since=(9, 14, 0),
        fixed=(9, 14, 1),
    ),
    Erratum(
        "attention",
        None,
        "mishandles the last tile of keys",
        _FRONTEND,
        ("gradient", "keys not a multiple of 128"),
        fixed=(9, 15, 1),
        remedy="given a length mask",
    ),
    Erratum(
        "attention",
        None,
        "takes no ragged offsets",
        _FRONTEND,
        fixed=(9, 18, 1),
        gpus=range(80, 90),
        remedy="planned for each shape",
    ),
    Erratum(
        "attention",
        None,
        "takes no ragged offsets",
        _FRONTEND,
        ("gradient", "added in a fixed order"),
        gpus=(*range(80, 90), *range(120, 130)),
        remedy="planned for each shape",
    ),
    Erratum(
        "attention",
        None,
        "is not supported",
        _FRONTEND,
        ("gradient", "added in a fixed order"),
        fixed=(9, 18),
        gpus=range(100, 110),
    ),
    Erratum(
        "attention",
        None,
        "is unreliable",
        "the known issues in NVIDIA's release notes of cuDNN 9.18.1",
        ("one query", "causal", "grouped heads"),
        since=(9, 10),
        fixed=(9, 19),
    ),
    *(
        Erratum(
            "attention",
            None,
            "gives wrong results",
            _PYTORCH + "issues/193893",
            ("one query",),
            since,
            fixed,
            gpus=range(100, 120),
        )
        for since, fixed in (((9, 19), (9, 24, 1)), ((9, 25), (9, 25, 1)))
    ),
)


def in_force(architecture: int, version: Version) -> list[Erratum]:
    """Those of one GPU with one cuDNN."""
    return [erratum for erratum in ERRATA if erratum.holds(architecture, version)]


def matching(
    operation: str, traits: Collection[str], architecture: int, version: Version
) -> list[Erratum]:
    """Those that one call could meet."""
    return [
        erratum
        for erratum in ERRATA
        if erratum.operation == operation
        and all(trait in traits for trait in erratum.traits)
        and erratum.holds(architecture, version)
    ]
