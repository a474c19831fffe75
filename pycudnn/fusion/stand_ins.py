"""The arrays that a fused function sees while it is traced."""

import dis
import sys
from collections.abc import Callable
from dataclasses import dataclass
from types import FrameType
from typing import Any, NoReturn

from pycudnn.buffer import DeviceBuffer
from pycudnn.problems.tensor import Tensor
from pycudnn.runner.runner import Runner

NO_VALUES = (
    "a fused function is traced before its arrays have values, so {} is not possible in it. "
    'Return the array and look at it outside, or choose with pointwise "where"'
)


@dataclass(eq=False)
class Storage:
    """The memory of a stand-in and of its views. It takes the place of a buffer's `Memory`.

    Attributes:
        name: what the steps of the plan call it.
        tensor: the whole of it.
        label: what the user calls it, if it exists before the call. Otherwise the call makes it.
        methods: the handle's, until the trace ends.
    """

    name: str
    tensor: Tensor
    runner: Runner
    methods: Any
    label: str = ""
    on_host: bool = False

    def refuse(self) -> NoReturn:
        raise TypeError(
            "it stands in for an array of a fused function, so only the methods of that function's "
            "handle take it, and only while the function is traced"
        )

    # Whatever would reach the memory starts with one of these.
    session = property(refuse)
    mark_exported = refuse


def _is_at_assignment(frame: FrameType) -> bool:
    """Whether the frame is running an operator such as `-=`."""
    current = (each for each in dis.get_instructions(frame.f_code) if each.offset == frame.f_lasti)
    return any(each.opname == "BINARY_OP" and each.argrepr.endswith("=") for each in current)


def _operator(name: str) -> tuple[Callable[..., Any], ...]:
    """Its method, the reflected one, and the one in place."""

    def call(self: "StandIn", *operands: object, out: object = None) -> Any:
        methods = self.storage.methods or self.storage.refuse()
        if name == "matmul":  # It cannot run in place, so its result is copied.
            product = methods.matmul(*operands)
            return product if out is None else methods.copy(product, out=out)
        return methods.pointwise(name, *operands, out=out)

    def reflected(self: "StandIn", other: object) -> Any:
        # Python also comes here for `w -= x` where w is closed over, and would then only rebind w.
        in_place = hasattr(other, "__dlpack__") and _is_at_assignment(sys._getframe(1))
        return call(self, other, self, out=other if in_place else None)

    return (
        lambda self, *other: call(self, self, *other),
        reflected,
        lambda self, other: call(self, self, other, out=self),
    )


class StandIn(DeviceBuffer):
    """A buffer with arithmetic and no values. Its address counts from that of its storage."""

    __slots__ = ()
    __array_ufunc__ = None  # NumPy then leaves an operator to this class.

    @property
    def storage(self) -> Storage:
        memory: Any = self._open_memory()
        return memory  # type: ignore[no-any-return]

    def _runner(self) -> Runner:
        return self.storage.runner

    __add__, __radd__, __iadd__ = _operator("add")
    __sub__, __rsub__, __isub__ = _operator("subtract")
    __mul__, __rmul__, __imul__ = _operator("multiply")
    __truediv__, __rtruediv__, __itruediv__ = _operator("divide")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operator("floor_divide")
    __mod__, __rmod__, __imod__ = _operator("mod")
    __pow__, __rpow__, __ipow__ = _operator("pow")
    __and__, __rand__, __iand__ = _operator("bitwise_and")
    __or__, __ror__, __ior__ = _operator("bitwise_or")
    __xor__, __rxor__, __ixor__ = _operator("bitwise_xor")
    __matmul__, __rmatmul__, __imatmul__ = _operator("matmul")
    __neg__, __abs__, __invert__ = (_operator(name)[0] for name in ("negative", "abs", "invert"))
    __eq__, __ne__ = (_operator(name)[0] for name in ("equal", "not_equal"))
    __lt__, __le__ = (_operator(name)[0] for name in ("less", "less_equal"))
    __gt__, __ge__ = (_operator(name)[0] for name in ("greater", "greater_equal"))
    __hash__ = object.__hash__

    def item(self) -> NoReturn:
        raise TypeError(NO_VALUES.format("item"))

    def __bool__(self) -> NoReturn:
        raise TypeError(NO_VALUES.format("branching on one"))

    def __array__(self, dtype: object = None, copy: object = None) -> NoReturn:
        raise TypeError(NO_VALUES.format("making a NumPy array of one"))

    def __repr__(self) -> str:
        return f"StandIn(shape={self.shape}, dtype={self._tensor.dtype})"
