"""The codecs, which turn the values that a key stores into tensors.

To add one, write a `Codec` in a file here, and give it a row below and in the SDK's `ENCODINGS`.
"""

from shapewire_server.records.codecs.contract import Codec
from shapewire_server.records.codecs.lists import ListCodec
from shapewire_server.records.codecs.raw import RawCodec, RawWithShapeCodec
from shapewire_server.records.codecs.tensor_proto import TensorProtoCodec

# By a feature's encoding. To infer one, `inspect` asks each in this order.
CODECS: dict[str | None, Codec] = {
    None: ListCodec(),
    "tensor_proto": TensorProtoCodec(),
    "raw": RawCodec(),
    "raw_with_shape": RawWithShapeCodec(),
}
