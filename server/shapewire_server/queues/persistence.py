"""The interface through which queues are kept on disk."""

from __future__ import annotations

from collections.abc import Sequence

from shapewire_server.queues.elements import Block


class Persistence:
    """Hears of every change to a queue. This class stores nothing; `stored.writer.Writer` does.

    A thing is a queue, a block, a tracked request or an outcome. All that was noted before some
    moment reaches the disk together, so a restarted server is in a state that the last one had.
    """

    is_durable = False
    stored_bytes = 0  # Of the elements on disk.

    def note(self, thing: object) -> None:
        """Marks a new or changed thing, for the next commit to write."""

    def forget(self, thing: object) -> None:
        """Marks a thing for deletion. For a block, that also frees what `write` wrote."""

    async def write(self, blocks: Sequence[Block]) -> None:
        """Stores the blocks' bytes, which a restart ignores until their block is noted.

        Raises:
            ResourceExhaustedError: The disk is full. After any failure, `forget` the blocks.
        """

    def hurry(self) -> None:
        """Begins a commit, for a `commit` that is to follow."""

    async def commit(self, *, may_refuse: bool = False) -> None:
        """Waits until all that was noted is on disk.

        Args:
            may_refuse: Raises ResourceExhaustedError, instead of waiting for the disk to have room.
        """

    def file_bytes(self) -> int:
        return 0

    async def close(self) -> None:
        """Commits what is left, and lets go of the disk."""


IN_MEMORY = Persistence()
