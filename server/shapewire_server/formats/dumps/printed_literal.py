"""A literal as XLA prints it: `f32[2,2] { {1, 2}, {3, 4} }`, or a tuple of such in parentheses."""

from __future__ import annotations

import re
from dataclasses import replace

from shapewire._base.limits import MAX_TUPLE_DEPTH
from shapewire._errors import located
from shapewire._literal import check_sizes
from shapewire._shape import Shape, brief, is_dynamic
from shapewire_server.formats.dumps.entries import LeftOut, LoadedTensor, Reading, at_its_bounds
from shapewire_server.formats.dumps.text import MisfitError, Text
from shapewire_server.runtime.allowance import Allowance

# Braces that touch the shape are its layout, if a value still follows them.
_SHAPE = re.compile(rb"[A-Za-z]\w{0,15}\[[^\]\n]{0,9999}\](?:\{[^{}\n]{0,9999}\}(?=\s*[^\s,)\0]))?")
_LIVE_SIZES = re.compile(rb"\(((?:\d{1,18}, ?){0,254}\d{1,18})\)")
_DOTS = re.compile(rb"\{\s*\.\.\.\s*\}|\.\.\.")
_BARE_VALUE = re.compile(rb"[\w.+-]")
_TOKEN = re.compile(rb"token(?:\[\])?(?: token)?")
_OPEN, _CLOSE = re.compile(rb"\("), re.compile(rb"\)")
_BEFORE_FIRST_ARRAY = re.compile(rb"\(|token,|\),")
_ARRAY_START = re.compile(rb"[A-Za-z]\w{1,15}\[")


def claims(start: bytes) -> bool:
    return starts_shape(Text(start))


def starts_shape(text: Text) -> bool:
    """Moves past any opening parentheses."""
    while text.accept(_BEFORE_FIRST_ARRAY):
        pass
    return bool(text.peek(_ARRAY_START))


def read(data: memoryview, allowance: Allowance) -> Reading:
    text = Text.charged_to(allowance, data)
    try:
        yield from read_value(text, "literal", None, allowance)
    except MisfitError as error:
        raise located(error, text.place()) from None
    if not text.is_at_end():
        text.fail("the end")


def read_value(
    text: Text, name: str, declared: Shape | None, allowance: Allowance, depth: int = 0
) -> Reading:
    """Reads a value. In HLO its shape is `declared` already, so the text need not repeat it."""
    yield None
    shape = declared
    if (shape is None or shape.element_type == "token") and text.accept(_TOKEN):
        return
    if match := text.accept(_SHAPE):
        printed = text.shape(*match.span(), allowance)
        if shape and brief(shape) != brief(printed):
            text.position = match.start()
            text.fail(brief(shape))
        shape = shape or printed
    if shape and text.accept(_DOTS):
        yield LeftOut(
            name, "XLA's printer left the values out; dump again with --xla_dump_large_constants"
        )
    elif declared and declared.dimensions and declared.element_count and text.peek(_BARE_VALUE):
        yield from _read_bare_value(text, name, declared, allowance)
    elif shape and not shape.is_tuple:
        if is_dynamic(shape) and (live := text.accept(_LIVE_SIZES)):
            sizes = tuple(map(int, live[1].split(b",")))
            check_sizes(shape, sizes, f"the sizes of {name} are")
            shape = replace(shape, dimensions=sizes, is_dynamic_dimension=())
        memory = yield from text.values(shape, allowance)
        yield LoadedTensor(name, at_its_bounds(shape, memory.data))
    elif depth < MAX_TUPLE_DEPTH and text.accept(_OPEN):
        index = 0
        while index < len(shape.tuple_shapes) if shape else not text.accept(_CLOSE):
            if index:
                text.expect(b",")
            member = shape.tuple_shapes[index] if shape else None
            yield from read_value(text, f"{name}/{index}", member, allowance, depth + 1)
            index += 1
        if shape:
            text.expect(b")")
    else:
        text.fail("a shape such as f32[2], or a tuple")


def _read_bare_value(text: Text, name: str, shape: Shape, allowance: Allowance) -> Reading:
    """Reads a value with no braces. In `f32[4] constant(1)`, XLA sets only the first element."""
    memory = yield from text.values(Shape(shape.element_type), allowance)
    if shape.element_count == 1:
        yield LoadedTensor(name, at_its_bounds(shape, memory.data))
    else:
        yield LeftOut(name, "the text gives one value for several elements; list them in braces")
