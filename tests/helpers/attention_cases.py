"""Attention's cases, and its definition written out with no blocks and no shared code."""

from dataclasses import dataclass, field

import numpy as np
from support import host, normal, wide


@dataclass
class Case:
    """`mask` and `bias` are shapes. `layout` is "BHSD", "BSHD" or "packed"."""

    batch: int = 2
    heads: tuple = (4, 4)
    lengths: tuple = (77, 77)
    widths: tuple = (32, 32)
    layout: str = "BHSD"
    mask: tuple | None = None
    bias: tuple | None = None
    options: dict = field(default_factory=dict)

    def arrays(self, dtype):
        """q, k, v and dy, and the options with their arrays."""
        (hq, hk), (sq, sk), (d, dv) = self.heads, self.lengths, self.widths
        shapes = (hq, sq, d), (hk, sk, d), (hk, sk, dv), (hq, sq, dv)
        heads = [normal((self.batch, *shape), dtype, seed) for seed, shape in enumerate(shapes)]
        options = {
            name: np.array(value) if name.endswith("lengths") else value
            for name, value in self.options.items()
        }
        if self.mask is not None:
            options["mask"] = normal(self.mask, seed=5) > -0.5
            if len(self.mask) > 1 and self.mask[-2] > 2:
                options["mask"][..., 2, :] = False
        if self.bias is not None:
            options["bias"] = normal(self.bias, dtype, 6)
        return *heads, options


def case(*positional, mask=None, bias=None, **more):
    own = {name: more.pop(name) for name in Case.__dataclass_fields__ if name in more}
    return Case(*positional, mask=mask, bias=bias, **own, options=more)


LONG, WIDE = (200, 333), {"heads": (8, 2)}
CASES = {
    "plain": case(),
    "transposed": case(layout="BSHD", lengths=LONG, widths=(64, 64)),
    "packed": case(layout="packed", lengths=(128, 128), causal=True, batch=3),
    "scale": case(scale=0.3, lengths=(64, 192)),
    "one head": case(batch=1, heads=(1, 1), lengths=(300, 257)),
    "many short samples": case(batch=3000, lengths=(5, 11), widths=(64, 64), heads=(4, 2)),
    "grouped": case(**WIDE, lengths=LONG, batch=3),
    "grouped, transposed": case(**WIDE, layout="BSHD", causal=True, lengths=(270, 270)),
    "one key head": case(heads=(3, 1), widths=(128, 128)),
    "narrow values": case(widths=(192, 128)),
    "wide values": case(widths=(8, 72)),
    "odd heads": case(widths=(20, 3), lengths=(9, 14)),
    "largest heads": case(widths=(256, 256), batch=1),
    "top left": case(lengths=LONG, causal="top_left"),
    "top left, few keys": case(lengths=(333, 192), causal="top_left"),
    "bottom right": case(lengths=LONG, causal="bottom_right"),
    "bottom right, few keys": case(lengths=LONG[::-1], causal="bottom_right"),
    "window": case(lengths=(400, 400), window=(130, 7)),
    "window, before": case(lengths=LONG[::-1], window=(5, None)),
    "window, after": case(lengths=LONG, window=(None, 40)),
    "window of one": case(window=(0, 0)),
    "causal window": case(lengths=(400, 400), window=(50, 9), causal=True),
    "bottom right window": case(lengths=LONG, window=(70, None), causal="bottom_right"),
    "decoding": case(**WIDE, lengths=(1, 700), widths=(128, 128), causal="bottom_right"),
    "decoding, transposed": case(lengths=(1, 700), layout="BSHD", kv_lengths=[700, 3]),
    "decoding in a window": case(
        lengths=(1, 700), window=(99, 0), causal="bottom_right", kv_lengths=[650, 20]
    ),
    "decoding, masked": case(lengths=(1, 333), mask=(2, 1, 1, 333), bias=(4, 1, 333)),
    "decoding nothing": case(**WIDE, batch=3, lengths=(1, 4096), kv_lengths=[0, 4000, 1]),
    "decoding no query": case(**WIDE, batch=3, lengths=(1, 100), q_lengths=[1, 0, 1]),
    "decoding no query, biased": case(lengths=(1, 100), q_lengths=[0, 1], bias=(4, 1, 100)),
    "lengths": case(lengths=LONG, q_lengths=[200, 31], kv_lengths=[129, 333]),
    "query lengths": case(layout="BSHD", q_lengths=[1, 76]),
    "zero lengths": case(batch=4, q_lengths=[0, 9, 0, 77], kv_lengths=[5, 0, 0, 77]),
    "zero lengths, grouped": case(**WIDE, batch=3, q_lengths=[0, 9, 70], kv_lengths=[5, 0, 70]),
    "lengths, bottom right": case(
        lengths=LONG, q_lengths=[150, 200], kv_lengths=[333, 60], causal="bottom_right"
    ),
    "lengths, window": case(
        lengths=LONG, kv_lengths=[290, 60], causal="bottom_right", window=(33, 0)
    ),
    "lengths, top left window": case(lengths=LONG, kv_lengths=[290, 60], window=(33, 2)),
    "mask": case(lengths=(130, 200), mask=(2, 4, 130, 200)),
    "shared mask": case(mask=(77, 77)),
    "key mask": case(lengths=(130, 200), mask=(2, 1, 1, 200)),
    "query mask": case(mask=(2, 1, 77, 1)),
    "bias": case(lengths=(130, 200), bias=(2, 4, 130, 200)),
    "bias by head": case(bias=(4, 77, 77)),
    "bias by sample": case(lengths=(128, 256), bias=(2, 1, 128, 256)),
    "shared bias": case(lengths=(300, 300), bias=(300, 300), causal=True),
    "key bias": case(lengths=(130, 200), bias=(2, 1, 1, 200)),
    "query bias": case(bias=(77, 1)),
    "bias with lengths": case(
        batch=3, lengths=LONG, bias=(4, *LONG), q_lengths=[60, 200, 0], kv_lengths=[333, 70, 9]
    ),
    "bias and mask": case(**WIDE, lengths=(130, 200), mask=(2, 1, 1, 200), bias=(8, 130, 200)),
    "everything": case(
        **WIDE,
        layout="BSHD",
        lengths=LONG,
        mask=(2, 1, *LONG),
        bias=(8, *LONG),
        scale=0.2,
        causal="bottom_right",
        window=(90, None),
        q_lengths=[200, 140],
        kv_lengths=[301, 333],
    ),
}


def weights(q, k, scale=None, causal=False, window=None, mask=None, bias=None, **lengths):
    (batch, heads, queries, width), keys = q.shape, k.shape[2]
    q, k = wide(q), np.repeat(wide(k), heads // k.shape[1], 1)
    scores = q @ k.swapaxes(2, 3) * (width**-0.5 if scale is None else scale)
    scores = scores + (0 if bias is None else wide(bias))
    seen = np.broadcast_to(True if mask is None else host(mask), scores.shape).copy()
    before, after = (np.inf if n is None else n for n in window or (None, None))
    for sample in range(batch):
        lq = host(lengths["q_lengths"])[sample] if "q_lengths" in lengths else queries
        lk = host(lengths["kv_lengths"])[sample] if "kv_lengths" in lengths else keys
        i, j = np.ogrid[:queries, :keys]
        ahead = j - i - (lk - lq) * (causal == "bottom_right")
        seen[sample] &= (i < lq) & (j < lk) & (-before <= ahead) & (ahead <= after)
        seen[sample] &= ahead <= 0 if causal else True
    peak = np.max(scores, -1, keepdims=True, where=seen, initial=-1e300)
    p = np.exp(scores - peak, where=seen, out=np.zeros(scores.shape))
    return p / np.maximum(p.sum(-1, keepdims=True), 1e-300)


def by_definition(q, k, v, dy, factors=1.0, **options):
    """y, dq, dk, dv and any dbias, in float64. `factors` are dropout's."""
    p, group = weights(q, k, **options), q.shape[1] // k.shape[1]
    scale = q.shape[3] ** -0.5 if options.get("scale") is None else options["scale"]
    q, dy, k, v = wide(q), wide(dy), *(np.repeat(wide(each), group, 1) for each in (k, v))
    dp = dy @ v.swapaxes(2, 3) * factors
    ds = p * (dp - (p * dp).sum(-1, keepdims=True))
    dk, dv = scale * ds.swapaxes(2, 3) @ q, (p * factors).swapaxes(2, 3) @ dy
    dk, dv = (d.reshape(len(d), -1, group, *d.shape[2:]).sum(2) for d in (dk, dv))
    results = [(p * factors) @ v, scale * ds @ k, dk, dv]
    if (bias := options.get("bias")) is not None:
        sizes = (1,) * (4 - bias.ndim) + bias.shape
        results.append(ds.sum(tuple(a for a in range(4) if sizes[a] == 1)).reshape(bias.shape))
    return results


SHARE = {"float16": 3e-3, "bfloat16": 2e-2, "float32": 1e-5, "float64": 1e-13}


def assert_all_near(results, expected, dtype, times=1):
    """Bounds each error by a share of the largest element, or of 1, which is the data's size."""
    wrong = []
    for name, result, right in zip(("y", "dq", "dk", "dv", "dbias"), results, expected):
        assert (result.shape, result.dtype) == (right.shape, dtype)
        error = abs(wide(result) - right) / max(abs(right).max(), 1)
        if len(beyond := np.argwhere(~(error <= times * SHARE[np.dtype(dtype).name]))):
            wrong.append(
                f"{name}: {len(beyond)} of {error.size} are wrong, from {beyond[0]} to "
                f"{beyond[-1]}, by up to {error.max():.1e}"
            )
    assert not wrong, "; ".join(wrong)
