"""Whether two traces show one step, which may then be replayed."""

from __future__ import annotations

import operator
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

from tinydnn._compile.mentions import Mentions
from tinydnn._compile.recorder import Obstacle
from tinydnn._compile.state import MISSING, Place, class_member
from tinydnn._compile.structure import Fixed, holds_tensors, same
from tinydnn._compile.trace import Store, Trace
from tinydnn._core import Array


@dataclass
class Verdict:
    guards: list[tuple[Place, Any]] = field(default_factory=list)
    stores: list[Store] = field(default_factory=list)  # of values that hold no tensors
    moving: list[Place] = field(default_factory=list)
    changed_outside: Obstacle | None = None  # so these are two different steps
    unsteady: Obstacle | None = None  # so the step may never repeat


def compare(trace: Trace, earlier: Trace, mentions: Mentions) -> Verdict:
    verdict, settings = Verdict(), trace.settings()
    tallied: set[int] = set()

    def obstacle(place: Place, text: str) -> Obstacle:
        return Obstacle(trace.line_of(place.path), text.format(".".join(place.path) or "an object"))

    for name, (place, value) in trace.guards.items():
        is_setting = (id(place.holder), place.key) in settings
        steady = name not in earlier.guards or same(value, earlier.guards[name][1])
        if name in trace.changed:
            new = trace.changed[name]
            repeats = same(
                new, earlier.changed.get(name, earlier.guards.get(name, (0, MISSING))[1])
            )
            assignable = (
                place.get in (getattr, operator.getitem, class_member) and new is not MISSING
            )
            tally = not is_setting and bool(place.path) and mentions.is_tally(place.path[-1])
            if repeats and assignable and (steady or tally):
                verdict.stores.append(Store(place, Fixed(new)))
            elif not tally:
                verdict.unsteady = verdict.unsteady or obstacle(
                    place, "it changes {}, on which it also depends; change that outside the step"
                )
            elif not assignable:
                tallied.add(id(place.holder))
            if steady and repeats and assignable:
                verdict.guards.append((place, value))
        elif not is_setting:
            verdict.guards.append((place, value))
            if not steady and _are_tensors(value, earlier.guards[name][1]):
                verdict.moving.append(place)
            elif not steady:
                verdict.changed_outside = verdict.changed_outside or obstacle(
                    place, "{} keeps changing; keep a number that varies in a 0-d tensor"
                )
    verdict.guards = [guard for guard in verdict.guards if id(guard[0].holder) not in tallied]

    if not verdict.unsteady and (line := trace.first_difference(earlier.work())):
        verdict.unsteady = Obstacle(
            line,
            "what it computes differs from call to call, as it does with an iterator or with "
            "NumPy's random numbers; pass such data as tensors",
        )
    verdict.unsteady = verdict.unsteady or trace.doubt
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
    return all(isinstance(value, Array) or holds_tensors(value) for value in values)
