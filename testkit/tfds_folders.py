"""Small TFDS folders, written from the format's definition."""

import json

from testkit.tfrecords import example, tfrecord

LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 123456\n"
LEAST_S64 = -(2**63)
# None is stored as no key at all. The second record has the values that TFDS gives for None.
WITH_NONES = {
    "age": [30, LEAST_S64, None],
    "is_member": [True, False, None],
    "name": [b"a", b"", None],
    "place": [[1.5, 2.5], [0.0, 0.0], None],
}


def write_tfds(folder, root, records):
    info = {"name": "d", "splits": [{"name": "train", "shardLengths": [len(records)]}]}
    folder.write("features.json", json.dumps(root).encode())
    folder.write("dataset_info.json", json.dumps(info).encode())
    folder.write("d-train.tfrecord-00000-of-00001", tfrecord(records))
    return folder.source


def write_with_nones(folder):
    def optional(dtype, *sizes):
        return {"tensor": {"dtype": dtype, "shape": {"dimensions": sizes}, "optional": True}}

    features = {
        "age": optional("int64"),
        "is_member": optional("bool"),
        "name": optional("string"),
        "place": optional("float32", 2),
    }
    records = [
        example(age=[30], is_member=[1], name=[b"a"], place=[1.5, 2.5]),
        example(age=[LEAST_S64], is_member=[0], name=[b""], place=[0.0, 0.0]),
        example(),
    ]
    return write_tfds(folder, {"featuresDict": {"features": features}}, records)
