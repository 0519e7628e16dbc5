"""The examples, run as a user runs them."""

import gzip
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

ROOT = Path(__file__).parent.parent
TOPICS = [
    [start + end for start in starts for end in ("a", "é", "ж", "um", "ix")]
    for starts in (("cat", "dog", "owl"), ("red", "tan", "sky"), ("one", "two", "six"))
]


def run(example, *arguments):
    command = [sys.executable, ROOT / "examples" / f"{example}.py", *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=300)


@pytest.fixture(scope="module")
def corpus():
    rng = np.random.default_rng(0)
    return "".join(" ".join(rng.choice(TOPICS[i % 3], 60)) + ".\n" for i in range(300))


def trained(tmp_path, data, *options):
    (tmp_path / "text").write_bytes(data)
    done = run("word2vec", tmp_path / "text", "--words", "Cata", "missing", *options)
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
    done = run("word2vec", tmp_path / "text")
    assert done.returncode == 1
    assert message in done.stderr
    assert "Traceback" not in done.stderr


def test_the_gpt_learns_a_repeating_text_however_it_was_saved(tmp_path):
    def written(data):
        (tmp_path / "text").write_bytes(data)
        done = run("char_gpt", tmp_path / "text", "--steps", "120")
        assert done.returncode == 0, done.stderr
        return done.stdout

    text = "the naïve fox jumps\n" * 100
    output = written(text.encode())
    assert float(re.search(r"loss: (\S+)", output)[1]) < 0.2
    assert "the naïve fox jumps\n" * 2 in output
    windows = text.replace("\n", "\r\n").replace("ï", "i\u0308")
    assert written(windows.encode("utf-8-sig")) == output


def write_idx(path, values):
    header = bytes([0, 0, 8, values.ndim]) + np.array(values.shape, ">u4").tobytes()
    data = header + values.astype(np.uint8).tobytes()
    path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)


def test_the_cnn_learns_from_a_named_folder_and_refuses_a_cut_file(tmp_path):
    rng = np.random.default_rng(0)
    for part, count, suffix in (("train", 2000, ".gz"), ("t10k", 200, "")):
        labels = rng.integers(10, size=count)
        images = rng.integers(100, size=(count, 28, 28))
        images[np.arange(count), 2 * labels] = 255
        write_idx(tmp_path / f"{part}-images-idx3-ubyte{suffix}", images)
        write_idx(tmp_path / f"{part}-labels-idx1-ubyte{suffix}", labels)
    for options in ([], ["--autocast", "--compile"]):
        done = run("fashion_mnist", tmp_path, "--output", path := tmp_path / "a.onnx", *options)
        assert done.stdout.endswith(f"accuracy 100.00%\nwrote {path}\n")
        assert "compile" not in done.stderr  # it would warn if the step ran eagerly
        session = onnxruntime.InferenceSession(path)
        (logits,) = session.run(None, {"images": images[:, None].astype(np.uint8)})
        assert (logits.argmax(1) == labels).all()
    cut = tmp_path / "t10k-images-idx3-ubyte"
    cut.write_bytes(cut.read_bytes()[:-1])
    assert "not a whole IDX file" in run("fashion_mnist", tmp_path).stderr
