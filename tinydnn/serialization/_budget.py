"""Keeping the work that a pickle asks for in proportion to the file's size.

A pickle can refer to one value again and again, at two bytes each time. Whatever copies or hashes
a value is therefore charged for the value's size.
"""

from __future__ import annotations

from collections.abc import Iterable

from tinydnn.serialization._safetensors import NotAllowed

_STEPS_PER_BYTE = 8
_FREE_STEPS = 1 << 16
_KEY_DEPTH = 50  # hashing a tuple recurses in C, with no limit
_KEYS_PER_HASH = 256
_STEPS_PER_ITEM = 6  # an item of a set or a dict takes far more memory than a byte does


class Budget:
    """The steps that are left to a file of `size` bytes."""

    def __init__(self, size: int) -> None:
        self._left = _STEPS_PER_BYTE * size + _FREE_STEPS
        self._keys: dict[int, list[object]] = {}

    def spend(self, steps: int) -> None:
        self._left -= steps
        if self._left < 0:
            raise out_of_proportion("copies or hashes the same values over and over")

    def spend_on_copying(self, values: Iterable[object]) -> None:
        for value in values:
            if isinstance(value, (list, tuple, dict)):
                self.spend(len(value) * _STEPS_PER_ITEM)
            elif isinstance(value, (str, bytes, bytearray)):
                self.spend(len(value))

    def spend_on_keys(self, keys: Iterable[object]) -> None:
        """Charge for putting `keys` into a dict or a set."""
        for key in keys:
            if type(key) is str:
                if len(key) > 255:  # its hash is kept, but it may be compared
                    self.spend(len(key) >> 6)
            elif type(key) is not int or key.bit_length() > 60:  # a small int is its own hash
                self._spend_on_hashing(key, 0)
                if isinstance(key, (int, float, complex, tuple, frozenset)):
                    self._note_hash(key)

    def _spend_on_hashing(self, key: object, depth: int) -> None:
        if isinstance(key, (tuple, frozenset)):
            if depth > _KEY_DEPTH:
                raise out_of_proportion("has a key that is nested too deeply")
            self.spend(len(key))
            for item in key:
                self._spend_on_hashing(item, depth + 1)
        elif isinstance(key, int):
            self.spend(key.bit_length() >> 6)
        elif isinstance(key, (str, bytes)):
            self.spend(len(key) >> 6)

    def _note_hash(self, key: object) -> None:
        """Numbers have known hashes, so a file could make all its keys collide."""
        alike = self._keys.setdefault(hash(key), [])
        for other in alike:
            if other is key or (type(other) is type(key) and other == key):
                return
            self._spend_on_hashing(other, 0)
        alike.append(key)
        if len(alike) > _KEYS_PER_HASH:
            raise out_of_proportion("has hundreds of keys with one hash")


def out_of_proportion(cause: str) -> NotAllowed:
    return NotAllowed(
        f"{cause}, which would take time or memory out of all proportion to its size. If you "
        "trust the file, pass weights_only=False"
    )
