"""Any program means the same in float64 loops, in float32 on oneDNN, replayed and compiled."""

import numpy as np
import pytest
from hypothesis import given, reject, settings
from machines import machine, thread_counts
from programs import Machine, large_shapes, programs, shapes
from twins import switched

import tinydnn as td
from tinydnn import _core

REFUSALS = ("modified by an inplace", "out of date")
FULLGRAPH = td.compile(fullgraph=True)
many = settings(max_examples=4 * settings.default.max_examples)


def waves(shape, dtype):
    """Weights for a result's elements, under which gradients are near 1 and training is tame."""
    count = shape.numel()
    return (td.arange(count) % 97).to(dtype).sin().view(shape) / count**0.5


def run(program, shape, dtype, training, wrap=None, autocast=False, on_ties=None):
    """What each of some steps returns, and then the gradients, weights and buffers."""
    machine, rng = Machine(program, dtype), np.random.default_rng(0)
    machine.on_ties = on_ties
    with td.no_grad():
        machine(td.zeros(shape, dtype=dtype))
    weights = [td.zeros(shape, dtype=dtype, requires_grad=True), *machine.weights.values()]
    optimizer = td.optim.SGD(weights, lr=0.01)

    def step(x):
        optimizer.zero_grad()
        with td.set_grad_enabled(training), td.autocast("cpu", enabled=autocast):
            results = machine(x + weights[0])
        loss = sum((y * waves(y.shape, dtype)).sum() for y in results)
        if loss.requires_grad:
            loss.backward()
            optimizer.step()
        return [y.detach() for y in results]

    step, found = wrap(step) if wrap else step, []
    for left in reversed(range(5)):
        with td.profiler.profile() as profile, switched(_core.set_impatient, True):
            found += step(td.tensor(rng.normal(size=shape).astype(np.float32), dtype=dtype))
        if left == 1:
            for weight in weights:  # packed and folded copies must follow
                weight.data.mul_(0.9)
    assert any(row.key == "replay" for row in profile.key_averages()) == bool(wrap)
    found += [w.grad for w in weights if w.grad is not None and not w.grad.is_sparse]
    found += [*weights, *machine.buffers.values()]
    return [each.detach().double().numpy() for each in found]


def eagerly(*arguments, **options):
    try:
        return run(*arguments, **options)
    except RuntimeError as error:
        if not any(text in str(error) for text in REFUSALS):
            raise
        reject()


def assert_close(found, expected, tolerance=2e-4):
    for number, (ours, theirs) in enumerate(zip(found, expected, strict=True)):
        limit = tolerance * max(np.abs(theirs).max(), 0.1)
        np.testing.assert_allclose(ours, theirs, 0, limit, err_msg=f"value {number}", strict=True)


def reject_ties(distances):
    """Rounding may put such an element on either side of a jump in the gradient."""
    if td.is_grad_enabled():
        with td.no_grad():
            distances = distances().abs()
        if ((distances > 0) & (distances < 2e-6)).any():
            reject()


def check_inference(program, shape):
    eager = eagerly(program, shape, td.float32, False)
    assert_close(eager, eagerly(program, shape, td.float64, False))
    assert_close(run(program, shape, td.float32, False, FULLGRAPH), eager)


def check_training(program, shape):
    exact = eagerly(program, shape, td.float64, True, on_ties=reject_ties)
    eager = eagerly(program, shape, td.float32, True)
    assert_close(eager, exact)
    for wrap in (FULLGRAPH, td.capture):
        assert_close(run(program, shape, td.float32, True, wrap), eager)
    with switched(_core.set_deferring, False):
        at_once = run(program, shape, td.float32, True)
    assert [each.tobytes() for each in at_once] == [each.tobytes() for each in eager]


def check_autocast(program, shape):
    """Compiling errs no more than eager execution does."""
    exact = eagerly(program, shape, td.float32, False)
    eager = eagerly(program, shape, td.float32, False, autocast=True)
    compiled = run(program, shape, td.float32, False, FULLGRAPH, autocast=True)
    rounding = max(np.abs(a - b).max() for a, b in zip(eager, exact, strict=True))
    for ours, wanted in zip(compiled, exact, strict=True):
        limit = 4 * rounding + 2**-7 * max(np.abs(wanted).max(), 0.1)
        np.testing.assert_allclose(ours, wanted, 0, limit)


checks = pytest.mark.parametrize("check", [check_inference, check_training, check_autocast])


@checks
@many
@given(programs, shapes)
def test_a_program_agrees(check, program, shape):
    check(program, shape)


@checks
@given(programs, large_shapes, thread_counts)
def test_a_large_program_agrees_on_many_threads(check, program, shape, count):
    with machine(count):
        check(program, shape)
