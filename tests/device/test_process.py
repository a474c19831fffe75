"""Threads, forks and exit."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import REFERENCE, assert_equal, output_of, run_python, small_integers

from pycudnn import Stream

START = """
import os, sys, threading, time, warnings
import numpy as np
import pycudnn
device = 0 if sys.argv[1] == "0" else "cpu"
dnn = pycudnn.Cudnn(device)
x = dnn.to_device([1.0, 2.0])
w = dnn.to_device([3.0])
"""


def test_four_threads_share_a_handle(dnn):
    def work(thread):
        w = small_integers((4, 4, 3, 3), seed=thread)
        for step in range(200):
            x = small_integers((1, 4, 4 + thread, 4 + step % 10), seed=step)
            y = dnn.conv(dnn.to_device(x) if step % 2 else x, w, alpha=step)
            assert_equal(y, step * REFERENCE.conv(x, w))
        return thread

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(4))) == [0, 1, 2, 3]


def test_exit_is_silent_whatever_is_left_alive(device):
    code = """
with dnn.capture() as graph:
    y = dnn.conv(x, w)
graph.launch()
capsule, pinned = y.__dlpack__(), dnn.pinned_empty(8, "f4")
result = dnn.copy(np.ones(2**20))
cycle = [pycudnn.Cudnn(device, stream=pycudnn.Stream(device)), x[1:], pycudnn.Event(device)]
cycle[0].conv(x, w)
cycle.append(cycle)
del cycle

def forever():
    mine = pycudnn.Cudnn(device)
    while True:
        mine.conv(x, w).to_host()
        started.set()

started = threading.Event()
threading.Thread(target=forever, daemon=True).start()
started.wait()
"""
    finished = run_python(START + code, device)
    assert (finished.returncode, finished.stderr) == (0, "")


def test_a_forked_child_is_told_to_spawn(device):
    code = """
import gc
warnings.simplefilter("ignore", DeprecationWarning)
dnn.conv(x, w)
if os.fork() == 0:
    uses = [lambda: dnn.conv(x, w), x.to_host, dnn.synchronize]
    for use in uses + [pycudnn.Cudnn] * (device == 0):
        try:
            use()
        except pycudnn.Error as error:
            print("refused" if '"spawn"' in str(error) else error, flush=True)
    dnn.close()
    del dnn, x, w, uses, use
    gc.collect()
    print(pycudnn.Cudnn("cpu").conv([1], [5]), flush=True)
    sys.exit()
print(os.wait()[1], dnn.conv(x, w).to_host())
"""
    lines = output_of(START + code, device).splitlines()
    assert lines == ["refused"] * (4 if device == 0 else 3) + ["[5.]", "0 [3. 6.]"]


@pytest.mark.gpu
def test_a_call_restores_the_callers_context(gpu):
    from pycudnn._ffi import ffi, lib

    def context_after_a_call():
        assert_equal(gpu.conv([1, 2], [3]), [3, 6])
        context = ffi.new("uintptr_t *", 1)
        lib.cuCtxGetCurrent(context)
        return context[0]

    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(context_after_a_call).result() == 0


def test_what_belongs_to_a_process_does_not_pickle(cpu):
    for each in (cpu, cpu.capture(), Stream("cpu")):
        with pytest.raises(TypeError, match="one process"):
            pickle.dumps(each)
