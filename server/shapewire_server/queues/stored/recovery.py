"""Reads a store back into queues and tracked requests."""

from __future__ import annotations

from collections import defaultdict

from shapewire._base.buffers import allocate, view_bytes
from shapewire_server.queues.elements import Block
from shapewire_server.queues.queue import Close, Dequeue, Queue
from shapewire_server.queues.registry import Registry
from shapewire_server.queues.stored import rows
from shapewire_server.queues.stored.rows import Facts
from shapewire_server.queues.stored.writer import Location, Writer
from shapewire_server.queues.tracked_requests import Delivery, Filling, Outcome
from shapewire_server.queues.tracker import Settled


class Recovery:
    """Restores every queue. Nothing is written until all of the store has been read and checked."""

    def __init__(self, writer: Writer, registry: Registry) -> None:
        self._writer = writer
        self._database = writer.database
        self._registry = registry
        self._tracker = registry.tracker
        self._memory = registry.memory
        self._locations: dict[object, Location] = {}
        self._interrupted: dict[bytes, Outcome] = {}
        # By what they are, and the id of their queue if they belong to one.
        self._rows: dict[tuple[str, int | None], list[tuple[Location, Facts]]] = defaultdict(list)

    def run(self) -> None:
        keys = []
        for key, body in self._database.facts():
            facts = Facts.decode(body)
            group = self._rows[facts.fields["is"], facts.fields.get("queue")]
            group.append((Location(key, len(body)), facts))
            keys.append(key)
        queues = [self._queue(*row) for row in self._rows.pop(("queue", None), [])]
        settled = [self._settled(*row) for row in self._rows.pop(("settled", None), [])]
        if lost := {queue for _, queue in self._rows if queue is not None}:
            raise self._database.damage(f"it has rows for queue {lost.pop()}, but not that queue")
        self._writer.recover(self._locations, keys, self._database.chunk_keys())
        self._tracker.recover(self._writer, settled, self._interrupted)
        self._registry.recover(queues)

    def _queue(self, location: Location, facts: Facts) -> Queue:
        fields = facts.fields
        spec = rows.spec_from(fields)
        queue = Queue(fields["name"], spec, self._memory.give_back, self._writer, fields["id"])
        self._locations[queue] = location
        if fields["closed"] is not None:
            queue.is_closed, queue.closing = True, Close(failure=fields["closed"])
        blocks = [self._block(queue, *row) for row in self._rows.pop(("block", queue.id), [])]
        batches = [self._batch(queue, *row) for row in self._rows.pop(("batch", queue.id), [])]
        queue.recover(sorted(filter(None, blocks), key=lambda block: block.numbers[0]), batches)
        for row in self._rows.pop(("fill", queue.id), []):
            self._fill(queue, *row)
        for _, (running, _) in self._rows.pop(("running", queue.id), []):
            self._interrupted[bytes.fromhex(running["id"])] = rows.outcome_from(running)
        return queue

    def _block(self, queue: Queue, location: Location, facts: Facts) -> Block | None:
        location.chunks = range(*facts.fields["chunks"])
        data, at = allocate(sum(rows.piece_sizes(facts.fields, queue.spec))), 0
        for _, chunk in self._database.chunks(location.chunks):
            data[at : at + len(chunk)] = view_bytes(chunk)
            at += len(chunk)
        if at != len(data):
            raise self._database.damage(
                f"elements of queue {queue.name} have {at} of their {len(data)} bytes"
            )
        block = rows.block_from(facts, queue.spec, data)
        if not block.remaining:  # All that had entered has left, and the rest waited for room.
            return None
        self._memory.overdraw(block.weight)
        self._locations[block] = location
        return block

    def _batch(self, queue: Queue, location: Location, facts: Facts) -> Dequeue:
        delivery = self._tracker.open(Delivery, bytes.fromhex(facts.fields["id"]), queue)
        delivery.recover(rows.dequeue_from(facts), facts.fields["lease_seconds"])
        self._locations[delivery] = location
        return delivery.request

    def _fill(self, queue: Queue, location: Location, facts: Facts) -> None:
        fields = facts.fields
        filling = self._tracker.open(Filling, bytes.fromhex(fields["id"]), queue)
        fingerprint = (
            None if fields["fingerprint"] is None else bytes.fromhex(fields["fingerprint"])
        )
        filling.recover(fields["enqueued"], fields["closes"], fingerprint)
        self._locations[filling] = location

    def _settled(self, location: Location, facts: Facts) -> Settled:
        fields = facts.fields
        settled = Settled(bytes.fromhex(fields["id"]), rows.outcome_from(fields), fields["at"])
        self._locations[settled] = location
        return settled
