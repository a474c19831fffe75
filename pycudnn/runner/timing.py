"""Times plans on scratch memory. The caller's arrays are never touched."""

from collections.abc import Callable

from pycudnn._ffi.owner import holding_frees
from pycudnn.engines import Plan, Target
from pycudnn.problems.problem import Problem
from pycudnn.runner.trial_operands import TrialOperands

_LAUNCHES = 4
_SMALL = 2**25
"""Plans on fewer bytes than this are timed over several launches."""


class Stopwatch:
    """A plan is timed as a CUDA graph, so that the cost of issuing it does not count."""

    def __init__(self, problem: Problem[object], scratch: int, target: Target) -> None:
        self._queue, gpu = target.gpu_queue, target.gpu_queue.gpu
        self._operands = TrialOperands(problem, scratch, target)
        self._operands.fill_all(self._queue.stream)
        self._launches = _LAUNCHES if self._operands.nbytes < _SMALL else 1
        self._events = gpu.create_event(timing=True), gpu.create_event(timing=True)

    def timer(self, plan: Plan) -> Callable[[], float]:
        """A function that gives the seconds of one launch."""
        queue, gpu, launch = self._queue, self._queue.gpu, self._operands.launcher(plan)
        launch()
        with holding_frees():
            try:
                queue.begin_capture()
                for _ in range(self._launches):
                    launch()
                replay = queue.end_capture((launch, self._operands.memory))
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
