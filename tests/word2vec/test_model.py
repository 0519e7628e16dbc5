"""Training Word2Vec: what it learns, that it repeats, and what can be changed."""

import itertools
import logging
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from twins import switched

import tinydnn
from tinydnn import _core
from tinydnn.nn import functional as F
from tinydnn.word2vec import CallbackAny2Vec, KeyedVectors, Word2Vec, _team, negative_sampling_loss

both = pytest.mark.parametrize("sg", [0, 1], ids=["cbow", "skipgram"])


def topics(count=4, words=12, sentences=400):
    """Each sentence draws its words, such as "b7", from one topic."""
    random = np.random.default_rng(0)
    return [
        [f"{'abcdefgh'[n % count]}{i}" for i in random.integers(words, size=20)]
        for n in range(sentences)
    ]


TEXT = topics()


def train(text=TEXT, **options):
    return Word2Vec(text, **{"vector_size": 20, "sample": 0, "epochs": 3, **options})


def assert_topics_are_apart(model):
    for word in model.wv.index_to_key:
        assert {other[0] for other, _ in model.wv.most_similar(word, topn=3)} == {word[0]}


@both
@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float64"])
def test_words_of_a_topic_come_together(sg, dtype):
    model = train(sg=sg, dtype=dtype)
    assert model.wv.vectors.dtype.name == model.syn1neg.dtype.name == dtype
    assert_topics_are_apart(model)
    assert model.epoch_losses[0] > model.epoch_losses[-1]


def test_the_vocabulary_is_gensims():
    text = [*TEXT, ["rare", "a1"], ["twice"] * 2]
    theirs = pytest.importorskip("gensim.models").Word2Vec(text, min_count=2, epochs=1)
    ours = Word2Vec(text, min_count=2, epochs=1)

    def facts(model):
        counts = [model.wv.get_vecattr(word, "count") for word in model.wv.index_to_key]
        shapes = model.wv.vectors.shape, model.syn1neg.shape
        totals = model.corpus_count, model.corpus_total_words
        return counts, dict(zip(model.wv.index_to_key, counts, strict=True)), shapes, totals

    assert facts(ours) == facts(theirs)


@both
def test_a_step_is_gradient_descent_on_the_words_losses(sg):
    """Two words make two windows. All noise is the commoner word, which is never its own noise."""
    model = Word2Vec(sg=sg, vector_size=16, min_count=1, sample=0, negative=1, ns_exponent=100)
    model.build_vocab([["a", "b"], ["a"], ["a"]])
    model.syn1neg[:] = np.random.default_rng(0).normal(size=(2, 16))
    model.wv.vectors *= 16
    (a, b), (out_a, out_b) = model.wv.vectors.astype(float), model.syn1neg.astype(float)
    model.train([["a", "b"]], epochs=1, start_alpha=1e-4, end_alpha=1e-4)

    def miss(x):
        return 1 / (1 + np.exp(x))

    moves = [miss(a @ out_b) * out_b - miss(-a @ out_a) * out_a, miss(b @ out_a) * out_a]
    np.testing.assert_allclose((model.wv.vectors - [a, b]) / 1e-4, moves, atol=3e-3)
    moves = [miss(b @ out_a) * b - miss(-a @ out_a) * a, miss(a @ out_b) * a]
    np.testing.assert_allclose((model.syn1neg - [out_a, out_b]) / 1e-4, moves, atol=3e-3)
    loss = np.logaddexp(0, [-b @ out_a, -a @ out_b, a @ out_a]).sum()
    assert model.get_latest_training_loss() == pytest.approx(loss, rel=1e-3)


@both
@pytest.mark.parametrize(
    "options",
    [
        {"vector_size": 100},
        {"vector_size": 8},
        {"vector_size": 1000, "window": 20, "negative": 100, "shrink_windows": False},
    ],
    ids=["usual", "short rows", "large windows"],
)
def test_a_seed_gives_the_same_bits_at_any_number_of_threads(sg, options, threads):
    threads(5)
    text = topics(8, 200, 12 if "window" in options else 1000)
    one, *others = (
        train(text, sg=sg, workers=n, min_count=1, epochs=1, **options) for n in (1, 2, 5)
    )
    for other in others:
        np.testing.assert_array_equal(one.wv.vectors, other.wv.vectors)
        np.testing.assert_array_equal(one.syn1neg, other.syn1neg)
    assert tinydnn.get_num_threads() == 5


def test_another_seed_gives_other_vectors_and_the_callers_modes_do_not():
    usual = train(epochs=1).wv.vectors
    assert not np.allclose(train(epochs=1, seed=2).wv.vectors, usual)
    with tinydnn.no_grad(), tinydnn.autocast("cpu"):
        np.testing.assert_array_equal(train(epochs=1).wv.vectors, usual)


@both
@pytest.mark.parametrize(
    ("text", "options"),
    [
        (topics(2, 4), {}),
        (topics(2, 4, 100), {"cbow_mean": 0, "alpha": 0.1}),
        (topics(2, 4), {"window": 10, "negative": 10}),
        ([["a"] * 20] * 50, {}),
        ([["a", "b"] * 100] * 5, {"window": 100, "negative": 20}),
        ([list("abcdefghij")] * 2000, {"window": 2, "negative": 15}),
        ([list(range(200))] * 500, {"window": 2, "negative": 15}),
        ([[n] * 100 for n in range(50)], {"window": 30, "negative": 20}),
    ],
    ids=[
        "eight words",
        "summed",
        "noisy",
        "one word",
        "wide",
        "one sentence",
        "one long sentence",
        "runs",
    ],
)
def test_tiny_and_repetitive_text_does_not_diverge(text, options, sg):
    model = train(text, sg=sg, epochs=6, **options)
    assert np.linalg.norm(model.wv.vectors, axis=1).max() < 20
    assert model.epoch_losses[-1] < 1.1 * model.epoch_losses[0]


@both
def test_the_last_words_of_a_long_line_are_trained(sg):
    line = [word for sentence in topics(sentences=1900) for word in sentence] + ["x", "y"] * 5
    model = Word2Vec(sg=sg, vector_size=16, sample=0)
    model.build_vocab([line])
    before = model.wv["y"].copy()
    assert model.train([line], epochs=1) == (38_010, 38_010)
    assert np.abs(model.wv["y"] - before).max() > 1e-3


def test_windows_stop_at_the_end_of_a_sentence():
    model = Word2Vec(sg=1, min_count=1, sample=0, window=9, shrink_windows=False)
    model.loss = lambda inputs, outputs: (inputs @ outputs.mT)[:, :, 0] * 0 + 1
    model.build_vocab(text := [list("abc"), ["d"], list("efghi")] * 3000)
    model.train(text, epochs=1)
    assert model.epoch_losses == [3000 * (3 * 2 + 5 * 4)]


def test_subsampling_keeps_as_many_words_as_its_formula_says():
    text = [["the"] * 18 + [f"w{n % 500}", f"v{n % 500}"] for n in range(5000)]
    model = Word2Vec(vector_size=16)
    model.build_vocab(text)
    ratio = 1e-3 / 0.9
    expected = 10_000 + 90_000 * (ratio**0.5 + ratio)
    assert model.train(text, epochs=1)[0] == pytest.approx(expected, rel=0.02)


def test_callbacks_see_each_epoch_and_a_cumulative_loss():
    seen = []

    class Watcher(CallbackAny2Vec):
        def on_train_begin(self, model):
            seen.append("begin")

        def on_epoch_end(self, model):
            seen.append((model.get_latest_training_loss(), model.wv.vectors.copy()))

        def on_train_end(self, model):
            seen.append("end")

    model = train(compute_loss=True, callbacks=[Watcher()], dtype="bfloat16")
    assert (seen[0], seen[-1]) == ("begin", "end")
    losses, vectors = zip(*seen[1:-1], strict=True)
    assert losses == pytest.approx(np.cumsum(model.epoch_losses))
    assert (vectors[0] != vectors[1]).any() and (vectors[2] == model.wv.vectors).all()


def test_the_constructor_is_build_vocab_and_train():
    model = Word2Vec(vector_size=20, sample=0, epochs=3)
    model.build_vocab(once := iter(TEXT))
    model.train(once, total_examples=model.corpus_count, epochs=model.epochs)
    np.testing.assert_array_equal(model.wv.vectors, train().wv.vectors)


def test_an_update_adds_words_and_keeps_what_was_learnt():
    model = train()
    words, vectors = list(model.wv.index_to_key), model.wv.vectors.copy()
    count = model.wv.get_vecattr("a1", "count")
    model.build_vocab([["a1", "new"]] * 5, update=True)
    assert model.wv.index_to_key == [*words, "new"]
    assert model.wv.get_vecattr("a1", "count") == count + 5
    np.testing.assert_array_equal(model.wv.vectors[:-1], vectors)
    model.train([["a1", "new", "a2", "unknown", "a3"]] * 200, epochs=3)
    assert model.wv.most_similar("new")[0][0].startswith("a")


@both
def test_given_vectors_start_training_and_frozen_ones_stay(sg):
    given = KeyedVectors(20)
    given.add_vectors(["a1", "b1", "absent"], np.random.default_rng(0).normal(size=(3, 20)))
    model = Word2Vec(sg=sg, vector_size=20, sample=0)
    model.build_vocab(TEXT)
    model.start_from(given, freeze=["a1"])
    np.testing.assert_array_equal(model.wv["b1"], given["b1"])
    model.train(TEXT, epochs=1)
    np.testing.assert_array_equal(model.wv["a1"], given["a1"])
    assert (model.wv["b1"] != given["b1"]).all()


@pytest.mark.parametrize("seed", range(8))
def test_skipgram_on_few_words_leaves_none_on_the_wrong_side(seed):
    assert_topics_are_apart(train(sg=1, epochs=5, seed=seed))


def hinge(inputs, outputs):
    scores = inputs @ outputs.mT
    return F.relu(1 - scores[:, :, :1] + scores[:, :, 1:]).mean(2)


@both
@pytest.mark.parametrize("loss", [negative_sampling_loss, hinge])
def test_any_loss_is_compiled_into_the_row_kernels(loss, sg):
    with tinydnn.profiler.profile() as profile, switched(tinydnn._core.set_impatient, True):
        assert_topics_are_apart(train(sg=sg, loss=loss, epochs=5))
    calls = {row.key: row.count for row in profile.key_averages()}
    assert min(calls["row_dots"], calls["row_update"]) > calls["gather"]


def test_a_loss_that_blows_up_or_has_the_wrong_shape_is_named():
    with pytest.raises(FloatingPointError, match="the loss became"):
        train(loss=lambda inputs, outputs: (inputs @ outputs.mT).log())
    with pytest.raises(ValueError, match=r"the loss has shape \(\)"):
        train(loss=lambda inputs, outputs: (inputs @ outputs.mT).sum())


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_saved_or_pickled_model_trains_on_as_the_original_does(dtype, tmp_path):
    model = train(sg=1, dtype=dtype, negative=3, seed=7)
    model.save(tmp_path / "model")
    copies = [Word2Vec.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))]
    assert copies[0].epoch_losses == model.epoch_losses
    for each in (model, *copies):
        each.train(TEXT, epochs=1)
    for each in copies:
        assert (each.wv.vectors == model.wv.vectors).all()
        assert each.wv.index_to_key == model.wv.index_to_key


def test_a_model_saved_with_its_own_loss_asks_for_it(tmp_path):
    train(loss=hinge, epochs=1).save(tmp_path / "model")
    with pytest.raises(RuntimeError, match=r"set model\.loss"):
        Word2Vec.load(tmp_path / "model").train(TEXT)


def test_an_interrupted_model_can_train_on(threads):
    def interrupting(inputs, outputs):
        raise KeyboardInterrupt

    threads(2)
    model = train(epochs=1, workers=1)
    model.loss = interrupting
    with pytest.raises(KeyboardInterrupt):
        model.train(TEXT)
    model.loss = negative_sampling_loss
    model.train(TEXT, epochs=3)
    assert_topics_are_apart(model)
    assert tinydnn.get_num_threads() == 2


def test_it_is_silent_unless_asked(capsys, caplog):
    with caplog.at_level(logging.WARNING):
        train(progress=True)
    assert (*capsys.readouterr(), caplog.text) == ("", "", "")


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"hs": 2}, ValueError, "hs must be"),
        ({"max_vocab_size": 10}, NotImplementedError, "max_vocab_size"),
        ({"size": 10}, TypeError, "'size'"),
        ({"negative": 0}, ValueError, "negative must be"),
        ({"vector_size": 2.5}, ValueError, "vector_size must be a whole number"),
        ({"alpha": float("nan")}, ValueError, "alpha must be"),
        ({"dtype": "int8"}, ValueError, "dtype must be"),
        ({"text": [[("a", "b")]]}, TypeError, "a word is a string or an integer"),
        ({"corpus_file": "also.txt"}, TypeError, "either"),
        ({"min_count": 10**6}, ValueError, "no word is left with min_count=1000000"),
    ],
)
def test_an_option_that_cannot_be_honoured_is_refused_by_name(options, error, message):
    with pytest.raises(error, match=message):
        train(**options)


def test_training_needs_a_vocabulary_that_the_text_shares():
    with pytest.raises(RuntimeError, match="build_vocab"):
        Word2Vec(hs=0, batch_words=10000).train(TEXT)
    with pytest.warns(UserWarning, match="no word of the corpus"):
        assert train(epochs=1).train([["other", "words"]]) == (0, 2)


def test_a_callback_may_change_the_learning_rate():
    class Stop(CallbackAny2Vec):
        def on_epoch_end(self, model):
            model.alpha = model.min_alpha = 0
            seen.append(model.wv.vectors.tolist())

    seen = []
    train(callbacks=[Stop()])
    assert seen[0] == seen[2]


def test_an_iterator_that_starts_again_is_read_again():
    class Lines:
        def __iter__(self):
            self.rest = iter(text)
            return self

        def __next__(self):
            return next(self.rest)

    text, lines, model = [["old"]], Lines(), Word2Vec(min_count=1)
    model.build_vocab(lines)
    text = [["new"]]
    model.build_vocab(lines, update=True)
    assert model.wv.index_to_key == ["old", "new"]


def test_training_changes_no_other_threads_settings(threads):
    def settings():
        return tinydnn.get_num_threads(), tinydnn.backends.onednn.enabled

    def loss(*vectors):
        with ThreadPoolExecutor(1) as pool:
            assert pool.submit(settings).result() == before
        raise KeyboardInterrupt

    threads(2)
    before = settings()
    with pytest.raises(KeyboardInterrupt):
        train(workers=1, loss=loss)
    assert settings() == before


def test_it_takes_fewer_threads_while_its_cores_are_busy(threads, monkeypatch):
    def after(*usage):
        monkeypatch.setattr(_team._Usage, "now", lambda: _team._Usage(*usage))
        team.follow_load(usage[0])
        return team.threads

    threads(4)
    monkeypatch.setattr(_team._Usage, "now", lambda: _team._Usage(0, 0, 0))
    team = _team.Team(8)
    with team:
        busy, idle_but_alone, crowded = after(1, 4, 5), after(2, 5, 10), after(3, 7, 300)
        assert (busy, idle_but_alone, crowded, after(4, 9, 305), after(7, 15, 310)) == (
            4,
            4,
            2,
            2,
            4,
        )


def test_a_team_that_changes_in_mid_epoch_changes_no_bit(threads, monkeypatch):
    threads(2)
    text, sizes = topics(8, 200, 1000), itertools.cycle([1] * 5 + [2] * 7)
    steady = train(text, sg=1, vector_size=100, epochs=1, workers=1)
    monkeypatch.setattr(_team.Team, "follow_load", lambda *_: _core.confine(2, next(sizes)))
    changing = train(text, sg=1, vector_size=100, epochs=1)
    np.testing.assert_array_equal(changing.wv.vectors, steady.wv.vectors)


def test_the_likeliest_words_amid_others_are_gensims():
    theirs = pytest.importorskip("gensim.models").Word2Vec(TEXT, vector_size=20)
    ours = train(epochs=1)
    rows = [theirs.wv.get_index(word) for word in ours.wv.index_to_key]
    ours.wv.vectors, ours.syn1neg = theirs.wv.vectors[rows], theirs.syn1neg[rows]
    found, expected = (dict(m.predict_output_word(["a1", "b2", "?"], 5)) for m in (ours, theirs))
    assert found == pytest.approx(expected, rel=1e-4)
