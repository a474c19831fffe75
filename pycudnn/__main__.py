"""python -m pycudnn: reports the libraries and GPUs, and checks one convolution.

With `check`, it holds every family of operations against the reference.
"""

import argparse
import platform
import sys
import time
from collections import Counter
from collections.abc import Callable

import numpy as np

import pycudnn
from pycudnn import disk_cache
from pycudnn._ffi import loader
from pycudnn.check import TOLERANCES, check_family
from pycudnn.check.calls import FAMILIES
from pycudnn.device import DeviceName
from pycudnn.device.base import describe
from pycudnn.device.cuda.device import open_gpu
from pycudnn.engines import errata


def _line(label: str, text: object) -> None:
    print(f"{label:<12}{text}".replace("\n", "\n" + " " * 12), flush=True)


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


def _report_machine() -> bool:
    """Returns whether all the libraries that a GPU needs are there."""
    _line(
        "pycudnn",
        f"{pycudnn.__version__}, Python {platform.python_version()}, NumPy {np.__version__}",
    )
    _line("System", platform.platform())
    _report_library("CUDA driver", loader.driver, "To use a GPU, install NVIDIA's driver.")
    ready = _report_library("cuDNN", loader.cudnn)
    if ready:
        _report_library("cuBLASLt", loader.cublaslt)
        ready = _report_library("NVRTC", loader.nvrtc)
    count = pycudnn.device_count()
    for gpu in map(open_gpu, range(count)):
        size = f"{gpu.total_memory / 2**30:.0f} GiB"
        _line(str(gpu), f"{gpu.model}, sm_{gpu.architecture}, {size}")
        if ready and (known := errata.in_force(gpu.architecture, loader.cudnn().version)):
            _line("Errata", "\n".join(f"{each.remedy}: {each}" for each in known))
    if not count:
        _line("GPU", 'none found. Cudnn(device="cpu") runs the same calls in NumPy.')
    return ready


def _report() -> int:
    """Returns 0 unless the check fails, or there is a GPU that pycudnn cannot use."""
    ready, count = _report_machine(), pycudnn.device_count()
    right = _check_convolution(0 if count and ready else "cpu")
    return 0 if right and (ready or not count) else 1


def _check_families(dnn: pycudnn.Cudnn) -> tuple[int, list[str]]:
    """Shows its progress, and returns the number of results and the faults among them."""
    # The cpu holds bfloat16 only with a package that may not be there.
    dtypes = [dtype for dtype in TOLERANCES if dnn.device != "cpu" or dtype != "bfloat16"]
    total, faults = 0, list[str]()
    for number, (name, calls) in enumerate(FAMILIES.items(), 1):
        print(f"{number:>2}/{len(FAMILIES)} {name:<14}", end="", flush=True)
        outcomes = list(check_family(dnn, calls, dtypes))
        wrong = [f"{name}: {call}: {fault}" for call, fault in outcomes if fault]
        print(f"{len(wrong)} WRONG" if wrong else "right", flush=True)
        total, faults = total + len(outcomes), faults + wrong
    return total, faults


def _check(device: DeviceName) -> int:
    start = time.perf_counter()
    try:
        with pycudnn.Cudnn(device) as dnn:
            total, faults = _check_families(dnn)
    except pycudnn.Error as error:
        total, faults = 0, [f"{type(error).__name__}: {error}"]
    print("\nFor a bug report, copy from here to the end.\n")
    _report_machine()
    for fault in faults:
        _line("FAILED", fault)
    verdict = f"{len(faults)} FAILED" if faults else f"all {total} results are right"
    _line("Check", f"{verdict} on {describe(device)}, in {time.perf_counter() - start:.0f} s")
    return int(bool(faults))


def _device(text: str) -> DeviceName:
    if text != "cpu" and not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is neither a GPU's number nor cpu")
    return "cpu" if text == "cpu" else int(text)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m pycudnn", description=__doc__)
    commands = parser.add_subparsers(dest="command")
    check = commands.add_parser("check", help="hold every operation against the reference")
    check.add_argument("--device", type=_device, default=0, help="a GPU's number, or cpu")
    cache = commands.add_parser("cache", help="show the disk cache")
    cache.add_argument("action", nargs="?", choices=["show", "clear"], default="show")
    arguments = parser.parse_args()
    if arguments.command == "check":
        return _check(arguments.device)
    return _cache(arguments.action == "clear") if arguments.command else _report()


if __name__ == "__main__":
    sys.exit(main())
