"""obstore's clients, which keep their connections and credentials from call to call."""

from __future__ import annotations

import functools
import hashlib
import importlib
import multiprocessing
import os
import re
import shutil
import sys
import tempfile
from dataclasses import dataclass, field, replace
from datetime import timedelta
from typing import Any, TypeAlias

from shapewire._base.extras import import_extra
from shapewire._errors import FailedPreconditionError
from shapewire._wire.urls import Url
from shapewire_server.runtime.locks import ProcessLock
from shapewire_server.storage.objects.identities import check_identity, is_on

Variables: TypeAlias = frozenset[tuple[str, str]]

_MOST_CLIENTS = 256  # Each signed URL has its own.
# About two seconds in all. The SDK's own retries come on top.
_RETRIES = {"max_retries": 6, "backoff": {"max_backoff": timedelta(seconds=1)}}
# Only a path like this comes out of obstore's own encoding just as it was typed.
_PLAIN_WEB_PATH = re.compile(r"([\w=-][\w.=-]*/)*[\w=-][\w.=-]*", re.ASCII)
_NAMES_A_SERVICE = re.compile(r"(AWS|AZURE)_.*(ENDPOINT.*|ACCOUNT_NAME)|GOOGLE_BASE_URL")
_VARIABLE_STARTS = ("AWS_", "GOOGLE_", "CLOUDSDK_", "AZURE_", "SSL_")
_IMPORTED_BY = os.getpid()
_LOCK = ProcessLock()


def cloud_variables() -> Variables:
    """The environment variables that bear on a new client."""
    names = (name for name in os.environ if name.startswith(_VARIABLE_STARTS))
    return frozenset((name, os.environ[name]) for name in names)


@dataclass(frozen=True)
class Address:
    url: Url
    variables: Variables = field(repr=False)

    @property
    def identity(self) -> str:
        """Includes the service and the query, since either may tell two files of one name apart."""
        service = sorted(pair for pair in self.variables if _NAMES_A_SERVICE.fullmatch(pair[0]))
        rest = self.url.query if self.url.is_web else repr(service)
        return f"{self.url.shown} {hashlib.sha256(rest.encode()).hexdigest()[:32]}"

    def locate(self) -> tuple[Any, str]:
        """A client of this process, and the object's key there."""
        url, key = self.url, ""
        if not url.is_web or _PLAIN_WEB_PATH.fullmatch(url.path):
            url, key = replace(url, path=""), url.path
        with _LOCK():
            return _clients(os.getpid())(url, self.variables), key


# A child keeps its parent's entry, since dropping those clients would wake the parent's threads.
@functools.cache
def _clients(process: int) -> Any:
    is_child = process != _IMPORTED_BY or multiprocessing.parent_process()
    if is_child and "obstore" in sys.modules:
        stores = _import_anew()
    else:
        stores = import_extra("obstore", "stores").store

    @functools.lru_cache(_MOST_CLIENTS)
    def client(url: Url, variables: Variables) -> Any:
        if url.is_web:
            options = {"allow_http": url.scheme == "http"}
            return stores.HTTPStore(url.with_secrets, client_options=options, retry_config=_RETRIES)
        check_identity(url.scheme, dict(variables))
        # With no provider, obstore parses Google's credentials, and may fail, even to sign nothing.
        is_public = url.scheme == "gs" and is_on(dict(variables), "GOOGLE_SKIP_SIGNATURE")
        provider = {"credential_provider": _no_token} if is_public else {}
        # Any client_options would take the place of all that the variables set.
        return stores.from_url(url.shown, retry_config=_RETRIES, **provider)

    return client


def _no_token() -> dict[str, object]:
    return {"token": "", "expires_at": None}


def _import_anew() -> Any:
    """A copy of obstore with a runtime of its own.

    Its extension starts one runtime and keeps it in a static variable. A forked child inherits
    that without its threads, and every request would hang. A library that is loaded from another
    path has other static variables.
    """

    def take_modules() -> dict[str, Any]:
        names = [name for name in list(sys.modules) if name.partition(".")[0] == "obstore"]
        return {name: sys.modules.pop(name) for name in names}

    inherited = take_modules()
    try:
        with tempfile.TemporaryDirectory(prefix="shapewire-") as folder:
            shutil.copytree(inherited["obstore"].__path__[0], os.path.join(folder, "obstore"))
            sys.path.insert(0, folder)
            try:
                return importlib.import_module("obstore.store")
            finally:
                sys.path.remove(folder)
    except (OSError, ImportError) as error:
        raise FailedPreconditionError(
            f"obstore does not survive a fork, and a copy of it could not be loaded ({error}); "
            "set TMPDIR to a folder where programs may run, or start processes with 'spawn' "
            "(a DataLoader's multiprocessing_context)"
        ) from None
    finally:
        take_modules()
        sys.modules.update(inherited)
