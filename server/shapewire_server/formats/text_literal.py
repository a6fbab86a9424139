"""Text literals: a shape line, then `(i, j): value` lines in any order.

`LineCutter` cuts the input into blocks of whole lines. Any number of threads may then give those
to one `TextLiteral`, which parses them side by side and stores them in their original order.
"""

from __future__ import annotations

import codecs
import re
import threading
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from shapewire._base.buffers import Array, ByteArray, Bytes, allocate
from shapewire._base.limits import MAX_LINE_BYTES, MIB
from shapewire._base.tasks import Task
from shapewire._errors import InvalidArgumentError, located, quote
from shapewire._shape import Shape, bounds_of, brief, element_of, host_bytes, on_host
from shapewire._strings import Offsets
from shapewire_server.formats.compressed_stream import sniff_compression
from shapewire_server.formats.numbers import (
    describe_misfit,
    describe_spelling,
    nan_bytes,
    number_format,
    sizes_and_strides,
)
from shapewire_server.native import _loops
from shapewire_server.native._loops import LineFault
from shapewire_server.runtime.allowance import Allowance

# The first line that is not blank, and its end once we can tell a lone CR from CRLF.
_SHAPE_LINE = re.compile(rb"(?:\xef\xbb\xbf)?+(\s*+)([^\r\n]++)(\r*+\n|\r(?=\r*+[^\n]))")
_TOO_LONG = f"the line is longer than {MAX_LINE_BYTES} bytes"


@dataclass(frozen=True)
class Header:
    shape: Shape
    newline: bytes  # LF, which covers CRLF, or a lone CR.
    line_number: int
    size: int


def read_header(start: bytes, is_whole: bool) -> Header | None:
    """Reads the shape line from the first bytes of a file. None means that more are needed."""
    text = start + b"\n" if is_whole else start
    match = _SHAPE_LINE.match(text[:MAX_LINE_BYTES])
    if not match and not is_whole and len(start) < MAX_LINE_BYTES:
        return None
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or start[1:4:2] == b"\0\0":
        raise InvalidArgumentError("line 1: wanted UTF-8 text, but got UTF-16 or binary data")
    if not match:
        found = quote(start) if start.strip() else "an empty or blank source"
        raise InvalidArgumentError(f"line 1: wanted a shape such as f32[2,3], but got {found}")
    blank, line, ending = match.groups()
    newline = ending[-1:]
    line_number = blank.count(newline) + 1
    try:
        shape = on_host(Shape.parse(line.decode(errors="replace")))
        bounds_of(shape)  # Refuses a dimension with no size.
    except InvalidArgumentError as error:
        if packed := sniff_compression(start):
            raise InvalidArgumentError(
                f"line 1: wanted text, but got what looks like {packed} data; name the compression"
            ) from None
        raise located(error, f"line {line_number}") from None
    return Header(shape, newline, line_number, match.end())


def not_listed(shape: Shape, missing: int, first: list[int] | None = None) -> InvalidArgumentError:
    """Describes the elements that no line lists. `first` is the index of the first of them."""
    element = element_of(shape)
    place = "" if first is None else f"; the first is ({', '.join(map(str, first))})"
    if nan_bytes(element):
        reason, way_on = "", "; to read them as NaN, pass allow_missing=True (--allow-missing)"
    else:
        reason, way_on = f", and {element.name} has no NaN", ""
    return InvalidArgumentError(
        f"{missing} of the {shape.element_count} elements of {brief(shape)} are not "
        f"listed{reason}{place}. The file may have been cut short{way_on}"
    )


@dataclass(frozen=True)
class Lines:
    sequence: int
    texts: tuple[Bytes, ...]  # Each ends with a newline.


class LineCutter:
    def __init__(self, newline: bytes) -> None:
        self._newline = newline
        self._first_line = re.compile(newline)
        self._rest = b""
        self._sequence = 0

    def feed(self, data: Bytes) -> Iterator[Lines]:
        view = memoryview(data)
        if first := self._first_line.search(view):
            tail = bytes(view[-MAX_LINE_BYTES - 1 :])
            end = len(view) - len(tail) + tail.rfind(self._newline) + 1
            if self._newline not in tail:  # The parser will say which line is too long.
                yield self._block(self._rest + bytes(view) + self._newline)
                return
            yield self._block(self._rest + view[: first.end()], view[first.end() : end])
            self._rest = bytes(view[end:])
        else:
            self._rest += view
            if len(self._rest) > MAX_LINE_BYTES:
                yield from self.finish()

    def finish(self) -> Iterator[Lines]:
        if self._rest:
            yield self._block(self._rest + self._newline)

    def _block(self, *texts: Bytes) -> Lines:
        self._sequence += 1
        self._rest = b""
        return Lines(self._sequence - 1, tuple(filter(len, texts)))


@dataclass(frozen=True)
class Parsed:
    """A block's good lines, and what is wrong with the one after them, if anything is."""

    lines: int
    problem: str | None = None


class TextLiteral:
    def __init__(self, header: Header, allowance: Allowance) -> None:
        shape = self.shape = header.shape
        bitmap_bytes = (shape.element_count + 7) // 8
        allowance.reserve(host_bytes(shape), brief(shape))
        allowance.hold(bitmap_bytes)
        self.memory = allocate(host_bytes(shape))
        self._listed = np.zeros(bitmap_bytes, np.uint8)
        self._missing = shape.element_count
        self._element = element_of(shape)
        self._format = number_format(element_of(shape))
        self._sizes, self._strides = sizes_and_strides(shape)
        self._newline = header.newline
        self._line_number = header.line_number
        self._early: dict[int, list[tuple[Offsets, ByteArray]]] = {}
        self._next_sequence = 0
        self._lock = threading.Lock()

    def parse(self, block: Lines) -> Parsed:
        """Parses a block of lines, on any thread. Give each result, in order, to `check`."""
        lines, elements = 0, []
        for text in block.texts:
            positions = np.empty(len(text) // 5 + 1, np.int64)
            values = allocate(len(positions) * self._element.size)
            count, good_lines, fault, line_start, fault_at = _loops.parse_lines(
                text,
                self._format,
                self._sizes,
                self._strides,
                self._newline[0],
                MAX_LINE_BYTES,
                positions,
                values,
            )
            lines += good_lines
            if fault != LineFault.NONE:
                line = bytes(text[line_start:]).partition(self._newline)[0]
                problem = self._describe(fault, line, fault_at - line_start, int(positions[count]))
                return Parsed(lines, problem)
            elements.append((positions[:count], values))
        self._store_in_turn(block.sequence, elements)
        return Parsed(lines)

    def check(self, parsed: Parsed) -> None:
        self._line_number += parsed.lines
        if parsed.problem:
            raise InvalidArgumentError(f"line {self._line_number + 1}: {parsed.problem}")

    def finish(self, allow_missing: bool) -> Task[int]:
        """Sets the elements that no line listed to NaN, and returns their number."""
        if not self._missing:
            return 0
        nan = nan_bytes(self._element)
        if not allow_missing or not nan:
            first = yield from self._first_missing()
            raise not_listed(self.shape, self._missing, first)
        elements = self.memory.view(f"V{len(nan)}")
        for start, is_missing in self._missing_flags():
            elements[start : start + len(is_missing)][is_missing] = np.void(nan)
            yield None
        return self._missing

    def _store_in_turn(self, sequence: int, elements: list[tuple[Offsets, ByteArray]]) -> None:
        # A block that is early is left for the thread that closes the gap before it.
        with self._lock:
            self._early[sequence] = elements
            while self._next_sequence in self._early:
                for positions, values in self._early.pop(self._next_sequence):
                    self._missing -= _loops.scatter(
                        positions, values, self._element.size, self.memory, self._listed
                    )
                self._next_sequence += 1

    def _missing_flags(self) -> Iterator[tuple[int, Array]]:
        for start in range(0, self.shape.element_count, MIB):
            count = min(MIB, self.shape.element_count - start)
            bits = self._listed[start // 8 : (start + MIB) // 8]
            yield start, np.unpackbits(bits, count=count, bitorder="little") == 0

    def _first_missing(self) -> Task[list[int]]:
        """Finds the first unlisted index in row-major order, in which most files are written."""
        first = None
        for start, is_missing in self._missing_flags():
            positions = start + np.flatnonzero(is_missing)
            if len(positions):
                index = []
                for size, stride in zip(self._sizes, self._strides, strict=True):
                    along = positions // stride % size
                    index.append(int(along.min()))
                    positions = positions[along == index[-1]]
                first = index if first is None else min(first, index)
                if np.all(self._strides[:-1] >= self._strides[1:]):
                    break
            yield None
        return first or []

    def _describe(self, fault: LineFault, line: bytes, column: int, axis: int) -> str:
        if len(line) > MAX_LINE_BYTES:
            return _TOO_LONG
        rest = line[column:].strip()
        found = quote(rest) if rest else "the end of the line"
        index = quote(line.strip().partition(b":")[0].strip())[1:].replace("'", "")
        if fault == LineFault.INDEX_OUTSIDE:
            return (
                f"index {index} is outside {brief(self.shape)}; "
                f"dimension {axis} has size {self._sizes[axis]}"
            )
        if fault == LineFault.INDEX_COUNT:
            return f"{brief(self.shape)} needs {len(self._sizes)} indices, but got {index}"
        if fault == LineFault.VALUE_OUT_OF_RANGE:
            return describe_misfit(found, self._element)
        wanted = {
            LineFault.NO_OPENING: "'(' and an index",
            LineFault.BAD_INDEX: "decimal indices with commas between them",
            LineFault.NO_CLOSING: "')' after the index",
            LineFault.NO_COLON: "':' after the index",
            LineFault.BAD_VALUE: describe_spelling(self._element),
        }
        return f"wanted {wanted[fault]} at column {column + 1}, but got {found}"
