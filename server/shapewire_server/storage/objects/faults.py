"""obstore's errors as ours.

Its words are never passed on: they hold the whole URL, and a store's reply may echo credentials.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager

from shapewire._errors import (
    Error,
    FailedPreconditionError,
    InvalidArgumentError,
    NotFoundError,
    PermissionDeniedError,
    UnavailableError,
    located,
    quote,
)
from shapewire._wire.urls import Url

_CLOUDS = {"s3": "AWS", "gs": "GOOGLE", "az": "AZURE"}
_STATUS = re.compile(r"non-2xx status code: (([0-9]{3})[A-Za-z ]*)")
_CODE = re.compile(r"<Code>([A-Za-z]{1,60})</Code>")
_ASKED_FOR_CREDENTIALS = re.compile(
    r"TokenRequest|/latest/api/token|/security-credentials/|Action=AssumeRole|/oauth2/"
)
_NETWORK_CAUSES = {
    "dns error": "its name does not resolve",
    "ConnectionRefused": "it refused the connection",
    "TimedOut": "it did not answer in time",
    "kind: Connect": "no connection could be made",
}
# What is wrong with the set-up, by obstore's name for it.
_SET_UP_FAULTS = {
    "BadScheme": "the store's endpoint is http://; set {cloud}_ALLOW_HTTP=true to allow that",
    "BareRedirect": "the bucket is in another region; set AWS_REGION",
    "MissingAccount": "set AZURE_STORAGE_ACCOUNT_NAME",
    "InvalidCertificate": "the server's certificate is not trusted; see SSL_CERT_FILE",
    "RangeNotSupported": "the server does not serve parts of a file (Range); download it first",
    "MissingContentLength": "the server does not give the file's size; download it first",
    "(Empty|Bad)Segment": (
        "obstore cannot list a folder in which a key has //, /./, /../ or a control character; "
        "name the files one by one"
    ),
}
_GZIP_ENCODED = (
    "Google serves an object that has Content-Encoding: gzip with no size and no ranges; download "
    "it first, or run: gcloud storage objects update URL --clear-content-encoding"
)
_GCS_FAULTS = _SET_UP_FAULTS | {
    "MissingContentLength": _GZIP_ENCODED,
    "RangeNotSupported": _GZIP_ENCODED,
    "unknown variant `(external_account|impersonated_service_account)[a-z_]*": (
        "Google's default credentials are federated or impersonated, and obstore cannot use those; "
        "set GOOGLE_BEARER_TOKEN to what `gcloud auth application-default print-access-token` "
        "prints or, to read a public bucket, set GOOGLE_SKIP_SIGNATURE=true"
    ),
}


@contextmanager
def explaining_faults(name: str, url: Url) -> Iterator[None]:
    try:
        yield
    except (Error, MemoryError):
        raise
    except Exception as fault:
        error = _explained(fault, url)
    except BaseException as fault:
        if type(fault).__name__ != "PanicException":  # Rust's, which cannot be imported.
            raise
        error = _unsendable(url)
    else:
        return
    raise located(error, quote(name, 200))  # Out here, it does not keep the fault as its context.


def _explained(fault: Exception, url: Url) -> Error:
    words, cloud = str(fault), _CLOUDS.get(url.scheme)
    none_needed = f"to read a public bucket, set {cloud}_SKIP_SIGNATURE=true"
    asked_for_credentials = cloud and _ASKED_FOR_CREDENTIALS.search(words)
    if status := _STATUS.search(words):
        code = _CODE.search(words)
        who = "the credentials service" if asked_for_credentials else "the store"
        answer = f"{who} answered {status[1].strip()}" + (f" ({code[1]})" if code else "")
        refusal = _refusal(int(status[2]), answer)
        if refusal.retryable or not asked_for_credentials:
            return refusal
    if asked_for_credentials:
        return PermissionDeniedError(
            f"no credentials were found or accepted; set the {cloud}_* variables or, {none_needed}"
        )
    for name, advice in (_GCS_FAULTS if url.scheme == "gs" else _SET_UP_FAULTS).items():
        if re.search(rf"\b{name}\b", words):
            return FailedPreconditionError(advice.format(cloud=cloud))
    if "HttpError" in words and "kind: Builder" not in words:
        causes = (cause for sign, cause in _NETWORK_CAUSES.items() if sign in words)
        cause = next(causes, "the connection broke")
        return UnavailableError(f"the store cannot be reached: {cause}", retryable=True)
    kinds = ": ".join(re.findall(r"^ *source: ([A-Z][A-Za-z]+)", words, re.MULTILINE))
    advice = f"; check the {cloud}_* variables" if cloud else ""
    return FailedPreconditionError(f"obstore failed with {kinds or type(fault).__name__}{advice}")


def _unsendable(url: Url) -> Error:
    """obstore panics if it cannot put a setting into a header or a URL."""
    settings = f"the {_CLOUDS[url.scheme]}_* variables" if url.scheme in _CLOUDS else "the URL"
    return FailedPreconditionError(
        f"obstore cannot make a request from {settings}; look for a stray space or line end, "
        "or an endpoint that does not start with https:// or http://"
    )


def _refusal(status: int, answer: str) -> Error:
    if status in (404, 410):
        return NotFoundError(answer)
    if status in (401, 403) or "Token" in answer:  # S3 answers an expired one with 400.
        return PermissionDeniedError(answer)
    if status in (408, 429) or status >= 500:
        return UnavailableError(answer, retryable=True)
    return InvalidArgumentError(answer)
