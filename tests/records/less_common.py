"""Records of the less common activations, rearrangements, norms and losses."""

import numpy as np

from records.case import F, OpCase, T, ids, pair
from records.elementwise import activation, sigmoid, softplus
from records.layers import log_softmax, rows
from records.networks import column, image, images, per_channel, standard, windows


def columns(x):
    found = windows(x, (2, 3), 1, 1).transpose(0, 1, 4, 5, 2, 3)
    return found.reshape(len(x), 6 * x.shape[1], -1)


def folded(x):
    """Windows of 2 by 2 on an image of 2 rows."""
    taps, sides = x.reshape(len(x), -1, 2, 2, x.shape[2]), [(0, 0)] * 3
    return np.pad(taps[:, :, :, 0], [*sides, (0, 1)]) + np.pad(taps[:, :, :, 1], [*sides, (1, 0)])


def shuffled(x):
    y = np.empty((len(x), x.shape[1] // 4, 2 * x.shape[2], 2 * x.shape[3]))
    for k in range(4):
        y[:, :, k // 2 :: 2, k % 2 :: 2] = x[:, k::4]
    return y


def unshuffled(x):
    parts = [x[:, :, k // 2 :: 2, k % 2 :: 2] for k in range(4)]
    return np.stack(parts, 2).reshape(len(x), -1, *parts[0].shape[2:])


def local_response(x):
    squares = np.pad(x**2, [(0, 0), (1, 1), (0, 0), (0, 0)])
    return x / (1 + 0.1 * (squares[:, :-2] + squares[:, 1:-1] + squares[:, 2:])) ** 0.75


def signs(*shape):
    return 2 * ids(2, *shape) - 1


def loss(name, reference, shapes, target=None, *settings, **options):
    """`target` makes the last operand from the first one's shape."""

    def op(*inputs):
        given = [T.tensor(target(*inputs[0].shape))] if target else []
        given = [each if name == "multi_margin_loss" else each.to(inputs[0]) for each in given]
        return getattr(F, name)(*inputs, *given, *settings, reduction="none")

    def expected(*values):
        return reference(*values, *([target(*values[0].shape)] if target else []))

    return OpCase(name, op, expected, shapes, **{"roundings": 4, **options})


def matrices(count):
    return lambda a, b, c: [(a * b, c + 1)] * count


def cosine_loss(a, b, target):
    cosine = (a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)
    return np.where(target > 0, 1 - cosine, cosine + 2)


def multi_margin(x, target):
    hinges = np.maximum(1 - x[np.arange(len(x)), target, None] + x, 0) ** 2
    return (hinges.sum(1) - 1) / x.shape[1]


def distance(a, b):
    return np.linalg.norm(a - b + 1e-6, axis=1)


# The margins keep each hinge open: rounding could otherwise put a value on its other side.
CASES = [
    activation(
        "selu",
        lambda x: np.where(x > 0, x, 1.6732632423543772 * np.expm1(x)) * 1.0507009873554805,
        kinks=(0,),
    ),
    activation("celu", lambda x: np.where(x > 0, x, 2 * np.expm1(x / 2)), 2.0, kinks=(0,)),
    activation("threshold", lambda x: np.where(x <= 0.5, -2, x), 0.5, -2.0, kinks=(0.5,)),
    activation("hardshrink", lambda x: np.where(abs(x) <= 0.5, 0, x), kinks=(-0.5, 0.5)),
    activation("softshrink", lambda x: x - np.clip(x, -0.5, 0.5), kinks=(-0.5, 0.5)),
    activation("softsign", lambda x: x / (1 + abs(x)), kinks=(0,), roundings=4),
    OpCase("tanhshrink", lambda x: F.tanhshrink(x), lambda x: x - np.tanh(x), roundings=2),
    OpCase("softmin", lambda x: F.softmin(x, 1), lambda x: np.exp(log_softmax(-x, 1)), roundings=2),
    OpCase(
        "glu",
        lambda x: F.glu(x),
        lambda x: np.split(x, 2, -1)[0] * sigmoid(np.split(x, 2, -1)[1]),
        lambda a, b, c: [(a, b, 2 * c)],
        roundings=3,
    ),
    OpCase(
        "prelu",
        lambda x, w: F.prelu(x, w),
        lambda x, w: np.where(x > 0, x, x * column(w)),
        lambda a, b, c: per_channel(a, b, c)[:2],
        kinks=(0,),
        roundings=2,
    ),
    OpCase("unfold images", lambda x: F.unfold(x, (2, 3), padding=1), columns, images, roundings=3),
    OpCase(
        "fold",
        lambda x: F.fold(x, (2, x.shape[2] + 1), 2),
        folded,
        lambda a, b, c: [(a, 4 + b // 4 * 4, c)],
    ),
    OpCase(
        "pixel_shuffle",
        lambda x: F.pixel_shuffle(x, 2),
        shuffled,
        lambda a, b, c: [image(a, 4 + b // 4 * 4, c)],
    ),
    OpCase(
        "pixel_unshuffle",
        lambda x: F.pixel_unshuffle(x, 2),
        unshuffled,
        lambda a, b, c: [(a, 2, 2 + b // 2 * 2, 2 + c // 2 * 2)],
    ),
    OpCase(
        "channel_shuffle",
        lambda x: F.channel_shuffle(x, 2),
        lambda x: np.stack(np.split(x, 2, 1), 2).reshape(x.shape),
        lambda a, b, c: [image(a, 4 + b // 2 * 2, c)],
    ),
    OpCase(
        "instance_norm",
        lambda x, w, b: F.instance_norm(x, weight=w, bias=b),
        lambda x, w, b: standard(x, (2, 3)) * column(w) + column(b),
        per_channel,
        roundings=3,
    ),
    OpCase(
        "local_response_norm",
        lambda x: F.local_response_norm(x, 3, 0.3),
        local_response,
        images,
        roundings=2,
    ),
    OpCase(
        "bilinear",
        lambda *x: F.bilinear(*x),
        lambda x, y, w, b: np.einsum("ni,kij,nj->nk", x, w, y, optimize=True) + b,
        lambda a, b, c: [(a, b), (a, c), (3, b, c), (3,)],
        roundings=3,
    ),
    loss("margin_ranking_loss", lambda a, b, t: 9 - t * (a - b), pair, signs, 9),
    loss(
        "hinge_embedding_loss",
        lambda x, t: np.where(t > 0, x, np.maximum(1 - x, 0)),
        rows,
        signs,
        kinks=(1,),
    ),
    loss(
        "cosine_embedding_loss", cosine_loss, matrices(2), lambda n, _: signs(n), -2, domain=(1, 3)
    ),
    loss(
        "triplet_margin_loss",
        lambda a, p, n: 64 + distance(a, p) - distance(a, n),
        matrices(3),
        None,
        64.0,
    ),
    loss("soft_margin_loss", lambda x, t: softplus(-x * t), rows, signs),
    loss(
        "multilabel_soft_margin_loss",
        lambda x, t: (softplus(x) - t * x).mean(1),
        rows,
        lambda *shape: ids(2, *shape),
    ),
    loss("multi_margin_loss", multi_margin, rows, lambda n, classes: ids(classes, n), 2),
    loss("poisson_nll_loss", lambda x, t: np.exp(x) - t * x, pair, domain=(-1, 1)),
    loss(
        "gaussian_nll_loss",
        lambda x, t, var: (np.log(var) + (x - t) ** 2 / var) / 2,
        matrices(3),
        domain=(0.5, 3),
    ),
]
