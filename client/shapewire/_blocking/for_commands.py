"""The calls that the commands need, and that a client has no public method for.

They are functions, so as not to be public API. The commands use nothing else behind a client.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import IO, TypeAlias

from google.protobuf.wrappers_pb2 import Int32Value, StringValue

from shapewire._blocking.client import Client
from shapewire._blocking.dataset import Dataset
from shapewire._blocking.tensor_file import TensorFile
from shapewire._calls.dumps import load_header
from shapewire._features import Column, Feature
from shapewire._records.info import RecordsInfo, records_info
from shapewire._records.plan import OnSkip, RecordsPlan
from shapewire._records.reading import read_runs
from shapewire._rpc.coroutines import drive, run
from shapewire._rpc.sources import as_source
from shapewire._rpc.transport import HEALTH_CHECK
from shapewire._sources import ServerFile, SourceLike, Sources
from shapewire._strings import StringTensor
from shapewire._wire.dump_folders import ModuleRun
from shapewire._wire.tensors import strings_info, tensor_bytes
from shapewire.v1 import records_pb2

Runs: TypeAlias = Iterator[tuple[list[Column], int]]  # Each run's columns, and its record count.

_SERVING = 1


def index_steps(data: Dataset, timeout: float | None) -> None:
    """Has the steps of a data set's files indexed, which takes no features."""
    run(data._core._index_steps(timeout))


def watch_bytes(client: Client, on_bytes: Callable[[int], None]) -> None:
    """From now on, `on_bytes` hears of the bytes that each call sends or receives."""
    client._core._session.on_bytes = on_bytes


def is_serving(client: Client, service: str) -> bool:
    """Asks gRPC's standard health service about one service or, for "", the server."""
    # These have the wire form of the standard messages, and spare the SDK a dependency.
    request = StringValue(value=service)
    return run(client._core._call(HEALTH_CHECK, request, Int32Value, None)).value == _SERVING


def copy_source(source: SourceLike, file: IO[bytes]) -> None:
    """Reads a local source as an upload would, with the same errors."""
    file.writelines(as_source(source, private=False).chunks())


def decompress(client: Client, source: SourceLike, compression: str, file: IO[bytes]) -> None:
    """Writes to an empty, seekable file, whose content means nothing unless this returns."""
    run(client._core._decompress(client._core._source(source), compression, file, None))


def open_with_aliases(
    client: Client,
    source: SourceLike,
    *,
    format: str | None,
    compression: str | None,
    names: str,
    allow_missing: bool,
) -> TensorFile:
    """Is `open`, for a file whose `aliases_of` are wanted. Those may cost another read."""
    header = load_header(format, compression, names, allow_missing)
    header.with_aliases = True
    return TensorFile(run(client._core._open(source, header, None)))


def aliases_of(file: TensorFile) -> Mapping[str, str]:
    """Gives what else the file calls its tensors: a variable's name or key, or a parameter's."""
    return file._core._listing.aliases


def list_runs(client: Client, source: SourceLike) -> list[ModuleRun]:
    """Lists the runs in an XLA dump folder, in order. Any other source has none."""
    return run(client._core._list_runs(source)) if isinstance(source, str | ServerFile) else []


def record_runs(
    client: Client,
    sources: Sources,
    split: str | None,
    features: Mapping[str, Feature] | None,
    on_skip: OnSkip,
) -> Runs:
    """Is `read_examples` in runs, which are bounded in bytes as no batch of a fixed count is.

    With no features, the one column is the raw records. With `on_skip`, damage is skipped.
    """
    session, skips = client._core._session, on_skip is not None
    plan = RecordsPlan(
        sources, features, None, skips, on_skip, split=split, private=session.is_private
    )
    return drive(read_runs(session, plan, session.deadline(None)))


def inspect_in_hand(client: Client, records: Sequence[bytes]) -> RecordsInfo:
    """Is `inspect_records`, for records that have been read already."""
    strings = StringTensor.from_values(list(records))
    header = records_pb2.InspectRecordsHeader(input=strings_info(strings))
    summary = client._core._exchange(
        "Records/InspectRecords",
        lambda: [header, *tensor_bytes(strings)],
        lambda reply: reply.header(records_pb2.RecordsSummary),
        None,
    )
    return records_info(run(summary))
