"""Tables for notebooks, in which every cell stays text."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

NOT_MATH = 'class="tex2jax_ignore mathjax_ignore"'  # Jupyter would typeset text between two $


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
        f'<div {NOT_MATH} style="font-family:monospace;overflow-x:auto">{escaped(caption)}'
        '<table style="border-collapse:collapse;margin:4px 0 12px">'
        f"<thead>{line('th', head)}</thead><tbody>{body}</tbody></table></div>"
    )


def shade(share: float, opacity: float) -> str:
    """The colour of a share of the largest size: blue if positive, red if negative, NaN yellow."""
    colour = "255,200,0" if share != share else "214,39,40" if share < 0 else "31,119,180"
    return f"rgba({colour},{min(1, abs(share)) * opacity:.2f})"


def left(text: str) -> Cell:
    return Cell(text, "text-align:left")


def bar(text: str, share: float) -> Cell:
    """Text over a bar of that share of the cell."""
    shade = f"rgba(31,119,180,.35) {min(share, 1):.1%},transparent 0"
    return Cell(text, f"background:linear-gradient(90deg,{shade})")
