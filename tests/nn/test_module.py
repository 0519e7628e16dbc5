"""Modules and containers."""

import copy
import pickle
from collections import OrderedDict

import pytest

import tinydnn as td
from tinydnn import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(2, 3), nn.Softplus(beta=2))
        self.head = nn.Linear(3, 2, bias=False)
        self.again = self.head
        self.register_buffer("count", td.zeros((), dtype=td.int64))
        self.register_buffer("shift", td.ones(2), persistent=False)

    def forward(self, x):
        return self.head(self.body(x + self.shift))


def test_members_are_listed_once_and_saved_under_every_name():
    net = Net()
    trained = ["body.0.weight", "body.0.bias", "head.weight"]
    assert [name for name, _ in net.named_parameters()] == trained
    assert [name for name, _ in net.named_buffers()] == ["count", "shift"]
    assert [name for name, _ in net.named_modules()] == ["", "body", "body.0", "body.1", "head"]
    assert list(net.state_dict()) == ["count", *trained, "again.weight"]


@pytest.mark.parametrize(
    "duplicate", [copy.deepcopy, lambda net: pickle.loads(pickle.dumps(net)), None]
)
def test_a_copy_computes_the_same_from_its_own_memory(duplicate):
    net, x = Net(), td.randn(4, 2)
    twin = duplicate(net) if duplicate else Net()
    if not duplicate:
        twin.load_state_dict(net.state_dict())
    expected = net(x).tolist()
    nn.init.zeros_(net.head.weight)
    assert twin(x).tolist() == expected
    assert twin.again is twin.head


def test_a_state_dict_that_does_not_fit_changes_nothing():
    net, state = Net(), Net().state_dict()
    before = net.head.weight.tolist()
    state["extra"], state["body.0.bias"] = state.pop("count"), td.ones(5)
    with pytest.raises(RuntimeError, match=r"Missing.*'count'.*Unexpected.*'extra'.*bias.*\(5,\)"):
        net.load_state_dict(state)
    assert net.head.weight.tolist() == before
    del state["body.0.bias"]
    assert net.load_state_dict(state, strict=False) == (["count", "body.0.bias"], ["extra"])


def test_to_converts_floats_and_keeps_the_parameters():
    net = Net()
    weight = net.head.weight
    net(td.ones(2)).sum().backward()
    net.to(td.bfloat16)(td.ones(2).bfloat16()).sum().backward()
    assert net.head.weight is weight
    assert weight.dtype is weight.grad.dtype is net.shift.dtype is td.bfloat16
    assert net.count.dtype is td.int64


def test_modes_and_freezing_reach_every_module():
    net = Net().eval().requires_grad_(False)
    assert not any(module.training for module in net.modules())
    assert not net(td.ones(2)).requires_grad
    assert net.train().body[1].training


def test_assignments_are_checked():
    net = Net()
    with pytest.raises(TypeError, match="Tensor to 'weight'"):
        net.head.weight = td.ones(2, 3)
    with pytest.raises(AttributeError, match="super"):
        object.__new__(Net).layer = nn.ReLU()
    net.count = net.count + 1
    del net.body
    assert {name: value.numel() for name, value in net.state_dict().items()} == {
        "count": 1, "head.weight": 6, "again.weight": 6,
    }  # fmt: skip


def test_hooks_replace_inputs_and_outputs():
    relu = nn.ReLU()
    relu.register_forward_pre_hook(lambda module, args: -args[0])
    with relu.register_forward_hook(lambda module, args, output: output + 1):
        assert relu(td.tensor(-2.0)).item() == 3
    assert relu(td.tensor(-2.0)).item() == 2


def test_containers_act_as_lists():
    a, b, c = nn.ReLU(), nn.Tanh(), nn.Linear(1, 1)
    layers = nn.ModuleList([a]).append(b).insert(0, c)
    assert (list(layers), list(layers[1:]), layers[-1]) == ([c, a, b], [a, b], b)
    del layers[1]
    assert list(layers.state_dict()) == ["0.weight", "0.bias"]
    assert list(layers) == [c, b]
    assert nn.Sequential(OrderedDict(first=a, second=c))[1:].second is c
    with pytest.raises(TypeError, match="function"):
        nn.Sequential(td.tanh)


@pytest.mark.parametrize(
    ("module", "function", "settings"),
    [
        (nn.ELU, "elu", {"alpha": 2}), (nn.GELU, "gelu", {"approximate": "tanh"}),
        (nn.Hardsigmoid, "hardsigmoid", {}), (nn.Hardswish, "hardswish", {}),
        (nn.Hardtanh, "hardtanh", {"max_val": 2}), (nn.LogSigmoid, "logsigmoid", {}),
        (nn.LeakyReLU, "leaky_relu", {"negative_slope": 0.3}), (nn.Mish, "mish", {}),
        (nn.LogSoftmax, "log_softmax", {"dim": 0}), (nn.ReLU, "relu", {}), (nn.ReLU6, "relu6", {}),
        (nn.Sigmoid, "sigmoid", {}), (nn.SiLU, "silu", {}), (nn.Softmax, "softmax", {"dim": 0}),
        (nn.Softplus, "softplus", {"beta": 2, "threshold": 1}), (nn.Tanh, "tanh", {}),
    ],
)  # fmt: skip
def test_an_activation_module_passes_its_settings(module, function, settings):
    x = td.randn(5, 4) * 5
    expected = getattr(nn.functional, function)(x, **settings)
    assert module(**settings)(x).tolist() == expected.tolist()


def test_repr_shows_the_tree():
    assert repr(Net().body) == (
        "Sequential(\n  (0): Linear(in_features=2, out_features=3, bias=True)\n"
        "  (1): Softplus(beta=2, threshold=20.0)\n)"
    )
