"""Every kernel template compiles for the oldest card and the newest. test_matrix.py runs this.

The templates are found on disk, and their sources by planning real calls: those of
`python -m pycudnn check`, those of valid_calls.py, and some of rare shapes.
"""

import struct
from contextlib import suppress
from functools import cache
from unittest.mock import patch

import pytest
from absent_gpu import CARDS, WHOLE_MATRIX, card, compiled
from every_kernel import RARE_CALLS, TEMPLATES
from valid_calls import OPERATIONS

from pycudnn import Cudnn, NotSupportedError
from pycudnn.check.calls import FAMILIES, Inputs
from pycudnn.ops import reduction, tf32x3
from pycudnn.problems.dtypes import FLOATS
from pycudnn.problems.tensor import Tensor
from pycudnn.runner import runner
from pycudnn.runner.prepare import checked

OLDEST, NEWEST = min(CARDS), max(CARDS)


@cache
def problems():
    """The arguments with which the runner prepared each call. bfloat16 differs most by card."""
    prepare, found = runner.prepare, []

    def noting(*arguments):
        found.append(arguments[:-1])
        return prepare(*arguments)

    with Cudnn("cpu") as dnn, patch.object(runner, "prepare", noting):
        for calls in FAMILIES.values():
            for dtype in FLOATS if WHOLE_MATRIX else ["bfloat16"]:
                list(calls(dnn, Inputs(dnn, dtype)))
        for entry in (*OPERATIONS.values(), *RARE_CALLS):
            entry(dnn)()
    return found


@cache
def sources(architecture):
    """By their text, the names of the kernels that those calls would run on a card."""
    # Only the classic engine, which needs a GPU to plan, leads to this one.
    target, rows = card(architecture), [Tensor.dense((8, 64), "float32"), None]
    maxima = checked(reduction.REDUCE, rows, ("max", 1, False, None), "none")
    reduction.kernel.repair(maxima, target)
    # Nor does the kernel engine lead to the splitting of tf32="x3".
    tf32x3.SPLIT.engines["kernel"](tf32x3.SPLIT.check(rows[0], False), target)
    found = target.gpu_queue.gpu.sources
    for op, tensors, *arguments in problems():
        # cuDNN's attention has steps of ours around it.
        half = op.name == "attention" and tensors[0].dtype == "float16"
        for engine in ("kernel", "graph")[: 1 + half]:
            target = card(architecture, engine=engine)
            with suppress(NotSupportedError):
                runner.prepare(op, tensors, *arguments, target)
            found |= target.gpu_queue.gpu.sources
    return found


def shared_bytes(image):
    """The size of a cubin's shared memory, from the headers of its ELF sections."""
    (start,), (size, count, names) = (
        struct.unpack_from("<Q", image, 0x28),
        struct.unpack_from("<3H", image, 0x3A),
    )
    sections = [struct.unpack_from("<I20xQQ", image, start + n * size) for n in range(count)]
    strings = image[sections[names][1] :]
    return sum(nbytes for name, _, nbytes in sections if strings.startswith(b".nv.shared.", name))


def assert_it_fits(source, name, architecture):
    image = compiled(source, architecture)
    assert name.encode() in image
    # An NVRTC that is older than the card gives PTX, in which there is nothing to measure.
    if image.startswith(b"\x7fELF"):
        assert shared_bytes(image) <= 1024 * CARDS[architecture].shared_kib, name


def test_shared_memory_is_measured():
    source = """extern "C" __global__ void run(float *x) {
        __shared__ float tile[1000];
        tile[threadIdx.x] = *x; __syncthreads(); *x = tile[999];
    }"""
    assert shared_bytes(compiled(source, OLDEST)) == 4000


@pytest.mark.parametrize("template", sorted(TEMPLATES))
@pytest.mark.parametrize("architecture", CARDS if WHOLE_MATRIX else [OLDEST, NEWEST])
def test_a_template_compiles_within_the_shared_memory(architecture, template):
    # A card that never runs a template, as a T4 the steps of fused attention, compiles another's.
    kernels = [*sources(architecture).items(), *sources(NEWEST).items(), *sources(OLDEST).items()]
    using = [(source, name) for source, name in kernels if TEMPLATES[template] in source]
    assert using, (
        f"No call reaches {template}. Add one to RARE_CALLS in tests/helpers/every_kernel.py, "
        "or remove the template."
    )
    assert_it_fits(*using[0], architecture)


@pytest.mark.skipif(not WHOLE_MATRIX, reason="it is part of `make matrix`")
@pytest.mark.parametrize("architecture", [OLDEST, NEWEST])
def test_every_planned_kernel_compiles_within_the_shared_memory(architecture):
    for source, name in sources(architecture).items():
        assert_it_fits(source, name, architecture)
