"""Which gRPC addresses never leave this machine."""

from __future__ import annotations

import ipaddress
import re

# One host and nothing else: a list of addresses, or a name server's own, may lead anywhere.
_ONE_HOST = re.compile(r"(?:dns:(?:///)?|ipv[46]:)?(?:\[([0-9a-f:.]+)\]|([\w.-]+))(?::[0-9]+)?")


def is_local(address: str) -> bool:
    if address.startswith(("unix:", "unix-abstract:")):
        return True
    match = _ONE_HOST.fullmatch(address.lower())
    host = match[1] or match[2] if match else ""
    if host == "localhost":
        return True
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
