"""Reductions and their gradients. A reduced axis stays in the problem, with size 1."""

from dataclasses import dataclass
from math import nan, prod
from typing import Any, Literal, get_args

from pycudnn.problems.dtypes import COMPLEX, DTYPES, FLOATS
from pycudnn.problems.options import axes_option, choice, flag, float_dtype
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import Shape, Tensor

ReduceOp = Literal[
    "sum",
    "mean",
    "prod",
    "min",
    "max",
    "absmax",
    "norm1",
    "norm2",
    "sum_squares",
    "argmin",
    "argmax",
]
ARG_OPS = ("argmin", "argmax")
_ANY_DTYPE = ("sum", "prod", "min", "max", *ARG_OPS)
_OF_NOTHING = {"sum": 0, "mean": nan, "prod": 1, "norm1": 0, "norm2": 0, "sum_squares": 0}
_SLIPS = {
    **dict.fromkeys(("avg", "average"), "mean"),
    **dict.fromkeys(("mul", "multiply", "product"), "prod"),
    **dict.fromkeys(("norm", "l2"), "norm2"),
    "add": "sum",
    "maximum": "max",
    "minimum": "min",
    "l1": "norm1",
    "amax": "NumPy's and PyTorch's amax is 'max', and cuDNN's is 'absmax'",
    "cumsum": "That is dnn.cumsum(x, axis)",
}


@dataclass(frozen=True)
class Reduction:
    op: str
    axes: Shape


def _reduction(x: Tensor, op: object, axis: Any) -> tuple[Reduction, Shape, Shape]:
    """The reduction, and the shape of its result with the reduced axes and without."""
    name = choice("op", op, get_args(ReduceOp), _SLIPS)
    axes = tuple(range(x.rank)) if axis is None else axes_option(axis, x.rank)
    kept = tuple(1 if a in axes else size for a, size in enumerate(x.shape))
    return Reduction(name, axes), kept, tuple(n for a, n in enumerate(x.shape) if a not in axes)


def _result_dtypes(x: Tensor, op: str) -> tuple[str, ...]:
    """What the result may be, with the default first."""
    if x.dtype in COMPLEX:
        if op not in ("sum", "mean"):
            raise TypeError(f"x is {x.dtype}, and complex numbers have only sum and mean, not {op}")
        return tuple(d for d in COMPLEX if DTYPES[d].itemsize >= x.itemsize)
    if op in ARG_OPS:
        return ("int64",)
    if x.dtype in FLOATS or op not in _ANY_DTYPE:
        return float_dtype(x=x), *(d for d in FLOATS if DTYPES[d].itemsize > x.itemsize)
    widest = "uint64" if x.dtype.startswith("u") else "int64"
    return (x.dtype,) if op in ("min", "max") else (widest, x.dtype)


def check_forward(
    x: Tensor, op: object, axis: Any, keepdims: object, dtype: str | None
) -> Problem[Reduction]:
    reduction, kept, dropped = _reduction(x, op, axis)
    allowed = _result_dtypes(x, reduction.op)
    if dtype is not None and dtype not in allowed:
        raise TypeError(f"dtype is {dtype}, but {op} of {x.dtype} gives {' or '.join(allowed)}")
    if reduction.op not in _OF_NOTHING and not prod(x.shape[a] for a in reduction.axes):
        raise ValueError(f"{op} of nothing has no value: x is {x.shape}, and axis is {axis}")
    return Problem(
        {"x": x},
        {"out": Tensor.dense(kept, dtype or allowed[0], x.order)},
        reduction,
        result_shapes=(kept if flag("keepdims", keepdims) else dropped,),
        empty_value=_OF_NOTHING.get(reduction.op, 0),
    )


def check_backward(x: Tensor, y: Tensor, dy: Tensor, op: object, axis: Any) -> Problem[Reduction]:
    reduction, kept, dropped = _reduction(x, op, axis)
    if reduction.op in ARG_OPS:
        raise ValueError(f"{op} has no gradient")
    if y.dtype not in _result_dtypes(x, "mean"):
        float_dtype(x=x, y=y)
    float_dtype(y=y, dy=dy)
    for name, tensor in (("y", y), ("dy", dy)):
        if tensor.shape not in (kept, dropped):
            raise ValueError(f"{name} is {tensor.shape}, but must be {dropped} or {kept}")
    inputs = {"x": x, "y": y.reshaped(kept), "dy": dy.reshaped(kept)}
    return Problem(inputs, {"out": x.packed()}, reduction)
