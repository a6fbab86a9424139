"""Ray Data: TFRecord files and TFDS folders as a Dataset of Arrow blocks."""

from __future__ import annotations

import functools
import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple, TypeAlias

import numpy as np

import shapewire as sw
from shapewire._base.extras import import_extra
from shapewire._export.tables import TableSchema

_ray_data = import_extra("ray.data", "ray")
_ray_types = import_extra("ray.data.extensions", "ray")
_arrow = import_extra("pyarrow", "ray")

__all__ = ["read_examples"]

_Features: TypeAlias = Mapping[str, sw.Feature]
_Server: TypeAlias = str | sw.Client | None
_OpenData: TypeAlias = Callable[[sw.Client], sw.Dataset]  # Runs in a worker.

_BLOCK_BYTES = 16 << 20
_MOST_BLOCK_RECORDS = 1 << 16
_LEAST_TASK_BYTES = 16 << 20  # Of stored data. Starting a task takes longer than reading less.
_SAMPLE_RECORDS = 8


def read_examples(
    source: sw.Sources,
    features: _Features | Sequence[str] | None = None,
    address: _Server = None,
    *,
    split: str | None = None,
    widen: bool = False,
    override_num_blocks: int | None = None,
) -> Any:
    """A `ray.data.Dataset` with a column for each feature.

    A task reads whole files, or a part of a large plain file or of a TFDS folder.

    Args:
        source: What `Client.dataset` takes. Every node must see a path at the same place.
        features: None reads every record first, to infer them, unless a TFDS folder has its own. A
            list of names picks some of those.
        address: Of a server that reads for the workers, or a Client of it if it needs a token or
            TLS. Workers get a token or key only by calling `shapewire.connect` themselves, as in
            Ray's `worker_process_setup_hook`. With None, each worker reads for itself.
        split: Of a TFDS folder.
        widen: As in `to_arrow`.
        override_num_blocks: As in Ray's own readers.
    """
    with _connected(address) as client:
        files = client.list_files(source, split=split)
        records: _Files | _Tfds
        if split or any(file.split for file in files):
            records = _Tfds(client, source, features, split)
        else:
            records = _Files(client, files, features, has_server=address is not None)
    datasource = _ShapewireDatasource(records, address, widen)
    return _ray_data.read_datasource(datasource, override_num_blocks=override_num_blocks)


class _Task(NamedTuple):
    read: Callable[[sw.Client, int], Iterable[Any]]  # In batches of that size.
    size: int  # In bytes, roughly.


class _Files:
    def __init__(
        self,
        client: sw.Client,
        files: list[sw.FileInfo],
        features: _Features | Sequence[str] | None,
        has_server: bool,
    ) -> None:
        sources = [file.source for file in files]
        if not isinstance(features, Mapping):
            features = _inferred(client, sources, features)
        self._files, self._features, self._has_server = files, features, has_server
        self.schema = TableSchema(features, {})
        self.size = sum(file.size for file in files)
        self.sample = next(client.read_examples(sources, features, _SAMPLE_RECORDS), None)
        self.sample = self.sample or client.parse_examples([], features)

    def divide(self, count: int) -> Iterator[_Task]:
        """Makes about `count` tasks, by grouping small files and cutting large ones."""
        wanted = max(_LEAST_TASK_BYTES, self.size / count)
        group: list[sw.FileInfo] = []
        size = 0
        for file in self._files:
            parts = round(file.size / wanted) if self._can_cut(file) else 1
            if group and (parts > 1 or size + file.size / 2 > wanted):
                yield _Task(functools.partial(_read_files, group, self._features), size)
                group, size = [], 0
            if parts > 1:
                yield from _parts(
                    functools.partial(_open_file, file, self._features), parts, file.size
                )
            else:
                group.append(file)
                size += file.size
        if group:
            yield _Task(functools.partial(_read_files, group, self._features), size)

    def _can_cut(self, file: sw.FileInfo) -> bool:
        """Says whether a task can find its part of the file without downloading all of it."""
        return not file.is_compressed and (self._has_server or "://" not in str(file.source))


class _Tfds:
    def __init__(
        self,
        client: sw.Client,
        source: Any,
        features: _Features | Sequence[str] | None,
        split: str | None,
    ) -> None:
        data = client.dataset(source, features, split)
        found = data.features or {}
        self.schema = TableSchema(found, {} if isinstance(features, Mapping) else found)
        if self.schema.features != found:
            data = client.dataset(source, self.schema.features, split)
        source = (
            [*map(_absolute, source)] if isinstance(source, list | tuple) else _absolute(source)
        )
        self._open = functools.partial(_open_tfds, source, data.features, split, _identity(data))
        self.sample = next(data.batches(_SAMPLE_RECORDS), None) or data.take([])
        self.size = len(data) * _record_bytes(self.sample)

    def divide(self, count: int) -> Iterator[_Task]:
        count = min(count, math.ceil(self.size / _LEAST_TASK_BYTES))
        return _parts(self._open, max(1, count), self.size)


class _ShapewireDatasource(_ray_data.Datasource):  # type: ignore[misc, name-defined]
    def __init__(self, records: _Files | _Tfds, server: _Server, widen: bool) -> None:
        super().__init__()
        self._records = records
        as_block = functools.partial(_block, records.schema, widen)
        self._schema = as_block(records.sample).schema
        # Ray drops as many of a retried task's blocks as it already has, so they must be the same.
        batch_size = min(_MOST_BLOCK_RECORDS, _BLOCK_BYTES // _record_bytes(records.sample) or 1)
        self._blocks = functools.partial(_blocks, server, batch_size, as_block)

    def get_name(self) -> str:
        return "Shapewire"

    def estimate_inmemory_data_size(self) -> int:
        return self._records.size

    def get_read_tasks(
        self, parallelism: int, per_task_row_limit: int | None = None, data_context: Any = None
    ) -> list[Any]:
        return [
            _ray_data.ReadTask(
                functools.partial(self._blocks, task),
                _ray_data.block.BlockMetadata(None, task.size, None),
                self._schema,
                per_task_row_limit,
            )
            for task in self._records.divide(max(1, parallelism))
        ]


def _absolute(source: Any) -> Any:
    """Makes a local path absolute, since a worker may have another working folder."""
    is_local = isinstance(source, str | os.PathLike) and "://" not in os.fspath(source)
    return os.path.abspath(source) if is_local else source


def _inferred(client: sw.Client, sources: sw.Sources, names: Sequence[str] | None) -> _Features:
    info = client.inspect_records(sources)
    if not (found := info.features if names is None else info.pick(names)):
        raise sw.InvalidArgumentError("the files have no Examples to infer features from")
    return found


def _parts(open_data: _OpenData, count: int, size: int) -> Iterator[_Task]:
    for index in range(count):
        yield _Task(functools.partial(_read_part, open_data, (index, count)), size // count)


def _read_part(
    open_data: _OpenData, part: tuple[int, int], client: sw.Client, batch_size: int
) -> Iterable[Any]:
    data = open_data(client)
    # Parts are of whole batches, so there must be enough of those for all to be about even.
    return data.batches(max(1, min(batch_size, len(data) // (4 * part[1]))), part=part)


def _open_file(file: sw.FileInfo, features: _Features, client: sw.Client) -> sw.Dataset:
    data = client.dataset(file.source, features)
    _check_unchanged([file], client)  # From here on, the data set itself notices a change.
    return data


def _open_tfds(
    folder: Any, features: _Features | None, split: str | None, planned: object, client: sw.Client
) -> sw.Dataset:
    data = client.dataset(folder, features, split)
    if _identity(data) != planned:
        raise sw.DataLossError("the TFDS folder changed since the read was planned")
    return data


def _identity(data: sw.Dataset) -> object:
    """Returns a state, which holds the files' names, sizes, counts and some of their checksums."""
    return data.batches(1).state()


def _read_files(
    files: list[sw.FileInfo], features: _Features, client: sw.Client, batch_size: int
) -> Iterable[Any]:
    _check_unchanged(files, client)
    return client.read_examples([file.source for file in files], features, batch_size)


def _check_unchanged(files: list[sw.FileInfo], client: sw.Client) -> None:
    """Tasks that saw different versions of a file would repeat or miss records."""
    now = {(file, file.digest) for file in client.list_files([file.source for file in files])}
    for file in files:
        if (file, file.digest) not in now:
            raise sw.DataLossError(f"{file} changed since the read was planned")


def _blocks(
    server: _Server, batch_size: int, as_block: Callable[[Any], Any], task: _Task
) -> Iterator[Any]:
    with _connected(server, workers=1) as client:
        for batch in task.read(client, batch_size):
            yield as_block(batch)


def _block(schema: TableSchema, widen: bool, batch: Any) -> Any:
    """Numbers of a fixed shape get Ray's tensor type, so that Ray gives them back in that shape."""
    table = _arrow.Table.from_batches([schema.to_arrow(batch, widen=widen)])
    for at, (name, column) in enumerate(batch.items()):
        if isinstance(column, np.ndarray) and column.ndim > 1 and column.dtype.kind != "c":
            values = table[name].chunk(0)
            for _ in column.shape[1:]:
                values = values.flatten()
            array = values.to_numpy(zero_copy_only=False).reshape(column.shape)
            table = table.set_column(at, name, _ray_types.ArrowTensorArray.from_numpy(array))
    return table


def _record_bytes(batch: Any) -> int:
    rows = sw.to_arrow(batch, widen=True)
    return max(1, int(rows.nbytes) // max(1, len(rows)))


def _connected(server: _Server, workers: int | None = None) -> AbstractContextManager[sw.Client]:
    if isinstance(server, sw.Client):
        return nullcontext(server)
    if not workers or "SHAPEWIRE_WORKERS" in os.environ:
        return sw.connect(server)
    os.environ["SHAPEWIRE_WORKERS"] = str(workers)  # Ray gives a task one CPU, not the machine.
    try:
        return sw.connect(server)
    finally:
        del os.environ["SHAPEWIRE_WORKERS"]
