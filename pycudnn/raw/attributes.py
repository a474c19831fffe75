"""What cuDNN's reference says of each backend attribute, and its headers do not."""

from functools import cache

from pycudnn._ffi import declarations, lib

_STEMS = {
    "OPERATION_CONVOLUTION_BACKWARD_DATA": "OPERATION_CONVOLUTION_BWD_DATA",
    "OPERATION_CONVOLUTION_BACKWARD_FILTER": "OPERATION_CONVOLUTION_BWD_FILTER",
    "OPERATION_NORM_FORWARD": "OPERATION_NORM_FWD",
    "OPERATION_NORM_BACKWARD": "OPERATION_NORM_BWD",
    "OPERATION_GEN_STATS": "OPERATION_GENSTATS",
    "OPERATION_BN_FINALIZE_STATISTICS": "OPERATION_BN_FINALIZE",
}
"""The kinds of descriptor whose attributes' names do not begin with the kind's own."""

_TYPES = {
    "HANDLE": ("_HANDLE",),
    "DATA_TYPE": ("_DATA_TYPE", "_COMP_TYPE", "_MATH_PREC", "_COMPUTE_TYPES", "_VALUE_TYPES"),
    "BOOLEAN": (
        *("_IS_VIRTUAL", "_IS_BY_VALUE", "_ENABLED", "_IS_SAME_TOPOLOGY", "_IS_DETERMINISTIC"),
        *("_COOPERATIVE", "_NEG_SCALE", "_UNFUSE_FMA", "_STATS_LOG2", "_KERNEL_CACHED"),
    ),
    "INT32": (
        *("_SM_COUNT_TARGET", "_MEMORY_LIMIT", "_MEMORY_USED", "_BLOCK_SIZE", "_TOP_K"),
        "_DEVICE_ID",
    ),
    "FLOAT": ("_OUTPUT_SCALE", "_PAD_VALUE", "_DROPOUT_PROBABILITY"),
    "DOUBLE": (
        *("_ALPHA", "_ALPHA1", "_ALPHA2", "_BETA", "_CLIP", "_SLOPE", "_DIST_MEAN", "_DEVIATION"),
        *("_DIST_MAXIMUM", "_DIST_MINIMUM", "_DIST_PROBABILITY", "_PADDING_VALUE"),
    ),
    "VOID_PTR": (
        *("_DATA_POINTERS", "_PACK_WORKSPACE", "_PACK_INTERMEDIATES", "_CONSTANT_VALUE"),
        *("_OVERRIDE_SHAPES", "_OVERRIDE_STRIDES", "_IDENTITY_VALUES", "_INIT_VALUES"),
    ),
    "CHAR": ("_JSON_REPRESENTATION",),
    "ATTRIB_NAME": ("_DEPENDENT_ATTRIBUTES",),
    "BN_FINALIZE_STATS_MODE": ("_STATS_MODE",),
    "CONVOLUTION_MODE": ("_CONV_MODE",),
    "KNOB_TYPE": ("_KNOB_TYPE", "_KNOB_INFO_TYPE"),
    "LAYOUT_TYPE": ("_LAYOUT_INFO_TYPES",),
    "NAN_PROPOGATION": ("_NAN_PROPAGATION",),
    "NORM_MODE": ("_NORM_FWD_MODE", "_NORM_BWD_MODE"),
    "HEUR_MODE": ("_ENGINEHEUR_MODE",),
    "POINTWISE_MODE": ("_COMPARISON_MODE",),
    "REDUCTION_OPERATOR_TYPE": ("_REDUCTION_OPERATOR",),
}
"""How the names of each type's attributes end. Most enumerations' end in the type's own name."""

_KINDS = {
    "CONVOLUTION": ("_CONV_DESC",),
    "POINTWISE": ("_PW_DESCRIPTOR",),
    "MATMUL": ("_MATMUL_DESC",),
    "REDUCTION": ("_REDUCTION_DESC",),
    "RESAMPLE": ("_RESAMPLE_FWD_DESC", "_RESAMPLE_BWD_DESC"),
    "RNG": ("_RNG_DESC",),
    "OPERATION_SOFTMAX": ("_SOFTMAX_DESC",),
    "OPERATIONGRAPH": ("_OPERATION_GRAPH", "_SUBGRAPH"),
    "ENGINECFG": ("_RESULTS", "_ENGINE_CONFIG"),
    "ENGINE": ("_ENGINE",),
    "KNOB_CHOICE": ("_KNOB_CHOICES",),
    **{
        kind: (f"_{kind}",)
        for kind in ("INTERMEDIATE_INFO", "KNOB_INFO", "LAYOUT_INFO", "KERNEL_CACHE", "DEVICEPROP")
    },
    "TENSOR": ("DESC", "DESCS", "_X", "_W", "_Y", "_DX", "_DW", "_DY", "_EQ_BIAS"),
}
"""How the names end of the attributes that hold each kind of descriptor. The first match counts."""


def constant(kind: str, suffix: str) -> str | None:
    """The name of the attribute that ends so, in this kind of descriptor."""
    name = f"CUDNN_ATTR_{_STEMS.get(kind, kind)}_{suffix.upper()}"
    if name.endswith("CONTRACT_BAND_MATRIX_MAX_TOKEN_VALUE"):  # Its name alone lacks a word.
        name = name.replace("_MATRIX", "")
    return name if hasattr(lib, name) else None


@cache
def kind_held(name: str) -> str | None:
    return next((kind for kind, endings in _KINDS.items() if name.endswith(endings)), None)


@cache
def type_of(name: str) -> str:
    """The end of the CUDNN_TYPE_ constant that an attribute usually has."""
    if kind_held(name) or name.endswith("_OPS"):
        return "BACKEND_DESCRIPTOR"
    for kind, endings in _TYPES.items():
        if name.endswith(endings):
            return kind
    words = name.split("_")
    last_words = tuple("_".join(words[start:]) for start in range(2, len(words) - 1))
    return next((each for each in last_words if hasattr(lib, f"CUDNN_TYPE_{each}")), "INT64")


@cache
def name_of(value: int, prefix: str, suffix: str = "") -> str:
    """The middle of the constant that has this value, and begins and ends so. Empty for none."""
    source, ending = declarations.text(), f"{suffix} = {value}"
    end = source.find(prefix)
    while (end := source.find(ending, end + 1)) >= 0:
        name = source[source.rindex(" ", 0, end) + 1 : end]
        if name.startswith(prefix) and not source[end + len(ending)].isdigit():
            return name.removeprefix(prefix)
    return ""
