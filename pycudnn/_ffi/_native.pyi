from typing import Any

ffi: Any
lib: Any

def execute(plan: int, pointers: list[int], /) -> int: ...
def consume(capsule: object, /) -> tuple[int, bytes, None, object]: ...
def find_table(capsule: object, /) -> int: ...
def exchange(table: int, array: object, /) -> tuple[int, bytes, int, object]: ...
def glance_interface(
    array: object, /
) -> tuple[int, tuple[Any, ...], int | None, object] | None: ...
def produce(
    address: int,
    device_type: int,
    device: int,
    code: int,
    bits: int,
    extents: bytes,
    owner: object,
    versioned: bool,
    /,
) -> object: ...
def address_of(array: object, /) -> int: ...
