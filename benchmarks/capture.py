"""Captured graphs beside PyTorch's: time, memory and launches. Also the host time of views."""

import gc
import itertools
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import measure
import models
import numpy as np
import peer_models
import resnet50
import torch
from torch.nn.functional import conv2d

from pycudnn import Cudnn


class Conv(NamedTuple):
    w: Any
    stride: int
    padding: int


class Theirs:
    """What the passes of a convolution are in PyTorch."""

    capture = staticmethod(measure.their_graph)

    def place(self, tensor: torch.Tensor) -> Any:
        return tensor

    def forward(self, conv: Conv, x: Any) -> Any:
        return conv2d(x, conv.w, None, conv.stride, conv.padding)

    def backward(self, conv: Conv, x: Any, dy: Any) -> tuple[Any, Any]:
        geometry = [conv.stride] * 2, [conv.padding] * 2, [1, 1], False, [0, 0], 1
        wanted = [True, True, False]
        return torch.ops.aten.convolution_backward(dy, x, conv.w, None, *geometry, wanted)[:2]

    def quarter(self, y: Any) -> Any:
        return y.permute(0, 2, 3, 1).view(-1, 56, 56, 64)[: len(y)].permute(0, 3, 1, 2)

    def copy(self, x: Any, out: Any) -> None:
        out.copy_(x)


class Ours:
    def __init__(self, dnn: Cudnn) -> None:
        self.dnn, self.place, self.copy = dnn, dnn.to_device, dnn.copy
        self.capture = partial(measure.our_graph, dnn)

    def forward(self, conv: Conv, x: Any) -> Any:
        return self.dnn.conv(x, conv.w, stride=conv.stride, padding=conv.padding)

    def backward(self, conv: Conv, x: Any, dy: Any) -> tuple[Any, Any]:
        options = {"stride": conv.stride, "padding": conv.padding}
        dx = self.dnn.conv_backward_data(conv.w, dy, x.shape, **options)
        return dx, self.dnn.conv_backward_filter(x, dy, conv.w.shape, **options)

    def quarter(self, y: Any) -> Any:
        return y.transpose(0, 2, 3, 1).reshape(-1, 56, 56, 64)[: len(y)].transpose(0, 3, 1, 2)


Side = Ours | Theirs


def half(*shape: int) -> torch.Tensor:
    return measure.random(shape, torch.float16, channels_last=len(shape) == 4)


def random_conv(layer: resnet50.Layer) -> Conv:
    """It keeps the size of its input, so that nothing overflows in a network."""
    w = half(layer.outputs, layer.inputs, layer.taps, layer.taps) / (layer.inputs**0.5 * layer.taps)
    return Conv(w, layer.stride, layer.taps // 2)


def placed(side: Side, value: Any) -> Any:
    if isinstance(value, Conv):
        return value._replace(w=side.place(value.w))
    return [placed(side, each) for each in value] if isinstance(value, list) else side.place(value)


def race(dnn: Cudnn, passes: Callable[..., list[Any]], operands: list[Any], calls: int) -> Any:
    """Our GPU time for `passes(side, *operands)` and PyTorch's, with every result checked."""
    results: tuple[list[Any], ...] = [], []

    def run(side: Side, arrays: list[Any], kept: list[Any]) -> None:
        kept.clear()
        kept += passes(side, *arrays)

    graphs = [
        side.capture(partial(run, side, placed(side, operands), kept), calls)
        for side, kept in zip((Ours(dnn), Theirs()), results)
    ]
    times = measure.replay_times(*graphs, calls=calls, rounds=9)
    for pair in zip(*results, strict=True):
        measure.check(*pair, 1e-2)
    return np.array(times)


def each_layer(side: Side, *layers: list[Any]) -> list[Any]:
    return [
        r for conv, x, dy in layers for r in (side.forward(conv, x), *side.backward(conv, x, dy))
    ]


def independently(dnn: Cudnn, batch: int) -> Any:
    """Each layer is given its x and dy, as in convolution.py, so no pass must wait for another."""
    layers = []
    for layer in resnet50.layers().elements():
        size = layer.size // layer.stride
        x = half(batch, layer.inputs, layer.size, layer.size)
        layers.append([random_conv(layer), x, half(batch, layer.outputs, size, size)])
    return race(dnn, each_layer, layers, 1)


def network(side: Side, stem: Conv, blocks: list[list[Conv]], images: Any) -> list[Any]:
    """In place of the pooling, a quarter of the stem's result is the first block's input. The
    network's result is its own gradient, as under a squared loss.
    """
    first = side.forward(stem, images)
    x, saved, results = side.quarter(first), [], []
    for block in blocks:
        results += [side.forward(shortcut, x) for shortcut in block[3:]]
        for conv in block[:3]:
            saved.append(x)
            x = side.forward(conv, x)
    dy = x
    for block in reversed(blocks):
        for shortcut in block[3:]:
            results += side.backward(shortcut, saved[-3], dy)
        for conv in reversed(block[:3]):
            dy, dw = side.backward(conv, saved.pop(), dy)
            results.append(dw)
    side.copy(dy, out=side.quarter(first))
    return [*results, x, *side.backward(stem, images, first)]


def as_a_network(dnn: Cudnn, batch: int) -> Any:
    """Each pass reads what the one before wrote. Filter gradients and shortcuts branch off."""
    blocks = [[*map(random_conv, block)] for block in resnet50.blocks()]
    images = half(batch, 3, 224, 224) / 8
    return race(dnn, network, [random_conv(resnet50.STEM), blocks, images], 1)


def resnet() -> None:
    measure.heading("GPU time of ResNet-50's convolutions, three passes, float16, captured", "µs")
    for batch in (32, 4):
        with Cudnn() as dnn:
            measure.row(f"batch {batch}, independent layers", *independently(dnn, batch))
            measure.row(f"batch {batch}, chained as in training", *as_a_network(dnn, batch))


def megabytes_held(dnn: Cudnn, capture: Callable[[], measure.Work]) -> tuple[float, measure.Work]:
    """What the driver has given out for a graph, once both libraries have emptied their caches."""

    def free_bytes() -> int:
        gc.collect()
        dnn.clear()
        torch.cuda.empty_cache()
        return torch.cuda.mem_get_info()[0]

    before = free_bytes()
    replay = capture()
    replay()
    return (before - free_bytes()) / 1e6, replay


def memory() -> None:
    weights = peer_models.ViT.random_weights("cuda")
    images = measure.random((models.BATCH, 3, peer_models.SIZE, peer_models.SIZE), torch.float16)
    with Cudnn() as dnn:
        ours, theirs = (
            models.ViT(dnn, weights, images),
            peer_models.ViT(weights, images, images.dtype),
        )

        def run() -> None:
            ours.logits = ours._forward()

        ours.graph.launch()  # Both sides load their kernels first.
        theirs.run()
        our_bytes, our_graph = megabytes_held(dnn, partial(measure.our_graph, dnn, run, 1))
        their_bytes, their_graph = megabytes_held(dnn, partial(measure.their_graph, theirs.run, 1))
        our_graph()
        their_graph()
        measure.check(ours.logits, theirs.logits, models.TOLERANCE)
        measure.heading("memory held by a captured graph, without weights and input", "MB")
        measure.row(f"ViT-B/16 at batch {models.BATCH}", our_bytes, their_bytes)


def views() -> None:
    dnn, theirs = Cudnn(), half(64, 1024, 32)
    ours = dnn.to_device(theirs)
    our_starts, their_starts = itertools.cycle(range(1000)), itertools.cycle(range(1000))
    cases = {
        "a slice, at a new place each time": (
            lambda: ours[:, (start := next(our_starts)) : start + 8],
            lambda: theirs[:, (start := next(their_starts)) : start + 8],
        ),
        "a reshape": (lambda: ours.reshape(64, -1, 4, 8), lambda: theirs.reshape(64, -1, 4, 8)),
        "a transpose": (lambda: ours.transpose(0, 2, 1), lambda: theirs.permute(0, 2, 1)),
    }
    for our_view, their_view in cases.values():
        measure.check(our_view(), their_view(), 0)
    device = theirs.device
    cases["`empty`"] = (
        lambda: dnn.empty((64, 1024), "float16"),
        lambda: torch.empty((64, 1024), dtype=torch.float16, device=device),
    )
    times = {name: measure.host_times(*works, calls=2000) for name, works in cases.items()}
    measure.heading("host time", "µs")
    for name, pair in times.items():
        measure.row(name, *pair)
    measure.row("together", *map(sum, zip(*times.values())))


def launch() -> None:
    dnn, tensors = Cudnn(), [half(32, 32) for _ in range(21)]
    measure.heading("host time to launch a graph of ten calls", "µs")

    def chain(add: Callable[..., object], arrays: list[Any]) -> None:
        for x, y, out in zip(arrays[::2], arrays[1::2], arrays[2::2]):
            add(x, y, out=out)

    expected = [tensor.clone() for tensor in tensors]
    theirs = measure.their_graph(partial(chain, torch.add, expected), 1)
    for name, arrays in {"buffers": [*map(dnn.to_device, tensors)], "tensors": tensors}.items():
        with dnn.capture() as graph:
            chain(partial(dnn.pointwise, "add"), arrays)
        times = measure.host_times(graph.launch, theirs, calls=50)
        measure.check(arrays[-1], expected[-1], 1e-3)
        measure.row(f"on {len(arrays)} {name}", *times)


if __name__ == "__main__":
    measure.main(__doc__, resnet, memory, views, launch)
