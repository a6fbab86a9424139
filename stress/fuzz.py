"""python -m stress.fuzz FOLDER [SECONDS [TARGET...]]. Run it through scripts/fuzz.

Each target runs under libFuzzer in a process of its own: a native one in FOLDER/native, and a
Python one through atheris.
"""

import functools
import io
import multiprocessing
import os
import random
import re
import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stderr
from pathlib import Path

import atheris
import psutil

# It would name each module that it instruments.
with (
    redirect_stderr(io.StringIO()),
    atheris.instrument_imports(include=["shapewire", "shapewire_server"]),
):
    import shapewire_server.in_process  # noqa: F401  A client would import this too late.
    from stress import targets
    from stress.json_mutations import mutated_json
    from stress.native_seeds import NATIVE_SEEDS

MOST_MIB = 256
CHOICE_BYTES = 16  # As in native/harness.h.


def fuzz(folder, name, seconds):
    """It ends the process."""
    log = os.open(folder / f"{name}.log", os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o644)
    os.dup2(log, 1)
    os.dup2(log, 2)
    corpus = folder / name
    corpus.mkdir(exist_ok=True)
    for index, seed in enumerate(seeds_of(name)):
        (corpus / f"seed-{index}").write_bytes(seed)
    limits = ["-max_len=4096", "-timeout=10", f"-max_total_time={seconds}"]
    arguments = [str(corpus), f"-artifact_prefix={corpus}-", *limits]
    if name in NATIVE_SEEDS:
        os.environ.update(FUZZ_TARGET=name, LLVM_PROFILE_FILE=f"{corpus}.profraw")
        os.execl(folder / "native", name, *arguments, f"-malloc_limit_mb={MOST_MIB}")
    most = psutil.Process().memory_info().data + (MOST_MIB << 20)
    resource.setrlimit(resource.RLIMIT_DATA, (most, most))
    parse, _ = targets.TARGETS[name]
    target = functools.partial(keeping_failure, parse, f"{corpus}-failure")
    atheris.Setup([name, *arguments], target, custom_mutator=mutated)
    atheris.Fuzz()


def mutated(data, max_size, seed):
    """A changed byte seldom leaves JSON valid, so most changes of JSON are to its values."""
    changed = mutated_json(data, random.Random(seed)) if seed % 4 else None
    return (changed or atheris.Mutate(data, max_size))[:max_size]


def keeping_failure(parse, path, data):
    """After an exception, atheris ends the process before libFuzzer can save the input."""
    try:
        targets.outcome(parse, data)
    except BaseException:
        Path(path).write_bytes(data)
        raise


def seeds_of(name):
    if name not in NATIVE_SEEDS:
        return targets.TARGETS[name][1]()
    chance, seeds = random.Random(0), NATIVE_SEEDS[name]()
    return [chance.randbytes(CHOICE_BYTES) + seed for seed in seeds * (1 + 500 // len(seeds))]


def passes(folder, name, seconds):
    process = multiprocessing.get_context("fork").Process(target=fuzz, args=(folder, name, seconds))
    before = os.times()
    process.start()
    process.join()
    used = sum(os.times()[2:4]) - sum(before[2:4])
    log = folder / f"{name}.log"
    done = re.search(r"#(\d+)\s+DONE +cov: (\d+)", log.read_text(errors="replace"))
    if process.exitcode or not done:
        print(f"{name:24} FAILED, see {log}", flush=True)
        return False
    runs, edges = map(int, done.groups())
    print(f"{name:24} {runs:12,} inputs {edges:6,} edges {used:5.0f} s of CPU", flush=True)
    return True


def main(folder, seconds=60, *names):
    names = names or [*NATIVE_SEEDS, *targets.TARGETS]
    cpus, context = len(os.sched_getaffinity(0)), multiprocessing.get_context("fork")
    with ProcessPoolExecutor(cpus, context) as pool:
        runs = [pool.submit(passes, Path(folder), name, seconds) for name in names]
    return 0 if all(run.result() for run in runs) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
