"""One read of records, from its request to its runs.

Workers find the records of each file (`finding`), and `decoding` does the rest.
"""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterator, Sequence

from shapewire._base.tasks import Task
from shapewire._wire.features import FeatureSpec
from shapewire.v1 import records_pb2
from shapewire_server.formats.record_ranges import RecordRange
from shapewire_server.formats.tfrecord import Found
from shapewire_server.records.decoding import Decoding
from shapewire_server.records.examples.columns import ColumnReader
from shapewire_server.records.examples.readers import reader_for
from shapewire_server.records.items.finding import Finder
from shapewire_server.records.resolving import Listing, list_files
from shapewire_server.records.runs import Run
from shapewire_server.sources import Inputs


class Read:
    """A read in progress. Make one with `start`."""

    def __init__(
        self,
        inputs: Inputs,
        request: records_pb2.RecordsRequest,
        features: Sequence[FeatureSpec],
        columns: ColumnReader,
        listing: Listing,
    ) -> None:
        self.features = features
        self.fingerprint = listing.fingerprint
        self._decoding = Decoding(
            inputs.scope,
            columns,
            request.resume_from,
            request.batch_size or 1,
            skip_damaged=request.skip_damaged,
        )
        self.finder = Finder(inputs, listing, request, self._decoding.pace)
        self._files = listing.files
        self._skip_damaged = request.skip_damaged
        self._to_pass = 0 if request.HasField("cursor") else request.resume_from

    @classmethod
    async def start(cls, inputs: Inputs, request: records_pb2.RecordsRequest) -> Read:
        def prepare() -> Task[tuple[list[FeatureSpec], ColumnReader, Listing]]:
            features, columns = reader_for(request.features, inputs.scope.allowance)
            return features, columns, (yield from list_files(inputs.settings, request))

        return cls(inputs, request, *await inputs.scope.work.run(prepare))

    def runs(self) -> AsyncIterator[Run]:
        steps = (self._not_passed(found) async for found in self.finder.found())
        return self._decoding.runs(steps, lambda: not self.finder.file.is_read_in_place)

    def cursor_after(self, run: Run) -> records_pb2.RecordCursor | None:
        if not isinstance(run.last, RecordRange):
            return None
        return records_pb2.RecordCursor(
            file=run.last.origin.number,
            offset=run.last.end_offset,
            record=run.last.numbers[-1] + 1,
            source=self._files[run.last.origin.number].source,
            is_plain=run.last.origin.is_plain,
        )

    def _not_passed(self, step: list[Found]) -> Iterator[Found]:
        """With no cursor, a read resumes by counting its way back to its position."""
        for found in step:
            if isinstance(found, RecordRange):
                passed = min(self._to_pass, len(found))
                self._to_pass -= passed
                yield found[passed:]
            elif not self._to_pass or not self._skip_damaged:
                yield found
