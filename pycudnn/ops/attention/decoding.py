"""Plans decoding.cu, and says where it is the first choice."""

from pathlib import Path
from typing import Any

from pycudnn.engines import Answer, Refusal, Rewrite, Settings, Target
from pycudnn.engines.kernel.source import Packing, divisor, kernel_plan, named, power_of_two
from pycudnn.ops.attention.block_kernels import PRELUDE
from pycudnn.ops.attention.problem import LENGTHS, Attention, score_shape
from pycudnn.ops.attention.support import GRID_LIMIT
from pycudnn.problems.dtypes import HALVES, accumulator
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import ALIGNED, Tensor

MAX_HEADS = 128
"""With more, cuDNN fills the GPU too, and is as fast."""
MAX_BYTES = 2**18
"""Of one head's keys and values. Beyond that, cuDNN gains by sharing them among blocks."""
THREADS = 512
_WARP = 32


def _lies_in_vectors(tensor: Tensor) -> bool:
    steps = [step for size, step in zip(tensor.shape[:3], tensor.byte_strides) if size > 1]
    row = tensor.shape[3] * tensor.itemsize
    aligned = not any(each % ALIGNED for each in (*steps, row, tensor.alignment))
    return aligned and tensor.strides[3] == 1 and row <= _WARP * ALIGNED


def _runs(problem: Problem[Attention]) -> bool:
    batch, _, queries, _ = problem["q"].shape
    return (
        queries == 1
        and batch <= GRID_LIMIT
        and all(_lies_in_vectors(problem[name]) for name in "qkv")
    )


def preferred(problem: Problem[Any], settings: Settings) -> str | None:
    (batch, heads, _, keys), k, v = score_shape(problem), problem["k"], problem["v"]
    nbytes = keys * (k.shape[3] + v.shape[3]) * k.itemsize
    small = batch * heads <= MAX_HEADS and nbytes <= MAX_BYTES
    return "kernel" if small and _runs(problem) else None


def _strides(problem: Problem[Attention], name: str) -> list[int]:
    """Of the samples, the heads, and then the keys or the columns."""
    tensor = problem.tensors.get(name, Tensor((), (), "bool"))
    steps = [step * (size > 1) for size, step in zip(tensor.shape, tensor.strides)] + [0] * 4
    return [*steps[:2], steps[2 if name in "kv" else 3]]


def plan(problem: Problem[Attention], target: Target) -> Answer:
    if not _runs(problem):
        return Refusal("it takes one query, 65535 samples, and heads of 32 aligned vectors at most")
    if not problem.is_plain:
        return Rewrite(problem.plain())
    (batch, heads, _, keys), band, k = score_shape(problem), problem.params, problem["k"]
    names, width = ("q", "k", "v", "out", "mask", "bias", *LENGTHS), ALIGNED // k.itemsize
    lanes = [problem[name].shape[3] // width for name in "kv"]
    geometry = [stride for name in names for stride in _strides(problem, name)]
    geometry += [*divisor(heads // k.shape[1]), keys]
    geometry += [*(keys if n is None else n for n in (band.before, band.after)), band.bottom_right]
    defines: dict[str, object] = {
        "THREADS": THREADS,
        "LANES": power_of_two(max(lanes)),
        "K_LANES": lanes[0],
        "V_LANES": lanes[1],
        "UNROLL": 4,
        # The quick exponential is off by far less than a half type can show.
        "EXP": "__expf" if k.dtype in HALVES else "exp",
    }
    for macro, name, otherwise in [
        ("Q_LENGTH", "q_lengths", "1"),
        ("KV_LENGTH", "kv_lengths", "g.keys"),
        ("SEEN", "mask", "true"),
        ("BIAS", "bias", "0"),
    ]:
        defines[macro] = f"widen(AT({name}))" if name in problem.tensors else otherwise
    return kernel_plan(
        target,
        "attention_decoding",
        [PRELUDE, Path(__file__).with_suffix(".cu")],
        [],
        geometry,
        (heads, batch),
        value=accumulator(k.dtype),
        positions=max(problem[name].span for name in "kv"),
        packing=Packing(width, [], False),
        others=named(problem, *names),
        scalars=["scale"],
        defines=defines,
    )
