from shapewire.v1 import tensorflow_data_pb2 as _tensorflow_data_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class CheckpointState(_message.Message):
    __slots__ = ("model_checkpoint_path",)
    MODEL_CHECKPOINT_PATH_FIELD_NUMBER: _ClassVar[int]
    model_checkpoint_path: bytes
    def __init__(self, model_checkpoint_path: _Optional[bytes] = ...) -> None: ...

class BundleHeader(_message.Message):
    __slots__ = ("num_shards", "endianness", "version")
    class Version(_message.Message):
        __slots__ = ("min_consumer",)
        MIN_CONSUMER_FIELD_NUMBER: _ClassVar[int]
        min_consumer: int
        def __init__(self, min_consumer: _Optional[int] = ...) -> None: ...
    NUM_SHARDS_FIELD_NUMBER: _ClassVar[int]
    ENDIANNESS_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    num_shards: int
    endianness: int
    version: BundleHeader.Version
    def __init__(self, num_shards: _Optional[int] = ..., endianness: _Optional[int] = ..., version: _Optional[_Union[BundleHeader.Version, _Mapping]] = ...) -> None: ...

class BundleEntry(_message.Message):
    __slots__ = ("dtype", "shape", "shard_id", "offset", "size", "crc32c", "slices")
    class Extent(_message.Message):
        __slots__ = ("start", "length")
        START_FIELD_NUMBER: _ClassVar[int]
        LENGTH_FIELD_NUMBER: _ClassVar[int]
        start: int
        length: int
        def __init__(self, start: _Optional[int] = ..., length: _Optional[int] = ...) -> None: ...
    class Slice(_message.Message):
        __slots__ = ("extent",)
        EXTENT_FIELD_NUMBER: _ClassVar[int]
        extent: _containers.RepeatedCompositeFieldContainer[BundleEntry.Extent]
        def __init__(self, extent: _Optional[_Iterable[_Union[BundleEntry.Extent, _Mapping]]] = ...) -> None: ...
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    SHARD_ID_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    CRC32C_FIELD_NUMBER: _ClassVar[int]
    SLICES_FIELD_NUMBER: _ClassVar[int]
    dtype: _tensorflow_data_pb2.DataType
    shape: _tensorflow_data_pb2.TensorShapeProto
    shard_id: int
    offset: int
    size: int
    crc32c: int
    slices: _containers.RepeatedCompositeFieldContainer[BundleEntry.Slice]
    def __init__(self, dtype: _Optional[_Union[_tensorflow_data_pb2.DataType, str]] = ..., shape: _Optional[_Union[_tensorflow_data_pb2.TensorShapeProto, _Mapping]] = ..., shard_id: _Optional[int] = ..., offset: _Optional[int] = ..., size: _Optional[int] = ..., crc32c: _Optional[int] = ..., slices: _Optional[_Iterable[_Union[BundleEntry.Slice, _Mapping]]] = ...) -> None: ...

class TrackableObjectGraph(_message.Message):
    __slots__ = ("nodes",)
    class SerializedTensor(_message.Message):
        __slots__ = ("name", "full_name", "checkpoint_key")
        NAME_FIELD_NUMBER: _ClassVar[int]
        FULL_NAME_FIELD_NUMBER: _ClassVar[int]
        CHECKPOINT_KEY_FIELD_NUMBER: _ClassVar[int]
        name: str
        full_name: str
        checkpoint_key: str
        def __init__(self, name: _Optional[str] = ..., full_name: _Optional[str] = ..., checkpoint_key: _Optional[str] = ...) -> None: ...
    class TrackableObject(_message.Message):
        __slots__ = ("attributes",)
        ATTRIBUTES_FIELD_NUMBER: _ClassVar[int]
        attributes: _containers.RepeatedCompositeFieldContainer[TrackableObjectGraph.SerializedTensor]
        def __init__(self, attributes: _Optional[_Iterable[_Union[TrackableObjectGraph.SerializedTensor, _Mapping]]] = ...) -> None: ...
    NODES_FIELD_NUMBER: _ClassVar[int]
    nodes: _containers.RepeatedCompositeFieldContainer[TrackableObjectGraph.TrackableObject]
    def __init__(self, nodes: _Optional[_Iterable[_Union[TrackableObjectGraph.TrackableObject, _Mapping]]] = ...) -> None: ...

class SavedTensorSlices(_message.Message):
    __slots__ = ("meta", "data")
    class Tensor(_message.Message):
        __slots__ = ("name", "shape", "type", "slice")
        NAME_FIELD_NUMBER: _ClassVar[int]
        SHAPE_FIELD_NUMBER: _ClassVar[int]
        TYPE_FIELD_NUMBER: _ClassVar[int]
        SLICE_FIELD_NUMBER: _ClassVar[int]
        name: bytes
        shape: _tensorflow_data_pb2.TensorShapeProto
        type: _tensorflow_data_pb2.DataType
        slice: _containers.RepeatedCompositeFieldContainer[BundleEntry.Slice]
        def __init__(self, name: _Optional[bytes] = ..., shape: _Optional[_Union[_tensorflow_data_pb2.TensorShapeProto, _Mapping]] = ..., type: _Optional[_Union[_tensorflow_data_pb2.DataType, str]] = ..., slice: _Optional[_Iterable[_Union[BundleEntry.Slice, _Mapping]]] = ...) -> None: ...
    class Meta(_message.Message):
        __slots__ = ("tensor", "versions")
        TENSOR_FIELD_NUMBER: _ClassVar[int]
        VERSIONS_FIELD_NUMBER: _ClassVar[int]
        tensor: _containers.RepeatedCompositeFieldContainer[SavedTensorSlices.Tensor]
        versions: BundleHeader.Version
        def __init__(self, tensor: _Optional[_Iterable[_Union[SavedTensorSlices.Tensor, _Mapping]]] = ..., versions: _Optional[_Union[BundleHeader.Version, _Mapping]] = ...) -> None: ...
    class Slice(_message.Message):
        __slots__ = ("data",)
        DATA_FIELD_NUMBER: _ClassVar[int]
        data: _tensorflow_data_pb2.TensorProto
        def __init__(self, data: _Optional[_Union[_tensorflow_data_pb2.TensorProto, _Mapping]] = ...) -> None: ...
    META_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    meta: SavedTensorSlices.Meta
    data: SavedTensorSlices.Slice
    def __init__(self, meta: _Optional[_Union[SavedTensorSlices.Meta, _Mapping]] = ..., data: _Optional[_Union[SavedTensorSlices.Slice, _Mapping]] = ...) -> None: ...

class SavedModel(_message.Message):
    __slots__ = ("meta_graphs",)
    class MetaGraph(_message.Message):
        __slots__ = ("graph_def",)
        GRAPH_DEF_FIELD_NUMBER: _ClassVar[int]
        graph_def: GraphDef
        def __init__(self, graph_def: _Optional[_Union[GraphDef, _Mapping]] = ...) -> None: ...
    META_GRAPHS_FIELD_NUMBER: _ClassVar[int]
    meta_graphs: _containers.RepeatedCompositeFieldContainer[SavedModel.MetaGraph]
    def __init__(self, meta_graphs: _Optional[_Iterable[_Union[SavedModel.MetaGraph, _Mapping]]] = ...) -> None: ...

class GraphDef(_message.Message):
    __slots__ = ("node", "library")
    class Signature(_message.Message):
        __slots__ = ("name",)
        NAME_FIELD_NUMBER: _ClassVar[int]
        name: str
        def __init__(self, name: _Optional[str] = ...) -> None: ...
    class Function(_message.Message):
        __slots__ = ("signature", "node_def")
        SIGNATURE_FIELD_NUMBER: _ClassVar[int]
        NODE_DEF_FIELD_NUMBER: _ClassVar[int]
        signature: GraphDef.Signature
        node_def: _containers.RepeatedCompositeFieldContainer[NodeDef]
        def __init__(self, signature: _Optional[_Union[GraphDef.Signature, _Mapping]] = ..., node_def: _Optional[_Iterable[_Union[NodeDef, _Mapping]]] = ...) -> None: ...
    class Library(_message.Message):
        __slots__ = ("function",)
        FUNCTION_FIELD_NUMBER: _ClassVar[int]
        function: _containers.RepeatedCompositeFieldContainer[GraphDef.Function]
        def __init__(self, function: _Optional[_Iterable[_Union[GraphDef.Function, _Mapping]]] = ...) -> None: ...
    NODE_FIELD_NUMBER: _ClassVar[int]
    LIBRARY_FIELD_NUMBER: _ClassVar[int]
    node: _containers.RepeatedCompositeFieldContainer[NodeDef]
    library: GraphDef.Library
    def __init__(self, node: _Optional[_Iterable[_Union[NodeDef, _Mapping]]] = ..., library: _Optional[_Union[GraphDef.Library, _Mapping]] = ...) -> None: ...

class NodeDef(_message.Message):
    __slots__ = ("name", "op", "attr")
    class Value(_message.Message):
        __slots__ = ("tensor",)
        TENSOR_FIELD_NUMBER: _ClassVar[int]
        tensor: _tensorflow_data_pb2.TensorProto
        def __init__(self, tensor: _Optional[_Union[_tensorflow_data_pb2.TensorProto, _Mapping]] = ...) -> None: ...
    class Attribute(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: NodeDef.Value
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[NodeDef.Value, _Mapping]] = ...) -> None: ...
    NAME_FIELD_NUMBER: _ClassVar[int]
    OP_FIELD_NUMBER: _ClassVar[int]
    ATTR_FIELD_NUMBER: _ClassVar[int]
    name: str
    op: str
    attr: _containers.RepeatedCompositeFieldContainer[NodeDef.Attribute]
    def __init__(self, name: _Optional[str] = ..., op: _Optional[str] = ..., attr: _Optional[_Iterable[_Union[NodeDef.Attribute, _Mapping]]] = ...) -> None: ...
