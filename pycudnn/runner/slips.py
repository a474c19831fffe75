"""What the arguments of a refused call suggest that its caller meant."""

from collections.abc import Sequence
from typing import Any, get_args

from pycudnn.problems.dtypes import QUANTIZED
from pycudnn.problems.hints import hint
from pycudnn.problems.options import PaddingName, is_sequence
from pycudnn.runner.operation import Operation

# The families lie above the runner, so their classes are known here by name.
_SAVING = {
    "Saved": "A norm gives (y, saved)",
    "AttentionSaved": "attention_training gives (y, saved)",
    "RnnSaved": "rnn_training gives (y, h, c, saved)",
}
_FOR_FORWARD = {f"{kind}Descriptor" for kind in ("Convolution", "Pooling", "Activation", "Softmax")}


def _is_array(value: object) -> bool:
    return hasattr(type(value), "__dlpack__")


def _dtype(array: object) -> str:
    return str(getattr(array, "dtype", "")).removeprefix("torch.")


def _is_results(value: Any) -> bool:
    """Whether it looks like all that a call with several results gave."""
    return type(value) is tuple and 2 <= len(value) <= 4 and _is_array(value[0])


def _origin(results: tuple[Any, ...]) -> str:
    """Which call gives such a tuple, if its parts tell."""
    first, last = results[0], results[-1]
    if len(results) > 2 or not _is_array(last) or _dtype(first) == _dtype(last):
        return _SAVING.get(type(last).__name__, "")
    if _dtype(first) in QUANTIZED and _dtype(last) == "float32":
        return "quantize gives (q, scale)"
    alike = getattr(first, "shape", None) == getattr(last, "shape", None)
    seconds = {
        "bool": "dropout and drop_block give (y, mask)",
        "int64": "top_k, and pool with return_indices, give (values, indices)",
    }
    return seconds.get(_dtype(last), "") * alike


def several_arrays(value: Any) -> str:
    """The refusal of a tuple or a list of arrays that could not be read as one, or else ""."""
    if _is_results(value):
        kinds = ", ".join(type(each).__name__ for each in value)
        origin = _origin(value) or "A call with several results gives a tuple"
        return f"it is a tuple ({kinds}), but must be one array" + hint(f"{origin}: unpack it")
    if type(value) is list and is_sequence(value) and value and all(map(_is_array, value)):
        return "it is a list of arrays, but must be one array" + hint("dnn.concatenate joins them")
    return ""


def stacked_results(name: str, value: Any) -> str:
    """What to say of a call's several results that NumPy has stacked, or else ""."""
    if _is_results(value) and (origin := _origin(value)):
        return f"{name} is a tuple, and was read as one array. {origin}: unpack it"
    return ""


def misplaced(op: Operation, operands: Sequence[Any], options: Sequence[Any], refusal: str) -> str:
    """Advice for an argument that is of the wrong kind for its place."""
    for name, value in zip(op.names, operands):
        # NumPy stacks host results of one shape, so it is a later check that refuses them.
        stacked = name in op.inputs and "but must be one array" not in refusal
        if stacked and (advice := stacked_results(name, value)):
            return advice
        if not refusal.startswith(f"{name} is of type"):
            continue
        if isinstance(value, str) and options and _is_array(options[0]):
            return "The array and the name of the operation have changed places"
        if isinstance(value, str) and value in get_args(PaddingName) and name == "bias":
            return f"Options go by keyword, as in padding={value!r}"
        if isinstance(value, int) and name == "state":
            return "Make a state once, with dnn.dropout_state(seed)"
    if any(type(each).__name__ in _FOR_FORWARD for each in (*operands, *options)):
        return "That descriptor is for dnn.Forward. Here the options go by keyword"
    return ""
