"""The ways to run a problem. Each engine answers with a plan, a request, or a refusal."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pycudnn.device.base import Queue
from pycudnn.device.cuda.queue import GpuQueue
from pycudnn.problems.plan import Answer, Problem, Settings


@dataclass(frozen=True)
class Target:
    """What a plan is made for.

    Attributes:
        profile: a GPU described in cuDNN's JSON, to plan for in place of the queue's own.
    """

    queue: Queue
    settings: Settings
    profile: bytes | None = None

    @property
    def gpu_queue(self) -> GpuQueue:
        assert isinstance(self.queue, GpuQueue)
        return self.queue


Engine = Callable[[Problem[Any], Target], Answer]
