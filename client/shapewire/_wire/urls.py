"""The URLs of objects, split so that their secrets are never shown."""

from __future__ import annotations

import re
import string
from dataclasses import dataclass, field, replace
from pathlib import PurePath

from shapewire._errors import InvalidArgumentError, quote
from shapewire._wire.file_lists import is_plain_text

_BUCKET_SCHEMES = ("s3", "gs", "az")
_WEB_SCHEMES = ("https", "http")
# The second form is a URL after pathlib. Taken for a missing file, it would show its query.
_START = re.compile(r"\s*[a-zA-Z][a-zA-Z0-9+.-]+://|(s3|gs|az|https?):/")
_WEB_URL = re.compile(
    r"(?P<login>[^/?#]*@)?(?P<host>(?:\[[0-9a-fA-F:.]+\]|[\w.-]+)(?::[0-9]{1,5})?)"
    r"(?:/(?P<path>[^?#]*))?(?P<query>\?[^#]*)?(?:#.*)?"
)
# In a bucket, a key is taken as it is typed and a ? is a wildcard, unless a query plainly starts.
_BUCKET_URL = re.compile(r"(?P<host>[\w.-]+)(?:/(?P<path>(?!.*\?[\w-]{2,}=).*))?")


@dataclass(frozen=True)
class Url:
    scheme: str
    host: str  # Or the bucket.
    path: str  # With no slash in front.
    login: str = field(default="", repr=False)  # With its @.
    query: str = field(default="", repr=False)  # With its ?.

    @property
    def is_web(self) -> bool:
        return self.scheme in _WEB_SCHEMES

    @property
    def shown(self) -> str:
        return f"{self.scheme}://{self.host}/{self.path}"

    @property
    def with_secrets(self) -> str:
        return f"{self.scheme}://{self.login}{self.host}/{self.path}{self.query}"


def is_url(name: object) -> bool:
    return isinstance(name, str | PurePath) and bool(_START.match(str(name)))


def parse_url(text: str) -> Url:
    """Splits a URL. An error quotes only the scheme, since a secret could be anywhere else."""
    scheme, _, rest = text.lstrip().rstrip(string.whitespace).partition(":")
    scheme = scheme.lower()
    if scheme in _WEB_SCHEMES:
        pattern, form = _WEB_URL, "HOST/PATH"
    elif scheme in _BUCKET_SCHEMES:
        pattern = _BUCKET_URL
        form = "BUCKET/KEY; credentials go in variables, and a signed URL starts with https://"
    else:
        known = ", ".join(f"{name}://" for name in (*_BUCKET_SCHEMES, *_WEB_SCHEMES))
        raise InvalidArgumentError(f"cannot read {quote(f'{scheme}://')} URLs; wanted {known}")
    if not rest.startswith("//"):
        raise InvalidArgumentError(f"wanted {scheme}://; pass a URL as a str, since Path drops a /")
    if not (match := is_plain_text(rest) and pattern.fullmatch(rest[2:])):
        raise InvalidArgumentError(f"the URL is malformed; wanted {scheme}://{form}")
    return Url(scheme, **match.groupdict(""))


def without_secrets(name: str) -> str:
    """Removes a URL's login and query. A path is returned as it is."""
    return parse_url(name).shown if is_url(name) else name


def with_secrets_of(given: str, name: str) -> str:
    """Adds the login and query of `given` to `name`, a file found beside or inside it."""
    if not is_url(given):
        return name
    return replace(parse_url(given), path=name.split("/", 3)[3]).with_secrets
