"""What one process keeps for the next: tuning results, cuDNN's compiled plans and our kernels.

An entry is one file in the folder `format-1`, named by its kind and the SHA-256 of its key. It
holds a SHA-256 of its name and payload, and then the payload. Whatever goes wrong here is a miss.
"""

import logging
import os
import re
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from typing import Literal, NamedTuple

Kind = Literal["tuning", "plan", "kernel"]

VARIABLE = "PYCUDNN_CACHE"
FORMAT = 1
LIMIT = 2**28

_NAME = re.compile(r"(tuning|plan|kernel|partial)-[0-9a-f]{64}")
_BLOCK = 4096
_ABANDONED_AFTER = 3600
_log = logging.getLogger("pycudnn")
_room: dict[Path | None, int] = {}
"""The bytes that this process may add to a folder before it measures it again."""


class Entry(NamedTuple):
    """`nbytes` counts whole blocks of the disk. `used` is when it was last read or written."""

    used: float
    name: str
    nbytes: int


def location() -> Path | None:
    """The folder of the entries, or None if the cache is off."""
    chosen = os.environ.get(VARIABLE)
    if chosen is None:
        base = os.environ.get("XDG_CACHE_HOME", "")
        base = base if os.path.isabs(base) else os.path.expanduser("~/.cache")
        chosen = os.path.join(base, "pycudnn") if os.path.isabs(base) else ""
    return None if chosen.lower() in ("", "0", "off") else Path(chosen) / f"format-{FORMAT}"


@contextmanager
def _opened(create: bool = False) -> Iterator[int]:
    """The folder, once it is known to be private. Its entries hold code that the GPU will run."""
    path = location()
    if path is None:
        raise FileNotFoundError("the cache is off")
    if create:
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        path.mkdir(0o700, exist_ok=True)
    folder = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        status = os.fstat(folder)
        if status.st_uid != os.geteuid() or status.st_mode & 0o022:
            raise PermissionError(f"{path} belongs to another user, or others can write to it")
        yield folder
    finally:
        os.close(folder)


def _name(kind: Kind, key: object) -> str:
    return f"{kind}-{sha256(repr(key).encode()).hexdigest()}"


def _seal(name: str, payload: bytes) -> bytes:
    return sha256(name.encode() + payload).digest()


def read(kind: Kind, key: object) -> bytes | None:
    """What was written under a key of the same `repr`, if it is there and whole."""
    name = _name(kind, key)
    try:
        with _opened() as folder:
            flags = os.O_NOFOLLOW | os.O_NONBLOCK
            with open(name, "rb", opener=lambda n, f: os.open(n, f | flags, dir_fd=folder)) as file:
                status = os.fstat(file.fileno())
                sound = stat.S_ISREG(status.st_mode) and status.st_size <= LIMIT
                content = file.read() if sound and status.st_uid == os.geteuid() else b""
                with suppress(OSError):  # The disk may be read-only.
                    os.utime(file.fileno())
    except OSError as error:
        _log.debug("the disk cache has no %s: %s", name, error)
        return None
    return content[32:] if content[:32] == _seal(name, content[32:]) else None


def write(kind: Kind, key: object, payload: bytes) -> None:
    """Readers see the old entry or the new one, and never a part."""
    name, partial = _name(kind, key), f"partial-{os.urandom(32).hex()}"
    try:
        with _opened(create=True) as folder:
            if not _make_room(folder, len(payload) + _BLOCK):
                return
            try:
                with open(
                    partial, "xb", opener=lambda n, f: os.open(n, f, 0o600, dir_fd=folder)
                ) as file:
                    file.write(_seal(name, payload) + payload)
                os.replace(partial, name, src_dir_fd=folder, dst_dir_fd=folder)
            except OSError:
                _remove(folder, partial)
                raise
    except OSError as error:
        _log.debug("the disk cache did not keep %s: %s", name, error)


def _remove(folder: int, name: str) -> None:
    with suppress(FileNotFoundError):  # Another process may have been first.
        os.unlink(name, dir_fd=folder)


def _entries(folder: int) -> list[Entry]:
    """Only files with names of our own making, so that nothing else is ever removed."""
    found = []
    for name in filter(_NAME.fullmatch, os.listdir(folder)):
        with suppress(FileNotFoundError):
            status = os.stat(name, dir_fd=folder, follow_symlinks=False)
            if not stat.S_ISDIR(status.st_mode):
                found.append(Entry(status.st_mtime, name, -(-status.st_size // _BLOCK) * _BLOCK))
    return found


def _make_room(folder: int, nbytes: int) -> bool:
    """Removes the entries that have gone unused longest, until a sixteenth of the limit is free."""
    path, share = location(), LIMIT // 16
    if nbytes > share:
        return False
    if _room.get(path, 0) < nbytes:
        found = sorted(_entries(folder))
        total = sum(entry.nbytes for entry in found)
        for used, name, size in found:
            abandoned = name.startswith("partial") and used < time.time() - _ABANDONED_AFTER
            if abandoned or total > LIMIT - share:
                _remove(folder, name)
                total -= size
        _room[path] = share
    _room[path] -= nbytes
    return True


def entries() -> list[Entry]:
    """Raises OSError for a folder that cannot be used."""
    with suppress(FileNotFoundError), _opened() as folder:
        return _entries(folder)
    return []


def clear() -> None:
    """Raises OSError for a folder that cannot be used."""
    with suppress(FileNotFoundError), _opened() as folder:
        for entry in _entries(folder):
            _remove(folder, entry.name)
