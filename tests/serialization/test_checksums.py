"""Checkpoints notice damage, suit other readers, and are written and read in little memory."""

import gzip
import io
import json
import zlib

import ml_dtypes  # noqa: F401  (safetensors.numpy needs it for bfloat16)
import numpy as np
import pytest
import safetensors
import safetensors.numpy

import tinydnn as td
from tinydnn.serialization import _safetensors
from tinydnn.serialization._crc32 import crc32
from tinydnn.word2vec import KeyedVectors, Word2Vec


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


def specimen():
    base = td.arange(1.0, 7.0).view(2, 3)
    return {"base": base, "part": base[1], "ids": np.arange(1, 3), "epoch": 3, "mask": base > 1}


def saved(value):
    file = io.BytesIO()
    td.save(value, file)
    return file.getvalue()


def contents(path):
    with safetensors.safe_open(path, "np") as file:
        return safetensors.numpy.load_file(path), file.metadata()


def test_a_changed_bit_is_an_error_anywhere_but_in_the_key_for_other_readers():
    whole = saved(specimen())
    start = whole.index(b'"format":"pt"')
    for place in set(range(len(whole))) - set(range(start, start + 13)):
        for bits in (1, 3, 1 << place % 8):
            data = bytearray(whole)
            data[place] ^= bits
            with pytest.raises(RuntimeError, match=r"damaged|truncated"):
                td.load(io.BytesIO(data))


def test_a_tail_of_zeros_of_any_length_is_damage(path):
    whole = saved(specimen())
    for length in range(1, len(whole) + 1):
        with pytest.raises(RuntimeError, match="is damaged"):
            td.load(io.BytesIO(whole[:-length] + bytes(length)))
    path.write_bytes(whole[:-1] + bytes(1))
    with pytest.raises(RuntimeError, match=r"model\.safetensors' is damaged.*'mask'"):
        td.load(path)


@pytest.mark.parametrize("kind", [KeyedVectors, Word2Vec])
def test_saved_vectors_and_models_notice_damage(kind, path):
    model = Word2Vec([["a", "b"]], min_count=1, vector_size=4, epochs=1)
    (model if kind is Word2Vec else model.wv).save(path)
    whole = path.read_bytes()
    for length in (1, 20, 60, len(whole)):
        path.write_bytes(whole[:-length] + bytes(length))
        with pytest.raises(ValueError, match="is damaged"):
            kind.load(path)


def test_the_checksums_are_those_that_the_manual_describes(path):
    td.save(specimen(), path)
    arrays, metadata = contents(path)
    tensors = [["base", "F32", [2, 3]], ["ids", "I64", [2]], ["mask", "BOOL", [2, 3]]]
    description = ["2", metadata["tinydnn"], [*tensors, ["part", "F32", [3]]]]
    parts = [json.dumps(description, separators=(",", ":")).encode()]
    parts += [arrays[name].tobytes() for name in sorted(arrays)]
    assert metadata["tinydnn.crc32"] == " ".join(f"{zlib.crc32(part):08x}" for part in parts)
    assert metadata["format"] == "pt"


def test_the_fast_checksum_is_zlibs_at_any_length_alignment_and_start():
    data = memoryview(np.random.default_rng(0).bytes(70_000))
    for length in (0, 4095, *range(4096, 4230), 69_000):
        part, before = data[length % 17 :][:length], length * 2654435761 % 2**32
        assert crc32(part, before) == zlib.crc32(part, before)


def test_another_tool_may_write_the_file_again_and_add_metadata(path):
    td.save(specimen(), path)
    arrays, metadata = contents(path)
    safetensors.numpy.save_file(arrays, path, {**metadata, "format": "np", "author": "me"})
    assert repr(td.load(path)) == repr(specimen())


@pytest.mark.parametrize(
    "change",
    [
        lambda arrays: arrays.update(base=arrays["base"] * 2),
        lambda arrays: arrays.update(part=arrays["part"] * 2),
        lambda arrays: arrays.update(base=arrays["base"].view(np.int32)),
        lambda arrays: arrays.update(mask=arrays["mask"].reshape(3, 2)),
        lambda arrays: arrays.update(more=np.ones(1)),
        lambda arrays: arrays.pop("part"),
    ],
    ids=["values", "a view's values", "dtype", "shape", "added", "dropped"],
)
def test_a_tool_that_changes_tensors_must_drop_our_metadata(change, path):
    td.save(specimen(), path)
    arrays, metadata = contents(path)
    change(arrays)
    safetensors.numpy.save_file(arrays, path, metadata)
    with pytest.raises(RuntimeError, match=r"checksum.*another program.*leave out the metadata"):
        td.load(path)
    safetensors.numpy.save_file(arrays, path, {"format": "pt"})
    assert td.load(path)["base"].tolist() == arrays["base"].tolist()


@pytest.mark.parametrize("block_bytes", [8, 24, 100, 1 << 20])
@pytest.mark.parametrize("dtype", [td.float32, td.bfloat16, td.int64, td.bool])
def test_blocks_cover_any_layout_in_row_major_order(dtype, block_bytes, path, monkeypatch):
    def fresh():
        return td.randint(-3, 3, (2, 3, 4, 5)).to(dtype)

    monkeypatch.setattr(_safetensors, "_BLOCK_BYTES", block_bytes)
    state = {
        "channels last": fresh().permute(0, 3, 1, 2),
        "gaps": fresh()[:, ::2, 1:, ::3],
        "broadcast": fresh()[:1].expand(3, -1, -1, -1),
        "empty": fresh()[:, :0],
        "number": fresh()[0, 0, 0, 0],
        "swapped": np.arange(30, dtype=">i4").reshape(5, 6).T[::-1],
        "odd \udce9": np.ones(3, np.int8),
    }
    td.save(state, path)
    assert path.read_bytes() == saved(state)
    ours, theirs = td.load(path), contents(path)[0]
    for name, before in state.items():
        assert ours[name].tolist() == before.tolist()
        assert theirs[name.replace("\udce9", r"\udce9")].tolist() == before.tolist()


class Trickle(io.RawIOBase):
    """Moves a few bytes at a time and cannot seek, as a socket may."""

    def __init__(self, data=b""):
        self.data = io.BytesIO(data)

    def write(self, data):
        return self.data.write(data[:7])

    def read(self, count):
        return self.data.read(min(count, 7))


def test_any_binary_file_gets_the_same_bytes(path):
    whole = saved(specimen())
    td.save(specimen(), trickle := Trickle())
    assert trickle.data.getvalue() == whole
    assert repr(td.load(Trickle(whole))) == repr(specimen())
    with gzip.open(path, "wb") as file:
        td.save(specimen(), file)
    assert gzip.decompress(path.read_bytes()) == whole
    path.write_bytes(b"start")
    with open(path, "ab") as file:
        td.save(specimen(), file)
    (memory := io.BytesIO()).write(b"start")
    td.save(specimen(), memory)
    assert path.read_bytes() == memory.getvalue() == b"start" + whole
    assert memory.tell() == len(whole) + 5


def test_a_tensor_that_changes_during_a_save_gives_a_whole_file_or_an_error(path, monkeypatch):
    def write_while_training(file, data):
        file.write(data)
        weight.add_(1)

    weight = td.zeros(4)
    monkeypatch.setattr(_safetensors, "_BLOCK_BYTES", 8)
    monkeypatch.setattr(_safetensors, "write_all", write_while_training)
    td.save(weight, path)
    assert td.load(path).tolist() == [0, 0, 1, 1]
    with open(path, "wb") as file, pytest.raises(RuntimeError, match="changed while"):
        td.save(weight, file)


def test_a_header_that_promises_more_than_the_file_holds_allocates_nothing(path):
    header = json.dumps({"a": {"dtype": "U8", "shape": [2**50], "data_offsets": [0, 2**50]}})
    path.write_bytes(len(header).to_bytes(8, "little") + header.encode())
    with pytest.raises(RuntimeError, match="truncated"):
        td.load(path)


LIMITED = """
import gc, os, resource, numpy as np, tinydnn as td
from tinydnn.word2vec import KeyedVectors

def within(megabytes, action):
    gc.collect()
    with open("/proc/self/statm") as file:
        used = int(file.read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + (megabytes << 20), before[1]))
    try:
        action()
        return "done"
    except MemoryError:
        return "refused"
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)

before = resource.getrlimit(resource.RLIMIT_AS)
image = td.ones(4, 64, 64, 1024, dtype=td.bfloat16).permute(0, 3, 1, 2)
state = [image, td.ones(8 << 20)]  # 32 MB each
wv = KeyedVectors(8 << 20)
wv["word"] = np.ones(8 << 20, np.float32)
td.save("old", "file")
print(within(0, lambda: td.save(state, "file")), td.load("file"), *os.listdir())
print(within(10, lambda: td.save(state, "file")), within(10, lambda: wv.save("wv")))
with open(os.devnull, "wb") as file:
    print(within(10, lambda: td.save(state, file)))
print(within(10, lambda: td.load("file")), within(64 + 10, lambda: td.load("file")))
print(within(32 + 10, lambda: KeyedVectors.load("wv")))
"""


def test_a_few_megabytes_beyond_the_state_suffice_and_less_is_a_memory_error(python):
    # So that malloc keeps no freed block or spare arena that would stretch the limit.
    lines = python(LIMITED, MALLOC_MMAP_THRESHOLD_="65536", MALLOC_ARENA_MAX="1").splitlines()
    assert lines == ["refused old file", "done done", "done", "refused done", "done"]


RUNNING_OUT = """
import contextlib, os, resource, tinydnn as td

state = [td.ones(3) for _ in range(3000)]
for kilobytes in range(0, 2000, 100):
    if not os.fork():
        with open("/proc/self/statm") as file:
            used = int(file.read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + (kilobytes << 10),) * 2)
        with contextlib.suppress(MemoryError):
            td.save(state, "file")
        os._exit(0)
    print(os.wait()[1])
"""


def test_running_out_of_memory_amid_many_small_tensors_does_not_abort(python):
    assert python(RUNNING_OUT, MALLOC_ARENA_MAX="1").split() == ["0"] * 20
