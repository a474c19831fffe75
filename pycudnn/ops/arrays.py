"""The names of arrays.pyi, which says what they mean. At run time they only label signatures."""

from typing import Any, Generic, TypeVar

Side = TypeVar("Side")
Out = TypeVar("Out")
Outs = TypeVar("Outs")
Held = TypeVar("Held")
Given = TypeVar("Given")
Made = TypeVar("Made")
OnHost = TypeVar("OnHost")
Results = Any


class Array: ...


class Buffer: ...


class MaybeNone: ...


class Data(Generic[Side]): ...


class Peer(Generic[Side]): ...


class Slot(Generic[Side]): ...


class Writable(Generic[Side]): ...
