"""One run of ResNet-50 in a new process, for fusion.py. Only one library is imported.

It prints the seconds to the first logits, the microseconds of each later pass, and the logits.
"""

import json
import runpy
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

Network = tuple[Callable[[], object], Callable[[], None], list[list[float]]]
"""What issues one pass, what waits for it, and the first logits."""


def with_pycudnn(folder: Path, batch: int) -> Network:
    import numpy as np

    sample = runpy.run_path(str(Path(__file__).parent.parent / "samples/resnet.py"))
    dnn = sample["Cudnn"](autotune=True)
    weights = sample["load_weights"](str(folder / "weights.safetensors"))
    network = sample["ResNet"](dnn, weights, batch)
    logits = network(np.load(folder / "images.npy")[:batch])
    images = dnn.copy(network.images)

    def issue() -> None:
        dnn.copy(images, out=network.images)  # A compiled model copies its input in, too.
        network.graph.launch()

    return issue, dnn.synchronize, logits.tolist()


def with_torch(folder: Path, batch: int) -> Network:
    import numpy as np
    import torch
    import torchvision
    from safetensors.torch import load_file

    torch._inductor.config.freezing = True
    torch.set_grad_enabled(False)
    with torch.device("meta"):
        model = torchvision.models.resnet50()
    model.load_state_dict(load_file(folder / "weights.safetensors", "cuda"), assign=True)
    model = model.eval().half().to(memory_format=torch.channels_last)
    compiled = torch.compile(model, mode="reduce-overhead")
    images = torch.from_numpy(np.load(folder / "images.npy")[:batch]).cuda().permute(0, 3, 1, 2)
    return lambda: compiled(images), torch.cuda.synchronize, compiled(images).tolist()


def main() -> None:
    library, batch, folder = sys.argv[1:]
    start = time.perf_counter()
    build = with_torch if library == "torch" else with_pycudnn
    issue, wait, logits = build(Path(folder), int(batch))
    first, rounds = time.perf_counter() - start, []
    for _ in range(7):
        start = time.perf_counter()
        for _ in range(50):
            issue()
        wait()
        rounds.append((time.perf_counter() - start) / 50 * 1e6)
    print(json.dumps([first, statistics.median(rounds), logits]))


if __name__ == "__main__":
    main()
