"""The tape's memory: how deep it may be, and what the garbage collector sees of it."""

import gc
import weakref

import pytest

import tinydnn as td


@pytest.mark.parametrize(
    "step", [lambda y: y * 1, lambda y: y.view(1), lambda y: td.cat([y]), td.relu], ids=range(4)
)
@pytest.mark.parametrize("backward", [True, False])
def test_a_deep_tape_runs_and_is_freed(step, backward):
    y = x = td.ones(1, requires_grad=True)
    for _ in range(50_000):
        y = step(y)
    if backward:
        y.backward()
        assert x.grad.item() == 1
    del y
    assert x.requires_grad


def test_half_a_million_ops_leave_the_collector_nothing_to_visit():
    y = x = td.ones(1, requires_grad=True)
    gc.collect()
    before = len(gc.get_objects())
    for _ in range(500_000):
        y = y * 1
    assert len(gc.get_objects()) < before + 1000
    y.backward()
    assert x.grad.item() == 1


def hooked(x, holder):
    y = x * 2
    y.register_hook(lambda grad: grad * len(holder))
    return y


def through_a_function(x, holder):
    class Keeps(td.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.holder = holder
            return x * 2

    return Keeps.apply(x)


@pytest.mark.parametrize("op", [hooked, through_a_function])
def test_a_cycle_through_a_users_object_is_collected(op):
    holder = []
    holder.append(op(td.ones(2, requires_grad=True), holder).exp().sum())
    loss = weakref.ref(holder[0])
    del holder
    gc.collect()
    assert loss() is None
