"""The rule for a command's output: it replaces a file only with --overwrite, and never an input."""

from __future__ import annotations

import argparse
import glob
import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from shapewire._errors import FailedPreconditionError, quote
from shapewire._export.whole_file import already_exists, would_replace
from shapewire._wire.file_lists import INDEX_ENDING, inside
from shapewire._wire.model_files import META_ENDING
from shapewire._wire.urls import is_url
from shapewire.cli.other_inputs import other_inputs

_SHARD_NUMBER = re.compile(r"-\d+(?=-of-\d+[^/]*\Z)")
_SHARD_ENDING = ".data-*-of-*"
# What is read from a folder of tensors. Other files, such as an earlier output, may be kept there.
_MODEL_FILES = [
    "checkpoint",
    "saved_model.pb*",
    *(folder + ending for folder in ("*", "*/*") for ending in (INDEX_ENDING, _SHARD_ENDING)),
]


def add_overwrite_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--overwrite", action="store_true", help="replace the output if it exists, but no input"
    )


def check_output(
    path: str, inputs: Iterable[str], options: argparse.Namespace, *, of_records: bool = False
) -> None:
    """Refuses an output that may not be replaced, before any work is done.

    Args:
        inputs: As the command line names them.
        of_records: Whether the inputs are records, so that a folder stands for every file in it.
    """
    if not would_replace(path):
        return
    for name in inputs:
        if any(_belongs_to(path, local, of_records) for local in _local_names(name, path, options)):
            raise FailedPreconditionError(
                f"{quote(path, 200)} belongs to the input {quote(name, 200)}, and so is not "
                "overwritten, even with --overwrite; name a new file as the output"
            )
    if not options.overwrite:
        raise already_exists(path)


def _local_names(name: str, output: str, options: argparse.Namespace) -> list[str]:
    if is_url(name):
        return []
    if options.server_file:  # The server may share this disk, with its root above the output.
        return [os.path.join(root, name) for root in Path(output).resolve().parents]
    return [name]


def _belongs_to(output: str, name: str, of_records: bool) -> bool:
    status = os.stat(output)
    if name == "-":
        with suppress(OSError):
            return os.path.samestat(status, os.fstat(sys.stdin.fileno()))
        return False
    for path in _files_of(name, of_records):
        with suppress(OSError):
            if os.path.samestat(status, os.stat(path)) or _are_shards_of_one_set(output, path):
                return True
    return False


def _files_of(name: str, of_records: bool) -> Iterator[str]:
    """Gives the paths that reading `name` may open."""
    is_pattern = of_records and not os.path.lexists(name)
    for path in glob.iglob(name, recursive=True) if is_pattern else [name]:
        yield path
        for pattern in ["**"] if of_records else _MODEL_FILES:
            yield from glob.iglob(inside(path, pattern), recursive=True)
    yield from other_inputs(name)
    prefix = name.removesuffix(INDEX_ENDING).removesuffix(META_ENDING)
    yield prefix + INDEX_ENDING
    yield from glob.iglob(glob.escape(prefix) + _SHARD_ENDING)


def _are_shards_of_one_set(first: str, second: str) -> bool:
    """Catches a forgotten output, for which the shell supplies the last shard of a pattern."""
    return len({_SHARD_NUMBER.sub("-", os.path.abspath(path)) for path in (first, second)}) == 1
