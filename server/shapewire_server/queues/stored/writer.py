"""Writes rows in groups, one transaction at a time, on a thread of its own.

An enqueue takes two steps. First its bytes are added, which a full disk may refuse with nothing
changed. Then the queue takes them, and that change needs only room that was kept for it. Where the
file is known to have room for the bytes, one transaction does both.
"""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from shapewire._base.limits import MIB
from shapewire._errors import ResourceExhaustedError
from shapewire_server.queues.elements import Block
from shapewire_server.queues.persistence import Persistence
from shapewire_server.queues.stored.database import PAGE_BYTES, Database, NoRoomError, Row
from shapewire_server.queues.stored.rows import Facts, chunks_of, facts_of, room_for

T = TypeVar("T")

_GROUP_BYTES = 4 * MIB  # A larger enqueue lets other commits pass.
_CHUNKS_DELETED_AT_ONCE = 48  # What the journal is sure to have room for.
_UNAWAITED_SECONDS = 1  # How long a change may wait that no reply depends on.
_FULL_PAUSE_SECONDS = 0.5


@dataclass(slots=True)
class Location:
    """Where a thing lies on disk."""

    key: int
    size: int = 0  # The bytes of its row of facts.
    chunks: range = range(0)


@dataclass
class _Addition:
    """The first step of an enqueue: its chunks, and rows that keep room for its blocks."""

    facts: list[Row] = field(default_factory=list)
    pieces: list[tuple[int, list[memoryview]]] = field(default_factory=list)  # By chunk key.
    size: int = 0  # The most that it can take in the file.


@dataclass
class _Change:
    """What the next transaction is to do."""

    things: dict[object, None] = field(default_factory=dict)
    additions: list[_Addition] = field(default_factory=list)  # Those that are sure to fit.
    dead_facts: list[int] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.things or self.additions or self.dead_facts)


class _WaitingCommit(NamedTuple):
    done: asyncio.Future[None]
    may_refuse: bool


class Writer(Persistence):
    """Keeps stored queues on disk.

    Args:
        on_failure: Hears of any fault but a full disk, and must end the process. What is in memory
            can then no longer be kept, and the next server starts from the last commit.
        observers: Hear how many seconds each transaction took.
    """

    is_durable = True

    def __init__(
        self,
        database: Database,
        on_failure: Callable[[Exception], None],
        observers: Iterable[Callable[[float], None]],
    ) -> None:
        self.database = database
        self._observers = observers
        self._on_failure = on_failure
        self._loop = asyncio.get_running_loop()
        self._thread = ThreadPoolExecutor(1, "shapewire-queue-dir")
        self._locations: dict[object, Location] = {}
        self._next_key = 1  # For facts and chunks alike.
        self._facts_bytes = 0
        self._change = _Change()
        self._dead_chunks: list[int] = []
        self._additions: list[tuple[_Addition, asyncio.Future[None]]] = []  # These may not fit.
        self._sure_room = 0
        self._waiters: list[_WaitingCommit] = []
        self._is_changing = self._is_due = self._is_closed = False
        self._timer: asyncio.TimerHandle | None = None
        self._task: asyncio.Task[None] | None = None

    def recover(
        self, locations: dict[object, Location], facts: Iterable[int], chunks: Iterable[int]
    ) -> None:
        """Takes over the keys on disk. Those with no location are left over, and are deleted."""
        facts, chunks = set(facts), set(chunks)
        self._next_key = max([0, *facts, *chunks]) + 1
        for thing, location in locations.items():
            self._assign(thing, location)
            facts.remove(location.key)
            chunks.difference_update(location.chunks)
        self._change, self._dead_chunks = _Change(dead_facts=sorted(facts)), sorted(chunks)
        self._set_timer()
        with suppress(NoRoomError):  # It must start on a full disk too, to be drained.
            self.database.add([], [], self._facts_bytes)

    def note(self, thing: object) -> None:
        self._change.things[thing] = None
        self._set_timer()

    def forget(self, thing: object) -> None:
        self._change.things.pop(thing, None)
        if location := self._locations.pop(thing, None):
            self._change.dead_facts.append(location.key)
            self._dead_chunks += location.chunks
            self._facts_bytes -= location.size
            if isinstance(thing, Block):
                self.stored_bytes -= thing.size
            self._set_timer()

    async def write(self, blocks: Sequence[Block]) -> None:
        addition = _Addition()
        for block in blocks:
            chunks, room = list(chunks_of(block)), room_for(block)
            key, keys = self._new_keys(1).start, self._new_keys(len(chunks))
            self._assign(block, Location(key, len(room), keys))
            addition.facts.append(Row(key, room))
            addition.size += 2 * len(room)
            for key, pieces in zip(keys, chunks, strict=True):
                addition.pieces.append((key, pieces))
                addition.size += sum(map(len, pieces)) + PAGE_BYTES
                if addition.size >= _GROUP_BYTES:
                    await self._add_now(addition)
                    addition = _Addition()
        if addition.size > self._sure_room:
            await self._add_now(addition)
        elif addition.size:
            self._sure_room -= addition.size
            self._change.additions.append(addition)

    def hurry(self) -> None:
        self._is_due = True
        self._start()

    async def commit(self, *, may_refuse: bool = False) -> None:
        if self._change or self._is_changing:
            self._waiters.append(waiter := _WaitingCommit(self._loop.create_future(), may_refuse))
            self._start()
            await waiter.done

    def file_bytes(self) -> int:
        return self.database.file_bytes

    async def close(self) -> None:
        with suppress(ResourceExhaustedError):  # No reply depends on what is left.
            await self.commit(may_refuse=True)
        self._is_closed = True
        if self._task:
            self._task.cancel()
        await self._loop.run_in_executor(self._thread, self.database.close)
        self._thread.shutdown()

    def _new_keys(self, count: int) -> range:
        self._next_key += count
        return range(self._next_key - count, self._next_key)

    def _assign(self, thing: object, location: Location) -> Location:
        self._locations[thing] = location
        self._facts_bytes += location.size
        if isinstance(thing, Block):
            self.stored_bytes += thing.size
        return location

    async def _add_now(self, addition: _Addition) -> None:
        done = self._loop.create_future()
        self._additions.append((addition, done))
        self._sure_room = 0
        self._start()
        await done

    def _set_timer(self) -> None:
        if not self._timer:
            self._timer = self._loop.call_later(_UNAWAITED_SECONDS, self._fall_due)

    def _fall_due(self) -> None:
        self._timer = None
        self.hurry()

    def _start(self) -> None:
        if not self._task and not self._is_closed:
            self._task = self._loop.create_task(self._run())

    async def _run(self) -> None:
        try:
            while self._waiters or self._additions or self._is_due:
                # The change goes before the additions if it may free the room that they lacked,
                # or if they might take the room that its own additions were promised.
                goes_first = self.database.is_short or self._change.additions
                if self._waiters or self._is_due or goes_first:
                    await self._commit_change()
                if self._additions:
                    await self._commit_additions()
                if not self._additions:
                    room = min(_GROUP_BYTES, self.database.sure_room(self._facts_bytes))
                    self._sure_room = room - sum(some.size for some in self._change.additions)
        except Exception as error:
            self._on_failure(error)
        else:
            self._task = None

    async def _commit_change(self) -> None:
        waiters, change, self._waiters, self._change = self._waiters, self._change, [], _Change()
        dead_chunks = self._dead_chunks[:_CHUNKS_DELETED_AT_ONCE]
        facts = []
        for thing in change.things:
            if not (location := self._locations.get(thing)):
                location = self._assign(thing, Location(self._new_keys(1).start))
            facts.append((location.key, facts_of(thing, location.chunks)))
        self._is_changing, self._is_due = True, False
        try:
            if change or dead_chunks:
                sizes = await self._transact(self._write_change, change, facts, dead_chunks)
                self._note_sizes(change.things, sizes)
        except NoRoomError as error:
            self._change.things |= {
                thing: None for thing in change.things if thing in self._locations
            }
            self._change.additions += change.additions
            self._change.dead_facts += change.dead_facts
            _answer((waiter.done for waiter in waiters if waiter.may_refuse), error)
            self._waiters += [waiter for waiter in waiters if not waiter.done.done()]
            self._set_timer()
            await asyncio.sleep(_FULL_PAUSE_SECONDS)
        else:
            del self._dead_chunks[: len(dead_chunks)]
            self._is_due |= len(dead_chunks) == _CHUNKS_DELETED_AT_ONCE
            _answer(waiter.done for waiter in waiters)
        self._is_changing = False

    async def _commit_additions(self) -> None:
        # The rows of a call that has gone are forgotten, and so must not be written any more.
        wanted = [(addition, done) for addition, done in self._additions if not done.done()]
        additions, self._additions = [addition for addition, _ in wanted], []
        try:
            await self._transact(self._write_additions, additions, self._facts_bytes)
        except NoRoomError as error:
            _answer((done for _, done in wanted), error)
        else:
            _answer(done for _, done in wanted)

    def _note_sizes(self, things: Iterable[object], sizes: list[int]) -> None:
        for thing, size in zip(things, sizes, strict=True):
            if location := self._locations.get(thing):
                self._facts_bytes += size - location.size
                location.size = size

    async def _transact(self, job: Callable[..., T], *args: Any) -> T:
        started = time.monotonic()
        result = await self._loop.run_in_executor(self._thread, job, *args)
        for observe in self._observers:
            observe(time.monotonic() - started)
        return result

    def _write_change(
        self, change: _Change, facts: list[tuple[int, Facts]], dead_chunks: list[int]
    ) -> list[int]:
        rows = [Row(key, some.encode()) for key, some in facts]
        rooms, chunks = _rows_of(change.additions)
        self.database.change(rooms + rows, chunks, change.dead_facts, dead_chunks)
        return [len(row.body) for row in rows]

    def _write_additions(self, additions: list[_Addition], facts_bytes: int) -> None:
        self.database.add(*_rows_of(additions), facts_bytes)


def _rows_of(additions: list[_Addition]) -> tuple[list[Row], list[Row]]:
    facts = [row for addition in additions for row in addition.facts]
    pieces = (entry for addition in additions for entry in addition.pieces)
    return facts, [Row(key, some[0] if len(some) == 1 else b"".join(some)) for key, some in pieces]


def _answer(calls: Iterable[asyncio.Future[None]], failure: NoRoomError | None = None) -> None:
    for call in calls:
        if call.done():
            continue
        if failure:
            message = f"the disk of the queues' folder has no room: {failure}"
            call.set_exception(ResourceExhaustedError(message, retryable=True))
        else:
            call.set_result(None)
