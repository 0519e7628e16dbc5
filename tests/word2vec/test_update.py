"""Adding to a model's vocabulary, and training on."""

import pickle

import numpy as np
import pytest

from tinydnn.word2vec import Word2Vec

OLD = [[f"w{n}" for n in row] for row in np.random.default_rng(0).zipf(1.3, (1000, 20)) % 500]
SENTENCE = ["w100", "fresh", "w200", "new"]


def updated(*updates, kind=Word2Vec, **options):
    model = kind(vector_size=8, workers=1, **options)
    model.build_vocab(OLD)
    for text in updates:
        model.build_vocab(text, update=True)
    return model


def share_used(model, text):
    used, read = model.train(text, total_examples=len(text), epochs=5)
    return used / read


def test_an_updates_words_are_subsampled_by_their_share_of_the_update(tmp_path):
    model = updated([SENTENCE] * 50)
    model.save(tmp_path / "model")
    ratio = 1e-3 / 0.25
    for each in (Word2Vec.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)), model):
        assert share_used(each, [SENTENCE] * 2000) == pytest.approx(ratio**0.5 + ratio, rel=0.05)
    model.sample = 0
    assert share_used(model, [SENTENCE] * 10) == 1


def test_words_outside_an_update_are_subsampled_as_before():
    text = [["w1", "w2"]] * 2000
    assert share_used(updated([SENTENCE] * 9000), text) == pytest.approx(
        share_used(updated(), text), rel=0.05
    )


def test_building_anew_forgets_the_updates():
    model = updated([SENTENCE] * 50)
    model.build_vocab(OLD)
    assert share_used(model, OLD[:100]) == share_used(updated(), OLD[:100])


def test_known_words_always_count_and_new_ones_follow_as_they_appear():
    before, after = updated().wv, updated([["w1", "rare"], ["b"] * 5, ["a"] * 9]).wv
    assert after.index_to_key == [*before.index_to_key, "b", "a"]
    assert after.get_vecattr("w1", "count") == before.get_vecattr("w1", "count") + 1


def test_a_min_count_given_to_the_first_build_holds_for_updates():
    model = Word2Vec()
    model.build_vocab([["a"]], min_count=1)
    model.build_vocab([["b", "c", "c"]], update=True, min_count=2)
    model.build_vocab([["d"]], update=True)
    assert model.wv.index_to_key == ["a", "c", "d"]


@pytest.mark.parametrize(
    "options", [{}, {"sample": 20}, {"sample": 0}, {"min_count": 1}, {"max_final_vocab": 3}]
)
def test_updates_count_and_subsample_as_gensims_do(options):
    gensims = pytest.importorskip("gensim.models").Word2Vec
    updates = [SENTENCE] * 50 + [["w1", "rare", "new"]], [["z", "w2", "new", "y", "y"]] * 7, [["q"]]
    ours, theirs = (updated(*updates, kind=kind, **options) for kind in (Word2Vec, gensims))

    def facts(model):
        wv, old = model.wv, len(updated(**options).wv)
        counts = {word: wv.get_vecattr(word, "count") for word in wv.index_to_key}
        return counts, wv.index_to_key[old:], model.corpus_count, model.syn1neg.shape

    assert facts(ours) == facts(theirs)
    for text in (OLD, [[*SENTENCE, "y"]] * 3000):
        assert share_used(ours, text) == pytest.approx(share_used(theirs, text), rel=0.05)
