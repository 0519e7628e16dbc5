"""Finding the first op that makes a NaN. While it is off, ops and kernels do nothing for it."""

from __future__ import annotations

import linecache
import threading
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from tinydnn import _core
from tinydnn._autograd.caller import frames_to_user
from tinydnn._autograd.modes import Scope
from tinydnn._autograd.tape import Node, Tensor
from tinydnn._numpy import array_to_numpy


class _Detector(threading.local):
    enabled = False  # for the whole process
    in_rule = False  # a rule may make NaNs that it then masks
    first_given: str | None = None  # where a NaN that no op made was first used


detector = _Detector()
_requests: dict[object, bool] = {}


def is_anomaly_enabled() -> bool:
    """Whether ``detect_anomaly`` is on."""
    return detector.enabled


def _request(token: object, on: bool | None) -> None:
    """Make a request, or with None withdraw it. The latest holds, in whatever order threads end."""
    if on is None:
        _requests.pop(token, None)
    else:
        _requests[token] = on
    _Detector.enabled = on = [False, *_requests.values()][-1]
    detector.first_given = None
    _core.set_inspector(_inspect if on else None)
    Node._find_origins_with((lambda: _origin("the op")) if on else None)


class detect_anomaly(Scope):
    """A context manager or decorator that raises RuntimeError at the first op to produce a NaN.

    The error names the op and the line of your code. It checks the forward pass, the backward pass
    and the optimizer's step, on every thread. It is slow, and compiled functions run unfused under
    it.
    """

    def __init__(self, check_nan: bool = True) -> None:
        self._on = bool(check_nan)
        self._tokens: list[object] = []

    def __enter__(self) -> None:
        self._tokens.append(token := object())
        _request(token, self._on)

    def __exit__(self, *error: object) -> None:
        _request(self._tokens.pop(), None)


class set_detect_anomaly:
    """Turn ``detect_anomaly`` on or off: from now on, or for a ``with`` block."""

    def __init__(self, mode: bool, check_nan: bool = True) -> None:
        if (on := bool(mode and check_nan)) != detector.enabled:
            _request(self, on)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *error: object) -> None:
        _request(self, None)


def _origin(name: str) -> str:
    """The op that the user called, or else `name`, and the line."""
    *ours, user = frames_to_user()
    for frame in ours:
        called = frame.f_code.co_name
        if frame.f_globals["__name__"].startswith("tinydnn._ops") and called in frame.f_globals:
            name = name if called.startswith("_") else called
    if name == "add" and any(
        frame.f_globals["__name__"] == "tinydnn._autograd.backward" for frame in ours
    ):
        name = "adding up gradients"
    file, number = user.f_code.co_filename, user.f_lineno
    source = linecache.getline(file, number).strip()
    return f"{name} at {file}:{number}" + (f" (`{source}`)" if source else "")


def has_nan(arrays: Iterable[_core.Array | None]) -> bool:
    floats = (
        array_to_numpy(_core.all_samples(array)) for array in arrays if array and array.is_float
    )
    return any(np.isnan(values).any() for values in floats)


def _inspect(
    kernel: _core.Kernel,
    op: str,
    outputs: list[_core.Array | None],
    inputs: list[_core.Array | None],
) -> Callable[[], None] | None:
    # A copy makes no NaN. Looking at the one that restores a storage's order would count as a
    # write, and so start it again.
    if detector.in_rule or kernel.name == "copy":
        return None
    given = has_nan(inputs + outputs if kernel.reads_outputs else inputs)
    return lambda: check_results(op, outputs, given)


def check_results(op: str, results: Iterable[_core.Array | None], given_nan: bool) -> None:
    if has_nan(results):
        if not given_nan:
            raise RuntimeError(f"detect_anomaly: {_origin(op)} made a nan")
        detector.first_given = detector.first_given or _origin(op)


def checked_rule(node: Node, rule: Callable[..., Any] | None, *arguments: Any) -> Any:
    """What one of a node's gradient rules returns, which may hold no NaN."""
    outer, detector.in_rule = detector.in_rule, True
    try:
        result = rule(*arguments) if rule else arguments[0]
        grads: Any = [result] if isinstance(result, Tensor) else result
        grads = [each for each in grads if each is not None]
        found = has_nan((each._values() if each.is_sparse else each)._array for each in grads)
    finally:
        detector.in_rule = outer
    if not found:
        return result
    origin = node._origin or "an op that ran before detect_anomaly() was on"
    message = f"detect_anomaly: {node.name()} returned nan values, in the gradient of {origin}"
    if detector.first_given:
        message += f". A nan that no op made had already gone into {detector.first_given}"
    raise RuntimeError(message)
