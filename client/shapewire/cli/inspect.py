"""Describe the tensors in a dump or checkpoint, or the features in a TFRecord file."""

from __future__ import annotations

import argparse
import json
import os
import sys
from typing import Any

from shapewire import Client, TensorFile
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
from shapewire.cli.selection import Selection, add_selection_arguments
from shapewire.cli.statistics import describe_shape, statistics_of
from shapewire.cli.table import print_table
from shapewire.cli.tensor_input import add_allow_missing_argument, all_names, open_tensors

_BARS = " ▁▂▃▄▅▆▇█"
_LISTED = ["name", "shape"]
_COLUMNS = [*_LISTED, "size", "min", "max", "mean", "nan", "inf"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", metavar="FILE", help="or - for standard input; for records, also a glob or a folder"
    )
    parser.add_argument("--format", help="of a dump, if its content leaves doubt")
    parser.add_argument("--json", action="store_true", help="for scripts")
    parser.add_argument("--list", action="store_true", help="only names and shapes, at once")
    add_allow_missing_argument(parser)
    add_selection_arguments(parser)
    add_server_arguments(parser)


def run(options: argparse.Namespace) -> None:
    progress = Progress(sys.stderr)
    with (
        connected(options, progress=progress) as client,
        rereadable(source_named(options.file, options)) as source,
    ):
        report = None
        damage: list[DataLossError] = []
        not_records: Error | None = None
        if options.format is None:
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
            raise UsageError("--tensor and --exclude choose tensors, but this is a TFRecord file")
        elif report["records"] == 0:  # A valid TFRecord file, but so is any empty file.
            report["format"] = "empty"
    if options.json:
        print(json.dumps(report, indent=2, allow_nan=False))
    elif "tensors" in report:
        print(f"format: {report['format']}")
        if options.list:
            print_table(_LISTED, ([row[key] for key in _LISTED] for row in report["tensors"]))
        else:
            print_table([*_COLUMNS, "histogram"], map(_row, report["tensors"]))
        for name, reason in report["left_out_reasons"].items():
            print(f"left out {printable(name)}: {printable(reason)}")
        for note in report["notes"]:
            print(f"note: {printable(note)}")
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
        return open_tensors(client, source, options.file, options)
    except (InvalidArgumentError, NotFoundError) as error:
        is_file = isinstance(source, str) and os.path.isfile(source)
        if is_file or not not_records or not_records.message == error.message:
            raise
        raise type(error)(f"{error.message}. As records: {not_records.message}") from None


def _describe_tensors(
    file: TensorFile, options: argparse.Namespace, progress: Progress
) -> dict[str, Any]:
    names = [name for name in Selection(options).chosen(all_names(file)) if name in file]
    if options.list:
        tensors = [{"name": name, "shape": describe_shape(file.shapes[name])} for name in names]
    else:
        reading = progress.counting(file.read(names), len(names))
        tensors = [{"name": name, **statistics_of(next(reading)[1])} for name in names]
    return {
        "format": file.format,
        "tensors": tensors,
        "left_out": list(file.left_out),
        "left_out_reasons": dict(file.left_out),
        "notes": file.notes,
    }


def _row(tensor: dict[str, Any]) -> list[str]:
    cells = [tensor[column] for column in _COLUMNS]
    tallest = max(tensor["histogram"], default=1)
    bars = "".join(_BARS[-(-count * (len(_BARS) - 1) // tallest)] for count in tensor["histogram"])
    return ["-" if c is None else f"{c:.6g}" if isinstance(c, float) else c for c in cells] + [bars]
