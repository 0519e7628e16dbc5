"""save and load."""

import io
import json
import os
import random
import re
from collections import Counter, OrderedDict, defaultdict

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st

import tinydnn as td
from tinydnn import nn, optim
from tinydnn.serialization import load, save
from tinydnn.utils.data import DataLoader, TensorDataset


def saved(value):
    file = io.BytesIO()
    save(value, file)
    return file.getvalue()


def restored(value):
    return load(io.BytesIO(saved(value)))


def metadata(data):
    return json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])["__metadata__"]


def saved_as_version_1(value):
    """With no checksum to catch damage first."""
    data = saved(value)
    notes = {"tinydnn.version": "1", "tinydnn": metadata(data)["tinydnn"]}
    end = 8 + int.from_bytes(data[:8], "little")
    header = json.dumps({**json.loads(data[8:end]), "__metadata__": notes}).encode()
    return len(header).to_bytes(8, "little") + header + data[end:]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


@pytest.mark.parametrize("dtype", td.dtype)
@pytest.mark.parametrize("shape", [(), (0, 3), (2, 1, 3)])
def test_a_tensor_keeps_its_bits(dtype, shape, path):
    before = (td.rand(shape) * 100).to(dtype)
    save(before, str(path))
    after = load(path)
    assert (type(after), after.dtype, after.shape) == (td.Tensor, dtype, shape)
    assert after.numpy().tobytes() == before.numpy().tobytes()
    after.zero_()


@pytest.mark.parametrize(
    "value",
    [
        None,
        {},
        [True, 1, 1.0, -0.0, 0.1 + 0.2, 2**100, "ü\n", ""],
        (float("inf"), -float("inf"), float("nan"), (), [()]),
        {1: "a", "1": "b", (2, None): {"tensor": "c"}},
        OrderedDict(b=Counter("aab"), a={3}),
        [td.Size([2, 3]), td.bfloat16, td.device("cpu")],
        [np.float64(0.1), np.float16(2), np.int8(-1), np.bool_(True)],
        [np.array(1.5), np.arange(6, dtype=np.uint32).reshape(2, 3).T[::-1]],
        {"a.b": td.ones(1), "a": {"b": td.zeros(1)}, "__metadata__": td.ones(2), "": td.ones(3)},
    ],
    ids=range(10),
)
def test_values_keep_their_types(value):
    assert repr(restored(value)) == repr(value)


def test_a_defaultdict_comes_back_as_a_dict():
    assert repr(restored(defaultdict(list, a=[1]))) == "{'a': [1]}"


def test_a_state_dict_keeps_each_modules_version(path):
    td.save(nn.Sequential(nn.BatchNorm1d(2)).state_dict(), path)
    assert td.load(path)._metadata == {"": {"version": 1}, "0": {"version": 2}}


def test_parameters_and_requires_grad_survive():
    weight = nn.Parameter(td.ones(2))
    after = restored([weight, nn.Parameter(td.ones(2), False), weight * 2, weight])
    assert [type(each) for each in after[:3]] == [nn.Parameter, nn.Parameter, td.Tensor]
    assert [each.requires_grad for each in after[:3]] == [True, False, True]
    assert after[2].is_leaf
    assert after[0] is after[3]


def test_tied_tensors_and_views_share_memory_again():
    base = td.arange(12.0).view(3, 4)
    before = [base[1], base[::2, ::3], base.T, base.detach(), base[0, :1].expand(2, 2), base + 0]
    after = restored(before)
    for each in (before, after):
        each[3].mul_(2)
    assert [each.tolist() for each in after] == [each.tolist() for each in before]
    assert [each.stride() for each in after] == [each.stride() for each in before]


def test_a_view_without_its_base_saves_only_its_own_elements():
    base = td.arange(10_000.0).view(100, 100)
    views = [base[:, 0], base[:, 1], base[5], base[6], base[5, 50:].expand(2, 50)]
    assert len(saved(views)) < 4000
    assert [each.tolist() for each in restored(views)] == [each.tolist() for each in views]


@pytest.mark.parametrize("dtype", [td.float32, td.bfloat16])
@pytest.mark.parametrize("kind", [optim.AdamW, optim.RMSprop, optim.SGD])
def test_training_resumes_bit_for_bit(kind, dtype, path):
    loader = DataLoader(TensorDataset(td.randn(20, 4, dtype=dtype)), 8, shuffle=True)

    def build():
        model = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 4)).to(dtype)
        model[2].weight = model[0].weight
        optimizer = kind(model.parameters())
        return model, optimizer, optim.lr_scheduler.OneCycleLR(optimizer, 0.1, 12)

    def train(model, optimizer, scheduler):
        for (x,) in [*loader, *loader]:
            optimizer.zero_grad()
            (model(x + td.randn_like(x)) - x).square().mean().backward()
            optimizer.step()
            scheduler.step()
        return [each.tolist() for each in model.parameters()]

    first = build()
    train(*first)
    save([[each.state_dict() for each in first], td.default_generator.get_state()], path)
    expected, second = train(*first), build()
    states, random_state = load(path)
    for each, state in zip(second, states, strict=True):
        each.load_state_dict(state)
    td.default_generator.set_state(random_state)
    assert train(*second) == expected


def test_pythons_and_numpys_random_states_survive():
    ours, old, new = random.Random(1), np.random.RandomState(1), np.random.default_rng(1)
    states = restored([ours.getstate(), old.get_state(), new.bit_generator.state])
    expected = ours.random(), old.rand(), new.random()
    ours.setstate(states[0])
    old.set_state(states[1])
    new.bit_generator.state = states[2]
    assert (ours.random(), old.rand(), new.random()) == expected


def test_a_flat_dict_is_a_plain_safetensors_file_both_ways(path):
    weight = td.arange(6.0).view(2, 3)
    save({"a.weight": weight, "b.weight": weight.T}, path)
    arrays = safetensors.numpy.load_file(path)
    expected = {"a.weight": weight.tolist(), "b.weight": weight.T.tolist()}
    assert {name: each.tolist() for name, each in arrays.items()} == expected
    safetensors.numpy.save_file(arrays, path)
    assert {name: each.tolist() for name, each in load(path).items()} == expected


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_weights_move_to_and_from_pytorch(dtype, path):
    torch = pytest.importorskip("torch")
    from safetensors.torch import load_file, save_file

    ours, theirs = (
        lib.nn.Sequential(lib.nn.Linear(3, 3), lib.nn.Linear(3, 3)).to(getattr(lib, dtype))
        for lib in (td, torch)
    )
    save_file(theirs.state_dict(), path)
    assert load(path)["0.bias"].dtype is getattr(td, dtype)
    ours.load_state_dict(load(path))
    assert ours[1].weight.tolist() == theirs[1].weight.tolist()
    ours[1].weight = ours[0].weight
    save(ours.state_dict(), path)
    theirs.load_state_dict(load_file(path))
    assert theirs[1].weight.tolist() == ours[0].weight.tolist()


def test_a_dtype_that_tinydnn_lacks_is_named():
    data = safetensors.numpy.save({"wide": np.ones(1, np.uint32)})
    with pytest.raises(TypeError, match=r"'wide'.*uint32.*Convert"):
        load(io.BytesIO(data))


def test_map_location_may_name_only_the_cpu(path):
    save(1, path)
    for place in ("cpu", td.device("cpu"), {"cuda:0": "cpu"}, lambda storage, _: storage):
        assert load(path, place, weights_only=False) == 1
    with pytest.raises(RuntimeError, match="CPU only"):
        load(path, map_location="cuda")


def test_an_interrupted_save_leaves_the_old_file_whole(path, monkeypatch):
    def interrupt(descriptor):
        raise KeyboardInterrupt

    save("old", path)
    monkeypatch.setattr(os, "fsync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        save("new", path)
    assert load(path) == "old"
    assert list(path.parent.iterdir()) == [path]


def test_saving_keeps_links_permissions_and_pipes(path):
    link, pipe = path.with_name("latest"), path.with_name("pipe")
    save(1, path)
    path.chmod(0o640)
    link.symlink_to(path)
    save(2, link)
    assert (link.is_symlink(), load(path), path.stat().st_mode & 0o777) == (True, 2, 0o640)
    os.mkfifo(pipe)
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        save(3, pipe)
        assert (load(reader), pipe.is_fifo()) == (3, True)


def test_a_file_cut_anywhere_is_called_truncated():
    data = saved({"weight": td.ones(3)})
    for length in range(len(data)):
        with pytest.raises(RuntimeError, match=f"truncated after {length} bytes"):
            load(io.BytesIO(data[:length]))


def test_other_files_are_refused():
    with pytest.raises(RuntimeError, match="not a safetensors file"):
        load(io.BytesIO(b"epoch,loss\n1,0.5\n"))
    with pytest.raises(RuntimeError, match="damaged"):
        load(io.BytesIO(saved(td.ones(1)) + b"more"))


def test_a_newer_version_is_refused():
    assert metadata(saved(1))["tinydnn.version"] == "2"
    data = safetensors.numpy.save({}, {"tinydnn.version": "4"})
    with pytest.raises(RuntimeError, match=r"version 4.*upgrade"):
        load(io.BytesIO(data))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"list"', '"eval"'),
        ('"tensor":"0"', '"tensor":"9"'),
        ('"offset":1', '"offset":3'),
        ('"offset":1', '"offset":-1'),
        ('"offset":1', f'"offset":{2**63 - 1}'),
        ('"strides":[1]', '"strides":[0]'),
        ('"strides":[1]', '"strides":[-1]'),
        ('"strides":[1]', '"strides":[1,1]'),
        ('1,"strides":[1]', f'1,"strides":[{2**63 - 1}]'),
        ("}", ""),
    ],
)
@pytest.mark.parametrize("written", [saved, saved_as_version_1])
def test_a_damaged_description_is_refused(old, new, written):
    base = td.ones(4)
    data = written([base, base[1:]])
    notes = metadata(data)
    notes["tinydnn"] = notes["tinydnn"].replace(old, new)
    with pytest.raises(RuntimeError, match="damaged"):
        load(io.BytesIO(safetensors.numpy.save(safetensors.numpy.load(data), notes)))


def test_what_cannot_be_saved_is_named_with_its_place(path):
    (cycle := []).append(cycle)
    for value, message in [
        ({"a": [iter(lambda: 1, 0)]}, r"obj\['a'\]\[0\] is of type callable_iterator"),
        (cycle, "contains itself"),
        ("x" * 100_000_000, "turn long lists into tensors"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            save(value, path)
    assert not list(path.parent.iterdir())


def test_a_bad_destination_is_named(path):
    with pytest.raises(TypeError, match="path or a binary file, got dict"):
        save(path, {})
    with pytest.raises(TypeError, match="mode 'wb'"):
        save(1, io.StringIO())
    with pytest.raises(FileNotFoundError, match=r"folder of .*inner"):
        save(1, path / "inner")


def specimen():
    base = td.arange(12.0).view(3, 4)
    tensors = {"base": base, "part": base[1:, ::2], "own": nn.Parameter(td.ones(2).bfloat16())}
    return {**tensors, "others": [np.arange(2), (1, None), {2: -np.inf}, td.int64, base.shape]}


WORDS = st.sampled_from(
    ["0", "-1", "7", "4611686018427387904", "1" * 25, "1e999", "null", "[]", "{}"]
)


@settings(max_examples=20 * settings.default.max_examples)
@given(st.lists(st.tuples(*[st.integers(0, 999)] * 2, WORDS, st.text(max_size=1)), max_size=3))
def test_a_damaged_checkpoint_gives_whole_tensors_or_an_error_that_says_so(edits):
    whole = saved_as_version_1(specimen())
    end = 8 + int.from_bytes(whole[:8], "little")
    header = json.dumps(json.loads(whole[8:end]), sort_keys=True)
    header, values = re.split(r"(\d+|true|false)", header), whole[end:]
    for place, cut, word, letter in edits:
        old = header[place := place % len(header)]
        cut %= len(old) + 1
        header[place] = word if place % 2 else old[:cut] + letter + old[cut + 1 :]
    header = "".join(header).encode()
    try:
        loaded = load(io.BytesIO(len(header).to_bytes(8, "little") + header + values))
    except (RuntimeError, TypeError) as error:
        assert edits and str(error).startswith("load: ")
    else:
        tensors = [each for each in loaded.values() if isinstance(each, td.Tensor)]
        assert all(set(each.flatten().tolist()) <= set(range(12)) for each in tensors)
