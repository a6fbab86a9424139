"""The constants in an HLO module's text: `%name = f32[2] constant({1, 2})`."""

from __future__ import annotations

import re

from shapewire._base.limits import CHUNK_BYTES, MAX_TENSOR_NAME_BYTES
from shapewire._errors import InvalidArgumentError, located, quote
from shapewire_server.formats.dumps.entries import LeftOut, Note, Reading, UniqueNames
from shapewire_server.formats.dumps.printed_literal import read_value, starts_shape
from shapewire_server.formats.dumps.text import MisfitError, Text
from shapewire_server.native import _loops
from shapewire_server.native._loops import HloStop
from shapewire_server.runtime.allowance import Allowance

NO_CONSTANTS = Note("the module has no constants")

_KEYWORD = re.compile(rb"(?:HloModule|ENTRY|FileNames)\s")
_ROOT = re.compile(rb"ROOT\s")
_NAME = re.compile(rb"%?[A-Za-z_][\w.-]{0,9999}+")
_SIGNATURE = re.compile(rb"\(\s*+(?:\)\s*+->|%?[\w.-]++:\s*+\(*+\w++\[)")
_BRACE, _EQUALS, _COMMENT = re.compile(rb"\{"), re.compile(rb"="), re.compile(rb"/\*")
_OPERAND_NAME = "constant.anon"  # What XLA calls a constant that is written as an operand.
_WANTED = {
    HloStop.WRONG_BRACKET: "brackets that match",
    HloStop.TOO_DEEP: "brackets that nest less deeply",
    HloStop.NO_SHAPE: "a shape before the opcode",
    HloStop.NUL: "text",
}


def claims(start: bytes) -> bool:
    """Recognises a module, computations with no header, or one instruction, as XLA does."""
    text = Text(start)
    # Tests of XLA open with what they expect, in comments that can be longer than `start`.
    if text.is_at_end() or text.peek(_COMMENT):
        return b"/" in start
    if text.accept(_KEYWORD) or _starts_instruction(text):
        return True
    return bool(text.accept(_SIGNATURE) or (text.accept(_BRACE) and _starts_instruction(text)))


def _starts_instruction(text: Text) -> bool:
    text.accept(_ROOT)
    return bool(text.accept(_NAME) and text.accept(_EQUALS) and starts_shape(text))


def read(data: memoryview, allowance: Allowance) -> Reading:
    text, finder = Text.charged_to(allowance, data), _loops.ConstantFinder()
    is_one_instruction = _starts_instruction(text)
    text.position = 0
    names = UniqueNames()
    stop = HloStop.PAUSE
    while stop in (HloStop.PAUSE, HloStop.CONSTANT):
        stop, text.position = finder.find(text.data, text.position, CHUNK_BYTES)
        if stop == HloStop.CONSTANT:
            yield from _read_constant(text, finder, names, allowance)
        yield None
    if stop in _WANTED:
        text.fail(_WANTED[stop])
    if stop == HloStop.CUT_SHORT or not (is_one_instruction or finder.ends_with_brace()):
        raise InvalidArgumentError(
            f"{text.place()}: a computation, string or comment has no end; the file was cut short"
        )
    if not names.seen:
        yield NO_CONSTANTS


def constant_name(instruction: memoryview, names: UniqueNames) -> str:
    """Returns a unique name for a constant. Two computations of a module may use the same one."""
    spelled = str(instruction[: MAX_TENSOR_NAME_BYTES + 1], "utf-8", "replace")
    return names.add(f"constants/{spelled.removeprefix('%') or _OPERAND_NAME}")


def _read_constant(
    text: Text, finder: _loops.ConstantFinder, names: UniqueNames, allowance: Allowance
) -> Reading:
    name_start, name_end, shape_start, shape_end = finder.constant()
    name, opening = constant_name(text.data[name_start:name_end], names), text.position
    try:
        shape = text.shape(shape_start, shape_end, allowance)
        text.expect(b"(")
        yield from read_value(text, name, shape, allowance)
        text.expect(b")")
    except MisfitError as error:
        # XLA takes some of these, such as inf for a type that has none, and stores another value.
        text.position = opening
        yield LeftOut(name, error.message)
    except InvalidArgumentError as error:
        raise located(error, quote(name)) from None
