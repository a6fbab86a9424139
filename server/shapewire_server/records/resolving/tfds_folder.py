"""Finds a prepared TFDS data set in a folder, and reads its description."""

from __future__ import annotations

import json
import posixpath
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from shapewire._base.limits import MAX_TFDS_FILE_BYTES
from shapewire._errors import (
    Error,
    InvalidArgumentError,
    NotFoundError,
    ResourceExhaustedError,
    located,
    quote,
    quote_all,
    shortened,
)
from shapewire._wire.file_lists import TFDS_INFO, VISIBLE, is_plain_text
from shapewire_server.formats.unsupported import describe_unsupported
from shapewire_server.records.containers import container_named
from shapewire_server.records.containers.contract import Container
from shapewire_server.records.resolving.tfds_features import Schema, read_features
from shapewire_server.records.resolving.tfds_splits import Split, read_splits
from shapewire_server.runtime.allowance import Allowance
from shapewire_server.storage import Store

VERSION = re.compile(r"([0-9]{1,9})\.([0-9]{1,9})\.([0-9]{1,9})")
_UNFINISHED = "incomplete"  # In the name of a version that TFDS is preparing.
FEATURES = "features.json"
_PARSED_BYTES_PER_BYTE = 8


@dataclass(frozen=True)
class TfdsFolder:
    """The folder of one version of a data set."""

    store: Store
    path: str
    allowance: Allowance

    def splits(self) -> tuple[Container, dict[str, Split]]:
        with self.json(TFDS_INFO) as info:
            container = container_named(info.get("fileFormat") or "")
            splits = read_splits(info, container.name)
            _check_text(*splits)
            return container, splits

    def schema(self) -> Schema:
        """Raises NotFoundError for one of the oldest folders, which declare no features."""
        with self.json(FEATURES) as root:
            schema = read_features(root)
            _check_text(*schema.left_out, *schema.left_out.values(), *schema.label_files)
            return schema

    def label_names(self, schema: Schema) -> Iterator[tuple[str, list[str]]]:
        """Gives each feature whose classes have names, with those."""
        for feature, file_name in schema.label_files.items():
            with suppress(NotFoundError):
                lines = self._read(file_name).decode("utf-8-sig", "replace").split("\n")
                if names := [line.strip() for line in lines if line.strip()]:
                    yield feature, names

    def path_of(self, name: str) -> str:
        if posixpath.isabs(name) or ".." in name.split("/") or not is_plain_text(name):
            raise InvalidArgumentError(f"{quote(name, 200)} is not a name inside a TFDS folder")
        return posixpath.join(self.path, name)

    def _read(self, name: str) -> bytes:
        file = self.store.open(self.path_of(name))
        if file.version.size > MAX_TFDS_FILE_BYTES:
            raise ResourceExhaustedError(
                f"{quote(file.name, 200)} has {file.version.size} bytes, "
                f"but may have {MAX_TFDS_FILE_BYTES}"
            )
        content = self.allowance.allocate(file.version.size)
        file.read_into(0, content)
        return content.tobytes()

    @contextmanager
    def json(self, name: str) -> Iterator[Any]:
        """Gives a file's JSON. If the block trips over its form, that becomes the file's error."""
        content, where = self._read(name), quote(self.path_of(name), 200)
        self.allowance.hold(_PARSED_BYTES_PER_BYTE * len(content))
        try:
            yield json.loads(content)
        except Error as error:
            raise located(error, where) from None
        except (
            ValueError,
            LookupError,
            TypeError,
            AttributeError,
            ArithmeticError,
            RecursionError,
        ) as error:
            if unread := describe_unsupported(content):
                raise InvalidArgumentError(f"{where}: {unread}") from None
            problem = shortened(f"{type(error).__name__}: {error}", 200)
            raise InvalidArgumentError(f"{where} is not as TFDS writes it ({problem})") from None
        finally:
            self.allowance.release(_PARSED_BYTES_PER_BYTE * len(content))


def _check_text(*texts: str) -> None:
    """Raises ValueError for half of a surrogate pair, which JSON can hold and no reply can."""
    "".join(texts).encode()


def find_tfds(store: Store, path: str, allowance: Allowance) -> TfdsFolder | None:
    """Finds the version to read in the folder of a version, a config or a data set, if any."""
    path = path.rstrip("/") or path
    files = store.matching_inside(path, VISIBLE)
    if any(posixpath.basename(file) == TFDS_INFO for file in files):
        return TfdsFolder(store, path, allowance)
    version = _highest(store.matching_inside(path, f"*/{TFDS_INFO}"))
    if version is None and not files:
        version = _of_default_config(TfdsFolder(store, path, allowance))
    return None if version is None else TfdsFolder(store, version, allowance)


def data_sets_in(store: Store, path: str) -> list[str]:
    """Returns the TFDS data sets and configs below a folder, by their paths from there."""
    names = set()
    for depth in (1, 2, 3):
        for info in store.matching_inside(path, "*/" * depth + TFDS_INFO):
            *above, last = info.split("/")[-1 - depth : -1]
            if _UNFINISHED not in last:
                names.add("/".join(above if above and VERSION.fullmatch(last) else [*above, last]))
    return sorted(names)


def _of_default_config(folder: TfdsFolder) -> str | None:
    configs: dict[str, list[str]] = {}
    for info in folder.store.matching_inside(folder.path, f"*/*/{TFDS_INFO}"):
        configs.setdefault(info.split("/")[-3], []).append(info)
    if not configs:
        return None
    try:
        with folder.json(".config/metadata.json") as metadata:
            default = str(metadata["default_config_name"])
    except NotFoundError:
        default = ""
    if default not in configs and len(names := data_sets_in(folder.store, folder.path)) > 1:
        raise InvalidArgumentError(
            f"{quote(folder.path, 200)} has no default config, or holds several data sets; "
            f"name the folder of one, or pass a list of them: {quote_all(names)}"
        )
    return _highest(configs.get(default) or configs.popitem()[1])


def _highest(infos: list[str]) -> str | None:
    """Returns the highest version's folder. One that was left incomplete has another name."""
    versions = [
        (tuple(map(int, match.groups())), folder)
        for folder in map(posixpath.dirname, infos)
        if (match := VERSION.fullmatch(posixpath.basename(folder)))
    ]
    return max(versions)[1] if versions else None
