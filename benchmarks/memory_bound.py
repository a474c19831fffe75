"""Operations whose time is that of moving their data, beside PyTorch."""

import itertools
import statistics
from collections.abc import Callable, Iterator

import measure
import torch
from torch.nn import functional

from pycudnn import Cudnn

IMAGES = (64, 256, 56, 56)
ROWS = (12544, 4096)
AXES = [
    ((16, 3211264), 0),
    ((12544, 4096), 0),
    ((1024, 16, 3136), 1),
    ((16, 12544, 256), 1),
    ((3211264, 16), 1),
    ((401408, 128), 1),
    ((50176, 1024), 1),
    ((1568, 32768), 1),
    ((49, 1048576), 1),
]
"""The first, a middle and the last axis, short and long, all of the size of IMAGES."""
TOLERANCE = {torch.float32: 1e-4, torch.float16: 3e-3}

Case = tuple[str, Callable[[Cudnn], object], measure.Work]


def cases(dtype: torch.dtype) -> Iterator[Case]:
    last = dtype == torch.float16
    x, rows = measure.random(IMAGES, dtype, last), measure.random(ROWS, dtype)
    bias = measure.random((IMAGES[1], 1, 1), dtype)
    yield "ReLU", lambda dnn: dnn.activation(x, "relu"), lambda: torch.relu(x)
    yield "add a bias", lambda dnn: dnn.pointwise("add", x, bias), lambda: x + bias
    yield "bias gradient", lambda dnn: dnn.conv_backward_bias(x), lambda: x.sum((0, 2, 3))
    yield "sum over N, H, W", lambda dnn: dnn.reduce(x, "sum", (0, 2, 3)), lambda: x.sum((0, 2, 3))
    yield "sum of all", lambda dnn: dnn.reduce(x, "sum"), x.sum
    y, indices = functional.max_pool2d(x, 3, 2, 1, return_indices=True)
    dy, gradient = torch.randn_like(y), torch.ops.aten.max_pool2d_with_indices_backward
    yield (
        "max pool 3x3, stride 2",
        lambda dnn: dnn.pool(x, 3, stride=2, padding=1),
        lambda: functional.max_pool2d(x, 3, 2, 1),
    )
    yield (
        "its gradient",
        lambda dnn: dnn.pool_backward(x, y, dy, 3, stride=2, padding=1),
        lambda: gradient(dy, x, 3, 2, 1, 1, False, indices),
    )
    yield "softmax over 4096", lambda dnn: dnn.softmax(rows), lambda: rows.softmax(-1)
    other = torch.contiguous_format if last else torch.channels_last
    yield (
        "change of layout",
        lambda dnn: dnn.copy(x, layout="channels_first" if last else "channels_last"),
        lambda: x.contiguous(memory_format=other),
    )


def images() -> None:
    ratios = []
    for dtype, layout in ((torch.float32, "channels-first"), (torch.float16, "channels-last")):
        title = f"{IMAGES}, {measure.type_name(dtype)} {layout}"
        measure.heading(title, "µs", "PyTorch", "against a plain copy", "classic engine, µs")
        x, y = (measure.random(IMAGES, dtype) for _ in range(2))
        (copy,) = measure.replay_times(measure.their_graph(lambda x=x, y=y: y.copy_(x)))
        with Cudnn() as dnn, Cudnn(engine="classic") as classic:
            for name, ours, theirs in cases(dtype):
                measure.check(ours(dnn), theirs(), TOLERANCE[dtype])
                taken, peer, old = measure.replay_times(
                    measure.our_graph(dnn, lambda ours=ours: ours(dnn)),
                    measure.their_graph(theirs),
                    measure.our_graph(classic, lambda ours=ours: ours(classic)),
                )
                ratios.append(taken / peer)
                measure.row(name, taken, peer, f"{taken / copy:.2f}", measure.figure(old))
    print(f"\nGeometric mean of the ratios: {statistics.geometric_mean(ratios):.2f}")


def along(dnn: Cudnn, x: torch.Tensor, axis: int) -> list[str]:
    cells = []
    for ours, theirs in [
        (lambda: dnn.reduce(x, "sum", axis), lambda: x.sum(axis)),
        (lambda: dnn.reduce(x, "argmax", axis), lambda: x.argmax(axis)),
        (lambda: dnn.softmax(x, axis), lambda: x.softmax(axis)),
    ]:
        measure.check(ours(), theirs(), 10 * TOLERANCE[x.dtype])
        graphs = measure.our_graph(dnn, ours, 2), measure.their_graph(theirs, 2)
        taken, peer = measure.replay_times(*graphs, calls=2, rounds=3)
        cells.append(f"{taken / peer:.2f} ({taken:.0f} µs)")
    return cells


def axes() -> None:
    print("\n| shape | axis | dtype | sum | argmax | softmax |\n" + "|---" * 6 + "|")
    with Cudnn() as dnn:
        for (shape, axis), dtype in itertools.product(AXES, TOLERANCE):
            cells = along(dnn, measure.random(shape, dtype), axis)
            print(f"| {shape} | {axis} | {measure.type_name(dtype)} | {' | '.join(cells)} |")


def host() -> None:
    dnn, x = Cudnn(), measure.random((1, 32, 16, 16), torch.float16)
    buffer, out = dnn.to_device(x), dnn.to_device(x)
    measure.check(dnn.activation(buffer, "relu"), torch.relu(x), 0)
    peer, *times = measure.host_times(
        lambda: torch.relu(x),
        lambda: dnn.activation(buffer, "relu"),
        lambda: dnn.activation(buffer, "relu", out=out),
    )
    measure.heading("host time of a small ReLU", "µs")
    for name, taken in zip(("allocating its result", "with `out=`"), times):
        measure.row(name, taken, peer)


if __name__ == "__main__":
    measure.main(__doc__, images, axes, host)
