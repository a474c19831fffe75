"""The short run of the differential test, and proof that its judge sees faults."""

from importlib import import_module

import numpy as np
import pytest

from differential import judge
from differential.cases import FAMILIES, Case
from differential.search import search
from pycudnn import Cudnn


@pytest.mark.gpu
@pytest.mark.parametrize("family", FAMILIES)
def test_drawn_calls_match_the_reference(family):
    search(family, 0, 4 if "large" in family else 25)


@pytest.mark.parametrize("family", [name for name in FAMILIES if "large" not in name])
def test_drawn_calls_are_valid_and_the_cpu_rounds_them_within_the_bounds(family):
    search(family, 1, 15, "cpu")


def test_a_seed_draws_the_same_cases_whatever_is_imported(tmp_path, monkeypatch):
    def drawn():
        found = []
        search("recurrent", 0, 100, checking=lambda case, device: found.append(repr(case)))
        return found

    before = drawn()
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "numbered.py").write_text(f"NUMBERS = {list(range(100, 1000))}")
    import_module("numbered")
    assert drawn() == before


@pytest.mark.parametrize(
    ("values", "spoil", "words"),
    [
        ("normal", lambda y: y * np.float32(1.0001), "breaks the contract"),
        ("normal", lambda y: np.where(y == y.max(), y * 1.01, y), "1 of 576 elements are wrong"),
        ("special", np.nan_to_num, "have lost a value"),
        ("special", lambda y: y * np.nan, "are wrong"),
    ],
)
def test_a_fault_is_seen(monkeypatch, values, spoil, words):
    arrays = {"x": f"data((4, 4, 8, 8), 'float32', {values!r})", "w": "data((4, 4, 3, 3), 'f4')"}
    case = Case("dnn.conv(x, w)", arrays, "products")
    assert judge.check(case, "cpu") == 1

    class Spoiled(Cudnn):
        def conv(self, x, w):
            return spoil(super().conv(x, w).to_host())

    monkeypatch.setattr(judge, "Cudnn", Spoiled)
    with pytest.raises(AssertionError, match=words):
        judge.check(case, "cpu")


def test_a_failure_shrinks_and_prints_its_call(monkeypatch):
    class Spoiled(Cudnn):
        def conv_backward_bias(self, dy, alpha=1, **more):
            return super().conv_backward_bias(dy, alpha=alpha * (1 + (dy.shape[1] > 6)), **more)

    monkeypatch.setattr(judge, "Cudnn", Spoiled)
    with pytest.raises(AssertionError) as caught:
        search("bias_gradient", 0, 100, "cpu")
    note = caught.value.__notes__[0]
    assert "dy = data((1, 7), 'float32', 'normal', 0, 1)\ndnn.conv_backward_bias(dy)\n" in note
