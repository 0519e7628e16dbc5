"""Members are found through ``__getattr__`` and copied ``__dict__``s, as PyTorch's users expect."""

import copy

import pytest

import tinydnn as td
from tinydnn import nn


@pytest.fixture(params=["tinydnn", "torch"], ids=["tinydnn", "pytorch"])
def lib(request):
    """Each expectation is checked against PyTorch too."""
    return pytest.importorskip(request.param)


def scaling(lib, factor, kind=None):
    layer = (kind or lib.nn.Linear)(1, 1, bias=False)
    layer.load_state_dict({"weight": lib.full((1, 1), factor)})
    return layer


def factor_of(lib, layer):
    return layer(lib.ones(1, 1)).item()


def test_a_wrapper_passes_unknown_names_to_its_child(lib):
    class Wrapper(lib.nn.Module):
        def __init__(self, module):
            super().__init__()
            self.module = module

        def __getattr__(self, name):
            try:
                return super().__getattr__(name)
            except AttributeError:
                return getattr(self.module, name)

        def forward(self, x):
            return self.module(x)

    wrapper = copy.deepcopy(Wrapper(scaling(lib, 3.0)))
    assert (wrapper.in_features, factor_of(lib, wrapper)) == (1, 3)
    assert list(wrapper.state_dict()) == ["module.weight"]


def test_getattr_can_be_called_by_name(lib):
    model = lib.nn.Module()
    model.head = scaling(lib, 3.0)
    assert model.__getattr__("head") is model.head
    with pytest.raises(AttributeError, match="'tail'"):
        model.__getattr__("tail")


def test_each_way_to_write_getattr_sees_the_members(lib):
    class ThroughTheBase(lib.nn.Linear):
        def __getattr__(self, name):
            value = lib.nn.Module.__getattr__(self, name)
            return 2 * value if name == "weight" else value

    class FromTheRegistry(lib.nn.Linear):
        def __getattr__(self, name):
            if name not in (params := self.__dict__["_parameters"]):
                raise AttributeError(name)
            return 2 * params[name] if name == "weight" else params[name]

    for kind in (ThroughTheBase, FromTheRegistry):
        layer = scaling(lib, 3.0, kind)
        assert factor_of(lib, layer) == 6
        layer.__class__ = lib.nn.Linear
        assert factor_of(lib, layer) == 3
        layer.__class__ = kind
        assert factor_of(lib, layer) == 6


def test_a_property_reads_the_parameter_of_its_own_name(lib):
    class Doubled(lib.nn.Linear):
        @property
        def weight(self):
            return 2 * super().__getattr__("weight")

    assert factor_of(lib, scaling(lib, 3.0, Doubled)) == 6


def test_a_parameter_is_back_once_its_stand_in_is_deleted(lib):
    layer = scaling(lib, 3.0)
    vars(layer)["weight"] = lib.full((1, 1), 5.0)
    assert factor_of(lib, layer) == 5
    del vars(layer)["weight"]
    assert factor_of(lib, layer) == 3


def test_a_module_follows_the_registries_that_were_copied_into_it(lib):
    source, whole, private = (scaling(lib, factor) for factor in (3.0, 1.0, 1.0))
    vars(whole).update(vars(source))
    vars(private).update({key: value for key, value in vars(source).items() if key[0] == "_"})
    source.weight = lib.nn.Parameter(lib.full((1, 1), 5.0))
    assert (factor_of(lib, whole), factor_of(lib, private)) == (5, 5)


def test_a_copy_made_one_attribute_at_a_time_trains_its_own_parameters(lib):
    layer = lib.nn.Linear.__new__(lib.nn.Linear)
    for key, value in vars(scaling(lib, 3.0)).items():
        vars(layer)[key] = copy.deepcopy(value)
    optimizer = lib.optim.SGD(layer.parameters(), 1.0)
    layer(lib.ones(1, 1)).sum().backward()
    optimizer.step()
    assert factor_of(lib, layer) == 2


@pytest.mark.parametrize("wrap", [lambda module: module, td.compile], ids=["eager", "compiled"])
def test_a_failing_property_reports_its_own_error(wrap):
    class Model(nn.Module):
        @property
        def width(self):
            return self.misspelled

    with pytest.raises(AttributeError, match="'Model' object has no attribute 'misspelled'"):
        _ = wrap(Model()).width


def test_a_later_base_is_asked_for_other_names():
    class Defaults:
        def __getattr__(self, name):
            if name != "scale":
                raise AttributeError(name)
            return 7

    class Layer(nn.Linear, Defaults):
        pass

    assert scaling(td, 3.0, Layer).scale == 7
