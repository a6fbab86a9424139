"""The Decoder service."""

from shapewire.v1 import decoder_pb2
from shapewire_server.rpc.call import Service
from shapewire_server.services import batches, compressed, literals, tensorflow

DECODER = Service(
    decoder_pb2.DESCRIPTOR.services_by_name["Decoder"],
    {
        "ReadLiteral": literals.read_literal,
        "ReadLiteralStream": literals.read_literal_stream,
        "DecodeCompressed": compressed.decode_compressed,
        "DecodeCompressedStream": compressed.decode_compressed_stream,
        "DecodeArraysStream": compressed.decode_arrays_stream,
        "DecompressStream": compressed.decompress_stream,
        "EncodeStringList": tensorflow.encode_string_list,
        "EncodeStringListStream": tensorflow.encode_string_list_stream,
        "DecodeStringList": tensorflow.decode_string_list,
        "DecodeStringListStream": tensorflow.decode_string_list_stream,
        "ParseTensorStream": tensorflow.parse_tensor_stream,
        "ParseExamples": batches.parse_examples,
        "DecodeImages": batches.decode_images,
    },
)
