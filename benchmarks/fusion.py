"""Fused convolutions, tuned convolutions, and the whole of ResNet-50, beside PyTorch."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import convolution
import measure
import numpy as np
import torch
import torchvision
from safetensors.torch import save_file
from torch.nn.functional import conv2d

from pycudnn import Cudnn


def fused_layer(dnn: Cudnn, outputs: int, taps: int) -> None:
    x = measure.random((64, 64, 56, 56), torch.float16, True)
    w = measure.random((outputs, 64, taps, taps), torch.float16, True) / (8 * taps)
    bias = measure.random((outputs,), torch.float16)

    def ours() -> object:
        return dnn.conv(x, w, bias, padding=taps // 2, activation="relu")

    def theirs() -> torch.Tensor:
        return torch.relu(conv2d(x, w, bias, padding=taps // 2))

    measure.check(ours(), theirs(), 2e-3)
    name = f"{taps}x{taps}, 64 to {outputs} channels, by {dnn.last_plan.chosen_by}"
    measure.row(name, *measure.gpu_times(dnn, ours, theirs))


def fused() -> None:
    measure.heading("conv + bias + ReLU, (64, 64, 56, 56), float16 channels-last", "µs")
    for autotune in (False, True):
        with Cudnn(autotune=autotune) as dnn:
            fused_layer(dnn, 64, 3)
            fused_layer(dnn, 256, 1)


def tuned() -> None:
    measure.heading("ResNet-50's convolutions, tuned, batch 32, three passes", "µs")
    torch.backends.cudnn.allow_tf32 = False
    for name, dtype in [
        ("float16 channels-last", torch.float16),
        ("float32 channels-first", torch.float32),
    ]:
        with Cudnn(autotune=True) as dnn:
            ours, *theirs = convolution.network_times(dnn, dtype, with_benchmark=True)
        measure.row(name, ours, min(theirs))


def make_network(folder: Path) -> dict[int, torch.Tensor]:
    """Writes weights and pictures for `first_result.py`, and gives the logits for each batch."""
    torch.manual_seed(0)
    model, images = torchvision.models.resnet50().cuda(), torch.randn(32, 3, 224, 224).half()
    for name, module in model.named_modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
            module.weight.data.fill_(0.25 if name.endswith("bn3") else 1)
    with torch.no_grad():
        model(images.cuda().float())  # Batch norm learns the scale of every activation.
        logits = model.eval()(images.cuda().float()).cpu()
    save_file(model.state_dict(), folder / "weights.safetensors")
    np.save(folder / "images.npy", images.permute(0, 2, 3, 1).contiguous().numpy())
    return {1: logits[:1], 32: logits}


def network() -> None:
    with tempfile.TemporaryDirectory() as folder:
        expected = make_network(Path(folder))

        def child(library: str, batch: int) -> tuple[float, float]:
            names = "PYCUDNN_CACHE", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR"
            caches = {name: f"{folder}/{name}-{batch}" for name in names}
            script = Path(__file__).with_name("first_result.py")
            command = [sys.executable, script, library, str(batch), folder]
            printed = subprocess.check_output(command, env=os.environ | caches)
            first, each, logits = json.loads(printed.splitlines()[-1])
            measure.check(torch.tensor(logits), expected[batch], 1e-2)
            print(f"{library}, batch {batch}: {first:.1f} s, then {each:.0f} µs", file=sys.stderr)
            return first, each

        libraries = "torch", "pycudnn", "pycudnn"
        runs = {batch: [child(library, batch) for library in libraries] for batch in expected}
        their_warm, _ = child("torch", 1)
    measure.heading("ResNet-50 inference, float16 channels-last", "µs", "torch.compile")
    for batch, (theirs, _, warm) in runs.items():
        measure.row(f"batch {batch}", warm[1], theirs[1])
    measure.heading("from import to its first result", "s", "torch.compile")
    for batch, (theirs, cold, warm) in runs.items():
        measure.row(f"batch {batch}, both caches empty", cold[0], theirs[0])
        measure.row(f"batch {batch}, ours warm", warm[0], theirs[0])
    measure.row("batch 1, both caches warm", runs[1][2][0], their_warm)


if __name__ == "__main__":
    measure.main(__doc__, fused, tuned, network)
