"""Small files of tensors, made without the product."""

import io
import json
import struct
import zipfile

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


def keras_weights(layers, change=lambda file: None):
    """A .weights.h5 file. `layers` has each layer's path, its name or None, and its arrays."""
    import h5py

    data = io.BytesIO()
    with h5py.File(data, "w") as file:
        for path, name, arrays in layers:
            group = file.create_group(f"{path}/vars")
            if name:
                group.attrs["name"] = name
            for position, array in enumerate(arrays):
                group[str(position)] = array
        change(file)
    return data.getvalue()


def keras_archive(weights, compression=zipfile.ZIP_STORED):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", compression) as archive:
        archive.writestr("metadata.json", "{}")
        archive.writestr("model.weights.h5", weights)
    return data.getvalue()
