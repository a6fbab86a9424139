"""Words the errors of text parsers: the line and column, and what stands there."""

from __future__ import annotations

import codecs
import re

from shapewire._base.buffers import Bytes
from shapewire._errors import InvalidArgumentError, quote
from shapewire_server.native import _loops

_WORD = re.compile(rb"-?nan\(\w{0,32}\)|[^\s,{}()\[\]\0]{1,61}|.", re.DOTALL)


def without_bom(data: Bytes) -> memoryview:
    view = memoryview(data)
    return view[len(codecs.BOM_UTF8) :] if bytes(view[:3]) == codecs.BOM_UTF8 else view


def position_in(text: Bytes, position: int) -> str:
    return "line {}, column {}".format(*_loops.line_and_column(text, position))


def found_in(text: Bytes, position: int) -> str:
    word = _WORD.match(text, position)
    return quote(word[0]) if word else "the end"


def unwanted(text: Bytes, position: int, wanted: str) -> InvalidArgumentError:
    return InvalidArgumentError(
        f"{position_in(text, position)}: wanted {wanted}, but got {found_in(text, position)}"
    )
