"""No file can make load run code, read stray memory, or take far more than the file's size."""

import io
import os
import pickle
import pickletools
import struct
import tracemalloc
import zipfile
from collections import Counter, OrderedDict

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from torch_files import (
    Call,
    Name,
    Opcodes,
    Storage,
    WithState,
    archive,
    legacy,
    parameter,
    pickled,
    records,
    sparse,
    tarred,
    tensor,
    view,
    zipped,
)

import tinydnn as td
from tinydnn.serialization._checkpoint import _write
from tinydnn.serialization._safetensors import Writer

both_formats = pytest.mark.parametrize("written", [zipped, legacy])


def loaded(data):
    return td.load(io.BytesIO(data))


def ours(value):
    """One of tinydnn's own files, with this pickle and the right checksums."""
    data = value if isinstance(value, bytes) else pickled(value, 3)[0]
    writer = Writer({"p": ("uint8", np.frombuffer(data, np.uint8)), "t": ("float64", np.ones(2))})
    tensors = '{"t":{"parameter":false,"requires_grad":false}}'
    contents = f'{{"tree":{{"object":0}},"tensors":{tensors},"pickles":"p"}}'
    _write(file := io.BytesIO(), writer, "3", contents, True)
    return file.getvalue()


every_format = pytest.mark.parametrize("written", [zipped, legacy, ours])


@every_format
@pytest.mark.parametrize(
    "name",
    ["os.mkdir", "builtins.eval", "builtins.getattr", "numpy.load", "tinydnn.save", "this.s"],
)
def test_other_names_are_refused_without_being_imported_or_run(name, written, tmp_path, capsys):
    with pytest.raises(pickle.UnpicklingError, match=f"holds {name}, .*weights_only=False"):
        loaded(written(Name(name)(str(tmp_path / "made"))))
    assert not list(tmp_path.iterdir())
    assert not capsys.readouterr().out


def test_a_bare_pickle_is_never_run(tmp_path):
    data = pickle.dumps(Call(os.mkdir, (str(tmp_path / "made"),)))
    with pytest.raises(RuntimeError, match=r"torch\.save did not write"):
        td.load(io.BytesIO(data), weights_only=False)
    assert not list(tmp_path.iterdir())


ONE = np.ones(4, np.float32)
FLOAT = Name("numpy.dtype")("f8", False, True)


def array(*state):
    return Name("numpy.core.multiarray._reconstruct")(Name("numpy.ndarray"), (0,), "b", state=state)


@both_formats
@pytest.mark.parametrize(
    "value",
    [
        tensor(ONE, (5,)),
        tensor(ONE, (2,), (4,)),
        tensor(ONE, (2,), (-1,), 3),
        tensor(ONE, (2,), (1,), 3),
        tensor(ONE, (2,), (1,), -1),
        tensor(ONE, (-2,)),
        tensor(ONE, (2,), (1, 1)),
        tensor(ONE, (2.0,), (1,)),
        tensor(ONE, (3,), (2**63 - 1,), 2),
        tensor(ONE, (2**62, 4), (0, 0)),
        tensor(ONE, (2**40,) * 9, (2**62,) * 9),
        tensor(ONE, (1,) * 65),
        tensor(np.arange(2), requires_grad=True),
        tensor(Storage(ONE, numel=2**40)),
        tensor(Storage(ONE, numel=5)),
        tensor(Storage(ONE, numel=-1)),
        [tensor(Storage(ONE)), tensor(Storage(ONE, numel=9))],
        sparse(tensor(np.array([[2], [0]])), tensor(np.ones(1)), (2, 2)),
        sparse(tensor(np.array([[0], [-1]])), tensor(np.ones(1)), (2, 2)),
        sparse(tensor(np.array([[1, 0], [0, 0]])), tensor(np.ones(2)), (2, 2), coalesced=True),
        array(1, (2**40,), FLOAT, False, b""),
        array(1, (1,), "f8", False, bytes(8)),
    ],
)
def test_no_size_stride_offset_or_index_is_trusted(value, written):
    with pytest.raises(RuntimeError, match="damaged"):
        loaded(written(value))


def doubling(depth):
    value = (1,)
    for _ in range(depth):
        value = value, value
    return value


def repeated(call):
    return [call() for _ in range(500)]


LONG, TEXT = list(range(20_000)), "x" * 100_000
COLLIDING = [n * (2**61 - 1) for n in range(1, 400)]
GREEDY = {
    "memo index": Opcodes(b"Nr\xff\xff\xff\x7f"),
    "length": Opcodes(b"\x8e" + struct.pack("<q", 2**40)),
    "bytearray": Name("builtins.bytearray")(2**33),
    "bytes": Name("builtins.bytes")(2**33),
    "array": Name("numpy.ndarray")((2**33,)),
    "array's class": Opcodes(b"cnumpy\nndarray\nJ\xff\xff\xff\x7f\x85\x81"),
    "objects": array(1, (1,), Name("numpy.dtype")("O8", False, True), False, bytes(8)),
    "empty strings": array(1, (2**40,), Name("numpy.dtype")("U0", False, True), False, b""),
    "deep key": Opcodes(b"})" + b"\x85" * 2000 + b"Ns"),
    "wide key": Name("builtins.set")([doubling(45)]),
    "wide function": Opcodes(pickled(doubling(45))[0][2:-1] + b")R"),
    "collisions": dict.fromkeys(COLLIDING),
    "copied lists": repeated(lambda: Name("builtins.set")(LONG)),
    "copied text": repeated(lambda: Name("_codecs.encode")(TEXT, "latin1")),
}


@every_format
@pytest.mark.parametrize("name", GREEDY)
def test_a_small_file_cannot_ask_for_much_memory_or_time(name, written):
    data = written(GREEDY[name])
    tracemalloc.start()
    try:
        with pytest.raises(RuntimeError, match=r"^load: "):
            loaded(data)
        assert tracemalloc.get_traced_memory()[1] < 300 * len(data) + (4 << 20)
    finally:
        tracemalloc.stop()


@both_formats
def test_a_stride_of_zero_cannot_multiply_a_sparse_tensors_indices(written):
    indices, values = tensor(np.array([0]), (2, 2**40), (0, 0)), tensor(ONE, (2**40,), (0,))
    with pytest.raises(RuntimeError, match="out of all proportion"):
        loaded(written(sparse(indices, values, (2, 2))))


def test_compression_cannot_multiply_the_size():
    data = archive(records(tensor(np.zeros(20 << 20, np.uint8))), zipfile.ZIP_DEFLATED)
    with pytest.raises(RuntimeError, match=r"would expand to 20,97.*zip -0"):
        loaded(data)


def test_records_cannot_overlap():
    with zipfile.ZipFile(file := io.BytesIO(zipped(tensor(np.ones(999)))), "a") as writer:
        writer.filelist += [writer.getinfo("model/data/0")] * 9
        writer.writestr("model/last", b"")
    with pytest.raises(RuntimeError, match="records do not fit"):
        loaded(file.getvalue())


def test_a_storage_without_values_is_refused():
    data = legacy(tensor(ONE))
    keys = pickle.dumps(["0"], 2)
    with pytest.raises(RuntimeError, match="storages are not those"):
        loaded(data.replace(keys, pickle.dumps([], 2)))


def test_a_storage_gets_its_values_even_if_the_pickle_changes_it():
    first, second = Storage(np.arange(4.0)), Storage(np.ones(4))
    changed = WithState(first, (second, 0, (4,), (0,)))
    assert loaded(legacy([tensor(first), changed]))[0].tolist() == [0, 1, 2, 3]


@both_formats
def test_any_byte_is_a_proper_bool(written):
    mask = loaded(written(tensor(np.array([0, 1, 2, 255], np.uint8).view(bool))))
    assert (mask.sum().item(), (~mask).tolist()) == (3, [True, False, False, False])


@both_formats
@pytest.mark.parametrize(
    "value",
    [
        Opcodes(b"ctorch\nTensor\nN}X\x05\0\0\0shapeNs\x86b"),
        Opcodes(b"ctorch._utils\n_rebuild_tensor\n}X\x01\0\0\0aNsb"),
        Opcodes(b"ctorch\nfloat32\n}X\x06\0\0\0_name_Nsb"),
        Name("collections.OrderedDict")(state={"items": Name("builtins.set")}),
        Name("torch._utils._rebuild_parameter_with_state")(tensor(ONE), True, None, {"_node": 1}),
    ],
)
def test_a_file_cannot_change_classes_functions_or_methods(value, written):
    with pytest.raises(RuntimeError, match=r"calls or changes|would hide"):
        loaded(written(value))


def specimen():
    storage = Storage(np.arange(12, dtype=np.float32))
    state = OrderedDict(a=parameter(tensor(storage, (3, 4))), b=tensor(storage, (2,), (5,), 1))
    state._metadata = {"": {"version": 1}}
    matrix = sparse(tensor(np.array([[0, 1], [1, 0]])), tensor(np.ones(2, np.float32)), (2, 2))
    others = np.arange(2), np.float32(1), Name("torch.Size")((2,)), {1}, Counter("a"), b"b"
    return [state, matrix, *others]


def test_a_changed_bit_in_any_record_is_noticed():
    whole = zipped(specimen())
    for name, data in records(specimen()).items():
        start = whole.index(name.encode() + data) + len(name)
        for place in range(start, start + len(data)) if name != "version" else ():
            changed = bytearray(whole)
            changed[place] ^= 1 << place % 8
            with pytest.raises(RuntimeError, match=f"checksum of the record '{name}'"):
                loaded(changed)


@both_formats
def test_a_file_cut_anywhere_is_called_truncated(written):
    data = written(specimen())
    for length in range(len(data)):
        with pytest.raises(RuntimeError, match="truncated"):
            loaded(data[:length])


def check(data):
    """It loads as tensors whose values can be read, or else is refused in so many words."""
    try:
        pending, seen = [loaded(data)], set()
    except RuntimeError as error:
        assert str(error).startswith("load: the file ")
        return
    while pending:
        if id(value := pending.pop()) in seen:
            continue
        seen.add(id(value))
        if isinstance(value, td.Tensor) and max(value.shape, default=0) < 99 and value.ndim < 4:
            assert value.detach().to_dense().clone().shape == value.shape
        elif isinstance(value, (list, tuple, dict)):
            pending += value.values() if isinstance(value, dict) else value


PIECES = st.sampled_from(
    [
        *(opcode.code.encode("latin-1") for opcode in pickletools.opcodes),
        *(b"h%c" % n for n in range(0, 90, 3)),
        *(b"K\0", b"K\x09", b"J\xff\xff\xff\xff", b"J\xff\xff\xff\x7f", b"\xff" * 8, b"\0" * 4),
        b"\x8a\x08" + b"\xff" * 7 + b"\x7f",
    ]
)
EDITS = st.lists(
    st.tuples(st.integers(0, 9999), st.integers(0, 4), PIECES | st.binary(max_size=2)),
    min_size=1,
    max_size=3,
)
many = settings(max_examples=20 * settings.default.max_examples)


def edited(data, edits):
    data = bytearray(data)
    for place, length, piece in edits:
        place %= len(data)
        data[place : place + length] = piece
    return bytes(data)


def overwritten(data, edits):
    return edited(data, [(place, len(piece), piece) for place, _, piece in edits])


@many
@given(EDITS)
def test_a_damaged_pickle_with_the_right_checksum(edits):
    parts = records(specimen())
    check(archive({**parts, "data.pkl": edited(parts["data.pkl"], edits)}))


@many
@given(EDITS, st.sampled_from([zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED]))
def test_a_damaged_zip_archive(edits, compression):
    data = archive(records([tensor(ONE), tensor(np.arange(2))]), compression)
    check(edited(data, edits))
    check(overwritten(data, edits))


@many
@given(EDITS, st.sampled_from([2, 5]))
def test_a_damaged_legacy_file(edits, protocol):
    check(edited(legacy(specimen(), protocol), edits))


@many
@given(EDITS)
def test_a_damaged_tar_archive(edits):
    data = tarred(ONE, [((2, 2), (2, 1), 0), ((1,), (1,), 3)], {"a": view(0), "b": view(1)})
    used = [place for place in range(len(data)) if any(data[place - 7 : place + 1])]
    check(overwritten(data, [(used[place % len(used)], *rest) for place, *rest in edits]))


@many
@given(EDITS)
def test_a_damaged_pickle_in_our_own_file(edits):
    def reference(*key):
        return Opcodes(pickled(key)[0][2:-1] + b"Q")

    kind, size = reference("global", "tinydnn.nn", "Parameter"), (2,)
    values = [reference("tensor", "t"), reference("tensor", "t", kind, {"a": 1}), b"b", size]
    check(ours(edited(pickled([*values, reference("dtype", "int64")])[0], edits)))


NAMES = st.sampled_from(
    [
        *(f"builtins.{name}" for name in ("set", "frozenset", "bytearray", "complex", "list")),
        *(f"collections.{name}" for name in ("OrderedDict", "Counter", "defaultdict")),
        *(f"numpy.{name}" for name in ("dtype", "ndarray", "core.numeric._frombuffer")),
        *(f"numpy.core.multiarray.{name}" for name in ("scalar", "_reconstruct")),
        *(f"torch.{name}" for name in ("Size", "device", "Tensor", "FloatTensor", "int64")),
        *(f"torch._utils._rebuild_{name}" for name in ("tensor_v2", "parameter", "sparse_tensor")),
        "torch._tensor._rebuild_from_type_v2",
        "torch.nn.parameter.Parameter",
        "_codecs.encode",
    ]
).map(Name)
LEAVES = st.sampled_from(
    [None, True, 0, 1, -1, 2**62, 1.0, "", "latin1", "U1", b"\xff" * 8, (), (1,), {}, FLOAT]
)
CALLS = st.recursive(
    LEAVES | NAMES | st.sampled_from([tensor(ONE), Storage(ONE), tensor(np.zeros((1, 1), int))]),
    lambda inner: (
        st.lists(inner, max_size=5).map(tuple)
        | st.builds(Call, NAMES, st.lists(inner, max_size=6).map(tuple), st.none() | inner)
    ),
    max_leaves=12,
)


@many
@given(CALLS)
def test_the_allowed_functions_with_any_arguments(value):
    check(zipped(value))


VALID = [
    tensor(ONE),
    parameter(tensor(ONE)),
    sparse(tensor(np.zeros((1, 1), int)), tensor(np.ones(1)), (2,)),
    Name("numpy.core.multiarray.scalar")(FLOAT, bytes(8)),
    Name("numpy.core.numeric._frombuffer")(bytes(8), FLOAT, (1,), "C"),
    Name("numpy.dtype")("U1", False, True, state=(3, "<", None, None, None, 4, 4, 8)),
    array(1, (1,), FLOAT, False, bytes(8)),
    Name("torch.FloatTensor")(state=(Storage(ONE), 0, (2,), (1,))),
]


@many
@given(st.sampled_from(VALID), st.integers(0, 99), CALLS)
def test_a_proper_call_with_one_wrong_argument(call, place, value):
    function, arguments, state = call.parts
    parts = [*arguments, *(state or ())]
    parts[place % len(parts)] = value
    count = len(arguments)
    check(zipped(function(*parts[:count], state=tuple(parts[count:]) or None)))
