"""How the tiled kernels cut a convolution into one tile for each thread."""

from math import gcd, prod
from typing import NamedTuple

from pycudnn.engines.kernel.source import divisor
from pycudnn.ops.convolution.problem import Convolution
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import ALIGNED, Tensor, ceil_div

THREADS = 128
_WARP = 32
CHANNEL, _SAMPLE = 3, 4


def group_channels(problem: Problem[Convolution]) -> tuple[int, int]:
    """The channels of x and of y in one group."""
    outputs, inputs = problem["w"].shape[:2]
    return inputs, outputs // problem.params.groups


class _Axis(NamedTuple):
    """As in tiled.cu."""

    size: int = 1
    stride: int = 0
    results: int = 1
    result_stride: int = 0
    taps: int = 1
    tap_stride: int = 0
    step: int = 1
    dilation: int = 1
    before: int = 0
    tap_step: int = 1
    place_step: int = 1

    @property
    def terms(self) -> int:
        """The most that a result sums along this axis."""
        return ceil_div(self.taps, abs(self.tap_step))


def has_channels_last(tensor: Tensor) -> bool:
    return tensor.shape[1] > 1 and tensor.layout != "channels_first"


def _is_vector(tensor: Tensor, width: int, axis: int = 1) -> bool:
    """Whether a pack along an axis is one aligned word, wherever it is on the others."""
    word = min(width * tensor.itemsize, ALIGNED)
    others = (
        s for a, (n, s) in enumerate(zip(tensor.shape, tensor.byte_strides)) if a != axis and n > 1
    )
    return (
        tensor.strides[axis] == 1 and tensor.alignment >= word and not any(s % word for s in others)
    )


class Tiling:
    """What both kernels need: the sliding axis, the tile, and the fields of struct Tiling.

    The data gradient reads y as its image. The filter gradient reads its "results", which are dy.
    """

    def __init__(
        self, problem: Problem[Convolution], filter_: Tensor, multiprocessors: int
    ) -> None:
        geometry = problem.params
        self.boundary = geometry.boundary
        self.gradient = geometry.direction == "backward_data"
        self.transposed = self.gradient and max(geometry.stride) > 1
        self.image, self.result = (problem[name] for name in ("yx" if self.gradient else "xy"))
        self.inputs, self.outputs = group_channels(problem)[:: -1 if self.gradient else 1]
        self.filter_strides = filter_.strides[:2][:: -1 if self.gradient else 1]
        self.first_tap, spatial = 0, {}
        for axis, step, dilation, (before, _) in zip(
            (2, 3, 4), geometry.stride, geometry.dilation, geometry.padding
        ):
            taps, tap_stride, moves = filter_.shape[axis], filter_.strides[axis], (1, dilation)
            mirrored = self.gradient and not self.transposed
            if geometry.flip != mirrored:
                self.first_tap, tap_stride = self.first_tap + (taps - 1) * tap_stride, -tap_stride
            if mirrored:
                before = (taps - 1) * dilation - before
            elif self.transposed:
                moves = -step // gcd(step, dilation), dilation // gcd(step, dilation)
            image, result = ((t.shape[axis], t.strides[axis]) for t in (self.image, self.result))
            spatial[axis] = _Axis(*image, *result, taps, tap_stride, step, dilation, before, *moves)
        # With a large filter of its own for each channel, longer tiles save more than wider ones.
        long = self.inputs == self.outputs == 1 and prod(filter_.shape[2:]) > 9
        self.width = self._choose_width(
            2 if long and geometry.direction != "backward_filter" else 4
        )
        self._choose_axes(spatial)
        self.rows = self._choose_rows(multiprocessors)

    def _choose_width(self, widest: int) -> int:
        """Channels share a thread if they read the same image, or neighbours in memory."""
        channels, self.depthwise = self.result.shape[1], self.inputs == self.outputs == 1
        for width in (4, 2):
            if width > widest or width * self.result.itemsize > ALIGNED:
                continue
            if self.depthwise and channels % width == 0 and _is_vector(self.image, width):
                return width
            if self.outputs % width == 0:
                return width
        return 1

    def _choose_axes(self, spatial: dict[int, _Axis]) -> None:
        """The tile slides along the axis with the most taps, but if it can, not along the warp."""
        sizes = {0: self.result.shape[0], 1: self.result.shape[1] // self.width}
        sizes |= {axis: each.results for axis, each in spatial.items()}
        order = self.result.order[::-1]
        lanes = {
            axis: ceil_div(_WARP, prod(sizes[a] for a in order[: order.index(axis)]))
            for axis in spatial
        }
        first = max(
            spatial,
            key=lambda a: (
                spatial[a].results >= 4,
                spatial[a].terms > 1,
                lanes[a] < _WARP,
                spatial[a].terms,
                a,
            ),
        )
        others = sorted(spatial.keys() - {first}, key=lambda a: (spatial[a].terms, a))
        roles = [first, *[-1] * (2 - len(others)), *others, 1, 0]
        self.axes = [spatial.get(axis, _Axis(tap_step=-1)) for axis in roles[:3]]
        self.extents = [sizes.get(axis, 1) for axis in roles]
        self.order = sorted(
            range(5), key=lambda role: order.index(roles[role]) if roles[role] >= 0 else -1
        )

        # Where the warp lies along the sliding axis, a tile's rows are a warp apart.
        sliding = self.axes[0]
        spread = _WARP if lanes[first] == _WARP and sliding.results >= 4 * _WARP else 1
        common = gcd(sliding.step, sliding.dilation)
        self.row_gap = (
            spread * sliding.dilation // common * (sliding.step if self.transposed else 1)
        )
        self.phases = spread * (1 if self.transposed else sliding.step // common)

    def _choose_rows(self, multiprocessors: int) -> int:
        """The longest tile that wastes little at the end of the axis, and leaves enough threads."""
        length = ceil_div(self.axes[0].results, self.row_gap)
        others = prod(self.extents[1:]) * self.row_gap
        longest = 16 if self.width <= 2 and self.result.itemsize < 8 else 8
        for rows in (16, 14, 8, 7, 4):
            busy = others * ceil_div(length, rows) >= multiprocessors * 2 * THREADS
            if rows <= longest and busy and ceil_div(length, rows) * rows <= 1.1 * length:
                return rows
        return 4 if length > 2 else 1

    @property
    def reach(self) -> int:
        """A bound on every place and offset that a thread works out, in the padding too."""
        sliding = self.axes[0]
        overhang = 16 * self.row_gap * sliding.step + 32 * self.phases * sliding.dilation
        places = [a.results * a.step + a.taps * a.dilation + abs(a.before) for a in self.axes]
        beyond = max(abs(sliding.stride), abs(sliding.result_stride)) * (
            overhang + sliding.taps * sliding.dilation + abs(sliding.before)
        )
        return max(overhang + max(places), beyond + max(self.image.span, self.result.span))

    def fields(self, channel_extent: int) -> tuple[int, list[int]]:
        """The count of tiles, and the fields."""
        along = ceil_div(self.axes[0].results, self.row_gap * self.rows) * self.row_gap
        extents = [along, *self.extents[1:3], channel_extent, self.extents[_SAMPLE]]
        fields = [field for axis in self.axes for field in axis]
        gaps = self.row_gap, self.phases * self.axes[0].place_step
        fields += [field for n in (*extents, *gaps, self.outputs) for field in divisor(n)]
        fields += [self.phases, prod(extents), self.inputs, self.first_tap]
        fields += [*self.image.strides[1::-1], *self.result.strides[1::-1], *self.filter_strides]
        return prod(extents), fields

    def access(self, tensor: Tensor, axis: int = 1) -> str:
        return "VECTOR" if self.width == 1 or _is_vector(tensor, self.width, axis) else "STRIDED"

    @property
    def image_access(self) -> str:
        return "VECTOR" if self.depthwise else "SAME"

    @property
    def defines(self) -> dict[str, object]:
        sliding = self.axes[0]
        gap = self.phases * sliding.place_step
        return {
            "THREADS": THREADS,
            "ROWS": self.rows,
            "BOUNDARY": self.boundary.upper(),
            "ORDER": ", ".join(map(str, self.order)),
            "CONTIGUOUS": int(gap * sliding.stride == _WARP),
        }
