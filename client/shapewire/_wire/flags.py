"""The argument parser of every command, `serve` included. Its errors are one line."""

from __future__ import annotations

import argparse
import os
from typing import Any, NoReturn

from shapewire._errors import InvalidArgumentError
from shapewire._wire.urls import is_url


class UsageError(InvalidArgumentError):
    """The command line is wrong."""


class Parser(argparse.ArgumentParser):
    def __init__(self, example: str = "", **settings: Any) -> None:
        # An abbreviation that works today would break when a flag is added.
        super().__init__(allow_abbrev=False, **settings)
        self._example = example

    def format_help(self) -> str:
        """Ends with the example, which an epilog would break into lines."""
        return super().format_help() + (f"\nexample:\n  {self._example}\n" if self._example else "")

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see {self.prog} --help)")


def own_variables() -> dict[str, str]:
    """Returns the variables for in-process services. The rest only concern shared servers."""
    limits = "WORKERS", "DATA_ROOT", "MEMORY_BYTES", "MAX_TENSOR_BYTES", "QUEUE_BYTES", "CACHE_DIR"
    names = (f"SHAPEWIRE_{limit}" for limit in limits)
    found = {name: text for name in names if (text := os.environ.get(name, "").strip())}
    for name in found.keys() & {"SHAPEWIRE_DATA_ROOT", "SHAPEWIRE_CACHE_DIR"}:
        if not is_url(found[name]):  # The process may change its folder later.
            found[name] = os.path.abspath(found[name])
    return found
