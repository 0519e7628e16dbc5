"""Ctrl-C at any moment leaves everything usable."""

import gc
import itertools
import sys

import pytest
from twins import batch, mlp, replays

import tinydnn as td
from tinydnn import nn, optim


def interrupted(function, moment):
    """Whether there was such a moment. Python looks for signals as calls begin and as C's end."""
    moments = itertools.count()

    def watch(frame, event, argument):
        # A generator that is being closed would report the interrupt, and swallow it.
        resumed = event == "call" and frame.f_code.co_flags & 0x20
        if event in ("call", "c_return") and not resumed and next(moments) == moment:
            raise KeyboardInterrupt

    try:
        sys.setprofile(watch)
        function()
    except KeyboardInterrupt:
        return True
    finally:
        sys.setprofile(None)
    return False


def training(kind, dtype, compile):
    td.manual_seed(0)
    model = mlp(nn.BatchNorm1d(6)).to(dtype)
    optimizer, (x, y) = kind(model.parameters(), lr=0.03), batch()

    def step(x, y):
        optimizer.zero_grad()
        with td.autocast("cpu", enabled=dtype is td.bfloat16):
            loss = nn.functional.cross_entropy(model(x), y)
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 10)
        optimizer.step()
        with td.no_grad():
            return loss * 1

    step, x = compile(step), x.to(dtype)
    return lambda: step(x, y)


def assert_usable(step, tracer):
    assert td.is_grad_enabled() and not td.is_autocast_enabled()
    assert gc.isenabled() and sys.gettrace() is tracer
    losses = [step().item() for _ in range(6)]
    assert losses[-1] < losses[0]


@pytest.mark.parametrize(
    ("kind", "dtype", "stride"),
    [(optim.Adam, td.float32, 1), (optim.SGD, td.bfloat16, 5), (optim.RMSprop, td.bfloat16, 23)],
)
def test_a_first_eager_step_may_stop_anywhere(kind, dtype, stride):
    tracer = sys.gettrace()
    for moment in itertools.count(0, stride):
        step = training(kind, dtype, lambda step: step)
        if not interrupted(step, moment):
            break
        assert_usable(step, tracer)
    assert moment > 100


@pytest.mark.parametrize(
    ("wrap", "calls", "stride"),
    [
        (td.compile, 0, 23),
        (td.compile, 3, 1201),
        (td.compile, 6, 3),
        (td.capture, 0, 499),
        (td.capture, 1, 1201),
        (td.capture, 6, 1),
        (lambda step: step, 2, 11),
    ],
)
def test_a_step_may_stop_while_it_records_compiles_or_replays(wrap, calls, stride):
    tracer = sys.gettrace()
    for moment in itertools.count(0, stride):
        step = training(optim.Adam, td.float32, wrap)
        for _ in range(calls):
            step()
        if not interrupted(step, moment):
            break
        assert_usable(step, tracer)
        assert replays(lambda step=step: [step() for _ in range(8)]) or wrap.__name__ == "<lambda>"
    assert moment > 3 * stride


@pytest.mark.parametrize("compile", ["", "@td.compile", "@td.capture"])
def test_the_signal_ends_a_training_loop_that_can_then_go_on(python, compile):
    code = f"""
import os, signal, threading, tinydnn as td
signal.signal(signal.SIGINT, signal.default_int_handler)
model, x, steps = td.nn.Linear(400, 400), td.randn(400, 400), []
optimizer = td.optim.SGD(model.parameters(), lr=0.1)
{compile}
def step():
    optimizer.zero_grad()
    loss = model(x).square().mean()
    loss.backward()
    optimizer.step()
    return loss
def interrupt():
    os.kill(os.getpid(), signal.SIGINT)
    steps.clear()
first = [step().item() for _ in range(5)][-1]
try:
    threading.Timer(0.05, interrupt).start()
    while True:
        steps.append(step())
except KeyboardInterrupt:
    print(len(steps) <= 1, step().item() < first)
"""
    assert python(code).split() == ["True", "True"]
