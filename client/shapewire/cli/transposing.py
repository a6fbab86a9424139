"""The --transpose rules, which reorder the axes of the tensors that match."""

from __future__ import annotations

import argparse
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from shapewire._base.buffers import bytes_of
from shapewire._errors import NotFoundError, quote
from shapewire._export.outgoing import Outgoing
from shapewire._literal import literal_over, view_of
from shapewire._shape import Shape
from shapewire._strings import StringTensor
from shapewire._wire.flags import UsageError
from shapewire._wire.tensors import Tensor
from shapewire.cli.selection import listed, matching

_Axes = tuple[int, ...]
_AnyShape = Shape | tuple[int, ...]


class _Rule(NamedTuple):
    pattern: str
    axes: _Axes

    def __str__(self) -> str:
        return f"--transpose {quote(self.pattern, 200)} {','.join(map(str, self.axes))}"


class Transposes:
    def __init__(self, options: argparse.Namespace) -> None:
        self._rules = [_parsed(*rule) for rule in options.transpose or ()]

    def applied(self, tensors: Outgoing) -> Outgoing:
        """Gives each tensor the axes of the first rule that has its name and its rank."""
        axes = self._axes_by_name(tensors.shapes)

        def read(names: Iterable[str]) -> Iterator[Tensor]:
            wanted = list(names)
            return map(_transposed, tensors.read(wanted), map(axes.get, wanted))

        shapes = {name: _transposed_shape(tensors.shapes[name], axes[name]) for name in axes}
        return replace(tensors, shapes={**tensors.shapes, **shapes}, read=read)

    def _axes_by_name(self, shapes: Mapping[str, _AnyShape]) -> dict[str, _Axes]:
        axes: dict[str, _Axes] = {}
        for rule in self._rules:
            if not (names := matching([rule.pattern], shapes)):
                raise NotFoundError(
                    f"{rule} matches none of the chosen tensors, by their names before any "
                    f"--rename: {listed(shapes)}"
                )
            if not (of_rank := [name for name in names if _rank(shapes[name]) == len(rule.axes)]):
                raise NotFoundError(
                    f"{rule} is for rank {len(rule.axes)}, but nothing that it matches has that "
                    f"rank: {quote(names[0], 200)} has {_rank(shapes[names[0]])}"
                )
            if all(name in axes for name in of_rank):
                raise NotFoundError(
                    f"{rule} matches only tensors that earlier rules took; put it before them"
                )
            axes = dict.fromkeys(of_rank, rule.axes) | axes
        return axes


def _parsed(pattern: str, text: str) -> _Rule:
    try:
        rule = _Rule(pattern, tuple(map(int, text.split(","))))
    except ValueError:
        raise UsageError(f"--transpose wants axes such as 1,0, but got {quote(text)}") from None
    in_order = tuple(range(len(rule.axes)))
    if tuple(sorted(rule.axes)) != in_order:
        raise UsageError(f"{rule} must have each axis from 0 to {in_order[-1]} once")
    if rule.axes == in_order:
        raise UsageError(f"{rule} changes nothing, since its axes are in order")
    return rule


def _rank(shape: _AnyShape) -> int:
    return len(shape.dimensions if isinstance(shape, Shape) else shape)


def _transposed_shape(shape: _AnyShape, axes: _Axes) -> _AnyShape:
    if not isinstance(shape, Shape):
        return tuple(shape[axis] for axis in axes)
    return Shape(
        shape.element_type,
        tuple(shape.dimensions[axis] for axis in axes),
        is_dynamic_dimension=tuple(shape.is_dynamic_dimension[axis] for axis in axes),
    )


def _transposed(tensor: Tensor, axes: _Axes | None) -> Tensor:
    if axes is None:
        return tensor
    if isinstance(tensor, StringTensor):
        return StringTensor.from_values(tensor.to_numpy().transpose(axes))
    values = view_of(tensor).transpose(axes)
    return literal_over(Shape(tensor.shape.element_type, values.shape), bytes_of(values))
