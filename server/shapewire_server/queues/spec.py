"""What a queue holds: checking a description, matching two, and checking a tuple against one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from shapewire._base.limits import MAX_RANK
from shapewire._errors import InvalidArgumentError
from shapewire._shape import FREE, Shape, spell
from shapewire._shape.element_types import STRING, type_name_of
from shapewire._strings import string_dimensions

Sizes = tuple[int, ...]


@dataclass(frozen=True)
class Spec:
    kind: str
    types: tuple[str, ...]
    shapes: tuple[Sizes, ...] | None = None
    capacity: int | None = None
    min_after_dequeue: int = 0
    seed: int | None = None

    def __post_init__(self) -> None:
        types = tuple(map(type_name_of, self.types))
        vars(self).update(types=types)
        if not types:
            raise InvalidArgumentError("a queue needs at least one component")
        if self.shapes is not None:
            self._check_shapes(self.shapes)
        elif self.kind == "padding_fifo":
            raise InvalidArgumentError("a padding_fifo queue needs shapes, with -1 for free sizes")
        if self.kind == "priority" and (types[0] != "s64" or (self.shapes and self.shapes[0])):
            raise InvalidArgumentError(
                f"component 0 of a priority queue must be s64[], but is {self._component(0)}"
            )
        if self.kind != "random_shuffle":
            if self.min_after_dequeue or self.seed is not None:
                raise InvalidArgumentError(
                    f"min_after_dequeue and seed are for random_shuffle queues, not {self.kind}"
                )
        elif (
            not 0 <= self.min_after_dequeue < (1 << 63 if self.capacity is None else self.capacity)
        ):
            raise InvalidArgumentError(
                f"min_after_dequeue must be at least 0 and below the capacity ({self.capacity}), "
                f"but is {self.min_after_dequeue}"
            )

    def _check_shapes(self, shapes: tuple[Sizes, ...]) -> None:
        if len(shapes) != len(self.types):
            raise InvalidArgumentError(f"got {len(self.types)} types, but {len(shapes)} shapes")
        for index, (name, sizes) in enumerate(zip(self.types, shapes, strict=True)):
            if FREE in sizes and self.kind != "padding_fifo":
                raise InvalidArgumentError(
                    f"component {index} is {self._component(index)}, "
                    "but only a padding_fifo queue may have free sizes"
                )
            if len(sizes) >= MAX_RANK:
                raise InvalidArgumentError(f"component {index} must have a rank below {MAX_RANK}")
            known = tuple(size for size in sizes if size != FREE)
            string_dimensions(known) if name == STRING else Shape(name, known)

    @property
    def reorders(self) -> bool:
        return self.kind in ("priority", "random_shuffle")

    def matches(self, wanted: Spec) -> bool:
        """Whether a caller who describes `wanted` may attach to this queue."""
        if self.shapes and wanted.shapes and len(self.shapes) == len(wanted.shapes):
            is_compatible = all(map(_compatible, self.shapes, wanted.shapes))
            if is_compatible and self.kind == wanted.kind:
                wanted = replace(wanted, shapes=self.shapes)
        if wanted.seed is None and self.kind == wanted.kind:
            wanted = replace(wanted, seed=self.seed)
        return self == wanted

    def check_tuple(self, components: Sequence[tuple[str, Sizes]], many: bool) -> int:
        """Checks each component's type and sizes, and returns the number of elements."""
        if len(components) != len(self.types):
            raise InvalidArgumentError(
                f"the queue's elements have {len(self.types)} components, but got {len(components)}"
            )
        for index, (name, sizes) in enumerate(components):
            own = sizes[1:] if many else sizes
            fits = name == self.types[index] and (bool(sizes) or not many)
            if self.shapes:
                fits = fits and _compatible(self.shapes[index], own)
            elif self.kind == "priority" and index == 0:
                fits = fits and not own
            if not fits:
                wanted = f"a batch of {self._component(index)}" if many else self._component(index)
                raise InvalidArgumentError(
                    f"component {index} must be {wanted}, but is {spell(name, sizes)}"
                )
            if many and sizes[0] != components[0][1][0]:
                raise InvalidArgumentError(
                    f"component {index} has a batch of {sizes[0]}, "
                    f"but component 0 has {components[0][1][0]}"
                )
        return components[0][1][0] if many else 1

    def __str__(self) -> str:
        components = ", ".join(map(self._component, range(len(self.types))))
        text = f"{self.kind} of ({components}), capacity {self.capacity}"
        if self.kind == "random_shuffle":
            text += f", min_after_dequeue {self.min_after_dequeue}, seed {self.seed}"
        return text

    def _component(self, index: int) -> str:
        if self.shapes:
            return spell(self.types[index], self.shapes[index])
        is_priority = self.kind == "priority" and index == 0
        return self.types[index] + ("[]" if is_priority else " of any shape")


def _compatible(first: Sizes, second: Sizes) -> bool:
    return first == second or (
        len(first) == len(second)
        and all(a == b or FREE in (a, b) for a, b in zip(first, second, strict=True))
    )
