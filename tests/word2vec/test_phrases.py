"""Counting, scoring and joining phrases."""

import copy
import io
import math
import pickle
import random

import numpy as np
import pytest

from tinydnn.word2vec import (
    ENGLISH_CONNECTOR_WORDS,
    FrozenPhrases,
    LineSentence,
    Phraser,
    Phrases,
    Word2Vec,
)

LINES = ["new york city", "in new york city now", "bank of england", "the bank of england of"]
TEXT = [line.split() for line in LINES]
JOINED = [
    ["new_york", "city"],
    ["in", "new_york", "city", "now"],
    ["bank_of_england"],
    ["the", "bank_of_england", "of"],
]


def learnt(sentences=TEXT, **options):
    usual = {"min_count": 1, "threshold": 1, "connector_words": ENGLISH_CONNECTOR_WORDS}
    return Phrases(sentences, **usual | options)


def mixed(worda_count, wordb_count, bigram_count, len_vocab, min_count, corpus_word_count):
    """A score that changes if any two of its arguments are swapped."""
    return (
        bigram_count * corpus_word_count / (worda_count + 2 * wordb_count + min_count) / len_vocab
    )


@pytest.fixture(params=["counts", "frozen"])
def model(request):
    return learnt() if request.param == "counts" else learnt().freeze()


def test_it_counts_words_and_pairs_but_not_connectors():
    model = learnt()
    assert model.vocab == {
        **dict.fromkeys(["new", "york", "new_york", "city", "york_city"], 2),
        **{"now": 1, "city_now": 1, "bank": 2, "england": 2, "bank_of_england": 2},
    }
    assert model.corpus_word_count == 16
    assert repr(model) == "Phrases<10 vocab, min_count=1, threshold=1, max_vocab_size=40000000>"


@pytest.mark.parametrize(
    ("options", "score"),
    [
        ({}, (2 - 1) / (2 * 2) * 10),
        ({"scoring": "npmi", "threshold": 0.9}, 1),
        ({"scoring": mixed, "threshold": 0.4}, 2 * 16 / 7 / 10),
    ],
)
def test_each_scorer_follows_its_formula(options, score):
    model = learnt(**options)
    expected = pytest.approx(dict.fromkeys(["new_york", "york_city", "bank_of_england"], score))
    assert model.export_phrases() == expected
    assert dict(Phraser(model).phrasegrams) == expected


def test_phrases_are_taken_from_the_left(model):
    assert [model[words] for words in TEXT] == JOINED
    assert list(model.analyze_sentence(TEXT[0])) == [("new_york", 2.5), ("city", None)]
    assert model.find_phrases(TEXT) == {"new_york": 2.5, "bank_of_england": 2.5}


def test_a_sentence_or_a_corpus_may_be_any_iterable(model):
    for kind in (tuple, iter, np.array):
        assert model[kind(TEXT[1])] == JOINED[1]
        assert list(model[iter([[], *map(kind, TEXT)])]) == [[], *JOINED]
    assert model[[]] == []


def test_a_joined_corpus_can_be_read_again_and_indexed(model):
    for corpus in (model[LineSentence(io.StringIO("\n".join(LINES)))], model[TEXT]):
        assert list(corpus) == list(corpus) == JOINED
    assert (len(corpus), corpus[2], list(corpus[1:])) == (4, JOINED[2], JOINED[1:])


def test_phrases_of_phrases_reach_word2vec(model):
    longer = learnt(model[TEXT])
    assert "new_york_city" in Word2Vec(longer[model[TEXT]], min_count=2, epochs=1).wv


def test_changes_to_a_model_take_effect_at_once(model):
    table = model.vocab if isinstance(model, Phrases) else model.phrasegrams
    assert model[TEXT[0]] == ["new_york", "city"]
    del table["new_york"]
    assert model[TEXT[0]] == ["new", "york_city"]
    assert "new_york" not in table and 7 not in table
    table["new_york"] = 9
    model.threshold = 5
    assert list(table)[-1] == "new_york"
    assert list(model[TEXT]) == JOINED[:2] + TEXT[2:]


def test_phrases_may_be_given_as_a_dict():
    frozen = Phrases().freeze()
    frozen.phrasegrams = {"city_now": math.inf}
    assert frozen[TEXT[1]] == ["in", "new", "york", "city_now"]


def test_any_number_of_connectors_of_any_length_are_told_from_similar_words():
    words = [f"{n:0{width}}" for width in (1, 6, 7, 8, 9, 20) for n in range(400)]
    for connectors in (words[::2], words[::401]):
        model = Phrases([[word] for word in words], connector_words=connectors)
        assert set(model.vocab) == set(words) - set(connectors)


def test_a_failed_count_leaves_the_model_as_it_was():
    model = learnt()
    with pytest.raises(TypeError, match="sentence 1 holds 7, which is not a str"):
        model.add_vocab([["new"], ["york", 7]])
    assert (model.vocab, model.corpus_word_count) == (learnt().vocab, 16)


def test_pruning_drops_ever_higher_counts():
    model = Phrases([["a"], ["a"], ["b"], ["c"], ["d"]], max_vocab_size=2)
    assert model.vocab == {"a": 2}


def test_a_scorer_may_use_and_change_its_model():
    def scoring(**counts):
        model.vocab.update({f"{len(model.vocab)}.{n}": 1 for n in range(1000)})
        return len(model[["old", "town"]])

    model = learnt(scoring=scoring)
    assert model[TEXT[1]] == ["in", "new_york", "city_now"]
    assert len(model.export_phrases()) == 4


def saved(model, path):
    model.save(path)
    return type(model).load(path)


@pytest.mark.parametrize("way", ["file", "file.gz", "pickle", "deepcopy"])
def test_a_copy_is_equal_and_independent(model, way, tmp_path):
    assert list(model[TEXT]) == JOINED
    if way.startswith("file"):
        other = saved(model, tmp_path / way)
    else:
        other = pickle.loads(pickle.dumps(model)) if way == "pickle" else copy.deepcopy(model)
    assert other.__getstate__() == model.__getstate__()
    assert list(other[TEXT]) == JOINED
    (other.vocab if isinstance(model, Phrases) else other.phrasegrams).clear()
    assert (list(other[TEXT]), list(model[TEXT])) == (TEXT, JOINED)


def test_an_empty_model_and_odd_strings_are_saved(tmp_path):
    model = saved(Phrases(delimiter="\udc80", connector_words=["\udc00"]), tmp_path / "empty")
    model.add_vocab([["é", "\udc00", "\0"]])
    assert list(saved(model, tmp_path / "odd").vocab.items()) == [
        (key, 1) for key in ("é", "\0", "é\udc80\udc00\udc80\0")
    ]


def test_a_scorer_of_ones_own_must_be_set_again_unless_frozen(tmp_path):
    model = learnt(scoring=mixed, threshold=0.4)
    assert list(saved(model.freeze(), tmp_path / "frozen")[TEXT]) == JOINED
    loaded = saved(model, tmp_path / "counts")
    with pytest.raises(RuntimeError, match=r"set model\.scoring"):
        loaded[TEXT[0]]
    loaded.scoring = mixed
    assert list(loaded[TEXT]) == JOINED
    assert type(Phrases.load(tmp_path / "frozen", mmap="r")) is FrozenPhrases


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: Phrases(min_count=0), ValueError, "min_count must be positive"),
        (lambda: Phrases(threshold=0), ValueError, "threshold must be positive"),
        (lambda: Phrases(threshold=math.nan), ValueError, "threshold must be a number"),
        (lambda: Phrases(threshold="9"), TypeError, "threshold must be a number"),
        (lambda: Phrases(scoring="npmi"), ValueError, "from -1 to 1"),
        (lambda: Phrases(scoring="pmi"), ValueError, "'default', 'npmi' or a function"),
        (lambda: Phrases(scoring=lambda a, b: 0), ValueError, "worda_count"),
        (lambda: learnt(scoring=lambda **_: None).freeze(), TypeError, "return a number"),
        (lambda: Phrases(delimiter=b"_"), TypeError, "delimiter must be a str"),
        (lambda: learnt(delimiter="").freeze(), ValueError, "empty delimiter"),
        (lambda: Phrases(connector_words="of the"), TypeError, "a set of str"),
        (lambda: Phrases("corpus.txt"), TypeError, "pass a path to LineSentence"),
        (lambda: Phrases(LINES), TypeError, "sentence 0 is the string 'new york city'"),
        (lambda: Phrases([None]), TypeError, "sentence 0 is not a list of words"),
        (lambda: learnt()["new york"], TypeError, "the sentence is the string"),
        (lambda: learnt()[[b"new"]], TypeError, "holds b'new', which is not a str"),
        (lambda: learnt().vocab.update({("a", "b"): 1}), TypeError, "such as 'a_b'"),
        (lambda: FrozenPhrases(TEXT), TypeError, "needs a Phrases"),
    ],
)
def test_a_mistake_is_explained(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_the_connector_words_are_gensims():
    theirs = pytest.importorskip("gensim.models.phrases").ENGLISH_CONNECTOR_WORDS
    assert theirs == ENGLISH_CONNECTOR_WORDS


def results(model, corpus):
    """All that a model says, in order."""
    joined = list(model[corpus])
    analyses = [list(model.analyze_sentence(words)) for words in corpus]
    return joined, analyses, list(model.find_phrases(corpus).items())


@pytest.mark.parametrize("seed", range(300))
def test_random_corpora_give_gensims_results(seed):
    gensim = pytest.importorskip("gensim.models.phrases")
    rng = random.Random(seed)
    from_text = seed % 3 == 0
    words = ["a", "b", "c", "of", "é", "語😀", "a_b", "b_of_c", "_", "a_", "__b", "ab", "long" * 5]
    words = rng.sample(words + ([] if from_text else ["", "a b"]), rng.randint(3, 13))
    scoring, threshold = rng.choice(
        [("default", rng.uniform(0.01, 1)), ("npmi", rng.uniform(-1, 0.3)), (mixed, rng.random())]
    )
    options = {
        "min_count": rng.choice([1, 2, 2.5]),
        "threshold": threshold,
        "scoring": scoring,
        "max_vocab_size": rng.choice([20, 50, 10**6]),
        "delimiter": rng.choice(["_", "_", "__", " ", "é"]),
        "connector_words": frozenset(rng.sample(words, rng.randint(0, 2))),
    }
    ours, theirs = Phrases(**options), gensim.Phrases(**options)
    for _ in range(3):
        lists = [["a"], *(rng.choices(words, k=rng.randint(0, 9)) for _ in range(40))]
        corpus = lists
        if from_text:
            lists = [each for each in lists if each]
            corpus = LineSentence(io.StringIO("\n".join(map(" ".join, lists))))
        ours.add_vocab(corpus)
        theirs.add_vocab(lists)
        assert list(ours.vocab.items()) == list(theirs.vocab.items())
        assert ours.corpus_word_count == theirs.corpus_word_count
        assert ours.min_reduce == theirs.min_reduce
        assert list(ours.export_phrases().items()) == list(theirs.export_phrases().items())
        assert results(ours, corpus) == results(theirs, lists)
        assert results(ours.freeze(), corpus) == results(theirs.freeze(), lists)
    longer = Phrases(ours[corpus], **options), gensim.Phrases(theirs[lists], **options)
    assert results(longer[0], ours[corpus]) == results(longer[1], theirs[lists])
