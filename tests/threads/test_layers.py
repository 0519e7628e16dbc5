"""Layers of random shapes and settings, on many threads.

oneDNN chooses an implementation and a way to divide the work from all of these. Inputs are small
whole numbers where they can be, so that sums of any length are exact in float32.
"""

import math

import numpy as np
import pytest
from hypothesis import given, note
from hypothesis import strategies as st
from machines import machine, thread_counts
from records.case import OpCase
from records.comparing import BOUNDS, assert_like, in_float64
from records.networks import recurrent

import tinydnn as td
import tinydnn.nn.functional as F

MOST_WORK, MOST_ELEMENTS = 2 * 10**8, 2 * 10**6
LONG_SUMS = 4  # the roundings allowed to a norm, whose long sums are not of whole numbers


class Draws:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def size(self, low, high):
        """Even on a logarithmic scale, and often a whole number of vectors."""
        size = int(math.exp(self.rng.uniform(math.log(low), math.log(high + 1))))
        unit = self.pick(1, 1, 16, 64)
        return size // unit * unit if size // unit * unit >= low else size

    def pair(self, *options):
        first = self.pick(*options)
        return first, self.pick(first, first, self.pick(*options))


def layer(name, op, shapes, **options):
    return OpCase(f"{name} of {shapes}", op, None, lambda: shapes, **options)


def matmul(draw):
    m, k, n = draw.size(3, 2048), draw.size(3, 10_000), draw.size(3, 2048)
    m, k, n = draw.pick((m, k, n), (k, m, n), (m, n, k))  # each gradient sums over another one
    left, right = draw.pick(((), ()), *[((2,), (2,)), ((5,), (5,))], ((3, 1), (2,)), ((), (4,)))
    flips = draw.pair(False, True)
    if math.prod(np.broadcast_shapes(left, right)) * m * k * n > MOST_WORK:
        return None
    shapes = [(*left, *(m, k)[:: 1 - 2 * flips[0]]), (*right, *(k, n)[:: 1 - 2 * flips[1]])]

    def op(a, b, bias=None):
        a, b = a.mT if flips[0] else a, b.mT if flips[1] else b
        return a @ b if bias is None else F.linear(a, b.mT, bias)

    shapes += [(n,)] * (not right)
    # The gradient of a broadcast operand is rounded for each batch, and again after their sum.
    return layer(f"matmul, transposed {flips},", op, shapes, roundings=1 + (left != right))


def convolution(draw, transposed=False):
    groups = draw.pick(1, 1, 1, draw.size(2, 8), draw.size(8, 200))
    into, out = (draw.size(1, 400 // groups) for _ in range(2))
    size, stride = draw.pair(1, 1, 2, 3, 3, 3, 4, 5, 7), draw.pair(1, 1, 1, 2, 2, 3)
    dilation = draw.pair(1, 1, 1, 1, 2, 3)
    reach = [gap * (n - 1) + 1 for n, gap in zip(size, dilation, strict=True)]
    padding = [draw.pick(0, n // 2, n // 2, n - 1) for n in reach]
    batch, plane = draw.size(1, 64), [draw.size(1, 100), draw.size(2, 300)]
    taps = batch * groups * math.prod(plane) * math.prod(size)
    if taps * into * out > MOST_WORK or taps * max(into, out) > 4 * MOST_ELEMENTS:
        return None
    settings = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    sides = zip(plane, stride, reach, padding, strict=True)
    if transposed:
        settings["output_padding"] = [draw.pick(0, step - 1) for step in stride]
        function, weight = F.conv_transpose2d, (groups * into, out, *size)
        fits = all((n - 1) * step + span > 2 * pad for n, step, span, pad in sides)
    else:
        function, weight = F.conv2d, (groups * out, into, *size)
        fits = all(n + 2 * pad >= span for n, _, span, pad in sides)
    shapes = [(batch, groups * into, *plane), weight, (groups * out,)][: draw.pick(2, 3)]
    name, op = f"{function.__name__} {settings}", lambda *x: function(*x, **settings)
    return layer(name, op, shapes, roundings=1 + transposed) if fits else None


def transposed_convolution(draw):
    return convolution(draw, True)


def images(draw):
    return draw.size(1, 64), draw.size(1, 300), draw.size(2, 100), draw.size(2, 100)


def pooling(draw):
    shape, size = images(draw), draw.pair(2, 2, 3, 3, 5, 16, 17, 31)
    stride, padding = draw.pick(size, draw.pair(1, 2, 3)), [draw.pick(0, n // 2) for n in size]
    function, more = draw.pick((F.max_pool2d, 1), (F.avg_pool2d, False), (F.avg_pool2d, True))
    settings = (size, stride, padding, more, draw.pick(False, True))
    taps = math.prod(shape) * math.prod(size) // math.prod(stride)
    if taps > 4 * MOST_ELEMENTS or min(np.subtract(shape[2:], size)) < 0:
        return None
    return layer(f"{function.__name__} {settings}", lambda x: function(x, *settings), [shape])


def resampling(draw):
    shape, mode = images(draw), draw.pick("nearest", "bilinear")
    size = [int(n * draw.pick(0.5, 1, 2, 2, 4, 16)) for n in shape[2:]]
    if math.prod(shape[:2]) * math.prod(size) > MOST_ELEMENTS:
        return None
    return layer(f"{mode} to {size}", lambda x: F.interpolate(x, size, mode=mode), [shape])


def batch_norm(draw):
    shape, training = images(draw), draw.pick(True, True, False)

    def op(x, *affine):
        running = [td.ones(shape[1], dtype=x.dtype) for _ in range(2)]
        return F.batch_norm(x, *running, *affine, training=training, eps=0.1)

    shapes = [shape, shape[1:2], shape[1:2]][: draw.pick(1, 3, 3)]
    return layer(f"batch_norm, training {training},", op, shapes, roundings=LONG_SUMS)


def layer_norm(draw):
    rows, width = draw.size(1, 10_000), draw.size(4, 5000)
    shapes = [(rows, width), (width,), (width,)][: draw.pick(1, 2, 3, 3)]
    op = lambda x, *affine: F.layer_norm(x, [width], *affine, eps=0.1)  # noqa: E731
    return layer("layer_norm", op, shapes, roundings=LONG_SUMS)


def recurrent_layer(draw):
    kind, gates = draw.pick(("RNN", 1), ("GRU", 3), ("LSTM", 4))
    steps, batch, into, size = draw.size(3, 8), *(draw.size(1, 600) for _ in range(3))
    rows = gates * size
    if not 2**20 < batch * rows * size < MOST_WORK / steps / 4:
        return None
    shapes = [(steps, batch, into), (1, batch, size), (rows, into), (rows, size), (rows,), (rows,)]
    bound = max(into, size) ** -0.5
    return layer(kind, recurrent(kind, gates).op, shapes, domain=(-bound, bound), roundings=4)


def attention(draw):
    heads, queries, keys, width = (draw.size(1, most) for most in (64, 600, 600, 128))
    if not 2**16 < heads * queries * keys < MOST_ELEMENTS:
        return None
    causal = draw.pick(False, True)
    op = lambda *x: F.scaled_dot_product_attention(*x, is_causal=causal)  # noqa: E731
    shapes = [(heads, queries, width), (heads, keys, width), (heads, keys, width)]
    return layer(f"attention, causal {causal},", op, shapes, domain=(-1, 1), roundings=4)


KINDS = [
    matmul, convolution, transposed_convolution, pooling, resampling, batch_norm, layer_norm,
    recurrent_layer, attention,
]  # fmt: skip


def drawn(kind, seed):
    """The first layer that is neither too large to test nor too small to share among threads."""
    draw = Draws(seed)
    while True:
        case = kind(draw)
        if case and 2**15 < sum(map(math.prod, case.shapes())) < MOST_ELEMENTS:
            return case


def check(case, dtype, counts):
    values = case.inputs(case.shapes())
    whole = case.domain[1] > 1
    inputs = [td.tensor(x.round() if whole else x, dtype=dtype) for x in values]
    with machine(1):
        expected = in_float64(case, inputs)
    for count in counts:
        with machine(count):
            assert_like(case, inputs, expected)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("dtype", BOUNDS, ids=str)
@given(seed=st.integers(0, 2**32), count=thread_counts)
def test_a_random_layer_on_many_threads_matches_float64(kind, dtype, seed, count):
    case = drawn(kind, seed)
    note(case.name)
    check(case, dtype, [count])
