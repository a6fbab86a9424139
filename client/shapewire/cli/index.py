"""Index files of records ahead of training, and count their records."""

from __future__ import annotations

import argparse

from shapewire._blocking.for_commands import index_steps
from shapewire.cli.connection import add_server_arguments, connected, source_named
from shapewire.cli.file_errors import advising


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", metavar="FILE", nargs="+", help="or a glob, or a folder")
    parser.add_argument(
        "--steps", action="store_true", help="index their steps too, which reads every record"
    )
    add_server_arguments(parser)


def run(options: argparse.Namespace) -> None:
    sources = [source_named(name, options) for name in options.files]
    with connected(options) as client, advising(client, options.files[0], on_tensors=True):
        # A TFDS folder states its counts, so its shards are indexed only when they are named.
        files = [file.source for file in client.list_files(sources, timeout=options.timeout)]
        data = client.dataset(files, timeout=options.timeout)
        if options.steps:
            index_steps(data, options.timeout)
    print(f"records: {len(data)}")
