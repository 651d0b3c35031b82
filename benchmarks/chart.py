"""Draw the speed table of docs/benchmarks.md as docs/speed.svg."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

DOCS = Path(__file__).parents[1] / "docs"


def main() -> None:
    section = (DOCS / "benchmarks.md").read_text(encoding="utf-8").split("## Speed")[1]
    table = section.split("\n## ")[0].split("\n### ")[0]
    rows = [line.split("|")[1:-1] for line in table.splitlines() if line.startswith("|")][2:]
    names = [f"{row[0].strip()} · {row[1].strip()}" for row in rows]
    ratios = [float(row[4].strip(" *×")) for row in rows]

    matplotlib.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "speed"}
    figure = Figure(figsize=(9, 0.3 * len(rows) + 0.8), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh(names, [ratio - 1 for ratio in ratios], left=1, color="#3d6fb4")
    axes.bar_label(bars, [f" {ratio:g}×" for ratio in ratios])
    axes.set(xscale="log", xlim=(1, 3 * max(ratios)), xlabel="the peer's time over ours")
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS / "speed.svg", metadata={"Date": None})


if __name__ == "__main__":
    main()
