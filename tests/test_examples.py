"""The examples, run as a user runs them."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parent.parent
TOPICS = [
    [start + end for start in starts for end in ("a", "é", "ो", "um", "ix")]
    for starts in (("cat", "dog", "owl"), ("red", "tan", "sky"), ("one", "two", "six"))
]


def word2vec(*arguments):
    command = [sys.executable, ROOT / "examples/word2vec.py", *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=300)


@pytest.fixture(scope="module")
def corpus():
    rng = np.random.default_rng(0)
    return "".join(" ".join(rng.choice(TOPICS[i % 3], 60)) + ".\n" for i in range(300))


def trained(tmp_path, data, *options):
    (tmp_path / "text").write_bytes(data)
    done = word2vec(tmp_path / "text", "--words", "Cata", "missing", *options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_word2vec_learns_which_words_go_together(tmp_path, corpus, dtype):
    output = trained(tmp_path, corpus.encode(), "--dtype", dtype)
    losses = [float(loss) for loss in re.findall(r"loss (\S+)", output)]
    assert losses[0] > losses[-1]
    assert set(re.search(r"Cata: (.*)", output)[1].split(", ")) < set(TOPICS[0])
    assert "missing: (not in the vocabulary)" in output


def test_word2vec_reads_a_file_however_it_was_saved(tmp_path, corpus):
    expected = trained(tmp_path, corpus.encode())
    windows = corpus.replace("\n", "\r\n\r\n").replace("é", "e\u0301")
    assert trained(tmp_path, windows.encode("utf-8-sig")) == expected
    assert trained(tmp_path, corpus.encode("utf-16"), "--encoding", "utf-16") == expected


@pytest.mark.parametrize(
    ("data", "message"),
    [(b"", "too little text"), (b"caf\xe9", "--encoding"), (b"a\0b\0", "NUL"), (None, "No such")],
)
def test_word2vec_explains_a_bad_file(tmp_path, data, message):
    if data is not None:
        (tmp_path / "text").write_bytes(data)
    done = word2vec(tmp_path / "text")
    assert done.returncode == 1
    assert message in done.stderr
    assert "Traceback" not in done.stderr
