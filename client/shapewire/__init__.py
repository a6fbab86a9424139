"""XLA and TensorFlow tensor bytes as arrays, with neither installed. Start with `connect`."""

from shapewire import aio
from shapewire._base.buffers import Array, Bytes
from shapewire._blocking.client import Client
from shapewire._blocking.connect import connect
from shapewire._blocking.dataset import Batches, Dataset
from shapewire._blocking.handles import PackedReader, StringListEncoder
from shapewire._blocking.queue import Queue
from shapewire._blocking.tensor_file import TensorFile, save
from shapewire._calls.queues import QueueInfo
from shapewire._calls.tensorflow import StringListDecoder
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
from shapewire._features import Column, Feature, Image, Ragged
from shapewire._features.arrow import to_arrow
from shapewire._literal import Literal
from shapewire._literal.tensor_proto import to_tensor_proto
from shapewire._queues.transfers import Components
from shapewire._records.info import FeatureInfo, FileInfo, RecordsInfo
from shapewire._records.plan import OnSkip
from shapewire._shape import Layout, Shape
from shapewire._sources import ServerFile, SourceLike, Sources
from shapewire._strings import StringsLike, StringTensor
from shapewire._wire.credentials import PemFile
from shapewire._wire.tensors import Tensor

__version__ = "0.1.0"

__all__ = [
    "Array",
    "Batches",
    "Bytes",
    "CancelledError",
    "Client",
    "Column",
    "Components",
    "DataLossError",
    "DataWarning",
    "Dataset",
    "DeadlineExceededError",
    "Error",
    "FailedPreconditionError",
    "Feature",
    "FeatureInfo",
    "FileInfo",
    "Image",
    "InternalError",
    "InvalidArgumentError",
    "Layout",
    "Literal",
    "NotFoundError",
    "OnSkip",
    "OutOfRangeError",
    "PackedReader",
    "PemFile",
    "PermissionDeniedError",
    "Queue",
    "QueueInfo",
    "Ragged",
    "RecordsInfo",
    "ResourceExhaustedError",
    "ServerFile",
    "Shape",
    "SourceLike",
    "Sources",
    "StringListDecoder",
    "StringListEncoder",
    "StringTensor",
    "StringsLike",
    "Tensor",
    "TensorFile",
    "UnauthenticatedError",
    "UnavailableError",
    "UnimplementedError",
    "aio",
    "connect",
    "save",
    "to_arrow",
    "to_tensor_proto",
]
