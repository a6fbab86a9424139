# The C++ headers in this folder document each function.
from array import array
from collections.abc import Sequence
from enum import Enum
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

_Output: TypeAlias = NDArray[np.uint8]
_Input: TypeAlias = bytes | bytearray | memoryview | _Output
_Numbers: TypeAlias = NDArray[np.int64]

class OpenFile:
    def __init__(self, descriptor: int, /) -> None: ...
    @property
    def size(self) -> int: ...
    @property
    def ends_checksum(self) -> int: ...
    def size_now(self) -> int: ...
    def read_whole(self, offset: int, out: _Output, /) -> bool: ...
    def read_with_crc(self, offset: int, out: _Output, crc32c: Crc32c, /) -> int | None: ...

class ClosedFile:
    def __init__(self, file: OpenFile, real_path: bytes, path: bytes, /) -> None: ...

def read_extents(file: ClosedFile, starts: _Numbers, ends: _Numbers, out: _Output, /) -> bool: ...
def permute(state: int, items: _Numbers, /) -> None: ...
def blank_bytes(prefix: bytes, size: int, /) -> tuple[bytes, _Output]: ...
def draw_to_end(pool: array[int], count: int, words: NDArray[np.uint32], /) -> tuple[int, int]: ...
def copy_spans(
    data: _Input, starts: _Numbers, ends: _Numbers, out: _Output, targets: _Numbers, /
) -> None: ...

class NumberKind(Enum):
    PRED = 0
    SIGNED = 1
    UNSIGNED = 2
    FLOAT = 3

class NumberFormat:
    def __init__(
        self,
        kind: NumberKind,
        bits: int,
        is_complex: bool = False,
        mantissa_bits: int = 0,
        min_exponent: int = 0,
        largest: int = 0,
        infinity: int = 0,
        nan: int = 0,
        has_sign_and_zero: bool = True,
    ) -> None: ...

class LineFault(Enum):
    NONE = 0
    NO_OPENING = 1
    BAD_INDEX = 2
    INDEX_OUTSIDE = 3
    INDEX_COUNT = 4
    NO_CLOSING = 5
    NO_COLON = 6
    BAD_VALUE = 7
    VALUE_OUT_OF_RANGE = 8
    TOO_LONG = 9

def parse_lines(
    text: _Input,
    format: NumberFormat,
    sizes: _Numbers,
    strides: _Numbers,
    newline: int,
    max_line_bytes: int,
    positions: _Numbers,
    values: _Output,
    /,
) -> tuple[int, int, LineFault, int, int]: ...
def scatter(
    positions: _Numbers, values: _Input, size: int, array: _Output, listed: _Output, /
) -> int: ...
def after_space(text: _Input, position: int, /) -> int: ...
def line_and_column(text: _Input, position: int, /) -> tuple[int, int]: ...

class HloStop(Enum):
    PAUSE = 0
    CONSTANT = 1
    END = 2
    CUT_SHORT = 3
    WRONG_BRACKET = 4
    TOO_DEEP = 5
    NO_SHAPE = 6
    NUL = 7

class ConstantFinder:
    def find(self, text: _Input, position: int, budget: int, /) -> tuple[HloStop, int]: ...
    def constant(self) -> tuple[int, int, int, int]: ...
    def ends_with_brace(self) -> bool: ...

class NestedStop(Enum):
    PAUSE = 0
    END = 1
    NO_OPENING = 2
    TOO_FEW = 3
    TOO_MANY = 4
    BAD_VALUE = 5
    VALUE_OUT_OF_RANGE = 6

class NestedParser:
    def __init__(self, format: NumberFormat, sizes: _Numbers, strides: _Numbers, /) -> None: ...
    def parse(
        self, text: _Input, position: int, budget: int, out: _Output, /
    ) -> tuple[NestedStop, int, int]: ...

class TextProtoStop(Enum):
    PAUSE = 0
    END = 1
    NO_NAME = 2
    UNKNOWN_NAME = 3
    NOT_REPEATED = 4
    NO_COLON = 5
    NO_COMMA = 6
    BAD_VALUE = 7
    VALUE_OUT_OF_RANGE = 8
    BAD_ESCAPE = 9
    UNCLOSED_STRING = 10
    CUT_SHORT = 11
    TOO_DEEP = 12

class NameRule:
    def __init__(
        self, name: str, number: int, type: int, is_repeated: bool, target: int, /
    ) -> None: ...

class TypeRules:
    def __init__(self, names: list[NameRule], skips_unknown: bool, /) -> None: ...

class TextProtoRewriter:
    def __init__(
        self, schema: list[TypeRules], f32: NumberFormat, f64: NumberFormat, /
    ) -> None: ...
    def rewrite(
        self, text: _Input, position: int, budget: int, out: _Output, /
    ) -> tuple[TextProtoStop, int]: ...
    def size(self) -> int: ...
    def field_name(self) -> str: ...

def decode_lengths(data: _Input, offsets: _Numbers, /) -> tuple[int, int, bool]: ...
def encode_lengths(offsets: _Numbers, out: _Output, /) -> tuple[int, int]: ...

class Libdeflate:
    def __init__(self, allocate: int, free: int, zlib: int, gzip: int, /) -> None: ...
    def inflate(
        self,
        data: _Input,
        starts: _Numbers,
        ends: _Numbers,
        take_zlib: bool,
        take_gzip: bool,
        out: _Output,
        offsets: _Numbers,
        /,
    ) -> tuple[int, bool]: ...

class ImageFault(Enum):
    NONE = 0
    CUT = 1
    BAD_HEADER = 2
    BAD_DATA = 3
    UNSUPPORTED = 4
    ANIMATED = 5

class ImagePlan:
    def __init__(
        self,
        *,
        height: int,
        width: int,
        channels: int,
        sample_bytes: int,
        fit: int,
        min_scale: float,
        max_scale: float,
        flips: bool,
        method: int,
        antialias: bool,
        takes_float_pixels: bool,
    ) -> None: ...

class ImageWriter:
    def __init__(self, plan: ImagePlan, key: int, library: Libdeflate, /) -> None: ...
    def write(
        self,
        samples: _Input,
        height: int,
        width: int,
        channels: int,
        is_inks: bool,
        item: int,
        out: _Output,
        /,
    ) -> None: ...
    def write_pngs(
        self,
        data: _Input,
        starts: _Numbers,
        ends: _Numbers,
        items: _Numbers,
        out: _Output,
        offsets: _Numbers,
        /,
    ) -> tuple[int, ImageFault]: ...

def read_image_headers(
    data: _Input, starts: _Numbers, ends: _Numbers, table: _Numbers, /
) -> None: ...
def tidy_jpeg(file: _Input, usual: _Input, /) -> tuple[ImageFault, bytes]: ...

class Crc32c:
    def __init__(self, crc32c_extend: int, /) -> None: ...
    def extend(self, crc: int, data: _Input, /) -> int: ...
    @staticmethod
    def join(first: int, second: int, second_size: int, /) -> int: ...

def scan_tensors(
    data: _Input, starts: _Numbers, ends: _Numbers, max_rank: int, table: _Numbers, /
) -> None: ...
def read_tensor_values(
    data: _Input,
    starts: _Numbers,
    ends: _Numbers,
    number: int,
    size: int,
    parts: int,
    least: int,
    most: int,
    out: _Output,
    targets: _Numbers,
    limits: _Numbers,
    /,
) -> tuple[int, int]: ...
def locate_tensor_strings(
    data: _Input,
    starts: _Numbers,
    ends: _Numbers,
    rows: _Numbers,
    string_starts: _Numbers,
    string_ends: _Numbers,
    /,
) -> int: ...

class RecordFinder:
    def __init__(self, crc: Crc32c, /) -> None: ...
    def scan(self, data: _Input, starts: _Numbers, ends: _Numbers, /) -> tuple[int, int, bool]: ...
    def scan_file(
        self,
        file: OpenFile,
        offset: int,
        size: int,
        longest: int,
        starts: _Numbers,
        ends: _Numbers,
        /,
    ) -> int: ...
    def find_header(self, data: _Input, /) -> int: ...

def highway_hash(data: _Input, may_use_avx2: bool = True) -> int: ...

class ChunkFault(Enum):
    NONE = 0
    BLOCK_HASH = 1
    HEADER_HASH = 2
    DATA_HASH = 3
    OVERRUN = 4
    TRANSPOSED = 5
    NOT_AS_LISTED = 6
    MALFORMED = 7

class ChunkChecker:
    def read_only_record(
        self, file: ClosedFile, start: int, end: int, size: int, /
    ) -> tuple[int, bytes] | None: ...
    def check(
        self,
        stored: _Output,
        bounds: _Numbers,
        offsets: _Numbers,
        counts: _Numbers,
        sizes: _Numbers,
        table: _Numbers,
        /,
    ) -> tuple[bool, bool]: ...

def bound_records(
    sizes: _Input,
    sizes_bytes: _Numbers,
    counts: _Numbers,
    values_bytes: _Numbers,
    bounds: _Numbers,
    /,
) -> bool: ...
def read_footer_entries(data: _Input, bounds: _Numbers, table: _Numbers, /) -> bool: ...

class Form(Enum):
    INT64S = 0
    FLOATS = 1
    STRINGS = 2
    RAW = 3
    TENSOR_PROTO = 4

class ColumnPlan:
    def __init__(
        self,
        *,
        form: Form,
        item_size: int,
        sizes: Sequence[int],
        is_ragged: bool,
        is_deferred: bool,
        takes_context: bool,
        takes_zlib: bool,
        takes_gzip: bool,
        cast: NumberFormat | None,
        dtypes: Sequence[int],
        default_blocks: Sequence[bytes] | None,
    ) -> None: ...

class Holders:
    def __init__(
        self, each: tuple[OpenFile | ClosedFile | _Output | None, ...], has_checksums: bool, /
    ) -> None: ...

class Misfit:
    column: int
    step: int
    kind: int
    integer: int | None
    real: float | None

class RecordFault(Enum):
    NONE = 0
    NO_ROOM = 1
    UNREADABLE = 2
    CHECKSUM = 3
    NOT_AS_PLANNED = 4

class RecordPass:
    def run_on_one(
        self, file: ClosedFile | None, memory: _Input, start: int, end: int, room: int, /
    ) -> list[_Output] | None: ...
    def __init__(
        self,
        finder: RecordFinder,
        libdeflate: Libdeflate,
        names: list[bytes],
        plans: list[ColumnPlan],
        /,
    ) -> None: ...
    def run(
        self, ranges: list[tuple[Holders, _Numbers, _Numbers, _Numbers]], room: int, /
    ) -> tuple[RecordFault, int, Misfit, list[_Output]]: ...

class ExampleEncoder:
    def __init__(self, framer: RecordFinder, names: list[bytes], kinds: list[int], /) -> None: ...
    def encode(
        self,
        keys: Sequence[tuple[NDArray[np.generic], _Numbers, _Numbers] | None],
        ends: _Numbers,
        /,
    ) -> _Output: ...
    def encode_numbers(self, lists: list[NDArray[np.generic]], /) -> bytes: ...

def cast_integers(values: _Numbers, format: NumberFormat, out: _Output, /) -> int: ...
def locate_features(
    data: _Input, starts: _Numbers, ends: _Numbers, map: int, names: list[bytes], table: _Numbers, /
) -> int: ...
def locate_steps(data: _Input, starts: _Numbers, ends: _Numbers, table: _Numbers, /) -> bool: ...
def locate_strings(
    data: _Input, starts: _Numbers, ends: _Numbers, are_steps: bool, table: _Numbers, /
) -> None: ...
def find_feature_names(
    data: _Input, starts: _Numbers, ends: _Numbers, map: int, most: int, /
) -> list[tuple[int, int]]: ...

class StepIndexer:
    def __init__(self, finder: RecordFinder, crc: Crc32c, /) -> None: ...
    def index(
        self, records: tuple[Holders, _Numbers, _Numbers, _Numbers], sizes: _Numbers, /
    ) -> tuple[RecordFault, int, _Output]: ...

class KeyWindow:
    def __init__(
        self,
        name: bytes,
        takes_context: bool,
        width: int,
        offsets: Sequence[int],
        gives_feature_list: bool,
        mask_name: bytes,
        /,
    ) -> None: ...

class EpisodeFile:
    def __init__(
        self,
        index: ClosedFile | _Output,
        data: ClosedFile | None,
        table: _Numbers,
        first_steps: _Numbers,
        /,
    ) -> None: ...
    def count_values(self, keys: Sequence[KeyWindow], out: _Numbers, /) -> bool: ...

class StepWindows:
    def __init__(
        self, crc: Crc32c, keys: Sequence[KeyWindow], episode_name: str, step_name: str, /
    ) -> None: ...

class StepPortion:
    count: int
    stored_bytes: int
    record_bytes: int
    def __init__(
        self, windows: StepWindows, files: tuple[EpisodeFile, ...], episode_shifts: list[int], /
    ) -> None: ...
    def plan(self, which: _Numbers, numbers: _Numbers, enough: int, /) -> int: ...
    def extents(self) -> list[list[int]]: ...
    def assemble(
        self, fetched: _Output, bounds: _Numbers, faults: _Numbers, /
    ) -> tuple[int, _Output]: ...
