from shapewire.v1 import xla_data_pb2 as _xla_data_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class HloSnapshot(_message.Message):
    __slots__ = ("arguments", "result")
    ARGUMENTS_FIELD_NUMBER: _ClassVar[int]
    RESULT_FIELD_NUMBER: _ClassVar[int]
    arguments: _containers.RepeatedCompositeFieldContainer[_xla_data_pb2.Literal]
    result: _xla_data_pb2.Literal
    def __init__(self, arguments: _Optional[_Iterable[_Union[_xla_data_pb2.Literal, _Mapping]]] = ..., result: _Optional[_Union[_xla_data_pb2.Literal, _Mapping]] = ...) -> None: ...

class HloUnoptimizedSnapshot(_message.Message):
    __slots__ = ("partitions",)
    PARTITIONS_FIELD_NUMBER: _ClassVar[int]
    partitions: _containers.RepeatedCompositeFieldContainer[HloInputs]
    def __init__(self, partitions: _Optional[_Iterable[_Union[HloInputs, _Mapping]]] = ...) -> None: ...

class HloInputs(_message.Message):
    __slots__ = ("arguments", "arguments_descriptors")
    ARGUMENTS_FIELD_NUMBER: _ClassVar[int]
    ARGUMENTS_DESCRIPTORS_FIELD_NUMBER: _ClassVar[int]
    arguments: _containers.RepeatedCompositeFieldContainer[_xla_data_pb2.Literal]
    arguments_descriptors: _containers.RepeatedCompositeFieldContainer[LiteralDescriptor]
    def __init__(self, arguments: _Optional[_Iterable[_Union[_xla_data_pb2.Literal, _Mapping]]] = ..., arguments_descriptors: _Optional[_Iterable[_Union[LiteralDescriptor, _Mapping]]] = ...) -> None: ...

class LiteralDescriptor(_message.Message):
    __slots__ = ("argument_size_bytes",)
    ARGUMENT_SIZE_BYTES_FIELD_NUMBER: _ClassVar[int]
    argument_size_bytes: int
    def __init__(self, argument_size_bytes: _Optional[int] = ...) -> None: ...

class RunHloModuleLiterals(_message.Message):
    __slots__ = ("iterations",)
    ITERATIONS_FIELD_NUMBER: _ClassVar[int]
    iterations: _containers.RepeatedCompositeFieldContainer[RunHloModuleIteration]
    def __init__(self, iterations: _Optional[_Iterable[_Union[RunHloModuleIteration, _Mapping]]] = ...) -> None: ...

class RunHloModuleIteration(_message.Message):
    __slots__ = ("arguments", "result", "reference_result")
    ARGUMENTS_FIELD_NUMBER: _ClassVar[int]
    RESULT_FIELD_NUMBER: _ClassVar[int]
    REFERENCE_RESULT_FIELD_NUMBER: _ClassVar[int]
    arguments: _containers.RepeatedCompositeFieldContainer[_xla_data_pb2.Literal]
    result: _xla_data_pb2.Literal
    reference_result: _xla_data_pb2.Literal
    def __init__(self, arguments: _Optional[_Iterable[_Union[_xla_data_pb2.Literal, _Mapping]]] = ..., result: _Optional[_Union[_xla_data_pb2.Literal, _Mapping]] = ..., reference_result: _Optional[_Union[_xla_data_pb2.Literal, _Mapping]] = ...) -> None: ...
