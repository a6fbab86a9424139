from shapewire.v1 import stream_pb2 as _stream_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class LoadHeader(_message.Message):
    __slots__ = ("source", "compression", "format", "leave_in_place", "allow_missing", "skip_unreadable", "names", "with_aliases")
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    COMPRESSION_FIELD_NUMBER: _ClassVar[int]
    FORMAT_FIELD_NUMBER: _ClassVar[int]
    LEAVE_IN_PLACE_FIELD_NUMBER: _ClassVar[int]
    ALLOW_MISSING_FIELD_NUMBER: _ClassVar[int]
    SKIP_UNREADABLE_FIELD_NUMBER: _ClassVar[int]
    NAMES_FIELD_NUMBER: _ClassVar[int]
    WITH_ALIASES_FIELD_NUMBER: _ClassVar[int]
    source: _stream_pb2.Source
    compression: _stream_pb2.Compression
    format: str
    leave_in_place: bool
    allow_missing: bool
    skip_unreadable: bool
    names: str
    with_aliases: bool
    def __init__(self, source: _Optional[_Union[_stream_pb2.Source, _Mapping]] = ..., compression: _Optional[_Union[_stream_pb2.Compression, str]] = ..., format: _Optional[str] = ..., leave_in_place: bool = ..., allow_missing: bool = ..., skip_unreadable: bool = ..., names: _Optional[str] = ..., with_aliases: bool = ...) -> None: ...

class NamedTensor(_message.Message):
    __slots__ = ("name", "tensor", "missing_elements", "format", "left_out_reason", "notes", "metadata_bytes", "place", "file", "alias")
    NAME_FIELD_NUMBER: _ClassVar[int]
    TENSOR_FIELD_NUMBER: _ClassVar[int]
    MISSING_ELEMENTS_FIELD_NUMBER: _ClassVar[int]
    FORMAT_FIELD_NUMBER: _ClassVar[int]
    LEFT_OUT_REASON_FIELD_NUMBER: _ClassVar[int]
    NOTES_FIELD_NUMBER: _ClassVar[int]
    METADATA_BYTES_FIELD_NUMBER: _ClassVar[int]
    PLACE_FIELD_NUMBER: _ClassVar[int]
    FILE_FIELD_NUMBER: _ClassVar[int]
    ALIAS_FIELD_NUMBER: _ClassVar[int]
    name: str
    tensor: _stream_pb2.TensorInfo
    missing_elements: int
    format: str
    left_out_reason: str
    notes: _containers.RepeatedScalarFieldContainer[str]
    metadata_bytes: int
    place: TensorPlace
    file: IndexedFile
    alias: str
    def __init__(self, name: _Optional[str] = ..., tensor: _Optional[_Union[_stream_pb2.TensorInfo, _Mapping]] = ..., missing_elements: _Optional[int] = ..., format: _Optional[str] = ..., left_out_reason: _Optional[str] = ..., notes: _Optional[_Iterable[str]] = ..., metadata_bytes: _Optional[int] = ..., place: _Optional[_Union[TensorPlace, _Mapping]] = ..., file: _Optional[_Union[IndexedFile, _Mapping]] = ..., alias: _Optional[str] = ...) -> None: ...

class IndexedFile(_message.Message):
    __slots__ = ("source", "format", "version", "unchecked")
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    FORMAT_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    UNCHECKED_FIELD_NUMBER: _ClassVar[int]
    source: _stream_pb2.Source
    format: str
    version: str
    unchecked: Piece
    def __init__(self, source: _Optional[_Union[_stream_pb2.Source, _Mapping]] = ..., format: _Optional[str] = ..., version: _Optional[str] = ..., unchecked: _Optional[_Union[Piece, _Mapping]] = ...) -> None: ...

class TensorPlace(_message.Message):
    __slots__ = ("pieces", "is_verbatim")
    PIECES_FIELD_NUMBER: _ClassVar[int]
    IS_VERBATIM_FIELD_NUMBER: _ClassVar[int]
    pieces: _containers.RepeatedCompositeFieldContainer[Piece]
    is_verbatim: bool
    def __init__(self, pieces: _Optional[_Iterable[_Union[Piece, _Mapping]]] = ..., is_verbatim: bool = ...) -> None: ...

class Piece(_message.Message):
    __slots__ = ("ending", "offset", "size", "checksum", "inflated_size", "slice_starts", "slice_sizes", "shard", "shard_version", "key")
    ENDING_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    CHECKSUM_FIELD_NUMBER: _ClassVar[int]
    INFLATED_SIZE_FIELD_NUMBER: _ClassVar[int]
    SLICE_STARTS_FIELD_NUMBER: _ClassVar[int]
    SLICE_SIZES_FIELD_NUMBER: _ClassVar[int]
    SHARD_FIELD_NUMBER: _ClassVar[int]
    SHARD_VERSION_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    ending: str
    offset: int
    size: int
    checksum: int
    inflated_size: int
    slice_starts: _containers.RepeatedScalarFieldContainer[int]
    slice_sizes: _containers.RepeatedScalarFieldContainer[int]
    shard: str
    shard_version: str
    key: bytes
    def __init__(self, ending: _Optional[str] = ..., offset: _Optional[int] = ..., size: _Optional[int] = ..., checksum: _Optional[int] = ..., inflated_size: _Optional[int] = ..., slice_starts: _Optional[_Iterable[int]] = ..., slice_sizes: _Optional[_Iterable[int]] = ..., shard: _Optional[str] = ..., shard_version: _Optional[str] = ..., key: _Optional[bytes] = ...) -> None: ...

class FetchHeader(_message.Message):
    __slots__ = ("file", "tensors")
    FILE_FIELD_NUMBER: _ClassVar[int]
    TENSORS_FIELD_NUMBER: _ClassVar[int]
    file: IndexedFile
    tensors: _containers.RepeatedCompositeFieldContainer[NamedTensor]
    def __init__(self, file: _Optional[_Union[IndexedFile, _Mapping]] = ..., tensors: _Optional[_Iterable[_Union[NamedTensor, _Mapping]]] = ...) -> None: ...

class ListRunsHeader(_message.Message):
    __slots__ = ("source",)
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    source: _stream_pb2.Source
    def __init__(self, source: _Optional[_Union[_stream_pb2.Source, _Mapping]] = ...) -> None: ...

class ModuleRun(_message.Message):
    __slots__ = ("module_id", "module_name", "number", "file_name")
    MODULE_ID_FIELD_NUMBER: _ClassVar[int]
    MODULE_NAME_FIELD_NUMBER: _ClassVar[int]
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    FILE_NAME_FIELD_NUMBER: _ClassVar[int]
    module_id: int
    module_name: str
    number: int
    file_name: str
    def __init__(self, module_id: _Optional[int] = ..., module_name: _Optional[str] = ..., number: _Optional[int] = ..., file_name: _Optional[str] = ...) -> None: ...

class LoadRequest(_message.Message):
    __slots__ = ("header", "chunk", "end")
    HEADER_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    header: LoadHeader
    chunk: bytes
    end: _stream_pb2.End
    def __init__(self, header: _Optional[_Union[LoadHeader, _Mapping]] = ..., chunk: _Optional[bytes] = ..., end: _Optional[_Union[_stream_pb2.End, _Mapping]] = ...) -> None: ...

class LoadResponse(_message.Message):
    __slots__ = ("header", "chunk", "end")
    HEADER_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    header: NamedTensor
    chunk: bytes
    end: _stream_pb2.End
    def __init__(self, header: _Optional[_Union[NamedTensor, _Mapping]] = ..., chunk: _Optional[bytes] = ..., end: _Optional[_Union[_stream_pb2.End, _Mapping]] = ...) -> None: ...

class FetchRequest(_message.Message):
    __slots__ = ("header", "chunk", "end", "header_piece")
    HEADER_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    HEADER_PIECE_FIELD_NUMBER: _ClassVar[int]
    header: FetchHeader
    chunk: bytes
    end: _stream_pb2.End
    header_piece: bytes
    def __init__(self, header: _Optional[_Union[FetchHeader, _Mapping]] = ..., chunk: _Optional[bytes] = ..., end: _Optional[_Union[_stream_pb2.End, _Mapping]] = ..., header_piece: _Optional[bytes] = ...) -> None: ...

class FetchResponse(_message.Message):
    __slots__ = ("header", "chunk", "end")
    HEADER_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    header: NamedTensor
    chunk: bytes
    end: _stream_pb2.End
    def __init__(self, header: _Optional[_Union[NamedTensor, _Mapping]] = ..., chunk: _Optional[bytes] = ..., end: _Optional[_Union[_stream_pb2.End, _Mapping]] = ...) -> None: ...

class ListRunsRequest(_message.Message):
    __slots__ = ("header", "chunk", "end")
    HEADER_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    header: ListRunsHeader
    chunk: bytes
    end: _stream_pb2.End
    def __init__(self, header: _Optional[_Union[ListRunsHeader, _Mapping]] = ..., chunk: _Optional[bytes] = ..., end: _Optional[_Union[_stream_pb2.End, _Mapping]] = ...) -> None: ...

class ListRunsResponse(_message.Message):
    __slots__ = ("header", "chunk", "end")
    HEADER_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    header: ModuleRun
    chunk: bytes
    end: _stream_pb2.End
    def __init__(self, header: _Optional[_Union[ModuleRun, _Mapping]] = ..., chunk: _Optional[bytes] = ..., end: _Optional[_Union[_stream_pb2.End, _Mapping]] = ...) -> None: ...
