"""The zip and tar archives that hold PyTorch's pickles and storages."""

from __future__ import annotations

import io
import struct
import zipfile
import zlib
from typing import IO

from tinydnn.serialization._safetensors import Unreadable, damaged, fill, truncated

_MOST_EXPANSION = 32  # weights hardly compress, but zeros do by a thousand times
_FREE_BYTES = 1 << 24
_TAR_BLOCK = 512
_ZIP_FAULTS = (
    EOFError,
    NotImplementedError,
    OverflowError,
    ValueError,
    struct.error,
    zipfile.BadZipFile,
    zlib.error,
)


class Zip:
    """The records of a zip archive that ends at the position `end`, by name within its folder."""

    def __init__(self, file: IO[bytes], end: int) -> None:
        self._file, self._end, start = file, end, file.tell()
        try:
            self._archive = zipfile.ZipFile(file)
        except _ZIP_FAULTS as error:
            raise Unreadable(
                f"is a zip archive that is truncated or damaged ({error}); copy it again, or use "
                "an earlier one"
            ) from None
        listed = self._archive.infolist()
        self.records = {each.filename.partition("/")[2]: each for each in listed}
        self.size = sum(each.file_size for each in listed)
        # Records may overlap, so that each is within the file but their sum is far larger.
        if sum(each.compress_size for each in listed) > end - start or not all(
            start <= each.header_offset < end for each in listed
        ):
            raise damaged("its records do not fit into it")
        if self.size > _MOST_EXPANSION * (end - start) + _FREE_BYTES:
            raise Unreadable(
                f"was compressed after it was saved, and would expand to {self.size:,} bytes. If "
                "you trust the file, unzip it and pack it again with `zip -0 -r`"
            )
        self._has_checksums = any(each.CRC for each in listed)  # torch.save can leave them all out

    def length(self, name: str) -> int:
        if name not in self.records:
            raise damaged(f"it lacks the record {name[:40]!a}")
        return self.records[name].file_size

    def read(self, name: str) -> bytes:
        data = bytearray(self.length(name))
        self.read_into(name, memoryview(data))
        return bytes(data)

    def read_into(self, name: str, target: memoryview) -> None:
        """Fill `target`, which is as long as the record."""
        record = self.records[name]
        if record.flag_bits & 1 or record.compress_type not in (0, zipfile.ZIP_DEFLATED):
            raise Unreadable("is encrypted, or compressed in a way that torch.load cannot read")
        try:
            if record.compress_type == zipfile.ZIP_DEFLATED:
                with self._archive.open(record) as file:
                    checksum = fill(file, target, True, record.header_offset)
            else:  # zipfile would take ten times as long to open it, and copy each block
                self._file.seek(record.header_offset)
                magic, *lengths = struct.unpack("<4s22xHH", self._file.read(30))
                if magic != b"PK\x03\x04" or record.compress_size != len(target):
                    raise ValueError("its header is invalid")
                self._file.seek(sum(lengths), io.SEEK_CUR)
                checksum = fill(self._file, target, True, self._file.tell())
        except _ZIP_FAULTS as error:
            raise damaged(f"the record {name[:40]!a}: {error}") from None
        if checksum != record.CRC and self._has_checksums:
            raise damaged(f"the checksum of the record {name[:40]!a} does not match")


def is_tar(start: bytes) -> bool:
    return start[257:262] == b"ustar"


def tar_members(file: IO[bytes], end: int) -> dict[bytes, int]:
    """Where each member starts. tarfile would trust the sizes in the extended headers."""
    members = {}
    while is_tar(header := file.read(_TAR_BLOCK)):
        digits = header[124:136].strip(b"\0 ")
        if not digits or digits.strip(b"01234567"):
            raise damaged("the size of a member is not a number")
        members[header[:100].rstrip(b"\0")] = start = file.tell()
        if start + (size := int(digits, 8)) > end:
            raise truncated(end)
        file.seek(start + size + -size % _TAR_BLOCK)
    return members
