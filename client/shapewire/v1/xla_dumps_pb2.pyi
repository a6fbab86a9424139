from shapewire.v1 import xla_data_pb2 as _xla_data_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Unread(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class HloProto(_message.Message):
    __slots__ = ("hlo_module", "buffer_assignment")
    HLO_MODULE_FIELD_NUMBER: _ClassVar[int]
    BUFFER_ASSIGNMENT_FIELD_NUMBER: _ClassVar[int]
    hlo_module: HloModule
    buffer_assignment: Unread
    def __init__(self, hlo_module: _Optional[_Union[HloModule, _Mapping]] = ..., buffer_assignment: _Optional[_Union[Unread, _Mapping]] = ...) -> None: ...

class HloModule(_message.Message):
    __slots__ = ("name", "entry_computation_name", "computations")
    NAME_FIELD_NUMBER: _ClassVar[int]
    ENTRY_COMPUTATION_NAME_FIELD_NUMBER: _ClassVar[int]
    COMPUTATIONS_FIELD_NUMBER: _ClassVar[int]
    name: str
    entry_computation_name: str
    computations: _containers.RepeatedCompositeFieldContainer[HloComputation]
    def __init__(self, name: _Optional[str] = ..., entry_computation_name: _Optional[str] = ..., computations: _Optional[_Iterable[_Union[HloComputation, _Mapping]]] = ...) -> None: ...

class HloComputation(_message.Message):
    __slots__ = ("instructions",)
    INSTRUCTIONS_FIELD_NUMBER: _ClassVar[int]
    instructions: _containers.RepeatedCompositeFieldContainer[HloInstruction]
    def __init__(self, instructions: _Optional[_Iterable[_Union[HloInstruction, _Mapping]]] = ...) -> None: ...

class HloInstruction(_message.Message):
    __slots__ = ("name", "opcode", "literal")
    NAME_FIELD_NUMBER: _ClassVar[int]
    OPCODE_FIELD_NUMBER: _ClassVar[int]
    LITERAL_FIELD_NUMBER: _ClassVar[int]
    name: str
    opcode: str
    literal: _xla_data_pb2.Literal
    def __init__(self, name: _Optional[str] = ..., opcode: _Optional[str] = ..., literal: _Optional[_Union[_xla_data_pb2.Literal, _Mapping]] = ...) -> None: ...

class HloSnapshot(_message.Message):
    __slots__ = ("hlo", "arguments", "result", "execution_platform")
    class ProgramShape(_message.Message):
        __slots__ = ("parameters", "result")
        PARAMETERS_FIELD_NUMBER: _ClassVar[int]
        RESULT_FIELD_NUMBER: _ClassVar[int]
        parameters: _containers.RepeatedCompositeFieldContainer[_xla_data_pb2.Shape]
        result: _xla_data_pb2.Shape
        def __init__(self, parameters: _Optional[_Iterable[_Union[_xla_data_pb2.Shape, _Mapping]]] = ..., result: _Optional[_Union[_xla_data_pb2.Shape, _Mapping]] = ...) -> None: ...
    class Metadata(_message.Message):
        __slots__ = ("op_name",)
        OP_NAME_FIELD_NUMBER: _ClassVar[int]
        op_name: str
        def __init__(self, op_name: _Optional[str] = ...) -> None: ...
    class Instruction(_message.Message):
        __slots__ = ("opcode", "metadata", "parameter_number")
        OPCODE_FIELD_NUMBER: _ClassVar[int]
        METADATA_FIELD_NUMBER: _ClassVar[int]
        PARAMETER_NUMBER_FIELD_NUMBER: _ClassVar[int]
        opcode: str
        metadata: HloSnapshot.Metadata
        parameter_number: int
        def __init__(self, opcode: _Optional[str] = ..., metadata: _Optional[_Union[HloSnapshot.Metadata, _Mapping]] = ..., parameter_number: _Optional[int] = ...) -> None: ...
    class Computation(_message.Message):
        __slots__ = ("name", "instructions")
        NAME_FIELD_NUMBER: _ClassVar[int]
        INSTRUCTIONS_FIELD_NUMBER: _ClassVar[int]
        name: str
        instructions: _containers.RepeatedCompositeFieldContainer[HloSnapshot.Instruction]
        def __init__(self, name: _Optional[str] = ..., instructions: _Optional[_Iterable[_Union[HloSnapshot.Instruction, _Mapping]]] = ...) -> None: ...
    class Module(_message.Message):
        __slots__ = ("entry_computation_name", "computations", "host_program_shape")
        ENTRY_COMPUTATION_NAME_FIELD_NUMBER: _ClassVar[int]
        COMPUTATIONS_FIELD_NUMBER: _ClassVar[int]
        HOST_PROGRAM_SHAPE_FIELD_NUMBER: _ClassVar[int]
        entry_computation_name: str
        computations: _containers.RepeatedCompositeFieldContainer[HloSnapshot.Computation]
        host_program_shape: HloSnapshot.ProgramShape
        def __init__(self, entry_computation_name: _Optional[str] = ..., computations: _Optional[_Iterable[_Union[HloSnapshot.Computation, _Mapping]]] = ..., host_program_shape: _Optional[_Union[HloSnapshot.ProgramShape, _Mapping]] = ...) -> None: ...
    class Program(_message.Message):
        __slots__ = ("hlo_module",)
        HLO_MODULE_FIELD_NUMBER: _ClassVar[int]
        hlo_module: HloSnapshot.Module
        def __init__(self, hlo_module: _Optional[_Union[HloSnapshot.Module, _Mapping]] = ...) -> None: ...
    HLO_FIELD_NUMBER: _ClassVar[int]
    ARGUMENTS_FIELD_NUMBER: _ClassVar[int]
    RESULT_FIELD_NUMBER: _ClassVar[int]
    EXECUTION_PLATFORM_FIELD_NUMBER: _ClassVar[int]
    hlo: HloSnapshot.Program
    arguments: _containers.RepeatedCompositeFieldContainer[_xla_data_pb2.Literal]
    result: _xla_data_pb2.Literal
    execution_platform: str
    def __init__(self, hlo: _Optional[_Union[HloSnapshot.Program, _Mapping]] = ..., arguments: _Optional[_Iterable[_Union[_xla_data_pb2.Literal, _Mapping]]] = ..., result: _Optional[_Union[_xla_data_pb2.Literal, _Mapping]] = ..., execution_platform: _Optional[str] = ...) -> None: ...

class HloUnoptimizedSnapshot(_message.Message):
    __slots__ = ("hlo_module", "partitions", "version")
    HLO_MODULE_FIELD_NUMBER: _ClassVar[int]
    PARTITIONS_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    hlo_module: HloSnapshot.Module
    partitions: _containers.RepeatedCompositeFieldContainer[HloInputs]
    version: int
    def __init__(self, hlo_module: _Optional[_Union[HloSnapshot.Module, _Mapping]] = ..., partitions: _Optional[_Iterable[_Union[HloInputs, _Mapping]]] = ..., version: _Optional[int] = ...) -> None: ...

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
