"""Small files of tensors, made without the product."""

import io
import json
import struct

import numpy as np


def values(client, data, **options):
    loaded = client.load(data.encode() if isinstance(data, str) else data, **options)
    return {name: np.asarray(tensor).tolist() for name, tensor in loaded.items()}


def npy(array, **options):
    file = io.BytesIO()
    np.save(file, array, **options)
    return file.getvalue()


def npz(save=np.savez, **arrays):
    file = io.BytesIO()
    save(file, **arrays)
    return file.getvalue()


def safetensors_file(header, body, padding=b""):
    text = padding + json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + body


def described(dtype, shape, start, end):
    return {"dtype": dtype, "shape": shape, "data_offsets": [start, end]}
