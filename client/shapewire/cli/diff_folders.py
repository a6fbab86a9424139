"""Pairs the runs in two XLA dump folders, and finds where the two processes part."""

from __future__ import annotations

import argparse
import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from shapewire import Client
from shapewire._errors import InvalidArgumentError, NotFoundError, printable, quote
from shapewire._wire.dump_folders import ModuleRun
from shapewire._wire.flags import UsageError
from shapewire._wire.urls import without_secrets
from shapewire.cli.comparison import Comparison
from shapewire.cli.diff_files import FileDiff, caveats, diff_files
from shapewire.cli.progress import Progress
from shapewire.cli.run_report import NO_SNAPSHOTS
from shapewire.cli.selection import Selection
from shapewire.cli.transposing import Transposes

_FLAGS_FOR_FILES = ["tensor", "exclude", "transpose", "rename"]
_NAMES_SHOWN = 5


class DumpFolder(NamedTuple):
    name: str  # As the command line has it.
    runs: list[ModuleRun]

    def path_of(self, run: ModuleRun) -> str:
        return posixpath.join(self.name, run.file_name)


class _Call(NamedTuple):
    """What the two runs of a pair have in common. Modules' ids differ between processes."""

    module_name: str
    number: int

    def __str__(self) -> str:
        return f"{printable(self.module_name)} run {self.number}"


class _Parting(NamedTuple):
    """A pair of runs that differ."""

    call: _Call
    paths: tuple[str, str]
    diff: FileDiff


@dataclass
class FolderDiff:
    """How two folders differ. It keeps a line for each pair of runs, and two pairs in full."""

    lines: list[str] = field(default_factory=list)
    compared: int = 0
    different: int = 0
    incomplete: int = 0
    left_out: dict[str, str] = field(default_factory=dict)
    scopes: dict[str, None] = field(default_factory=dict)
    first_cause: _Parting | None = None  # Its arguments agree, and its results do not.
    first_difference: _Parting | None = None

    @property
    def differs(self) -> bool:
        return self.different > 0

    @property
    def comparisons(self) -> dict[str, Comparison]:
        parting = self.first_cause or self.first_difference
        return parting.diff.comparisons if parting else {}

    def add_unpaired(self, call: _Call, side: str) -> None:
        self.lines.append(f"{call}: only in {side}")
        self.compared += 1
        self.different += 1

    def add_unreadable(self, call: _Call, reason: str) -> None:
        self.lines.append(f"{call}: not compared: {printable(reason)}")
        self.left_out[str(call)] = reason
        self.incomplete += 1

    def add_pair(self, call: _Call, paths: tuple[str, str], diff: FileDiff) -> None:
        arguments, results = _Side.of(diff, "arguments"), _Side.of(diff, "result")
        outcome = "; ".join(filter(None, [arguments.words("arguments"), results.words("results")]))
        self.lines.append(f"{call}: {outcome}")
        self.compared += 1
        self.incomplete += bool(diff.left_out)
        self.scopes |= dict.fromkeys(diff.scopes)
        self.left_out |= {f"{call}, {name}": reason for name, reason in diff.left_out.items()}
        if diff.differs:
            self.different += 1
            self.first_difference = self.first_difference or _Parting(call, paths, diff)
        if results.different and not (arguments.different or arguments.left_out):
            self.first_cause = self.first_cause or _Parting(call, paths, diff)

    def report(self) -> Iterator[str]:
        yield from self.lines
        if parting := self.first_cause:
            yield f"the first run whose arguments agree and whose results do not: {parting.call}"
        elif parting := self.first_difference:
            yield "no run is known to give different results for the same arguments"
            yield f"the first pair of runs that differ: {parting.call}"
        if parting:
            yield from (f"  {s}: {printable(p)}" for s, p in zip("AB", parting.paths, strict=True))
            for name, verdict in parting.diff.verdicts.items():
                if verdict.differs:
                    yield from (f"  {line}" for line in parting.diff.lines_of(name))
        gaps = [f"{self.incomplete} not compared in full"] if self.incomplete else []
        yield f"{self.different} of {self.compared} runs differ{caveats([*self.scopes, *gaps])}"


class _Side(NamedTuple):
    """How the arguments, or the results, of two paired runs compare. Lists hold labels."""

    total: int
    different: list[str]
    left_out: list[str]

    @classmethod
    def of(cls, diff: FileDiff, prefix: str) -> _Side:
        compared = [name for name in diff.verdicts if name.startswith(prefix)]
        different = [diff.label(name) for name in compared if diff.verdicts[name].differs]
        left_out = [diff.label(name) for name in diff.left_out if name.startswith(prefix)]
        return cls(len(compared) + len(left_out), different, left_out)

    def words(self, noun: str) -> str:
        if not (names := self.different or self.left_out):
            return f"{noun} agree" if self.total else ""
        more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
        outcome = "differ" if self.different else "not compared"
        return f"{noun} {outcome}: {', '.join(names[:_NAMES_SHOWN])}{more}"


def diff_folders(
    client: Client, a: DumpFolder, b: DumpFolder, options: argparse.Namespace, progress: Progress
) -> FolderDiff:
    _check(a, b, options)
    runs_a, runs_b = _paired_runs(a.runs, b.runs)
    selection, transposes, result = Selection(options), Transposes(options), FolderDiff()
    for call in runs_a | runs_b:
        if call not in runs_a or call not in runs_b:
            result.add_unpaired(call, "A" if call in runs_a else "B")
            continue
        paths = a.path_of(runs_a[call]), b.path_of(runs_b[call])
        try:
            diff = diff_files(client, *paths, options, selection, transposes, progress)
        except InvalidArgumentError as error:
            result.add_unreadable(call, _with_files(error, runs_a[call], runs_b[call]))
        else:
            result.add_pair(call, paths, diff)
    if not result.compared:
        raise InvalidArgumentError(f"no pair of runs can be read; {result.lines[0]}")
    for side, folder in [("A", a), ("B", b)]:
        if idle := sum(not run.number for run in folder.runs):
            result.scopes[f"no snapshot of {idle} of {side}'s modules"] = None
    return result


def _with_files(error: InvalidArgumentError, a: ModuleRun, b: ModuleRun) -> str:
    return f"{' or '.join(dict.fromkeys([a.file_name, b.file_name]))}: {error.message}"


def _check(a: DumpFolder, b: DumpFolder, options: argparse.Namespace) -> None:
    for folder in (a, b):
        name = quote(without_secrets(folder.name), 200)
        if not folder.runs:
            raise InvalidArgumentError(
                f"{name} is not an XLA dump folder, but the other is; name two folders or two files"
            )
        if not any(run.number for run in folder.runs):
            raise NotFoundError(f"{name} has modules, but no snapshot: {NO_SNAPSHOTS}")
    for flag in _FLAGS_FOR_FILES:
        if getattr(options, flag):
            raise UsageError(f"--{flag} is for two files, and these are dump folders")


def _paired_runs(
    a: list[ModuleRun], b: list[ModuleRun]
) -> tuple[dict[_Call, ModuleRun], dict[_Call, ModuleRun]]:
    """Gives each folder's runs in order, under keys that pair them.

    A function that is compiled again has several modules of one name. Their runs are numbered as
    one series, in the order in which they ran. But files' times are easily lost. So if the modules
    match in their numbers of runs, B's runs are put in the order of A's, module for module.
    """
    by_name_a, by_name_b = _by_name(a), _by_name(b)
    for name in by_name_a.keys() & by_name_b.keys():
        places_a, places_b = _places(by_name_a[name]), _places(by_name_b[name])
        if places_a.keys() == places_b.keys():
            by_name_b[name] = [places_b[place] for place in places_a]
    return _calls(a, by_name_a), _calls(b, by_name_b)


def _by_name(runs: list[ModuleRun]) -> dict[str, list[ModuleRun]]:
    by_name = defaultdict(list)
    for run in runs:
        if run.number:
            by_name[run.module_name].append(run)
    return by_name


def _places(runs: list[ModuleRun]) -> dict[tuple[int, int], ModuleRun]:
    """Keys each run by its module's place among those of its name, and by its own number."""
    ranks = {module: rank for rank, module in enumerate(sorted({run.module_id for run in runs}))}
    return {(ranks[run.module_id], run.number): run for run in runs}


def _calls(runs: list[ModuleRun], by_name: dict[str, list[ModuleRun]]) -> dict[_Call, ModuleRun]:
    calls = {}
    for name, series in by_name.items():
        latest: Counter[int] = Counter()
        number = 0
        for run in series:
            number += run.number - latest[run.module_id]  # A removed snapshot keeps its number.
            latest[run.module_id] = run.number
            calls[run] = _Call(name, number)
    return {calls[run]: run for run in runs if run.number}
