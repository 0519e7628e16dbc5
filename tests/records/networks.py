"""Records of convolution, pooling, resampling, normalization, attention and recurrent layers."""

import copy
import functools
import itertools

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from records.case import F, OpCase, T, ids
from records.layers import log_softmax
from records.losses import sigmoid


def image(a, b, c, channels=None):
    """A shape that stays small enough for finite differences at the small size."""
    return (1 + a // 12, channels or b, 3 + c // 5, 4 + c // 8)


def images(a, b, c):
    return [image(a, b, c)]


def windows(x, size, stride=1, before=0, after=None, dilation=1, fill=0):
    sides = (before, before if after is None else after)
    x = np.pad(x, [(0, 0), (0, 0), sides, sides], constant_values=fill)
    view = sliding_window_view(x, [dilation * (n - 1) + 1 for n in size], (2, 3))
    return view[:, :, ::stride, ::stride, ::dilation, ::dilation]


def convolve(x, w, b=None, groups=1, **settings):
    parts = zip(
        np.split(windows(x, w.shape[2:], **settings), groups, 1), np.split(w, groups), strict=True
    )
    y = np.concatenate([np.einsum("nchwij,ocij->nohw", *part, optimize=True) for part in parts], 1)
    return y if b is None else y + b[:, None, None]


def conv(name, size, groups=1, out=None, bias=True, reference=None, **settings):
    def shapes(a, b, c):
        count = b if groups is None else groups
        inputs, outputs = (1, 1) if groups is None else (1 + b // 4, out or 1 + c // 3)
        return [
            image(a, b, c, count * inputs),
            (count * outputs, inputs, *size),
            (count * outputs,),
        ][: 2 + bias]

    mine = reference or {("before" if k == "padding" else k): v for k, v in settings.items()}
    return OpCase(
        f"conv2d {name}",
        lambda x, w, *b: F.conv2d(x, w, *b, groups=x.shape[1] // w.shape[1], **settings),
        lambda x, w, *b: convolve(x, w, *b, groups=x.shape[1] // w.shape[1], **mine),
        shapes,
    )


def transposed(name, size, groups=1, stride=1, padding=0, output_padding=0, dilation=1):
    def reference(x, w, b):
        spread = np.zeros((*x.shape[:2], *((n - 1) * stride + 1 for n in x.shape[2:])))
        spread[:, :, ::stride, ::stride] = x
        flipped = np.concatenate([part.swapaxes(0, 1) for part in np.split(w, groups)])[
            ..., ::-1, ::-1
        ]
        before = dilation * (size - 1) - padding
        return convolve(
            spread,
            flipped,
            b,
            groups,
            before=before,
            after=before + output_padding,
            dilation=dilation,
        )

    def shapes(a, b, c):
        inputs, outputs = groups * (1 + b // 4), 1 + c // 5
        return [image(a, b, c, inputs), (inputs, outputs, size, size), (groups * outputs,)]

    op = lambda *x: F.conv_transpose2d(*x, stride, padding, output_padding, groups, dilation)  # noqa: E731
    return OpCase(f"conv_transpose2d {name}", op, reference, shapes, roundings=2)


def ceil_windows(x, fill):
    """Windows of 3, 2 apart, padded by 1, under ceil_mode. What lies past the padding is NaN."""
    x = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)], constant_values=fill)
    return windows(x, (3, 3), 2, 0, 1, fill=np.nan)[:, :, : x.shape[2] // 2, : x.shape[3] // 2]


def adaptive(x, counts, reduce):
    spans = [
        [slice(i * n // count, -(-(i + 1) * n // count)) for i in range(count)]
        for n, count in zip(x.shape[2:], counts, strict=True)
    ]
    cells = [reduce(x[:, :, down, across], (2, 3)) for down, across in itertools.product(*spans)]
    return np.stack(cells, -1).reshape(*x.shape[:2], *counts)


def resized(x, size, mode, align=False):
    for axis, count in zip((2, 3), size, strict=True):
        n, steps = x.shape[axis], np.arange(count)
        places = np.linspace(0, n - 1, count) if align else (steps + 0.5) * n / count - 0.5
        places = steps * n // count if mode == "nearest" else places
        x = np.apply_along_axis(lambda row, at=places, n=n: np.interp(at, range(n), row), axis, x)
    return x


def interpolate(name, size, mode, align=None):
    return OpCase(
        f"interpolate {name}",
        lambda x: F.interpolate(x, size(*x.shape[2:]), mode=mode, align_corners=align),
        lambda x: resized(x, size(*x.shape[2:]), mode, align),
        lambda a, b, c: [image(a, 1 + b // 2, c)],
    )


def standard(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)


def per_channel(a, b, c):
    return [image(a, b, c), (b,), (b,)]


def column(values):
    return values[:, None, None]


def statistics(x):
    return np.linspace(-1, 1, x.shape[1]) // 0.25 / 4, 1 + ids(3, x.shape[1])


def attention(name, bias, **settings):
    def op(q, k, v):
        mask = {"attn_mask": T.tensor(bias(q.shape[-2], k.shape[-2]) == 0)} if not settings else {}
        return F.scaled_dot_product_attention(q, k, v, **settings, **mask)

    def reference(q, k, v):
        scale = settings.get("scale", q.shape[-1] ** -0.5)
        scores = q @ k.swapaxes(-1, -2) * scale + bias(q.shape[-2], k.shape[-2])
        return np.exp(log_softmax(scores, -1)) @ v

    shapes = lambda a, b, c: [(2, a, c), (2, b, c), (2, b, c)]  # noqa: E731
    return OpCase(f"attention {name}", op, reference, shapes, domain=(-1, 1), roundings=4)


def causal(queries, keys):
    return np.triu(np.full((queries, keys), -np.inf), 1)


def cell(kind, x, h, c, w, u, b, d):
    own, hidden = x @ w.T + b, h @ u.T + d
    if kind == "GRU":
        (r, z, n), (hr, hz, hn) = np.split(own, 3, 1), np.split(hidden, 3, 1)
        update = sigmoid(z + hz)
        return (1 - update) * np.tanh(n + sigmoid(r + hr) * hn) + update * h, c
    if kind == "LSTM":
        i, f, g, o = np.split(own + hidden, 4, 1)
        c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
        return sigmoid(o) * np.tanh(c), c
    return np.tanh(own + hidden), c


@functools.lru_cache(16)
def _made(layer, *sizes):
    return layer(*sizes)


def module(layer, *sizes):
    """A copy, whose weights can be replaced. A race should not time initialising them."""
    found = object.__new__(layer)
    vars(found).update({name: copy.copy(v) for name, v in vars(_made(layer, *sizes)).items()})
    return found


def recurrent(kind, gates):
    names = ("weight_ih_l0", "weight_hh_l0", "bias_ih_l0", "bias_hh_l0")

    def op(x, h, *weights):
        layer = module(getattr(T.nn, kind), x.shape[2], h.shape[2])
        for name, weight in zip(names, weights, strict=True):
            delattr(layer, name)
            setattr(layer, name, weight)
        output, state = layer(x, (h, h * 2) if kind == "LSTM" else h)
        return (output, *state) if kind == "LSTM" else (output, state)

    def reference(x, start, *weights):
        h, c, outputs = start[0], 2 * start[0], []
        for each in x:
            h, c = cell(kind, each, h, c, *weights)
            outputs.append(h)
        return (np.stack(outputs), h[None], c[None])[: 2 + (kind == "LSTM")]

    def shapes(a, b, c):
        size, rows = 1 + c // 3, gates * (1 + c // 3)
        return [(3 + a // 9, a, b), (1, a, size), (rows, b), (rows, size), (rows,), (rows,)]

    return OpCase(kind, op, reference, shapes, domain=(-0.4, 0.4), roundings=4)


def one_step(kind, gates):
    def op(x, h, *weights):
        layer = module(getattr(T.nn, kind + "Cell"), x.shape[1], h.shape[1])
        for name, weight in zip(
            ("weight_ih", "weight_hh", "bias_ih", "bias_hh"), weights, strict=True
        ):
            delattr(layer, name)
            setattr(layer, name, weight)
        return layer(x, (h, h * 2) if kind == "LSTM" else h)

    def reference(x, h, *weights):
        state = cell(kind, x, h, 2 * h, *weights)
        return state if kind == "LSTM" else state[0]

    def shapes(a, b, c):
        size, rows = max(c, 1), gates * max(c, 1)
        return [(a, b), (a, size), (rows, b), (rows, size), (rows,), (rows,)]

    return OpCase(kind + "Cell", op, reference, shapes, domain=(-0.4, 0.4), roundings=4)


def bags(mode, reduce):
    def reference(w):
        indices = ids(len(w), 7)
        return np.stack([reduce(w[indices[:2]], 0), 0 * w[0], reduce(w[indices[2:]], 0)])

    op = lambda w: F.embedding_bag(T.tensor(ids(len(w), 7)), w, T.tensor([0, 2, 2]), mode=mode)  # noqa: E731
    return OpCase(f"embedding_bag {mode}", op, reference, lambda a, b, c: [(a, b)], roundings=2)


def window_corners(shape):
    """The index of the last element of each 2 x 2 window, in an image twice the size."""
    height, width = shape[2:]
    places = np.arange(4 * height * width).reshape(2 * height, -1)
    return np.broadcast_to(places[1::2, 1::2], tuple(shape)).copy()


CASES = [
    conv("3x3", (3, 3), padding=1),
    conv("1x1", (1, 1), bias=False),
    conv("strided", (3, 2), stride=2, padding=1),
    conv("dilated", (2, 2), dilation=2, padding=2),
    conv("grouped", (3, 3), groups=2, padding=1),
    conv("depthwise", (3, 3), groups=None, padding=1),
    conv("depthwise, strided, dilated", (3, 3), groups=None, stride=2, dilation=2, padding=2),
    conv("one channel out", (3, 3), out=1),
    conv("same", (2, 2), padding="same", reference={"before": 0, "after": 1}),
    OpCase(
        "conv1d",
        lambda *x: F.conv1d(*x, stride=2),
        lambda x, w, b: convolve(x[:, :, None], w[:, :, None], b, stride=2)[:, :, 0],
        lambda a, b, c: [(a, b, c + 2), (5, b, 3), (5,)],
    ),
    transposed("2x2", 2, stride=2),
    transposed("padded", 3, stride=2, padding=1, output_padding=1),
    transposed("extended", 2, stride=3, output_padding=2),
    transposed("grouped, dilated", 2, groups=2, dilation=2),
    OpCase(
        "max_pool2d",
        lambda x: F.max_pool2d(x, 2),
        lambda x: windows(x, (2, 2), 2).max((4, 5)),
        images,
    ),
    OpCase(
        "max_unpool2d",
        lambda x: F.max_unpool2d(x, T.tensor(window_corners(x.shape)), 2),
        lambda x: np.kron(x, [[0, 0], [0, 1]]),
        images,
    ),
    OpCase(
        "max_pool2d dilated",
        lambda x: F.max_pool2d(x, 2, 1, 1, 2),
        lambda x: windows(x, (2, 2), 1, 1, 1, 2, -np.inf).max((4, 5)),
        images,
    ),
    OpCase(
        "max_pool2d ceil",
        lambda x: F.max_pool2d(x, 3, 2, 1, ceil_mode=True),
        lambda x: np.nanmax(ceil_windows(x, np.nan), (4, 5)),
        images,
    ),
    OpCase(
        "max_pool1d",
        lambda x: F.max_pool1d(x, 2, 1),
        lambda x: np.maximum(x[..., 1:], x[..., :-1]),
        lambda a, b, c: [(a, b, c + 1)],
    ),
    OpCase(
        "avg_pool2d",
        lambda x: F.avg_pool2d(x, 3, 2, 1),
        lambda x: windows(x, (3, 3), 2, 1).mean((4, 5)),
        images,
    ),
    OpCase(
        "avg_pool2d divisor",
        lambda x: F.avg_pool2d(x, 2, divisor_override=2),
        lambda x: windows(x, (2, 2), 2).sum((4, 5)) / 2,
        images,
    ),
    OpCase(
        "avg_pool2d ceil",
        lambda x: F.avg_pool2d(x, 3, 2, 1, True),
        lambda x: np.nanmean(ceil_windows(x, 0), (4, 5)),
        images,
    ),
    OpCase(
        "avg_pool2d ceil, padding left out",
        lambda x: F.avg_pool2d(x, 3, 2, 1, True, False),
        lambda x: np.nanmean(ceil_windows(x, np.nan), (4, 5)),
        images,
    ),
    OpCase(
        "avg_pool1d",
        lambda x: F.avg_pool1d(x, 2, 1),
        lambda x: (x[..., 1:] + x[..., :-1]) / 2,
        lambda a, b, c: [(a, c + 1)],
    ),
    *(
        OpCase(
            f"adaptive_{kind}_pool2d {size}",
            lambda x, k=kind, s=size: getattr(F, f"adaptive_{k}_pool2d")(x, s),
            lambda x, s=size, f=reduce: adaptive(x, s, f),
            images,
            roundings=2,
        )
        for kind, reduce in (("avg", np.mean), ("max", np.max))
        for size in ((1, 1), (1, 2), (2, 3))
    ),
    interpolate("nearest, doubled", lambda h, w: (2 * h, 3 * w), "nearest"),
    interpolate("nearest, uneven", lambda h, w: (4, 8), "nearest"),
    interpolate("bilinear", lambda h, w: (h + 2, w - 1), "bilinear"),
    interpolate("bilinear, aligned", lambda h, w: (h + 2, 2 * w), "bilinear", True),
    OpCase(
        "batch_norm",
        lambda x, w, b: F.batch_norm(x, None, None, w, b, True),
        lambda x, w, b: standard(x, (0, 2, 3)) * column(w) + column(b),
        per_channel,
    ),
    OpCase(
        "batch_norm of rows",
        lambda x: F.batch_norm(x, None, None, training=True),
        lambda x: standard(x, 0),
        lambda a, b, c: [(a + 5, b)],
        constant_inputs=False,
    ),
    OpCase(
        "batch_norm in eval",
        lambda x, w, b: F.batch_norm(x, *(T.tensor(s).to(x) for s in statistics(x)), w, b, eps=0),
        lambda x, w, b: (
            (x - column(statistics(x)[0])) * column(w / statistics(x)[1] ** 0.5) + column(b)
        ),
        per_channel,
    ),
    OpCase(
        "layer_norm",
        lambda x, w, b: F.layer_norm(x, w.shape, w, b),
        lambda x, w, b: standard(x, -1) * w + b,
        lambda a, b, c: [(a, b, c + 3), (c + 3,), (c + 3,)],
    ),
    OpCase(
        "layer_norm over two dims",
        lambda x, w: F.layer_norm(x, w.shape, w),
        lambda x, w: standard(x, (1, 2)) * w,
        lambda a, b, c: [(a, 4, c), (4, c)],
    ),
    OpCase(
        "group_norm",
        lambda x, w, b: F.group_norm(x, 2, w, b),
        lambda x, w, b: (
            standard(x.reshape(len(x), 2, -1), 2).reshape(x.shape) * column(w) + column(b)
        ),
        lambda a, b, c: per_channel(a, 2 + b // 4 * 2, c),
        roundings=3,
    ),
    OpCase(
        "rms_norm",
        lambda x, w: F.rms_norm(x, w.shape, w, 0.1),
        lambda x, w: x * w / np.sqrt((x**2).mean(-1, keepdims=True) + 0.1),
        lambda a, b, c: [(a, b, c), (c,)],
    ),
    attention("scaled", lambda q, k: 0, scale=0.5),
    attention("causal", causal, is_causal=True),
    attention("masked", lambda q, k: causal(q, k)[:, ::-1].copy()),
    recurrent("RNN", 1),
    recurrent("GRU", 3),
    recurrent("LSTM", 4),
    one_step("GRU", 3),
    one_step("LSTM", 4),
    bags("sum", np.sum),
    bags("mean", np.mean),
    bags("max", np.max),
]
