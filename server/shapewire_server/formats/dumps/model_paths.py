"""Finds the files of a model, given its folder or a checkpoint's prefix or .meta file."""

from __future__ import annotations

import posixpath
from contextlib import suppress
from pathlib import PureWindowsPath
from typing import NamedTuple

from shapewire._base.limits import MIB
from shapewire._base.protobuf import parse_message
from shapewire._base.tasks import Task
from shapewire._errors import InvalidArgumentError, NotFoundError, located, quote, quote_all
from shapewire._wire.dump_folders import runs_in
from shapewire._wire.file_lists import INDEX_ENDING
from shapewire._wire.model_files import META_ENDING, is_numbered_shard, weight_files_among
from shapewire.v1.tensorflow_models_pb2 import CheckpointState
from shapewire_server.formats.dumps.pieces import own_name
from shapewire_server.formats.text_proto import to_wire_format
from shapewire_server.runtime.allowance import Allowance
from shapewire_server.storage import Store, StoredFile

_SAVED_MODEL_INDEX = f"variables/variables{INDEX_ENDING}"
_SAVED_MODEL_GRAPHS = ("saved_model.pb", "saved_model.pbtxt")
_PREFIX_ENDINGS = (INDEX_ENDING, "")  # A V1 checkpoint has none.
_ORBAX_FILES = {"_CHECKPOINT_METADATA", "_METADATA", "_sharding", "manifest.ocdbt"}
_STATE_FILE = "checkpoint"
_LARGEST_STATE_FILE = 16 * MIB


class ModelFiles(NamedTuple):
    """The file that lists a model's weights, and its graph file. Only a SavedModel has a graph."""

    index_path: str | None = None
    graph_path: str | None = None


def find_model(store: Store, name: str, allowance: Allowance) -> Task[ModelFiles]:
    """Finds the model that a prefix or folder names. The store checks every name that is tried."""
    if _try_open(store, path := name + INDEX_ENDING):
        return ModelFiles(path)
    if not store.is_folder(name):
        return ModelFiles()
    if _try_open(store, path := posixpath.join(name, _SAVED_MODEL_INDEX)):
        return ModelFiles(path, _find_graph(store, name))
    try:
        if index := (yield from _find_checkpoint(store, name, allowance)):
            return ModelFiles(index)
    except InvalidArgumentError:
        _refuse_orbax(store, name)  # An old one has a file named "checkpoint" too.
        raise
    if graph := _find_graph(store, name):
        return ModelFiles(graph_path=graph)
    if weights := _find_weights(store, name):
        return ModelFiles(weights)
    _refuse_orbax(store, name)
    if runs_in(store, name):
        raise InvalidArgumentError(
            f"{quote(name, 200)} is an XLA dump folder; name one of its files, list them with "
            "shapewire inspect, or compare it with another such folder by shapewire diff"
        )
    raise InvalidArgumentError(
        f"{quote(name, 200)} is a folder with no checkpoint, and no SavedModel or other model; "
        "name a file"
    )


def find_beside_meta(store: Store, name: str) -> ModelFiles:
    """Finds the checkpoint that was saved with a .meta file, which has only the graph."""
    prefix = name.removesuffix(META_ENDING)
    paths = (prefix + ending for ending in _PREFIX_ENDINGS)
    return ModelFiles(next((path for path in paths if _try_open(store, path)), None))


def _find_weights(store: Store, folder: str) -> str | None:
    """Finds a safetensors index, or the one file that has all of a model's weights."""
    found = weight_files_among(store.entries(folder).files)
    if found and all(map(is_numbered_shard, found)):
        raise NotFoundError(
            f"{quote(folder, 200)} has shards, such as {quote(found[0], 200)}, but lacks their "
            ".safetensors.index.json file; restore it, or name one shard"
        )
    if len(found) > 1:
        raise InvalidArgumentError(
            f"{quote(folder, 200)} has {len(found)} sets of weights; name one of {quote_all(found)}"
        )
    return posixpath.join(folder, found[0]) if found else None


def _refuse_orbax(store: Store, folder: str) -> None:
    """Names an Orbax checkpoint, or a folder that has one for each step."""
    steps = sorted(name for name in store.entries(folder).folders if name[-1:].isdigit())
    for path in [folder, *(posixpath.join(folder, step) for step in steps[:1])]:
        if not _ORBAX_FILES.isdisjoint(store.entries(path).files):
            raise InvalidArgumentError(
                f"{quote(folder, 200)} is an Orbax checkpoint, which is not read; restore it with "
                "orbax.checkpoint, and write its arrays with shapewire.save"
            ) from None


def _find_graph(store: Store, folder: str) -> str | None:
    paths = (posixpath.join(folder, name) for name in _SAVED_MODEL_GRAPHS)
    return next((path for path in paths if _try_open(store, path)), None)


def _find_checkpoint(store: Store, name: str, allowance: Allowance) -> Task[str | None]:
    if state := _try_open(store, posixpath.join(name, _STATE_FILE)):
        return _find_latest(store, name, (yield from _read_state(state, allowance)))
    indexes = store.matching_inside(name, f"*{INDEX_ENDING}")
    if len(indexes) > 1:
        raise InvalidArgumentError(
            f"{quote(name, 200)} has {len(indexes)} checkpoints, and no file that says which is "
            f"the latest; name one, such as {own_name(indexes[-1])}"
        )
    return indexes[0] if indexes else None


def _try_open(store: Store, path: str) -> StoredFile | None:
    with suppress(NotFoundError, InvalidArgumentError):  # The second is for a folder.
        return store.open(path)
    return None


def _read_state(file: StoredFile, allowance: Allowance) -> Task[str]:
    try:
        if file.version.size > _LARGEST_STATE_FILE:
            raise InvalidArgumentError("it is too large to be a list of checkpoints")
        text = allowance.allocate(file.version.size)
        file.read_into(0, text)
        wire = yield from to_wire_format(text.data, CheckpointState, allowance)
    except InvalidArgumentError as error:
        raise located(error, quote(file.name, 200)) from None
    return parse_message(CheckpointState, wire).model_checkpoint_path.decode(errors="replace")


def _find_latest(store: Store, folder: str, stated: str) -> str:
    """Finds the latest checkpoint, only in `folder`: the stated path may be another machine's."""
    path = PureWindowsPath(stated)  # It knows both separators.
    is_inside = not path.anchor and ".." not in path.parts
    for prefix in dict.fromkeys([path.as_posix() if is_inside else path.name, path.name]):
        for ending in _PREFIX_ENDINGS:
            candidate = posixpath.join(folder, prefix + ending)
            if prefix != ".." and _try_open(store, candidate):
                return candidate
    raise NotFoundError(
        f"{quote(folder, 200)} lacks {quote(path.name, 200)}, which its file '{_STATE_FILE}' "
        "says is the latest checkpoint; name another by its prefix"
    )
