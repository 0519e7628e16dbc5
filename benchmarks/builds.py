"""Time two builds of tinydnn against each other, such as GCC's and Clang's.

Each is a folder that holds an installed tinydnn for this version of Python: a virtual environment,
or the result of `pip install --no-deps --target FOLDER .`. They take turns, and each figure is the
median of the turns' ratios. Above 1, the second build is the slower.
"""

from __future__ import annotations

import argparse
import statistics
import sys
from functools import partial
from importlib import import_module
from importlib.machinery import PathFinder
from pathlib import Path

import contenders
import numpy as np
import training_loops
from cases import MODELS, OPS, Case
from turns import Builder, Race, Step

WORD_VECTORS = {
    "word2vec_cbow": ("Word2Vec", {}),
    "word2vec_skipgram": ("Word2Vec", {"sg": 1}),
    "word2vec_softmax": ("Word2Vec", {"hs": 1, "negative": 0}),
    "fasttext": ("FastText", {"bucket": 50_000}),
}
LOOPS = [loop.__name__ for loop in training_loops.LOOPS]
CASES = [*LOOPS, *OPS, *MODELS, *WORD_VECTORS]


def word_vectors(case: Case, threads: int) -> Step:
    """One epoch over 200,000 words that follow Zipf's law."""
    kind, options = WORD_VECTORS[case.name]
    model = getattr(import_module("tinydnn.word2vec"), kind)
    ranks = np.exp(np.random.default_rng(0).uniform(0, np.log(20_000), (2000, 100))).astype(int)
    sentences = [[f"word{rank}" for rank in row] for row in ranks]
    return Step(lambda: model(sentences, epochs=1, workers=threads, **options).wv.vectors.std())


def ways_to_run(name: str) -> dict[str, Builder]:
    if name in WORD_VECTORS:
        return {"eager": word_vectors}
    eager: dict[str, Builder] = {"eager": partial(contenders.eager, library="tinydnn")}
    if name in OPS:
        return eager
    return eager | {"compiled": contenders.compiled_loop if name in LOOPS else contenders.compiled}


def from_package(package: Path, build: Builder, case: Case, threads: int) -> Step:
    sys.path.insert(0, str(package.parent))
    sys.meta_path.insert(0, PathFinder)  # an editable install's finder would otherwise come first
    assert Path(import_module("tinydnn._core").__file__ or "").parent == package
    import_module("tinydnn").manual_seed(0)  # so that both drop the same elements
    return build(case, threads)


def package_in(folder: str) -> Path:
    for module in Path(folder).resolve().glob("**/tinydnn/_core.*.so"):
        if (module.parent / "__init__.py").exists():
            return module.parent
    raise argparse.ArgumentTypeError(f"{folder} holds no tinydnn, or only an editable one")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=package_in)
    parser.add_argument("second", type=package_in)
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(CASES)} (default: all)")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--turns", type=int, default=9)
    args = parser.parse_args()
    if unknown := set(args.cases) - set(CASES):
        parser.error(f"unknown cases: {', '.join(sorted(unknown))}")
    if min(args.threads, args.turns) < 1:
        parser.error("--threads and --turns must be at least 1")

    print("| case | mode | first, ms | second, ms | ratio |\n|---|---|--:|--:|--:|")
    race, ratios = Race(args.threads, args.turns), []
    for name in args.cases or CASES:
        for mode, build in ways_to_run(name).items():
            builders: dict[str, Builder] = {
                each: partial(from_package, getattr(args, each), build)
                for each in ("first", "second")
            }
            # Compilers round differently, and a few steps of training magnify that.
            first, second = race.run(Case(name, {}), builders, tolerance=1e-2).values()
            ratios.append(first.lead_over(second))
            times = f"{first.seconds * 1e3:.4g} | {second.seconds * 1e3:.4g}"
            print(f"| {name} | {mode} | {times} | {ratios[-1]:.2f} |", flush=True)
    print(f"\nGeometric mean {statistics.geometric_mean(ratios):.2f}, most {max(ratios):.2f}")


if __name__ == "__main__":
    main()
