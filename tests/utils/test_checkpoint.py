"""Running part of a model again in backward."""

import copy
import weakref

import pytest

import tinydnn as td
from tinydnn import nn
from tinydnn.autograd import grad, gradcheck, gradgradcheck
from tinydnn.testing import assert_close
from tinydnn.utils.checkpoint import checkpoint, checkpoint_sequential


def model():
    td.manual_seed(0)
    return nn.Sequential(*(x for _ in range(3) for x in (nn.Linear(4, 4), nn.Tanh(), nn.Dropout())))


@pytest.mark.parametrize("autocast", [False, True])
def test_gradients_and_later_random_numbers_are_those_without_it(autocast):
    found = []
    for run in (lambda layers, x: layers(x), lambda layers, x: checkpoint_sequential(layers, 3, x)):
        layers = model()
        layers[0].weight.register_hook(lambda grad: 2 * grad)
        with td.autocast("cpu", enabled=autocast):
            loss = run(layers, td.randn(8, 4)).sum()
        loss.backward()
        found.append([loss, td.rand(1), *(each.grad for each in layers.parameters())])
    assert_close(*found, rtol=0, atol=0)


@pytest.mark.parametrize("speed_up", [td.compile, td.capture])
def test_it_runs_in_a_compiled_step(speed_up):
    layers = model().eval()
    weight = layers[0].weight
    step = speed_up(lambda x: grad(checkpoint(layers, x).sum(), weight))
    for x in td.randn(5, 8, 4):
        assert_close(step(x.clone()), grad(layers(x).sum(), weight))


def test_the_tape_inside_is_freed():
    calls = []

    def function(x):
        hook = lambda grad: None  # noqa: E731
        (hidden := x.exp()).register_hook(hook)
        calls.append(weakref.ref(hook))
        return hidden.sin()

    y = checkpoint(function, td.ones(2, requires_grad=True), use_reentrant=False)
    assert calls[0]() is None
    y.sum().backward()
    assert len(calls) == 2


FORMS = {
    "closure": lambda x, w: checkpoint(lambda h: (h * w).sin(), x * w),
    "leaf twice": lambda x, w: checkpoint(lambda a, b: (a * w).sin() * b, x, w),
    "computed closure": lambda x, w: checkpoint(lambda a, h=(h := x * w): a.sin() * h, h),
    "keywords": lambda x, w: checkpoint(lambda n, *, h: (h * w) ** n, 3, h=x),
    "several results": lambda x, w: checkpoint(lambda a: (a.sin() * w, a.cos(), 1), x * w)[0],
    "nested": lambda x, w: checkpoint(lambda h: checkpoint(lambda a: a.sin() * w, h * w), x),
    "written": lambda x, w: checkpoint(lambda h: h.mul_(3).sin() * w, x * w),
    "identity": lambda x, w: checkpoint(lambda h: h, x * w),
    "written view": lambda x, w: (checkpoint(lambda a: a[:1], h := x * w).mul_(2), h)[1].sin(),
    "passed through": lambda x, w: td.mul(*checkpoint(lambda a: (a, a.sin() * w), x * w)),
}


@pytest.mark.parametrize("name", FORMS)
def test_first_and_second_derivatives_are_right(name):
    inputs = [td.tensor(x, dtype=td.float64, requires_grad=True) for x in ([1, 2], [0.5, -0.3])]
    assert gradcheck(FORMS[name], inputs)
    assert gradgradcheck(FORMS[name], inputs)


def test_a_function_that_has_changed_is_refused():
    layer = nn.Linear(2, 2)
    y = checkpoint(layer, td.ones(2))
    weight, layer.weight = layer.weight, copy.deepcopy(layer.weight)
    with pytest.raises(RuntimeError, match="used other tensors"):
        grad(y.sum(), weight)
