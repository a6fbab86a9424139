"""python -m stress.races [ROUNDS]. Run it through scripts/check-races, under ThreadSanitizer.

Several threads make the same read at once, through one client with several workers. So workers
fill one array or batch together, and calls share decoders, files and the record pass. Then they
share a writer.
"""

import random
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import shapewire as sw
from stress import reads

CALLERS = 4


def share_a_writer(client, callers, folder):
    shares = [list(range(start, reads.RECORDS, 40)) for start in range(40)]
    with sw.write_dataset(folder, reads.FEATURES, shard_bytes=1 << 20) as out:
        list(callers.map(lambda numbers: reads.copy_records(client, numbers, out), shares))
    found = reads.numbers_in(client.dataset(folder).batches(500))
    assert sorted(found) == list(range(reads.RECORDS))
    print(f"share_a_writer: {len(shares)} times", flush=True)


def main(rounds=3):
    with tempfile.TemporaryDirectory() as folder:
        reads.set_up_own_services(Path(folder))
        with sw.connect() as client, ThreadPoolExecutor(CALLERS) as callers:
            seeds = range(CALLERS * int(rounds))
            for read in reads.READS:
                for call in [callers.submit(read, client, random.Random(seed)) for seed in seeds]:
                    call.result()
                print(f"{read.__name__}: {len(seeds)} times", flush=True)
            share_a_writer(client, callers, Path(folder, "shared"))


if __name__ == "__main__":
    main(*sys.argv[1:])
