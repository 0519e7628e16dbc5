"""Writing files in PyTorch's three formats without PyTorch, including ones that it never would."""

import io
import pickle
import struct
import tarfile
import zipfile
from collections import OrderedDict

import numpy as np

STORAGE_NAMES = {
    "bool": "Bool", "uint8": "Byte", "int8": "Char", "int16": "Short", "int32": "Int",
    "int64": "Long", "float16": "Half", "bfloat16": "BFloat16", "float32": "Float",
    "float64": "Double",
}  # fmt: skip


class Name:
    """A class or a function that need not exist here."""

    def __init__(self, path):
        self.module, _, self.name = path.rpartition(".")

    def __call__(self, *arguments, state=None):
        return Call(self, arguments, state)


class Call:
    def __init__(self, *parts):
        self.parts = parts

    def __reduce__(self):
        return self.parts


class Opcodes:
    """Bytes that go into the pickle as they are, and leave one value on its stack."""

    def __init__(self, data):
        self.data = data


class WithState:
    def __init__(self, value, state):
        self.value, self.state = value, state


class Storage:
    """`numel` is what the file claims, and `part` an old file's offset and length within it."""

    def __init__(self, values, location="cpu", numel=None):
        self.values, self.location, self.part = np.asarray(values), location, None
        self.numel = self.values.size if numel is None else numel
        self.kind = Name(f"torch.{STORAGE_NAMES[self.values.dtype.name]}Storage")


def tensor(values, shape=None, strides=None, offset=0, requires_grad=False):
    storage = values if isinstance(values, Storage) else Storage(values)
    shape = storage.values.shape if shape is None else shape
    if strides is None:
        strides = tuple(int(np.prod(shape[axis + 1 :])) for axis in range(len(shape)))
    rebuild = Name("torch._utils._rebuild_tensor_v2")
    return rebuild(storage, offset, shape, strides, requires_grad, OrderedDict())


def parameter(data, requires_grad=True):
    return Name("torch._utils._rebuild_parameter")(data, requires_grad, OrderedDict())


def sparse(indices, values, shape, coalesced=False):
    layout = Name("torch.serialization._get_layout")("torch.sparse_coo")
    parts = indices, values, Name("torch.Size")(shape), coalesced
    return Name("torch._utils._rebuild_sparse_tensor")(layout, parts)


class _Pickler(pickle._Pickler):
    def __init__(self, file, protocol, legacy):
        super().__init__(file, protocol)
        self.storages, self._legacy = {}, legacy

    def save(self, value, save_persistent_id=True):
        if isinstance(value, Name):
            self.write(f"c{value.module}\n{value.name}\n".encode())
        elif isinstance(value, Opcodes):
            self.write(value.data)
        elif isinstance(value, WithState):
            self.save(value.value)
            self.save(value.state)
            self.write(pickle.BUILD)
        else:
            super().save(value, save_persistent_id)

    def persistent_id(self, value):
        if not isinstance(value, Storage):
            return None
        key = self.storages.setdefault(id(value.values), (str(len(self.storages)), value))[0]
        part = value.part and (f"{key} part", *value.part)
        return "storage", value.kind, key, value.location, value.numel, *[part] * self._legacy


def pickled(value, protocol=2, legacy=False):
    """The pickle, and each storage's key and values."""
    pickler = _Pickler(file := io.BytesIO(), protocol, legacy)
    pickler.dump(value)
    return file.getvalue(), {key: each.values for key, each in pickler.storages.values()}


def archive(records, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(file := io.BytesIO(), "w", compression) as writer:
        for name, data in records.items():
            writer.writestr(zipfile.ZipInfo(f"model/{name}"), data, compression)
    return file.getvalue()


def records(value, protocol=2):
    data, storages = pickled(value, protocol)
    parts = {f"data/{key}": values.tobytes() for key, values in storages.items()}
    return {"data.pkl": data, **parts, "version": b"3\n"}


def zipped(value, protocol=2):
    return archive(records(value, protocol))


def legacy(value, protocol=2):
    data, storages = pickled(value, protocol, legacy=True)
    start = [pickle.dumps(each, protocol) for each in (0x1950A86A20F9469CFC6C, 1001, {})]
    keys = list(storages)[::-1]
    values = [_counted(storages[key]) for key in keys]
    return b"".join([*start, data, pickle.dumps(keys, protocol), *values])


def tarred(values, views, value):
    """One storage, and each view's (shape, strides, offset). `value` refers to them by `view`."""
    kind = Storage(values).kind
    storages = [pickled(each)[0] for each in (1, (7, "cpu", kind))]
    tensors = [pickled(len(views))[0]]
    for number, (shape, strides, offset) in enumerate(views):
        tensors.append(pickled((100 + number, 7, Name("torch.FloatTensor")))[0])
        tensors.append(struct.pack(f"<{2 * len(shape) + 2}q", len(shape), *shape, *strides, offset))
    members = {
        "sys_info": pickled({})[0],
        "pickle": pickled(value)[0],
        "tensors": b"".join(tensors),
        "storages": b"".join([*storages, _counted(values), pickled([])[0]]),
    }
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w", format=tarfile.PAX_FORMAT) as tar:
        for name, data in members.items():
            info = tarfile.TarInfo(name)
            info.size, info.mtime = len(data), 0.5  # a fraction needs an extended header
            tar.addfile(info, io.BytesIO(data))
    return file.getvalue()


def view(number):
    return Opcodes(b"U\x03%dQ" % (100 + number))


def _counted(values):
    return struct.pack("<q", values.size) + values.tobytes()
