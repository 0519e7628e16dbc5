"""Memory as bytes: frombuffer, view(dtype) and UntypedStorage, on which safetensors.torch rests."""

import array
import struct

import numpy as np
import pytest

import tinydnn as td


def test_frombuffer_shares_the_buffer():
    data = bytearray(struct.pack("<4f", 1, 2, 3, 4))
    part = td.frombuffer(data, dtype=td.float32, count=2, offset=4)
    part.neg_()
    assert (part.tolist(), struct.unpack("<4f", data)) == ([-2, -3], (1, -2, -3, 4))
    assert td.frombuffer(b"\x80\x3f", dtype=td.bfloat16, requires_grad=True).requires_grad
    with pytest.raises(RuntimeError, match="read-only"):
        td.frombuffer(b"ab", dtype=td.uint8).zero_()


def test_asarray_reads_a_buffer_as_its_dtype():
    data = array.array("f", [1, 2])
    shared, copied = (td.asarray(data, dtype=td.int32, copy=copy) for copy in (False, True))
    data[0] = 0
    assert (shared.tolist(), copied.tolist()) == ([0, 0x40000000], [0x3F800000, 0x40000000])


@pytest.mark.parametrize(
    "options",
    [{"count": 3}, {"offset": 9}, {"offset": -4}, {"offset": 2}, {"count": 1, "offset": 1}],
)
def test_frombuffer_checks_its_range(options):
    with pytest.raises(ValueError, match=r"do not hold|not aligned"):
        td.frombuffer(bytearray(8), dtype=td.float32, **options)


@pytest.mark.parametrize("old", td.dtype)
@pytest.mark.parametrize("new", [td.uint8, td.half, td.int64])
def test_a_view_as_another_dtype_has_the_same_bits_and_memory(old, new):
    base = td.randint(0, 2, (3, 4, 24)).to(old)
    part = base.transpose(0, 1)[1:, ::2, 8:]
    seen = part.view(new)
    assert (seen.dtype, seen.shape) == (new, (3, 2, 16 * old.itemsize // new.itemsize))
    assert seen.numpy().tobytes() == part.numpy().tobytes()
    seen.zero_()
    assert not part.any() and base.any()


def test_views_of_one_size_take_any_layout_and_leave_the_tape():
    x = td.ones(2, 3, requires_grad=True)
    assert x.T.view(dtype=td.int32).tolist() == [[0x3F800000] * 2] * 3
    assert x[0, 0].view(td.int32).item() == 0x3F800000
    assert not x.view(td.float32).requires_grad
    assert x[:0].view(td.uint8).shape == (0, 12)


def test_a_view_shows_a_layers_result_in_the_order_of_its_strides():
    y = td.nn.Conv2d(2, 4, 1)(td.rand(1, 2, 3, 3)).detach()
    expected = np.array(y.tolist(), np.float32).view(np.int16).tolist()
    assert y.view(td.int16).tolist() == expected


def test_a_view_inside_a_compiled_function_sees_each_calls_values():
    step = td.compile(lambda x: (x * 2).view(td.int32) + 1)
    for value in range(5):
        expected = np.float32(2 * value).view(np.int32) + 1
        assert step(td.full((3,), float(value))).tolist() == [expected] * 3


@pytest.mark.parametrize("key", [0, np.s_[:, ::2], np.s_[:, :3], np.s_[:, 1:5], np.s_[0, 0]])
def test_a_view_as_a_wider_dtype_needs_whole_elements(key):
    with pytest.raises(RuntimeError, match="view: to view uint8 as int32"):
        td.zeros(2, 9 if key == 0 else 8, dtype=td.uint8)[key].view(td.int32)


def test_all_views_have_one_storage():
    base = td.arange(6, dtype=td.int16)
    storage = base[2::2].untyped_storage()
    assert (storage.data_ptr(), storage.nbytes(), len(storage)) == (base.data_ptr(), 12, 12)
    assert (storage[2], storage[2:6].tolist()) == (1, [1, 0, 2, 0])
    assert td.empty(0).untyped_storage().data_ptr() == 0


def test_a_files_storage_takes_writes_only_if_it_is_shared(tmp_path):
    path = tmp_path / "bytes"
    for shared, value in ((True, 1), (False, 2)):
        storage = td.UntypedStorage.from_file(str(path), shared, 3)
        td.asarray(storage[1:], dtype=td.uint8).fill_(value)
        assert (storage.tolist(), path.read_bytes()) == ([0, value, value], b"\0\1\1")
    with pytest.raises(RuntimeError, match="has 3 bytes, not 4"):
        td.UntypedStorage.from_file(path, nbytes=4)


def test_the_meta_device_and_complex64_can_be_named_but_not_used():
    assert td.device("meta") != td.ones(1).device == td.device("cpu")
    with pytest.raises(RuntimeError, match="CPU only"):
        td.ones(1).to(td.device("meta"))
    for use in (lambda: td.ones(1, dtype=td.complex64), lambda: td.ones(1).to(td.complex64)):
        with pytest.raises(TypeError, match="complex64, which tinydnn lacks"):
            use()


SAFETENSORS = """
import json, tinydnn
tinydnn.install_as_torch()
import torch
from safetensors import safe_open
from safetensors.torch import load, load_file, load_model, save, save_file, save_model

def shown(tensors):
    return {name: (type(t), t.dtype, t.shape, t.tolist()) for name, t in tensors.items()}

state = {each.name: torch.arange(6).view(2, 3).to(each) for each in torch.dtype}
state |= {"empty": torch.ones(0, 2), "number": torch.tensor(2.0), "part": torch.arange(4)[2:]}
state["image"] = torch.nn.Conv2d(2, 3, 1)(torch.rand(1, 2, 2, 2)).detach()
expected = shown({name: each.clone() for name, each in state.items()})
save_file(state, "file", {"note": "text"})
mapped, read = load_file("file"), load_file("file", backend="pread")
for found in (mapped, read, load(save(state)), torch.load("file")):
    assert shown(found) == expected
    found["float32"].zero_()
with safe_open("file", framework="pt") as file:
    assert file.metadata() == {"note": "text"}
    assert file.get_tensor("float32").sum() == 15
    assert file.get_slice("bfloat16")[1:, :2].tolist() == [[3, 4]]

entry = {"dtype": "F32", "shape": [1], "data_offsets": [0, 4]}
header = json.dumps({"a": entry}).encode().ljust(99)
with open("unaligned", "wb") as file:
    file.write(len(header).to_bytes(8, "little") + header + b"\\0\\0\\x80\\x3f")
assert load_file("unaligned")["a"].tolist() == [1]

first, second = (torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.Linear(2, 2)) for _ in "12")
for model in (first, second):
    model[1].weight = model[0].weight
save_model(first, "model")
load_model(second, "model")
assert shown(second.state_dict()) == shown(first.state_dict())
print(sorted(load_file("model")))
try:
    save(first.state_dict())
except RuntimeError as error:
    print("share memory" in str(error))
"""


def test_safetensors_own_functions_work_under_the_launcher(python):
    assert python(SAFETENSORS) == "['0.bias', '0.weight', '1.bias']\nTrue\n"


def test_the_bits_of_a_tensor_on_the_tape_cannot_be_written():
    x = td.ones(2, requires_grad=True)
    y = (x * x).sum()
    with pytest.raises(RuntimeError, match="read-only"):
        x.view(td.int32).zero_()
    y.backward()
    assert x.grad.tolist() == [2, 2]
