"""NumPy's files, and safetensors."""

import io
import zipfile
from contextlib import suppress

import ml_dtypes
import numpy as np
import pytest
import safetensors

import shapewire as sw
from testkit.dump_files import described, npy, npz, safetensors_file, values


@pytest.mark.parametrize(
    ("array", "wanted"),
    [
        (np.array(["cat", "dog"]), [b"cat", b"dog"]),
        (np.array([["é", ""], ["a\0b", "c"]], ">U3").T, [[b"\xc3\xa9", b"a\0b"], [b"", b"c"]]),
        (np.array(b"csr"), b"csr"),
        (np.zeros((0, 2), "S4"), []),
    ],
)
def test_strings_are_read_without_their_padding(client, array, wanted):
    loaded = client.load(npz(w=np.ones(1), names=array))
    assert (list(loaded), loaded["names"].tolist()) == (["w", "names"], wanted)
    assert client.load(npy(array))["array"].shape == array.shape


@pytest.mark.parametrize(
    ("array", "reason"),
    [
        (np.array([None]), "pickled"),
        (np.zeros(2, "i4,f4"), "structured"),
        (np.zeros(2, "M8[s]"), "no element type stands for datetime64"),
        (np.zeros(2, ml_dtypes.bfloat16), "no type.*save them as .safetensors$"),
        (np.zeros(2, ml_dtypes.float8_e5m2), "no type.*save them as .safetensors$"),
    ],
)
def test_a_member_that_is_no_tensor_is_left_out(client, array, reason):
    with pytest.warns(sw.DataWarning, match=f"left out 'odd': .*{reason}"):
        assert values(client, npz(odd=array, w=np.ones(1)), skip_unreadable=True) == {"w": [1]}


def test_other_files_in_an_archive_are_left_out(client):
    file = io.BytesIO(npz(w=np.ones(1)))
    with zipfile.ZipFile(file, "a") as archive:
        archive.mkdir("notes")
        archive.writestr("notes/README", "hello")
        with archive.open(zipfile.ZipInfo(""), "w"):
            pass
    with pytest.warns(sw.DataWarning, match="'notes/README', '': it is not an .npy file"):
        assert values(client, file.getvalue(), skip_unreadable=True) == {"w": [1]}


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, ml_dtypes.float8_e5m2])
def test_the_advice_for_an_untyped_npy_gives_its_values(client, dtype):
    data = npy(np.array([1, -2], dtype))
    with pytest.raises(sw.InvalidArgumentError, match=r"TYPE\[2\] at offset 128"):
        client.load(data)
    shape = sw.Literal.from_numpy(np.zeros(2, dtype)).shape
    assert client.read_literal(data, shape, offset=128).to_numpy().tolist() == [1, -2]


def test_a_flipped_bit_refuses_an_archive(client):
    data = npz(w=np.frombuffer(b"weights", "u1")).replace(b"weights", b"veights")
    with pytest.raises(sw.Error, match=r"'w.*CRC"):
        client.load(data)


@pytest.mark.parametrize("comment", [b"", b"a comment" * 99], ids=["plain", "commented"])
@pytest.mark.parametrize("is_zip64", [False, True])
def test_an_archive_must_list_as_many_members_as_it_states(client, monkeypatch, comment, is_zip64):
    file = io.BytesIO(npz(a=1, b=2, c=3))
    with monkeypatch.context() as patch, zipfile.ZipFile(file, "a") as archive:
        patch.setattr(zipfile, "ZIP_FILECOUNT_LIMIT", 1 if is_zip64 else 9)
        archive.comment = comment
    data = bytearray(file.getvalue())
    assert (b"PK\6\6" in data, values(client, data)) == (is_zip64, {"a": 1, "b": 2, "c": 3})
    data[data.index(b"PK\1\2") + 33] ^= 1  # The length of the first entry's comment.
    with pytest.raises(sw.DataLossError, match="states 3 members, but its directory lists 1"):
        client.load(data)


def test_no_flipped_bit_in_a_directory_loses_a_tensor(local):
    whole = npz(a=1, b=2)
    for bit in range(8 * whole.index(b"PK\1\2"), 8 * len(whole)):
        data = bytearray(whole)
        data[bit // 8] ^= 1 << bit % 8
        with suppress(sw.InvalidArgumentError, sw.DataLossError):
            assert values(local, data) == {"a": 1, "b": 2}


def test_spaces_may_come_before_a_safetensors_header(client):
    data = safetensors_file({"a": described("U8", [1], 0, 1)}, b"\7", padding=b" \n ")
    assert safetensors.deserialize(data)[0][0] == "a"
    assert values(client, data) == {"a": [7]}


@pytest.mark.parametrize(("dtype", "name"), [("F6_E2M3", "f6e2m3fn"), ("F6_E3M2", "f6e3m2fn")])
def test_four_f6_values_share_three_bytes(client, dtype, name):
    codes = [1, 62, 21, 42, 63, 0, 7, 32]
    body = sum(code << 6 * at for at, code in enumerate(codes)).to_bytes(6, "little")
    data = safetensors_file({"a": described(dtype, [2, 4], 0, 6)}, body)
    assert safetensors.deserialize(data)[0][1]["dtype"] == dtype
    literal = client.load(data)["a"]
    assert (literal.shape.element_type, literal.to_numpy().tobytes()) == (name, bytes(codes))
