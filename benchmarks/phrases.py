"""Time counting and joining phrases beside gensim, and check that the results are equal.

Both libraries run on one thread. They take turns, so that both meet the same noise.
"""

from __future__ import annotations

import argparse
import collections
import gc
import importlib
import statistics
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from gcide_corpus import write_corpus

from tinydnn import word2vec

SETTINGS: dict[str, dict[str, Any]] = {
    "default": {},
    "connectors": {"connector_words": word2vec.ENGLISH_CONNECTOR_WORDS},
    "npmi": {"scoring": "npmi", "threshold": 0.5},
}


def read(sentences: Iterable[list[str]]) -> None:
    collections.deque(sentences, maxlen=0)


class Contender:
    def __init__(self, phrases: Any, file: Any, lists: Any, options: dict[str, Any]) -> None:
        self.model = model = phrases(lists, **options)
        self.frozen = frozen = model.freeze()
        self.tasks: dict[str, Callable[[], object]] = {
            "count, lists": lambda: phrases(lists, **options),
            "count, file": lambda: phrases(file, **options),
            "join, lists": lambda: read(model[lists]),
            "join, file": lambda: read(model[file]),
            "join, a sentence a call": lambda: read(model[words] for words in lists),
            "freeze": model.freeze,
            "frozen join, lists": lambda: read(frozen[lists]),
            "frozen join, file": lambda: read(frozen[file]),
            "frozen join, a sentence a call": lambda: read(frozen[words] for words in lists),
        }

    def seconds(self, task: str) -> float:
        start = time.perf_counter()
        result = self.tasks[task]()
        seconds = time.perf_counter() - start
        del result  # after the clock has stopped
        return seconds


def race(corpus: Path, options: dict[str, Any], turns: int) -> None:
    gensim = importlib.import_module("gensim.models")
    with corpus.open(encoding="utf-8") as lines:
        lists = [line.split() for line in lines]
    ours = Contender(word2vec.Phrases, word2vec.LineSentence(corpus), lists, options)
    theirs = Contender(gensim.Phrases, gensim.word2vec.LineSentence(str(corpus)), lists, options)
    assert dict(ours.model.vocab) == theirs.model.vocab
    assert dict(ours.frozen.phrasegrams) == theirs.frozen.phrasegrams
    for mine, other in ((ours.model, theirs.model), (ours.frozen, theirs.frozen)):
        assert all(a == b for a, b in zip(mine[lists], other[lists], strict=True))
    gc.collect()

    print(f"{ours.model.corpus_word_count:,} words, {len(ours.frozen.phrasegrams):,} phrases\n")
    print("| task | tinydnn, s | gensim, s | times as fast |\n|---|--:|--:|--:|")
    for task in ours.tasks:
        times = [(ours.seconds(task), theirs.seconds(task)) for _ in range(turns)]
        mine, other = map(statistics.median, zip(*times, strict=True))
        print(f"| {task} | {mine:.3f} | {other:.2f} | {other / mine:.1f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--settings", nargs="+", choices=SETTINGS, default=list(SETTINGS))
    parser.add_argument("--corpus", type=Path, help="a sentence on each line (default: GCIDE)")
    parser.add_argument("--turns", type=int, default=3, help="the median of these is shown")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if not (corpus := args.corpus):
            write_corpus(corpus := Path(folder, "gcide.txt"))
        for name in args.settings:
            print(f"\n{name}: ", end="")
            race(corpus, SETTINGS[name], args.turns)


if __name__ == "__main__":
    main()
