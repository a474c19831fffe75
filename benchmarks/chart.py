"""Draws docs/fusion.svg from the tables under "Fusion and tuning" in docs/performance.md."""

import re
from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).parent.parent / "docs"


def rows() -> list[tuple[str, float]]:
    """The label and the ratio of each row."""
    section = (DOCS / "performance.md").read_text().split("\n## Fusion and tuning")[1]
    found = []
    for table in re.findall(r"(?:^\|.*\n)+", section.split("\n## ")[0], re.M):
        (title, *_), _, *body = (line.strip("| ").split(" | ") for line in table.splitlines())
        for name, _, _, ratio in body:
            found.append((f"{title.split(',')[0]}: {name}", float(ratio)))
    return found


def main() -> None:
    labels, ratios = zip(*reversed(rows()))
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 9})
    figure, axes = plt.subplots(figsize=(9, 0.3 * len(labels) + 1), layout="constrained")
    axes.barh(labels, ratios, 0.6, color="#9ecae1")
    for label, ratio in zip(labels, ratios):
        axes.text(1.04, label, f"{ratio:.2f}", va="center")
    axes.set(xlabel="pycudnn's time / PyTorch's (lower is faster)", xlim=(0, 1.1))
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS / "fusion.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
