"""A compiled function: when to record it, when to replay it, and when to give up."""

from __future__ import annotations

import functools
import inspect
import sys
import threading
import warnings
from collections.abc import Callable, Hashable, Sequence
from types import MethodType
from typing import Any

from tinydnn import _core
from tinydnn._autograd.anomaly import is_anomaly_enabled
from tinydnn._autograd.caller import Line
from tinydnn._autograd.modes import mode
from tinydnn._autograd.recording import recording
from tinydnn._autograd.tape import node_of
from tinydnn._compile.agreement import compare, lasting_guards
from tinydnn._compile.check import checked
from tinydnn._compile.mentions import Mentions
from tinydnn._compile.recorder import GraphBreak
from tinydnn._compile.replay import Guards, Replay
from tinydnn._compile.state import Place, State
from tinydnn._compile.structure import Leaves
from tinydnn._compile.trace import Trace
from tinydnn._tensor import Tensor

MOST_PROGRAMS = 16
_MOST_WAITING = 32  # traces that have not found their twin
_MOST_ATTEMPTS = 4  # at a step that does not repeat itself
_MOST_OVERLAPS = 8  # that pass without a word
# A recording costs one credit, and each call earns a little, so that recording in vain can take
# only a small share of the time.
_CREDIT, _EARNED = 48.0, 0.01


class Step:
    def __init__(self, function: Callable[..., Any], fullgraph: bool, check: bool) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function, self._fullgraph, self._check = function, fullgraph, check
        # By the description of the arguments. Guards alone stand for a step that runs eagerly.
        self._known: dict[Hashable, list[Guards]] = {}
        self._waiting: list[tuple[Hashable, Trace]] = []
        self._mentions = Mentions()
        self._moving: dict[Hashable, Place] = {}  # places whose tensors count as arguments
        self._calls, self._spent, self._warned = 0, 0.0, False
        self._churn: GraphBreak | None = None
        self._lock = threading.Lock()

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> str | tuple[Any, ...]:
        name = getattr(self, "__qualname__", "")
        if getattr(sys.modules.get(self.__module__), name, None) is self:
            return name  # it has taken the name under which pickle would look for the function
        return Step, (self._function, self._fullgraph, self._check)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if recording.notes is not None:  # it is part of another compiled step
            return self._function(*args, **kwargs)
        inputs: Sequence[Tensor] = args
        description: Hashable = None if kwargs or self._moving else _core.describe(args)
        if description is None:
            description, leaves = self._describe(args, kwargs)
            inputs = leaves.tensors
        key = mode.enabled, mode.autocast, description
        self._calls += 1
        for known in self._known.get(key, ()):
            if type(known) is not Replay:
                if known.hold():
                    known.last_used = self._calls
                    return self._function(*args, **kwargs)
            elif known.applies(inputs):
                known.last_used = self._calls
                if self._check:
                    return checked(known, list(inputs), lambda: self._trace(args, kwargs))
                tensors = known.compute(inputs)
                if tensors is not None:
                    return known.finish(tensors)
                if known.overlaps > _MOST_OVERLAPS:
                    reason = "it writes memory that two of its tensors share; clone() one of them"
                    self._report(GraphBreak(self._line(), reason))
                return self._function(*args, **kwargs)
        return self._record(key, args, kwargs)

    def _record(self, key: Hashable, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if is_anomaly_enabled():
            return self._function(*args, **kwargs)
        earned = self._calls * _EARNED
        if spent_all := self._spent - earned > _CREDIT:
            reason = (
                "its arguments keep changing; pass tensors of a few shapes, and a number that "
                "varies as a 0-d tensor"
            )
            self._report(self._churn or GraphBreak(self._line(), reason))
        if spent_all or self._lock.locked():
            return self._function(*args, **kwargs)
        with self._lock:
            self._spent = max(self._spent, earned) + 1
            trace, result = self._trace(args, kwargs)
            trace.new = []
            self._learn(key, trace)
            return result

    def _describe(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Hashable, Leaves]:
        """All about a call that is not guarded in its own place, and the tensors that it takes."""
        leaves = Leaves()
        key: list[Any] = [_core.settings(), *map(leaves.outline, args)]
        if kwargs or self._moving:
            moving = [
                place.holder if place.key == "_array" else place.read()
                for place in list(self._moving.values())
            ]
            key.append(leaves.outline((kwargs, moving)))
        for tensor in leaves.tensors:  # which grows by the gradients
            array, node = tensor._array, node_of(tensor)
            grad = None if tensor._grad is None else leaves.outline(tensor._grad)
            tape = (node._is_leaf, bool(node._hooks)) if node else None
            key.append((array.shape, array.strides, array.dtype, tape, grad))
        return tuple(key), leaves

    def _line(self) -> Line:
        function = inspect.unwrap(getattr(self._function, "forward", self._function))
        code = getattr(function, "__code__", None)
        return Line(code.co_filename, code.co_firstlineno) if code else Line(repr(function), 1)

    def _trace(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Trace, Any]:
        _, leaves = self._describe(args, kwargs)
        state = State([self._function, *leaves.objects], self._mentions, self._moving)
        trace = Trace(leaves.tensors, state, self._mentions, self._line())
        places = [place for place in self._moving.values() if place.key != "_array"]
        step = functools.partial(self._function, *args, **kwargs)
        return trace, trace.run(step, (args, kwargs), places, self._fullgraph)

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
            verdict = compare(trace, earlier)
            if self._take_as_inputs(verdict.moving):
                return
            if verdict.changed_outside:
                self._churn = verdict.changed_outside
            elif verdict.unsteady:
                failures.append(verdict.unsteady)
            else:
                self._waiting.remove((key, earlier))
                self._spent -= 1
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
            self._known, self._waiting = {}, []
        return bool(places)

    def _keep(self, key: Hashable, known: Guards) -> None:
        known.last_used = self._calls
        entries = [(its_key, each) for its_key, all_ in self._known.items() for each in all_]
        entries = sorted([(key, known), *entries], key=lambda entry: -entry[1].last_used)
        # A new table, since another thread may be going through the old one. Replays come first.
        table: dict[Hashable, list[Guards]] = {}
        for its_key, each in sorted(entries[:MOST_PROGRAMS], key=lambda e: type(e[1]) is Guards):
            table.setdefault(its_key, []).append(each)
        self._known = table

    def _report(self, obstacle: GraphBreak) -> None:
        if self._fullgraph:
            raise RuntimeError(obstacle.message())
        if not self._warned:
            self._warned = True
            text = obstacle.message() + ". It runs eagerly."
            warnings.warn_explicit(text, UserWarning, *obstacle.line)
