"""What an earlier release wrote still opens. The files in stored/ are never written again."""

import argparse
import pickle
from pathlib import Path

import numpy as np
import pytest

import tinydnn as td
from tinydnn.word2vec import (
    FastText,
    FastTextKeyedVectors,
    FrozenPhrases,
    KeyedVectors,
    Phrases,
    Word2Vec,
)

STORED = Path(__file__).parent / "stored"


@pytest.mark.parametrize("version", [1, 2])
def test_a_checkpoint(version):
    saved = td.load(STORED / f"checkpoint-{version}.safetensors")
    model = td.nn.Linear(2, 1).bfloat16()
    optimizer = td.optim.Adam(model.parameters())
    model.load_state_dict(saved["model"])
    optimizer.load_state_dict(saved["optimizer"])
    assert model.weight.tolist() == [[0.5, 0.5]]
    assert optimizer.state[model.weight]["master"].dtype is td.float32
    assert saved["notes"] == {1: ("café", None, float("inf")), "shape": td.Size([2])}
    saved["base"].zero_()
    assert saved["part"].tolist() == [0, 0]
    model(td.ones(2).bfloat16()).backward()
    optimizer.step()
    assert model.weight.tolist() == [[0, 0]]


@pytest.mark.parametrize("weights_only", [False, True])
def test_a_checkpoint_with_objects(weights_only):
    nn = td.nn
    safe = [nn.Sequential, nn.Conv1d, nn.BatchNorm1d, nn.ReLU, nn.Linear, nn.functional.gelu]
    with td.serialization.safe_globals([*safe, td.optim.SGD, argparse.Namespace]):
        saved = td.load(STORED / "checkpoint-3.safetensors", weights_only=weights_only)
    model, args = saved["model"], saved["args"]
    assert model(td.tensor([[[0.0, 2.0]]])).tolist() == [[[12, 3]]]
    assert model[3].weight is model[4].weight is saved["weight"] and saved["weight"].no_decay
    model[0].bias.sum().backward()
    saved["optimizer"].step()
    assert model[0].bias.tolist() == [-1.5]
    assert (args.shape, args.dtype, args.device) == (td.Size([2]), td.bfloat16, td.device("cpu"))
    assert (args.ids.tolist(), args.best, args.activation) == ([0, 1], 0.5, nn.functional.gelu)
    assert (saved["matrix"].to_dense().tolist(), saved["bytes"]) == ([[1, 0], [0, 1]], b"\0\xff")


@pytest.mark.parametrize("mmap", [None, "r"])
def test_subword_vectors_of_version_1(mmap):
    wv = KeyedVectors.load(STORED / "subwords-1.kv", mmap=mmap)
    assert type(wv) is FastTextKeyedVectors and (wv.min_n, wv.max_n, wv.bucket) == (2, 3, 5)
    assert (wv.index_to_key, wv.vectors.tolist()) == (["café", "tea"], [[1, 2], [3, 4]])
    assert (wv.get_vecattr("tea", "count"), wv.vectors_vocab_lockf.tolist()) == (5, [1, 0])
    assert wv["thé"].tolist() == pytest.approx([176 / 7, 239 / 7])
    wv.adjust_vectors()
    assert wv.vectors.tolist() == [[1, 2], [3, 4]]


@pytest.mark.parametrize("mmap", [None, "r"])
def test_vectors_of_version_1(mmap):
    wv = KeyedVectors.load(STORED / "vectors-1.kv", mmap=mmap)
    assert (wv.index_to_key, wv.vectors.tolist()) == (["café", 7], [[1, 2], [3, 4]])
    assert (wv.get_vecattr("café", "count"), wv.get_vecattr(7, "note")) == (5, "seven")


def test_a_model_of_version_1():
    model = Word2Vec.load(STORED / "word2vec-1.model")
    assert (model.sg, model.window, model.wv.index_to_key) == (1, 2, ["a", "b"])
    assert (model.wv.vectors.tolist(), model.syn1neg.tolist()) == (
        [[1, 0], [0, 1]],
        [[2, 0], [0, 2]],
    )
    assert model.train([["a", "b"]], epochs=1) == (2, 2)
    assert not np.array_equal(model.wv.vectors, np.eye(2))


def test_a_model_of_version_2():
    model = Word2Vec.load(STORED / "word2vec-2.model")
    assert (model.hs, model.negative, model.wv.index_to_key) == (1, 0, ["a", "b"])
    assert (model.wv.vectors.tolist(), model.syn1.tolist()) == ([[1, 0], [0, 1]], [[2, 3], [0, 0]])
    assert model.train([["a", "b"]], epochs=1) == (2, 2)
    assert model.syn1[0].tolist() != [2, 3]


@pytest.mark.parametrize("mmap", [None, "r"])
def test_a_fasttext_model_of_version_1(mmap):
    model = FastText.load(STORED / "fasttext-1.model", mmap=mmap)
    wv = model.wv
    assert (model.sg, wv.min_n, wv.max_n, wv.bucket, wv.index_to_key) == (1, 3, 3, 1, ["a", "é"])
    assert (wv.vectors_vocab.tolist(), wv["unseen"].tolist()) == ([[1, 0], [0, 1]], [1, 3])
    assert wv.vectors.tolist() == [[1, 1.5], [0.5, 2]]
    assert model.syn1neg.tolist() == [[0.5, 0], [0, 0.5]]
    assert model.train([["a", "é"]], epochs=1) == (2, 2)
    assert wv["unseen"].tolist() != [1, 3]


def test_an_updated_model_in_a_checkpoint_of_version_2():
    model = Word2Vec.load(STORED / "word2vec-1-in-checkpoint-2.model")
    assert (model.wv.index_to_key, model.sample) == (["a", "b", "c"], 0.01)
    assert model.wv.vectors.tolist() == [[1, 0], [0, 1], [1, 1]]
    assert model.syn1neg.tolist() == [[2, 0], [0, 2], [0, 0]]
    columns = [model.wv.expandos[name].tolist() for name in ("sample_count", "sample_total")]
    assert columns == [[3, 1, 1], [5, 2, 2]]


def test_phrases_of_version_1():
    model = Phrases.load(STORED / "phrases-1.model")
    assert model.vocab == {"café": 2, "lait": 2, "café-au-lait": 2, "noir": 1}
    model.add_vocab([["noir"]])
    assert (model.corpus_word_count, model.scoring, model.threshold) == (8, "npmi", 0.5)
    assert model[["café", "au", "lait", "noir"]] == ["café-au-lait", "noir"]


def test_frozen_phrases_of_version_1():
    model = FrozenPhrases.load(STORED / "frozen-phrases-1.model")
    assert dict(model.phrasegrams) == pytest.approx({"café-au-lait": 1})
    assert model[["café", "au", "lait", "noir"]] == ["café-au-lait", "noir"]


def test_word2vec_needs_no_import_of_its_own(python):
    assert python("import tinydnn; print(tinydnn.word2vec.Word2Vec.__name__)") == "Word2Vec\n"


def test_pickled_tensors_and_their_companions():
    saved = pickle.loads((STORED / "tensors-1.pickle").read_bytes())
    assert saved["image"].view(-1).tolist() == list(range(8))
    assert saved["sparse"].to_dense().tolist() == [[0, 0], [1, 1], [0, 0]]
    assert (type(saved["parameter"]), saved["parameter"].requires_grad) == (td.nn.Parameter, True)
    assert saved["values"] == (td.Size([2]), td.device("cpu"), td.bfloat16, td.FloatTensor)
    assert saved["functions"] == (td.relu, td.clone, td.zeros_like)
    assert td.equal(saved["generator"].get_state(), td.Generator().manual_seed(3).get_state())
    assert saved["layer"](td.ones(3, 1, 2)).shape == (3, 1, 2)
    assert saved["compiled"](td.tensor([-1.0, 2.0])).tolist() == [0, 2]
    saved["handle"].remove()


def test_a_whole_model_from_version_1_1_of_torch():
    saved = td.load(STORED / "pytorch-1.1.pt", weights_only=False)
    assert saved["model"](td.tensor([[[0.0, 2.0]]])).tolist() == [[[0, 9]]]
    assert (saved["half"].dtype, saved["half"].tolist()) == (td.float16, [0, 1, 2])
    assert saved["mask"].tolist() == [True, False]


@pytest.mark.parametrize(
    ("module", "function"),
    [
        ("_anomaly", td.is_anomaly_enabled),
        ("_backward", td.autograd.grad),
        ("_printing", td.set_printoptions),
        ("_ops.linalg", td.cdist),
        *(
            ("_ops.creation", each)
            for each in (td.tensor, td.as_tensor, td.from_numpy, td.from_dlpack)
        ),
        *(
            ("_ops.random", each)
            for each in (td.Generator, td.seed, td.manual_seed, td.initial_seed)
        ),
        *(("_ops.random", each) for each in (td.get_rng_state, td.set_rng_state)),
        ("_ops.ordering", td.unique),
        ("_ops.pooling", td.nn.functional.max_unpool2d),
    ],
)
def test_a_pickle_finds_a_function_where_the_first_release_had_it(module, function):
    assert pickle.loads(f"ctinydnn.{module}\n{function.__name__}\n.".encode()) is function
