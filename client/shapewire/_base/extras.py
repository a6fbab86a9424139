"""The libraries that the plain install lacks, and the command that adds each."""

from __future__ import annotations

import importlib
import json
import os
import shlex
import sys
from typing import Any
from urllib.parse import unquote

from shapewire._errors import FailedPreconditionError


def import_extra(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise missing_extra(extra, error) from None


def missing_extra(extra: str, error: ModuleNotFoundError) -> FailedPreconditionError:
    return FailedPreconditionError(
        f"the {extra} extra is not installed ({error}); run: {install_command(extra)}"
    )


def install_command(extra: str, *options: str) -> str:
    """Returns the pip command that adds an extra from wherever this copy came from (PEP 610)."""
    from importlib.metadata import distributions  # Slow to import, and only an error needs it.

    installed = next(iter(distributions(name="shapewire")), None)
    origin = json.loads((installed and installed.read_text("direct_url.json")) or "{}")
    url = origin.get("url")
    if url is None:
        target = [f"shapewire[{extra}]"]
    elif origin.get("dir_info", {}).get("editable"):
        target = ["-e", f"{unquote(url.removeprefix('file://'))}[{extra}]"]
    elif vcs := origin.get("vcs_info"):
        url = url.replace("file:///", "file://localhost/")  # Older pips insist on a host.
        target = [f"shapewire[{extra}] @ {vcs['vcs']}+{url}@{vcs['commit_id']}"]
    else:
        target = [f"shapewire[{extra}] @ {url}"]
    return shlex.join([os.fspath(sys.executable), "-m", "pip", "install", *options, *target])
