"""Records of matrix products, softmax, embedding and losses."""

import numpy as np

from records.case import F, OpCase, T, ids, pair


def matmul(name, shapes):
    return OpCase(f"matmul {name}", lambda a, b: a @ b, np.matmul, shapes, integers=True)


def log_softmax(x, axis):
    shifted = x - x.max(axis, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


def classes(x, ignore):
    target = ids(x.shape[1], x.shape[0], *x.shape[2:])
    target.flat[1::3] = ignore
    return target


def class_weights(x):
    return 1 + np.arange(x.shape[1]) % 3 / 2


def cross_entropy(name, shapes, weighted=False, smoothing=0.0, reduction="mean"):
    def op(x):
        weight = T.tensor(class_weights(x), dtype=x.dtype) if weighted else None
        options = {"ignore_index": -1, "label_smoothing": smoothing, "reduction": reduction}
        return F.cross_entropy(x, T.tensor(classes(x, -1)), weight, **options)

    def reference(x):
        target, count = classes(x, -1), x.shape[1]
        weight = class_weights(x) if weighted else np.ones(count)
        wanted = (np.eye(count)[target] * (1 - smoothing) + smoothing / count) * weight
        losses = -(wanted * np.moveaxis(log_softmax(x, 1), 1, -1)).sum(-1) * (target >= 0)
        total = weight[target][target >= 0].sum()
        return {"none": losses, "sum": losses.sum(), "mean": losses.sum() / total}[reduction]

    return OpCase(f"cross_entropy {name}", op, reference, shapes)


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
    cross_entropy("plain", rows),
    cross_entropy("weighted, smoothed", rows, True, 0.2),
    cross_entropy("sum", rows, True, reduction="sum"),
    cross_entropy("none, 3-d", lambda a, b, c: [(a, b, c)], False, 0.1, "none"),
    OpCase(
        "cross_entropy probabilities",
        lambda x, p: F.cross_entropy(x, p, label_smoothing=0.5),
        lambda x, p: -((p / 2 + 0.5 / x.shape[1]) * log_softmax(x, 1)).sum(1).mean(),
        pair,
        domain=(0, 1),
        roundings=4,
    ),
    OpCase(
        "mse_loss", lambda *x: F.mse_loss(*x), lambda a, b: np.mean((a - b) ** 2), pair, roundings=2
    ),
]
