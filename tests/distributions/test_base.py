"""Validation, subclasses, and what programs written for earlier releases count on."""

import math
import pickle

import pytest
from distributions.families import D, close, tensor

import tinydnn
from tinydnn.distributions import constraints
from tinydnn.distributions.utils import broadcast_all, lazy_property

EYE = tinydnn.eye(2)


@pytest.mark.parametrize("wrapper", [tinydnn.compile, tinydnn.capture, lambda step: step])
@pytest.mark.parametrize(
    ("use", "bad", "message"),
    [
        (lambda x: D.Normal(x, 1).sample(), math.nan, "Normal: loc must be a number, got nan"),
        (lambda x: D.LogNormal(0, x).sample(), 0, "LogNormal: scale must be positive, got 0"),
        (lambda x: D.Chi2(x).sample(), -3, "Chi2: df must be positive, got -3"),
        (lambda x: D.Bernoulli(x).sample(), 1.5, r"probs must be in \[0.0, 1.0\], got 1.5"),
        (lambda x: D.RelaxedBernoulli(1, x).sample(), 2, "probs must be in"),
        (lambda x: D.Uniform(x, 1).sample(), 1, r"low must be in \[-inf, high\), got 1"),
        (lambda x: D.Uniform(0, 1).log_prob(x), math.inf, "Uniform: the value must be in"),
        (lambda x: D.Bernoulli(0.5).log_prob(2 * x), 0.25, "an integer in .0, 1., got 0.5"),
        (lambda x: D.Poisson(1).log_prob(2 * x), 0.75, "got 1.5"),
        (lambda x: D.Categorical(EYE).log_prob(x.long()), 2, "in .0, 1., got 2"),
        (lambda x: D.OneHotCategorical(x).sample(), 0, "OneHotCategorical: got a probability"),
        (lambda x: D.OneHotCategorical(x).log_prob(EYE * 2 * x), 1, "one-hot"),
        (lambda x: D.Multinomial(2, x).log_prob(2 * x), 1, "at most total_count"),
        (lambda x: D.Dirichlet(x).log_prob(x), 0.4, "sum to 1"),
        (lambda x: D.MultivariateNormal(x, EYE * x).sample(), -1, "positive definite"),
        (lambda x: D.MultivariateNormal(x, scale_tril=EYE + x - 0.5).sample(), 1, "triangular"),
    ],
)
def test_bad_values_raise_on_any_call(use, bad, message, wrapper):
    step = wrapper(use)
    for _ in range(5):
        step(tinydnn.full((2,), 0.5))
    with pytest.raises(ValueError, match=message):
        step(tinydnn.full((2,), float(bad))).tolist()


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda: D.Normal(EYE, 1).log_prob(tinydnn.ones(3)), "broadcast with the batch shape"),
        (lambda: D.Dirichlet(EYE + 1).log_prob(tinydnn.ones(1)), "end in the event shape"),
        (lambda: D.Bernoulli(), "either probs or logits"),
        (lambda: D.Categorical(EYE, EYE), "either probs or logits"),
        (lambda: D.Independent(D.Normal(0, 1), 1), "from 0 to 0"),
        (lambda: D.MultivariateNormal(EYE), "exactly one"),
        (lambda: D.MultivariateNormal(tinydnn.ones(3), EYE), r"got \(3,\) and \(2, 2\)"),
        (lambda: D.MixtureSameFamily(D.Categorical(EYE), D.Normal(0, 1)), "number of weights"),
        (lambda: D.TransformedDistribution(D.Normal(0, 1), D.SoftmaxTransform()), "act on 1"),
        (lambda: D.ExpTransform(cache_size=2), "0 or 1"),
    ],
)
def test_bad_arguments_raise(use, message):
    with pytest.raises(ValueError, match=message):
        use()


def test_validation_can_be_turned_off(monkeypatch):
    assert D.Exponential(-1, validate_args=False).expand((2,)).log_prob(-EYE).isnan().all()
    monkeypatch.setattr(D.Distribution, "_validate_args", True)  # restores it afterwards
    D.Distribution.set_default_validate_args(False)
    assert D.Normal(0, -1).scale == -1
    with pytest.raises(ValueError, match="positive"):
        D.Normal(0, -1, validate_args=True)


class Even(constraints.Constraint):
    def check(self, value):
        return value % 2 == 0


class Point(D.Distribution):
    arg_constraints = {"at": Even(), "half": constraints.real}  # noqa: RUF012

    def __init__(self, at):
        (self.at,) = broadcast_all(at)
        super().__init__(self.at.shape)

    @lazy_property
    def half(self):
        return self.at / 2

    @constraints.dependent_property(is_discrete=True, event_dim=0)
    def support(self):
        return constraints.interval(self.at, self.at)

    def rsample(self, sample_shape=()):
        return self.at.expand(self._extended_shape(sample_shape))


def test_a_subclass_gets_validation_sampling_and_a_repr():
    point = Point(tensor([2, 4], True))
    assert repr(point) == "Point(at: tinydnn.Size([2]))" and constraints.is_dependent(Point.support)
    assert point.sample((3,)).shape == (3, 2) and not point.sample().requires_grad
    with tinydnn.no_grad():
        assert point.half.requires_grad
    with pytest.raises(ValueError, match="Point: at must be in Even, got 3"):
        Point(3)
    with pytest.raises(ValueError, match="Point: the value"):
        point._validate_sample(tensor(2))
    with pytest.raises(NotImplementedError, match="Point does not define expand"):
        point.expand((3, 2))


def test_a_subclass_with_more_parameters_must_expand_them():
    class Shifted(D.Normal):
        def __init__(self, shift):
            self.shift = shift
            super().__init__(shift, 1)

    class Expanding(Shifted):
        def expand(self, batch_shape, _instance=None):
            new = self._get_checked_instance(Expanding, _instance)
            new.shift = self.shift.expand(batch_shape)
            return super().expand(batch_shape, new)

    with pytest.raises(NotImplementedError, match="must define expand"):
        Shifted(tensor(1)).expand((3,))
    large = Expanding(tensor(1)).expand((3,))
    assert large.shift.shape == large.sample().shape == (3,)


def test_normal_and_categorical_draw_as_they_were_released():
    x = tinydnn.linspace(-1, 2, 12).view(3, 4)
    for _ in range(5):  # until they are replayed
        state = tinydnn.get_rng_state()
        drawn = D.Normal(x, 0.3).sample((2,)), D.Categorical(logits=x).sample((5,))
        tinydnn.set_rng_state(state)
        assert drawn[0].equal(x + tinydnn.randn(2, 3, 4) * 0.3)
        assert drawn[1].equal(x.softmax(-1).multinomial(5, True).T)


@pytest.mark.parametrize("made", [D.Normal([0.0, 1.0], 2), D.Categorical(EYE + 1)])
def test_an_old_pickle_holds_only_the_parameters(made):
    old = object.__new__(type(made))
    vars(old).update({name: getattr(made, name) for name in made.arg_constraints})
    old = pickle.loads(pickle.dumps(old))
    assert old.sample((3,)).shape == (3, 2)
    close(old.log_prob(1), made.log_prob(tinydnn.ones(2)))


def test_a_number_is_not_rounded_to_an_integer_tensors_dtype():
    assert D.Normal(tinydnn.tensor([0]), 1.5).scale == 1.5


def test_a_number_given_as_a_value_keeps_its_digits():
    for made, value in [(D.LogNormal(tensor(0), 1), 0.1), (D.Binomial(90, tensor(0.3)), 31)]:
        close(made.log_prob(value), made.log_prob(tensor(value)))
    many = D.Categorical(logits=tinydnn.randn(1000).bfloat16())
    assert many.log_prob(777) == many.logits[777]


def test_a_repr_shows_parameters_that_the_base_distribution_holds():
    assert repr(D.LogNormal(0, 2)) == "LogNormal(loc: 0.0, scale: 2.0)"
