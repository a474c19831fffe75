"""Draws docs/ratios.svg from the table under "Speed" in README.md."""

import re
from pathlib import Path

import matplotlib.pyplot as plt

ROOT = Path(__file__).parent.parent


def rows() -> list[tuple[str, float]]:
    """The label and the ratio of each row."""
    section = (ROOT / "README.md").read_text().split("\n## Speed")[1].split("\n## ")[0]
    found = re.findall(r"^\| (.+) \| ([\d.]+) \|$", section, re.M)
    return [(label.replace("`", ""), float(ratio)) for label, ratio in found]


def main() -> None:
    labels, ratios = zip(*reversed(rows()))
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 9})
    figure, axes = plt.subplots(figsize=(9, 0.3 * len(labels) + 1), layout="constrained")
    colours = ["#9ecae1" if ratio <= 1 else "#fdae6b" for ratio in ratios]
    # The bars start at 1 on a log axis, so that twice as fast and twice as slow look equally long.
    bars = axes.barh(labels, [ratio - 1 for ratio in ratios], 0.6, left=1, color=colours)
    axes.bar_label(bars, [f"{ratio:.2f}" for ratio in ratios], padding=3)
    axes.axvline(1, color="grey", linewidth=0.8, zorder=0)
    axes.set(xscale="log", xlim=(min(ratios) / 2, 2 * max(ratios)))
    axes.set_xlabel("pycudnn's time / the peer's (lower is faster)")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(ROOT / "docs/ratios.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
