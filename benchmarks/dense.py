"""Norms, matmul and a whole training step, beside PyTorch."""

import runpy
import statistics
import time
from pathlib import Path

import measure
import torch
from torch import nn
from torch.nn import functional

from pycudnn import Cudnn

IMAGES = (64, 256, 56, 56)
ROWS = (12544, 4096)
EPS = 1e-5
ALL = [True] * 3
TOLERANCE = {torch.float64: 1e-12, torch.float32: 1e-4, torch.float16: 2e-3, torch.bfloat16: 1e-2}


def compare(dnn: Cudnn, name: str, ours: measure.Work, theirs: measure.Work) -> None:
    """Each work gives a tuple, which starts with the results to check."""
    for got, expected in zip(ours(), theirs()):
        measure.check(got, expected, TOLERANCE[ours()[0].dtype])
    measure.row(name, *measure.gpu_times(dnn, ours, theirs), dnn.last_plan.engine)


def batch_norm(dnn: Cudnn, dtype: torch.dtype, last: bool) -> None:
    x, dy = (measure.random(IMAGES, dtype, last) for _ in range(2))
    scale, bias, mean, var = (torch.rand(IMAGES[1], device="cuda") + 0.5 for _ in range(4))
    out = torch.empty_like(x), None
    gradients = out[0], torch.empty_like(scale), torch.empty_like(scale)
    _, saved = dnn.batch_norm_training(x, scale, bias, out=out)
    # These two are what batch_norm and its autograd node call.
    _, *kept, reserve, index = torch._batch_norm_impl_index(
        x, scale, bias, mean, var, True, 0.1, EPS, True
    )
    backward = torch.ops.aten._batch_norm_impl_index_backward
    case = f"{measure.type_name(dtype)} channels-{'last' if last else 'first'}"
    compare(
        dnn,
        f"batch norm, training, {case}",
        lambda: dnn.batch_norm_training(x, scale, bias, mean, var, out=out),
        lambda: [functional.batch_norm(x, mean, var, scale, bias, training=True)],
    )
    compare(
        dnn,
        f"batch norm, gradients, {case}",
        lambda: dnn.batch_norm_backward(x, dy, scale, saved, out=gradients),
        lambda: backward(index, x, dy, scale, mean, var, *kept, True, EPS, ALL, reserve),
    )
    compare(
        dnn,
        f"batch norm, inference, {case}",
        lambda: [dnn.batch_norm_inference(x, scale, bias, mean, var, out=out[0])],
        lambda: [functional.batch_norm(x, mean, var, scale, bias)],
    )


def layer_norm(dnn: Cudnn, dtype: torch.dtype) -> None:
    x, dy, scale, bias = (measure.random(shape, dtype) for shape in (ROWS, ROWS, *[ROWS[1:]] * 2))
    out = torch.empty_like(x), None
    gradients = out[0], torch.empty_like(scale), torch.empty_like(scale)
    _, saved = dnn.layer_norm(x, scale, bias, out=out)
    _, *kept = torch.native_layer_norm(x, ROWS[1:], scale, bias, EPS)
    compare(
        dnn,
        f"layer norm over 4096, {measure.type_name(dtype)}",
        lambda: dnn.layer_norm(x, scale, bias, out=out),
        lambda: [functional.layer_norm(x, ROWS[1:], scale, bias)],
    )
    compare(
        dnn,
        f"layer norm, gradients, {measure.type_name(dtype)}",
        lambda: dnn.layer_norm_backward(x, dy, scale, saved, out=gradients),
        lambda: torch.ops.aten.native_layer_norm_backward(dy, x, ROWS[1:], *kept, scale, bias, ALL),
    )


def norms() -> None:
    measure.heading(f"GPU time of norms, on {IMAGES} or {ROWS}", "µs", "PyTorch", "engine")
    with Cudnn() as dnn:
        for dtype in (torch.float32, torch.float16):
            batch_norm(dnn, dtype, last=dtype == torch.float16)
            layer_norm(dnn, dtype)


def constant_channel(dnn: Cudnn, shape: tuple[int, ...]) -> None:
    x = measure.random(shape, torch.float16, channels_last=True)
    x[:, 0] = 16
    scale, bias = (torch.rand(shape[1], device="cuda") + 0.5 for _ in range(2))
    out = torch.empty_like(x), None
    compare(
        dnn,
        str(shape),
        lambda: dnn.batch_norm_training(x, scale, bias, out=out),
        lambda: [functional.batch_norm(x, None, None, scale, bias, training=True)],
    )


def repair() -> None:
    """cuDNN finds a variance in a large constant, so our kernels compute that channel again."""
    title = "GPU time of batch norm with a constant channel, float16 channels-last"
    measure.heading(title, "µs", "PyTorch", "engine")
    with Cudnn() as dnn:
        for shape in (IMAGES, (32, 64, 112, 112), (16, 8, 256, 256), (64, 8, 512, 512)):
            constant_channel(dnn, shape)


def product(size: int, dtype: torch.dtype, tf32: bool) -> None:
    torch.backends.cuda.matmul.allow_tf32 = tf32
    a, b, out = (measure.random((size, size), dtype) for _ in range(3))
    calls = 1 if size > 4096 else measure.CALLS_PER_GRAPH
    with Cudnn(tf32=tf32) as dnn:
        measure.check(dnn.matmul(a, b, out=out), a @ b, 2e-3 if tf32 else TOLERANCE[dtype])
        ours = measure.our_graph(dnn, lambda: dnn.matmul(a, b, out=out), calls)
        times = measure.replay_times(ours, measure.their_graph(lambda: a @ b, calls), calls=calls)
        name = f"{size}³, {'TF32' if tf32 else measure.type_name(dtype)}"
        measure.row(name, *times, dnn.last_plan.engine)


def matmul() -> None:
    measure.heading("GPU time of matmul", "µs", "PyTorch", "engine")
    for size in (2048, 8192):
        product(size, torch.float32, tf32=True)
        for dtype in reversed(TOLERANCE):
            product(size, dtype, tf32=False)


def twin(network: object) -> tuple[nn.Module, list[object]]:
    """The sample's network in PyTorch with the same weights, and our parameters in its order."""
    layers, ours = [], []
    for block in network.blocks:
        outputs, inputs, *_ = block.w.value.shape
        layers += [nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs)]
        layers += [nn.ReLU()]
        ours += [block.w, block.scale, block.bias]
    layers += [nn.MaxPool2d(2), nn.Flatten(), nn.Dropout(network.dropout)]
    model = nn.Sequential(*layers, nn.Linear(*network.w.value.shape[::-1])).cuda()
    ours += [network.w, network.bias]
    with torch.no_grad():
        for theirs, parameter in zip(model.parameters(), ours, strict=True):
            theirs.copy_(torch.from_dlpack(parameter.value))
    return model, ours


def wall_times(*works: measure.Work, calls: int = 50, rounds: int = 7) -> list[float]:
    """Microseconds for one call, from issue to completion."""
    times: list[list[float]] = [[] for _ in works]
    for _ in range(rounds):
        for work, taken in zip(works, times):
            torch.cuda.synchronize()
            start = time.perf_counter()
            for _ in range(calls):
                work()
            torch.cuda.synchronize()
            taken.append((time.perf_counter() - start) / calls * 1e6)
    return [statistics.median(taken) for taken in times]


def step() -> None:
    sample = runpy.run_path(str(Path(__file__).parent.parent / "samples/train_digits.py"))
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    images = measure.random((sample["BATCH"], 1, 8, 8), torch.float32)
    labels = torch.randint(sample["CLASSES"], (sample["BATCH"],), device="cuda")
    dnn = Cudnn()
    x = dnn.to_device(images)
    targets = dnn.to_device(functional.one_hot(labels, sample["CLASSES"]).float())

    def their_step(model: nn.Module) -> measure.Work:
        optimiser = torch.optim.SGD(model.parameters(), sample["RATE"], sample["MOMENTUM"])

        def work() -> torch.Tensor:
            optimiser.zero_grad()
            loss = functional.cross_entropy(model(images), labels)
            loss.backward()
            optimiser.step()
            return loss.detach()

        return work

    # The two draw different masks, so they are compared with no dropout.
    network = sample["Network"](dnn, 0, dropout=0.0)
    model, parameters = twin(network)
    theirs = their_step(model)
    for _ in range(2):
        measure.check(network.step(x, targets), theirs(), 1e-4)
    for parameter, expected in zip(parameters, model.parameters()):
        measure.check(parameter.value, expected, 1e-3)

    network = sample["Network"](dnn, 0)
    eager, recorded = (their_step(twin(network)[0]) for _ in range(2))
    graph, uncaptured, their_eager, their_graph = wall_times(
        measure.our_graph(dnn, lambda: network.step(x, targets), 1),
        lambda: network.step(x, targets),
        eager,
        measure.their_graph(recorded, 1),
    )
    measure.heading("one training step of samples/train_digits.py", "µs")
    measure.row("captured, against eager", graph, their_eager)
    measure.row("captured, against a CUDA graph", graph, their_graph)
    measure.row("call by call, against eager", uncaptured, their_eager)


if __name__ == "__main__":
    measure.main(__doc__, norms, repair, matmul, step)
