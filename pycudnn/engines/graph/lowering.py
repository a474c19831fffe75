"""Turns an OperationGraph into cuDNN's descriptors."""

from collections.abc import Callable, Sequence

import numpy as np

from pycudnn import raw
from pycudnn.engines.graph.operation_graph import GraphTensor, Node, OperationGraph
from pycudnn.problems.dtypes import DTYPES
from pycudnn.raw import attributes

Attributes = dict[str, object]


def _data_type(dtype: str) -> int:
    return int(getattr(raw, f"CUDNN_DATA_{DTYPES[dtype].cudnn}"))


def _convolution(
    compute: str,
    flip: bool,
    padding: Sequence[tuple[int, int]],
    stride: Sequence[int],
    dilation: Sequence[int],
    beta: float,
) -> Attributes:
    convolution = raw.BackendDescriptor(
        "CONVOLUTION",
        comp_type=_data_type(compute),
        conv_mode=raw.CUDNN_CONVOLUTION if flip else raw.CUDNN_CROSS_CORRELATION,
        spatial_dims=len(stride),
        pre_paddings=[before for before, _ in padding],
        post_paddings=[after for _, after in padding],
        filter_strides=stride,
        dilations=dilation,
    )
    factor = np.dtype(compute).type
    return {"conv_desc": convolution, "alpha": factor(1), "beta": factor(beta)}


def _matmul(compute: str) -> Attributes:
    return {"desc": raw.BackendDescriptor("MATMUL", comp_type=_data_type(compute))}


def _pointwise(mode: str, compute: str = "float32", **coefficients: float) -> Attributes:
    own = {name: value if name == "axis" else float(value) for name, value in coefficients.items()}
    if mode.endswith("_FWD"):  # An activation.
        own["nan_propagation"] = raw.CUDNN_PROPAGATE_NAN
    function = getattr(raw, f"CUDNN_POINTWISE_{mode}")
    return {
        "pw_descriptor": raw.BackendDescriptor(
            "POINTWISE", mode=function, math_prec=_data_type(compute), **own
        )
    }


def _reduction(operator: str) -> Attributes:
    code = getattr(raw, f"CUDNN_REDUCE_TENSOR_{operator}")
    return {
        "desc": raw.BackendDescriptor("REDUCTION", operator=code, comp_type=_data_type("float32"))
    }


def _bernoulli(probability: float) -> Attributes:
    distribution = raw.CUDNN_RNG_DISTRIBUTION_BERNOULLI
    return {
        "desc": raw.BackendDescriptor(
            "RNG", distribution=distribution, bernoulli_dist_probability=probability
        )
    }


def _norm(mode: str, phase: str = "") -> Attributes:
    own = {"phase": getattr(raw, f"CUDNN_NORM_FWD_{phase}")} if phase else {}
    return {"mode": getattr(raw, f"CUDNN_{mode}_NORM"), **own}


_KINDS: dict[str, Callable[..., Attributes]] = {
    "CONVOLUTION_FORWARD": _convolution,
    "CONVOLUTION_BACKWARD_DATA": _convolution,
    "CONVOLUTION_BACKWARD_FILTER": _convolution,
    "MATMUL": _matmul,
    "POINTWISE": _pointwise,
    "REDUCTION": _reduction,
    "RESHAPE": dict,
    "RNG": _bernoulli,
    "NORM_FORWARD": _norm,
    "NORM_BACKWARD": _norm,
}
"""For each kind of node, what makes the attributes of its options."""


def unique_ids(graph: OperationGraph) -> dict[str, int]:
    # cuDNN 9.19's norms take an id of 0 for a missing tensor.
    return {name: number for number, name in enumerate(graph.tensors, 1)}


def _tensor(unique_id: int, value: GraphTensor, earlier: Attributes) -> "raw.BackendDescriptor":
    flag = {"value": ["is_by_value"], "virtual": ["is_virtual"]}.get(value.kind, [])
    ragged = {"ragged_offset_desc": earlier[value.offsets]} if value.offsets else {}
    return raw.BackendDescriptor(
        "TENSOR",
        unique_id=unique_id,
        data_type=_data_type(value.tensor.dtype),
        dimensions=value.tensor.shape,
        strides=value.tensor.strides,
        byte_alignment=value.tensor.alignment,
        **dict.fromkeys(flag, True),
        **ragged,
    )


def lower(graph: OperationGraph) -> "list[raw.BackendDescriptor]":
    """The operations, in the order of the nodes."""
    tensors: Attributes = {}
    for name, unique_id in unique_ids(graph).items():
        tensors[name] = _tensor(unique_id, graph.tensors[name], tensors)

    def operation(node: Node) -> "raw.BackendDescriptor":
        kind, values = f"OPERATION_{node.kind}", _KINDS[node.kind](**node.options)
        for port, name in node.ports.items():
            # cuDNN spells the attribute of a tensor in three ways.
            spellings = (port + ending for ending in ("", "desc", "_desc"))
            values[next(s for s in spellings if attributes.constant(kind, s))] = tensors[name]
        return raw.BackendDescriptor(kind, **values)

    return list(map(operation, graph.nodes))
