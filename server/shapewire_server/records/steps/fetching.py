"""Makes a small record of each wanted step, in portions, for the readers of any other record."""

from __future__ import annotations

from collections.abc import Iterator
from concurrent.futures import Future
from typing import NamedTuple

import numpy as np

from shapewire._base.buffers import ByteArray
from shapewire._base.limits import MIB
from shapewire._base.tasks import Pause, Task
from shapewire._errors import DataLossError, quote
from shapewire._strings import Offsets, offsets_of
from shapewire_server.native import _loops
from shapewire_server.records.items.fetching import Portion
from shapewire_server.records.items.orders import ShuffleBlock
from shapewire_server.records.selection import RecordSelection, Table
from shapewire_server.records.steps.catalog import StepFile
from shapewire_server.records.steps.series import Steps
from shapewire_server.runtime.pool import finished
from shapewire_server.runtime.scope import Scope

_PORTION_BYTES = 4 * MIB
_STEPS_AT_ONCE = 4096  # Whose files are looked up together.
_REMOTE_GAP_BYTES = 1 << 16  # Reading this much costs less than another request.


class _Chosen(NamedTuple):
    """Some steps, and the files that they lie in."""

    excerpts: list[int]
    files: list[StepFile]
    natives: list[_loops.EpisodeFile]
    first_episodes: list[int]
    are_local: bool
    numbers: Offsets  # In the data set.
    which: Offsets  # Each step's place in `files`.
    in_file: Offsets

    def part(self, rows: slice) -> _Chosen:
        return self._replace(
            numbers=self.numbers[rows], which=self.which[rows], in_file=self.in_file[rows]
        )


class StepFetcher:
    """Serves one call."""

    def __init__(self, steps: Steps, scope: Scope) -> None:
        self._steps = steps
        self._episodes = steps.episodes
        self._scope = scope

    def portions(self, block: ShuffleBlock, spare_bytes: int = 0) -> Iterator[Portion | Pause]:
        return self.chosen(block.numbers if block.order is None else block.numbers[block.order])

    def chosen(self, numbers: Offsets) -> Iterator[Portion | Pause]:
        """Gives these steps, in this order."""
        if not len(numbers):
            yield RecordSelection.of_strings(np.empty(0, np.uint8), np.zeros(1, np.int64))
        for at in range(0, len(numbers), _STEPS_AT_ONCE):
            rest = yield from self._located(numbers[at : at + _STEPS_AT_ONCE])
            while len(rest.numbers):
                portion = yield from self._planned(rest)
                own, rest = rest.part(slice(portion.count)), rest.part(slice(portion.count, None))
                if portion.count == len(numbers):  # This saves a hand-over.
                    yield (yield from self._assembled(portion, own))
                else:
                    yield self._scope.work.run(self._assembled, portion, own)

    def _located(self, numbers: Offsets) -> Task[_Chosen]:
        """Finds the steps' files. Those that are not at hand are loaded side by side."""
        steps, episodes, work = self._steps, self._episodes, self._scope.work
        owners = steps.bounds.searchsorted(numbers, "right") - 1
        excerpts = sorted(set(owners.tolist()))
        at_hand = list(map(episodes.at_hand, excerpts))
        jobs: list[Future[StepFile]] = []
        for excerpt, file in zip(excerpts, at_hand, strict=True):
            if not file:
                jobs.append(work.spawn(episodes.load(excerpt)))
                yield from finished(jobs[-1 - work.workers] if len(jobs) > work.workers else None)
        yield from jobs
        loaded = iter(jobs)
        files = [
            steps.checked(excerpt, file or next(loaded).result())
            for excerpt, file in zip(excerpts, at_hand, strict=True)
        ]
        return _Chosen(
            excerpts,
            files,
            [file.native for file in files],
            [episodes.excerpts.messages[excerpt].first_episode for excerpt in excerpts],
            all(file.is_local for file in files),
            numbers,
            np.array(excerpts).searchsorted(owners),
            numbers - steps.bounds[owners],
        )

    def _planned(self, chosen: _Chosen) -> Task[_loops.StepPortion]:
        """Looks up the first of the steps, as many as make a portion."""
        episodes, losses = self._episodes, [0] * len(chosen.files)
        enough = min(
            _PORTION_BYTES, self._scope.budget.total // 64, self._scope.allowance.limit // 4
        )
        while True:
            files = tuple(chosen.natives)
            portion = _loops.StepPortion(episodes.keys.native, files, chosen.first_episodes)
            if (lost := portion.plan(chosen.which, chosen.in_file, enough)) < 0:
                return portion
            # Another process has replaced that index, or the cache has been cleared.
            excerpt, losses[lost] = chosen.excerpts[lost], losses[lost] + 1
            if losses[lost] > 2:
                raise DataLossError(f"{self._name(excerpt)}: its cached index keeps changing")
            file = yield from episodes.load(excerpt, rebuilds=losses[lost] > 1)
            chosen.files[lost] = self._steps.checked(excerpt, file)
            chosen.natives[lost] = file.native

    def _assembled(self, portion: _loops.StepPortion, chosen: _Chosen) -> Task[RecordSelection]:
        allowance, size = self._scope.allowance, portion.record_bytes
        allowance.check(portion.stored_bytes // portion.count, "the step")
        fetched = np.empty(0, np.uint8)
        if not chosen.are_local:
            fetched = yield from self._downloaded(portion, chosen)
        bounds, faults = np.empty(portion.count + 1, np.int64), np.empty(portion.count, np.int64)
        allowance.hold(size + portion.stored_bytes)
        unreadable, records = portion.assemble(fetched, bounds, faults)
        allowance.release(size + portion.stored_bytes - len(records))
        records = allowance.adopt_held(records.data)
        if unreadable >= 0:
            excerpt = chosen.excerpts[unreadable]
            self._episodes.excerpts.pinned(excerpt).open()  # If it has changed, that is the error.
            raise DataLossError(f"{self._name(excerpt)}: the file could not be read")
        return self._selection(chosen, records, bounds, faults)

    def _downloaded(self, portion: _loops.StepPortion, chosen: _Chosen) -> Task[ByteArray]:
        """Reads the extents of the files that are not local, all files at once."""
        allowance, work = self._scope.allowance, self._scope.work
        which, starts, sizes = np.array(portion.extents(), np.int64).reshape(-1, 3).T
        places, fetched = offsets_of(sizes), allowance.allocate(portion.stored_bytes)

        def download(file: int) -> Task[None]:
            own = np.flatnonzero((which == file) & (sizes > 0))
            own = own[starts[own].argsort()]
            firsts, reach = starts[own], np.maximum.accumulate(starts[own] + sizes[own])
            is_first = np.append(True, firsts[1:] - reach[:-1] > _REMOTE_GAP_BYTES)
            is_first[1:] |= np.diff(firsts // _PORTION_BYTES) > 0
            lows, highs = firsts[is_first], reach[np.append(is_first[1:], True)]
            opened = self._episodes.excerpts.pinned(chosen.excerpts[file]).open()
            asked = zip(lows.tolist(), (highs - lows).tolist(), strict=True)
            groups = zip(lows, np.split(own, np.flatnonzero(is_first)[1:]), strict=True)
            for block in opened.fill((low, allowance.allocate(size)) for low, size in asked):
                if isinstance(block, np.ndarray):
                    low, group = next(groups)
                    at = starts[group] - low
                    _loops.copy_spans(block, at, at + sizes[group], fetched, places[group])
                else:
                    yield block

        remote = [at for at in set(which[sizes > 0].tolist()) if not chosen.files[at].is_local]
        for job in [work.spawn(download(at)) for at in remote]:
            yield from finished(job)
        return fetched

    def _selection(
        self, chosen: _Chosen, records: ByteArray, bounds: Offsets, faults: Offsets
    ) -> RecordSelection:
        def place(row: int) -> str:
            excerpt, file = chosen.excerpts[chosen.which[row]], chosen.files[chosen.which[row]]
            episode = int(file.first_steps.searchsorted(chosen.in_file[row], "right")) - 1
            record = self._episodes.excerpts.messages[excerpt].start + episode
            step = chosen.in_file[row] - file.first_steps[episode]
            return f"{self._episodes.place(excerpt, file.step_index, record)}, step {step}"

        def damage(row: int) -> DataLossError | None:
            if faults[row] < 0:
                return None
            name = quote(self._episodes.keys.names[faults[row]])
            return DataLossError(f"feature {name}: the checksum of a value is wrong")

        table = Table(
            _loops.Holders((records, None), False),
            (faults >= 0).astype(np.int64),
            bounds[:-1],
            bounds[1:],
            bounds,
            is_in_memory=True,
            read=lambda row, _: records[bounds[row] : bounds[row + 1]],
            place=place,
            item_numbers=chosen.numbers.__getitem__,
            damage=damage,
        )
        return RecordSelection.of(table)

    def _name(self, excerpt: int) -> str:
        return quote(self._episodes.excerpts.pinned(excerpt).name, 200)
