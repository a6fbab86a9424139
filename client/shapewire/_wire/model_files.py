"""The names that a model's files go by, which both sides must know."""

from __future__ import annotations

import os
import re
from collections.abc import Collection

from shapewire._wire.file_lists import INDEX_ENDING, is_checkpoint

# A TF2 checkpoint's record of which Python object had which variable. It means nothing elsewhere.
OBJECT_GRAPH = "_CHECKPOINTABLE_OBJECT_GRAPH"
META_ENDING = ".meta"  # After a TF1 checkpoint's prefix.
KERAS_WEIGHTS = "model.weights.h5"  # In a .keras archive, or in the folder that is one unzipped.

# diffusers puts a variant before the ending, as in model.safetensors.index.fp16.json.
is_shard_index = re.compile(r"\.safetensors\.index(?:\.\w+)?\.json\Z").search
is_numbered_shard = re.compile(r"-\d+-of-\d+\.(?!.*\.json\Z)").search
_is_v1_checkpoint = re.compile(r"\.ckpt(?:-[0-9]+)?\Z").search


def has_several_files(path: str) -> bool:
    """Says whether a local path stands for files beside it or in it, and so cannot be uploaded."""
    if not os.path.isfile(path):
        return is_checkpoint(path)
    if path.endswith(META_ENDING):
        prefix = path.removesuffix(META_ENDING)
        return os.path.isfile(prefix + INDEX_ENDING) or os.path.isfile(prefix)
    return is_checkpoint(path) or bool(is_shard_index(path))


def weight_files_among(names: Collection[str]) -> list[str]:
    """Returns the files that a folder may stand for, if it has no .index file or SavedModel."""
    visible = sorted(name for name in names if not name.startswith("."))
    if indexes := list(filter(is_shard_index, visible)):
        return indexes + _whole_files_beside(indexes[0], visible)
    return (
        [name for name in visible if name == KERAS_WEIGHTS]
        or [name for name in visible if name.endswith(".safetensors")]
        or list(filter(_is_v1_checkpoint, visible))
    )


def _whole_files_beside(index: str, names: list[str]) -> list[str]:
    """Finds the unsharded files of a sharded model, which may be of another precision or save."""
    start = index.partition(".")[0] + "."
    files = [name for name in names if name.endswith(".safetensors")]
    if not any(map(is_numbered_shard, files)):  # Then the index lists whole files.
        return []
    return [name for name in files if name.startswith(start) and not is_numbered_shard(name)]
