"""DLPack on either device, with capsules whose fields the tests set by hand."""

import gc
import itertools
import subprocess
import types
import weakref

import cffi
import numpy as np
import pytest
from support import assert_equal, run_python

ffi = cffi.FFI()
ffi.cdef("""
    typedef struct {
        uint32_t major, minor; void *context, *deleter; uint64_t flags;
        uintptr_t data; int32_t device_type, device, rank; uint8_t code, bits; uint16_t lanes;
        int64_t *shape, *strides; uint64_t byte_offset;
    } Managed;
""")


class Producer:
    """Offers a buffer by DLPack alone, after `edit` has changed the tensor in the capsule."""

    def __init__(self, buffer, edit=lambda tensor: None):
        self.buffer, self.edit = buffer, edit

    def __dlpack_device__(self):
        return self.buffer.__dlpack_device__()

    def __dlpack__(self, *, stream=None, max_version=None):
        capsule = self.buffer.__dlpack__(stream=stream, max_version=max_version)
        self.edit(ffi.cast("Managed **", id(capsule))[2])  # A capsule's pointer follows its header.
        return capsule


class OldProducer(Producer):
    def __dlpack__(self, stream=None):
        return self.buffer.__dlpack__(stream=stream)


def setting(**fields):
    def edit(tensor):
        for name, value in fields.items():
            if name in ("shape", "strides") and value is not ffi.NULL:
                getattr(tensor, name)[0] = value
            else:
                setattr(tensor, name, value)

    return edit


@pytest.fixture
def ramp(dnn):
    return dnn.to_device(np.arange(8, dtype=np.float32))


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"byte_offset": 12, "shape": 4}, [3, 4, 5, 6]),
        ({"byte_offset": 28, "strides": -2, "shape": 4}, [7, 5, 3, 1]),
        ({"strides": ffi.NULL, "shape": 3}, [0, 1, 2]),
        ({"flags": 1, "shape": 2}, [0, 1]),
    ],
)
def test_a_capsule_is_read_as_it_says(dnn, ramp, fields, expected):
    assert_equal(dnn.conv(Producer(ramp, setting(**fields)), [1]), expected)


@pytest.mark.parametrize(
    ("fields", "kind", "words"),
    [
        ({"strides": 2**62}, ValueError, "limit"),
        ({"shape": -1}, ValueError, "negative"),
        ({"rank": -1}, ValueError, "rank -1"),
        ({"major": 2}, ValueError, "DLPack 2"),
        ({"device_type": 10}, ValueError, "device type 10"),
        ({"device_type": 2, "device": 5, "data": 2**46}, ValueError, "x is on GPU 5"),
        ({"data": 0}, ValueError, "x has no memory"),
        ({"data": 20000}, ValueError, "x has no memory"),
        ({"code": 5, "bits": 32}, TypeError, "type code 5"),
        ({"lanes": 4}, TypeError, "4 lanes"),
    ],
)
def test_a_bad_capsule_is_refused(dnn, ramp, fields, kind, words):
    with pytest.raises(kind, match=words):
        dnn.conv(Producer(ramp, setting(**fields)), [1])


def test_each_array_of_a_type_is_read_by_the_protocol_that_it_has(dnn, ramp):
    values = np.arange(8, dtype=np.float32)
    offers = [
        {"__array_interface__": values.__array_interface__},
        {"__dlpack__": ramp.__dlpack__, "__dlpack_device__": ramp.__dlpack_device__},
    ]
    if dnn.device != "cpu":
        offers.append({"__cuda_array_interface__": ramp.__cuda_array_interface__})
    for order in itertools.permutations(offers):

        class Array(types.SimpleNamespace):
            pass

        for offer in order * 2:
            assert_equal(dnn.copy(Array(**offer)), values)


def test_out_must_be_known_to_be_writable(dnn, ramp):
    ones = np.ones(8, np.float32)
    for out in (
        Producer(ramp, setting(flags=1)),
        Producer(ramp, setting(flags=2)),
        OldProducer(ramp),
    ):
        with pytest.raises(ValueError, match="out is read-only"):
            dnn.copy(ones, out=out)
    assert_equal(dnn.copy(OldProducer(ramp)), np.arange(8))
    out = Producer(ramp)
    assert dnn.copy(ones, out=out) is out
    assert_equal(ramp, ones)


def test_a_borrowed_array_is_given_back(dnn):
    class Owner:
        buffer = dnn.zeros(8, "float32")

    owner = Owner()
    alive = weakref.ref(owner)
    dnn.copy(Producer(type(Owner.buffer).from_pointer(Owner.buffer.ptr, 8, "f4", owner=owner)))
    del owner
    dnn.synchronize()
    gc.collect()
    assert alive() is None


def test_numpy_takes_a_cpu_buffer_with_no_copy(cpu):
    buffer = cpu.to_device(np.arange(6).reshape(2, 3))
    with pytest.warns(RuntimeWarning, match="dnn.copy"):
        array = np.from_dlpack(buffer.T[::-1])
    buffer.copy_from(10 * np.arange(6).reshape(2, 3))
    del buffer
    cpu.close()
    assert_equal(array, [[20, 50], [10, 40], [0, 30]])


def test_an_unused_capsule_frees_its_memory_even_while_an_exception_flies(dnn):
    def fail(capsule):
        raise KeyError

    dnn.clear()
    with pytest.raises(KeyError):
        fail(dnn.empty(1024, "uint8").__dlpack__())
    gc.collect()
    assert dnn.usage().pooled_bytes == 1024


def test_an_export_that_cannot_be_made_is_refused(dnn, ramp):
    with pytest.raises(BufferError, match=r"dl_device is \(10, 0\)"):
        ramp.__dlpack__(dl_device=(10, 0))
    if dnn.device != "cpu":
        with pytest.raises(BufferError, match="copy is False"):
            ramp.__dlpack__(dl_device=(1, 0), copy=False)


@pytest.mark.parametrize("index", [np.s_[:], np.s_[::-2], np.s_[3], np.s_[:0]], ids=str)
def test_numpy_gets_a_copy_on_the_host_if_it_asks(dnn, index):
    values = np.arange(24, dtype=np.int16).reshape(2, 3, 4)
    buffer = dnn.to_device(values)
    array = np.from_dlpack(buffer.T[index], device="cpu", copy=True)
    buffer.copy_from(0 * values)
    dnn.close()
    assert array.dtype == values.dtype
    assert_equal(array, values.T[index])


def test_the_host_gets_a_copy_only_where_it_needs_one(dnn, ramp):
    array = np.from_dlpack(ramp, device="cpu")
    ramp.copy_from(np.zeros(8, np.float32))
    assert_equal(array, np.zeros(8) if dnn.device == "cpu" else np.arange(8))


@pytest.mark.parametrize("dl_device", [None, (1, 0)])
def test_a_copy_says_that_it_is_one_and_keeps_its_dtype(dnn, dl_device):
    buffer = dnn.to_device(np.arange(8), dtype="bfloat16")
    capsule = buffer[::-1].__dlpack__(max_version=(1, 0), dl_device=dl_device, copy=True)
    dnn.pointwise("add", buffer, 1, out=buffer)
    tensor, place = ffi.cast("Managed **", id(capsule))[2], dl_device or buffer.__dlpack_device__()
    assert (tensor.flags, tensor.code, tensor.device_type) == (2, 4, place[0])
    offer = types.SimpleNamespace(__dlpack__=lambda **_: capsule, __dlpack_device__=lambda: place)
    assert_equal(dnn.to_device(offer), np.arange(8)[::-1])


LATE_CONSUMER = """
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>
struct managed { int version[2]; void *context; void (*deleter)(struct managed *); };
void *PyCapsule_GetPointer(void *, const char *);
int PyCapsule_SetName(void *, const char *);
static pthread_t thread;
static volatile int returned;
static void *drop(void *managed)
{
    usleep(50000);
    ((struct managed *)managed)->deleter(managed);
    returned = 1;
    return 0;
}
static void judge(void) { usleep(100000); if (!returned) _exit(3); }
void take(void *capsule)
{
    void *managed = PyCapsule_GetPointer(capsule, "dltensor_versioned");
    PyCapsule_SetName(capsule, "used_dltensor_versioned");
    pthread_create(&thread, 0, drop, managed);
    atexit(judge);
}
"""
EXITING = """
import sys, time, cffi, pycudnn
ffi = cffi.FFI()
ffi.cdef("void take(size_t);")
consumer = ffi.dlopen(sys.argv[1], ffi.RTLD_NODELETE)
capsule = pycudnn.Cudnn("cpu").zeros(4, "float32").__dlpack__(max_version=(1, 0))
sys.setswitchinterval(2)
consumer.take(id(capsule))
end = time.monotonic() + 0.3
while time.monotonic() < end:  # It keeps the GIL until it exits.
    pass
"""


def test_a_deleter_that_waits_for_the_gil_at_exit_returns(tmp_path):
    """Python would end that thread. In a C++ destructor, as in autograd's thread, that aborts."""
    library = tmp_path / "consumer.so"
    command = ["cc", "-shared", "-fPIC", "-pthread", "-xc", "-", "-o", library]
    subprocess.run(command, input=LATE_CONSUMER, text=True, check=True)
    assert run_python(EXITING, library).returncode == 0
