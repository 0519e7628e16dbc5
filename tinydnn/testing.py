"""Comparing results in your own tests."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from tinydnn._core import dtype
from tinydnn._ops.from_data import tensor
from tinydnn._tensor import Tensor

__all__ = ["assert_close"]

# Relative and absolute. Other dtypes must be equal.
_TOLERANCES = {
    dtype.float16: (1e-3, 1e-5),
    dtype.bfloat16: (1.6e-2, 1e-5),
    dtype.float32: (1.3e-6, 1e-5),
    dtype.float64: (1e-7, 1e-7),
}


def assert_close(
    actual: Any,
    expected: Any,
    *,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = False,
    check_device: bool = True,
    check_dtype: bool = True,
    check_layout: bool = True,
    check_stride: bool = False,
    msg: str | Callable[[str], str] | None = None,
) -> None:
    """Raise AssertionError unless ``|actual - expected| <= atol + rtol * |expected|`` throughout.

    It takes tensors, NumPy arrays, numbers and None, and sequences and dicts of them. The default
    tolerances follow the dtype, as PyTorch's do.
    """
    __tracebackhide__ = True
    if (rtol is None) != (atol is None):
        raise ValueError("assert_close: give both rtol and atol, or neither")
    if min(rtol or 0, atol or 0) < 0:
        raise ValueError(f"assert_close: rtol and atol must not be negative, got {rtol} and {atol}")

    def fault(a: Any, b: Any, place: str) -> str | None:
        if isinstance(a, Mapping) and isinstance(b, Mapping):
            if a.keys() != b.keys():
                return f"The keys{place} differ: {list(a)} and {list(b)}."
            keys = list(a)
        elif _is_sequence(a) and _is_sequence(b):
            if len(a) != len(b):
                return f"The lengths{place} differ: {len(a)} and {len(b)}."
            keys = list(range(len(a)))
        elif a is None or b is None:
            return None if a is b else f"One of the values{place} is None."
        else:
            a, b = _as_tensor(a), _as_tensor(b)
            for name, checked, ours, theirs in (
                ("shapes", True, tuple(a.shape), tuple(b.shape)),
                ("dtypes", check_dtype, a.dtype, b.dtype),
                ("layouts", check_layout, *("sparse" if x.is_sparse else "dense" for x in (a, b))),
                ("strides", check_stride, a.stride(), b.stride()),
            ):
                if checked and ours != theirs:
                    return f"The {name}{place} differ: {ours} and {theirs}."
            usual = zip(*(_TOLERANCES.get(x.dtype, (0, 0)) for x in (a, b)), strict=True)
            bounds = map(max, usual) if rtol is None or atol is None else (rtol, atol)
            return _mismatch(
                a.to_dense().detach(), b.to_dense().detach(), place, equal_nan, *bounds
            )
        faults = (fault(a[key], b[key], f"{place or ' at '}[{key!r}]") for key in keys)
        return next(filter(None, faults), None)

    if message := fault(actual, expected, ""):
        raise AssertionError(msg(message) if callable(msg) else msg or message)


def _is_sequence(value: Any) -> bool:
    return isinstance(value, Sequence) and not isinstance(value, str)


def _as_tensor(value: Any) -> Tensor:
    if not isinstance(value, (Tensor, np.ndarray, np.generic, int, float)):
        kind = f"{type(value).__module__}.{type(value).__name__}".removeprefix("builtins.")
        raise TypeError(f"assert_close: cannot compare a {kind} with the other; convert it first")
    return value if isinstance(value, Tensor) else tensor(np.asarray(value))


def _mismatch(
    a: Tensor, b: Tensor, place: str, equal_nan: bool, rtol: float, atol: float
) -> str | None:
    whole = not (a.is_floating_point() or b.is_floating_point())
    wrong = a != b if whole and not (rtol or atol) else ~a.isclose(b, rtol, atol, equal_nan)
    if not wrong.any():
        return None
    count, ours, theirs = int(wrong.sum()), a.double().numpy(), b.double().numpy()
    with np.errstate(all="ignore"):
        gaps = np.abs(ours - theirs)
        shares = gaps / np.abs(theirs)
    lines = [
        f"Tensor-likes{place} are not close!",
        f"Mismatched elements: {count} / {a.numel()} ({count / a.numel():.1%})",
    ]
    for kind, errors, bound in (("absolute", gaps, atol), ("relative", shares, rtol)):
        index = tuple(map(int, np.unravel_index(np.where(wrong, errors, -1).argmax(), a.shape)))
        lines.append(
            f"Greatest {kind} difference: {errors[index]:.3g} at index {index}, where "
            f"{a[index].item()} should be {b[index].item()} (up to {bound} allowed)"
        )
    return "\n".join(lines)
