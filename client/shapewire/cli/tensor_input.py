"""How a command opens a file of tensors, and the flags that allow it to have gaps."""

from __future__ import annotations

import argparse
import os
from contextlib import ExitStack

from shapewire import Client, TensorFile
from shapewire._errors import file_error
from shapewire._sources import SourceLike
from shapewire._wire.file_lists import is_checkpoint
from shapewire.cli.connection import compression_by_ending

WAY_PAST_UNREADABLE = "pass --skip-unreadable, or choose tensors with --tensor or --exclude"


def add_allow_missing_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--allow-missing",
        action="store_true",
        help="read a text literal's unlisted elements as NaN",
    )


def add_skip_unreadable_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--skip-unreadable", action="store_true", help="leave out tensors that have no values"
    )


def open_tensors(
    client: Client, source: SourceLike, name: str, options: argparse.Namespace
) -> TensorFile:
    """Opens the tensors. A server cannot seek in a local file, and so is sent all of it."""
    with ExitStack() as sending:
        is_path = isinstance(source, str) and os.path.exists(source)
        if options.server and is_path and not is_checkpoint(str(source)):
            try:
                source = sending.enter_context(open(str(source), "rb"))
            except OSError as error:
                raise file_error(error, name) from None
        return client.open(
            source,
            format=options.format,
            compression=compression_by_ending(name),
            allow_missing=options.allow_missing,
        )


def all_names(file: TensorFile) -> dict[str, None]:
    """Gives the names of the file's tensors in order, and then those of its unreadable ones."""
    return dict.fromkeys([*file, *file.left_out])
