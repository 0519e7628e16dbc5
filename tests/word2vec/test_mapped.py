"""Vectors that stay in their file."""

import pickle
import tracemalloc

import ml_dtypes
import numpy as np
import pytest

import tinydnn
from tinydnn.word2vec import KeyedVectors

WORDS = [f"w{number}" for number in range(500)]
ROWS = np.random.default_rng(0).normal(size=(len(WORDS), 1000)).astype(np.float32)


def saved(path, dtype=np.float32):
    wv = KeyedVectors(1000, dtype=dtype)
    wv.add_vectors(WORDS, ROWS)
    wv.set_vecattr("w1", "count", 5)
    wv.save(path)
    return wv


@pytest.fixture
def path(tmp_path):
    saved(tmp_path / "vectors")
    return tmp_path / "vectors"


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("mmap", ["r", "c"])
def test_mapped_vectors_give_the_same_answers(dtype, mmap, path):
    wv, mapped = saved(path, dtype), KeyedVectors.load(path, mmap=mmap)
    assert isinstance(mapped.vectors, np.memmap) and mapped.vectors.dtype == dtype
    assert mapped.most_similar("w1", "w2") == wv.most_similar("w1", "w2")
    assert (mapped[WORDS] == wv[WORDS]).all() and mapped.get_vecattr("w1", "count") == 5
    assert (pickle.loads(pickle.dumps(mapped))["w3"] == wv["w3"]).all()


def test_neither_opening_nor_a_query_copies_the_vectors(path):
    tracemalloc.start()
    wv = KeyedVectors.load(path, mmap="r")
    wv.most_similar("w1")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < ROWS.nbytes / 5
    with open(path, "r+b") as file:
        file.seek(wv.vectors.offset)
        file.write(np.float32(42).tobytes())
    assert wv["w0"][0] == 42 == KeyedVectors.load(path, mmap="r")["w0"][0]


def test_read_only_vectors_refuse_writes_but_may_grow(path):
    wv = KeyedVectors.load(path, mmap="r")
    with pytest.raises(ValueError, match="read-only"):
        wv.vectors[0] = 0
    with pytest.raises(ValueError, match='mmap="c"'):
        wv["w1"] = ROWS[0]
    with pytest.raises(ValueError, match='mmap="c"'):
        wv.intersect_word2vec_format("unread")
    wv.set_vecattr("w2", "count", 7)
    wv["new"] = ROWS[0]
    assert (wv.vectors == np.vstack([ROWS, ROWS[0]])).all() and wv.get_vecattr("w2", "count") == 7


def test_a_refused_key_takes_no_reserved_row(path):
    KeyedVectors(2, count=3).save(path)
    wv = KeyedVectors.load(path, mmap="r")
    with pytest.raises(ValueError, match="read-only"):
        wv["a"] = [1, 2]
    assert "a" not in wv and wv.index_to_key == [None] * 3


def test_copy_on_write_leaves_the_file_alone(path):
    before, wv = path.read_bytes(), KeyedVectors.load(path, mmap="c")
    wv["w1"] = ROWS[0]
    assert wv.most_similar("w0")[0][0] == "w1" and path.read_bytes() == before


@pytest.mark.parametrize("mmap", ["r", "c"])
def test_saving_over_a_mapped_file_loses_nothing(mmap, path):
    wv = KeyedVectors.load(path, mmap=mmap)
    wv.save(path)
    assert (KeyedVectors.load(path).vectors == ROWS).all()
    wv.save_word2vec_format(path, binary=True)
    KeyedVectors(2).save(path)
    assert (wv.vectors == ROWS).all() and len(KeyedVectors.load(path, mmap=mmap)) == 0


def test_a_frozen_embedding_can_share_the_mapping(path):
    wv = KeyedVectors.load(path, mmap="r")
    embedding = tinydnn.nn.Embedding.from_pretrained(tinydnn.from_numpy(wv.vectors))
    assert embedding.weight.data_ptr() == wv.vectors.ctypes.data
    assert embedding(tinydnn.tensor(3)).tolist() == ROWS[3].tolist()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda data: data[:-1], "truncated"),
        (lambda data: data[: len(data) // 2], "truncated"),
        (lambda data: data[:40], "truncated"),
        (lambda data: b"", "truncated"),
        (lambda data: data + b" ", "more bytes follow"),
        (lambda data: data.replace(b'"w77"', b'"w78"'), "checksum"),
        (lambda data: data.replace(b"[500,1000]", b"[1000,500]"), "checksum"),
    ],
)
def test_all_but_the_mapped_values_is_checked(spoil, message, path):
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(ValueError, match=message):
        KeyedVectors.load(path, mmap="r")


def test_a_compressed_file_cannot_be_mapped(tmp_path):
    KeyedVectors(2).save(tmp_path / "vectors.gz")
    with pytest.raises(ValueError, match="is compressed, so it cannot be mapped"):
        KeyedVectors.load(tmp_path / "vectors.gz", mmap="r")


@pytest.mark.parametrize("mmap", ["r+", "w+", True])
def test_other_modes_are_refused(mmap, path):
    with pytest.raises(NotImplementedError, match="pass 'r' or 'c'"):
        KeyedVectors.load(path, mmap=mmap)
