from shapewire.v1 import records_pb2 as _records_pb2
from shapewire.v1 import stream_pb2 as _stream_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class QueueKind(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    QUEUE_KIND_UNSPECIFIED: _ClassVar[QueueKind]
    QUEUE_KIND_FIFO: _ClassVar[QueueKind]
    QUEUE_KIND_PADDING_FIFO: _ClassVar[QueueKind]
    QUEUE_KIND_PRIORITY: _ClassVar[QueueKind]
    QUEUE_KIND_RANDOM_SHUFFLE: _ClassVar[QueueKind]

class Settlement(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    SETTLEMENT_UNSPECIFIED: _ClassVar[Settlement]
    SETTLEMENT_ACKNOWLEDGE: _ClassVar[Settlement]
    SETTLEMENT_RETURN: _ClassVar[Settlement]
QUEUE_KIND_UNSPECIFIED: QueueKind
QUEUE_KIND_FIFO: QueueKind
QUEUE_KIND_PADDING_FIFO: QueueKind
QUEUE_KIND_PRIORITY: QueueKind
QUEUE_KIND_RANDOM_SHUFFLE: QueueKind
SETTLEMENT_UNSPECIFIED: Settlement
SETTLEMENT_ACKNOWLEDGE: Settlement
SETTLEMENT_RETURN: Settlement

class ComponentShape(_message.Message):
    __slots__ = ("dimensions",)
    DIMENSIONS_FIELD_NUMBER: _ClassVar[int]
    dimensions: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, dimensions: _Optional[_Iterable[int]] = ...) -> None: ...

class QueueSpec(_message.Message):
    __slots__ = ("kind", "types", "shapes", "capacity", "min_after_dequeue", "seed", "durable")
    KIND_FIELD_NUMBER: _ClassVar[int]
    TYPES_FIELD_NUMBER: _ClassVar[int]
    SHAPES_FIELD_NUMBER: _ClassVar[int]
    CAPACITY_FIELD_NUMBER: _ClassVar[int]
    MIN_AFTER_DEQUEUE_FIELD_NUMBER: _ClassVar[int]
    SEED_FIELD_NUMBER: _ClassVar[int]
    DURABLE_FIELD_NUMBER: _ClassVar[int]
    kind: QueueKind
    types: _containers.RepeatedScalarFieldContainer[str]
    shapes: _containers.RepeatedCompositeFieldContainer[ComponentShape]
    capacity: int
    min_after_dequeue: int
    seed: int
    durable: bool
    def __init__(self, kind: _Optional[_Union[QueueKind, str]] = ..., types: _Optional[_Iterable[str]] = ..., shapes: _Optional[_Iterable[_Union[ComponentShape, _Mapping]]] = ..., capacity: _Optional[int] = ..., min_after_dequeue: _Optional[int] = ..., seed: _Optional[int] = ..., durable: bool = ...) -> None: ...

class QueueHandle(_message.Message):
    __slots__ = ("name", "id")
    NAME_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    name: str
    id: int
    def __init__(self, name: _Optional[str] = ..., id: _Optional[int] = ...) -> None: ...

class QueueInfo(_message.Message):
    __slots__ = ("queue", "spec", "size", "is_closed")
    QUEUE_FIELD_NUMBER: _ClassVar[int]
    SPEC_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    IS_CLOSED_FIELD_NUMBER: _ClassVar[int]
    queue: QueueHandle
    spec: QueueSpec
    size: int
    is_closed: bool
    def __init__(self, queue: _Optional[_Union[QueueHandle, _Mapping]] = ..., spec: _Optional[_Union[QueueSpec, _Mapping]] = ..., size: _Optional[int] = ..., is_closed: bool = ...) -> None: ...

class OpenQueueRequest(_message.Message):
    __slots__ = ("name", "spec")
    NAME_FIELD_NUMBER: _ClassVar[int]
    SPEC_FIELD_NUMBER: _ClassVar[int]
    name: str
    spec: QueueSpec
    def __init__(self, name: _Optional[str] = ..., spec: _Optional[_Union[QueueSpec, _Mapping]] = ...) -> None: ...

class OpenQueueResponse(_message.Message):
    __slots__ = ("info",)
    INFO_FIELD_NUMBER: _ClassVar[int]
    info: QueueInfo
    def __init__(self, info: _Optional[_Union[QueueInfo, _Mapping]] = ...) -> None: ...

class GetQueueRequest(_message.Message):
    __slots__ = ("queue",)
    QUEUE_FIELD_NUMBER: _ClassVar[int]
    queue: QueueHandle
    def __init__(self, queue: _Optional[_Union[QueueHandle, _Mapping]] = ...) -> None: ...

class GetQueueResponse(_message.Message):
    __slots__ = ("info",)
    INFO_FIELD_NUMBER: _ClassVar[int]
    info: QueueInfo
    def __init__(self, info: _Optional[_Union[QueueInfo, _Mapping]] = ...) -> None: ...

class ListQueuesRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ListQueuesResponse(_message.Message):
    __slots__ = ("queues",)
    QUEUES_FIELD_NUMBER: _ClassVar[int]
    queues: _containers.RepeatedCompositeFieldContainer[QueueInfo]
    def __init__(self, queues: _Optional[_Iterable[_Union[QueueInfo, _Mapping]]] = ...) -> None: ...

class CloseQueueRequest(_message.Message):
    __slots__ = ("queue", "cancel_pending_enqueues", "wait_seconds")
    QUEUE_FIELD_NUMBER: _ClassVar[int]
    CANCEL_PENDING_ENQUEUES_FIELD_NUMBER: _ClassVar[int]
    WAIT_SECONDS_FIELD_NUMBER: _ClassVar[int]
    queue: QueueHandle
    cancel_pending_enqueues: bool
    wait_seconds: float
    def __init__(self, queue: _Optional[_Union[QueueHandle, _Mapping]] = ..., cancel_pending_enqueues: bool = ..., wait_seconds: _Optional[float] = ...) -> None: ...

class CloseQueueResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class DeleteQueueRequest(_message.Message):
    __slots__ = ("queue",)
    QUEUE_FIELD_NUMBER: _ClassVar[int]
    queue: QueueHandle
    def __init__(self, queue: _Optional[_Union[QueueHandle, _Mapping]] = ...) -> None: ...

class DeleteQueueResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class EnqueueHeader(_message.Message):
    __slots__ = ("queue", "components", "many", "wait_seconds", "request_id", "received")
    QUEUE_FIELD_NUMBER: _ClassVar[int]
    COMPONENTS_FIELD_NUMBER: _ClassVar[int]
    MANY_FIELD_NUMBER: _ClassVar[int]
    WAIT_SECONDS_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    RECEIVED_FIELD_NUMBER: _ClassVar[int]
    queue: QueueHandle
    components: _containers.RepeatedCompositeFieldContainer[_stream_pb2.TensorInfo]
    many: bool
    wait_seconds: float
    request_id: bytes
    received: _containers.RepeatedScalarFieldContainer[bytes]
    def __init__(self, queue: _Optional[_Union[QueueHandle, _Mapping]] = ..., components: _Optional[_Iterable[_Union[_stream_pb2.TensorInfo, _Mapping]]] = ..., many: bool = ..., wait_seconds: _Optional[float] = ..., request_id: _Optional[bytes] = ..., received: _Optional[_Iterable[bytes]] = ...) -> None: ...

class Enqueued(_message.Message):
    __slots__ = ("count",)
    COUNT_FIELD_NUMBER: _ClassVar[int]
    count: int
    def __init__(self, count: _Optional[int] = ...) -> None: ...

class DequeueHeader(_message.Message):
    __slots__ = ("queue", "count", "up_to", "wait_seconds", "request_id", "received", "lease_seconds")
    QUEUE_FIELD_NUMBER: _ClassVar[int]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    UP_TO_FIELD_NUMBER: _ClassVar[int]
    WAIT_SECONDS_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    RECEIVED_FIELD_NUMBER: _ClassVar[int]
    LEASE_SECONDS_FIELD_NUMBER: _ClassVar[int]
    queue: QueueHandle
    count: int
    up_to: bool
    wait_seconds: float
    request_id: bytes
    received: _containers.RepeatedScalarFieldContainer[bytes]
    lease_seconds: float
    def __init__(self, queue: _Optional[_Union[QueueHandle, _Mapping]] = ..., count: _Optional[int] = ..., up_to: bool = ..., wait_seconds: _Optional[float] = ..., request_id: _Optional[bytes] = ..., received: _Optional[_Iterable[bytes]] = ..., lease_seconds: _Optional[float] = ...) -> None: ...

class Dequeued(_message.Message):
    __slots__ = ("components",)
    COMPONENTS_FIELD_NUMBER: _ClassVar[int]
    components: _containers.RepeatedCompositeFieldContainer[_stream_pb2.TensorInfo]
    def __init__(self, components: _Optional[_Iterable[_Union[_stream_pb2.TensorInfo, _Mapping]]] = ...) -> None: ...

class SettleRequest(_message.Message):
    __slots__ = ("request_id", "settlement", "received", "age_seconds", "queue")
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    SETTLEMENT_FIELD_NUMBER: _ClassVar[int]
    RECEIVED_FIELD_NUMBER: _ClassVar[int]
    AGE_SECONDS_FIELD_NUMBER: _ClassVar[int]
    QUEUE_FIELD_NUMBER: _ClassVar[int]
    request_id: bytes
    settlement: Settlement
    received: _containers.RepeatedScalarFieldContainer[bytes]
    age_seconds: float
    queue: QueueHandle
    def __init__(self, request_id: _Optional[bytes] = ..., settlement: _Optional[_Union[Settlement, str]] = ..., received: _Optional[_Iterable[bytes]] = ..., age_seconds: _Optional[float] = ..., queue: _Optional[_Union[QueueHandle, _Mapping]] = ...) -> None: ...

class SettleResponse(_message.Message):
    __slots__ = ("enqueued", "holds_batch", "acknowledged", "is_forgotten", "uptime_seconds")
    ENQUEUED_FIELD_NUMBER: _ClassVar[int]
    HOLDS_BATCH_FIELD_NUMBER: _ClassVar[int]
    ACKNOWLEDGED_FIELD_NUMBER: _ClassVar[int]
    IS_FORGOTTEN_FIELD_NUMBER: _ClassVar[int]
    UPTIME_SECONDS_FIELD_NUMBER: _ClassVar[int]
    enqueued: int
    holds_batch: bool
    acknowledged: bool
    is_forgotten: bool
    uptime_seconds: float
    def __init__(self, enqueued: _Optional[int] = ..., holds_batch: bool = ..., acknowledged: bool = ..., is_forgotten: bool = ..., uptime_seconds: _Optional[float] = ...) -> None: ...

class FillQueueHeader(_message.Message):
    __slots__ = ("queue", "records", "close", "request_id", "enqueued_before")
    QUEUE_FIELD_NUMBER: _ClassVar[int]
    RECORDS_FIELD_NUMBER: _ClassVar[int]
    CLOSE_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    ENQUEUED_BEFORE_FIELD_NUMBER: _ClassVar[int]
    queue: QueueHandle
    records: _records_pb2.RecordsRequest
    close: bool
    request_id: bytes
    enqueued_before: int
    def __init__(self, queue: _Optional[_Union[QueueHandle, _Mapping]] = ..., records: _Optional[_Union[_records_pb2.RecordsRequest, _Mapping]] = ..., close: bool = ..., request_id: _Optional[bytes] = ..., enqueued_before: _Optional[int] = ...) -> None: ...

class FillProgress(_message.Message):
    __slots__ = ("enqueued", "dropped", "cursor")
    ENQUEUED_FIELD_NUMBER: _ClassVar[int]
    DROPPED_FIELD_NUMBER: _ClassVar[int]
    CURSOR_FIELD_NUMBER: _ClassVar[int]
    enqueued: int
    dropped: _containers.RepeatedScalarFieldContainer[str]
    cursor: _records_pb2.RecordCursor
    def __init__(self, enqueued: _Optional[int] = ..., dropped: _Optional[_Iterable[str]] = ..., cursor: _Optional[_Union[_records_pb2.RecordCursor, _Mapping]] = ...) -> None: ...

class EnqueueRequest(_message.Message):
    __slots__ = ("header", "chunk", "end")
    HEADER_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    header: EnqueueHeader
    chunk: bytes
    end: _stream_pb2.End
    def __init__(self, header: _Optional[_Union[EnqueueHeader, _Mapping]] = ..., chunk: _Optional[bytes] = ..., end: _Optional[_Union[_stream_pb2.End, _Mapping]] = ...) -> None: ...

class EnqueueResponse(_message.Message):
    __slots__ = ("header", "chunk", "end")
    HEADER_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    header: Enqueued
    chunk: bytes
    end: _stream_pb2.End
    def __init__(self, header: _Optional[_Union[Enqueued, _Mapping]] = ..., chunk: _Optional[bytes] = ..., end: _Optional[_Union[_stream_pb2.End, _Mapping]] = ...) -> None: ...

class DequeueRequest(_message.Message):
    __slots__ = ("header", "chunk", "end")
    HEADER_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    header: DequeueHeader
    chunk: bytes
    end: _stream_pb2.End
    def __init__(self, header: _Optional[_Union[DequeueHeader, _Mapping]] = ..., chunk: _Optional[bytes] = ..., end: _Optional[_Union[_stream_pb2.End, _Mapping]] = ...) -> None: ...

class DequeueResponse(_message.Message):
    __slots__ = ("header", "chunk", "end")
    HEADER_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    header: Dequeued
    chunk: bytes
    end: _stream_pb2.End
    def __init__(self, header: _Optional[_Union[Dequeued, _Mapping]] = ..., chunk: _Optional[bytes] = ..., end: _Optional[_Union[_stream_pb2.End, _Mapping]] = ...) -> None: ...

class FillQueueRequest(_message.Message):
    __slots__ = ("header", "chunk", "end", "header_piece")
    HEADER_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    HEADER_PIECE_FIELD_NUMBER: _ClassVar[int]
    header: FillQueueHeader
    chunk: bytes
    end: _stream_pb2.End
    header_piece: bytes
    def __init__(self, header: _Optional[_Union[FillQueueHeader, _Mapping]] = ..., chunk: _Optional[bytes] = ..., end: _Optional[_Union[_stream_pb2.End, _Mapping]] = ..., header_piece: _Optional[bytes] = ...) -> None: ...

class FillQueueResponse(_message.Message):
    __slots__ = ("header", "chunk", "end")
    HEADER_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    header: FillProgress
    chunk: bytes
    end: _stream_pb2.End
    def __init__(self, header: _Optional[_Union[FillProgress, _Mapping]] = ..., chunk: _Optional[bytes] = ..., end: _Optional[_Union[_stream_pb2.End, _Mapping]] = ...) -> None: ...
