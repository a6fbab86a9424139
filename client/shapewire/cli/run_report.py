"""What `inspect` says of an XLA dump folder."""

from __future__ import annotations

from typing import Any

from shapewire._wire.dump_folders import ModuleRun
from shapewire.cli.table import print_table

NO_SNAPSHOTS = (
    "XLA writes a snapshot only when a module runs, and only with --xla_dump_hlo_snapshots in "
    "XLA_FLAGS"
)


def describe_runs(runs: list[ModuleRun]) -> dict[str, Any]:
    """Groups the runs by module. A run's "order" is its place among those of all modules."""
    modules: dict[str, list[dict[str, Any]]] = {run.module: [] for run in sorted(runs)}
    for order, run in enumerate(runs, 1):
        if run.number:
            modules[run.module].append({"run": run.number, "order": order, "file": run.file_name})
    return {
        "format": "xla_dump_folder",
        "modules": [{"name": name, "runs": own_runs} for name, own_runs in modules.items()],
    }


def print_runs(report: dict[str, Any]) -> None:
    print(f"format: {report['format']}")
    columns = ["run", "order", "file"]
    print_table(
        ["module", *columns],
        (
            [module["name"], *(run.get(column, "-") for column in columns)]
            for module in report["modules"]
            for run in module["runs"] or [{}]
        ),
    )
    if not all(module["runs"] for module in report["modules"]):
        print(f"note: {NO_SNAPSHOTS}")
