"""Whole transformers in float16, each as one captured graph, beside plain PyTorch.

The weights are random. PyTorch is timed with each attention back end that takes the call, and the
best one counts. Every graph's logits are checked against PyTorch's in float32.
"""

import runpy
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import measure
import peer_models
import torch
from peer_models import EPS, GRID, HEADS, LAYERS, PATCH, POSITIONS, SIZE, VOCABULARY, WIDTH
from torch.nn.attention import SDPBackend, sdpa_kernel

from pycudnn import Cudnn, DeviceBuffer

BATCH = 64
TEXT = 480
"""The tokens in the cache at first. The timed steps take it as far past half full."""
TOLERANCE = 1e-2
PROFILE_ROWS = 14
HANDLES = {"default": False, "autotune=True": True}
BACK_ENDS = {
    "cuDNN": SDPBackend.CUDNN_ATTENTION,
    "flash": SDPBackend.FLASH_ATTENTION,
    "efficient": SDPBackend.EFFICIENT_ATTENTION,
    "math": SDPBackend.MATH,
}


class Entry(NamedTuple):
    """A graph that has been checked, and the model that owns its arrays."""

    replay: measure.Work
    model: object


class Race(NamedTuple):
    """Our entries by handle, PyTorch's by back end, and the microseconds of them all."""

    ours: Mapping[str, Entry]
    theirs: Mapping[str, Entry]
    times: Mapping[str, float]

    @property
    def best_peer(self) -> str:
        return min(self.theirs, key=self.times.__getitem__)


class ViT:
    """peer_models.ViT in pycudnn. `graph.launch()` turns `images` into `logits`."""

    def __init__(self, dnn: Cudnn, weights: peer_models.Weights, images: torch.Tensor) -> None:
        self.dnn, self.images = dnn, dnn.to_device(images)
        self.weights = {name: dnn.to_device(tensor) for name, tensor in weights.items()}
        self._forward()  # A capture cannot tune, so each layer runs once before it.
        with dnn.capture() as self.graph:
            self.logits = self._forward()

    def _linear(self, x: DeviceBuffer, name: str, **options: Any) -> Any:
        w, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        return self.dnn.matmul(x, w.T, bias, **options)

    def _norm(self, x: DeviceBuffer, name: str) -> Any:
        scale, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        return self.dnn.layer_norm(x, scale, bias, eps=EPS)[0]

    def _forward(self) -> Any:
        dnn, batch = self.dnn, len(self.images)
        view = self.images.reshape(batch, 3, GRID, PATCH, GRID, PATCH).transpose(0, 2, 4, 1, 3, 5)
        patches = dnn.copy(view, layout="channels_first").reshape(batch, GRID**2, -1)
        x = dnn.empty((batch, 1 + GRID**2, WIDTH), patches.dtype)
        dnn.copy(self.weights["first"].broadcast_to((batch, WIDTH)), out=x[:, 0])
        self._linear(patches, "patch", residual=self.weights["places"], out=x[:, 1:])
        for n in range(LAYERS):
            qkv = self._linear(self._norm(x, f"h.{n}.ln_1"), f"h.{n}.attn.c_attn")
            qkv = qkv.reshape(batch, -1, 3, HEADS, WIDTH // HEADS).transpose(2, 0, 3, 1, 4)
            y = dnn.attention(qkv[0], qkv[1], qkv[2]).transpose(0, 2, 1, 3).reshape(x.shape)
            x = self._linear(y, f"h.{n}.attn.c_proj", residual=x)
            y = self._linear(self._norm(x, f"h.{n}.ln_2"), f"h.{n}.mlp.c_fc", activation="gelu")
            x = self._linear(y, f"h.{n}.mlp.c_proj", residual=x)
        return self._linear(self._norm(x[:, 0], "ln_f"), "head")


def peer_entries(
    make: Callable[[torch.dtype], Any], prepare: Callable[[Any], None], expected: torch.Tensor
) -> Iterator[tuple[str, Entry]]:
    """`prepare` gives a captured model the input that `expected` is for."""
    for name, back_end in BACK_ENDS.items():
        model = make(torch.float16)
        with sdpa_kernel(back_end), warnings.catch_warnings(action="ignore"):
            try:
                model.run()
            except RuntimeError as error:
                print(f"PyTorch's {name} attention refuses: {str(error).splitlines()[0]}")
                continue
            replay = measure.their_graph(model.run, calls=1)
        prepare(model)
        replay()
        try:
            measure.check(model.logits, expected, TOLERANCE)
        except AssertionError as error:
            print(f"PyTorch's {name} attention is left out: {error}")
        else:
            yield name, Entry(replay, model)


def race(
    ours: Callable[[Cudnn], Any],
    theirs: Callable[[torch.dtype], Any],
    prepare: Callable[[Any], None] = lambda model: None,
    *,
    rounds: int,
) -> Race:
    with sdpa_kernel(SDPBackend.MATH):
        reference = theirs(torch.float32)
        prepare(reference)
        reference.run()
    peers, entries = dict(peer_entries(theirs, prepare, reference.logits)), {}
    for name, autotune in HANDLES.items():
        model = ours(Cudnn(autotune=autotune))
        model.graph.launch()
        measure.check(model.logits, reference.logits, TOLERANCE)
        entries[name] = Entry(model.graph.launch, model)
    both = entries | peers
    times = measure.replay_times(*(each.replay for each in both.values()), calls=1, rounds=rounds)
    return Race(entries, peers, dict(zip(both, times)))


@cache
def vit_race() -> Race:
    weights = peer_models.ViT.random_weights("cuda")
    images = measure.random((BATCH, 3, SIZE, SIZE), torch.float16)
    return race(
        lambda dnn: ViT(dnn, weights, images),
        lambda dtype: peer_models.ViT(weights, images, dtype),
        rounds=15,
    )


@cache
def gpt2_race() -> Race:
    sample = runpy.run_path(str(Path(__file__).resolve().parents[1] / "samples/gpt2.py"))
    weights = peer_models.GPT2.random_weights("cuda")
    text = torch.randint(VOCABULARY, (TEXT,), device="cuda")
    config = {"n_layer": LAYERS, "n_head": HEADS, "n_embd": WIDTH, "n_positions": POSITIONS}
    config |= {"vocab_size": VOCABULARY, "layer_norm_epsilon": EPS}
    # A checkpoint holds the matrices of its blocks as (inputs, outputs).
    checkpoint = {
        name: tensor.cpu().numpy().T if name.startswith("h.") else tensor.cpu().numpy()
        for name, tensor in weights.items()
    }

    def ours(dnn: Cudnn) -> Any:
        model = sample["GPT2"](dnn, config, checkpoint)
        first, *middle, last = text.tolist()
        # Steps fill the cache, because a long prompt's products would be tuned too.
        model.read([first])
        for token in middle:
            model.token.copy_from([token])
            model.graph.launch()
        model.token.copy_from([last])
        return model

    return race(
        ours,
        lambda dtype: peer_models.GPT2(weights, dtype),
        lambda model: model.prepare(text),
        rounds=POSITIONS // 2 - TEXT,  # A round is two steps.
    )


def report(title: str, result: Race) -> None:
    measure.heading(title, "µs", "PyTorch", "its back ends, µs")
    each = ", ".join(f"{name} {measure.figure(result.times[name])}" for name in result.theirs)
    for name in result.ours:
        measure.row(name, result.times[name], result.times[result.best_peer], each)


def vit() -> None:
    report(f"ViT-B/16 inference, batch {BATCH}", vit_race())


def gpt2() -> None:
    report(f"a GPT-2 decoding step, batch 1, half of {POSITIONS} positions", gpt2_race())


def print_kernels(title: str, replay: measure.Work) -> None:
    torch.cuda.synchronize()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profiler:
        replay()
        torch.cuda.synchronize()
    times = defaultdict(list)
    for event in profiler.events():
        if event.device_type == torch.autograd.DeviceType.CUDA:
            times[event.name].append(event.time_range.elapsed_us())
    total, launches = sum(map(sum, times.values())), sum(map(len, times.values()))
    print(f"\n| {title}: {total:.0f} µs in {launches} launches | count | µs | µs each |")
    print("|---|---|---|---|")
    for name, taken in sorted(times.items(), key=lambda item: -sum(item[1]))[:PROFILE_ROWS]:
        short = name.removeprefix("void ").replace("at::native::", "")[:110]
        print(f"| {short} | {len(taken)} | {sum(taken):.1f} | {sum(taken) / len(taken):.1f} |")


def profile() -> None:
    """Both races are timed first, because the profiler can slow the launches that follow it."""
    for title, result in {"ViT": vit_race(), "GPT-2": gpt2_race()}.items():
        for name, entry in result.ours.items():
            print_kernels(f"{title}, pycudnn, {name}", entry.replay)
        best = result.best_peer
        print_kernels(f"{title}, PyTorch, {best}", result.theirs[best].replay)


if __name__ == "__main__":
    measure.main(__doc__, vit, gpt2, profile)
