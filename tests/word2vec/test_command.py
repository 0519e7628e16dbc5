"""The tinydnn-word2vec command, and the demo that runs it."""

import importlib
import os
import re
import signal
import subprocess
import sys
import threading
import warnings
from pathlib import Path

import numpy as np
import pytest

from tinydnn.word2vec import FastText, KeyedVectors, Word2Vec
from tinydnn.word2vec._command import main

ROOT = Path(__file__).parents[2]
TOPICS = [["cat", "dog", "cow", "hen"], ["red", "blue", "pink", "grey"]]


@pytest.fixture(autouse=True)
def _in_a_folder_of_inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(0)
    lines = [" ".join(random.choice(TOPICS[number % 2], 30)) for number in range(200)]
    Path("corpus.txt").write_text("\n".join(lines))
    Path("given.txt").write_text("4 3\nman 1 0 0\nwoman 0 1 0\nking 1 0 1\nqueen 0 1 1\n")


def run(line):
    return main(line.split())


def test_the_installed_script_is_main():
    line = re.search(r'tinydnn-word2vec = "(.*):(.*)"', (ROOT / "pyproject.toml").read_text())
    assert getattr(importlib.import_module(line[1]), line[2]) is main


@pytest.mark.parametrize(
    ("name", "load"),
    [
        ("v.bin", lambda name: KeyedVectors.load_word2vec_format(name, binary=True)),
        ("v.vec.gz", KeyedVectors.load_word2vec_format),
        ("v.kv", KeyedVectors.load),
        ("v.model", lambda name: Word2Vec.load(name).wv),
    ],
)
def test_train_writes_the_models_vectors_in_the_format_of_the_suffix(name, load, capsys):
    assert run(f"train corpus.txt -o {name} --sg 1 --vector-size 8 --epochs 99 --seed 4") == 0
    expected = Word2Vec(corpus_file="corpus.txt", sg=1, vector_size=8, epochs=99, seed=4).wv
    np.testing.assert_array_equal(load(name).vectors, expected.vectors)
    assert run(f"similar {name} cat -n 3") == 0
    assert set(capsys.readouterr().out.split()[::2]) == {"dog", "cow", "hen"}


@pytest.mark.parametrize("name", ["v.kv", "v.model.gz"])
def test_fasttext_finds_the_neighbours_of_an_unseen_word(name, capsys):
    flags = "--model fasttext --min-n 2 --max-n 4 --bucket 999 --hs 1 --negative 0"
    assert run(f"train corpus.txt -o {name} --vector-size 8 --epochs 30 {flags}") == 0
    options = dict(min_n=2, max_n=4, bucket=999, hs=1, negative=0, vector_size=8, epochs=30)
    expected = FastText(corpus_file="corpus.txt", **options).wv.most_similar("pinkish", topn=4)
    assert run(f"similar {name} pinkish -n 4") == 0
    assert capsys.readouterr().out.splitlines() == [f"{w}\t{cosine:.4f}" for w, cosine in expected]
    assert {word for word, _ in expected} == set(TOPICS[1])


def test_an_output_that_loses_the_ngrams_gets_a_warning(capsys):
    with warnings.catch_warnings():
        warnings.simplefilter("always")
        assert run("train corpus.txt -o v.bin --model fasttext --bucket 99") == 0
    assert "a .bin file keeps no n-grams" in capsys.readouterr().err


RAW = "The Bank of England's café, in New York City!\r\n" * 9 + "Cafe\u0301s: 2 a_b\n"
PLAIN = "the bank of england café in new york city cafés a_b"


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("", RAW),
        ("--tokenize", PLAIN),
        ("--deacc", PLAIN.replace("é", "e")),
        ("--min-len 1 --max-len 3", "the of s in new a_b"),
        ("--tokenize --phrases", PLAIN),
        ("--phrase-threshold 0.1", "The_Bank of_England's café,_in New_York City! " + RAW[-14:]),
        ("--tokenize --phrase-scoring npmi", "the_bank of_england café_in new_york city cafés a_b"),
        ("--tokenize --phrase-scoring npmi --phrase-min-count 10", PLAIN),
        (
            "--tokenize --phrase-scoring npmi --phrase-passes 2",
            "the_bank_of_england café_in_new_york city cafés a_b",
        ),
        (
            "--tokenize --phrase-scoring npmi --connector-words english",
            "the bank_of_england café_in_new york_city cafés a_b",
        ),
        (
            "--tokenize --phrase-scoring npmi --connector-words bank,york",
            "the_bank_of england_café in_new york city cafés a_b",
        ),
    ],
)
def test_train_tokenizes_and_joins_phrases_as_asked_even_from_a_pipe(flags, words):
    os.mkfifo("pipe")
    data = RAW.encode("utf-16")
    threading.Thread(target=Path("pipe").write_bytes, args=[data], daemon=True).start()
    assert run(f"train pipe -o v.kv --min-count 1 --encoding utf-16 {flags}") == 0
    assert set(KeyedVectors.load("v.kv").index_to_key) == set(words.split())


def test_tokenizing_keeps_the_lines_wherever_the_text_is_cut(monkeypatch):
    monkeypatch.setattr("tinydnn.word2vec._readers._CHUNK", 7)
    Path("raw.txt").write_text(Path("corpus.txt").read_text().upper().replace(" ", ", "))
    assert run("train raw.txt -o raw.kv --tokenize") == run("train corpus.txt -o plain.kv") == 0
    assert Path("raw.kv").read_bytes() == Path("plain.kv").read_bytes()


def test_similar_adds_and_subtracts_words(capsys):
    Path("glove").write_text(Path("given.txt").read_text()[4:])
    assert run("similar glove king woman --negative man --no-header") == 0
    assert capsys.readouterr().out == "queen\t0.9586\n"


def test_a_word_that_the_terminal_lacks_is_escaped(python):
    Path("v.txt").write_text("2 1\na 1\né 1\n", "utf-8")
    code = "from tinydnn.word2vec._command import main; main(['similar', 'v.txt', 'a'])"
    assert python(code, PYTHONIOENCODING="ascii") == "\\xe9\t1.0000\n"


def test_evaluate_tells_pairs_from_analogies(capsys):
    Path("pairs").write_text("man\twoman\t1\nking\tqueen\t3\nman\tking\t2\na\tb\t0\n")
    Path("analogies").write_text(": royal\nman king woman queen\n")
    assert run("evaluate given.txt pairs analogies") == 0
    assert capsys.readouterr().out.splitlines() == [
        "pairs: Spearman 0.5000, Pearson 0.6877, 25.0% of pairs unknown",
        "analogies: accuracy 1.0000 on 1 analogies of known words",
    ]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "required"),
        ("train corpus.txt -o v --epochs many", "--epochs"),
        ("train corpus.txt -o v --window 0", "window"),
        ("train corpus.txt -o v --encoding klingon", "klingon"),
        ("train corpus.txt -o given.txt --min-count 99999", "min_count"),
        ("train missing.txt -o v", "missing.txt"),
        ("train missing.txt -o v --phrases", "missing.txt"),
        ("train missing.txt -o v --phrase-threshold 0", "threshold must be positive"),
        ("train corpus.txt -o v --min-len 20", "over --max-len 15"),
        ("train corpus.txt -o v --bucket 0", "need --model fasttext"),
        ("train corpus.txt -o v --model fasttext --min-n 7", "over --max-n"),
        ("train corpus.txt -o v --min-len 9", "no word of 9 to 15 letters"),
        ("train corpus.txt -o v --negative 0", "unless --hs 1"),
        ("train missing.txt -o nowhere/v", "cannot write in the folder"),
        ("train missing.txt -o .", "is a folder"),
        ("train corpus.txt -o ./corpus.txt", "is the corpus"),
        ("similar given.txt zebra", ": 'zebra' is not in the vocabulary"),
        ("similar given.txt man --binary", "pass --no-binary"),
        ("similar corpus.txt man", "pass --no-header"),
        ("evaluate given.txt corpus.txt", "no line of two words"),
    ],
)
def test_a_mistake_prints_one_line_and_touches_no_file(line, message, capsys):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert run(line) == 1
    (printed,) = capsys.readouterr().err.splitlines()
    assert message in printed
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_ctrl_c_exits_with_130_and_keeps_the_old_output():
    os.mkfifo("pipe")
    command = "-m tinydnn.word2vec._command train pipe -o given.txt --epochs 1000000000"
    with subprocess.Popen([sys.executable, *command.split()], stderr=subprocess.PIPE) as process:
        try:
            Path("pipe").write_text(Path("corpus.txt").read_text())  # waits until main() reads
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=60)[1] == b"tinydnn-word2vec: interrupted\n"
        finally:
            process.kill()
    assert process.returncode == 130 and Path("given.txt").read_text().startswith("4 3\n")
    assert sorted(os.listdir()) == ["corpus.txt", "given.txt", "pipe"]


def test_the_demo_learns_from_a_text():
    options = ["corpus.txt", "--epochs", "99", "--words", "Cat", "zebra"]
    printed = subprocess.check_output([sys.executable, ROOT / "examples/demo.py", *options])
    cat, zebra = printed.decode().splitlines()
    assert set(re.findall(r"\w+", cat)[1:4]) == {"dog", "cow", "hen"}
    assert zebra == "zebra: (not in the vocabulary)"
