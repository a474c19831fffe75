"""Calls that reach every kernel template. As a program it runs them on the GPU, for a sanitizer."""

import sys
from contextlib import suppress
from unittest.mock import patch

import numpy as np
from support import ROOT, normal
from valid_calls import OPERATIONS, X, of

from pycudnn import Cudnn, NotSupportedError
from pycudnn.check.calls import FAMILIES, Inputs
from pycudnn.device.cuda.device import Gpu
from pycudnn.ops import tf32x3

TEMPLATES = {str(path.relative_to(ROOT)): path.read_text() for path in ROOT.glob("pycudnn/**/*.cu")}

HEADS = normal((1, 2, 16, 64), np.float16)
RARE_CALLS = [
    of("attention", HEADS, HEADS, HEADS, kv_lengths=[9]),
    of("conv", normal((1, 40, 5, 5)), normal((40, 40, 3, 3))),
    of("copy", X, dtype="float8_e4m3fn"),
    of("concatenate", [X] * 16),
    of("gather_backward", normal((5001, 3)), np.arange(5001) % 2, (2, 3), 0),
    of("grid_sample_backward", *map(normal, [(1, 1, 2, 2), (1, 70, 70, 2), (1, 1, 70, 70)])),
    of("matmul", normal((1, 256)), normal((8, 256)).T),
    of("pool", normal((1, 1, 40, 40)), 32, mode="avg", padding=4),
    of("reduce", X, "norm2"),
    of("reduce", X, "argmax"),
    of("reduce_backward", X, X[:, 0], X[:, 0], "prod", 1),
    of("top_k", normal((2**20,)), 4),
    of("top_k", normal((5000,)), 3000),
    of("top_k", normal((256, 2048)), 1024),
]
LOWEST = np.full_like(X, -np.inf)
REPAIRED_CALLS = [
    of("reduce", LOWEST, "max", 3),
    of("reduce", LOWEST, "norm2", 3),
    of("pool_backward", LOWEST, LOWEST, X, 1),
    of("grid_sample", X, LOWEST[..., :2], align_corners=True),
    of("batch_norm_training", X + 1000, X[0, :, 0, 0], X[0, :, 0, 0]),
    of("batch_norm_training", normal((9, 3, 67, 71)) + 1000, normal((3,)), normal((3,))),
]
"""Under the classic engine, each of these needs its repair."""


def run_all():
    for engine in ("auto", "kernel", "classic"):
        entries = [*REPAIRED_CALLS, *RARE_CALLS]
        with Cudnn(engine=engine) as dnn:
            more = (
                [OPERATIONS["batch_norm_backward"]] if engine == "classic" else OPERATIONS.values()
            )
            for entry in [*entries, *more]:
                with suppress(NotSupportedError):
                    entry(dnn)()
    with Cudnn() as dnn:
        dnn._run(tf32x3.SPLIT, (X, None), (False,))
        for calls in FAMILIES.values():
            for dtype in ("float32", "bfloat16"):
                list(calls(dnn, Inputs(dnn, dtype)))


if __name__ == "__main__":
    with patch.object(Gpu, "_load_kernel", autospec=True, side_effect=Gpu._load_kernel) as loading:
        run_all()
    sources = {call.args[1] for call in loading.call_args_list}
    missed = [name for name, text in TEMPLATES.items() if not any(text in s for s in sources)]
    print(f"{len(sources)} kernels of {len(TEMPLATES) - len(missed)} templates have run.")
    sys.exit(f"No call reached {', '.join(missed)}." if missed else 0)
