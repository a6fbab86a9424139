"""The calls that the commands need, and that a client has no public method for.

They are functions, so as not to be public API. The commands use nothing else behind a client.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import IO, TypeAlias

from google.protobuf.empty_pb2 import Empty
from google.protobuf.wrappers_pb2 import Int32Value

from shapewire._blocking.client import Client
from shapewire._features import Column, Feature
from shapewire._records.plan import OnSkip, RecordsPlan
from shapewire._records.position import Position
from shapewire._records.reading import Plan, read_runs
from shapewire._rpc.coroutines import drive, run
from shapewire._rpc.sources import as_source
from shapewire._rpc.transport import HEALTH_CHECK
from shapewire._sources import SourceLike, Sources

Runs: TypeAlias = Iterator[tuple[list[Column], int]]  # Each run's columns, and its record count.

_SERVING = 1
_ANY_FEATURE = {"any": Feature("string[?]", default=[])}


def watch_bytes(client: Client, on_bytes: Callable[[int], None]) -> None:
    """From now on, `on_bytes` hears of the bytes that each call sends, receives or indexes."""
    client._core._session.on_bytes = on_bytes


def is_serving(client: Client) -> bool:
    """Asks gRPC's standard health service."""
    # These have the wire form of the standard messages, and spare the SDK a dependency.
    return run(client._core._call(HEALTH_CHECK, Empty(), Int32Value, None)).value == _SERVING


def copy_source(source: SourceLike, file: IO[bytes]) -> None:
    """Reads a local source as an upload would, with the same errors."""
    file.writelines(as_source(source, private=False).chunks())


def decompress(client: Client, source: SourceLike, compression: str, file: IO[bytes]) -> None:
    """Writes to an empty, seekable file, whose content means nothing unless this returns."""
    run(client._core._decompress(client._core._source(source), compression, file, None))


def file_runs(
    client: Client, sources: Sources, features: Mapping[str, Feature] | None, on_skip: OnSkip
) -> Runs:
    """`read_examples` in runs, which are bounded in bytes as no batch of a fixed count is.

    With no features, the one column is the raw records. With `on_skip`, damage is skipped.
    """
    private = client._core._session.is_private
    plan = RecordsPlan(sources, features, None, on_skip is not None, on_skip, private=private)
    return _runs(client, plan)


def tfds_runs(
    client: Client, folder: Sources, features: Mapping[str, Feature] | None, split: str | None
) -> Runs:
    """`file_runs`, for a split of a TFDS folder."""
    # Given any features, the server does not need the folder's own, which may be unreadable.
    contents = client.dataset(folder, features or _ANY_FEATURE, split)._core._contents
    start = Position(contents if features else contents.raw(), batch_size=1)
    plan = start.next_plan(private=client._core._session.is_private)
    runs = _runs(client, plan) if plan else ()
    # Columns after those of `features` were read only to check them.
    return ((columns[: len(features or ()) or 1], count) for columns, count in runs)


def _runs(client: Client, plan: Plan) -> Runs:
    session = client._core._session
    return drive(read_runs(session, plan, session.deadline(None)))
