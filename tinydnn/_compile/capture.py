"""``capture``: when to record a step, and which recording to replay."""

from __future__ import annotations

import itertools
import threading
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar, cast

from tinydnn import _core
from tinydnn._autograd.caller import users_line
from tinydnn._compile.recorder import refuse
from tinydnn._compile.recording import Recording
from tinydnn._compile.step import Wrapper
from tinydnn._compile.structure import Leaves
from tinydnn._tensor import Tensor

_Function = TypeVar("_Function", bound=Callable[..., Any])

MOST_PROGRAMS = 64
_MOST_ATTEMPTS = 4  # a step may make its state in the first few calls
_MOST_WAITING = 1024
_MOST_WASTED = 8  # recordings in a row that went stale before any replay


def capture(step: _Function) -> _Function:
    """Record a function's kernels, and from its third call on replay them without its Python.

    Use it for a step so small that Python takes most of its time. Otherwise prefer ``compile``,
    which always runs your Python.

        @tinydnn.capture
        def step(x, y):
            optimizer.zero_grad()
            loss = loss_function(model(x), y)
            loss.backward()
            optimizer.step()
            return loss

    As with ``jax.jit``, every Python value is frozen at recording time, without a warning. That
    includes counters, branches, ``train()`` and ``eval()``, and NumPy's random numbers. Side
    effects such as printing are not repeated. Only the values in tensors, tinydnn's random numbers
    and the optimizer's settings can change between calls.

    The step is recorded again when a tensor argument has a new shape, strides or dtype, or when a
    number or string argument has a new value. A step that reads a tensor's values, as ``item()``
    does, raises an error.
    """
    if not callable(step):
        raise TypeError(f"capture: expected a function, got {type(step).__name__}")
    return cast(_Function, Captured(step))


class Captured(Wrapper):
    def __init__(self, step: Callable[..., Any]) -> None:
        super().__init__(step)
        self._recordings: dict[Hashable, tuple[Recording, ...]] = {}
        self._attempts: Counter[int] = Counter()
        self._wasted, self._lock = 0, threading.Lock()

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if not _core.may_replay():
            return self._function(*args, **kwargs)
        inputs: Sequence[Tensor] = args
        key: Hashable = None if kwargs else _core.describe(args)
        if key is None:
            key, inputs = _describe(args, kwargs)
        for recording in self._recordings.get(key, ()):
            if recording.applies() and not recording.is_stale():
                result = recording.replay(inputs)
                return result[0] if result else self._function(*args, **kwargs)
        if self._lock.locked():
            return self._function(*args, **kwargs)
        with self._lock:
            return self._record(key, args, kwargs)

    def _record(self, key: Hashable, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        for each in itertools.chain.from_iterable(self._recordings.values()):
            if each.is_stale():
                self._wasted = 0 if each.was_replayed else self._wasted + 1
        if self._wasted >= _MOST_WASTED:
            self._recordings, self._wasted = {}, 0
            refuse(
                users_line(),
                "the tensors that the step uses are replaced between all of its calls, so it never "
                "replays; pass them as arguments, write in place with copy_(), or use compile",
            )
        # A new table, since another thread may be going through the old one.
        self._recordings = {
            its_key: kept
            for its_key, recordings in self._recordings.items()
            if (kept := tuple(each for each in recordings if not each.is_stale()))
        }
        if sum(map(len, self._recordings.values())) >= MOST_PROGRAMS:
            return self._function(*args, **kwargs)
        if len(self._attempts) >= _MOST_WAITING:
            self._attempts.clear()
        recording, leaves = Recording(), Leaves()
        result = recording.record(self._function, leaves.structure((args, kwargs)), leaves.tensors)
        attempt = hash(key)  # the key itself would keep the arguments' objects alive
        self._attempts[attempt] += 1
        if self._attempts[attempt] == 1:  # a first run may initialise something
            return result
        if line := recording.stray():
            if self._attempts[attempt] >= _MOST_ATTEMPTS:
                refuse(
                    line,
                    "the step uses a tensor that it stores or replaces in Python, which a replay "
                    "would not; only return it, write in place with copy_(), or use compile",
                )
            return result
        recording.compile()
        del self._attempts[attempt]
        self._recordings[key] = (recording, *self._recordings.get(key, ()))
        return result


def _describe(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Hashable, list[Tensor]]:
    leaves = Leaves()
    structure = leaves.structure((args, kwargs))
    if leaves.has_array:
        refuse(users_line(), "an argument is a NumPy array; pass from_numpy(array)")
    if any(tensor.requires_grad for tensor in leaves.tensors):
        refuse(users_line(), "an argument requires grad; detach() it, or use compile")
    arrays = (tensor._array for tensor in leaves.tensors)
    layouts = tuple((array.shape, array.strides, array.dtype) for array in arrays)
    return (_core.settings(), structure, layouts), leaves.tensors
