"""Densities, moments and shapes, against SciPy and PyTorch."""

import contextlib

import numpy as np
import pytest
from distributions.families import COUNTS, FAMILIES, SCALARS, VECTORS, D, close, tensor
from records.case import T, using
from scipy.special import polygamma

import tinydnn


@pytest.mark.parametrize("name", [*SCALARS, *COUNTS, *VECTORS])
def test_densities_and_entropies_match_scipy(name):
    ours, theirs = FAMILIES[name](), FAMILIES[name].scipy
    x = ours.sample((20,))
    density = theirs.logpmf if ours.support.is_discrete else theirs.logpdf
    close(ours.log_prob(x), [density(each) for each in x.numpy()])
    if name not in ("Poisson", "falling"):
        close(ours.entropy(), theirs.entropy())


@pytest.mark.parametrize("name", sorted({*SCALARS, *COUNTS} - {"Cauchy", "falling"}))
def test_moments_match_scipy(name):
    ours, theirs = FAMILIES[name](), FAMILIES[name].scipy
    close(tinydnn.stack([ours.mean, ours.variance, ours.stddev]), [*theirs.stats(), theirs.std()])


@pytest.mark.parametrize(
    "name", sorted({*SCALARS} - {"Beta", "Chi2", "Gamma", "Gamma below 1", "StudentT"})
)
def test_quantiles_and_their_slopes_match_scipy(name):
    ours, theirs, p = SCALARS[name](), SCALARS[name].scipy, [0.01, 0.3, 0.5, 0.9]
    x = tensor(theirs.ppf(p), True)
    close(ours.icdf(tensor(p)), x)
    close(ours.cdf(x), p)
    close(tinydnn.autograd.grad(ours.cdf(x).sum(), x)[0], theirs.pdf(theirs.ppf(p)))


def described(family, values):
    """All that a distribution defines, with gradients."""
    leaves = family.leaves(batch=True)
    made, found = family(*leaves), {}
    x = T.tensor(values)
    for name, compute in {
        "log_prob": lambda: made.log_prob(x),
        "cdf": lambda: made.cdf(x),
        "entropy": made.entropy,
        "enumerated": made.enumerate_support,
        "not expanded": lambda: made.enumerate_support(False),
        **{key: lambda key=key: getattr(made, key) for key in ("mean", "mode", "variance")},
        **{key: lambda key=key: getattr(made, key) for key in made.arg_constraints},
    }.items():
        with contextlib.suppress(NotImplementedError):
            found[name] = compute()
    for number, slope in enumerate(T.autograd.grad(found["log_prob"].sum(), leaves)):
        found[f"slope {number}"] = slope
    traits = made.batch_shape, made.event_shape, made.has_rsample, made.has_enumerate_support
    return found, (*traits, made.support.event_dim, made.support.is_discrete)


@pytest.mark.parametrize("name", FAMILIES)
def test_all_that_is_defined_matches_pytorch(name):
    family = FAMILIES[name]
    values = family(*family.leaves(batch=True)).sample((4,)).numpy()
    with using(pytest.importorskip("torch")):
        expected, traits = described(family, values)
    found, our_traits = described(family, values)
    assert our_traits == traits
    if name.startswith(("Gamma", "Chi2")):
        del expected["cdf"]
    if name == "Multinomial":  # PyTorch's is computed in float32, in part
        close(found["entropy"], expected.pop("entropy"), rtol=1e-6)
    for key, theirs in expected.items():
        assert found[key].shape == theirs.shape, key
        close(found[key], theirs)


@pytest.mark.parametrize("name", FAMILIES)
def test_expanding_repeats_the_batch(name):
    small = FAMILIES[name](*FAMILIES[name].leaves(batch=True))
    large = small.expand((5, 2))
    x = large.sample((4,))
    assert type(large) is type(small) and (small.batch_shape, large.batch_shape) == ((2,), (5, 2))
    assert x.shape == (4, 5, 2, *small.event_shape) and not x.requires_grad
    assert large.support.check(x).all() and not x[:, :1].expand_as(x).equal(x)
    assert large.log_prob(x[0, 0]).shape == (5, 2)
    close(large.log_prob(x), small.log_prob(x))
    assert repr(large).startswith(type(large).__name__)
    with pytest.raises(RuntimeError):
        small.expand((3,))


@pytest.mark.parametrize("dtype", [tinydnn.float32, tinydnn.bfloat16])
@pytest.mark.parametrize("name", sorted({*FAMILIES} - {"covariance", "precision", "scale_tril"}))
def test_results_keep_the_parameters_dtype(name, dtype, monkeypatch):
    monkeypatch.setattr(D.Distribution, "_validate_args", dtype is tinydnn.float32)
    made = FAMILIES[name](*(x.to(dtype) for x in FAMILIES[name].leaves()))
    x = made.sample((50,))
    assert x.dtype is (tinydnn.int64 if name.startswith("Categorical") else dtype)
    assert made.log_prob(x).dtype is dtype


def test_certain_outcomes_have_no_nan():
    coin = D.Bernoulli(logits=tensor([-np.inf, np.inf, -800]))
    close(coin.log_prob(tensor([0, 1, 0])), 0)
    close(coin.entropy(), 0)
    close(D.Multinomial(2, logits=tensor([0, -np.inf])).log_prob(tensor([2, 0])), 0)
    close(D.Poisson(tensor(0)).log_prob(tensor(0)), 0)


@pytest.mark.parametrize("n", range(5))
def test_polygamma_matches_scipy(n):
    x = np.array([*np.geomspace(1e-3, 1e5, 30), -0.3, -2.6, *[-2, 0] * (n % 2)])
    close(tensor(x).polygamma(n), polygamma(n, x), rtol=1e-12, atol=0)
    assert tinydnn.special.polygamma(n, tinydnn.tensor([2])).dtype is tinydnn.float32
    with pytest.raises(RuntimeError, match="must not be negative"):
        tinydnn.polygamma(-1 - n, tensor(x))


def test_an_outcome_that_an_infinite_logit_rules_out_has_no_chance():
    logits = tensor([np.inf, -np.inf], True)
    scores = D.Bernoulli(logits=logits).log_prob(tensor([0, 1]))
    close(scores, -np.inf)
    close(tinydnn.autograd.grad(scores.sum(), logits)[0], [-1, 1])
    close(D.Binomial(2, logits=logits).log_prob(tensor([[1, 1], [2, 0]])), [[-np.inf] * 2, [0] * 2])


def test_the_entropy_pulls_a_weight_of_zero_up_as_in_pytorch():
    def run():
        weights = tensor([0.5, 0, 0.5], True)
        return T.autograd.grad(D.Categorical(weights).entropy(), weights)[0]

    with using(pytest.importorskip("torch")):
        expected = run()
    close(run(), expected)


@pytest.mark.parametrize("mask", [-np.inf, np.finfo(float).min, -1e9, -900])
def test_a_masked_class_leaves_the_entropys_gradient_alone(mask):
    logits = tensor([0.3, 1, mask], True)
    masked, short = (
        tinydnn.autograd.grad(9 * D.Categorical(logits=x).entropy(), logits)[0]
        for x in (logits, logits[:2])
    )
    close(masked, short)


def test_assigning_to_a_categoricals_parameter_updates_the_other():
    by_logits, by_probs = D.Categorical(logits=tensor([0, 0])), D.Categorical(tensor([1, 1]))
    by_logits.logits = by_logits.logits + tensor([-np.inf, 0])
    by_probs.probs = tensor([0.2, 0.8])
    assert by_logits.sample((50,)).all()
    close(by_probs.log_prob(1), np.log(0.8))
    by_logits.probs = tensor([0.2, 0.8])
    close(by_logits.log_prob(1), np.log(0.5))


def test_writing_to_a_categoricals_parameter_updates_the_other():
    by_logits, by_probs = D.Categorical(logits=tensor([0, 0])), D.Categorical(tensor([1, 1]))
    by_logits.logits[0], by_probs.probs[:] = -np.inf, tensor([0.2, 0.8])
    assert by_logits.sample((50,)).all()
    close(by_probs.log_prob(1), np.log(0.8))


def test_a_multivariate_normal_scores_values_of_another_dtype():
    made = D.MultivariateNormal(tinydnn.zeros(2), tinydnn.eye(2))
    close(made.log_prob(tensor([1, 2])), made.log_prob(tinydnn.tensor([1.0, 2])))


def test_an_affine_transform_of_integers_keeps_its_scale():
    x = tinydnn.arange(3)
    close(D.AffineTransform(0, 0.5).log_abs_det_jacobian(x, x / 2), np.log(0.5), rtol=1e-6)
