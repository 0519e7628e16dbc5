"""Training FastText and hierarchical softmax: what they learn, that they repeat, and saving."""

import pickle
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from twins import switched

import tinydnn
from tinydnn.nn import functional as F
from tinydnn.word2vec import (
    CallbackAny2Vec,
    FastText,
    KeyedVectors,
    Text8Corpus,
    Word2Vec,
    negative_sampling_loss,
)

STEMS = ("walk", "drink", "sing", "build")
both = pytest.mark.parametrize("sg", [0, 1], ids=["cbow", "skipgram"])
TREE = {"hs": 1, "negative": 0}
models = pytest.mark.parametrize(
    ("kind", "options"),
    [(FastText, {}), (FastText, {"hs": 1}), (Word2Vec, TREE), (Word2Vec, {"hs": 1})],
    ids=["fasttext", "fasttext with both", "tree", "both"],
)


def topics(words=12, sentences=400):
    """Each sentence draws its words, such as "walk7", from one stem."""
    random = np.random.default_rng(0)
    return [
        [f"{STEMS[n % 4]}{i}" for i in random.integers(words, size=20)] for n in range(sentences)
    ]


TEXT = topics()


def train(text=TEXT, kind=FastText, **options):
    usual = {"vector_size": 20, "sample": 0, "epochs": 3}
    return kind(text, **usual | ({"bucket": 5000} if kind is FastText else {}) | options)


def arrays(model):
    own = [getattr(model.wv, name, []) for name in ("vectors", "vectors_vocab", "vectors_ngrams")]
    return [*own, model.syn1, model.syn1neg]


def assert_equal(first, second):
    for a, b in zip(arrays(first), arrays(second), strict=True):
        np.testing.assert_array_equal(a, b)


def assert_current(wv):
    stored = wv.vectors.copy()
    wv.adjust_vectors()
    np.testing.assert_array_equal(stored, wv.vectors)


@both
@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float64"])
def test_an_unseen_word_lands_among_its_relatives(sg, dtype):
    model = train(sg=sg, dtype=dtype)
    assert {each.dtype.name for each in arrays(model)} == {dtype}
    for stem in STEMS:
        assert f"{stem}ers" not in model.wv.key_to_index
        assert all(word.startswith(stem) for word, _ in model.wv.most_similar(f"{stem}ers"))
    assert model.epoch_losses[0] > model.epoch_losses[-1]
    assert_current(model.wv)


@both
@pytest.mark.parametrize("options", [TREE, {"hs": 1}], ids=["tree", "both"])
def test_hierarchical_softmax_brings_a_topic_together(sg, options):
    wv = train(kind=Word2Vec, sg=sg, **options).wv
    for word in wv.index_to_key:
        assert {other[:2] for other, _ in wv.most_similar(word, topn=3)} == {word[:2]}


@both
@models
def test_a_seed_gives_the_same_bits_at_any_number_of_threads(kind, options, sg, threads):
    threads(5)
    text, options = topics(400, 200), {"min_count": 1, "epochs": 1, "vector_size": 100, **options}
    one, *others = (train(text, kind, sg=sg, workers=n, **options) for n in (1, 2, 5))
    for other in others:
        assert_equal(one, other)


@both
@pytest.mark.parametrize(
    ("kind", "text", "options"),
    [
        (FastText, topics(400), {"bucket": 1}),
        (FastText, topics(400), {"bucket": 20, "cbow_mean": 0}),
        (FastText, topics(400), {"min_n": 1, "max_n": 1}),
        (FastText, [[f"{'a' * 200}{n}" for n in range(50)]] * 20, {}),
        (FastText, [["a"] * 20] * 50, TREE),
        (Word2Vec, [["a", "b"] * 100] * 5, {"window": 100, **TREE}),
        (Word2Vec, [[n] * 100 for n in range(50)], {"window": 30, **TREE}),
        (Word2Vec, [[n] * int(1.7**n) for n in range(18)], {"min_count": 1, **TREE}),
    ],
    ids=["one bucket", "few", "letters", "long words", "one word", "wide", "runs", "deep"],
)
def test_rows_that_every_word_shares_do_not_diverge(kind, text, options, sg):
    options = {"shrink_windows": False, **options}  # so that all epochs have the same pairs
    model = train(text, kind, sg=sg, epochs=4, **options)
    assert np.linalg.norm(model.wv.vectors, axis=1).max() < 20
    untrained = train(text, kind, sg=sg, epochs=1, alpha=0, min_alpha=0, **options)
    assert model.epoch_losses[-1] <= 1.001 * untrained.epoch_losses[0]  # some have nothing to learn


@both
@pytest.mark.parametrize("options", [{"bucket": 0}, {"max_n": 0}])
def test_without_ngrams_it_is_word2vec(sg, options):
    found = train(sg=sg, **options).wv
    np.testing.assert_array_equal(found.vectors, train(kind=Word2Vec, sg=sg).wv.vectors)
    assert "walkers" not in found


def test_words_too_short_for_any_ngram_are_trained():
    model = train(min_n=20, max_n=30)
    assert model.wv.most_similar("walk1")[0][0].startswith("walk")


def hinge(inputs, outputs):
    scores = inputs @ outputs.mT
    return F.relu(1 - scores[:, :, :1] + scores[:, :, 1:]).mean(2)


@both
def test_a_loss_of_ones_own_is_compiled_into_the_row_kernels(sg):
    with tinydnn.profiler.profile() as profile, switched(tinydnn._core.set_impatient, True):
        model = train(sg=sg, loss=hinge, epochs=5)
    assert all(word.startswith("sing") for word, _ in model.wv.most_similar("sing99"))
    calls = Counter(row.key for row in profile.key_averages() for _ in range(row.count))
    assert calls["row_update"] > 2 * calls["row_dots"] > calls["matmul"]


@both
@pytest.mark.parametrize("kind", [Word2Vec, FastText])
@pytest.mark.parametrize("reads", [False, True])
def test_a_copy_of_the_default_loss_gives_the_same_model(kind, reads, sg):
    def loss(inputs, outputs):
        losses = negative_sampling_loss(inputs, outputs)
        assert not reads or losses.min().item() >= 0  # which runs the calls that are waiting
        return losses

    own, usual = (train(TEXT[:60], kind, sg=sg, **options) for options in ({"loss": loss}, {}))
    for found, expected in zip(arrays(own), arrays(usual), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-4)


def test_a_loss_that_nothing_would_call_is_refused():
    with pytest.raises(ValueError, match="FastText: loss scores negative samples"):
        train(loss=hinge, **TREE)


@models
def test_a_saved_mapped_or_pickled_model_trains_on_as_the_original_does(kind, options, tmp_path):
    model = train(text := TEXT[:40], kind, epochs=1, **options)
    model.save(path := tmp_path / "model", separately=[])
    saved = path.read_bytes()
    copies = [kind.load(path, mmap=mode) for mode in (None, "r", "c")]
    copies.append(pickle.loads(pickle.dumps(model)))
    for each in (model, *copies):
        each.train(text, epochs=1)
    for each in copies:
        assert type(each) is kind
        assert_equal(each, model)
    assert path.read_bytes() == saved
    assert type(Word2Vec.load(path)) is kind
    if kind is Word2Vec:
        with pytest.raises(ValueError, match=r"use Word2Vec\.load"):
            FastText.load(path)


def test_an_update_adds_words_and_keeps_what_was_learnt():
    model = train()
    known, ngrams = model.wv.vectors.copy(), model.wv.vectors_ngrams.copy()
    model.build_vocab([["walk1", "stroll"]] * 5, update=True)
    np.testing.assert_array_equal(model.wv.vectors[:-1], known)
    np.testing.assert_array_equal(model.wv.vectors_ngrams, ngrams)
    model.train([["walk1", "stroll", "walk2", "walk3"]] * 200, epochs=3)
    assert model.wv.most_similar("stroll")[0][0].startswith("walk")


@both
@pytest.mark.parametrize("from_file", [False, True])
def test_given_vectors_start_training_and_frozen_ones_stay(sg, from_file, tmp_path):
    given = KeyedVectors(20)
    given.add_vectors(["walk1", "sing1"], np.random.default_rng(0).normal(size=(2, 20)) / 4)
    model = train(None, sg=sg)
    model.build_vocab(TEXT)
    model.start_from(given, freeze=[] if from_file else ["walk1"])
    if from_file:
        (path := tmp_path / "one.txt").write_text(f"1 20\nwalk1 {' '.join(map(str, given[0]))}\n")
        model.wv.intersect_word2vec_format(path)
    np.testing.assert_allclose(model.wv["sing1"], given["sing1"], atol=1e-6)
    model.train(TEXT, epochs=1)
    np.testing.assert_allclose(model.wv["walk1"], given["walk1"], atol=1e-6)
    assert np.abs(model.wv["sing1"] - given["sing1"]).max() > 0.01


def test_callbacks_and_an_interruption_find_the_vectors_current():
    class Check(CallbackAny2Vec):
        def on_epoch_end(self, model):
            assert_current(model.wv)

    def interrupting(inputs, outputs):
        if next(calls) == 9:
            raise KeyboardInterrupt
        return hinge(inputs, outputs)

    model, calls = train(callbacks=[Check()]), iter(range(10))
    before, model.loss = model.wv.vectors.copy(), interrupting
    with pytest.raises(KeyboardInterrupt):
        model.train(TEXT)
    assert (model.wv.vectors != before).any()
    assert_current(model.wv)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"word_ngrams": 2}, NotImplementedError, "word_ngrams=2"),
        ({"bucket": -1}, ValueError, "bucket must be"),
        ({"window": 0}, ValueError, "FastText: window must be"),
        ({"size": 10}, TypeError, "FastText: unexpected keyword argument 'size'"),
    ],
)
def test_an_option_that_cannot_be_honoured_is_refused_by_name(options, error, message):
    with pytest.raises(error, match=message):
        train(**options)


def test_starting_from_subword_vectors_keeps_their_unseen_words():
    given, model = train().wv, train(None, seed=2)
    model.build_vocab(TEXT[:4] * 5 + [["walking"] * 5])
    model.start_from(given)
    for word in ("sing99", model.wv.index_to_key[0]):
        np.testing.assert_allclose(model.wv[word], given[word], atol=1e-6)
    assert model.wv.similarity("walking", "walk1") > 0.9
    assert not np.shares_memory(model.wv.vectors_ngrams, given.vectors_ngrams)
    with pytest.warns(UserWarning, match="not copied without min_n=3, max_n=6, bucket=5000"):
        train(TEXT[:40], bucket=99, epochs=1).start_from(given)


@both
def test_a_word_that_repeats_an_ngram_does_not_overshoot(sg):
    text = [[*s[:9], "=" * 72, *s[9:]] if n % 7 == 0 else s for n, s in enumerate(topics(200))]
    wv = train(text, sg=sg, min_count=1).wv
    assert np.linalg.norm(wv["=" * 72]) < 5 * np.median(np.linalg.norm(wv.vectors, axis=1))


@pytest.mark.parametrize(("kind", "words"), [(FastText, 12), (Word2Vec, 2)])
def test_text_with_bursts_is_learnt_as_well_as_without_spans(kind, words, monkeypatch):
    random = np.random.default_rng(0)
    stems = ["".join(random.choice(list("abcdefghijklmnop"), 8)) for _ in range(100)]
    text = [[f"{stem}{i}" for i in random.integers(words, size=60)] for stem in stems * 4]
    loss = train(text, kind, sg=1).epoch_losses[-1]
    for name in ("_SPANS", "_SPANS_WITH_NGRAMS"):
        monkeypatch.setattr(f"tinydnn.word2vec._batch_size.{name}", (1, 16))
    assert loss < 1.2 * train(text, kind, sg=1).epoch_losses[-1]


def test_models_train_on_several_python_threads_at_once():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(3) as pool:
            first, *others = pool.map(lambda _: train(TEXT[:20], epochs=1), range(6))
    finally:
        sys.setswitchinterval(interval)
    for other in others:
        assert_equal(other, first)


def test_a_mapped_model_takes_more_words_but_is_not_written_to(tmp_path):
    (model := train(epochs=1)).save(tmp_path / "model")
    mapped = FastText.load(tmp_path / "model", mmap="r")
    with pytest.raises(ValueError, match="start_from: the vectors are read-only"):
        mapped.start_from(model.wv, freeze=True)
    for each in (model, mapped):
        each.build_vocab([["walk1", "stroll"]] * 5, update=True)
        each.train([["walk1", "stroll"]] * 50, epochs=1)
    assert_equal(mapped, model)


def test_errors_about_the_corpus_name_the_class():
    with pytest.raises(TypeError, match=r"FastText: .* pass a path as corpus_file"):
        train("corpus.txt")
    with pytest.raises(ValueError, match=r"FastText: .* give it to Text8Corpus"):
        train(Text8Corpus("corpus.txt"), encoding="latin-1")


def test_locks_that_would_be_ignored_are_refused():
    model = train(epochs=1)
    model.wv.vectors_lockf = np.zeros(1)
    with pytest.raises(ValueError, match="set vectors_vocab_lockf"):
        model.train(TEXT)
