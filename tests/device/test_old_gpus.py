"""Cards that cuDNN does not serve, and the routes for those without bfloat16."""

from dataclasses import replace
from pathlib import Path

import pytest
from support import BFLOAT16, REFERENCE, assert_equal, normal, small_integers

from pycudnn import CudaError, Cudnn, LibraryError
from pycudnn._ffi import loader
from pycudnn.check import check_family
from pycudnn.check.calls import FAMILIES
from pycudnn.device.cuda import nvrtc
from pycudnn.device.cuda.compatibility import check_cudnn
from pycudnn.device.cuda.device import open_gpu

DRIVER = 13, 0
NO_PTX_COMPILER = 221, 222
"""The driver's statuses where it has none, or one that is older than NVRTC."""


def with_cudnn(monkeypatch, **fields):
    library = replace(loader.cudnn(), **fields)
    monkeypatch.setattr(loader, "cudnn", lambda: library)


def test_a_card_that_cudnn_has_dropped_is_told_the_last_version(monkeypatch):
    with_cudnn(monkeypatch, version=(9, 10, 2))
    check_cudnn(70, DRIVER)
    with_cudnn(monkeypatch, version=(9, 11, 0))
    check_cudnn(75, DRIVER)
    with pytest.raises(LibraryError, match=r"capability 7\.0.*9\.10\.2\.21.*\[cu12-legacy\]"):
        check_cudnn(70, DRIVER)


def test_a_driver_older_than_cudnns_cuda_is_refused():
    with pytest.raises(LibraryError, match=r"driver supports 11\.8. Update the driver, or install"):
        check_cudnn(90, (11, 8))


@pytest.mark.filterwarnings("error")
def test_a_jetson_orin_is_warned_of_a_wheel(monkeypatch):
    with_cudnn(monkeypatch, path=Path("/usr/lib/aarch64-linux-gnu/libcudnn.so.9"))
    check_cudnn(87, DRIVER)
    with_cudnn(monkeypatch, path=Path("/env/site-packages/nvidia/cudnn/lib/libcudnn.so.9"))
    check_cudnn(86, DRIVER)
    with pytest.warns(RuntimeWarning, match="Jetson Orin.*JetPack"):
        check_cudnn(87, DRIVER)


@pytest.mark.gpu
def test_a_handle_is_refused_on_a_dropped_card(monkeypatch):
    monkeypatch.setattr(open_gpu(0), "architecture", 70)
    with_cudnn(monkeypatch, version=(9, 11, 0))
    with pytest.raises(LibraryError, match="cu12-legacy"):
        Cudnn()


@pytest.fixture
def turing(monkeypatch):
    """A handle that plans as on a T4, and runs a T4's kernels as PTX that the driver finishes."""
    gpu = open_gpu(0)
    monkeypatch.setattr(gpu, "architecture", 75)
    monkeypatch.setattr(gpu, "load_kernel", gpu._load_kernel)
    monkeypatch.setattr(nvrtc, "_target", lambda _: ("compute_75", "PTX"))
    try:
        gpu.load_kernel('extern "C" __global__ void run() {}', "run")
    except CudaError as error:
        if error.status not in NO_PTX_COMPILER:
            raise
        monkeypatch.undo()  # The routes can still be forced, with this GPU's own kernels.
        monkeypatch.setattr("pycudnn.engines.Target.architecture", 75)
    with Cudnn() as dnn:
        yield dnn


@pytest.mark.gpu
class TestWithoutBfloat16:
    def test_a_convolution_runs_on_cudnn_in_float32(self, turing):
        x, dy = (small_integers((2, 32, 8, 8), BFLOAT16, seed) for seed in (0, 1))
        w, bias = small_integers((32, 32, 3, 3), BFLOAT16), small_integers((32,), BFLOAT16)
        for name, arguments, options in [
            ("conv", (x, w), {}),
            ("conv", (x, w, bias), {"residual": dy, "activation": "relu"}),
            ("conv_backward_data", (w, dy, x.shape), {"alpha": 0.5}),
            ("conv_backward_filter", (x, dy, w.shape), {}),
        ]:
            result, expected = (
                getattr(dnn, name)(*arguments, padding=1, **options) for dnn in (turing, REFERENCE)
            )
            assert_equal(result, expected)
            assert turing.last_plan.engine == "graph"
            assert sum("held as float32" in copy for copy in turing.last_plan.copies) == 3

    def test_a_product_runs_on_cublaslt_in_float32(self, turing):
        a, b, bias = (small_integers(shape, BFLOAT16) for shape in ((3, 40, 64), (64, 24), (24,)))
        assert_equal(turing.matmul(a, b, bias), REFERENCE.matmul(a, b, bias))
        assert turing.last_plan.engine == "classic"
        assert "a: held as float32" in turing.last_plan.copies

    def test_a_kernel_rounds_without_the_instruction(self, turing):
        x = normal((4096,))
        x[:7] = [1 + 2**-8, 1 + 3 * 2**-8, 3.4e38, 1e-40, -0.0, float("-inf"), float("nan")]
        assert_equal(turing.copy(x, dtype="bfloat16"), REFERENCE.copy(x, dtype="bfloat16"))

    @pytest.mark.parametrize("name", ["attention", "rnn", "norm"])
    def test_the_other_families_that_cudnn_serves(self, turing, name):
        outcomes = list(check_family(turing, FAMILIES[name], ["bfloat16"]))
        assert not [each for each in outcomes if each.fault or "on graph" in each.call]
