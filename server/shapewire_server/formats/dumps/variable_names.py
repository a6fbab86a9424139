"""The variables' own names, which a TF2 checkpoint keeps in its object graph."""

from __future__ import annotations

from shapewire._base.limits import MAX_OBJECT_GRAPH_BYTES, MAX_TENSOR_NAME_BYTES
from shapewire._base.tasks import Task
from shapewire._errors import DataLossError, InvalidArgumentError, ResourceExhaustedError, quote
from shapewire._strings import StringTensor
from shapewire._wire.model_files import OBJECT_GRAPH
from shapewire.v1.dumps_pb2 import NamedTensor
from shapewire.v1.tensorflow_models_pb2 import TrackableObjectGraph
from shapewire_server.formats.dumps import Dump, checkpoint_data
from shapewire_server.formats.dumps.entries import UniqueNames, naming
from shapewire_server.formats.dumps.graph_def import repeated
from shapewire_server.formats.dumps.indexed import StoredTensor, only_piece
from shapewire_server.formats.dumps.pieces import PieceFiles
from shapewire_server.formats.dumps.snapshots import members
from shapewire_server.runtime.allowance import Allowance

_VARIABLE = memoryview(b"VARIABLE_VALUE")
_ATTRIBUTES = TrackableObjectGraph.TrackableObject.ATTRIBUTES_FIELD_NUMBER


def rename(dump: Dump, files: PieceFiles, allowance: Allowance) -> Task[None]:
    """Calls each variable by its name, and makes its key the alias."""
    names = yield from _names_by_key(dump, files, allowance)
    entries, dump.entries = dump.entries, {}
    for key, entry in entries.items():
        name = names.get(key, key)
        if isinstance(entry, NamedTensor):
            entry.name = name
        dump.entries[name] = entry if isinstance(entry, NamedTensor) else entry._replace(name=name)
        yield None
    dump.aliases |= {name: key for key, name in names.items()}


def add_aliases(dump: Dump, files: PieceFiles, allowance: Allowance) -> Task[None]:
    """Makes each variable's name its alias. The keys do without a graph that cannot be read."""
    try:
        dump.aliases |= yield from _names_by_key(dump, files, allowance)
    except (DataLossError, InvalidArgumentError, ResourceExhaustedError) as error:
        dump.notes.append(f"the variables' names cannot be read: {error.message}")


def _names_by_key(dump: Dump, files: PieceFiles, allowance: Allowance) -> Task[dict[str, str]]:
    entry = dump.entries.get(OBJECT_GRAPH)
    if dump.format != "checkpoint" or not isinstance(entry, NamedTensor):
        return {}
    with naming(OBJECT_GRAPH):
        graph = yield from _read_graph(entry, files, allowance)
        stated = yield from stated_names(graph, dump, allowance)
    unique = UniqueNames(dump.entries.keys() - stated.keys())
    return {key: unique.add(name) for key, name in stated.items()}


def _read_graph(entry: NamedTensor, files: PieceFiles, allowance: Allowance) -> Task[memoryview]:
    if not entry.tensor.HasField("strings") or entry.tensor.strings.dimensions:
        raise InvalidArgumentError("it is not a single string")
    if (size := only_piece(entry.place.pieces).size) > MAX_OBJECT_GRAPH_BYTES:
        raise ResourceExhaustedError(f"it has {size} bytes; the limit is {MAX_OBJECT_GRAPH_BYTES}")
    memory = Allowance(MAX_OBJECT_GRAPH_BYTES, allowance)  # It is no part of the result.
    graph = yield from checkpoint_data.decode(
        StoredTensor(entry.tensor, entry.place.pieces, files, memory)
    )
    assert isinstance(graph, StringTensor)
    return graph.data.data


def stated_names(graph: memoryview, dump: Dump, allowance: Allowance) -> Task[dict[str, str]]:
    """Maps the keys of the dump's variables to their names, in the graph's order."""
    names: dict[str, str] = {}
    for node in repeated(graph, TrackableObjectGraph.NODES_FIELD_NUMBER):
        yield None
        for attribute in repeated(node, _ATTRIBUTES):
            yield None
            parts = dict(members(attribute, TrackableObjectGraph.SerializedTensor))
            if parts.get("name") != _VARIABLE or not parts.get("full_name"):
                continue
            key, name = (_text(parts.get(part, b"")) for part in ("checkpoint_key", "full_name"))
            if key in dump.entries and key not in names:
                allowance.hold(len(name))
                names[key] = name
    return names


def _text(data: memoryview | bytes) -> str:
    if len(data) > MAX_TENSOR_NAME_BYTES:
        raise InvalidArgumentError(f"the name {quote(data)} is too long")
    return str(data, "utf-8", "backslashreplace")
