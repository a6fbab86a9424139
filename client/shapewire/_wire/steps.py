"""Which Window messages are valid, and the columns that a step has."""

from __future__ import annotations

from collections.abc import Sequence

from shapewire._errors import Error, InvalidArgumentError, located, quote
from shapewire._features.encodings import ENCODINGS
from shapewire._wire.features import FeatureSpec, specs_of
from shapewire.v1.datasets_pb2 import Window
from shapewire.v1.records_pb2 import Feature

MAX_OFFSETS = 1 << 16
EPISODE_INDEX, STEP_INDEX = "episode_index", "step_index"


def mask_name(feature: str) -> str:
    return f"{feature}_is_pad"


def step_features(features: Sequence[Feature], windows: Sequence[Window]) -> list[Feature]:
    """Returns the features of one step, given those of an episode."""
    specs, by_name = specs_of(features), {window.feature: window for window in windows}
    if len(by_name) < len(windows) or by_name.keys() - {spec.name for spec in specs}:
        raise InvalidArgumentError("each window must name another of the request's features")
    own = []
    for message, spec in zip(features, specs, strict=True):
        if window := by_name.get(spec.name):
            try:
                _check(window, spec)
            except Error as error:
                raise located(error, f"feature {quote(spec.name)}") from None
        if not spec.is_only_checked:
            own += _columns(message, spec, window)
    own += [Feature(name=name, type="s64") for name in (EPISODE_INDEX, STEP_INDEX)]
    seen = set()
    for message in own:
        if message.name in seen:
            raise InvalidArgumentError(
                f"each step has its own {quote(message.name)}, so leave that feature out"
            )
        seen.add(message.name)
    return own


def _check(window: Window, spec: FeatureSpec) -> None:
    if not spec.dimensions:
        raise InvalidArgumentError(f"{spec} has no size for the steps")
    if spec.row_lengths:
        raise InvalidArgumentError(
            "a sequence within each step cannot be read by steps; read it from the episode, "
            "as data[episode_index][name][step_index]"
        )
    count, most = len(window.offsets), MAX_OFFSETS if window.is_stacked else 1
    least, most = (0, 0) if spec.is_only_checked else (1, most)
    if not least <= count <= most:
        raise InvalidArgumentError(f"wanted from {least} to {most} offsets, but got {count}")


def _columns(message: Feature, spec: FeatureSpec, window: Window | None) -> list[Feature]:
    own = Feature()
    own.CopyFrom(message)
    own.ClearField("sequences")
    if not window:
        return [own]
    own.ClearField("default_value")
    # As a feature list, each row is checked to be one row.
    own.is_feature_list = window.is_stacked and not ENCODINGS[spec.encoding].has_shape_key
    if not window.is_stacked:
        del own.dimensions[0]
        return [own]
    own.dimensions[0] = len(window.offsets)
    return [own, Feature(name=mask_name(own.name), type="pred", dimensions=own.dimensions[:1])]
