"""Every fixed limit, for the SDK and the server alike. `docs/deployment.md` explains them."""

KIB = 1 << 10
MIB = 1 << 20
GIB = 1 << 30

CHUNK_BYTES = 1 * MIB
MAX_MESSAGE_BYTES = 4 * MIB  # gRPC's default, which clients in other languages will have.
MAX_PROTOBUF_BYTES = 2 * GIB - 1  # What protobuf's own libraries read.
MAX_HEADER_BYTES = 256 * MIB  # Over several frames: a long list of files, or a large default.
MAX_ERROR_BYTES = 2000  # Past about 8 KB, gRPC may replace the status with its own.

MAX_RANK = 254  # As in TensorFlow.
MAX_TUPLE_DEPTH = 64
MAX_SHAPE_CHARACTERS = 1 * MIB
MAX_ARRAY_SHAPE_BYTES = 64 * KIB  # As a message. The highest rank takes 4 KiB.
MAX_LINE_BYTES = 64 * KIB
MAX_LENGTH_BYTES = 5  # Of a varint in a string list.
MAX_ZSTD_WINDOW_BYTES = 128 * MIB  # As in the zstd command.

DEFAULT_MAX_TENSOR_BYTES = 4 * GIB
DEFAULT_BACKLOG = 256
DEFAULT_STALL_SECONDS = 60.0
DEFAULT_GRACE_SECONDS = 25.0
MIN_MEMORY_BYTES = 4 * MIB
KEEPALIVE_SECONDS = 15  # A silent peer is pinged after this long. The SDK waits as long again.

MAX_FILES = 100_000
MAX_STORE_REQUESTS = 128  # In flight, in one process.
MAX_FILE_RECORDS = 1 << 44  # The sum over all files then fits 63 bits.
MAX_FEATURES = 4096
MAX_IMAGE_PIXELS = 1 << 28  # 16,384 on each side. The largest phone photos have 200 million.
MAX_JPEG_SCANS = 500  # Encoders write about ten.
MAX_TFDS_FILE_BYTES = 64 * MIB  # Of its JSON, or of a list of label names.
MAX_DUMP_TENSORS = 100_000
MAX_SAFETENSORS_HEADER_BYTES = 32 * MIB
MAX_CHECKPOINT_INDEX_BYTES = 128 * MIB
MAX_OBJECT_GRAPH_BYTES = 128 * MIB
MAX_CHECKPOINT_SLICES = 1_000_000
MAX_SLICES_OF_TENSOR = 10_000
MAX_TENSOR_NAME_BYTES = 4 * KIB
MAX_SAFETENSORS_SHARDS = 10_000
MAX_HDF5_OBJECTS = 500_000  # Groups, datasets and links.
MAX_HDF5_DEPTH = 64
MAX_KERAS_CONFIG_BYTES = 32 * MIB

DEFAULT_MAX_QUEUES = 1024
MAX_QUEUE_NAME_BYTES = 255
MAX_QUEUE_SPEC_BYTES = 3500  # About 200 components. A list of 1,024 queues fits one message.
MAX_QUEUE_WAITERS = 10_000
MAX_UNADMITTED_READS = 256
IDLE_STREAM_SECONDS = 1  # How long an Enqueue or Dequeue stream stays open for another request.
MAX_REQUEST_ID_BYTES = 64
# A broken connection shows within twice the keepalive, the SDK then tries to learn the outcome
# for RECOVERY_SECONDS, and the server remembers it for longer than the two together.
RECOVERY_SECONDS = 20
REPLAY_SECONDS = 60
# The same for a stored queue, whose server may be away for a whole rollout.
DURABLE_RECOVERY_SECONDS = 300
DURABLE_REPLAY_SECONDS = 360
