import os
import tempfile

import pytest
from hypothesis import HealthCheck, settings

import pycudnn

# JAX would otherwise take three quarters of the GPU's memory.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

# One disk cache for the run and its workers, and never the user's own.
if "PYTEST_XDIST_WORKER" not in os.environ:
    _cache = tempfile.TemporaryDirectory(prefix="pycudnn-tests-")
    os.environ["PYCUDNN_CACHE"] = os.environ.get("PYCUDNN_TEST_CACHE", _cache.name)

settings.register_profile(
    "seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
pytest.register_assert_rewrite("support")


def pytest_addoption(parser):
    parser.addoption("--require-gpu", action="store_true", help="fail, not skip, without a GPU")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not pycudnn.device_count():
        if item.config.getoption("--require-gpu"):
            pytest.fail("there is no GPU, and --require-gpu was given")
        pytest.skip("needs a GPU")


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


@pytest.fixture(
    params=[
        "reference",
        *(pytest.param(e, marks=pytest.mark.gpu) for e in ("graph", "classic", "kernel")),
    ]
)
def convolver(request):
    """A handle that is held to each of the convolution engines in turn."""
    engine = request.param
    with pycudnn.Cudnn("cpu") if engine == "reference" else pycudnn.Cudnn(engine=engine) as handle:
        yield handle
        plan = handle.last_plan
        if plan and plan.algorithm != "empty":
            assert plan.engine == engine


@pytest.fixture(params=["host", "device"])
def side(request):
    return request.param
