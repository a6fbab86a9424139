"""The kinds of file that hold records.

To add one, write a `Container` in a file here, and give it a row below.
"""

from __future__ import annotations

from shapewire._base.tasks import Task
from shapewire._errors import InvalidArgumentError, quote
from shapewire_server.records.containers.array_record import ArrayRecord
from shapewire_server.records.containers.contract import Container
from shapewire_server.records.containers.tfrecord import TfRecord
from shapewire_server.storage import PinnedFile

# By the names that TFDS gives them, in the order in which they are asked to recognise a file.
CONTAINERS: dict[str, Container] = {
    container.name: container for container in [ArrayRecord(), TfRecord()]
}
USUAL_CONTAINER = CONTAINERS["tfrecord"]


def container_named(name: str) -> Container:
    if name and name not in CONTAINERS:
        raise InvalidArgumentError(
            f"its shards are {quote(name)}, and only {' and '.join(CONTAINERS)} are read; "
            "prepare it again with --file_format=tfrecord"
        )
    return CONTAINERS.get(name, USUAL_CONTAINER)


def container_of(file: PinnedFile) -> Task[Container]:
    for container in CONTAINERS.values():
        if (yield from container.recognises(file)):
            return container
    return USUAL_CONTAINER
