"""Pointers to void on the host, whose type another argument names.

`INPUTS` and `RESULTS` have a function for each name that such an argument has. Each takes the
call's descriptor, the attribute or label, the type, the count and the value, and gives what to
pass to cuDNN and a function to call once that has succeeded.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pycudnn._ffi import ffi, lib
from pycudnn._ffi.owner import created
from pycudnn._ffi.status import call_cudnn
from pycudnn.errors import NotSupportedError
from pycudnn.problems.dtypes import DTYPES, numpy_dtype
from pycudnn.raw import arguments, structures
from pycudnn.raw.attributes import kind_held, name_of
from pycudnn.raw.call import HandleOwner, pointer
from pycudnn.raw.objects import Descriptor, Native, native_of, object_type

Converted = tuple[Any, Callable[..., Any]]

BACKEND = "cudnnBackendDescriptor_t"
_ARRAYS = {
    **dict.fromkeys(["HANDLE", "VOID_PTR", "BACKEND_DESCRIPTOR"], "uintptr_t[]"),
    "BOOLEAN": "bool[]",
    "INT64": "int64_t[]",
    "FLOAT": "float[]",
    "DOUBLE": "double[]",
    "CHAR": "char[]",
    "FRACTION": "cudnnFraction_t[]",
}
"""The other types are INT32 and enumerations."""
_NEEDED = {
    "OPERATIONGRAPH": ["OPS"],
    "ENGINECFG": ["ENGINE"],
    "EXECUTION_PLAN": ["ENGINE_CONFIG", "JSON_REPRESENTATION"],
}
_VECTORS = ("VARIANT_PACK_OVERRIDE_SHAPES", "VARIANT_PACK_OVERRIDE_STRIDES")


def new_backend(code: int, address: int = 0) -> Native:
    """Owns a backend descriptor of this type, and first creates it if there is no address."""
    if not address:
        address = created(lambda f, out: call_cudnn(f, code, out), lib.cudnnBackendCreateDescriptor)
    kind = name_of(code, "CUDNN_BACKEND_", "_DESCRIPTOR") or str(code)
    return Native(address, kind, lib.cudnnBackendDestroyDescriptor)


def expect_parts(native: Native) -> None:
    """cuDNN 9.29 crashes where it finalises these without their main part, or with a blank one."""
    if (needed := _NEEDED.get(native.kind)) and "source" not in native.kept:
        name = f"CUDNN_ATTR_{native.kind}_{needed[0]}"
        if not any(getattr(lib, f"CUDNN_ATTR_{native.kind}_{n}") in native.kept for n in needed):
            raise ValueError(f"{name} must be set first")
        for part in native.kept.get(getattr(lib, name), ()):
            if not part.kept.keys() & {"source", "finalised"}:
                raise ValueError(f"the {part.kind} in {name} must be finalised first")


def _attribute(attribute: int, code: int) -> tuple[str, str]:
    name, kind = name_of(attribute, "CUDNN_ATTR_"), name_of(code, "CUDNN_TYPE_")
    if not kind:
        raise ValueError(f"attributeType is {code}, which is none of the CUDNN_TYPE_ constants")
    if name in _VECTORS:
        raise NotSupportedError(f"CUDNN_ATTR_{name} takes a C++ object, which Python cannot make")
    return f"CUDNN_ATTR_{name}" if name else f"attribute {attribute}", kind


def as_list(value: Any) -> Any:
    """One value stands for a list of itself. A fraction may be a tuple, and is one value."""
    if type(value) in (list, tuple):
        return value
    several = isinstance(value, Sequence | np.ndarray) and not hasattr(value, "denominator")
    return value if several else [value]


def _void_pointer(value: object, name: str) -> tuple[int, object]:
    if isinstance(value, np.generic):  # A tensor that is passed by value is read on the host.
        memory = arguments.element(value, name)
        return int(ffi.cast("uintptr_t", memory)), memory
    return pointer(value, name)


def _fraction(value: Any, name: str) -> tuple[int, int]:
    if not hasattr(value, "denominator"):
        raise TypeError(f"{name} must hold fractions or integers, not {type(value).__name__}")
    return value.numerator, value.denominator


def _set_attribute(holder: Native, attribute: int, code: int, count: int, given: Any) -> Converted:
    name, kind = _attribute(attribute, code)
    if kind == "CHAR":
        characters = given.encode() if isinstance(given, str) else given
        if not isinstance(characters, bytes):
            raise TypeError(f"{name} must be bytes or a str, not {type(given).__name__}")
        if arguments.count(count, name) > len(characters) + 1:
            raise ValueError(f"{name} has {len(characters)} bytes, and cuDNN would read {count}")
        return ffi.new("char[]", characters), lambda: holder.kept.update({attribute: count})
    values, owner = arguments.sequence(as_list(given), count, name)[:count], None
    kept: Any = None
    if kind == "BACKEND_DESCRIPTOR":
        kept = [native_of(each, kind_held(name) or BACKEND, name) for each in values]
        if name.endswith("_OPS") and not all(each.kind.startswith("OPERATION_") for each in kept):
            raise TypeError(f"{name} must hold operations, not {[each.kind for each in kept]}")
        values = [each.value for each in kept]
        owner = next((each.owner for each in kept if each.owner is not None), None)
    elif kind == "HANDLE":
        handles = [each._raw_handle() if isinstance(each, HandleOwner) else each for each in values]
        kept = [native_of(each, "cudnnHandle_t", name) for each in handles]
        owner = next((each for each in values if isinstance(each, HandleOwner)), None)
        values = [each.value for each in kept]
    elif kind == "VOID_PTR":
        pairs = [_void_pointer(each, name) for each in values]
        values, kept = [address for address, _ in pairs], [held for _, held in pairs]
    elif kind == "FRACTION":
        values = [_fraction(each, name) for each in values]
    array = arguments.array(_ARRAYS.get(kind, "int[]"), values, count, name)

    def keep() -> None:
        if kind == "VOID_PTR":
            holder.keep(attribute, kept)
        elif kept:
            holder.kept[attribute] = kept
        if owner is not None:
            holder.owner = owner

    # Even with a count of 0, cuDNN gets memory that it can read one element from.
    return array if count else ffi.new("int64_t[2]"), keep


def _get_attribute(holder: Native, attribute: int, code: int, count: int, given: Any) -> Converted:
    name, kind = _attribute(attribute, code)
    # With no room, a null pointer asks for the count alone.
    array = arguments.room(_ARRAYS.get(kind, "int[]"), count, name) if count else ffi.NULL
    if kind == "BACKEND_DESCRIPTOR":
        blanks = _blanks(name, count, given)
        natives = [native_of(each, kind_held(name) or BACKEND, name) for each in blanks]
        for place, native in enumerate(natives):
            array[place] = native.value
    elif given is not None:
        raise TypeError(f"only descriptors are filled in place. The values of {name} are returned")

    def read(written: int) -> Any:
        written = min(written, count)
        if kind == "BACKEND_DESCRIPTOR":
            for native in natives[:written]:  # What cuDNN put in them may point into the holder.
                native.kept["source"], native.owner = holder, holder.owner
            return list(blanks[:written])
        values = ffi.unpack(array, written) if written else []
        if kind == "FRACTION":
            return [structures.read("cudnnFraction_t", each) for each in values]
        return bytes(values).rstrip(b"\0") if kind == "CHAR" else values

    return array, read


def _blanks(name: str, count: int, given: object) -> Any:
    """cuDNN fills descriptors that exist already."""
    if given is not None:
        return arguments.sequence(as_list(given), count, name)[:count]
    if count and not kind_held(name):
        raise TypeError(f"{name} holds several kinds, so pass the descriptors to fill, last")
    code = getattr(lib, f"CUDNN_BACKEND_{kind_held(name)}_DESCRIPTOR", 0)
    return [object_type(BACKEND)._of(new_backend(code)) for _ in range(count)]


def _parameter_type(holder: Native, label: int) -> str:
    """The C type of a fused operation's parameter: a descriptor's, "void *" or a number's."""
    if holder.kind == "cudnnFusedOpsConstParamPack_t":
        name = name_of(label, "CUDNN_PARAM_")
        kinds = {"ACTIVATION_DESC": "Activation", "CONV_DESC": "Convolution"}
        kinds |= dict.fromkeys(["WDESC", "DWDESC"], "Filter")
        if name:
            return f"cudnn{kinds.get(name, 'Tensor')}Descriptor_t" if "DESC" in name else "int"
    elif name_of(label, "CUDNN_PTR_"):
        return "void *"
    elif name := name_of(label, "CUDNN_SCALAR_"):
        return next(c for c in ("size_t", "int64_t", "double") if name.startswith(c.upper()))
    raise ValueError(f"paramLabel is {label}, which is no label of a {holder.kind}")


def _set_parameter(holder: Native, label: int, _: int, count: int, given: Any) -> Converted:
    ctype = _parameter_type(holder, label)
    kept: object
    if ctype == "void *":
        address, kept = pointer(given, "ptr")
    elif ctype.startswith("cudnn"):
        kept = native = native_of(given, ctype, "param", optional=True)
        address = native.value
    else:
        kept = arguments.array(f"{ctype}[]", [given], 1, "the parameter")
        address = int(ffi.cast("uintptr_t", kept))
    return ffi.cast("void *", address), lambda: holder.keep(label, [kept])


def _get_parameter(holder: Native, label: int, _: int, count: int, given: Any) -> Converted:
    ctype = _parameter_type(holder, label)
    if not ctype.startswith("cudnn"):
        if given is not None:
            raise TypeError("only a descriptor is filled in place. This parameter is returned")
        value = ffi.new("uintptr_t[2]" if ctype == "void *" else f"{ctype}[2]")
        return value, lambda: value[0]
    blank: Descriptor = given
    if given is None:
        address = created(call_cudnn, getattr(lib, f"cudnnCreate{ctype[5:-2]}"))
        destroy = getattr(lib, f"cudnnDestroy{ctype[5:-2]}")
        blank = object_type(ctype)._of(Native(address, ctype, destroy))
    native = native_of(blank, ctype, "param")
    return ffi.cast("void *", native.value), lambda _=native: blank


def element_at(memory: Any, code: int) -> Any:
    """The NumPy scalar in `memory`, whose cudnnDataType_t is `code`."""
    wanted = name_of(code, "CUDNN_DATA_")
    dtype = next((name for name, each in DTYPES.items() if each.cudnn == wanted), None)
    return np.frombuffer(ffi.buffer(memory), numpy_dtype(dtype), 1)[0] if dtype else None


INPUTS = {"attributeType": _set_attribute, "paramLabel": _set_parameter}
RESULTS = {"attributeType": _get_attribute, "paramLabel": _get_parameter}
