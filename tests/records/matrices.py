"""linalg's solvers, decompositions and norms."""

import numpy as np
import scipy.linalg

from records.case import OpCase, T, outputs

L = np.linalg


def squares(a, b, c):
    return [(a, b, b)]


def tall(a, b, c):
    return [(a, b + c, b)]


def wide(a, b, c):
    return [(a, b, b + c)]


def shared(a, b, c):
    """Each of the two is broadcast along one dim."""
    return [(2, b, b), (a, 1, b, c)]


def t(x):
    return x.swapaxes(-1, -2)


def diagonal(shape, spread):
    """From 2 to 3, or with `spread` whole numbers, whose gaps keep the vectors well defined."""
    size = min(shape[-2:])
    values = np.arange(1.0, size + 1) if spread else np.linspace(2, 3, size)
    result = np.zeros(shape[-2:])
    np.fill_diagonal(result, values)
    return result


def on_matrices(name, op, reference, shapes=squares, *, spread=False, symmetric=False, **settings):
    """A record whose first input is made well conditioned. 16-bit floats go through float32."""

    def conditioned(x, constant):
        x = (x + t(x)) / 2 if symmetric else x
        return x * (0.1 / max(*x.shape[-2:], 1) ** 0.5) + constant

    def ours(first, *others):
        x, *others = [each.float() if each.itemsize == 2 else each for each in (first, *others)]
        results = op(conditioned(x, T.tensor(diagonal(x.shape, spread)).to(x.dtype)), *others)
        return [y.to(first.dtype) if y.is_floating_point() else y for y in outputs(results)]

    def theirs(x, *others):
        return reference(conditioned(x, diagonal(x.shape, spread)), *others)

    return OpCase(name, ours, theirs, shapes, domain=(-1, 1), **settings)


def squared(*results):
    """Singular vectors and eigenvectors have no particular sign."""
    return [each * each for each in results]


def least_squares(A, B):
    X = L.pinv(A) @ B
    return X, ((A @ X - B) ** 2).sum(-2)


def unit_lower(A):
    return np.tril(A, -1) + np.eye(A.shape[-1])


def product_of_triangles(A):
    return np.tril(A) @ t(np.tril(A))


def signed(x):
    """With its first row negated, and so with a determinant that is negative and near 1."""
    scale = np.where(np.arange(x.shape[-1]) == 0, -1, 1) / np.linspace(2, 3, x.shape[-1])
    return x * (scale if isinstance(x, np.ndarray) else x.new_tensor(scale))[:, None]


def norm_case(order):
    return on_matrices(
        f"matrix_norm {order}",
        lambda x: T.linalg.matrix_norm(x, order),
        lambda x: L.norm(x, order, (-2, -1)),
        wide,
        spread=True,
    )


CASES = [
    on_matrices("cholesky", lambda x: T.linalg.cholesky(x), L.cholesky, symmetric=True),
    on_matrices(
        "cholesky_ex upper",
        lambda x: T.linalg.cholesky_ex(x, upper=True),
        lambda x: (t(L.cholesky(x)), np.zeros(len(x))),
        symmetric=True,
    ),
    on_matrices(
        "cholesky_solve",
        lambda A, B: B.cholesky_solve(A.tril()),
        lambda A, B: L.solve(product_of_triangles(A), B),
        shared,
    ),
    on_matrices(
        "cholesky_inverse",
        lambda A: T.cholesky_inverse(A.triu(), True),
        lambda A: L.inv(product_of_triangles(t(A))),
    ),
    on_matrices(
        "solve_triangular",
        lambda A, B: T.linalg.solve_triangular(A, B, upper=True),
        lambda A, B: L.solve(np.triu(A), B),
        shared,
    ),
    on_matrices(
        "solve_triangular right unit",
        lambda A, B: T.linalg.solve_triangular(A, B, upper=False, left=False, unitriangular=True),
        lambda A, B: B @ L.inv(unit_lower(A)),
        lambda a, b, c: [(a, b, b), (a, c, b)],
    ),
    on_matrices("solve", lambda A, B: T.linalg.solve(A, B), L.solve, shared),
    on_matrices(
        "solve vectors",
        lambda A, b: T.linalg.solve(A, b),
        lambda A, b: L.solve(A, b[..., None])[..., 0],
        lambda a, b, c: [(a, b, b), (a, b)],
    ),
    on_matrices(
        "solve_ex right",
        lambda A, B: T.linalg.solve_ex(A, B, left=False),
        lambda A, B: (B @ L.inv(A), np.zeros(len(A))),
        lambda a, b, c: [(a, b, b), (a, c, b)],
    ),
    on_matrices("inv", lambda x: T.linalg.inv(x), L.inv),
    on_matrices("det", lambda x: signed(x).det(), lambda x: L.det(signed(x))),
    on_matrices("logdet", lambda x: x.logdet(), lambda x: L.slogdet(x)[1]),
    on_matrices(
        "slogdet",
        lambda x: T.mul(*T.linalg.slogdet(signed(x) * 2)),
        lambda x: np.multiply(*L.slogdet(signed(x) * 2)),
    ),
    on_matrices(
        "eigh",
        lambda x: squared(*T.linalg.eigh(x)),
        lambda x: squared(*L.eigh(x)),
        spread=True,
        symmetric=True,
    ),
    on_matrices(
        "eigvalsh", lambda x: T.linalg.eigvalsh(x, "U"), L.eigvalsh, spread=True, symmetric=True
    ),
    *(
        on_matrices(
            f"svd {shapes.__name__}",
            lambda x: squared(*T.linalg.svd(x, False)),
            lambda x: squared(*L.svd(x, False)),
            shapes,
            spread=True,
        )
        for shapes in (tall, wide)
    ),
    on_matrices("svdvals", lambda x: T.linalg.svdvals(x), lambda x: L.svd(x)[1], wide, spread=True),
    *(
        on_matrices(f"qr {shapes.__name__}", lambda x: T.linalg.qr(x), L.qr, shapes)
        for shapes in (tall, wide)
    ),
    *(
        on_matrices(f"pinv {shapes.__name__}", lambda x: T.linalg.pinv(x), L.pinv, shapes)
        for shapes in (tall, wide)
    ),
    on_matrices("pinv hermitian", lambda x: T.linalg.pinv(x, hermitian=True), L.inv, symmetric=True),
    on_matrices(
        "lstsq",
        lambda A, B: T.linalg.lstsq(A, B, driver="gelsd")[:2],
        least_squares,
        lambda a, b, c: [(a, b + c, b), (a, b + c, 2)],
    ),
    on_matrices(
        "lstsq wide",
        lambda A, B: T.linalg.lstsq(A, B, driver="gelsd").solution,
        lambda A, B: L.pinv(A) @ B,
        lambda a, b, c: [(a, b, b + c), (a, b, c)],
    ),
    on_matrices("matrix_rank", lambda x: T.linalg.matrix_rank(x), L.matrix_rank, tall, orders=0),
    on_matrices("matrix_exp", lambda x: (-x).matrix_exp(), lambda x: scipy.linalg.expm(-x)),
    on_matrices(
        "matrix_power", lambda x: (x / 2).matrix_power(-5), lambda x: L.matrix_power(x / 2, -5)
    ),
    on_matrices(
        "multi_dot",
        lambda *chain: T.linalg.multi_dot(chain),
        lambda *chain: L.multi_dot(chain),
        lambda a, b, c: [(a, b), (b, c), (c, a), (a,)],
    ),
    *map(norm_case, ("fro", "nuc", 2, -2, 1, -np.inf)),
    on_matrices("cond", lambda x: T.linalg.cond(x), L.cond, spread=True),
    # PyTorch's backward pass raises for this one.
    on_matrices("cond fro", lambda x: T.linalg.cond(x, "fro"), lambda x: L.cond(x, "fro"), orders=0),
]
