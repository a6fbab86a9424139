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
from shapewire_server.queues.elements import Block, BlockRows, Component
from shapewire_server.queues.numbering import NumberArray, Numbers, as_array, joined
from shapewire_server.queues.spec import Sizes, Spec
from shapewire_server.runtime.allowance import Allowance

_GATHER_BELOW_BYTES = 2048  # Framing costs more per piece than copying so few bytes does.


class Stacked(NamedTuple):
    sizes: Sizes  # Of one element.
    pieces: list[Bytes]  # As a stream carries them: offsets first, for strings.
    string_bytes: int


def stack(
    spec: Spec, block_rows: Sequence[BlockRows], taken: Sequence[Numbers], allowance: Allowance
) -> Task[list[Stacked]]:
    """Stacks elements into a batch, copying only where it must. A worker may run this.

    Args:
        block_rows: The elements, in the order of their arrival.
        taken: Their numbers, in the order of their leaving.
    """
    if spec.reorders and sum(map(len, taken)) > 1:
        block_rows = yield from _reorder(spec, block_rows, joined(taken), allowance)
    stacked = []
    for index, name in enumerate(spec.types):
        picked = []
        for block, rows in block_rows:
            picked.append((len(rows), block.components[index].pick(rows)))
            yield None
        shapes = {component.sizes for _, component in picked}
        if not picked and spec.shapes:
            shapes = {tuple(0 if size == FREE else size for size in spec.shapes[index])}
        sizes = tuple(map(max, zip(*shapes, strict=True)))
        if name == STRING:
            stacked.append((yield from _stack_strings(picked, sizes, allowance)))
        elif len(shapes) > 1:
            stacked.append(Stacked(sizes, [(yield from _pad(picked, sizes, allowance))], 0))
        else:
            stacked.append(Stacked(sizes, _data(picked, allowance), 0))
    return stacked


def _reorder(
    spec: Spec, block_rows: Sequence[BlockRows], numbers: NumberArray, allowance: Allowance
) -> Task[list[BlockRows]]:
    count = len(numbers)
    allowance.hold(3 * numbers.nbytes)
    if spec.kind == "priority":
        priorities = b"".join(block.components[0].pick(rows).data for block, rows in block_rows)
        order = np.frombuffer(priorities, np.int64).argsort(kind="stable")
    else:
        order = np.empty(count, np.int64)
        order[numbers.argsort()] = np.arange(count)
    size = sum(block.size * len(rows) // block.count for block, rows in block_rows)
    if size >= _GATHER_BELOW_BYTES * count:
        singles = []
        for block, rows in block_rows:
            singles += [BlockRows(block, range(row, row + 1)) for row in as_array(rows).tolist()]
            yield None
        return [singles[at] for at in order.tolist()]
    allowance.hold(2 * size)
    components = []
    for index in range(len(spec.types)):
        picked = []
        for block, rows in block_rows:
            picked.append(block.components[index].pick(rows))
            yield None
        whole = _concatenate(picked)
        del picked
        components.append(whole.pick(order))
    return [BlockRows(Block(components, count), range(count))]


def _concatenate(picked: list[Component]) -> Component:
    data = np.concatenate([view_bytes(component.data) for component in picked]).data
    lengths = [np.diff(component.offsets) for component in picked if component.offsets is not None]
    offsets = offsets_of(np.concatenate(lengths)) if lengths else None
    return picked[0]._replace(data=data, offsets=offsets)


def _data(picked: list[tuple[int, Component]], allowance: Allowance) -> list[Bytes]:
    pieces = [component.data for _, component in picked]
    size = sum(map(len, pieces))
    if len(pieces) > 1 and size < _GATHER_BELOW_BYTES * len(pieces):
        allowance.hold(size)
        return [b"".join(pieces)]
    return pieces


def _pad(picked: list[tuple[int, Component]], sizes: Sizes, allowance: Allowance) -> Task[Bytes]:
    item_size, total = picked[0][1].item_size, sum(count for count, _ in picked)
    size = total * math.prod(sizes) * item_size
    allowance.reserve(size, "the padded batch")
    padded, row = np.zeros(size, np.uint8), 0
    for count, component in picked:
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
    picked: list[tuple[int, Component]], sizes: Sizes, allowance: Allowance
) -> Task[Stacked]:
    # Padding adds only empty strings, so the data stays as it is and the lengths are padded.
    lengths = []
    for count, component in picked:
        assert component.offsets is not None
        allowance.hold(3 * component.offsets.nbytes)
        differences = np.diff(component.offsets).view(np.uint8).data
        lengths.append((count, Component(component.sizes, differences, 8)))
        yield None
    if any(component.sizes != sizes for _, component in picked):
        lengths_bytes = yield from _pad(lengths, sizes, allowance)
        allowance.hold(len(lengths_bytes))
    else:
        lengths_bytes = b"".join(component.data for _, component in lengths)
    offsets = offsets_of(np.frombuffer(lengths_bytes, np.int64))
    return Stacked(sizes, [offsets_bytes(offsets), *_data(picked, allowance)], int(offsets[-1]))
