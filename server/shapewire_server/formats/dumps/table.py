"""Every format that `load` reads, and how each is told from the others."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from google.protobuf.message import Message

from shapewire._base.tasks import Task
from shapewire._wire.tensors import Tensor
from shapewire.v1 import tensorflow_data_pb2, xla_data_pb2, xla_dumps_pb2
from shapewire.v1.tensorflow_models_pb2 import GraphDef
from shapewire_server.formats.dumps import (
    checkpoint,
    checkpoint_data,
    checkpoint_v1,
    graph_def,
    hlo_proto,
    hlo_text,
    indexed_text,
    keras_files,
    npy,
    npz,
    printed_literal,
    safetensors,
    serialized_literal,
    sharded_safetensors,
    single_protos,
    snapshot_framed,
    snapshots,
)
from shapewire_server.formats.dumps.entries import Reading
from shapewire_server.formats.dumps.index_reader import IndexReader
from shapewire_server.formats.dumps.indexed import StoredTensor
from shapewire_server.formats.dumps.sniffing import sniff_fields
from shapewire_server.formats.text_proto import first_field_name, to_wire_format
from shapewire_server.runtime.allowance import Allowance

_Reader = Callable[[memoryview, Allowance], Reading]
_Sniff = Callable[[memoryview], None]


@dataclass(frozen=True)
class IndexedFormat:
    """A format whose tensors can be found without reading them, and read one at a time."""

    # Recognises the format, and may read a little. The first format to claim a file reads it.
    claims: Callable[[IndexReader], bool]
    index: Callable[[IndexReader, Allowance], Reading]
    decode: Callable[[StoredTensor], Task[Tensor]]  # Any tensor that is not stored verbatim.


@dataclass(frozen=True)
class WholeFormat:
    """A format that is read whole from memory, if no format with an index claims the file."""

    read: _Reader
    # Recognises the format by a file's first bytes. The first format to claim a file reads it.
    claims: Callable[[bytes], object] = lambda start: False
    # If no format claims a file, each that has a `sniff` is tried, and just one must read it.
    # `sniff` refuses what `read` would take too readily.
    sniff: _Sniff | None = None
    # A format that starts in the same way, for a claimed file that turns out to have no tensors.
    otherwise: str = ""


def _accept_any(data: memoryview) -> None:
    pass


def _protobuf(
    name: str,
    kind: type[Message],
    read: _Reader,
    claims_text: Callable[[bytes], bool],
    sniff: _Sniff = _accept_any,
    otherwise: str = "",
) -> dict[str, WholeFormat]:
    """Returns the table's two rows for a message: its wire format, and its text format."""

    def sniff_wire(data: memoryview) -> None:
        sniff_fields(data, kind)
        sniff(data)

    def read_text(data: memoryview, allowance: Allowance) -> Reading:
        wire = yield from to_wire_format(data, kind, allowance)
        yield from read(wire, allowance)

    return {
        name: WholeFormat(read, sniff=sniff_wire),
        f"{name}_text": WholeFormat(read_text, claims_text, otherwise=otherwise),
    }


def _opens_with(*field_names: str) -> Callable[[bytes], bool]:
    return lambda start: first_field_name(start) in field_names


def _claims_module_text(start: bytes) -> bool:
    is_named = first_field_name(start) in ("name", "computations")
    return is_named and b"computations" in start and b"instructions" in start


INDEXED_FORMATS = {
    "npy": IndexedFormat(npy.claims, npy.index, npy.decode),
    "keras": IndexedFormat(keras_files.claims, keras_files.index, keras_files.decode),
    "npz": IndexedFormat(npz.claims, npz.index, npz.decode),
    "safetensors": IndexedFormat(safetensors.claims, safetensors.index, safetensors.decode),
    "sharded_safetensors": IndexedFormat(
        sharded_safetensors.claims, sharded_safetensors.index, safetensors.decode
    ),
    "serialized_literal": IndexedFormat(
        serialized_literal.claims, serialized_literal.index, serialized_literal.decode
    ),
    "unoptimized_snapshot_framed": IndexedFormat(
        snapshot_framed.claims, snapshot_framed.index, serialized_literal.decode
    ),
    "checkpoint_v1": IndexedFormat(checkpoint_v1.claims, checkpoint_v1.index, checkpoint_v1.decode),
    "checkpoint": IndexedFormat(checkpoint.claims, checkpoint.index, checkpoint_data.decode),
}

WHOLE_FORMATS = {
    "text_literal": WholeFormat(indexed_text.read, indexed_text.claims),
    "printed_literal": WholeFormat(printed_literal.read, printed_literal.claims),
    "hlo_text": WholeFormat(hlo_text.read, hlo_text.claims),
    **_protobuf(
        "literal_proto", xla_data_pb2.Literal, single_protos.read_literal, _opens_with("shape")
    ),
    **_protobuf(
        "tensor_proto",
        tensorflow_data_pb2.TensorProto,
        single_protos.read_tensor,
        _opens_with("dtype", "tensor_shape"),
        single_protos.sniff_tensor,
    ),
    **_protobuf(
        "snapshot",
        xla_dumps_pb2.HloSnapshot,
        snapshots.read_snapshot,
        _opens_with("hlo", "execution_platform"),
        snapshots.sniff_snapshot,
    ),
    **_protobuf(
        "unoptimized_snapshot",
        xla_dumps_pb2.HloUnoptimizedSnapshot,
        snapshots.read_unoptimized,
        _opens_with("hlo_module", "partitions"),
        otherwise="hlo_proto_text",
    ),
    **_protobuf(
        "run_hlo_module_literals",
        xla_dumps_pb2.RunHloModuleLiterals,
        snapshots.read_run_literals,
        _opens_with("iterations"),
    ),
    **_protobuf(
        "run_hlo_module_iteration",
        xla_dumps_pb2.RunHloModuleIteration,
        snapshots.read_iteration,
        _opens_with("arguments", "result", "reference_result"),
        snapshots.sniff_iteration,
    ),
    **_protobuf(
        "hlo_proto",
        xla_dumps_pb2.HloProto,
        hlo_proto.read,
        _opens_with("buffer_assignment"),
        hlo_proto.sniff,
    ),
    **_protobuf(
        "hlo_module_proto",
        xla_dumps_pb2.HloModule,
        hlo_proto.read_module,
        _claims_module_text,
        hlo_proto.sniff_module,
    ),
    **_protobuf("graph_def", GraphDef, graph_def.read, _opens_with("node"), graph_def.sniff),
}

FORMATS = INDEXED_FORMATS | WHOLE_FORMATS
