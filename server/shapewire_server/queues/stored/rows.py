"""What the rows mean, in format version 1. Every later release must read this.

A row of `facts` is a JSON object, a newline, and perhaps some bytes. Its "is" names one of:

    queue    Its name, id and spec. "closed" is null, or the failure that it closed with, or "".
    block    Its queue's id, its count, its components' sizes and bytes, and the range of its
             chunks. "first" numbers its first row, or is null if the chunks begin with each row's
             number. "present" has the edges of the rows still in the queue, or is null if a bit
             for each row follows, highest first.
    batch    A dequeue's request id, queue, lease and elements, which are still present. "ranges"
             has pairs of numbers, and single numbers follow.
    fill     A fill's request id, queue, count and fingerprint, and whether it has yet to close.
    running  Any other request's id and queue, and how many elements it has added.
    settled  A request's id and outcome, and when that was.
    room     Nothing. It keeps room for a block's row.

A block's chunks, joined, are its components in order: for strings the offsets, and then the data.
Numbers and offsets in bytes are little-endian int64s.
"""

from __future__ import annotations

import json
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from shapewire._base.buffers import ByteArray, Bytes, view_bytes
from shapewire._base.limits import CHUNK_BYTES
from shapewire._shape.element_types import ELEMENT_TYPES, STRING
from shapewire._wire.tensors import offsets_bytes
from shapewire_server.queues.elements import Block, Component
from shapewire_server.queues.numbering import Numbers, Ranges, joined
from shapewire_server.queues.queue import Dequeue, Queue
from shapewire_server.queues.spec import Spec
from shapewire_server.queues.tracked_requests import (
    Delivery,
    Filling,
    Outcome,
    State,
    TrackedRequest,
)
from shapewire_server.queues.tracker import Settled

_BLOCK_ROW_BYTES, _COMPONENT_BYTES, _SIZE_BYTES = 160, 24, 8  # Generous, for `room_for`.


class Facts(NamedTuple):
    fields: dict[str, Any]
    tail: bytes = b""

    def encode(self) -> bytes:
        return json.dumps(self.fields, separators=(",", ":")).encode() + b"\n" + self.tail

    @classmethod
    def decode(cls, body: Bytes) -> Facts:
        text, _, tail = bytes(body).partition(b"\n")
        return cls(json.loads(text), tail)


def facts_of(thing: object, chunks: range) -> Facts:
    """Returns the row for a queue, block, request or outcome. Any thread may encode it."""
    if isinstance(thing, Block):
        return _block_facts(thing, chunks)
    if isinstance(thing, TrackedRequest):
        return _request_facts(thing)
    if isinstance(thing, Settled):
        enqueued, _, acknowledged, is_forgotten = thing.outcome
        outcome = {"enqueued": enqueued, "acknowledged": acknowledged, "forgotten": is_forgotten}
        return Facts({"is": "settled", "id": thing.request_id.hex(), "at": thing.at} | outcome)
    assert isinstance(thing, Queue)
    closed = thing.closing.failure if thing.closing else None
    names = "kind", "types", "shapes", "capacity", "min_after_dequeue", "seed"
    settings = {name: getattr(thing.spec, name) for name in names}
    return Facts({"is": "queue", "name": thing.name, "id": thing.id, "closed": closed} | settings)


def room_for(block: Block) -> bytes:
    """A row that keeps room on disk for the block's own, which later replaces it."""
    size = _BLOCK_ROW_BYTES + (0 if isinstance(block.present, Ranges) else block.count // 8)
    size += sum(
        _COMPONENT_BYTES + _SIZE_BYTES * len(component.sizes) for component in block.components
    )
    return Facts({"is": "room"}, bytes(size)).encode()


def chunks_of(block: Block) -> Iterator[list[memoryview]]:
    """Cuts a block's bytes into chunks, each a list of views. An empty block has one chunk."""
    pieces: list[Bytes] = [] if isinstance(block.numbers, range) else [offsets_bytes(block.numbers)]
    for component in block.components:
        if component.offsets is not None:
            pieces.append(offsets_bytes(component.offsets))
        pieces.append(component.data)
    chunk: list[memoryview] = []
    room = CHUNK_BYTES
    for piece in pieces:
        rest = memoryview(piece)
        while rest:
            if not room:
                yield chunk
                chunk, room = [], CHUNK_BYTES
            chunk.append(rest[:room])
            rest, room = rest[room:], room - len(chunk[-1])
    yield chunk


def spec_from(fields: dict[str, Any]) -> Spec:
    shapes = None if fields["shapes"] is None else tuple(map(tuple, fields["shapes"]))
    settings = fields["capacity"], fields["min_after_dequeue"], fields["seed"]
    return Spec(fields["kind"], tuple(fields["types"]), shapes, *settings)


def block_from(facts: Facts, spec: Spec, data: ByteArray) -> Block:
    fields, count = facts.fields, facts.fields["count"]
    numbers, *pieces = np.split(data, np.cumsum(list(piece_sizes(fields, spec)))[:-1])
    components = []
    for name, (sizes, _), offsets, values in zip(
        spec.types, fields["components"], pieces[::2], pieces[1::2], strict=True
    ):
        if name == STRING:
            components.append(
                Component(tuple(sizes), values.data, 0, offsets.copy().view(np.int64))
            )
        else:
            components.append(Component(tuple(sizes), values.data, ELEMENT_TYPES[name].size))
    block, first = Block(components, count, spec.reorders), fields["first"]
    block.numbers = numbers.view(np.int64) if first is None else range(first, first + count)
    if fields["present"] is None:
        block.present = np.unpackbits(view_bytes(facts.tail), count=count).view(np.bool_)
    else:
        block.present = Ranges(fields["present"])
    block.remaining = sum(map(len, block.present_numbers()))
    return block


def dequeue_from(facts: Facts) -> Dequeue:
    taken: list[Numbers] = [range(*pair) for pair in facts.fields["ranges"]]
    if facts.tail:
        taken.append(np.frombuffer(facts.tail, np.int64))
    count = sum(map(len, taken))
    return Dequeue(count, taken=taken, taken_count=count, is_done=True)


def outcome_from(fields: dict[str, Any]) -> Outcome:
    """Reads a "settled" row, or the "running" row of a request that a restart cut short."""
    return Outcome(
        fields.get("enqueued", 0),
        acknowledged=fields.get("acknowledged", False),
        is_forgotten=fields.get("forgotten", False),
    )


def piece_sizes(fields: dict[str, Any], spec: Spec) -> Iterator[int]:
    """The bytes that the numbers take, and then each component's offsets and data."""
    count = fields["count"]
    yield 8 * count if fields["first"] is None else 0
    for name, (sizes, data_bytes) in zip(spec.types, fields["components"], strict=True):
        yield 8 * (count * math.prod(sizes) + 1) if name == STRING else 0
        yield data_bytes


def _block_facts(block: Block, chunks: range) -> Facts:
    fields = {
        "is": "block",
        "queue": block.queue_id,
        "count": block.count,
        "components": [(component.sizes, len(component.data)) for component in block.components],
        "chunks": (chunks.start, chunks.stop),
        "first": block.numbers.start if isinstance(block.numbers, range) else None,
    }
    if isinstance(block.present, Ranges):
        return Facts(fields | {"present": block.present.edges.copy()})
    return Facts(fields | {"present": None}, np.packbits(block.present).tobytes())


def _request_facts(tracked: TrackedRequest) -> Facts:
    fields = {"id": tracked.request_id.hex(), "queue": tracked.queue.id}
    if isinstance(tracked, Delivery) and tracked.state is not State.RUNNING:
        taken = tracked.request.taken
        ranges = [(numbers.start, numbers.stop) for numbers in taken if isinstance(numbers, range)]
        batch = {"is": "batch", "lease_seconds": tracked.lease_seconds, "ranges": ranges}
        return Facts(batch | fields, b"" if ranges else joined(taken).tobytes())
    fields["enqueued"] = tracked.enqueued
    if isinstance(tracked, Filling):
        fingerprint = None if tracked.fingerprint is None else tracked.fingerprint.hex()
        return Facts({"is": "fill", "closes": tracked.closes, "fingerprint": fingerprint} | fields)
    return Facts({"is": "running"} | fields)
