"""Every parser counts against its limits before it builds."""

import io
import struct
import zipfile

import numpy as np
import pytest

import shapewire as sw
from testkit.dump_files import described, npz, safetensors_file
from testkit.support import MIB, connected, field, measures_memory

TOO_MANY = 100_001
SCALAR_SHAPE = field(2, 11) + field(5, b"")
SCALAR = field(1, SCALAR_SHAPE) + field(8, bytes(4))


def serialized_tuple():
    shape = field(2, 13) + field(4, SCALAR_SHAPE) * TOO_MANY
    return struct.pack("<Q", len(shape)) + shape + bytes(4 * TOO_MANY)


def archive():
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as written:
        written.writestr("a.npy", b"")
        written.filelist *= TOO_MANY
    return file.getvalue()


CROWDED = {
    "serialized tuple": serialized_tuple,
    "tuple proto": lambda: field(1, field(2, 13) + field(4, SCALAR_SHAPE) * TOO_MANY),
    "snapshot": lambda: field(1, field(1, b"")) + field(2, SCALAR) * TOO_MANY,
    "HLO tuple": lambda: b"c = (" + b"s8[]," * TOO_MANY + b"s8[]) constant((1))",
    "npz": archive,
    "safetensors": lambda: safetensors_file(
        dict.fromkeys(range(TOO_MANY), described("U8", [0], 0, 0)), b""
    ),
}


@pytest.mark.parametrize("name", CROWDED)
def test_too_many_tensors_are_refused(client, name):
    with pytest.raises(sw.ResourceExhaustedError, match="more than 100000"):
        client.load(CROWDED[name]())


def test_a_small_file_cannot_unfold_past_the_limits(client_with):
    small_files = [
        b"dtype: DT_FLOAT tensor_shape { dim { size: 1000000 } } float_val: 1",
        b"c = f64[200000] constant({" + b"1," * 200_000 + b"})",
        npz(np.savez_compressed, zeros=np.zeros(2 * MIB, "u1")),
        npz(np.savez_compressed, names=np.zeros(2 * MIB, "S1")),
    ]
    with client_with("--max-tensor-bytes", "1MiB") as client:
        for data in small_files:
            with pytest.raises(sw.ResourceExhaustedError, match="--max-tensor-bytes"):
                client.load(data)


def text_snapshot(count):
    shape = f"shape {{ element_type: BF16 dimensions: {count} layout {{ minor_to_major: 0 }} }}"
    escaped = r"\200?" * count  # 1.0
    return f'partitions {{ arguments {{ {shape} bf16s: "{escaped}" }} }}'.encode()


def test_a_text_proto_is_charged_to_the_budget(client_with):
    with client_with("--memory-bytes", "16MiB") as client:
        assert client.load(text_snapshot(MIB))["arguments/0"].shape.dimensions == (MIB,)
        with pytest.raises(sw.ResourceExhaustedError, match="--memory-bytes"):
            client.load(text_snapshot(2 * MIB + MIB // 4))


@measures_memory
def test_a_text_proto_takes_a_few_times_its_size():
    text = text_snapshot(5 * MIB)
    with connected() as (server, client):
        before = server.peak_memory()
        assert (client.load(text)["arguments/0"].to_numpy().view("u2") == 0x3F80).all()
        assert server.peak_memory() - before < 4 * len(text)
