"""Matches a pattern against the names in a tree of folders, on a disk or in a bucket."""

from __future__ import annotations

import fnmatch
import glob
import math
import os
import posixpath
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from shapewire._errors import InvalidArgumentError, ResourceExhaustedError, file_error, quote

ANY_DEPTH = "**"
_RECOVERY_FOLDER = "lost+found"  # At the top of many volumes, where only root may list it.


class Entries(NamedTuple):
    """The names in one folder."""

    files: Collection[str] = ()
    folders: Collection[str] = ()
    links: Collection[str] = ()  # The folders that are symbolic links.


class Matches(NamedTuple):
    """The paths that a pattern matches, in order."""

    files: list[str]
    folders: list[str]


class Tree(ABC):
    """Folders that can be listed. The empty path is the folder that relative paths start from."""

    most_matches: float = math.inf

    @abstractmethod
    def entries(self, folder: str) -> Entries:
        """Lists a folder. A missing folder is empty, and an unreadable one is an error."""

    @abstractmethod
    def is_pattern(self, name: str) -> bool:
        """Says whether the name is to be matched, and not taken as it is."""

    def real_path(self, folder: str) -> str:
        """Returns the same path for every way of reaching one folder."""
        return folder

    def levels(self, pattern: str) -> tuple[str, list[str]]:
        """Splits a pattern into the folder that it starts from, and a name for each level."""
        return "/" * pattern.startswith("/"), levels_of(pattern)

    def matches(self, pattern: str) -> Matches:
        """Expands a pattern. As in a shell, `**` is any depth, and wildcards skip hidden names."""
        start, levels = self.levels(pattern)
        if not levels:
            return Matches([], [])
        if any(ANY_DEPTH in level and level != ANY_DEPTH for level in levels):
            raise InvalidArgumentError(
                f"{quote(pattern, 200)} has ** inside a name; it must stand alone, as in '**/*.gz'"
            )
        *outer, last = levels
        folders = [start]
        for level in outer:
            entered, folders = self._enter(folders, level), []
            for folder in entered:
                folders.append(folder)
                self._check_count(len(folders), pattern)
        found = Matches([], [])
        for folder in folders:
            entries = self.entries(folder)
            found.files.extend(_matching(folder, entries.files, last))
            found.folders.extend(_matching(folder, entries.folders, last))
            self._check_count(len(found.files), pattern)
        return Matches(sorted(found.files), sorted(found.folders))

    def walk(self, tops: Iterable[str], pattern: str = "*") -> Iterator[str]:
        """Gives the `tops`, and the folders below them whose names match, each once.

        Links are followed last, so a folder that has a path of its own is given under that.
        """
        waiting, seen = deque(tops), set()
        linked: deque[str] = deque()
        while waiting or linked:
            folder = (waiting or linked).popleft()
            if (real_path := self.real_path(folder)) in seen:
                continue
            seen.add(real_path)
            yield folder
            entries = self.entries(folder)
            for path in sorted(_matching(folder, entries.folders, pattern)):
                (linked if posixpath.basename(path) in entries.links else waiting).append(path)

    def _enter(self, folders: list[str], level: str) -> Iterable[str]:
        if level == ANY_DEPTH:
            return self.walk(folders)
        if not has_wildcards(level):
            return (posixpath.join(folder, level) for folder in folders)
        return (
            path
            for folder in folders
            for path in sorted(_matching(folder, self.entries(folder).folders, level))
        )

    def _check_count(self, count: int, pattern: str) -> None:
        if count > self.most_matches:
            raise ResourceExhaustedError(
                f"{quote(pattern, 200)} matches over {self.most_matches} files"
            )


class LocalTree(Tree):
    """The folders of this machine."""

    def entries(self, folder: str) -> Entries:
        files, folders, links = [], [], set()
        try:
            with os.scandir(self.path_of(folder)) as listing:
                for entry in listing:
                    is_link = entry.is_symlink()
                    # Unlike `is_dir`, `isdir` takes a link that loops for a file.
                    if os.path.isdir(entry) if is_link else entry.is_dir():
                        folders.append(entry.name)
                        if is_link:
                            links.add(entry.name)
                    else:
                        files.append(entry.name)
        except (FileNotFoundError, NotADirectoryError):
            return Entries()
        except OSError as error:
            raise file_error(error, folder or os.curdir) from None
        return Entries(files, folders, links)

    def is_pattern(self, name: str) -> bool:
        return has_wildcards(name) and not os.path.lexists(name)

    def real_path(self, folder: str) -> str:
        return os.path.realpath(self.path_of(folder))

    def path_of(self, folder: str) -> str:
        """Returns the path by which this process reaches a folder."""
        return folder or os.curdir


def levels_of(path: str) -> list[str]:
    """Splits a pattern at its slashes. A `**` at its end stands for every file below."""
    levels = list(filter(None, path.split("/")))
    return [*levels, "*"] if levels[-1:] == [ANY_DEPTH] else levels


def has_wildcards(name: str) -> bool:
    return glob.escape(name) != name


def _matching(folder: str, names: Collection[str], level: str) -> Iterator[str]:
    # A name such as run[1] is taken as it is. A stray file named * must not hide the others.
    if level in names and level != "*":
        return iter([posixpath.join(folder, level)])
    return (
        posixpath.join(folder, name)
        for name in fnmatch.filter(names, level)
        if (level[0] == "." or name[0] != ".") and name != _RECOVERY_FOLDER
    )
