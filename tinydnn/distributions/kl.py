"""The divergence between two distributions."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from typing import Any, TypeVar

from tinydnn._autograd.replay import replayed
from tinydnn._ops.arguments import check_range
from tinydnn._ops.compare import where
from tinydnn._ops.creation import ones_like
from tinydnn._ops.special import xlogy
from tinydnn._ops.views import broadcast_shapes
from tinydnn._tensor import Tensor
from tinydnn._types import finfo
from tinydnn.distributions._families import Binary
from tinydnn.distributions.bernoulli import Bernoulli
from tinydnn.distributions.beta import Beta
from tinydnn.distributions.binomial import Binomial
from tinydnn.distributions.categorical import Categorical
from tinydnn.distributions.cauchy import Cauchy
from tinydnn.distributions.dirichlet import Dirichlet
from tinydnn.distributions.distribution import Distribution
from tinydnn.distributions.exponential import Exponential
from tinydnn.distributions.gamma import Gamma
from tinydnn.distributions.gumbel import Gumbel
from tinydnn.distributions.half_normal import HalfNormal
from tinydnn.distributions.independent import Independent
from tinydnn.distributions.laplace import Laplace
from tinydnn.distributions.multivariate_normal import MultivariateNormal, _solve
from tinydnn.distributions.normal import Normal
from tinydnn.distributions.one_hot_categorical import OneHotCategorical
from tinydnn.distributions.poisson import Poisson
from tinydnn.distributions.transformed_distribution import TransformedDistribution
from tinydnn.distributions.uniform import Uniform
from tinydnn.distributions.utils import _sum_rightmost
from tinydnn.linalg import solve_triangular

__all__ = ["kl_divergence", "register_kl"]

Rule = TypeVar("Rule", bound=Callable[[Any, Any], Tensor])
_RULES: dict[tuple[type, type], Callable[[Any, Any], Tensor]] = {}


def register_kl(type_p: type, type_q: type) -> Callable[[Rule], Rule]:
    """Decorates the function that computes KL(p || q) for two classes and their subclasses."""
    for kind in (type_p, type_q):
        if not (isinstance(kind, type) and issubclass(kind, Distribution)):
            raise TypeError(f"register_kl: expected a subclass of Distribution, got {kind!r}")

    def register(rule: Rule) -> Rule:
        _RULES[type_p, type_q] = rule
        return rule

    return register


def kl_divergence(p: Distribution, q: Distribution) -> Tensor:
    """The Kullback-Leibler divergence KL(p || q), for each member of the batch.

    The rule for the nearest base class of `p` is used, and among those the one nearest to `q`.
    """
    for first in type(p).__mro__:
        for second in type(q).__mro__:
            if rule := _RULES.get((first, second)):
                return rule(p, q)
    raise _lacking(p, q)


def _lacking(p: Distribution, q: Distribution, reason: str = "") -> NotImplementedError:
    return NotImplementedError(
        f"kl_divergence: tinydnn lacks it for {type(p).__name__} and {type(q).__name__}{reason}; "
        "add it with register_kl, or average p.log_prob(x) - q.log_prob(x) over samples of p"
    )


def _check_events(p: Distribution, q: Distribution) -> None:
    if p.event_shape != q.event_shape:
        raise ValueError(
            f"kl_divergence: the event shapes of {type(p).__name__} and {type(q).__name__} must be "
            f"equal, got {tuple(p.event_shape)} and {tuple(q.event_shape)}"
        )


@replayed
def _of_normals(p_loc: Tensor, p_scale: Tensor, q_loc: Tensor, q_scale: Tensor) -> Tensor:
    ratio, shift = p_scale / q_scale, (p_loc - q_loc) / q_scale
    return (ratio.square() + shift.square() - 1) / 2 - ratio.log()


@register_kl(Normal, Normal)
def _normal(p: Normal, q: Normal) -> Tensor:
    return _of_normals(p.loc, p.scale, q.loc, q.scale)


@register_kl(HalfNormal, HalfNormal)
def _half_normal(p: HalfNormal, q: HalfNormal) -> Tensor:
    return _normal(p.base_dist, q.base_dist)


@register_kl(Beta, Normal)
@register_kl(Exponential, Normal)
@register_kl(Gamma, Normal)
@register_kl(Gumbel, Normal)
@register_kl(Laplace, Normal)
@register_kl(Uniform, Normal)
def _to_normal(p: Distribution, q: Normal) -> Tensor:
    return p.variance / (2 * q.variance) - q.log_prob(p.mean) - p.entropy()


@register_kl(Laplace, Laplace)
def _laplace(p: Laplace, q: Laplace) -> Tensor:
    ratio, gap = p.scale / q.scale, (p.loc - q.loc).abs()
    return ratio * (-gap / p.scale).exp() + gap / q.scale - ratio.log() - 1


@register_kl(Normal, Laplace)
def _normal_laplace(p: Normal, q: Laplace) -> Tensor:
    z = (p.loc - q.loc) / (p.scale * math.sqrt(2))
    distance = p.scale * math.sqrt(2) * ((-z.square()).exp() / math.sqrt(math.pi) + z * z.erf())
    return distance / q.scale + (2 * q.scale).log() - p.entropy()


@register_kl(Cauchy, Cauchy)
def _cauchy(p: Cauchy, q: Cauchy) -> Tensor:
    return (
        ((p.scale - q.scale).square() + (p.loc - q.loc).square()) / (4 * p.scale * q.scale)
    ).log1p()


def _shape(p: Gamma | Exponential) -> Tensor:
    return p.concentration if isinstance(p, Gamma) else ones_like(p.rate)


@register_kl(Exponential, Gumbel)
@register_kl(Gamma, Gumbel)
@register_kl(Gumbel, Gumbel)
@register_kl(Normal, Gumbel)
@register_kl(Uniform, Gumbel)
def _to_gumbel(p: Exponential | Gamma | Gumbel | Normal | Uniform, q: Gumbel) -> Tensor:
    """`tail` is the mean of ``exp((q.loc - x) / q.scale)`` under p."""
    if isinstance(p, Gumbel):
        exponent = (q.loc - p.loc) / q.scale + (1 + p.scale / q.scale).lgamma()
    elif isinstance(p, Normal):
        exponent = (q.loc - p.loc) / q.scale + (p.scale / q.scale).square() / 2
    elif isinstance(p, Uniform):
        width = (p.high - p.low) / q.scale
        exponent = (q.loc - p.low) / q.scale + (-(-width).expm1() / width).log()
    else:
        exponent = q.loc / q.scale - _shape(p) * (p.rate * q.scale).reciprocal().log1p()
    tail = exponent.exp()
    return q.scale.log() + (p.mean - q.loc) / q.scale + tail - p.entropy()


@register_kl(Beta, Uniform)
@register_kl(Uniform, Uniform)
def _to_uniform(p: Beta | Uniform, q: Uniform) -> Tensor:
    low, high = (p.low, p.high) if isinstance(p, Uniform) else (0, 1)
    return where((q.low > low) | (q.high < high), math.inf, q.entropy() - p.entropy())


@register_kl(Exponential, Exponential)
@register_kl(Exponential, Gamma)
@register_kl(Gamma, Exponential)
@register_kl(Gamma, Gamma)
def _gamma(p: Gamma | Exponential, q: Gamma | Exponential) -> Tensor:
    a, b, ratio = _shape(p), _shape(q), q.rate / p.rate
    return (a - b) * a.digamma() + b.lgamma() - a.lgamma() - b * ratio.log() + a * (ratio - 1)


def _uniform_mean_log(low: Tensor, high: Tensor) -> Tensor:
    """The mean of log(x) from `low` to `high`, or of log|x| if that leaves the positive numbers."""
    top, bottom = (x * where(x == 0, 1, x).abs().log() for x in (high, low))
    return (top - bottom) / (high - low) - 1


@register_kl(Beta, Exponential)
@register_kl(Beta, Gamma)
@register_kl(Uniform, Exponential)
@register_kl(Uniform, Gamma)
def _bounded_to_gamma(p: Beta | Uniform, q: Gamma | Exponential) -> Tensor:
    a = _shape(q)
    rest = a.lgamma() - a * q.rate.log() + q.rate * p.mean - p.entropy()
    if isinstance(p, Beta):
        return rest - (a - 1) * p._dirichlet._mean_log()[..., 0]
    return where(p.low < 0, math.inf, rest - (a - 1) * _uniform_mean_log(p.low, p.high))


@register_kl(Uniform, Beta)
def _uniform_beta(p: Uniform, q: Beta) -> Tensor:
    near = (q.concentration1 - 1) * _uniform_mean_log(p.low, p.high)
    far = (q.concentration0 - 1) * _uniform_mean_log(1 - p.high, 1 - p.low)
    inside = q._dirichlet._log_normalizer() - near - far - p.entropy()
    return where((p.low < 0) | (p.high > 1), math.inf, inside)


def _infinite(p: Distribution, q: Distribution) -> Tensor:
    """The support of p reaches beyond that of q."""
    return p.mean.new_full(broadcast_shapes(p.batch_shape, q.batch_shape), math.inf)


for _pair in (
    *itertools.product((Gumbel, Laplace, Normal), (Beta, Exponential, Gamma, Uniform)),
    *itertools.product((Exponential, Gamma), (Beta, Uniform)),
):
    register_kl(*_pair)(_infinite)


@register_kl(Poisson, Bernoulli)
@register_kl(Poisson, Binomial)
def _poisson_to_bounded(p: Poisson, q: Bernoulli | Binomial) -> Tensor:
    return where(p.rate == 0, -q.log_prob(p.rate.new_zeros(())), math.inf)


@register_kl(Bernoulli, Poisson)
def _bernoulli_poisson(p: Bernoulli, q: Poisson) -> Tensor:
    return q.rate - xlogy(p.probs, q.rate) - p.entropy()


@register_kl(Dirichlet, Dirichlet)
def _dirichlet(p: Dirichlet, q: Dirichlet) -> Tensor:
    _check_events(p, q)
    gap = ((p.concentration - q.concentration) * p._mean_log()).sum(-1)
    return gap + q._log_normalizer() - p._log_normalizer()


@register_kl(Beta, Beta)
def _beta(p: Beta, q: Beta) -> Tensor:
    return _dirichlet(p._dirichlet, q._dirichlet)


@register_kl(Poisson, Poisson)
def _poisson(p: Poisson, q: Poisson) -> Tensor:
    return xlogy(p.rate, p.rate) - xlogy(p.rate, q.rate) + q.rate - p.rate


def _share(chance: Tensor, log_p: Tensor, log_q: Tensor, impossible: Tensor) -> Tensor:
    """One outcome's term. Infinities are kept out of the product, and so out of its gradient."""
    term = chance * where((chance == 0) | impossible, 0, log_p - log_q)
    return where(impossible & (chance > 0), math.inf, term)


@register_kl(Bernoulli, Bernoulli)
def _bernoulli(p: Binary, q: Binary) -> Tensor:
    (p_yes, p_no), (q_yes, q_no) = p._log_chances(), q._log_chances()
    # A finite logit leaves both outcomes possible, even if its sigmoid rounds to 0 or 1.
    never, always = (-math.inf, math.inf) if q._has_logits else (0, 1)
    yes = _share(p.probs, p_yes, q_yes, q._param == never)
    return yes + _share(1 - p.probs, p_no, q_no, q._param == always)


@register_kl(Binomial, Binomial)
def _binomial(p: Binomial, q: Binomial) -> Tensor:
    gap = p.total_count - q.total_count
    message = "kl_divergence: two Binomials must have the same total_count, but they differ by {}"
    check_range(gap, 0, 0, message, ValueError)
    return where(p.total_count == 0, 0, p.total_count * _bernoulli(p, q))


@register_kl(Categorical, Categorical)
def _categorical(p: Categorical, q: Categorical) -> Tensor:
    if p._num_events != q._num_events:
        raise ValueError(
            "kl_divergence: two Categoricals must have the same number of classes, got "
            f"{p._num_events} and {q._num_events}"
        )
    # Where a probability has merely underflowed, its logit is far below that of a clamped 0.
    underflowed = (q.logits < math.log(finfo(q.probs.dtype).eps) - 1) & (q.logits > -math.inf)
    return _share(p.probs, p.logits, q.logits, (q.probs == 0) & ~underflowed).sum(-1)


@register_kl(OneHotCategorical, OneHotCategorical)
def _one_hot(p: OneHotCategorical, q: OneHotCategorical) -> Tensor:
    return _categorical(p._categorical, q._categorical)


@register_kl(MultivariateNormal, MultivariateNormal)
def _multivariate_normal(p: MultivariateNormal, q: MultivariateNormal) -> Tensor:
    _check_events(p, q)
    ratio = solve_triangular(q._factor, p._factor.to(q._factor.dtype), upper=False)
    shift = _solve(q._factor, p.loc - q.loc).square().sum(-1)
    squares = ratio.square().sum((-2, -1)) + shift
    return (squares - p.event_shape[0]) / 2 + q._log_scale() - p._log_scale()


@register_kl(Independent, Independent)
def _independent(p: Independent, q: Independent) -> Tensor:
    if p.reinterpreted_batch_ndims != q.reinterpreted_batch_ndims:
        raise _lacking(p, q, " with different reinterpreted_batch_ndims")
    return _sum_rightmost(kl_divergence(p.base_dist, q.base_dist), p.reinterpreted_batch_ndims)


@register_kl(TransformedDistribution, TransformedDistribution)
def _transformed(p: TransformedDistribution, q: TransformedDistribution) -> Tensor:
    if p.transforms != q.transforms or p.event_shape != q.event_shape:
        raise _lacking(p, q, " with different transforms or event shapes")
    if not all(transform.bijective for transform in p.transforms):
        raise _lacking(p, q, " with a transform that does not set bijective = True")
    return kl_divergence(p.base_dist, q.base_dist)
