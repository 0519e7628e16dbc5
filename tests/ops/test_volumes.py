"""The 3-d convolutions and pooling."""

import numpy as np
import pytest
from beside_pytorch import assert_like_pytorch, normal

import tinydnn as td
import tinydnn.nn.functional as F


def drawn(seed):
    rng = np.random.default_rng(seed)
    return lambda low, high: tuple(rng.integers(low, high + 1, 3).tolist())


@pytest.mark.parametrize("seed", range(24))
@pytest.mark.filterwarnings("ignore:Using padding='same'")
def test_convolutions_match_pytorch(seed):
    draw, groups = drawn(seed), 1 + seed % 3
    size, stride, padding, dilation = draw(1, 3), draw(1, 3), draw(0, 3), draw(1, 2)
    batch, dtype = (2,) * (seed % 5 > 0), "f4" if seed % 2 else "f8"
    x, w = normal(*batch, 2 * groups, *draw(7, 8)), normal(2 * groups, 2, *size)
    values = [each.astype(dtype) for each in (x, w, normal(2 * groups))]
    extra = tuple(min(n, step - 1) for n, step in zip(draw(0, 2), stride, strict=True))
    for function in (
        lambda F, *xs: F.conv3d(*xs, stride, padding, dilation, groups),
        lambda F, *xs: F.conv3d(*xs, 1, "same", dilation, groups),
        lambda F, *xs: F.conv_transpose3d(*xs, stride, padding, extra, groups, dilation),
    ):
        assert_like_pytorch(function, *values, tolerance=3e-4 if seed % 2 else 1e-9)


def test_taps_that_meet_only_padding_match_pytorch():
    values = normal(1, 2, 1, 3, 3), normal(2, 2, 5, 1, 1)
    assert_like_pytorch(lambda F, *xs: F.conv3d(*xs, padding=(4, 0, 0), dilation=2), *values)


@pytest.mark.parametrize("seed", range(24))
def test_pooling_matches_pytorch(seed):
    draw, ceil = drawn(seed), bool(seed % 2)
    size, stride, dilation, counts = draw(1, 3), draw(1, 3), draw(1, 2), draw(1, 5)
    padding = tuple(min(n, k // 2) for n, k in zip(draw(0, 1), size, strict=True))
    x = normal(*(2,) * (seed % 5 > 0), 1 + seed % 9, *draw(5, 7)).round()  # with ties
    for function in (
        lambda F, x: F.max_pool3d(x, size, stride, padding, dilation, ceil),
        lambda F, x: F.max_pool3d(x, size, stride, padding, dilation, ceil, True),
        lambda F, x: F.avg_pool3d(x, size, stride, padding, ceil, seed % 3 > 0),
        lambda F, x: F.avg_pool3d(x, size, None, padding, ceil, divisor_override=5),
        lambda F, x: F.adaptive_avg_pool3d(x, (counts[0], None, counts[2])),
        lambda F, x: F.adaptive_avg_pool3d(x, 1),
        lambda F, x: F.adaptive_max_pool3d(x, counts, True),
        lambda F, x: F.adaptive_max_pool2d(x.flatten(0, 1), counts[1:], True),
    ):
        assert_like_pytorch(function, x)


def test_an_empty_batch_gives_an_empty_result():
    x = td.ones(0, 3, 4, 4, 4)
    assert F.conv3d(x, td.ones(2, 3, 3, 3, 3)).shape == (0, 2, 2, 2, 2)
    assert F.max_pool3d(x, 2).shape == (0, 3, 2, 2, 2)


def test_errors_speak_of_volumes():
    with pytest.raises(RuntimeError, match=r"conv3d: a kernel of size \(3, 3, 3\)"):
        F.conv3d(td.ones(1, 1, 2, 4, 4), td.ones(1, 1, 3, 3, 3))
    with pytest.raises(RuntimeError, match="max_pool3d: expected volumes"):
        F.max_pool3d(td.ones(4, 4, 4), 2)
    with pytest.raises(RuntimeError, match=r"avg_pool3d of shape \(1, 2, 4, 4\).*does not fit"):
        F.avg_pool3d(td.ones(1, 2, 4, 4), 3)
