"""TFDS folders as people have them: old, incomplete, or several at once."""

import json
import shutil

import pytest

import shapewire as sw
from testkit.array_records import array_record
from testkit.support import SAMPLES
from testkit.tfds_folders import LFS_POINTER
from testkit.tfrecords import example, tfrecord

TFDS = SAMPLES / "tfds"
NUMBER = {"tensor": {"dtype": "int64"}}


def write_folder(path, lengths=(2, 1, 3), features=None, first=0, kind="tfrecord", **stated):
    """Its records count up from `first`."""
    path.mkdir(parents=True, exist_ok=True)
    for at, length in enumerate(lengths):
        records = [example(n=[first + sum(lengths[:at]) + row]) for row in range(length)]
        content = (tfrecord if kind == "tfrecord" else array_record)(records)
        (path / f"d-train.{kind}-{at:05}-of-{len(lengths):05}").write_bytes(content)
    split = {"name": "train", "shardLengths": lengths} | stated
    info = {"name": "d", "fileFormat": kind, "splits": [split]}
    (path / "dataset_info.json").write_text(json.dumps(info))
    root = {"featuresDict": {"features": features or {"n": NUMBER}}}
    (path / "features.json").write_text(json.dumps(root))
    return path


def numbers(batches):
    return [n for batch in batches for n in batch["n"].tolist()]


def test_the_older_features_json_is_read(local):
    data = local.dataset(TFDS / "old_features")
    assert data.features == {"x": sw.Feature("s32[2]"), "label": sw.Feature("s64[]")}
    assert data.take([0, 1])["x"].tolist() == [[1, 2], [3, 4]]
    assert data.take([0, 1])["label"].tolist() == [2, 0]


def test_each_older_kind_of_node_means_what_todays_does(local, tmp_path):
    def old(name, **content):
        return {"type": f"tensorflow_datasets.core.features.any.{name}", "content": content}

    step = old("FeaturesDict", pose=old("Tensor", shape=[2], dtype="float64", encoding="zlib"))
    as_proto = {"proto_cls": "tensorflow_datasets.TensorFeature", "content": '{"dtype": "uint8"}'}
    root = old(
        "FeaturesDict",
        type=old("Text"),
        content=old("Image", shape=[None, None, 1], dtype="uint16", encoding_format="png"),
        steps=old("Dataset", feature=step, length=None),
        boxes=old("Sequence", feature=old("BBoxFeature"), length=3),
        sound=old("Audio", shape=[None], dtype="int64", file_format=None, sample_rate=8000),
        film=old("Video", shape=[None, 4, 6, 3], encoding_format="png", ffmpeg_extra_args=[]),
        pair=old("Translation", languages=["de", "en"]),
        small=old("Tensor") | as_proto,
    )
    (write_folder(tmp_path) / "features.json").write_text(json.dumps(root))
    data = local.dataset(tmp_path)
    assert data.features == {
        "type": sw.Feature("text[]"),
        "content": sw.Feature("string[]"),
        "steps/pose": sw.Feature("f64[?,2]", "raw", "ZLIB"),
        "boxes": sw.Feature("f32[3,4]"),
        "sound": sw.Feature("s64[?]"),
        "film": sw.Feature("string[?]"),
        "pair/de": sw.Feature("text[]"),
        "pair/en": sw.Feature("text[]"),
        "small": sw.Feature("u8[]"),
    }
    assert data.images == {
        "content": sw.Image(channels=1, dtype="u16"),
        "film": sw.Image((4, 6), channels=3, dtype="u8"),
    }
    root["content"]["type"] = old("Text", use_encoder=True)
    root["content"]["small"] = {"type": "ours.Millis", "content": {"shape": [], "dtype": "int64"}}
    (tmp_path / "features.json").write_text(json.dumps(root))
    with pytest.raises(sw.InvalidArgumentError, match=r"'small' is a Millis.*'type' is a Text"):
        local.dataset(tmp_path)


@pytest.mark.parametrize("features", [{"\ud800": {}}, {"n": {"pythonClassName": "\ud800"}}])
def test_half_a_surrogate_pair_is_the_files_fault(local, tmp_path, features):
    with pytest.raises(sw.InvalidArgumentError, match=r"features\.json' is not as TFDS writes"):
        local.dataset(write_folder(tmp_path, features=features))


def test_with_no_features_json_they_are_inferred_from_the_whole_split(client, folder):
    (write_folder(folder.path) / "features.json").unlink()
    folder.write("d-train.tfrecord-00001-of-00003", tfrecord([example(n=[2], rare=[0.5])]))
    data = client.dataset(folder.source, split="train[:2]")
    assert data.features == {"n": sw.Feature("s64[]"), "rare": sw.Feature("f32[?]", default=[])}
    assert numbers(client.dataset(folder.source, ["n"]).batches(4)) == [0, 1, 2, 3, 4, 5]


@pytest.mark.parametrize("stated", [{}, {"numShards": "3", "statistics": {"numExamples": "6"}}])
def test_a_split_that_states_no_lengths_is_counted(client, folder, stated):
    write_folder(folder.path, shardLengths=[], **stated)
    assert numbers(client.dataset(folder.source, split="train[50%:]").batches(2)) == [3, 4, 5]
    batches = client.read_examples(folder.source, {"n": sw.Feature("s64[]")}, split="train[1shard]")
    assert numbers(batches) == [2]


def test_a_count_that_disagrees_with_the_stated_total_is_data_loss(local, tmp_path):
    write_folder(tmp_path, shardLengths=[], statistics={"numExamples": "7"})
    with pytest.raises(sw.DataLossError, match=r"has 6 records, but dataset_info\.json says 7"):
        local.dataset(tmp_path)


@pytest.mark.parametrize("stated", [{}, {"shardLengths": []}])
def test_a_missing_shard_is_named(local, tmp_path, stated):
    (write_folder(tmp_path, **stated) / "d-train.tfrecord-00002-of-00003").unlink()
    for call in (local.dataset, local.inspect_records):
        with pytest.raises(sw.NotFoundError, match=r"00002-of-00003' is missing .* 2 of the 3"):
            call(tmp_path)


def test_too_few_stated_lengths_give_both_counts(local, tmp_path):
    write_folder(tmp_path, shardLengths=[2, 1])
    with pytest.raises(sw.DataLossError, match=r"states 2 shards .* a set of 3"):
        local.dataset(tmp_path)


@pytest.mark.parametrize("kind", ["tfrecord", "array_record"])
@pytest.mark.parametrize("name", ["*-00000-*", "features.json", "dataset_info.json"])
def test_a_git_lfs_pointer_is_named(local, tmp_path, kind, name):
    next(write_folder(tmp_path, kind=kind).glob(name)).write_bytes(LFS_POINTER)
    with pytest.raises(sw.Error, match="Git LFS pointer"):
        local.dataset(tmp_path)[0]


def test_an_empty_array_record_shard_is_no_damage(local, tmp_path):
    write_folder(tmp_path, (1, 0, 1), kind="array_record")
    assert numbers(local.dataset(tmp_path).batches(2)) == [0, 1]
    assert local.inspect_records(tmp_path).count == 2


def test_a_list_of_folders_is_one_data_set(client, folder):
    write_folder(folder.path / "left/1.0.0")
    write_folder(folder.path / "right/1.0.0", (4,), first=6)
    both = [sw.ServerFile(f"{folder.source.path}/{name}") for name in ("left", "right")]
    data = client.dataset(both)
    assert numbers(data.batches(4)) == sorted(numbers(data.batches(4, seed=1))) == [*range(10)]
    assert numbers(client.read_examples(both, data.features, split="train[:50%]")) == [
        0,
        1,
        2,
        6,
        7,
    ]
    assert client.inspect_records(both).splits == {"train": 10}


@pytest.mark.parametrize(
    ("left", "right", "message"),
    [
        (NUMBER, {"tensor": {"dtype": "int32"}}, r"s64\[\] in '.*left', but s32\[\] in '.*right'"),
        (None, NUMBER, r"absent in '.*left', but s64\[\]"),
        ({"classLabel": {}}, {"classLabel": {}}, "a label with some class names"),
    ],
)
def test_a_feature_that_the_folders_differ_on_must_be_left_out(
    local, tmp_path, left, right, message
):
    for name, node in {"left": left, "right": right}.items():
        write_folder(tmp_path / name, features={"n": NUMBER} | ({"x": node} if node else {}))
        (tmp_path / name / "x.labels.txt").write_text(name)
    both = [tmp_path / "left", tmp_path / "right"]
    with pytest.raises(sw.InvalidArgumentError, match=f"'x' is {message}"):
        local.dataset(both)
    assert len(numbers(local.dataset(both, ["n"]).batches(5))) == 12


def test_folders_of_other_kinds_do_not_mix(local, tmp_path):
    plain = write_folder(tmp_path / "a")
    with pytest.raises(sw.InvalidArgumentError, match="one read takes only one kind"):
        local.dataset([plain, write_folder(tmp_path / "b", kind="array_record")])
    with pytest.raises(sw.InvalidArgumentError, match="read it by itself, or with others"):
        local.dataset([plain, next(plain.glob("*-00000-*"))])


@pytest.mark.parametrize("has_readme", [False, True])
def test_a_root_folder_lists_its_data_sets(local, tmp_path, has_readme):
    write_folder(tmp_path / "mnist/3.0.1")
    shutil.copytree(tmp_path / "mnist", tmp_path / "coco/2017")
    if has_readme:
        (tmp_path / "README.md").write_text("Ours.")
    with pytest.raises(sw.InvalidArgumentError, match=r"a list of them: 'coco/2017', 'mnist'$"):
        local.dataset(tmp_path)
