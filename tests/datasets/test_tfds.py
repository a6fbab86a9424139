"""Folders that TFDS wrote, against what TFDS read back from them."""

import hashlib
import io
import json
import shutil

import numpy as np
import pytest
from PIL import Image

import shapewire as sw
from testkit.support import SAMPLES
from testkit.tfds_folders import write_tfds
from testkit.tfrecords import example

TFDS = SAMPLES / "tfds"
IMAGES = ("image", "labeled_image", "png16", "video", "depth", "wrist_image")


@pytest.fixture
def copied(folder):
    def copy(name):
        shutil.copytree(TFDS / name, folder.path, dirs_exist_ok=True)
        return folder

    return copy


def edit(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


def leaves(node, path=()):
    """Each expected value by its path. That of a feature of steps is a list."""
    if "dtype" in node:
        yield "/".join(path), node
    elif "dataset" in node:
        steps = [dict(leaves(step, path)) for step in node["dataset"]]
        yield from ((name, [step[name] for step in steps]) for name in (steps or [()])[0])
    else:
        for name, child in node.items():
            yield from leaves(child, (*path, name))


def pixels(encoded, wanted):
    if not isinstance(encoded, bytes):
        return np.stack([pixels(frame, wanted) for frame in encoded])
    image = np.asarray(Image.open(io.BytesIO(encoded)))
    if wanted["dtype"] == "float32":
        image = image.view("<f4")
    return image.reshape(wanted["shape"][-3:]).astype(wanted["dtype"])


def assert_same(name, value, wanted):
    if isinstance(wanted, list):
        rows = value.rows() if isinstance(value, sw.Ragged) else list(value)
        for row, step in zip(rows, wanted, strict=True):
            assert_same(name, row, step)
    elif name.rpartition("/")[2] in IMAGES:
        image = pixels(value, wanted)
        if "values" in wanted:
            assert image.tolist() == wanted["values"]
        elif not (
            isinstance(value, bytes) and value.startswith(b"\xff\xd8")
        ):  # Decoders of JPEG differ.
            assert hashlib.sha256(image.tobytes()).hexdigest() == wanted["sha256"]
    elif wanted["dtype"] == "string":
        text = value.decode() if isinstance(value, bytes) else [item.decode() for item in value]
        assert text == wanted["values"]
    elif isinstance(value, sw.Ragged):
        assert value.to_padded().dtype.name == wanted["dtype"]
        assert value.tolist() == wanted.get("ragged", wanted.get("values"))
    else:
        assert (value.dtype.name, list(value.shape)) == (wanted["dtype"], wanted["shape"])
        assert value.tolist() == wanted["values"]


@pytest.mark.parametrize("name", ["detect", "rlds_robot", "zoo"])
def test_every_feature_is_as_tfds_gives_it(client, copied, name):
    source, checked = copied(name).source, set()
    for split, records in json.loads((TFDS / f"{name}.expected.json").read_text()).items():
        data = client.dataset(source, split=split)
        for record, wanted in zip(data, records, strict=True):
            for path, value in leaves(wanted):
                assert_same(path, record[path], value)
                checked.add(path)
        (batch,) = data.batches(100)
        for path, column in data.take(range(len(data))).items():
            assert column.tolist() == batch[path].tolist()
    assert checked == data.features.keys()
    assert client.inspect_records(source).features == data.features


def test_slices_are_tfdss(client, copied):
    source = copied("detect").source
    slices = json.loads((TFDS / "detect.slices.json").read_text())
    del slices["default read order"]
    for split, wanted in slices.items():
        data = client.dataset(source, ["id"], split)
        assert [record["id"] for record in data] == wanted
        assert sorted(next(data.batches(20, seed=1))["id"]) == sorted(wanted)
    assert len(client.dataset(source, split=" train[ :2 ] + train[-1shard:]")) == 5


@pytest.mark.parametrize(
    ("split", "message"),
    [
        (None, "say which split.*'train', 'val'"),
        ("test", "no split 'test'; it has 'train', 'val'"),
        ("train[3]", "wanted a split such as"),
        ("train[1:50%:2]", "wanted a split such as"),
        ("train[1shard:50%]", "wanted a split such as"),
        ("train[:1000]", r"does not lie within its \d+ records"),
        ("train[2shard]", "does not lie within its 2 shards"),
    ],
)
def test_a_split_that_is_not_there_is_refused(local, split, message):
    with pytest.raises(sw.InvalidArgumentError, match=message):
        local.dataset(TFDS / "rlds_robot", split=split)


def test_label_names_are_at_hand_however_they_were_saved(client, copied):
    folder = copied("detect/small/1.0.0")
    wanted = {
        name: (folder.path / f"{name.replace('/', '-')}.labels.txt").read_text().split()
        for name in ("label", "objects/label")
    }
    text = "\ufeff" + " \r\n".join(wanted["label"]) + "\r\n\r\n"
    folder.write("label.labels.txt", text.encode())
    assert client.dataset(folder.source, ["id"]).label_names == wanted


def test_the_default_configs_highest_version_is_read(local, copied):
    folder = copied("detect")
    for other in ("large/3.0.0", "small/1.0.10", "small/1.0.9", "small/2.0.0.incompleteAB"):
        shutil.copytree(folder.path / "small/1.0.0", folder.path / other)
    edit(
        folder.path / "small/1.0.10/dataset_info.json",
        lambda info: info["splits"][0].update(shardLengths=[1, 1, 1]),
    )
    assert len(local.dataset(folder.path)) == len(local.dataset(folder.path / "small")) == 3
    shutil.rmtree(folder.path / ".config")
    with pytest.raises(sw.InvalidArgumentError, match=r"no default config.*'large', 'small'"):
        local.dataset(folder.path)


def test_a_shard_that_disagrees_with_its_stated_length_is_data_loss(client, copied):
    folder = copied("detect/small/1.0.0")
    edit(
        folder.path / "dataset_info.json",
        lambda info: info["splits"][0].update(shardLengths=[3, 3, 3]),
    )
    data = client.dataset(folder.source)
    assert len(data) == 9
    for read in (lambda: data[3], lambda: list(data.batches(2)), lambda: next(data.batches(2, 1))):
        with pytest.raises(sw.DataLossError, match=r"00001-of-00003' has 4 records, but .* says 3"):
            read()


def test_a_kind_that_is_not_known_is_an_error_unless_it_is_not_chosen(client, local, copied):
    folder = copied("detect/small/1.0.0")
    odd = {"pythonClassName": "my.module.PointCloud", "jsonFeature": {"json": "{}"}}
    edit(
        folder.path / "features.json",
        lambda root: root["featuresDict"]["features"].update(label=odd),
    )
    with pytest.raises(sw.InvalidArgumentError, match=r"'label' is a PointCloud.*others are 'id'"):
        client.dataset(folder.source)
    assert local.dataset(folder.path, ["id"])[0] == {"id": 6}
    for names, message in [(["label"], "PointCloud"), (["ID"], "no feature 'ID'; it has 'id'")]:
        with pytest.raises(sw.InvalidArgumentError, match=message):
            local.dataset(folder.path, names)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{"type": "tensorflow_datasets.Tensor", "content": {}}', "not as TFDS writes it"),
        (b'{"featuresDict": {"features": [', "not as TFDS writes it"),
        (b'{"sequence": {"feature": ' * 100 + b"{}" + b"}}" * 100, "over 64 deep"),
        (b"[" * 100_000, "not as TFDS writes it"),
    ],
    ids=["oldest", "cut", "deep", "deeper"],
)
def test_features_that_cannot_be_read_leave_the_way_to_ones_own(client, copied, content, message):
    folder = copied("detect/small/1.0.0")
    folder.write("features.json", content)
    with pytest.raises(sw.InvalidArgumentError, match=f"features.json.*{message}"):
        client.dataset(folder.source)
    assert client.dataset(folder.source, {"id": sw.Feature("s64[]")})[0] == {"id": 6}


def test_array_record_shards_give_what_tfrecord_shards_do(client, local, copied):
    """TFDS prepared the two folders from the same records."""

    def by_id(data):
        records = (data[at] for at in range(len(data)))
        return {int(record["id"]): repr(sorted(record.items())) for record in records}

    data = client.dataset(copied("detect_array_record/1.0.0").source)
    wanted = by_id(local.dataset(TFDS / "detect/small", split="train"))
    assert by_id(data).items() <= wanted.items()
    assert sorted(n for batch in data.batches(2, 1) for n in batch["id"]) == sorted(by_id(data))


def test_other_layouts_are_refused_with_the_way_on(client, copied):
    folder = copied("detect/small/1.0.0")
    edit(folder.path / "dataset_info.json", lambda info: info.update(fileFormat="parquet"))
    with pytest.raises(sw.InvalidArgumentError, match=r"'parquet'.*--file_format=tfrecord"):
        client.dataset(folder.source)
    folder = copied("detect/small/1.0.0")
    edit(
        folder.path / "dataset_info.json",
        lambda info: info["splits"][0].update(filepathTemplate="../x"),
    )
    with pytest.raises(sw.InvalidArgumentError, match="not a name inside"):
        client.dataset(folder.source)


@pytest.mark.parametrize(
    ("lengths", "error", "message"),
    [
        ([3, 0, 3], sw.DataLossError, "00001-of-00003' is not empty"),
        ([2**70] * 3, sw.InvalidArgumentError, "impossible length"),
    ],
)
def test_lengths_that_would_hide_records_are_refused(local, tmp_path, lengths, error, message):
    path = shutil.copytree(TFDS / "detect/small/1.0.0", tmp_path / "copy")
    edit(path / "dataset_info.json", lambda info: info["splits"][0].update(shardLengths=lengths))
    with pytest.raises(error, match=message):
        local.dataset(path)


def test_two_slices_do_not_pass_for_each_other(local):
    first, second = (local.dataset(TFDS / "detect", split=f"train[{s}]") for s in (":2", "1:3"))
    assert repr(first) != repr(second)


@pytest.mark.parametrize(("node", "unreadable"), [("id", "id"), ("objects", "objects/label")])
def test_a_class_from_outside_tfds_is_read_only_as_a_given_feature(
    client, copied, node, unreadable
):
    folder = copied("detect/small/1.0.0")
    declared = client.dataset(folder.source, [unreadable])
    stored = declared[0][unreadable].tolist()
    edit(
        folder.path / "features.json",
        lambda root: root["featuresDict"]["features"][node].update(pythonClassName="ours.Millis"),
    )
    for names in (None, [unreadable]):
        with pytest.raises(sw.InvalidArgumentError, match=f"'{unreadable}' is a Millis"):
            client.dataset(folder.source, names)
    assert client.dataset(folder.source, declared.features)[0][unreadable].tolist() == stored
    info = client.inspect_records(folder.source)
    assert [key.feature for key in info.keys if key.name == unreadable] == [None]
    assert info.pick(["label"]) == {"label": sw.Feature("s64[]")}


@pytest.mark.parametrize("names", [None, ["steps/action"]])
def test_a_wrong_width_shows_in_the_length_of_the_steps(client, copied, names):
    """Its actions have 4 numbers, and features.json says 2. TFDS refuses it too."""
    source = copied("stale_features").source
    data = client.dataset(source, names)
    message = r"00000-of-00001'.*record 0.*'steps/action' has 4 items.*'steps/is_last' has 2"
    for read in (lambda: data[0], lambda: next(data.batches(2))):
        with pytest.raises(sw.InvalidArgumentError, match=message):
            read()
    mended = client.dataset(source, data.features | {"steps/action": sw.Feature("f32[?,4]")})
    assert mended[0]["steps/action"].shape == (2, 4)
    assert mended[0].keys() == data.features.keys()


def test_inner_sequences_must_agree_too(client, folder):
    def nested(**lengths):
        keys = {f"{name}/ragged_row_lengths_0": own for name, own in lengths.items()}
        keys |= {f"{name}/ragged_flat_values": [7] * sum(own) for name, own in lengths.items()}
        return example(**keys)

    number = {"tensor": {"dtype": "int64"}}
    root = {"featuresDict": {"features": {"a": number, "b": number}}}
    for _ in range(2):
        root = {"sequence": {"feature": root, "length": -1}}
    records = [nested(a=[1, 2, 1], b=[1, 2, 1]), nested(a=[1, 2], b=[2, 1])]
    batches = client.dataset(write_tfds(folder, root, records)).batches(1)
    assert next(batches)["b"].tolist() == [[[7], [7, 7], [7]]]
    with pytest.raises(sw.InvalidArgumentError, match=r"record 1.*'a' has 1 items.*'b' has 2"):
        next(batches)


def test_a_wrong_width_shows_beside_text_that_is_not_chosen(client, folder):
    action = {"tensor": {"dtype": "int64", "shape": {"dimensions": [2]}}}
    steps = {"featuresDict": {"features": {"action": action, "order": {"text": {}}}}}
    records = [example(action=[*range(8)], order=[b"go", b"stop"])]
    source = write_tfds(folder, {"sequence": {"feature": steps, "length": -1}}, records)
    with pytest.raises(sw.InvalidArgumentError, match=r"'action' has 4 items.*'order' has 2"):
        client.dataset(source, ["action"])[0]
