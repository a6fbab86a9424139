"""A TFDS folder that a split is added to, whole or not at all.

A split exists once dataset_info.json lists it, and that file is replaced in one step. Until then
its shards lie in a hidden draft folder, which its writer keeps locked. Before a writer touches a
visible shard, it notes the name in its draft. So the next writer can clear up after one that was
killed: it removes each noted shard that dataset_info.json does not list.
"""

from __future__ import annotations

import fcntl
import glob
import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from shapewire._base.disk import sync
from shapewire._base.limits import MAX_TFDS_FILE_BYTES
from shapewire._errors import FailedPreconditionError, quote
from shapewire._features.feature import feature_of
from shapewire._wire.file_lists import TFDS_INFO, VISIBLE
from shapewire_server.records.resolving.tfds_features import Schema
from shapewire_server.records.resolving.tfds_folder import FEATURES, VERSION, TfdsFolder
from shapewire_server.records.resolving.tfds_splits import USUAL_TEMPLATE, Split, read_splits
from shapewire_server.records.writing.replacing import replace_file, replace_together, settle_links
from shapewire_server.records.writing.shards import Shards
from shapewire_server.runtime.allowance import Allowance, Unmetered
from shapewire_server.storage.local import OwnFiles

_DRAFT_PREFIX = ".shapewire-draft-"
_NOTES = "shards.json"
_LOCK = ".shapewire-lock"  # A file, since NFS shares no lock on a folder between machines.


class Declared(NamedTuple):
    """What a folder says of its features."""

    schema: Schema
    label_names: dict[str, list[str]]

    def is_like(self, other: Declared) -> bool:
        """Says whether both store records alike, whatever the order of their features."""

        def facts(declared: Declared) -> object:
            schema, label_names = declared
            stored = {own.name: (feature_of(own), len(own.sequences)) for own in schema.features}
            return stored, schema.images, schema.left_out, label_names

        return facts(self) == facts(other)


class Draft:
    """The hidden folder that holds one writer's shards until `publish` lists them as a split.

    The data set's own folder is made too, if there is none.
    """

    def __init__(self, folder: Path, split: str, overwrite: bool) -> None:
        self._folder = folder
        self._reader = TfdsFolder(
            OwnFiles(), str(folder), Allowance(MAX_TFDS_FILE_BYTES, Unmetered())
        )
        self._split = split
        self._overwrite = overwrite
        self._made = [path for path in (folder, *folder.parents) if not path.exists()]
        folder.mkdir(parents=True, exist_ok=True)
        for path in self._made:
            sync(path.parent)
        with _locked(folder):
            self._clear_dead_drafts()
            self._check_place(self._info())
            self.path = Path(tempfile.mkdtemp(prefix=_DRAFT_PREFIX, dir=folder))
            self._lock = (self.path / _LOCK).open("wb")
            fcntl.flock(self._lock, fcntl.LOCK_EX)

    def declared(self) -> tuple[Declared | None, bool]:
        """Returns the folder's features if it has a split, and whether another split needs them."""
        with _locked(self._folder):
            return self._declared(self._info())

    def publish(self, shards: Shards, declared: Declared, files: Mapping[str, bytes]) -> None:
        """Adds the split.

        Args:
            declared: The features as the shards have them.
            files: The contents of features.json and the label files, by name. Empty if the
                writer took its features from the folder.
        """
        with _locked(self._folder):
            self._clear_dead_drafts()
            self._check_place(info := self._info())
            present, is_shared = self._declared(info)
            old = self._shard_names(info).get(self._split, [])
            entry = {
                "name": self._split,
                "shardLengths": list(map(str, shards.lengths)),
                "numBytes": str(shards.size - 16 * sum(shards.lengths)),  # Without the framing.
                "filepathTemplate": USUAL_TEMPLATE,
            }
            # Until the old shards have gone, the new ones are listed under other names.
            mark = self.path.name.removeprefix(_DRAFT_PREFIX)
            interim = entry | {"filepathTemplate": f"{USUAL_TEMPLATE}.{mark}"}
            names, interim_names = (self._names_for(info, each) for each in (entry, interim))
            is_declared = present is not None and present.is_like(declared)
            if not is_declared and (is_shared or not files):
                raise FailedPreconditionError(
                    f"another writer has given {self._shown} other features meanwhile"
                )
            replace_file(self.path / _NOTES, _as_json([*old, *names, *interim_names]), self.path)
            if not (is_declared or info.get("splits")):
                # First, so that no reader takes the shards for plain files.
                self._write_info(info | {"splits": []})
                for name, content in files.items():
                    replace_file(self._folder / name, content, self.path)
                is_declared = True
            self._move(shards.paths, interim_names if old else names)
            info = _with_split(info, interim if old else entry)
            if is_declared:
                self._write_info(info)
            else:  # Neither split could be read by the other's features.
                unused = dict.fromkeys(present.schema.label_files.values() if present else ())
                replace_together({**unused, **files, TFDS_INFO: _as_json(info)}, self.path)
            if not old:
                return
            with suppress(OSError):  # With no hard links, the split keeps its interim names.
                for source, name in zip(interim_names, names, strict=True):
                    self._path_of(name).unlink(missing_ok=True)
                    os.link(self._path_of(source), self._path_of(name))
                sync(self._folder)
                self._write_info(_with_split(info, entry))

    def close(self) -> None:
        """Removes the draft, the shards that it replaced, and any folder that it made in vain."""
        self._lock.close()
        if (self.path / _NOTES).exists():
            with _locked(self._folder):
                self._clear(self.path)
        else:  # This takes no lock, since the garbage collector may be the caller.
            shutil.rmtree(self.path, ignore_errors=True)
        with suppress(OSError):
            for path in self._made:
                path.rmdir()

    @property
    def _shown(self) -> str:
        return quote(str(self._folder), 200)

    def _info(self) -> dict[str, Any]:
        if (self._folder / TFDS_INFO).exists():
            with self._reader.json(TFDS_INFO) as info:
                read_splits(info, "")
                return dict(info)
        is_versioned = VERSION.fullmatch(self._folder.name)
        name = (self._folder.parent if is_versioned else self._folder).name
        name = re.sub(r"\W", "_", name.lower(), flags=re.ASCII)  # TFDS takes no other.
        return {
            "name": name if name[:1].isalpha() else f"data_{name}",
            "version": self._folder.name if is_versioned else "1.0.0",
            "fileFormat": "tfrecord",
        }

    def _shard_names(self, info: Mapping[str, Any]) -> dict[str, list[str]]:
        splits = read_splits(info, info.get("fileFormat") or "tfrecord")
        return {split.name: split.shard_names or self._found(split) for split in splits.values()}

    def _found(self, split: Split) -> list[str]:
        """Lists the shards of a split whose lengths are not stated, as in old folders."""
        self._path_of(split.template)  # Refuses one that leads outside.
        paths = (path for path in self._folder.glob(split.pattern) if split.sets_among([path.name]))
        return [str(path.relative_to(self._folder)) for path in paths]

    def _names_for(self, info: Mapping[str, Any], entry: Mapping[str, Any]) -> list[str]:
        return self._shard_names({**info, "splits": [entry]})[self._split]

    def _path_of(self, name: str) -> Path:
        return Path(self._reader.path_of(name))

    def _declared(self, info: Mapping[str, Any]) -> tuple[Declared | None, bool]:
        if not (splits := self._shard_names(info).keys()):
            return None, False
        if not (is_shared := bool(splits - {self._split})) and not self._path_of(FEATURES).exists():
            return None, False
        schema = self._reader.schema()
        return Declared(schema, dict(self._reader.label_names(schema))), is_shared

    def _check_place(self, info: Mapping[str, Any]) -> None:
        entry = next(self._folder.glob(VISIBLE), None)
        if entry and not (self._folder / TFDS_INFO).exists():
            raise FailedPreconditionError(
                f"{self._shown} holds {quote(entry.name)} but no {TFDS_INFO}; name a new or "
                "empty folder, or that of one version of a data set, such as NAME/1.0.0"
            )
        if (kind := info.get("fileFormat") or "tfrecord") != "tfrecord":
            raise FailedPreconditionError(
                f"{self._shown} has {quote(str(kind))} shards, and only tfrecord is written"
            )
        usual = glob.escape(f"{info.get('name')}-{self._split}.tfrecord-") + "*-of-*"
        if not self._overwrite and (
            self._split in self._shard_names(info) or any(self._folder.glob(usual))
        ):
            raise FailedPreconditionError(
                f"{self._shown} already has a split {quote(self._split)}; name another, "
                "or pass overwrite=True"
            )

    def _move(self, paths: Sequence[Path], names: Sequence[str]) -> None:
        for path, name in zip(paths, names, strict=True):
            path.replace(self._path_of(name))
        sync(self._folder)

    def _write_info(self, info: Mapping[str, Any]) -> None:
        replace_file(self._folder / TFDS_INFO, _as_json(info), self.path)

    def _clear_dead_drafts(self) -> None:
        for draft in self._folder.glob(f"{_DRAFT_PREFIX}*"):
            with suppress(BlockingIOError, PermissionError, FileNotFoundError):
                with (draft / _LOCK).open("wb") as lock:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                self._clear(draft)

    def _clear(self, draft: Path) -> None:
        settle_links(draft)
        if (notes := draft / _NOTES).exists():
            listed = set().union(*self._shard_names(self._info()).values())
            for name in set(json.loads(notes.read_bytes())) - listed:
                self._path_of(name).unlink(missing_ok=True)
        shutil.rmtree(draft, ignore_errors=True)


def _as_json(value: object) -> bytes:
    return json.dumps(value, indent=2).encode()


def _with_split(info: Mapping[str, Any], entry: Mapping[str, Any]) -> dict[str, Any]:
    splits = {split["name"]: split for split in info.get("splits", [])} | {entry["name"]: entry}
    return {**info, "splits": list(splits.values())}


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Holds the folder's lock, whose file exists only meanwhile."""
    path = folder / _LOCK
    while True:
        with path.open("ab") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            try:
                is_current = os.path.samestat(os.fstat(lock.fileno()), path.stat())
            except FileNotFoundError:
                is_current = False
            if is_current:  # Otherwise its last holder has removed it.
                try:
                    yield
                finally:
                    path.unlink()
                    fcntl.flock(lock, fcntl.LOCK_UN)  # A forked child may have the file open too.
                return
