"""Convolution, bias and ReLU as one graph, built by hand with cuDNN's backend API."""

import sys

import numpy as np

from pycudnn import Cudnn, CudnnError, device_count, raw

SHAPES = {"x": (4, 16, 14, 14), "w": (32, 16, 3, 3), "bias": (1, 32, 1, 1), "y": (4, 32, 14, 14)}
IDS = {"x": 1, "w": 2, "bias": 3, "y": 4, "product": 5, "sum": 6}


def tensor(name: str) -> raw.BackendDescriptor:
    """Half, with the channels last. What lies between the operations is never stored."""
    virtual = name not in SHAPES
    _, c, h, w = shape = SHAPES["y" if virtual else name]
    return raw.BackendDescriptor(
        "TENSOR",
        unique_id=IDS[name],
        data_type=raw.CUDNN_DATA_FLOAT if virtual else raw.CUDNN_DATA_HALF,
        dimensions=shape,
        strides=(h * w * c, 1, w * c, c),
        byte_alignment=16,
        is_virtual=virtual,
    )


def operations() -> list[raw.BackendDescriptor]:
    x, w, bias, y, product, total = map(tensor, IDS)
    conv = raw.BackendDescriptor(
        "CONVOLUTION",
        comp_type=raw.CUDNN_DATA_FLOAT,
        conv_mode=raw.CUDNN_CROSS_CORRELATION,
        spatial_dims=2,
        pre_paddings=(1, 1),
        post_paddings=(1, 1),
        filter_strides=(1, 1),
        dilations=(1, 1),
    )
    add, relu = (
        raw.BackendDescriptor("POINTWISE", mode=mode, math_prec=raw.CUDNN_DATA_FLOAT)
        for mode in (raw.CUDNN_POINTWISE_ADD, raw.CUDNN_POINTWISE_RELU_FWD)
    )
    factors = {"alpha": np.float32(1), "beta": np.float32(0)}
    return [
        raw.BackendDescriptor(
            "OPERATION_CONVOLUTION_FORWARD", conv_desc=conv, x=x, w=w, y=product, **factors
        ),
        raw.BackendDescriptor(
            "OPERATION_POINTWISE", pw_descriptor=add, xdesc=product, bdesc=bias, ydesc=total
        ),
        raw.BackendDescriptor("OPERATION_POINTWISE", pw_descriptor=relu, xdesc=total, ydesc=y),
    ]


def plan_for(graph: raw.BackendDescriptor, **gpu: object) -> raw.BackendDescriptor:
    """The first of cuDNN's suggestions that builds. `gpu` is a `handle` or a `deviceprop`."""
    described = {} if "handle" in gpu else gpu  # The graph has the handle already.
    heuristics = raw.BackendDescriptor(
        "ENGINEHEUR", operation_graph=graph, mode=raw.CUDNN_HEUR_MODE_A, **described
    )
    for configuration in heuristics.get("results"):
        try:
            return raw.BackendDescriptor("EXECUTION_PLAN", engine_config=configuration, **gpu)
        except CudnnError:
            continue
    sys.exit("cuDNN has no engine for this graph on this GPU.")


def main() -> None:
    if not device_count():
        sys.exit("cuDNN's own calls need a GPU.")
    random = np.random.default_rng(0)
    x, w, bias = (random.integers(-2, 3, SHAPES[name]).astype("f2") for name in ("x", "w", "bias"))

    with Cudnn() as dnn:
        graph = raw.BackendDescriptor("OPERATIONGRAPH", ops=operations(), handle=dnn)
        plan = plan_for(graph, handle=dnn)
        (size,) = plan.get("workspace_size", 1)
        arrays = [dnn.to_device(each, layout="channels_last") for each in (x, w, bias)]
        y = dnn.empty(SHAPES["y"], "float16", layout="channels_last")
        pack = raw.BackendDescriptor(
            "VARIANT_PACK",
            unique_ids=[IDS[name] for name in SHAPES],
            data_pointers=[*arrays, y],
            workspace=dnn.empty(size, "uint8"),
        )
        raw.cudnnBackendExecute(dnn, plan, pack)
        result = y.to_host()

    with Cudnn("cpu") as reference:
        expected = reference.conv(x, w, bias.ravel(), padding=1, activation="relu")
    print(f"y differs from the reference by {abs(result - expected).max()}")


if __name__ == "__main__":
    main()
