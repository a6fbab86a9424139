"""Describes whole files: their records, and the features that read them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import numpy as np

from shapewire._base.options import COMPRESSION_NAMES
from shapewire._base.tasks import Task
from shapewire._errors import DataLossError, InvalidArgumentError
from shapewire._features import Feature
from shapewire._features.feature import feature_message
from shapewire._shape import FREE, spell
from shapewire._wire.features import specs_of
from shapewire.v1 import records_pb2, stream_pb2
from shapewire_server.formats.spans import Spans
from shapewire_server.records.examples.lists import FEATURES, KIND_NAMES
from shapewire_server.records.examples.plans import keys_of
from shapewire_server.records.examples.survey import Survey, merge, survey
from shapewire_server.records.resolving import Resolved
from shapewire_server.records.resolving.tfds_features import Schema
from shapewire_server.records.runs import Run
from shapewire_server.records.streaming import Read
from shapewire_server.runtime.allowance import Allowance
from shapewire_server.sources import Inputs


async def inspect_files(
    inputs: Inputs, header: records_pb2.InspectRecordsHeader
) -> tuple[records_pb2.RecordsSummary, DataLossError | None]:
    """Returns a summary of the records before the damage, and the damage if there is any."""
    request = records_pb2.RecordsRequest(sources=header.sources, split=header.split)
    read = await Read.start(inputs, request, usual_split="all")
    declared = await inputs.scope.work.run(read.resolved.schema)
    features: Survey = {}
    count, holds_examples, damage = 0, True, None

    def look(run: Run) -> Task[tuple[int, Survey | None]]:
        offsets, data = run.buffers
        part: Survey | None = {}
        if holds_examples:
            part = yield from survey(Spans.of(data, offsets.view(np.int64)), inputs.scope.allowance)
        run.release()
        return run.count, part

    try:
        async for run_count, part in inputs.scope.work.map(look, read.runs()):
            count += run_count
            holds_examples &= part is not None
            merge(features, part or {})
    except DataLossError as error:
        if not count and (read.resolved.tfds or read.resolved.container.has_chunks):
            raise
        if not count and not read.finder.file.is_recognised:
            raise InvalidArgumentError(f"not a TFRecord file: {error.message}") from None
        damage = error.with_traceback(None)
    last = {read.finder.file.compression} if damage else set()
    compression, *others = read.finder.compressions | last or {stream_pb2.COMPRESSION_UNSPECIFIED}
    summary = records_pb2.RecordsSummary(
        compression=stream_pb2.COMPRESSION_AUTO if others else compression,
        record_count=count,
        holds_examples=holds_examples,
        container=read.resolved.container.name,
    )
    for file in read.resolved.files:
        if file.stated:
            summary.splits[file.stated.split] += file.stated.stop - file.stated.start
    if holds_examples:
        summaries = [_summary(features, key, count) for key in sorted(features)]
        summary.features.extend(_as_declared(summaries, declared))
    return summary, damage


def inspect_in_hand(records: Spans, allowance: Allowance) -> Task[records_pb2.RecordsSummary]:
    found, count = (yield from survey(records, allowance)), len(records)
    return records_pb2.RecordsSummary(
        record_count=count,
        holds_examples=found is not None,
        features=[_summary(found, key, count) for key in sorted(found)] if found else [],
    )


async def schema_if_undeclared(
    inputs: Inputs, resolved: Resolved, sources: Sequence[stream_pb2.Source]
) -> Schema | None:
    """Infers the features of TFDS folders that declare none, from the whole of each split read."""
    if not resolved.tfds or await inputs.scope.work.run(resolved.tfds.declares_features):
        return None
    splits = dict.fromkeys(file.stated.split for file in resolved.files if file.stated)
    header = records_pb2.InspectRecordsHeader(sources=sources, split="+".join(splits))
    summary, damage = await inspect_files(inputs, header)
    if damage:
        raise damage
    if not summary.features:
        raise InvalidArgumentError(
            "the folder has no features.json, and no Examples to infer features from; "
            "pass features of your own, or use read_records"
        )
    schema, counts = Schema(), Counter(feature.name for feature in summary.features)
    for feature in summary.features:
        if feature.HasField("reader") and counts[feature.name] == 1:
            schema.features.append(feature.reader)
        else:
            schema.left_out[feature.name] = "of several kinds, in a folder with no features.json"
    return schema


def _summary(features: Survey, key: tuple[bytes, int], total: int) -> records_pb2.FeatureSummary:
    name, feature = key[0].decode(errors="backslashreplace"), features[key]
    summary = records_pb2.FeatureSummary(
        name=name,
        kinds=[KIND_NAMES[kind] for kind in sorted(feature.kinds)],
        record_count=feature.record_count,
        min_length=feature.min_length,
        max_length=feature.max_length,
    )
    if reader := feature.reader(total):
        sizes = list(reader.dimensions)
        if FREE in sizes:
            sizes = [size or FREE for size in sizes]  # Ragged rows cannot be of nothing.
        is_hidden = key[1] != FEATURES and (key[0], FEATURES) in features
        inferred = Feature(
            spell(reader.type_name, sizes),
            reader.encoding,
            COMPRESSION_NAMES.get(reader.compression),
            default=[] if feature.record_count < total else None,
            sequence=is_hidden,
        )
        summary.reader.CopyFrom(feature_message(name, inferred))
    return summary


def _as_declared(
    summaries: list[records_pb2.FeatureSummary], declared: Schema
) -> list[records_pb2.FeatureSummary]:
    """Joins the keys of each declared feature, and gives it the reader that is declared."""
    if not (declared.features or declared.left_out):
        return summaries
    by_key = {summary.name: summary for summary in summaries}
    for key, summary in by_key.items():
        if any(key == name or key.startswith(f"{name}/") for name in declared.left_out):
            summary.ClearField("reader")
    for feature in declared.features:
        *_, values = [by_key.pop(key.name, None) for key in keys_of(specs_of([feature])[0])]
        by_key[feature.name] = summary = values or records_pb2.FeatureSummary()
        summary.name = feature.name
        summary.reader.CopyFrom(feature)
        if image := declared.images.get(feature.name):
            sizes = [size or FREE for size in (image.height, image.width, image.channels)]
            summary.declared_as = f"image {spell(image.type, sizes)}"
        elif feature.name in declared.label_files:
            summary.declared_as = "class label"
    return [by_key[name] for name in sorted(by_key)]
