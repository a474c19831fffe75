"""A graph of cuDNN operations as a plain value. lowering.py alone turns one into descriptors."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from pycudnn.problems.tensor import Tensor


class GraphTensor(NamedTuple):
    """
    Attributes:
        source: the plan's operand that an "array" lies in. For a "value", its scalar or a number.
        offsets: for a ragged array, the tensor that says where each sample starts.
    """

    kind: Literal["array", "value", "virtual"]
    tensor: Tensor
    source: str | float = ""
    offsets: str = ""


class Node(NamedTuple):
    """
    Attributes:
        kind: the operation, as in CUDNN_BACKEND_OPERATION_<kind>_DESCRIPTOR.
        ports: the names of its tensors, by their attributes less any "desc".
        options: what the kind's function in lowering.py takes.
    """

    kind: str
    ports: Mapping[str, str]
    options: Mapping[str, Any]


@dataclass
class OperationGraph:
    """Each method that adds a tensor returns its name."""

    tensors: dict[str, GraphTensor] = field(default_factory=dict)
    nodes: list[Node] = field(default_factory=list)

    def array(self, name: str, tensor: Tensor, source: str = "", offsets: str = "") -> str:
        """A `source` lets one operand be two tensors, such as a matrix and its transpose."""
        self.tensors[name] = GraphTensor("array", tensor, source or name, offsets)
        return name

    def value(self, scalar: str, rank: int = 4) -> str:
        """A float32 that cuDNN reads at each launch."""
        self.tensors[scalar] = GraphTensor("value", Tensor.dense((1,) * rank, "float32"), scalar)
        return scalar

    def constant(self, number: float, dtype: str = "float32") -> str:
        """A float32 or an int32 of rank 4."""
        name = f"constant {len(self.tensors)}"
        self.tensors[name] = GraphTensor("value", Tensor.dense((1,) * 4, dtype), number)
        return name

    def virtual(self, like: Tensor, dtype: str = "float32") -> str:
        """An intermediate result, which has no memory."""
        name = f"virtual {len(self.tensors)}"
        self.tensors[name] = GraphTensor("virtual", replace(like, dtype=dtype))
        return name

    def add(self, kind: str, ports: Mapping[str, str], **options: Any) -> None:
        self.nodes.append(Node(kind, ports, options))
