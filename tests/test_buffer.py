import gc
import pickle
import weakref

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from support import BFLOAT16, REFERENCE, assert_equal, normal

from pycudnn import Cudnn, DeviceBuffer
from pycudnn.runner import geometry

VALUES = np.arange(120, dtype=np.int32).reshape(2, 3, 4, 5)


def test_attributes(dnn, device):
    buffer = dnn.to_device(VALUES, dtype=BFLOAT16, layout="channels_last")
    assert (buffer.shape, buffer.dtype, buffer.strides) == ((2, 3, 4, 5), BFLOAT16, (120, 2, 30, 6))
    assert (buffer.ndim, buffer.size, buffer.nbytes, buffer.device) == (4, 120, 240, device)
    assert buffer[1].ptr - buffer.ptr == 120
    assert repr(buffer) == (
        "DeviceBuffer(shape=(2, 3, 4, 5), dtype=bfloat16, layout='channels_last', "
        f"device={device!r})"
    )
    assert_equal(buffer, VALUES)


@given(hnp.basic_indices(VALUES.shape, allow_newaxis=True), st.data())
def test_views_are_numpys(index, data):
    view, expected = REFERENCE.to_device(VALUES)[index], np.asarray(VALUES[index])
    axes = data.draw(st.permutations(range(view.ndim)))
    view, expected = view.transpose(axes), expected.transpose(axes)
    assert_equal(view, expected)
    shape = data.draw(st.sampled_from([(-1,), (1, -1, 1), (2, -1), (-1, 5), (2, 3, -1)]))
    try:
        reshaped = expected.reshape(shape)
    except ValueError:
        with pytest.raises(ValueError, match="cannot be reshaped"):
            view.reshape(shape)
        return
    if reshaped.size < 2 or np.shares_memory(reshaped, VALUES):
        assert_equal(view.reshape(*shape), reshaped)
    else:
        with pytest.raises(ValueError, match=r"dnn\.copy"):
            view.reshape(shape)


def test_views_share_memory_and_transfer_both_ways(dnn):
    buffer, expected = dnn.zeros((4, 6), "int32"), np.zeros((4, 6), np.int32)
    buffer.T[::-2, 1:3].copy_from([[1, 2], [3, 4], [5, 6]])
    expected.T[::-2, 1:3] = [[1, 2], [3, 4], [5, 6]]
    buffer[0].copy_from(buffer[2])
    expected[0] = expected[2]
    assert_equal(buffer, expected)
    assert buffer[1, -1].item() == 1
    out = np.zeros((6, 8), np.int32)
    buffer.T.to_host(out=out[:, ::2])
    assert_equal(out[:, ::2], expected.T)


@pytest.mark.parametrize(
    ("use", "kind", "words"),
    [
        (np.asarray, TypeError, "to_host"),
        (pickle.dumps, TypeError, "to_host"),
        (bool, TypeError, "truth"),
        (lambda b: b.item(), ValueError, "one element"),
        (lambda b: b[2], IndexError, "out of range"),
        (lambda b: b[0, 0, 0, 0, 0], IndexError, "too many"),
        (lambda b: b[[0, 1]], TypeError, "index"),
        (lambda b: b.transpose(0, 1), ValueError, "each of 4 axes"),
        (lambda b: b.copy_from(VALUES[0]), ValueError, r"\(3, 4, 5\)"),
        (lambda b: b.copy_from(VALUES.astype("f4")), TypeError, "float32"),
        (lambda b: b.to_host(out=VALUES.astype("i8")), TypeError, "int64"),
    ],
)
def test_misuse_is_named(dnn, use, kind, words):
    with pytest.raises(kind, match=words):
        use(dnn.to_device(VALUES))


def test_a_buffer_outlives_its_handle_and_a_view_its_buffer(device):
    with Cudnn(device) as dnn, dnn.to_device(VALUES) as buffer:
        view = buffer[:, ::2]
    for use in (buffer.to_host, lambda: buffer.ptr, lambda: buffer.T):
        with pytest.raises(ValueError, match="closed"):
            use()
    assert_equal(view, VALUES[:, ::2])
    view.copy_from(-VALUES[:, ::2])
    with Cudnn(device) as other:
        assert_equal(other.copy(view), -VALUES[:, ::2])


def test_from_pointer_keeps_its_owner_and_checks_its_range(dnn, device):
    values = normal((4, 6))
    owner = dnn.to_device(values)
    alive = weakref.ref(owner)
    address = owner.ptr
    view = DeviceBuffer.from_pointer(address + 4, (5, 4), "f4", strides=(4, 24), owner=owner)[1:]
    del owner
    gc.collect()
    assert alive() is not None
    assert view.device == device
    assert_equal(view, values.T[2:])
    for arguments in ((address, 2**40), (address + 1, 4), (4096, 4), (0, 4)):
        with pytest.raises(ValueError, match="from_pointer"):
            DeviceBuffer.from_pointer(*arguments, "f4")


def test_empty_and_rank_zero_buffers(dnn):
    assert dnn.zeros((3, 0), "float16").T.to_host().shape == (0, 3)
    assert dnn.to_device(2.5).item() == 2.5
    with pytest.raises(ValueError, match=r"limit of 2\*\*48"):
        dnn.empty((2**40, 2**40), "float32")


@pytest.mark.parametrize(
    ("make", "right", "wrong"),
    [
        (lambda dnn, b, n: b.reshape(n, -1), 1, [True, 1.0, np.float64(5e-324)]),
        (lambda dnn, b, n: b.reshape([n, -1]), 1, [True, 1.0, np.True_]),
        (lambda dnn, b, n: b.transpose(n, 0, 2, 3), 1, [True, 1.0, [1]]),
        (lambda dnn, b, n: b.broadcast_to((n, *b.shape)), 1, [True, 1.0]),
        (lambda dnn, b, n: b[n], 1, [True, 1.0]),
        (lambda dnn, b, n: b[n:], 1, [1.0]),
        (lambda dnn, b, n: dnn.empty((n, 2), "f4"), 1, [True, 1.0, np.float64(5e-324)]),
        (lambda dnn, b, dtype: dnn.empty(2, dtype), "f4", [["f4"], "f5"]),
        (lambda dnn, b, layout: dnn.empty(2, "f4", layout=layout), None, [0, b""]),
    ],
)
def test_a_known_form_lets_no_wrong_argument_through(cpu, make, right, wrong):
    buffer = cpu.to_device(VALUES)
    for known in (right, right, np.int64(1) if right == 1 else right):
        assert make(cpu, buffer, known).shape == make(cpu, buffer, right).shape
    for argument in wrong:
        with pytest.raises(TypeError):
            make(cpu, buffer, argument)


def test_a_size_that_can_change_is_read_each_time(cpu):
    buffer, size = cpu.to_device(VALUES), np.array(2)
    for expected in (2, 3):
        size[...] = expected
        assert len(buffer.reshape(size, -1)) == len(cpu.empty(size, "f4")) == expected


def test_a_view_knows_how_its_address_is_aligned(cpu):
    view = cpu.zeros(64, "uint8")
    for step, alignment in [(8, 8), (8, 16), (1, 1), (3, 4)]:
        view = view[step:]
        assert view._tensor.alignment == view.reshape(1, -1).T._tensor.alignment == alignment


def test_the_known_forms_are_bounded(cpu, monkeypatch):
    monkeypatch.setattr(geometry, "MAX_FORMS", 8)
    for size in range(1000, 1020):
        assert cpu.empty(size, "uint8").reshape(1, size).shape == (1, size)
    assert max(len(geometry._views), len(geometry._buffers)) <= 8
