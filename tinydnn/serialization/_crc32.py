"""zlib's CRC-32, at several times its speed. zlib alone takes longer than reading the file."""

from __future__ import annotations

import zlib

from tinydnn import _core

_ONES = 0xFFFFFFFF  # zlib inverts the register before and after
_LEAST_FOLDED = 4096


def crc32(data: bytes | memoryview, checksum: int = 0) -> int:
    """The checksum of all that came before, and then `data`."""
    if len(data) < _LEAST_FOLDED:
        return zlib.crc32(data, checksum)
    whole, end = memoryview(data), len(data) // 64 * 64
    if folded := _core.fold_for_crc32(whole[:end], checksum ^ _ONES):
        return zlib.crc32(whole[end:], zlib.crc32(folded, _ONES))
    return zlib.crc32(data, checksum)
