"""Convert a dump, a checkpoint or TFRecord files to another format."""

from __future__ import annotations

import argparse
import sys
from dataclasses import replace

from shapewire._blocking.tensor_file import outgoing
from shapewire._export.writers import WRITERS, fitted, write, writer_for
from shapewire.cli.connection import add_server_arguments, connected, source_named
from shapewire.cli.convert_records import (
    FORMATS,
    add_record_arguments,
    convert_records,
    record_format,
)
from shapewire.cli.output import add_overwrite_argument, check_output
from shapewire.cli.progress import Progress
from shapewire.cli.selection import Selection, add_selection_arguments
from shapewire.cli.tensor_input import (
    add_allow_missing_argument,
    add_names_argument,
    add_skip_unreadable_argument,
    all_names,
    check_unreadable,
    open_tensors,
)
from shapewire.cli.transposing import Transposes

_RECORD_ENDINGS = [f".{name}" for name in FORMATS]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    endings = ", ".join([*(writer.endings[0] for writer in WRITERS), *_RECORD_ENDINGS])
    formats = [*(writer.name for writer in WRITERS), *FORMATS]
    parser.add_argument("file", metavar="FILE", help="or a prefix, a folder or a glob of records")
    parser.add_argument("more", metavar="FILE", nargs="*", default=[], help="more files of records")
    parser.add_argument("output", metavar="OUT", help=f"its ending picks the format: {endings}")
    parser.add_argument("--widen", action="store_true", help="store bf16, f8, s4, ... as f32 or s8")
    parser.add_argument("--format", help="of FILE, if its content leaves doubt")
    parser.add_argument("--to", choices=formats, help="whatever OUT's ending")
    add_overwrite_argument(parser)
    add_names_argument(parser)
    add_allow_missing_argument(parser)
    add_skip_unreadable_argument(parser)
    add_selection_arguments(parser, changing="the file's")
    add_record_arguments(parser)
    add_server_arguments(parser)


def run(options: argparse.Namespace) -> None:
    if file_format := record_format(options):
        convert_records(options, file_format)
        return
    writer = writer_for(options.output, options.to, _RECORD_ENDINGS)
    check_output(options.output, [options.file], options)
    selection, transposes, progress = Selection(options), Transposes(options), Progress(sys.stderr)
    with connected(options, progress=progress) as client:
        source = source_named(options.file, options)
        with open_tensors(client, source, options.file, options) as file:
            chosen = selection.chosen(all_names(file))
            check_unreadable({n: file.left_out[n] for n in chosen if n not in file}, options)
            names = [name for name in chosen if name in file]
            transposed = transposes.applied(outgoing(file, names))
            tensors = fitted(writer, transposed, widen=options.widen)
            counted = replace(
                tensors, read=lambda order: progress.counting(tensors.read(order), len(names))
            )
            renamed = counted.renamed(selection.old_names(names))
            write(options.output, writer, renamed, overwrite=options.overwrite)
