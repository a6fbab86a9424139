"""Fuzz targets for the files that `load` reads."""

import functools
import io
import json
import zipfile
from contextlib import suppress
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pyarrow
from google.protobuf import text_format
from google.protobuf.message import DecodeError

import shapewire as sw
from shapewire._base.protobuf import parse_message
from shapewire._base.tasks import complete
from shapewire._shape import host_bytes
from shapewire._wire.dump_folders import runs_in
from shapewire._wire.globs import Entries
from shapewire._wire.model_files import OBJECT_GRAPH
from shapewire._wire.tensors import announced_shape, tensor_bytes, tensor_info
from shapewire.v1.dumps_pb2 import FetchHeader, ModuleRun, NamedTensor
from shapewire.v1.tensorflow_data_pb2 import TensorProto
from shapewire.v1.tensorflow_models_pb2 import GraphDef, SavedModel
from shapewire.v1.xla_dumps_pb2 import (
    HloProto,
    HloSnapshot,
    RunHloModuleIteration,
    RunHloModuleLiterals,
)
from shapewire_server.formats import dumps, snappy
from shapewire_server.formats.dumps import (
    fetching,
    hdf5,
    keras_config,
    keras_names,
    leveldb_table,
    variable_names,
)
from shapewire_server.formats.dumps.entries import LoadedTensor, Note
from shapewire_server.formats.dumps.hdf5 import Hdf5Object
from shapewire_server.formats.dumps.index_reader import IndexReader
from shapewire_server.formats.dumps.model_paths import find_model
from shapewire_server.formats.dumps.pieces import PieceFiles
from shapewire_server.formats.dumps.safetensors import parse_json_object
from shapewire_server.formats.dumps.table import INDEXED_FORMATS
from shapewire_server.formats.text_proto import to_wire_format
from shapewire_server.storage import Store
from shapewire_server.storage.memory import MemoryFile
from stress.fixtures import CAP, allowance, samples, vectors
from testkit import checkpoints
from testkit.dump_files import described, keras_weights, npy, npz, safetensors_file

_HLO_TEXTS = [
    b"(\nf32[2,1]{0,1} {{1}, {nan}},\ntoken,\n(c64[] (1, 2)), s8[<=3](1) {7}\n)",
    b"/* { */ f { a = f32[1] add(f32[1] constant(3), bf16[] constant(nan(0x3f))), x='}' } // {",
    b'c = (s8[], u8[9]) constant((1, {...})), backend_config={"a": "\\"}"}',
]


def _read(file, name="", open_file=None, store=None):
    """As the Load RPC does."""
    memory = allowance()
    found = complete(dumps.read_index(file, name, memory, store))
    if not found:
        data = np.empty(file.version.size, np.uint8)
        file.read_into(0, data)
        found = complete(dumps.read_whole(data.data, name, memory))
    for entry in found.entries.values():
        entry.name.encode()
        if isinstance(entry, LoadedTensor):
            tensor_info(entry.tensor), tensor_bytes(entry.tensor)
    indexed = [entry for entry in found.entries.values() if isinstance(entry, NamedTensor)]
    if indexed:
        _fetch(found.format, PieceFiles(file.name, open_file or (lambda _: file)), indexed)
    return found


def _fetch(format_name, files, tensors):
    """What is sent must be what its header announces."""
    described = INDEXED_FORMATS[format_name]
    for group in complete(fetching.grouped(tensors, allowance())):
        for header, arrays in complete(fetching.fetch(described, files, group, allowance())):
            if header.tensor.HasField("array"):
                assert list(map(len, arrays)) == [host_bytes(announced_shape(header.tensor))]
            elif arrays:
                sw.StringTensor(arrays[1], arrays[0].view("i8"), header.tensor.strings.dimensions)


def dump(name, data):
    """Returns the format that it was read as."""
    return _read(MemoryFile(data), name).format


def _index_file(data):
    file = MemoryFile(data)
    file.name = "c.index"
    return file


@functools.cache
def _checkpoint():
    """Its index's entries, and its shard."""
    numbers, words = np.arange(6.0).reshape(2, 3), np.array([b"a", b"", b"bc"], object)
    arrays = {"a": numbers, "b": numbers > 2, "c": words, "d": numbers, "e": words}
    slices = {"d": [[(0, 2), (0, 1)], [(0, 2), (1, 2)]], "e": [[(0, 1)], [(1, 2)]]}
    entries, (shard,) = checkpoints.contents(arrays, slices=slices)
    return entries, bytes(shard)


def _read_checkpoint(index, shard=None):
    return _read(_index_file(index), "", lambda _: MemoryFile(shard or _checkpoint()[1]))


def checkpoint_index(data):
    return _read_checkpoint(data).format


def checkpoint_block(data):
    """With its checksum made right, so that the damage gets further."""
    checkpoint_index(checkpoints.table_of_blocks([(b"z", data)]))


def checkpoint_shard(data):
    entries, shard = _checkpoint()
    _read_checkpoint(checkpoints.table(entries), data or b"?")
    assert data.startswith(shard)  # Any other damage shows.


def checkpoint_state(data):
    store = mock.Mock(Store)
    store.entries.return_value = Entries()
    store.open.side_effect = {
        "f/checkpoint": MemoryFile(data),
        "f/ckpt-1.index": MemoryFile(b""),
    }.get
    try:
        complete(find_model(store, "f", allowance()))
    finally:
        for (name,), _ in store.open.call_args_list[1:]:
            assert name.startswith("f/")
            assert ".." not in name.split("/")


def checkpoint_v1_block(data):
    """With its checksum made right, so that the damage gets further."""
    return dump("checkpoint_v1", checkpoints.table_of_blocks([(b"z", data)]))


def _v1_blocks():
    entries = checkpoints.v1_contents({"a": np.ones((2, 3), "f4"), "b": np.ones(1, "f4")})
    real = samples("weights/v1_slices.ckpt")[0]
    first = next(leveldb_table.list_blocks(IndexReader(MemoryFile(real), allowance()), allowance()))
    return [checkpoints.block(sorted(entries.items())), real[: first.size - 5]]


def object_graph(data):
    """Whatever the graph says, each tensor keeps a name of its own."""
    arrays = {"a": 1.0, "b": 2.0, "c": 3.0, OBJECT_GRAPH: np.array(data, object)}
    entries, (shard,) = checkpoints.contents(arrays)
    found = complete(dumps.read_index(_index_file(checkpoints.table(entries)), "", allowance()))
    files = PieceFiles("c.index", lambda _: MemoryFile(shard))
    complete(variable_names.rename(found, files, allowance()))
    assert len({entry.name for entry in found.entries.values()}) == len(arrays)


def safetensors_index(data):
    """Only files in the index's own folder are ever opened."""
    shard = MemoryFile(safetensors_file({"a": described("F32", [1], 0, 4)}, bytes(4)))

    def open_file(path):
        folder, name = path.split("/")
        assert (folder, name.strip(".") != "", "\\" in name) == ("f", True, False)
        if name != "s":
            raise sw.NotFoundError("no such file")
        return shard

    index = MemoryFile(data)
    index.name = "f/model.safetensors.index.json"
    store = SimpleNamespace(open=open_file, look_up=lambda name: None)
    return _read(index, "sharded_safetensors", open_file, store).format


def keras_file(data):
    """Each input starts a process, so this is slow. The input says which bytes to change."""
    file = bytearray(_keras_weights())
    for at in range(0, len(data) - 2, 3):
        file[int.from_bytes(data[at : at + 2]) % len(file)] ^= data[at + 2]
    return dump("", file)


@functools.cache
def _keras_weights():
    return keras_weights([("layers/dense", "head", [np.ones((2, 3), "f4"), np.ones(3, bool)])])


def keras_archive(data):
    """With a fixed listing in place of h5py's, so that it starts no process."""

    def list_objects(*_):
        yield None
        groups = "", "layers", "layers/dense", "layers/dense/vars"
        weight = Hdf5Object("layers/dense/vars/0", dtype="float32", shape=[2], offset=8, size=8)
        return [*(Hdf5Object(path, True) for path in groups), weight]

    with mock.patch.object(hdf5, "list_objects", list_objects):
        return dump("", data)


def _keras_archives():
    for compression in zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED:
        with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
            members = {"config.json": _keras_configs()[0], "model.weights.h5": hdf5.MAGIC * 2}
            for name, content in (members | {"assets/words": b"a"}).items():
                archive.writestr(zipfile.ZipInfo(name), content, compression)
        yield data.getvalue()


def keras_listing(data):
    """Names the objects of a listing. Each line is a path, and for a group the names it states."""
    objects = {"": Hdf5Object("", True)}
    for line in data.decode(errors="replace").splitlines():
        path, *stated = line.split(" ")
        attributes = {
            key: values.split(",") for key, _, values in (s.partition("=") for s in stated)
        }
        objects[path] = Hdf5Object(path, bool(stated) or not path, attributes)
    named = [found for found in keras_names.named_weights(objects) if not isinstance(found, Note)]
    wanted = [path for path, found in objects.items() if not found.is_group]
    assert sorted(found.path for _, found in named) == sorted(wanted)  # Each weight, once.


def keras_layer_names(data):
    paths = ["layers/dense", "layers/sequential", "layers/sequential/layers/re_lu"]
    config = parse_json_object(data, "config.json", allowance())
    "".join(keras_config.layer_names(config, paths).values()).encode()


def _keras_configs():
    def layer(kind, *layers):
        return {"class_name": kind, "config": {"name": "x", "layers": layers}}

    model = layer("Functional", layer("Dense"), layer("Sequential", layer("ReLU")))
    return [json.dumps(model).encode()]


def dump_folder(data):
    """Each line is a file's name. No file is listed twice, and no two runs have one number."""
    names = set(data.decode(errors="replace").splitlines())
    runs = runs_in(SimpleNamespace(entries=lambda folder: Entries(names)), "f")
    assert len({run[:3] for run in runs}) == len(runs)
    for run in runs:
        ModuleRun(**run._asdict())


def saved_model(data):
    empty = dumps.Dump("saved_model")
    complete(dumps.add_constants(empty, memoryview(data), "saved_model.pb", allowance()))


def _saved_models():
    models = (SavedModel(meta_graphs=[{"graph_def": GraphDef.FromString(g)}]) for g in _graphs())
    return [model.SerializeToString() for model in models]


def snappy_block(data):
    if snappy.stated_size(memoryview(data)) <= CAP:
        ours = snappy.decompress(memoryview(data))
        assert ours == pyarrow.decompress(data, len(ours), "snappy", asbytes=True)


def fetch_request(data):
    """A client may hand back any place, for any format."""
    tensors = parse_message(FetchHeader, data).tensors
    files = PieceFiles("c.index", lambda _: MemoryFile(_checkpoint()[1]))
    for name in INDEXED_FORMATS:
        with suppress(sw.Error):
            _fetch(name, files, tensors)


def _fetch_requests():
    indexed = _read_checkpoint(checkpoints.table(_checkpoint()[0])).entries.values()
    return [FetchHeader(tensors=[tensor]).SerializeToString() for tensor in indexed]


def text_proto(data):
    """What the rewriter writes must be a message to the protobuf library."""
    wire = complete(to_wire_format(memoryview(data), TensorProto, allowance()))
    if b"name" not in data:  # The library wants UTF-8 in a dimension's name.
        TensorProto.FromString(bytes(wire))
    return dump("tensor_proto_text", data)


def _array_files():
    numbers, names = np.arange(6, dtype="f4").reshape(2, 3), np.array([["a", "é"]] * 2).T
    header = {
        "__metadata__": {"format": "pt"},
        "a": described("F32", [2, 3], 0, 24),
        "b": described("F6_E2M3", [4], 24, 27),
    }
    return [
        npy(numbers),
        npy(names),
        npz(a=numbers, b=names, c=np.array([None])),
        npz(np.savez_compressed, a=numbers),
        safetensors_file(header, bytes(27)),
    ]


def _as_text(kind, messages):
    for message in messages:
        with suppress(DecodeError):  # Some vectors are broken on purpose.
            yield text_format.MessageToBytes(kind.FromString(message))


def _graphs():
    """Each node alone, since a whole graph is slow to read."""
    graph = GraphDef.FromString(*samples("weights/frozen.pb"))
    in_function = GraphDef(
        node=graph.node[:1], library={"function": [{"node_def": graph.node[1:2]}]}
    )
    graphs = [in_function, *(GraphDef(node=[node]) for node in graph.node)]
    return [graph.SerializeToString() for graph in graphs]


def _messages():
    """One of each kind that the samples lack."""
    literal = sw.Literal.from_numpy(np.arange(3, dtype="i4")).to_proto()
    iteration = RunHloModuleIteration(arguments=[literal], result=literal, reference_result=literal)
    return [
        literal,
        iteration,
        RunHloModuleLiterals(iterations=[iteration]),
        HloSnapshot(hlo={}, arguments=[literal], result=literal, execution_platform="CPU"),
        HloProto.FromString(*samples("module.hlo.pb")).hlo_module,
    ]


def _binary_dumps():
    files = samples("*.pb", "donated/*.pb", "*.literal", "*.tensorproto")
    return files + [message.SerializeToString() for message in _messages()]


def _text_dumps():
    snapshots = samples("*.unoptimized.txt")
    return [
        *(b"partitions" + text.rpartition(b"partitions")[2] for text in snapshots),
        *_as_text(HloProto, samples("*.hlo.pb")),
        *_as_text(GraphDef, _graphs()),
        *map(text_format.MessageToBytes, _messages()),
        b"f32[2]\n(0): 1\n(1): 2\n",
    ]


_guessed = functools.partial(dump, "")

TENSOR_FILE_TARGETS = {
    "binary_dumps": (_guessed, _binary_dumps),
    "array_files": (_guessed, _array_files),
    "hlo_text": (_guessed, lambda: samples("*.hlo.txt") + _HLO_TEXTS),
    "graph_def": (_guessed, _graphs),
    "saved_model": (saved_model, _saved_models),
    "checkpoint_index": (
        checkpoint_index,
        lambda: [checkpoints.table(_checkpoint()[0]), *samples("weights/*/*.index")],
    ),
    "checkpoint_block": (
        checkpoint_block,
        lambda: [checkpoints.block(sorted(_checkpoint()[0].items()))],
    ),
    "checkpoint_shard": (checkpoint_shard, lambda: [_checkpoint()[1]]),
    "checkpoint_state": (
        checkpoint_state,
        lambda: [b'model_checkpoint_path: "../a/.."', *samples("weights/*/checkpoint")],
    ),
    "checkpoint_v1": (_guessed, lambda: samples("weights/v1_slices.ckpt", "weights/*/*.ckpt")),
    "checkpoint_v1_block": (checkpoint_v1_block, _v1_blocks),
    "object_graph": (
        object_graph,
        lambda: [checkpoints.object_graph({"a": "x", "b": "x", "c": "x@1"}).item()],
    ),
    "safetensors_index": (
        safetensors_index,
        lambda: [b'{"weight_map": {"a": "s"}}', b'{"weight_map": {"a": "../s", "b": ".."}}'],
    ),
    "keras_file": (keras_file, lambda: [b"\0\0\0"]),
    "keras_archive": (keras_archive, lambda: list(_keras_archives())),
    "keras_listing": (
        keras_listing,
        lambda: [
            b"vars name=net\nlayers/a/vars name=x\nlayers/a/vars/0\nb/vars/10\nc",
            b" layer_names=a,b\na weight_names=a/k:0\na/a =\na/a/k:0\nb weight_names0=w\nb/w",
        ],
    ),
    "keras_config": (keras_layer_names, _keras_configs),
    "dump_folder": (
        dump_folder,
        lambda: [
            b"module_0000.f.snapshot.-1.pb\nmodule_0000.f.snapshot.1.pb\nmodule_0002.g.txt",
            b"12.module_0000.f.1.execution_0000.hlo_unoptimized_snapshot.pb",
        ],
    ),
    "other_files": (_guessed, lambda: samples("*.jax_export", "*.literal", "weights/*/*.meta")),
    "snappy_block": (
        snappy_block,
        lambda: [
            pyarrow.compress(index, "snappy", asbytes=True)
            for index in samples("weights/*/*.index")
        ],
    ),
    "fetch_request": (fetch_request, _fetch_requests),
    "text_dumps": (_guessed, _text_dumps),
    "text_proto": (
        text_proto,
        lambda: list(_as_text(TensorProto, vectors("tensor_protos", "tensor_proto"))),
    ),
}
