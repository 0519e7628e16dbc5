"""Draw docs/speed.svg from a table of docs/benchmarks.md."""

from __future__ import annotations

from pathlib import Path

from matplotlib import pyplot

DOCS = Path(__file__).parent.parent / "docs"


def ratios() -> dict[str, float]:
    section = (DOCS / "benchmarks.md").read_text("utf-8").split("## Unchanged training loops\n")[1]
    table = next(block for block in section.split("\n\n") if block.startswith("|"))
    head, _, *rows = ([cell.strip() for cell in line.split("|")] for line in table.splitlines())
    return {row[1]: float(row[head.index("times faster")]) for row in rows}


def main() -> None:
    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 10})
    figure, axes = pyplot.subplots(figsize=(7, 3.4), layout="constrained")
    names, values = zip(*sorted(ratios().items(), key=lambda item: item[1]), strict=True)
    axes.bar_label(axes.barh(names, values), fmt=" %.1f")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xlabel("times faster than PyTorch, on two cores of an AMD Zen 3")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS / "speed.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
