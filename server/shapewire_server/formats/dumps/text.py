"""A cursor over HLO text or a printed literal, which reads values in XLA's nested braces."""

from __future__ import annotations

import re
from typing import NoReturn

from shapewire._base.buffers import ByteArray, Bytes, allocate, view_bytes
from shapewire._base.limits import CHUNK_BYTES, MAX_SHAPE_CHARACTERS
from shapewire._base.tasks import Task
from shapewire._errors import InvalidArgumentError, located, quote
from shapewire._shape import Shape, brief, element_of, host_bytes
from shapewire_server.formats.dumps.entries import check_tensor_count
from shapewire_server.formats.numbers import (
    describe_misfit,
    describe_spelling,
    number_format,
    sizes_and_strides,
)
from shapewire_server.formats.text_errors import found_in, position_in, unwanted, without_bom
from shapewire_server.native import _loops
from shapewire_server.native._loops import NestedStop
from shapewire_server.runtime.allowance import Allowance

_SHAPE_OBJECT_BYTES = 768  # Of each array in a tuple.


class MisfitError(InvalidArgumentError):
    """The value at the cursor is well spelled, but its type cannot hold it."""


class Text:
    """A cursor over text. `data` is a copy that ends with a NUL, which stops the native parsers."""

    def __init__(self, data: Bytes) -> None:
        text = view_bytes(without_bom(data))
        copy = allocate(len(text) + 1)
        copy[:-1], copy[-1] = text, 0
        self.data = copy.data
        self.position = 0

    @classmethod
    def charged_to(cls, allowance: Allowance, data: memoryview) -> Text:
        allowance.hold(len(data))
        return cls(data)

    def peek(self, pattern: re.Pattern[bytes]) -> re.Match[bytes] | None:
        """Skips spaces and comments, and says whether `pattern` is next."""
        self.position = _loops.after_space(self.data, self.position)
        return pattern.match(self.data, self.position)

    def accept(self, pattern: re.Pattern[bytes]) -> re.Match[bytes] | None:
        """Does `peek`, and moves past `pattern` if it is next."""
        if match := self.peek(pattern):
            self.position = match.end()
        return match

    def expect(self, token: bytes) -> None:
        if not self.accept(re.compile(re.escape(token))):
            self.fail(quote(token))

    def is_at_end(self) -> bool:
        self.position = _loops.after_space(self.data, self.position)
        return self.position == len(self.data) - 1

    def shape(self, start: int, end: int, allowance: Allowance) -> Shape:
        # One character past the limit is enough to be refused.
        spelled = str(self.data[start:end][: MAX_SHAPE_CHARACTERS + 1], "utf-8", "replace")
        if (arrays := spelled.count("[")) > 1:
            check_tensor_count(arrays)
            allowance.hold(_SHAPE_OBJECT_BYTES * arrays)
        try:
            return Shape.parse(spelled)
        except InvalidArgumentError as error:
            raise located(error, position_in(self.data, start)) from None

    def values(self, shape: Shape, allowance: Allowance) -> Task[ByteArray]:
        """Reads an array's elements, which are printed in logical order, into the layout's."""
        if shape.element_count > len(self.data) - self.position:
            self.fail(
                f"the {shape.element_count} values of {brief(shape)}, which cannot fit in the rest"
            )
        allowance.reserve(host_bytes(shape), brief(shape))
        memory, element = allocate(host_bytes(shape)), element_of(shape)
        parser = _loops.NestedParser(number_format(element), *sizes_and_strides(shape))
        while True:
            stop, self.position, depth = parser.parse(self.data, self.position, CHUNK_BYTES, memory)
            if stop != NestedStop.PAUSE:
                break
            yield None
        if stop == NestedStop.VALUE_OUT_OF_RANGE:
            raise MisfitError(describe_misfit(found_in(self.data, self.position), element))
        if stop == NestedStop.BAD_VALUE:
            self.fail(describe_spelling(element))
        if stop == NestedStop.NO_OPENING:
            self.fail(f"'{{' in dimension {depth} of {brief(shape)}")
        if stop != NestedStop.END:
            token = "," if stop == NestedStop.TOO_FEW else "}"
            self.fail(f"'{token}' in dimension {depth - 1} of {brief(shape)}")
        return memory

    def fail(self, wanted: str) -> NoReturn:
        raise unwanted(self.data[:-1], self.position, wanted)

    def place(self) -> str:
        return position_in(self.data, self.position)
