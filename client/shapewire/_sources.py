"""The things that users can read from."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import IO, TypeAlias

from shapewire._base.buffers import Array, Bytes


@dataclass(frozen=True)
class ServerFile:
    """A file on the server, by its path relative to `--data-root`."""

    path: str | os.PathLike[str]


SourceLike: TypeAlias = Bytes | Array | str | os.PathLike[str] | IO[bytes] | ServerFile
Sources: TypeAlias = SourceLike | Iterable[SourceLike]
