"""Whether two traces show one step, which may then be replayed."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

from tinydnn._compile.recorder import GraphBreak
from tinydnn._compile.state import MISSING, Place
from tinydnn._compile.structure import Fixed, same, tensors_in
from tinydnn._compile.trace import Store, Trace
from tinydnn._core import Array


@dataclass
class Verdict:
    guards: list[tuple[Place, Any]] = field(default_factory=list)
    stores: list[Store] = field(default_factory=list)  # of values that hold no tensors
    moving: list[Place] = field(default_factory=list)
    changed_outside: GraphBreak | None = None  # so these are two different steps
    unsteady: GraphBreak | None = None  # so the step may never repeat


def compare(trace: Trace, earlier: Trace) -> Verdict:
    verdict, settings = Verdict(unsteady=trace.doubt), trace.settings()

    def obstacle(place: Place, text: str) -> GraphBreak:
        return GraphBreak(
            trace.line_of(place.path), text.format(".".join(place.path) or "an object")
        )

    for name, (place, value) in trace.guards.items():
        _, before = earlier.guards.get(name, (place, value))
        steady, unread = same(value, before), name in trace.state.unread
        if name in trace.changed:
            new = trace.changed[name]
            repeats = new is not MISSING and same(new, earlier.changed.get(name, before))
            if repeats and place.is_assignable and (steady or unread):
                verdict.stores.append(Store(place, Fixed(new)))
                verdict.guards += [(place, value)] if steady else []
            elif not unread:
                verdict.unsteady = verdict.unsteady or obstacle(
                    place, "it changes {}, on which it also depends; change that outside the step"
                )
            elif trace.state.is_count_of_a_total(place):
                verdict.unsteady = verdict.unsteady or obstacle(
                    place, "it counts in {} beside a tensor's total; make that count a tensor too"
                )
        elif (id(place.holder), place.key) not in settings:
            verdict.guards.append((place, value))
            if not steady and place.is_assignable and _are_tensors(value, before):
                verdict.moving.append(place)
            elif not steady:
                verdict.changed_outside = verdict.changed_outside or obstacle(
                    place, "{} keeps changing; keep a number that varies in a 0-d tensor"
                )

    if not verdict.unsteady and (line := trace.first_difference(earlier.work())):
        verdict.unsteady = GraphBreak(
            line, "what it computes differs from call to call; pass data that varies as tensors"
        )
    return verdict


def lasting_guards(trace: Trace) -> list[tuple[Place, Any]]:
    """Guards for a step that runs eagerly: while they hold, it is not worth recording again."""
    return [
        (place, value)
        for name, (place, value) in trace.guards.items()
        if _is_flag(value) and same(place.read(), value) and name not in trace.changed
    ]


def _is_flag(value: Hashable) -> bool:
    return isinstance(value, (bool, str))


def _are_tensors(*values: Any) -> bool:
    return all(isinstance(value, Array) or tensors_in(value) for value in values)
