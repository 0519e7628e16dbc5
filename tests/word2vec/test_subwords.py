"""FastTextKeyedVectors: n-grams, unseen words, changes and files."""

import copy
import pickle

import ml_dtypes
import numpy as np
import pytest

from tinydnn.word2vec import FastTextKeyedVectors, KeyedVectors, Word2Vec, _subwords
from tinydnn.word2vec._subwords import ngram_buckets

WORDS = [
    "night",
    "nights",
    "a",
    "",
    "naïve",
    "ночь",
    "夜中",
    "🌙s",
    "e\u0301",
    "<>",
    "a\0b",
    "x" * 40,
]
SIZES = [(3, 6), (1, 1), (0, 2), (2, 100), (5, 5), (4, 3), (0, 0)]


def filled(kind=FastTextKeyedVectors, min_n=3, max_n=6, bucket=101, dtype=np.float32):
    wv = kind(20, min_n, max_n, bucket, dtype=dtype)
    wv.index_to_key, wv.key_to_index = [*WORDS], {word: i for i, word in enumerate(WORDS)}
    table = np.random.default_rng(0).normal(size=(len(WORDS) + wv.bucket, 20)).astype(dtype)
    wv.vectors_vocab, wv.vectors_ngrams = table[: len(WORDS)], table[len(WORDS) :]
    if kind is not FastTextKeyedVectors:
        wv.recalc_char_ngram_buckets()
    wv.adjust_vectors()
    return wv


def defined(word, min_n=3, max_n=6, bucket=101):
    """The buckets, from their definition."""
    text, found = f"<{word}>", []
    for start in range(len(text)):
        for end in range(start + max(min_n, 1), min(start + max_n, len(text)) + 1):
            if end > 1 and start < len(text) - 1:
                number = 2166136261
                for byte in np.frombuffer(text[start:end].encode(errors="surrogatepass"), np.int8):
                    number = (number ^ int(byte)) * 16777619 % 2**32
                found.append(number % bucket)
    return found


def split(offsets, buckets):
    assert (offsets.dtype, buckets.dtype, offsets[-1]) == (np.int64, np.int32, len(buckets))
    return [part.tolist() for part in np.split(buckets, offsets[1:])[:-1]]


@pytest.mark.parametrize("sizes", SIZES)
@pytest.mark.parametrize("bucket", [1, 2_000_000, 2**31 - 1])
def test_buckets_follow_their_definition(sizes, bucket):
    words = [*WORDS, "\ud800x", 17]
    found = split(*ngram_buckets(words, *sizes, bucket))
    assert found == [defined(word, *sizes, bucket) for word in words]


@pytest.mark.parametrize("sizes", SIZES)
def test_buckets_are_gensims(sizes):
    hashes = pytest.importorskip("gensim.models.fasttext").ft_ngram_hashes
    found = split(*ngram_buckets(WORDS, *sizes, 2_000_000))
    assert found == [hashes(word, *sizes, 2_000_000) for word in WORDS]


def test_no_words_or_no_buckets_give_no_ngrams():
    assert split(*ngram_buckets([], 3, 6, 10)) == []
    assert split(*ngram_buckets(["word", "other"], 3, 6, 0)) == [[], []]


@pytest.mark.parametrize(
    "query",
    [
        "wv.vectors",
        "wv['nightly']",
        "wv[['night', 'ночью']]",
        "wv.get_vector('nightly', norm=True)",
        "['x' in wv, wv.has_index_for('x'), wv.has_index_for('a'), wv.get_index('x', -5)]",
        "[wv.similarity('nightly', 'night'), wv.distance('nightly', 'knight')]",
        "wv.most_similar(['nightly', 'night'], 'naive', topn=None)",
        "[wv.get_index(word) for word, _ in wv.most_similar(['nightly', 'night'], 'naive')]",
        "wv.most_similar_cosmul(['nightly', 'night'], 'naive', topn=None)",
        "wv.n_similarity(['nightly', 'a'], ['knight'])",
        "wv.get_sentence_vector(['a', 'night', 'nightly'])",
        "len(wv.doesnt_match(['night', 'nightly', 'nights', 'unheard of']))",
        "len(wv.most_similar_to_given('nightly', ['knight', 'day', 'night']))",
        "wv.distances('nightly')",
        "np.concatenate(wv.buckets_word[2:] + [wv.buckets_word[0]])",
    ],
)
@pytest.mark.filterwarnings("ignore:Call to deprecated")
def test_results_are_gensims(query):
    kind = pytest.importorskip("gensim.models.fasttext").FastTextKeyedVectors
    ours, theirs = (eval(query, {"np": np, "wv": wv}) for wv in (filled(), filled(kind)))
    np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-6, strict=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.float16, ml_dtypes.bfloat16])
def test_a_vector_is_the_mean_of_its_rows(dtype, monkeypatch):
    monkeypatch.setattr(_subwords, "_BLOCK", 5)
    wv, error = filled(dtype=dtype), min(32 * float(ml_dtypes.finfo(dtype).eps), 0.02)
    own, ngrams = wv.vectors_vocab.astype(float), wv.vectors_ngrams.astype(float)
    means = [np.mean([own[i], *ngrams[defined(word)]], 0) for i, word in enumerate(WORDS)]
    assert wv.vectors.dtype == dtype and wv["nightly"].dtype == wv["night"].dtype
    np.testing.assert_allclose(wv[WORDS], means, atol=error)
    np.testing.assert_allclose(wv["nightly"], ngrams[defined("nightly")].mean(0), atol=error)


def test_unseen_words_can_be_asked_about():
    wv = filled(bucket=5000)
    assert "nightly" in wv and not wv.has_index_for("nightly") and 99 not in wv
    assert [word for word, _ in wv.most_similar("nightly", topn=2)] == ["nights", "night"]
    assert wv.rank("nightly", "night") == 2 and wv.closer_than("night", "day")
    assert wv.distances("night", ["nightly"])[0] == pytest.approx(wv.distance("night", "nightly"))
    assert wv[[]].shape == (0, 20) and (wv[1] == wv["nights"]).all()


def test_a_word_too_short_for_an_ngram_is_zero():
    wv = filled(min_n=5)
    assert not wv["b"].any() and not wv.get_vector("b", norm=True).any()
    assert (wv["a"] == wv.vectors_vocab[2]).all()


@pytest.mark.parametrize("options", [{"bucket": 0}, {"max_n": 0}])
def test_without_ngrams_only_known_words_have_vectors(options, tmp_path):
    filled(**options).save(tmp_path / "a")
    for wv in (filled(**options), KeyedVectors.load(tmp_path / "a")):
        assert wv.vectors is wv.vectors_vocab and wv.bucket == 0 and "nightly" not in wv
        assert [len(buckets) for buckets in wv.buckets_word] == [0] * len(WORDS)
        with pytest.raises(KeyError, match="'nightly'"):
            wv["nightly"]


@pytest.mark.parametrize("bucket", [0, 101])
def test_vectors_that_were_set_outlast_adjust_vectors(bucket, tmp_path):
    wv, rows = filled(bucket=bucket), np.arange(60).reshape(3, 20) / 60
    wv.vectors_vocab_lockf = np.zeros(len(wv), np.float32)
    wv["night"] = rows[0]
    wv.add_vector("dawn", rows[1])
    (tmp_path / "a.txt").write_text(f"1 20\nnights {' '.join(map(str, rows[2]))}\n")
    wv.intersect_word2vec_format(tmp_path / "a.txt")
    wv.adjust_vectors()
    np.testing.assert_allclose(wv[["night", "dawn", "nights"]], rows, atol=1e-5)
    assert wv.vectors_vocab_lockf[-2:].tolist() == [0, 1]


@pytest.mark.parametrize("mmap", [None, "r", "c"])
@pytest.mark.parametrize("kind", [KeyedVectors, FastTextKeyedVectors])
def test_save_keeps_everything(kind, mmap, tmp_path):
    wv = filled(min_n=np.int64(2), max_n=4)
    wv.vectors_ngrams_lockf = np.arange(101, dtype=np.float32)
    wv.save(tmp_path / "a")
    loaded = kind.load(tmp_path / "a", mmap=mmap)
    assert type(loaded) is FastTextKeyedVectors
    np.testing.assert_equal(vars(loaded), vars(wv))
    for table in (loaded.vectors, loaded.vectors_vocab, loaded.vectors_ngrams):
        assert isinstance(table, np.memmap) == bool(mmap)
    loaded.adjust_vectors()
    assert loaded.most_similar("nightly") == wv.most_similar("nightly")
    loaded["night"] = np.ones(20)
    assert (loaded["night"] == 1).all()


def test_copies_keep_their_ngrams():
    wv = filled()
    for other in (copy.deepcopy(wv), pickle.loads(pickle.dumps(wv))):
        assert (other["nightly"] == wv["nightly"]).all()


def test_a_file_of_another_kind_names_its_reader(tmp_path):
    filled().save(tmp_path / "subwords")
    KeyedVectors(2).save(tmp_path / "words")
    with pytest.raises(ValueError, match=r"use KeyedVectors\.load"):
        FastTextKeyedVectors.load(tmp_path / "words")
    with pytest.raises(ValueError, match=r"use FastTextKeyedVectors\.load"):
        Word2Vec.load(tmp_path / "subwords")
    with pytest.raises(TypeError, match="has no n-grams"):
        FastTextKeyedVectors.load_word2vec_format(tmp_path / "words")


@pytest.mark.parametrize(
    ("arguments", "name"),
    [((-1, 6, 10), "min_n"), ((3, 6.0, 10), "max_n"), ((3, 6, 2**31), "bucket")],
)
def test_a_bad_setting_is_named(arguments, name):
    with pytest.raises(ValueError, match=f"{name} must be an integer"):
        FastTextKeyedVectors(4, *arguments)


def test_tables_of_the_wrong_shape_are_refused(tmp_path):
    wv = filled()
    wv.vectors_ngrams = wv.vectors_ngrams[:50]
    for call in (wv.adjust_vectors, lambda: wv["nightly"], lambda: wv.save(tmp_path / "a")):
        with pytest.raises(ValueError, match=r"vectors_ngrams must have shape \(101, 20\)"):
            call()
