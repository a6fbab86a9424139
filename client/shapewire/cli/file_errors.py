"""Names the file that an error is about, and the command that would read it."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterator
from contextlib import closing, contextmanager

from shapewire import Client
from shapewire._errors import DataLossError, Error, InvalidArgumentError, located, quote
from shapewire._wire.urls import without_secrets


@contextmanager
def naming(file: str) -> Iterator[None]:
    try:
        yield
    except (InvalidArgumentError, DataLossError) as error:
        if file == "-" or (name := quote(without_secrets(file), 200)) in error.message:
            raise
        raise located(error, name) from None


@contextmanager
def advising(
    client: Client, file: str, *, on_records: bool = False, on_tensors: bool = False
) -> Iterator[None]:
    """After an error, looks whether a local file is of a kind that the command does not read."""
    try:
        yield
    except (InvalidArgumentError, DataLossError) as error:
        if not os.path.isfile(file):
            raise
        if on_records and _holds_records(client, file):
            advice = f"It holds records: try `shapewire head {shlex.quote(file)}`"
        elif on_tensors and _holds_tensors(client, file):
            advice = f"It holds tensors: try `shapewire inspect {shlex.quote(file)}`"
        else:
            raise
        ending = "" if error.message.endswith("?") else "."
        raise type(error)(f"{error.message}{ending} {advice}") from None


def _holds_records(client: Client, file: str) -> bool:
    try:
        with closing(client.read_records(file, 1)) as batches:
            return next(batches, None) is not None
    except Error:
        return False


def _holds_tensors(client: Client, file: str) -> bool:
    try:
        with open(file, "rb") as contents, client.open(contents) as tensors:
            return len(tensors) > 0
    except (Error, OSError):
        return False
