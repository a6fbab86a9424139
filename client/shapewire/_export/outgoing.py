"""Tensors on their way to a file: every shape is known, and the values come one at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from shapewire._errors import InvalidArgumentError, located, quote
from shapewire._export.torch_tensors import is_torch_tensor, literal_of_torch, shape_of_torch
from shapewire._literal import Literal
from shapewire._literal.conversion import refuse_masked
from shapewire._literal.tensor_proto import holds_strings
from shapewire._shape import Shape
from shapewire._shape.element_types import element_type_of
from shapewire._strings import StringTensor
from shapewire._wire.tensors import Tensor


@dataclass(frozen=True)
class Outgoing:
    """Tensors to write. To hold one at a time, keep none that `read` gives in a variable."""

    shapes: Mapping[str, Shape | tuple[int, ...]]  # For strings, the dimensions.
    read: Callable[[Iterable[str]], Iterator[Tensor]]
    metadata: Mapping[str, str] = field(default_factory=dict)

    def renamed(self, old_names: Mapping[str, str]) -> Outgoing:
        """Renames the tensors. `old_names` maps each new name to the old one."""
        shapes = {new: self.shapes[old] for new, old in old_names.items()}
        return replace(
            self, shapes=shapes, read=lambda names: self.read(map(old_names.__getitem__, names))
        )


def of_values(values: Mapping[str, Any], names: Iterable[str]) -> Outgoing:
    shapes = {}
    for name in names:
        require_text("a tensor's name", name)
        try:
            shapes[name] = _shape_of(values[name])
        except InvalidArgumentError as error:
            raise located(error, quote(name)) from None
    return Outgoing(shapes, lambda names: (_as_tensor(values[name]) for name in names))


def require_text(what: str, text: object) -> None:
    """Refuses anything but a str that UTF-8 can encode."""
    if not isinstance(text, str) or text.encode(errors="replace").decode() != text:
        raise InvalidArgumentError(f"{what} must be text, but is {quote(ascii(text))}")


def _shape_of(value: Any) -> Shape | tuple[int, ...]:
    """Returns the shape that a value will be written with, and copies no array."""
    if is_torch_tensor(value):
        return shape_of_torch(value)
    refuse_masked(value)
    if isinstance(value, np.ndarray) and not holds_strings(value):
        return Shape(element_type_of(value.dtype).name, value.shape)
    return _as_tensor(value).shape


def _as_tensor(value: Any) -> Tensor:
    if isinstance(value, Literal):
        return value
    if is_torch_tensor(value):
        return literal_of_torch(value)
    return StringTensor.from_values(value) if holds_strings(value) else Literal.from_numpy(value)
