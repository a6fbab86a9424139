"""A data set of the single steps of some episodes."""

from __future__ import annotations

import hashlib
import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from shapewire._errors import Error, InvalidArgumentError, located, quote
from shapewire._features import Image
from shapewire._features.feature import feature_of
from shapewire._records.contents import Contents, digest_of, no_feature
from shapewire._shape import FREE, whole_number
from shapewire._strings import Offsets, offsets_of
from shapewire._wire.features import specs_of
from shapewire._wire.steps import MAX_OFFSETS, step_features
from shapewire.v1 import datasets_pb2, records_pb2

Windows: TypeAlias = Mapping[str, int | Iterable[int]]

_RLDS_STEPS = "steps/"
_FARTHEST = (1 << 31) - 1


class StepPlan:
    """What to read of some episodes. It is checked before any file is indexed.

    Attributes:
        offsets: Of each feature that was asked for.
        messages: Those features, and then the others that settle the episodes' lengths.
    """

    def __init__(self, episodes: Contents, windows: Windows) -> None:
        if episodes.windows:
            raise InvalidArgumentError("these are steps already; call steps on the episodes")
        if episodes.features is None:
            raise InvalidArgumentError("raw records have no steps; give dataset their features")
        if not isinstance(windows, Mapping) or not windows:
            raise InvalidArgumentError(
                "wanted a dict of features and their offsets, such as "
                f"{{'steps/action': range(16)}}, but got {quote(str(windows))}"
            )
        self.episodes = episodes
        self.offsets: dict[str, int | list[int]] = {}
        self.windows: list[datasets_pb2.Window] = []
        known = {message.name: message for message in episodes.messages}
        per_step = _with_a_row_for_each_step(episodes)
        for name, given in windows.items():
            if name not in episodes.features:
                raise no_feature(name, episodes.features)
            try:
                self._add(name, _offsets(given), name in per_step)
            except Error as error:
                raise located(error, f"feature {quote(name)}") from None
        self.messages = [known[name] for name in windows]
        for name in per_step:
            if name not in windows and _shows_its_length(known[name]):
                self.messages.append(check := records_pb2.Feature())
                check.CopyFrom(known[name])
                check.is_only_checked = True
                self.windows.append(datasets_pb2.Window(feature=name))
        if not self.windows:
            raise InvalidArgumentError(
                "none of these features has a row for each step; name one whose first size is "
                "free, such as f32[?,7]"
            )
        self.step_features = step_features(self.messages, self.windows)
        specs_of(self.step_features)

    def __reduce__(self) -> tuple[Any, ...]:
        return StepPlan, (self.episodes, self.offsets)

    def request(self) -> datasets_pb2.StepsRequest:
        return datasets_pb2.StepsRequest(
            excerpts=self.episodes.excerpts, features=self.messages, windows=self.windows
        )

    def _add(self, name: str, offsets: int | list[int], is_per_step: bool) -> None:
        self.offsets[name] = offsets
        if is_per_step:
            listed = offsets if isinstance(offsets, list) else [offsets]
            self.windows.append(
                datasets_pb2.Window(feature=name, offsets=listed, is_stacked=listed is offsets)
            )
        elif offsets != 0:
            raise InvalidArgumentError(
                "it is of the whole episode, and so takes 0. The features with a row for each step "
                f"are those under {quote(_RLDS_STEPS)}, or else those with sequence=True, or else "
                "those whose first size is free"
            )


class StepContents(Contents):
    item = "step"

    def __init__(self, plan: StepPlan, episode_lengths: Offsets) -> None:
        episodes = plan.episodes
        self._plan, self.episode_lengths = plan, episode_lengths
        self._description = episodes._description
        self._decoded = episodes._decoded
        self.messages, self.windows = plan.messages, plan.windows
        self.features = {
            message.name: replace(feature_of(message), sequence=False)
            for message in plan.step_features
        }
        self._stored = specs_of(plan.step_features)
        self.specs = [feature.decoded for feature in self._stored]
        self.label_names = episodes.label_names
        self._bounds = offsets_of(episode_lengths)[episodes._bounds]
        self.count = int(self._bounds[-1])

    def __reduce__(self) -> tuple[Any, ...]:
        return StepContents, (self._plan, self.episode_lengths)

    @cached_property
    def excerpts(self) -> Sequence[datasets_pb2.Excerpt]:
        episodes = self._plan.episodes
        copies = datasets_pb2.DatasetDescription(excerpts=episodes.excerpts).excerpts
        counts, firsts = np.diff(self._bounds).tolist(), episodes._bounds[:-1].tolist()
        for excerpt, count, first in zip(copies, counts, firsts, strict=True):
            excerpt.step_count, excerpt.first_episode = count, first
        return copies

    @cached_property
    def identity(self) -> dict[str, Any]:
        lengths = hashlib.sha256(self.episode_lengths.tobytes()).hexdigest()
        steps = digest_of([sorted(self._plan.offsets.items()), lengths])
        return self._plan.episodes.identity | {"steps": steps}

    def _with_decoded(self, decoded: Mapping[str, Image]) -> Contents:
        if added := decoded.keys() - self._decoded.keys() - self._plan.offsets.keys():
            raise InvalidArgumentError(f"{quote(min(added))} holds no images")
        plan = StepPlan(self._plan.episodes._with_decoded(decoded), self._plan.offsets)
        return StepContents(plan, self.episode_lengths)


def _offsets(given: int | Iterable[int]) -> int | list[int]:
    if isinstance(given, str | bytes | set | frozenset | Mapping):
        raise InvalidArgumentError(
            f"wanted an offset or a list of them, but got {quote(str(given))}"
        )
    given = given.tolist() if isinstance(given, np.ndarray) else given
    if not isinstance(given, Iterable):
        return whole_number("an offset", given, -_FARTHEST, _FARTHEST)
    some = itertools.islice(given, MAX_OFFSETS + 1)  # Enough to be refused, if there are too many.
    return [whole_number("an offset", offset, -_FARTHEST, _FARTHEST) for offset in some]


def _with_a_row_for_each_step(episodes: Contents) -> list[str]:
    messages = [message for message in episodes.messages if message.dimensions]
    if any(f.name.startswith(_RLDS_STEPS) for f in (*messages, *episodes._description.features)):
        return [message.name for message in messages if message.name.startswith(_RLDS_STEPS)]
    lists = [message.name for message in messages if message.is_feature_list]
    return lists or [message.name for message in messages if message.dimensions[0] == FREE]


def _shows_its_length(message: records_pb2.Feature) -> bool:
    """Says whether the count of a feature's stored values is sure to give its number of rows."""
    is_plain = not (message.encoding or message.row_lengths or FREE in message.dimensions[1:])
    return (is_plain or message.is_feature_list) and not message.WhichOneof("default_value")
