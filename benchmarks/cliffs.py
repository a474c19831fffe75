"""Odd shapes, where a kernel may fall far behind PyTorch's best call that gives the same.

A row is named by the function of peer_calls.py that builds it, and its arguments. To repeat one:

    cliffs.report([functools.partial(peer_calls.tile, (3, 5), "float32", (900, 70))])
"""

import multiprocessing
import multiprocessing.pool
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from itertools import product
from math import prod
from random import Random
from typing import Any

import measure
import peer_calls as calls
import torch
from peer_calls import Pair, Shape

from pycudnn import Cudnn

SEED = 0
ROUNDS = 24
"""How often the sweep draws each operation. Half of the rounds take the gradients."""
SHORTEST = 20
"""A call of fewer microseconds is mostly its launch."""
WORST = 12
COMPILING_SECONDS = 60
TOLERANCE = {torch.float16: 1e-2, torch.float32: 1e-3, torch.complex64: 1e-3}

Case = partial[Pair]

torch.backends.cudnn.allow_tf32 = False


def describe(case: Case) -> str:
    arguments = [*map(repr, case.args), *(f"{k}={v!r}" for k, v in case.keywords.items())]
    return f"{case.func.__name__}({', '.join(arguments)})"


def compile_kernels(case: Case) -> None:
    with suppress(Exception), Cudnn() as dnn:  # The timed run reports what fails.
        case().ours(dnn)
        dnn.synchronize()
    torch.cuda.empty_cache()


@cache
def workers() -> multiprocessing.pool.Pool:
    return multiprocessing.get_context("spawn").Pool(min(len(os.sched_getaffinity(0)), 10))


def several(results: Any) -> Sequence[Any]:
    return results if isinstance(results, tuple | list) else [results]


def check(pair: Pair, got: Any, theirs: Any) -> None:
    expected = several(pair.expected(got) if pair.expected else theirs)
    for ours, answer in zip(several(got), expected):
        if answer.nan_to_num().any():
            measure.check(ours, answer, pair.tolerance or TOLERANCE.get(answer.dtype, 0))
        else:  # Zeros and NaN have no norm to compare with.
            torch.testing.assert_close(torch.from_dlpack(ours), answer, equal_nan=True)


def gpu_time(work: measure.Work, capture: Any) -> float:
    """Microseconds. A slow call is repeated less often. With no `capture`, the host counts too."""
    torch.cuda.synchronize()
    start = time.perf_counter()
    work()
    torch.cuda.synchronize()
    seconds = time.perf_counter() - start
    if seconds > 0.05:
        return seconds * 1e6
    count = measure.CALLS_PER_GRAPH if capture and seconds < 1e-3 else 1
    return measure.replay_times(capture(work, count) if capture else work, calls=count, rounds=3)[0]


def compare(dnn: Cudnn, case: Case, side: torch.cuda.Stream) -> tuple[float, float]:
    """A backward pass runs where its forward pass did, so both go on the stream of the capture."""
    torch.manual_seed(SEED)
    with torch.cuda.stream(side):
        pair = case()
        answers = [theirs() for theirs in pair.theirs]
    torch.cuda.synchronize()
    check(pair, pair.ours(dnn), answers[0])
    captures = partial(measure.our_graph, dnn), partial(measure.their_graph, stream=side)
    our_capture, their_capture = captures if pair.captured else (None, None)
    ours = gpu_time(lambda: pair.ours(dnn), our_capture)
    return ours, min(gpu_time(theirs, their_capture) for theirs in pair.theirs)


def report(cases: Sequence[Case], title: str = "GPU time") -> list[tuple[str, float, float]]:
    """Prints a row for each case, and gives the names and times of those that did not fail."""
    start = time.perf_counter()
    workers().map_async(compile_kernels, cases, chunksize=1).wait(COMPILING_SECONDS)
    compiled, rows, side = time.perf_counter(), [], torch.cuda.Stream()
    measure.heading(title, "µs")
    with Cudnn() as dnn:
        for case in cases:
            try:
                ours, theirs = compare(dnn, case, side)
            except Exception as error:
                reason = " ".join(str(error).split())[:300]
                print(
                    f"| {describe(case)} | FAILED, {type(error).__name__}: {reason} |", flush=True
                )
                continue
            measure.row(describe(case), ours, theirs)
            rows.append((describe(case), ours, theirs))
    print(
        f"\n{len(cases) - len(rows)} of {len(cases)} failed. Compiling took "
        f"{compiled - start:.0f} s, and timing {time.perf_counter() - compiled:.0f} s.",
        flush=True,
    )
    return rows


def _kinds(last: bool) -> Iterator[Case]:
    single, image = ("float32", last), (1, 3, 1024, 1024)
    if not last:  # One channel lies the same way in either layout, and a grid has only one.
        for taps in (7, 15):
            yield partial(calls.image_gradient, 2048, taps)
        yield partial(calls.conv, "filter", (1, 1, 4096, 4096), (1, 1, 7, 7), *single, padding=3)
        yield partial(calls.affine_grid, True, 1, (160, 192, 160))
        yield partial(calls.concatenate, 500, (4, 64), *single, 0)
    else:  # cuDNN's fastest kernel for these loses -inf, so ours also reads x again.
        x, w = (4, 36, 256, 256), (16, 36, 2, 2)
        yield partial(calls.conv, "forward", x, w, "float16", last, stride=3)
    for which, x, w in [
        ("filter of NaN", (32, 128, 56, 56), (128, 128, 3, 3)),
        ("filter", (16, 16, 24, 240), (32, 16, 3, 3)),
        ("filter", (8, 64, 54, 54), (64, 64, 3, 3)),
        ("filter", (8, 128, 27, 27), (128, 128, 3, 3)),
        ("filter", (8, 512, 7, 7), (512, 512, 3, 3)),
    ]:
        yield partial(calls.conv, which, x, w, *single, padding=1)
    for mode in ("avg", "max"):
        yield partial(calls.pool, False, image, *single, mode, (512, 512))
        yield partial(calls.pool, True, (8, 64, 256, 256), *single, mode, (256, 256))
    yield partial(calls.pool, False, image, *single, "avg", (512, 512), stride=(128, 128))
    yield partial(calls.pool, True, image, *single, "max", (128, 128), stride=(96, 96))
    for mode in ("linear", "nearest"):
        yield partial(calls.resize, True, (4, 16, 1, 1), last, mode, (512, 512))
        yield partial(calls.resize, True, (4, 16, 512, 512), last, mode, (1, 1))
    yield partial(calls.pad, True, (4, 16, 64, 64), last, "edge", (500, 500))
    for mode in ("wrap", "reflect"):
        yield partial(calls.rows_gradient, (10**6, 4), mode, last)
    yield partial(calls.concatenate, 500, (4, 4, 4, 4), *single, 1)


def kinds() -> None:
    report([*_kinds(False), *_kinds(True)], "few results, each of much work")


class Draw(Random):
    def size(self, low: int, high: int) -> int:
        """Every order of magnitude is as likely as another."""
        return round(low * (high / low) ** self.random())

    def shape(self, rank: int, elements: int = 2**23, least: int = 1) -> Shape:
        """About so many elements, shared very unevenly among the axes."""
        weights = [self.random() ** 2 for _ in range(rank)]
        return tuple(max(round(elements ** (w / sum(weights))), least) for w in weights)

    def flag(self) -> bool:
        return self.random() < 0.5

    def dtype(self) -> str:
        return self.choice(["float32", "float16"])

    def images(self, elements: int = 2**23, rank: int = 2) -> Shape:
        """PyTorch's kernels put the batch and the channels on short axes of their grids."""
        planes = self.size(1, 2048)
        return self.shape(2, planes) + self.shape(rank, elements // planes, 3)


def _convolution(d: Draw, which: str) -> Case:
    rank, groups = d.choice([1, 2, 2, 2, 3]), d.choice([1, 1, d.size(2, 8), d.size(8, 128)])
    most = 96 if groups < 8 else 4
    each, filters, batch = d.size(1, most), d.size(1, most), d.size(1, 16)
    taps = tuple(d.size(1, [31, 9, 4][rank - 1]) for _ in range(rank))
    stride, dilation = d.choice([1, 1, 2, 3]), d.choice([1, 1, 2, 5])
    space = d.shape(rank, max(2**21 // (batch * groups * max(each, filters)), 1))
    sizes = [n + (k - 1) * dilation for n, k in zip(space, taps)]
    x, w = (batch, groups * each, *sizes), (groups * filters, each, *taps)
    options = {"stride": stride, "dilation": dilation, "groups": groups}
    options["padding"] = d.randint(0, min(taps) // 2)
    return partial(calls.conv, which, x, w, d.dtype(), d.flag(), **options)


def _pooling(d: Draw, backward: bool, mode: str) -> Case:
    shape = d.images(2**22, d.choice([2, 2, 3]))
    window = tuple(d.size(1, min(n, 64 if len(shape) == 4 else 12)) for n in shape[2:])
    stride = tuple(d.size(max(k // 4, 1), k) for k in window)
    options = {"stride": stride, "padding": tuple(k // 2 for k in window)}
    options = d.choice([{}, {"stride": stride}, options])
    return partial(calls.pool, backward, shape, "float32", d.flag(), mode, window, **options)


def _round(d: Draw, backward: bool) -> Iterator[Case]:
    for which in ["data", "filter"] * 2 + ["bias"] if backward else ["forward"] * 3 + ["transpose"]:
        yield _convolution(d, which)
    batch, m, n, k = (min(size, 2**14) for size in d.shape(4, 2**25))
    yield partial(calls.matmul, (batch, m, k), (batch, k, n)[d.flag() :], d.dtype())
    for mode in ("avg", "max"):
        yield _pooling(d, backward, mode)
    for mode in ("linear", "nearest"):
        # An odd size has no ties, and a short one no near ties that PyTorch's float32 would miss.
        shape = (*d.shape(2, d.size(8, 64)), d.size(1, 500) | 1, d.size(1, 500) | 1)
        yield partial(
            calls.resize, backward, shape, d.flag(), mode, (d.size(1, 700), d.size(1, 700))
        )
    for mode in d.sample(sorted(calls.PAD_MODES), 2):
        shape = d.images(2**21)
        padding = tuple(d.size(1, min(n - 1, 300) if mode != "edge" else 60) for n in shape[2:])
        yield partial(calls.pad, backward, shape, d.flag(), mode, padding)
    for elements in (False, True):
        shape, axis = d.shape(3, d.size(2**8, 2**22)), d.randrange(3)
        count = max(2**22 * shape[axis] // prod(shape), 1)
        yield partial(calls.gather, backward, shape, axis, count, elements)
    yield partial(calls.affine_grid, backward, d.size(1, 64), d.shape(d.choice([2, 3]), 2**17, 2))
    shape = (*d.shape(2, d.size(1, 2048)), d.size(2, 64), d.size(2, 64))
    yield partial(
        calls.grid_sample, backward, shape, d.flag(), d.shape(2, 2**21 // prod(shape[:2]))
    )
    for op in d.sample(sorted(calls.REDUCTIONS), 2):
        axes = tuple(sorted(d.sample(range(4), 1 if op == "argmax" else d.randint(1, 3))))
        yield partial(calls.reduce, backward, d.shape(4), "float32", d.flag(), op, axes)
    yield partial(calls.softmax, backward, d.shape(3, least=2), d.flag(), d.randrange(3), d.flag())
    mode = d.choice(["relu", "gelu", "elu", "softplus"])
    yield partial(calls.activation, backward, d.shape(4), d.dtype(), d.flag(), mode)
    shape = d.shape(4)
    other = tuple(d.choice([n, 1]) for n in shape)
    yield partial(calls.multiply, backward, shape, other, "float32", d.flag())
    for kind in ["batch", "instance", "layer", "rms"] + ["inference"] * (not backward):
        yield partial(calls.norm, backward, d.images(), d.flag(), kind)
    yield partial(calls.lrn, backward, d.images(2**21), d.flag(), d.size(1, 100) | 1)
    shape = d.images()
    for block in (0, d.size(1, min(*shape[2:], 15))):
        yield partial(calls.dropout, backward, shape, d.flag(), block)
    sizes = d.size(2, 100), d.size(1, 64), d.size(1, 300), d.size(2, 300)
    yield partial(calls.rnn, backward, d.choice(["lstm", "gru"]), *sizes)
    if backward:
        steps = d.size(8, 400)
        yield partial(calls.ctc, steps, d.size(1, 32), d.size(2, 5000), d.size(1, steps // 3))
        return
    yield partial(calls.tile, d.shape(3, 2**12), d.dtype(), d.shape(3, 2**11))
    count = d.size(2, 600)
    shape = d.shape(4, 2**23 // count)
    yield partial(calls.concatenate, count, shape, d.dtype(), d.flag(), d.randrange(4))
    yield partial(calls.copy, d.shape(4), d.dtype(), tuple(d.sample(range(4), 4)))
    yield partial(calls.one_hot, *d.shape(2))
    yield partial(calls.full, d.shape(3), d.dtype())
    yield partial(calls.random_normal, d.shape(3))


def _filtering(d: Draw, backward: bool, dtype: str, boundary: str) -> Case:
    rank, groups, most = d.choice([1, 2, 2, 3]), d.choice([1, 1, d.size(2, 32)]), d.choice([3, 32])
    each, filters = (d.size(1, most if groups == 1 else 2) for _ in range(2))
    taps, batch = tuple(d.size(1, [31, 9, 3][rank - 1]) | 1 for _ in range(rank)), d.size(1, 8)
    # PyTorch pads by less than the size.
    space = d.shape(rank, max(2**21 // (batch * groups * max(each, filters)), 1), max(taps))
    x, w = (batch, groups * each, *space), (groups * filters, each, *taps)
    which = d.choice(["filter", *["data"] * ("int" not in dtype)]) if backward else "forward"
    return partial(calls.filtering, which, x, w, dtype, d.flag(), boundary, groups)


def _further_round(d: Draw, backward: bool) -> Iterator[Case]:
    """The kinds that `_round` leaves out. Adding them there would change its published draws."""
    boundaries = ["edge", "reflect", "wrap"]
    yield _filtering(d, backward, d.dtype(), d.choice(boundaries))
    yield _filtering(d, backward, "complex64", "zeros")
    yield _filtering(d, backward, d.choice(["uint8", "int16"]), d.choice(["zeros", *boundaries]))
    for op in d.sample(sorted(calls.POINTWISE), 3):
        shape, dtype = d.shape(4), "float32" if backward else d.dtype()
        other = tuple(d.choice([n, 1]) for n in shape)
        yield partial(calls.pointwise, backward, op, shape, other, dtype, d.flag())
    mode = d.choice(["gelu_tanh", "mish", "silu"])
    yield partial(calls.activation, backward, d.shape(4), d.dtype(), d.flag(), mode)
    for last in (False, True):
        batch, groups, each = d.size(1, 64), d.size(1, 64), d.size(1, 64)
        shape = batch, groups * each, *d.shape(2, 2**23 // (batch * groups * each), 2)
        yield partial(calls.group_norm, backward, shape, d.dtype(), last, groups)
    ending = d.choice(["residual", "gelu_tanh", "float32"])
    sizes = (min(size, 2**14) for size in d.shape(3, 2**29))
    yield partial(calls.linear, *sizes, "float16" if ending == "float32" else d.dtype(), ending)
    shape, axis = d.shape(3), d.randrange(3)
    yield partial(calls.scatter, shape, d.dtype(), axis, d.size(1, shape[axis]))
    shape, axis = d.shape(2, 2**22), d.randrange(2)
    yield partial(calls.top_k, shape, d.dtype(), d.size(1, shape[axis]), axis)
    yield partial(calls.cumsum, d.shape(3), d.dtype(), d.flag(), d.randrange(3))


def odd_cases(draw_round: Callable[[Draw, bool], Iterator[Case]] = _round) -> list[Case]:
    draw = Draw(SEED)
    return [case for number in range(ROUNDS) for case in draw_round(draw, bool(number % 2))]


def _sweep(cases: Sequence[Case], title: str) -> None:
    rows = [row for row in report(cases, title) if row[1] > SHORTEST]
    measure.heading(f"the worst of {len(rows)} calls over {SHORTEST} µs", "µs")
    for row in sorted(rows, key=lambda row: row[2] / row[1])[:WORST]:
        measure.row(*row)


def sweep() -> None:
    _sweep(odd_cases(), "odd shapes")


def more() -> None:
    _sweep(odd_cases(_further_round), "odd shapes of more kinds")


def _transformers() -> Iterator[Case]:
    for rows, ending in product((1, 12608), ("residual", "gelu_tanh", "float32")):
        yield partial(calls.linear, rows, 768, 3072, "float16", ending)
    for count in (1, 512):
        yield partial(calls.scatter, (1, 12, 1024, 64), "float16", 2, count)
    for shape, k in product([(1, 50257), (1, 151936), (64, 151936)], (1, 50, 500)):
        yield partial(calls.top_k, shape, "float32", k, 1)
    for shape, k in [((65536, 64), 8), ((1, 50257), 50257)]:
        yield partial(calls.top_k, shape, "float32", k, 1)
    for shape, axis in [((1, 50257), 1), ((2**24,), 0), ((2**19, 32), 1), ((2**19, 32), 0)]:
        yield partial(calls.cumsum, shape, "float32", False, axis)
    layers = [((2, 320, 64, 64), 32), ((1, 128, 512, 512), 32), ((1, 16, 1024, 1024), 1)]
    for (shape, groups), backward, last in product(layers, *[(False, True)] * 2):
        yield partial(calls.group_norm, backward, shape, "float16", last, groups)


def transformers() -> None:
    report(list(_transformers()), "the small operations of language and diffusion models")


def warned() -> None:
    """One sample's transposed copies pass `workspace_limit`, unless its channels are last."""
    layer = (1, 128, 2048, 2048), (128, 128, 3, 3), "float16"
    passes = product((False, True), ("forward", "data", "filter"))
    cases = [partial(calls.conv, which, *layer, last, padding=1) for last, which in passes]
    report(cases, "a sample too large for the workspace")


if __name__ == "__main__":
    measure.main(__doc__, kinds, sweep, more, transformers, warned)
    workers().terminate()
