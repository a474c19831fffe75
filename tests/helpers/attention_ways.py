"""The ways in which attention runs, as a fixture's parameters."""

from dataclasses import dataclass, field

import numpy as np
import pytest

from pycudnn import Cudnn
from pycudnn._ffi import ffi, lib
from pycudnn.engines import Refusal
from pycudnn.ops import attention
from pycudnn.ops.attention import composition, decoding
from pycudnn.runner import compiling
from pycudnn.runner.session import Session


@dataclass
class Way:
    """A handle that is held to one way of running attention, with its memory poisoned."""

    dnn: Cudnn
    name: str
    guarded: list = field(default_factory=list)

    def put(self, array, layout="BHSD"):
        if not isinstance(array, np.ndarray):
            return array
        if layout == "BHSD" or array.ndim != 4:
            return self.dnn.to_device(array)
        rows = np.ascontiguousarray(array.swapaxes(1, 2))
        if layout == "BSHD":
            return self.dnn.to_device(rows).transpose(0, 2, 1, 3)
        thirds = np.stack([np.full_like(rows, np.nan), rows, np.full_like(rows, np.nan)], 2)
        return self.dnn.to_device(thirds)[:, :, 1].transpose(0, 2, 1, 3)

    def poisoned(self, like, layout="BHSD"):
        """Room for a result, between two samples that must stay as they are."""
        shape = (len(like) + 2, *like.shape[1:])
        self.guarded.append(self.put(np.full(shape, np.nan, like.dtype), layout))
        return self.guarded[-1][1:-1]

    def run(self, method, *arguments, **options):
        result = getattr(self.dnn, method)(*arguments, **options)
        plan = self.dnn.last_plan
        ran = {"graph": "ragged" if "ragged" in plan.algorithm else "exact"}.get(plan.engine)
        assert (ran or plan.engine) == self.name, plan
        for array in self.guarded:
            assert np.isnan(array.to_host()[[0, -1]]).all(), "it wrote beside a result"
        return result

    def both_passes(self, q, k, v, dy, options, layout="BHSD", **more):
        """y and the gradients."""
        given = [self.put(each, layout) for each in (q, k, v)]
        options = {name: self.put(value) for name, value in options.items()}
        out = self.poisoned(dy, layout)
        y, saved = self.run("attention_training", *given, **options, **more, out=out)
        outs = [self.poisoned(each, layout) for each in (q, k, v)]
        outs += [self.poisoned(options["bias"].to_host())] if "bias" in options else []
        dy = self.put(dy, layout)
        return y, *self.run("attention_backward", dy, saved, bias="bias" in options, out=outs)


@pytest.fixture
def way(request, monkeypatch):
    """Its parameter is a device and a name, and perhaps the handle's settings."""
    device, name, *settings = request.param
    monkeypatch.setattr(compiling, "FIRST_SHAPES", 0 if name == "ragged" else 2**30)
    monkeypatch.setattr(decoding, "MAX_HEADS", 2**30 if name == "kernel" else 0)
    monkeypatch.setattr(decoding, "MAX_BYTES", 2**30)
    if name == "composition":
        monkeypatch.setattr(composition, "BLOCK_ROWS", 96)
        monkeypatch.setattr(composition, "BLOCK_SCORES", 2**16)
        monkeypatch.setattr(composition, "_FILLING_ROWS", 200)
        for engines in (
            op.engines for op in (attention.ATTENTION, attention.TRAINING, attention.BACKWARD)
        ):
            for other in ("graph", "reference"):
                monkeypatch.setitem(engines, other, lambda *_: Refusal("the test rules it out"))

    def full_of_nan(session, size, scratch=Session.scratch):
        block = scratch(session, size)
        if device == "cpu":
            ffi.buffer(ffi.cast("char *", block.address), size)[:] = b"\xff" * size
        else:
            lib.cuMemsetD8Async(block.address, 255, size, session.queue.stream)
        return block

    monkeypatch.setattr(Session, "scratch", full_of_nan)
    with Cudnn(device, **dict(*settings)) as dnn:
        yield Way(dnn, name)


def on_gpu(name, **settings):
    label = " ".join([name, *map(str, settings)])
    return pytest.param((0, name, settings), marks=pytest.mark.gpu, id=label)


ON_CPU = [pytest.param(("cpu", name), id=f"cpu {name}") for name in ("reference", "composition")]
FUSED = [on_gpu("exact"), on_gpu("ragged")]
EVERY = [*ON_CPU, *FUSED, on_gpu("composition")]


def ways(*parameters):
    return pytest.mark.parametrize("way", parameters, indirect=True)
