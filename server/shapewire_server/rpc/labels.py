"""What the log tells of a call beside its outcome: what it was for, and who asked."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping
from typing import Any

from google.protobuf.message import Message

from shapewire._errors import shortened
from shapewire._wire.urls import is_url
from shapewire_server.formats.text_proto import is_repeated

_LONGEST_LABEL = 512
# By message: its field that is logged, and under which label.
_SUBJECTS = {
    "shapewire.v1.OpenQueueRequest": ("name", "queue"),
    "shapewire.v1.QueueHandle": ("name", "queue"),
    "shapewire.v1.Source": ("path", "path"),
}


def request_labels(request: Message) -> dict[str, str]:
    """Returns the queue and the first path that a request names, if any."""
    labels: dict[str, str] = {}
    for label, text in _subjects(request):
        if text and not (label == "path" and is_url(text)):  # A URL is refused, and may be signed.
            labels.setdefault(label, shortened(text, _LONGEST_LABEL))
    return labels


def trace_labels(metadata: Mapping[str, str]) -> dict[str, str]:
    """Returns the ids by which the caller knows the call: W3C's trace id, and x-request-id."""
    ids = {
        "trace_id": metadata.get("traceparent", "").partition("-")[2].partition("-")[0],
        "request_id": metadata.get("x-request-id", ""),
    }
    return {label: shortened(text, _LONGEST_LABEL) for label, text in ids.items() if text}


def _subjects(message: Message) -> Iterator[tuple[str, str]]:
    if subject := _SUBJECTS.get(message.DESCRIPTOR.full_name):
        yield subject[1], getattr(message, subject[0])
    for name, is_list in _fields_with_subjects(message.DESCRIPTOR):
        for member in getattr(message, name)[:1] if is_list else [getattr(message, name)]:
            yield from _subjects(member)


@functools.cache
def _fields_with_subjects(descriptor: Any) -> list[tuple[str, bool]]:
    return [
        (field.name, is_repeated(field))
        for field in descriptor.fields
        if _has_subject(field.message_type, (descriptor,))
    ]


def _has_subject(descriptor: Any, outer: tuple[Any, ...]) -> bool:
    if descriptor is None or descriptor in outer:
        return False
    return descriptor.full_name in _SUBJECTS or any(
        _has_subject(field.message_type, (*outer, descriptor)) for field in descriptor.fields
    )
