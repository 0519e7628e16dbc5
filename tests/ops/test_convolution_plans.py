"""Convolutions by Winograd's method, by the matrix of their windows, and as one product."""

from pathlib import Path

import numpy as np
import pytest
from machines import FOUR_LANES, ONEDNN_AVX2

import tinydnn as td
import tinydnn.nn.functional as F

pytestmark = pytest.mark.layer_kernels

FORWARD, INPUT, WEIGHT = "convolution", "convolution_input_gradient", "convolution_weight_gradient"
IMPORT_TESTS = f"""
import runpy, sys
sys.path.append({str(Path(__file__).parents[1])!r})
tests = runpy.run_path({__file__!r})
"""


def run(layer, operands, settings):
    """The result and every gradient, and the plan of each kernel."""
    operands = [each.detach().requires_grad_() for each in operands]
    with td.profiler.profile() as profile:
        y = layer(*operands, **settings)
        seed = td.tensor(np.random.default_rng(0).integers(-99, 99, y.shape) / 64).to(y.dtype)
        found = [y.detach(), *td.autograd.grad(y, operands, seed)]
    return found, {row.key: row.implementation for row in profile.key_averages()}


def check(layer, operands, settings, tolerance=3e-6):
    found, plans = run(layer, operands, settings)
    with td.backends.onednn.flags(enabled=False):
        exact, _ = run(layer, [each.double() for each in operands], settings)
    for ours, theirs in zip(found, exact, strict=True):
        limit = tolerance * theirs[theirs.isfinite()].abs().max().item()
        np.testing.assert_allclose(ours.double().numpy(), theirs.numpy(), rtol=0, atol=limit)
    return plans


def check_both_ways(shape, kernel, settings, **options):
    """Check a convolution and its transpose. Returns the former's plans."""
    x, w = td.randn(shape), td.randn(kernel)
    if settings.get("padding") != "same":
        y = F.conv2d(x, w, **settings).contiguous(memory_format=td.channels_last)
        check(F.conv_transpose2d, [y, w, td.randn(kernel[1])], settings, **options)
    return check(F.conv2d, [x, w, td.randn(kernel[0])], settings, **options)


@pytest.mark.parametrize("count", [1, 3, 20])
@pytest.mark.parametrize(
    ("shape", "kernel", "settings"),
    [
        ((6, 32, 16, 16), (32, 32, 3, 3), {"padding": 1}),
        ((7, 35, 13, 15), (37, 35, 3, 3), {"padding": "same"}),
        ((5, 70, 11, 12), (147, 70, 3, 3), {}),
        ((1, 150, 21, 18), (80, 150, 3, 3), {"padding": (3, 0)}),
        ((40, 40, 2, 8), (33, 40, 3, 3), {"padding": (1, 2)}),
        ((4, 45, 15, 16), (50, 45, 5, 5), {"padding": 2}),
        ((5, 64, 12, 16), (67, 64, 7, 6), {"padding": "same"}),
        ((16, 115, 17, 16), (123, 115, 4, 4), {"stride": 2, "padding": 1}),
        ((4, 96, 24, 23), (96, 96, 5, 3), {"stride": (2, 1), "padding": (2, 1)}),
        ((6, 96, 16, 36), (96, 96, 3, 8), {"stride": (1, 3), "padding": (1, 3)}),
        ((7, 128, 3, 40), (130, 128, 1, 9), {"padding": (0, 4)}),
        ((9, 128, 40, 4), (128, 128, 9, 1), {"padding": (4, 0)}),
    ],
)
def test_winograd_matches_the_definition(threads, count, shape, kernel, settings):
    threads(count)
    plans = check_both_ways(shape, kernel, settings)
    assert plans[FORWARD] == plans[INPUT] == plans[WEIGHT] == "loop:winograd"


@pytest.mark.parametrize("seed", range(60))
def test_any_window_matches_the_definition(threads, seed):
    rng = np.random.default_rng(seed)
    threads(int(rng.integers(1, 9)))
    size, stride, dilation = (rng.choice(each, 2) for each in (7, (1, 1, 2, 3), (1, 1, 1, 2)))
    size += 1
    reach = dilation * (size - 1) + 1
    plane = reach + stride * rng.integers(6, 24, 2)
    channels, filters = rng.integers(1, rng.choice([9, 80, 80], 2))
    settings = {"stride": stride, "dilation": dilation, "padding": rng.integers(reach)}
    shapes = (
        (rng.integers(1, 5), channels, *plane + rng.integers(stride)),
        (filters, channels, *size),
    )
    check_both_ways(*shapes, {name: each.tolist() for name, each in settings.items()})


@pytest.mark.parametrize("size", [3, 5])
def test_winograd_takes_weights_of_any_strides(size):
    x, w = td.randn(6, 48, 12, 12), td.randn(48, 48, size, size)
    for weight in w.contiguous(memory_format=td.channels_last), w.mT, w[:1].expand_as(w):
        assert check(F.conv2d, [x, weight], {"padding": 2})[FORWARD] == "loop:winograd"


@pytest.mark.parametrize("value", [np.inf, -np.inf, np.nan])
@pytest.mark.parametrize("operand", [0, 1])
@pytest.mark.parametrize("size", [3, 5])
def test_winograd_keeps_infinities_and_nan_in_their_windows(threads, size, operand, value):
    threads(2)
    operands = [td.randn(6, 32, 16, 16), td.randn(40, 32, size, size), td.randn(40)]
    operands[operand][5, 3, 1, 1] = value
    assert check(F.conv2d, operands, {})[FORWARD] == "loop:winograd"


FALLING_BACK = [
    ((3, 35, 13, 15), (37, 35, 3, 3), {"padding": (1, 2)}),
    ((2, 96, 24, 23), (96, 96, 5, 3), {"stride": (2, 1), "padding": (2, 1)}),
    ((6, 96, 8, 36), (96, 96, 3, 8), {"stride": (1, 3), "padding": (1, 3)}),
]


@pytest.mark.parametrize("spoiled", ["input", "weight", "gradient"])
@pytest.mark.parametrize(("shape", "kernel", "settings"), FALLING_BACK)
def test_each_pass_of_winograd_can_fall_back(threads, spoiled, shape, kernel, settings):
    threads(2)
    x, w, bias = td.randn(shape), td.randn(kernel), td.randn(kernel[0])
    scale = td.ones_like(F.conv2d(x, w, **settings))
    if spoiled == "weight":  # plans differ in whether they multiply it by the padding
        settings, scale = settings | {"padding": 0}, td.ones(1)
        w[1, 3, 1, 1] = np.inf
    else:
        (x if spoiled == "input" else scale)[1, 3, 4, 5] = np.inf

    def layer(*operands):
        y = F.conv2d(*operands, **settings)
        if y.requires_grad:
            y.register_hook(lambda grad: grad * scale.to(grad.dtype))
        return y

    assert "loop:winograd" in check(layer, [x, w, bias], {}).values()


def test_winograd_falls_back_on_our_own_products_where_onednn_is_not_available(python):
    code = f"""
import tinydnn as td
{IMPORT_TESTS}
for spoiled in "input", "weight", "gradient":
    for case in tests["FALLING_BACK"]:
        tests["test_each_pass_of_winograd_can_fall_back"](td.set_num_threads, spoiled, *case)
"""
    python(code, ONEDNN_MAX_CPU_ISA="SSE41")


@pytest.mark.parametrize("seed", range(4))
def test_any_convolution_has_a_plan_where_onednn_is_not_available(python, seed):
    code = f"""
import numpy as np, tinydnn as td
{IMPORT_TESTS}
rng, plans = np.random.default_rng({seed}), set()
for _ in range(15):
    td.set_num_threads(int(rng.choice([1, 3, 20])))
    size, stride, dilation = (rng.integers(1, most, 2) for most in (5, 4, 3))
    groups, channels, filters = map(int, map(rng.choice, ([1, 2, 3], [1, 5, 19], [1, 7, 70])))
    reach = dilation * (size - 1) + 1
    shape = (rng.integers(1, 5), groups * channels, *reach + rng.integers(14, size=2))
    settings = dict(stride=stride, dilation=dilation, padding=rng.integers(reach + 2))
    settings = dict(groups=groups, **{{name: each.tolist() for name, each in settings.items()}})
    kernel = (groups * filters, channels, *size)
    operands = [td.randn(each) for each in (shape, kernel, kernel[:1])]
    found = tests["check"](td.nn.functional.conv2d, operands, settings)
    plans |= {{(name, found[tests[name]]) for name in ("FORWARD", "INPUT", "WEIGHT")}}
print(sum(plan == "loop:tap_products" for _, plan in plans))
"""
    assert python(code, ONEDNN_MAX_CPU_ISA="SSE41") == "3\n"


def test_winograd_does_not_overflow_where_the_direct_sum_would_not(threads):
    threads(1)
    x, w = td.full((6, 32, 16, 16), 2.0**127), td.full((32, 32, 3, 3), 2.0**-10)
    td.testing.assert_close(F.conv2d(x, w), F.conv2d(x.double(), w.double()).float())


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize(
    ("shape", "kernel", "settings"),
    [
        ((15, 32, 14, 14), (64, 32, 2, 2), {"stride": 2, "padding": 1}),
        ((21, 7, 15, 12), (5, 7, 3, 2), {"stride": (2, 3), "padding": (2, 1), "dilation": (1, 2)}),
        ((1, 7, 81, 60), (9, 7, 4, 3), {"stride": 2, "padding": (3, 1), "dilation": (2, 1)}),
        ((1, 7, 100, 90), (30, 7, 2, 2), {"stride": 3, "padding": 4}),
        ((30, 19, 13, 13), (33, 19, 1, 1), {"stride": 3}),
        ((6, 5, 28, 28), (7, 5, 4, 4), {"stride": 2, "padding": 1}),
        ((12, 6, 3, 4), (7, 6, 3, 3), {"padding": 5, "dilation": (3, 1)}),
    ],
)
def test_the_window_matrix_matches_the_definition(threads, count, shape, kernel, settings):
    threads(count)
    plans = check_both_ways(shape, kernel, settings)
    # Five to seven channels are more than a vector of four lanes, so other plans may suit them.
    if not (FOUR_LANES and kernel[0] < 8):
        assert plans[INPUT] == "loop:col2im"
        assert plans[WEIGHT] == "loop:im2col" or shape[0] == 1


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize(
    ("shape", "kernel", "settings"),
    [
        ((6, 32, 20, 21), (3, 32, 3, 3), {"padding": 1}),
        ((9, 11, 15, 30), (1, 11, 2, 5), {"padding": "same", "dilation": (3, 1)}),
        ((1, 9, 50, 40), (2, 9, 3, 3), {"padding": 1}),
        ((3, 19, 9, 8), (4, 19, 3, 2), {"padding": (4, 3)}),
    ],
)
def test_few_filters_are_a_transposed_convolution(threads, count, shape, kernel, settings):
    threads(count)
    plans = check_both_ways(shape, kernel, settings)
    assert plans[WEIGHT] == "loop:convolution"
    assert plans[FORWARD] == "loop:col2im" or (FOUR_LANES and kernel[0] == 4)


@pytest.mark.parametrize(("batch", "filters"), [(1, 1), (9, 1), (9, 4), (3, 21)])
@pytest.mark.parametrize("stride", [1, 2])
def test_a_kernel_that_covers_the_image_is_one_product(batch, filters, stride):
    plans = check_both_ways((batch, 6, 5, 7), (filters, 6, 5, 7), {"stride": stride})
    assert plans[FORWARD] == plans[INPUT] == plans[WEIGHT] == "loop:gemm"


@pytest.mark.parametrize("filters", [1, 45])
def test_the_weight_gradient_of_a_1x1_kernel_is_one_product(filters):
    assert check_both_ways((3, 37, 9, 11), (filters, 37, 1, 1), {})[WEIGHT] == "loop:gemm"


def test_without_bf16_instructions_they_serve_bfloat16(python):
    code = f"""
import tinydnn as td
{IMPORT_TESTS}
td.set_num_threads(2)
for size, stride, plan in (3, 1, "winograd"), (3, 2, "col2im"), (16, 1, "gemm"):
    shapes = (6, 16, 16, 16), (16, 16, size, size), (16,)
    operands = [td.randn(each).bfloat16() for each in shapes]
    plans = tests["check"](td.nn.functional.conv2d, operands, {{"stride": stride}}, 2**-8)
    assert plans[tests["INPUT"]] == "loop:" + plan
"""
    python(code, ONEDNN_MAX_CPU_ISA="AVX2")


@pytest.mark.parametrize("seed", range(30))
def test_depthwise_loops_match_the_definition(threads, seed):
    rng = np.random.default_rng(seed)
    threads(int(rng.choice([1, 2, 7, 40])))
    size, stride, dilation = (rng.integers(1, most, 2) for most in (8, 4, 3))
    reach, channels = dilation * (size - 1) + 1, int(rng.integers(4, 90))
    x = td.randn(rng.integers(1, 5), channels, *reach + rng.integers(30, size=2))
    settings = {"stride": stride, "dilation": dilation, "padding": rng.integers(reach)}
    settings = {name: each.tolist() for name, each in settings.items()} | {"groups": channels}
    operands = [x, td.randn(channels, 1, *size), td.randn(channels)]
    plans = check(F.conv2d, [each.double() for each in operands], settings, 1e-14)
    assert plans[FORWARD] == plans[INPUT] == plans[WEIGHT] == "loop:depthwise"
    plans = check(F.conv2d, operands, settings)
    assert plans[WEIGHT] == "loop:depthwise"
    if ONEDNN_AVX2 or dilation.max() > 1:
        assert (plans[INPUT] == "loop:depthwise") == (dilation.max() > 1)


@pytest.mark.parametrize("count", [1, 3, 20])
@pytest.mark.parametrize("images", [1, 5])
def test_filters_as_wide_as_a_sentences_embeddings_get_the_window_matrix(threads, count, images):
    threads(count)
    plans = check_both_ways((images, 1, 12, 300), (200, 1, 3, 300), {})
    assert plans[INPUT] == "loop:col2im"
