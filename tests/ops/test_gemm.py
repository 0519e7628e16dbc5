"""The matrix product's loop: its tiles, tails, packing and shares."""

import itertools

import numpy as np
import pytest

import tinydnn as td
import tinydnn.nn.functional as F
from tinydnn import _core
from tinydnn.backends import onednn


@pytest.fixture(autouse=True)
def _loops_only():
    with onednn.flags(enabled=False):
        yield


def whole_numbers(rng, *shape):
    """Sums of their products are exact, in any order."""
    return rng.integers(-4, 5, shape).astype(np.float64)


def layouts(values, dtype):
    """Plain, transposed, and with gaps along both axes."""
    spread = td.tensor(values.repeat(2, -1).repeat(2, -2)).to(dtype)
    plain = td.tensor(values).to(dtype)
    return plain, plain.mT.contiguous().mT, spread[..., ::2, ::2]


def assert_exact(m, k, n, dtype=td.float32, batch=()):
    rng = np.random.default_rng(0)
    a, b, bias = (whole_numbers(rng, *shape) for shape in ((*batch, m, k), (*batch, k, n), (n,)))
    expected = a @ b
    for left, right in itertools.product(layouts(a, dtype), layouts(b, dtype)):
        assert np.array_equal((left @ right).numpy(), expected)
        assert _core.last_plan() == "loop:gemm"
        if not batch:
            biased = F.linear(left, right.mT, td.tensor(bias).to(dtype))
            assert np.array_equal(biased.numpy(), expected + bias)


dtypes = pytest.mark.parametrize("dtype", [td.float32, td.float64, td.int64], ids=str)


@dtypes
def test_every_size_of_tile_and_tail(dtype):
    for m, n in itertools.product([1, 2, 3, 7, 8, 14, 21], [1, 2, 7, 16, 17, 32, 45, 64, 70]):
        assert_exact(m, 19, n, dtype)


@dtypes
@pytest.mark.parametrize("count", [1, 2, 3])
@pytest.mark.parametrize(
    "size",
    [(400, 30, 70), (20, 300, 600), (30, 2000, 20), (200, 530, 300), (256, 300, 70), (1, 999, 300),
     (300, 999, 2), (2, 40_000, 1), (5, 0, 9000), (601, 300, 275), (2500, 40, 37), (50, 5000, 70), (40, 400, 1100)],
    ids=str,
)  # fmt: skip
def test_blocks_and_shares_along_each_axis(size, count, dtype, threads):
    threads(count)
    assert_exact(*size, dtype)


@pytest.mark.parametrize("batch", [(2,), (3, 1), (5, 4)], ids=str)
@pytest.mark.parametrize("size", [(150, 40, 50), (10, 3000, 12)], ids=str)
def test_a_batch_is_shared_out_whole_or_in_parts(batch, size, threads):
    threads(4)
    assert_exact(*size, batch=batch)


def test_padding_keeps_an_infinity_to_its_own_row_and_column():
    a, b = td.ones(9, 21), td.ones(19, 21)
    a[8, 20] = b[18, 0] = np.inf
    expected = np.full((9, 19), 21.0)
    expected[8] = expected[:, 18] = np.inf
    assert np.array_equal((a @ b.T).numpy(), expected)


@pytest.mark.parametrize("isa", ["SSE41", "AVX2"])
def test_narrower_vectors_agree(python, isa):
    code = """
import numpy as np, tinydnn as td
for m, k, n in (21, 19, 45), (256, 300, 70), (30, 2000, 20):
    a, b = td.randint(-4, 5, (k, m)).float().T, td.randint(-4, 5, (n, k)).float().T
    assert np.array_equal((a @ b).numpy(), a.numpy() @ b.numpy())
"""
    python(code, ONEDNN_MAX_CPU_ISA=isa, TINYDNN_ONEDNN="0")
