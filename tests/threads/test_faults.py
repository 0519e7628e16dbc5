"""A case for each of oneDNN's faults that csrc/onednn/faults.cpp guards against.

Most need AVX-512, bf16 or AMX to go wrong, and their names say which.
"""

import numpy as np
import pytest
from machines import machine

import tinydnn as td
import tinydnn.nn.functional as F
from tinydnn import _core

F32, BF16 = td.float32, td.bfloat16


def whole_numbers(shape, seed=0):
    return td.tensor(np.random.default_rng(seed).integers(-1, 2, shape).astype(np.float64))


def results(op, inputs, backward):
    inputs = [x.detach().requires_grad_(backward) for x in inputs]
    y = op(*inputs)
    seed = whole_numbers(y.shape, 9).to(y.dtype)
    found = td.autograd.grad(y, inputs, seed) if backward else ()
    return [each.detach().double().numpy() for each in (y, *found)]


def assert_exact(op, shapes, dtype, threads=1, backward=False, compiled=False):
    """Sums of small whole numbers are exact, so only the result's own rounding is allowed."""
    inputs = [whole_numbers(shape, seed) for seed, shape in enumerate(shapes)]
    expected = results(op, inputs, backward)
    with machine(threads):
        run = td.compile(op, fullgraph=True, disable=not compiled)
        for _ in range(4 if compiled else 1):
            found = results(run, [x.to(dtype) for x in inputs], backward)
    for ours, exact in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, exact, rtol=2**-8 if dtype is BF16 else 1e-6, atol=1e-6)


@pytest.mark.parametrize(
    ("dtype", "threads", "left", "right"),
    [
        (F32, 4, (2, 4096, 512), (2, 4096, 64)),
        (F32, 9, (2, 2048, 32), (2, 2048, 32)),
        (F32, 16, (2, 2500, 33), (2, 2500, 17)),
        (F32, 48, (3, 1, 2048, 32), (2, 2048, 32)),
        (BF16, 4, (2, 2048, 16), (2, 2048, 16)),
    ],
)
def test_avx512_keeps_the_batches_of_a_long_transposed_product_apart(dtype, threads, left, right):
    assert_exact(lambda a, b: a.mT @ b, [left, right], dtype, threads)


def test_avx512_keeps_the_batches_of_a_products_gradient_apart():
    assert_exact(td.matmul, [(4, 2048, 64), (4, 64, 64)], F32, 12, backward=True)


@pytest.mark.parametrize(
    ("threads", "left", "right"),
    [(48, (1, 12, 50, 64), (1, 12, 50, 64)), (1, (1, 1, 32, 6240), (1, 1, 63, 6240))],
)
def test_amx_multiplies_batches_with_49_to_63_columns(threads, left, right):
    assert_exact(lambda a, b: a @ b.mT, [left, right], BF16, threads)


@pytest.mark.parametrize(
    ("shapes", "padding"),
    [
        ([(2, 64, 7, 6), (64, 19, 10, 10), (19,)], 5),
        ([(2, 1024, 4, 4), (1024, 128, 4, 4), (128,)], 1),
    ],
)
@pytest.mark.parametrize("activation", [F.relu, lambda x: x * 2], ids=["relu", "bias alone"])
def test_a_compiled_transposed_convolution_adds_its_bias_once(shapes, padding, activation):
    def layer(x, weight, bias):
        return activation(F.conv_transpose2d(x, weight, bias, 2, padding))

    assert_exact(layer, shapes, F32, 2, compiled=True)


@pytest.mark.parametrize(
    ("shapes", "stride", "padding"),
    [
        ([(2, 16, 16, 16), (16, 16, 4, 4)], 4, 0),
        ([(2, 48, 8, 8), (16, 48, 2, 2)], 2, 0),
        ([(1, 32, 113, 4), (48, 32, 1, 1)], (6, 2), (0, 1)),
        ([(1, 64, 61, 260), (16, 64, 1, 3)], (3, 1), (0, 1)),
    ],
)
def test_amx_convolves_patches_and_skips_rows(shapes, stride, padding):
    assert_exact(lambda x, w: F.conv2d(x, w, None, stride, padding), shapes, BF16)


def test_amx_gives_the_gradient_of_a_transposed_convolution_of_patches():
    shapes = [(2, 16, 4, 4), (16, 48, 2, 2)]
    assert_exact(lambda x, w: F.conv_transpose2d(x, w, stride=2), shapes, BF16, backward=True)


@pytest.mark.parametrize("layer", [F.conv2d, F.conv_transpose2d])
def test_bf16_convolution_of_odd_channels_keeps_a_nan_in_its_image(layer):
    x = td.ones(2, 257, 14, 14, dtype=BF16)
    x[1, 0, 0, 0] = np.nan
    weight = td.ones((64, 257, 7, 7) if layer is F.conv2d else (257, 64, 7, 7), dtype=BF16)
    with machine(1):
        assert not layer(x, weight, padding=3)[0].isnan().any()


@pytest.mark.parametrize(
    ("shapes", "stride"), [([(3, 8, 3, 3), (33, 8, 3, 3)], 4), ([(2, 16, 7, 2), (33, 16, 2, 2)], 3)]
)
def test_bf16_weight_gradient_of_an_image_narrower_than_the_stride(shapes, stride):
    # The scratchpad is then one of these, from the pool.
    [td.full((int(1.05**power),), np.nan, dtype=BF16) for power in range(100, 300)]
    assert_exact(lambda x, w: F.conv2d(x, w, None, stride, 1), shapes, BF16, backward=True)


def test_avx2_products_survive_signals(python):
    code = """
import signal, tinydnn as td
a, b = td.ones(64, 256), td.ones(256, 200)
for timer, name in (signal.ITIMER_REAL, signal.SIGALRM), (signal.ITIMER_PROF, signal.SIGPROF):
    signal.signal(name, lambda *_: None)
    signal.setitimer(timer, 0.001, 0.001)
for threads in 1, 3, 2:
    td.set_num_threads(threads)
    assert all((a @ b).min() == 256 for _ in range(500))
for timer in signal.ITIMER_REAL, signal.ITIMER_PROF:
    signal.setitimer(timer, 0)
"""
    python(code, ONEDNN_MAX_CPU_ISA="AVX2")


def test_amx_keeps_float32_whatever_the_environment_allows(python):
    code = """
import tinydnn as td
import tinydnn.nn.functional as F
x, w = td.full((2, 64, 16, 16), 1 + 2**-12), td.ones(64, 64, 1, 1)
transposed = td.compile(lambda x: F.conv_transpose2d(x, w, None, 1).relu())
found = [x.view(-1, 64) @ w.view(64, 64), F.conv2d(x, w), *(transposed(x) for _ in range(4))]
print(*{value for y in found for value in y.unique().tolist()})
"""
    log = python(code, ONEDNN_DEFAULT_FPMATH_MODE="BF16", ONEDNN_VERBOSE="1")
    assert float(log.splitlines()[-1]) == 64 + 2**-6
    assert "attr-fpmath" not in log


@pytest.mark.parametrize(
    ("pool", "shape"),
    [
        (lambda x: F.max_pool2d(x, 16), (2, 16, 32, 32)),
        (lambda x: F.max_pool2d(x, 17, 3, 8), (1, 19, 20, 21)),
        (lambda x: F.adaptive_max_pool1d(x, 1), (2, 32, 700)),
    ],
)
def test_bf16_max_pooling_finds_the_maximum_of_a_large_window(pool, shape):
    x = td.rand(shape).bfloat16()
    with machine(3):
        found = results(pool, [x], True)
    for ours, exact in zip(found, results(pool, [x.double()], True), strict=True):
        np.testing.assert_array_equal(ours, exact)


@pytest.mark.parametrize(
    "pool", [lambda x: F.avg_pool2d(x, 31, 1, 15), lambda x: F.max_pool2d(x, 15, 1, 7)]
)
def test_bf16_pooling_adds_overlapping_gradients_in_float32(pool):
    def gradient(x):
        y = pool(x.requires_grad_())
        return td.autograd.grad(y, x, td.full_like(y, 1 + 2**-7))[0].double().numpy()

    x = td.rand(1, 16, 32, 32).bfloat16()
    with machine(3):
        np.testing.assert_allclose(gradient(x), gradient(x.detach().double()), rtol=2**-8)


@pytest.mark.parametrize(("length", "size"), [(2047, 6141), (4001, 4001)])
def test_a_long_linear_interpolation_sends_each_gradient_to_its_own_element(length, size):
    def resize(x):
        return F.interpolate(x, (4, size), mode="bilinear")

    x = whole_numbers((1, 2, 2, length))
    # Positions near 4,000 have errors of 2^-12 in float32, and a wrong neighbour gives about 1.
    np.testing.assert_allclose(
        results(resize, [x.float()], True)[1], results(resize, [x], True)[1], atol=0.01
    )


@pytest.mark.parametrize(
    ("kind", "dtype", "inputs", "hidden", "batch", "threads"),
    [
        ("RNN", F32, 512, 48, 601, 2),
        ("RNN", F32, 1024, 272, 257, 4),
        ("LSTM", BF16, 48, 512, 1201, 3),
    ],
)
def test_a_recurrent_layer_computes_every_row_of_a_prime_batch(
    kind, dtype, inputs, hidden, batch, threads
):
    def run(dtype):
        x = values.to(dtype).requires_grad_(kind == "LSTM")
        y = layer.to(dtype)(x)[0]
        return (td.autograd.grad(y.sum(), x)[0] if x.requires_grad else y).double().numpy()

    layer = getattr(td.nn, kind)(inputs, hidden).requires_grad_(False).to(dtype)
    values = td.randn(3, batch, inputs).to(dtype)
    _core.set_preference(_core.Preference.onednn)  # float32 would take the loop
    try:
        with machine(threads):
            found = run(dtype)
    finally:
        _core.set_preference(_core.Preference.faster)
    exact = run(td.float64)
    np.testing.assert_allclose(found, exact, atol=(2**-6 if dtype is BF16 else 1e-5) * exact.max())


@pytest.mark.huge
def test_avx512_multiplies_rows_of_150_megabytes():
    length = 2**25 + 2**22
    a, b = td.zeros(3, length), td.zeros(16, length)
    a[:, -1], b[:, -1] = 1, td.arange(16)
    with machine(16):
        assert (a @ b.T).tolist() == [list(range(16))] * 3


@pytest.mark.huge
def test_batch_norm_takes_images_of_two_gibibytes():
    x = td.zeros(2, 250, 250, 8704).permute(0, 3, 1, 2)
    x[1] = 2
    y = F.batch_norm(x, None, None, training=True, eps=0)
    assert y[:, ::100, ::50, ::50].flatten(1).unique().tolist() == [-1, 1]


@pytest.mark.huge
def test_interpolation_takes_an_image_of_four_gibibytes():
    x = td.zeros(1, 4160, 4096, 64).permute(0, 3, 1, 2)
    x[:, :, -64:] = 1
    y = F.interpolate(x, (130, 4), mode="bilinear")
    assert y.mean((0, 1, 3)).tolist() == [0] * 128 + [1] * 2
