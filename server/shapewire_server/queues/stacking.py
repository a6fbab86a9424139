"""Lays dequeued elements out as one batch, padding where their shapes differ."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from shapewire._base.buffers import Bytes, view_bytes
from shapewire._base.tasks import Task
from shapewire._shape import FREE
from shapewire._shape.element_types import STRING
from shapewire._strings import offsets_of
from shapewire._wire.tensors import offsets_bytes
from shapewire_server.queues.elements import Block, Component, Segment
from shapewire_server.queues.numbering import NumberArray, Numbers, as_array, joined
from shapewire_server.queues.spec import Sizes, Spec
from shapewire_server.runtime.allowance import Allowance

_GATHER_BELOW_BYTES = 2048  # Framing costs more per piece than copying so few bytes does.


class Stacked(NamedTuple):
    sizes: Sizes  # Of one element.
    pieces: list[Bytes]  # As a stream carries them: offsets first, for strings.
    string_bytes: int


def stack(
    spec: Spec, segments: Sequence[Segment], taken: Sequence[Numbers], allowance: Allowance
) -> Task[list[Stacked]]:
    """Safe on a worker. Neighbours that need no padding are not copied.

    Args:
        segments: The elements, in the order of their arrival.
        taken: Their numbers, in the order of their leaving.
    """
    if spec.reorders and sum(map(len, taken)) > 1:
        segments = yield from _reorder(spec, segments, joined(taken), allowance)
    stacked = []
    for index, name in enumerate(spec.types):
        parts = []
        for block, rows in segments:
            parts.append((len(rows), block.components[index].pick(rows)))
            yield None
        shapes = {component.sizes for _, component in parts}
        if not parts and spec.shapes:
            shapes = {tuple(0 if size == FREE else size for size in spec.shapes[index])}
        sizes = tuple(map(max, zip(*shapes, strict=True)))
        if name == STRING:
            stacked.append((yield from _stack_strings(parts, sizes, allowance)))
        elif len(shapes) > 1:
            stacked.append(Stacked(sizes, [(yield from _pad(parts, sizes, allowance))], 0))
        else:
            stacked.append(Stacked(sizes, _data(parts, allowance), 0))
    return stacked


def _reorder(
    spec: Spec, segments: Sequence[Segment], numbers: NumberArray, allowance: Allowance
) -> Task[list[Segment]]:
    count = len(numbers)
    allowance.hold(3 * numbers.nbytes)
    if spec.kind == "priority":
        priorities = b"".join(block.components[0].pick(rows).data for block, rows in segments)
        order = np.frombuffer(priorities, np.int64).argsort(kind="stable")
    else:
        order = np.empty(count, np.int64)
        order[numbers.argsort()] = np.arange(count)
    size = sum(block.size * len(rows) // block.count for block, rows in segments)
    if size >= _GATHER_BELOW_BYTES * count:
        singles = []
        for block, rows in segments:
            singles += [Segment(block, range(row, row + 1)) for row in as_array(rows).tolist()]
            yield None
        return [singles[at] for at in order.tolist()]
    allowance.hold(2 * size)
    components = []
    for index in range(len(spec.types)):
        parts = []
        for block, rows in segments:
            parts.append(block.components[index].pick(rows))
            yield None
        whole = _concatenate(parts)
        del parts
        components.append(whole.pick(order))
    return [Segment(Block(components, count), range(count))]


def _concatenate(parts: list[Component]) -> Component:
    data = np.concatenate([view_bytes(part.data) for part in parts]).data
    lengths = [np.diff(part.offsets) for part in parts if part.offsets is not None]
    offsets = offsets_of(np.concatenate(lengths)) if lengths else None
    return parts[0]._replace(data=data, offsets=offsets)


def _data(parts: list[tuple[int, Component]], allowance: Allowance) -> list[Bytes]:
    pieces = [component.data for _, component in parts]
    size = sum(map(len, pieces))
    if len(pieces) > 1 and size < _GATHER_BELOW_BYTES * len(pieces):
        allowance.hold(size)
        return [b"".join(pieces)]
    return pieces


def _pad(parts: list[tuple[int, Component]], sizes: Sizes, allowance: Allowance) -> Task[Bytes]:
    item_size, total = parts[0][1].item_size, sum(count for count, _ in parts)
    size = total * math.prod(sizes) * item_size
    allowance.reserve(size, "the padded batch")
    padded, row = np.zeros(size, np.uint8), 0
    for count, component in parts:
        if len(component.data):
            # Dimensions of size 1 are left out, since NumPy allows fewer than we do.
            own = [n for n, most in zip(component.sizes, sizes, strict=True) if most > 1]
            rows = padded.reshape(total, *(n for n in sizes if n > 1), item_size)[row : row + count]
            corner = rows[(slice(None), *map(slice, own))]
            corner[...] = view_bytes(component.data).reshape(corner.shape)
        row += count
        yield None
    return padded.data


def _stack_strings(
    parts: list[tuple[int, Component]], sizes: Sizes, allowance: Allowance
) -> Task[Stacked]:
    # Padding adds only empty strings, so the data stays as it is and the lengths are padded.
    lengths = []
    for count, component in parts:
        assert component.offsets is not None
        allowance.hold(3 * component.offsets.nbytes)
        differences = np.diff(component.offsets).view(np.uint8).data
        lengths.append((count, Component(component.sizes, differences, 8)))
        yield None
    if any(component.sizes != sizes for _, component in parts):
        lengths_bytes = yield from _pad(lengths, sizes, allowance)
        allowance.hold(len(lengths_bytes))
    else:
        lengths_bytes = b"".join(component.data for _, component in lengths)
    offsets = offsets_of(np.frombuffer(lengths_bytes, np.int64))
    return Stacked(sizes, [offsets_bytes(offsets), *_data(parts, allowance)], int(offsets[-1]))
