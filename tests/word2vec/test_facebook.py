"""Reading fastText's .bin files."""

import bz2
import gzip
import lzma
import struct
import tracemalloc
import warnings

import numpy as np
import pytest

from tinydnn.word2vec import KeyedVectors, _facebook, load_facebook_vectors
from tinydnn.word2vec._command import main
from tinydnn.word2vec._subwords import ngram_buckets

WORDS = ["the", "</s>", "café", "猫", "long" * 30]
MATRIX = np.random.default_rng(0).normal(size=(len(WORDS) + 11, 3)).astype("<f4")
COMPRESSORS = {"": bytes, ".gz": gzip.compress, ".bz2": bz2.compress, ".xz": lzma.compress}
FORMATS = pytest.mark.parametrize("version", [None, 11, 12])


def model(version=12, words=WORDS, labels=(), encoding="utf-8", **changes):
    """The bytes of a model. Files with no version are in the old format."""
    true = dict(dim=3, kind=2, bucket=11, max_n=4, count=len(words), pruned=-1, quantized=0)
    dim, kind, bucket, max_n, count, pruned, quantized = (true | changes).values()
    parts = [struct.pack("<2i", 793712314, version)] if version else []
    parts.append(struct.pack("<12id", dim, 5, 5, 1, 5, 1, 2, kind, bucket, 2, max_n, 100, 1e-4))
    parts.append(struct.pack("<3iq", count + len(labels), count, len(labels), 1000))
    parts += [struct.pack("<q", pruned)] if version else []
    for index, word in enumerate([*words, *labels]):
        parts.append(word.encode(encoding) + b"\0" + struct.pack("<qb", 90 - index, word in labels))
    for rows, matrix in ((count + bucket, MATRIX[: len(words) + bucket]), (2, MATRIX[:2])):
        parts += [bytes([quantized])] if version else []
        parts.append(struct.pack("<2q", rows, dim) + matrix.tobytes())
    return b"".join(parts)


@pytest.fixture
def written(tmp_path):
    def write(data, suffix=""):
        (path := tmp_path / f"model.bin{suffix}").write_bytes(COMPRESSORS[suffix](data))
        return path

    return write


@FORMATS
@pytest.mark.parametrize("suffix", COMPRESSORS)
@pytest.mark.parametrize("chunk", [7, 1 << 20])
def test_a_model_is_read(version, suffix, chunk, written, monkeypatch):
    monkeypatch.setattr(_facebook, "_CHUNK", chunk)
    path = written(model(version), suffix)
    wv = load_facebook_vectors(path)
    assert (wv.index_to_key, wv.vector_size, wv.min_n, wv.max_n, wv.bucket) == (WORDS, 3, 2, 4, 11)
    assert wv.get_vecattr("café", "count") == 88 and _facebook.is_model(path)
    assert (np.vstack([wv.vectors_vocab, wv.vectors_ngrams]) == MATRIX).all()
    rows = {word: len(WORDS) + ngram_buckets([word], 2, 4, 11)[1] for word in ("café", "tea")}
    np.testing.assert_allclose(wv["café"], MATRIX[[2, *rows["café"]]].mean(0), atol=1e-6)
    np.testing.assert_allclose(wv["tea"], MATRIX[rows["tea"]].mean(0), atol=1e-6)


@pytest.mark.parametrize("changes", [{"bucket": 0}, {"max_n": 0}])
def test_a_model_without_ngrams(changes, written):
    wv = load_facebook_vectors(written(model(**changes)))
    assert (wv.vectors == MATRIX[:5]).all() and "tea" not in wv


def test_labels_in_a_model_of_words_are_left_out(written):
    assert load_facebook_vectors(written(model(labels=["__label__x"]))).index_to_key == WORDS


def test_words_in_another_encoding_are_decoded_or_escaped(written):
    path = written(model(words=["a", "café"], encoding="latin-1"))
    assert load_facebook_vectors(path, "latin-1").index_to_key == ["a", "café"]
    with pytest.warns(UserWarning, match="1 words that are not utf-8") as caught:
        assert load_facebook_vectors(path).index_to_key == ["a", "caf\\xe9"]
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (model(kind=3, labels=["__label__x"]), "supervised"),
        (model(None, kind=3), "supervised"),
        (model(kind=3, quantized=1, pruned=4), r"quantized \(\.ftz\)"),
        (model(quantized=1), "is quantized"),
        (model(pruned=4), "is quantized"),
        (model(13), "version 13"),
        (model(dim=-3), "settings are impossible"),
        (model(bucket=-1), "settings are impossible"),
        (model(dim=2), "damaged"),
        (model(dim=2**31 - 1), "truncated"),
        (model(bucket=2**31 - 1), "truncated"),
        (model(count=2**31 - 1), "truncated"),
        (model(count=4), "damaged"),
        (model(words=["a", "b", "a"]), "repeats 'a'"),
        (model()[:92] + bytes(1000), "damaged"),
        (model().replace(struct.pack("<2q", 16, 3), struct.pack("<2q", 2**60, 3)), "its matrix is"),
        (model() + b"\0", "more bytes follow"),
        (b"", "does not start as a fastText model"),
        (b"1 30\nword " + bytes(120), "use KeyedVectors.load_word2vec_format"),
        (b"1 30\nword" + b" 0.5" * 30, "use KeyedVectors.load_word2vec_format"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.parametrize("suffix", ["", ".gz"])
def test_a_bad_file_is_explained_in_little_memory(data, message, suffix, written):
    path = written(data, suffix)
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=f"model.bin.*{message}"):
            load_facebook_vectors(path)
        assert tracemalloc.get_traced_memory()[1] < 5_000_000
    finally:
        tracemalloc.stop()


@FORMATS
@pytest.mark.parametrize("suffix", ["", ".gz"])
def test_a_file_that_is_cut_anywhere_is_refused(version, suffix, written):
    path = written(model(version), suffix)
    data = path.read_bytes()
    for size in range(len(data)):
        path.write_bytes(data[:size])
        with pytest.raises(ValueError, match=r"truncated|does not start as|decompressed"):
            load_facebook_vectors(path)


@FORMATS
@pytest.mark.filterwarnings("ignore:.*escaped", "ignore::RuntimeWarning")
def test_a_changed_byte_gives_a_value_error_or_a_model_of_the_same_size(version, written):
    data, refused = model(version), 0
    for place in range(len(data)):
        for bits in (1, 0x40, 0xFF):
            path = written(data[:place] + bytes([data[place] ^ bits]) + data[place + 1 :])
            try:
                assert load_facebook_vectors(path).vectors.shape == (5, 3)
            except ValueError as error:
                refused += 1
                assert "model.bin" in str(error)
    assert refused > 100


def test_damage_that_only_the_compressors_checksum_shows_is_found(written):
    path = written(b"", ".gz")
    path.write_bytes(gzip.compress(model(), 0).replace(MATRIX[7].tobytes(), bytes(12)))
    with pytest.raises(ValueError, match="CRC"):
        load_facebook_vectors(path)


@FORMATS
@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_other_readers_name_this_one(version, suffix, written):
    path = written(model(version), suffix)
    for options in ({}, {"binary": True}, {"no_header": True}):
        with pytest.raises(ValueError, match="use load_facebook_vectors"):
            KeyedVectors.load_word2vec_format(path, **options)
    with pytest.raises(ValueError, match="use load_facebook_vectors"):
        KeyedVectors.load(path)


def test_a_saved_file_is_no_model(tmp_path):
    KeyedVectors(2).save(tmp_path / "a")
    assert not _facebook.is_model(tmp_path / "a")
    with pytest.raises(ValueError, match=r"use load\(\)"):
        load_facebook_vectors(tmp_path / "a")


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        ("lee_fasttext.bin", "utf-8"),
        ("lee_fasttext_new.bin", "utf-8"),
        ("non_ascii_fasttext.bin", "utf-8"),
        ("cp852_fasttext.bin", "cp852"),
        ("cp852_fasttext.bin", "utf-8"),
        ("crime-and-punishment.bin", "utf-8"),
        ("toy-model.bin", "utf-8"),
        ("toy-model-pretrained.bin", "utf-8"),
    ],
)
def test_real_models_read_as_in_gensim(name, encoding):
    path = pytest.importorskip("gensim.test.utils").datapath(name)
    theirs = pytest.importorskip("gensim.models.fasttext").load_facebook_vectors(path, encoding)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*escaped")
        ours = load_facebook_vectors(path, encoding)
    for attribute in ("index_to_key", "key_to_index", "min_n", "max_n", "bucket"):
        assert getattr(ours, attribute) == getattr(theirs, attribute)
    assert (ours.expandos["count"] == theirs.expandos["count"]).all()
    assert (ours.vectors_vocab == theirs.vectors_vocab).all()
    assert (ours.vectors_ngrams == theirs.vectors_ngrams).all()
    words = [*ours.index_to_key, "unheard-of", "příliš", "преступления"]
    np.testing.assert_allclose(ours[words], theirs[words], atol=1e-6, strict=True)


def test_gensims_supervised_model_is_refused():
    path = pytest.importorskip("gensim.test.utils").datapath("pang_lee_polarity_fasttext.bin")
    with pytest.raises(ValueError, match="supervised"):
        load_facebook_vectors(path)


def test_the_command_tells_a_model_from_word2vecs_binary_format(written, capsys):
    path = written(model(), ".gz")
    assert main(["similar", str(path), "cafés", "-n", "1"]) == 0
    ((word, cosine),) = load_facebook_vectors(path).most_similar("cafés", topn=1)
    assert capsys.readouterr().out == f"{word}\t{cosine:.4f}\n"
