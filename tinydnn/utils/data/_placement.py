"""How many workers a loader needs, judged by what the dataset's code names and whether it writes.

Timing or a trial read would judge better, but workers have their own random numbers and their own
copies of the dataset. So the choice must be the same on every run, and must not run users' code.
"""

from __future__ import annotations

import collections
import contextlib
import dis
import functools
import inspect
import multiprocessing
import numbers
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from tinydnn._core import dtype
from tinydnn._tensor import Tensor
from tinydnn.utils.data._batches import reads_batches
from tinydnn.utils.data._collate import default_collate, default_convert
from tinydnn.utils.data._fetching import reads_like
from tinydnn.utils.data._worker_info import get_worker_info
from tinydnn.utils.data.dataset import (
    ConcatDataset,
    IterableDataset,
    StackDataset,
    Subset,
    TensorDataset,
)


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# These cost no more than sending their results would, draw no random numbers and read no files.
# None changes its argument, since with workers such a change would end with the epoch.
_QUICK = _words("""
    FloatTensor IndexError LongTensor Tensor arange array as_tensor asarray astype bool cat
    clone concatenate contiguous copy detach dict div double dtype enumerate expand_dims flatten
    float float32 float64 from_numpy full functional get int int32 int64 is_tensor isinstance item
    items iter keys len list long max min newaxis nn ones one_hot pad pad_sequence permute range
    reshape rnn shape size slice sorted squeeze stack str sum tensor to tolist transpose tuple type
    uint8 unsqueeze utils values view zeros zeros_like zip T
""")
_SEEDING = _words("get_state initial_seed int manual_seed random seed")
_WRITES = _words("""
    DELETE_ATTR DELETE_SUBSCR STORE_ATTR STORE_GLOBAL STORE_SLICE STORE_SUBSCR
""")
_DICTS = dict, collections.OrderedDict, collections.defaultdict
_MOST_DEPTH = 8
_NEVER_ASK = _words("numpy pandas PIL scipy sklearn tinydnn") | sys.stdlib_module_names - {
    "__main__"
}


def worker_count(wanted: int, dataset: Any, collate: Any, initialize: Any) -> int:
    if multiprocessing.current_process().daemon:  # which may not have children
        return 0
    if initialize is not None and not _uses_only(_SEEDING, initialize):
        return wanted
    is_stream = isinstance(dataset, IterableDataset)
    if is_stream and _asks_for_worker([dataset, initialize], {}):
        return wanted
    collates_quickly = collate in (default_collate, default_convert) or _uses_only(_QUICK, collate)
    if collates_quickly and _is_in_memory(dataset):
        return 0
    return 1 if is_stream else wanted  # each further one would repeat the stream


def _is_in_memory(value: Any, depth: int = 0) -> bool:
    """Whether indexing it, and then what it holds, only looks things up."""
    if depth > _MOST_DEPTH:
        return False
    kind, inner = type(value), functools.partial(_is_in_memory, depth=depth + 1)
    if kind in (list, tuple, *_DICTS):
        return inner(next(iter(value.values() if kind in _DICTS else value), None))
    if kind is np.ndarray or isinstance(value, (Tensor, numbers.Number, str, bytes, range, dtype)):
        return True
    if value is None or reads_like(value, TensorDataset):
        return True
    if reads_like(value, Subset):
        return inner(value.dataset)
    if reads_like(value, ConcatDataset):
        return all(map(inner, value.datasets))
    if reads_like(value, StackDataset):
        parts = value.datasets
        return all(map(inner, parts.values() if isinstance(parts, dict) else parts))
    if isinstance(value, IterableDataset):
        return _uses_only(_QUICK, kind.__iter__, value, depth + 1)
    if reads_batches(value):
        return bool(value._batches_are_quick())
    read_many = inspect.getattr_static(value, "__getitems__", None)
    return _uses_only(_QUICK, read_many or getattr(kind, "__getitem__", None), value, depth + 1)


def _uses_only(allowed: frozenset[str], function: Any, owner: Any = None, depth: int = 0) -> bool:
    """Whether each name in a function is allowed, or means data in memory or another such function.

    `owner` is its ``self``.
    """
    if not isinstance(function, FunctionType) or depth > _MOST_DEPTH:
        return False
    if allowed is _QUICK and _may_write(function.__code__):
        return False
    scope = _scope(function)
    for name in {*_names(function.__code__), *function.__code__.co_freevars}:
        value = inspect.getattr_static(owner, name, scope.get(name, scope))
        if value is scope or (name in allowed and _package(value) in ("tinydnn", "numpy")):
            is_allowed = name in allowed
        elif isinstance(value, ModuleType):
            is_allowed = _package(value) in ("tinydnn", "numpy", *allowed)
        else:
            is_allowed = _is_in_memory(value, depth + 1)
            is_allowed = is_allowed or _uses_only(allowed, value, owner, depth + 1)
        if not is_allowed:
            return False
    return True


def _asks_for_worker(value: Any, seen: dict[int, object], depth: int = 0) -> bool:
    """Whether ``get_worker_info`` is named in a function, a stream's methods, or what they use."""
    if value is get_worker_info:
        return True
    if id(value) in seen or depth > 2 * _MOST_DEPTH or _package(value) in _NEVER_ASK:
        return False
    seen[id(value)] = value
    parts: list[Any] = []
    if isinstance(value, FunctionType):
        if "get_worker_info" in (names := sorted(_names(value.__code__))):
            return True
        scope = _scope(value)
        parts = [scope.get(name) for name in (*names, *value.__code__.co_freevars)]
        modules = [vars(each) for each in parts if isinstance(each, ModuleType)]
        parts += [module.get(name) for module in modules for name in names]
    elif isinstance(value, (list, tuple)):
        parts = list(value[:100])
    elif isinstance(value, functools.partial):
        parts = [value.func, value.args]
    elif isinstance(value, property):
        parts = [value.fget]
    elif isinstance(value, (staticmethod, classmethod)) or inspect.ismethod(value):
        parts = [value.__func__]
    elif isinstance(value, type):
        parts = [member for base in value.__mro__[:-1] for member in vars(base).values()]
    elif not isinstance(value, Tensor) and (hasattr(type(value), "__iter__") or callable(value)):
        parts = [type(value), *getattr(value, "__dict__", {}).values()]
    return any(_asks_for_worker(each, seen, depth + 1) for each in parts)


@functools.lru_cache
def _may_write(code: CodeType) -> bool:
    """Whether it assigns to an item or an attribute, or uses ``+=``, its kin or ``out=``."""
    for each in dis.get_instructions(code):
        is_augmented = each.opname == "BINARY_OP" and each.argrepr.endswith("=")
        if is_augmented or each.opname in _WRITES or each.opname.startswith("INPLACE_"):
            return True
        if each.opname == "STORE_DEREF" and each.argval in code.co_freevars:
            return True
    return any(
        _may_write(each) if isinstance(each, CodeType) else type(each) is tuple and "out" in each
        for each in code.co_consts
    )


def _names(code: CodeType) -> Iterator[str]:
    """The globals and attributes that code names, in its comprehensions and lambdas too."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _scope(function: FunctionType) -> collections.ChainMap[str, Any]:
    scope = collections.ChainMap({}, function.__globals__)
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # it has no value yet
            scope[name] = cell.cell_contents
    return scope


def _package(value: Any) -> str:
    """The top-level package of a module, a function or a class."""
    if isinstance(value, ModuleType):
        return value.__name__.partition(".")[0]
    is_definition = isinstance(value, type) or inspect.isroutine(value)
    return str(getattr(value, "__module__", "")).partition(".")[0] if is_definition else ""
