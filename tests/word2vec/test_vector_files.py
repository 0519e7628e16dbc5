"""Word2vec's formats, and KeyedVectors' own."""

import bz2
import gzip
import os
import pickle
import re
import tracemalloc

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tinydnn
from tinydnn.word2vec import KeyedVectors, _formats, _storage

WORDS = ["the", "café", "a\xa0b", "猫"]
# The last row's bytes are all spaces and line ends.
ROWS = np.float32([[1, -2.5], [1e-30, 3e30], [0.1, 1 / 3], np.frombuffer(b" \n\r \n\n\n\n", "<f4")])
TEXT = (
    "4 2\n" + "".join(f"{w} {a!s} {b!s}\n" for w, (a, b) in zip(WORDS, ROWS, strict=True))
).encode()
ENTRIES = [word.encode() + b" " + row.tobytes() for word, row in zip(WORDS, ROWS, strict=True)]
BINARY = b"4 2\n" + b"".join(ENTRIES)
BOM = b"\xef\xbb\xbf"
AS_BINARY = {"binary": True}


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def filled(kind=KeyedVectors):
    wv = kind(2)
    wv.add_vectors(WORDS, ROWS)
    return wv


def written(data, name="vectors"):
    with open(name, "wb") as file:
        file.write(data)
    return name


def contents(name):
    with open(name, "rb") as file:
        return file.read()


def assert_whole(wv, count=4):
    assert wv.index_to_key == WORDS[:count] == list(wv.key_to_index)
    np.testing.assert_array_equal(wv.vectors, ROWS[:count], strict=True)
    assert wv.vectors.flags.writeable and wv.vector_size == 2


@pytest.mark.parametrize(("binary", "data"), [(False, TEXT), (True, BINARY)])
@pytest.mark.parametrize(
    ("name", "expand"), [("v", bytes), ("v.gz", gzip.decompress), ("v.bz2", bz2.decompress)]
)
def test_the_bytes_are_word2vecs_and_load_again(binary, data, name, expand):
    filled().save_word2vec_format(name, binary=binary)
    assert expand(contents(name)) == data
    assert_whole(KeyedVectors.load_word2vec_format(name, binary=binary))


# gensim leaves a GloVe file open.
@pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)
@pytest.mark.parametrize(("binary", "header"), [(False, True), (True, True), (False, False)])
def test_files_pass_both_ways_with_gensim(binary, header):
    gensims = pytest.importorskip("gensim.models").KeyedVectors
    for writer, reader in ((KeyedVectors, gensims), (gensims, KeyedVectors)):
        wv = writer(2)
        wv.add_vectors(WORDS[::-1], ROWS[::-1])
        wv.expandos["count"] = np.array([1, 5, 7, 9])
        wv.save_word2vec_format("v.gz", binary=binary, write_header=header)
        wv = reader.load_word2vec_format("v.gz", binary=binary, no_header=not header)
        assert_whole(wv)
        assert wv.expandos["count"].tolist() == [4, 3, 2, 1]


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (BOM + TEXT.replace(b"\n", b" \r\n"), {}),
        (b"\n" + TEXT.replace(b"\n", b"\n\n") + b"  \n", {}),
        (TEXT.replace(b" ", b"\t").rstrip(), {}),
        (TEXT.replace(b"\n", b"\r\r"), {}),
        (TEXT.replace(b"\n", b"\r\r\n"), {}),
        (b"\r" + TEXT[4:].replace(b"\n", b"\r"), {"no_header": True}),
        (TEXT.replace(b"the ", b"the\t"), {}),
        (TEXT[4:].replace(b" ", b"\t"), {"no_header": True}),
        (re.sub(rb"(?m)^(\S+) ", rb"\1\t", TEXT[4:]), {"no_header": True}),
        (BOM + TEXT[4:] + b"\n", {"no_header": True}),
        (TEXT.decode().encode("utf-16"), {"encoding": "utf-16"}),
        (BOM + b"4 2\r\n" + b"\r\n".join(ENTRIES) + b"\n\n", AS_BINARY),
        (b"4 2\n" + b"\n".join(ENTRIES) + b"\n", AS_BINARY),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(data, options):
    assert_whole(KeyedVectors.load_word2vec_format(written(data), **options))


ODD = [
    *("a\tb", "a\t1", "\t", "end\r", "\r", "\rstart", "a\rb", "", "#", '"', "1", "a\ufeff"),
    *(chr(code) for code in (0, 1, 11, 12, 26, 28, 30, 0x85, 0xA0, 0x2028, 0x3000)),
]
FORMS = pytest.mark.parametrize(("binary", "header"), [(False, True), (True, True), (False, False)])


def assert_odd_words_pass(writer, reader, binary, header):
    odd = ODD + ["a\nb", "end\n", "\r\nstart"] * binary
    for first in range(len(odd)):
        words, wv = odd[first:] + odd[:first], writer(2)
        wv.add_vectors(words, np.arange(2.0 * len(words)).reshape(-1, 2))
        wv.save_word2vec_format("v", binary=binary, write_header=header)
        loaded = reader.load_word2vec_format("v", binary=binary, no_header=not header)
        assert loaded.index_to_key == words
        np.testing.assert_array_equal(loaded.vectors, wv.vectors)


@FORMS
def test_a_word_may_hold_other_whitespace_and_control_characters(binary, header):
    assert_odd_words_pass(KeyedVectors, KeyedVectors, binary, header)


@pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)
@FORMS
def test_odd_words_pass_both_ways_with_gensim(binary, header):
    gensims = pytest.importorskip("gensim.models").KeyedVectors
    assert_odd_words_pass(gensims, KeyedVectors, binary, header)
    assert_odd_words_pass(KeyedVectors, gensims, binary, header)


@FORMS
@settings(max_examples=5 * settings.default.max_examples)
@given(words=st.lists(st.text("a1\t\r\n\x0c\0 \ufeff", max_size=3), max_size=4, unique=True))
def test_words_are_refused_or_come_back_the_same(words, binary, header):
    wv = KeyedVectors(2)
    wv.add_vectors([*words, "last"], np.ones((len(words) + 1, 2)))
    try:
        wv.save_word2vec_format("v", binary=binary, write_header=header)
    except ValueError:
        assert set("".join(words)) & set(" \n\ufeff")
    else:
        loaded = KeyedVectors.load_word2vec_format("v", binary=binary, no_header=not header)
        assert loaded.index_to_key == wv.index_to_key


def test_binary_entries_may_straddle_the_chunks_that_are_read(monkeypatch):
    for size in range(8, 30):
        monkeypatch.setattr(_formats, "_CHUNK", size)
        assert_whole(KeyedVectors.load_word2vec_format(written(BINARY), binary=True))


@pytest.mark.parametrize(("data", "options"), [(TEXT, {}), (BINARY, AS_BINARY)])
def test_a_limit_reads_only_the_start(data, options):
    assert_whole(KeyedVectors.load_word2vec_format(written(data[:-18]), limit=2, **options), 2)
    assert_whole(KeyedVectors.load_word2vec_format(written(data), limit=9, **options))


def test_a_repeated_word_keeps_its_first_vector():
    with pytest.warns(UserWarning, match="'the'"):
        assert_whole(KeyedVectors.load_word2vec_format(written(b"5" + TEXT[1:] + b"the 0 0\n")))


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (b"", {}, "empty"),
        (b"\n", AS_BINARY, "empty"),
        (TEXT[:-18], {}, "line 5.*truncated"),
        (BINARY[:-1], AS_BINARY, "truncated"),
        (b"999999999999" + TEXT[1:], {}, "after 4 vectors.*overstates"),
        (b"999999999999" + BINARY[1:], AS_BINARY, "after 4 vectors.*overstates"),
        (b"4 999999999999" + TEXT[3:], {}, "line 2: 'the' has 2 numbers, not 999"),
        (b"4 999999999999" + BINARY[3:], AS_BINARY, "size 999,999,999,999, is wrong"),
        (b"3" + TEXT[1:], {}, "more vectors than the 3"),
        (TEXT, AS_BINARY, "leave out binary=True"),
        (BINARY, {}, "pass binary=True"),
        (BINARY, {"encoding": "latin-1"}, "pass binary=True"),
        (TEXT[4:], {}, "pass no_header=True"),
        (TEXT, {"no_header": True}, "leave out no_header=True"),
        (TEXT.replace("é".encode(), b"\xe9"), {}, r"not utf-8 at .*caf\\xe9.*encoding"),
        (BINARY.replace("é".encode(), b"\xe9"), AS_BINARY, r"caf\\xe9.*encoding"),
        (TEXT.replace(b"-2.5", b"-2,5"), {}, "line 2.*'-2,5'"),
        (TEXT[:-2] + bytes(2), {}, "line 5"),
        (b"2 1\na\t1\nb\t1 2\n", {}, "line 3: 'b' has 2 numbers"),
        (b"2 1\n\x0c 1\n\x01\ta 2\n", AS_BINARY, "leave out binary=True"),
        (TEXT.replace(b"-2.5", b"1e99"), {}, "too large for float32"),
    ],
)
def test_a_bad_file_is_explained_in_little_memory(data, options, message):
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=f"'vectors'.*{message}"):
            KeyedVectors.load_word2vec_format(written(data), **options)
        assert tracemalloc.get_traced_memory()[1] < 10_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(("name", "compress"), [("v.gz", gzip.compress), ("v.bz2", bz2.compress)])
def test_bad_compression_is_explained(name, compress):
    for data, message in ((compress(TEXT)[:-12], "truncated"), (TEXT, "cannot be decompressed")):
        with pytest.raises(ValueError, match=f"{name}.*{message}"):
            KeyedVectors.load_word2vec_format(written(data, name))


def test_a_failed_save_leaves_the_old_file(monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    wv = filled()
    monkeypatch.setattr(os, "fsync", interrupt)
    for save in (wv.save, wv.save_word2vec_format):
        with pytest.raises(KeyboardInterrupt):
            save(written(b"old"))
        assert contents("vectors") == b"old"
    wv["New York"] = [0, 0]
    with pytest.raises(ValueError, match="'New York' holds whitespace"):
        wv.save_word2vec_format("vectors")
    assert os.listdir() == ["vectors"] and contents("vectors") == b"old"


def test_attributes_that_were_set_directly_are_saved_whole_or_refused():
    wv = KeyedVectors(2)
    wv.index_to_key, wv.vectors = WORDS, ROWS
    wv.save_word2vec_format("v")
    assert contents("v") == TEXT
    wv.index_to_key = WORDS[:3]
    for save in (wv.save, wv.save_word2vec_format):
        with pytest.raises(ValueError, match="3 keys, but 4 vectors"):
            save("v")


def test_intersecting_sets_and_locks_shared_words_only_if_the_file_is_good():
    wv = KeyedVectors(2)
    wv.add_vectors(["other", "the"], [[7, 7], [8, 8]])
    for data, message in ((TEXT[:-18], "truncated"), (b"1 1\nthe 1\n", "vector_size is 2")):
        with pytest.raises(ValueError, match=message):
            wv.intersect_word2vec_format(written(data))
    assert wv["the"].tolist() == [8, 8]
    wv.intersect_word2vec_format(written(BINARY), binary=True)
    assert (wv.vectors.tolist(), wv.vectors_lockf.tolist()) == ([[7, 7], [1, -2.5]], [1, 0])


@pytest.mark.parametrize("name", ["v.kv", "v.kv.gz"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, ml_dtypes.bfloat16])
def test_save_keeps_everything(name, dtype):
    keys, wv = ["New York\n", 7, "7", np.int64(9), "", "\udce9"], KeyedVectors(1, dtype=dtype)
    wv.add_vectors(keys, np.arange(6)[:, None] / 3)
    wv.set_vecattr(7, "count", 2**40)
    wv.set_vecattr("7", "tag", "noun")
    wv.vectors_lockf = np.arange(6, dtype=np.float32)
    wv.save(name)
    loaded = KeyedVectors.load(name)
    np.testing.assert_equal(vars(loaded), vars(wv))
    assert loaded.vectors.dtype == dtype and loaded.vectors.flags.writeable


def test_keys_stay_out_of_the_checkpoints_limited_header():
    wv = KeyedVectors(1)
    wv.add_vectors([f"word{number}" for number in range(5000)], np.zeros((5000, 1)))
    wv.save("v")
    assert int.from_bytes(contents("v")[:8], "little") < 2000


def test_save_keeps_two_surrogates_apart_from_the_character_that_they_would_encode():
    wv = KeyedVectors(1)
    wv.add_vectors(["\ud83d\ude00", "\U0001f600"], [[1], [2]])
    wv.save("v")
    assert KeyedVectors.load("v").index_to_key == wv.index_to_key


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda: written(pickle.dumps(WORDS), "v"), "pickle.*save_word2vec_format"),
        (lambda: written(TEXT, "v"), "load_word2vec_format"),
        (lambda: (filled().save("v"), written(contents("v")[:-1], "v")), "truncated"),
        (lambda: tinydnn.save([1], "v"), "something else"),
        (lambda: tinydnn.save({"kind": "", "version": 2, "state": {}}, "v"), "version 2.*upgrade"),
        (lambda: _storage.save_state("v", "Word2Vec", {}), "use Word2Vec.load"),
        (lambda: _storage.save_state("v", "KeyedVectors", {}), "damaged"),
    ],
)
def test_load_says_what_else_a_file_is(write, message):
    write()
    with pytest.raises(ValueError, match=f"'v'.*{message}"):
        KeyedVectors.load("v")


PIECES = st.binary(max_size=3) | st.sampled_from([b" ", b"\n", b"9" * 14, b"-", b"nan", b'"', b"0"])


@pytest.mark.filterwarnings("ignore:.*repeats")
@pytest.mark.parametrize("form", ["text", "binary", "glove", "own"])
@settings(max_examples=10 * settings.default.max_examples)
@given(edits=st.lists(st.tuples(st.integers(0, 999), st.integers(0, 3), PIECES), max_size=3))
def test_a_damaged_file_loads_consistently_or_is_named_in_a_value_error(form, edits):
    if not os.path.exists("own"):
        filled().save("own")
    data = bytearray(
        {"text": TEXT, "binary": BINARY, "glove": TEXT[4:]}.get(form) or contents("own")
    )
    for place, length, piece in edits:
        start = place % len(data)
        data[start : start + (len(piece) if form == "own" else length)] = piece
    options = {"binary": form == "binary", "no_header": form == "glove"}
    try:
        if form == "own":
            wv = KeyedVectors.load(written(data))
        else:
            wv = KeyedVectors.load_word2vec_format(written(data), **options)
    except ValueError as error:
        assert edits and "'vectors'" in str(error)
    else:
        assert wv.vectors.shape == (len(wv), wv.vector_size)
