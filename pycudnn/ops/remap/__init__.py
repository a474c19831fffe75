"""Pad, tile and resize, with their gradients."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pycudnn.engines import Answer, Engine, Target
from pycudnn.ops.arrays import Data, Out, Side
from pycudnn.ops.base import Operations
from pycudnn.ops.complex_steps import if_complex, pairwise
from pycudnn.ops.remap import by_axis, kernel, problem, reference, resampling_kernel, resize
from pycudnn.ops.remap.composition import complex_pad
from pycudnn.ops.remap.problem import PadMode, PadWidths
from pycudnn.ops.remap.resampling import Resampling
from pycudnn.ops.remap.resize import Coordinates, Region, ResizeMode, Rounding, Scale
from pycudnn.problems.numbers import element, halves
from pycudnn.problems.options import Ints
from pycudnn.problems.problem import Problem
from pycudnn.runner.operation import Operation


def _or_resampling(remapping: Mapping[str, Engine], **resampling: Engine) -> dict[str, Engine]:
    """Engines that hand each problem to the one of their name that takes its kind."""

    def either(name: str) -> Engine:
        def plan(whole: Problem[Any], target: Target) -> Answer:
            engines = resampling if isinstance(whole.params, Resampling) else remapping
            return engines[name](whole, target)

        return plan

    return {name: either(name) for name in remapping}


PAD = Operation(
    "pad",
    ("x",),
    problem.check_pad,
    {"kernel": kernel.forward, "reference": reference.forward},
    scalars=halves("value"),
    takes_complex=True,
    recipe=if_complex(complex_pad),
    floating=False,
)
PAD_BACKWARD = Operation(
    "pad_backward",
    ("dy",),
    problem.check_pad_backward,
    {"kernel": by_axis.backward, "reference": reference.backward},
    takes_complex=True,
    recipe=if_complex(pairwise),
)
TILE = replace(PAD, name="tile", check=problem.check_tile, takes_complex=False)
RESIZE = Operation(
    "resize",
    ("x",),
    resize.check_forward,
    _or_resampling(PAD.engines, kernel=resampling_kernel.forward, reference=reference.resample),
    scalars=halves("value"),
)
RESIZE_BACKWARD = Operation(
    "resize_backward",
    ("dy",),
    resize.check_backward,
    _or_resampling(
        PAD_BACKWARD.engines,
        kernel=resampling_kernel.backward,
        reference=reference.resample_backward,
    ),
)


class RemapOperations(Operations):
    def pad(
        self,
        x: Data[Side],
        padding: PadWidths,
        *,
        mode: PadMode = "constant",
        value: complex = 0,
        out: Out | None = None,
        alpha: float = 1.0,
        beta: float = 0.0,
    ) -> Out:
        """Pads x, of any dtype but the 8-bit floats, in one of `numpy.pad`'s modes.

        Args:
            padding: an int for every axis; or for each of the trailing axes an int or a
                (before, after) pair. A negative amount crops, before anything is padded.
            mode: past the end of a b c, "edge" gives c c, "reflect" b a, "symmetric" c b, and
                "wrap" a b.
            value: what the mode "constant" pads with.

        Raises:
            ValueError: the mode reads an axis that is cropped to nothing.

        >>> dnn.pad([1, 2, 3], [(2, -1)], mode="edge")
        array([1, 1, 1, 2])
        """
        kind, scalars = element("pad", "value", value)
        return self._run(PAD, (x, out), (padding, mode, kind), alpha, beta, scalars)

    def pad_backward(
        self,
        dy: Data[Side],
        padding: PadWidths,
        *,
        mode: PadMode = "constant",
        out: Out | None = None,
        alpha: float = 1.0,
        beta: float = 0.0,
    ) -> Out:
        """The gradient for x, with the options of the forward call. It is always deterministic.

        >>> dnn.pad_backward([1.0, 1.0, 1.0, 1.0], [(2, 0)], mode="edge")
        array([3., 1.])
        """
        return self._run(PAD_BACKWARD, (dy, out), (padding, mode), alpha, beta)

    def tile(
        self,
        x: Data[Side],
        repeats: Ints,
        *,
        out: Out | None = None,
        alpha: float = 1.0,
        beta: float = 0.0,
    ) -> Out:
        """Repeats x along each axis, as `numpy.tile` does.

        x has a float, integer or bool dtype.

        >>> dnn.tile([1, 2], 3)
        array([1, 2, 1, 2, 1, 2])
        """
        return self._run(TILE, (x, out), (repeats,), alpha, beta, (0.0, 0.0))

    def resize(
        self,
        x: Data[Side],
        size: Ints | None = None,
        *,
        scale: Scale | None = None,
        mode: ResizeMode = "nearest",
        coordinates: Coordinates = "half_pixel",
        rounding: Rounding = "round_prefer_floor",
        region: Region | None = None,
        antialias: bool = False,
        cubic_coef: float = -0.75,
        exclude_outside: bool = False,
        value: float = 0,
        out: Out | None = None,
        alpha: float = 1.0,
        beta: float = 0.0,
    ) -> Out:
        """Resizes as ONNX's Resize does, and with its defaults.

        Args:
            size: a tuple resizes that many trailing axes. An int resizes the spatial axes of
                (N, C, H, W) or (N, C, D, H, W). By default it is `floor(n * scale)`.
            scale: for the same axes. It places the samples, and by default is `size / n`.
            mode: "nearest" takes any dtype, and "linear" and "cubic" take floats.
            coordinates: ONNX's coordinate_transformation_mode.
            rounding: ONNX's nearest_mode. PyTorch's "nearest" is "floor" with "asymmetric".
            region: for "tf_crop_and_resize", (start, end) of each trailing axis, where 0 is its
                first element and 1 its last.
            antialias: on an axis that shrinks, the filter is 1 / scale times as wide.
            cubic_coef: ONNX's cubic_coeff_a, from -3 to 0. Pillow's is -0.5.
            exclude_outside: what a filter covers outside x has no weight, as in Pillow. By
                default it repeats the edge.
            value: what a sample of the region gets if it lies outside x.

        Raises:
            TypeError: neither `size` nor `scale` is given.
            ValueError: `antialias` comes with "nearest", or `region` with other coordinates.

        >>> dnn.resize([0.0, 4.0], 5, mode="linear", coordinates="align_corners")
        array([0., 1., 2., 3., 4.])
        >>> dnn.resize([0.0, 8.0, 0.0, 0.0], 2, mode="linear", antialias=True)
        array([3., 1.])
        """
        kind, scalars = element("resize", "value", value)
        filtering = antialias, cubic_coef, exclude_outside
        options = (kind, size, scale, mode, coordinates, rounding, region, *filtering)
        return self._run(RESIZE, (x, out), options, alpha, beta, scalars)

    def resize_backward(
        self,
        dy: Data[Side],
        x_shape: Ints,
        *,
        scale: Scale | None = None,
        mode: ResizeMode = "nearest",
        coordinates: Coordinates = "half_pixel",
        rounding: Rounding = "round_prefer_floor",
        region: Region | None = None,
        antialias: bool = False,
        cubic_coef: float = -0.75,
        exclude_outside: bool = False,
        out: Out | None = None,
        alpha: float = 1.0,
        beta: float = 0.0,
    ) -> Out:
        """The gradient for x, with the options of the forward call. It is always deterministic.

        >>> dnn.resize_backward([1.0, 2.0, 3.0, 4.0], (2,))
        array([3., 7.])
        """
        filtering = antialias, cubic_coef, exclude_outside
        options = (x_shape, scale, mode, coordinates, rounding, region, *filtering)
        return self._run(RESIZE_BACKWARD, (dy, out), options, alpha, beta)
