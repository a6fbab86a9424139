"""python -m benchmarks [WORKLOAD ...] [--no-tenfold] [--rounds N]"""

import argparse
import os
from functools import partial

from benchmarks import images, literals, pipelines, queues, records, strings, weights
from benchmarks.capacity import capacity
from benchmarks.episodes import episodes
from benchmarks.harness import OURS, in_a_new_process
from benchmarks.latency import latency, small_call
from benchmarks.scaling import scaling
from benchmarks.single_records import single_records
from benchmarks.small_calls import small_calls
from benchmarks.steps import steps
from benchmarks.writing import writing

WORKLOADS = {name: partial(records.data_set, data) for name, data in records.DATA_SETS.items()}
WORKLOADS |= {
    workload.__name__: workload
    for workload in (
        images.photos,
        images.pngs,
        episodes,
        steps,
        single_records,
        writing,
        literals.packed,
        literals.text,
        literals.proto,
        strings.compressed,
        strings.string_list,
        small_call,
        small_calls,
        capacity,
        queues.queues,
        queues.stored_queues,
        literals.snapshot,
        pipelines.s3,
        pipelines.ray_data,
        weights.checkpoint,
        weights.safetensors_file,
    )
}
HEADINGS = [
    "Work",
    "shapewire",
    "Peer",
    "Ratio",
    "Target",
    "Seconds, wall/CPU",
    "At 10 times the size",
    "Also",
]


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument(
        "names", metavar="WORKLOAD", nargs="*", help=f"{', '.join(WORKLOADS)}, latency, scaling"
    )
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument(
        "--no-tenfold", action="store_true", help="skip the runs at 10 times the size"
    )
    options = parser.parse_args()
    names = options.names or [*WORKLOADS, "latency", "scaling"]
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"

    print(f"| {' | '.join(HEADINGS)} |\n{'|---' * len(HEADINGS)}|")
    for name in filter(WORKLOADS.__contains__, names):
        found = in_a_new_process(WORKLOADS[name], 1, options.rounds)
        larger = (
            {}
            if options.no_tenfold
            else {row.title: row for row in in_a_new_process(WORKLOADS[name], 10, 3)}
        )
        for row in found:
            print(f"| {' | '.join(cells(row, larger.get(row.title)))} |", flush=True)
    if "latency" in names:
        print("\n| Call | p50, ms | p99, ms |\n|---|---|---|")
        for title, median, tail in latency():
            print(f"| {title} | {median:.2f} | {tail:.2f} |")
    if "scaling" in names:
        print("\n| Local read | Records | Seconds | Memory added, MiB |\n|---|---|---|---|")
        for title, count, seconds, memory in scaling():
            print(f"| {title} | {count:,} | {seconds:.3f} | {memory:.0f} |", flush=True)


def cells(row, larger):
    def rate(name, of=row):
        return f"{of.rate(name):,.0f}" if of.rate(name) >= 100 else f"{of.rate(name):.1f}"

    others = [f"{name} {rate(name)}" for name in row.seconds if name not in (OURS, row.peer)]
    ours, theirs = row.seconds[OURS], row.seconds[row.peer]
    verdict = "met" if row.ratio >= (row.target or 0) else "**missed**"
    return [
        row.title,
        f"{rate(OURS)} {row.unit}",
        f"{row.peer} {rate(row.peer)}",
        f"{row.ratio:.2f}x",
        f"{row.target:.2g}x, {verdict}" if row.target else "",
        f"{ours:.3f}/{ours.cpu:.3f} against {theirs:.3f}/{theirs.cpu:.3f}",
        f"{rate(OURS, larger)}, {larger.ratio:.2f}x" if larger else "",
        "; ".join(others + row.notes),
    ]


if __name__ == "__main__":
    main()
