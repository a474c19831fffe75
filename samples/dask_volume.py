"""Blurs a 3-D volume in overlapping blocks on a Dask cluster, with a handle in each worker.

python samples/dask_volume.py [--workers 2] [--device cpu]      (pip install distributed)
python samples/dask_volume.py --scheduler tcp://host:8786       (its workers need pycudnn)
"""

import argparse
import sys
from collections import Counter
from itertools import count

import numpy as np
from numpy.typing import NDArray

import pycudnn
from pycudnn import Cudnn

try:
    import dask.array as da
    from distributed import Client, Worker, WorkerPlugin, get_worker, progress
except ImportError:
    sys.exit("This sample needs Dask: pip install distributed")

Volume = NDArray[np.float32]

RADIUS = 2
EMPTY = np.empty((0, 0, 0), np.float32)
"""Tells Dask what `blur` gives, so that it does not try it here, where there is no handle."""


class Handles(WorkerPlugin):
    """A handle cannot be sent to a worker, so each makes its own. Its threads share it."""

    name = "pycudnn"
    dnn: Cudnn | None = None

    def __init__(self, places: dict[str, int], on_gpu: bool) -> None:
        self.places, self.on_gpu = places, on_gpu

    def setup(self, worker: Worker) -> None:
        # A worker that joins later, or restarts, has no place of its own.
        place = self.places.get(worker.address, worker.port)
        self.dnn = Cudnn(place % max(pycudnn.device_count(), 1) if self.on_gpu else "cpu")

    def teardown(self, worker: Worker) -> None:
        if self.dnn:
            self.dnn.close()


def places_on_machines(hosts: dict[str, str]) -> dict[str, int]:
    """Numbers the workers of each machine from 0, so that they spread over its GPUs."""
    counters = {host: count() for host in hosts.values()}
    return {address: next(counters[hosts[address]]) for address in sorted(hosts)}


def handle() -> Cudnn:
    return get_worker().plugins[Handles.name].dnn


def gaussian() -> Volume:
    line = np.exp(-0.5 * np.arange(-RADIUS, RADIUS + 1) ** 2)
    cube = np.einsum("i,j,k", line, line, line)
    return (cube / cube.sum()).astype(np.float32)


def blur(volume: Volume) -> Volume:
    return handle().conv(volume[None], gaussian()[None, None], padding="same")[0]


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not at least 1")
    return int(text)


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--scheduler", help="its address. By default, a local cluster is started")
    parser.add_argument("--workers", type=positive, help="of a local cluster: 2, or one per GPU")
    parser.add_argument("--device", choices=["gpu", "cpu"], default="gpu")
    parser.add_argument("--size", type=positive, default=128, help="the volume's edge")
    parser.add_argument("--block", type=positive, default=48, help="a block's edge")
    options = parser.parse_args()
    if min(options.size, options.block) < RADIUS:
        parser.error(f"--size and --block must be at least the filter's radius, {RADIUS}")
    return options


def connect(scheduler: str | None, workers: int | None) -> Client:
    if scheduler:
        try:
            return Client(scheduler)
        except (OSError, ValueError) as error:
            sys.exit(f"Cannot reach the scheduler: {error}")
    # Dask spawns its workers, as CUDA needs: it does not survive a fork.
    workers = workers or max(pycudnn.device_count(), 2)
    return Client(n_workers=workers, threads_per_worker=2, host="127.0.0.1", dashboard_address=None)


def main() -> None:
    options = arguments()
    with connect(options.scheduler, options.workers) as client:
        client.wait_for_workers(1)
        hosts = client.run(lambda dask_worker: dask_worker.ip)
        try:
            client.register_plugin(Handles(places_on_machines(hosts), options.device == "gpu"))
        except pycudnn.Error as error:
            client.unregister_worker_plugin(Handles.name)
            sys.exit(f"A worker has no handle: {error}\nTo do without a GPU, pass --device cpu.")
        devices = client.run(lambda dask_worker: dask_worker.plugins[Handles.name].dnn.device)
        for (host, device), n in Counter((hosts.get(a), d) for a, d in devices.items()).items():
            print(f"{n} worker(s) on {host}, device {device}")

        # The workers make the blocks. dask.array.from_zarr would read a real volume likewise.
        random = da.random.default_rng(0)
        volume = random.random((options.size,) * 3, np.float32, chunks=options.block)
        # Each block borrows a rim from its neighbours, and that rim of its result is dropped.
        blurred = volume.map_overlap(blur, depth=RADIUS, boundary="none", meta=EMPTY)
        print(f"Blurring {volume.shape} in {blurred.npartitions} blocks")
        blurred = client.persist(blurred)
        progress(blurred)

        whole = volume.rechunk(-1).map_blocks(blur, meta=EMPTY)
        difference = abs(blurred - whole).max().compute()
        client.unregister_worker_plugin(Handles.name)
    print(f"\nLargest difference from the one-piece result: {difference:.1e}")
    if not difference < 1e-5:  # cuDNN may add in another order for another shape.
        sys.exit("The blocks do not give the one-piece result.")


if __name__ == "__main__":
    main()
