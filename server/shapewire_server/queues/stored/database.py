"""The SQLite file. One thread at a time may use it, and every method blocks.

It uses a rollback journal, and not a write-ahead log. Then all that is committed lies in the one
file, where damage shows: SQLite takes damage in a log for the log's end. Elements are also written
once instead of twice, since free pages need no journal.
"""

from __future__ import annotations

import fcntl
import os
import sqlite3
import struct
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from zlib_ng.zlib_ng import crc32

from shapewire._base.buffers import Bytes
from shapewire._base.disk import sync
from shapewire._base.limits import KIB, MIB
from shapewire._errors import (
    DataLossError,
    Error,
    FailedPreconditionError,
    printable,
    quote,
    shortened,
)
from shapewire_server.queues.folder import STORE_FILE
from shapewire_server.queues.stored.permissions import make_folder, restrict

FORMAT_VERSION = 1
PAGE_BYTES = 16 * KIB

_APPLICATION_ID = int.from_bytes(b"shpw")
_HEADER = struct.Struct(">16s44xI4xI")  # SQLite's mark, then its user version and application id.
_SCHEMA = f"""
    PRAGMA page_size = {PAGE_BYTES};
    PRAGMA journal_mode = OFF;
    PRAGMA application_id = {_APPLICATION_ID};
    PRAGMA user_version = {FORMAT_VERSION};
    CREATE TABLE facts (key INTEGER PRIMARY KEY, checksum INTEGER NOT NULL, body BLOB NOT NULL);
    CREATE TABLE chunks (key INTEGER PRIMARY KEY, checksum INTEGER NOT NULL, body BLOB NOT NULL);
    CREATE TABLE spare (key INTEGER PRIMARY KEY, body BLOB NOT NULL);
"""
_SETTINGS = """
    PRAGMA locking_mode = EXCLUSIVE;
    PRAGMA journal_mode = PERSIST;
    PRAGMA journal_size_limit = -1;  -- Apple's build would cut the reserve to 32 KiB.
    PRAGMA synchronous = FULL;
    PRAGMA fullfsync = ON;
    PRAGMA secure_delete = OFF;
    PRAGMA temp_store = MEMORY;  -- A container may have nowhere else to write.
    PRAGMA cache_size = -8192;
"""
_SPARE_BYTES = 4 * MIB  # In the file, and again in its journal, for dequeues on a full disk.
_ROWS_PER_STATEMENT = 256  # Not `executemany`, which waits for the GIL again after each row.
# A quota, or a limit on a file's size, shows as the second.
_NO_ROOM = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE)


class Row(NamedTuple):
    key: int
    body: Bytes


class NoRoomError(Exception):
    """The transaction was undone, since the disk is full."""


class Database:
    """An open store. Opening changes nothing, but SQLite undoes a commit that a crash cut short.

    Attributes:
        is_short: Whether the last addition found the disk full.
        free_bytes: The free pages inside the file, as of the last commit.
    """

    def __init__(self, folder: Path) -> None:
        self.is_short = False
        self._folder = folder
        self._path = folder / STORE_FILE
        self._journal = folder / f"{STORE_FILE}-journal"
        self.free_bytes = self._journal_bytes = 0
        with ExitStack() as opened, self.reading():
            make_folder(folder)
            descriptor = os.open(folder, os.O_RDONLY)
            opened.callback(os.close, descriptor)
            self._lock(descriptor)
            if not self._path.exists():
                self._create(descriptor)
            self._check_header()
            self._sql = sqlite3.connect(
                self._path, 0, isolation_level=None, check_same_thread=False
            )
            opened.callback(self._sql.close)
            self._sql.executescript(_SETTINGS)
            if (verdict := self._value("PRAGMA quick_check(1)")) != "ok":
                raise self.damage(str(verdict).splitlines()[-1])
            self._has_spare = bool(self._value("SELECT count(*) FROM spare"))
            restrict(folder, [self._path, self._journal])
            self.close = opened.pop_all().close

    @property
    def file_bytes(self) -> int:
        """The size of the file and its journal. Unlike the rest, any thread may use this."""
        return sum(path.stat().st_size for path in (self._path, self._journal) if path.exists())

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Turns whatever goes wrong while the store is opened and read into one of our errors."""
        try:
            yield
        except (OSError, sqlite3.Error, UnicodeDecodeError) as error:
            code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF
            is_damage = code in (
                sqlite3.SQLITE_CORRUPT,
                sqlite3.SQLITE_NOTADB,
                sqlite3.SQLITE_ERROR,
            )
            if is_damage and not isinstance(error, OSError):
                raise self.damage(str(error)) from None
            raise self._refusal(f"cannot be used: {error}") from None

    def damage(self, cause: str) -> Error:
        where = quote(str(self._folder), 200)
        return DataLossError(
            f"the queues in {where} are damaged: {shortened(printable(cause), 300)}; "
            "restore the folder, or move it away to start with none"
        )

    def facts(self) -> Iterator[Row]:
        return self._checked("facts", "")

    def chunks(self, keys: range) -> Iterator[Row]:
        return self._checked("chunks", f"WHERE key >= {keys.start} AND key < {keys.stop}")

    def chunk_keys(self) -> list[int]:
        return [key for (key,) in self._sql.execute("SELECT key FROM chunks")]

    def sure_room(self, facts_bytes: int) -> int:
        """How many bytes of new rows `change` can take, even on a full disk."""
        if self._has_spare and self._journal_bytes >= _journal_for(facts_bytes):
            return self.free_bytes + _SPARE_BYTES // 16
        return 0

    def add(self, facts: Sequence[Row], chunks: Sequence[Row], facts_bytes: int) -> None:
        """Writes new rows, but only if that leaves the spare room that `change` relies on.

        Args:
            facts_bytes: The size of all facts, any of which may have to pass through the journal.
        """
        self.is_short = True
        self._grow_journal(_journal_for(facts_bytes))
        with self._transaction():
            if not self._has_spare:
                self._sql.execute("REPLACE INTO spare VALUES (0, zeroblob(?))", [_SPARE_BYTES])
            self._put("facts", facts)
            self._put("chunks", chunks)
        self._has_spare, self.is_short = True, False

    def change(
        self,
        facts: Sequence[Row],
        chunks: Sequence[Row],
        dead_facts: Sequence[int],
        dead_chunks: Sequence[int],
    ) -> None:
        """Writes and deletes rows in one transaction. On a full disk, it uses the spare room."""
        try:
            with self._transaction():
                self._put("facts", facts)
                self._put("chunks", chunks)  # First, since pages freed now would need the journal.
                self._delete("facts", dead_facts)
                self._delete("chunks", dead_chunks)
        except NoRoomError:
            if not self._has_spare:
                raise
            with self._transaction():
                self._sql.execute("DELETE FROM spare")
            self._has_spare = False
            self.change(facts, chunks, dead_facts, dead_chunks)

    def _lock(self, folder: int) -> None:
        try:
            fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise self._refusal(
                "is in use by another server; wait until that has exited, or name another folder "
                "with --queue-dir"
            ) from None

    def _create(self, folder: int) -> None:
        """Makes the file, and names it only once it is whole, so an empty one means damage."""
        if self._journal.exists():
            raise self.damage(f"{STORE_FILE} is missing, but its journal is there")
        draft = self._folder / f"{STORE_FILE}.new"
        draft.unlink(missing_ok=True)
        draft.touch(0o600)  # SQLite gives the journal the same mode.
        with closing(sqlite3.connect(draft)) as sql:
            sql.executescript(_SCHEMA)
        sync(draft)
        draft.rename(self._path)
        os.fsync(folder)

    def _check_header(self) -> None:
        """Checks the format before SQLite opens the file and replays a newer release's journal."""
        with self._path.open("r+b") as file:  # SQLite would quietly open it for reading alone.
            header = file.read(_HEADER.size).ljust(_HEADER.size)
        mark, version, application = _HEADER.unpack(header)
        if mark != b"SQLite format 3\0" or application != _APPLICATION_ID or not version:
            raise self.damage(f"{STORE_FILE} does not start as a store of queues does")
        if version > FORMAT_VERSION:
            raise self._refusal(
                f"has format version {version}, but this release reads only up to "
                f"{FORMAT_VERSION}; upgrade shapewire"
            )

    def _refusal(self, predicate: str) -> Error:
        where = quote(str(self._folder), 200)
        return FailedPreconditionError(f"the queues' folder {where} {predicate}")

    def _value(self, query: str) -> Any:
        return self._sql.execute(query).fetchall()[0][0]

    def _checked(self, table: str, where: str) -> Iterator[Row]:
        query = f"SELECT key, checksum, body FROM {table} {where} ORDER BY key"
        for key, checksum, body in self._sql.execute(query):
            if not isinstance(body, bytes) or checksum != _checksum(key, body):
                raise self.damage(f"row {key} of {table} does not match its checksum")
            yield Row(key, body)

    def _grow_journal(self, size: int) -> None:
        """Reserves room in the journal, which SQLite keeps, ignoring all past its content."""
        if self._journal_bytes >= size:
            return
        try:
            self._journal.touch(0o600)
            with self._journal.open("ab", buffering=0) as journal:
                while journal.tell() < size:
                    journal.write(bytes(MIB))
                os.fsync(journal.fileno())
                self._journal_bytes = journal.tell()
        except OSError as error:
            raise NoRoomError(error.strerror) from None

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        try:
            self._sql.execute("BEGIN")
            yield
            self._sql.execute("COMMIT")
            self.free_bytes = PAGE_BYTES * self._value("PRAGMA freelist_count")
        except sqlite3.Error as error:
            if getattr(error, "sqlite_errorcode", None) not in _NO_ROOM:
                raise
            self._sql.rollback()  # SQLite may have undone only the last statement.
            raise NoRoomError(str(error)) from None

    def _put(self, table: str, rows: Sequence[Row]) -> None:
        for at in range(0, len(rows), _ROWS_PER_STATEMENT):
            some = rows[at : at + _ROWS_PER_STATEMENT]
            values = [value for key, body in some for value in (key, _checksum(key, body), body)]
            places = ", ".join(["(?, ?, ?)"] * len(some))
            self._sql.execute(f"REPLACE INTO {table} VALUES {places}", values)

    def _delete(self, table: str, keys: Sequence[int]) -> None:
        for at in range(0, len(keys), _ROWS_PER_STATEMENT):
            some = keys[at : at + _ROWS_PER_STATEMENT]
            places = ", ".join("?" * len(some))
            self._sql.execute(f"DELETE FROM {table} WHERE key IN ({places})", some)


def _journal_for(facts_bytes: int) -> int:
    return _SPARE_BYTES + 3 * facts_bytes  # A page is at least a third full.


def _checksum(key: int, body: Bytes) -> int:
    """Returns a row's checksum. It covers the key too, so a row cannot pass for another."""
    return crc32(body, crc32(key.to_bytes(8, "little", signed=True)))
