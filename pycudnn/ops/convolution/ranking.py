"""Which of cuDNN's compiled kernels runs an 8-bit convolution.

In cuDNN 9.19 on an H200, its first choice takes three times as long as its best one, and no note
tells them apart. So the first large layer to get a list of choices times them all. The winner then
leads wherever cuDNN gives that same list for about as many channels. Other shapes compile only it.
"""

import json
from contextlib import suppress
from itertools import islice
from statistics import median

from pycudnn import disk_cache
from pycudnn._ffi.owner import captures
from pycudnn.engines import Choice, Choices, Plan, Target
from pycudnn.engines.kernel.source import power_of_two
from pycudnn.errors import CudnnError, OutOfMemoryError
from pycudnn.ops.convolution.problem import Convolution, products
from pycudnn.problems.problem import Problem
from pycudnn.runner.timing import Stopwatch

WORTH_TIMING = 2**31
"""The products from which the kernel, and not its launch, decides a layer's time."""
_MAX_CHOICES = 8
_WIDEST_TILE = 256
_winners: dict[object, str] = {}
"""For where the disk cache is off. cuDNN has only so many lists."""


def _seconds(problem: Problem[Convolution], target: Target, choice: Choice) -> float:
    with suppress(CudnnError, OutOfMemoryError):
        if isinstance(plan := choice.answer(), Plan):
            timer = Stopwatch(problem, plan.scratch, target).timer(plan)
            return median(timer() for _ in range(3))
    return float("inf")


def _winner(problem: Problem[Convolution], target: Target, options: list[Choice]) -> str | None:
    # The channels decide how much of a kernel's tile is empty.
    widths = tuple(min(power_of_two(count), _WIDEST_TILE) for count in problem["w"].shape[:2])
    key = target.platform, problem["x"].dtype, widths, tuple(choice.name for choice in options)
    if key not in _winners:
        with suppress(ValueError, LookupError, TypeError):
            _winners[key] = json.loads(disk_cache.read("tuning", key) or "")["route"][0]
    # Timing waits for the GPU, which a capture forbids.
    if key not in _winners and not (captures or target.profile):
        seconds, name = min((_seconds(problem, target, each), each.name) for each in options)
        if seconds < float("inf"):
            _winners[key] = name
            record = {"engine": "graph", "route": [name]}
            disk_cache.write("tuning", key, json.dumps(record).encode())
    return _winners.get(key)


def ranked(problem: Problem[Convolution], target: Target, choices: Choices) -> Choices:
    """The choices, with the fastest first."""
    if products(problem) < WORTH_TIMING:
        return choices
    options = list(islice(choices.options, _MAX_CHOICES))
    winner = _winner(problem, target, options) if len(options) > 1 else None
    return Choices(sorted(options, key=lambda choice: choice.name != winner))
