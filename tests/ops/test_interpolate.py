"""Which input elements interpolate reads."""

import itertools

import numpy as np
import pytest
from beside_pytorch import assert_like_pytorch, normal

import tinydnn as td
from tinydnn.nn.functional import interpolate


@pytest.mark.parametrize(
    ("shape", "options", "columns"),
    [
        ((1, 1, 5, 5), {"scale_factor": 1.1}, [0, 1, 2, 3, 4]),
        ((1, 1, 4, 4), {"scale_factor": 2.2}, [0, 0, 1, 1, 2, 2, 3, 3]),
        ((1, 1, 5, 5), {"scale_factor": 1.1, "mode": "bilinear"}, [0, 1, 2, 3, 4]),
        ((1, 1, 5), {"scale_factor": 1.1, "mode": "linear"}, [0, 1, 2, 3, 4]),
        # For sequences and large images, PyTorch's nearest follows the factor even then.
        ((1, 1, 5), {"scale_factor": 1.1}, [0, 0, 1, 2, 3]),
        ((1, 1, 200, 5), {"scale_factor": 1.1}, [0, 0, 1, 2, 3]),
        ((1, 1, 5), {"scale_factor": 1.1, "recompute_scale_factor": True}, [0, 1, 2, 3, 4]),
        # In float32, 41 times 1 / 41 is less than 1.
        ((1, 1, 1, 2), {"size": (1, 82)}, [0] * 42 + [1] * 40),
    ],
)
@pytest.mark.parametrize("dtype", [td.float32, td.float64], ids=str)
def test_each_column_comes_from_its_source(shape, options, columns, dtype, backend):
    x = td.arange(shape[-1], dtype=dtype).expand(shape).contiguous().requires_grad_()
    row = interpolate(x, **options).flatten()[: len(columns)]
    row.sum().backward()
    assert row.tolist() == pytest.approx(columns)
    uses = np.bincount(columns, minlength=shape[-1])
    assert x.grad.reshape(-1, shape[-1]).sum(0).tolist() == pytest.approx(uses)


def test_a_compiled_step_replays_it():
    def step(x):
        return interpolate(x, scale_factor=1.7)

    compiled = td.compile(step, fullgraph=True)
    for x in td.randn(6, 1, 2, 5, 4):
        assert compiled(x).equal(step(x))


def test_bytes_stay_bytes():
    y = interpolate(td.tensor([[[[0, 255]]]]).byte(), (1, 4), mode="bilinear")
    assert (y.dtype, y.flatten().tolist()) == (td.uint8, [0, 64, 191, 255])


def test_only_a_scale_factor_can_be_recomputed():
    with pytest.warns(UserWarning, match="recompute_scale_factor"):
        interpolate(td.ones(1, 1, 2), 3, recompute_scale_factor=True)


@pytest.mark.parametrize("plane", [(5,), (46,), (5, 14), (130, 6)], ids=str)
@pytest.mark.parametrize("mode", ["nearest", "nearest-exact", "linear"])
def test_sizes_and_factors_agree_with_pytorch(plane, mode, backend):
    torch = pytest.importorskip("torch")
    mode = "bilinear" if mode == "linear" and len(plane) == 2 else mode
    values = np.random.default_rng(0).integers(1, 99, (1, 2, *plane))
    cases = [{"size": size} for size in (1, 14, 20, 82)]
    for factor, again in itertools.product((0.3, 0.6, 1, 1.1, 1.7, 2, 2.05, 3), (None, True)):
        cases.append({"scale_factor": factor, "recompute_scale_factor": again})

    def run(t, dtype, options):
        x = t.tensor(values.astype(dtype), requires_grad=True)
        y = t.nn.functional.interpolate(x, mode=mode, **options)
        y.sum().backward()
        return y.detach().numpy(), x.grad.numpy()

    for dtype, options in itertools.product(("float32", "float64"), cases):
        (y, dx), (expected, gradient) = run(td, dtype, options), run(torch, dtype, options)
        np.testing.assert_allclose(y, expected, atol=2e-3, err_msg=str(options))
        # Where PyTorch's nearest gradient is not that of its own result, ours is.
        total = expected.sum(dtype=float)
        assert (dx * values).sum() == pytest.approx(total, rel=1e-5)
        if "linear" in mode or (gradient * values).sum() == total:
            np.testing.assert_allclose(dx, gradient, atol=1e-3, err_msg=str(options))


FILTERS = [("bicubic", False), ("bilinear", True), ("bicubic", True), ("lanczos", True)]


@pytest.mark.parametrize(
    ("mode", "antialias", "plane"),
    [
        *((*each, plane) for each in FILTERS for plane in [(13, 9), (1, 5)]),
        *((mode, False, (5, 7, 6)) for mode in ("trilinear", "nearest", "nearest-exact")),
        *(("area", False, (5, 7, 6)[:dims]) for dims in (1, 2, 3)),
    ],
    ids=str,
)
@pytest.mark.parametrize("channels", [3, 9])
def test_filters_and_volumes_agree_with_pytorch(mode, antialias, plane, channels):
    aligns = (False, True) if mode.startswith(("bi", "tri")) else (None,)
    cases = [{"size": size} for size in (1, 4, 9, 20, plane)]
    cases += [{"scale_factor": factor} for factor in (0.45, 1.7, 2) if factor * plane[0] > 1]
    for options, align, dtype in itertools.product(cases, aligns, ("f4", "f8")):
        options = {**options, "mode": mode, "antialias": antialias, "align_corners": align}
        assert_like_pytorch(
            lambda F, x, options=options: F.interpolate(x, **options),
            normal(2, channels, *plane).astype(dtype),
            tolerance=1e-9 if dtype == "f8" else 2e-4,
            note=options,
        )


@pytest.mark.parametrize(("mode", "antialias"), FILTERS)
@pytest.mark.parametrize("size", [(11, 17), (50, 41)], ids=str)
def test_filtered_bytes_are_within_a_rounding_of_pytorchs(mode, antialias, size):
    torch = pytest.importorskip("torch")
    values = np.random.default_rng(0).integers(0, 256, (1, 3, 30, 37), np.uint8)
    ours, theirs = (
        t.nn.functional.interpolate(t.tensor(values), size, mode=mode, antialias=antialias).numpy()
        for t in (td, torch)
    )
    assert ours.dtype == np.uint8
    assert np.abs(ours - theirs.astype(int)).max() <= 2  # PyTorch rounds its weights too
    assert (ours != theirs).mean() < 0.03


def test_only_filters_of_images_antialias():
    with pytest.raises(ValueError, match="antialias"):
        interpolate(td.ones(1, 1, 4, 4), 2, antialias=True)
