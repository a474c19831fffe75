"""Attention against the best of PyTorch's back ends that takes each call."""

import random
import statistics
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import measure
import torch
from new_shapes import milliseconds
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

from pycudnn import Cudnn

BACK_ENDS = {
    "cuDNN": SDPBackend.CUDNN_ATTENTION,
    "flash": SDPBackend.FLASH_ATTENTION,
    "efficient": SDPBackend.EFFICIENT_ATTENTION,
}
PASSES = {False: "forward", True: "both passes"}


@dataclass(frozen=True)
class Layer:
    batch: int
    heads: int
    queries: int
    width: int
    causal: bool = False
    key_heads: int | None = None
    keys: int | None = None
    key_mask: bool = False

    def __str__(self) -> str:
        heads = f"{self.heads}" + f":{self.key_heads}" * bool(self.key_heads)
        length = f"{self.queries}" + f"x{self.keys}" * bool(self.keys)
        options = ", causal" * self.causal + ", key mask" * self.key_mask
        return f"({self.batch}, {heads}, {length}, {self.width}){options}"


class Calls:
    """One layer's call on each side. Both give y, and with `backward` the three gradients too."""

    def __init__(self, layer: Layer, dtype: torch.dtype, backward: bool) -> None:
        rows = layer.batch, layer.heads, layer.queries, layer.width
        keys = layer.batch, layer.key_heads or layer.heads, layer.keys or layer.queries, layer.width
        *self.heads, self.dy = (measure.random(shape, dtype) for shape in (rows, keys, keys, rows))
        self.layer, self.backward, self.mask = layer, backward, None
        if layer.key_mask:
            self.mask = torch.rand(layer.batch, 1, 1, keys[2], device="cuda") < 0.9

    def ours(self, dnn: Cudnn, out: tuple[Any, ...] = (None,) * 4) -> tuple[Any, ...]:
        options = {"causal": self.layer.causal, "mask": self.mask}
        if not self.backward:
            return (dnn.attention(*self.heads, **options, out=out[0]),)
        y, saved = dnn.attention_training(*self.heads, **options, out=out[0])
        return y, *dnn.attention_backward(self.dy, saved, out=out[1:])

    def theirs(self) -> tuple[torch.Tensor, ...]:
        heads = [each.detach().requires_grad_(self.backward) for each in self.heads]
        options = {"is_causal": self.layer.causal, "enable_gqa": bool(self.layer.key_heads)}
        y = scaled_dot_product_attention(*heads, self.mask, **options)
        return y, *(torch.autograd.grad(y, heads, self.dy) if self.backward else ())

    def check(self, ours: tuple[Any, ...], theirs: tuple[torch.Tensor, ...]) -> None:
        for got, expected in zip(ours, theirs, strict=True):
            measure.check(got, expected, 3e-3 if self.dy.itemsize == 2 else 2e-5)


def willing(work: measure.Work) -> Iterator[str]:
    """Selects in turn each back end that can do the work."""
    for name, back_end in BACK_ENDS.items():
        with sdpa_kernel(back_end), warnings.catch_warnings(action="ignore"):
            took = False
            with suppress(RuntimeError):
                took = work() is not None
            if took:
                yield name


def compare(dnn: Cudnn, layer: Layer, dtype: torch.dtype, backward: bool) -> None:
    calls, count = Calls(layer, dtype, backward), 1 if dtype == torch.float32 else 10
    replays = {name: measure.their_graph(calls.theirs, count) for name in willing(calls.theirs)}
    # PyTorch's calls in one graph reuse the memory of their results, so ours do too.
    calls.check(results := calls.ours(dnn), calls.theirs())
    ours = measure.our_graph(dnn, partial(calls.ours, dnn, results), count)
    assert dnn.last_plan
    scratch = (dnn.last_plan.workspace + dnn.last_plan.temporaries) / 1e6
    taken, *others = measure.replay_times(ours, *replays.values(), calls=count)
    best, name = min(zip(others, replays))
    measure.row(f"{layer}, {PASSES[backward]}", taken, best, name, f"{scratch:.0f}")
    dnn.clear()


LAYERS = [
    Layer(8, 8, 197, 64),
    Layer(8, 8, 1500, 64),
    Layer(2, 8, 4096, 64),
    Layer(4, 32, 2048, 128, causal=True),
]


def float16() -> None:
    measure.heading("GPU time of (B, H, S, D), float16", "µs", "PyTorch", "back end", "scratch, MB")
    more = [Layer(32, 12, 384, 64, key_mask=True), Layer(8, 32, 1, 128, key_heads=8, keys=4096)]
    with Cudnn() as dnn:
        for layer in LAYERS + more:
            for backward in PASSES:
                compare(dnn, layer, torch.float16, backward)


def float32() -> None:
    measure.heading("GPU time of (B, H, S, D), float32", "µs", "PyTorch", "back end", "scratch, MB")
    with Cudnn() as dnn:
        for layer in [*LAYERS, Layer(1, 2, 4096, 64), Layer(1, 2, 16384, 32)]:
            compare(dnn, layer, torch.float32, True)


def host() -> None:
    measure.heading("host time of (1, 4, 64, 64), float16", "µs", "PyTorch", "back end")
    calls = Calls(Layer(1, 4, 64, 64), torch.float16, False)
    with Cudnn() as dnn:
        q, k, v, out = map(dnn.to_device, (*calls.heads, calls.dy))
        theirs = partial(scaled_dot_product_attention, *calls.heads)
        ours: dict[str, Callable[[], object]] = {
            "allocating its result": lambda: dnn.attention(q, k, v),
            "with `out=`": lambda: dnn.attention(q, k, v, out=out),
            "on PyTorch tensors": partial(dnn.attention, *calls.heads),
        }
        for title, work in ours.items():
            calls.check((work(),), calls.theirs())
            # Each side is timed beside the other, so the pair with the fastest peer stands.
            best, taken, name = min(
                (*measure.host_times(theirs, work, rounds=9), name) for name in willing(theirs)
            )
            measure.row(title, taken, best, name)


def new_lengths() -> None:
    """PyTorch's cuDNN path builds a plan for each length, as its default does on this GPU."""
    title = "median wait at 15 new lengths, (8, 8, S, 64), float16"
    measure.heading(title, "ms", "PyTorch on cuDNN", "PyTorch on flash, ms")
    lengths = iter(random.Random(0).sample(range(100, 1000), 30))
    with Cudnn() as dnn:
        for backward, name in PASSES.items():
            waits: list[list[float]] = [[], [], []]
            for _, length in zip(range(15), lengths):
                calls = Calls(Layer(8, 8, length, 64), torch.float16, backward)
                wait, ours = milliseconds(partial(calls.ours, dnn))
                waits[0].append(wait)
                for taken, back_end in zip(waits[1:], BACK_ENDS.values()):
                    with sdpa_kernel(back_end):
                        wait, theirs = milliseconds(calls.theirs)
                    taken.append(wait)
                    calls.check(ours, theirs)
            wait, with_cudnn, with_flash = map(statistics.median, waits)
            measure.row(name, wait, with_cudnn, measure.figure(with_flash))


if __name__ == "__main__":
    measure.main(__doc__, float16, float32, host, new_lengths)
