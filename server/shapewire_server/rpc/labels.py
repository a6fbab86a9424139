"""What the log tells of a call beside its outcome: what it was for, and who asked."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any, TypeAlias

from google.protobuf.message import Message

from shapewire._errors import shortened
from shapewire._wire.urls import is_url
from shapewire_server.formats.text_proto import is_repeated

_Route: TypeAlias = list[tuple[str, bool]]  # Fields, and whether each is a list.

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
    for label, route in _routes_to_subjects(request.DESCRIPTOR):
        text = _follow(request, route)
        if text and not (label == "path" and is_url(text)):  # A URL is refused, and may be signed.
            labels.setdefault(label, shortened(text, _LONGEST_LABEL))
    return labels


def trace_labels(metadata: Mapping[str, str]) -> dict[str, str]:
    """Returns the ids by which the caller knows the call: W3C's trace id, and x-request-id."""
    labels = {}
    if (parent := metadata.get("traceparent")) and (trace := parent.partition("-")[2]):
        labels["trace_id"] = shortened(trace.partition("-")[0], _LONGEST_LABEL)
    if request := metadata.get("x-request-id"):
        labels["request_id"] = shortened(request, _LONGEST_LABEL)
    return labels


def _follow(value: Any, route: _Route) -> Any:
    """Returns the field at the end of the route, through the first member of each list."""
    for name, is_list in route:
        value = getattr(value, name)
        if is_list:
            if not value:
                return ""
            value = value[0]
    return value


@functools.cache
def _routes_to_subjects(descriptor: Any, outer: tuple[Any, ...] = ()) -> list[tuple[str, _Route]]:
    """Returns each label that a message of this kind can give, with the fields that lead to it."""
    if descriptor is None or descriptor in outer:
        return []
    subject = _SUBJECTS.get(descriptor.full_name)
    return ([(subject[1], [(subject[0], False)])] if subject else []) + [
        (label, [(field.name, is_repeated(field)), *route])
        for field in descriptor.fields
        for label, route in _routes_to_subjects(field.message_type, (*outer, descriptor))
    ]
