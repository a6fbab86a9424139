"""Objects in S3, Google Cloud Storage and Azure, and files on web servers, through obstore."""

from __future__ import annotations

import posixpath
import re
from dataclasses import replace
from functools import partial
from typing import NamedTuple
from urllib.parse import quote as percent_encoded

from shapewire._base.tasks import Pause
from shapewire._errors import (
    InvalidArgumentError,
    NotFoundError,
    PermissionDeniedError,
    quote,
)
from shapewire._wire.file_lists import is_plain_text
from shapewire._wire.globs import Entries, has_wildcards, levels_of
from shapewire._wire.urls import Url
from shapewire_server.storage import Store, Version
from shapewire_server.storage.data_root import check_served, leads_outside
from shapewire_server.storage.local import check_spelling
from shapewire_server.storage.objects.clients import Address, cloud_variables
from shapewire_server.storage.objects.faults import explaining_faults
from shapewire_server.storage.objects.object_file import ObjectFile, current_version, version_of
from shapewire_server.storage.objects.requests import ask, submit


class _Folder(NamedTuple):
    files: dict[str, Version]
    folders: set[str]


class ObjectStore(Store):
    """Serves one call. It remembers each answer, so a listed file opens with no request.

    Args:
        root: The URL that all names lie under. Requests for them use its login and query.
        names_start: The prefix of every name. If it is empty, names are relative to `root`.
    """

    is_remote = True

    def __init__(self, root: Url, names_start: str = "") -> None:
        self._root = root
        self._names_start = names_start
        self._variables = cloud_variables()
        self._versions: dict[str, Version | None] = {}
        self._folders: dict[str, _Folder] = {}

    @classmethod
    def holding(cls, url: Url) -> ObjectStore:
        """For services that have their caller's own rights. Names are URLs, less their secrets."""
        root = replace(url, path="")
        return cls(root, root.shown)

    def look_up(self, name: str) -> Pause:
        def learn() -> None:
            if not self.is_pattern(name) and self._version(name):
                return
            try:
                if not self.is_folder(name) and self.is_pattern(name):
                    self.matches(name)
            except (NotFoundError, PermissionDeniedError):
                pass  # Only some callers want a listing. Those ask again.

        return submit(learn)

    def open(self, name: str) -> ObjectFile:
        if version := self._version(name):
            return self.reopen(name, version)
        if self._folders.get(self._path(name), _NOTHING) != _NOTHING:
            raise InvalidArgumentError(f"{quote(name, 200)} is a folder; wanted a file")
        raise NotFoundError(f"{quote(name, 200)}: there is no such object")

    def reopen(self, name: str, version: Version) -> ObjectFile:
        return ObjectFile(name, self._address(self._path(name)), version)

    def identify(self, name: str) -> str:
        return self._address(self._path(name)).identity

    def is_folder(self, name: str) -> bool:
        path = self._path(name)
        if self._root.is_web or self._versions.get(path) or "*" in path:
            return False
        return self._folder(path, name) != _NOTHING

    def entries(self, folder: str) -> Entries:
        if self._root.is_web:
            return Entries()
        return Entries(*self._folder(self._path(folder or "."), folder or "."))

    def is_pattern(self, name: str) -> bool:
        return not self._root.is_web and has_wildcards(name)

    def levels(self, pattern: str) -> tuple[str, list[str]]:
        return self._names_start, levels_of(self._path(pattern))

    def _version(self, name: str) -> Version | None:
        path = self._path(name)
        folder, own_name = posixpath.split(path)
        if folder in self._folders or not (path or self._root.is_web):
            return self._folders.get(folder, _NOTHING).files.get(own_name)
        if path not in self._versions:
            self._versions[path] = ask(partial(current_version, name, self._address(path)))
        return self._versions[path]

    def _folder(self, path: str, asked_as: str) -> _Folder:
        if path not in self._folders:
            self._folders[path] = ask(partial(_listing, asked_as, self._address(path)))
        return self._folders[path]

    def _path(self, name: str) -> str:
        """The name's path from the root. A store has no links, so the spelling alone decides."""
        check_spelling(name)
        if not is_plain_text(name):
            raise InvalidArgumentError(f"the path {quote(name, 200)} has control characters")
        if self._names_start:
            path = f"{name}/"[len(self._names_start) :].removesuffix("/")
            if self._root.is_web:
                return path
        else:
            check_served(path := name)
        path = posixpath.normpath(path).lstrip("/")
        if ".." in re.split(r"[/\\]", path):  # Some servers take a backslash for a slash.
            raise leads_outside(name)
        return "" if path == "." else path

    def _address(self, path: str) -> Address:
        if self._root.is_web and not self._names_start:
            path = percent_encoded(path)
        whole = "/".join(filter(None, [self._root.path.strip("/"), path]))
        return Address(replace(self._root, path=whole), self._variables)


def _listing(name: str, address: Address) -> _Folder:
    with explaining_faults(name, address.url):
        client, key = address.locate()
        listed = client.list_with_delimiter(key or None)
    # Some tools mark a folder with an object of the folder's own name.
    files = (meta for meta in listed["objects"] if meta["path"] != key)
    return _Folder(
        {posixpath.basename(meta["path"]): version_of(meta) for meta in files},
        set(map(posixpath.basename, listed["common_prefixes"])),
    )


_NOTHING = _Folder({}, set())
