"""The code in the docs runs, and their links lead somewhere."""

import re

import pytest
from support import ROOT

from pycudnn import Cudnn

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks():
    for page in PAGES:
        for number, code in enumerate(re.findall(r"```python\n(.*?)```", page.read_text(), re.S)):
            yield pytest.param(code, 0, marks=pytest.mark.gpu, id=f"{page.stem}-{number}-gpu")
            if not re.search(r"import (torch|cupy|jax|Cudnn, raw)", code):
                yield pytest.param(code, "cpu", id=f"{page.stem}-{number}-cpu")


@pytest.mark.parametrize(("code", "default_device"), list(blocks()))
def test_each_block_runs(code, default_device, monkeypatch):
    monkeypatch.setattr(Cudnn.__init__, "__defaults__", (default_device,))
    names = {}
    exec(code, names)
    assert names["dnn"].device == default_device
    assert names["dnn"].last_plan or "raw" in names


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]
