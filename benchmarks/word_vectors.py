"""Time Word2Vec and FastText beside gensim's and fastText's, from a text file to vectors.

Each library runs in a process of its own. They take turns of half a second, with the idle ones
stopped, so that all meet the same noise for as long as they are running. The vectors are then
scored.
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

import numpy as np
from gcide_corpus import write_corpus

from tinydnn.word2vec import KeyedVectors

TURN_SECONDS = 0.5
SIZES = {
    "": {},
    "-small": {"vector_size": 50, "window": 2, "negative": 10},
    "-wide": {"vector_size": 200, "window": 8, "negative": 3},
    "-large": {"vector_size": 300, "window": 10, "negative": 15},
}
MODELS = {
    "skipgram": ("Word2Vec", {"sg": 1}),
    "cbow": ("Word2Vec", {"sg": 0}),
    "fasttext": ("FastText", {"sg": 0}),
    "fasttext-skipgram": ("FastText", {"sg": 1}),
    "hs": ("Word2Vec", {"hs": 1, "negative": 0}),
    "hs-skipgram": ("Word2Vec", {"hs": 1, "negative": 0, "sg": 1}),
    "hs-and-samples": ("Word2Vec", {"hs": 1}),
}
SETTINGS: dict[str, tuple[str, dict[str, int]]] = {
    model + suffix: (kind, options | size)
    for model, (kind, options) in MODELS.items()
    for suffix, size in SIZES.items()
    if not (suffix and "hs" in options)
}


def train_fasttext(module: Any, corpus: Path, options: dict[str, int]) -> tuple[list[str], Any]:
    """The package's own defaults differ from gensim's only in `lr` and `t`."""
    names = {
        "vector_size": "dim", "window": "ws", "negative": "neg", "epochs": "epoch",
        "workers": "thread",
    }  # fmt: skip
    given = {theirs: options[ours] for ours, theirs in names.items() if ours in options}
    kind = "skipgram" if options["sg"] else "cbow"
    model = module.train_unsupervised(str(corpus), model=kind, lr=0.025, t=1e-3, verbose=0, **given)
    words = model.get_words()
    return words, np.array([model.get_word_vector(word) for word in words])


def train(pipe: Connection, library: str, kind: str, corpus: Path, options: dict[str, int]) -> None:
    module = importlib.import_module(library)
    pipe.send("ready")
    pipe.recv()
    if library == "fasttext":
        result = train_fasttext(module, corpus, options)
    else:
        wv = getattr(module, kind)(corpus_file=str(corpus), **options).wv
        result = wv.index_to_key, wv.vectors
    peak = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]
    pipe.send(int(peak) / 1024)
    pipe.send(result)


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


def race(libraries: list[str], *arguments: Any) -> list[list[float]]:
    """For each library: its seconds, its three scores and its megabytes."""
    runs = [Run(library, *arguments) for library in libraries]
    try:
        while running := [run for run in runs if not run.done]:
            for run in running:
                run.turn()
    finally:
        for run in runs:
            run.process.kill()
    return [[run.seconds, *scores(run.wv), run.megabytes] for run in runs]


def compare(name: str, corpus: Path, args: argparse.Namespace) -> str:
    kind, options = SETTINGS[name]
    libraries = ["tinydnn.word2vec", "gensim.models"]
    libraries += ["fasttext"] if kind == "FastText" and args.fasttext else []
    options = options | {"workers": args.threads, "epochs": args.epochs}
    races = [race(libraries, kind, corpus, options | {"seed": n + 1}) for n in range(args.seeds)]
    seconds, *others = np.mean(races, 0).T
    columns = zip([seconds, seconds[1:] / seconds[0], *others], (1, 2, 3, 3, 3, 0), strict=True)
    cells = (", ".join(f"{value:.{digits}f}" for value in values) for values, digits in columns)
    return f"| {name} | {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    usual = f"default: {', '.join(MODELS)}"
    parser.add_argument("settings", nargs="*", help=f"any of {', '.join(SETTINGS)} ({usual})")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--seeds", type=int, default=1, help="how many runs to average")
    parser.add_argument("--fasttext", action=argparse.BooleanOptionalAction, default=True)
    args = parser.parse_args()
    if unknown := set(args.settings) - set(SETTINGS):
        parser.error(f"unknown settings: {', '.join(sorted(unknown))}")
    print("Each cell has tinydnn's figure, then gensim's, and then any of fastText's.\n")
    print("| setting | seconds | times faster | WordSim-353 | SimLex-999 | analogies | MB |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        write_corpus(corpus := Path(folder, "gcide.txt"))
        for name in args.settings or MODELS:
            print(compare(name, corpus, args), flush=True)


if __name__ == "__main__":
    main()
