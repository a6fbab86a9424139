"""The files whose steps a process has at hand."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Hashable
from typing import NamedTuple

from shapewire._strings import Offsets
from shapewire_server.native import _loops
from shapewire_server.records.steps.index import StepIndex
from shapewire_server.runtime.locks import ProcessLock
from shapewire_server.settings import Settings

_BYTES_PER_FILE = 1024  # What a file takes in the catalog, beside its arrays.


class StepFile(NamedTuple):
    """The episodes of one excerpt."""

    step_index: StepIndex
    first_steps: Offsets  # Of each episode, and then the count of all.
    is_local: bool
    native: _loops.EpisodeFile

    @property
    def weight(self) -> int:
        return _BYTES_PER_FILE + self.step_index.nbytes + self.first_steps.nbytes


class StepCatalog:
    """Keeps the most recently used, up to an eighth of --memory-bytes. Any thread may use it."""

    def __init__(self, settings: Settings) -> None:
        self.folder = settings.cache_dir
        self._room = settings.memory_bytes // 8
        self._files: OrderedDict[Hashable, StepFile] = OrderedDict()
        self._lock = ProcessLock()

    def get(self, key: Hashable) -> StepFile | None:
        with self._lock():
            if file := self._files.get(key):
                self._files.move_to_end(key)
            return file

    def put(self, key: Hashable, file: StepFile) -> None:
        with self._lock():
            if replaced := self._files.pop(key, None):
                self._room += replaced.weight
            self._files[key] = file
            self._room -= file.weight
            while self._room < 0 and len(self._files) > 1:
                self._room += self._files.popitem(last=False)[1].weight
