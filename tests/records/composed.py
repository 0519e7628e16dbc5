"""Records of the less common ops, which are composed from others, and of sparse products."""

import numpy as np
from scipy import special, stats

from records.case import OpCase, T, ids, pair


def each(name, reference, **options):
    op = lambda *x: getattr(T, name)(*x)  # noqa: E731
    return OpCase(name, op, reference, elementwise=True, **options)


def edges(x, count):
    """Indices into a square matrix as tall as `x`, with repeats."""
    return ids(len(x), 2, count)


def sparse_product(values, x):
    indices = T.tensor(edges(x, len(values)))
    return T.sparse.mm(
        T.sparse_coo_tensor(indices, values, (len(x),) * 2, check_invariants=False), x
    )


def added_at(table, index, values):
    np.add.at(table := table.copy(), index, values)
    return table


def dense_product(values, x):
    rows, columns = edges(x, len(values))
    return added_at(np.zeros_like(x), rows, values[:, None] * x[columns])


def scatter_reduce(reduce, ufunc):
    def op(x, src):
        return x.scatter_reduce(1, T.tensor(ids(x.shape[1], *src.shape)), src, reduce)

    def reference(x, src):
        first, _, last = np.indices(src.shape)
        index = first, ids(x.shape[1], *src.shape), last
        ufunc.at(result := x.copy(), index, src)
        return result / added_at(np.ones_like(x), index, 1) if reduce == "mean" else result

    return OpCase(f"scatter_reduce {reduce}", op, reference, pair, roundings=2)


def assigned(x, index, values):
    x = x.copy()
    x[index] = values
    return x


def stripes(x):
    return np.arange(np.prod(x.shape)).reshape(tuple(x.shape)) % 3 == 0


def windows(x, size, step):
    return np.lib.stride_tricks.sliding_window_view(x, size, 1)[:, ::step]


def tall(a, b, c):
    return [(a, b + 3, c)]


def vectors(a, b, c):
    return [(a, b * c, 3)] * 2


MEMBERS = [-3.0, -1.5, 0.0, 0.25, 2.0]

CASES = [
    OpCase("sparse.mm", sparse_product, dense_product, lambda a, b, c: [(4 * a * b,), (a * b, c)]),
    each("asinh", np.arcsinh),
    each("acosh", np.arccosh, domain=(1.2, 5)),
    each("exp2", np.exp2),
    each("logit", special.logit, domain=(0.1, 0.9)),
    each("xlogy", special.xlogy, shapes=pair, domain=(0.2, 4)),
    each("erfinv", special.erfinv, domain=(-0.9, 0.9), roundings=3),
    each("lgamma", special.gammaln, domain=(0.3, 14)),
    each("digamma", special.digamma, domain=(0.5, 14)),
    OpCase(
        "polygamma",
        lambda x: T.polygamma(1, x),
        lambda x: special.polygamma(1, x),
        domain=(0.5, 14),
        elementwise=True,
    ),
    each("hypot", np.hypot, shapes=pair, kinks=(0,)),
    each("copysign", np.copysign, shapes=pair, kinks=(0,)),
    each("fmax", np.fmax, shapes=pair, integers=True),
    each("frac", lambda x: x - np.trunc(x), kinks=tuple(range(-4, 5))),
    OpCase("nextafter", lambda x, y: T.nextafter(x, y), np.nextafter, pair, orders=0),
    OpCase(
        "baddbmm",
        lambda x, a, b: T.baddbmm(x, a, b, beta=0.5, alpha=2),
        lambda x, a, b: 0.5 * x + 2 * a @ b,
        lambda a, b, c: [(b, b), (a, b, c), (a, c, b)],
        roundings=2,
    ),
    OpCase(
        "tensordot",
        lambda x, y: T.tensordot(x, y, ([0, 2], [0, 2])),
        lambda x, y: np.tensordot(x, y, ([0, 2], [0, 2])),
        pair,
    ),
    OpCase(
        "kron", lambda x, y: T.kron(x, y), np.kron, lambda a, b, c: [(a, b), (2, c)], roundings=2
    ),
    OpCase("cross", lambda x, y: T.cross(x, y, -1), np.cross, vectors, roundings=3),
    OpCase(
        "std_mean",
        lambda x: T.std_mean(x, 1),
        lambda x: (x.std(1, ddof=1), x.mean(1)),
        tall,
        constant_inputs=False,
        roundings=2,
    ),
    OpCase("nansum", lambda x: x.nansum(1), lambda x: np.nansum(x, 1)),
    OpCase("nanmean", lambda x: x.nanmean(1), lambda x: np.nanmean(x, 1)),
    OpCase("kthvalue", lambda x: x.kthvalue(2, 1)[0], lambda x: np.sort(x, 1)[:, 1], tall),
    OpCase(
        "mode", lambda x: x.floor().mode()[0], lambda x: stats.mode(np.floor(x), -1)[0], orders=0
    ),
    OpCase("quantile", lambda x: x.quantile(0.375, -1), lambda x: np.quantile(x, 0.375, -1)),
    OpCase("cummax", lambda x: x.cummax(1)[0], lambda x: np.maximum.accumulate(x, 1)),
    OpCase("logcumsumexp", lambda x: x.logcumsumexp(1), lambda x: np.logaddexp.accumulate(x, 1)),
    OpCase("diff", lambda x: x.diff(dim=1), lambda x: np.diff(x, axis=1), tall, integers=True),
    OpCase(
        "trapezoid",
        lambda x: T.trapezoid(x, dx=0.5),
        lambda x: (x[..., 1:] + x[..., :-1]).sum(-1) / 4,
        roundings=2,
    ),
    OpCase(
        "bucketize",
        lambda x: T.bucketize(x.contiguous(), T.arange(-3.0, 4.0)),
        lambda x: np.searchsorted(np.arange(-3, 4), x),
        orders=0,
    ),
    OpCase(
        "isin",
        lambda x: T.isin(x.floor(), T.tensor(MEMBERS)),
        lambda x: np.isin(np.floor(x), MEMBERS),
        orders=0,
    ),
    OpCase(
        "take",
        lambda x: x.take(T.tensor(ids(x.numel(), *x.shape))),
        lambda x: x.take(ids(x.size, *x.shape)),
    ),
    OpCase(
        "take_along_dim",
        lambda x: x.take_along_dim(T.tensor(ids(x.shape[1], 1, *x.shape[1:])), 1),
        lambda x: np.take_along_axis(x, ids(x.shape[1], 1, *x.shape[1:]), 1),
    ),
    OpCase(
        "index_put",
        lambda x, y: x.index_put((T.tensor(ids(len(x), len(x))),), y, True),
        lambda x, y: added_at(x, ids(len(x), len(x)), y),
        pair,
        roundings=2,
    ),
    OpCase(
        "index_copy",
        lambda x, y: x.index_copy(0, T.arange(len(x)).flip(0)[::2], y[::2]),
        lambda x, y: assigned(x, slice(None, None, -2), y[::2]),
        pair,
    ),
    OpCase(
        "masked_scatter",
        lambda x, y: x.masked_scatter(T.arange(x.numel()).view(x.shape) % 3 == 0, y),
        lambda x, y: assigned(x, stripes(x), y.ravel()[: stripes(x).sum()]),
        pair,
    ),
    scatter_reduce("mean", np.add),
    scatter_reduce("amax", np.maximum),
    OpCase("rot90", lambda x: x.rot90(1, (1, 2)), lambda x: np.rot90(x, 1, (1, 2))),
    OpCase(
        "diag_embed",
        lambda x: x.diag_embed(),
        lambda x: x[..., None] * np.eye(x.shape[-1]),
        lambda a, b, c: [(a, c)],
    ),
    OpCase("tensor_split", lambda x: x.tensor_split(3, 1), lambda x: np.array_split(x, 3, 1), tall),
    OpCase(
        "Tensor.unfold", lambda x: x.unfold(1, 3, 2), lambda x: windows(x, 3, 2), tall, roundings=2
    ),
    OpCase(
        "as_strided",
        lambda x: x.contiguous().as_strided((x.numel() - 2, 3), (1, 1)),
        lambda x: windows(x.reshape(1, -1), 3, 1)[0],
        tall,
    ),
]
