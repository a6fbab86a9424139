"""The local files that a name on the command line leads to, and that no output may replace."""

from __future__ import annotations

import glob
import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from shapewire._wire.file_lists import INDEX_ENDING, inside
from shapewire._wire.model_files import META_ENDING, is_shard_index, weight_files_among

# With one of these, a folder stands for TensorFlow's model, whatever else has been put in it.
_TENSORFLOW_FILES = ("checkpoint", "saved_model.pb", "saved_model.pbtxt")


def other_inputs(name: str) -> Iterator[str]:
    """Gives safetensors shards, a folder's weights or snapshots, and a V1 checkpoint."""
    yield name.removesuffix(META_ENDING)
    yield from _shards_of(name)
    for pattern in ("*module_*snapshot.*", "*.ckpt", "*.ckpt-*[0-9]"):
        yield from glob.iglob(inside(name, pattern))
    with suppress(OSError):
        names = os.listdir(name)
        if not any(own in _TENSORFLOW_FILES or own.endswith(INDEX_ENDING) for own in names):
            for path in (os.path.join(name, own) for own in weight_files_among(names)):
                yield from [path, *_shards_of(path)]


def _shards_of(path: str) -> list[str]:
    # An index that is broken is refused later, before anything is written.
    with suppress(OSError, ValueError, RecursionError, TypeError, KeyError, AttributeError):
        if is_shard_index(path):
            shards = set(json.loads(Path(path).read_bytes())["weight_map"].values())
            return [os.path.join(os.path.dirname(path), shard) for shard in shards]
    return []
