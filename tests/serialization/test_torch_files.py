"""load reads what torch.save writes."""

import argparse
import copy
import gzip
import io
import os
import pickle
import zipfile
from collections import Counter, OrderedDict, defaultdict

import ml_dtypes  # noqa: F401  (it gives NumPy bfloat16)
import numpy as np
import pytest
from torch_files import (
    Name,
    Opcodes,
    Storage,
    archive,
    legacy,
    parameter,
    records,
    sparse,
    tarred,
    tensor,
    view,
    zipped,
)

import tinydnn as td
from tinydnn import nn

both_formats = pytest.mark.parametrize("written", [zipped, legacy])
both_modes = pytest.mark.parametrize("weights_only", [True, False])


def loaded(data, **options):
    return td.load(io.BytesIO(data), **options)


@both_formats
@both_modes
@pytest.mark.parametrize("dtype", td.dtype)
def test_a_tensor_of_any_dtype_keeps_its_values(dtype, weights_only, written):
    values = np.arange(6).reshape(2, 3).astype(dtype.name)
    parts = [values, values[0, 1:2].reshape(()), values[:0]]
    found = loaded(written([tensor(each.copy()) for each in parts]), weights_only=weights_only)
    assert [(each.dtype, each.shape) for each in found] == [(dtype, each.shape) for each in parts]
    assert [each.tolist() for each in found] == [each.tolist() for each in parts]


@both_formats
@both_modes
def test_views_share_their_storage_and_parameters_stay_tied(weights_only, written):
    storage = Storage(np.arange(12.0), "cuda:1")
    weight = parameter(tensor(storage, (3, 4)))
    views = [tensor(storage, (2, 2), (1, 4), 5), tensor(storage, (2, 2), (0, 1), 10, True)]
    first, second, corner, repeated = loaded(
        written([weight, weight, *views]), weights_only=weights_only
    )
    assert (first is second, type(first), first.requires_grad) == (True, nn.Parameter, True)
    first.data.neg_()
    assert (corner.tolist(), corner.stride()) == ([[-5, -9], [-6, -10]], (1, 4))
    assert (repeated.tolist(), repeated.requires_grad) == ([[-10, -11]] * 2, True)


PLAIN = [
    [None, True, False, -1, 255, 65535, -(2**31), 2**100, 0.1, float("inf"), 1 + 2j, "ü\n" * 200],
    [b"", b"\0\xff" * 200, bytearray(b"\xfe"), bytearray(), (), (1,), (1, 2), (1, 2, 3), (1,) * 4],
    [{1}, frozenset([(1, "a")]), {(1, 2.0): [[]]}, Counter("aab"), OrderedDict(b=1, a=2)],
    [defaultdict(list, a=[1]), list(range(3000)), {str(n): n for n in range(1500)}],
    [np.float64(0.1), np.float16(2), np.int8(-1), np.bool_(True), np.str_("é"), np.str_("")],
    [np.array(1.5), np.arange(6, dtype=">u4").reshape(2, 3).T, np.array(["ab"])],
]


@both_formats
@both_modes
@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_plain_data_keeps_its_types(protocol, weights_only, written):
    expected = pickle.loads(pickle.dumps(PLAIN, protocol))
    assert repr(loaded(written(PLAIN, protocol), weights_only=weights_only)) == repr(expected)
    assert loaded(written(np.zeros((0, 2)), protocol), weights_only=weights_only).shape == (0, 2)


@both_formats
def test_shared_and_cyclic_containers_stay_so(written):
    pair = ([],)
    pair[0].append(pair)
    first, second = loaded(written([pair, pair]))
    assert first is second is first[0][0]


@both_formats
@both_modes
def test_sizes_dtypes_and_devices_become_ours(weights_only, written):
    values = [Name("torch.Size")((2, 3)), Name("torch.bfloat16"), Name("torch.device")("cuda", 1)]
    found = loaded(written(values), weights_only=weights_only)
    assert repr(found) == repr([td.Size([2, 3]), td.bfloat16, td.device("cpu")])


@both_formats
def test_a_state_dict_keeps_its_metadata_and_a_tensor_its_attributes(written):
    plain = tensor(np.ones(1))
    with_type = Name("torch._tensor._rebuild_from_type_v2")
    function, arguments, _ = plain.parts
    state = OrderedDict(a=with_type(function, Name("torch.Tensor"), arguments, {"note": 1}))
    state._metadata = {"": {"version": 2}}
    found = loaded(written(state))
    assert (found._metadata, found["a"].note, found["a"].tolist()) == (state._metadata, 1, [1])


@both_formats
@both_modes
def test_a_sparse_tensor(weights_only, written):
    matrix = sparse(tensor(np.array([[0, 1, 0], [2, 0, 2]])), tensor(np.arange(1.0, 4)), (2, 3))
    found = loaded(written(matrix), weights_only=weights_only)
    assert (found.is_sparse, found.to_dense().tolist()) == (True, [[0, 0, 4], [2, 0, 0]])


@both_modes
def test_the_spellings_from_before_version_0_4(weights_only):
    whole = Storage(np.arange(6, dtype=np.float32))
    whole.kind, part = Name("torch.cuda.FloatStorage"), copy.copy(whole)
    part.part = 2, 3
    old = Name("torch._utils._rebuild_tensor")(part, 1, (2,), (1,))
    older = Name("torch.FloatTensor")(state=(whole, 0, Name("torch.Size")((2,)), (5,)))
    weight = Name("torch.nn.parameter.Parameter")(old, state=(old, None, None, False, False))
    state = Name("collections.OrderedDict")([["weight", weight], ["bias", older]])
    found = loaded(legacy(state), weights_only=weights_only)
    assert (found["weight"].tolist(), found["bias"].tolist()) == ([3, 4], [0, 5])
    assert (type(found["weight"]), found["weight"].requires_grad) == (nn.Parameter, False)


def old_tar():
    views = [((2, 3), (3, 1), 0), ((2,), (3,), 1)]
    weight = Name("torch.nn.parameter.Parameter")(view(0), state=(view(0), None, None, True, False))
    return tarred(np.arange(6, dtype=np.float32), views, {"weight": weight, "column": view(1)})


@both_modes
def test_the_tar_format_of_the_first_published_models(weights_only):
    found = loaded(old_tar(), weights_only=weights_only)
    assert (type(found["weight"]), found["weight"].requires_grad) == (nn.Parameter, True)
    found["weight"].data.add_(1)
    assert found["column"].tolist() == [2, 5]


@both_modes
def test_python_2s_strings_hold_text_or_an_arrays_bytes(weights_only):
    def string(data):
        return Opcodes(b"U" + bytes([len(data)]) + data)

    kind = Name("numpy.dtype")(string(b"u1"), 0, 1, state=(3, "|", None, None, None, -1, -1, 0))
    empty = Name("numpy.core.multiarray._reconstruct")
    arrays = [
        empty(Name("numpy.ndarray"), (0,), "b", state=(1, (2,), kind, False, string(data)))
        for data in (b"\xff\xfe", "é".encode())
    ]
    others = [string("é".encode()), Opcodes(b"I4294967296\n"), Name("__builtin__.set")([1])]
    first, second, *rest = loaded(legacy([*arrays, *others]), weights_only=weights_only)
    assert (first.tolist(), second.tolist(), rest) == ([255, 254], [195, 169], ["é", 2**32, {1}])
    assert loaded(legacy(string(b"\xe9")), encoding="latin1", weights_only=weights_only) == "é"


def test_a_file_from_a_big_endian_machine():
    data = archive({**records(tensor(np.arange(3, dtype=">f4"))), "byteorder": b"big"})
    assert loaded(data).tolist() == [0, 1, 2]


def test_an_archive_that_was_compressed_later():
    data = archive(records(tensor(np.arange(500))), zipfile.ZIP_DEFLATED)
    assert loaded(data).tolist() == list(range(500))


@pytest.mark.parametrize(
    "data", [zipped(tensor(np.arange(3.0))), legacy(tensor(np.arange(3.0)))], ids=["zip", "legacy"]
)
def test_any_path_or_binary_file_will_do(data, tmp_path):
    (path := tmp_path / "model.json").write_bytes(data)
    (packed := tmp_path / "model.gz").write_bytes(gzip.compress(data))
    reading, writing = os.pipe()
    os.write(writing, data)
    os.close(writing)
    (later := io.BytesIO(b"start" + data)).seek(5)
    with open(path, "rb", 0) as raw, gzip.open(packed) as unpacked, open(reading, "rb") as pipe:
        for source in (path, str(path), raw, unpacked, pipe, later):
            assert td.load(source).tolist() == [0, 1, 2]


def test_legacy_checkpoints_can_follow_each_other_in_one_file():
    file = io.BytesIO(legacy(tensor(np.ones(1))) + legacy("second"))
    assert (td.load(file).tolist(), td.load(file)) == ([1], "second")


@both_formats
def test_other_objects_need_permission(written):
    data = written({"args": argparse.Namespace(lr=0.1, weight=tensor(np.ones(1)))})
    with pytest.raises(pickle.UnpicklingError, match=r"argparse\.Namespace.*weights_only=False"):
        loaded(data)
    assert loaded(data, weights_only=False)["args"].lr == 0.1
    with td.serialization.safe_globals([argparse.Namespace]):
        assert loaded(data)["args"].weight.tolist() == [1]
    with pytest.raises(RuntimeError, match=r"safe_globals\(\[argparse\.Namespace\]\)"):
        loaded(data)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (archive({"data.pkl": b"", "constants.pkl": b""}), "TorchScript.*state_dict"),
        (archive({"weight.npy": b""}), "zip archive that torch.save did not write"),
        (pickle.dumps(list(range(99))), "pickle that torch.save did not write.*pickle.load"),
        (zipped(Name("torch.ComplexFloatStorage")), "ComplexFloatStorage', which tinydnn lacks"),
        (zipped(Name("torch.float8_e5m2")), "float8_e5m2', which tinydnn lacks"),
        (zipped(Name("torch._C.Generator")), "Generator', which tinydnn cannot take over"),
        (zipped(Name("torch.serialization._get_layout")("torch.sparse_csr")), "to_sparse_coo"),
    ],
    ids=range(7),
)
@both_modes
def test_what_tinydnn_cannot_read_is_named(data, message, weights_only):
    with pytest.raises(RuntimeError, match=message):
        loaded(data, weights_only=weights_only)


PEAK = """
import resource, tinydnn as td

def peak():
    with open("/proc/self/status") as file:
        return int(file.read().partition("VmHWM:")[2].split()[0]) >> 10

td.load("small.pt")
before = peak()
weights = td.load("large.pt")
print(peak() - before)
"""


@both_formats
def test_loading_needs_little_more_memory_than_the_file(written, python, tmp_path):
    (tmp_path / "small.pt").write_bytes(written(tensor(np.ones(1))))
    (tmp_path / "large.pt").write_bytes(written(tensor(np.ones(32 << 20, np.uint8))))
    assert int(python(PEAK)) < 32 + 8


# With the real PyTorch


def test_pytorch_reads_the_files_that_these_tests_write():
    torch = pytest.importorskip("torch")
    for written in (zipped, legacy):
        weight = torch.load(io.BytesIO(written(parameter(tensor(np.arange(2.0))))))
        assert (type(weight), weight.tolist()) == (torch.nn.Parameter, [0, 1])


@pytest.mark.filterwarnings("ignore:TypedStorage is deprecated")
def test_pytorch_reads_the_tar_that_these_tests_write(tmp_path):
    torch = pytest.importorskip("torch")
    (path := tmp_path / "old.pth").write_bytes(old_tar())
    theirs, ours = torch.load(path, weights_only=False), td.load(path)
    assert [each.tolist() for each in theirs.values()] == [each.tolist() for each in ours.values()]


@both_modes
@pytest.mark.parametrize("new_format", [True, False])
def test_a_checkpoint_from_pytorch_resumes_training(new_format, weights_only, tmp_path):
    torch = pytest.importorskip("torch")

    def build(lib):
        model = lib.nn.Sequential(lib.nn.Conv1d(2, 3, 2, bias=False), lib.nn.BatchNorm1d(3))
        return model, lib.optim.AdamW(model.parameters(), 0.1)

    def step(lib, model, optimizer):
        optimizer.zero_grad()
        model(lib.arange(24.0).view(3, 2, 4).sin()).sin().sum().backward()
        optimizer.step()
        return np.concatenate([each.flatten().tolist() for each in model.state_dict().values()])

    torch.manual_seed(0)
    theirs, ours, path = build(torch), build(td), tmp_path / "run.pt"
    step(torch, *theirs)
    states = [each.state_dict() for each in theirs]
    torch.save(states, path, _use_new_zipfile_serialization=new_format)
    for each, state in zip(ours, td.load(path, weights_only=weights_only), strict=True):
        each.load_state_dict(state)
    np.testing.assert_allclose(step(td, *ours), step(torch, *theirs), atol=1e-5)


@pytest.mark.parametrize("new_format", [True, False])
def test_each_kind_of_tensor_from_pytorch(new_format):
    torch = pytest.importorskip("torch")
    base = torch.arange(24.0).view(1, 2, 3, 4)
    values = [base.to(getattr(torch, each.name)) for each in td.dtype]
    values += [base.to(memory_format=torch.channels_last), base[0, 1, ::2].T, base[:0]]
    values += [torch.empty(0), torch.empty(0).long(), torch.nn.Buffer(base), base.to_sparse(2)]
    torch.save(values, file := io.BytesIO(), _use_new_zipfile_serialization=new_format)
    for ours, theirs in zip(loaded(file.getvalue()), values, strict=True):
        assert (f"torch.{ours.dtype.name}", ours.is_sparse) == (str(theirs.dtype), theirs.is_sparse)
        assert ours.to_dense().tolist() == theirs.to_dense().tolist()
        assert ours.is_sparse or ours.stride() == theirs.stride()


def test_pytorch_may_leave_out_the_checksums():
    torch = pytest.importorskip("torch")
    torch.serialization.set_crc32_options(False)
    try:
        torch.save(torch.ones(2), file := io.BytesIO())
    finally:
        torch.serialization.set_crc32_options(True)
    assert loaded(file.getvalue()).tolist() == [1, 1]


def test_a_lazily_negated_tensor_from_pytorch_is_refused():
    torch = pytest.importorskip("torch")
    torch.save(torch.ones(2)._neg_view(), file := io.BytesIO())
    with pytest.raises(RuntimeError, match="resolve_neg"):
        loaded(file.getvalue())
