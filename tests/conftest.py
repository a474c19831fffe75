import os
import re
import tempfile

import pytest
from hypothesis import HealthCheck, Phase, settings

import pycudnn

# JAX would otherwise take three quarters of the GPU's memory.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

# One disk cache for the run and its workers, and never the user's own.
if "PYTEST_XDIST_WORKER" not in os.environ:
    _cache = tempfile.TemporaryDirectory(prefix="pycudnn-tests-")
    os.environ["PYCUDNN_CACHE"] = os.environ.get("PYCUDNN_TEST_CACHE", _cache.name)

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    phases=[Phase.explicit, Phase.generate],  # Shrinking would compile kernel after kernel.
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
pytest.register_assert_rewrite("support", "against_reference", "attention_ways")

from against_reference import each_engine  # noqa: E402
from attention_ways import way as way  # noqa: E402


def pytest_addoption(parser):
    parser.addoption("--require-gpu", action="store_true", help="fail, not skip, without a GPU")


def pytest_runtest_setup(item):
    if item.get_closest_marker("whole_gpu") and "PYTEST_XDIST_WORKER" in os.environ:
        pytest.skip("it would starve the other workers; run it with -m whole_gpu")
    if item.get_closest_marker("gpu") and not pycudnn.device_count():
        if item.config.getoption("--require-gpu"):
            pytest.fail("there is no GPU, and --require-gpu was given")
        pytest.skip("needs a GPU")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """The libraries that we exchange arrays with are too big for the test extra."""
    report = yield
    lacking = re.search(
        r"No module named '(torch|torchvision|transformers|cupy|jax|numba)'",
        str(call.excinfo and call.excinfo.value),
    )
    if lacking and not item.config.getoption("--require-gpu"):
        report.outcome, report.longrepr = "skipped", (str(item.path), 0, f"needs {lacking[1]}")
    return report


@pytest.fixture(params=["cpu", pytest.param(0, marks=pytest.mark.gpu, id="gpu")])
def device(request):
    return request.param


@pytest.fixture
def dnn(device):
    with pycudnn.Cudnn(device) as handle:
        yield handle


@pytest.fixture
def cpu():
    with pycudnn.Cudnn("cpu") as handle:
        yield handle


@pytest.fixture
def gpu():
    with pycudnn.Cudnn() as handle:
        yield handle


convolver = each_engine("graph", "classic", "kernel")


@pytest.fixture(params=["host", "device"])
def side(request):
    return request.param
