from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Fit(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    FIT_UNSPECIFIED: _ClassVar[Fit]
    FIT_PAD: _ClassVar[Fit]
    FIT_CENTER_CROP: _ClassVar[Fit]
    FIT_RANDOM_CROP: _ClassVar[Fit]

class ResizeMethod(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    RESIZE_METHOD_UNSPECIFIED: _ClassVar[ResizeMethod]
    RESIZE_METHOD_NEAREST: _ClassVar[ResizeMethod]
    RESIZE_METHOD_BICUBIC: _ClassVar[ResizeMethod]
    RESIZE_METHOD_LANCZOS3: _ClassVar[ResizeMethod]
    RESIZE_METHOD_AREA: _ClassVar[ResizeMethod]
FIT_UNSPECIFIED: Fit
FIT_PAD: Fit
FIT_CENTER_CROP: Fit
FIT_RANDOM_CROP: Fit
RESIZE_METHOD_UNSPECIFIED: ResizeMethod
RESIZE_METHOD_NEAREST: ResizeMethod
RESIZE_METHOD_BICUBIC: ResizeMethod
RESIZE_METHOD_LANCZOS3: ResizeMethod
RESIZE_METHOD_AREA: ResizeMethod

class Image(_message.Message):
    __slots__ = ("height", "width", "channels", "type", "fit", "min_scale", "max_scale", "flip", "method", "antialias", "is_dct_accurate", "is_size_stored", "takes_float_pixels")
    HEIGHT_FIELD_NUMBER: _ClassVar[int]
    WIDTH_FIELD_NUMBER: _ClassVar[int]
    CHANNELS_FIELD_NUMBER: _ClassVar[int]
    TYPE_FIELD_NUMBER: _ClassVar[int]
    FIT_FIELD_NUMBER: _ClassVar[int]
    MIN_SCALE_FIELD_NUMBER: _ClassVar[int]
    MAX_SCALE_FIELD_NUMBER: _ClassVar[int]
    FLIP_FIELD_NUMBER: _ClassVar[int]
    METHOD_FIELD_NUMBER: _ClassVar[int]
    ANTIALIAS_FIELD_NUMBER: _ClassVar[int]
    IS_DCT_ACCURATE_FIELD_NUMBER: _ClassVar[int]
    IS_SIZE_STORED_FIELD_NUMBER: _ClassVar[int]
    TAKES_FLOAT_PIXELS_FIELD_NUMBER: _ClassVar[int]
    height: int
    width: int
    channels: int
    type: str
    fit: Fit
    min_scale: float
    max_scale: float
    flip: bool
    method: ResizeMethod
    antialias: bool
    is_dct_accurate: bool
    is_size_stored: bool
    takes_float_pixels: bool
    def __init__(self, height: _Optional[int] = ..., width: _Optional[int] = ..., channels: _Optional[int] = ..., type: _Optional[str] = ..., fit: _Optional[_Union[Fit, str]] = ..., min_scale: _Optional[float] = ..., max_scale: _Optional[float] = ..., flip: bool = ..., method: _Optional[_Union[ResizeMethod, str]] = ..., antialias: bool = ..., is_dct_accurate: bool = ..., is_size_stored: bool = ..., takes_float_pixels: bool = ...) -> None: ...
