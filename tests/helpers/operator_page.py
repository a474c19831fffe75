"""Reads the tables of docs/operators.md, which the tests hold to be true."""

import re
from itertools import takewhile

from support import ROOT

TEXT = (ROOT / "docs/operators.md").read_text()

FUNCTIONS = {}
"""What the page defines for its rows to call."""
exec(re.search(r"these functions:\s+```python\n(.*?)\nwith Cudnn", TEXT, re.S)[1], FUNCTIONS)


def tables(*columns):
    """The rows of every table whose first columns are these, each as a dict."""
    lines, rows = TEXT.splitlines(), []

    def cells(line):
        return [cell.strip().replace("`", "") for cell in line.split("|")[1:-1]]

    for number, line in enumerate(lines):
        if tuple(cells(line)[: len(columns)]) == columns:
            body = takewhile(lambda row: row.startswith("|"), lines[number + 2 :])
            rows += [dict(zip(cells(line), cells(row), strict=True)) for row in body]
    assert rows, f"docs/operators.md has no table of {columns}"
    return rows


def listed(cell):
    return re.split(", ", cell) if cell else []
