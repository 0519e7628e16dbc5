"""``_parameters``, ``_buffers`` and ``_modules`` are where a module's members live."""

import copy
import dataclasses
import gc
import pickle
import weakref
from collections import OrderedDict
from pathlib import Path

import pytest

import tinydnn as td
from tinydnn import nn


@pytest.fixture(params=["tinydnn", "torch"], ids=["tinydnn", "pytorch"])
def lib(request):
    """Each expectation is checked against PyTorch too."""
    return pytest.importorskip(request.param)


def scaling(lib, factor=1.0):
    layer = lib.nn.Linear(1, 1, bias=False)
    lib.nn.init.constant_(layer.weight, factor)
    return layer


WRITES = {
    "item": lambda layer, new: layer._parameters.__setitem__("weight", new),
    "update": lambda layer, new: layer._parameters.update(weight=new),
    "or": lambda layer, new: layer._parameters.__ior__({"weight": new}),
    "setdefault": lambda m, new: (
        m._parameters.pop("weight"),
        m._parameters.setdefault("weight", new),
    ),
    "new dict": lambda layer, new: setattr(
        layer, "_parameters", OrderedDict(weight=new, bias=None)
    ),
    "buffer": lambda m, new: (m._parameters.pop("weight"), m._buffers.update(weight=new)),
    "attribute": lambda m, new: (m._parameters.pop("weight"), setattr(m, "weight", new)),
    "vars": lambda layer, new: vars(layer).update(weight=new),
}


@pytest.mark.parametrize("write", WRITES)
def test_forward_uses_a_fast_weight_and_gradients_pass_through_it(lib, write):
    layer = scaling(lib, 2)
    slow = layer.weight
    WRITES[write](layer, slow * 3)
    output = layer(lib.ones(1))
    output.backward()
    assert (output.item(), slow.grad.item()) == (6, 3)


@pytest.mark.parametrize("registry", ["_parameters", "_buffers", "_modules"])
@pytest.mark.parametrize(
    "remove",
    [
        lambda d: d.pop("a"),
        lambda d: d.__delitem__("a"),
        lambda d: d.popitem(),
        lambda d: d.clear(),
    ],
)
def test_an_attribute_comes_and_goes_with_its_entry(lib, registry, remove):
    module, member = lib.nn.Module(), lib.nn.ReLU() if registry == "_modules" else lib.ones(1)
    getattr(module, registry)["a"] = member
    assert module.a is member and "a" in dir(module)
    remove(getattr(module, registry))
    assert not hasattr(module, "a")


def test_a_dict_that_is_assigned_stays_the_registry(lib):
    layer, own = scaling(lib), {"bias": None}
    before, layer._parameters = layer._parameters, own
    assert layer._parameters is own and not hasattr(layer, "weight")
    own["weight"] = lib.full((1, 1), 5.0)
    assert layer(lib.ones(1)).item() == copy.deepcopy(layer)(lib.ones(1)).item() == 5
    layer._parameters = before
    assert layer(lib.ones(1)).item() == 1


def test_an_entry_does_not_hide_a_method(lib):
    module = lib.nn.Module()
    module._modules["eval"] = child = lib.nn.ReLU()
    module.eval()
    assert not child.training


def test_copies_follow_their_own_registries(lib):
    layer, x = scaling(lib), lib.ones(1)
    shallow, deep, by_hand = copy.copy(layer), copy.deepcopy(layer), lib.nn.Linear(1, 1, False)
    pickled = pickle.loads(pickle.dumps(layer))
    vars(by_hand).update(vars(layer))
    for twin, value in ((by_hand, 2.0), (deep, 3.0), (pickled, 4.0)):
        twin._parameters["weight"] = lib.full((1, 1), value)
    layer.register_forward_hook(lambda module, args, output: -output)
    outputs = [each(x).item() for each in (layer, shallow, by_hand, deep, pickled)]
    assert outputs == [-2, -2, -2, 3, 4]


def test_a_replica_has_parameters_of_its_own(lib):
    layer = scaling(lib)
    replica = object.__new__(type(layer))
    replica.__dict__ = vars(layer).copy()
    replica._parameters = {}
    replica.weight, replica.bias = layer.weight * 2, None
    assert (layer(lib.ones(1)).item(), replica(lib.ones(1)).item()) == (1, 2)


def test_containers_and_layers_read_their_registries(lib):
    chain, new = lib.nn.Sequential(scaling(lib), scaling(lib)), scaling(lib, 7)
    chain._modules["1"] = new
    assert chain(lib.ones(1)).item() == 7 and chain[1] is getattr(chain, "1") is new
    norm = lib.nn.BatchNorm1d(1, eps=1.0).eval()
    norm._buffers["running_var"] = lib.full((1,), 3.0)
    assert norm(lib.ones(1, 1)).item() == 0.5
    for layer in (lib.nn.LSTM(2, 2, bidirectional=True), lib.nn.GRU(2, 2), lib.nn.RNNCell(2, 2)):
        for name, param in layer.named_parameters():
            layer._parameters[name] = param * 0
        assert not layer(lib.ones(4, 2))[0].any()


@pytest.mark.parametrize("write", ["registry", "attribute"])
def test_a_parameter_container_gives_its_fast_weights(lib, write):
    values = [lib.ones(1), lib.ones(1)]
    listed, named = (
        lib.nn.ParameterList(values),
        lib.nn.ParameterDict(zip("01", values, strict=True)),
    )
    for container in (listed, named):
        fast = container._parameters["0"] * 5
        if write == "registry":
            container._parameters["0"] = fast
        else:
            delattr(container, "0")
            setattr(container, "0", fast)
    assert [each.item() for each in (*listed, *named.values())] == [5, 1, 5, 1]
    assert listed[0].item() == named["0"].item() == 5


def test_flat_weights_that_forward_would_ignore_are_refused():
    layer = nn.GRU(1, 1)
    layer._flat_weights = [getattr(layer, name) for name in layer._flat_weights_names]
    with pytest.raises(RuntimeError, match="_parameters"):
        layer._flat_weights = [weight * 2 for weight in layer.all_weights[0]]


def test_a_subclass_is_asked_for_members_by_its_getattr(lib):
    class Doubled(lib.nn.Linear):
        def __getattr__(self, name):
            value = super().__getattr__(name)
            return value * 2 if name == "weight" else value

    layer = Doubled(1, 1, bias=False)
    layer._parameters["weight"] = lib.full((1, 1), 4.0)
    assert layer(lib.ones(1)).item() == copy.deepcopy(layer)(lib.ones(1)).item() == 8
    assert not hasattr(layer, "other")


def test_a_getattr_need_not_call_super_and_a_member_hides_a_class_default():
    @dataclasses.dataclass
    class Wrapper(nn.Module):  # which is not hashable
        inner: nn.Module = None

        def __init__(self, inner):
            super().__init__()
            self.inner = inner

        def __getattr__(self, name):
            return getattr(self.inner, name)

    wrapper = Wrapper(nn.Linear(2, 3))
    assert wrapper.out_features == 3 and len(list(wrapper.parameters())) == 2


def test_a_dropped_module_is_freed_without_the_collector():
    gc.disable()
    try:
        model = nn.Sequential(nn.Linear(1, 1))
        model.register_load_state_dict_pre_hook(lambda *args: None)
        model.load_state_dict(model.state_dict())
        weight = weakref.ref(model[0].weight)
        del model
        assert weight() is None
    finally:
        gc.enable()


def test_only_a_parameter_dict_sorts_a_plain_dict(lib):
    given = {key: lib.ones(1) for key in "bca"}
    assert list(lib.nn.ParameterDict(given).state_dict()) == ["a", "b", "c"]
    for kept in (OrderedDict(given), list(given.items())):
        table = lib.nn.ParameterDict(lib.nn.ParameterDict(kept))
        table.update({key: lib.ones(1) for key in "zay"})
        assert "".join(table) == "".join(name for name, _ in table.named_parameters()) == "bcayz"
    assert list(lib.nn.ModuleDict({key: lib.nn.ReLU() for key in "bca"})) == ["b", "c", "a"]


@pytest.fixture
def stored():
    """Objects that the first release pickled."""
    return pickle.loads((Path(__file__).parent.parent / "stored/modules-1.pickle").read_bytes())


def test_modules_of_an_earlier_release_work(stored):
    net, x = stored["net"], stored["x"]
    with td.no_grad():
        for model in (net, copy.deepcopy(net), stored["compiled"]):
            td.testing.assert_close(model(x)[0], stored["y"])
    assert list(net.state_dict()) == stored["keys"]
    assert net.load_state_dict(net.state_dict()) == stored["loaded"]
    net[0]._parameters["bias"] = bias = td.ones(2)
    assert net[0].bias is bias
    assert [(key, value.item()) for key, value in stored["table"].items()] == [
        ("b", -0.5),
        ("a", -2),
    ]
    stored["plateau"].step(2.0)
    assert stored["plateau"].get_last_lr() == [0.05]


def test_hooks_of_an_earlier_release_work(stored):
    module = stored["hooked"]  # its pre-hook replaces the argument with False
    module.register_forward_pre_hook(lambda module, args: 2, prepend=True)
    assert module(1) is False
    stored["handle"].remove()
    assert module(1) == 2


def test_an_optimizer_resumes_from_before_parameter_dicts_were_sorted(stored):
    def resumed(state):
        table = copy.deepcopy(nn.ParameterDict({"b": td.ones(1), "a": td.ones(1)}))
        optimizer = td.optim.SGD(table.parameters())
        optimizer.load_state_dict(state)
        momenta = {key: optimizer.state[table[key]]["momentum_buffer"].item() for key in table}
        assert momenta == {"b": 3, "a": 8}
        return optimizer.state_dict()

    with pytest.warns(UserWarning, match="before ParameterDict sorted"):
        state = resumed(stored["optimizer"])
    resumed(state)


class OwnState(nn.Linear):
    __slots__ = ("note",)


class OwnSetstate(nn.Identity):
    def __setstate__(self, state):
        vars(self).update(state)


def test_slots_and_a_setstate_that_does_not_call_super_survive_a_copy():
    layer = OwnState(1, 1)
    layer.note = 3
    assert copy.deepcopy(layer).note == 3
    old = {key: {} for key in ("_parameters", "_buffers", "_modules", "_forward_hooks")}
    module = object.__new__(OwnSetstate)
    module.__setstate__({**old, "_forward_pre_hooks": {}, "_transient": set(), "training": True})
    assert module(4) == 4 and module.state_dict() == {}
