"""Running one script twice, eagerly and compiled, and comparing all that it yields."""

import contextlib
import functools
import inspect
import random

import numpy as np

import tinydnn
from tinydnn import _core, nn
from tinydnn.nn import functional as F

REPLAYED = object()  # yielded to say that the value yielded before it came from a fused program


def twin(script=None, *, wrappers=(tinydnn.compile,)):
    """Makes a test of a generator, whose first argument is `compile` or a stand-in for it."""
    if script is None:
        return functools.partial(twin, wrappers=wrappers)

    @functools.wraps(script)
    def test(**arguments):
        with switched(_core.set_deferring, False):
            eager, _ = _run(script, lambda function, **_: function, arguments)
        assert eager
        for wrapper in wrappers:
            with switched(_core.set_impatient, True):
                values, replayed = _run(script, wrapper, arguments)
            assert len(eager) == len(values)
            for number, (ours, theirs) in enumerate(zip(values, eager, strict=True)):
                _assert_close(ours, theirs, f"{wrapper.__name__}, value {number}")
            assert all(replayed), (wrapper.__name__, replayed)

    test.__signature__ = inspect.Signature(list(inspect.signature(script).parameters.values())[1:])
    return test


# For a script that keeps to the contract of `capture`, which then takes a turn as `compile`.
triplet = twin(wrappers=(tinydnn.compile, tinydnn.capture))


@contextlib.contextmanager
def switched(setter, value):
    before = setter(value)
    try:
        yield
    finally:
        setter(before)


def replays(call):
    """How many fused programs the call runs."""
    _core.set_profiling(True)
    try:
        call()
    finally:
        _core.set_profiling(False)
    return sum(event.name == "replay" for event in _core.take_events())


def _run(script, compile, arguments):
    for seed in (tinydnn.manual_seed, np.random.seed, random.seed):
        seed(0)
    values, replayed, last = [], [], False
    _core.set_profiling(True)
    try:
        for value in script(compile, **arguments):
            if value is REPLAYED:
                replayed.append(last)
            else:
                values.append(_copied(value))
                last = any(event.name == "replay" for event in _core.take_events())
    finally:
        _core.set_profiling(False)
        _core.take_events()
    return values, replayed


def _copied(value):
    if isinstance(value, tinydnn.Tensor):
        values = value.detach().to_dense().double().numpy().copy()
        return [value.dtype, value.requires_grad, values]
    if isinstance(value, dict):
        return [_copied(item) for item in value.items()]
    return (
        [type(value).__name__, *map(_copied, value)] if isinstance(value, (list, tuple)) else value
    )


def _assert_close(ours, theirs, what):
    assert type(ours) is type(theirs), what
    if isinstance(ours, list):
        for pair in zip(ours, theirs, strict=True):
            _assert_close(*pair, what)
    elif isinstance(ours, np.ndarray):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5, err_msg=what, strict=True)
    else:
        assert ours == theirs, what


def batch(size=8):
    return tinydnn.randn(size, 4), tinydnn.randint(0, 3, (size,))


def points():
    return (tinydnn.randn(8, 4),)


def settle(step, arguments=batch, calls=7):
    """Calls the step on new arguments, often enough that the last call must be a replay."""
    for _ in range(calls):
        yield step(*arguments())
    yield REPLAYED


def mlp(*middle):
    return nn.Sequential(nn.Linear(4, 6), *middle, nn.Tanh(), nn.Linear(6, 3))


def sgd(model, **options):
    return tinydnn.optim.SGD(model.parameters(), lr=0.1, **options)


def training(model, optimizer):
    def step(x, y):
        optimizer.zero_grad()
        loss = F.cross_entropy(model(x), y)
        loss.backward()
        optimizer.step()
        return loss

    return step


def weights(model):
    return [model.state_dict(), [param.grad for param in model.parameters()]]
