"""Probability distributions, their transforms and their divergences."""

from tinydnn.distributions.bernoulli import Bernoulli
from tinydnn.distributions.beta import Beta
from tinydnn.distributions.binomial import Binomial
from tinydnn.distributions.categorical import Categorical
from tinydnn.distributions.cauchy import Cauchy
from tinydnn.distributions.chi2 import Chi2
from tinydnn.distributions.constraint_registry import biject_to, transform_to
from tinydnn.distributions.dirichlet import Dirichlet
from tinydnn.distributions.distribution import Distribution
from tinydnn.distributions.exponential import Exponential
from tinydnn.distributions.gamma import Gamma
from tinydnn.distributions.gumbel import Gumbel
from tinydnn.distributions.half_normal import HalfNormal
from tinydnn.distributions.independent import Independent
from tinydnn.distributions.kl import kl_divergence, register_kl
from tinydnn.distributions.laplace import Laplace
from tinydnn.distributions.log_normal import LogNormal
from tinydnn.distributions.mixture_same_family import MixtureSameFamily
from tinydnn.distributions.multinomial import Multinomial
from tinydnn.distributions.multivariate_normal import MultivariateNormal
from tinydnn.distributions.normal import Normal
from tinydnn.distributions.one_hot_categorical import (
    OneHotCategorical,
    OneHotCategoricalStraightThrough,
)
from tinydnn.distributions.poisson import Poisson
from tinydnn.distributions.relaxed_bernoulli import RelaxedBernoulli
from tinydnn.distributions.relaxed_categorical import RelaxedOneHotCategorical
from tinydnn.distributions.studentT import StudentT
from tinydnn.distributions.transformed_distribution import TransformedDistribution
from tinydnn.distributions.transforms import (
    AbsTransform,
    AffineTransform,
    ComposeTransform,
    ExpTransform,
    IndependentTransform,
    LowerCholeskyTransform,
    PowerTransform,
    ReshapeTransform,
    SigmoidTransform,
    SoftmaxTransform,
    SoftplusTransform,
    StickBreakingTransform,
    TanhTransform,
    Transform,
    identity_transform,
)
from tinydnn.distributions.uniform import Uniform

__all__ = [
    "AbsTransform", "AffineTransform", "Bernoulli", "Beta", "Binomial", "Categorical", "Cauchy",
    "Chi2", "ComposeTransform", "Dirichlet", "Distribution", "ExpTransform", "Exponential", "Gamma",
    "Gumbel", "HalfNormal", "Independent", "IndependentTransform", "Laplace", "LogNormal",
    "LowerCholeskyTransform", "MixtureSameFamily", "Multinomial", "MultivariateNormal", "Normal",
    "OneHotCategorical", "OneHotCategoricalStraightThrough", "Poisson", "PowerTransform",
    "RelaxedBernoulli", "RelaxedOneHotCategorical", "ReshapeTransform", "SigmoidTransform",
    "SoftmaxTransform", "SoftplusTransform", "StickBreakingTransform", "StudentT", "TanhTransform",
    "Transform", "TransformedDistribution", "Uniform", "biject_to", "identity_transform",
    "kl_divergence", "register_kl", "transform_to",
]  # fmt: skip
