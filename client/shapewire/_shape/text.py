"""The parser of XLA's shape text."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, NoReturn, TypeVar

from shapewire._base.limits import MAX_SHAPE_CHARACTERS, MAX_TUPLE_DEPTH
from shapewire._errors import InvalidArgumentError, located, quote
from shapewire._shape import Layout, Shape

T = TypeVar("T")

_TOKEN = re.compile(
    r"(?:[ \t\r\n]|/\*.*?\*/|//[^\r\n]*)*+(<=|-?[0-9]+|[A-Za-z][A-Za-z0-9_]*|.|)", re.DOTALL
)
_NUMBER = re.compile(r"0*([0-9]{1,19})")


def parse_shape(text: str) -> Shape:
    is_short = isinstance(text, str) and len(text) < 256
    return _parse_short(text) if is_short else _parse_all(text, "shape", _Parser.shape)


@lru_cache(maxsize=256)  # Callers ask for the same few shapes again and again.
def _parse_short(text: str) -> Shape:
    return _parse_all(text, "shape", _Parser.shape)


def as_shape(shape: str | Shape, layout: str | Layout | Sequence[int] | None = None) -> Shape:
    """Takes a shape, and a layout to replace its own, in the forms that users may give them."""
    if not isinstance(shape, Shape):
        shape = parse_shape(shape)
    if layout is None:
        return shape
    if isinstance(layout, str):
        braced = layout if "{" in layout else f"{{{layout}}}"
        layout = _parse_all(braced, "layout", _Parser.layout)
    elif isinstance(layout, Iterable):
        layout = Layout(tuple(layout))
    elif not isinstance(layout, Layout):
        raise InvalidArgumentError(f"a layout is a Layout, text or a list, but got {layout!r}")
    return replace(shape, layout=layout)


def _parse_all(text: str, what: str, rule: Callable[[_Parser], T]) -> T:
    if not isinstance(text, str):
        raise InvalidArgumentError(f"wanted a {what} as text, but got {type(text).__name__}")
    try:
        if len(text) > MAX_SHAPE_CHARACTERS:
            raise InvalidArgumentError(
                f"{len(text)} characters are past the limit of {MAX_SHAPE_CHARACTERS}"
            )
        parser = _Parser(text)
        result = rule(parser)
        if parser.token:
            parser.fail("the end")
        return result
    except InvalidArgumentError as error:
        raise located(error, f"{what} {quote(text)}") from None


class _Parser:
    """Recursive descent with one token of lookahead. `token` is empty at the end."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._start = self._end = 0
        self.token = ""
        self._advance()

    def shape(self, depth: int = 0) -> Shape:
        if depth > MAX_TUPLE_DEPTH:
            raise InvalidArgumentError(f"tuples nest past the limit of {MAX_TUPLE_DEPTH}")
        if self.token == "(" or self.token.lower() == "b":
            kind = "buffer" if self._accept("B") else "tuple"
            members = self._bracketed("(", lambda: self.shape(depth + 1), ")")
            return Shape(kind, tuple_shapes=members)
        if not self.token[:1].isalpha():
            self.fail("an element type such as f32")
        name = self._advance().lower()
        if name in ("tuple", "buffer"):
            raise InvalidArgumentError("a tuple is written (f32[2], s32[]), and a buffer b(f32[2])")
        dimensions = self._bracketed("[", self._dimension, "]")
        return Shape(
            name,
            tuple(size for size, _ in dimensions),
            self.layout() if self.token == "{" else None,
            tuple(dynamic for _, dynamic in dimensions),
        )

    def layout(self) -> Layout:
        self._expect("{")
        order = () if self.token == ":" else self._separated(self._number)
        attributes = self._attributes() if self._accept(":") else {}
        self._expect("}")
        return Layout(order, **attributes)

    def fail(self, wanted: str) -> NoReturn:
        found = quote(self.token) if self.token else "the end"
        raise InvalidArgumentError(f"wanted {wanted} at column {self._start + 1}, but got {found}")

    def _attributes(self) -> dict[str, Any]:
        rules: list[tuple[str, str, Callable[[], object]]] = [
            ("D", "dim_level_types", lambda: self._bracketed("(", self._level, ")")),
            ("T", "tiles", lambda: self._repeated(self._tile)),
            ("L", "tail_padding_alignment_in_elements", self._argument),
            ("E", "element_size_in_bits", self._argument),
            ("S", "memory_space", self._argument),
            ("SC", "split_configs", lambda: self._repeated(self._split)),
            ("M", "dynamic_shape_metadata_prefix_bytes", self._argument),
        ]
        attributes = {field: rule() for mark, field, rule in rules if self._accept(mark)}
        if self.token != "}":
            self.fail("'}' or an attribute (T, L, E, S, SC and M: once each, in that order)")
        attributes.pop("dim_level_types", None)
        return attributes

    def _dimension(self) -> tuple[int | None, bool]:
        if self._accept("?"):
            return None, True
        dynamic = self._accept("<=")
        return self._number(), dynamic

    def _level(self) -> None:
        if not any(map(self._accept, "DCSH")):
            self.fail("a level type (D, C, S or H)")
        self._accept("+")
        self._accept("~")

    def _tile(self) -> tuple[int | None, ...]:
        return self._bracketed("(", lambda: None if self._accept("*") else self._number(), ")")

    def _split(self) -> tuple[int, tuple[int, ...]]:
        self._expect("(")
        dimension = self._number()
        self._expect(":")
        indices = self._separated(self._number)
        self._expect(")")
        return dimension, indices

    def _argument(self) -> int:
        self._expect("(")
        number = self._number()
        self._expect(")")
        return number

    def _number(self) -> int:
        match = _NUMBER.fullmatch(self.token)
        if not match:
            self.fail("a whole number from 0 to 2^63 - 1")
        self._advance()
        return int(match[1])

    def _repeated(self, group: Callable[[], T]) -> tuple[T, ...]:
        groups = [group()]
        while self.token == "(":
            groups.append(group())
        return tuple(groups)

    def _separated(self, item: Callable[[], T]) -> tuple[T, ...]:
        items = [item()]
        while self._accept(","):
            items.append(item())
        return tuple(items)

    def _bracketed(self, opening: str, item: Callable[[], T], closing: str) -> tuple[T, ...]:
        self._expect(opening)
        items = () if self.token == closing else self._separated(item)
        if not self._accept(closing):
            self.fail(f"',' or '{closing}'")
        return items

    def _expect(self, token: str) -> None:
        if not self._accept(token):
            self.fail(f"'{token}'")

    def _accept(self, token: str) -> bool:
        found = self.token.upper() == token and self.token.isascii()
        if found:
            self._advance()
        return found

    def _advance(self) -> str:
        match = _TOKEN.match(self._text, self._end)
        assert match is not None
        previous, self.token = self.token, match[1]
        self._start, self._end = match.span(1)
        return previous
