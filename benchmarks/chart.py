"""Draw docs/speed.svg from a table of docs/benchmarks.md."""

from __future__ import annotations

from pathlib import Path

from matplotlib import pyplot

DOCS = Path(__file__).parent.parent / "docs"
CPUS = {"Zen 3": "AVX2", "Xeon": "AVX-512", "Zen 5": "AVX-512"}


def ratios(cpu: str) -> dict[str, float]:
    """Of the compiled steps, at each case's own shape."""
    section = (DOCS / "benchmarks.md").read_text("utf-8").split("## Compiled\n")[1]
    table = next(block for block in section.split("\n\n") if block.startswith("|"))
    head, _, *rows = ([cell.strip() for cell in line.split("|")] for line in table.splitlines())
    return {row[1]: float(row[head.index(cpu)]) for row in rows if "=" not in row[1]}


def main() -> None:
    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 10})
    figure, axes = pyplot.subplots(figsize=(7.5, 4.8), layout="constrained")
    for number, (cpu, instructions) in enumerate(CPUS.items()):
        found = ratios(cpu)
        places = [row + 0.28 * (number - 1) for row in range(len(found))]
        bars = axes.barh(places, list(found.values()), 0.26, label=f"{cpu}, {instructions}")
        axes.bar_label(bars, fmt=" %.1f", fontsize=8)
        axes.set_yticks(range(len(found)), list(found))
    axes.axvline(1, color="black", linewidth=0.8)
    axes.invert_yaxis()
    axes.set_xlabel("times faster than the fastest of PyTorch, torch.compile and JAX")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="center right")
    figure.savefig(DOCS / "speed.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
