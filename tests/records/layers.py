"""Records of matrix products, softmax and embedding."""

import numpy as np

from records.case import F, OpCase, T, ids


def matmul(name, shapes):
    return OpCase(f"matmul {name}", lambda a, b: a @ b, np.matmul, shapes, integers=True)


def log_softmax(x, axis):
    shifted = x - x.max(axis, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


def rows(a, b, c):
    return [(a * b, c)]


CASES = [
    matmul("matrices", lambda a, b, c: [(a, b), (b, c)]),
    matmul("vectors", lambda a, b, c: [(a * b * c,), (a * b * c,)]),
    matmul("matrix, vector", lambda a, b, c: [(a * b, c), (c,)]),
    matmul("vector, matrix", lambda a, b, c: [(c,), (c, a * b)]),
    matmul("vector, batch", lambda a, b, c: [(b,), (a, b, c)]),
    matmul("batches", lambda a, b, c: [(2, a, b), (2, b, c)]),
    matmul("batch, matrix", lambda a, b, c: [(2, a, b), (b, c)]),
    matmul("matrix, batch", lambda a, b, c: [(a, b), (2, b, c)]),
    matmul("broadcast", lambda a, b, c: [(2, 1, a, b), (2, b, c)]),
    OpCase(
        "linear",
        lambda *x: F.linear(*x),
        lambda x, w, b: x @ w.T + b,
        lambda a, b, c: [(a, b), (c, b), (c,)],
    ),
    OpCase(
        "linear 3-d",
        lambda *x: F.linear(*x),
        lambda x, w: x @ w.T,
        lambda a, b, c: [(2, a, b), (c, b)],
    ),
    OpCase(
        "linear 1-d",
        lambda *x: F.linear(*x),
        lambda x, w, b: w @ x + b,
        lambda a, b, c: [(c,), (a * b, c), (a * b,)],
    ),
    *(
        OpCase(
            f"softmax dim={d}",
            lambda x, d=d: F.softmax(x, d),
            lambda x, d=d: np.exp(log_softmax(x, d)),
            roundings=2,
        )
        for d in (0, 1, -1)
    ),
    *(
        OpCase(
            f"log_softmax dim={d}",
            lambda x, d=d: F.log_softmax(x, d),
            lambda x, d=d: log_softmax(x, d),
            roundings=3,
        )
        for d in (0, -1)
    ),
    *(
        OpCase(
            f"embedding sparse={sparse}",
            lambda w, sparse=sparse: F.embedding(
                T.tensor(ids(len(w), len(w), 2)), w, sparse=sparse
            ),
            lambda w: w[ids(len(w), len(w), 2)],
            rows,
        )
        for sparse in (False, True)
    ),
]
