"""save takes modules and other objects, and load gives them back only with permission."""

import argparse
import dataclasses
import enum
import io
import json
import pickle
import re
from collections import deque, namedtuple
from pathlib import PurePosixPath

import numpy as np
import pytest
import safetensors.numpy

import tinydnn as td
from tinydnn import nn, optim, serialization
from tinydnn.serialization import safe_globals
from tinydnn.word2vec import KeyedVectors

Point = namedtuple("Point", "x y")


class Phase(enum.Enum):
    TRAIN = 1


@dataclasses.dataclass(slots=True)
class Settings:
    rate: float
    shape: td.Size
    dtype: td.dtype


class Marked(nn.Parameter):
    pass


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.head = nn.Embedding(5, 3), nn.Linear(3, 5)
        self.head.weight = self.table.weight
        self.register_buffer("first", self.table.weight.data[0], persistent=False)

    def forward(self, tokens):
        return self.head(self.table(tokens) + self.first)


def saved(value, **options):
    td.save(value, file := io.BytesIO(), **options)
    return file.getvalue()


def restored(value, weights_only=False):
    return td.load(io.BytesIO(saved(value)), weights_only=weights_only)


def header(data):
    return json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])


@pytest.mark.parametrize("weights_only", [False, True])
def test_a_module_keeps_its_tied_weights_and_goes_on_training_with_its_optimizer(weights_only):
    def step(model, optimizer):
        optimizer.zero_grad()
        model(td.arange(5)).square().sum().backward()
        optimizer.step()
        return model(td.arange(5)).tolist()

    model = Net()
    before = {"model": model, "optimizer": optim.Adam(model.parameters(), 0.1)}
    step(**before)
    with safe_globals([Net, nn.Embedding, nn.Linear, optim.Adam]):
        after = restored({**before, "weight": model.head.weight}, weights_only)
    assert after.pop("weight") is after["model"].head.weight is after["model"].table.weight
    assert step(**after) == step(**before)
    after["model"].head.bias = None
    assert list(after["model"].state_dict()) == ["table.weight", "head.weight"]


OBJECTS = [
    argparse.Namespace(rate=0.1, device=td.device("cpu"), ids=np.arange(2), best=np.float32(1)),
    Point(1, [td.ones(2)]),
    Settings(0.1, td.Size([2]), td.bfloat16),
    {Phase.TRAIN: deque([1], 3)},
    [PurePosixPath("a/b"), range(3), np.array([None, "a"]), nn.functional.relu],
]


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
@pytest.mark.parametrize("value", OBJECTS, ids=range(len(OBJECTS)))
def test_an_object_comes_back_only_with_permission(value, protocol):
    data = saved(value, pickle_protocol=protocol)
    assert repr(td.load(io.BytesIO(data), weights_only=False)) == repr(value)
    for options in ({}, {"weights_only": True}, {"pickle_module": pickle}):
        with pytest.raises(pickle.UnpicklingError, match=r"weights_only=False.*safe_globals"):
            td.load(io.BytesIO(data), **options)


def test_pytorchs_environment_variables_change_the_default_or_forbid_objects(monkeypatch):
    monkeypatch.setenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "1")
    assert restored(Point(1, 2), None) == (1, 2)
    with pytest.raises(pickle.UnpicklingError):
        restored(Point(1, 2), True)
    monkeypatch.setenv("TORCH_FORCE_WEIGHTS_ONLY_LOAD", "True")
    with pytest.raises(pickle.UnpicklingError):
        restored(Point(1, 2), False)


def test_safe_globals_allow_only_what_they_list_and_only_while_they_last():
    assert serialization.get_safe_globals() == []
    with safe_globals([argparse.Namespace, Point, Settings, Phase, deque]):
        assert repr(restored(OBJECTS[:4], True)) == repr(OBJECTS[:4])
        with pytest.raises(RuntimeError, match="PurePosixPath"):
            restored(OBJECTS, True)
    try:
        serialization.add_safe_globals([Point])
        with safe_globals([Point, Phase]):
            assert serialization.get_safe_globals() == [Point, Phase]
        assert serialization.get_safe_globals() == [Point]
    finally:
        serialization.clear_safe_globals()
    with pytest.raises(RuntimeError, match="Point"):
        restored(Point(1, 2), True)


def test_a_safe_global_may_stand_in_for_another_name():
    class Moved:
        pass

    with safe_globals([(Moved, "argparse.Namespace")]):
        found = restored(argparse.Namespace(a=1), True)
    assert (type(found), found.a) == (Moved, 1)
    for wrong in (Moved, ["argparse.Namespace"], [Moved()]):
        with pytest.raises(TypeError, match="safe_globals: expected"):
            serialization.add_safe_globals(wrong)


def test_bytes_and_other_plain_data_need_no_permission():
    value = [b"\0\xff", bytearray(2), frozenset([1]), 1j, np.array(["a", "bc"])]
    assert repr(restored(value, True)) == repr(value)


def test_a_sparse_tensor_needs_no_permission():
    table = nn.Embedding(3, 1, sparse=True)
    table(td.tensor([2, 2])).sum().backward()
    matrix = td.eye(2).to_sparse()
    first, second, gradient = restored([matrix, matrix, table.weight.grad], True)
    assert (first is second, first.is_coalesced(), gradient.is_sparse) == (True, True, True)
    assert first.to_dense().tolist() == [[1, 0], [0, 1]]
    assert gradient.to_dense().tolist() == [[0], [0], [2]]


@pytest.mark.parametrize("weights_only", [False, True])
def test_a_modules_tensors_keep_their_classes_and_attributes(weights_only):
    model = nn.ParameterDict({"b": Marked(td.ones(1)), "a": nn.Parameter(td.ones(1))})
    model["a"].no_decay, model["b"].itself = True, model["b"]
    with safe_globals([nn.ParameterDict, Marked]):
        found = restored(model, weights_only)
    assert (found["a"].no_decay, type(found["b"])) == (True, Marked)
    assert found["b"].itself is found["b"]


def test_only_a_file_with_objects_has_version_3_and_any_reader_finds_its_weights():
    model = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2))
    assert header(saved(model.state_dict()))["__metadata__"]["tinydnn.version"] == "2"
    data = saved(model)
    assert header(data)["__metadata__"]["tinydnn.version"] == "3"
    arrays = safetensors.numpy.load(data)
    assert arrays.keys() == {*model.state_dict(), "tinydnn.pickles"}
    assert arrays["0.weight"].tolist() == model[0].weight.tolist()


def test_our_classes_and_functions_are_named_by_their_public_paths():
    model = nn.TransformerEncoderLayer(2, 1, 2, activation="gelu")
    data = saved([model, optim.SGD(model.parameters()), td.Generator(), *OBJECTS[:3]])
    pickles = safetensors.numpy.load(data)["tinydnn.pickles"].tobytes()
    paths = set(re.findall(rb"tinydnn[\w.]*", pickles))
    assert paths == {b"tinydnn", b"tinydnn.nn", b"tinydnn.nn.functional", b"tinydnn.optim"}


def test_a_damaged_pickle_is_never_run():
    whole = saved(argparse.Namespace(a=td.ones(1)))
    for place in range(8 + int.from_bytes(whole[:8], "little"), len(whole)):
        data = bytearray(whole)
        data[place] ^= 1
        with pytest.raises(RuntimeError, match="checksum"):
            td.load(io.BytesIO(data), weights_only=False)


def test_what_cannot_be_pickled_is_named_with_its_place_and_leaves_the_old_file(tmp_path):
    td.save("old", path := tmp_path / "model.pt")
    model = nn.ReLU()
    model.register_forward_hook(lambda *_: None)
    with pytest.raises(TypeError, match=r"obj\['a'\]\[0\] is of type ReLU.*lambda.*state_dict"):
        td.save({"a": [model]}, path)
    assert (td.load(path), list(tmp_path.iterdir())) == ("old", [path])


def test_other_picklers_are_refused():
    with pytest.raises(ValueError, match="only be Python's pickle"):
        saved(1, pickle_module=json)
    with pytest.raises(ValueError, match="pickle_protocol must be from 2"):
        saved(1, pickle_protocol=0)


def test_word_vectors_are_never_saved_with_objects_that_their_load_would_refuse(tmp_path):
    vectors = KeyedVectors(1)
    vectors["a"] = np.ones(1)
    vectors.set_vecattr("a", "source", argparse.Namespace())
    with pytest.raises(TypeError, match="Namespace"):
        vectors.save(tmp_path / "vectors")


PEAK = """
import tinydnn as td

def peak():
    with open("/proc/self/status") as file:
        return int(file.read().partition("VmHWM:")[2].split()[0]) >> 10

td.save(td.nn.ReLU(), "file")
model = td.nn.ParameterList([td.ones(8 << 20)])
before = peak()
td.save(model, "file")
print(peak() - before)
twin = td.load("file", weights_only=False)
print(peak() - before - 32)
"""


def test_a_module_is_saved_and_loaded_in_little_memory(python):
    assert max(map(int, python(PEAK).split())) < 10
