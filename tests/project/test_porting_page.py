"""Each row of the porting page's tables for SciPy and NumPy gives what it claims to."""

import re

import numpy
import pytest
from scipy import ndimage, signal
from support import ROOT, assert_close, complex_normal, normal

PAGE = (ROOT / "docs/porting.md").read_text().split("## From SciPy and NumPy")[1].split("\n## ")[0]
CALLS = dict(re.findall(r"^\| `(\w+\.\w+\(.*?)` \| `(dnn\..*?)` \|$", PAGE, re.M))
BOUNDARIES = re.findall(r'^\| "(\w+)" \| .*? \| "([\w-]+)".*? \| "?(\w*)"? ?\|$', PAGE, re.M)
EARLY = re.search(r"^    early = (.*)$", PAGE, re.M)[1]


def test_no_row_is_left_out():
    assert len(CALLS) == PAGE.count("| `dnn.") > 0
    assert len(BOUNDARIES) == 5


@pytest.mark.parametrize("theirs", CALLS)
@pytest.mark.parametrize(("make", "taps"), [(normal, 3), (complex_normal, 4)])
def test_a_call(dnn, theirs, make, taps):
    rank = 3 if "volume" in theirs else 1 if "numpy" in theirs or "1d" in theirs else 2
    dtype = "f8" if make is normal else "c16"
    x, w = make((9, 8, 7)[:rank], dtype), make((taps, 5, 2)[:rank], dtype, 1)
    names = {"numpy": numpy, "ndimage": ndimage, "signal": signal, "dnn": dnn, "w": w}
    names |= {"x": x, "volume": x, "image": make((9, 8), dtype), "early": eval(EARLY, {"w": w})}
    assert_close(eval(CALLS[theirs], names), eval(theirs, names), dtype)


@pytest.mark.parametrize(("ours", "in_ndimage", "in_signal"), BOUNDARIES)
def test_a_boundary(dnn, ours, in_ndimage, in_signal):
    x, w = normal((9, 8), "f8"), normal((3, 5), "f8")
    y = dnn.conv(x, w, padding="same", boundary=ours)
    assert_close(y, ndimage.correlate(x, w, mode=in_ndimage), "f8")
    if in_signal:
        assert_close(y, signal.correlate2d(x, w, "same", in_signal), "f8")
