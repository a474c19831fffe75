"""Advice for a refused convolution, from the habits of SciPy, PyTorch and TensorFlow."""

from pycudnn.problems.hints import Slips, channels_last
from pycudnn.problems.options import BOUNDARY_NAMES
from pycudnn.problems.tensor import Shape

_OWN = {name: name for name in ("zeros", "edge", "symmetric", "wrap")}
_AS_BOUNDARY = {
    word: f"What the padding holds is boundary={name!r}, and its size is padding='same' or a number"
    for word, name in (BOUNDARY_NAMES | _OWN | {"constant": "zeros"}).items()
}
_AS_BOUNDARY["reflect"] = (
    "What the padding holds is boundary='reflect', and its size is padding='same' or a number. "
    "The 'reflect' of scipy.ndimage is boundary='symmetric'"
)
_AS_PADDING = {
    name: f"The size of the result is set by padding={name!r}" for name in ("valid", "same", "full")
}

MODE_SLIPS: Slips = {
    **_AS_PADDING,
    **_AS_BOUNDARY,
    **dict.fromkeys(("correlate", "correlation"), "cross_correlation"),
    **dict.fromkeys(("convolve", "conv"), "convolution"),
}
PADDING_SLIPS: Slips = _AS_BOUNDARY
BOUNDARY_SLIPS: Slips = {**_AS_PADDING, **BOUNDARY_NAMES, "constant": "zeros"}

MAX_USUAL_TAPS = 7
"""An axis of w that is longer than this more likely holds channels."""


def for_ranks(x: Shape, w: Shape) -> str:
    if (len(x), len(w)) == (2, 1):
        return "To filter along each row pass w[None], and along each column w[:, None]"
    if (len(x), len(w)) == (3, 2) and x[2] <= 4 < x[0]:
        return (
            "If x is a picture (H, W, C), pass x.transpose(2, 0, 1)[:, None] and w[None, None], "
            "which filters each colour"
        )
    if 0 < len(w) < min(len(x), 4):
        part = ("row", "plane", "volume")[len(w) - 1]
        return f"To filter each {part}, pass x.reshape{(-1, 1, *x[-len(w) :])} and w[None, None]"
    if 0 < len(x) == len(w) - 2 < 4 and w[1] == 1:
        return "If x has one channel and no axis for it, pass x[None]"
    if (len(x), len(w)) == (1, 2):
        return "If w is a stack of filters, pass x[None] and w[:, None]"
    return ""


def for_channels(x: Shape, w: Shape, groups: int, transposed: bool) -> list[str]:
    """The readings of x and w under which their channels agree. Neither is a plain image."""
    batched = len(x) == len(w)
    channels, expected = x[batched], w[0] if transposed else w[1] * groups
    channels_are_last = [channels_last(len(x), batched)]
    taps_lead = len(w) > 3 and len(set(w[:-2])) == 1 and w[0] <= MAX_USUAL_TAPS
    if taps_lead and not transposed and (w[-2] != w[-1] or w[-1] > MAX_USUAL_TAPS):
        axes = (len(w) - 1, len(w) - 2, *range(len(w) - 2))
        advice = [f"If w is (*spatial, C, K), as in TensorFlow, pass w.transpose{axes}"]
        if w[-2] * groups in (channels, x[-1]):
            return advice + channels_are_last * (w[-2] * groups != channels)

    advice = channels_are_last * (x[-1] == expected)
    if groups > 1:
        return advice
    if len(w) == 3 and all(taps <= size for taps, size in zip(w[::-1], x[::-1][: 2 + batched])):
        advice.append(
            "If x is a volume, add the two leading axes: x[None, None] and w[None, None]"
            if batched
            else "If x is an image and w a stack of filters, pass x[None] and w[:, None]"
        )
    needed = channels // w[1] if w[1] and not channels % w[1] else 0
    if needed and not transposed and not w[0] % needed:
        advice.append(f"If each filter is to see {w[1]} of the channels, pass groups={needed}")
    elif w[transposed] == channels:
        order = "(K, C, *spatial)" if transposed else "(C, K, *spatial)"
        advice.append(f"If w is {order}, pass w.transpose{(1, 0, *range(2, len(w)))}")
    return advice
