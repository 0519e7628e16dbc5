"""Turning raw text into words."""

from __future__ import annotations

import re
import unicodedata

_RUNS = re.compile(r"[^\W\d]+")


def simple_preprocess(
    doc: str | bytes, deacc: bool = False, min_len: int = 2, max_len: int = 15
) -> list[str]:
    """The runs of letters and underscores in `doc`, in lower case, as gensim finds them.

    A run is dropped if it starts with an underscore, or its length is outside `min_len` to
    `max_len`. `deacc` removes accents. Bytes are read as UTF-8, skipping those that are invalid.
    """
    if isinstance(doc, (bytes, bytearray, memoryview)):
        doc = str(doc, "utf-8", "ignore")
    elif not isinstance(doc, str):
        raise TypeError(f"simple_preprocess: doc must be a str or bytes, got {doc!r:.40}")
    text = doc.lower()
    if deacc and not text.isascii():
        text = unicodedata.normalize("NFD", text)
        accents = {ord(each): None for each in set(text) if unicodedata.category(each) == "Mn"}
        text = unicodedata.normalize("NFC", text.translate(accents))
    return [run for run in _RUNS.findall(text) if min_len <= len(run) <= max_len and run[0] != "_"]
