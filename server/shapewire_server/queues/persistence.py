"""What a queue tells whoever keeps it on disk."""

from __future__ import annotations

from collections.abc import Sequence

from shapewire_server.queues.elements import Block


class Persistence:
    """Keeps nothing, which suits queues in memory. `stored.writer.Writer` keeps them on disk.

    A thing is a queue, a block or a request's entry. All that was noted before some moment reaches
    the disk together, so a server that starts again is in a state that the last one had.
    """

    is_durable = False

    def note(self, thing: object) -> None:
        """The thing is new, or has changed."""

    def forget(self, thing: object) -> None:
        """The thing is gone. For a block, that frees what `write` wrote."""

    async def write(self, blocks: Sequence[Block]) -> None:
        """Stores their bytes, which mean nothing until a block is noted.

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


IN_MEMORY = Persistence()
