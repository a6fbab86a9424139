"""Moves an array's elements from the order of its layout into row-major order."""

from __future__ import annotations

from shapewire._base.buffers import Array, ByteArray, allocate, shaped
from shapewire._base.limits import KIB
from shapewire._base.tasks import Task
from shapewire._shape import Shape, bounds_of, element_of, layout_of

_TILE_BYTES = 256 * KIB  # A tile and its copy stay in the cache.


def is_in_row_major_order(shape: Shape) -> bool:
    """Whether no element has to move, whatever the layout is called."""
    axes = _stored_axes(shape)
    return not shape.element_count or axes == sorted(axes)


def to_row_major(shape: Shape, memory: ByteArray) -> Task[ByteArray]:
    """Returns a row-major copy of `memory`, which holds the elements in the layout's order."""
    axes, sizes = _stored_axes(shape), bounds_of(shape)
    element = f"V{element_of(shape).size}"  # Bare bytes, so that every type keeps its bits.
    stored = shaped(memory.view(element), [sizes[axis] for axis in axes])
    logical = stored.transpose([axes.index(axis) for axis in sorted(axes)])
    result = allocate(len(memory))
    yield from _copy(logical, result.view(element).reshape(logical.shape))
    return result


def _stored_axes(shape: Shape) -> list[int]:
    """Returns the axes, slowest first. Those of size 1 move nothing, and NumPy allows few axes."""
    sizes = bounds_of(shape)
    return [axis for axis in reversed(layout_of(shape).minor_to_major) if sizes[axis] != 1]


def _copy(source: Array, target: Array) -> Task[None]:
    """Halves the longest axis until a tile is left, and pauses after each tile."""
    if source.nbytes <= _TILE_BYTES:
        target[...] = source
        yield None
        return
    longest = max(source.shape)
    before = (slice(None),) * source.shape.index(longest)
    for half in slice(longest // 2), slice(longest // 2, None):
        yield from _copy(source[*before, half], target[*before, half])
