"""A compiled function: when to record it, when to replay it, and when to give up."""

from __future__ import annotations

import functools
import inspect
import threading
import warnings
from collections import OrderedDict
from collections.abc import Callable, Hashable
from types import MethodType
from typing import Any

from tinydnn import _core
from tinydnn._compile.agreement import compare, lasting_guards
from tinydnn._compile.check import checked
from tinydnn._compile.mentions import Mentions
from tinydnn._compile.recorder import Line, Obstacle
from tinydnn._compile.replay import Guards, Replay
from tinydnn._compile.state import Place, State
from tinydnn._compile.structure import Leaves
from tinydnn._compile.trace import Trace
from tinydnn._grad_mode import mode
from tinydnn._recording import recording
from tinydnn._tape import node_of

MOST_PROGRAMS = 16
_MOST_WAITING = 32  # traces that have not found their twin
_MOST_ATTEMPTS = 4  # at a step that does not repeat itself
# A recording costs one credit, and each call earns a little, so that recording in vain can take
# only a small share of the time.
_CREDIT, _EARNED = 48.0, 0.01


class Step:
    def __init__(self, function: Callable[..., Any], fullgraph: bool, check: bool) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function, self._fullgraph, self._check = function, fullgraph, check
        # By the description of the arguments. Guards alone stand for a step that runs eagerly.
        self._known: OrderedDict[Hashable, list[Replay | Guards]] = OrderedDict()
        self._waiting: list[tuple[Hashable, Trace]] = []
        self._mentions = Mentions()
        self._moving: dict[Hashable, Place] = {}  # places whose tensors count as arguments
        self._credit, self._warned = _CREDIT, False
        self._churn: Obstacle | None = None
        self._lock = threading.Lock()

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> tuple[Any, ...]:
        return Step, (self._function, self._fullgraph, self._check)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if recording.notes is not None:  # it is part of another compiled step
            return self._function(*args, **kwargs)
        key, leaves = self._describe(args, kwargs)
        inputs = leaves.tensors
        self._credit += _EARNED
        for known in self._known.get(key, ()):
            if isinstance(known, Guards):
                if known.hold():
                    return self._function(*args, **kwargs)
            elif known.applies(inputs):
                if self._check:
                    return checked(known, inputs, lambda: self._trace(leaves, args, kwargs))
                tensors = known.compute(inputs)
                return self._function(*args, **kwargs) if tensors is None else known.finish(tensors)
        if self._credit < 1:
            self._report(
                self._churn
                or Obstacle(
                    self._line(),
                    "its arguments keep changing; pass tensors of a few shapes, and a "
                    "number that varies as a 0-d tensor",
                )
            )
        if self._credit < 1 or not self._lock.acquire(blocking=False):
            return self._function(*args, **kwargs)
        try:
            self._credit = min(self._credit, _CREDIT) - 1
            trace, result = self._trace(leaves, args, kwargs)
            trace.new = []
            self._learn(key, trace)
            return result
        finally:
            self._lock.release()

    def _describe(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Hashable, Leaves]:
        """All about a call that is not guarded in its own place, and the tensors that it takes."""
        leaves = Leaves()
        key = [mode.enabled, mode.autocast, _core.settings(), *map(leaves.outline, args)]
        if kwargs or self._moving:
            moving = [
                place.holder if place.key == "_array" else place.read()
                for place in list(self._moving.values())
            ]
            key.append(leaves.outline((kwargs, moving)))
        for tensor in leaves.tensors:  # which grows by the gradients
            array, node = tensor._array, node_of(tensor)
            grad = None if tensor._grad is None else leaves.outline(tensor._grad)
            key.append(
                (
                    array.shape,
                    array.strides,
                    array.dtype,
                    node and (type(node), bool(node._hooks)),
                    grad,
                )
            )
        return tuple(key), leaves

    def _line(self) -> Line:
        function = inspect.unwrap(getattr(self._function, "forward", self._function))
        code = getattr(function, "__code__", None)
        return Line(code.co_filename, code.co_firstlineno) if code else Line(repr(function), 1)

    def _trace(
        self, leaves: Leaves, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[Trace, Any]:
        state = State([self._function, *leaves.objects], self._mentions, self._moving)
        trace = Trace(leaves.tensors, state, self._mentions, self._line())
        places = [place for place in self._moving.values() if place.key != "_array"]
        return trace, trace.run(lambda: self._function(*args, **kwargs), places, self._fullgraph)

    def _learn(self, key: Hashable, trace: Trace) -> None:
        if trace.obstacle:
            self._report(trace.obstacle)
            if trace.complete:
                self._keep(key, Guards(lasting_guards(trace)))
            return
        if not trace.complete or self._take_as_inputs(trace.moving):
            return
        failures = []
        for earlier in [each for its_key, each in reversed(self._waiting) if its_key == key]:
            verdict = compare(trace, earlier, self._mentions)
            if self._take_as_inputs(verdict.moving):
                return
            if verdict.changed_outside:
                self._churn = verdict.changed_outside
            elif verdict.unsteady:
                failures.append(verdict.unsteady)
            else:
                self._waiting.remove((key, earlier))
                self._credit += 1
                return self._keep(key, Replay(trace, verdict.guards, verdict.stores))
        if len(failures) + 1 < _MOST_ATTEMPTS:
            self._waiting = [*self._waiting[1 - _MOST_WAITING :], (key, trace)]
            return
        self._waiting = [pair for pair in self._waiting if pair[0] != key]
        self._report(failures[0])
        self._keep(key, Guards(lasting_guards(trace)))

    def _take_as_inputs(self, places: list[Place]) -> bool:
        if places:
            self._moving.update((place.id, place) for place in places)
            self._known, self._waiting = OrderedDict(), []
        return bool(places)

    def _keep(self, key: Hashable, known: Replay | Guards) -> None:
        # A new list, since another thread may be going through the old one.
        self._known[key] = [known, *self._known.pop(key, ())]
        if sum(map(len, self._known.values())) > MOST_PROGRAMS:
            oldest, entries = next(iter(self._known.items()))
            if len(entries) > 1:
                self._known[oldest] = entries[:-1]
            else:
                del self._known[oldest]

    def _report(self, obstacle: Obstacle) -> None:
        if self._fullgraph:
            raise RuntimeError(obstacle.message())
        if not self._warned:
            self._warned = True
            text = obstacle.message() + ". It runs eagerly."
            warnings.warn_explicit(text, UserWarning, *obstacle.line)
