"""How a command opens a file of tensors, and the flags that allow it to have gaps."""

from __future__ import annotations

import argparse
import functools
import os
from collections.abc import Mapping
from contextlib import ExitStack

from shapewire import Client, TensorFile
from shapewire._blocking.for_commands import open_with_aliases
from shapewire._errors import file_error
from shapewire._sources import SourceLike
from shapewire._wire.left_out import refuse_or_skip
from shapewire._wire.model_files import has_several_files
from shapewire.cli.connection import compression_by_ending
from shapewire.cli.file_errors import advising, naming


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


def add_names_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--names",
        type=lambda text: text.strip().lower(),
        choices=["keys", "variables"],
        default="keys",
        help="call a TF2 checkpoint's tensors by their keys, or by their variables' names",
    )


def open_tensors(
    client: Client,
    source: SourceLike,
    name: str,
    options: argparse.Namespace,
    *,
    with_aliases: bool = False,
) -> TensorFile:
    """Opens the tensors. A server cannot seek in a local file, and so is sent all of it."""
    with advising(client, name, on_records=True), naming(name), ExitStack() as sending:
        is_path = isinstance(source, str) and os.path.exists(source)
        if options.server and is_path and not has_several_files(str(source)):
            try:
                source = sending.enter_context(open(str(source), "rb"))
            except OSError as error:
                raise file_error(error, name) from None
        opener = functools.partial(open_with_aliases, client) if with_aliases else client.open
        return opener(
            source,
            format=options.format,
            compression=compression_by_ending(name),
            names=options.names,
            allow_missing=options.allow_missing,
        )


def check_unreadable(
    reasons: Mapping[str, str], options: argparse.Namespace, *, can_choose: bool = True
) -> None:
    advice = "pass --skip-unreadable"
    if can_choose:
        advice += ", or choose tensors with --tensor or --exclude"
    refuse_or_skip(reasons, skip=options.skip_unreadable, advice=advice)


def all_names(file: TensorFile) -> dict[str, None]:
    """Gives the names of the file's tensors in order, and then those of its unreadable ones."""
    return dict.fromkeys([*file, *file.left_out])
