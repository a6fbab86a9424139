"""Pairs the tensors of two files, and says how each pair differs."""

from __future__ import annotations

import argparse
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from shapewire import Client, TensorFile
from shapewire._blocking.for_commands import aliases_of
from shapewire._blocking.tensor_file import outgoing
from shapewire._errors import NotFoundError, printable
from shapewire._literal import Literal, view_of
from shapewire._strings import StringTensor
from shapewire._wire.tensors import Tensor
from shapewire.cli.comparison import Comparison, compare
from shapewire.cli.connection import source_named
from shapewire.cli.progress import Progress
from shapewire.cli.selection import Selection
from shapewire.cli.statistics import describe_shape
from shapewire.cli.tensor_input import all_names, open_tensors
from shapewire.cli.transposing import Transposes

_KINDS = {"absolute": "absolute error", "relative": "relative error", "ulp": "error in ULPs"}
# By the start of a format's name: which of a program's values its tensors are.
_SCOPES = {"hlo_": "constants", "graph_def": "constants", "unoptimized_snapshot": "arguments"}


class Verdict(NamedTuple):
    differs: bool
    lines: list[str]
    comparison: Comparison | None = None


@dataclass(frozen=True)
class FileDiff:
    """How two files differ. Its mappings are by the name of each pair of tensors."""

    verdicts: dict[str, Verdict]
    left_out: dict[str, str]  # Why a pair was not compared.
    aliases: dict[str, str]
    notes: list[str]
    scopes: list[str]  # What kind of thing the comparison does not cover.

    @property
    def differs(self) -> bool:
        return any(verdict.differs for verdict in self.verdicts.values())

    @property
    def comparisons(self) -> dict[str, Comparison]:
        return {name: v.comparison for name, v in self.verdicts.items() if v.comparison}

    def label(self, name: str) -> str:
        return printable(f"{name} ({self.aliases[name]})" if name in self.aliases else name)

    def lines_of(self, name: str) -> Iterator[str]:
        first, *details = self.verdicts[name].lines
        yield f"{self.label(name)}: {first}"
        yield from (f"  {line}" for line in details)

    def report(self) -> Iterator[str]:
        for name in self.verdicts:
            yield from self.lines_of(name)
        for name, reason in self.left_out.items():
            yield f"{self.label(name)}: not compared: {printable(reason)}"
        yield from map(printable, self.notes)
        different = sum(verdict.differs for verdict in self.verdicts.values())
        gaps = [f"{len(self.left_out)} not compared"] if self.left_out else []
        yield f"{different} of {len(self.verdicts)} tensors differ{caveats([*self.scopes, *gaps])}"


def diff_files(
    client: Client,
    path_a: str,
    path_b: str,
    options: argparse.Namespace,
    selection: Selection,
    transposes: Transposes,
    progress: Progress,
) -> FileDiff:
    def opened(path: str) -> TensorFile:
        return open_tensors(client, source_named(path, options), path, options, with_aliases=True)

    with opened(path_a) as first, opened(path_b) as second:
        a, b = _paired_names(first, second, selection)
        sides = [("B", second, b), ("A", first, a)]  # Where both have something, A's is kept.
        left_out = {
            name: f"in {side}, {file.left_out[own_name]}"
            for side, file, own_names in sides
            for name, own_name in own_names.items()
            if own_name in file.left_out
        }
        verdicts = {
            name: Verdict(True, [f"only in {'A' if name in a else 'B'}"])
            for name in a | b
            if name not in left_out
        }
        shared = [name for name in verdicts if name in a and name in b]
        tensors_a = transposes.applied(outgoing(first, filter(first.__contains__, a.values())))
        reading_a = progress.counting(tensors_a.read(a[name] for name in shared), len(shared))
        reading_b = second.read(b[name] for name in shared)
        for name in shared:
            verdicts[name] = _judge(next(reading_a), next(reading_b)[1], options)
    # Only the parameters' names. A checkpoint's tensors go by whichever names were asked for.
    aliases = {
        name: aliases_of(file)[own_name]
        for _, file, own_names in sides
        for name, own_name in own_names.items()
        if own_name in aliases_of(file) and "snapshot" in file.format
    }
    notes = [f"{side}: {note}" for side, file, _ in reversed(sides) for note in file.notes]
    scopes = [
        f"{scope} only: the operations are not compared"
        for start, scope in _SCOPES.items()
        if first.format.startswith(start) or second.format.startswith(start)
    ]
    return FileDiff(verdicts, left_out, aliases, notes, scopes)


def caveats(remarks: list[str]) -> str:
    """Says what a comparison did not cover, for the end of its summary line."""
    return f" ({'; '.join(dict.fromkeys(remarks))})" if remarks else ""


def _paired_names(
    first: TensorFile, second: TensorFile, selection: Selection
) -> tuple[dict[str, str], dict[str, str]]:
    """Maps each pair's name to the tensor's name in A, and in B. A pattern may match either."""
    a, b = all_names(first), all_names(second)
    selection.require_matches(a | b)
    if len(a) == len(b) == 1:  # Formats with one tensor give it no real name.
        return dict(zip(a, a, strict=True)), dict(zip(a, b, strict=True))
    selection.require_renaming(a)
    excluded_a, excluded_b = selection.excluded(a), selection.excluded(b)
    kept_a = {name: selection.new_name(name) for name in a if name not in excluded_a}
    dropped = set(map(selection.new_name, excluded_a)).difference(kept_a.values()) | excluded_b
    wanted = {*map(kept_a.__getitem__, selection.picked(kept_a)), *selection.picked(b)} - dropped
    if not wanted:
        raise NotFoundError("every tensor is excluded")
    names_a = selection.old_names([old for old, new in kept_a.items() if new in wanted])
    return names_a, {name: name for name in b if name in wanted}


def _judge(a: Tensor, b: Tensor, options: argparse.Namespace) -> Verdict:
    shapes = " vs ".join(dict.fromkeys(describe_shape(tensor.shape) for tensor in (a, b)))
    if isinstance(a, StringTensor) and isinstance(b, StringTensor) and a.shape == b.shape:
        count = 0 if a == b else np.count_nonzero(a.to_numpy() != b.to_numpy())
        outcome = f"{count} of {a.size} strings differ" if count else "equal"
        return Verdict(bool(count), [f"{shapes}: {outcome}"])
    if not (
        isinstance(a, Literal) and isinstance(b, Literal) and view_of(a).shape == view_of(b).shape
    ):
        return Verdict(True, [f"{shapes}: the shapes do not pair"])
    result = compare(a, b, options.atol, options.rtol, bool(options.plot))
    largest = {kind: found for kind, found in result.largest.items() if found.error}
    if not largest and not result.differs:
        return Verdict(False, [f"{shapes}: equal"])
    lines = [f"{shapes}: {result.outside} of {math.prod(result.sizes)} outside the tolerance"]
    for kind, (error, position) in largest.items():
        index = tuple(map(int, np.unravel_index(position, result.sizes)))
        x, y = (_spelled(view_of(tensor)[index]) for tensor in (a, b))
        where = f"({', '.join(map(str, index))})"
        lines.append(f"largest {_KINDS[kind]}: {error:.6g} at {where}, A = {x}, B = {y}")
    if result.nan_disagreements:
        lines.append(f"NaN on one side only: {result.nan_disagreements}")
    return Verdict(result.differs, lines, result)


def _spelled(value: np.generic) -> str:
    number = value.item()
    return str(np.float32(number) if isinstance(number, float) and value.itemsize < 8 else number)
