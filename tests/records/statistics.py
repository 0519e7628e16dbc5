"""Records of the reductions that are composed, of running totals, and of named products."""

import numpy as np

from records.case import F, OpCase, T, pair


def short(a, b, c):
    return [(a * b, 3, c)]


def einsum(equation, shapes):
    return OpCase(
        f"einsum {equation}",
        lambda *x: T.einsum(equation, *x),
        lambda *x: np.einsum(equation, *x),
        shapes,
        integers=True,
        roundings=2,
    )


def norm(p):
    reference = lambda x: np.linalg.norm(x, p, -1)  # noqa: E731
    return OpCase(f"norm {p}", lambda x: x.norm(p, -1), reference, kinks=(0,))


def unit(x, axis):
    return x / np.linalg.norm(x, axis=axis, keepdims=True)


def with_zeros(x):
    return x * (abs(x) > 1)


CASES = [
    OpCase("var", lambda x: x.var(1), lambda x: x.var(1, ddof=1), short),
    OpCase(
        "var biased",
        lambda x: x.var((0, 2), unbiased=False, keepdim=True),
        lambda x: x.var((0, 2), keepdims=True),
    ),
    OpCase("std", lambda x: x.std(), lambda x: x.std(ddof=1), short),
    *map(norm, (1, 2, 3, np.inf)),
    OpCase("logsumexp", lambda x: x.logsumexp(1), lambda x: np.log(np.exp(x).sum(1))),
    OpCase("any", lambda x: (x > 3).any(1), lambda x: (x > 3).any(1), orders=0),
    OpCase(
        "all",
        lambda x: (x > -3.9).all(axis=2, keepdims=True),
        lambda x: (x > -3.9).all(2, keepdims=True),
        orders=0,
    ),
    OpCase(
        "count_nonzero",
        lambda x: x.long().count_nonzero(0),
        lambda x: np.count_nonzero(x.astype(int), 0),
        orders=0,
    ),
    *(
        OpCase(f"cumsum {d}", lambda x, d=d: x.cumsum(d), lambda x, d=d: x.cumsum(d), integers=True)
        for d in (0, -1)
    ),
    OpCase(
        "cumprod",
        lambda x: x.cumprod(1),
        lambda x: x.cumprod(1),
        lambda a, b, c: [(a * b, 5, c)],
        domain=(-2, 2),
        roundings=6,
    ),
    OpCase("prod", lambda x: x.prod(1), lambda x: x.prod(1), short, integers=True, roundings=3),
    OpCase(
        "prod with zeros",
        lambda x: with_zeros(x).prod(1),
        lambda x: with_zeros(x).prod(1),
        short,
        kinks=(-1, 1),
        roundings=3,
    ),
    OpCase("prod of all", lambda x: x.prod(), np.prod, lambda a, b, c: [(2, 2)], roundings=3),
    OpCase("normalize", lambda x: F.normalize(x), lambda x: unit(x, 1), short, roundings=4),
    OpCase(
        "cosine_similarity",
        lambda a, b: F.cosine_similarity(a, b),
        lambda a, b: (unit(a, 1) * unit(b, 1)).sum(1),
        lambda a, b, c: [(a * c, b + 4)] * 2,
        roundings=4,
    ),
    OpCase(
        "pairwise_distance",
        lambda a, b: F.pairwise_distance(a, b),
        lambda a, b: np.linalg.norm(a - b + 1e-6, axis=-1),
        pair,
        roundings=3,
    ),
    OpCase(
        "cdist",
        lambda a, b: T.cdist(a, b),
        lambda a, b: np.linalg.norm(a[:, None] - b, axis=-1),
        lambda a, b, c: [(a, c), (b, c)],
        roundings=3,
    ),
    OpCase(
        "linalg.norm",
        lambda x: T.linalg.norm(x, dim=(0, 2)),
        lambda x: np.linalg.norm(x, axis=(0, 2)),
    ),
    OpCase(
        "linalg.vector_norm",
        lambda x: T.linalg.vector_norm(x, 1, -1),
        lambda x: abs(x).sum(-1),
        kinks=(0,),
    ),
    OpCase("mm", lambda a, b: a.mm(b), np.matmul, lambda a, b, c: [(a, b), (b, c)]),
    OpCase("bmm", lambda a, b: a.bmm(b), np.matmul, lambda a, b, c: [(a, b, c), (a, c, 1)]),
    OpCase("mv", lambda a, b: a.mv(b), np.matmul, lambda a, b, c: [(a, b), (b,)]),
    OpCase("dot", lambda a, b: a.dot(b), np.dot, lambda a, b, c: [(a,), (a,)]),
    OpCase("outer", lambda a, b: a.outer(b), np.outer, lambda a, b, c: [(a,), (b,)]),
    OpCase("trace", lambda x: x.trace(), np.trace, lambda a, b, c: [(a, b)]),
    OpCase(
        "addmm",
        lambda *x: T.addmm(*x, beta=2, alpha=4),
        lambda s, a, b: 2 * s + 4 * a @ b,
        lambda a, b, c: [(c,), (a, b), (b, c)],
        roundings=2,
    ),
    einsum("bij,bkj->bik", lambda a, b, c: [(2, a, b), (2, c, b)]),
    einsum("...j,jk", lambda a, b, c: [(2, a, b), (b, c)]),
    einsum("i,j,ij->", lambda a, b, c: [(a,), (b,), (a, b)]),
    einsum("iij->ji", lambda a, b, c: [(a, a, b)]),
    einsum("ijk,lj->li", lambda a, b, c: [(a, b, 2), (c, 1)]),
]
