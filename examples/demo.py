"""Train word vectors with the tinydnn-word2vec command, and print some words' neighbours.

With no file, it learns from the English in Python's own documentation and docstrings. Other
options, such as --phrases or --epochs, go to `tinydnn-word2vec train`.
"""

from __future__ import annotations

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from word2vec import python_documentation, read, tokenize

from tinydnn.word2vec import KeyedVectors


def main() -> None:
    parser = argparse.ArgumentParser(usage="%(prog)s [FILE] [options]", description=__doc__)
    parser.add_argument("--encoding", default="utf-8", help="the file's (default: utf-8)")
    parser.add_argument("--words", nargs="+", help="whose neighbours to print")
    args, options = parser.parse_known_args()
    file = Path(options.pop(0)) if options and not options[0].startswith("-") else None
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]

    texts = [read(file, args.encoding)] if file else python_documentation()
    with tempfile.TemporaryDirectory() as folder:
        corpus, output = Path(folder, "corpus.txt"), Path(folder, "vectors.bin")
        # As one line, since the lines of a book end in the middle of sentences.
        corpus.write_text(" ".join(texts).replace("\n", " "), "utf-8")
        # By its module, since the environment's scripts need not be on the PATH.
        command = [sys.executable, "-m", "tinydnn.word2vec._command", "train", str(corpus)]
        command += ["--tokenize", "--sg", "1", *options, "-o", str(output)]
        if status := subprocess.call(command):
            sys.exit(status)
        vectors = KeyedVectors.load_word2vec_format(output, binary=True)

    # The commonest words are "the" and its like, so a file's samples come from further down.
    samples = vectors.index_to_key[len(vectors) // 50 :][:6] if file else None
    for word in args.words or samples or ["socket", "month", "encoding", "error"]:
        key = word if word in vectors else "_".join(tokenize(word))
        near = [other for other, _ in vectors.most_similar(key, topn=8)] if key in vectors else []
        print(f"{word}: {', '.join(near) or '(not in the vocabulary)'}")


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
