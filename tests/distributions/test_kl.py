"""Divergences, against sampling and against PyTorch."""

import itertools

import numpy as np
import pytest
from distributions.families import FAMILIES, D, assert_mean, close, tensor
from records.case import T, using
from scipy.special import polygamma

WITHOUT = ("StudentT", "Multinomial", "Relaxed", "mixture", "falling")
PAIRS = [
    *((name, name) for name in FAMILIES if not name.startswith(WITHOUT)),
    *(
        (name, "Normal")
        for name in ("Beta", "Exponential", "Gamma", "Gumbel", "Laplace", "Uniform")
    ),
    ("Normal", "Laplace"),
    ("Beta", "Uniform"),
    *((name, "Gumbel") for name in ("Exponential", "Gamma", "Normal", "Uniform")),
    ("Beta", "Gamma"),
    ("Bernoulli", "Poisson"),
    ("Gamma", "Exponential"),
    ("Exponential", "Chi2"),
    ("covariance", "precision"),
    ("Bernoulli", "Bernoulli logits"),
]


def pair(first, second):
    leaves = FAMILIES[first].leaves(batch=True), FAMILIES[second].leaves()
    moved = (x * 1.2 + 0.03 * x * x for x in leaves[1])
    return FAMILIES[first](*leaves[0]), FAMILIES[second](*moved), [*leaves[0], *leaves[1]]


@pytest.mark.parametrize(("first", "second"), [*PAIRS, ("Beta", "Exponential")])
def test_a_divergence_is_the_mean_log_ratio(first, second):
    p, q, _ = pair(first, second)
    x = p.sample((50_000,))
    assert D.kl_divergence(p, q).shape == (2,)
    assert_mean(p.log_prob(x) - q.log_prob(x), D.kl_divergence(p, q))


@pytest.mark.parametrize(("first", "second"), PAIRS)
def test_divergences_and_gradients_match_pytorch(first, second):
    def run():
        p, q, leaves = pair(first, second)
        result = D.kl_divergence(p, q)
        return result, *T.autograd.grad(result.sum(), leaves)

    with using(pytest.importorskip("torch")):
        expected = run()
    for ours, theirs in zip(run(), expected, strict=True):
        close(ours, theirs, rtol=1e-7)  # PyTorch's trigamma has no more digits


def test_a_beta_against_an_exponential_has_the_exact_gradient():
    """Its terms nearly cancel, which shows the error in PyTorch's trigamma."""
    p, q, (first, *_) = pair("Beta", "Exponential")
    a, b, rate = (x.detach().numpy() for x in (first, p.concentration0, q.rate))
    slope = (a - 1) * polygamma(1, a) - (a + b - 2) * polygamma(1, a + b) + rate * b / (a + b) ** 2
    close(T.autograd.grad(D.kl_divergence(p, q).sum(), first)[0], slope)


def test_a_divergence_is_infinite_only_where_q_rules_out_an_outcome_of_p():
    kl = D.kl_divergence
    close(kl(D.Uniform(tensor(0), 2), D.Uniform(tensor([0, 1]), 2)), [0, np.inf])
    close(kl(D.Bernoulli(tensor([0, 1, 0.5])), D.Bernoulli(tensor([0, 1, 1]))), [0, 0, np.inf])
    close(kl(D.Bernoulli(tensor(0.5)), D.Bernoulli(logits=tensor(800))), 400 - np.log(2))
    half = D.Categorical(tensor([1, 1]))
    close(kl(half, D.Categorical(tensor([1, 0]))), np.inf)
    close(
        kl(half, D.Categorical(logits=tensor([[0, -np.inf], [0, -800]]))), [np.inf, 400 - np.log(2)]
    )


def test_masked_classes_leave_the_gradient_finite():
    logits, mask = tensor([[0.3, 1, 2], [1, 0, 4]], True), tensor([0, 0, -np.inf])
    D.kl_divergence(*(D.Categorical(logits=row + mask) for row in logits)).backward()
    assert logits.grad[:, :2].abs().min() > 0 and not logits.grad[:, 2].any()


def test_the_nearest_registered_rule_is_used():
    class Mine(D.Normal):
        pass

    mine, plain = Mine(1, 1), D.Normal(0, 1)
    assert D.kl_divergence(mine, plain) == 0.5
    D.register_kl(Mine, D.Normal)(lambda p, q: tensor(7))
    assert (D.kl_divergence(mine, plain), D.kl_divergence(plain, mine)) == (7, 0.5)


def test_pairs_without_a_rule_raise():
    def through(transform):
        return D.TransformedDistribution(D.Normal(0, 1), transform)

    for p, q in [
        (D.Normal(0, 1), D.Cauchy(0, 1)),
        (through(D.AffineTransform(0, 1)), through(D.AffineTransform(0, 2))),
        (through(D.AbsTransform()), through(D.AbsTransform())),
    ]:
        with pytest.raises(NotImplementedError, match="register_kl"):
            D.kl_divergence(p, q)
    for p, q in [
        (D.Binomial(2, 0.5), D.Binomial(3, 0.5)),
        (D.Categorical(tensor([1])), D.Categorical(tensor([1, 1]))),
        (D.Dirichlet(tensor([1])), D.Dirichlet(tensor([1, 1]))),
    ]:
        with pytest.raises(ValueError, match="kl_divergence"):
            D.kl_divergence(p, q)


def test_divergences_between_different_supports_match_pytorch():
    def run():
        one = tensor(1)
        narrow = D.Uniform(tensor([0.1, -0.5, 0.2]), tensor([0.7, 0.5, 3]))
        bounded = D.Beta(2 * one, 3), D.Uniform(0 * one, 1)
        positive = D.Exponential(2 * one), D.Gamma(3 * one, 2)
        unbounded = D.Gumbel(one, 1), D.Laplace(one, 1), D.Normal(one, 1)
        pairs = [
            *itertools.product((narrow, *unbounded), (*bounded, *positive)),
            *itertools.product(positive, bounded),
            (D.Poisson(one), D.Bernoulli(one / 2)),
            (D.Poisson(one), D.Binomial(3, one / 2)),
        ]
        return [D.kl_divergence(p, q) for p, q in pairs]

    with using(pytest.importorskip("torch")):
        expected = run()
    for ours, theirs in zip(run(), expected, strict=True):
        assert ours.shape == theirs.shape
        close(ours, theirs)
