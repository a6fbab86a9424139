"""Describe the tensors in a file, the runs in a dump folder, or the features in TFRecord files."""

from __future__ import annotations

import argparse
import json
import os
import sys
from typing import Any

from shapewire import Client, TensorFile
from shapewire._blocking.for_commands import aliases_of, list_runs
from shapewire._errors import DataLossError, Error, InvalidArgumentError, NotFoundError, printable
from shapewire._sources import SourceLike
from shapewire._wire.flags import UsageError
from shapewire.cli.connection import (
    add_server_arguments,
    connected,
    rereadable,
    source_named,
)
from shapewire.cli.progress import Progress
from shapewire.cli.record_report import describe_records, print_records
from shapewire.cli.run_report import describe_runs, print_runs
from shapewire.cli.selection import Selection, add_selection_arguments
from shapewire.cli.statistics import describe_shape, statistics_of
from shapewire.cli.table import print_table
from shapewire.cli.tensor_input import (
    add_allow_missing_argument,
    add_names_argument,
    all_names,
    open_tensors,
)

_BARS = " ▁▂▃▄▅▆▇█"
_STATISTICS = ["size", "min", "max", "mean", "nan", "inf", "histogram"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", metavar="FILE", help="or - for standard input; also a folder, or a glob of records"
    )
    parser.add_argument("--format", help="of a dump, if its content leaves doubt")
    parser.add_argument("--json", action="store_true", help="for scripts")
    parser.add_argument("--list", action="store_true", help="only names and shapes, at once")
    add_names_argument(parser)
    add_allow_missing_argument(parser)
    add_selection_arguments(parser)
    add_server_arguments(parser)


def run(options: argparse.Namespace) -> None:
    progress = Progress(sys.stderr)
    with (
        connected(options, progress=progress) as client,
        rereadable(source_named(options.file, options)) as source,
    ):
        runs = list_runs(client, source)
        report = describe_runs(runs) if runs else None
        damage: list[DataLossError] = []
        not_records: Error | None = None
        if report is None and options.format is None:
            try:
                info = client.inspect_records(
                    source, on_damage=damage.append, timeout=options.timeout
                )
                report = describe_records(info)
            except (InvalidArgumentError, NotFoundError) as error:
                not_records = error
        if report is None:
            with _open(client, source, options, not_records) as file:
                report = _describe_tensors(file, options, progress)
        elif options.tensor or options.exclude:
            kind = "a dump folder; name one of its files" if runs else "a TFRecord file"
            raise UsageError(f"--tensor and --exclude choose tensors, but this is {kind}")
        elif report.get("records") == 0:  # A valid TFRecord file, but so is any empty file.
            report["format"] = "empty"
    if options.json:
        print(json.dumps(report, indent=2, allow_nan=False))
    elif "tensors" in report:
        _print_tensors(report, options)
    elif "modules" in report:
        print_runs(report)
    elif report["format"] == "empty":
        print(f"the file is empty{', once decompressed' if report['compression'] else ''}")
    else:
        print_records(report)
    if damage:
        raise damage[0]


def _open(
    client: Client, source: SourceLike, options: argparse.Namespace, not_records: Error | None
) -> TensorFile:
    """A folder or a glob that holds no tensors may be of records, so both causes are given."""
    try:
        return open_tensors(client, source, options.file, options, with_aliases=True)
    except (InvalidArgumentError, NotFoundError) as error:
        is_file = isinstance(source, str) and os.path.isfile(source)
        if is_file or not not_records or not_records.message == error.message:
            raise
        raise type(error)(f"{error.message}. As records: {not_records.message}") from None


def _describe_tensors(
    file: TensorFile, options: argparse.Namespace, progress: Progress
) -> dict[str, Any]:
    names = [name for name in Selection(options).chosen(all_names(file)) if name in file]
    aliases = aliases_of(file)
    tensors = [{"name": n, "alias": aliases[n]} if n in aliases else {"name": n} for n in names]
    if options.list:
        for tensor in tensors:
            tensor["shape"] = describe_shape(file.shapes[tensor["name"]])
    else:
        reading = progress.counting(file.read(names), len(names))
        for tensor in tensors:
            tensor |= statistics_of(next(reading)[1])
    return {
        "format": file.format,
        "tensors": tensors,
        "left_out": list(file.left_out),
        "left_out_reasons": dict(file.left_out),
        "notes": file.notes,
    }


def _print_tensors(report: dict[str, Any], options: argparse.Namespace) -> None:
    print(f"format: {report['format']}")
    tensors = report["tensors"]
    columns = {column: column for column in ["name", "alias", "shape"]}  # With their headings.
    if not any("alias" in tensor for tensor in tensors):
        del columns["alias"]
    elif report["format"] == "checkpoint":
        columns["alias"] = "key" if options.names == "variables" else "variable"
    else:
        columns["alias"] = "parameter"
    if not options.list:
        columns |= {column: column for column in _STATISTICS}
    print_table(list(columns.values()), ([_cell(t.get(key)) for key in columns] for t in tensors))
    for name, reason in report["left_out_reasons"].items():
        print(f"left out {printable(name)}: {printable(reason)}")
    for note in report["notes"]:
        print(f"note: {printable(note)}")


def _cell(value: object) -> object:
    if isinstance(value, list):  # A histogram.
        tallest = max(value, default=1)
        return "".join(_BARS[-(-count * (len(_BARS) - 1) // tallest)] for count in value)
    return "-" if value is None else f"{value:.6g}" if isinstance(value, float) else value
