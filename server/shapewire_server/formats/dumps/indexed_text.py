"""A text literal, of `(i, j): value` lines."""

from __future__ import annotations

import itertools
import re

from shapewire._base.limits import CHUNK_BYTES, MAX_LINE_BYTES
from shapewire_server.formats.dumps.entries import LoadedTensor, Reading, at_its_bounds
from shapewire_server.formats.text_literal import LineCutter, TextLiteral, read_header
from shapewire_server.runtime.allowance import Allowance

# A line with a shape and no values, then an index and its colon, or nothing.
claims = re.compile(
    rb"(?:\xef\xbb\xbf)?+"
    rb"\s*+\w++ *+\[[^\]\r\n]*+\](?:\{[^}\r\n]*+\}|[ \t]++\{[\d, ]*+\}(?=\s*+\())?+"
    rb"[ \t]*+(?:/[/*][^\r\n]*+)?+(?:\s*+\Z|[\r\n]\s*+\([^()\r\n]*+\)\s*+:)"
).match


def read(data: memoryview, allowance: Allowance) -> Reading:
    header = read_header(bytes(data[:MAX_LINE_BYTES]), is_whole=len(data) <= MAX_LINE_BYTES)
    assert header is not None
    literal, cutter = TextLiteral(header, allowance), LineCutter(header.newline)
    chunks = (data[at : at + CHUNK_BYTES] for at in range(header.size, len(data), CHUNK_BYTES))
    for block in itertools.chain(*map(cutter.feed, chunks), cutter.finish()):
        literal.check(literal.parse(block))
        yield None
    missing = yield from literal.finish(allow_missing=True)  # `Dump.check_gaps` decides.
    yield LoadedTensor("literal", at_its_bounds(header.shape, literal.memory.data), missing)
