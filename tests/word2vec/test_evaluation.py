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


PAIRS = [("w1", "w2", "7.35"), ("w1", "w3", "2.125"), ("w4", "w5", "10"), ("w2", "w6", "-0.5")]


@pytest.mark.parametrize(
    ("form", "delimiter"),
    [
        ("{a}\t{b}\t{point}\tnoun", "\t"),
        ("{a}\t{b}\t{point}\t3\t\t", "\t"),
        ('{a}\t{b}\t{point}\t5" nails', "\t"),
        ('"{a}"\t"{b}"\t"{point}"', "\t"),
        ('"{a}"\t"{b}"\t{point}\t"an unclosed note', "\t"),
        ("{a}\t{b}\t{comma}", "\t"),
        ("{a};{b};{comma};4\n;;;", ";"),
        ('{a}, "{b}", "{comma}",4', ","),
        ("{a},{b},{point},4", ","),
        ('"{a}"  {b} \t{comma} x', None),
        ('"{a}"::{b}::{comma}', "::"),
    ],
)
def test_pairs_score_the_same_however_they_were_saved(file, form, delimiter):
    wv = filled()
    lines = [form.format(a=a, b=b, point=r, comma=r.replace(".", ",")) for a, b, r in PAIRS]
    pearson, _, unknown = wv.evaluate_word_pairs(file("\n".join(lines)), delimiter)
    expected = np.corrcoef([(float(r), wv.similarity(a, b)) for a, b, r in PAIRS], rowvar=False)
    assert (pearson.statistic, unknown) == (pytest.approx(expected[0, 1]), 0)


def test_a_quotation_mark_that_encloses_nothing_is_a_word(file):
    wv = filled()
    wv[['"', '5"', "a\tb", ","]] = np.eye(4)
    assert wv.evaluate_word_pairs(file('"\tw1\t1\nw2\t5"\t2\n"a\tb"\t,\t3'))[2] == 0


@pytest.mark.parametrize(
    ("text", "delimiter", "message"),
    [
        ("w1,w2,7\nw1,w3,7,35", ",", "line 2: '7,35'.*decimal point"),
        ("w1,w2,7,5\nw1,w3,7,35", ",", "line 1: '7,5'.*header"),
        ("a,b,score\nw1,w2,7,5\nw1,w3,7,35", ",", "line 2: '7,5'"),
        ("w1,w2,7,noun\nw1,w3,7,35,noun", ",", "line 2: '7,35'"),
        ("w1;w2;7\nw1;w3;1,234", ";", "line 2: the rating '1,234'.*decimal point"),
        ("w1;w2;7,5\nw1;w3;1.234", ";", "line 2: the rating '1.234'"),
        ("w1;w2;7\nw1;w3;1.234,5", ";", "line 2: the rating '1.234,5'"),
    ],
)
def test_an_ambiguous_rating_is_named_with_its_line(file, text, delimiter, message):
    with pytest.raises(ValueError, match=message):
        filled().evaluate_word_pairs(file(text), delimiter)


def test_a_header_settles_that_a_whole_number_is_a_fourth_column(file):
    clean = filled().evaluate_word_pairs(file("w1,w2,7\nw1,w3,2\nw1,w4,3"), ",")
    with pytest.warns(UserWarning, match="skipped 1 lines"):
        path = file("a,b,score,votes\nw1,w2,7,1\nw1,w3,2,9\nw1,w4,3,5")
        assert filled().evaluate_word_pairs(path, ",") == clean


@pytest.mark.parametrize(
    ("section", "form"),
    [
        (": royal\t\t\t", "{}\t{}\t{}\t{}\ta note"),
        ('": royal"', '"{}" "{}" "{}" "{}"'),
        ('": royal","","",""', '"{}","{}","{}","{}"'),
        (": royal,,,", "{}, {}, {}, {}"),
        (": royal;;;;", "{};{};{};{};0,5\n;;;;"),
        ('": royal"', '"{} {} {} {}"'),
        (": royal", "{} {} {} {}\tnote"),
        (": royal", "{} {} {} {} 0.5"),
        (": royal", "{} {} {} {}  # a, b, c, d"),
    ],
)
def test_analogies_score_the_same_however_they_were_saved(file, section, form):
    wv = KeyedVectors(3)
    wv[["man", "woman", "king", "queen"]] = [[1, 0, 0], [0, 1, 0], [1, 0, 1], [0, 1, 1]]
    right, wrong = ("MAN", "KING", "WOMAN", "QUEEN"), ("MAN", "KING", "WOMAN", "MAN")
    path = file("\n".join([section, form.format(*right), form.format(*wrong)]))
    accuracy, (royal, _) = wv.evaluate_word_analogies(path)
    assert (accuracy, royal) == (
        0.5,
        {"section": "royal", "correct": [right], "incorrect": [wrong]},
    )


def test_punctuation_may_be_a_word_of_an_analogy(file):
    lines = ["1,000 2,000 3,000 4,000", ', ; " a', '" a " b', "a b c ,"]
    path = file("\n".join([": signs", *lines]))
    signs = filled().evaluate_word_analogies(path, case_insensitive=False, dummy4unknown=True)[1][0]
    assert signs["incorrect"] == [tuple(line.split()) for line in lines]


@pytest.mark.parametrize("word", ["cafe\u0301", "o\u2019clock"])
def test_a_word_that_only_looks_known_is_pointed_out(file, word):
    wv = filled()
    wv[["caf\u00e9", "o'clock"]] = np.eye(2, 4)
    with pytest.warns(UserWarning, match="counts as unknown, though"):
        assert wv.evaluate_word_pairs(file(f"w1\tw2\t1\nw1\tw3\t2\n{word}\tw1\t3"))[2] > 0
    with pytest.warns(UserWarning, match="counts as unknown, though"):
        wv.evaluate_word_analogies(file(f": one\nw1 w2 w3 {word}"))


def test_wide_digits_are_read_and_a_total_is_no_pair(file):
    clean = filled().evaluate_word_pairs(file("w1\tw2\t-1.5\nw1\tw3\t2\nw1\tw4\t4"))
    path = file("w1\tw2\t\u2212\uff11\uff0e\uff15\nw1\tw3\t2\nw1\tw4\t4\nTotal\t\t4.5")
    with pytest.warns(UserWarning, match="skipped 1 lines.*Total"):
        assert filled().evaluate_word_pairs(path) == clean
