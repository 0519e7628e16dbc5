"""Reading the files that vectors are scored on: rated word pairs, and analogies."""

from __future__ import annotations

import contextlib
import csv
import itertools
import os
import re
import warnings
from collections.abc import Iterator
from typing import NamedTuple
from unicodedata import normalize

from tinydnn.word2vec._files import FilePath, explained, open_text

_RATING = re.compile(r"[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # the mark may be a thousands separator


class _Row(NamedTuple):
    number: int
    line: str
    cells: list[str]


def read_pairs(
    path: FilePath, delimiter: str | None, encoding: str
) -> list[tuple[str, str, float]]:
    """Each line's two words and rating. Further columns are ignored."""
    rows, skipped = [], []
    for number, line in _lines(path, encoding):
        row = _Row(number, line, _cells(line, delimiter))
        if len(row.cells) >= 3:
            row.cells[2] = normalize("NFKC", row.cells[2]).replace("\N{MINUS SIGN}", "-")
        if len(row.cells) >= 3 and row.cells[1] and _RATING.fullmatch(row.cells[2]):
            rows.append(row)
        elif row.cells and not row.cells[0].startswith("#"):
            skipped.append(row)
    if delimiter == "," and rows:
        _refuse_split_ratings(path, rows, [row for row in skipped if row.number < rows[0].number])
    pairs = [
        (row.cells[0], row.cells[1], rating)
        for row, rating in zip(rows, _ratings(path, rows), strict=True)
    ]
    _report(path, skipped, len(rows), f"two words and a number with the delimiter {delimiter!r}")
    return pairs


def _ratings(path: FilePath, rows: list[_Row]) -> Iterator[float]:
    """Whether 1,234 or 1.234 has decimals is settled by the file's other ratings."""
    texts = [row.cells[2] for row in rows]
    marks = {
        mark for text in texts if not _GROUPED.fullmatch(text) for mark in ".," if mark in text
    }
    # Where every rating has the comma, both readings give the same correlation.
    decimal = marks or ({","} if all("," in text for text in texts) else {"."})
    for row, text in zip(rows, texts, strict=True):
        found = re.findall("[.,]", text)
        if len(found) > 1 or not decimal.issuperset(found):
            raise ValueError(
                f"{os.fspath(path)!r}, line {row.number}: the rating {text[:40]!r} is ambiguous. "
                "Write all ratings with a decimal point and no thousands separator"
            )
        yield float(text.replace(",", "."))


def _refuse_split_ratings(path: FilePath, rows: list[_Row], headers: list[_Row]) -> None:
    """Between commas, 7,35 is a rating with decimals, or a rating and a fourth column."""
    # A header, or a line whose rating plainly ends in its third cell, shows how many columns exist.
    doubtful = [row for row in rows if re.fullmatch(r"[-+]?\d+ \d+", " ".join(row.cells[2:4]))]
    numbers = {row.number for row in doubtful}
    plain = headers[-1:] + [row for row in rows if row.number not in numbers]
    columns = max((len(row.cells) for row in plain), default=3)
    for row in doubtful:
        if len(row.cells) > max(columns, 3):
            raise ValueError(
                f"{os.fspath(path)!r}, line {row.number}: {','.join(row.cells[2:4])[:40]!r} is "
                "either a rating with a decimal comma or two columns. Write the ratings with a "
                "decimal point, or add a header line that names every column"
            )


def has_sections(path: FilePath, encoding: str) -> bool:
    """Whether the file starts as one of analogies does."""
    return any(
        _section(line) is not None for _, line in itertools.islice(_lines(path, encoding), 1)
    )


def read_analogies(path: FilePath, encoding: str) -> list[tuple[str, list[list[str]]]]:
    """Each section's name, and the four words of each of its questions."""
    sections: list[tuple[str, list[list[str]]]] = []
    skipped = []
    for number, line in _lines(path, encoding):
        if (name := _section(line)) is not None:
            sections.append((name, []))
        elif not sections:
            raise ValueError(
                f"{os.fspath(path)!r}, line {number}: expected ': section name' first, got "
                f"{line[:60]!r}. Start a title or a header with '#'"
            )
        elif words := _question(line):
            sections[-1][1].append(words)
        else:
            skipped.append(_Row(number, line, []))
    _report(path, skipped, sum(len(questions) for _, questions in sections), "four words")
    return sections


def _section(line: str) -> str | None:
    if line.startswith('":') and (quoted := re.fullmatch(r'"(: .*?|:\w.*?)"[\t,;" ]*', line)):
        line = quoted[1]
    return line.lstrip(": \t,;").rstrip("\t,; ") if line.startswith(":") else None


def _question(line: str) -> list[str] | None:
    """Four words between spaces, or in a spreadsheet's first four columns, or in its first one."""
    for delimiter in "\t,;":
        if delimiter in line:
            words = [cell.split() for cell in _cells(line, delimiter)]
            if [len(each) for each in words[:4]] == [1] * 4:
                # A number before four more cells may be the row's own.
                numbered = len(words) > 4 and words[0][0].isdecimal()
                return None if numbered else [word for (word,) in words[:4]]
            alone = len(words) == 1 and len(line.split()) == 4 and line.split()[3] != delimiter
            if words and len(words[0]) == 4 and (delimiter == "\t" or alone):
                return words[0]
    cells = line.split()
    if len(cells) != 4 or all(re.fullmatch(r'".+"|[^"]+', cell) for cell in cells):
        cells = _cells(line, None)
    elif re.fullmatch(r'"[^"\s][^"]*[^"\s]"', line):
        cells = line[1:-1].split()
    if len(cells) > 4 and (cells[4].startswith("#") or _RATING.fullmatch(cells[4])):
        return None if cells[0].isdecimal() else cells[:4]
    return cells if len(cells) == 4 else None


def _lines(path: FilePath, encoding: str) -> Iterator[tuple[int, str]]:
    """The stripped lines that are not blank rows or comments, with their numbers."""
    with explained(path), open_text(path, encoding) as file:
        for number, line in enumerate(file, 1):
            if re.search(r'[^\s,;"]', line) and not line.startswith(("#", '"# ')):
                yield number, line.strip()


def _cells(line: str, delimiter: str | None) -> list[str]:
    """A line's cells, unquoted, without the empty ones at its ends. None stands for whitespace."""
    cells = line.split(delimiter)
    if '"' in line:
        mark = delimiter if delimiter and len(delimiter) == 1 else "\x1f"  # csv takes one character
        # Strictly, since a quotation mark that encloses nothing is a word, or part of one. The
        # second try is for a note that goes on in the next line.
        for count in (len(cells), 3):
            text = mark.join(cells[:count])
            with contextlib.suppress(csv.Error):
                (row,) = csv.reader([text], delimiter=mark, skipinitialspace=True, strict=True)
                cells[:count] = [cell.replace(mark, delimiter or " ") for cell in row]
                break
    filled = [index for index, cell in enumerate(cells) if cell.strip()]
    return [cell.strip() for cell in cells[filled[0] : filled[-1] + 1]] if filled else []


def _report(path: FilePath, skipped: list[_Row], read: int, form: str) -> None:
    name = repr(os.fspath(path))
    example = "".join(f"; line {row.number} is {row.line[:60]!r}" for row in skipped[:1])
    if not read:
        advice = ". Those must be a line's first columns" if skipped else ""
        raise ValueError(f"{name} has no line of {form}{example}{advice}")
    if skipped:
        warnings.warn(f"{name}: skipped {len(skipped)} lines, not {form}{example}", stacklevel=5)
