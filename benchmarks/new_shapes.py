"""The wait at a shape that a layer has not met before, and the host memory that it leaves."""

import os
import random
import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import measure
import torch
from torch.nn.functional import conv2d, gelu, linear, silu

from pycudnn import Cudnn
from pycudnn.runner.compiling import FIRST_SHAPES

Call = Callable[[torch.Tensor], object]

SHAPES = 21


def milliseconds(work: measure.Work) -> tuple[float, object]:
    torch.cuda.synchronize()
    start = time.perf_counter()
    result = work()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) * 1e3, result


def layer(name: str, inputs: list[torch.Tensor], ours: Call, theirs: Call) -> None:
    """The library that goes second may find a kernel loaded, so they take turns to go first."""
    times: dict[Call, list[float]] = {ours: [], theirs: []}
    for turn, x in enumerate(inputs):
        results = {}
        for call in (theirs, ours) if turn % 2 else (ours, theirs):
            taken, results[call] = milliseconds(partial(call, x))
            times[call].append(taken)
        measure.check(results[ours], results[theirs], 2e-3)
    wait, their_wait = map(statistics.median, times.values())
    longest = max(times[ours][FIRST_SHAPES + 1 :])
    measure.row(name, wait, their_wait, measure.figure(longest))


def dense_layers(dnn: Cudnn) -> dict[str, tuple[Call, Call]]:
    w = measure.random((1024, 512), torch.float16) / 16
    bias = measure.random((1024,), torch.float16)
    return {
        "matmul": (lambda x: dnn.matmul(x, w.T), lambda x: linear(x, w)),
        "matmul, bias": (lambda x: dnn.matmul(x, w.T, bias), lambda x: linear(x, w, bias)),
        "matmul, bias, ReLU": (
            lambda x: dnn.matmul(x, w.T, bias, activation="relu"),
            lambda x: linear(x, w, bias).relu(),
        ),
        "matmul, bias, GELU": (
            lambda x: dnn.matmul(x, w.T, bias, activation="gelu"),
            lambda x: gelu(linear(x, w, bias)),
        ),
        "sum over axis 0": (lambda x: dnn.reduce(x, "sum", 0), lambda x: x.sum(0)),
    }


def waits() -> None:
    longest = f"longest after {FIRST_SHAPES + 1} shapes, ms"
    measure.heading(f"median wait at {SHAPES} new shapes, float16", "ms", "PyTorch", longest)
    draw = random.Random(0).sample
    with Cudnn() as dnn:
        for name, calls in dense_layers(dnn).items():
            rows = draw(range(8, 4096), SHAPES)
            layer(name, [measure.random((n, 512), torch.float16) for n in rows], *calls)
        w = measure.random((64, 64, 3, 3), torch.float16, True) / 24
        bias = measure.random((64,), torch.float16)
        sizes = zip(draw(range(24, 96), SHAPES), draw(range(24, 96), SHAPES))
        layer(
            "conv, bias, swish",
            [measure.random((8, 64, *size), torch.float16, True) for size in sizes],
            lambda x: dnn.conv(x, w, bias, padding=1, activation="swish"),
            lambda x: silu(conv2d(x, w, bias, padding=1)),
        )


def resident_bytes() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def growth(name: str, dnn: Cudnn, call: Callable[[int], object], shapes: int) -> None:
    """Over a second round of new shapes. The first has loaded the kernels that both need."""
    marks = []
    for start in (1, 2):
        for size in range(start, 2 * shapes + 1, 2):
            call(size)
        dnn.clear()
        dnn.synchronize()
        marks.append(resident_bytes())
    print(f"| {name} | {shapes} | {(marks[1] - marks[0]) / shapes / 1e3:.1f} |", flush=True)


def memory() -> None:
    print("\n| host memory that stays | new shapes | KB for each |\n|---|---|---|")
    rows = measure.random((1024, 512), torch.float16)
    with Cudnn() as dnn:
        for name, (ours, _) in dense_layers(dnn).items():
            growth(name, dnn, lambda n, ours=ours: ours(rows[: 512 + n]), 100)
    image = measure.random((1, 64, 512, 16), torch.float16, True)
    w = measure.random((64, 64, 3, 3), torch.float16, True)
    # This handle takes from its first shape the plans that any other takes from its fifth.
    with Cudnn(deterministic=True) as dnn:
        swish = partial(dnn.conv, w=w, padding=1, activation="swish")
        growth("conv, swish", dnn, lambda n: swish(image[:, :, : 256 + n]), 100)


if __name__ == "__main__":
    measure.main(__doc__, waits, memory)
