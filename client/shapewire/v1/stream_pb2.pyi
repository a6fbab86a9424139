from shapewire.v1 import xla_data_pb2 as _xla_data_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Compression(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    COMPRESSION_UNSPECIFIED: _ClassVar[Compression]
    COMPRESSION_ZLIB: _ClassVar[Compression]
    COMPRESSION_GZIP: _ClassVar[Compression]
    COMPRESSION_ZSTD: _ClassVar[Compression]
    COMPRESSION_AUTO: _ClassVar[Compression]
    COMPRESSION_NONE: _ClassVar[Compression]
COMPRESSION_UNSPECIFIED: Compression
COMPRESSION_ZLIB: Compression
COMPRESSION_GZIP: Compression
COMPRESSION_ZSTD: Compression
COMPRESSION_AUTO: Compression
COMPRESSION_NONE: Compression

class End(_message.Message):
    __slots__ = ("total_bytes",)
    TOTAL_BYTES_FIELD_NUMBER: _ClassVar[int]
    total_bytes: int
    def __init__(self, total_bytes: _Optional[int] = ...) -> None: ...

class Source(_message.Message):
    __slots__ = ("data", "upload", "path", "local_path")
    DATA_FIELD_NUMBER: _ClassVar[int]
    UPLOAD_FIELD_NUMBER: _ClassVar[int]
    PATH_FIELD_NUMBER: _ClassVar[int]
    LOCAL_PATH_FIELD_NUMBER: _ClassVar[int]
    data: bytes
    upload: Upload
    path: str
    local_path: str
    def __init__(self, data: _Optional[bytes] = ..., upload: _Optional[_Union[Upload, _Mapping]] = ..., path: _Optional[str] = ..., local_path: _Optional[str] = ...) -> None: ...

class Upload(_message.Message):
    __slots__ = ("name", "size", "first_byte")
    NAME_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    FIRST_BYTE_FIELD_NUMBER: _ClassVar[int]
    name: str
    size: int
    first_byte: int
    def __init__(self, name: _Optional[str] = ..., size: _Optional[int] = ..., first_byte: _Optional[int] = ...) -> None: ...

class StringTensor(_message.Message):
    __slots__ = ("dimensions", "lengths", "data")
    DIMENSIONS_FIELD_NUMBER: _ClassVar[int]
    LENGTHS_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    dimensions: _containers.RepeatedScalarFieldContainer[int]
    lengths: _containers.RepeatedScalarFieldContainer[int]
    data: bytes
    def __init__(self, dimensions: _Optional[_Iterable[int]] = ..., lengths: _Optional[_Iterable[int]] = ..., data: _Optional[bytes] = ...) -> None: ...

class StringsInfo(_message.Message):
    __slots__ = ("dimensions", "data_bytes")
    DIMENSIONS_FIELD_NUMBER: _ClassVar[int]
    DATA_BYTES_FIELD_NUMBER: _ClassVar[int]
    dimensions: _containers.RepeatedScalarFieldContainer[int]
    data_bytes: int
    def __init__(self, dimensions: _Optional[_Iterable[int]] = ..., data_bytes: _Optional[int] = ...) -> None: ...

class TensorInfo(_message.Message):
    __slots__ = ("array", "strings", "dynamic_sizes")
    ARRAY_FIELD_NUMBER: _ClassVar[int]
    STRINGS_FIELD_NUMBER: _ClassVar[int]
    DYNAMIC_SIZES_FIELD_NUMBER: _ClassVar[int]
    array: _xla_data_pb2.Shape
    strings: StringsInfo
    dynamic_sizes: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, array: _Optional[_Union[_xla_data_pb2.Shape, _Mapping]] = ..., strings: _Optional[_Union[StringsInfo, _Mapping]] = ..., dynamic_sizes: _Optional[_Iterable[int]] = ...) -> None: ...
