"""Turns an OperationGraph into cuDNN's descriptors."""

from collections.abc import Callable, Sequence

from pycudnn._ffi import lib
from pycudnn.engines.graph.backend import Descriptor, Typed
from pycudnn.engines.graph.operation_graph import GraphTensor, Node, OperationGraph
from pycudnn.problems.dtypes import DTYPES

Attributes = dict[str, object]


def _constant(kind: str, name: str) -> Typed:
    return Typed(kind, getattr(lib, f"CUDNN_{name}"))


def _data_type(dtype: str) -> Typed:
    return _constant("DATA_TYPE", f"DATA_{DTYPES[dtype].cudnn}")


def _convolution(
    compute: str,
    flip: bool,
    padding: Sequence[tuple[int, int]],
    stride: Sequence[int],
    dilation: Sequence[int],
    beta: float,
) -> Attributes:
    convolution = Descriptor(
        "CONVOLUTION",
        comp_type=_data_type(compute),
        conv_mode=_constant("CONVOLUTION_MODE", "CONVOLUTION" if flip else "CROSS_CORRELATION"),
        spatial_dims=len(stride),
        pre_paddings=[before for before, _ in padding],
        post_paddings=[after for _, after in padding],
        filter_strides=stride,
        dilations=dilation,
    )
    ctype = DTYPES[compute].cuda
    factors = {"alpha": 1.0, "beta": beta}
    return {"conv_desc": convolution} | {
        n: Typed(ctype.upper(), v, ctype) for n, v in factors.items()
    }


def _matmul(compute: str) -> Attributes:
    return {"desc": Descriptor("MATMUL", comp_type=_data_type(compute))}


def _pointwise(mode: str, compute: str = "float32", **coefficients: float) -> Attributes:
    own = {name: Typed("DOUBLE", value, "double") for name, value in coefficients.items()}
    if mode.endswith("_FWD"):  # An activation.
        own["nan_propagation"] = _constant("NAN_PROPOGATION", "PROPAGATE_NAN")
    function = _constant("POINTWISE_MODE", f"POINTWISE_{mode}")
    return {
        "pw_descriptor": Descriptor(
            "POINTWISE", mode=function, math_prec=_data_type(compute), **own
        )
    }


def _norm(mode: str, phase: str = "") -> Attributes:
    own = {"phase": _constant("NORM_FWD_PHASE", f"NORM_FWD_{phase}")} if phase else {}
    return {"mode": _constant("NORM_MODE", f"{mode}_NORM"), **own}


_KINDS: dict[str, tuple[str, Callable[..., Attributes]]] = {
    "CONVOLUTION_FORWARD": ("CONVOLUTION_FORWARD", _convolution),
    "CONVOLUTION_BACKWARD_DATA": ("CONVOLUTION_BWD_DATA", _convolution),
    "CONVOLUTION_BACKWARD_FILTER": ("CONVOLUTION_BWD_FILTER", _convolution),
    "MATMUL": ("MATMUL", _matmul),
    "POINTWISE": ("POINTWISE", _pointwise),
    "NORM_FORWARD": ("NORM_FWD", _norm),
    "NORM_BACKWARD": ("NORM_BWD", _norm),
}
"""For each kind of node, how its attributes' names begin, and what makes those of its options."""


def unique_ids(graph: OperationGraph) -> dict[str, int]:
    # cuDNN 9.19's norms take an id of 0 for a missing tensor.
    return {name: number for number, name in enumerate(graph.tensors, 1)}


def _tensor(unique_id: int, value: GraphTensor) -> Descriptor:
    flag = {"value": ["is_by_value"], "virtual": ["is_virtual"]}.get(value.kind, [])
    return Descriptor(
        "TENSOR",
        unique_id=unique_id,
        data_type=_data_type(value.tensor.dtype),
        dimensions=value.tensor.shape,
        strides=value.tensor.strides,
        byte_alignment=value.tensor.alignment,
        **dict.fromkeys(flag, Typed("BOOLEAN", True, "bool")),
    )


def lower(graph: OperationGraph) -> list[Descriptor]:
    """The operations, in the order of the nodes."""
    tensors = {name: _tensor(n, graph.tensors[name]) for name, n in unique_ids(graph).items()}

    def operation(node: Node) -> Descriptor:
        stem, make = _KINDS[node.kind]
        attributes = make(**node.options)
        for port, name in node.ports.items():
            # cuDNN spells the attribute of a tensor in three ways.
            spellings = (port + ending for ending in ("", "desc", "_desc"))
            known = (
                s for s in spellings if hasattr(lib, f"CUDNN_ATTR_OPERATION_{stem}_{s.upper()}")
            )
            attributes[next(known)] = tensors[name]
        return Descriptor(f"OPERATION_{node.kind}", f"OPERATION_{stem}", **attributes)

    return list(map(operation, graph.nodes))
