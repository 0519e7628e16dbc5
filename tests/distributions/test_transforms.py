"""Transforms, their Jacobians, and the registries that pick one for a constraint."""

import numpy as np
import pytest
from distributions.families import D, close, tensor
from records.case import T, using

import tinydnn
from tinydnn.distributions import constraints

BIJECTIONS = {
    "exp": lambda: D.ExpTransform(),
    "sigmoid": lambda: D.SigmoidTransform(),
    "tanh": lambda: D.TanhTransform(),
    "softplus": lambda: D.SoftplusTransform(),
    "power": lambda: D.PowerTransform(tensor(-1.5)),
    "affine": lambda: D.AffineTransform(1, -2.0),
    "affine events": lambda: D.AffineTransform(tensor(1), tensor([2, -3, 4]), event_dim=1),
    "shared scale": lambda: D.AffineTransform(tensor(1), tensor([2, -3, 4]), event_dim=2),
    "inverse": lambda: D.ExpTransform().inv,
    "independent": lambda: D.IndependentTransform(D.TanhTransform(), 1),
    "reshape": lambda: D.ReshapeTransform((2, 3), (6,)),
    "stick": lambda: D.StickBreakingTransform(),
    "composed": lambda: D.ComposeTransform(
        [D.ExpTransform(), D.ReshapeTransform((3,), (3, 1)), D.AffineTransform(0, 3.0)]
    ),
}
TRANSFORMS = {
    **BIJECTIONS,
    "softmax": lambda: D.SoftmaxTransform(),
    "abs": lambda: D.AbsTransform(),
}
X = [[0.3, 1.2, 2.0], [0.8, 0.1, 1.5]]


@pytest.mark.parametrize("name", BIJECTIONS)
def test_a_bijection_has_its_inverse_and_its_jacobian(name):
    transform, x = BIJECTIONS[name](), tensor(X)
    y = transform(x)
    close(transform.inv(y), x)
    assert transform.bijective and transform.inv.inv == transform != D.AbsTransform()
    assert (transform.forward_shape(x.shape), transform.inverse_shape(y.shape)) == (
        y.shape,
        x.shape,
    )
    assert transform.codomain.check(y).all()
    slopes = tinydnn.autograd.functional.jacobian(transform, x)
    slopes = slopes[:, :3] if name == "stick" else slopes
    stretch = transform.log_abs_det_jacobian(x, y)
    assert stretch.ndim == 2 - transform.domain.event_dim
    close(stretch.sum(), np.linalg.slogdet(slopes.reshape(6, 6).numpy())[1])
    close(transform.inv.log_abs_det_jacobian(y, x), -stretch)


# PyTorch counts a scale once even where it broadcasts within an event.
@pytest.mark.parametrize("name", sorted({*TRANSFORMS} - {"shared scale"}))
def test_transformed_distributions_match_pytorch(name):
    def run():
        transform, rate = TRANSFORMS[name](), tensor(X, True)
        y, made = transform(tensor(X)), D.TransformedDistribution(D.Gamma(2, rate), transform)
        results = [y, transform.inv(y)]
        if transform.bijective:
            results += [made.log_prob(y), *T.autograd.grad(made.log_prob(y).sum(), rate)]
        return results, (made.batch_shape, made.event_shape, made.support.event_dim)

    with using(pytest.importorskip("torch")):
        expected, shapes = run()
    results, our_shapes = run()
    assert our_shapes == shapes
    for ours, theirs in zip(results, expected, strict=True):
        close(ours, theirs)


def test_a_transforms_parameters_broadcast_the_base():
    made = D.TransformedDistribution(D.Normal(0, 1), D.AffineTransform(tinydnn.zeros(4), 1))
    assert made.batch_shape == (4,) and len(made.sample().unique()) == 4


class Squash(D.Transform):
    domain, codomain, bijective = constraints.real, constraints.interval(-1, 1), True

    def _call(self, x):
        return x.tanh()

    def _inverse(self, y):
        return y.atanh()

    def log_abs_det_jacobian(self, x, y):
        return -2 * x.cosh().log()


@pytest.mark.parametrize(
    "transform",
    [
        Squash(cache_size=1),
        Squash().with_cache(),
        D.ComposeTransform([D.AffineTransform(0, 1), Squash()], cache_size=1),
        D.IndependentTransform(Squash(), 1, cache_size=1),
        Squash().inv.with_cache().inv,
    ],
)
def test_the_cache_inverts_a_result_that_has_saturated(transform):
    made = D.TransformedDistribution(D.Normal(tinydnn.full((2,), 20.0), 1), transform)
    for draw in (made.rsample, made.sample):
        y = draw()
        assert (y == 1).all() and made.log_prob(y).isfinite().all()
    assert not made.log_prob(y.clone()).isfinite().any()


@pytest.mark.parametrize("registry", [D.biject_to, D.transform_to])
@pytest.mark.parametrize(
    "constraint",
    [
        constraints.real_vector,
        constraints.positive,
        constraints.unit_interval,
        constraints.simplex,
        constraints.greater_than_eq(3),
        constraints.less_than(-3),
        constraints.half_open_interval(tensor([1, 2, 3]), 4),
        constraints.independent(constraints.interval(0.1, 0.2), 2),
    ],
    ids=repr,
)
def test_a_registry_maps_into_the_constraint(registry, constraint):
    transform, x = registry(constraint), 3 * tinydnn.randn(5, 3, dtype=tinydnn.float64)
    y = transform(x)
    assert constraint.check(y).all() and not constraint.check(y * np.nan).any()
    close(transform(transform.inv(y)), y)
    assert transform.bijective or registry is D.transform_to


def test_a_cholesky_factor_has_a_transform_but_no_bijection():
    transform, x = D.transform_to(constraints.lower_cholesky), tinydnn.randn(2, 3, 3).double()
    assert constraints.lower_cholesky.check(transform(x)).all()
    close(transform.inv(transform(x)), x.tril())
    with pytest.raises(NotImplementedError, match="LowerCholesky"):
        D.biject_to(constraints.lower_cholesky)
