"""Write the Word2Vec benchmark corpus: one dictionary entry a line, 4.2 million words.

It needs Debian's dict-gcide, the GNU Collaborative International Dictionary of English.
"""

from __future__ import annotations

import gzip
import re
import sys
from pathlib import Path

DICTIONARY = Path("/usr/share/dictd/gcide.dict.dz")


def write_corpus(path: Path) -> None:
    if not DICTIONARY.exists():
        sys.exit(f"{DICTIONARY} is missing: install Debian's dict-gcide")
    with gzip.open(DICTIONARY, "rt", encoding="latin-1") as source:
        text = re.sub(r"\\[^\\\n]*\\|\[[^\]]*\]", " ", source.read())  # pronunciations, source tags
    with path.open("w", encoding="utf-8") as corpus:
        for entry in re.split(r"\n(?=\S)", text):
            words = re.findall("[a-z]+", entry.lower())
            if len(words) > 2:
                print(*words, file=corpus)


if __name__ == "__main__":
    write_corpus(Path(sys.argv[1]))
