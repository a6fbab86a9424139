"""A request's excerpts as episodes, and their steps as one numbered series."""

from __future__ import annotations

from collections.abc import Callable, Hashable

import numpy as np

from shapewire._base.tasks import Task
from shapewire._errors import (
    DataLossError,
    FailedPreconditionError,
    InvalidArgumentError,
    located,
    quote,
)
from shapewire._strings import Offsets, offsets_of
from shapewire_server.formats.record_ranges import Origin
from shapewire_server.formats.spans import ItemError
from shapewire_server.native import _loops
from shapewire_server.records.items.claims import while_claimed
from shapewire_server.records.items.excerpts import Excerpts
from shapewire_server.records.resolving import other_count
from shapewire_server.records.steps.catalog import StepCatalog, StepFile
from shapewire_server.records.steps.index import (
    StepIndex,
    build_steps,
    load_steps,
    save_steps,
    steps_path,
)
from shapewire_server.records.steps.keys import StepKeys, episode_lengths
from shapewire_server.runtime.pool import Work
from shapewire_server.storage import StoredFile
from shapewire_server.storage.local import LocalFile

_MOST_STEPS = 1 << 40  # In a file. Their sum over all files then fits in 63 bits.


class Episodes:
    """Finds, or else builds, the index of each excerpt's steps, for one call."""

    def __init__(
        self, excerpts: Excerpts, keys: StepKeys, catalog: StepCatalog, work: Work
    ) -> None:
        if not excerpts.container.is_read_in_place:
            raise _no_steps(excerpts.messages[0].name, "keeps its records in compressed chunks")
        self.excerpts = excerpts
        self.keys = keys
        self._catalog = catalog
        self._work = work

    def at_hand(self, excerpt: int) -> StepFile | None:
        return self._catalog.get(self._key(excerpt))

    def load(self, excerpt: int, *, rebuilds: bool = False) -> Task[StepFile]:
        """Loads the index from the cache folder, or builds it. `rebuilds` ignores the cache."""
        pinned = self.excerpts.pinned(excerpt)
        opened, on_bytes = pinned.open(), self.excerpts.indexing.counter(pinned)

        def build(on_progress: Callable[[int], None]) -> Task[StepFile]:
            # The claim's last holder may have built it.
            cached = None if rebuilds else (yield from self._cached(excerpt, opened))
            return cached or (yield from self._built(excerpt, opened, on_progress))

        file = None if rebuilds else (yield from self._cached(excerpt, opened))
        if not file:
            claim = steps_path(self._catalog.folder, opened).with_suffix(".steps-claim")
            file = yield from while_claimed(claim, on_bytes, build)
        on_bytes(pinned.version.size)  # Whatever was not counted on the way.
        self._catalog.put(self._key(excerpt), file)
        return file

    def place(self, excerpt: int, index: StepIndex, record: int) -> str:
        """Names a record of an excerpt's file for an error."""
        offset = int(index.table[record, -1]) - self.excerpts.container.framing.header
        return Origin(self.excerpts.pinned(excerpt).name).place(record, offset)

    def _cached(self, excerpt: int, opened: StoredFile) -> Task[StepFile | None]:
        index = yield from load_steps(self._catalog.folder, opened, self.excerpts.allowance)
        return self._counted(excerpt, opened, index) if index else None

    def _built(
        self, excerpt: int, opened: StoredFile, on_bytes: Callable[[int], None]
    ) -> Task[StepFile]:
        container, pinned = self.excerpts.container, self.excerpts.pinned(excerpt)
        if (yield from container.is_compressed(opened)):
            raise _no_steps(pinned.name, "is compressed")
        allowance = self.excerpts.allowance
        index = yield from build_steps(container, pinned, self._work, allowance, on_bytes)
        save_steps(self._catalog.folder, opened, index)
        file = (yield from self._cached(excerpt, opened)) or self._counted(excerpt, opened, index)
        assert file  # An index in memory is never lost.
        return file

    def _counted(self, excerpt: int, opened: StoredFile, index: StepIndex) -> StepFile | None:
        """Counts each episode's steps. Returns None if the index has gone from the cache."""
        stated, keys = self.excerpts.messages[excerpt], self.keys.counted
        if len(index.table) != stated.record_count:
            raise other_count(opened.name, len(index.table), stated.record_count)
        table = index.table[stated.start : stated.stop]
        way_back = opened.way_back() if isinstance(opened, LocalFile) else None
        first_steps, memory = (
            np.zeros(len(table) + 1, np.int64),
            self.excerpts.allowance.for_batch(),
        )
        native = _loops.EpisodeFile(index.content, way_back, table, first_steps)
        try:
            memory.hold(3 * 8 * len(keys) * len(table))
            found = np.empty((len(keys), len(table), 2), np.int64)
            if not native.count_values([key.native() for key in keys], found):
                return None
            np.cumsum(episode_lengths(keys, found), out=first_steps[1:])
        except ItemError as bad:
            raise located(bad.error, self.place(excerpt, index, stated.start + bad.index)) from None
        finally:
            memory.release_all()
        return StepFile(index, first_steps, bool(way_back), native)

    def _key(self, excerpt: int) -> Hashable:
        pinned, stated = self.excerpts.pinned(excerpt), self.excerpts.messages[excerpt]
        file = pinned.store.identify(pinned.name), pinned.version
        return *file, stated.record_count, stated.start, stated.stop, self.keys.counted


class Steps:
    """The steps of a data set as its `Items`, numbered from 0 through all of its episodes."""

    has_compressed = False

    def __init__(self, episodes: Episodes) -> None:
        excerpts = episodes.excerpts
        counts = [message.step_count for message in excerpts.messages]
        firsts = [message.first_episode for message in excerpts.messages]
        if (most := max(counts + firsts, default=0)) > _MOST_STEPS:
            raise InvalidArgumentError(f"an excerpt cannot have {most} steps or earlier episodes")
        self.episodes = episodes
        self.bounds: Offsets = offsets_of(np.array(counts, np.int64))
        self.count = int(self.bounds[-1])
        self.allowance = excerpts.allowance

    @property
    def stored_bytes(self) -> int:
        """Of the whole episodes, so that the order is the same whatever the windows."""
        return self.episodes.excerpts.stored_bytes

    def has_large_chunks(self) -> Task[bool]:
        yield from ()
        return False

    def offsets(self, excerpt: int, start: int, stop: int) -> Task[Offsets]:
        """Counts each step as a byte, since `StepFetcher` cuts blocks by their real size."""
        yield from ()
        return np.arange(start, stop + 1)

    def checked(self, excerpt: int, file: StepFile) -> StepFile:
        """Returns the file, which must have as many steps as its excerpt says."""
        stated = self.episodes.excerpts.messages[excerpt]
        if file.first_steps[-1] != stated.step_count:
            raise DataLossError(
                f"{quote(stated.name, 200)} has {file.first_steps[-1]} steps, but its description "
                f"says {stated.step_count}"
            )
        return file


def _no_steps(name: str, cause: str) -> FailedPreconditionError:
    return FailedPreconditionError(
        f"{quote(name, 200)} {cause}, so each step would cost reading at least its whole episode; "
        "make a plain TFRecord copy with `shapewire convert`, or with write_dataset for a folder"
    )
