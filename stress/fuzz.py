"""python -m stress.fuzz TARGET SECONDS FOLDER. Run it through scripts/fuzz, which sets up ASan."""

import sys
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["shapewire", "shapewire_server"]):
    from stress import targets


def main(name, seconds, folder):
    corpus = Path(folder, name)
    corpus.mkdir(parents=True, exist_ok=True)
    for index, seed in enumerate(targets.TARGETS[name][1]()):
        (corpus / f"seed-{index}").write_bytes(seed)
    limits = ["-max_len=4096", "-timeout=10", "-malloc_limit_mb=256", f"-max_total_time={seconds}"]
    arguments = [sys.argv[0], str(corpus), f"-artifact_prefix={folder}/{name}-", *limits]
    atheris.Setup(arguments, atheris.instrument_func(lambda data: targets.run(name, data)))
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
