"""Samples follow their distributions, and so do their gradients."""

import numpy as np
import pytest
from distributions.families import (
    COVARIANCE,
    FAMILIES,
    SCALARS,
    VECTORS,
    D,
    assert_mean,
    close,
    tensor,
)
from scipy import special, stats

import tinydnn
from tinydnn import _core
from tinydnn._autograd.tape import wrap
from tinydnn.autograd import grad

N = 20_000
CONCENTRATIONS = [1e-3, 0.03, 0.5, 1, 2, 7.5, 19.9, 20, 300, 1e5]


def assert_fits(samples, cdf):
    assert stats.kstest(samples.numpy(), cdf).pvalue > 1e-3


@pytest.mark.parametrize("name", SCALARS)
def test_samples_fit_their_cdf(name):
    assert_fits(SCALARS[name]().sample((N,)), SCALARS[name].scipy.cdf)


@pytest.mark.parametrize("a", CONCENTRATIONS[1:])
def test_gamma_samples_fit_at_any_concentration(a):
    assert_fits(D.Gamma(tensor(a), 1).sample((5 * N,)), stats.gamma(a).cdf)


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        *(("Poisson", (rate,)) for rate in (0.1, 9.9, 10, 47.3, 1e4, 1e10)),
        *(("Binomial", each) for each in [(1, 0.3), (19, 0.5), (20, 0.5), (100, 0.85)]),
        *(("Binomial", each) for each in [(1e9, 3e-9), (1e9, 0.4)]),
    ],
)
def test_counts_fit_their_cdf(name, parameters):
    k = getattr(D, name)(*map(tensor, parameters)).sample((5 * N,)).numpy()
    theirs = (stats.poisson if name == "Poisson" else stats.binom)(*parameters)
    edges = np.unique(np.quantile(k, np.linspace(0.001, 0.999, 40), method="lower"))
    edges = edges[edges < k.max()]
    expected = np.diff([0, *theirs.cdf(edges), 1]) * len(k)
    assert stats.chisquare(np.bincount(np.searchsorted(edges, k)), expected).pvalue > 1e-3


def test_samplers_end_at_extreme_parameters():
    odd = tensor([np.nan, -1, np.inf, 0, 1e300])
    close(D.Poisson(odd, False).sample(), [np.nan, np.nan, np.inf, 0, 1e300])
    close(D.Gamma(odd, 1, False).sample(), [np.nan, np.nan, np.inf, np.nan, 1e300])
    close(D.Binomial(odd, 0.5, None, False).sample(), [np.nan, np.nan, np.nan, 0, 5e299])
    close(D.Binomial(7, tensor([0, 1])).sample(), [0, 7])


@pytest.mark.parametrize(
    "name", [*VECTORS, "Bernoulli", "Binomial logits", "mixture", "mixture of vectors"]
)
def test_samples_have_the_mean_and_the_variance(name):
    made = FAMILIES[name](*FAMILIES[name].leaves(batch=True))
    x = made.sample((N,))
    assert_mean(x, made.mean)
    assert_mean((x - made.mean).square(), made.variance)


@pytest.mark.parametrize("name", ["covariance", "precision", "scale_tril"])
def test_normal_vectors_have_their_covariance(name):
    made = VECTORS[name]()
    x = made.sample((N,)) - made.loc
    assert_mean(x[:, None] * x[:, :, None], tensor(COVARIANCE))


def test_relaxed_samples_round_to_the_discrete_ones():
    probs = tensor([0.2, 0.5, 0.3])
    assert_mean((D.RelaxedBernoulli(0.5, probs).sample((N,)) > 0.5).double(), probs)
    x = D.RelaxedOneHotCategorical(0.5, probs).sample((N,))
    assert_mean((x == x.amax(-1, keepdim=True)).double(), probs)


def test_members_of_a_batch_choose_their_components_independently():
    parts = D.Normal(tensor([[-9, 9], [-9, 9]]), 1)
    x = D.MixtureSameFamily(D.Categorical(tensor([1, 1])), parts).sample((N,))
    assert_mean(x.prod(-1), tensor(0))


@pytest.mark.parametrize(
    "name",
    [*sorted({*SCALARS} - {"Cauchy", "falling"}), "Dirichlet", "precision", "StraightThrough"],
)
def test_rsample_gives_the_gradients_of_the_moments(name):
    family = FAMILIES[name]
    leaves = family.leaves()
    copies = [x.detach().expand(N, *x.shape).clone().requires_grad_() for x in leaves]
    x, exact = family(*copies).rsample(), family(*leaves)
    square = 0 if name == "StraightThrough" else 0.3
    weights = tensor([1, -2, 4]) if exact.event_shape else 1
    moments = exact.mean + square * (exact.variance + exact.mean.square())
    estimates = grad(((x + square * x.square()) * weights).sum(), copies)
    for each, slope in zip(estimates, grad((moments * weights).sum(), leaves), strict=True):
        assert_mean(each, slope)


@pytest.mark.parametrize("a", CONCENTRATIONS)
def test_the_gamma_gradient_is_the_slope_of_scipys_quantile(a):
    tails = np.array([1e-12, 1e-6, 1e-3, 0.02, 0.1, 0.3, 0.45])
    for quantile in (special.gammaincinv, special.gammainccinv):
        p = tails[quantile(a * 0.9, tails) > 1e-290]
        logs = [np.log(quantile(a * (1 + step * 1e-3), p)) for step in range(-2, 3)]
        expected = np.dot([1, -8, 0, 8, -1], logs) / (12e-3 * a)
        slope = _core.log_gamma_draw_slope(tensor(a), tensor(logs[2]))
        close(wrap(slope), expected, rtol=1e-9, atol=0)


@pytest.mark.parametrize("dtype", [tinydnn.float32, tinydnn.float64])
@pytest.mark.parametrize("a", [1e-30, 1e-6, 1e-3])
def test_tiny_concentrations_give_finite_samples_densities_and_gradients(a, dtype):
    leaf = tinydnn.tensor([a, 3 * a], dtype=dtype, requires_grad=True)
    for made in (D.Gamma(leaf, 1), D.Beta(leaf[0], leaf[1]), D.Dirichlet(leaf)):
        x = made.rsample((N,))
        assert (
            made.log_prob(x).isfinite().all() and grad(x.square().sum(), leaf)[0].isfinite().all()
        )
        if not isinstance(made, D.Gamma):
            assert_mean(x, made.mean)


def test_uniform_samples_never_round_up_to_high():
    made = D.Uniform(1e6, 1e6 + 1)
    assert made.log_prob(made.sample((1000,))).isfinite().all()


def test_a_gamma_samples_second_derivative_raises():
    a, rate = tensor([0.5, 3], True), tensor(2, True)
    x = D.Gamma(a, rate).rsample()
    by_a, by_rate = grad(x.sum(), (a, rate), create_graph=True)
    close(grad(by_rate, rate, retain_graph=True)[0], x.sum() / 2)
    close(grad(by_a.sum(), rate, retain_graph=True)[0], -by_a.sum() / 2)
    with pytest.raises(NotImplementedError, match="second derivative"):
        grad(by_a.sum(), a)


def test_a_gamma_gradient_is_differentiable_by_the_incoming_gradient():
    a = tensor([0.5, 3, 40], True)
    for _ in range(5):  # until it is replayed
        x, incoming = D.Gamma(a, 2).rsample(), tensor([1, 1, 1], True)
        (slope,) = grad(x, a, incoming, create_graph=True)
        close(grad(slope.sum(), incoming)[0], slope)


def test_threads_do_not_change_the_bits(threads):
    a, results = tinydnn.logspace(-2, 3, 150_001, dtype=tinydnn.float64, requires_grad=True), []
    for count in (1, 3):
        threads(count)
        tinydnn.manual_seed(1)
        x = D.Gamma(a, 1).rsample()
        counts = D.Poisson(a).sample(), D.Binomial(a.ceil(), 0.3).sample()
        results.append(tinydnn.stack([x, *grad(x.sum(), a), *counts]))
    assert results[0].equal(results[1])


@pytest.mark.parametrize("wrapper", [tinydnn.compile, tinydnn.capture])
@pytest.mark.parametrize("name", FAMILIES)
def test_a_compiled_or_captured_step_draws_what_eager_does(name, wrapper):
    def run(wrapper):
        leaves = [x.detach().float().requires_grad_() for x in FAMILIES[name].leaves(batch=True)]

        @wrapper
        def step():
            made = FAMILIES[name](*leaves)
            x = made.rsample((3,)) if made.has_rsample else made.sample((3,))
            loss = made.log_prob(x).sum() + x.square().sum()
            return tinydnn.cat([each.flatten().float() for each in (x, loss, *grad(loss, leaves))])

        tinydnn.manual_seed(2)
        return tinydnn.stack([step() for _ in range(6)])

    close(run(wrapper), run(lambda step: step), rtol=1e-4, atol=1e-4)
