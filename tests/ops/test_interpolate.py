"""Which input elements interpolate reads."""

import itertools

import numpy as np
import pytest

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
