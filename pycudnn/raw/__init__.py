"""cuDNN's C API, under C's names and in C's order of arguments.

What a function only writes on the host is returned, and a status other than success is raised.
A `Cudnn` goes where a handle does, and any device array where a device pointer does. Nothing here
holds the size of a buffer against its descriptor: `Cudnn.Forward` does that.

Each name is made when it is first asked for, and the first call loads cuDNN.
"""

from typing import Any as _Any

from pycudnn.raw import names as _names


def __getattr__(name: str) -> _Any:
    if name == "__all__":
        return _names.public()
    return globals().setdefault(name, _names.make(name))


def __dir__() -> list[str]:
    return _names.public()
