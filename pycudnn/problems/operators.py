"""Operators for a class of arrays that has none. They only say which call to make instead."""

from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

import numpy as np

T = TypeVar("T", bound=type)

_ARITHMETIC = {
    "add": ("+", "add"),
    "sub": ("-", "subtract"),
    "mul": ("*", "multiply"),
    "truediv": ("/", "divide"),
    "floordiv": ("//", "floor_divide"),
    "mod": ("%", "mod"),
    "pow": ("**", "pow"),
    "and": ("&", "bitwise_and"),
    "or": ("|", "bitwise_or"),
    "xor": ("^", "bitwise_xor"),
    "matmul": ("@", "matmul"),
}
_COMPARISONS = {
    "lt": ("<", "less"),
    "le": ("<=", "less_equal"),
    "gt": (">", "greater"),
    "ge": (">=", "greater_equal"),
}
_UNARY = {"neg": ("-", "negative"), "abs": ("abs", "abs"), "invert": ("~", "invert")}


def _refusal(kind: type, symbol: str, op: str) -> Callable[..., Any]:
    def refuse(self: object, *others: object) -> Any:
        # Any other type, a subclass too, may have a reflected operator that takes the array.
        if any(type(each) not in (kind, bool, int, float, complex, np.ndarray) for each in others):
            return NotImplemented
        operands = "a, b" if others else "a"
        call = "matmul(a, b)" if op == "matmul" else f'pointwise("{op}", {operands})'
        raise TypeError(
            f"a {kind.__name__} has no operator {symbol}. Call dnn.{call}, or use the operator on "
            "the arguments of a function that dnn.fuse decorates"
        )

    return refuse


def _refuse_assignment(self: object, *index_and_value: object) -> NoReturn:
    raise TypeError(
        "a buffer's items cannot be assigned or deleted. Write to a view, with "
        "buffer[index].copy_from(array) or a call's out=buffer[index]"
    )


def without_operators(kind: T) -> T:
    """A class decorator, so that a type checker still sees no operators, and reports their use.

    There are none in place: `buffer -= other` must fall back to the reflected operator of `other`.
    """
    reflected = {f"r{name}": spelling for name, spelling in _ARITHMETIC.items()}
    for name, (symbol, op) in (_ARITHMETIC | reflected | _COMPARISONS | _UNARY).items():
        setattr(kind, f"__{name}__", _refusal(kind, symbol, op))
    for name in ("__setitem__", "__delitem__"):
        setattr(kind, name, _refuse_assignment)
    return kind
