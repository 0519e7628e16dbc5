"""NumPy's functions and ufuncs, when a tensor is among their arguments."""

from __future__ import annotations

from typing import Any

import numpy as np

from tinydnn._core import Array
from tinydnn._numpy import DTYPES

# NumPy would call a tensor's method of the same name, which only for these means the same.
_METHODS = {np.transpose, np.swapaxes, np.squeeze, np.reshape, np.clip, np.round}
# These write to their first argument, whose name differs.
_WRITERS: dict[Any, str] = {
    np.copyto: "dst", np.fill_diagonal: "a", np.place: "arr", np.put: "a",
    np.put_along_axis: "arr", np.putmask: "a",
}  # fmt: skip
# What `array + tensor` and its kin call, and the tensor's operator that answers.
_REFLECTED: dict[Any, str] = {
    np.add: "__radd__", np.subtract: "__rsub__", np.multiply: "__rmul__",
    np.divide: "__rtruediv__", np.floor_divide: "__rfloordiv__", np.remainder: "__rmod__",
    np.power: "__rpow__", np.matmul: "__rmatmul__", np.bitwise_and: "__rand__",
    np.bitwise_or: "__ror__", np.bitwise_xor: "__rxor__",
}  # fmt: skip
_MIRRORED: dict[Any, str] = {
    np.equal: "__eq__", np.not_equal: "__ne__", np.less: "__gt__", np.less_equal: "__ge__",
    np.greater: "__lt__", np.greater_equal: "__le__",
}  # fmt: skip


def _is_tensor(value: object) -> bool:
    return isinstance(getattr(value, "_array", None), Array)


def _plain(value: Any) -> Any:
    return np.asarray(value) if _is_tensor(value) else value


def _destination(op: str, value: Any) -> Any:
    """`value` for NumPy to write to. Backward learns of the write from a tensor's version."""
    if not _is_tensor(value):
        return value
    if value.is_sparse:
        raise NotImplementedError(f"{op}: not defined for sparse tensors; use to_dense()")
    if value._array.read_only:  # a ufunc's `at` may not check
        raise ValueError(f"{op}: the tensor's memory is read-only; clone() it first")
    shared = np.asarray(value)
    value._array.bump_version()
    return shared


def call_numpy(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """One of NumPy's functions, on arguments among which is a tensor."""
    op, first = function.__name__, _WRITERS.get(function)
    if function is np.nan_to_num and not (args[1] if args[1:] else kwargs.get("copy", True)):
        first = "x"
    if first and args:
        args = (_destination(op, args[0]), *args[1:])
    kwargs = {
        name: _destination(op, each) if name in ("out", first) else each
        for name, each in kwargs.items()
    }
    if function not in _METHODS:
        args = tuple(map(_plain, args))
        kwargs = {name: _plain(each) for name, each in kwargs.items()}
    return np.empty(0).__array_function__(function, [np.ndarray], args, kwargs)


def call_ufunc(
    tensor: Any, ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    """A ufunc with `tensor` among its arguments. It writes to `out`, or else gives tensors."""
    left, name = inputs[0], _REFLECTED.get(ufunc) or _MIRRORED.get(ufunc)
    if name and method == "__call__" and not kwargs and isinstance(left, (np.ndarray, np.generic)):
        if ufunc in _MIRRORED and not left.ndim:  # NumPy makes an array of a scalar to compare it
            left = np.asarray(left)[()]
        if not left.ndim or left.dtype in DTYPES or left.dtype.name == "bfloat16":
            return getattr(tensor, name)(left)
    op, given = ufunc.__name__, kwargs.get("out", (None,) * ufunc.nout)
    inputs = (_destination(op, left) if method == "at" else _plain(left), *map(_plain, inputs[1:]))
    kwargs = {key: _plain(each) for key, each in kwargs.items()}
    if "out" in kwargs:
        kwargs["out"] = tuple(_destination(op, each) for each in given)
    found = getattr(ufunc, method)(*inputs, **kwargs)

    def result(values: Any, out: Any) -> Any:
        if out is None and isinstance(values, (np.ndarray, np.generic)):
            return tensor.__array_wrap__(values)
        return values if out is None else out

    return tuple(map(result, found, given)) if ufunc.nout > 1 else result(found, given[0])
