"""The example that ends each command's help."""

EXAMPLES = {
    "read": "shapewire read weights.bin --shape 'bf16[2,3]{0,1}' -o weights.safetensors",
    "decompress": "shapewire decompress records.gz -o records",
    "inspect": "shapewire inspect model",
    "head": "shapewire head train.tfrecord -n 2",
    "index": "shapewire index '*.tfrecord'",
    "convert": "shapewire convert model model.safetensors --exclude '*/labels/*'",
    "diff": "shapewire diff literal.txt literal.npy --atol 1e-6",
    "queues": "shapewire queues list --server 127.0.0.1:50051",
    "health": "shapewire health --server 127.0.0.1:50051",
}
