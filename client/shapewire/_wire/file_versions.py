"""Tells one content of a local file from another, without reading all of it.

Size and modification time are not enough, since `cp -p`, tar and image layers set that time. Nobody
can set the time of the last status change (ctime), but chmod and a new hard link move it too. So a
tag has three fields, each a few bits of a hash:

- the content: the inode, the modification time, and the bytes at both ends;
- the ctime;
- the attributes: the mode, the owners and the number of links.

No field holds the device's number, which differs between machines that mount one volume.
`native/file.h` applies the same rule to a file while it reads it.
"""

from __future__ import annotations

import hashlib
import os
from typing import NamedTuple

from shapewire._errors import file_changed

_CONTENT_BITS, _CTIME_BITS, _ATTRIBUTE_BITS = 27, 24, 12


class Version(NamedTuple):
    """Tells one content of a file from another."""

    size: int
    tag: int  # As `tag_of` makes it, or a hash of an object's ETag.

    def has_content_of(self, earlier: Version) -> bool:
        """Says whether a file is unchanged, or has new attributes that explain its new ctime."""
        changes = self.tag ^ earlier.tag
        has_same_hash = not changes >> (_CTIME_BITS + _ATTRIBUTE_BITS)
        has_new_attributes = bool(changes % (1 << _ATTRIBUTE_BITS))
        return self.size == earlier.size and (not changes or (has_same_hash and has_new_attributes))

    def check(self, name: str, now: Version | None) -> None:
        """Raises DataLossError unless the file still has this version's content."""
        if not (now and now.has_content_of(self)):
            raise file_changed(name, self.size, now.size if now else 0)


def tag_of(status: os.stat_result, ends_checksum: int) -> int:
    """Returns 63 bits that change whenever the file does, if only in its attributes."""
    content = _hash(_CONTENT_BITS, status.st_ino, status.st_mtime_ns, ends_checksum)
    ctime = _hash(_CTIME_BITS, status.st_ctime_ns)
    attributes = _hash(
        _ATTRIBUTE_BITS, status.st_mode, status.st_uid, status.st_gid, status.st_nlink
    )
    return (content << _CTIME_BITS | ctime) << _ATTRIBUTE_BITS | attributes


def _hash(bits: int, *numbers: int) -> int:
    digest = hashlib.blake2b(repr(numbers).encode(), digest_size=4).digest()
    return int.from_bytes(digest) % (1 << bits)
