"""Descriptors of arrays: immutable, hashable, picklable values, checked when they are made."""

from dataclasses import dataclass
from typing import Any, Self

from pycudnn.pickling import Pickled
from pycudnn.problems.copy import new_tensor
from pycudnn.problems.dtype_like import DTypeLike
from pycudnn.problems.dtypes import DTYPES, dtype_name, public_dtype
from pycudnn.problems.messages import naming
from pycudnn.problems.options import Ints, shape_option
from pycudnn.problems.tensor import Layout, Shape, Tensor, within_limits


def _tensor_like(array: Any) -> Tensor:
    """Reads the attributes that NumPy, CuPy, JAX, PyTorch and pycudnn arrays have."""
    if not hasattr(array, "shape") or not hasattr(array, "dtype"):
        raise TypeError(f"expected an array with a shape and a dtype, not {type(array).__name__}")
    shape, dtype = shape_option("shape", array.shape), dtype_name(array.dtype)
    if isinstance(strides := getattr(array, "strides", None), tuple):
        return Tensor(shape, tuple(step // DTYPES[dtype].itemsize for step in strides), dtype)
    if callable(stride := getattr(array, "stride", None)):
        return Tensor(shape, tuple(stride()), dtype)
    return Tensor.dense(shape, dtype)


@dataclass(frozen=True, repr=False)
class ArrayDescriptor(Pickled):
    """What tensor and filter descriptors share."""

    _tensor: Tensor

    @property
    def shape(self) -> Shape:
        """The size of each axis, in the same order for every layout."""
        return self._tensor.shape

    @property
    def dtype(self) -> Any:
        """A NumPy dtype. Without ml_dtypes, bfloat16 and the 8-bit floats are their names."""
        return public_dtype(self._tensor.dtype)

    @property
    def element_strides(self) -> Shape:
        """The step along each axis, in elements as in cuDNN, and not in bytes."""
        return self._tensor.strides

    @property
    def layout(self) -> Layout:
        """The layout that the strides lean to."""
        return self._tensor.layout or "channels_first"

    @property
    def nbytes(self) -> int:
        """The bytes that raw memory must have under this descriptor."""
        return self._tensor.extent[1]

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        tensor = state.pop("_tensor")
        return state | {"array": (tensor.shape, tensor.strides, tensor.dtype)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        old = state.pop("_tensor", None)  # From release 2cc15d7.
        fields = (old.shape, old.strides, old.dtype) if old else state.pop("array")
        super().__setstate__(state | {"_tensor": Tensor(*fields)})

    def __repr__(self) -> str:
        placing = f"element_strides={self.element_strides}"
        if self._tensor.is_in(self.layout):
            placing = f"layout={self.layout!r}"
        return f"{type(self).__name__}({self.shape}, {self._tensor.dtype!r}, {placing})"


class TensorDescriptor(ArrayDescriptor):
    """The shape (N, C, *spatial), dtype and memory layout of a tensor.

    `layout="channels_last"` is NHWC memory under the same shape. `element_strides` gives any
    other arrangement.
    Like every descriptor it is immutable, hashable and picklable, and is checked when it is made.

    >>> from pycudnn import TensorDescriptor
    >>> TensorDescriptor((1, 3, 4, 4), "float32", layout="channels_last").element_strides
    (48, 1, 12, 3)
    """

    def __init__(
        self,
        shape: Ints,
        dtype: DTypeLike,
        *,
        layout: Layout = "channels_first",
        element_strides: Ints | None = None,
    ) -> None:
        tensor = new_tensor(shape, dtype, layout)
        if element_strides is not None:
            strides = shape_option("element_strides", element_strides)
            if len(strides) != tensor.rank:
                raise ValueError(f"element_strides is {strides}, but shape is {tensor.shape}")
            if layout != "channels_first":
                raise ValueError("give either layout or element_strides, not both")
            tensor = Tensor(tensor.shape, strides, tensor.dtype)
        super().__init__(within_limits(tensor, "a descriptor of that shape"))

    @classmethod
    def like(cls, array: object) -> Self:
        """Describes an array. An axis that runs backwards is described as running forwards.

        >>> from pycudnn import TensorDescriptor
        >>> TensorDescriptor.like(np.ones((2, 6))[:, ::2]).element_strides
        (6, 2)
        """
        with naming("like"):
            tensor = _tensor_like(array)
            return cls(tensor.shape, tensor.dtype, element_strides=tuple(map(abs, tensor.strides)))  # type: ignore[arg-type]


class FilterDescriptor(ArrayDescriptor):
    """The shape (K, C/groups, *spatial), dtype and memory layout of a filter.

    >>> from pycudnn import FilterDescriptor
    >>> FilterDescriptor((16, 3, 5, 5), "float32").nbytes
    4800
    """

    def __init__(self, shape: Ints, dtype: DTypeLike, *, layout: Layout = "channels_first") -> None:
        tensor = within_limits(new_tensor(shape, dtype, layout), "a descriptor of that shape")
        if not 1 <= tensor.rank <= 5:
            raise ValueError(f"shape is {tensor.shape}, but a filter has one to five axes")
        super().__init__(tensor)

    @classmethod
    def like(cls, array: object) -> Self:
        """Describes an array, in the layout nearest to its own.

        >>> from pycudnn import FilterDescriptor
        >>> FilterDescriptor.like(np.ones((16, 3, 5, 5)))
        FilterDescriptor((16, 3, 5, 5), 'float64', layout='channels_first')
        """
        with naming("like"):
            tensor = _tensor_like(array)
            return cls(tensor.shape, tensor.dtype, layout=tensor.layout or "channels_first")  # type: ignore[arg-type]


def expect_descriptor(name: str, descriptor: object) -> Tensor:
    if not isinstance(descriptor, ArrayDescriptor):
        kind = "FilterDescriptor" if name in ("w_desc", "dw_desc") else "TensorDescriptor"
        raise TypeError(f"{name} must be a {kind}, not {type(descriptor).__name__}")
    return descriptor._tensor
