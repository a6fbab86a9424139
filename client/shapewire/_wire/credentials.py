"""Files of tokens and certificates, which the SDK and the server read alike."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import NamedTuple, TypeAlias

from shapewire._errors import InvalidArgumentError, file_error, quote

PemFile: TypeAlias = str | os.PathLike[str] | None

TOKEN = re.compile(r"[!-~]+")


def read_pem(path: PemFile) -> bytes | None:
    if path is None:
        return None
    content = _read(path)
    if b"-----BEGIN" not in content:
        raise InvalidArgumentError(f"{quote(os.fspath(path), 200)} is not a PEM file")
    return content


class Token(NamedTuple):
    """One line of a file of tokens."""

    secret: str
    name: str  # For the log.
    is_read_only: bool


def read_tokens(path: str | os.PathLike[str]) -> list[Token]:
    """Reads a file of one token a line. Errors never show a line, which may be a secret."""
    name, tokens = quote(os.fspath(path), 200), []
    for number, line in enumerate(_read(path).decode("utf-8-sig", "replace").splitlines(), 1):
        if not line.strip():
            continue
        secret, *options = line.split()
        names = [word.removeprefix("name=") for word in options if word.startswith("name=")]
        is_read_only = "read-only" in map(str.lower, options)
        # A misspelled option must not leave its token with every right.
        is_known = len(options) == bool(names) + is_read_only
        if not (is_known and all(map(TOKEN.fullmatch, [secret, *names]))):
            raise InvalidArgumentError(
                f"{name}, line {number}: a token is printable ASCII with no spaces, saved as "
                "UTF-8, and only name=NAME and read-only may follow it"
            )
        tokens.append(Token(secret, names[0] if names else f"line {number}", is_read_only))
    if not tokens:
        raise InvalidArgumentError(f"{name} has no token; wanted one a line")
    return tokens


def _read(path: str | os.PathLike[str]) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise file_error(error, os.fspath(path)) from None
