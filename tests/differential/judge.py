"""Runs a case on a device, and holds its results against the reference in float64.

An element may be off by its own rounding, by a share of the results' typical size where it is a
sum, and by what moving the inputs in their last bits does to it. The last term excuses a badly
conditioned call, and a jump such as that of `floor`, without a rule for each operation.
"""

import warnings
from dataclasses import replace
from functools import partial
from itertools import cycle
from types import SimpleNamespace
from unittest.mock import patch

import ml_dtypes
import numpy as np
from eight_bits import FLOAT8S
from support import FLOATS, REFERENCE, host, viewed

from differential.arrays import (
    INEXACT,
    data,
    data_like,
    each_array,
    flat,
    perturbed,
    shape_of_conv,
    shape_of_matmul,
    spelling,
    widest,
)
from pycudnn import ActivationDescriptor, Cudnn, NotSupportedError, RnnDescriptor
from pycudnn.runner import compiling

CONTRACT = {"float64": 1e-13, "float32": 5e-5, "tf32": 2e-3, "float16": 2e-3, "bfloat16": 1e-2}
CONTRACT["float8"] = 2e-3
"""The guide's bounds on the relative error of a convolution or matmul of normal data."""

NAMES = {"np": np, "cpu": REFERENCE, "RnnDescriptor": RnnDescriptor}
NAMES |= {"widest": widest, "spelling": spelling, "ActivationDescriptor": ActivationDescriptor}
NAMES |= {
    function.__name__: function for function in (data, data_like, shape_of_conv, shape_of_matmul)
}
LARGE = 2**20


def check(case, device=0):
    """Returns how many plans ran. One that the settings rule out is none."""
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.filterwarnings("ignore", ".*many times slower")
        expected = Expected(case)
        settings = case.settings if device != "cpu" else {}
        first_shapes = 0 if case.mode == "uncompiled" else compiling.FIRST_SHAPES
        with (
            patch.object(compiling, "FIRST_SHAPES", first_shapes),
            Cudnn(device, autotune=case.mode == "tuned", **settings) as dnn,
        ):
            try:
                expected.hold(dnn)
            except NotSupportedError:
                if settings["engine"] == "auto" and settings.get("workspace_limit", 2**30) == 2**30:
                    raise
                return 0
            candidates = dnn.candidates() if case.mode == "tuned" else []
            for candidate in candidates:
                dnn.pin(candidate)
                expected.hold(dnn, inputs_too=False)
                assert dnn.last_plan.chosen_by == "pin", candidate
    return 1 + len(candidates)


class Expected:
    """What the reference makes of a case: its results, and then its arrays after the call."""

    def __init__(self, case):
        self.case, self.arrays = case, {}
        for name, expression in case.arrays.items():
            self.arrays[name] = eval(expression, NAMES | self.arrays)
        self.normal = not any(
            word in expression
            for expression in case.arrays.values()
            for word in ("offset", "constant", "integers", "special")
        )
        floats = [array for array in flat(self.arrays) if array.dtype in INEXACT]
        self.large = any(array.size >= LARGE for array in floats)
        self.precision = ml_dtypes.finfo(floats[0].dtype).dtype.name if floats else None
        if self.precision == "float32" and case.settings.get("tf32") is True:
            self.precision = "tf32"
        if case.meaning and case.sums == "products":  # Its factors have 8 bits.
            self.precision = "float8" if flat(self.arrays)[0].dtype in FLOAT8S else "float32"
        first = each_array(
            host, self._evaluate(REFERENCE, each_array(np.copy, self.arrays), case.call)[0]
        )
        self.dtypes = [array.dtype for array in flat((first, self.arrays))]
        if case.out:
            self.arrays["out"] = each_array(self._old_values, first)
        self.exact = self._reference(0)
        if any(dtype not in INEXACT for dtype in self.dtypes[: len(flat(first))]):
            # A number is compared with an array in that array's own dtype.
            native = self._flat(*self._evaluate(REFERENCE, each_array(np.copy, self.arrays)))
            both = zip(self.dtypes, self.exact, native)
            self.exact = [a if dtype in INEXACT else b for dtype, a, b in both]
        self.results = len(flat(first))
        self.bounds = self._bounds()

    def _old_values(self, like):
        if self.case.scaling[1]:
            return data_like(like, "normal", 1)
        return np.full_like(like, np.nan if like.dtype in INEXACT else 1)

    def _evaluate(self, dnn, arrays, line=None):
        return eval(line or self.case.line, NAMES | arrays | {"dnn": dnn}), arrays

    def _flat(self, results, arrays):
        inputs = {name: value for name, value in arrays.items() if name != "out"}
        return [np.asarray(host(array)) for array in flat((results, inputs))]

    def _reference(self, size, seed=1):
        arrays = each_array(partial(perturbed, size=size, seed=seed), self.arrays)
        line = replace(self.case, call=self.case.meaning or self.case.call).line
        line = line.replace("'complex64'", "'complex128'")
        for dtype in FLOATS:
            line = line.replace(repr(dtype.name), "'float64'")
        return self._flat(*self._evaluate(REFERENCE, arrays, line))

    def _working_error(self, dtype):
        """The rounding of what is held between the steps of a call."""
        case = self.case
        added_to = any(word in case.line for word in ("bias", "residual", "activation", "beta"))
        added_to |= "backward_data" in case.call and "boundary" in case.call
        rounds = case.sums == "steps" or (case.sums == "products" and added_to)
        # cuDNN's gradient of LRN takes more from the rounded y than the reference does.
        like_half = self.precision in ("tf32", "float8")
        if self.precision and (rounds or like_half or self._is_classic("lrn_back")):
            dtype = "float16" if like_half else self.precision
            return max(float(ml_dtypes.finfo(dtype).eps) / 2, 2.0**-50), dtype
        single = dtype not in (np.float64, np.complex128) or self.precision != "float64"
        return (2.0**-24, "float32") if single else (2.0**-52, "float64")

    def _is_classic(self, method):
        return method in self.case.call and self.case.settings.get("engine") == "classic"

    def _hidden_terms(self, place):
        """The size of terms that cancel inside a call, where no move of its inputs shows them."""
        call, arrays = self.case.call, self.arrays
        scale = _peak(arrays.get("scale", 1))
        if "norm_backward" in call and place == 0:
            return _peak(arrays["dy"]) * _peak(arrays["saved"].inverse_deviation) * max(scale, 1)
        if "norm_backward" in call and place == 1:  # A constant dy times an x of mean 0.
            return _peak(arrays["dy"]) * (arrays["dy"].size / max(self.exact[1].size, 1)) ** 0.5
        if "_norm" in call and self.results == 3 and place == 0:  # The mean is rounded.
            return _peak(self.exact[1] * self.exact[2]) * max(scale, 1)
        if "ctc" in call:  # Log probabilities, which only our kernel sums in float64 for any x.
            summed_alike = self.precision == "float64" or self._is_classic("ctc")
            return 4 + len(arrays["x"]) * (place == 0) + 4 * _peak(self.exact[0]) * summed_alike
        if "attention_backward" in call and place != 2:  # dy @ v.T, less dy times the rounded y.
            (batch, heads, _, width), (_, _, keys, values) = arrays["q"].shape, arrays["v"].shape
            factor = max(width**-0.5, 0.1) if place < 2 else (batch * heads * keys) ** 0.5 / 4
            return factor * values**0.5 * _peak(self.exact[2])
        if "grid_sample_backward" in call and place == 1:  # The slopes of the weights sum to 0.
            _, channels, *sizes = arrays["x"].shape
            return _peak(arrays["x"]) * _peak(arrays["dy"]) * channels * 2 * max(sizes)
        if "activation_backward" in call:  # A slope such as 1 - y * y.
            return np.nan_to_num(abs(arrays["dy"].astype(np.float64)), posinf=0)
        if "rnn_backward" in call and place < 2:  # cuDNN takes such slopes from its rounded gates.
            return _peak(arrays["dy"]) * _peak(arrays["x" if place else "w"])
        if "softmax_backward" in call:  # A sum is taken from each dy, and may be as large.
            terms = widest(arrays["dy"]) * (1 if "log=True" in call else widest(arrays["y"]))
            return 8 * np.nan_to_num(abs(terms), posinf=0)
        return 1 if self._is_classic("activation") else 0  # cuDNN's ELU is exp(x) - 1.

    def _bounds(self):
        unit, working = self._working_error(self.dtypes[0])
        coarse = np.dtype(working).itemsize == 2
        size = unit if coarse else 8 * unit
        trials = [(size, 1), (-size, 1), (size, 2), (-size, 2)]
        if self.large:
            trials = trials[: int(self.case.sums != "products" or self.exact[0].size < 1000)]
        moved = [self._reference(*trial) for trial in trials]
        share = {"": 16, "terms": 64, "products": 5e-5 * 2**24 * 4, "steps": 500}[self.case.sums]
        share = (8 if coarse else share * (1 if self.normal or not self.case.sums else 16)) * unit
        bounds = []
        for place, (exact, dtype) in enumerate(zip(self.exact, self.dtypes)):
            if dtype not in INEXACT:
                bounds.append(None)
                continue
            limits, finite = ml_dtypes.finfo(dtype), exact[np.isfinite(exact)]
            peak = _peak(exact)
            typical = peak * np.sqrt(np.mean(abs(finite / peak) ** 2)) if peak else 0
            bound = (float(limits.eps) + share) * abs(exact) + share * typical * bool(
                self.case.sums
            )
            bound += max(float(limits.smallest_subnormal), 1e-37 if unit > 1e-9 else 1e-307)
            bound += 8 * unit * self._hidden_terms(place) if place < self.results else 0
            changes = [np.nan_to_num(abs(each[place] - exact), posinf=0) for each in moved]
            bounds.append(bound + 8 * np.max(changes, 0) if changes else bound)
        return bounds

    def hold(self, dnn, inputs_too=True):
        views, guarded = cycle(self.case.views), []

        def place(array):
            *side, view = next(views).split()
            if side:
                return viewed(array, view)
            allocation = []
            keeping = SimpleNamespace(
                to_device=lambda a: allocation.append(dnn.to_device(a)) or allocation[0]
            )
            placed = viewed(array, view, keeping)
            if view in ("sliced", "offset") and array.dtype in INEXACT and inputs_too:
                guarded.append((allocation[0], viewed(np.zeros(array.shape, "f2"), view).base))
            return placed

        arrays = each_array(place, self.arrays)
        if self.case.mode == "capture":
            with dnn.capture() as graph:
                results, _ = self._evaluate(dnn, arrays)
            graph.launch()
        else:
            results, _ = self._evaluate(dnn, arrays)
        plan, found = dnn.last_plan, self._flat(results, arrays if inputs_too else {})
        assert len(flat(results)) == self.results, f"it gave {results}"
        for number, array in enumerate(found):
            what = f"result {number}" if number < self.results else f"array {number - self.results}"
            if fault := self._fault(number, array):
                raise AssertionError(f"{what}: {fault}\n{plan}")
        for allocation, gaps in guarded:
            assert np.isnan(allocation.to_host()[np.isnan(gaps)]).all(), "it wrote beside a view"

    def _fault(self, place, found):
        exact, bound, dtype = self.exact[place], self.bounds[place], self.dtypes[place]
        if (found.dtype, found.shape) != (dtype, exact.shape):
            return f"it is {found.dtype} {found.shape}, and not {dtype} {exact.shape}"
        if bound is None:
            both_nan = (found != found) & (exact != exact)
            return _first((found != exact) & ~both_nan, found, exact, "are wrong")
        found, top = widest(found), float(ml_dtypes.finfo(dtype).max)
        finite, same = np.isfinite(exact), (found == exact) | (np.isnan(found) & np.isnan(exact))
        if not self.case.sums and "backward" not in self.case.call:
            kept = same | (np.isnan(found) & (self.case.scaling != (1, 0)))
        else:  # The order of a sum decides between infinity and NaN.
            kept = ~np.isfinite(found)
        if fault := _first(~finite & ~kept, found, exact, "have lost a value that is not finite"):
            return fault
        # Near the end of float32's range, a factor may overflow where the product would not.
        near_top = abs(exact) + bound > (top if dtype == np.float16 else top / 1e6)
        close = (abs(found - exact) <= bound) | (near_top & (found == np.sign(exact) * np.inf))
        close |= np.isnan(found) & (bound > top)  # A factor overflows, and another is 0.
        close |= ~np.isfinite(found) & self._may_spread(place)
        if fault := _first(finite & ~close, found, exact, "are wrong", bound):
            return fault
        if self.case.sums == "products" and self.normal and place == 0 and exact.size >= 64:
            error = np.linalg.norm(found - exact) / np.linalg.norm(exact)
            contract = max(CONTRACT[self.precision], CONTRACT.get(dtype.name, 0))
            if error > contract and "activation" not in self.case.call:
                return f"its relative error is {error:.1e}, which breaks the contract"
        return None

    def _may_spread(self, place):
        """Where a value that is not finite may reach more results than it does in NumPy."""
        spoiled = {
            name: ~np.isfinite(widest(array))
            for name, array in self.arrays.items()
            if name in ("x", "w", "dy") and place < self.results
        }
        call = self.case.call
        convolves = call.startswith("dnn.conv") and "bias(" not in call
        if not (convolves or "rnn" in call) or not spoiled:
            return False
        if not convolves or "filter" in call or spoiled["w"].any():
            return any(each.any() for each in spoiled.values())
        given = spoiled["x" if "x" in spoiled else "dy"]
        return given.any(tuple(range(1, given.ndim)), keepdims=True)  # It stays in its sample.


def _peak(array):
    values = abs(widest(np.asarray(array)))
    return values[np.isfinite(values)].max(initial=0)


def _first(wrong, found, exact, fault, bound=None):
    if not np.any(wrong):
        return None
    at = tuple(np.argwhere(wrong)[0].tolist())
    within = "" if bound is None else f" ± {np.asarray(bound)[at]:.2g}"
    return (
        f"{np.sum(wrong)} of {found.size} elements {fault}; the first, at {at}, is {found[at]} "
        f"and not {exact[at]}{within}"
    )
