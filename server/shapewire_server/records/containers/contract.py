"""What every container does: recognise a file, scan it, index it, and read it by the index."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from shapewire._base.buffers import ByteArray
from shapewire._base.tasks import Pause, Task
from shapewire._errors import DataLossError
from shapewire._strings import Offsets
from shapewire.v1 import stream_pb2
from shapewire_server.formats.record_ranges import FilePosition, Found, Framing, OneRecord, Origin
from shapewire_server.native import _loops
from shapewire_server.records.containers.download import Download
from shapewire_server.runtime.allowance import Allowance
from shapewire_server.storage import PinnedFile, StoredFile

Findings: TypeAlias = Iterator[list[Found] | Pause]  # What each step found.


@dataclass(frozen=True)
class Index:
    offsets: Offsets  # Where each record starts, and then the end, after decompression.
    compression: stream_pb2.Compression  # Of the whole file, which then has no random access.

    @property
    def count(self) -> int:
        return len(self.offsets) - 1

    @property
    def nbytes(self) -> int:
        return self.offsets.nbytes

    @property
    def has_large_chunks(self) -> bool:
        """Whether reading one record costs reading very many of its neighbours."""
        return False

    def extents(self, records: Offsets) -> tuple[Offsets, Offsets]:
        """Returns where each of these records starts, and where it ends."""
        return self.offsets[records], self.offsets[1:][records]


@dataclass(frozen=True)
class IndexedFile:
    """A file's index. It is counted only while the catalog has it, so keep it across no pause."""

    index: Index
    way_back: _loops.ClosedFile | None  # Set if the file is local, and not compressed as a whole.
    download: Download | None = None


class Scanner(ABC):
    """Finds one file's records in order, on a worker.

    Give a stored file to `read`. Give any other to `feed`, block by block, and then call `finish`.
    """

    compression = stream_pb2.COMPRESSION_UNSPECIFIED
    is_remote = False
    is_read_in_place = False  # Whether its ranges leave the data in the file, for workers to read.

    @property
    @abstractmethod
    def is_recognised(self) -> bool:
        """Whether the file, once decompressed, starts as this container's do."""

    @abstractmethod
    def read(self, file: PinnedFile) -> Findings: ...

    @abstractmethod
    def start_at_position(self) -> None:
        """Says that the file is not compressed, and that its first block starts at the position."""

    @abstractmethod
    def feed(self, block: ByteArray) -> Findings: ...

    @abstractmethod
    def finish(self) -> Findings: ...


class Fetched(NamedTuple):
    """Records in memory. Each is `data[bounds[i]:bounds[i + 1]]`, framing included."""

    data: ByteArray | DataLossError  # An error stands for records that are damaged.
    bounds: Offsets


class Fetcher(ABC):
    """Brings chosen records of one indexed file into memory, for one call."""

    @abstractmethod
    def fetch(self, starts: Offsets, ends: Offsets, largest_gap: int) -> Task[list[Fetched]]:
        """Allocates now, and returns the task that reads the records at these rising offsets.

        The tasks of a compressed file must run one after another, in the order of their making.

        Args:
            largest_gap: How many unwanted bytes it may read to save a request.
        """


class Container(ABC):
    name: str
    framing: Framing
    is_read_in_place: bool  # Whether the native pass can read a plain local file by its index.
    has_chunks: bool  # Whether records lie in chunks, of which the file has its own index.

    @abstractmethod
    def recognises(self, file: PinnedFile) -> Task[bool]:
        """Says whether a file is of this kind. In a bucket, each read for that costs a request."""

    @abstractmethod
    def is_compressed(self, file: StoredFile) -> Task[bool]:
        """Says whether a file is compressed as a whole, and so has no random access."""

    @abstractmethod
    def scanner(
        self,
        origin: Origin,
        size: int | None,
        position: FilePosition,
        allowance: Allowance,
        skip_damaged: bool,
    ) -> Scanner: ...

    @abstractmethod
    def index(
        self,
        file: PinnedFile,
        allowance: Allowance,
        on_bytes: Callable[[int], None],
        download: Download | None = None,
    ) -> Task[Index]:
        """Finds where each record starts.

        Args:
            on_bytes: Hears of the stored bytes that it has passed.
            download: Is given the file's blocks, if those have to be read.
        """

    @abstractmethod
    def fetcher(
        self, file: PinnedFile, indexed: IndexedFile, records: Offsets, allowance: Allowance
    ) -> Fetcher:
        """Returns a fetcher of these records, or of any if the file is compressed as a whole.

        It must not keep the index, since that may be large.
        """

    @abstractmethod
    def one_record(
        self, index: Index, file: _loops.ClosedFile, number: int, most_bytes: int
    ) -> OneRecord | None:
        """Gets at one record of a local file, as cheaply as can be.

        Returns None wherever that is not plain, as for damage. A `Fetcher` then says why.
        """

    @abstractmethod
    def digest(self, file: StoredFile) -> Task[bytes]:
        """Hashes a few stored checksums. Saved states hold this, so it may never change."""
