"""Opens a server's store of queues: at its start, or else for its first stored queue."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from shapewire._errors import FailedPreconditionError, quote
from shapewire_server.queues.registry import Registry


def open_store(
    folder: Path | None, on_failure: Callable[[Exception], None], queues: Registry
) -> None:
    """Makes the folder if need be, and adds the queues in it to `queues`."""
    if folder is None:
        raise FailedPreconditionError("the server has no home folder and no XDG_STATE_HOME")
    try:  # Python may be built without sqlite3, which nothing else needs.
        from shapewire_server.queues.stored.database import Database
        from shapewire_server.queues.stored.recovery import Recovery
        from shapewire_server.queues.stored.writer import Writer
    except ImportError as error:
        raise FailedPreconditionError(f"stored queues need Python's sqlite3: {error}") from None
    database = Database(folder)
    try:
        with database.reading():
            # Their names might be those of the queues in memory.
            if any(queues) and any(database.facts()):
                raise FailedPreconditionError(
                    f"another server has stored queues in {quote(str(folder), 200)} "
                    "since this one started"
                )
            Recovery(Writer(database, on_failure, queues.commit_observers), queues).run()
    except BaseException:
        database.close()
        raise
