"""Saving and loading go through each module's own methods and hooks."""

import copy

import pytest

import tinydnn as td
from tinydnn import nn


@pytest.fixture(params=["tinydnn", "torch"], ids=["tinydnn", "pytorch"])
def lib(request):
    """Each expectation is checked against PyTorch too."""
    return pytest.importorskip(request.param)


def counter(lib, **notes):
    class Counter(lib.nn.Linear):
        def get_extra_state(self):
            return self.notes

        def set_extra_state(self, state):
            self.notes.clear()
            self.notes.update(state)

    module = Counter(1, 1)
    module.notes = notes
    return module


def test_extra_state_is_saved_loaded_and_required(lib):
    state = lib.nn.Sequential(counter(lib, seen=5)).state_dict()
    assert list(state) == ["0.weight", "0.bias", "0._extra_state"]
    model = lib.nn.Sequential(counter(lib))
    model.load_state_dict(state)
    assert model[0].notes == {"seen": 5}
    plain = lib.nn.Sequential(lib.nn.Linear(1, 1))
    assert plain.load_state_dict(state, strict=False) == ([], ["0._extra_state"])
    assert model.load_state_dict(plain.state_dict(), strict=False) == (["0._extra_state"], [])


def test_a_checkpoint_holds_extra_state(tmp_path):
    notes = {"words": ["a", "é"], "step": 3, "best": (0.5, None), "mean": td.ones(2)}
    td.save(nn.Sequential(counter(td, **notes)).state_dict(), tmp_path / "state")
    model = nn.Sequential(counter(td))
    model.load_state_dict(td.load(tmp_path / "state"))
    assert model[0].notes.pop("mean").tolist() == notes.pop("mean").tolist()
    assert model[0].notes == notes


def test_a_childs_own_methods_are_called(lib):
    class Child(lib.nn.Linear):
        _version = 3

        def state_dict(self, *args, destination=None, prefix="", **kwargs):
            state = super().state_dict(*args, destination=destination, prefix=prefix, **kwargs)
            state[prefix + "gain"] = state.pop(prefix + "weight")
            return state

        def _save_to_state_dict(self, destination, prefix, keep_vars):
            super()._save_to_state_dict(destination, prefix, keep_vars)
            destination[prefix + "note"] = "hello"

        def _load_from_state_dict(self, state, prefix, metadata, *args):
            note = state.pop(prefix + "note")
            state[prefix + "weight"] = state.pop(prefix + "gain")
            super()._load_from_state_dict(state, prefix, metadata, *args)
            self.seen = note, metadata["version"], self.weight.item()

    source, model = (lib.nn.ModuleDict({"a": Child(1, 1, bias=False)}) for _ in range(2))
    state = source.state_dict()
    model.load_state_dict(state)
    assert list(state) == ["a.note", "a.gain"]
    assert state._metadata == {"": {"version": 1}, "a": {"version": 3}}
    assert model.a.seen == ("hello", 3, source.a.weight.item())


@pytest.mark.filterwarnings("ignore:Positional args")
def test_state_dict_takes_a_destination_a_prefix_and_keep_vars(lib):
    model, destination = lib.nn.Sequential(lib.nn.BatchNorm1d(1)), {"old": 1}
    model[0]._non_persistent_buffers_set.update(("running_var", "num_batches_tracked"))
    assert model.state_dict(destination, "p.", True) is destination
    assert list(destination) == ["old", "p.0.weight", "p.0.bias", "p.0.running_mean"]
    assert destination["p.0.weight"] is model[0].weight


def test_assign_takes_the_tensors_themselves(lib):
    model = lib.nn.BatchNorm1d(2)
    model.bias.requires_grad_(False)
    state = lib.nn.BatchNorm1d(2).double().state_dict()
    model.load_state_dict(state, assign=True)
    assert model.running_mean is state["running_mean"]
    assert type(model.weight) is lib.nn.Parameter and model.weight.dtype is lib.float64
    assert model.weight.data_ptr() == state["weight"].data_ptr()
    assert (model.weight.requires_grad, model.bias.requires_grad) == (True, False)


def test_hooks_see_and_change_the_state(lib):
    model, log = lib.nn.Sequential(lib.nn.Linear(1, 1, bias=False)), []

    def saved(module, state, prefix, metadata):
        state[prefix + "w"] = state.pop(prefix + "weight") * 0 + 3

    def loading(module, state, prefix, metadata, strict, missing, unexpected, errors):
        log.append(module is model[0])
        state[prefix + "weight"] = state.pop(prefix + "w")

    model[0].register_state_dict_pre_hook(lambda module, *args: log.append(args))
    handle = model[0].register_state_dict_post_hook(saved)
    model._register_state_dict_hook(lambda module, state, *_: {**state, "stray": 0})
    model[0].register_load_state_dict_pre_hook(loading)
    model[0]._register_load_state_dict_pre_hook(lambda state, prefix, *_: log.append(prefix))
    model.register_load_state_dict_post_hook(lambda m, keys: keys.unexpected_keys.remove("stray"))
    model.load_state_dict(model.state_dict())
    assert (model[0].weight.item(), log) == (3, [("0.", False), True, "0."])
    handle.remove()
    assert list(model.state_dict()) == ["0.weight", "stray"]
    model.register_state_dict_post_hook(lambda *args: {})
    with pytest.raises(RuntimeError, match="must return None"):
        model.state_dict()


def test_batch_norm_needs_its_count_only_from_a_state_that_should_have_it(lib):
    norm = lib.nn.BatchNorm1d(1)
    state = norm.state_dict()
    del state["num_batches_tracked"]
    assert norm.load_state_dict(state, strict=False).missing_keys == ["num_batches_tracked"]
    assert norm.load_state_dict(dict(state)) == ([], [])


@pytest.mark.parametrize("assign", [False, True])
@pytest.mark.parametrize("fault", ["shape", "key", "hook"])
def test_a_load_that_fails_is_undone(assign, fault):
    model = nn.Sequential(counter(td, seen=1), nn.BatchNorm1d(1))
    state = nn.Sequential(counter(td, seen=2), nn.BatchNorm1d(1)).state_dict()
    if fault == "hook":
        state["0._extra_state"] = {"seen": 1}
        model[1].register_load_state_dict_pre_hook(lambda *args: args[-1].append("refused"))
    else:
        state["1.bias" if fault == "shape" else "1.other"] = td.ones(2)
    weight, before = model[0].weight, copy.deepcopy(model.state_dict())
    with pytest.raises(RuntimeError, match=r"refused|1\.bias|1\.other"):
        model.load_state_dict(state, assign=assign)
    assert model[0].weight is weight is next(model.parameters())
    assert (weight.item(), model[0].notes) == (before["0.weight"].item(), {"seen": 1})


def test_a_child_may_refer_to_its_parent():
    model = nn.Sequential(nn.Linear(1, 1, bias=False))
    model[0].parent = model
    assert (
        list(model.state_dict()) == [name for name, _ in model.named_parameters()] == ["0.weight"]
    )
    assert model.load_state_dict(model.state_dict()) == ([], [])
