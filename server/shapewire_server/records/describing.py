"""Finds a data set's files, and counts their records."""

from __future__ import annotations

import functools
import posixpath
from collections import deque
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress

from shapewire._base.buffers import allocate
from shapewire._base.tasks import Task
from shapewire._errors import DataLossError, Error, InvalidArgumentError, quote
from shapewire.v1 import datasets_pb2, records_pb2, stream_pb2
from shapewire_server.formats.record_ranges import HEADER_BYTES
from shapewire_server.records.containers.tfrecord import content_digest, files_to_digest
from shapewire_server.records.containers.tfrecord_scanner import compression_by_start
from shapewire_server.records.items.catalog import Catalog
from shapewire_server.records.resolving import Listed, PinnedFile, check_file_count, list_files
from shapewire_server.records.resolving.tfds_folder import TfdsFolder, find_tfds
from shapewire_server.runtime.pool import Job, Work, each
from shapewire_server.sources import Inputs, beside, is_stored, stores_of

_STEPS_A_REPORT = 8
_AT_ONCE = 32  # How many files' first bytes are asked for at a time.


async def describe(
    inputs: Inputs, catalog: Catalog, request: datasets_pb2.DatasetRequest
) -> AsyncIterator[datasets_pb2.DatasetDescription]:
    """Gives reports of progress, and then the description."""
    work, sources = inputs.scope.work, request.sources
    if not all(map(is_stored, sources)):
        raise InvalidArgumentError("a data set is read many times, so its sources must be paths")
    if folder := await work.run(tfds_folder, inputs, sources):
        if request.lists_only:
            yield datasets_pb2.DatasetDescription(is_tfds=True)
        else:
            description, files = await work.run(_describe_tfds, folder, request)
            yield await _with_digests(work, description, files)
        return
    if request.split:
        raise InvalidArgumentError("only a TFDS folder has splits, and this is not one")
    listing = await work.run(
        list_files, inputs.settings, records_pb2.RecordsRequest(sources=sources)
    )
    if request.lists_only:
        uncounted = work.map(functools.partial(_uncounted, sources), each(listing.files), _AT_ONCE)
        yield datasets_pb2.DatasetDescription(excerpts=[excerpt async for excerpt in uncounted])
        return
    description = datasets_pb2.DatasetDescription()
    unreported: deque[int] = deque()

    def note(size: int) -> None:
        unreported.append(size)
        work.waiter.wake()

    def has_news(job: Job[datasets_pb2.Excerpt]) -> bool:
        return job.is_done or len(unreported) >= _STEPS_A_REPORT

    def count(source: int, stored: PinnedFile) -> Task[datasets_pb2.Excerpt]:
        index = (yield from catalog.indexed(stored, inputs.scope.allowance, note)).index
        excerpt = _excerpt(sources[source], stored, index.count, 0, index.count)
        excerpt.is_compressed = bool(index.compression)
        return excerpt

    jobs = (work.run(count, *listed) async for listed in each(listing.files))
    async for job in work.ahead(jobs, work.depth):
        while not job.is_done:
            await work.waiter.until(functools.partial(has_news, job))
            description.indexed_bytes += sum(unreported.popleft() for _ in range(len(unreported)))
            yield datasets_pb2.DatasetDescription(indexed_bytes=description.indexed_bytes)
        description.excerpts.append(await job)
    description.indexed_bytes += sum(unreported)
    await work.run(_name_excerpts, description.excerpts)
    files = [listed.content for listed in listing.files if isinstance(listed.content, PinnedFile)]
    yield await _with_digests(work, description, files)


async def _with_digests(
    work: Work, description: datasets_pb2.DatasetDescription, files: Sequence[PinnedFile]
) -> datasets_pb2.DatasetDescription:
    def digest(at: int) -> Task[tuple[int, bytes]]:
        return at, (yield from content_digest(files[at].open()))

    async for at, found in work.map(digest, each(files_to_digest(len(files))), _AT_ONCE):
        description.excerpts[at].content_digest = found
    return description


def tfds_folder(inputs: Inputs, sources: Sequence[stream_pb2.Source]) -> Task[TfdsFolder | None]:
    if len(sources) != 1 or not is_stored(sources[0]):
        return None
    ((store, name),) = yield from stores_of(inputs.settings, sources)
    return find_tfds(store, name, inputs.scope.allowance)


def _describe_tfds(
    folder: TfdsFolder, request: datasets_pb2.DatasetRequest
) -> Task[tuple[datasets_pb2.DatasetDescription, list[PinnedFile]]]:
    description, files = datasets_pb2.DatasetDescription(is_tfds=True), []
    slices = folder.slices(request.split)
    check_file_count(len(slices))
    with suppress(*([Error] if request.has_own_features else [])):
        found = folder.features()
        description.features.extend(found.features)
        description.left_out.update(found.left_out)
        for feature, file_name in found.label_files.items():
            if names := folder.label_names(file_name):
                description.label_names[feature].names.extend(names)
    for file, start, stop in slices:
        path = folder.path_of(file.name)
        stored = PinnedFile(folder.store, path, folder.store.open(path).version)
        if stored.version.size and not file.length:
            raise DataLossError(f"{quote(path, 200)} is not empty, but its stated length is 0")
        description.excerpts.append(_excerpt(request.sources[0], stored, file.length, start, stop))
        files.append(stored)
        yield None
    _name_excerpts(description.excerpts)
    return description, files


def _uncounted(sources: Sequence[stream_pb2.Source], listed: Listed) -> Task[datasets_pb2.Excerpt]:
    stored = listed.content
    assert isinstance(stored, PinnedFile)
    file, start = stored.open(), allocate(min(HEADER_BYTES, stored.version.size))
    yield from file.read(0, start)
    excerpt = _excerpt(sources[listed.source], stored, 0, 0, 0)
    excerpt.is_compressed = bool(compression_by_start(start.tobytes()))
    excerpt.content_digest = yield from content_digest(file)
    return excerpt


def _excerpt(
    source: stream_pb2.Source, stored: PinnedFile, count: int, start: int, stop: int
) -> datasets_pb2.Excerpt:
    return datasets_pb2.Excerpt(
        source=beside(source, stored.name),
        size=stored.version.size,
        version=stored.version.tag,
        record_count=count,
        start=start,
        stop=stop,
        name=stored.name,
    )


def _name_excerpts(excerpts: Sequence[datasets_pb2.Excerpt]) -> None:
    """Takes off the folder that all share, which differs between copies of the data."""
    shared = posixpath.commonprefix([excerpt.name for excerpt in excerpts]).rfind("/") + 1
    for excerpt in excerpts:
        excerpt.name = excerpt.name[shared:]
