"""python -m pycudnn: reports the libraries and GPUs, and checks one convolution."""

import argparse
import platform
import sys
from collections import Counter
from collections.abc import Callable

import numpy as np

import pycudnn
from pycudnn import disk_cache
from pycudnn._ffi import loader
from pycudnn.device import DeviceName
from pycudnn.device.cuda.device import open_gpu


def _line(label: str, text: object) -> None:
    print(f"{label:<12}{text}".replace("\n", "\n" + " " * 12))


def _report_library(label: str, load: Callable[[], loader.Library], fix: str = "") -> bool:
    try:
        library = load()
    except pycudnn.Error as error:
        _line(label, f"missing: {error} {fix}".rstrip())
        return False
    _line(label, f"{loader.dotted(library.version)}  {library.path}")
    return True


def _check_convolution(device: DeviceName) -> bool:
    """Small integers make every sum exact. The bias brings in a compiled kernel too."""
    random = np.random.default_rng(0)
    shapes = (2, 8, 16, 16), (4, 8, 3, 3), (4,)
    x, w, bias = (random.integers(-4, 5, shape).astype(np.float32) for shape in shapes)
    windows = np.lib.stride_tricks.sliding_window_view(x, (3, 3), (2, 3))
    expected = np.einsum("nchwij,kcij->nkhw", windows, w) + bias[:, None, None]
    place = f"GPU {device}" if isinstance(device, int) else "the NumPy reference"
    try:
        with pycudnn.Cudnn(device) as dnn:
            right = np.array_equal(dnn.conv(x, w, bias), expected)
    except pycudnn.Error as error:
        _line("Check", f"a convolution on {place} failed: {error}")
        return False
    _line("Check", f"a convolution on {place} is {'right' if right else 'WRONG'}")
    return right


def _cache(clear: bool) -> int:
    folder = disk_cache.location()
    _line("Folder", folder or f"none: the cache is off. {disk_cache.VARIABLE} names its place.")
    try:
        found = disk_cache.entries()
        if clear:
            disk_cache.clear()
    except OSError as error:
        _line("Unusable", error)
        return 1
    kinds = Counter(entry.name.partition("-")[0] for entry in found)
    counts = f"{kinds['tuning']} tuning results, {kinds['plan']} plans, {kinds['kernel']} kernels"
    size = f"{sum(entry.nbytes for entry in found) / 2**20:.1f} of {disk_cache.LIMIT >> 20} MiB"
    _line("Removed" if clear else "Holds", f"{counts}; {size}")
    return 0


def _report() -> int:
    """Returns 0 unless the check fails, or there is a GPU that pycudnn cannot use."""
    _line(
        "pycudnn",
        f"{pycudnn.__version__}, Python {platform.python_version()}, NumPy {np.__version__}",
    )
    _report_library("CUDA driver", loader.driver, "To use a GPU, install NVIDIA's driver.")
    ready = _report_library("cuDNN", loader.cudnn)
    if ready:
        _report_library("cuBLASLt", loader.cublaslt)
        ready = _report_library("NVRTC", loader.nvrtc)
    count = pycudnn.device_count()
    for gpu in map(open_gpu, range(count)):
        size = f"{gpu.total_memory / 2**30:.0f} GiB"
        _line(str(gpu), f"{gpu.model}, sm_{gpu.architecture}, {size}")
    if not count:
        _line("GPU", 'none found. Cudnn(device="cpu") runs the same calls in NumPy.')
    right = _check_convolution(0 if count and ready else "cpu")
    return 0 if right and (ready or not count) else 1


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m pycudnn", description=__doc__)
    cache = parser.add_subparsers(dest="command").add_parser("cache", help="show the disk cache")
    cache.add_argument("action", nargs="?", choices=["show", "clear"], default="show")
    arguments = parser.parse_args()
    return _cache(arguments.action == "clear") if arguments.command else _report()


if __name__ == "__main__":
    sys.exit(main())
