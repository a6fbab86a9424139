"""Which files a read covers: the matches of a pattern, or the files in a folder."""

from __future__ import annotations

import fnmatch
import glob
import os
import posixpath
import unicodedata
from collections.abc import Callable

from shapewire._errors import InvalidArgumentError, NotFoundError, quote
from shapewire._wire.globs import ANY_DEPTH, LocalTree, Matches, Tree
from shapewire._wire.shard_sets import check_shard_sets

INDEX_ENDING = ".index"  # After a checkpoint's prefix.
TFDS_INFO = "dataset_info.json"
VISIBLE = "[!_.]*"  # The names in a folder that count as data.


class _NoMatchError(NotFoundError):
    """No file matches a pattern."""


def matching_paths(pattern: str, tree: Tree | None = None) -> list[str]:
    """Returns the files that match, by name, or the path itself if it is no pattern.

    Args:
        tree: Where to look, if not among this process's own files.

    Raises:
        InvalidArgumentError: It matches a folder of files too, and would pass over those.
        NotFoundError: No file matches, or the matches lack one of their numbered shards.
    """
    tree = tree or LocalTree()
    if not tree.is_pattern(pattern):
        return [pattern]
    found = tree.matches(pattern)
    _check_subfolders(pattern, found, tree)
    if not found.files:
        raise _NoMatchError(f"no file matches {quote(pattern, 200)}")
    check_shard_sets(found.files, tree.levels(pattern)[1][-1])
    return found.files


def _check_subfolders(pattern: str, found: Matches, tree: Tree) -> None:
    """Refuses a visible folder that matches and holds files, unless `**` found some in it."""
    tops = [top for top in found.folders if fnmatch.fnmatchcase(posixpath.basename(top), VISIBLE)]
    parents = set(map(posixpath.dirname, found.files)) if tops and ANY_DEPTH in pattern else ()
    entered = set(map(tree.real_path, parents))
    for top in tops:
        if entered and not entered.isdisjoint(map(tree.real_path, tree.walk([top], VISIBLE))):
            continue
        if any(fnmatch.filter(tree.entries(at).files, VISIBLE) for at in tree.walk([top], VISIBLE)):
            deep = inside(posixpath.dirname(top) or ".", f"{ANY_DEPTH}/{VISIBLE}")
            raise InvalidArgumentError(
                f"the files in the subfolder {quote(top, 200)} would be left out; read every "
                f"depth with {quote(deep, 200)}, or name the files by a narrower glob or a list"
            )


def is_checkpoint(path: str) -> bool:
    """Whether a local path can only be a checkpoint's folder, index or prefix."""
    if os.path.exists(path):
        return os.path.isdir(path) or path.endswith(INDEX_ENDING)
    return os.path.exists(path + INDEX_ENDING)


def is_plain_text(path: str) -> bool:
    """Unlike `isprintable`, it takes every kind of space, which people do type in names."""
    return path.isprintable() or not any(unicodedata.category(c) in ("Cc", "Cs") for c in path)


def inside(folder: str, pattern: str) -> str:
    """A pattern for names in a folder, whose own name is taken as it is."""
    return f"{glob.escape(folder.rstrip('/'))}/{pattern}"


def shards_in(folder: str, matching: Callable[[str], list[str]]) -> list[str]:
    """The record files that a folder stands for."""
    try:
        paths = matching(inside(folder, VISIBLE))
    except _NoMatchError:
        raise NotFoundError(f"the folder {quote(folder, 200)} has no files of records") from None
    if any(path.rpartition("/")[2] == TFDS_INFO for path in paths):
        raise InvalidArgumentError(
            f"{quote(folder, 200)} is a TFDS folder, which cannot be uploaded; "
            "a server reads it as a ServerFile, and so does a client with no address"
        )
    return paths
