from shapewire.v1 import images_pb2 as _images_pb2
from shapewire.v1 import records_pb2 as _records_pb2
from shapewire.v1 import stream_pb2 as _stream_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class DatasetRequest(_message.Message):
    __slots__ = ("sources", "split", "has_own_features", "lists_only")
    SOURCES_FIELD_NUMBER: _ClassVar[int]
    SPLIT_FIELD_NUMBER: _ClassVar[int]
    HAS_OWN_FEATURES_FIELD_NUMBER: _ClassVar[int]
    LISTS_ONLY_FIELD_NUMBER: _ClassVar[int]
    sources: _containers.RepeatedCompositeFieldContainer[_stream_pb2.Source]
    split: str
    has_own_features: bool
    lists_only: bool
    def __init__(self, sources: _Optional[_Iterable[_Union[_stream_pb2.Source, _Mapping]]] = ..., split: _Optional[str] = ..., has_own_features: bool = ..., lists_only: bool = ...) -> None: ...

class DatasetDescription(_message.Message):
    __slots__ = ("indexed_bytes", "excerpts", "is_tfds", "features", "label_names", "left_out", "images", "indexing")
    class LabelNamesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: LabelNames
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[LabelNames, _Mapping]] = ...) -> None: ...
    class LeftOutEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class ImagesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: _images_pb2.Image
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[_images_pb2.Image, _Mapping]] = ...) -> None: ...
    INDEXED_BYTES_FIELD_NUMBER: _ClassVar[int]
    EXCERPTS_FIELD_NUMBER: _ClassVar[int]
    IS_TFDS_FIELD_NUMBER: _ClassVar[int]
    FEATURES_FIELD_NUMBER: _ClassVar[int]
    LABEL_NAMES_FIELD_NUMBER: _ClassVar[int]
    LEFT_OUT_FIELD_NUMBER: _ClassVar[int]
    IMAGES_FIELD_NUMBER: _ClassVar[int]
    INDEXING_FIELD_NUMBER: _ClassVar[int]
    indexed_bytes: int
    excerpts: _containers.RepeatedCompositeFieldContainer[Excerpt]
    is_tfds: bool
    features: _containers.RepeatedCompositeFieldContainer[_records_pb2.Feature]
    label_names: _containers.MessageMap[str, LabelNames]
    left_out: _containers.ScalarMap[str, str]
    images: _containers.MessageMap[str, _images_pb2.Image]
    indexing: _records_pb2.IndexProgress
    def __init__(self, indexed_bytes: _Optional[int] = ..., excerpts: _Optional[_Iterable[_Union[Excerpt, _Mapping]]] = ..., is_tfds: bool = ..., features: _Optional[_Iterable[_Union[_records_pb2.Feature, _Mapping]]] = ..., label_names: _Optional[_Mapping[str, LabelNames]] = ..., left_out: _Optional[_Mapping[str, str]] = ..., images: _Optional[_Mapping[str, _images_pb2.Image]] = ..., indexing: _Optional[_Union[_records_pb2.IndexProgress, _Mapping]] = ...) -> None: ...

class LabelNames(_message.Message):
    __slots__ = ("names",)
    NAMES_FIELD_NUMBER: _ClassVar[int]
    names: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, names: _Optional[_Iterable[str]] = ...) -> None: ...

class Excerpt(_message.Message):
    __slots__ = ("source", "size", "version", "is_compressed", "record_count", "start", "stop", "name", "content_digest", "container", "split", "step_count", "first_episode")
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    IS_COMPRESSED_FIELD_NUMBER: _ClassVar[int]
    RECORD_COUNT_FIELD_NUMBER: _ClassVar[int]
    START_FIELD_NUMBER: _ClassVar[int]
    STOP_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    CONTENT_DIGEST_FIELD_NUMBER: _ClassVar[int]
    CONTAINER_FIELD_NUMBER: _ClassVar[int]
    SPLIT_FIELD_NUMBER: _ClassVar[int]
    STEP_COUNT_FIELD_NUMBER: _ClassVar[int]
    FIRST_EPISODE_FIELD_NUMBER: _ClassVar[int]
    source: _stream_pb2.Source
    size: int
    version: int
    is_compressed: bool
    record_count: int
    start: int
    stop: int
    name: str
    content_digest: bytes
    container: str
    split: str
    step_count: int
    first_episode: int
    def __init__(self, source: _Optional[_Union[_stream_pb2.Source, _Mapping]] = ..., size: _Optional[int] = ..., version: _Optional[int] = ..., is_compressed: bool = ..., record_count: _Optional[int] = ..., start: _Optional[int] = ..., stop: _Optional[int] = ..., name: _Optional[str] = ..., content_digest: _Optional[bytes] = ..., container: _Optional[str] = ..., split: _Optional[str] = ..., step_count: _Optional[int] = ..., first_episode: _Optional[int] = ...) -> None: ...

class Window(_message.Message):
    __slots__ = ("feature", "offsets", "is_stacked")
    FEATURE_FIELD_NUMBER: _ClassVar[int]
    OFFSETS_FIELD_NUMBER: _ClassVar[int]
    IS_STACKED_FIELD_NUMBER: _ClassVar[int]
    feature: str
    offsets: _containers.RepeatedScalarFieldContainer[int]
    is_stacked: bool
    def __init__(self, feature: _Optional[str] = ..., offsets: _Optional[_Iterable[int]] = ..., is_stacked: bool = ...) -> None: ...

class StepsRequest(_message.Message):
    __slots__ = ("excerpts", "features", "windows")
    EXCERPTS_FIELD_NUMBER: _ClassVar[int]
    FEATURES_FIELD_NUMBER: _ClassVar[int]
    WINDOWS_FIELD_NUMBER: _ClassVar[int]
    excerpts: _containers.RepeatedCompositeFieldContainer[Excerpt]
    features: _containers.RepeatedCompositeFieldContainer[_records_pb2.Feature]
    windows: _containers.RepeatedCompositeFieldContainer[Window]
    def __init__(self, excerpts: _Optional[_Iterable[_Union[Excerpt, _Mapping]]] = ..., features: _Optional[_Iterable[_Union[_records_pb2.Feature, _Mapping]]] = ..., windows: _Optional[_Iterable[_Union[Window, _Mapping]]] = ...) -> None: ...

class StepCounts(_message.Message):
    __slots__ = ("indexing", "episode_lengths")
    INDEXING_FIELD_NUMBER: _ClassVar[int]
    EPISODE_LENGTHS_FIELD_NUMBER: _ClassVar[int]
    indexing: _records_pb2.IndexProgress
    episode_lengths: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, indexing: _Optional[_Union[_records_pb2.IndexProgress, _Mapping]] = ..., episode_lengths: _Optional[_Iterable[int]] = ...) -> None: ...

class EpochRequest(_message.Message):
    __slots__ = ("excerpts", "features", "seed", "epoch", "shard_index", "shard_count", "start", "stop", "batch_size", "takes_narrow_integers", "turn_index", "turn_count", "skip_damaged", "windows")
    EXCERPTS_FIELD_NUMBER: _ClassVar[int]
    FEATURES_FIELD_NUMBER: _ClassVar[int]
    SEED_FIELD_NUMBER: _ClassVar[int]
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    SHARD_INDEX_FIELD_NUMBER: _ClassVar[int]
    SHARD_COUNT_FIELD_NUMBER: _ClassVar[int]
    START_FIELD_NUMBER: _ClassVar[int]
    STOP_FIELD_NUMBER: _ClassVar[int]
    BATCH_SIZE_FIELD_NUMBER: _ClassVar[int]
    TAKES_NARROW_INTEGERS_FIELD_NUMBER: _ClassVar[int]
    TURN_INDEX_FIELD_NUMBER: _ClassVar[int]
    TURN_COUNT_FIELD_NUMBER: _ClassVar[int]
    SKIP_DAMAGED_FIELD_NUMBER: _ClassVar[int]
    WINDOWS_FIELD_NUMBER: _ClassVar[int]
    excerpts: _containers.RepeatedCompositeFieldContainer[Excerpt]
    features: _containers.RepeatedCompositeFieldContainer[_records_pb2.Feature]
    seed: int
    epoch: int
    shard_index: int
    shard_count: int
    start: int
    stop: int
    batch_size: int
    takes_narrow_integers: bool
    turn_index: int
    turn_count: int
    skip_damaged: bool
    windows: _containers.RepeatedCompositeFieldContainer[Window]
    def __init__(self, excerpts: _Optional[_Iterable[_Union[Excerpt, _Mapping]]] = ..., features: _Optional[_Iterable[_Union[_records_pb2.Feature, _Mapping]]] = ..., seed: _Optional[int] = ..., epoch: _Optional[int] = ..., shard_index: _Optional[int] = ..., shard_count: _Optional[int] = ..., start: _Optional[int] = ..., stop: _Optional[int] = ..., batch_size: _Optional[int] = ..., takes_narrow_integers: bool = ..., turn_index: _Optional[int] = ..., turn_count: _Optional[int] = ..., skip_damaged: bool = ..., windows: _Optional[_Iterable[_Union[Window, _Mapping]]] = ...) -> None: ...

class TakeRequest(_message.Message):
    __slots__ = ("excerpts", "features", "count", "windows")
    EXCERPTS_FIELD_NUMBER: _ClassVar[int]
    FEATURES_FIELD_NUMBER: _ClassVar[int]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    WINDOWS_FIELD_NUMBER: _ClassVar[int]
    excerpts: _containers.RepeatedCompositeFieldContainer[Excerpt]
    features: _containers.RepeatedCompositeFieldContainer[_records_pb2.Feature]
    count: int
    windows: _containers.RepeatedCompositeFieldContainer[Window]
    def __init__(self, excerpts: _Optional[_Iterable[_Union[Excerpt, _Mapping]]] = ..., features: _Optional[_Iterable[_Union[_records_pb2.Feature, _Mapping]]] = ..., count: _Optional[int] = ..., windows: _Optional[_Iterable[_Union[Window, _Mapping]]] = ...) -> None: ...

class DescribeDatasetRequest(_message.Message):
    __slots__ = ("header", "chunk", "end", "header_piece")
    HEADER_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    HEADER_PIECE_FIELD_NUMBER: _ClassVar[int]
    header: DatasetRequest
    chunk: bytes
    end: _stream_pb2.End
    header_piece: bytes
    def __init__(self, header: _Optional[_Union[DatasetRequest, _Mapping]] = ..., chunk: _Optional[bytes] = ..., end: _Optional[_Union[_stream_pb2.End, _Mapping]] = ..., header_piece: _Optional[bytes] = ...) -> None: ...

class DescribeDatasetResponse(_message.Message):
    __slots__ = ("header", "chunk", "end", "header_piece")
    HEADER_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    HEADER_PIECE_FIELD_NUMBER: _ClassVar[int]
    header: DatasetDescription
    chunk: bytes
    end: _stream_pb2.End
    header_piece: bytes
    def __init__(self, header: _Optional[_Union[DatasetDescription, _Mapping]] = ..., chunk: _Optional[bytes] = ..., end: _Optional[_Union[_stream_pb2.End, _Mapping]] = ..., header_piece: _Optional[bytes] = ...) -> None: ...

class CountStepsRequest(_message.Message):
    __slots__ = ("header", "chunk", "end", "header_piece")
    HEADER_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    HEADER_PIECE_FIELD_NUMBER: _ClassVar[int]
    header: StepsRequest
    chunk: bytes
    end: _stream_pb2.End
    header_piece: bytes
    def __init__(self, header: _Optional[_Union[StepsRequest, _Mapping]] = ..., chunk: _Optional[bytes] = ..., end: _Optional[_Union[_stream_pb2.End, _Mapping]] = ..., header_piece: _Optional[bytes] = ...) -> None: ...

class CountStepsResponse(_message.Message):
    __slots__ = ("header", "chunk", "end")
    HEADER_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    header: StepCounts
    chunk: bytes
    end: _stream_pb2.End
    def __init__(self, header: _Optional[_Union[StepCounts, _Mapping]] = ..., chunk: _Optional[bytes] = ..., end: _Optional[_Union[_stream_pb2.End, _Mapping]] = ...) -> None: ...

class ReadEpochRequest(_message.Message):
    __slots__ = ("header", "chunk", "end", "header_piece")
    HEADER_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    HEADER_PIECE_FIELD_NUMBER: _ClassVar[int]
    header: EpochRequest
    chunk: bytes
    end: _stream_pb2.End
    header_piece: bytes
    def __init__(self, header: _Optional[_Union[EpochRequest, _Mapping]] = ..., chunk: _Optional[bytes] = ..., end: _Optional[_Union[_stream_pb2.End, _Mapping]] = ..., header_piece: _Optional[bytes] = ...) -> None: ...

class ReadEpochResponse(_message.Message):
    __slots__ = ("header", "chunk", "end")
    HEADER_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    header: _records_pb2.RecordRun
    chunk: bytes
    end: _stream_pb2.End
    def __init__(self, header: _Optional[_Union[_records_pb2.RecordRun, _Mapping]] = ..., chunk: _Optional[bytes] = ..., end: _Optional[_Union[_stream_pb2.End, _Mapping]] = ...) -> None: ...

class TakeRecordsRequest(_message.Message):
    __slots__ = ("header", "chunk", "end", "header_piece")
    HEADER_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    HEADER_PIECE_FIELD_NUMBER: _ClassVar[int]
    header: TakeRequest
    chunk: bytes
    end: _stream_pb2.End
    header_piece: bytes
    def __init__(self, header: _Optional[_Union[TakeRequest, _Mapping]] = ..., chunk: _Optional[bytes] = ..., end: _Optional[_Union[_stream_pb2.End, _Mapping]] = ..., header_piece: _Optional[bytes] = ...) -> None: ...

class TakeRecordsResponse(_message.Message):
    __slots__ = ("header", "chunk", "end")
    HEADER_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    header: _records_pb2.RecordRun
    chunk: bytes
    end: _stream_pb2.End
    def __init__(self, header: _Optional[_Union[_records_pb2.RecordRun, _Mapping]] = ..., chunk: _Optional[bytes] = ..., end: _Optional[_Union[_stream_pb2.End, _Mapping]] = ...) -> None: ...
