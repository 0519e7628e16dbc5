"""The tape as a picture."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterable, Mapping
from heapq import heappop, heappush
from typing import TYPE_CHECKING

from tinydnn._autograd.tape import Node, node_of
from tinydnn._display.html import escaped, printable

if TYPE_CHECKING:
    from tinydnn._tensor import Tensor

_MOST_NODES = 150
_LONGEST_NAME = 40
_LETTER, _BOX, _ROW, _GAP = 7.3, 36, 60, 14  # in pixels


def draw(
    output: Tensor, names: Mapping[str, Tensor] | Iterable[tuple[str, Tensor]] = ()
) -> Drawing:
    """Describe the graph of ops that computed `output`. A notebook draws it; ``print`` lists it.

    To label tensors, pass a dict as `names`, or ``model.named_parameters()``. It shows the last 150
    ops.
    """
    root = node_of(output)
    if root is None:
        raise RuntimeError("draw: expected a tensor that requires grad; no other has a tape")
    return Drawing(root, {node_of(tensor): str(name) for name, tensor in dict(names).items()})


def _shown(node: Node) -> Node:
    """An op with several results is one box."""
    return node._inputs()[0] if node._is_output else node


class Drawing:
    """What ``draw`` returns."""

    def __init__(self, root: Node, names: Mapping[Node | None, str]) -> None:
        self._names = {node and _shown(node): name for node, name in names.items()}
        self._inputs: dict[Node, list[Node]] = {}  # each node comes before its inputs
        queue = [(0, _shown(root))]
        seen: set[Node] = set()
        while queue and len(self._inputs) < _MOST_NODES:
            node = heappop(queue)[1]
            self._inputs[node] = list(dict.fromkeys(map(_shown, node._inputs())))
            for source in set(self._inputs[node]) - seen:
                seen.add(source)
                heappush(queue, (-source._order, source))

    def _label(self, node: Node) -> tuple[str, str]:
        name = printable(self._names.get(node, ""))
        name = name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 1] + "…"
        title = (name or "leaf") if node._is_leaf else f"{name} = " * bool(name) + node._name
        shapes = node._output_shapes or [node._shape]
        more = ", …" * (len(shapes) > 1) + " after …" * self._is_cut(node)
        return title, f"{shapes[0]}{more}"

    def _is_cut(self, node: Node) -> bool:
        return any(source not in self._inputs for source in self._inputs[node])

    def __repr__(self) -> str:
        numbers = {node: number for number, node in enumerate(reversed(self._inputs))}
        lines = []
        for node, number in numbers.items():
            sources = ", ".join(
                str(numbers[each]) for each in self._inputs[node] if each in numbers
            )
            lines.append(
                f"{number}: {' '.join(self._label(node))}" + f" of {sources}" * bool(sources)
            )
        return "\n".join(lines)

    def _layout(self) -> dict[Node, tuple[float, float, float]]:
        """Each box's middle, top and width. It lies above its users, as near as there is room."""
        depths, users = dict.fromkeys(self._inputs, 0), defaultdict(list)
        for node, sources in self._inputs.items():
            for source in (source for source in sources if source in depths):
                depths[source] = max(depths[source], depths[node] + 1)
                users[source].append(node)
        boxes: dict[Node, tuple[float, float, float]] = {}
        height = max(depths.values())
        for depth, row in itertools.groupby(sorted(depths, key=depths.__getitem__), depths.get):
            wanted = {
                node: sum(boxes[user][0] for user in users[node]) / max(len(users[node]), 1)
                for node in row
            }
            placed, edge = {}, -float("inf")
            for node in sorted(wanted, key=lambda node: (wanted[node], node._is_leaf)):
                width = _LETTER * max(map(len, self._label(node))) + 16
                middle = max(wanted[node], edge + width / 2)
                placed[node], edge = (middle, width), middle + width / 2 + _GAP
            for node, (middle, width) in placed.items():
                boxes[node] = middle, (height - (depth or 0)) * _ROW + 2, width
        return boxes

    def _repr_svg_(self) -> str:
        boxes, parts = self._layout(), []
        start = min(x - width / 2 for x, _, width in boxes.values()) - 2
        end = max(x + width / 2 for x, _, width in boxes.values()) + 2
        for node, (x, y, _) in boxes.items():
            for top_x, top, width in (boxes[each] for each in self._inputs[node] if each in boxes):
                bow = (width / 2 + 24 + (y - top) / 12) * (y - top > _ROW)  # round the rows between
                start = min(start, min(top_x, x) - bow)
                foot = top + _BOX
                parts.append(
                    f'<path d="M{top_x:.0f} {foot} C{top_x - 1.3 * bow:.0f} {foot + 14} '
                    f'{x - 1.3 * bow:.0f} {y - 14} {x:.0f} {y}" fill="none" stroke="#888"/>'
                )
        for node, (x, y, width) in boxes.items():
            title, shape = map(escaped, self._label(node))
            parts.append(
                f'<rect x="{x - width / 2:.0f}" y="{y}" width="{width:.0f}" height="{_BOX}" rx="6" '
                f'fill="{"#cfe4f5" if node._is_leaf else "#f3f3f3"}" stroke="#888"/>'
                f'<text x="{x:.0f}" y="{y + 15}" fill="#000">{title}</text>'
                f'<text x="{x:.0f}" y="{y + 29}" fill="#666">{shape}</text>'
            )
        width, height = round(end - start), max(y for _, y, _ in boxes.values()) + _BOX + 2
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
            f'viewBox="{start:.0f} 0 {width} {height}" font-family="monospace" font-size="12" '
            f'text-anchor="middle">{"".join(parts)}</svg>'
        )


# A notebook shows a ``grad_fn`` as its graph.
Node._repr_svg_ = lambda node: Drawing(node, {})._repr_svg_()  # type: ignore[attr-defined]
