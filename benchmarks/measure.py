"""How the benchmarks measure, and how they print. Compare only figures from one run."""

import argparse
import statistics
import time
from collections.abc import Callable, Sequence

import torch

import pycudnn
from pycudnn._ffi import loader

Work = Callable[[], object]

CALLS_PER_GRAPH = 10


def main(description: str, *parts: Callable[[], None]) -> None:
    """Runs the parts that the command line names, or all."""
    named = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", help=f"{', '.join(named)}; by default all")
    names = parser.parse_args().parts
    if unknown := set(names) - set(named):
        parser.error(f"there is no part {unknown.pop()}, only {', '.join(named)}")
    describe_machine()
    for name in names or named:
        named[name]()


def type_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def describe_machine() -> None:
    print(
        f"{torch.cuda.get_device_name()}, cuDNN {loader.dotted(loader.cudnn().version)}, "
        f"CUDA {loader.cuda_major()}, PyTorch {torch.__version__}"
    )


def random(shape: Sequence[int], dtype: torch.dtype, channels_last: bool = False) -> torch.Tensor:
    tensor = torch.randn(tuple(shape), device="cuda").to(dtype)
    return tensor.contiguous(memory_format=torch.channels_last) if channels_last else tensor


def check(ours: object, theirs: torch.Tensor, tolerance: float) -> None:
    """A fast wrong answer is no result."""
    wide = torch.complex128 if theirs.is_complex() else torch.float64
    got, expected = torch.from_dlpack(ours).to(wide), theirs.detach().to(wide)
    error = ((got.to(expected.device) - expected).norm() / expected.norm()).item()
    if got.shape != expected.shape or not error <= tolerance:
        raise AssertionError(f"the result is off by {error:.1e}, more than {tolerance:.0e}")


def host_times(*works: Work, calls: int = 300, rounds: int = 15) -> list[float]:
    """Microseconds to issue one call: the median of rounds that take the works in turn."""
    times: list[list[float]] = [[] for _ in works]
    for _ in range(rounds + 1):
        for work, taken in zip(works, times):
            torch.cuda.synchronize()
            start = time.perf_counter()
            for _ in range(calls):
                work()
            taken.append((time.perf_counter() - start) / calls * 1e6)
    return [statistics.median(taken[1:]) for taken in times]


def our_graph(dnn: pycudnn.Cudnn, work: Work, calls: int = CALLS_PER_GRAPH) -> Work:
    """The repeats run in turn, as PyTorch's do, and not side by side."""
    work()
    with dnn.capture() as graph:
        for _ in range(calls):
            work()
            pycudnn.raw.cudnnGetStream(dnn)  # A raw call is a barrier, and this one does no work.
    return graph.launch


def their_graph(
    work: Work, calls: int = CALLS_PER_GRAPH, stream: torch.cuda.Stream | None = None
) -> Work:
    graph = torch.cuda.CUDAGraph()
    stream = torch.cuda.Stream() if stream is None else stream
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        work()
        stream.synchronize()
        graph.capture_begin()
        try:
            for _ in range(calls):
                work()
        finally:  # A stream that is left capturing would spoil every later call.
            graph.capture_end()
    return graph.replay


def replay_times(*replays: Work, calls: int = CALLS_PER_GRAPH, rounds: int = 5) -> list[float]:
    """GPU microseconds for one call in each graph: the median of rounds that take them in turn."""
    times: list[list[float]] = [[] for _ in replays]
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    for _ in range(rounds):
        for replay, taken in zip(replays, times):
            replay()  # It keeps the GPU busy while the timed replay is issued.
            start.record()
            replay()
            end.record()
            end.synchronize()
            taken.append(start.elapsed_time(end) * 1e3 / calls)
    return [statistics.median(taken) for taken in times]


def gpu_times(dnn: pycudnn.Cudnn, ours: Work, theirs: Work) -> list[float]:
    return replay_times(our_graph(dnn, ours), their_graph(theirs))


def heading(title: str, unit: str, peer: str = "PyTorch", *more: str) -> None:
    columns = [title, f"pycudnn, {unit}", f"{peer}, {unit}", "ratio", *more]
    print("\n| " + " | ".join(columns) + " |\n|" + "---|" * len(columns))


def figure(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def row(name: str, ours: float, theirs: float, *more: str) -> None:
    cells = [name, figure(ours), figure(theirs), f"{ours / theirs:.2f}", *more]
    print("| " + " | ".join(cells) + " |", flush=True)
