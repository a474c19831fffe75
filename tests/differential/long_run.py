"""The long run: worker processes draw cases of every family until the time is up."""

import argparse
import multiprocessing
import os
import tempfile
import time
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from differential.cases import FAMILIES
from differential.judge import check
from differential.search import search
from pycudnn import CudaError

SHARES = {"large_convolution": 8, "convolution": 4, "pointwise": 2, "norm": 2, "matmul": 2}
SHARES |= {"attention": 6, "quantized_product": 3, "large_tf32x3": 2, "large_grouped": 3}
"""How much of the time a family gets, where that is not 1."""


class TimeIsUp(BaseException):
    pass


def work(options, deadline, worker):
    """Returns the counts of cases, of plans and of failures, each by family."""
    counts, spent, seen = Counter(), Counter(), set()
    device = options.device if options.device == "cpu" else int(options.device)

    def counting(case, device):
        if time.time() > deadline and not failing:
            raise TimeIsUp
        if options.engine not in (None, case.settings["engine"]):
            return
        # Hypothesis starts every search from the simplest case.
        if repr(case) in seen and not failing:
            return
        seen.add(repr(case))
        try:
            plans = check(case, device)
        except Exception as error:
            # After a fault on the GPU, every later call in the process would fail alike.
            if not options.keep_going or isinstance(error, CudaError):
                failing.append(case)
                raise
            counts["failures", family] += 1
            print(f"FAILED {family}: {type(error).__name__}: {error}\n{case!r}\n", flush=True)
        else:
            counts["cases", family] += bool(plans)
            counts["plans", family] += plans

    families = options.families or list(FAMILIES)
    first = worker * len(families) // options.workers  # So even a short run meets them all.
    families = families[first:] + families[:first]
    for turn in range(10**9):
        family = min(families, key=lambda name: spent[name] / SHARES.get(name, 1))
        start, failing = time.time(), []
        try:
            number = (options.seed * 1000 + worker) * 10**6 + turn
            search(family, number, 6 if "large" in family else 30, device, checking=counting)
        except TimeIsUp:
            break
        except Exception:
            counts["failures", family] += 1
            print(f"FAILED {family}\n{traceback.format_exc(limit=-3)}", flush=True)
            break
        spent[family] += time.time() - start
    return counts


def main():
    parser = argparse.ArgumentParser("differential", description=__doc__)
    parser.add_argument("families", nargs="*", help=f"{', '.join(FAMILIES)}; by default all")
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--workers", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--device", default="0", help='a GPU\'s number, or "cpu"')
    engines = "auto", "graph", "classic", "kernel"
    parser.add_argument("--engine", choices=engines, help="run only the cases drawn for this one")
    parser.add_argument("--keep-going", action="store_true", help="print failures, and shrink none")
    options = parser.parse_args()
    if unknown := set(options.families) - set(FAMILIES):
        parser.error(f"there is no family {unknown.pop()}")
    with tempfile.TemporaryDirectory() as cache:
        os.environ["PYCUDNN_CACHE"] = os.environ.get("PYCUDNN_TEST_CACHE", cache)
        os.environ["OPENBLAS_NUM_THREADS"] = "1"
        with ProcessPoolExecutor(options.workers, multiprocessing.get_context("spawn")) as pool:
            working = partial(work, options, time.time() + options.seconds)
            counts = sum(pool.map(working, range(options.workers)), Counter())
    kinds = "cases", "plans", "failures"
    for kind, family in list(counts):
        counts[kind, "all"] += counts[kind, family]
    for family in (*(options.families or FAMILIES), "all"):
        print(f"{family:20}" + "".join(f"{counts[kind, family]:8} {kind}" for kind in kinds))
    return int(counts["failures", "all"] > 0)


if __name__ == "__main__":
    raise SystemExit(main())
