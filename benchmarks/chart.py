"""Draw docs/speed.svg from the tables of docs/benchmarks.md."""

from __future__ import annotations

from pathlib import Path

from matplotlib import pyplot

DOCS = Path(__file__).parent.parent / "docs"
SECTIONS = {"Compiled, with AVX2": "Zen 3, AVX2", "Compiled, with AVX-512": "Zen 5, AVX-512"}


def ratios(section: str) -> dict[str, float]:
    """At each case's own shape."""
    text = (DOCS / "benchmarks.md").read_text("utf-8").split(f"# {section}\n")[1].split("\n#")[0]
    head, _, *rows = (
        [c.strip() for c in line.split("|")] for line in text.splitlines() if "|" in line
    )
    return {row[1]: float(row[head.index("times faster")]) for row in rows if "=" not in row[1]}


def main() -> None:
    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 10})
    figure, axes = pyplot.subplots(figsize=(7.5, 4.2), layout="constrained")
    for number, (section, label) in enumerate(SECTIONS.items()):
        found = ratios(section)
        places = [row + 0.4 * number - 0.2 for row in range(len(found))]
        axes.bar_label(axes.barh(places, list(found.values()), 0.38, label=label), fmt=" %.1f")
        axes.set_yticks(range(len(found)), list(found))
    axes.axvline(1, color="black", linewidth=0.8)
    axes.invert_yaxis()
    axes.set_xlabel("times faster than the fastest of PyTorch, torch.compile and JAX")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="center right")
    figure.savefig(DOCS / "speed.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
