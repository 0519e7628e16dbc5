"""Reading a pickle under a set of rules.

Restricting ``pickle.Unpickler.find_class`` is not enough for a file from a stranger: that reader
allocates whatever a length or a memo index says, sets attributes on any object, and hashes any key.
"""

from __future__ import annotations

import pickle
import struct
from collections.abc import Callable
from typing import IO, Any

from tinydnn.serialization._plain import expect
from tinydnn.serialization._rules import Rules
from tinydnn.serialization._safetensors import damaged, truncated

_LONGEST_LINE = 4096
_FAULTS = (
    ArithmeticError,
    AttributeError,
    LookupError,
    RuntimeError,
    TypeError,
    ValueError,
    struct.error,
)
_CONSTANTS = {b"N": None, pickle.NEWTRUE: True, pickle.NEWFALSE: False, pickle.EMPTY_TUPLE: ()}
_EMPTY = {pickle.EMPTY_LIST: list, pickle.EMPTY_DICT: dict, pickle.EMPTY_SET: set}
_NUMBERS = {
    pickle.BININT2: struct.Struct("<H"),
    pickle.BININT: struct.Struct("<i"),
    pickle.BINFLOAT: struct.Struct(">d"),
}
_TUPLES = {pickle.TUPLE1: 1, pickle.TUPLE2: 2, pickle.TUPLE3: 3}
_UNSET = object()


def _text(data: bytes) -> str:
    return data.decode("utf-8", "surrogatepass")


def _integer(data: bytes) -> int:
    return int.from_bytes(data, "little", signed=True)


class Unpickler:
    """Reads pickles that share a memo from a file that ends at the position `end`."""

    def __init__(self, file: IO[bytes], end: int, rules: Rules) -> None:
        self._file, self._end, self._rules = file, end, rules
        self._start = file.tell()
        self._memo: list[Any] = []
        # For each opcode, the width of the length that follows it, and what the bytes then mean.
        self._counted: dict[bytes, tuple[int, Callable[[bytes], Any]]] = {
            pickle.SHORT_BINUNICODE: (1, _text),
            pickle.BINUNICODE: (4, _text),
            pickle.BINUNICODE8: (8, _text),
            pickle.SHORT_BINBYTES: (1, bytes),
            pickle.BINBYTES: (4, bytes),
            pickle.BINBYTES8: (8, bytes),
            pickle.BYTEARRAY8: (8, bytearray),
            pickle.SHORT_BINSTRING: (1, self._old_string),
            pickle.BINSTRING: (4, self._old_string),
            pickle.LONG1: (1, _integer),
            pickle.LONG4: (4, _integer),
        }

    def objects(self) -> list[Any]:
        """Every object that has been made."""
        return self._memo

    def load(self) -> Any:
        try:
            return self._run()
        except _FAULTS as error:
            if self._file.tell() >= self._end:
                raise truncated(self._end) from error
            if self._rules.trusted:  # the fault may well be in the user's classes
                raise
            raise damaged(f"its pickle is invalid: {str(error)[:200]}") from error

    def _run(self) -> Any:
        read, memo, counted = self._file.read, self._memo, self._counted
        stack: list[Any] = []
        outer: list[list[Any]] = []  # the stacks that marks have set aside
        # The commonest opcodes come first, and as literals, since this loop is the reader's cost.
        while True:
            code = read(1)
            if code == b"K":  # BININT1
                stack.append(read(1)[0])
            elif code == b"r" or code == b"q":  # LONG_BINPUT, BINPUT
                index = int.from_bytes(read(4 if code == b"r" else 1), "little")
                if index == len(memo):
                    memo.append(stack[-1])
                else:
                    self._put(index, stack[-1])
            elif code == b"h" or code == b"j":  # BINGET, LONG_BINGET
                value = memo[read(1)[0] if code == b"h" else int.from_bytes(read(4), "little")]
                if value is _UNSET:
                    raise ValueError("it refers to a value that it never made")
                stack.append(value)
            elif number := _NUMBERS.get(code):
                stack.append(number.unpack(read(number.size))[0])
            elif code in counted:
                width, convert = counted[code]
                stack.append(convert(self._read(int.from_bytes(read(width), "little"))))
            elif code == b"(":  # MARK
                outer.append(stack)
                stack = []
            elif code == b"t":  # TUPLE
                items, stack = stack, outer.pop()
                stack.append(tuple(items))
            elif code == b"R":  # REDUCE
                arguments = stack.pop()
                stack[-1] = self._rules.call(stack[-1], arguments)
            elif code in _CONSTANTS:
                stack.append(_CONSTANTS[code])
            elif length := _TUPLES.get(code):
                if len(stack) < length:
                    raise ValueError("a tuple lacks items")
                stack[-length:] = [tuple(stack[-length:])]
            elif code == b"\x94":  # MEMOIZE
                memo.append(stack[-1])
            elif code in _EMPTY:
                stack.append(_EMPTY[code]())
            elif code in (pickle.APPENDS, pickle.SETITEMS, pickle.ADDITEMS):
                items, stack = stack, outer.pop()
                self._add(code, stack[-1], items)
            elif code in (pickle.FROZENSET, pickle.POP_MARK):
                items, stack = stack, outer.pop()
                if code == pickle.FROZENSET:
                    stack.append(frozenset(self._keys(items)))
            elif code == pickle.STOP:
                return stack.pop()
            else:
                self._run_other(code, stack)

    def _run_other(self, code: bytes, stack: list[Any]) -> None:
        rules = self._rules
        match code:
            case pickle.BINPERSID:
                stack.append(rules.persistent_load(stack.pop()))
            case pickle.APPEND:
                self._add(pickle.APPENDS, stack[-2], [stack.pop()])
            case pickle.SETITEM:
                self._add(pickle.SETITEMS, stack[-3], [stack.pop(-2), stack.pop()])
            case pickle.BUILD:
                rules.restore(stack[-2], stack.pop())
            case pickle.NEWOBJ:
                stack.append(rules.new(stack.pop(-2), stack.pop(), {}))
            case pickle.NEWOBJ_EX:
                stack.append(rules.new(stack.pop(-3), stack.pop(-2), stack.pop()))
            case pickle.GLOBAL:
                stack.append(rules.find_class(self._line(), self._line()))
            case pickle.STACK_GLOBAL:
                module, name = expect(stack.pop(-2), str), expect(stack.pop(), str)
                rules.budget.spend((len(module) + len(name)) >> 6)
                stack.append(rules.find_class(module, name))
            case pickle.INT | pickle.LONG:  # Python 2's wide integers, and protocol 1's bools
                line = self._line()
                stack.append(line == "01" if line in ("00", "01") else int(line.removesuffix("L")))
            case pickle.POP:
                stack.pop()
            case pickle.PROTO | pickle.FRAME:
                self._read(1 if code == pickle.PROTO else 8)
            case b"":
                raise truncated(self._end)
            case _:
                raise damaged(f"its pickle has the unknown opcode {code!r}")

    def _add(self, code: bytes, target: Any, items: list[Any]) -> None:
        self._rules.check_container(target)
        if code == pickle.SETITEMS:
            if isinstance(target, list):
                raise TypeError("a list is given keys")
            for key, value in zip(self._keys(items[::2]), items[1::2], strict=True):
                target[key] = value
        elif code == pickle.ADDITEMS:
            for item in self._keys(items):
                target.add(item)
        elif hasattr(target, "extend"):
            target.extend(items)
        else:
            for item in items:
                target.append(item)

    def _keys(self, keys: list[Any]) -> list[Any]:
        if not self._rules.trusted:
            self._rules.budget.spend_on_keys(keys)
        return keys

    def _put(self, index: int, value: object) -> None:
        """Python 2 counts from 1, and an optimized pickle skips numbers."""
        if index > self._file.tell() - self._start + 255:
            raise ValueError("it numbers more values than it has bytes")
        self._memo += [_UNSET] * (index + 1 - len(self._memo))
        self._memo[index] = value

    def _read(self, length: int) -> bytes:
        fits = length < 1 << 16 or length <= self._end - self._file.tell()
        if not fits or len(data := self._file.read(length)) < length:
            raise truncated(self._end)
        return data

    def _line(self) -> str:
        line = self._file.readline(_LONGEST_LINE)
        if not line.endswith(b"\n"):
            raise ValueError("a name has no end")
        return line[:-1].decode()

    def _old_string(self, data: bytes) -> str | bytes:
        """Python 2 had one type for text and for bytes."""
        try:
            return data.decode(self._rules.encoding)
        except UnicodeDecodeError:
            return data


class _TrustingUnpickler(pickle.Unpickler):
    """Python's own reader, which is many times faster on long lists."""

    def __init__(self, file: IO[bytes], rules: Rules) -> None:
        super().__init__(file, encoding=rules.encoding)
        self._rules = rules

    def find_class(self, module: str, name: str) -> Any:
        return self._rules.find_class(module, name)

    def persistent_load(self, key: Any) -> Any:
        return self._rules.persistent_load(key)

    def objects(self) -> list[Any]:
        return list(self.memo.copy().values())


def unpickler(file: IO[bytes], end: int, rules: Rules) -> Unpickler | _TrustingUnpickler:
    """The fastest reader that keeps to the rules, for a pickle that Python 3 wrote."""
    return _TrustingUnpickler(file, rules) if rules.trusted else Unpickler(file, end, rules)
