"""Reading a corpus, however it was saved, in memory that does not grow with it."""

import bz2
import gzip
import io
import logging
import os
import pickle
import re
import sys
import tempfile
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tinydnn.word2vec import LineSentence, PathLineSentences, Text8Corpus, Word2Vec, _readers
from tinydnn.word2vec._corpus import Corpus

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
    assert list(Text8Corpus(path, 9, encoding=encoding)) == SENTENCES
    assert learnt(PathLineSentences(tmp_path, encoding=encoding)) == expected


def numbered(sentences):
    """The sentences that a Corpus's file holds, once its other attributes agree with them."""
    corpus = Corpus(sentences)
    corpus.file.seek(0)
    numbers = np.frombuffer(corpus.file.read(), np.int32)
    *parts, _ = np.split(numbers, np.flatnonzero(numbers < 0) + 1)
    found = [[corpus.words[number] for number in part[:-1]] for part in parts]
    assert corpus.words == list(dict.fromkeys(word for words in found for word in words))
    assert corpus.counts.tolist() == np.bincount(numbers[numbers >= 0]).tolist()
    lengths = list(map(len, found))
    assert (corpus.sentences, corpus.total_words) == (len(found), sum(lengths))
    assert corpus.longest == max(lengths)
    return found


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
    with mock.patch.object(_readers, "_CHUNK", chunk):
        assert list(LineSentence(io.BytesIO(text.encode("utf-8-sig")))) == expected
        if expected:
            assert numbered(LineSentence(io.BytesIO(text.encode("utf-8-sig")))) == expected


def test_every_character_splits_words_or_does_not_as_in_python():
    text = "x".join(map(chr, range(1, sys.maxunicode + 1))).replace("\n", "")
    assert list(LineSentence(io.StringIO(text))) == [text.split()]


def test_words_of_every_kind_are_told_apart_as_in_a_dict():
    words = ["1", 1, np.int64(1), np.str_("1"), "", "a b", "\0", "\ud83d\ude00", "😀", 2**70]
    assert numbered([words, [], words[::-1]]) == [words, words[::-1]]
    assert len(Corpus([words]).words) == 8


def test_many_similar_words_keep_their_own_numbers():
    sentences = [[f"{n:0{width}}" for n in range(30000)] for width in (1, 8, 16, 17, 40)] * 2
    assert numbered(sentences) == sentences
    file = LineSentence(io.StringIO("\n".join(map(" ".join, sentences))))
    assert numbered(file) == list(file) == sentences


def test_reading_reports_its_progress(caplog):
    with caplog.at_level(logging.INFO):
        Corpus(SENTENCES, 25)
    assert caplog.messages == [f"read {n} sentences, 6 distinct words" for n in (25, 50)]


def test_text8_is_cut_by_length_alone():
    found = Text8Corpus(io.StringIO(" a b\nc d\n\ne"), 3)
    assert list(found) == numbered(found) == [["a", "b", "c"], ["d", "e"]]


def test_a_folder_is_read_in_the_order_of_names_with_a_limit_for_each_file(tmp_path):
    (tmp_path / "b.gz").write_bytes(gzip.compress(b"e\nf\ng"))
    (tmp_path / "a").write_text("a b c\nd")
    found = PathLineSentences(tmp_path, 2, 2)
    assert list(found) == numbered(found) == [["a", "b"], ["c"], ["d"], ["e"], ["f"]]
    assert list(PathLineSentences(tmp_path / "a")) == [["a", "b", "c"], ["d"]]
    with pytest.raises(ValueError, match="missing' is neither a folder nor a file"):
        PathLineSentences(tmp_path / "missing")


@pytest.mark.parametrize("options", [{}, {"max_sentence_length": 7}])
def test_the_readers_give_gensims_sentences(options, tmp_path):
    gensim = pytest.importorskip("gensim.models.word2vec")
    (tmp_path / "long").write_text(TEXT.replace("\n", " ") * 50, "utf-8")
    (tmp_path / "lines").write_text(TEXT, "utf-8")
    for reader, path in ((Text8Corpus, tmp_path / "long"), (PathLineSentences, tmp_path)):
        theirs = getattr(gensim, reader.__name__)(str(path), **options)
        assert list(reader(path, **options)) == list(theirs)


def test_a_subclass_of_a_reader_gives_its_own_sentences():
    class Reversed(LineSentence):
        def __iter__(self):
            return (words[::-1] for words in super().__iter__())

    assert numbered(Reversed(io.StringIO("a b\n"))) == [["b", "a"]]


def test_an_open_pipe_gives_each_line_as_it_comes():
    out, into = os.pipe()
    with open(out) as source, open(into, "w") as sink:
        print("a b\nc", file=sink, flush=True)
        assert [next(iter(LineSentence(source))) for _ in range(2)] == [["a", "b"], ["c"]]


def test_a_pickle_finds_line_sentence_where_the_first_release_had_it():
    assert pickle.loads(b"ctinydnn.word2vec._corpus\nLineSentence\n.") is LineSentence


@pytest.mark.parametrize("corpus", ["repeat([])", "[repeat('a')]"])
def test_a_signal_interrupts_an_endless_corpus(corpus, python):
    code = f"""
import signal
from itertools import repeat
from tinydnn.word2vec import Word2Vec
signal.signal(signal.SIGALRM, signal.default_int_handler)
try:
    signal.setitimer(signal.ITIMER_REAL, 0.05)
    Word2Vec({corpus})
except KeyboardInterrupt:
    print("interrupted")
"""
    assert python(code) == "interrupted\n"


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


@pytest.mark.parametrize("kind", [tempfile.NamedTemporaryFile, tempfile.SpooledTemporaryFile])
def test_a_temporary_file_in_text_mode_is_read(kind):
    with kind(mode="w+") as file:
        file.write("a b\nc\n")
        assert list(LineSentence(file)) == [["a", "b"], ["c"]]
