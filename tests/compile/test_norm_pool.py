"""Batch norm, an activation and max pooling as one kernel, forward and backward."""

import copy

import numpy as np
import pytest

import tinydnn as td
import tinydnn.nn.functional as F
from tinydnn import _core, nn
from tinydnn._ops.activation import _activation, _flat

pytestmark = pytest.mark.layer_kernels

ACTIVATIONS = {
    "relu": nn.ReLU(),
    "relu in place": nn.ReLU(inplace=True),
    "hardswish": nn.Hardswish(),
    "hardswish in place": nn.Hardswish(inplace=True),
    "hardtanh": nn.Hardtanh(-0.5, 0.25),
    "leaky_relu": nn.LeakyReLU(-0.3),
    "softplus": nn.Softplus(2, 3),
    "tanh": nn.Tanh(),
    "silu": nn.SiLU(),
    "gelu": nn.GELU(),
}


def images(*shape, dtype=td.float32):
    """Channels-last, as a convolution leaves them."""
    return td.randn(shape[0], *shape[2:], shape[1]).to(dtype).movedim(-1, 1)


def norm(channels, kind=nn.BatchNorm2d, **options):
    layer = kind(channels, **options)
    with td.no_grad():
        for tensor in (*layer.parameters(), layer.running_mean):
            tensor.normal_()
        layer.running_var.uniform_(0.5, 2)
    return layer


def run(model, x, compiled, forward):
    """The last of some steps: its results, gradients and buffers; and the rows of its profile."""
    model = copy.deepcopy(model)

    def step(x, seed):
        x = x.detach().requires_grad_()
        y, *others = forward(model, x)
        grads = td.autograd.grad(y, [x, *model.parameters()], seed.view(-1)[: y.numel()].view_as(y))
        return [each.detach() for each in (y, *others, *grads)]

    td.manual_seed(1)
    step = td.compile(step, fullgraph=True) if compiled else step
    for given in (x * 2, x + 1, -x):
        step(given, td.randn(x.numel()).to(x.dtype))
    with td.profiler.profile() as profile:
        found = step(x, td.randn(x.numel()).to(x.dtype))
    return [each.double().numpy() for each in (*found, *model.buffers())], profile.key_averages()


def fusions(model, x, forward=lambda model, x: [model(x)], tolerance=2e-5):
    """Compare with eager. Returns what the forward kernel and the backward one stood for."""
    ours, rows = run(model, x, True, forward)
    for found, wanted in zip(ours, run(model, x, False, forward)[0], strict=True):
        limit = tolerance * np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
        np.testing.assert_allclose(found, wanted, rtol=0, atol=limit)
    pools = any("MaxPool" in type(each).__name__ for each in model.modules())
    if pools and not td.backends.onednn.is_available():
        pytest.skip("the values are right, but only oneDNN's pooling is fused")
    return sorted(row.fused for row in rows if row.key.startswith("norm_pool"))


def block(first, activation, window):
    sizes = (3, 2, 1) if window == "stem" else (window,)
    pool = nn.MaxPool2d(*sizes) if window else nn.Identity()
    return nn.Sequential(first, activation, pool)


def whole(activation, window=2):
    if not window:
        return sorted(
            [f"batch_norm + {activation}", f"{activation}_backward + batch_norm_gradient"]
        )
    return [
        f"batch_norm + {activation} + pooling",
        f"pooling_gradient + {activation}_backward + batch_norm_gradient",
    ]


@pytest.mark.parametrize("name", ACTIVATIONS)
@pytest.mark.parametrize("window", [2, "stem", None])
def test_any_activation_is_fused(name, window):
    model = block(norm(24), ACTIVATIONS[name], window)
    assert fusions(model, images(5, 24, 10, 12)) == whole(name.split()[0], window)


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("name", ["relu in place", "gelu"])
@pytest.mark.parametrize("shape", [(3, 64, 40, 14), (2, 5, 7, 9), (1, 19, 71, 4)])
@pytest.mark.parametrize(
    "pool",
    [
        nn.MaxPool2d(3, 2, 1),
        nn.MaxPool2d(3, 1, 1),
        nn.MaxPool2d((4, 2), (1, 3), (2, 0)),
        nn.MaxPool2d(2, ceil_mode=True),
    ],
    ids=str,
)
def test_windows_may_overlap_and_be_padded(pool, shape, name, training):
    model = nn.Sequential(norm(shape[1]), ACTIVATIONS[name], pool).train(training)
    # With few levels, elements tie exactly or differ by more than rounding can change.
    assert fusions(model, (images(*shape) * 3).round() / 3) == whole(name.split()[0])


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize(
    ("shape", "window"),
    [
        ((3, 4, 7, 9), 2),
        ((2, 7, 11, 8), 3),
        ((1, 13, 9, 301), (1, 2)),
        ((6, 64, 29, 29), (3, 2)),
        ((2, 1100, 5, 4), 2),
        ((7, 33, 6, 6), 6),
        ((3, 5, 7, 9), None),
        ((9, 67, 31, 29), None),
        ((40, 1100, 3, 2), None),
    ],
)
def test_any_shape_is_fused(shape, window, training):
    model = block(norm(shape[1]), nn.Hardswish(), window).train(training)
    assert fusions(model, images(*shape)) == whole("hardswish", window)


@pytest.mark.parametrize("name", ["relu", "relu in place", "silu"])
@pytest.mark.parametrize("kept", [(0, 1), (1, 2), (0, 2)])
def test_each_part_is_optional(kept, name):
    layers = [norm(20, affine=name != "silu"), ACTIVATIONS[name], nn.MaxPool2d(2)]
    model = nn.Sequential(nn.Conv2d(20, 20, 1, bias=False), *(layers[i] for i in kept))
    found = fusions(model, images(4, 20, 9, 9), tolerance=1e-4)
    assert [each.count("+") for each in found] == [1, 1]


def test_layers_of_fewer_dims_are_fused():
    model = nn.Sequential(norm(16, nn.BatchNorm1d), nn.ReLU(), nn.MaxPool1d(3))
    assert fusions(model, images(5, 16, 50)) == whole("relu")
    assert fusions(model[:2], td.randn(70, 16)) == whole("relu", None)


@pytest.mark.parametrize("name", ["relu", "hardswish", "tanh"])
@pytest.mark.parametrize("window", [2, "stem", None])
def test_bfloat16_rounds_and_ties_as_eager_does(name, window):
    model = block(norm(40), ACTIVATIONS[name], window)
    x = images(4, 40, 9, 8, dtype=td.bfloat16)
    assert fusions(model, x, tolerance=2**-7) == whole(name, window)


@pytest.mark.parametrize("activation", [nn.ReLU(), nn.Hardtanh(), nn.LeakyReLU(-1)])
@pytest.mark.parametrize(("stride", "tolerance"), [(3, 0), (2, 1e-6)])
def test_the_first_of_equal_elements_gets_the_gradient(activation, stride, tolerance):
    model = nn.Sequential(activation, nn.MaxPool2d(3, stride))
    assert len(fusions(model, images(3, 16, 9, 9).round(), tolerance=tolerance)) == 2


@pytest.mark.parametrize("dtype", [td.float32, td.bfloat16])
@pytest.mark.parametrize("name", ["relu", "silu"])
@pytest.mark.parametrize(
    ("statistics", "window"),
    [
        ("batch", 2),
        ("running", 2),
        (None, 2),
        ("batch", "stem"),
        ("running", "stem"),
        (None, "stem"),
        ("batch", 0),
        ("running", 0),
    ],
)
def test_nan_spreads_as_in_eager(statistics, window, name, dtype):
    first = norm(16).train(statistics == "batch") if statistics else nn.Identity()
    x = images(3, 16, 6, 6, dtype=dtype)
    x[0, 1, 0, 0] = x[1, 2, 3, 3] = x[2, 3, 2:4, 2:4] = np.nan
    model = block(first, ACTIVATIONS[name], window)
    assert len(fusions(model, x, tolerance=2e-5 if dtype is td.float32 else 2**-7)) == 2


def test_a_window_of_minus_infinity_keeps_it():
    x = images(2, 8, 4, 4)
    x[0, :, :2, :2] = -np.inf
    assert len(fusions(nn.Sequential(nn.LeakyReLU(), nn.MaxPool2d(2)), x, tolerance=0)) == 2


# An outlier that starts a block of 32 pixels costs that block five bits.
@pytest.mark.parametrize(("first", "tolerance"), [(1e4, 1e-6), (0, 32e-6)])
def test_the_variance_survives_a_large_mean(first, tolerance):
    x = images(8, 16, 30, 30) + 1e4
    x[0, :, 0, 0] = first
    model = nn.Sequential(norm(16, momentum=1), nn.ReLU())
    found, rows = run(model, x, True, lambda model, x: [model(x)])
    assert "loop:moments" in [row.implementation for row in rows]
    np.testing.assert_allclose(found[-2], x.double().var((0, 2, 3)).numpy(), rtol=tolerance)


@pytest.mark.parametrize("window", [2, "stem", None])
def test_the_bits_do_not_depend_on_the_threads(threads, window):
    model, x = block(norm(24), nn.SiLU(), window), images(11, 24, 23, 23)
    found = []
    for count in (1, 3):
        threads(count)
        found.append(run(model, x, True, lambda model, x: [model(x)])[0][:-3])
    np.testing.assert_equal(*found)


@pytest.mark.parametrize("use", [lambda y: y, lambda y: y.sum()], ids=["returned", "read"])
@pytest.mark.parametrize("watched", [0, 1])
def test_an_intermediate_that_is_needed_is_not_fused_away(watched, use):
    def forward(model, x):
        results = [x := layer(x) for layer in model]
        return x, use(results[watched])

    model = nn.Sequential(norm(16), nn.Hardswish(), nn.MaxPool2d(2))
    expected = ["hardswish + pooling", "batch_norm + hardswish"]
    assert fusions(model, images(4, 16, 8, 8), forward)[0] == expected[watched]


def test_a_second_gradient_into_an_intermediate_is_kept():
    def forward(model, x):
        y = model[1](model[0](x))
        return [model[2](y) + F.avg_pool2d(y, 2)]

    model = nn.Sequential(norm(16), nn.ReLU(), nn.MaxPool2d(2))
    assert "batch_norm + relu" in fusions(model, images(4, 16, 8, 8), forward)


def test_a_shift_that_is_written_before_backward_is_not_read_again():
    def forward(model, x):
        y = model(x)
        model[0].bias.data.neg_()
        return [y]

    model = nn.Sequential(norm(16), nn.ReLU())
    assert "batch_norm + relu" not in fusions(model, images(4, 16, 8, 8), forward)


@pytest.mark.parametrize("pool", [nn.MaxPool2d(2, dilation=2), nn.AvgPool2d(2)])
def test_other_pooling_stays_a_layer(pool):
    found = fusions(nn.Sequential(norm(16), nn.ReLU(), pool), images(4, 16, 9, 9))
    assert found == whole("relu", None)


def test_inference_leaves_a_convolution_its_batch_norm():
    model = nn.Sequential(nn.Conv2d(16, 16, 3), norm(16), nn.Hardswish(), nn.MaxPool2d(2)).eval()
    x, compiled = images(2, 16, 12, 12), td.compile(model, fullgraph=True)
    with td.no_grad():
        for _ in range(4):
            with td.profiler.profile() as profile:
                y = compiled(x)
        np.testing.assert_allclose(y.numpy(), model(x).numpy(), atol=1e-5)
    assert "norm_pool" not in [row.key for row in profile.key_averages()]


@pytest.mark.parametrize(
    "formula", [each for each in _core.formulas() if each.gradient], ids=lambda f: f.name
)
def test_every_activation_formula_and_its_gradient_fuse_with_batch_norm(formula):
    def forward(model, x):
        constants = (0.5, 2.0)[: formula.parameter_count]
        return [_activation(formula.name, _flat)(model(x), False, *constants)]

    assert fusions(norm(8), images(3, 8, 6, 6), forward) == sorted(
        [f"batch_norm + {formula.name}", f"{formula.gradient.name} + batch_norm_gradient"]
    )
