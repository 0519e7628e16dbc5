"""Right values where floating point or oneDNN makes wrong ones easy."""

import numpy as np
import pytest

import tinydnn
import tinydnn.nn.functional as F

ACTIVATIONS = [
    F.relu, F.relu6, F.leaky_relu, F.elu, F.gelu, F.silu, F.mish, F.hardsigmoid, F.hardswish,
    F.sigmoid, F.tanh, F.softplus, F.logsigmoid, lambda x: F.leaky_relu(x, 0),
]  # fmt: skip
sizes = pytest.mark.parametrize("size", [3, 600_000])
floats = pytest.mark.parametrize("dtype", [tinydnn.float32, tinydnn.bfloat16], ids=str)


def value_and_slope(activation, x, grad=None):
    x = x.detach().requires_grad_()
    y = activation(x)
    y.backward(tinydnn.ones_like(y) if grad is None else grad.to(y.dtype))
    return y.detach().double().numpy(), x.grad.double().numpy()


@pytest.mark.parametrize("activation", ACTIVATIONS)
@sizes
@floats
def test_nan_goes_through_an_activation_and_spares_its_neighbours(activation, size, dtype):
    x = tinydnn.ones(size, dtype=dtype)
    x[1] = float("nan")
    assert np.flatnonzero(activation(x).isnan().numpy()).tolist() == [1]


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("grad", [1, np.inf])
def test_large_activations_keep_tails_kinks_and_special_values(activation, grad):
    points = [np.nan, np.inf, -np.inf, 0, 3, -3, 6, 1e-9, -1e-9, 1e15, -1e15, -7, 7, -30, 30]
    # Far apart, so that the repair of one does not hide a fault in another.
    x = tinydnn.full((len(points), 40_000), 0.5)
    x[:, 0] = tinydnn.tensor(points)
    grads = tinydnn.ones_like(x)
    grads[:, 0] = grad
    ours = value_and_slope(activation, x, grads)
    small = value_and_slope(activation, x[:, :2], grads[:, :2])
    np.testing.assert_allclose(ours[0][:, :2], small[0], rtol=2e-4, atol=1e-37)
    np.testing.assert_allclose(ours[1][:, :2], small[1], rtol=2e-4, atol=3e-7)


@pytest.mark.parametrize("activation", ACTIVATIONS)
@floats
def test_an_extreme_input_changes_no_bit_of_its_neighbours(activation, dtype):
    x = tinydnn.randn(4000, 128).to(dtype)
    plain = value_and_slope(activation, x)
    x[:, 0], x[:, 1] = -50, 50
    for found, wanted in zip(value_and_slope(activation, x), plain, strict=True):
        np.testing.assert_array_equal(found[:, 2:], wanted[:, 2:])


@sizes
def test_softplus_keeps_its_tails_and_its_threshold(size):
    def softplus(value, **settings):
        return F.softplus(tinydnn.full((size,), value), **settings)[-1].item()

    assert softplus(-20.0) == pytest.approx(2.0611537e-9, rel=1e-6, abs=0)
    assert softplus(100.0) == 100
    assert softplus(1.5, threshold=1) == 1.5
    assert softplus(1.0, threshold=1) == pytest.approx(np.log1p(np.e))


@pytest.mark.parametrize(
    "name", ["exp", "expm1", "log", "log1p", "erf", "sin", "cos", "tanh", "sigmoid", "sqrt"]
)
def test_float32_functions_are_within_a_few_ulps_everywhere(name):
    sizes = np.logspace(-44, 38, 20_000)
    x = tinydnn.tensor(np.concatenate([sizes, -sizes, np.linspace(-80, 90, 20_001)])).float()
    with tinydnn.backends.onednn.flags(enabled=False):
        ours, exact = getattr(x, name)().numpy(), getattr(x.double(), name)().float().numpy()
    np.testing.assert_allclose(ours, exact, rtol=5e-7, atol=1e-38)


@pytest.mark.parametrize("shape", [(2**25,), (2**24, 2), (3, 2**23 + 1)])
def test_long_sums_do_not_drift(shape, backend):
    x = tinydnn.full(shape, 0.1)
    axis = int(np.argmax(shape))
    np.testing.assert_allclose(x.sum(axis).numpy(), shape[axis] * np.float32(0.1), rtol=1e-5)
    assert x.mean().item() == pytest.approx(0.1, rel=1e-5)


@pytest.mark.parametrize(
    ("layer", "shape"),
    [
        (lambda: tinydnn.nn.BatchNorm1d(1), (2**21, 1)),
        (lambda: tinydnn.nn.BatchNorm1d(16), (2**19, 16)),
        (lambda: tinydnn.nn.LayerNorm(4), (2**20, 4)),
        (lambda: tinydnn.nn.Conv2d(1, 2, 3), (600, 1, 64, 64)),
        (lambda: tinydnn.nn.ConvTranspose1d(2, 1, 2), (600, 2, 4096)),
        (lambda: tinydnn.nn.Linear(2, 2), (2**21, 2)),
    ],
    ids=["batch norm", "of 16 channels", "layer norm", "convolution", "transposed", "linear"],
)
@pytest.mark.parametrize("compiled", [False, True], ids=["eager", "compiled"])
def test_a_layers_sums_over_a_huge_batch_do_not_drift(layer, shape, compiled):
    def step(model, x):
        y = model(x)
        return y.detach(), *tinydnn.autograd.grad(y, model.bias, tinydnn.full_like(y, 0.1))

    x, model = 0.1 + tinydnn.randn(shape) / 100, layer()
    run = tinydnn.compile(step, fullgraph=True, disable=not compiled)
    for _ in range(4 if compiled else 1):
        y, slope = run(model, x)
    np.testing.assert_allclose(slope.numpy(), y.numel() / len(slope) / 10, rtol=1e-3)
    np.testing.assert_allclose(y.numpy(), model.double()(x.double()).detach().numpy(), atol=1e-4)


def test_long_scatters_and_dot_products_do_not_drift():
    count = 2**22
    x = tinydnn.zeros(2, requires_grad=True)
    (x[tinydnn.zeros(count, dtype=tinydnn.int64)] * 0.1).sum().backward()
    dot = tinydnn.full((count,), 0.1) @ tinydnn.ones(count)
    assert [x.grad[0].item(), dot.item()] == pytest.approx([count / 10] * 2, rel=1e-5)


@floats
def test_max_pooling_keeps_nan_and_minus_infinity(dtype, backend):
    x = tinydnn.ones(2, 16, 4, 4, dtype=dtype)
    x[0, 3, 0, 1], x[1, 5, 2:, 2:] = float("nan"), -np.inf
    expected = np.ones((2, 16, 2, 2))
    expected[0, 3, 0, 0], expected[1, 5, 1, 1] = np.nan, -np.inf
    np.testing.assert_array_equal(F.max_pool2d(x, 2).float().numpy(), expected)


def test_bfloat16_accumulates_in_float32(backend):
    ones = tinydnn.ones(1000, 64, dtype=tinydnn.bfloat16)
    assert ones.sum(0).tolist() == [1000] * 64
    assert (ones.T @ ones)[0, 0].item() == 1000
    x = tinydnn.ones((), dtype=tinydnn.bfloat16, requires_grad=True)
    tinydnn.stack([x * 1 for _ in range(1000)]).sum().backward()
    assert x.grad.item() == 1000


@pytest.mark.parametrize("to_none", [True, False])
def test_a_bfloat16_gradient_adds_up_over_many_backward_passes_and_follows_a_write(to_none):
    model = tinydnn.nn.Linear(1, 1).bfloat16()
    for written in (0, 0, 24):
        model.zero_grad(to_none)
        for count in range(1000):
            model(tinydnn.ones(1).bfloat16()).backward()
            if count == 199 and written:
                model.bias.grad.fill_(written)
        assert (model.weight.grad.item(), model.bias.grad.item()) == (
            1000,
            824 if written else 1000,
        )


def test_a_bfloat16_gradient_that_is_assigned_keeps_nothing_of_the_old_one():
    x = tinydnn.ones((), dtype=tinydnn.bfloat16, requires_grad=True)
    (x * 256).backward(), (x * 0.9).backward()
    x.grad = tinydnn.full_like(x, 256)
    (x * 0.25).backward()
    assert x.grad.item() == 256


@sizes
def test_a_nan_wins_every_extreme(size):
    x = tinydnn.zeros(size)
    x[2] = float("nan")
    assert np.isnan([x.max().item(), x.min().item()]).all()
    assert x.argmax().item() == x.argmin().item() == 2
    assert tinydnn.full((size,), -np.inf).max().item() == -np.inf


@sizes
def test_softmax_takes_masks_and_huge_logits_and_spreads_nan(size):
    x = tinydnn.full((2, size), -np.inf)
    x[:, :2] = 1e30
    x[1, 2] = float("nan")
    y = x.softmax(1).numpy()
    assert y[0, :3].tolist() == [0.5, 0.5, 0]
    assert np.isnan(y[1]).all()


def test_the_gradient_of_a_sum_ignores_what_the_buffer_held():
    x = tinydnn.ones(300, 300, requires_grad=True)
    total = x.sum(1).sum()
    tinydnn.full((300, 300), float("nan"))  # goes back to the pool
    total.backward()
    assert (x.grad == 1).sum().item() == x.numel()


def test_an_empty_inner_dim_gives_zeros(backend):
    tinydnn.full((300, 300), float("nan"))
    assert (tinydnn.ones(300, 0) @ tinydnn.ones(0, 300)).abs().max().item() == 0
    assert F.linear(tinydnn.ones(2, 0), tinydnn.ones(1, 0), tinydnn.ones(1)).tolist() == [[1], [1]]
    assert tinydnn.ones(0, 2).sum(0).tolist() == [0, 0]
    assert tinydnn.ones(0).mean().isnan()


def test_large_integers_stay_exact():
    x = tinydnn.full((50_000,), 2**30 + 1, dtype=tinydnn.int32)
    assert (x + 2)[0].item() == 2**30 + 3
    assert x.sum().item() == 50_000 * (2**30 + 1)
    assert (tinydnn.tensor(-(2**63)) // -1).item() == -(2**63)


def test_hundreds_of_tensors_join():
    pieces = [tinydnn.full((4, 64), float(i)) for i in range(600)]
    assert tinydnn.cat(pieces, 1)[3, ::64].tolist() == list(range(600))


def test_rank_is_no_limit():
    values = np.arange(2.0**16, dtype=np.float32).reshape([2] * 16)
    x = tinydnn.from_numpy(values).permute(*reversed(range(16)))
    odd = tuple(range(1, 16, 2))
    np.testing.assert_array_equal((x + x.contiguous()).sum(odd).numpy(), (2 * values.T).sum(odd))


@pytest.mark.parametrize(
    ("image", "kernel", "settings"),
    [
        ((1, 8, 13, 33), (8, 1, 4, 5), {"dilation": (2, 1), "groups": 8}),
        ((1, 32, 5, 1), (48, 32, 3, 3), {"stride": (1, 3), "padding": (0, 2)}),
    ],
)
def test_bfloat16_weight_gradients_of_dilated_and_oversized_kernels(image, kernel, settings):
    x = tinydnn.randint(-2, 3, image)

    def gradient(dtype):
        weight = tinydnn.ones(kernel, dtype=dtype, requires_grad=True)
        F.conv2d(x.to(dtype), weight, **settings).sum().backward()
        return weight.grad.bfloat16().tolist()

    assert gradient(tinydnn.bfloat16) == gradient(tinydnn.float64)


@pytest.mark.parametrize("value", [0.3, 1.7e9])
@pytest.mark.parametrize("dim", [0, 1, None, (-1, 0)])
@pytest.mark.parametrize("shape", [(100, 8), (5000, 3), (7, 3000)])
def test_equal_numbers_have_no_deviation(shape, dim, value):
    x = tinydnn.full(shape, value, requires_grad=True)
    deviation = x.std(dim)
    deviation.sum().backward()
    assert not deviation.any() and not x.grad.any()


@pytest.mark.parametrize("columns", range(2, 9))
@pytest.mark.parametrize("rows", [63, 64, 79, 128, 1001])
def test_reductions_down_a_few_columns(rows, columns):
    values = np.random.default_rng(rows).integers(-200, 200, (3, rows, columns)).astype(np.float32)
    values[1, rows // 3 :: 20, 1] = np.nan
    values[2, -1, 0] = 999
    x = tinydnn.tensor(values)
    for name in "sum", "amax", "amin", "argmax", "argmin":
        np.testing.assert_array_equal(getattr(x, name)(1).numpy(), getattr(np, name)(values, 1))
    np.testing.assert_allclose(x.var(1).numpy(), values.var(1, np.float64, ddof=1), rtol=2e-6)


def test_ties_share_the_gradient_of_a_whole_median():
    x = tinydnn.tensor([1.0, 2, 2, 3], requires_grad=True)
    x.median().backward()
    assert x.grad.tolist() == [0, 0.5, 0.5, 0]


def test_a_negative_norm_of_infinities_is_infinite():
    assert tinydnn.tensor([[np.inf, np.inf], [0, 1]]).norm(-2, 1).tolist() == [np.inf, 0]


def test_circular_padding_repeats_what_cropping_leaves():
    x = tinydnn.arange(4.0).view(1, 1, 4)
    assert F.pad(x, (-1, 1), "circular").tolist() == [[[1, 2, 3, 1]]]
    assert F.pad(x, (2, -1), "circular").tolist() == [[[1, 2, 0, 1, 2]]]


def test_a_0_d_tensor_can_be_scattered_into():
    x, index = tinydnn.tensor(1.0), tinydnn.tensor(0)
    assert x.scatter_add(0, index, x).item() == x.index_add(0, index[None], x).item() == 2
    assert x.index_fill_(0, index[None], 5).item() == 5
