"""Convolutions in a row run as one kernel, band by band, and give eager's results."""

import copy

import numpy as np
import pytest

import tinydnn as td
import tinydnn.nn.functional as F
from tinydnn import nn

pytestmark = pytest.mark.layer_kernels

ACTIVATIONS = [nn.Identity, nn.ReLU, nn.ReLU6, nn.Hardswish, nn.SiLU, nn.Sigmoid, nn.LeakyReLU]


def stacks(model, *inputs, forward=lambda model, *inputs: model(*inputs)):
    """Compare with float64. Returns what each stack stood for."""
    step = td.compile(lambda *inputs: forward(model, *inputs), fullgraph=True)
    with td.no_grad():
        for _ in range(6):
            step(*(td.randn_like(x) for x in inputs))
        with td.profiler.profile() as profile:
            found = step(*inputs).numpy()
        exact = forward(copy.deepcopy(model).double(), *(x.double() for x in inputs)).numpy()
    limit = 5e-6 * np.abs(exact[np.isfinite(exact)]).max()
    np.testing.assert_allclose(found, exact, rtol=0, atol=limit)
    return [row.fused for row in profile.key_averages() if row.key == "convolution_stack"]


def random_layer(rng, channels):
    filters, bias = int(rng.choice([5, 16, 24, 32, 45, 80])), bool(rng.integers(4))
    kind = rng.choice(["pointwise", "3x3", "depthwise", "any", "grouped", "transposed"])
    if kind == "transposed":
        size = rng.integers(1, 3, 2).tolist()
        return nn.ConvTranspose2d(channels, filters, size, size, bias=bias)
    if kind in ("pointwise", "3x3"):
        size = 1 if kind == "pointwise" else 3
        return nn.Conv2d(channels, filters, size, padding=int(rng.integers(size)), bias=bias)
    if kind == "grouped" and channels % 32 == 0:
        return nn.Conv2d(channels, channels, 3, padding=1, groups=2, bias=bias)
    size = rng.integers(1, 6 if kind == "depthwise" else 4, 2)
    stride, dilation = rng.choice([1, 1, 1, 2], (2, 2))
    settings = np.array([size, stride, rng.integers(dilation * (size - 1) + 1), dilation]).tolist()
    filters, groups = (channels, channels) if kind == "depthwise" else (filters, 1)
    return nn.Conv2d(channels, filters, *settings, groups, bias)


@pytest.mark.parametrize("seed", range(12))
def test_any_layers_in_a_row(threads, seed):
    rng, found = np.random.default_rng(seed), []
    for _ in range(4):
        threads(int(rng.choice([1, 2, 3, 7])))
        x = td.randn(rng.integers(1, 4), rng.choice([1, 3, 16, 21, 32]), *rng.integers(50, 80, 2))
        x = x.contiguous(memory_format=td.channels_last) if rng.integers(2) else x
        model, channels = nn.Sequential(), x.shape[1]
        for _ in range(rng.integers(2, 4)):
            model.extend([layer := random_layer(rng, channels), rng.choice(ACTIVATIONS)()])
            channels = layer.out_channels
        found += stacks(model, x)
    assert found


def inverted(width=24):
    wide = 4 * width
    return nn.Sequential(
        nn.Conv2d(width, wide, 1), nn.BatchNorm2d(wide), nn.ReLU6(),
        nn.Conv2d(wide, wide, 3, padding=1, groups=wide), nn.Hardswish(), nn.Conv2d(wide, width, 1),
    ).eval()  # fmt: skip


@pytest.mark.parametrize(
    "forward",
    [
        lambda model, x: x + model(x),
        lambda model, x: F.relu(model(x) + x),
        lambda model, x: F.silu(model(x)) + x,
    ],
)
def test_a_block_with_its_residual_is_one_kernel(threads, forward):
    threads(2)
    x = td.randn(2, 24, 37, 41).contiguous(memory_format=td.channels_last)
    (fused,) = stacks(inverted(), x, forward=forward)
    assert fused.count("convolution") == 3 and "add" in fused


def test_joined_and_upsampled_pieces_are_read_where_they_lie(threads):
    def forward(model, fine, coarse):
        return model(td.cat([fine, F.interpolate(coarse, scale_factor=(2, 4))], 1))

    threads(2)
    inputs = td.randn(2, 13, 30, 40), td.randn(2, 11, 15, 10)
    (fused,) = stacks(inverted(), *inputs, forward=forward)
    assert "cat" in fused
    assert ("resampling" in fused) == td.backends.onednn.is_available()  # only its kernel is fused


def test_some_channels_take_a_residual_and_the_others_are_joined_to_them(threads):
    def forward(model, x):
        first, rest = model[0](x).split([19, 5], 1)
        add, new = model[1](td.cat([first, rest], 1)).split([19, 5], 1)
        return td.cat([first + add, rest, new], 1)

    threads(2)
    model = nn.ModuleList([nn.Conv2d(3, 24, 3), inverted()])
    assert any("add" in fused for fused in stacks(model, td.randn(2, 3, 30, 40), forward=forward))


def test_a_result_between_layers_that_is_used_again_ends_a_stack(threads):
    def forward(model, x):
        middle = model[:3](x)
        return td.cat([model[3:](middle), middle], 1)

    threads(2)
    found = stacks(inverted(), td.randn(2, 24, 30, 40), forward=forward)
    assert max(fused.count("convolution") for fused in found) == 2


@pytest.mark.parametrize("value", [np.inf, np.nan])
def test_infinities_and_nan_stay_in_their_windows(threads, value):
    threads(2)
    model = nn.Sequential(nn.Conv2d(16, 20, 3), nn.ReLU(), nn.Conv2d(20, 16, 3, padding=1))
    x = td.randn(2, 16, 30, 40)
    x[1, 3, 14, 20] = value
    assert stacks(model, x)


def test_a_changed_weight_is_packed_again(threads):
    threads(2)
    model, x = inverted(), td.randn(2, 24, 30, 40)
    step = td.compile(model)
    with td.no_grad():
        for changed in [*model.parameters(), model[1].running_var]:
            changed.mul_(1.5)
            with td.profiler.profile() as profile:
                found = step(x)
            td.testing.assert_close(found, model(x), rtol=1e-4, atol=1e-4)
    assert "convolution_stack" in [row.key for row in profile.key_averages()]


@pytest.mark.parametrize("shape", [(), (1,), (32, 1, 1), (1, 32, 1, 1)])
def test_what_is_added_to_some_channels_may_be_broadcast(shape):
    model = nn.Sequential(nn.Conv2d(16, 32, 3), nn.ReLU(), nn.Conv2d(32, 48, 1))

    def forward(model, x, added):
        y = model(x)
        return td.cat([y[:, :32] + added, y[:, 32:]], 1)

    assert stacks(model, td.randn(2, 16, 64, 64), td.randn(shape), forward=forward)
