"""Word2Vec (skip-gram with negative sampling), trained with tinydnn.

With no file, it learns from the English in Python's own documentation and docstrings.
"""

from __future__ import annotations

import argparse
import ast
import os
import sys
import sysconfig
import unicodedata
import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

import tinydnn
import tinydnn.nn.functional as F
from tinydnn import Tensor, nn
from tinydnn.word2vec import simple_preprocess

Ids = NDArray[np.int64]

BATCH = 1024
WINDOW = 5
NEGATIVES = 5
LEARNING_RATE = 25.0  # on the mean loss, so 0.025 for each pair: the original's rate
SUBSAMPLING = 1e-3
CHUNK = 500_000  # words whose pairs are in memory at once


class SkipGram(nn.Module):
    def __init__(self, words: int, dimensions: int) -> None:
        super().__init__()
        self.center = nn.Embedding(words, dimensions, sparse=True)
        self.context = nn.Embedding(words, dimensions, sparse=True)
        nn.init.uniform_(self.center.weight, -0.5 / dimensions, 0.5 / dimensions)
        nn.init.zeros_(self.context.weight)

    def forward(self, center: Tensor, context: Tensor, noise: Tensor) -> Tensor:
        """Low when each word scores high with its context and low with random words."""
        v: Tensor = self.center(center)
        positive = (v * self.context(context)).sum(dim=1)
        negative = (v.unsqueeze(1) * self.context(noise)).sum(dim=2)
        return (F.softplus(-positive) + F.softplus(negative).sum(dim=1)).float().mean()


def python_documentation() -> Iterator[str]:
    from pydoc_data.topics import topics

    yield from topics.values()
    skipped = {"site-packages", "dist-packages", "test", "tests", "idle_test"}
    documented = (ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)
    for folder, folders, files in os.walk(sysconfig.get_path("stdlib")):
        folders[:] = sorted(set(folders) - skipped)
        for name in sorted(name for name in files if name.endswith(".py")):
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                tree = ast.parse(Path(folder, name).read_bytes())
            for node in ast.walk(tree):
                if isinstance(node, documented):
                    yield ast.get_docstring(node) or ""


def tokenize(text: str) -> list[str]:
    """Lower-case runs of letters. An accent that is stored apart first joins its letter."""
    return simple_preprocess(unicodedata.normalize("NFC", text))


def read(path: Path, encoding: str) -> str:
    try:
        text = path.read_text(encoding)
    except (OSError, LookupError) as error:
        sys.exit(f"cannot read {path}: {error}")
    except UnicodeError as error:
        sys.exit(f"cannot read {path}: {error}. Name its encoding with --encoding.")
    if "\0" in text:
        sys.exit(f"{path} holds NUL bytes, so it is not {encoding} text. Try --encoding.")
    return text


def pairs(text: Ids, keep: NDArray[np.float64], rng: np.random.Generator) -> Ids:
    """Shuffled (center, context) pairs, with frequent words thinned out and near ones favoured."""
    text = text[rng.random(len(text)) < keep[text]]
    reach = rng.integers(1, WINDOW + 1, len(text))
    found = []
    for distance in range(1, WINDOW + 1):
        left, right = text[:-distance], text[distance:]
        found.append(np.stack([left, right])[:, reach[:-distance] >= distance])
        found.append(np.stack([right, left])[:, reach[distance:] >= distance])
    return rng.permutation(np.concatenate(found, axis=1), axis=1)


def train(model: SkipGram, text: Ids, epochs: int, rng: np.random.Generator) -> None:
    frequency = np.bincount(text) / len(text)
    keep = np.minimum(np.sqrt(SUBSAMPLING / frequency) + SUBSAMPLING / frequency, 1)
    noise_odds = frequency**0.75 / (frequency**0.75).sum()
    noise_table = rng.choice(len(frequency), size=1 << 22, p=noise_odds)
    # A batch's updates to one word add up, so a small vocabulary needs smaller batches.
    batch = int(np.clip(32 / noise_odds.max(), 16, BATCH))
    optimizer = tinydnn.optim.SGD(model.parameters(), lr=LEARNING_RATE)

    for epoch in range(epochs):
        total, count = 0.0, 0
        with tqdm(
            total=len(text), desc=f"epoch {epoch + 1}", unit="word", unit_scale=True, disable=None
        ) as bar:
            for first in range(0, len(text), CHUNK):
                chunk = text[first : first + CHUNK]
                centers, contexts = tinydnn.from_numpy(pairs(chunk, keep, rng))
                for start in range(0, len(centers), batch):
                    center, context = (
                        centers[start : start + batch],
                        contexts[start : start + batch],
                    )
                    noise = noise_table[
                        rng.integers(len(noise_table), size=(len(center), NEGATIVES))
                    ]
                    words_read = first + len(chunk) * start // len(centers)
                    rate = LEARNING_RATE * (1 - (epoch + words_read / len(text)) / epochs)
                    optimizer.param_groups[0]["lr"] = rate * len(center) / BATCH

                    optimizer.zero_grad()
                    loss = model(center, context, tinydnn.from_numpy(noise))
                    loss.backward()
                    optimizer.step()

                    total, count = total + loss.item(), count + 1
                    bar.set_postfix_str(f"loss {total / count:.3f}", refresh=False)
                    bar.update(words_read - bar.n)
            bar.update(len(text) - bar.n)
        print(f"epoch {epoch + 1}: " + (f"loss {total / count:.4f}" if count else "no pairs drawn"))


@tinydnn.no_grad()
def neighbours(model: SkipGram, word: int, count: int) -> list[int]:
    vectors = model.center.weight.float()
    vectors = vectors / (vectors * vectors).sum(dim=1, keepdim=True).sqrt()
    order = np.argsort(-(vectors @ vectors[word]).numpy())
    return [int(other) for other in order[: count + 1] if other != word][:count]


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not positive")
    return int(text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, help="a text file to learn from")
    parser.add_argument("--encoding", default="utf-8", help="the file's (default: utf-8)")
    parser.add_argument("--dtype", choices=["float32", "bfloat16"], default="float32")
    parser.add_argument("--dimensions", type=positive, default=64)
    parser.add_argument("--epochs", type=positive, default=3)
    parser.add_argument("--min-count", type=positive, default=5, help="rarer words are dropped")
    parser.add_argument("--words", nargs="+", help="whose neighbours to print")
    args = parser.parse_args()
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]

    source = read(args.file, args.encoding) if args.file else "\n".join(python_documentation())
    words = tokenize(source)
    vocabulary = [word for word, count in Counter(words).most_common() if count >= args.min_count]
    if len(vocabulary) < 2:
        sys.exit(
            f"too little text: of its {len(words)} words, {len(vocabulary)} appear at least "
            f"{args.min_count} times (--min-count)"
        )
    ids = {word: number for number, word in enumerate(vocabulary)}
    text = np.array([ids[word] for word in words if word in ids], dtype=np.int64)
    print(f"{len(words):,} words, {len(vocabulary):,} in the vocabulary")

    tinydnn.manual_seed(0)
    model = SkipGram(len(vocabulary), args.dimensions).to(getattr(tinydnn, args.dtype))
    train(model, text, args.epochs, np.random.default_rng(0))

    # The commonest words are "the" and its like, so a file's samples come from further down.
    samples = vocabulary[len(vocabulary) // 50 :][:6] if args.file else None
    for word in args.words or samples or ["socket", "month", "encoding", "error"]:
        number = ids.get(" ".join(tokenize(word)))
        near = None if number is None else [vocabulary[i] for i in neighbours(model, number, 8)]
        print(f"{word}: {', '.join(near) if near else '(not in the vocabulary)'}")


if __name__ == "__main__":
    main()
