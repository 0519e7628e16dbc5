"""Every distribution under vmap, against a loop."""

import pytest
from distributions.families import FAMILIES, D, close

import tinydnn
from tinydnn.func import grad, jacfwd, jacrev, vmap

METHODS = {
    "log_prob": lambda made, x: made.log_prob(x),
    "expand": lambda made, x: made.expand((len(x),)).log_prob(x),
    "cdf": lambda made, x: made.cdf(x),
    "icdf": lambda made, x: made.icdf(made.cdf(x)),
    "entropy": lambda made, x: made.entropy(),
    "mean": lambda made, x: made.mean,
    "mode": lambda made, x: made.mode,
    "variance": lambda made, x: made.variance,
    "enumerate_support": lambda made, x: made.enumerate_support(),
}
every_family = pytest.mark.parametrize("name", FAMILIES)


def batch_of(name):
    """A distribution by its first parameter, two values of that, and four samples for each."""
    first, *rest = (x.detach() for x in FAMILIES[name].leaves(batch=True))

    def make(parameter):
        return FAMILIES[name](parameter, *rest)

    return make, first, tinydnn.stack([make(each).sample((4,)) for each in first])


def loop(function, *batches):
    return tinydnn.stack([function(*each) for each in zip(*batches, strict=True)])


def assert_like_a_loop(function, *batches):
    """Where the distribution lacks the method, it must lack it under vmap too."""
    try:
        expected = loop(function, *batches)
    except NotImplementedError:
        with pytest.raises(NotImplementedError):
            vmap(function)(*batches)
    else:
        found = vmap(function)(*batches)
        assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
        close(found, expected)


@every_family
@pytest.mark.parametrize("method", METHODS)
def test_a_method_matches_a_loop(name, method):
    make, first, x = batch_of(name)
    assert_like_a_loop(lambda p, x: METHODS[method](make(p), x), first, x)


@every_family
def test_a_divergence_matches_a_loop(name):
    make, first, _ = batch_of(name)
    assert_like_a_loop(lambda p, q: D.kl_divergence(make(p), make(q)), first, first.flip(0))


@every_family
@pytest.mark.parametrize("derivative", [grad, jacfwd])
def test_nested_gradients_for_each_sample_match_a_loop(name, derivative):
    make, first, x = batch_of(name)

    def score(p, x):
        return make(p).log_prob(x)

    expected = loop(lambda p, xs: loop(lambda x: grad(score)(p, x), xs), first, x)
    close(vmap(vmap(derivative(score), (None, 0)))(first, x), expected)


@every_family
def test_samples_are_the_same_or_different_as_asked(name):
    make, first, _ = batch_of(name)
    copies = first[0].expand(2, *first.shape[1:])
    for draw in lambda p: make(p).sample((99,)), lambda _: make(first[0]).sample((99,)):
        same, different = (vmap(draw, randomness=each)(copies) for each in ("same", "different"))
        assert same.shape == different.shape == loop(draw, copies).shape
        assert same[0].equal(same[1]) and not different[0].equal(different[1])
        with pytest.raises(RuntimeError, match="randomness"):
            vmap(draw)(copies)


@pytest.mark.parametrize("name", [name for name in FAMILIES if FAMILIES[name]().has_rsample])
def test_samples_from_the_same_noise_and_their_gradients_match_a_loop(name):
    make, first, _ = batch_of(name)

    def draw(p):
        tinydnn.manual_seed(0)
        return make(p).rsample((3,))

    for function in draw, jacrev(draw):
        close(vmap(function, randomness="same")(first), loop(function, first))
