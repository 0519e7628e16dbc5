"""Values and forms at which ONNX's ops, or ONNX Runtime's, differ from ours."""

import itertools
import math

import numpy as np
import pytest
from exporting import Exported

import tinydnn
from tinydnn import randn
from tinydnn.distributions import Categorical
from tinydnn.nn import functional as F
from tinydnn.vision import transforms

SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.1, 2.5, math.inf, -math.inf]
AXES = {0: "batch", 2: "time"}


@pytest.mark.parametrize("op", [tinydnn.atan2, tinydnn.floor_divide, tinydnn.logaddexp])
def test_zeros_and_infinities(op):
    pair = tinydnn.tensor(list(itertools.product(SPECIAL, SPECIAL))).unbind(1)
    Exported(op, *pair).assert_agrees(*pair)


def test_an_integer_quotient_of_one_is_not_reordered():
    pair = tinydnn.tensor([1, 2, -3]), tinydnn.tensor([7, 8, 9])
    exported = Exported(lambda n, m: tinydnn.div(1, n, rounding_mode="trunc") * m, *pair)
    exported.assert_agrees(*pair)


@pytest.mark.parametrize("dtype", [tinydnn.uint8, tinydnn.int8, tinydnn.int32])
@pytest.mark.parametrize("number", [-3, 300, 2**32 + 5])
def test_an_integer_beyond_the_dtype_keeps_its_value(dtype, number):
    def model(x, n):
        return [
            (x // y, x % y, x.fmod(y), x.div(y, rounding_mode="trunc"), x * y, x + y, x < y)
            for y in (number, n)
        ], (x.clamp(max=number), x.maximum(n), x.min(n), x.clone().floor_divide_(number))

    inputs = (
        tinydnn.tensor([0, 1, 7, 100, tinydnn.iinfo(dtype).max], dtype=dtype),
        tinydnn.tensor(number),
    )
    Exported(model, *inputs).assert_agrees(*inputs)


def filled_rows(x):
    y = x * 1
    y[x[..., 0] > 0] = x[0, 0]
    return y


def lengths(x):
    return (x > 0).sum(2).max()


def places(x):
    return x.argsort(2) // 2


MODELS = {
    "a masked maximum": lambda x: F.max_pool1d(x.masked_fill(x < 1, -math.inf), x.size(2)),
    "masked pooling": lambda x: F.max_pool1d(x.masked_fill(x < 1, -math.inf), 2, 1, 1),
    "a pool over one axis": lambda x: F.avg_pool2d(x[None], (1, x.size(2))),
    "a mean of nothing": lambda x: x[..., 1:].mean(2),
    "a bound of either sign": lambda x: x[..., x.size(2) - 3 :] * x[..., x.size(2) - 3 :].size(2),
    "a size from values": lambda x: (x[..., : lengths(x)], tinydnn.arange(lengths(x))),
    "rows under a mask": filled_rows,
    "two ellipses": lambda x: x[..., 0, ...],
    "NumPy on a size": lambda x: x / np.sqrt(x.size(2)) + np.float32(2) * (x.size(0) >> 1),
    "a categorical": lambda x: Categorical(logits=x).entropy(),
    "distances": lambda x: tinydnn.cdist(x, x[:, :2] + 1),
    "take_along_dim": lambda x: x.take_along_dim(x.argmax(1, keepdim=True), 1),
    "a write to a copy": lambda x: x.mT.contiguous().relu_(),
    "a write to a certain view": lambda x: (x.reshape(-1).mul_(2), x),
    "a spatial transformer": lambda x: F.affine_grid(
        x[:, :2, :1].expand(-1, 2, 3), (x.size(0), 1, 4, 5), False
    ),
    "gather": lambda x: x.gather(2, x.argsort(2)),
    "scatter_add": lambda x: x.scatter_add(2, places(x), x),
    "index_select": lambda x: x.index_select(2, places(x)[0, 0]),
    "index_add": lambda x: x.index_add(2, places(x)[0, 0], x),
    "index_put": lambda x: x.index_put((places(x)[0, 0] * 0,), x[0], accumulate=True),
    "a last step": lambda x: x[tinydnn.arange(x.size(0)), :, places(x)[:, 0, 0]],
    "one_hot": lambda x: F.one_hot(places(x), x.size(2)),
}  # fmt: skip


@pytest.mark.parametrize("name", MODELS)
def test_it_agrees_at_other_sizes(name):
    exported = Exported(lambda x: MODELS[name](x.clone()), randn(2, 3, 6), axes=[AXES])
    for batch, time in (3, 7), (1, 1), (2, 2):
        exported.assert_agrees(randn(batch, 3, time))


@pytest.mark.parametrize("mode", ["linear", "bilinear", "trilinear", "bicubic", "nearest"])
@pytest.mark.parametrize("factor", [1.02, 1.2, 0.7])
def test_a_fractional_factor_that_leaves_a_size_as_it_is(mode, factor):
    x = randn(1, 2, *{"linear": [4], "bilinear": [4, 9], "bicubic": [4, 60]}.get(mode, [4, 9, 6]))
    Exported(lambda x: F.interpolate(x, scale_factor=factor, mode=mode), x).assert_agrees(x)


def test_bicubic_resizing_to_the_same_size_is_refused():
    with pytest.raises(RuntimeError, match="leaves every size as it is"):
        Exported(lambda x: F.interpolate(x, scale_factor=1.2, mode="bicubic"), randn(1, 1, 4, 4))


def test_preprocessing_takes_upright_and_wide_images():
    model = transforms.Compose([transforms.Resize((10, 10)), transforms.Normalize([0.5], [2.0])])
    exported = Exported(model, randn(1, 1, 16, 16), axes=[{2: "height", 3: "width"}])
    for size in (20, 13), (13, 20), (10, 12), (10, 10):
        exported.assert_agrees(randn(1, 1, *size))


def test_normal_and_bernoulli_draw_around_their_arguments():
    exported = Exported(
        lambda x: (tinydnn.normal(x, x * 2), tinydnn.bernoulli(x)), tinydnn.rand(9999)
    )
    normal, coins = exported(tinydnn.full((9999,), 0.25))
    assert (normal.mean(), normal.std(), coins.mean()) == pytest.approx((0.25, 0.5, 0.25), abs=0.03)
