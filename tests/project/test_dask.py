"""samples/dask_volume.py, and what crosses processes, on clusters that listen on loopback."""

import re
import runpy

import pytest
from support import REFERENCE, ROOT, assert_equal, output_of, run_python, small_integers

import pycudnn
from pycudnn import Cudnn

distributed = pytest.importorskip("distributed")

SCRIPT = ROOT / "samples/dask_volume.py"
SMALL = "--size", 25, "--block", 12  # The last blocks are thinner than the overlap.


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.Client(**options, set_as_default=False) as connected:
        yield connected


def difference(printed):
    return float(re.search(r"one-piece result: (\S+)", printed)[1])


def test_blocks_on_a_local_cluster_equal_one_piece(device):
    kind = "cpu" if device == "cpu" else "gpu"
    printed = output_of(SCRIPT, "--device", kind, "--workers", 2, *SMALL)
    counts = re.findall(r"(\d+) worker\(s\) on 127.0.0.1, device (\w+)", printed)
    if device == "cpu" or pycudnn.device_count() == 1:
        assert counts == [("2", str(device))]
    else:
        assert sorted(counts) == [("1", "0"), ("1", "1")]
    assert int(re.search(r"in (\d+) blocks", printed)[1]) >= 8
    assert "100% Completed" in printed
    assert difference(printed) < 1e-5


def test_it_joins_a_cluster_and_leaves_it_as_it_was(client):
    printed = output_of(SCRIPT, "--device", "cpu", "--scheduler", client.scheduler.address, *SMALL)
    assert "1 worker(s)" in printed
    assert difference(printed) < 1e-7
    assert set(client.run(lambda dask_worker: "pycudnn" in dask_worker.plugins).values()) == {False}


def test_workers_without_a_gpu_are_an_error_that_offers_the_cpu():
    finished = run_python(SCRIPT, "--workers", 1, *SMALL, CUDA_VISIBLE_DEVICES="")
    assert finished.returncode == 1
    assert finished.stderr.endswith("pass --device cpu.\n")


def test_workers_are_numbered_on_each_machine():
    places = runpy.run_path(str(SCRIPT))["places_on_machines"]
    hosts = {"a:3": "a", "b:1": "b", "a:1": "a", "b:2": "b", "a:2": "a"}
    assert places(hosts) == {"a:1": 0, "a:2": 1, "a:3": 2, "b:1": 0, "b:2": 1}


def test_descriptors_cross_processes(client):
    x, w = small_integers((1, 2, 6, 6)), small_integers((3, 2, 3, 3))
    conv = pycudnn.ConvolutionDescriptor(stride=2, padding="same")
    sent = [
        conv,
        pycudnn.TensorDescriptor((1, 2, 6, 6), "bfloat16", layout="channels_last"),
        pycudnn.FilterDescriptor.like(w),
        pycudnn.PoolingDescriptor((2, 3), mode="avg"),
        pycudnn.ActivationDescriptor("elu", coef=0.5),
        pycudnn.SoftmaxDescriptor(algorithm="log"),
        pycudnn.RnnDescriptor("gru", 3, 4, layers=2),
    ]

    def work(*descriptors):
        return descriptors, Cudnn("cpu").Forward(x, w, descriptors[0])

    returned, y = client.submit(work, *sent).result()
    assert list(returned) == sent
    assert_equal(y, REFERENCE.Forward(x, w, conv))


def test_errors_cross_processes(client):
    def unsupported():
        Cudnn("cpu", engine="graph").softmax([1.0, 2.0])

    with pytest.raises(pycudnn.NotSupportedError) as here:
        unsupported()
    with pytest.raises(pycudnn.NotSupportedError) as there:
        client.submit(unsupported).result()
    assert (str(there.value), vars(there.value)) == (str(here.value), vars(here.value))
    assert list(there.value.reasons) == ["graph"]
    with pytest.raises(pycudnn.OutOfMemoryError, match="bytes are needed"):
        client.submit(lambda: Cudnn("cpu").zeros(2**47, "uint8")).result()


def test_a_handle_or_a_buffer_refuses_to_cross(client, dnn):
    for value, reason in [(dnn, "make one in each process"), (dnn.zeros(2, "f4"), "its to_host")]:
        with pytest.raises(TypeError) as refusal:
            client.submit(repr, value, pure=False).result()
        assert reason in causes(refusal.value)


def causes(error):
    return f"{error} {causes(error.__cause__ or error.__context__)}" if error else ""
