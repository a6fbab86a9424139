"""Aligned columns of text."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from shapewire._errors import printable


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    lines = [[printable(str(cell)) for cell in row] for row in (headings, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())
