"""Pickles that outlast the package's layout. They hold a class's public name and public fields."""

import sys
from types import ModuleType
from typing import Any

_MOVED = {
    "problems.activation": ["ActivationDescriptor"],
    "problems.descriptors": ["ConvolutionDescriptor"],
    "problems.pooling": ["PoolingDescriptor"],
    "problems.rnn": ["RnnDescriptor", "RnnWeights"],
    "problems.softmax": ["SoftmaxDescriptor"],
}
"""Where pickles from release 2cc15d7 look for classes that are now elsewhere."""

_DERIVED = ("_options", "_forward_options", "_fields")
"""What descriptors cache. That release pickled some of it too."""


def blank(kind: str | type) -> object:
    """Pickles name this function, so it stays here."""
    return object.__new__(getattr(sys.modules["pycudnn"], kind) if isinstance(kind, str) else kind)


class Pickled:
    """For the frozen dataclasses of the public API. A user's subclass is pickled as itself."""

    def __reduce__(self) -> tuple[Any, ...]:
        kind = type(self)
        ours = kind.__module__.startswith("pycudnn.")
        return blank, (kind.__name__ if ours else kind,), self.__getstate__()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in _DERIVED}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({name: value for name, value in state.items() if name not in _DERIVED})


def keep_old_paths() -> None:
    package = sys.modules["pycudnn"]
    for path, names in _MOVED.items():
        module = sys.modules.setdefault(f"pycudnn.{path}", ModuleType(f"pycudnn.{path}"))
        vars(module).update({name: getattr(package, name) for name in names})
