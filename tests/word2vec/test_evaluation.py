"""Scores on word pairs and analogies."""

import numpy as np
import pytest

from tinydnn.word2vec import KeyedVectors, _evaluation

WORDS = [*(f"w{n}" for n in range(12)), *(f"W{n}" for n in range(6))]
OPTIONS = [{}, {"case_insensitive": False}, {"restrict_vocab": 9}, {"dummy4unknown": True}]


def filled(kind=KeyedVectors):
    wv = kind(4)
    wv.add_vectors(WORDS, np.random.default_rng(0).normal(size=(len(WORDS), 4)))
    return wv


@pytest.fixture
def file(tmp_path):
    def write(text, encoding="utf-8"):
        (tmp_path / "test").write_bytes(text.encode(encoding))
        return str(tmp_path / "test")

    return write


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("noise", [0.1, 100])
def test_pairs_score_as_in_gensim(file, options, noise):
    theirs = filled(pytest.importorskip("gensim.models").KeyedVectors)
    random = np.random.default_rng(1)
    pairs = [(a, b) for i, a in enumerate(WORDS) for b in WORDS[i + 1 :] if a[1:] != b[1:]]
    lines = [f"{a}\t{b}\t{theirs.similarity(a, b) + noise * random.normal():.1f}" for a, b in pairs]
    path = file("\n".join(["# a comment", "w1\tunknown\t3", *lines]))
    ours, theirs = (wv.evaluate_word_pairs(path, **options) for wv in (filled(), theirs))
    assert ours[2] == pytest.approx(theirs[2])
    for got, expected in zip(ours[:2], theirs[:2], strict=True):
        assert got.statistic == got[0] == got.correlation == pytest.approx(expected[0], abs=1e-6)
        assert got.pvalue == pytest.approx(expected.pvalue, rel=1e-3, abs=0)


@pytest.mark.parametrize("options", OPTIONS)
def test_analogies_score_as_in_gensim(file, options, monkeypatch):
    theirs = filled(pytest.importorskip("gensim.models").KeyedVectors)
    monkeypatch.setattr(_evaluation, "_SCORES", 500)
    random = np.random.default_rng(1)
    lines = [" ".join(random.choice([*WORDS, "x"], 4, replace=False)) for _ in range(900)]
    # gensim accepts a word of the question as the answer once it has run out of others.
    lines = [line for line in lines if len(set(line.upper().split())) == 4]
    path = file("\n".join([": one", *lines[:99], ": empty", ": two words", *lines[99:]]))
    result = filled().evaluate_word_analogies(path, **options)
    assert result == theirs.evaluate_word_analogies(path, **options) and result[0] > 0


def test_known_scores_hold_with_a_bom_crlf_and_blank_lines(file):
    wv = KeyedVectors(3)
    wv[["man", "woman", "king", "queen"]] = [[1, 0, 0], [0, 1, 0], [1, 0, 1], [0, 1, 1]]
    path = file("\ufeff: royal\r\n\r\nMan king woman queen\r\nman king woman man\r\na b c d\r\n")
    assert wv.evaluate_word_analogies(path)[0] == 0.5
    path = file("\ufeffman, woman,1\r\n\r\nking,queen,3\r\nman,king,2\r\na,b,0\r\n")
    _, spearman, unknown = wv.evaluate_word_pairs(path, delimiter=",")
    assert (*spearman, unknown) == pytest.approx((0.5, 2 / 3, 25))


def test_a_malformed_line_is_skipped_with_a_warning(file):
    with pytest.warns(UserWarning, match="line 1 is 'one"):
        assert filled().evaluate_word_pairs(file("one\ttwo\tscore\nw1\tw2\t1\nw1\tw3\t2"))[2] == 0


@pytest.mark.parametrize(
    ("method", "text", "message"),
    [
        ("pairs", "w1,w2,3", "no line of two words.*delimiter"),
        ("pairs", "a\tb\t1\nc\td\t2", "0 are in the vocabulary"),
        ("pairs", "café\tb\t1", "not utf-8"),
        ("analogies", "a b c d", "line 1: expected ': section"),
        ("analogies", ": one\na b c", "no line of four words"),
    ],
)
def test_a_useless_file_is_explained(file, method, text, message):
    with pytest.raises(ValueError, match=message):
        getattr(filled(), f"evaluate_word_{method}")(file(text, "latin-1"))
