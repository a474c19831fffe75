"""The backend API's one descriptor, with its attributes by short name."""

from typing import Any

import numpy as np

from pycudnn._ffi import lib
from pycudnn.raw import attributes
from pycudnn.raw.functions import function
from pycudnn.raw.objects import TYPES, Descriptor
from pycudnn.raw.untyped import BACKEND, as_list


class BackendDescriptor(Descriptor):
    """Creates a descriptor of type CUDNN_BACKEND_<kind>_DESCRIPTOR, sets it and finalises it.

    A keyword is the end of an attribute's constant, in lower case: `unique_id` of a "TENSOR" is
    CUDNN_ATTR_TENSOR_UNIQUE_ID. The attribute tells its own type. Where it may be a float or a
    double, a `numpy.float32` makes it a float. With no attributes the descriptor is left blank.
    """

    __slots__ = ()

    def __init__(self, kind: str, /, **values: object) -> None:
        self._native = None
        if not isinstance(kind, str):
            raise TypeError(f'kind must be a string such as "TENSOR", not {type(kind).__name__}')
        code = getattr(lib, f"CUDNN_BACKEND_{kind}_DESCRIPTOR", None)
        if code is None:
            raise ValueError(f"kind is {kind!r}, but there is no CUDNN_BACKEND_{kind}_DESCRIPTOR")
        self._native = function("cudnnBackendCreateDescriptor")(code)._native
        for suffix, value in values.items():
            name = self._attribute(suffix)
            elements: Any = value.encode() if isinstance(value, str) else as_list(value)
            kind = _type_given(attributes.type_of(name), elements)
            count = len(elements) + isinstance(elements, bytes)  # Text ends with a zero.
            function("cudnnBackendSetAttribute")(self, *_codes(name, kind), count, elements)
        if values:
            function("cudnnBackendFinalize")(self)

    def _attribute(self, suffix: str) -> str:
        kind = self._open().kind
        if not isinstance(suffix, str) or not (name := attributes.constant(kind, suffix)):
            raise TypeError(f"a backend descriptor of type {kind} has no attribute {suffix!r}")
        return name

    def get(self, attribute: str, most: int | None = None) -> Any:
        """An attribute's values as a list, or its text as bytes: up to `most`, or all."""
        name, get = self._attribute(attribute), function("cudnnBackendGetAttribute")
        codes = _codes(name, attributes.type_of(name))
        if most is None:
            most = get(self, *codes, 0)[0] + name.endswith("JSON_REPRESENTATION")
        return get(self, *codes, most)[1]


TYPES[BACKEND] = BackendDescriptor


def _codes(name: str, kind: str) -> tuple[int, int]:
    return getattr(lib, name), getattr(lib, f"CUDNN_TYPE_{kind}")


def _type_given(usual: str, elements: Any) -> str:
    """A few attributes take more than one type."""
    if usual == "DOUBLE" and len(elements) and isinstance(elements[0], np.float32):
        return "FLOAT"
    if usual == "INT64" and len(elements):
        if isinstance(elements[0], Descriptor):
            return "BACKEND_DESCRIPTOR"
        fractions = (each for each in elements if not hasattr(each, "__index__"))
        if any(hasattr(each, "denominator") for each in fractions):
            return "FRACTION"
    return usual
