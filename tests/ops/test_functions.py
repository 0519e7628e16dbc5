"""The special functions are vectorised by hand, so each is held to a few ulps of the C library."""

import math

import numpy as np
import pytest

import tinydnn as td

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
dtypes = pytest.mark.parametrize("dtype", [np.float32, np.float64])
SPECIAL = [0.0, -0.0, 1, -1, 2, -2, 0.5, -0.5, 3, -3, np.inf, -np.inf, np.nan]

FUNCTIONS = {
    "exp": np.exp, "expm1": np.expm1, "log": np.log, "log2": np.log2, "log10": np.log10,
    "log1p": np.log1p, "sin": np.sin, "cos": np.cos, "tan": np.tan, "asin": np.arcsin,
    "acos": np.arccos, "atan": np.arctan, "sinh": np.sinh, "cosh": np.cosh, "tanh": np.tanh,
    "erf": np.vectorize(lambda x: math.erf(x)), "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "rsqrt": lambda x: 1 / np.sqrt(x),
}  # fmt: skip


def everywhere(dtype):
    info = np.finfo(dtype)
    sizes = np.exp(np.linspace(np.log(float(info.smallest_subnormal)), np.log(info.max), 9001))
    near_one = 1 + np.outer([-1, 1], np.logspace(-16, 0, 500)).ravel()
    parts = [sizes, -sizes, near_one, -near_one, np.linspace(-100, 100, 9001), SPECIAL]
    return np.concatenate(parts).astype(dtype)


def assert_within(ulps, ours, exact):
    info = np.finfo(ours.dtype)
    rounded = exact.astype(ours.dtype)
    np.testing.assert_allclose(ours, rounded, rtol=ulps * info.eps, atol=info.tiny)


@dtypes
@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_is_right_everywhere(name, dtype):
    x = everywhere(dtype)
    with td.backends.onednn.flags(enabled=False):
        ours = getattr(td.tensor(x), name)().numpy()
    assert_within(4, ours, FUNCTIONS[name](x.astype(np.longdouble)))


@dtypes
@pytest.mark.parametrize(("name", "function"), [("pow", np.power), ("atan2", np.arctan2)])
def test_a_function_of_two_is_right_everywhere(name, function, dtype):
    rng = np.random.default_rng(0)
    random = rng.normal(size=(2, 20_000)) * 10 ** rng.uniform(-3, 2, (2, 20_000))
    random[1, ::2] = random[1, ::2].round()
    special = np.reshape(np.meshgrid(SPECIAL, SPECIAL), (2, -1))
    x, y = np.concatenate([random, special], 1).astype(dtype)
    ours = getattr(td, name)(td.tensor(x), td.tensor(y)).numpy()
    assert_within(4, ours, function(x.astype(np.longdouble), y.astype(np.longdouble)))


@dtypes
def test_whole_powers_and_their_logarithms_are_exact(dtype):
    """Programs round these down, to count digits or to build a scale."""
    exponents = td.tensor(np.arange(11, dtype=dtype))
    for base in 2, 3, -3, 10:
        assert (base**exponents).tolist() == [base**n for n in range(11)]
    assert (10**exponents).log10().tolist() == exponents.tolist()
    assert (2**-exponents).log2().tolist() == (-exponents).tolist()


@pytest.mark.parametrize("name", ["sin", "cos", "tan"])
def test_angles_near_right_angles_keep_their_precision(name):
    x = np.float32(np.arange(60_000) * np.pi / 2)
    assert_within(4, getattr(td.tensor(x), name)().numpy(), FUNCTIONS[name](np.longdouble(x)))


@pytest.mark.parametrize("name", ["expm1", "log1p", "sin", "tanh"])
def test_zero_keeps_its_sign(name):
    assert np.signbit(getattr(td.tensor([0.0, -0.0]), name)().numpy()).tolist() == [False, True]
