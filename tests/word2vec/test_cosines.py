"""The one-pass cosines, unit vectors, and the choice of the best scores."""

import ml_dtypes
import numpy as np
import pytest

import tinydnn
from tinydnn.word2vec import KeyedVectors, _cosines
from tinydnn.word2vec._cosines import cosines, largest, unit

DTYPES = [np.float32, np.float64, np.float16, ml_dtypes.bfloat16]


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape)


def exact(rows):
    rows = rows.astype(np.float64).astype(np.longdouble)
    lengths = np.sqrt((rows * rows).sum(-1, keepdims=True))
    return (rows / np.where(lengths == 0, 1, lengths)).astype(np.float64)


def assert_right(rows, queries):
    found, is_wide = cosines(rows, unit(queries)), rows.dtype == np.float64
    assert found.dtype == (np.float64 if is_wide else np.float32)
    wanted = exact(queries) @ exact(rows).T
    np.testing.assert_allclose(found, wanted, rtol=0, atol=1e-14 if is_wide else 1e-6)


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_size_of_row_and_of_table(dtype):
    for size in [*range(35), 300, 1025]:
        for count in (0, 1, 2, 5, 9, 70):
            rows = normal(count, size).astype(dtype)
            assert_right(rows, normal(size).astype(dtype))
            assert_right(rows, normal(3, size).astype(dtype))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("size", [3, 50])
def test_zero_huge_and_tiny_vectors(dtype, size):
    limits = ml_dtypes.finfo(dtype)
    scales = [0, *2.0 ** np.linspace(limits.minexp - 3, limits.maxexp - 1, 200)]
    rows = (normal(201, size).clip(-1, 1) * np.array(scales)[:, None]).astype(dtype)
    assert_right(rows, rows)
    np.testing.assert_allclose(unit(rows), exact(rows), atol=1e-6)
    np.testing.assert_array_equal([unit(row) for row in rows], unit(rows))


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("column", [0, 17, 19])
def test_a_row_that_is_not_finite_spoils_only_itself_and_comes_last(bad, column):
    wv = KeyedVectors(20)
    wv.add_vectors([*"abcdef"], normal(6, 20))
    wv.vectors[2, column] = bad
    assert np.isnan(wv.most_similar("a", topn=None)).tolist() == [0, 0, 1, 0, 0, 0]
    assert wv.most_similar("a")[-1][0] == "c" and wv.most_similar_to_given("a", "cd") == "d"


@pytest.mark.parametrize(
    "arrange",
    [
        np.asfortranarray,
        lambda rows: rows[::-1, ::-2],
        lambda rows: rows[:, :17],
        lambda rows: rows.astype(">f4"),
        lambda rows: (9 * rows).astype(int),
        lambda rows: np.frombuffer(b" " + rows.tobytes(), rows.dtype, offset=1).reshape(rows.shape),
        lambda rows: np.broadcast_to(rows[0], rows.shape),
    ],
)
def test_tables_in_any_layout(arrange, monkeypatch):
    monkeypatch.setattr(_cosines, "_BLOCK", 500)
    rows = arrange(normal(99, 40).astype(np.float32))
    assert_right(rows, rows[3])


def test_equal_rows_score_equally_wherever_they_are_and_at_any_number_of_threads():
    rows = np.tile(normal(7, 100).astype(np.float32), (3001, 1))
    query, threads = unit(rows[0]), tinydnn.get_num_threads()
    try:
        for count in (1, 2, 5):
            tinydnn.set_num_threads(count)
            assert (cosines(rows, query).reshape(-1, 7) == cosines(rows[:7], query)).all()
    finally:
        tinydnn.set_num_threads(threads)


@pytest.mark.parametrize("count", [1, 3, 40, 999, 1000, 5000])
@pytest.mark.parametrize(
    "scores",
    [
        normal(1000),
        normal(1000).round(),
        np.arange(1000.0),
        np.zeros(1000),
        np.where(normal(1000) < 2, np.nan, normal(1000)),
        np.zeros(0),
    ],
)
def test_the_largest_are_those_of_a_stable_sort(scores, count):
    assert largest(scores, count) == np.argsort(-scores, kind="stable")[:count].tolist()
