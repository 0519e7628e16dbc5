"""Turning the profiler's events into rows and a table."""

from __future__ import annotations

import enum
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tinydnn._core import Activity, Event
from tinydnn._display.html import Cell, bar, left, printable, table


class Kind(enum.Enum):
    OP = "computation"
    INSIDE = "reorders inside ops"
    BETWEEN = "reorders between ops"
    REGION = "region"  # a compiled call or a record_function, around kernels


class Span(NamedTuple):
    """A stretch of one thread's time, in nanoseconds."""

    kind: Kind
    name: str
    implementation: str
    fused: str
    thread: int
    start: int
    end: int
    nested: int = 0  # how much of it the spans directly inside it take


def _span(event: Event) -> Span:
    kind, name = Kind.OP, event.name
    if event.activity is Activity.replay:
        kind = Kind.REGION
    elif event.activity is Activity.reorder:
        kind = Kind.INSIDE
    elif name == "copy":
        kind, name = Kind.BETWEEN, "reorder between ops"
    return Span(kind, name, event.implementation, event.fused, event.thread, event.start, event.end)


def spans_of(events: Iterable[Event], regions: Iterable[Span], start: int, end: int) -> list[Span]:
    """What ran wholly between `start` and `end`, with each reorder named after its op."""
    given = [s for s in (*map(_span, events), *regions) if start <= s.start and s.end <= end]
    spans: list[Span] = []
    stacks: dict[int, list[int]] = defaultdict(list)  # each thread's open spans, by index
    for span in sorted(given, key=lambda span: (span.start, -span.end)):
        stack = stacks[span.thread]
        while stack and spans[stack[-1]].end < span.end:
            stack.pop()
        outer = spans[stack[-1]] if stack else None
        if span.kind is Kind.INSIDE:
            # Its op began or ended outside the profile, or is itself counted as a reorder.
            if outer is None or outer.kind is not Kind.OP:
                continue
            span = span._replace(name=f"reorder in {outer.name}")
        if outer is not None:
            spans[stack[-1]] = outer._replace(nested=outer.nested + span.end - span.start)
        stack.append(len(spans))
        spans.append(span)
    return spans


class Row:
    """All calls of one op in one implementation. Times are in microseconds."""

    def __init__(self, spans: Sequence[Span]) -> None:
        self._kind, self.key, self.implementation, self.fused = spans[0][:4]
        own = [(span.end - span.start - span.nested) / 1000 for span in spans]
        whole = [(span.end - span.start) / 1000 for span in spans]
        times = whole if self._kind is Kind.REGION else own
        self.count = len(spans)
        self.cpu_time_total, self.self_cpu_time_total = sum(times), sum(own)
        self.cpu_time = self.cpu_time_total / self.count
        self.cpu_time_min, self.cpu_time_max = min(times), max(times)

    def __repr__(self) -> str:
        shown = ("key", "count", "cpu_time_total", "implementation", "fused")
        return f"Row({', '.join(f'{name}={getattr(self, name)!r}' for name in shown)})"


_TIMES = ("cpu_time_total", "cpu_time_min", "cpu_time_max", "cpu_time")
_ORDERS = ("count", "self_cpu_time_total", *_TIMES)


class Averages(list[Row]):
    """A profile's rows, the slowest first."""

    def __init__(self, spans: Sequence[Span], wall: int) -> None:
        groups = defaultdict(list)
        for span in spans:
            groups[span[:4]].append(span)
        super().__init__(sorted(map(Row, groups.values()), key=lambda row: -row.cpu_time_total))
        self._wall = wall / 1000
        self._parts = {
            kind.value: sum(row.cpu_time_total for row in self if row._kind is kind)
            for kind in (Kind.OP, Kind.INSIDE, Kind.BETWEEN)
        }
        self._parts["overhead"] = self.overhead = (wall - _covered(spans)) / 1000
        self._parts["wall time"] = self._wall

    def table(self, sort_by: str | None = None, row_limit: int = 100) -> str:
        """The ops, the regions, and how the wall time divides. A `row_limit` of -1 shows all."""
        return _Table(self._lines(sort_by, row_limit))

    def _lines(self, sort_by: str | None, row_limit: int) -> list[list[str]]:
        if sort_by is not None and sort_by not in _ORDERS:
            raise ValueError(f"table: sort_by must be one of {', '.join(_ORDERS)}; got {sort_by!r}")
        rows = sorted(self, key=lambda row: -getattr(row, sort_by or "cpu_time_total"))
        headings = ["calls", "total", "min", "max", "mean", "share"]
        lines: list[list[str]] = []
        for title in (["op", *headings, "implementation", "fused"], ["region", *headings]):
            section = [row for row in rows if (row._kind is Kind.REGION) == (title[0] == "region")]
            shown = section if row_limit < 0 else section[:row_limit]
            left_out = [[f"({len(section) - len(shown)} more)"]] if shown != section else []
            if section:
                lines += [title, *map(self._cells, shown), *left_out, []]
        for name, time in self._parts.items():
            lines.append([name, "", _duration(time), "", "", "", self._share(time)])
        return lines

    def _repr_html_(self) -> str:
        return _Table(self._lines(None, 100))._repr_html_()

    def _share(self, time: float) -> str:
        return f"{time / self._wall if self._wall else 0:.1%}"

    def _cells(self, row: Row) -> list[str]:
        times = [_duration(getattr(row, each)) for each in _TIMES]
        share = self._share(row.cpu_time_total)
        return [printable(row.key), str(row.count), *times, share, row.implementation, row.fused]


def _covered(spans: Iterable[Span]) -> int:
    """For how long at least one kernel ran. `spans` are in the order of their starts."""
    total = reached = 0
    for span in spans:
        if span.kind is not Kind.REGION and span.end > reached:
            total += span.end - max(span.start, reached)
            reached = span.end
    return total


def _duration(microseconds: float) -> str:
    if microseconds < 1e3:
        return f"{microseconds:.1f}us"
    return f"{microseconds / 1e3:.2f}ms" if microseconds < 1e6 else f"{microseconds / 1e6:.2f}s"


class _Table(str):
    """Aligned text, which a notebook shows as a table."""

    _SIDES, _SHARE = "<>>>>>><<", 6
    _lines: Sequence[Sequence[str]]

    def __new__(cls, lines: Sequence[Sequence[str]]) -> _Table:
        widths = [
            max((len(each[i]) for each in lines if i < len(each)), default=0) for i in range(9)
        ]
        text = "\n".join(
            "  ".join(f"{cell:{cls._SIDES[i]}{widths[i]}}" for i, cell in enumerate(line)).rstrip()
            for line in lines
        )
        self = super().__new__(cls, text)
        self._lines = lines
        return self

    def __reduce__(self) -> tuple[type[_Table], tuple[object]]:
        return _Table, (self._lines,)

    def _repr_html_(self) -> str:
        def cell(column: int, text: str) -> Cell:
            if column == self._SHARE and text.endswith("%"):
                return bar(text, float(text[:-1]) / 100)
            if column == len(self._SIDES) - 1:  # what was fused may be long
                return Cell(text, "text-align:left;white-space:normal;min-width:20ch")
            return left(text) if self._SIDES[column] == "<" else Cell(text)

        rows = [[cell(*each) for each in enumerate(line or " ")] for line in self._lines]
        has_head = self._lines[0][1] == "calls"
        return table("", rows[0] if has_head else [], rows[has_head:])
