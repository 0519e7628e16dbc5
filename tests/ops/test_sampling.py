"""grid_sample and affine_grid."""

import itertools

import numpy as np
import pytest
from beside_pytorch import assert_like_pytorch, normal

import tinydnn as td
import tinydnn.nn.functional as F

MODES, PADDINGS = ("bilinear", "nearest", "bicubic"), ("zeros", "border", "reflection")
every_setting = pytest.mark.parametrize(
    "settings", list(itertools.product(MODES, PADDINGS, (False, True))), ids=str
)


def operands(mode):
    for sizes in [(5, 7), (1, 4), *[(3, 4, 5)] * (mode != "bicubic")]:
        points = (9, 11) if len(sizes) == 2 else (3, 5, 6)
        yield normal(2, 3, *sizes), 1.5 * normal(2, *points, len(sizes))


@every_setting
def test_samples_match_pytorch(settings):
    for x, grid in operands(settings[0]):
        for dtype, tolerance in (("f8", 1e-9), ("f4", 1e-4)):
            values = x.astype(dtype), grid.astype(dtype)
            assert_like_pytorch(
                lambda F, *xs: F.grid_sample(*xs, *settings), *values, tolerance=tolerance
            )


@every_setting
def test_the_definition_gives_the_kernels_gradients(settings):
    for values in operands(settings[0]):
        inputs = [td.tensor(each, requires_grad=True) for each in values]
        loss = F.grid_sample(*inputs, *settings).square().sum()
        defined = td.autograd.grad(loss, inputs, create_graph=True)
        td.testing.assert_close(td.autograd.grad(loss, inputs), defined)


@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize("aligned", [False, True])
@pytest.mark.parametrize("size", [4, 7, 28])
def test_points_between_two_pixels_pick_the_one_that_pytorch_picks(padding, aligned, size):
    halves = np.arange(-4 * size, 4 * size + 1) / (size - aligned)
    grid = np.stack([halves, 0 * halves], -1)[None, None].astype("f4")
    assert_like_pytorch(
        lambda F, *xs: F.grid_sample(*xs, "nearest", padding, aligned).detach(),
        normal(1, 1, 1, size).astype("f4"),
        grid,
    )


@every_setting
def test_wild_points_read_nothing_outside_the_image(settings):
    wild = td.tensor([np.nan, np.inf, -np.inf, 1e30, -3e9, 0])
    grid = td.stack(td.meshgrid(wild, wild), -1)[None].requires_grad_()
    x = td.ones(1, 2, 6, 6, requires_grad=True)
    y = F.grid_sample(x, grid, *settings)
    y.sum().backward()
    assert set(y[y.isfinite()].round().tolist()) <= {0, 1}
    assert y[0, 0, -1, -1].item() == pytest.approx(1)


def test_padding_is_zero_beside_an_infinite_pixel():
    y = F.grid_sample(td.full((1, 1, 2, 2), np.inf), td.full((1, 1, 1, 2), 5.0))
    assert y.item() == 0


@pytest.mark.parametrize("size", [(2, 3, 4, 5), (2, 1, 1, 3), (2, 1, 3, 4, 2)], ids=str)
@pytest.mark.parametrize("aligned", [False, True])
@pytest.mark.filterwarnings("ignore:Since version")
def test_affine_grids_match_pytorch(size, aligned):
    theta = normal(2, len(size) - 2, len(size) - 1)
    assert_like_pytorch(lambda F, x: F.affine_grid(x, size, aligned), theta)


@pytest.mark.parametrize("shape", [(0, 2, 3, 3), (2, 0, 3, 3)], ids=str)
def test_empty_inputs_give_empty_samples(shape):
    grid = td.zeros(shape[0], 4, 5, 2, requires_grad=True)
    y = F.grid_sample(td.ones(shape), grid)
    y.sum().backward()
    assert y.shape == (*shape[:2], 4, 5)
    assert not grid.grad.any()


def test_bad_arguments_are_named():
    x, grid = td.ones(2, 1, 3, 3), td.zeros(2, 1, 1, 2)
    for error, message, call in [
        (RuntimeError, "needs a grid", lambda: F.grid_sample(x, grid[:1])),
        (RuntimeError, "grid is float64", lambda: F.grid_sample(x, grid.double())),
        (ValueError, "padding_mode", lambda: F.grid_sample(x, grid, padding_mode="wrap")),
        (ValueError, "theta of shape", lambda: F.affine_grid(td.ones(2, 3, 3), x.shape)),
    ]:
        with pytest.raises(error, match=message):
            call()
