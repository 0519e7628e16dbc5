"""Time repeated queries of KeyedVectors beside gensim's, whose norms are cached by then.

Each runs in a process of its own, and they take short turns.
"""

from __future__ import annotations

import argparse
import functools
import importlib
import itertools
import os
from collections.abc import Callable
from typing import Any

import numpy as np
from cases import Case
from turns import Race, Step

LIBRARIES = {"tinydnn": "tinydnn.word2vec", "gensim": "gensim.models"}
QUERIES: dict[str, Callable[[Any, str], Any]] = {
    "most_similar": lambda wv, word: [cosine for _, cosine in wv.most_similar(word)],
    "most_similar_cosmul": lambda wv, word: [
        score for _, score in wv.most_similar_cosmul([word, "w100"], ["w101"])
    ],
    "distances": lambda wv, word: wv.distances(word)[-100:],
}


def build(library: str, query: str, words: int, size: int, case: Case, threads: int) -> Step:
    wv = importlib.import_module(library).KeyedVectors(size)
    rows = np.random.default_rng(0).standard_normal((words, size), np.float32)
    wv.add_vectors([f"w{number}" for number in range(words)], rows)
    asked = itertools.cycle(wv.index_to_key[:100])
    return Step(lambda: np.array(QUERIES[query](wv, next(asked))))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("queries", nargs="*", default=list(QUERIES), help=", ".join(QUERIES))
    parser.add_argument("--words", type=int, default=400_000)
    parser.add_argument("--size", type=int, default=300)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--turns", type=int, default=15)
    args = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = str(args.threads)
    print(f"{args.words:,} words of size {args.size}, {args.threads} threads\n")
    print("| query | tinydnn, ms | gensim, ms | times as fast |\n|---|--:|--:|--:|")
    for query in args.queries:
        builders = {
            name: functools.partial(build, library, query, args.words, args.size)
            for name, library in LIBRARIES.items()
        }
        ours, theirs = Race(args.threads, args.turns).run(Case(query, {}), builders).values()
        times = f"{ours.seconds * 1e3:.3g} | {theirs.seconds * 1e3:.3g}"
        print(f"| `{query}` | {times} | {ours.lead_over(theirs):.2f} |", flush=True)


if __name__ == "__main__":
    main()
