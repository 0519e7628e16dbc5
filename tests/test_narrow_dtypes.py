"""float16, int8 and int16, which are computed through float32 and int64."""

import copy
import itertools
import pickle

import numpy as np
import pytest

import tinydnn
from tinydnn import nn

EVERY_HALF = np.arange(1 << 16).astype(np.uint16).view(np.float16)
NARROW = ["float16", "int8", "int16"]


def assert_same_floats(ours, expected):
    np.testing.assert_array_equal(ours, expected, strict=True)
    numbers = ~np.isnan(expected)
    np.testing.assert_array_equal(np.signbit(ours[numbers]), np.signbit(expected[numbers]))


def test_every_float16_widens_exactly():
    with np.errstate(invalid="ignore"):  # on Arm, NumPy reports the signalling NaNs
        expected = EVERY_HALF.astype(np.float32)
    assert_same_floats(tinydnn.tensor(EVERY_HALF).float().numpy(), expected)


def test_float32_rounds_to_the_nearest_float16_with_ties_to_even():
    steps = np.append(EVERY_HALF[:0x7C00].astype(np.float32), np.float32(65536))
    ties = (steps[1:] + steps[:-1]) / 2
    beyond = np.float32([1e-45, 1e-10, 1e5, 3e38, np.inf, np.nan])
    values = np.concatenate([steps, ties, np.nextafter(ties, 0), np.nextafter(ties, 1e9), beyond])
    values = np.concatenate([values, -values])
    with np.errstate(over="ignore"):
        assert_same_floats(tinydnn.tensor(values).half().numpy(), values.astype(np.float16))


@pytest.mark.parametrize(
    ("a", "b", "result"),
    [
        ("uint8", "int8", "int16"),
        ("int8", "int16", "int16"),
        ("int16", "int32", "int32"),
        ("bool", "int8", "int8"),
        ("int64", "float16", "float16"),
        ("float16", "bfloat16", "float32"),
        ("float16", "float64", "float64"),
    ],
)
def test_promotion_holds_both(a, b, result):
    a, b = (tinydnn.ones(2, dtype=getattr(tinydnn, name)) for name in (a, b))
    assert (a + b).dtype is (b * a).dtype is tinydnn.cat([a, b]).dtype is getattr(tinydnn, result)
    if result.startswith("float") and a.is_floating_point():
        assert tinydnn.tensor([a[0], b[0]]).dtype.name == result


def test_promotion_and_limits_match_pytorch():
    torch = pytest.importorskip("torch")
    for a, b in itertools.product(tinydnn.dtype, repeat=2):
        ours = tinydnn.ones(1, dtype=a) * tinydnn.ones(1, dtype=b)
        assert getattr(torch, ours.dtype.name) is torch.promote_types(
            getattr(torch, a.name), getattr(torch, b.name)
        )
    for name, limits in itertools.product(NARROW, ["min", "max", "bits"]):
        info = "finfo" if name == "float16" else "iinfo"
        ours, theirs = (getattr(each, info)(getattr(each, name)) for each in (tinydnn, torch))
        assert getattr(ours, limits) == getattr(theirs, limits)


def test_one_op_on_each_dtype_and_rank_gets_a_plan_of_its_own():
    for _, dtype, rank in itertools.product(range(4), tinydnn.dtype, range(3)):
        result = tinydnn.ones([1] * rank, dtype=dtype).clone()
        assert (result.dtype, result.ndim, result.item()) == (dtype, rank, 1)


def test_small_integers_wrap_and_their_sums_do_not():
    x = tinydnn.tensor([100, -100, 127], dtype=tinydnn.int8)
    assert (x + x).tolist() == [-56, 56, -2]
    assert (x.abs().sum().item(), x.abs().cumsum(0).tolist()) == (327, [100, 200, 327])
    assert (x.short() * 400).tolist() == [-25536, 25536, -14736]
    assert tinydnn.tensor([-3.9, 200.0]).char().tolist() == [-3, -56]


@pytest.mark.parametrize(("dtype", "beyond"), [(tinydnn.int8, 128), (tinydnn.int16, 32768)])
def test_a_number_that_does_not_fit_is_refused(dtype, beyond):
    assert tinydnn.full((1,), -beyond, dtype=dtype).item() == -beyond
    for make in (
        lambda: tinydnn.full((1,), beyond, dtype=dtype),
        lambda: tinydnn.tensor([beyond], dtype=dtype),
        lambda: tinydnn.randint(beyond + 1, (1,), dtype=dtype),
    ):
        with pytest.raises(RuntimeError, match=dtype.name):
            make()


@pytest.mark.parametrize("name", NARROW)
def test_they_pass_through_numpy_dlpack_pickles_and_checkpoints(name, tmp_path):
    values = np.arange(-3, 3).astype(name).reshape(2, 3)
    x = tinydnn.from_numpy(values)
    assert np.shares_memory(x.numpy(), values) and np.shares_memory(np.from_dlpack(x), values)
    tinydnn.save(x, tmp_path / "x")
    for twin in (
        tinydnn.from_dlpack(values),
        pickle.loads(pickle.dumps(x)),
        tinydnn.load(tmp_path / "x"),
        tinydnn.zeros(1).type(x.type()).new(values.tolist()),
    ):
        np.testing.assert_array_equal(twin.numpy(), values, strict=True)
    assert f"dtype=tinydnn.{name}" in repr(x)


def test_a_dtype_keeps_the_number_by_which_pickles_know_it():
    names = [
        "bool",
        "uint8",
        "int32",
        "int64",
        "bfloat16",
        "float32",
        "float64",
        "int8",
        "int16",
        "float16",
    ]
    assert [tinydnn.dtype(number).name for number in range(10)] == names


def test_uniform_float16_stays_below_one():
    drawn = tinydnn.rand(100_000, dtype=tinydnn.half)
    assert drawn.max().item() == 1 - 2**-11 and abs(drawn.mean().item() - 0.5) < 0.01


def images():
    return nn.Sequential(
        nn.Conv2d(3, 16, 3, padding=1), nn.BatchNorm2d(16), nn.SiLU(), nn.AvgPool2d(2),
        nn.Conv2d(16, 16, 3, groups=16), nn.BatchNorm2d(16), nn.Tanh(), nn.Conv2d(16, 2, 3),
    ), tinydnn.randn(8, 3, 16, 16)  # fmt: skip


def sequences():
    layer = nn.TransformerEncoderLayer(32, 4, 64, 0.0, "gelu", batch_first=True)
    return nn.Sequential(nn.Embedding(50, 32), layer), tinydnn.randint(50, (4, 20))


@pytest.mark.parametrize("wrap", [lambda step: step, tinydnn.compile, tinydnn.capture])
@pytest.mark.parametrize("make", [images, sequences])
def test_a_half_model_trains_as_its_float32_twin_does(make, wrap, backend):
    model, x = make()
    twin = copy.deepcopy(model.half()).float()

    def trained(model, x):
        optimizer = tinydnn.optim.SGD(model.parameters(), 0.1, momentum=0.5)

        def step(x):
            optimizer.zero_grad()
            y = model(x)
            (y - 1).square().mean().backward()
            optimizer.step()
            return y.detach()

        step = wrap(step)
        return [step(x) for _ in range(6)][-1]

    ours = trained(model, x.half() if x.is_floating_point() else x)
    assert ours.dtype is tinydnn.half
    tinydnn.testing.assert_close(ours.float(), trained(twin, x), atol=0.02, rtol=0)


@pytest.mark.parametrize("kind", ["SGD", "Adam", "RMSprop"])
def test_steps_below_float16s_precision_add_up(kind):
    weight = tinydnn.ones(3, dtype=tinydnn.half, requires_grad=True)
    exact = tinydnn.ones(3, requires_grad=True)
    for param in (weight, exact):
        optimizer = getattr(tinydnn.optim, kind)([param], 1e-5)
        param.grad = tinydnn.ones_like(param)
        for _ in range(300):
            optimizer.step()
    assert weight.tolist() == exact.half().tolist() != [1] * 3


def test_autocast_takes_float16_inputs():
    layer, x = nn.Linear(4, 2), tinydnn.randn(3, 4).half()
    with tinydnn.autocast("cpu"):
        assert tinydnn.equal(layer(x), layer(x.float()))


# Each has a step on the way that is beyond float16's range, and a result within it.
OVERFLOWING = {
    "addcmul": lambda x: x.addcmul(x, x, value=1e-3),
    "addcdiv": lambda x: x.clone().addcdiv_(x, x.new_full((), 2**-10), value=1e-3),
    "lerp": lambda x: (x * 128).lerp(x * -128, 0.25),
    "addmm": lambda x: x.addmm(x, x, alpha=1e-3),
    "baddbmm": lambda x: x.baddbmm(x[None], x[None], beta=0, alpha=1e-3),
    "addmv": lambda x: x[0].addmv(x, x[0], alpha=1e-3),
    "addr": lambda x: x.addr(x[0], x[1], alpha=1e-3),
    "round": lambda x: x.round(decimals=3),
    "cov": lambda x: (x / 4).repeat(1, 20).cov(),
    "corrcoef": lambda x: x.corrcoef(),
    "trapezoid": lambda x: tinydnn.trapezoid(x.abs() * 128, dx=0.5),
    "scatter mean": lambda x: x.scatter_reduce(1, (x * 0).long(), x.abs() * 128, "mean"),
}


@pytest.mark.parametrize("name", OVERFLOWING)
def test_a_composed_op_does_not_overflow_on_the_way(name):
    x = tinydnn.tensor([[300.0, -400.0], [-350.0, 500.0]])
    expected = OVERFLOWING[name](x).half()
    assert expected.isfinite().all()
    tinydnn.testing.assert_close(OVERFLOWING[name](x.half()), expected)
