"""The public names and signatures are pinned, and their docstrings exist and are true.

A new name breaks nothing. To pin it, or to accept a new option:

    python tests/project/test_public_api.py > tests/data/api.txt
"""

import dataclasses
import doctest
import inspect
import pkgutil
import typing
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

import pycudnn

PINNED = Path(__file__).parents[1] / "data/api.txt"
PROTOCOLS = {
    *("__enter__", "__exit__", "__getitem__", "__len__", "__int__"),
    *("__dlpack__", "__dlpack_device__", "__cuda_array_interface__", "__cuda_stream__"),
}


def members(kind):
    """The public methods and properties that pycudnn gives a class, by name."""
    found = {}
    for base in reversed(kind.__mro__):
        for name, value in vars(base).items() if base.__module__.startswith("pycudnn") else ():
            value = getattr(base, name) if name == "__exit__" else value  # Graph's is a descriptor.
            defined = inspect.isfunction(value) or isinstance(value, property | classmethod)
            if defined and (not name.startswith("_") or name in PROTOCOLS):
                found[name] = value.__func__ if isinstance(value, classmethod) else value
    return dict(sorted(found.items()))


def signature(function):
    """Without annotations, whose spelling differs between versions of Python and NumPy."""
    parameters = inspect.signature(function).parameters.values()
    kept = [p.replace(annotation=p.empty) for p in parameters if p.name not in ("self", "cls")]
    return str(inspect.Signature(kept))


def describe_class(name, kind):
    if issubclass(kind, Exception):
        yield f"{name} derives from {', '.join(base.__name__ for base in kind.__bases__)}"
        yield from (f"{name}.{field}" for field in vars(kind("")))
        return
    if kind not in (pycudnn.Graph, pycudnn.DeviceBuffer, pycudnn.Candidate):  # Handles make these.
        yield name + signature(kind)
    fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
    yield from (f"{name}.{field.name}" for field in fields if not field.name.startswith("_"))
    for member, value in members(kind).items():
        if isinstance(value, property):
            yield f"{name}.{member}"
        else:
            forms = [value, *typing.get_overloads(value)]
            yield from (f"{name}.{member}{signature(form)}" for form in forms)


def describe():
    for name in pycudnn.__all__:
        value = getattr(pycudnn, name)
        if inspect.isclass(value):
            yield from describe_class(name, value)
        else:
            yield name + signature(value)


def test_nothing_that_is_pinned_has_changed():
    pinned = PINNED.read_text().splitlines()
    assert {line.split(".")[0] for line in pinned} >= {"Cudnn", "DeviceBuffer"}
    assert sorted(set(pinned) - set(describe())) == []


def test_all_lists_the_public_names():
    public = {n for n, v in vars(pycudnn).items() if n[0] != "_" and not inspect.ismodule(v)}
    assert public == set(pycudnn.__all__)


@pytest.mark.parametrize("name", pycudnn.__all__)
def test_everything_public_has_a_docstring(name):
    value = getattr(pycudnn, name)
    own = members(value) if inspect.isclass(value) else {}
    things = {name: value} | {member: own[member] for member in own if member[0] != "_"}
    # Dataclasses and named tuples make up a docstring from their signature.
    bare = [n for n, thing in things.items() if (thing.__doc__ or f"{n}(").startswith(f"{n}(")]
    assert bare == []


@pytest.mark.parametrize("name", pycudnn.__all__)
def test_every_class_and_function_has_an_example(name):
    value = getattr(pycudnn, name)
    own = members(value) if inspect.isclass(value) else {}
    methods = {n: each for n, each in own.items() if n[0] != "_" and inspect.isfunction(each)}
    assert [n for n, each in ({name: value} | methods).items() if ">>>" not in each.__doc__] == []


def examples():
    modules = [each.name for each in pkgutil.walk_packages(pycudnn.__path__, "pycudnn.")]
    sources = [import_module(name) for name in modules if not name.endswith("._native")]
    return [
        test for each in sources for test in doctest.DocTestFinder().find(each) if test.examples
    ]


@pytest.mark.parametrize("example", examples(), ids=lambda example: example.name)
def test_an_example_runs_as_written(cpu, example):
    example.globs = {"np": np, "dnn": cpu}
    report = []
    runner = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE)
    assert not runner.run(example, out=report.append).failed, "".join(report)


if __name__ == "__main__":
    print(*describe(), sep="\n")
