from shapewire.v1 import images_pb2 as _images_pb2
from shapewire.v1 import records_pb2 as _records_pb2
from shapewire.v1 import stream_pb2 as _stream_pb2
from shapewire.v1 import xla_data_pb2 as _xla_data_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class ReadLiteralRequest(_message.Message):
    __slots__ = ("source", "packed", "text", "compression", "row_major")
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    PACKED_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    COMPRESSION_FIELD_NUMBER: _ClassVar[int]
    ROW_MAJOR_FIELD_NUMBER: _ClassVar[int]
    source: _stream_pb2.Source
    packed: PackedFormat
    text: TextFormat
    compression: _stream_pb2.Compression
    row_major: bool
    def __init__(self, source: _Optional[_Union[_stream_pb2.Source, _Mapping]] = ..., packed: _Optional[_Union[PackedFormat, _Mapping]] = ..., text: _Optional[_Union[TextFormat, _Mapping]] = ..., compression: _Optional[_Union[_stream_pb2.Compression, str]] = ..., row_major: bool = ...) -> None: ...

class PackedFormat(_message.Message):
    __slots__ = ("shape", "shape_text", "layout", "offset", "big_endian")
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    SHAPE_TEXT_FIELD_NUMBER: _ClassVar[int]
    LAYOUT_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    BIG_ENDIAN_FIELD_NUMBER: _ClassVar[int]
    shape: _xla_data_pb2.Shape
    shape_text: str
    layout: _xla_data_pb2.Layout
    offset: int
    big_endian: bool
    def __init__(self, shape: _Optional[_Union[_xla_data_pb2.Shape, _Mapping]] = ..., shape_text: _Optional[str] = ..., layout: _Optional[_Union[_xla_data_pb2.Layout, _Mapping]] = ..., offset: _Optional[int] = ..., big_endian: bool = ...) -> None: ...

class TextFormat(_message.Message):
    __slots__ = ("allow_missing",)
    ALLOW_MISSING_FIELD_NUMBER: _ClassVar[int]
    allow_missing: bool
    def __init__(self, allow_missing: bool = ...) -> None: ...

class LiteralHeader(_message.Message):
    __slots__ = ("tensor", "missing_elements", "source_bytes", "source_version")
    TENSOR_FIELD_NUMBER: _ClassVar[int]
    MISSING_ELEMENTS_FIELD_NUMBER: _ClassVar[int]
    SOURCE_BYTES_FIELD_NUMBER: _ClassVar[int]
    SOURCE_VERSION_FIELD_NUMBER: _ClassVar[int]
    tensor: _stream_pb2.TensorInfo
    missing_elements: int
    source_bytes: int
    source_version: int
    def __init__(self, tensor: _Optional[_Union[_stream_pb2.TensorInfo, _Mapping]] = ..., missing_elements: _Optional[int] = ..., source_bytes: _Optional[int] = ..., source_version: _Optional[int] = ...) -> None: ...

class DecodeCompressedRequest(_message.Message):
    __slots__ = ("input", "compression", "keep_going")
    INPUT_FIELD_NUMBER: _ClassVar[int]
    COMPRESSION_FIELD_NUMBER: _ClassVar[int]
    KEEP_GOING_FIELD_NUMBER: _ClassVar[int]
    input: _stream_pb2.StringTensor
    compression: _stream_pb2.Compression
    keep_going: bool
    def __init__(self, input: _Optional[_Union[_stream_pb2.StringTensor, _Mapping]] = ..., compression: _Optional[_Union[_stream_pb2.Compression, str]] = ..., keep_going: bool = ...) -> None: ...

class DecodeCompressedResponse(_message.Message):
    __slots__ = ("output", "errors")
    OUTPUT_FIELD_NUMBER: _ClassVar[int]
    ERRORS_FIELD_NUMBER: _ClassVar[int]
    output: _stream_pb2.StringTensor
    errors: _containers.RepeatedCompositeFieldContainer[ElementError]
    def __init__(self, output: _Optional[_Union[_stream_pb2.StringTensor, _Mapping]] = ..., errors: _Optional[_Iterable[_Union[ElementError, _Mapping]]] = ...) -> None: ...

class ElementError(_message.Message):
    __slots__ = ("index", "message")
    INDEX_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    index: int
    message: str
    def __init__(self, index: _Optional[int] = ..., message: _Optional[str] = ...) -> None: ...

class DecodeCompressedHeader(_message.Message):
    __slots__ = ("input", "compression", "keep_going")
    INPUT_FIELD_NUMBER: _ClassVar[int]
    COMPRESSION_FIELD_NUMBER: _ClassVar[int]
    KEEP_GOING_FIELD_NUMBER: _ClassVar[int]
    input: _stream_pb2.StringsInfo
    compression: _stream_pb2.Compression
    keep_going: bool
    def __init__(self, input: _Optional[_Union[_stream_pb2.StringsInfo, _Mapping]] = ..., compression: _Optional[_Union[_stream_pb2.Compression, str]] = ..., keep_going: bool = ...) -> None: ...

class DecodedRun(_message.Message):
    __slots__ = ("output", "errors")
    OUTPUT_FIELD_NUMBER: _ClassVar[int]
    ERRORS_FIELD_NUMBER: _ClassVar[int]
    output: _stream_pb2.StringsInfo
    errors: _containers.RepeatedCompositeFieldContainer[ElementError]
    def __init__(self, output: _Optional[_Union[_stream_pb2.StringsInfo, _Mapping]] = ..., errors: _Optional[_Iterable[_Union[ElementError, _Mapping]]] = ...) -> None: ...

class DecodeArraysHeader(_message.Message):
    __slots__ = ("input", "compression", "element_shape", "big_endian")
    INPUT_FIELD_NUMBER: _ClassVar[int]
    COMPRESSION_FIELD_NUMBER: _ClassVar[int]
    ELEMENT_SHAPE_FIELD_NUMBER: _ClassVar[int]
    BIG_ENDIAN_FIELD_NUMBER: _ClassVar[int]
    input: _stream_pb2.StringsInfo
    compression: _stream_pb2.Compression
    element_shape: _xla_data_pb2.Shape
    big_endian: bool
    def __init__(self, input: _Optional[_Union[_stream_pb2.StringsInfo, _Mapping]] = ..., compression: _Optional[_Union[_stream_pb2.Compression, str]] = ..., element_shape: _Optional[_Union[_xla_data_pb2.Shape, _Mapping]] = ..., big_endian: bool = ...) -> None: ...

class DecompressHeader(_message.Message):
    __slots__ = ("source", "compression")
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    COMPRESSION_FIELD_NUMBER: _ClassVar[int]
    source: _stream_pb2.Source
    compression: _stream_pb2.Compression
    def __init__(self, source: _Optional[_Union[_stream_pb2.Source, _Mapping]] = ..., compression: _Optional[_Union[_stream_pb2.Compression, str]] = ...) -> None: ...

class BytesHeader(_message.Message):
    __slots__ = ("size",)
    SIZE_FIELD_NUMBER: _ClassVar[int]
    size: int
    def __init__(self, size: _Optional[int] = ...) -> None: ...

class EncodeStringListRequest(_message.Message):
    __slots__ = ("strings",)
    STRINGS_FIELD_NUMBER: _ClassVar[int]
    strings: _stream_pb2.StringTensor
    def __init__(self, strings: _Optional[_Union[_stream_pb2.StringTensor, _Mapping]] = ...) -> None: ...

class EncodeStringListResponse(_message.Message):
    __slots__ = ("encoded",)
    ENCODED_FIELD_NUMBER: _ClassVar[int]
    encoded: bytes
    def __init__(self, encoded: _Optional[bytes] = ...) -> None: ...

class DecodeStringListRequest(_message.Message):
    __slots__ = ("source", "count", "offsets_only")
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    OFFSETS_ONLY_FIELD_NUMBER: _ClassVar[int]
    source: _stream_pb2.Source
    count: int
    offsets_only: bool
    def __init__(self, source: _Optional[_Union[_stream_pb2.Source, _Mapping]] = ..., count: _Optional[int] = ..., offsets_only: bool = ...) -> None: ...

class DecodeStringListResponse(_message.Message):
    __slots__ = ("strings",)
    STRINGS_FIELD_NUMBER: _ClassVar[int]
    strings: _stream_pb2.StringTensor
    def __init__(self, strings: _Optional[_Union[_stream_pb2.StringTensor, _Mapping]] = ...) -> None: ...

class DecoderParseExamplesRequest(_message.Message):
    __slots__ = ("examples", "features")
    EXAMPLES_FIELD_NUMBER: _ClassVar[int]
    FEATURES_FIELD_NUMBER: _ClassVar[int]
    examples: _containers.RepeatedScalarFieldContainer[bytes]
    features: _containers.RepeatedCompositeFieldContainer[_records_pb2.Feature]
    def __init__(self, examples: _Optional[_Iterable[bytes]] = ..., features: _Optional[_Iterable[_Union[_records_pb2.Feature, _Mapping]]] = ...) -> None: ...

class DecoderParseExamplesResponse(_message.Message):
    __slots__ = ("tensors",)
    class TensorsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: Tensor
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Tensor, _Mapping]] = ...) -> None: ...
    TENSORS_FIELD_NUMBER: _ClassVar[int]
    tensors: _containers.MessageMap[str, Tensor]
    def __init__(self, tensors: _Optional[_Mapping[str, Tensor]] = ...) -> None: ...

class DecodeImagesRequest(_message.Message):
    __slots__ = ("images", "image")
    IMAGES_FIELD_NUMBER: _ClassVar[int]
    IMAGE_FIELD_NUMBER: _ClassVar[int]
    images: _containers.RepeatedScalarFieldContainer[bytes]
    image: _images_pb2.Image
    def __init__(self, images: _Optional[_Iterable[bytes]] = ..., image: _Optional[_Union[_images_pb2.Image, _Mapping]] = ...) -> None: ...

class DecodeImagesResponse(_message.Message):
    __slots__ = ("tensors",)
    class TensorsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: Tensor
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Tensor, _Mapping]] = ...) -> None: ...
    TENSORS_FIELD_NUMBER: _ClassVar[int]
    tensors: _containers.MessageMap[str, Tensor]
    def __init__(self, tensors: _Optional[_Mapping[str, Tensor]] = ...) -> None: ...

class Tensor(_message.Message):
    __slots__ = ("type", "dimensions", "data", "strings", "row_splits", "record_dimensions")
    TYPE_FIELD_NUMBER: _ClassVar[int]
    DIMENSIONS_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    STRINGS_FIELD_NUMBER: _ClassVar[int]
    ROW_SPLITS_FIELD_NUMBER: _ClassVar[int]
    RECORD_DIMENSIONS_FIELD_NUMBER: _ClassVar[int]
    type: str
    dimensions: _containers.RepeatedScalarFieldContainer[int]
    data: bytes
    strings: _containers.RepeatedScalarFieldContainer[bytes]
    row_splits: _containers.RepeatedCompositeFieldContainer[RowSplits]
    record_dimensions: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, type: _Optional[str] = ..., dimensions: _Optional[_Iterable[int]] = ..., data: _Optional[bytes] = ..., strings: _Optional[_Iterable[bytes]] = ..., row_splits: _Optional[_Iterable[_Union[RowSplits, _Mapping]]] = ..., record_dimensions: _Optional[_Iterable[int]] = ...) -> None: ...

class RowSplits(_message.Message):
    __slots__ = ("splits",)
    SPLITS_FIELD_NUMBER: _ClassVar[int]
    splits: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, splits: _Optional[_Iterable[int]] = ...) -> None: ...

class ReadLiteralStreamRequest(_message.Message):
    __slots__ = ("header", "chunk", "end")
    HEADER_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    header: ReadLiteralRequest
    chunk: bytes
    end: _stream_pb2.End
    def __init__(self, header: _Optional[_Union[ReadLiteralRequest, _Mapping]] = ..., chunk: _Optional[bytes] = ..., end: _Optional[_Union[_stream_pb2.End, _Mapping]] = ...) -> None: ...

class ReadLiteralStreamResponse(_message.Message):
    __slots__ = ("header", "chunk", "end")
    HEADER_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    header: LiteralHeader
    chunk: bytes
    end: _stream_pb2.End
    def __init__(self, header: _Optional[_Union[LiteralHeader, _Mapping]] = ..., chunk: _Optional[bytes] = ..., end: _Optional[_Union[_stream_pb2.End, _Mapping]] = ...) -> None: ...

class DecodeCompressedStreamRequest(_message.Message):
    __slots__ = ("header", "chunk", "end")
    HEADER_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    header: DecodeCompressedHeader
    chunk: bytes
    end: _stream_pb2.End
    def __init__(self, header: _Optional[_Union[DecodeCompressedHeader, _Mapping]] = ..., chunk: _Optional[bytes] = ..., end: _Optional[_Union[_stream_pb2.End, _Mapping]] = ...) -> None: ...

class DecodeCompressedStreamResponse(_message.Message):
    __slots__ = ("header", "chunk", "end")
    HEADER_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    header: DecodedRun
    chunk: bytes
    end: _stream_pb2.End
    def __init__(self, header: _Optional[_Union[DecodedRun, _Mapping]] = ..., chunk: _Optional[bytes] = ..., end: _Optional[_Union[_stream_pb2.End, _Mapping]] = ...) -> None: ...

class DecodeArraysStreamRequest(_message.Message):
    __slots__ = ("header", "chunk", "end")
    HEADER_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    header: DecodeArraysHeader
    chunk: bytes
    end: _stream_pb2.End
    def __init__(self, header: _Optional[_Union[DecodeArraysHeader, _Mapping]] = ..., chunk: _Optional[bytes] = ..., end: _Optional[_Union[_stream_pb2.End, _Mapping]] = ...) -> None: ...

class DecodeArraysStreamResponse(_message.Message):
    __slots__ = ("header", "chunk", "end")
    HEADER_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    header: _stream_pb2.TensorInfo
    chunk: bytes
    end: _stream_pb2.End
    def __init__(self, header: _Optional[_Union[_stream_pb2.TensorInfo, _Mapping]] = ..., chunk: _Optional[bytes] = ..., end: _Optional[_Union[_stream_pb2.End, _Mapping]] = ...) -> None: ...

class DecompressStreamRequest(_message.Message):
    __slots__ = ("header", "chunk", "end")
    HEADER_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    header: DecompressHeader
    chunk: bytes
    end: _stream_pb2.End
    def __init__(self, header: _Optional[_Union[DecompressHeader, _Mapping]] = ..., chunk: _Optional[bytes] = ..., end: _Optional[_Union[_stream_pb2.End, _Mapping]] = ...) -> None: ...

class DecompressStreamResponse(_message.Message):
    __slots__ = ("header", "chunk", "end")
    HEADER_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    header: BytesHeader
    chunk: bytes
    end: _stream_pb2.End
    def __init__(self, header: _Optional[_Union[BytesHeader, _Mapping]] = ..., chunk: _Optional[bytes] = ..., end: _Optional[_Union[_stream_pb2.End, _Mapping]] = ...) -> None: ...

class EncodeStringListStreamRequest(_message.Message):
    __slots__ = ("header", "chunk", "end")
    HEADER_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    header: _stream_pb2.StringsInfo
    chunk: bytes
    end: _stream_pb2.End
    def __init__(self, header: _Optional[_Union[_stream_pb2.StringsInfo, _Mapping]] = ..., chunk: _Optional[bytes] = ..., end: _Optional[_Union[_stream_pb2.End, _Mapping]] = ...) -> None: ...

class EncodeStringListStreamResponse(_message.Message):
    __slots__ = ("header", "chunk", "end")
    HEADER_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    header: BytesHeader
    chunk: bytes
    end: _stream_pb2.End
    def __init__(self, header: _Optional[_Union[BytesHeader, _Mapping]] = ..., chunk: _Optional[bytes] = ..., end: _Optional[_Union[_stream_pb2.End, _Mapping]] = ...) -> None: ...

class DecodeStringListStreamRequest(_message.Message):
    __slots__ = ("header", "chunk", "end")
    HEADER_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    header: DecodeStringListRequest
    chunk: bytes
    end: _stream_pb2.End
    def __init__(self, header: _Optional[_Union[DecodeStringListRequest, _Mapping]] = ..., chunk: _Optional[bytes] = ..., end: _Optional[_Union[_stream_pb2.End, _Mapping]] = ...) -> None: ...

class DecodeStringListStreamResponse(_message.Message):
    __slots__ = ("header", "chunk", "end")
    HEADER_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    header: _stream_pb2.TensorInfo
    chunk: bytes
    end: _stream_pb2.End
    def __init__(self, header: _Optional[_Union[_stream_pb2.TensorInfo, _Mapping]] = ..., chunk: _Optional[bytes] = ..., end: _Optional[_Union[_stream_pb2.End, _Mapping]] = ...) -> None: ...

class ParseTensorStreamRequest(_message.Message):
    __slots__ = ("header", "chunk", "end")
    HEADER_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    header: _stream_pb2.Source
    chunk: bytes
    end: _stream_pb2.End
    def __init__(self, header: _Optional[_Union[_stream_pb2.Source, _Mapping]] = ..., chunk: _Optional[bytes] = ..., end: _Optional[_Union[_stream_pb2.End, _Mapping]] = ...) -> None: ...

class ParseTensorStreamResponse(_message.Message):
    __slots__ = ("header", "chunk", "end")
    HEADER_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    header: _stream_pb2.TensorInfo
    chunk: bytes
    end: _stream_pb2.End
    def __init__(self, header: _Optional[_Union[_stream_pb2.TensorInfo, _Mapping]] = ..., chunk: _Optional[bytes] = ..., end: _Optional[_Union[_stream_pb2.End, _Mapping]] = ...) -> None: ...
