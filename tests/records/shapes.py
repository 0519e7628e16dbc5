"""Records of reductions, views, joins and indexing."""

import numpy as np

from records.case import OpCase, T, ids, pair

AXES = [None, 0, 1, -1, (0, 1), (0, 2), (1, 2)]


def reduction(name, reference, dim, keepdim=False, **options):
    arguments = () if dim is None else (dim, keepdim)
    return OpCase(
        f"{name} dim={dim} keepdim={keepdim}",
        lambda x: getattr(x, name)(*arguments),
        lambda x: reference(x, axis=dim, keepdims=keepdim),
        **options,
    )


def both(name, op, shapes=None, **options):
    """An op that is spelled the same in NumPy."""
    return OpCase(name, op, op, **({"shapes": shapes} if shapes else {}), integers=True, **options)


def written(name, key, value_shape):
    def op(x, value):
        x = x * 1
        x[key(x) if callable(key) else key] = value
        return x

    return both(f"write {name}", op, lambda a, b, c: [(a, b, c), value_shape(a, b, c)])


def through_view(x, y):
    x = x * 1
    row = x[0]
    x[:, -1] *= y[:, 0]
    return x, row * 2


def unused_piece(x):
    first, _, last = x.split([1, x.shape[2] - 1, 0], dim=2)
    return first * 2, last


def mask(*shape):
    return ids(2, *shape) == 1


CASES = [
    OpCase("ravel", lambda x: x.mT.ravel(), lambda x: x.swapaxes(1, 2).ravel(), integers=True),
    *(reduction("sum", np.sum, dim, integers=True) for dim in AXES),
    *(reduction("mean", np.mean, dim) for dim in AXES),
    *(reduction("amax", np.max, dim, integers=True) for dim in AXES[1:]),
    reduction("sum", np.sum, (0, 2), True),
    reduction("mean", np.mean, 1, True),
    OpCase(
        "sum of a product",
        lambda a, b: (a * b).sum(2),
        lambda a, b: (a * b).sum(2),
        lambda a, b, c: [(a, 1, c), (a, b, c)],
        roundings=2,
    ),
    OpCase(
        "mean of a product",
        lambda a, b: (a * b).mean((0, 2)),
        lambda a, b: (a * b).mean((0, 2)),
        pair,
        roundings=2,
    ),
    reduction("amin", np.min, (0, 2), True),
    reduction("max", np.max, None, integers=True),
    reduction("min", np.min, None),
    *(reduction("argmax", np.argmax, dim, orders=0, integers=True) for dim in AXES[:4]),
    reduction("argmin", np.argmin, 1, True, orders=0),
    *(
        OpCase(f"max dim={d}", lambda x, d=d: x.max(d), lambda x, d=d: (x.max(d), x.argmax(d)))
        for d in (0, 2)
    ),
    OpCase("min dim=1", lambda x: x.min(1), lambda x: (x.min(1), x.argmin(1)), integers=True),
    both("reshape", lambda x: x.reshape(-1, x.shape[0])),
    OpCase("view", lambda x: x.contiguous().view(-1), np.ravel),
    OpCase("flatten", lambda x: x.flatten(1), lambda x: x.reshape(len(x), -1)),
    OpCase("permute", lambda x: x.permute(2, 0, -2), lambda x: x.transpose(2, 0, 1)),
    OpCase("transpose", lambda x: x.transpose(0, -1), lambda x: x.swapaxes(0, -1)),
    OpCase("t", lambda x: x[0].t(), lambda x: x[0].T),
    OpCase("squeeze", lambda x: x[:1].squeeze(0), lambda x: x[0]),
    OpCase("unsqueeze", lambda x: x.unsqueeze(-2), lambda x: x[:, :, None]),
    OpCase("expand", lambda x: x.expand(3, -1, -1, -1), lambda x: np.stack([x] * 3)),
    OpCase("narrow", lambda x: x.narrow(1, -1, 1), lambda x: x[:, -1:]),
    OpCase("select", lambda x: x.select(2, -1), lambda x: x[..., -1]),
    *(
        OpCase(
            f"cat dim={d}", lambda *x, d=d: T.cat(x, d), lambda *x, d=d: np.concatenate(x, d), pair
        )
        for d in (0, 1, -1)
    ),
    *(
        OpCase(
            f"stack dim={d}", lambda *x, d=d: T.stack(x, d), lambda *x, d=d: np.stack(x, d), pair
        )
        for d in (0, -1)
    ),
    OpCase("split", lambda x: x.split(3, 1), lambda x: np.split(x, range(3, x.shape[1], 3), 1)),
    OpCase("split, a piece unused", unused_piece, lambda x: (x[..., :1] * 2, x[..., :0])),
    OpCase(
        "chunk",
        lambda x: x.chunk(2, -1),
        lambda x: np.split(x, 2, -1),
        lambda a, b, c: [(a, b, 2 * c)],
    ),
    OpCase("unbind", lambda x: x.unbind(1), lambda x: list(x.swapaxes(0, 1))),
    both("index slices", lambda x: x[-1, ::2, None, 1:]),
    both("index ellipsis", lambda x: x[..., 0]),
    both("index list", lambda x: x[[0, -1, 0]]),
    both("index range", lambda x: x[:, range(0, x.shape[1], 2)]),
    both("index rows", lambda x: x[ids(len(x), 5, 7)]),
    both("index adjacent", lambda x: x[:, ids(x.shape[1], 4, 1), ids(x.shape[2], 3)]),
    both("index apart", lambda x: x[ids(len(x), 5), :, ids(x.shape[2], 5)]),
    both("index mask", lambda x: x[mask(*x.shape)]),
    both("index inner mask", lambda x: x[:, mask(*x.shape[1:])]),
    written("slice", np.s_[:, -1:], lambda a, b, c: (c,)),
    written("list", np.s_[:, [-1]], lambda a, b, c: (a, 1, c)),
    written("mask", lambda x: mask(*x.shape[:2]), lambda a, b, c: (c,)),
    both("write through a view", through_view, pair, roundings=2),
]
