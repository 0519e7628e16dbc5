"""Reading the three formats that ``torch.save`` has written: zip, a row of pickles, and tar."""

from __future__ import annotations

import contextlib
import io
import shutil
import struct
import sys
import tempfile
from collections.abc import Callable, Iterator
from typing import IO, Any

import numpy as np

from tinydnn._autograd.tape import wrap
from tinydnn._core import Array, dtype
from tinydnn._tensor import Tensor
from tinydnn.serialization import _torch_tensors
from tinydnn.serialization._plain import count, expect
from tinydnn.serialization._rules import Rules
from tinydnn.serialization._safetensors import (
    Unreadable,
    as_bytes,
    damaged,
    fill,
    read_up_to,
    truncated,
)
from tinydnn.serialization._torch_archives import Zip, is_tar, tar_members
from tinydnn.serialization._torch_modules import adapt
from tinydnn.serialization._torch_rules import TorchRules
from tinydnn.serialization._tree import allocate, blaming_the_file, shared_bits
from tinydnn.serialization._unpickler import Unpickler, unpickler

_MAGIC, _PROTOCOL = 0x1950A86A20F9469CFC6C, 1001


def read(file: IO[bytes], start: bytes, trusted: bool, encoding: str) -> Any:
    """What a file holds, whose first bytes, `start`, have been read."""
    kind: type[_Zipped | _Pickled | _Tarred] = _Zipped if start[:4] == b"PK\3\4" else _Pickled
    if kind is _Pickled and start[0] != 0x80:
        kind, start = _Tarred, start + read_up_to(file, 512)
        if not is_tar(start):
            raise Unreadable(
                "is not a safetensors file or one from torch.save, or its start is damaged"
            )
    with _rewound(file, start) as whole:
        position = whole.tell()
        whole.seek(0, io.SEEK_END)
        end = whole.tell()
        whole.seek(position)
        return kind(whole, end, trusted, encoding).read()


@contextlib.contextmanager
def _rewound(file: IO[bytes], start: bytes) -> Iterator[IO[bytes]]:
    """The file from `start` on. One that is slow to seek, or cannot, is copied to the disk."""
    raw = file.raw if isinstance(file, (io.BufferedReader, io.BufferedRandom)) else file
    if isinstance(raw, (io.BytesIO, io.FileIO)) and file.seekable():
        file.seek(-len(start), io.SEEK_CUR)
        yield file
        return
    with tempfile.TemporaryFile() as copy:
        copy.write(start)
        shutil.copyfileobj(file, copy)
        copy.seek(0)
        yield copy


class _Format:
    def __init__(self, file: IO[bytes], end: int, trusted: bool, encoding: str) -> None:
        self._file, self._end, self._trusted, self._encoding = file, end, trusted, encoding
        self._unclaimed = end - file.tell()
        # Arrays, since a pickle can give a tensor other memory before the values are read into it.
        self._storages: dict[str, Array] = {}

    def _rules(self, size: int) -> TorchRules:
        return TorchRules(size, self._trusted, self._encoding, self._storage)

    def _storage(self, key: Any) -> Tensor:
        raise NotImplementedError

    def _new_storage(self, key: str, kind: Any, numel: Any) -> Tensor:
        """All storages together are no larger than the file."""
        self._unclaimed -= count(numel) * expect(kind, dtype).itemsize
        if self._unclaimed < 0:
            raise Unreadable(
                "is truncated or damaged, since its tensors are larger than the file; copy it "
                "again, or use an earlier one"
            )
        self._storages[key] = allocate("a tensor", (numel,), kind)
        return wrap(self._storages[key])

    def _known_storage(self, key: str, kind: Any, numel: Any) -> Tensor:
        storage = wrap(self._storages[key])
        if storage.dtype is kind and storage.numel() == count(numel):
            return storage
        if storage.numel() or numel:
            raise ValueError("a storage has two sizes or dtypes")
        return storage.to(expect(kind, dtype))  # empty storages all have the same key

    def _fill_storage(self, storage: Tensor) -> None:
        """The older formats' values are little-endian on any machine."""
        values = shared_bits(storage._array)
        fill(self._file, as_bytes(values), False, self._file.tell())
        _settle(values, "little")

    def _integers(self, number: int) -> tuple[int, ...]:
        if len(data := self._file.read(8 * number)) < 8 * number:
            raise truncated(self._end)
        return struct.unpack(f"<{number}q", data)


class _Zipped(_Format):
    """Since PyTorch 1.6: a pickle and each storage are records of a zip archive."""

    def read(self) -> Any:
        self._archive = archive = Zip(self._file, self._end)
        if "constants.pkl" in archive.records:
            raise Unreadable(
                "is a TorchScript archive, which tinydnn cannot run. In PyTorch, save "
                "torch.jit.load(path).state_dict()"
            )
        if "data.pkl" not in archive.records:
            raise Unreadable("is a zip archive that torch.save did not write, or is damaged")
        self._unclaimed = archive.size
        is_big = "byteorder" in archive.records and archive.read("byteorder") == b"big"
        self._byteorder = "big" if is_big else "little"
        data = archive.read("data.pkl")
        reader = unpickler(io.BytesIO(data), len(data), self._rules(archive.size))
        result = reader.load()
        adapt(reader.objects())
        self._file.seek(self._end)
        return result

    def _storage(self, key: Any) -> Tensor:
        _, kind, name, _, numel = expect(key, tuple)
        if expect(name, str) in self._storages:
            return self._known_storage(name, kind, numel)
        record = f"data/{name}"
        if self._archive.length(record) != count(numel) * expect(kind, dtype).itemsize:
            raise damaged(f"the record {record[:40]!a} does not have its storage's size")
        storage = self._new_storage(name, kind, numel)
        values = shared_bits(storage._array)
        self._archive.read_into(record, as_bytes(values))
        _settle(values, self._byteorder)
        return storage


class _Pickled(_Format):
    """Until PyTorch 1.5: three pickles about the file, the object, the keys, and the values."""

    def read(self) -> Any:
        size = self._unclaimed
        self._check_start(Rules(size, False))
        rules = self._rules(size)
        waiting = rules.waiting = list[Callable[[], object]]()
        reader = Unpickler(self._file, self._end, rules)
        result = reader.load()
        keys = Unpickler(self._file, self._end, Rules(size, False)).load()
        with blaming_the_file():
            if sorted(expect(key, str) for key in expect(keys, list)) != sorted(self._storages):
                raise ValueError("its storages are not those that its tensors use")
        for key in keys:
            if self._integers(1) != (self._storages[key].numel,):
                raise damaged("a storage has two sizes")
            self._fill_storage(wrap(self._storages[key]))
        with blaming_the_file():
            for step in waiting:
                step()
        adapt(reader.objects())
        return result

    def _check_start(self, rules: Rules) -> None:
        magic = _MAGIC.to_bytes(10, "little")
        start = self._file.tell()
        first = self._file.read(32)
        if magic not in first and len(first) == 32:
            raise Unreadable(
                "is a pickle that torch.save did not write, or its start is damaged. If you trust "
                "the file, open it with pickle.load"
            )
        self._file.seek(start)
        found = [Unpickler(self._file, self._end, rules).load() for _ in range(3)]
        if found[:2] != [_MAGIC, _PROTOCOL]:
            raise damaged("it does not start as torch.save's files do")

    def _storage(self, key: Any) -> Tensor:
        _, kind, name, _, numel, part = expect(key, tuple)
        known = expect(name, str) in self._storages
        storage = (self._known_storage if known else self._new_storage)(name, kind, numel)
        if part is None:
            return storage
        _, offset, length = expect(part, tuple)
        return _torch_tensors.tensor(storage, offset, (length,), (1,))


class _Tarred(_Format):
    """PyTorch 0.1, and so the first published ResNets: storages, tensors and a pickle, in a tar."""

    def read(self) -> Any:
        self._tar_rules = rules = self._rules(self._unclaimed)
        members = tar_members(self._file, self._end)
        if not {b"storages", b"tensors", b"pickle"} <= members.keys():
            raise Unreadable("is a tar archive that torch.save did not write, or is damaged")
        with blaming_the_file():
            self._file.seek(members[b"storages"])
            self._read_storages()
            self._file.seek(members[b"tensors"])
            self._read_tensors()
        self._file.seek(members[b"pickle"])
        reader = Unpickler(self._file, self._end, rules)
        result = reader.load()
        adapt(reader.objects())
        return result

    def _next(self) -> Any:
        return Unpickler(self._file, self._end, self._tar_rules).load()

    def _read_storages(self) -> None:
        for _ in range(count(self._next())):
            key, _, kind = expect(self._next(), tuple)
            self._fill_storage(self._new_storage(_key(key), kind, *self._integers(1)))
        for part in expect(self._next(), list):
            key, whole, offset, length = expect(part, tuple)
            view = _torch_tensors.tensor(self._storage(whole), offset, (length,), (1,))
            self._storages[_key(key)] = view._array

    def _read_tensors(self) -> None:
        for _ in range(count(self._next())):
            key, storage, _ = expect(self._next(), tuple)
            rank = self._integers(1)[0] & 0xFFFFFFFF
            if rank > 64:
                raise ValueError(f"a shape has {rank} dims")
            *sizes, offset = self._integers(2 * rank + 1)
            shape, strides = (sizes[:rank], sizes[rank:]) if rank else ([0], [1])  # no dims: empty
            view = _torch_tensors.tensor(self._storage(storage), offset, shape, strides)
            self._storages[_key(key)] = view._array

    def _storage(self, key: Any) -> Tensor:
        return wrap(self._storages[_key(key)])


def _key(key: Any) -> str:
    return key if type(key) is str else str(count(key))


def _settle(values: Any, byteorder: str) -> None:
    """Make values that were just read fit for the kernels."""
    if byteorder != sys.byteorder:
        values.byteswap(inplace=True)
    if values.dtype == np.bool_:
        np.minimum(bits := values.view(np.uint8), 1, out=bits)
