"""Opens a server's store of queues: at its start, or else for its first stored queue."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from shapewire._errors import FailedPreconditionError, quote
from shapewire_server.queues.registry import Registry

if TYPE_CHECKING:
    from shapewire_server.queues.stored.writer import Writer


class Store:
    """A folder of queues, which may not have been made yet.

    Attributes:
        writer: None until the store is open.
        observers: Hear how many seconds each transaction took.
    """

    def __init__(self, folder: Path | None, on_failure: Callable[[Exception], None]) -> None:
        self.writer: Writer | None = None
        self.observers: list[Callable[[float], None]] = []
        self._folder = folder
        self._on_failure = on_failure

    def open(self, queues: Registry) -> None:
        """Makes the folder if need be, and adds the queues in it to `queues`."""
        if self._folder is None:
            raise FailedPreconditionError("the server has no home folder and no XDG_STATE_HOME")
        try:  # Python may be built without sqlite3, which nothing else needs.
            from shapewire_server.queues.stored.database import Database
            from shapewire_server.queues.stored.recovery import recover
            from shapewire_server.queues.stored.writer import Writer
        except ImportError as error:
            raise FailedPreconditionError(f"stored queues need Python's sqlite3: {error}") from None
        database = Database(self._folder)
        try:
            with database.reading():
                # Their names might be those of the queues in memory.
                if any(queues) and any(database.facts()):
                    raise FailedPreconditionError(
                        f"another server has stored queues in {quote(str(self._folder), 200)} "
                        "since this one started"
                    )
            writer = Writer(database, self._on_failure)
            recover(writer, queues)
        except BaseException:
            database.close()
            raise
        self.writer, writer.observers = writer, self.observers

    async def close(self) -> None:
        if self.writer:
            await self.writer.close()
