"""Reading a corpus, however it was saved, in memory that does not grow with it."""

import bz2
import gzip
import io
import re
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tinydnn.word2vec import LineSentence, Word2Vec, _corpus

WORDS = ["the", "café", "naïve", "Straße", "a,b", "x"]
SENTENCES = np.random.default_rng(0).choice(WORDS, (60, 9)).tolist()
TEXT = "".join(" ".join(words) + "\n" for words in SENTENCES)


def learnt(*sentences, **options):
    wv = Word2Vec(*sentences, vector_size=16, epochs=1, sample=0, **options).wv
    return wv.index_to_key, wv.vectors.tolist()


@pytest.mark.parametrize(
    ("name", "data", "encoding"),
    [
        ("plain.txt", TEXT.encode(), "utf-8"),
        ("bom.txt", TEXT.encode("utf-8-sig"), "UTF8"),
        ("crlf.txt", TEXT.replace("\n", "\r\n").encode(), "utf-8"),
        ("cr.txt", TEXT.replace("\n", "\r").encode(), "utf-8"),
        ("blank.txt", ("\n" + TEXT.replace("\n", " \n\t\n\n")).encode(), "utf-8"),
        ("tabs.txt", TEXT.replace(" ", "\t ").rstrip().encode(), "utf-8"),
        ("bom.txt.gz", gzip.compress(TEXT.encode("utf-8-sig")), "utf-8"),
        ("plain.BZ2", bz2.compress(TEXT.encode()), "utf-8"),
        ("wide.txt", TEXT.encode("utf-16"), "utf-16"),
        ("windows.txt", TEXT.encode("cp1252"), "cp1252"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_gives_the_vectors_that_its_words_do(name, data, encoding, tmp_path):
    (path := tmp_path / name).write_bytes(data)
    expected = learnt(SENTENCES)
    assert learnt(corpus_file=path, encoding=encoding) == expected
    assert learnt(LineSentence(str(path), encoding=encoding)) == expected
    assert list(LineSentence(path, encoding=encoding)) == SENTENCES


def test_any_iterable_gives_the_vectors_that_a_list_does():
    expected = learnt(SENTENCES)
    assert learnt(iter(words) for words in SENTENCES) == expected
    assert learnt([[], *map(tuple, SENTENCES)]) == expected
    assert learnt(LineSentence(io.BytesIO(TEXT.encode("utf-8-sig")))) == expected
    assert learnt(LineSentence(io.StringIO(TEXT))) == expected


@settings(max_examples=10 * settings.default.max_examples)
@given(
    st.text(st.sampled_from("ab \t\r\n\xa0é") | st.characters(codec="utf-8", min_codepoint=1)),
    st.integers(1, 9),
)
def test_any_text_read_in_any_pieces_gives_the_words_of_its_lines(text, chunk):
    expected = [words for line in re.split("[\r\n]", text) if (words := line.split())]
    with mock.patch.object(_corpus, "_CHUNK", chunk):
        assert list(LineSentence(io.BytesIO(text.encode("utf-8-sig")))) == expected


def test_lines_are_limited_and_cut_as_asked():
    found = LineSentence(io.StringIO("a b c\n\nd e\nf\n"), max_sentence_length=2, limit=3)
    assert list(found) == list(found) == [["a", "b"], ["c"], ["d", "e"]]


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("latin.txt", TEXT.encode("cp1252"), "latin.txt' is not utf-8 at .*encoding"),
        ("wide.txt", "a b".encode("utf-16-le"), "wide.txt' .* NUL.*encoding"),
        ("empty.txt", b"", "corpus is empty"),
        ("blank.txt", b"\xef\xbb\xbf \n\n", "corpus is empty"),
        ("cut.gz", gzip.compress(TEXT.encode())[:-20], "cut.gz' is truncated"),
        ("text.bz2", TEXT.encode(), "cannot be decompressed"),
        ("word.txt", b"x" * (2**24 + 2**19), "word of over"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_explained(name, data, message, tmp_path):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(ValueError, match=message):
        Word2Vec(corpus_file=tmp_path / name)


@pytest.mark.parametrize(
    ("sentences", "message"),
    [
        ("corpus.txt", "pass a path as corpus_file"),
        ([["fine"], "not split"], "sentence 1 is the string 'not split'"),
        ([[["too"], ["deep"]]], "sentence 0 is not a list of words"),
        ([None], "sentence 0 is not a list of words"),
    ],
)
def test_what_is_not_lists_of_words_is_explained(sentences, message):
    with pytest.raises(TypeError, match=message):
        Word2Vec(sentences)


def test_memory_stays_level_at_ten_times_the_corpus(python):
    code = """
from tinydnn.word2vec import Word2Vec
words = [str(n) for n in range(2000)]
for lines in (600, 6000):
    Word2Vec((words for _ in range(lines)), vector_size=16, epochs=1, window=1, sample=1e-5)
    print(int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) / 1024)
"""
    small, large = map(float, python(code).split())
    assert large - small < 12  # the larger one's word numbers alone take 48 MB
