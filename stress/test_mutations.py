"""Every parser on damaged copies of good input. `make sanitize` runs this under ASan and UBSan."""

import random
import re
from pathlib import Path

import grpc
import pytest

from shapewire_server.formats.dumps.table import FORMATS
from stress import targets
from stress.call_targets import CALL_TARGETS
from stress.native_seeds import NATIVE_SEEDS
from stress.tensor_files import TENSOR_FILE_TARGETS

MUTATIONS, MUTATIONS_OF_A_CALL = 1500, 200
SLOW_TARGETS = {
    "keras_file": 3,
    "keras_archive": 200,
    "array_record": 500,
    "array_record_footer": 100,
    "cached_offsets": 50,
    "tfds_folder": 50,
    "tfds_writer": 20,
    "image_request": 300,
    "object_graph": 300,
    "episode": 300,
    "cached_steps": 200,
}  # Their numbers of mutations.


def mutated(chance, seeds):
    data = bytearray(chance.choice(seeds)[:4096])
    for _ in range(chance.randint(1, 3)):
        at, other = chance.randint(0, len(data)), chance.choice(seeds)
        start = chance.randint(0, len(other))
        insertions = [b"", chance.randbytes(1), b"\xff" * 9, b"9" * 19, other[start : start + 12]]
        data[at : at + chance.choice([0, 1, 1, 5, len(data)])] = chance.choice(insertions)
    return bytes(data)


@pytest.mark.filterwarnings("ignore:.*invalid.*escape")  # NumPy evaluates an .npy header.
@pytest.mark.parametrize("name", targets.TARGETS)
def test_only_our_own_errors_come_out(name):
    parse, seeds, chance = *targets.TARGETS[name], random.Random(0)
    seeds, refused = seeds(), 0
    count = SLOW_TARGETS.get(name, MUTATIONS_OF_A_CALL if name in CALL_TARGETS else MUTATIONS)
    for data in [*seeds, *(mutated(chance, seeds) for _ in range(count))]:
        refused += isinstance(targets.outcome(parse, data), grpc.StatusCode)
    assert refused < len(seeds) + count


def test_every_format_of_tensor_file_has_a_seed_that_is_read_as_it():
    chosen = TENSOR_FILE_TARGETS.values()
    found = {targets.outcome(parse, seed) for parse, seeds in chosen for seed in seeds()}
    assert FORMATS.keys() - found == set()


def test_every_native_target_has_seeds():
    harness = Path(targets.__file__).with_name("native") / "fuzz.cc"
    assert re.findall(r'"(native_\w+)"', harness.read_text()) == list(NATIVE_SEEDS)
    assert all(seeds() for seeds in NATIVE_SEEDS.values())
