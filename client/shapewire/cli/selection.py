"""The flags that choose tensors by pattern, and rename them. `transposing` has one more."""

from __future__ import annotations

import argparse
import re
from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase

from shapewire._errors import InvalidArgumentError, NotFoundError, quote
from shapewire._wire.flags import UsageError
from shapewire._wire.model_files import OBJECT_GRAPH

_NAMES_SHOWN = 20


def add_selection_arguments(parser: argparse.ArgumentParser, *, changing: str = "") -> None:
    """Adds --tensor and --exclude. With whose tensors are `changing`, --transpose and --rename."""
    group = parser.add_argument_group("tensors (each flag may be repeated)")
    group.add_argument(
        "--tensor", metavar="PATTERN", action="append", help="only these: a name, or with * ? []"
    )
    group.add_argument("--exclude", metavar="PATTERN", action="append", help="not these")
    if changing:
        group.add_argument(
            "--transpose",
            metavar=("PATTERN", "AXES"),
            nargs=2,
            action="append",
            help=f"reorder the axes of {changing} matching tensors of that rank, as in 3,2,0,1",
        )
        group.add_argument(
            "--rename",
            metavar=("REGEX", "NEW"),
            nargs=2,
            action="append",
            help=rf"replace each match in {changing} names, last of all; NEW may have \1",
        )


class Selection:
    def __init__(self, options: argparse.Namespace) -> None:
        self._wanted: list[str] = options.tensor or []
        self._unwanted: list[str] = options.exclude or []
        self._rules = [_compiled(*rule) for rule in getattr(options, "rename", None) or ()]

    def chosen(self, names: Collection[str]) -> list[str]:
        """Returns the names to use, in the order of the patterns, each of which must match."""
        self.require_matches(names)
        self.require_renaming(names)
        excluded = self.excluded(names)
        chosen = [name for name in self.picked(names) if name not in excluded]
        if not chosen:
            raise NotFoundError(f"every tensor is excluded; the file has {listed(names)}")
        return chosen

    def require_matches(self, names: Collection[str]) -> None:
        for pattern in self._wanted:
            if not matching([pattern], names):
                raise NotFoundError(
                    f"the file has no values for {quote(pattern, 200)}; it has {listed(names)}"
                )

    def picked(self, names: Collection[str]) -> list[str]:
        return matching(self._wanted, names) if self._wanted else list(names)

    def excluded(self, names: Collection[str]) -> set[str]:
        """Returns the names to skip. The object graph is one, unless --tensor names it in full."""
        implied = [] if OBJECT_GRAPH in self._wanted else [OBJECT_GRAPH]
        return set(matching(self._unwanted + implied, names))

    def new_name(self, name: str) -> str:
        for pattern, replacement in self._rules:
            name = pattern.sub(replacement, name)
        return name

    def old_names(self, names: Collection[str]) -> dict[str, str]:
        """Maps each new name to the old one, and refuses two names that would become one."""
        found: dict[str, str] = {}
        for old in names:
            new = self.new_name(old)
            if found.setdefault(new, old) != old:
                raise InvalidArgumentError(
                    f"--rename gives both {quote(found[new], 200)} and {quote(old, 200)} "
                    f"the name {quote(new, 200)}"
                )
        return found

    def require_renaming(self, names: Collection[str]) -> None:
        """Refuses --rename rules that change none of a file's names."""
        if self._rules and all(self.new_name(name) == name for name in names):
            raise NotFoundError(f"--rename changes no name; the file has {listed(names)}")


def _compiled(regex: str, replacement: str) -> tuple[re.Pattern[str], str]:
    try:
        pattern = re.compile(regex)
        pattern.sub(replacement, "")  # Checks the replacement.
    except (re.error, IndexError) as error:
        raise UsageError(f"--rename {quote(regex)} {quote(replacement)}: {error}") from None
    return pattern, replacement


def matching(patterns: Iterable[str], names: Collection[str]) -> list[str]:
    """Returns the names that match. A pattern that is itself a name matches only that name."""
    found = []
    for pattern in patterns:
        found += [pattern] if pattern in names else [n for n in names if fnmatchcase(n, pattern)]
    return list(dict.fromkeys(found))


def listed(names: Collection[str]) -> str:
    shown = ", ".join(quote(name, 200) for name in list(names)[:_NAMES_SHOWN])
    return shown + (f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else "")
