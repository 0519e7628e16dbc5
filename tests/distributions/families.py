"""One example of each distribution, for either library, with SciPy's where that has one."""

from dataclasses import dataclass

import numpy as np
from records.case import Library, T
from scipy import stats

D = Library("distributions.")
COVARIANCE = np.array([[2.0, 0.6, -0.3], [0.6, 1.0, 0.2], [-0.3, 0.2, 0.5]])
LOC, WEIGHTS = [0.5, -1.0, 2.0], [0.2, 0.5, 0.3]


def tensor(value, grad=False):
    return T.tensor(np.array(value, float), requires_grad=grad)


@dataclass
class Family:
    make: object  # a function of the parameters, or the name of a class
    parameters: tuple
    scipy: object = None

    def leaves(self, batch=False):
        """With `batch`, the first parameter gains a dim of 2, against which the rest broadcast."""
        first, *rest = map(np.array, self.parameters)
        return [
            tensor(x, True) for x in (np.stack([first, first * 0.9]) if batch else first, *rest)
        ]

    def __call__(self, *leaves):
        make = getattr(D, self.make) if isinstance(self.make, str) else self.make
        return make(*(leaves or self.leaves()))


def mixture(loc, weights):
    return D.MixtureSameFamily(D.Categorical(weights), D.Normal(loc, 0.7))


def mixture_of_vectors(loc, weights):
    parts = D.Independent(D.Normal(loc, 0.7), 1)
    return D.MixtureSameFamily(D.Categorical(weights.expand(*loc.shape[:-2], 3)), parts)


def falling(rate, loc):
    return D.TransformedDistribution(D.Exponential(rate), [D.AffineTransform(loc, -2.0)])


def on_the_simplex(loc, scale):
    return D.TransformedDistribution(D.Normal(loc, scale), D.StickBreakingTransform())


NORMALS = stats.multivariate_normal(LOC, COVARIANCE)
SCALARS = {
    "Normal": Family("Normal", (0.5, 2), stats.norm(0.5, 2)),
    "Laplace": Family("Laplace", (0.5, 2), stats.laplace(0.5, 2)),
    "Cauchy": Family("Cauchy", (0.5, 2), stats.cauchy(0.5, 2)),
    "Gumbel": Family("Gumbel", (0.5, 2), stats.gumbel_r(0.5, 2)),
    "StudentT": Family("StudentT", (7, 0.5, 2), stats.t(7, 0.5, 2)),
    "Uniform": Family("Uniform", (-1, 3), stats.uniform(-1, 4)),
    "Exponential": Family("Exponential", (4,), stats.expon(0, 0.25)),
    "Gamma": Family("Gamma", (2.5, 4), stats.gamma(2.5, 0, 0.25)),
    "Gamma below 1": Family("Gamma", (0.4, 4), stats.gamma(0.4, 0, 0.25)),
    "Chi2": Family("Chi2", (3,), stats.chi2(3)),
    "Beta": Family("Beta", (0.7, 2.5), stats.beta(0.7, 2.5)),
    "LogNormal": Family("LogNormal", (0.5, 0.4), stats.lognorm(0.4, 0, np.exp(0.5))),
    "HalfNormal": Family("HalfNormal", (2,), stats.halfnorm(0, 2)),
    "falling": Family(falling, (4, 1), stats.weibull_max(1, 1, 0.5)),
}
COUNTS = {
    "Bernoulli": Family("Bernoulli", (0.3,), stats.bernoulli(0.3)),
    "Bernoulli logits": Family(
        lambda x: D.Bernoulli(logits=x), (np.log(3),), stats.bernoulli(0.75)
    ),
    "Binomial": Family(lambda p: D.Binomial(12, p), (0.3,), stats.binom(12, 0.3)),
    "Binomial logits": Family(
        lambda x: D.Binomial(9, logits=x), (np.log(3),), stats.binom(9, 0.75)
    ),
    "Poisson": Family("Poisson", (3.5,), stats.poisson(3.5)),
}
VECTORS = {
    "Dirichlet": Family("Dirichlet", ([0.6, 2, 3],), stats.dirichlet([0.6, 2, 3])),
    "Multinomial": Family(lambda p: D.Multinomial(6, p), (WEIGHTS,), stats.multinomial(6, WEIGHTS)),
    "OneHot": Family("OneHotCategorical", (WEIGHTS,), stats.multinomial(1, WEIGHTS)),
    "covariance": Family(
        lambda x, m: D.MultivariateNormal(x, (m + m.mT) / 2), (LOC, COVARIANCE), NORMALS
    ),
    "precision": Family(
        lambda m, x: D.MultivariateNormal(x, None, (m + m.mT) / 2),
        (np.linalg.inv(COVARIANCE), LOC),
        NORMALS,
    ),
    "scale_tril": Family(
        lambda m, x: D.MultivariateNormal(x, scale_tril=m.tril()),
        (np.linalg.cholesky(COVARIANCE), LOC),
        NORMALS,
    ),
    "Independent": Family(
        lambda x, s: D.Independent(D.Normal(x, s), 1), (LOC, 2), stats.multivariate_normal(LOC, 4)
    ),
}
FAMILIES = {
    **SCALARS,
    **COUNTS,
    **VECTORS,
    "Categorical": Family("Categorical", (WEIGHTS,)),
    "Categorical logits": Family(lambda x: D.Categorical(logits=x), (LOC,)),
    "StraightThrough": Family("OneHotCategoricalStraightThrough", (WEIGHTS,)),
    "RelaxedBernoulli": Family(lambda p, t: D.RelaxedBernoulli(t, p), (0.3, 0.8)),
    "RelaxedOneHot": Family(lambda p, t: D.RelaxedOneHotCategorical(t, p), (WEIGHTS, 0.8)),
    "mixture": Family(mixture, (LOC, WEIGHTS)),
    "mixture of vectors": Family(mixture_of_vectors, (COVARIANCE[:, :2], WEIGHTS)),
    "on the simplex": Family(on_the_simplex, (LOC, 0.5)),
}


def close(ours, expected, rtol=1e-9, atol=1e-11):
    ours, expected = (x.detach().numpy() if hasattr(x, "detach") else x for x in (ours, expected))
    np.testing.assert_allclose(ours, expected, rtol=rtol, atol=atol)


def assert_mean(samples, expected):
    """Within 4.5 standard errors."""
    samples, expected = samples.detach(), expected.detach()
    error = samples.std(0) / len(samples) ** 0.5
    assert ((samples.mean(0) - expected).abs() <= 4.5 * error + 1e-12).all()
