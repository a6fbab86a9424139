"""The modules and runs in a folder that XLA's --xla_dump_to wrote, going by the files' names."""

from __future__ import annotations

import heapq
import itertools
import os
import re
from collections import defaultdict
from typing import NamedTuple

from shapewire._base.limits import MAX_FILES
from shapewire._errors import InvalidArgumentError, ResourceExhaustedError, file_error, quote
from shapewire._wire.globs import LocalTree, Tree

_MODULE = r"(?:[0-9]+\.)?module_(?P<id>[0-9]{4,18})\."  # --xla_dump_include_timestamp comes first.
_ANY_FILE = re.compile(_MODULE + r"(?P<name>[^.]+)(?P<rest>.*)")
_SNAPSHOT = re.compile(
    _MODULE + r"(?P<name>.+)\.(?:snapshot\.|execution_)(?P<count>-?[0-9]{1,19})"
    r"(?:\.hlo_(?P<unoptimized>unoptimized_)?snapshot)?\.(?:pb|txt)(?:\.gz|\.zst)?"
)


class ModuleRun(NamedTuple):
    """One run of a compiled module. With no `number` and `file_name`, a module with no snapshot."""

    module_id: int
    module_name: str
    number: int = 0  # From 1. It skips where a snapshot has been removed.
    file_name: str = ""

    @property
    def module(self) -> str:
        return f"module_{self.module_id:04}.{self.module_name}"


def runs_in(tree: Tree, folder: str) -> list[ModuleRun]:
    """Lists a folder's runs in order, and then the modules that have none."""
    entries = tree.entries(folder)
    modules, snapshots = {}, []
    for name in sorted(filter(str.isprintable, [*entries.files, *entries.folders])):
        if snapshot := _SNAPSHOT.fullmatch(name):
            snapshots.append(snapshot)
        elif other := _ANY_FILE.fullmatch(name):
            if "snapshot." in other["rest"]:
                raise InvalidArgumentError(
                    f"cannot tell which run {quote(name, 200)} is; move it out of the folder"
                )
            modules[int(other["id"])] = other["name"]
    if len(snapshots) > MAX_FILES:
        raise ResourceExhaustedError(f"{quote(folder, 200)} has over {MAX_FILES} snapshots")
    by_module = defaultdict(list)
    # An unoptimized snapshot has only the arguments, so it is used only where there is no other.
    for snapshot in [found for found in snapshots if not found["unoptimized"]] or snapshots:
        module = int(snapshot["id"]), snapshot["name"]
        by_module[module].append((int(snapshot["count"]), snapshot.string))
        modules.pop(module[0], None)
    runs = [_numbered(*module, sorted(files)) for module, files in sorted(by_module.items())]
    return [*_in_order(runs, tree, folder), *itertools.starmap(ModuleRun, sorted(modules.items()))]


def _numbered(module_id: int, name: str, files: list[tuple[int, str]]) -> list[ModuleRun]:
    """Numbers one module's runs. XLA counts them from a base of its own, which may be negative."""
    for (count, file), (next_count, next_file) in itertools.pairwise(files):
        if not 0 < next_count - count <= MAX_FILES:
            raise InvalidArgumentError(
                f"{quote(file, 200)} and {quote(next_file, 200)} are not two runs of one process; "
                "dump again, to an empty folder"
            )
    base = files[0][0] - 1
    return [ModuleRun(module_id, name, count - base, file) for count, file in files]


def _in_order(modules: list[list[ModuleRun]], tree: Tree, folder: str) -> list[ModuleRun]:
    """Merges the modules' runs by their files' times, or if those are lost, module by module."""
    by_module = list(itertools.chain(*modules))
    if not isinstance(tree, LocalTree):  # An object's time is that of its upload.
        return by_module
    path = tree.path_of(folder)
    try:
        times = {run: os.lstat(os.path.join(path, run.file_name)).st_mtime_ns for run in by_module}
    except OSError as error:
        raise file_error(error, folder) from None
    is_shuffled = any(times[a] > times[b] for runs in modules for a, b in itertools.pairwise(runs))
    return by_module if is_shuffled else list(heapq.merge(*modules, key=times.__getitem__))
