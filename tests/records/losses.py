"""Records of the losses."""

import numpy as np

from records.case import F, OpCase, T, ids, pair
from records.layers import log_softmax, rows


def loss(name, reference, *, domain=(-4, 4), roundings=3, **settings):
    """`reference` gives the loss of each element."""
    return OpCase(
        f"{name} {settings}",
        lambda a, b: getattr(F, name)(a, b, reduction="none", **settings),
        reference,
        pair,
        domain=domain,
        roundings=roundings,
    )


def huber(error, delta):
    return np.where(abs(error) < delta, error**2 / 2, delta * (abs(error) - delta / 2))


def log_loss(p, target, positive=1):
    return -positive * target * np.log(p) - (1 - target) * np.log(1 - p)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def classes(x, ignore):
    target = ids(x.shape[1], x.shape[0], *x.shape[2:])
    target.flat[1::3] = ignore
    return target


def class_weights(x):
    return 1 + np.arange(x.shape[1]) % 3 / 2


def cross_entropy(name, shapes, weighted=False, smoothing=0.0, reduction="mean", of_logits=True):
    def op(x):
        weight = T.tensor(class_weights(x), dtype=x.dtype) if weighted else None
        options = {"ignore_index": -1, "label_smoothing": smoothing, "reduction": reduction}
        if not of_logits:
            del options["label_smoothing"]
            return F.nll_loss(x, T.tensor(classes(x, -1)), weight, **options)
        return F.cross_entropy(x, T.tensor(classes(x, -1)), weight, **options)

    def reference(x):
        target, count = classes(x, -1), x.shape[1]
        weight = class_weights(x) if weighted else np.ones(count)
        wanted = (np.eye(count)[target] * (1 - smoothing) + smoothing / count) * weight
        losses = -(wanted * np.moveaxis(log_softmax(x, 1) if of_logits else x, 1, -1)).sum(-1) * (
            target >= 0
        )
        total = weight[target][target >= 0].sum()
        return {"none": losses, "sum": losses.sum(), "mean": losses.sum() / total}[reduction]

    return OpCase(f"cross_entropy {name}", op, reference, shapes)


CASES = [
    loss("l1_loss", lambda a, b: abs(a - b)),
    loss("smooth_l1_loss", lambda a, b: huber(a - b, 2) / 2, beta=2),
    loss("huber_loss", lambda a, b: huber(a - b, 2), delta=2),
    loss("binary_cross_entropy", log_loss, domain=(0.1, 0.9)),
    loss("binary_cross_entropy_with_logits", lambda x, t: log_loss(sigmoid(x), t), domain=(0, 1)),
    OpCase(
        "binary_cross_entropy_with_logits weighted",
        lambda x, t: F.binary_cross_entropy_with_logits(
            x, t, T.tensor(2).to(x), pos_weight=T.tensor(3).to(x)
        ),
        lambda x, t: 2 * log_loss(sigmoid(x), t, 3).mean(),
        pair,
        domain=(0, 1),
        roundings=4,
    ),
    loss("kl_div", lambda x, t: t * (np.log(t) - x), domain=(0.1, 1)),
    loss("kl_div", lambda x, t: np.exp(t) * (t - x), domain=(-2, 0), log_target=True),
    OpCase(
        "kl_div batchmean",
        lambda x, t: F.kl_div(x, t, reduction="batchmean"),
        lambda x, t: (t * (np.log(t) - x)).sum() / len(x),
        pair,
        domain=(0.1, 1),
        roundings=3,
    ),
    cross_entropy("as nll_loss", rows, True, of_logits=False),
    cross_entropy(
        "as nll_loss, none, 3-d", lambda a, b, c: [(a, b, c)], reduction="none", of_logits=False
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
