"""XLA and TensorFlow tensor bytes as arrays, with neither installed. Start with `connect`."""

from shapewire import aio
from shapewire._calls.literals import PackedReader
from shapewire._calls.queue_handle import Queue
from shapewire._calls.queues import QueueInfo
from shapewire._calls.tensorflow import StringListDecoder, StringListEncoder
from shapewire._client import Client, connect
from shapewire._errors import (
    CancelledError,
    DataLossError,
    DataWarning,
    DeadlineExceededError,
    Error,
    FailedPreconditionError,
    InternalError,
    InvalidArgumentError,
    NotFoundError,
    OutOfRangeError,
    PermissionDeniedError,
    ResourceExhaustedError,
    UnauthenticatedError,
    UnavailableError,
    UnimplementedError,
)
from shapewire._features import Feature, Ragged
from shapewire._literal import Literal
from shapewire._shape import Layout, Shape
from shapewire._sources import ServerFile
from shapewire._strings import StringTensor
from shapewire._tensor_proto import to_tensor_proto

__version__ = "0.1.0"

__all__ = [
    "CancelledError",
    "Client",
    "DataLossError",
    "DataWarning",
    "DeadlineExceededError",
    "Error",
    "FailedPreconditionError",
    "Feature",
    "InternalError",
    "InvalidArgumentError",
    "Layout",
    "Literal",
    "NotFoundError",
    "OutOfRangeError",
    "PackedReader",
    "PermissionDeniedError",
    "Queue",
    "QueueInfo",
    "Ragged",
    "ResourceExhaustedError",
    "ServerFile",
    "Shape",
    "StringListDecoder",
    "StringListEncoder",
    "StringTensor",
    "UnauthenticatedError",
    "UnavailableError",
    "UnimplementedError",
    "aio",
    "connect",
    "to_tensor_proto",
]
