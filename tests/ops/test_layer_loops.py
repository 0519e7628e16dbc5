"""The loops that stand in for oneDNN's convolution and batch norm."""

import numpy as np
import pytest

import tinydnn as td
import tinydnn.nn.functional as F

pytestmark = pytest.mark.layer_kernels

# The input's shape, the weight's, and the settings.
FEW_CHANNELS = [
    ((5, 1, 28, 28), (32, 1, 3, 3), {"padding": 1}),
    ((3, 3, 33, 21), (24, 3, 7, 7), {"padding": 3, "stride": 2}),
    ((2, 4, 17, 19), (9, 4, 2, 3), {"padding": "same", "dilation": (3, 2)}),
    ((2, 2, 3, 701), (83, 2, 1, 5), {"padding": (0, 2), "stride": (2, 1)}),
    ((3, 3, 2, 2), (48, 3, 3, 3), {"padding": 5}),
    ((1, 3, 4, 5), (8, 3, 4, 4), {}),
    ((2, 3, 40, 40), (130, 3, 1, 1), {}),
    ((4, 3, 32, 31), (6, 3, 5, 5), {}),
    ((3, 1, 9, 300), (5, 1, 3, 3), {"padding": 1}),
]
MANY_CHANNELS = [
    ((9, 32, 14, 14), (64, 32, 3, 3), {"padding": 1, "dilation": 2}),
    ((8, 7, 35, 30), (50, 7, 3, 2), {"padding": (2, 0), "dilation": (2, 1)}),
    ((8, 24, 22, 22), (40, 24, 1, 1), {"stride": 2}),
]


def results(x, w, b, seed, settings, layer=F.conv2d):
    """The result and the gradients of weight and bias, and the kernels that were loops."""
    w, b = (each if each is None else each.detach().requires_grad_() for each in (w, b))
    with td.profiler.profile() as profile:
        y = layer(x, w, b, **settings)
        y.backward(seed.to(y.dtype))
    rows = profile.key_averages()
    loops = {row.key for row in rows if row.implementation == "loop:convolution"}
    return [y.detach(), w.grad, *([] if b is None else [b.grad])], loops


def check(x, w, b, settings, layer=F.conv2d, tolerance=2e-5):
    seed = td.randn(layer(x, w, b, **settings).shape).to(x.dtype)
    found, loops = results(x, w, b, seed, settings, layer)
    exact = (each if each is None else each.double() for each in (x, w, b))
    for ours, theirs in zip(found, results(*exact, seed, settings, layer)[0], strict=True):
        limit = tolerance * theirs.abs().max().item()
        np.testing.assert_allclose(ours.double().numpy(), theirs.numpy(), rtol=0, atol=limit)
    return loops


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize("form", ["planes", "channels last", "gaps, no bias"])
@pytest.mark.parametrize(("shape", "kernel", "settings"), FEW_CHANNELS + MANY_CHANNELS)
def test_loops_match_the_definition(threads, count, form, shape, kernel, settings):
    threads(count)
    x, b = td.randn(shape), td.randn(kernel[0])
    if form == "channels last":
        x = x.permute(0, 2, 3, 1).contiguous().permute(0, 3, 1, 2)
    elif form != "planes":
        x, b = td.stack([x, x + 1], -1)[..., 0], None
    loops = check(x, td.randn(kernel), b, settings)
    assert "convolution_weight_gradient" in loops
    assert ("convolution" in loops) == (shape[1] <= 4)


def test_a_transposed_convolution_takes_its_weight_gradient_from_the_loop():
    settings = {"stride": 3, "padding": 1, "output_padding": 2}
    x, w = td.randn(4, 16, 9, 8), td.randn(16, 3, 4, 4)
    assert check(x, w, td.randn(3), settings, F.conv_transpose2d)


def test_groups_and_wide_gaps_are_left_to_onednn():
    x = td.randn(2, 4, 40, 40)
    assert not check(x, td.randn(16, 2, 3, 3), None, {"groups": 2})
    assert not check(x, td.randn(16, 4, 2, 2), None, {"stride": 9})


def test_nan_reaches_only_the_windows_that_hold_it():
    x = td.randn(2, 1, 9, 9)
    x[1, 0, 4, 0] = np.nan
    y = F.conv2d(x, td.randn(20, 1, 3, 3), padding=1)
    assert y[1, :, 3:6, :2].isnan().all()
    assert y.isnan().sum() == 20 * 3 * 2


@pytest.mark.parametrize("isa", ["AVX2", "SSE41"])
def test_without_bf16_instructions_the_loops_serve_bfloat16(python, isa):
    code = f"""
import runpy, tinydnn as td
tests = runpy.run_path({__file__!r})
for shape, kernel, settings in tests["FEW_CHANNELS"] + tests["MANY_CHANNELS"]:
    td.set_num_threads(2)
    x, w, b = (td.randn(each).bfloat16() for each in (shape, kernel, kernel[:1]))
    assert tests["check"](x, w, b, settings, tolerance=2**-8)
"""
    python(code, ONEDNN_MAX_CPU_ISA=isa)


@pytest.mark.parametrize(("dtype", "tolerance"), [(td.float32, 2e-6), (td.bfloat16, 2**-7)])
@pytest.mark.parametrize("affine", [True, False])
@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("shape", [(3, 5, 7, 9), (9, 24, 31, 29), (70, 1100), (4, 67, 50)])
def test_batch_norm_on_ragged_channels_is_a_loop(shape, training, affine, dtype, tolerance):
    x, seed = (td.randn(shape) * 3 + 2).to(dtype), td.randn(shape).to(dtype)
    mean, variance, *parameters = td.rand(2 + 2 * affine, shape[1]) + 0.5

    def results(kind, wide):
        inputs = [x.to(kind), *(each.to(wide) for each in parameters)]
        inputs = [each.detach().requires_grad_() for each in inputs]
        running = [each.to(wide).clone() for each in (mean, variance)]
        y = F.batch_norm(inputs[0], *running, *inputs[1:], training=training)
        return [y.detach(), *running, *td.autograd.grad(y, inputs, seed.to(kind))]

    with td.profiler.profile() as profile:
        found = results(dtype, td.float32)
    assert [row.implementation for row in profile.key_averages()].count("loop:norm_activate") == 2
    for ours, theirs in zip(found, results(td.float64, td.float64), strict=True):
        limit = tolerance * theirs.abs().max().item()
        np.testing.assert_allclose(ours.double().numpy(), theirs.numpy(), rtol=0, atol=limit)


@pytest.mark.parametrize("channels", [4, 8, 12, 21, 64])
@pytest.mark.parametrize("size", [2, 5, 10])
def test_a_convolutions_result_is_max_pooled_as_a_plain_image_is(channels, size):
    """The stored order has a say in whether oneDNN pools it, and so needs a workspace."""
    stored = F.conv2d(td.randn(2, 3, 10, 10), td.randn(channels, 3, 1, 1)).requires_grad_()
    plain = td.empty(stored.shape).copy_(stored.detach()).requires_grad_()
    for x in (stored, plain):
        F.max_pool2d(x, size).square().sum().backward()
    assert stored.grad.equal(plain.grad)
