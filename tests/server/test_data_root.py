import io
import os
import shutil

import pytest
from grpc import StatusCode

import shapewire as sw
from shapewire.v1 import decoder_pb2
from testkit.support import MIB, SAMPLES, connected, rpc_error, wait_until
from testkit.tfrecords import flat, tfrecord


@pytest.fixture(scope="module")
def tree(data_root):
    outside = data_root.parent / f"{data_root.name}-secret"
    outside.mkdir()
    (outside / "file").write_bytes(b"S")
    folder = data_root / "tree"
    folder.mkdir()
    (folder / "file").write_bytes(b"\7")
    (folder / "inner-link").symlink_to("file")
    (folder / "outer-link").symlink_to(outside / "file")
    (folder / "outer-folder").symlink_to(outside)
    (folder / "loop").symlink_to("loop")
    os.mkfifo(folder / "fifo")
    return {"root": data_root, "outside": outside}


@pytest.mark.parametrize("path", ["tree/file", "./tree//inner-link", "tree/../tree/file"])
def test_files_inside_are_read(client, tree, path):
    assert client.read_literal(sw.ServerFile(path), "u8[]").to_numpy() == 7


@pytest.mark.parametrize(
    ("path", "error"),
    [
        ("../{outside.name}/file", sw.PermissionDeniedError),
        ("../{outside.name}/absent", sw.PermissionDeniedError),
        ("../{root.name}/tree/file", sw.PermissionDeniedError),
        ("{root}/tree/file", sw.PermissionDeniedError),
        ("tree/outer-link", sw.PermissionDeniedError),
        ("tree/outer-folder/file", sw.PermissionDeniedError),
        ("tree/absent", sw.NotFoundError),
        ("tree/file/below", sw.NotFoundError),
        ("tree/loop", sw.InvalidArgumentError),
        ("tree/fifo", sw.InvalidArgumentError),
        ("tree", sw.InvalidArgumentError),
        ("", sw.InvalidArgumentError),
        ("a\0b", sw.InvalidArgumentError),
    ],
)
def test_nothing_else_is(client, tree, path, error):
    with pytest.raises(error):
        client.read_literal(sw.ServerFile(path.format(**tree)), "u8[]")


@pytest.fixture(scope="module")
def hidden(data_root):
    folder = data_root / "hidden"
    for name in (".env", ".git/config", ".config/gcloud/key", ".config/metadata.json", "in/shown"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(tfrecord([name.encode()]))
    links = {"file": "../.env", "folder": "../.git", ".link": "../in/shown"}
    (folder / "links").mkdir()
    for name, target in links.items():
        (folder / "links" / name).symlink_to(target)


@pytest.mark.usefixtures("hidden")
@pytest.mark.parametrize(
    "path",
    [
        ".env",
        ".absent",
        "in/../.env",
        ".git",
        ".git/config",
        ".config/gcloud/key",
        ".config/*",
        ".*",
        "**/.env",
        "links/.link",
        "links/file",
        "links/fi*",
        "links/folder/config",
        "links/**/config",
    ],
)
def test_hidden_files_are_not_served(client, path):
    with pytest.raises(sw.PermissionDeniedError, match="starts with a dot"):
        flat(client.read_records(sw.ServerFile(f"hidden/{path}")))


@pytest.mark.usefixtures("hidden")
@pytest.mark.parametrize("pattern", ["[.]env", "?env", "*env", "?git/config"])
def test_no_wildcard_finds_a_hidden_file(client, pattern):
    with pytest.raises(sw.NotFoundError, match="no file matches"):
        client.list_files(sw.ServerFile(f"hidden/{pattern}"))


@pytest.mark.usefixtures("hidden")
def test_the_file_that_names_a_default_tfds_config_is_served(client):
    name = ".config/metadata.json"
    assert flat(client.read_records(sw.ServerFile(f"hidden/{name}"))) == [name.encode()]


def test_a_root_may_lie_in_a_hidden_folder(client_with, local, tmp_path):
    model = SAMPLES / "weights" / "saved_model"
    root = shutil.copytree(model, tmp_path / ".cache" / "model")
    with client_with("--data-root", root) as client:
        for name in (".", "./", "variables/"):
            assert client.load(sw.ServerFile(name)) == local.load(model / name)


def test_only_a_private_server_opens_local_paths(decoder, tree):
    source = {"local_path": str(tree["outside"] / "file")}
    with rpc_error(StatusCode.PERMISSION_DENIED):
        decoder.ReadLiteral(decoder_pb2.ReadLiteralRequest(source=source, text={}))


def test_there_is_no_root_by_default():
    with connected() as (_, client), pytest.raises(sw.FailedPreconditionError, match="--data-root"):
        client.read_literal(sw.ServerFile("README.md"), "u8[]")


def test_a_file_that_shrinks_is_an_error_and_is_closed(server, decoder, data_root):
    path = data_root / "shrinking"
    path.write_bytes(b"")
    os.truncate(path, 1024 * MIB)
    header = {"source": {"path": path.name}, "packed": {"shape_text": f"u8[{1024 * MIB}]"}}
    call = decoder.ReadLiteralStream(
        iter([decoder_pb2.ReadLiteralStreamRequest(header=header, end={})])
    )
    next(call)
    os.truncate(path, 10)
    with rpc_error(StatusCode.DATA_LOSS, "changed while it was being read"):
        list(call)
    wait_until(lambda: str(path) not in server.open_files())


def test_a_local_file_that_shrinks_is_an_error(client):
    class Shrinking(io.BytesIO):
        def read(self, size):
            self.truncate(6)
            return super().read(size)

    with pytest.raises(sw.DataLossError, match="shrank"):
        client.read_text_literal(Shrinking(b"f32[1]\n(0): 1"))
