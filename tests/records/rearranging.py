"""Records of ops that gather, scatter, repeat, pad and sort."""

import numpy as np

from records.case import F, OpCase, T, ids, pair


def moves(name, op, reference, *shapes, **options):
    return OpCase(name, op, reference, *shapes, **{"integers": True, **options})


def index(x):
    return ids(x.shape[1], x.shape[0], 5, x.shape[2])


def added_along(x, source):
    x, (first, _, last) = x.copy(), np.indices(source.shape)
    np.add.at(x, (first, ids(x.shape[1], *source.shape), last), source)
    return x


def put_last(x, source):
    return np.concatenate([x[:, :-1], source[:, :1]], 1)


def last(x):
    return T.full((x.shape[0], 1, x.shape[2]), x.shape[1] - 1)


def index_added(x, source):
    x = x.copy()
    np.add.at(x, (slice(None), ids(x.shape[1], x.shape[1])), 2 * source)
    return x


def padded(mode, theirs):
    return moves(
        f"pad {mode}",
        lambda x: F.pad(x, (2, 1), mode),
        lambda x: np.pad(x, [(0, 0), (0, 0), (2, 1)], theirs),
        lambda a, b, c: [(a, b, c + 2)],
    )


def ranked(x, dim, descending=False, count=None):
    order = np.argsort(-x if descending else x, dim, kind="stable").take(
        range(x.shape[dim])[:count], dim
    )
    return np.take_along_axis(x, order, dim), order


def matrix(a, b, c):
    return [(a * b, c)]


def vectors(a, b, c):
    return [(a * b,), (c,)]


CASES = [
    moves(
        "gather",
        lambda x: x.gather(1, T.tensor(index(x))),
        lambda x: np.take_along_axis(x, index(x), 1),
    ),
    moves(
        "scatter",
        lambda x, s: x.scatter(1, last(x), s),
        put_last,
        lambda a, b, c: [(a, b, c), (a, 1, c)],
    ),
    moves(
        "scatter value",
        lambda x: x.scatter(1, last(x), 3),
        lambda x: put_last(x, np.full_like(x, 3)),
    ),
    moves(
        "scatter_add",
        lambda x, s: x.scatter_add(1, T.tensor(ids(x.shape[1], *s.shape)), s),
        added_along,
        pair,
    ),
    moves(
        "index_select",
        lambda x: x.index_select(2, T.tensor(ids(x.shape[2], 6))),
        lambda x: x[..., ids(x.shape[2], 6)],
    ),
    moves(
        "index_add",
        lambda x, s: x.index_add(1, T.tensor(ids(x.shape[1], x.shape[1])), s, alpha=2),
        index_added,
        pair,
    ),
    moves(
        "index_fill_",
        lambda x: x.clone().index_fill_(1, T.tensor([-1]), 3),
        lambda x: put_last(x, np.full_like(x, 3)),
    ),
    moves(
        "masked_select",
        lambda x: x.masked_select(x[0] > 0),
        lambda x: x[:, x[0] > 0].ravel(),
        kinks=(0,),
    ),
    moves("flip", lambda x: x.flip(0, -1), lambda x: x[::-1, :, ::-1]),
    moves("roll", lambda x: x.roll((1, -7), (0, 2)), lambda x: np.roll(x, (1, -7), (0, 2))),
    moves("roll flat", lambda x: x.roll(5), lambda x: np.roll(x, 5)),
    moves("repeat", lambda x: x.repeat(2, 1, 1, 2), lambda x: np.tile(x, (2, 1, 1, 2))),
    moves("tile", lambda x: x.tile((2,)), lambda x: np.tile(x, 2)),
    moves("repeat_interleave", lambda x: x.repeat_interleave(2, 1), lambda x: x.repeat(2, 1)),
    moves(
        "repeat_interleave each",
        lambda x: x.repeat_interleave(T.tensor(ids(3, len(x))), 0),
        lambda x: x.repeat(ids(3, len(x)), 0),
    ),
    moves("tril", lambda x: x.tril(-1), lambda x: np.tril(x, -1)),
    moves("triu", lambda x: x.triu(1), lambda x: np.triu(x, 1)),
    moves("diagonal", lambda x: x.diagonal(1, 0, 2), lambda x: x.diagonal(1, 0, 2)),
    moves("diag of a matrix", lambda x: x.diag(-1), lambda x: np.diag(x, -1), matrix),
    moves("diag of a vector", lambda x: x.diag(1), lambda x: np.diag(x, 1), lambda a, b, c: [(c,)]),
    moves("movedim", lambda x: x.movedim(0, -1), lambda x: np.moveaxis(x, 0, -1)),
    moves("unflatten", lambda x: x.unflatten(1, (-1, 1)), lambda x: x[:, :, None]),
    moves("unsqueeze_", lambda x: (x * 1).unsqueeze_(1), lambda x: x[:, None]),
    moves("meshgrid", lambda *x: T.meshgrid(*x, indexing="xy"), np.meshgrid, vectors),
    moves("hstack", lambda *x: T.hstack(x), lambda *x: np.hstack(x), vectors),
    moves("vstack", lambda *x: T.vstack(x), lambda *x: np.vstack(x), pair),
    moves(
        "pad constant",
        lambda x: F.pad(x, (2, -1, 0, 1), value=3),
        lambda x: np.pad(x[..., :-1], [(0, 0), (0, 1), (2, 0)], constant_values=3),
    ),
    padded("reflect", "reflect"),
    padded("replicate", "edge"),
    padded("circular", "wrap"),
    moves("sort", lambda x: x.sort(dim=1, stable=True), lambda x: ranked(x, 1)),
    moves("sort descending", lambda x: x.sort(descending=True), lambda x: ranked(x, -1, True)),
    moves(
        "topk",
        lambda x: x.topk(2),
        lambda x: ranked(x, -1, True, 2),
        lambda a, b, c: [(a, b, c + 1)],
    ),
    moves("topk smallest", lambda x: x.topk(1, 0, False), lambda x: ranked(x, 0, False, 1)),
    moves(
        "median", lambda x: x.median(1).values, lambda x: np.sort(x, 1)[:, (x.shape[1] - 1) // 2]
    ),
    moves("nonzero", lambda x: (x > 1).nonzero(), lambda x: np.argwhere(x > 1), orders=0),
    moves("where alone", lambda x: T.where(x > 1), lambda x: np.where(x > 1), orders=0),
    moves(
        "unique",
        lambda x: T.unique(x.long(), return_inverse=True, return_counts=True),
        lambda x: [
            np.reshape(u, s)
            for u, s in zip(
                np.unique(x.astype(int), False, True, True), (-1, x.shape, -1), strict=True
            )
        ],
        orders=0,
    ),
    moves(
        "bincount",
        lambda x: x.long().flatten().bincount(minlength=9),
        lambda x: np.bincount(x.astype(int).ravel(), minlength=9),
        domain=(0, 5),
        orders=0,
    ),
    moves(
        "searchsorted",
        lambda a, b: T.searchsorted(a.sort().values, b),
        lambda a, b: np.searchsorted(np.sort(a), b),
        vectors,
        orders=0,
    ),
    moves(
        "one_hot",
        lambda x: F.one_hot(x.long(), 6),
        lambda x: np.eye(6)[x.astype(int)],
        domain=(0, 5),
        orders=0,
    ),
]
