"""Decompress a ZLIB, GZIP or ZSTD file, giving no output unless all of it is good."""

from __future__ import annotations

import argparse

from shapewire._blocking.for_commands import decompress
from shapewire._export.whole_file import whole_file
from shapewire.cli.connection import (
    add_server_arguments,
    compression_by_ending,
    connected,
    source_named,
)
from shapewire.cli.file_errors import naming
from shapewire.cli.output import add_overwrite_argument, check_output


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", nargs="?", default="-", help="(standard input)")
    parser.add_argument("-o", "--output", metavar="OUT", default="-", help="(standard output)")
    parser.add_argument(
        "--compression", help="ZLIB, GZIP, ZSTD, AUTO or NONE (by FILE's ending, or else AUTO)"
    )
    add_overwrite_argument(parser)
    add_server_arguments(parser)


def run(options: argparse.Namespace) -> None:
    check_output(options.output, [options.file], options)
    source = source_named(options.file, options)
    compression = options.compression or compression_by_ending(options.file) or "AUTO"
    with (
        whole_file(options.output, overwrite=options.overwrite) as file,
        connected(options) as client,
        naming(options.file),
    ):
        decompress(client, source, compression, file)
