"""The masked CRC-32C of TensorFlow's checkpoints."""

from __future__ import annotations

from shapewire._base.buffers import ByteArray
from shapewire._base.limits import MIB
from shapewire._base.tasks import Task
from shapewire_server.native.libraries import CRC32C

_BYTES_IN_ONE_STEP = 16 * MIB


def masked(crc: int) -> int:
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def crc_of(data: ByteArray, crc: int = 0) -> Task[int]:
    """Computes an unmasked CRC-32C, going on from `crc`."""
    for at in range(0, len(data), _BYTES_IN_ONE_STEP):
        crc = CRC32C.extend(crc, data[at : at + _BYTES_IN_ONE_STEP])
        yield None
    return crc
