from shapewire.v1 import images_pb2 as _images_pb2
from shapewire.v1 import stream_pb2 as _stream_pb2
from shapewire.v1 import xla_data_pb2 as _xla_data_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Encoding(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    ENCODING_UNSPECIFIED: _ClassVar[Encoding]
    ENCODING_RAW: _ClassVar[Encoding]
    ENCODING_TENSOR_PROTO: _ClassVar[Encoding]
    ENCODING_RAW_WITH_SHAPE: _ClassVar[Encoding]
ENCODING_UNSPECIFIED: Encoding
ENCODING_RAW: Encoding
ENCODING_TENSOR_PROTO: Encoding
ENCODING_RAW_WITH_SHAPE: Encoding

class Feature(_message.Message):
    __slots__ = ("name", "type", "dimensions", "encoding", "compression", "default_array", "default_strings", "is_feature_list", "row_lengths", "sequences", "is_only_checked", "image", "is_text")
    NAME_FIELD_NUMBER: _ClassVar[int]
    TYPE_FIELD_NUMBER: _ClassVar[int]
    DIMENSIONS_FIELD_NUMBER: _ClassVar[int]
    ENCODING_FIELD_NUMBER: _ClassVar[int]
    COMPRESSION_FIELD_NUMBER: _ClassVar[int]
    DEFAULT_ARRAY_FIELD_NUMBER: _ClassVar[int]
    DEFAULT_STRINGS_FIELD_NUMBER: _ClassVar[int]
    IS_FEATURE_LIST_FIELD_NUMBER: _ClassVar[int]
    ROW_LENGTHS_FIELD_NUMBER: _ClassVar[int]
    SEQUENCES_FIELD_NUMBER: _ClassVar[int]
    IS_ONLY_CHECKED_FIELD_NUMBER: _ClassVar[int]
    IMAGE_FIELD_NUMBER: _ClassVar[int]
    IS_TEXT_FIELD_NUMBER: _ClassVar[int]
    name: str
    type: str
    dimensions: _containers.RepeatedScalarFieldContainer[int]
    encoding: Encoding
    compression: _stream_pb2.Compression
    default_array: _xla_data_pb2.Literal
    default_strings: _stream_pb2.StringTensor
    is_feature_list: bool
    row_lengths: int
    sequences: _containers.RepeatedScalarFieldContainer[int]
    is_only_checked: bool
    image: _images_pb2.Image
    is_text: bool
    def __init__(self, name: _Optional[str] = ..., type: _Optional[str] = ..., dimensions: _Optional[_Iterable[int]] = ..., encoding: _Optional[_Union[Encoding, str]] = ..., compression: _Optional[_Union[_stream_pb2.Compression, str]] = ..., default_array: _Optional[_Union[_xla_data_pb2.Literal, _Mapping]] = ..., default_strings: _Optional[_Union[_stream_pb2.StringTensor, _Mapping]] = ..., is_feature_list: bool = ..., row_lengths: _Optional[int] = ..., sequences: _Optional[_Iterable[int]] = ..., is_only_checked: bool = ..., image: _Optional[_Union[_images_pb2.Image, _Mapping]] = ..., is_text: bool = ...) -> None: ...

class RecordsRequest(_message.Message):
    __slots__ = ("sources", "features", "shard_index", "shard_count", "skip_damaged", "cursor", "batch_size", "takes_narrow_integers", "split")
    SOURCES_FIELD_NUMBER: _ClassVar[int]
    FEATURES_FIELD_NUMBER: _ClassVar[int]
    SHARD_INDEX_FIELD_NUMBER: _ClassVar[int]
    SHARD_COUNT_FIELD_NUMBER: _ClassVar[int]
    SKIP_DAMAGED_FIELD_NUMBER: _ClassVar[int]
    CURSOR_FIELD_NUMBER: _ClassVar[int]
    BATCH_SIZE_FIELD_NUMBER: _ClassVar[int]
    TAKES_NARROW_INTEGERS_FIELD_NUMBER: _ClassVar[int]
    SPLIT_FIELD_NUMBER: _ClassVar[int]
    sources: _containers.RepeatedCompositeFieldContainer[_stream_pb2.Source]
    features: _containers.RepeatedCompositeFieldContainer[Feature]
    shard_index: int
    shard_count: int
    skip_damaged: bool
    cursor: RecordCursor
    batch_size: int
    takes_narrow_integers: bool
    split: str
    def __init__(self, sources: _Optional[_Iterable[_Union[_stream_pb2.Source, _Mapping]]] = ..., features: _Optional[_Iterable[_Union[Feature, _Mapping]]] = ..., shard_index: _Optional[int] = ..., shard_count: _Optional[int] = ..., skip_damaged: bool = ..., cursor: _Optional[_Union[RecordCursor, _Mapping]] = ..., batch_size: _Optional[int] = ..., takes_narrow_integers: bool = ..., split: _Optional[str] = ...) -> None: ...

class RecordCursor(_message.Message):
    __slots__ = ("file", "offset", "record", "source", "is_plain", "position")
    FILE_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    RECORD_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    IS_PLAIN_FIELD_NUMBER: _ClassVar[int]
    POSITION_FIELD_NUMBER: _ClassVar[int]
    file: int
    offset: int
    record: int
    source: int
    is_plain: bool
    position: int
    def __init__(self, file: _Optional[int] = ..., offset: _Optional[int] = ..., record: _Optional[int] = ..., source: _Optional[int] = ..., is_plain: bool = ..., position: _Optional[int] = ...) -> None: ...

class RecordRun(_message.Message):
    __slots__ = ("count", "tensors", "dropped", "position", "fingerprint", "cursor", "indexing")
    COUNT_FIELD_NUMBER: _ClassVar[int]
    TENSORS_FIELD_NUMBER: _ClassVar[int]
    DROPPED_FIELD_NUMBER: _ClassVar[int]
    POSITION_FIELD_NUMBER: _ClassVar[int]
    FINGERPRINT_FIELD_NUMBER: _ClassVar[int]
    CURSOR_FIELD_NUMBER: _ClassVar[int]
    INDEXING_FIELD_NUMBER: _ClassVar[int]
    count: int
    tensors: _containers.RepeatedCompositeFieldContainer[_stream_pb2.TensorInfo]
    dropped: _containers.RepeatedScalarFieldContainer[str]
    position: int
    fingerprint: bytes
    cursor: RecordCursor
    indexing: IndexProgress
    def __init__(self, count: _Optional[int] = ..., tensors: _Optional[_Iterable[_Union[_stream_pb2.TensorInfo, _Mapping]]] = ..., dropped: _Optional[_Iterable[str]] = ..., position: _Optional[int] = ..., fingerprint: _Optional[bytes] = ..., cursor: _Optional[_Union[RecordCursor, _Mapping]] = ..., indexing: _Optional[_Union[IndexProgress, _Mapping]] = ...) -> None: ...

class IndexProgress(_message.Message):
    __slots__ = ("indexed_bytes", "total_bytes")
    INDEXED_BYTES_FIELD_NUMBER: _ClassVar[int]
    TOTAL_BYTES_FIELD_NUMBER: _ClassVar[int]
    indexed_bytes: int
    total_bytes: int
    def __init__(self, indexed_bytes: _Optional[int] = ..., total_bytes: _Optional[int] = ...) -> None: ...

class ParseExamplesHeader(_message.Message):
    __slots__ = ("features", "input")
    FEATURES_FIELD_NUMBER: _ClassVar[int]
    INPUT_FIELD_NUMBER: _ClassVar[int]
    features: _containers.RepeatedCompositeFieldContainer[Feature]
    input: _stream_pb2.StringsInfo
    def __init__(self, features: _Optional[_Iterable[_Union[Feature, _Mapping]]] = ..., input: _Optional[_Union[_stream_pb2.StringsInfo, _Mapping]] = ...) -> None: ...

class DecodeImagesHeader(_message.Message):
    __slots__ = ("image", "input")
    IMAGE_FIELD_NUMBER: _ClassVar[int]
    INPUT_FIELD_NUMBER: _ClassVar[int]
    image: _images_pb2.Image
    input: _stream_pb2.StringsInfo
    def __init__(self, image: _Optional[_Union[_images_pb2.Image, _Mapping]] = ..., input: _Optional[_Union[_stream_pb2.StringsInfo, _Mapping]] = ...) -> None: ...

class InspectRecordsHeader(_message.Message):
    __slots__ = ("sources", "split", "input")
    SOURCES_FIELD_NUMBER: _ClassVar[int]
    SPLIT_FIELD_NUMBER: _ClassVar[int]
    INPUT_FIELD_NUMBER: _ClassVar[int]
    sources: _containers.RepeatedCompositeFieldContainer[_stream_pb2.Source]
    split: str
    input: _stream_pb2.StringsInfo
    def __init__(self, sources: _Optional[_Iterable[_Union[_stream_pb2.Source, _Mapping]]] = ..., split: _Optional[str] = ..., input: _Optional[_Union[_stream_pb2.StringsInfo, _Mapping]] = ...) -> None: ...

class RecordsSummary(_message.Message):
    __slots__ = ("compression", "record_count", "holds_examples", "features", "container", "splits")
    class SplitsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    COMPRESSION_FIELD_NUMBER: _ClassVar[int]
    RECORD_COUNT_FIELD_NUMBER: _ClassVar[int]
    HOLDS_EXAMPLES_FIELD_NUMBER: _ClassVar[int]
    FEATURES_FIELD_NUMBER: _ClassVar[int]
    CONTAINER_FIELD_NUMBER: _ClassVar[int]
    SPLITS_FIELD_NUMBER: _ClassVar[int]
    compression: _stream_pb2.Compression
    record_count: int
    holds_examples: bool
    features: _containers.RepeatedCompositeFieldContainer[FeatureSummary]
    container: str
    splits: _containers.ScalarMap[str, int]
    def __init__(self, compression: _Optional[_Union[_stream_pb2.Compression, str]] = ..., record_count: _Optional[int] = ..., holds_examples: bool = ..., features: _Optional[_Iterable[_Union[FeatureSummary, _Mapping]]] = ..., container: _Optional[str] = ..., splits: _Optional[_Mapping[str, int]] = ...) -> None: ...

class FeatureSummary(_message.Message):
    __slots__ = ("name", "kinds", "record_count", "min_length", "max_length", "reader", "declared_as")
    NAME_FIELD_NUMBER: _ClassVar[int]
    KINDS_FIELD_NUMBER: _ClassVar[int]
    RECORD_COUNT_FIELD_NUMBER: _ClassVar[int]
    MIN_LENGTH_FIELD_NUMBER: _ClassVar[int]
    MAX_LENGTH_FIELD_NUMBER: _ClassVar[int]
    READER_FIELD_NUMBER: _ClassVar[int]
    DECLARED_AS_FIELD_NUMBER: _ClassVar[int]
    name: str
    kinds: _containers.RepeatedScalarFieldContainer[str]
    record_count: int
    min_length: int
    max_length: int
    reader: Feature
    declared_as: str
    def __init__(self, name: _Optional[str] = ..., kinds: _Optional[_Iterable[str]] = ..., record_count: _Optional[int] = ..., min_length: _Optional[int] = ..., max_length: _Optional[int] = ..., reader: _Optional[_Union[Feature, _Mapping]] = ..., declared_as: _Optional[str] = ...) -> None: ...

class ReadRecordsRequest(_message.Message):
    __slots__ = ("header", "chunk", "end", "header_piece")
    HEADER_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    HEADER_PIECE_FIELD_NUMBER: _ClassVar[int]
    header: RecordsRequest
    chunk: bytes
    end: _stream_pb2.End
    header_piece: bytes
    def __init__(self, header: _Optional[_Union[RecordsRequest, _Mapping]] = ..., chunk: _Optional[bytes] = ..., end: _Optional[_Union[_stream_pb2.End, _Mapping]] = ..., header_piece: _Optional[bytes] = ...) -> None: ...

class ReadRecordsResponse(_message.Message):
    __slots__ = ("header", "chunk", "end")
    HEADER_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    header: RecordRun
    chunk: bytes
    end: _stream_pb2.End
    def __init__(self, header: _Optional[_Union[RecordRun, _Mapping]] = ..., chunk: _Optional[bytes] = ..., end: _Optional[_Union[_stream_pb2.End, _Mapping]] = ...) -> None: ...

class InspectRecordsRequest(_message.Message):
    __slots__ = ("header", "chunk", "end", "header_piece")
    HEADER_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    HEADER_PIECE_FIELD_NUMBER: _ClassVar[int]
    header: InspectRecordsHeader
    chunk: bytes
    end: _stream_pb2.End
    header_piece: bytes
    def __init__(self, header: _Optional[_Union[InspectRecordsHeader, _Mapping]] = ..., chunk: _Optional[bytes] = ..., end: _Optional[_Union[_stream_pb2.End, _Mapping]] = ..., header_piece: _Optional[bytes] = ...) -> None: ...

class InspectRecordsResponse(_message.Message):
    __slots__ = ("header", "chunk", "end")
    HEADER_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    header: RecordsSummary
    chunk: bytes
    end: _stream_pb2.End
    def __init__(self, header: _Optional[_Union[RecordsSummary, _Mapping]] = ..., chunk: _Optional[bytes] = ..., end: _Optional[_Union[_stream_pb2.End, _Mapping]] = ...) -> None: ...

class ParseExamplesRequest(_message.Message):
    __slots__ = ("header", "chunk", "end", "header_piece")
    HEADER_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    HEADER_PIECE_FIELD_NUMBER: _ClassVar[int]
    header: ParseExamplesHeader
    chunk: bytes
    end: _stream_pb2.End
    header_piece: bytes
    def __init__(self, header: _Optional[_Union[ParseExamplesHeader, _Mapping]] = ..., chunk: _Optional[bytes] = ..., end: _Optional[_Union[_stream_pb2.End, _Mapping]] = ..., header_piece: _Optional[bytes] = ...) -> None: ...

class ParseExamplesResponse(_message.Message):
    __slots__ = ("header", "chunk", "end")
    HEADER_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    header: RecordRun
    chunk: bytes
    end: _stream_pb2.End
    def __init__(self, header: _Optional[_Union[RecordRun, _Mapping]] = ..., chunk: _Optional[bytes] = ..., end: _Optional[_Union[_stream_pb2.End, _Mapping]] = ...) -> None: ...

class DecodeImagesStreamRequest(_message.Message):
    __slots__ = ("header", "chunk", "end")
    HEADER_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    header: DecodeImagesHeader
    chunk: bytes
    end: _stream_pb2.End
    def __init__(self, header: _Optional[_Union[DecodeImagesHeader, _Mapping]] = ..., chunk: _Optional[bytes] = ..., end: _Optional[_Union[_stream_pb2.End, _Mapping]] = ...) -> None: ...

class DecodeImagesStreamResponse(_message.Message):
    __slots__ = ("header", "chunk", "end")
    HEADER_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    header: RecordRun
    chunk: bytes
    end: _stream_pb2.End
    def __init__(self, header: _Optional[_Union[RecordRun, _Mapping]] = ..., chunk: _Optional[bytes] = ..., end: _Optional[_Union[_stream_pb2.End, _Mapping]] = ...) -> None: ...
