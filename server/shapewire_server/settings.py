"""The server's flags, each with a SHAPEWIRE_* variable behind it."""

# ruff: noqa: RUF009 - `_flag` makes a dataclass field, and no shared default.

from __future__ import annotations

import argparse
import math
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from shapewire._base import limits
from shapewire._base.extras import import_extra
from shapewire._errors import InvalidArgumentError, quote
from shapewire._wire.flags import Parser
from shapewire._wire.urls import Url, is_url, parse_url
from shapewire_server.runtime.machine import usable_cpus, usable_memory

_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "ki": 1 << 10, "mi": 1 << 20, "gi": 1 << 30}
_SWITCH: dict[str, Any] = {"action": "store_const", "const": True}


def parse_settings(
    arguments: Sequence[str], environment: Mapping[str, str] = os.environ
) -> Settings:
    parser = Parser(
        prog="shapewire serve",
        description="Runs the gRPC server until SIGTERM or Ctrl-C.",
        epilog="Each flag has a variable: --data-root is SHAPEWIRE_DATA_ROOT. "
        "Sizes take units: 512MiB, 4GB.",
        example="shapewire serve --listen 127.0.0.1:50051 --data-root ./data",
    )
    flags = {
        setting.name: setting.metadata["flag"] for setting in fields(Settings) if setting.metadata
    }
    for name, (metavar, convert, _, text) in flags.items():
        kind = {"metavar": metavar, "type": convert} if metavar else _SWITCH
        parser.add_argument(f"--{name.replace('_', '-')}", help=text, **kind)
    given = vars(parser.parse_args(arguments))
    for name, (_, convert, default, _) in flags.items():
        variable = f"SHAPEWIRE_{name.upper()}"
        if given[name] is None and (text := environment.get(variable, "").strip()):
            try:
                given[name] = convert(text)
            except argparse.ArgumentTypeError as error:
                raise InvalidArgumentError(f"{variable}: {error}") from None
        if given[name] is None:
            given[name] = default(given) if callable(default) else default
    return Settings(**given)


def private_settings(
    variables: Mapping[str, str], arguments: Sequence[str] = (), sharers: int = 1
) -> Settings:
    """The settings of the services that belong to one client.

    Args:
        sharers: How many processes divide the machine's CPUs and memory between them.
    """
    share = {
        "SHAPEWIRE_WORKERS": str(max(1, usable_cpus() // sharers)),
        "SHAPEWIRE_MEMORY_BYTES": str(usable_memory() // 2 // sharers),
    }
    return replace(parse_settings(arguments, share | dict(variables)), is_private=True)


def _refuse(wanted: str, text: str) -> argparse.ArgumentTypeError:
    return argparse.ArgumentTypeError(f"wanted {wanted}, but got {quote(text, 200)}")


def _size(least: int) -> Callable[[str], int]:
    def convert(text: str) -> int:
        match = re.fullmatch(r"([0-9][0-9_]{0,24}(?<!_)) *([kmg]i?)?b?", text.strip().lower())
        size = int(match[1].replace("_", "")) * _UNITS[match[2] or ""] if match else -1
        if size < least:
            raise _refuse(f"at least {least} bytes, written like 8388608 or 512MiB", text)
        return size

    return convert


def _count(least: int, most: int) -> Callable[[str], int]:
    def convert(text: str) -> int:
        if not re.fullmatch(r"[0-9]{1,9}", text.strip()) or not least <= int(text) <= most:
            raise _refuse(f"a whole number from {least} to {most}", text)
        return int(text)

    return convert


def _seconds(text: str) -> float:
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not 0 < seconds < 1e9:
        raise _refuse("a number of seconds above 0", text)
    return seconds


def _address(text: str) -> str:
    match = re.fullmatch(r"unix:.+|(?:\[[0-9a-fA-F:.]+\]|[\w.-]+):([0-9]{1,5})", text.strip())
    if not match or int(match[1] or 0) > 65535:
        raise _refuse("HOST:PORT or unix:PATH", text)
    return match[0]


def _file(text: str) -> str:
    if not text:  # An unset shell variable must not turn a guard off.
        raise _refuse("a file", text)
    return text


def _switch(text: str) -> bool:
    if text.lower() not in ("1", "true", "yes", "0", "false", "no"):
        raise _refuse("true or false", text)
    return text.lower() in ("1", "true", "yes")


def _folder(text: str) -> Path:
    if not os.path.isdir(text):
        raise _refuse("a folder that exists", text)
    return Path(text).resolve()


def _own_folder(text: str) -> Path:
    if not text or (os.path.exists(text) and not os.path.isdir(text)):
        raise _refuse("a folder, or the path of one to make", text)
    return Path(text).resolve()


def _data_root(text: str) -> Path | Url:
    if not is_url(text):
        return _folder(text)
    import_extra("obstore", "stores")
    try:
        return parse_url(text)
    except InvalidArgumentError as error:  # For a ValueError, argparse would show the secrets.
        raise argparse.ArgumentTypeError(error.message) from None


def _usual_cache(given: object) -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "shapewire")


def _flag(metavar: str, convert: Callable[[str], Any], text: str, default: Any = None) -> Any:
    """Declares a setting. Its default may be a function of the earlier ones; `text` may show it."""
    return field(metadata={"flag": (metavar, convert, default, text.format(default))})


@dataclass(frozen=True)
class Settings:
    listen: str = _flag("ADDRESS", _address, "HOST:PORT or unix:PATH ({})", "127.0.0.1:50051")
    workers: int = _flag(
        "N",
        _count(1, 1024),
        "decoding threads (the CPUs that this process may use)",
        lambda _: usable_cpus(),
    )
    data_root: Path | Url | None = _flag(
        "DIR", _data_root, "the folder or URL whose files callers may read (none)"
    )
    cache_dir: Path = _flag(
        "DIR",
        lambda text: Path(_file(text)).absolute(),
        "where indexes of record files are kept (shapewire, in the user's cache folder)",
        _usual_cache,
    )
    memory_bytes: int = _flag(
        "N",
        _size(limits.MIN_MEMORY_BYTES),
        "memory for calls in progress (half of what this process may use)",
        lambda _: usable_memory() // 2,
    )
    max_tensor_bytes: int = _flag(
        "N",
        _size(1),
        "the most that one call may decode into (4GiB)",
        limits.DEFAULT_MAX_TENSOR_BYTES,
    )
    backlog: int = _flag(
        "N", _count(0, 10**6), "calls that may wait for memory ({})", limits.DEFAULT_BACKLOG
    )
    queue_bytes: int = _flag(
        "N",
        _size(1),
        "further memory, for queued elements (half of --memory-bytes)",
        lambda given: given["memory_bytes"] // 2,
    )
    max_queues: int = _flag(
        "N", _count(0, 10**6), "queues that may exist ({})", limits.DEFAULT_MAX_QUEUES
    )
    queue_dir: Path | None = _flag(
        "DIR",
        _own_folder,
        "where queues are stored (in the user's state folder, under the listening address)",
    )
    stall_seconds: float = _flag(
        "S",
        _seconds,
        "how long a client may leave a stream still ({:g})",
        limits.DEFAULT_STALL_SECONDS,
    )
    grace_seconds: float = _flag(
        "S",
        _seconds,
        "how long running calls get after SIGTERM ({:g})",
        limits.DEFAULT_GRACE_SECONDS,
    )
    metrics_listen: str | None = _flag(
        "HOST:PORT", _address, "where to serve Prometheus metrics (nowhere)"
    )
    token_file: str | None = _flag(
        "FILE",
        _file,
        "bearer tokens, one a line: TOKEN [name=NAME] [read-only]; SIGHUP reads them again",
    )
    tls_cert: str | None = _flag("FILE", _file, "this server's certificate chain, as PEM")
    tls_key: str | None = _flag("FILE", _file, "that certificate's key, as PEM")
    tls_client_ca: str | None = _flag(
        "FILE", _file, "callers must have a certificate from these authorities"
    )
    allow_unauthenticated: bool = _flag(
        "", _switch, "listen beyond loopback with neither of those guards", False
    )
    private_network: bool = _flag(
        "",
        _switch,
        "nobody else can read the traffic, so tokens need no TLS beyond loopback",
        False,
    )
    is_private: bool = False
