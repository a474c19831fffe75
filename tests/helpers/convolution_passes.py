"""Plans the passes of a convolution from its shapes alone."""

from typing import NamedTuple

from pycudnn.engines import Plan
from pycudnn.ops import convolution
from pycudnn.problems.tensor import Tensor, ceil_div
from pycudnn.runner import adapters
from pycudnn.runner.prepare import checked, prepare

PASSES = {
    "forward": convolution.CONV,
    "backward_data": convolution.BACKWARD_DATA,
    "backward_filter": convolution.BACKWARD_FILTER,
}


def engine_number(plan):
    return int(plan.algorithm.split()[1].rstrip(","))


class Layer(NamedTuple):
    """Its padding is half of an odd filter, and its groups follow from its channels."""

    x: tuple
    w: tuple
    stride: int = 1
    algorithm: str | None = None

    def _call(self, direction, dtype, layout):
        y_shape = (self.x[0], self.w[0], *(ceil_div(size, self.stride) for size in self.x[2:]))
        x, w, y = (Tensor.laid_out(shape, dtype, layout) for shape in (self.x, self.w, y_shape))
        padding, groups = self.w[2] // 2, self.x[1] // self.w[1]
        options = self.stride, padding, 1, groups, "cross_correlation", self.algorithm
        return {
            "forward": ([x, w, None, None, None], (*options, None)),
            "backward_data": ([w, y, None], (self.x, *options)),
            "backward_filter": ([x, y, None], (self.w, *options)),
        }[direction]

    def problem(self, direction, dtype, layout):
        return checked(PASSES[direction], *self._call(direction, dtype, layout), "none")

    def prepared(self, direction, dtype, layout, target):
        tensors, options = self._call(direction, dtype, layout)
        return prepare(PASSES[direction], tensors, {}, options, "none", target)

    def each_plan(self, direction, dtype, layout, target):
        """The plans of the graph engine that tuning would time."""
        problem = self.problem(direction, dtype, layout)
        found = adapters.each_plan(PASSES[direction].engines["graph"], problem, target)
        return [each for each in found if isinstance(each, Plan)]
