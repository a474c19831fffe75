"""Spoiled calls of every public method give a right result or a clear error.

To search further than the suite does: PYCUDNN_TEST_EXAMPLES=2000 pytest tests/test_hardening.py
"""

import dis
import inspect
import os
import pickle
import re
import traceback
import zlib
from contextlib import suppress
from functools import reduce
from operator import getitem
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from spoilers import ADDRESS_LIKE, FATAL, HARMLESS, SPOILERS, families, is_array
from support import FLOATS, host, put, wide
from valid_calls import CALLS

import pycudnn
from pycudnn import Cudnn, DeviceBuffer, Event, Graph, RnnSaved, Stream
from pycudnn.device import open_device

EXAMPLES = int(os.environ.get("PYCUDNN_TEST_EXAMPLES", 30))
GPU_RESULTS = EXAMPLES // 7
"""How many of a method's examples may get as far as a kernel. Each may have to compile it."""

REFERENCE = Cudnn("cpu")
"""Not the one that other tests share, since these change its stream and its pins."""
PACKAGE = Path(pycudnn.__file__).parent
RESOURCES = (Cudnn, DeviceBuffer, Event, Graph, Stream)
ADDRESSES = {"stream", "other", "ptr"}
WRITTEN = {"out", "state", "running_mean", "running_var", "arguments"}
UNSET = {"Cudnn.empty", "Cudnn.pinned_empty"}


@pytest.fixture(autouse=True)
def little_memory(monkeypatch):
    """What fits must not depend on the machine, nor take long to compute."""
    for device in ("cpu", *range(pycudnn.device_count())):
        monkeypatch.setattr(open_device(device), "total_memory", 2**28)


def children(value):
    if isinstance(value, dict):
        return list(value.items())
    return list(enumerate(value)) if isinstance(value, tuple | list) else []


def rebuilt(value, parts):
    if isinstance(value, dict):
        return dict(zip(value, parts))
    return value._make(parts) if hasattr(value, "_make") else type(value)(parts)


def mapped(value, change):
    """A structure of tuples, lists and dicts, with each of its arrays changed."""
    if parts := children(value):
        return rebuilt(value, [mapped(part, change) for _, part in parts])
    return change(value) if is_array(value) else value


def replaced(value, path, change):
    if not path:
        return change(value)
    parts = [replaced(v, path[1:], change) if k == path[0] else v for k, v in children(value)]
    return rebuilt(value, parts)


def walk(value, path=()):
    """The path to each part of a structure, and that part."""
    for key, part in children(value):
        yield (*path, key), part
        if len(path) < 3:
            yield from walk(part, (*path, key))


class Call:
    """An entry of CALLS, with its own arrays and every default spelled out."""

    def __init__(self, name, dnn, side="host", out=None):
        valid = CALLS[name](dnn)
        self.name, self.dnn, self.function = name, dnn, valid.func
        self.bound = inspect.signature(valid.func).bind(*valid.args, **valid.keywords)
        self.bound.apply_defaults()
        given = self.bound.arguments | ({} if out is None else {"out": out})
        self.bound.arguments = mapped(
            given, lambda a: put(dnn, side, a) if isinstance(a, np.ndarray) else a
        )

    def choices(self):
        """For each part of each argument, the groups of spoilers that apply to it."""
        found, parameters = {}, self.bound.signature.parameters
        for path, value in walk(self.bound.arguments):
            groups = families(value)
            if len(path) == 1 and parameters[path[0]].kind == inspect.Parameter.VAR_POSITIONAL:
                groups = [["one more", "one fewer"]]
            unfit = ADDRESS_LIKE if path[0] in ADDRESSES else ()
            if groups and not self.ignores(path):
                found[path] = [[name for name in group if name not in unfit] for group in groups]
        return found

    def ignores(self, path):
        """Anything may own memory. There is no dropout here, and an `out` has no use for eps.

        DLPack's device type is left alone, since what spoils it for one device suits the other.
        """
        unused = (self.name, path) == ("Cudnn.rnn_training", ("state",))
        return unused or path in (("owner",), ("out", 1, 2), ("dl_device", 0))

    def spoil(self, spoils):
        for path, name in spoils:
            value = SPOILERS[name](reduce(getitem, path, self.bound.arguments), self.dnn)
            self.bound.arguments = replaced(self.bound.arguments, path, lambda _, new=value: new)
        return self

    def contents(self):
        found = []
        for _, value in walk(self.bound.arguments):
            if is_array(value) and value.size < 2**16:
                with suppress(ValueError):  # It is closed.
                    found.append(host(value).tobytes())
        return found

    def outcome(self):
        """The result, or else the error, which must be clear and have changed no array."""
        before = self.contents()
        try:
            return self.function(*self.bound.args, **self.bound.kwargs)
        except Exception as error:
            if not is_clear(error, self.name, self.bound.arguments):
                raise
            assert self.contents() == before
            return error


def is_ours(error):
    """Whether a `raise` of ours made it, rather than NumPy or the interpreter."""
    last = error.__traceback__
    while last.tb_next:
        last = last.tb_next
    code = last.tb_frame.f_code
    raised = dis.opname[code.co_code[last.tb_lasti]] == "RAISE_VARARGS"
    inner = error.__context__
    passed_on = inner and str(inner) and str(error).endswith(str(inner)) and not is_ours(inner)
    return raised and Path(code.co_filename).is_relative_to(PACKAGE) and not passed_on


def is_clear(error, name, arguments):
    owner, _, method = name.split()[0].rpartition(".")
    special = {"__getitem__": IndexError, "__dlpack__": BufferError}.get(method)
    if not (type(error) in (TypeError, ValueError, special) or isinstance(error, pycudnn.Error)):
        return False
    words = [method, *arguments]
    if "arguments" in arguments:  # The descriptor form has them by position.
        words += ["op", "conv", "accumulate", r"(conv|pool|activation|softmax)\w*", r"\w+_desc"]
    words += ["buffer"] * (owner == "DeviceBuffer")
    named = re.search(rf"\b({'|'.join(words)})\b", str(error), re.IGNORECASE)
    return named and is_ours(error) and len(str(error)) < 2000


def assert_alike(result, expected, values=True):
    if isinstance(expected, RnnSaved):  # Its reserve differs by device.
        assert isinstance(result, RnnSaved)
    elif isinstance(expected, tuple | dict):
        assert len(result) == len(expected)
        for (_, ours), (_, theirs) in zip(children(result), children(expected)):
            assert_alike(ours, theirs, values)
    elif is_array(expected):
        result = result if is_array(result) else np.asarray(result)
        assert (result.shape, result.dtype.name) == (expected.shape, expected.dtype.name)
        if values and expected.size < 2**20:  # A view may repeat a few values without end.
            assert_close(host(result), host(expected))
    elif type(expected).__name__.endswith("Descriptor"):
        assert (result.shape == expected.shape) if hasattr(result, "shape") else result == expected
        assert {pickle.loads(pickle.dumps(result))} == {result}
    else:
        assert type(result) is type(expected)


def assert_close(result, expected):
    if expected.dtype not in FLOATS:
        return np.testing.assert_array_equal(result, expected)
    # What an infinite option does to a zero depends on the order of the factors.
    finite = np.isfinite(wide(expected))
    precision = max(4 * float(ml_dtypes.finfo(expected.dtype).eps), 1e-4)
    bound = precision * abs(wide(expected)[finite]).max(initial=1)
    np.testing.assert_allclose(wide(result)[finite], wide(expected)[finite], rtol=0, atol=bound)


def outputs(name):
    """Arrays for the `out` of a valid call, or None if it has none."""
    call = Call(name, REFERENCE)
    if "out" not in call.bound.arguments:
        return None
    result = mapped(call.outcome(), host)
    kept = {"Cudnn.rnn_training": slice(3), "Cudnn.attention_training": 0}
    return result[kept[name]] if name in kept else result


def has_fixed_values(call, changes):
    """Whether every device owes the same values."""
    name, bias = call.name, call.bound.arguments.get("bias")
    if name in UNSET or any(path == ("dropout",) for path, _ in changes):
        return False
    # In float32 a large bias absorbs the scores, which the reference keeps in float64.
    if "attention" in name and bias is not None and (abs(wide(bias)) > 2**10).any():
        return False
    # A gradient may trust what the forward call gave, which other arguments no longer match.
    trusting = "backward" in name.lower() and not re.search("conv|Data|Filter|Bias", name)
    return not trusting or all(path[0] in ("alpha", "beta", "out") for path, _ in changes)


def may_refuse(error, dnn, name, spoils):
    """Whether there is a reason to refuse what the reference took on plain host arrays."""
    return isinstance(error, pycudnn.NotSupportedError | pycudnn.OutOfMemoryError) or any(
        path[0] in ADDRESSES
        or (dnn.device != "cpu" and path[:2] == ("saved", 8))  # Lengths size cuDNN's reserve.
        or (spoiler == "memoryview" and "Descriptor" in name)
        or (spoiler == "read_only" and path[0] in WRITTEN)
        for path, spoiler in spoils
    )


def check(name, dnn, side, out, spoils, may_run=True):
    """Holds a spoiled call against the reference. Gives whether that had a result."""
    changes = [(path, spoiler) for path, spoiler in spoils if spoiler not in HARMLESS]
    plain = Call(name, REFERENCE, "host", out).spoil(changes)
    expected = plain.outcome()
    valid = not isinstance(expected, Exception)
    if valid and not may_run:
        return False
    result = Call(name, dnn, side, out).spoil(spoils).outcome()
    if isinstance(result, Exception):
        excused = not valid or (spoils and may_refuse(result, dnn, name, spoils))
        assert excused, "".join(traceback.format_exception(result))
    else:
        assert valid, f"it was accepted, but the reference says: {expected}"
        # A closed buffer still has a shape.
        assert name.endswith(".like") or not any(spoiler in FATAL for _, spoiler in spoils)
        if name != "Cudnn.rnn_dropout_state":  # Its size differs by device.
            assert_alike(result, expected, has_fixed_values(plain, changes))
    return valid


def spoils_of(call):
    """One or two parts of the arguments, neither within the other, each with a spoiler."""
    one = st.one_of(
        st.tuples(st.just(path), st.one_of(*map(st.sampled_from, groups)))
        for path, groups in call.choices().items()
    )

    def apart(spoils):
        (first, _), *rest = spoils
        return spoils[:1] + [(p, s) for p, s in rest if p[: len(first)] != first[: len(p)]]

    return st.lists(one, min_size=1, max_size=2).map(apart)


def test_every_public_method_has_a_valid_call():
    descriptors = [getattr(pycudnn, name) for name in pycudnn.__all__ if "Descriptor" in name]
    methods = {
        f"{kind.__name__}.{name}"
        for kind in (*RESOURCES, *descriptors)
        for name, _ in inspect.getmembers(kind, inspect.isroutine)
        if not name.startswith("_")
    }
    constructors = {kind.__name__ for kind in (Cudnn, Event, Stream, *descriptors)}
    assert (methods | constructors) - {name.split()[0] for name in CALLS} == set()


@pytest.mark.parametrize("name", CALLS)
def test_a_spoiled_call_is_right_or_clearly_refused(dnn, name):
    assert check(name, dnn, "host", None, [])
    out, results = outputs(name), []
    spoils = [spoils_of(Call(name, REFERENCE, out=each)) for each in (None, out)]

    @seed(zlib.crc32(name.encode()))
    @settings(max_examples=EXAMPLES, derandomize=False, database=None)
    @given(st.sampled_from(["host", "device"]), st.booleans(), st.data())
    def spoil(side, with_out, data):
        may_run = dnn.device == "cpu" or sum(results) < GPU_RESULTS
        drawn = data.draw(spoils[with_out])
        results.append(check(name, dnn, side, out if with_out else None, drawn, may_run))

    if Call(name, REFERENCE).choices():
        spoil()
    assert check(name, dnn, "device", out, [])  # The handle still works.


def receiver(name, dnn):
    return getattr(CALLS[name](dnn).func, "__self__", None)


@pytest.mark.parametrize(
    "name", [n for n in CALLS if isinstance(receiver(n, REFERENCE), RESOURCES)]
)
def test_a_closed_object_says_so(dnn, name):
    call = Call(name, dnn)
    resource = call.function.__self__
    resource.close()
    for attribute, _ in inspect.getmembers(type(resource), inspect.isdatadescriptor):
        if attribute in ("T", "ptr", "real", "imag", "handle"):
            with pytest.raises(ValueError, match="is closed"):
                getattr(resource, attribute)
        elif not attribute.startswith("_"):
            getattr(resource, attribute)
    if name.endswith(".close"):
        call.function()
        assert isinstance(resource, Graph) or "closed" in repr(resource)
    else:
        with pytest.raises(ValueError, match="is closed"):
            call.function(*call.bound.args, **call.bound.kwargs)


@pytest.mark.gpu
def test_a_stream_refuses_an_event_of_the_cpu():
    with pytest.raises(ValueError, match="wait: other is on the cpu"):
        Stream().wait(Event("cpu"))


@pytest.mark.parametrize("method", ["__getitem__", "broadcast_to", "reshape", "transpose"])
def test_a_spoiled_view_is_that_of_numpy(dnn, method):
    name = f"DeviceBuffer.{method}"

    @settings(max_examples=4 * EXAMPLES)
    @given(spoils_of(Call(name, dnn)))
    def spoil(spoils):
        call = Call(name, dnn).spoil(spoils)
        view, array = call.outcome(), call.function.__self__.to_host()
        if isinstance(view, DeviceBuffer):
            numpy_method = getattr(np.ndarray, method, np.broadcast_to)
            expected = np.asarray(numpy_method(array, *call.bound.args))
            assert view.shape == expected.shape
            if view.size:
                corner = tuple(n - 1 for n in view.shape)
                assert view[corner].item() == expected[corner]

    spoil()
