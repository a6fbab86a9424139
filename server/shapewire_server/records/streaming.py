"""One read of files from start to end. `items/finding.py` and `decoding.py` do its work."""

from __future__ import annotations

from collections.abc import AsyncIterator

from shapewire._base.tasks import Task
from shapewire._wire.features import with_sequence_checks
from shapewire.v1 import records_pb2
from shapewire_server.formats.record_ranges import RecordRange
from shapewire_server.records.decoding import Decoding
from shapewire_server.records.examples.readers import reader_for
from shapewire_server.records.items.finding import Finder
from shapewire_server.records.resolving import Resolved, resolve
from shapewire_server.records.runs import Run
from shapewire_server.sources import Inputs


class Read:
    """A read in progress. Make one with `start`."""

    def __init__(
        self, inputs: Inputs, request: records_pb2.RecordsRequest, resolved: Resolved
    ) -> None:
        messages = list(request.features)
        if messages and resolved.tfds:
            messages = with_sequence_checks(messages, resolved.schema().features)
        self.features, columns = reader_for(messages, inputs.scope.allowance)
        self.resolved, self.fingerprint = resolved, resolved.fingerprint()
        self._decoding = Decoding(
            inputs.scope,
            columns,
            request.cursor.position,
            request.batch_size or 1,
            skip_damaged=request.skip_damaged,
        )
        self.finder = Finder(inputs, resolved, request, self._decoding.pace)

    @classmethod
    async def start(
        cls, inputs: Inputs, request: records_pb2.RecordsRequest, usual_split: str = ""
    ) -> Read:
        def prepare() -> Task[Read]:
            resolved = yield from resolve(inputs, request.sources, request.split, usual_split)
            return cls(inputs, request, resolved)

        return await inputs.scope.work.run(prepare)

    def runs(self) -> AsyncIterator[Run]:
        return self._decoding.runs(
            self.finder.found(), lambda: not self.finder.file.is_read_in_place
        )

    def cursor_after(self, run: Run) -> records_pb2.RecordCursor | None:
        if not isinstance(run.last, RecordRange):
            return None
        return records_pb2.RecordCursor(
            file=run.last.origin.number,
            offset=run.last.end_offset,
            record=run.last.numbers[-1] + 1,
            source=self.resolved.files[run.last.origin.number].source,
            is_plain=run.last.origin.is_plain,
            position=run.position,
        )
