"""Hugging Face's model.safetensors.index.json, which maps each tensor to a file beside it."""

from __future__ import annotations

import codecs
import json
import re
from collections import defaultdict

from shapewire._base.limits import MAX_SAFETENSORS_HEADER_BYTES, MAX_SAFETENSORS_SHARDS
from shapewire._base.tasks import Task
from shapewire._errors import (
    DataLossError,
    InvalidArgumentError,
    NotFoundError,
    ResourceExhaustedError,
    located,
    quote,
)
from shapewire._wire.model_files import is_shard_index
from shapewire_server.formats.dumps import safetensors
from shapewire_server.formats.dumps.entries import Metadata, Note, Reading, check_tensor_count
from shapewire_server.formats.dumps.index_reader import IndexReader
from shapewire_server.formats.dumps.indexed import IndexedTensor
from shapewire_server.formats.dumps.pieces import missing_shard, own_name, shard_path, version_text
from shapewire_server.formats.unsupported import describe_unsupported
from shapewire_server.runtime.allowance import Allowance
from shapewire_server.runtime.pool import finished
from shapewire_server.storage import Store

_JSON_OBJECT = re.compile(rb"(?:\xef\xbb\xbf)?\s*\{")


def claims(file: IndexReader) -> bool:
    is_marked = b'"weight_map"' in file.start or is_shard_index(file.name)
    return bool(is_marked and _JSON_OBJECT.match(file.start))


def index(file: IndexReader, allowance: Allowance) -> Reading:
    shard_of = _read_weight_map(file, allowance)
    if not file.store:
        raise InvalidArgumentError(
            "the file is only the index; name it by a path that ends with .safetensors.index.json, "
            "with its shards beside it. With an address, that is a ServerFile"
        )
    listed = defaultdict(list)
    for name, shard in shard_of.items():
        listed[shard].append(name)
    if len(listed) > MAX_SAFETENSORS_SHARDS:
        raise ResourceExhaustedError(f"it has more than {MAX_SAFETENSORS_SHARDS} shards")
    paths = {shard: shard_path(file.name, shard) for shard in sorted(listed)}
    metadata: dict[str, str] = {}
    unlisted = 0
    for shard, path in paths.items():
        tensors, own_metadata = yield from _read_shard(file.store, path, shard, allowance)
        metadata = metadata or own_metadata
        if lacking := [name for name in listed[shard] if name not in tensors]:
            raise DataLossError(
                f"the shard {own_name(path)} lacks {quote(lacking[0], 200)}, which the index "
                "says is in it"
            )
        unlisted += len(tensors.keys() - shard_of.keys())
        yield from (
            tensor for name, tensor in tensors.items() if shard_of.get(name, shard) == shard
        )
    if metadata:
        yield Metadata(json.dumps(metadata).encode())
    if unlisted:
        yield Note(f"the index does not list {unlisted} of the tensors in its shards")


def _read_weight_map(file: IndexReader, allowance: Allowance) -> dict[str, str]:
    if file.size > MAX_SAFETENSORS_HEADER_BYTES:
        raise ResourceExhaustedError(
            f"the index has {file.size} bytes; the limit is {MAX_SAFETENSORS_HEADER_BYTES}"
        )
    text = bytes(file.read_up_to(0, file.size)).removeprefix(codecs.BOM_UTF8)
    shard_of = safetensors.parse_json_object(text, "the index", allowance).get("weight_map")
    if b'.weights.h5"' in text:
        raise InvalidArgumentError(
            "the file is the index of sharded Keras weights; name each of its .weights.h5 files, "
            "or save the weights again with no max_shard_size"
        )
    if not isinstance(shard_of, dict) or not all(isinstance(v, str) for v in shard_of.values()):
        raise InvalidArgumentError('wanted a "weight_map" from names of tensors to names of files')
    check_tensor_count(len(shard_of))
    return shard_of


def _read_shard(
    store: Store, path: str, shard: str, allowance: Allowance
) -> Task[tuple[dict[str, IndexedTensor], dict[str, str]]]:
    """Reads a shard's header, and gives its tensors by name and its metadata."""
    yield from finished(store.look_up(path))
    memory = allowance.for_batch()
    try:
        file = IndexReader(store.open(path), memory)
    except NotFoundError:
        raise missing_shard(path) from None
    tensors, metadata = {}, {}
    try:
        for found in safetensors.index(file, memory):
            if isinstance(found, Metadata):
                metadata = json.loads(found.json)
            elif isinstance(found, IndexedTensor):
                piece = found.place.pieces[0]
                piece.shard, piece.shard_version = shard, version_text(file.stored)
                tensors[found.name] = found
            yield None
    except InvalidArgumentError as error:
        other_kind = describe_unsupported(file.start)
        cause = InvalidArgumentError(other_kind) if other_kind else error
        raise located(cause, f"the shard {own_name(path)}") from None
    memory.release_all()
    return tensors, metadata
