"""Tables for notebooks, in which every cell stays text."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

_NOT_MATH = 'class="tex2jax_ignore mathjax_ignore"'  # Jupyter would typeset text between two $


class Cell(NamedTuple):
    text: str
    style: str = ""  # ours, never a user's


def printable(text: str) -> str:
    """Escapes line breaks, terminal control codes and characters that are invalid in XML."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def escaped(text: str) -> str:
    import html  # which is slow to import

    return html.escape(printable(text))


def table(caption: str, head: Sequence[Cell], rows: Iterable[Sequence[Cell]]) -> str:
    def line(tag: str, cells: Sequence[Cell]) -> str:
        parts = (
            f'<{tag} style="padding:2px 8px;white-space:pre;text-align:right;{style}">'
            f"{escaped(text)}</{tag}>"
            for text, style in cells
        )
        return f"<tr>{''.join(parts)}</tr>"

    body = "".join(line("td", row) for row in rows)
    return (
        f'<div {_NOT_MATH} style="font-family:monospace;overflow-x:auto">{escaped(caption)}'
        '<table style="border-collapse:collapse;margin:4px 0 12px">'
        f"<thead>{line('th', head)}</thead><tbody>{body}</tbody></table></div>"
    )


def left(text: str) -> Cell:
    return Cell(text, "text-align:left")


def bar(text: str, share: float) -> Cell:
    """Text over a bar of that share of the cell."""
    shade = f"rgba(31,119,180,.35) {min(share, 1):.1%},transparent 0"
    return Cell(text, f"background:linear-gradient(90deg,{shade})")
