"""load joins the shards that an index lists."""

import json
import os

import numpy as np
import pytest
import safetensors.numpy
from torch_files import tensor, zipped

import tinydnn as td

FIRST, SECOND = (f"model-0000{n}-of-00002.safetensors" for n in (1, 2))


def write_index(folder, weight_map, name="model.safetensors.index.json"):
    (path := folder / name).write_text(json.dumps({"metadata": {}, "weight_map": weight_map}))
    return path


def values(tensors):
    return [(name, each.tolist()) for name, each in tensors.items()]


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "model").mkdir()
    safetensors.numpy.save_file({"c": np.full(1, 3), "a": np.full(1, 1)}, folder / FIRST)
    td.save({"b": td.full((1,), 2)}, folder / SECOND)
    (folder / "config.json").write_text("{}")
    return folder


def test_an_index_or_its_folder_gives_the_tensors_in_the_indexs_order(folder):
    index = write_index(folder, {"a": FIRST, "b": SECOND, "c": FIRST})
    write_index(folder, {"a": "absent.bin"}, "pytorch_model.bin.index.json")
    for source in (index, str(index), folder):
        assert values(td.load(source)) == [("a", [1]), ("b", [2]), ("c", [3])]


def test_the_index_says_which_copy_counts_but_may_leave_tensors_out(folder):
    td.save({"a": td.full((1,), 9), "b": td.full((1,), 2)}, folder / SECOND)
    for weight_map in ({"a": FIRST, "b": SECOND}, {"b": SECOND, "a": FIRST}):
        assert dict(values(td.load(write_index(folder, weight_map)))) == {
            "a": [1],
            "b": [2],
            "c": [3],
        }


def test_shards_may_be_links_or_files_from_torch_save(folder):
    (blob := folder.parent / "blob").write_bytes(zipped({"a": tensor(np.ones(1))}))
    (folder / "part.bin").symlink_to(blob)
    assert values(td.load(write_index(folder, {"a": "part.bin"}))) == [("a", [1])]


def test_a_folder_without_an_index_must_hold_one_whole_file(folder):
    for shard in (FIRST, SECOND):
        with pytest.raises(IsADirectoryError, match="without one index or one whole file"):
            td.load(folder)
        (folder / shard).unlink()
    with pytest.raises(IsADirectoryError, match="no weights"):
        td.load(folder)
    td.save({"a": td.ones(1)}, folder / "model.safetensors")
    assert values(td.load(folder)) == [("a", [1])]


@pytest.mark.parametrize(
    "name", ["../outside", "{}/outside", "inner/../../outside", "..", "", "\0"]
)
def test_a_shards_name_cannot_lead_out_of_the_folder(name, folder):
    td.save({"a": td.ones(1)}, folder.parent / "outside")
    (folder / "inner").mkdir()
    with pytest.raises(RuntimeError, match="not a file in its own folder"):
        td.load(write_index(folder, {"a": name.format(folder.parent)}))


def test_what_is_missing_or_damaged_is_named(folder):
    os.mkfifo(folder / "pipe")
    for shard in ("absent", "pipe"):
        with pytest.raises(FileNotFoundError, match=f"{shard}' is missing"):
            td.load(write_index(folder, {"a": FIRST, "b": shard}))
    with pytest.raises(RuntimeError, match=f"places 'b' in '{FIRST}', which lacks it"):
        td.load(write_index(folder, {"b": FIRST}))
    with pytest.raises(RuntimeError, match=r"index\.json' is not a safetensors file"):
        td.load(write_index(folder, {"b": "model.safetensors.index.json"}))
    for path in (folder / "config.json", write_index(folder, {"a": 1})):
        with pytest.raises(RuntimeError, match="not an index of shards"):
            td.load(path)
    (folder / SECOND).write_bytes((folder / SECOND).read_bytes()[:-1])
    with pytest.raises(RuntimeError, match=f"{SECOND}' is truncated"):
        td.load(write_index(folder, {"b": SECOND}))


def test_a_checkpoint_may_be_called_json(tmp_path):
    td.save([1], tmp_path / "run.json")
    assert td.load(tmp_path / "run.json") == [1]
