"""KeyedVectors' queries and changes."""

import re
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import tinydnn
from tinydnn.word2vec import KeyedVectors

WORDS = [f"w{number}" for number in range(3000)]
ROWS = np.random.default_rng(0).normal(size=(len(WORDS), 50)).astype(np.float32)


def filled(kind=KeyedVectors, **options):
    wv = kind(50, **options)
    wv.add_vectors(WORDS, ROWS)
    return wv


def assert_same(ours, theirs):
    assert type(ours) is type(theirs)
    if isinstance(ours, (list, tuple)):
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair)
    elif isinstance(ours, (float, np.floating, np.ndarray)):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-6, strict=True)
    else:
        assert ours == theirs


@pytest.mark.parametrize(
    "query",
    [
        "wv['w3'], wv[3], wv[['w5', 'w1']], wv[np.array([2, 1])], len(wv), str(wv)",
        "'w1' in wv, 'x' in wv, 7 in wv, -1 in wv, wv.get_index('x', 9), wv.has_index_for('w0')",
        "wv.get_vector('w2', norm=True), wv.get_normed_vectors(), wv['w2'].flags.writeable",
        "wv.get_mean_vector(['w1', 'x', ROWS[4]]), wv.get_mean_vector(['x'])",
        "wv.get_mean_vector(['w1', 'w2'], [2, -1], False), wv.get_mean_vector([1], None, 0, 1)",
        "wv.most_similar('w1'), wv.most_similar(4, topn=0), wv.most_similar(negative='w1')",
        "wv.most_similar(['w1', ROWS[2]], ['w3'], topn=3), wv.most_similar(ROWS[:2])",
        "wv.most_similar([('w1', 2.0)], [('w2', -0.5)]), wv.most_similar('w1', topn=None)",
        "wv.most_similar('w9', restrict_vocab=4), wv.most_similar('w9', None, 10, 5, 12)",
        "wv.most_similar_cosmul(['w1', 'w2'], ['w3']), wv.most_similar_cosmul('w1', 'w2', None)",
        "wv.similar_by_word('w1', 3), wv.similar_by_key('w1'), wv.similar_by_vector(ROWS[1], 2)",
        "wv.similarity('w1', 'w2'), wv.distance('w1', 'w2')",
        "wv.n_similarity(['w1', 'w2', 'x'], ['w3']), wv.cosine_similarities(ROWS[0], ROWS[:9])",
        "wv.distances('w1'), wv.distances(ROWS[2], ['w7', 'w3']), wv.distances(3, ('w1',))",
        "wv.distances(np.ones(50), ['w1']), wv.cosine_similarities(np.ones(50), ROWS[:9])",
        "wv.closer_than('w1', 'w2'), wv.rank('w1', 'w2'), wv.rank('w5', 'w5'), wv.rank(4, 9)",
        "wv.most_similar_to_given('w1', WORDS[2:]), wv.most_similar_to_given('w1', ['w1'])",
        "wv.doesnt_match(['w1', 'w2', 'x', 'w3', 'w4'])",
        "wv.add_vectors(['w1', 'n'], ROWS[:2]), wv.vectors, wv.index_to_key[-1]",
        "wv.__setitem__(['n', 'w1'], ROWS[5:7]), wv.__setitem__('m', ROWS[9]), wv.vectors",
        "wv.add_vector('w1', ROWS[2]) * 0, wv['w1'], len(wv), wv.vectors",
        "wv.add_vectors(['w1', 'n', 'w1'], ROWS[5:8], replace=True), wv.vectors",
        "wv.set_vecattr('w1', 'count', 5), wv.get_vecattr('w1', 'count'), wv.expandos['count']",
    ],
)
@pytest.mark.filterwarnings("ignore:Call to deprecated")  # gensim's cosmul calls its own
@pytest.mark.filterwarnings("ignore:Adding single vectors")
def test_results_and_their_types_are_gensims(query):
    theirs = filled(pytest.importorskip("gensim.models").KeyedVectors)
    assert_same(*(eval(query, {**globals(), "wv": wv}) for wv in (filled(), theirs)))


def test_queries_see_vectors_that_were_written_or_replaced():
    wv = filled()
    wv.most_similar("w0")
    wv.vectors[2999] = 100 * wv["w0"]
    assert wv.most_similar("w0", topn=1) == [("w2999", pytest.approx(1))]
    wv.vectors = wv.vectors[::-1] / 7
    assert wv.most_similar("w2999", topn=1) == [("w0", pytest.approx(1))]


@pytest.mark.parametrize(
    ("stored", "computed"), [(ml_dtypes.bfloat16, np.float32), (np.float64, np.float64)]
)
def test_other_dtypes_are_kept_and_computed_in_at_least_float32(stored, computed):
    wv = filled(dtype=stored)
    rows = wv.vectors.astype(computed)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    assert wv.vectors.dtype == stored and wv["w1"].dtype == computed
    assert_same(wv.most_similar("w1", topn=None), rows @ rows[1])


def test_a_zero_vector_is_like_nothing():
    wv = filled()
    wv["w1"] = np.zeros(50)
    assert wv.similarity("w1", "w2") == 0 == wv.most_similar("w2", topn=None)[1]


def test_ranks_and_distances_agree_with_most_similar():
    wv = filled(count=len(WORDS) + 2)
    words, cosines = zip(*wv.most_similar("w1", topn=20), strict=True)
    assert [wv.rank("w1", word) for word in words] == [*range(1, 21)]
    assert wv.closer_than("w1", words[9]) == sorted(words[:9], key=wv.get_index)
    assert wv.most_similar_to_given("w1", words[:4:-1]) == words[5]
    np.testing.assert_allclose(wv.distances("w1", np.array(words)), 1 - np.array(cosines), 1e-5)
    assert wv.distances("w1", "w2") == wv.distances("w1")[2]
    assert wv.rank("w1", wv.most_similar(negative="w1")[0][0]) == len(WORDS) - 1


@pytest.mark.parametrize(
    "query",
    [
        "wv.most_similar(v), wv.most_similar([v, 'w1'], [v * v]), wv.most_similar(rows)",
        "wv.most_similar([(v, v[0]), ('w1', v[1])]), wv.most_similar_cosmul(v, [v * v])",
        "wv.similar_by_vector(v), wv.distances(v), wv.distances(v, ids), wv.distances(ids[0])",
        "wv.cosine_similarities(v, rows), wv.cosine_similarities(v, [v, v * v])",
        "wv.get_mean_vector(rows, v[:3]), wv.get_mean_vector([v, 'w1'])",
        "wv[ids], wv[ids[1]], wv.most_similar(ids[1]), wv.most_similar_to_given('w1', ids)",
        "wv.doesnt_match(ids), wv.n_similarity(ids, ['w1']), wv.n_similarity(rows, [v])",
        "wv.add_vector('n', v), wv.add_vectors([*'abc'], rows), wv.vectors[-4:]",
        "wv.__setitem__('w1', v), wv.__setitem__(['w2', 'n'], [v, v * v]), wv.vectors",
    ],
)
@pytest.mark.parametrize("dtype", [tinydnn.float32, tinydnn.bfloat16, tinydnn.float64])
def test_a_tensor_serves_wherever_an_array_does(query, dtype):
    rows = tinydnn.tensor(ROWS[:3]).to(dtype).requires_grad_()
    tensors = {"rows": rows, "v": rows[1], "ids": tinydnn.tensor([5, 2, 9])}
    arrays = {name: tensor.detach().numpy() for name, tensor in tensors.items()}
    assert_same(*(eval(query, {"wv": filled(), **given}) for given in (tensors, arrays)))


def test_vectors_go_into_an_embedding_and_come_back_trained():
    wv = filled()
    embedding = tinydnn.nn.Embedding.from_pretrained(tinydnn.tensor(wv.vectors), freeze=False)
    found = embedding(tinydnn.tensor([wv.get_index("w7")]))
    assert found.tolist() == wv[["w7"]].tolist()
    found.sum().backward()
    tinydnn.optim.SGD(embedding.parameters(), lr=1).step()
    assert (wv.vectors == ROWS).all()
    wv[wv.index_to_key] = embedding.weight
    assert (wv["w7"] == ROWS[7] - 1).all() and (wv["w8"] == ROWS[8]).all()


@pytest.mark.parametrize(
    "transform", [tinydnn.capture, lambda f: tinydnn.compile(f, fullgraph=True)]
)
def test_a_query_is_plain_python_to_the_compiler(transform):
    wv = filled()
    step = transform(lambda x: x * wv.most_similar("w1")[0][1])
    found = [step(tinydnn.ones(1)).item() for _ in range(6)]
    assert found == [wv.most_similar("w1")[0][1]] * 6


def test_integer_keys_are_not_taken_for_rows():
    wv = KeyedVectors(2)
    wv.add_vectors([10, 0, 30], [[1, 0], [0, 1], [1, 0.1]])
    assert wv[np.int64(0)].tolist() == [0, 1] and 1 not in wv
    assert [key for key, _ in wv.most_similar(10)] == [30, 0]


def test_reserved_rows_are_filled_before_the_table_grows():
    wv = KeyedVectors(1, count=2)
    assert [wv.add_vector(key, [ord(key)]) for key in "abac"] == [0, 1, 0, 2]
    assert (wv.index_to_key, wv.vectors.tolist()) == ([*"abc"], [[97], [98], [99]])


@pytest.mark.parametrize("key", ["a", 7])
@pytest.mark.parametrize("reserved", [0, 3])
def test_a_known_key_keeps_its_vector_unless_it_is_replaced(key, reserved):
    wv = KeyedVectors(1, count=reserved)
    assert [wv.add_vector(key, [1]), wv.add_vector(key, [2])] == [0, 0]
    wv.add_vectors([key, "new"], [[3], [4]])
    assert wv[[key, "new"]].tolist() == [[1], [4]]
    wv.add_vectors([key], [[5]], replace=True)
    wv["new"] = [6]
    assert wv[[key, "new"]].tolist() == [[5], [6]]


def test_attributes_and_locks_grow_with_the_table():
    wv = filled()
    wv.vectors_lockf = np.zeros(len(wv), np.float32)
    wv.set_vecattr("w0", "weight", 1)
    wv.set_vecattr("w1", "weight", 0.5)
    wv.add_vectors(["new", "new"], ROWS[:2])
    assert [wv.get_vecattr(key, "weight") for key in ("w0", "w1", "new")] == [1, 0.5, 0]
    assert wv.vectors_lockf[-2:].tolist() == [0, 1] and (wv["new"] == ROWS[0]).all()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda wv: wv[["w1", "zebra"]], KeyError, "'zebra'"),
        (lambda wv: wv.most_similar("w1", "zebra"), KeyError, "'zebra'"),
        (lambda wv: wv.most_similar(), ValueError, "give keys"),
        (lambda wv: wv.most_similar([0.5, 0.5]), ValueError, "NumPy vectors"),
        (lambda wv: wv.similar_by_vector([1.0]), ValueError, r"shape \(50,\), got \(1,\)"),
        (lambda wv: wv.add_vectors(["a", "b"], ROWS[:1]), ValueError, r"\(2, 50\)"),
        (lambda wv: wv.add_vectors(["a", 0.5], ROWS[:2]), TypeError, "0.5"),
        (lambda wv: wv.get_mean_vector(["w1"], [1, 2]), ValueError, "2 weights"),
        (lambda wv: wv.distances("w1", ["w2", "zebra"]), KeyError, "'zebra'"),
        (lambda wv: wv.distances([1.0, 2.0]), ValueError, r"shape \(50,\), got \(2,\)"),
        (lambda wv: wv.rank("w1", "zebra"), KeyError, "'zebra'"),
        (lambda wv: wv.most_similar_to_given("w1", []), ValueError, "no keys"),
        (lambda wv: wv.cosine_similarities([1.0], ROWS), ValueError, r"shape \(1,\)"),
        (lambda wv: wv.doesnt_match(["zebra"]), ValueError, "zebra"),
        (lambda wv: wv.most_similar("w1", indexer=1), NotImplementedError, "indexer=1"),
        (lambda wv: wv.load("file", mmap="r+"), ValueError, r"mmap='r\+'"),
        (lambda wv: wv.most_similar("w1", top=1), TypeError, "'top'"),
    ],
)
def test_misuse_is_explained_and_changes_nothing(call, error, message):
    wv = filled()
    with pytest.raises(error, match=message):
        call(wv)
    assert len(wv) == len(wv.key_to_index) == len(wv.vectors) == len(WORDS)


def test_the_manuals_example_finds_the_queen(tmp_path, monkeypatch, capsys):
    text = (Path(__file__).parents[2] / "docs/vectors.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", text, re.S)[1], {})
    assert capsys.readouterr().out.startswith(re.search(r"# (\[.*)\.\.\.", text)[1])


def test_a_word_whose_accents_are_encoded_another_way_is_explained():
    wv = KeyedVectors(2)
    wv["cafe\u0301"] = [1, 2]
    with pytest.raises(KeyError, match="its NFD form is"):
        wv["caf\u00e9"]
