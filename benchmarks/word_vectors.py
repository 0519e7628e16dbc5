"""Time Word2Vec beside gensim's, from a text file to vectors, and score both.

Each runs in a process of its own. They take turns of half a second, with the idle one stopped, so
that both meet the same noise for as long as both are running.
"""

from __future__ import annotations

import argparse
import importlib
import multiprocessing
import os
import re
import signal
import tempfile
import time
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from gcide_corpus import write_corpus

from tinydnn.word2vec import KeyedVectors

LIBRARIES = ("tinydnn.word2vec", "gensim.models")
TURN_SECONDS = 0.5
SETTINGS: dict[str, dict[str, int]] = {
    "skipgram": {"sg": 1},
    "cbow": {"sg": 0},
    "skipgram-small": {"sg": 1, "vector_size": 50, "window": 2, "negative": 10},
    "skipgram-large": {"sg": 1, "vector_size": 200, "window": 8, "negative": 3},
    "cbow-small": {"sg": 0, "vector_size": 50, "window": 2, "negative": 10},
    "cbow-large": {"sg": 0, "vector_size": 300, "window": 10, "negative": 15},
}


def train(pipe: Connection, library: str, corpus: Path, options: dict[str, int]) -> None:
    module = importlib.import_module(library)
    pipe.send("ready")
    pipe.recv()
    wv = module.Word2Vec(corpus_file=str(corpus), **options).wv
    peak = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]
    pipe.send(int(peak) / 1024)
    pipe.send((wv.index_to_key, wv.vectors))


class Run:
    def __init__(self, *arguments: Any) -> None:
        context = multiprocessing.get_context("spawn")
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(target=train, args=(theirs, *arguments), daemon=True)
        self.process.start()
        theirs.close()
        self.pipe.recv()
        self._signal(signal.SIGSTOP)
        self.pipe.send("go")
        self.seconds, self.done = 0.0, False

    def _signal(self, number: int) -> None:
        assert self.process.pid is not None
        os.kill(self.process.pid, number)

    def turn(self) -> None:
        start = time.perf_counter()
        self._signal(signal.SIGCONT)
        self.done = self.pipe.poll(TURN_SECONDS)
        self.seconds += time.perf_counter() - start
        if not self.done:
            return self._signal(signal.SIGSTOP)
        self.megabytes = self.pipe.recv()
        words, vectors = self.pipe.recv()
        self.wv = KeyedVectors(vectors.shape[1])
        self.wv.add_vectors(words, vectors)


def scores(wv: KeyedVectors) -> list[float]:
    datapath = importlib.import_module("gensim.test.utils").datapath
    pairs = [wv.evaluate_word_pairs(datapath(name)) for name in ("wordsim353.tsv", "simlex999.txt")]
    analogies = wv.evaluate_word_analogies(datapath("questions-words.txt"))
    return [*(spearman[0] for _, spearman, _ in pairs), analogies[0]]


def compare(name: str, corpus: Path, options: dict[str, int]) -> str:
    runs = [Run(library, corpus, options) for library in LIBRARIES]
    try:
        while running := [run for run in runs if not run.done]:
            for run in running:
                run.turn()
    finally:
        for run in runs:
            run.process.kill()
    ours, theirs = runs
    cells = [f"{ours.seconds:.1f}, {theirs.seconds:.1f}", f"{theirs.seconds / ours.seconds:.2f}"]
    cells += [f"{a:.3f}, {b:.3f}" for a, b in zip(scores(ours.wv), scores(theirs.wv), strict=True)]
    return f"| {name} | {' | '.join(cells)} | {ours.megabytes:.0f}, {theirs.megabytes:.0f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("settings", nargs="*", help=f"any of {', '.join(SETTINGS)} (default: all)")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    args = parser.parse_args()
    if unknown := set(args.settings) - set(SETTINGS):
        parser.error(f"unknown settings: {', '.join(sorted(unknown))}")
    print("Each pair is tinydnn's figure, then gensim's.\n")
    print("| setting | seconds | times faster | WordSim-353 | SimLex-999 | analogies | MB |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        write_corpus(corpus := Path(folder, "gcide.txt"))
        for name in args.settings or SETTINGS:
            print(compare(name, corpus, {**SETTINGS[name], "workers": args.threads}), flush=True)


if __name__ == "__main__":
    main()
