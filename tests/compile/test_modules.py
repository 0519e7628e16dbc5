"""A compiled module is a handle on the original, and a step follows a module's registries."""

import copy
import inspect
import pickle

import pytest
from twins import batch, mlp, points, settle, sgd, training, twin, weights

import tinydnn as td
from tinydnn import nn


class Own(nn.Linear):
    def __init__(self):
        super().__init__(4, 3)
        self.log, self._step = [], 0

    @property
    def gain(self):
        return self._gain

    @gain.setter
    def gain(self, value):
        self._gain = value * 2

    def eval(self):
        self.log.append("eval")
        return super().eval()

    def state_dict(self, *args, **kwargs):
        state = super().state_dict(*args, **kwargs)
        state[kwargs.get("prefix", "") + "note"] = 1
        return state

    def _load_from_state_dict(self, state, prefix, *args):
        self.log.append(state.pop(prefix + "note"))
        super()._load_from_state_dict(state, prefix, *args)


def test_the_handle_calls_the_originals_methods_and_setters():
    model = Own()
    handle = td.compile(model)
    handle.gain, handle.extra = 3, nn.Parameter(td.ones(1))
    handle._step += 1
    assert (model.gain, model._step, len(list(model.parameters()))) == (6, 1, 3)
    del handle.extra
    assert handle.eval() is handle.train() is handle.double() is handle.requires_grad_() is handle
    assert list(handle.state_dict()) == ["weight", "bias", "note"]
    parent = nn.Sequential(handle)
    assert list(parent.state_dict()) == ["0.weight", "0.bias", "0.note"]
    parent.load_state_dict(parent.state_dict())
    assert model.log == ["eval", 1]
    assert vars(handle) is vars(model) and dir(handle) == dir(model) and str(handle) == str(model)
    assert list(inspect.signature(handle.forward).parameters) == ["input"]


def test_the_handle_of_a_container_is_a_container():
    a, b, c = nn.ReLU(), nn.Tanh(), nn.Sigmoid()
    model = nn.Sequential(a, a)
    handle = same = td.compile(model)
    handle[1] = b
    handle += [c]
    del handle[0]
    assert handle is same and list(model) == [b, c] == list(reversed(handle))[::-1]
    assert b in handle and a not in handle and len(handle + handle) == 4
    assert "key" in td.compile(nn.ModuleDict({"key": a}))


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda it: pickle.loads(pickle.dumps(it))])
def test_a_copy_of_the_handle_runs_its_own_module(duplicate):
    handle = td.compile(nn.Linear(1, 1, bias=False))
    other = duplicate(handle)
    other._parameters["weight"] = td.full((1, 1), 9.0)
    assert type(other) is type(handle) and other(td.ones(1)).item() == 9 != handle.weight.item()


@twin
def test_forward_can_be_wrapped_through_the_handle(compile):
    handle = compile(mlp().requires_grad_(False))
    inner = handle.forward
    yield from settle(inner, points)
    handle.forward = lambda x: inner(x) + 1
    yield from settle(handle, points)


@twin
def test_a_replay_follows_writes_to_the_registries(compile):
    model = mlp(nn.BatchNorm1d(6)).eval().requires_grad_(False)
    handle = compile(model)
    yield from settle(handle, points)
    for _ in range(6):
        handle[0]._parameters["weight"] = td.randn(6, 4)
        handle[1]._buffers["running_mean"] = td.randn(6)
        yield handle(*points())
    handle._modules["2"] = nn.ReLU()
    yield from settle(handle, points)
    del handle._modules["1"]
    yield from settle(handle, points)
    handle[0]._parameters = own = dict(handle[0]._parameters)
    yield from settle(handle, points)
    own["bias"] = td.randn(6)
    yield from settle(handle, points)


@twin
def test_a_replay_follows_a_plain_tensor_in_place_of_a_parameter(compile):
    layer = nn.GRU(4, 2).requires_grad_(False)
    del layer._parameters["weight_hh_l0"]
    handle = compile(layer)
    for _ in range(2):
        layer.weight_hh_l0 = td.randn(6, 2)
        yield from settle(handle, points)


@twin
def test_a_step_trains_through_fast_weights(compile):
    model = mlp()
    optimizer, layer = sgd(model), model[0]

    @compile
    def step(x, y):
        optimizer.zero_grad()
        slow = layer.weight
        (grad,) = td.autograd.grad(model(x).square().mean(), slow, create_graph=True)
        layer._parameters["weight"] = slow - grad
        nn.functional.cross_entropy(model(x), y).backward()
        layer._parameters["weight"] = slow
        optimizer.step()

    yield from settle(step)
    yield weights(model)


@twin
def test_a_replay_makes_the_steps_write_to_a_registry(compile):
    module = nn.Module()
    module.register_buffer("total", td.zeros(8, 4))

    @compile
    def step(x):
        module._buffers["total"] = module._buffers["total"] + x

    yield from settle(step, points, 10)
    yield module.total


@twin
def test_a_replay_follows_hooks_of_every_kind(compile):
    model = mlp()
    step = compile(training(model, sgd(model)))
    yield from settle(step, batch)
    for register in (
        lambda m: m.register_full_backward_hook(lambda m, grads, out: (grads[0] * 3,)),
        lambda m: m.register_full_backward_pre_hook(lambda m, out: (out[0].clamp(min=0),)),
        lambda m: m.register_forward_hook(lambda m, a, k, out: out * 2, with_kwargs=True),
    ):
        with register(model[1]):
            yield from settle(step, batch)
        yield from settle(step, batch)
        yield weights(model)


@twin
def test_a_replay_follows_an_override(compile):
    class Scaled(nn.Conv1d):
        scale = 2

        def _conv_forward(self, input, weight, bias):
            return super()._conv_forward(input, weight * self.scale, bias)

    handle = compile(Scaled(8, 2, 3).requires_grad_(False))
    yield from settle(handle, points)
    handle.scale = 3
    yield from settle(handle, points)


@twin
def test_a_step_may_use_a_handle_whose_members_come_through_getattr(compile):
    class Doubled(nn.Linear):
        def __getattr__(self, name):
            return super().__getattr__(name) * 2

    handle = compile(Doubled(4, 3).requires_grad_(False))
    handle.load_state_dict(nn.Linear(4, 3).state_dict())  # its own init wrote to the doubles
    step = compile(lambda x: handle.eval().forward(x) + handle.bias)
    for _ in range(2):
        yield from settle(step, points)
        handle._parameters["bias"] = td.randn(3)
        yield step(*points())


@twin
def test_a_replay_follows_a_layer_whose_class_is_swapped(compile):
    class Doubled(nn.Linear):
        def forward(self, x):
            return super().forward(x) * 2

    model = nn.Sequential(nn.Linear(4, 3)).requires_grad_(False)
    handle = compile(model)
    for kind in (nn.Linear, Doubled, nn.Linear):
        model[0].__class__ = kind
        yield from settle(handle, points)
