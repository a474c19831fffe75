"""Zero copy with the real PyTorch, CuPy, JAX and Numba."""

import importlib

import numpy as np
import pytest
from support import BFLOAT16, FLOATS, REFERENCE, assert_equal, output_of, small_integers, wide

from pycudnn import DeviceBuffer, TensorDescriptor

pytestmark = pytest.mark.gpu

X, W = small_integers((2, 8, 6, 6)), small_integers((8, 8, 3, 3))
Y = REFERENCE.conv(X, W)


def to_torch(array, place="cuda"):
    import torch

    return torch.tensor(wide(array), dtype=getattr(torch, array.dtype.name), device=place)


LIBRARIES = {
    "torch": (to_torch, lambda tensor: tensor.double().cpu().numpy()),
    "cupy": (lambda array: importlib.import_module("cupy").asarray(array), lambda a: a.get()),
    "jax": (lambda array: importlib.import_module("jax.numpy").asarray(array), np.asarray),
    "numba": (
        lambda array: importlib.import_module("numba.cuda").to_device(array),
        lambda array: array.copy_to_host(),
    ),
}
# Numba has no bfloat16 arrays, and JAX gives float64 only on request.
PAIRS = [
    (name, dtype)
    for name in LIBRARIES
    for dtype in FLOATS
    if (name, dtype) not in (("numba", BFLOAT16), ("jax", np.float64))
]


@pytest.mark.parametrize(("library", "dtype"), PAIRS, ids=str)
def test_any_operand_may_be_theirs(gpu, library, dtype):
    make, read = LIBRARIES[library]
    x, w, out = (make(array.astype(dtype)) for array in (X, W, np.ones_like(Y)))
    y = gpu.conv(x, w)
    assert (type(y), y.dtype) == (DeviceBuffer, dtype)
    assert gpu.last_plan.copies == gpu.last_plan.transfers == ()
    assert_equal(y, Y)
    if library == "jax":
        with pytest.raises(ValueError, match="out is read-only or immutable"):
            gpu.conv(x, w, out=out)
        assert_equal(read(out), 1)
    else:
        assert gpu.conv(x, w, out=out, beta=1) is out
        assert_equal(read(out), Y + 1)


def test_their_views(gpu):
    import cupy
    import torch

    x, w = to_torch(X), to_torch(W)
    last = x.contiguous(memory_format=torch.channels_last)
    assert gpu.conv(last, w).strides[1] == 4
    assert TensorDescriptor.like(last).layout == "channels_last"
    assert_equal(gpu.conv(last[:, :, 1:], w), Y[:, :, 1:])
    assert_equal(gpu.conv(x[:1].expand(2, -1, -1, -1), w), Y[[0, 0]])
    assert_equal(gpu.conv(cupy.asarray(X)[::-1], w), Y[::-1])
    assert gpu.conv(cupy.asarray(X)[:0], w).shape == gpu.conv(x[:0], w).shape == (0, 8, 4, 4)
    assert_equal(gpu.conv_backward_data(w, to_torch(Y), x.shape), REFERENCE.conv_transpose(Y, W))
    with pytest.raises(ValueError, match="out overlaps x"):
        gpu.copy(x[0], out=cupy.asarray(x)[0, ::-1])


def test_torch_tensors_of_every_kind(gpu):
    import torch

    assert_equal(gpu.conv(to_torch(X).requires_grad_() * 1, torch.nn.Parameter(to_torch(W))), Y)
    for x in (to_torch(X, "cpu"), to_torch(X, "cpu").pin_memory()):
        assert type(gpu.conv(x, W)) is np.ndarray
        assert_equal(gpu.conv(x, W, out=torch.empty(Y.shape)).numpy(), Y)
    assert gpu.copy(to_torch(X.astype(BFLOAT16), "cpu")).dtype == BFLOAT16
    with pytest.raises(ValueError, match="resolve_neg"):
        gpu.copy(torch.ones(3, dtype=torch.cfloat, device="cuda").conj().imag)
    with pytest.raises(TypeError, match="x cannot be exported"):
        gpu.copy(to_torch(X).to_sparse())


def test_complex_arrays_pass_both_ways(gpu):
    import cupy
    import torch

    for dtype in ("complex64", "complex128"):
        z = np.array([1 + 2j, 3 - 4j], dtype)
        tensor, array = torch.from_numpy(z).cuda(), cupy.asarray(z)
        for _ in range(2):  # The second call takes the hot path.
            assert_equal(torch.from_dlpack(gpu.copy(tensor)).cpu().numpy(), z)
            assert_equal(cupy.asarray(gpu.copy(array)).get(), z)
        with pytest.raises(ValueError, match="resolve_conj"):
            gpu.copy(tensor.conj())


@pytest.mark.parametrize("place", ["cpu", "cuda"])
@pytest.mark.filterwarnings("ignore:.*(MaskedTensor|FakeTensor)")
def test_a_tensor_with_no_memory_is_refused(gpu, place):
    import torch
    from torch._subclasses import FakeTensorMode

    whole, ones = (torch.ones(n, device=place) for n in (10_000, 8))
    start, later = whole[:8], whole[5000:5008]
    for tensor in (start, later):
        assert_equal(gpu.copy(tensor), 1)  # A cached plan must not let them through.
        gpu.copy(ones, out=tensor)
    gpu.synchronize()
    whole.untyped_storage().resize_(0)
    fake, masked = FakeTensorMode().from_tensor(ones), torch.masked.masked_tensor(ones, ones > 0)
    for tensor in (start, later, fake, masked):
        with pytest.raises(ValueError, match="x has no memory"):
            gpu.copy(tensor)
        with pytest.raises(ValueError, match="out has no memory"):
            gpu.copy(ones, out=tensor)
    assert_equal(gpu.copy(ones), 1)


def test_a_jax_array_on_the_cpu_is_an_immutable_host_array(gpu):
    import jax

    x, out = (jax.device_put(array, jax.devices("cpu")[0]) for array in (X, np.zeros_like(Y)))
    assert type(gpu.conv(x, W)) is np.ndarray
    with pytest.raises(ValueError, match="immutable"):
        gpu.conv(x, W, out=out)


@pytest.mark.parametrize("dtype", [np.dtype("float32"), BFLOAT16, np.dtype("int32")], ids=str)
def test_they_take_our_buffers_with_no_copy(gpu, dtype):
    import cupy
    import jax
    import torch

    buffer = gpu.to_device(X.astype(dtype), layout="channels_last")
    dense = gpu.to_device(X.astype(dtype))
    tensor, array, immutable = (
        torch.from_dlpack(buffer),
        cupy.from_dlpack(buffer),
        jax.dlpack.from_dlpack(dense),
    )
    assert tensor.data_ptr() == array.data.ptr == buffer.ptr
    assert immutable.unsafe_buffer_pointer() == dense.ptr
    if dtype != BFLOAT16:
        assert cupy.asarray(buffer[1:]).data.ptr == buffer[1:].ptr
    tensor += 1
    assert_equal(buffer, X + 1)
    del buffer, dense
    gpu.close()
    assert_equal(tensor.float().cpu().numpy(), X + 1)
    assert_equal(np.asarray(immutable), X)


def test_an_interface_that_cannot_be_honoured_is_refused(gpu):
    class Array:
        def __init__(self, **changes):
            self.__cuda_array_interface__ = buffer.__cuda_array_interface__ | changes

    buffer = gpu.zeros(8, "float32")
    for changes, kind, words in [
        ({"mask": Array()}, TypeError, "masked"),
        ({"data": (X.__array_interface__["data"][0], False)}, ValueError, "not in any GPU"),
        ({"typestr": ">f4"}, TypeError, "byte-swapped"),
        ({"strides": (3,)}, ValueError, "multiples of 4"),
        ({"data": (buffer.ptr, True)}, ValueError, "read-only"),
    ]:
        with pytest.raises(kind, match=words):
            gpu.copy(np.ones(8, np.float32), out=Array(**changes))


BOTH = """
import sys
import numpy as np

def ours():
    import pycudnn
    print(pycudnn.Cudnn().conv(np.ones((1, 8, 3, 3), "f4"), np.ones((1, 8, 3, 3), "f4")).item())
    assert not {"cupy", "jax"} & set(sys.modules)

def theirs():
    import torch
    ones = torch.ones(1, 8, 3, 3, device="cuda")
    print(torch.conv2d(ones, ones).item())

for name in sys.argv[1:]:
    globals()[name]()
"""


@pytest.mark.parametrize(
    "order", [("theirs", "ours", "theirs"), ("ours", "theirs", "ours")], ids="-".join
)
def test_pytorch_before_and_after(order):
    assert output_of(BOTH, *order).split() == ["72.0"] * 3
