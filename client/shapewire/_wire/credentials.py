"""Files of tokens and certificates, which the SDK and the server read alike."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import TypeAlias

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


def read_tokens(path: str | os.PathLike[str]) -> list[str]:
    """Reads a file of one token a line. Errors never show a line, which may be a secret."""
    name = quote(os.fspath(path), 200)
    lines = [line.strip() for line in _read(path).decode("utf-8-sig", "replace").splitlines()]
    for number, line in enumerate(lines, 1):
        if line and not TOKEN.fullmatch(line):
            raise InvalidArgumentError(
                f"{name}, line {number}: a token is printable ASCII with no spaces, saved as UTF-8"
            )
    if not any(lines):
        raise InvalidArgumentError(f"{name} has no token; wanted one a line")
    return list(filter(None, lines))


def _read(path: str | os.PathLike[str]) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise file_error(error, os.fspath(path)) from None
