"""How a classic plan hands its arguments to a C function. Planning one for real needs a GPU."""

from pycudnn import raw
from pycudnn._ffi.owner import Owned
from pycudnn.engines.classic.calls import ALPHA, BETA, library_plan
from pycudnn.engines.plan import binding


def test_objects_of_both_libraries_become_addresses():
    received, of_cudnn, of_cublas = [], raw.cudnnCreateTensorDescriptor(), Owned(4096, None)

    def function(alpha, beta, *others):
        received.append((alpha[0], beta[0], *others))

    plan = library_plan(function, [ALPHA, BETA, of_cudnn, of_cublas, "x", 7], "float32", "", 0)
    plan.bind(binding(["x"]))([512, 0], (2.0, 3.0))
    assert received == [(2.0, 3.0, int(of_cudnn), 4096, 512, 7)]
