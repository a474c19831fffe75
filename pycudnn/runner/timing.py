"""Times plans on scratch memory. The caller's arrays are never touched."""

from collections.abc import Callable, Sequence
from typing import Any

from pycudnn._ffi import lib
from pycudnn._ffi.owner import holding_frees
from pycudnn.engines import Target
from pycudnn.problems.plan import Plan, Problem

_GRAIN = 256
_FILL = 0x2C
"""In every float type, this byte repeated is a small normal number."""
_LAUNCHES = 4
_SMALL = 2**25
"""Plans on fewer bytes than this are timed over several launches."""


class Stopwatch:
    """A plan is timed as a CUDA graph, so that the cost of issuing it does not count."""

    def __init__(self, problem: Problem[Any], plans: Sequence[Plan], target: Target) -> None:
        self._queue, gpu = target.gpu_queue, target.gpu_queue.gpu
        offsets, total = [], 0
        for tensor in problem.tensors:
            low, high = tensor.extent if tensor else (0, 0)
            start = (total - low) // _GRAIN * _GRAIN + _GRAIN
            # An operand is no better aligned here than it is in the call.
            offsets.append(start + (tensor.alignment % 16 if tensor else 0))
            total = offsets[-1] + high
        offsets.append(total // _GRAIN * _GRAIN + _GRAIN)
        self._memory = gpu.allocate(offsets[-1] + max(plan.scratch for plan in plans))
        gpu.call(lib.cuMemsetD8Async, self._memory.value, _FILL, total, self._queue.stream)
        self._pointers = [self._memory.value + offset for offset in offsets]
        alpha = 0.5 if problem.scaling == "general" else 1.0
        coef = problem.activation[1:] if problem.activation else ()
        self._scalars = alpha, alpha * (problem.scaling != "none"), *coef
        self._launches = _LAUNCHES if total < _SMALL else 1
        self._events = gpu.create_event(timing=True), gpu.create_event(timing=True)

    def timer(self, plan: Plan) -> Callable[[], float]:
        """A function that gives the seconds of one launch."""
        queue, gpu = self._queue, self._queue.gpu
        plan.launch(self._pointers, self._scalars)
        with holding_frees():
            try:
                queue.begin_capture()
                for _ in range(self._launches):
                    plan.launch(self._pointers, self._scalars)
                replay = queue.end_capture((plan, self._memory))
            except BaseException:
                queue.abort_capture()
                raise
        start, end = (event.value for event in self._events)

        def seconds() -> float:
            replay()  # It keeps the GPU busy while the timed replay is issued.
            gpu.record(start, queue.stream)
            replay()
            gpu.record(end, queue.stream)
            gpu.event_done(end, block=True)
            return gpu.seconds_between(start, end) / self._launches

        return seconds
