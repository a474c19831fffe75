"""The part of onnx_mapping.py for the operators that move elements about."""

from operator_page import FUNCTIONS


def pad(dnn, x, pads, value=None, axes=None, *, mode="constant"):
    axes = range(x.ndim) if axes is None else axes
    padding = [0] * x.ndim
    for axis, *pair in zip(axes, pads, pads[len(axes) :]):
        padding[axis] = pair
    return dnn.pad(x, padding, mode=mode, value=0 if value is None else value)


def resize(
    dnn,
    x,
    roi=None,
    scales=None,
    sizes=None,
    *,
    axes=None,
    mode="nearest",
    coordinate_transformation_mode="half_pixel",
    nearest_mode="round_prefer_floor",
    extrapolation_value=0.0,
    keep_aspect_ratio_policy="stretch",
    antialias=0,
    cubic_coeff_a=-0.75,
    exclude_outside=0,
):
    axes = axes or range(x.ndim)

    def on_every_axis(values, others):
        given = dict(zip((axis % x.ndim for axis in axes), values))
        return [given.get(axis, other) for axis, other in enumerate(others)]

    if keep_aspect_ratio_policy != "stretch":
        choose = {"not_larger": min, "not_smaller": max}[keep_aspect_ratio_policy]
        scale = choose(size / x.shape[axis] for axis, size in zip(axes, sizes))
        scales, sizes = [scale] * len(axes), [int(scale * x.shape[axis] + 0.5) for axis in axes]
    return dnn.resize(
        x,
        None if sizes is None else on_every_axis(sizes, x.shape),
        scale=None if scales is None else on_every_axis(scales, [1] * x.ndim),
        mode=mode,
        coordinates=coordinate_transformation_mode,
        rounding=nearest_mode,
        region=None if roi is None else on_every_axis(roi.reshape(2, -1).T, [(0, 1)] * x.ndim),
        antialias=bool(antialias),
        cubic_coef=cubic_coeff_a,
        exclude_outside=bool(exclude_outside),
        value=extrapolation_value,
    )


def upsample(dnn, x, scales, *, mode="nearest"):
    return dnn.resize(x, scale=scales, mode=mode, coordinates="asymmetric", rounding="floor")


def one_hot(dnn, indices, depth, values, *, axis=-1):
    whole = dnn.copy(indices, dtype="int64") if indices.dtype.kind == "f" else indices
    return dnn.one_hot(whole, int(depth), axis, off=values[0], on=values[1], dtype=values.dtype)


def hann_window(dnn, size, *, periodic=1):
    return FUNCTIONS["hann_window"](dnn, int(size), "float32", periodic)


INDEXING = {
    "Concat": lambda dnn, *arrays, axis: dnn.concatenate(arrays, axis),
    "ConstantOfShape": lambda dnn, shape, value: dnn.full(shape, value[0], value.dtype),
    "Gather": lambda dnn, x, indices, axis=0: dnn.gather(x, indices, axis),
    "GatherElements": lambda dnn, x, indices, axis=0: dnn.gather_elements(x, indices, axis),
    "GatherND": FUNCTIONS["gather_nd"],
    "HannWindow": hann_window,
    "OneHot": one_hot,
    "Pad": pad,
    "Range": lambda dnn, start, limit, delta: dnn.arange(start, limit, delta, dtype=start.dtype),
    "Resize": resize,
    "Tile": lambda dnn, x, repeats: dnn.tile(x, repeats),
    "Upsample": upsample,
}
