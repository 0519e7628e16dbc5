"""Records of filtered resizing, sampling at a grid, and the layers on volumes."""

import itertools

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from records.case import F, OpCase
from records.networks import image, images


def cubic(x, a):
    x = abs(x)
    far = a * (x - 1) * (x - 2) ** 2 * (x < 2)
    return np.where(x < 1, (a + 2) * x**3 - (a + 3) * x**2 + 1, far)


def tent(x):
    return np.maximum(1 - abs(x), 0)


def resized(x, sizes, weigh, antialias):
    for axis, count in enumerate(sizes, 2):
        n = x.shape[axis]
        sources = np.arange(n) if antialias else np.arange(-2, n + 2)
        distances = sources - ((np.arange(count) + 0.5) * n / count - 0.5)[:, None]
        weights = weigh(distances / max(n / count, 1) if antialias else distances)
        taken = np.take(x, sources.clip(0, n - 1), axis).swapaxes(axis, -1)
        x = (taken @ (weights / weights.sum(1, keepdims=True)).T).swapaxes(axis, -1)
    return x


def volumes(a, b, c):
    return [(1 + a // 24, 1 + b // 4, 2 + a // 6, 2 + c // 6, 3 + c // 6)]


def photos(a, b, c):
    return [(1 + a // 24, 3, 2 + b, 3 + c)]


def resize(mode, weigh, size, shapes, antialias=False):
    return OpCase(
        f"interpolate {mode}" + ", antialiased" * antialias,
        lambda x: F.interpolate(x, size(x.shape[2:]), mode=mode, antialias=antialias),
        lambda x: resized(x, size(x.shape[2:]), weigh, antialias),
        shapes,
        roundings=6,  # a place is rounded in proportion to the image's size
    )


def larger(sizes):
    return [n * 3 // 2 for n in sizes]


def smaller(sizes):
    return [1 + n * 2 // 5 for n in sizes]


def sampled(x, grid, weigh):
    """Every pixel is weighed for every point."""
    weights = [
        weigh(((grid[..., k, None] + 1) * n - 1) / 2 - np.arange(n))
        for k, n in enumerate(x.shape[:1:-1])
    ]
    if x.ndim == 4:
        return np.einsum("nchw,nijw,nijh->ncij", x, *weights, optimize=True)
    return np.einsum("ncdhw,nijkw,nijkh,nijkd->ncijk", x, *weights, optimize=True)


def sample(name, mode, weigh, shapes):
    def with_grid(*size):
        (shape,) = shapes(*size)
        return [shape, (shape[0], *shape[2:], len(shape) - 2)]

    return OpCase(
        f"grid_sample {name}",
        lambda x, grid: F.grid_sample(x, grid, mode, align_corners=False),
        lambda x, grid: sampled(x, grid, weigh),
        with_grid,
        domain=(-1.1, 1.1),
        roundings=6,
    )


def affine(theta):
    across, down = np.meshgrid((np.arange(16) - 7.5) / 8, (np.arange(3) - 1) / 1.5)
    return np.einsum("nij,jhw->nhwi", theta, np.stack([across, down, 1 + 0 * down]))


def cubes(x, size, stride=1, padding=0):
    x = np.pad(x, [(0, 0)] * 2 + [(padding, padding)] * 3)
    return sliding_window_view(x, size, (2, 3, 4))[:, :, ::stride, ::stride, ::stride]


def conv3d(name, size, stride):
    def shapes(a, b, c):
        (shape,) = volumes(a, b, c)
        return [shape, (1 + c // 4, shape[1], *size), (1 + c // 4,)]

    def reference(x, w, b):
        y = np.einsum("ncdhwijk,ocijk->ndhwo", cubes(x, size, stride, 1), w, optimize=True)
        return np.moveaxis(y + b, -1, 1)

    return OpCase(
        f"conv3d {name}", lambda *x: F.conv3d(*x, stride, 1), reference, shapes, roundings=2
    )


def spread(x, w):
    """A transposed convolution with a stride of 2."""
    y = np.zeros((len(x), w.shape[1], *(2 * np.array(x.shape[2:]) - 2 + w.shape[2:])))
    for tap in itertools.product(*map(range, w.shape[2:])):
        part = [slice(i, i + 2 * n - 1, 2) for i, n in zip(tap, x.shape[2:], strict=True)]
        y[(..., *part)] += np.einsum("ncdhw,co->nodhw", x, w[(..., *tap)])
    return y


CASES = [
    resize("bicubic", lambda x: cubic(x, -0.75), larger, images),
    resize("bilinear", tent, smaller, photos, True),
    resize("bicubic", lambda x: cubic(x, -0.5), smaller, photos, True),
    resize("lanczos", lambda x: np.sinc(x) * np.sinc(x / 3) * (abs(x) < 3), smaller, photos, True),
    resize("trilinear", tent, larger, volumes),
    sample("bilinear", "bilinear", tent, lambda a, b, c: [image(a, 1 + b // 2, c)]),
    sample("bicubic", "bicubic", lambda x: cubic(x, -0.75), lambda a, b, c: [image(a, 2, c)]),
    sample("of volumes", "bilinear", tent, volumes),
    OpCase(
        "affine_grid",
        lambda theta: F.affine_grid(theta, (len(theta), 1, 3, 16), align_corners=False),
        affine,
        lambda a, b, c: [(a, 2, 3)],
    ),
    conv3d("3x3x3", (3, 3, 3), 1),
    conv3d("strided", (3, 2, 2), 2),
    OpCase(
        "conv_transpose3d",
        lambda x, w: F.conv_transpose3d(x, w, stride=2),
        spread,
        lambda a, b, c: [*volumes(a, b, c), (1 + b // 4, 1 + c // 8, 3, 2, 2)],
        roundings=2,
    ),
    OpCase(
        "max_pool3d",
        lambda x: F.max_pool3d(x, 2),
        lambda x: cubes(x, (2, 2, 2), 2).max((5, 6, 7)),
        volumes,
    ),
    OpCase(
        "avg_pool3d",
        lambda x: F.avg_pool3d(x, 2, 1, 1),
        lambda x: cubes(x, (2, 2, 2), 1, 1).mean((5, 6, 7)),
        volumes,
        roundings=2,
    ),
    OpCase(
        "adaptive_avg_pool3d",
        lambda x: F.adaptive_avg_pool3d(x, (1, None, 1)),
        lambda x: x.mean((2, 4), keepdims=True),
        volumes,
        roundings=2,
    ),
    OpCase(
        "adaptive_max_pool3d",
        lambda x: F.adaptive_max_pool3d(x, (1, None, 1)),
        lambda x: x.max((2, 4), keepdims=True),
        volumes,
    ),
]
