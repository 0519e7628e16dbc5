"""Random programs: chains of ops with views, writes in place, broadcasting and reuse.

A program is a list of (instruction, numbers). An instruction takes its operands from the images
made so far, and its choices from the numbers, so any list is a program that can run.
"""

import math

import numpy as np
from hypothesis import strategies as st

import tinydnn as td
from tinydnn.nn import functional as F

SMOOTH = [td.tanh, td.sigmoid, F.gelu, F.silu, F.mish, F.softplus, F.elu, F.logsigmoid, td.sin]
KINKED = [(F.relu, [0]), (F.hardswish, [-3, 3]), (F.relu6, [0, 6]), (F.leaky_relu, [0])]
INSTRUCTIONS = {}


def instruction(function):
    INSTRUCTIONS[function.__name__] = function
    return function


class Machine:
    """Runs a program. Its weights are made on first use, and are the same in any dtype."""

    def __init__(self, program, dtype):
        self.program, self.dtype = program, dtype
        self.weights, self.buffers = {}, {}
        self.on_ties = None  # is shown the distances from where a gradient jumps

    def __call__(self, x):
        self.images = [x * 1]
        for at, (name, numbers) in enumerate(self.program):
            self.at, self.numbers, self.picks = at, numbers, 0
            made = INSTRUCTIONS[name](self, self.image())
            self.images += [] if made is None else [made]
        images, self.images = self.images, None
        return [images[-1], *(images[n % len(images)] for n in self.program[0][1][-1:] if n % 2)]

    def pick(self, options):
        self.picks += 1
        turn, at = divmod(self.picks, len(self.numbers))
        return options[self.numbers[at] // 3**turn % len(options)]

    def image(self, fits=lambda x: True):
        """Most often the newest, so that chains form."""
        found = [x for x in reversed(self.images) if fits(x)] or [0.75]
        return self.pick([found[0]] * len(found) + found)

    def held(self, table, shape, make):
        self.picks += 1
        key = self.at, self.picks, *shape
        if key not in table:
            table[key] = make(np.random.default_rng(key))
        return table[key]

    def weight(self, *shape, scale=1):
        def make(rng):
            values = rng.normal(0, scale, shape).astype(np.float32)
            return td.tensor(values, dtype=self.dtype, requires_grad=True)

        return self.held(self.weights, shape, make)

    def statistic(self, size):
        def make(rng):
            return td.tensor(rng.uniform(0.5, 1.5, size).astype(np.float32), dtype=self.dtype)

        return self.held(self.buffers, (size,), make)

    def indices(self, high, *shape):
        return self.held(self.buffers, shape, lambda rng: td.tensor(rng.integers(high, size=shape)))

    def partner(self, x):
        """Something that broadcasts to x."""
        kind = self.pick(["image", "image", "weight", "number"])
        if kind == "weight":
            return self.weight(*(self.pick([n, 1]) for n in x.shape))
        if kind == "number":
            return self.pick([0.5, -1.25])
        return self.image(lambda y: all(m in (1, n) for m, n in zip(y.shape, x.shape, strict=True)))

    def near(self, distances):
        if self.on_ties:
            self.on_ties(distances)


@instruction
def smooth(m, x):
    return m.pick(SMOOTH)(x)


@instruction
def kinked(m, x):
    function, kinks = m.pick(KINKED)
    for kink in kinks:
        m.near(lambda kink=kink: x - kink)
    return function(x)


@instruction
def gated(m, x):
    return x * m.pick([td.sigmoid, lambda x: F.softplus(x).tanh(), lambda x: x.relu().tanh()])(x)


@instruction
def binary(m, x):
    y = m.partner(x)
    return m.pick([lambda: x + y, lambda: y + x, lambda: y - x, lambda: x.tanh() * y])()


@instruction
def write(m, x):
    if 0 in x.stride():
        return None
    y = m.partner(x)
    y = y.clone() if isinstance(y, td.Tensor) and m.pick([0, 1]) else y
    m.pick(
        [
            lambda: x.add_(y),
            lambda: x.mul_(0.5),
            lambda: x.tanh_(),
            lambda: x.copy_(x * 0 + y),
            lambda: x[:, :1].zero_(),
            lambda: x[..., -1:].copy_(x[..., :1].sin()),
        ]
    )()
    return None


@instruction
def view(m, x):
    axis = m.pick(range(4))
    return m.pick(
        [
            lambda: x.transpose(axis, m.pick(range(4))),
            lambda: m.pick(x.chunk(2, axis)),
            lambda: x[..., ::2],
            lambda: x.narrow(axis, 0, 1).expand(x.shape),
            lambda: x.detach(),
        ]
    )()


@instruction
def merge(m, x):
    """A view where the strides allow one and a copy elsewhere, which later writes tell apart."""
    n, c, h, w = x.shape
    return m.pick(
        [
            lambda: x.reshape(n, 1, c * h, w),
            lambda: x.flatten(2).unsqueeze(2),
            x.contiguous,
            lambda: td.zeros_like(x).add_(x),
        ]
    )()


@instruction
def copy(m, x):
    n, c, h, w = x.shape
    return m.pick([x.clone, lambda: x.flip(1), lambda: x.reshape(n, c, w, h).clone()])()


@instruction
def join(m, x):
    axis = m.pick([1, 1, 0, 3])
    if x.numel() > 100_000:
        return None

    def fits(y):
        return all(i == axis or y.shape[i] == x.shape[i] for i in range(4))

    return td.cat([m.image(fits), x, *[m.image(fits)] * m.pick([0, 1])], axis)


@instruction
def reduce(m, x):
    axes = m.pick([(1,), (3,), (2, 3), (0, 2, 3), (0,)])
    count = math.prod(x.shape[axis] for axis in axes)
    found = x.mean(axes, keepdim=True) if m.pick([0, 1]) else x.sum(axes, keepdim=True) / count
    return m.pick([found, x - found])


@instruction
def softmax(m, x):
    return m.pick([F.softmax, F.log_softmax])(x, m.pick([1, 3]))


@instruction
def convolve(m, x):
    c, size, out = x.shape[1], m.pick([1, 3]), m.pick([3, 8, 16, 20])
    bias, scale = m.weight(out) if m.pick([0, 1]) else None, (c * size**2) ** -0.5
    kind = m.pick(["plain", "plain", "same", "depthwise", "transposed"])
    if kind == "transposed":
        return F.conv_transpose2d(x, m.weight(c, out, size, size, scale=scale), bias, 1, size // 2)
    if kind == "depthwise":
        return F.conv2d(x, m.weight(c, 1, 3, 3, scale=0.3), None, 1, 1, groups=c)
    if kind == "same":
        return F.conv2d(x, m.weight(c, c, size, size, scale=scale), m.weight(c), 1, size // 2)
    return F.conv2d(x, m.weight(out, c, size, size, scale=scale), bias, m.pick([1, 2]), size // 2)


@instruction
def linear(m, x):
    size = x.shape[3]
    out = m.pick([size, size, 5, 32])
    if m.pick([0, 1]):
        return x @ m.weight(size, out, scale=size**-0.5)
    return F.linear(x, m.weight(out, size, scale=size**-0.5), m.pick([None, m.weight(out)]))


@instruction
def normalize(m, x):
    c = x.shape[1]
    if m.pick([0, 0, 1]):
        return F.layer_norm(x, x.shape[3:], m.weight(x.shape[3]), eps=0.1)
    training = x.numel() > c and m.pick([False, True])
    given = m.statistic(c), m.statistic(c), m.weight(c), m.weight(c)
    return F.batch_norm(x, *given, training, eps=0.1)


@instruction
def pool(m, x):
    if min(x.shape[2:]) < 2:
        return None
    if m.pick([0, 1]):
        return F.avg_pool2d(x, 2)
    m.near(lambda: x - F.pad(F.interpolate(F.max_pool2d(x, 2), scale_factor=2), rims(x)))
    return F.max_pool2d(x, 2)


def rims(x):
    return 0, x.shape[3] % 2, 0, x.shape[2] % 2


@instruction
def block(m, x):
    """Some of the layers that follow one another in real models, and so are fused."""
    activation = m.pick([smooth, kinked, gated])
    for layer in (m.pick([convolve, linear]), normalize, binary, activation, binary, pool):
        if m.pick([False, True] if layer is binary else [True, True, False]):
            y = layer(m, x)
            x = x if y is None else y
    return x


@instruction
def look_up(m, x):
    n, c, h, w = x.shape
    table, sparse = m.weight(11, w), m.pick([False, True])
    rows = F.embedding(m.indices(11, n, c, m.pick([h, 1])), table, sparse=sparse)
    others = F.embedding(m.indices(11, n, c, 3), m.pick([table, m.weight(11, w)]), sparse=sparse)
    return m.pick(
        [
            lambda: x + rows,
            lambda: (x * rows).sum(3, keepdim=True) / w,
            lambda: (others[:, :, :1] * rows).sum(3, keepdim=True) / w + x,
            lambda: rows @ others.transpose(2, 3) / w,
            lambda: x @ others.transpose(2, 3) / w,
            lambda: x + others.mean(2, keepdim=True),
        ]
    )()


@instruction
def attend(m, x):
    y = m.image(lambda y: y.shape == x.shape)
    return F.scaled_dot_product_attention(x.tanh(), y.tanh(), x, is_causal=m.pick([False, True]))


_OFTEN = ["smooth", "binary", "binary", "write", "view", "block", "block"]
_numbers = st.lists(st.integers(0, 99_999), min_size=8, max_size=8)
programs = st.lists(
    st.tuples(st.sampled_from([*INSTRUCTIONS, *_OFTEN]), _numbers), min_size=2, max_size=12
)
# The last two reach oneDNN's elementwise primitives, and threads.
shapes = st.sampled_from(
    [(2, 3, 4, 5), (1, 4, 2, 16), (3, 8, 6, 20), (2, 16, 32, 33), (5, 20, 9, 48)]
)
# These have enough work for every thread of a large machine.
large_shapes = st.sampled_from([(4, 32, 32, 33), (1, 24, 70, 80), (50, 16, 9, 20)])
