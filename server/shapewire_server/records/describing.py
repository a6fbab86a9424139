"""Describes a data set: its files, how many records each has, and its declared features."""

from __future__ import annotations

import posixpath
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress

from shapewire._base.tasks import Task
from shapewire._errors import Error, InvalidArgumentError
from shapewire.v1.datasets_pb2 import DatasetDescription, DatasetRequest, Excerpt
from shapewire_server.records.inspection import schema_if_undeclared
from shapewire_server.records.items.catalog import Catalog
from shapewire_server.records.items.progress import Indexing
from shapewire_server.records.resolving import Resolved, resolve
from shapewire_server.records.resolving.tfds_features import Schema
from shapewire_server.runtime.pool import each
from shapewire_server.sources import Inputs, beside, is_stored
from shapewire_server.storage import PinnedFile

_FILES_AT_ONCE = 32  # For small reads, which mostly wait.
_MOST_DIGESTED_FILES = 32  # Saved states depend on this.


async def describe(
    inputs: Inputs, catalog: Catalog, request: DatasetRequest
) -> AsyncIterator[DatasetDescription]:
    """Gives reports of progress, and then the description."""
    if not all(map(is_stored, request.sources)):
        raise InvalidArgumentError("a data set is read many times, so its sources must be paths")
    work, usual_split = inputs.scope.work, "all" if request.lists_only else ""
    resolved = await work.run(resolve, inputs, request.sources, request.split, usual_split)
    inferred = None
    if resolved.tfds and not (request.lists_only or request.has_own_features):
        inferred = await schema_if_undeclared(inputs, resolved, request.sources)
    description = await work.run(_stated, resolved, request, inferred)
    container, excerpts = resolved.container, description.excerpts
    files = [file.content for file in resolved.files if isinstance(file.content, PinnedFile)]
    indexing = Indexing()

    def count(file: PinnedFile) -> Task[Excerpt]:
        allowance, on_bytes = inputs.scope.allowance, indexing.counter(file)
        index = (yield from catalog.indexed(container, file, allowance, on_bytes)).index
        return Excerpt(
            record_count=index.count, stop=index.count, is_compressed=bool(index.compression)
        )

    def glance(at: int) -> Task[tuple[int, Excerpt]]:
        file = files[at].open()
        found = Excerpt(content_digest=(yield from container.digest(file)))
        if request.lists_only:
            found.is_compressed = yield from container.is_compressed(file)
        return at, found

    if files and not (request.lists_only or description.is_tfds):
        indexing.expect(files)
        jobs, uncounted = (work.run(count, file) async for file in each(files)), iter(excerpts)
        async for job in work.ahead(jobs, catalog.files_at_once(files[0], work.depth)):
            async for progress in indexing.reports(work.waiter, job):
                yield DatasetDescription(indexed_bytes=progress.indexed_bytes, indexing=progress)
            next(uncounted).MergeFrom(await job)
        description.indexed_bytes = indexing.progress.indexed_bytes
    chosen = range(len(files)) if request.lists_only else _a_few_of(len(files))
    async for at, found in work.map(glance, each(chosen), _FILES_AT_ONCE):
        excerpts[at].MergeFrom(found)
    yield description


def _stated(
    resolved: Resolved, request: DatasetRequest, inferred: Schema | None
) -> Task[DatasetDescription]:
    """Returns all that is known with no record file read."""
    description = DatasetDescription(is_tfds=bool(resolved.tfds))
    with suppress(*([Error] if request.has_own_features else [])):
        if resolved.tfds and not request.lists_only:
            schema = inferred or resolved.tfds.schema()
            description.features.extend(schema.features)
            description.left_out.update(schema.left_out)
            for feature, image in schema.images.items():
                description.images[feature].CopyFrom(image)
            for feature, names in resolved.tfds.label_names(schema):
                description.label_names[feature].names.extend(names)
    names = [file.content.name for file in resolved.files if isinstance(file.content, PinnedFile)]
    # The folder that all share differs between copies of the data, so names leave it out.
    shared = posixpath.commonprefix(names).rfind("/") + 1
    for source, file, stated in resolved.files:
        assert isinstance(file, PinnedFile)
        excerpt = description.excerpts.add(
            source=beside(request.sources[source], file.name),
            size=file.version.size,
            version=file.version.tag,
            name=file.name[shared:],
            container=resolved.container.name,
        )
        if stated:
            excerpt.split, excerpt.record_count, excerpt.start, excerpt.stop = stated
        yield None
    return description


def _a_few_of(count: int) -> Sequence[int]:
    """Chooses files evenly, from the first to the last."""
    if count <= _MOST_DIGESTED_FILES:
        return range(count)
    return [at * (count - 1) // (_MOST_DIGESTED_FILES - 1) for at in range(_MOST_DIGESTED_FILES)]
