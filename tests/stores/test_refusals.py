"""Each failure has its own error, which holds no secret. A shared server stays under its root."""

import subprocess
import sys
import traceback
from pathlib import Path

import grpc
import numpy as np
import pytest

import shapewire as sw
from shapewire.v1 import decoder_pb2, stream_pb2
from shapewire.v1.decoder_pb2_grpc import DecoderStub
from testkit.buckets import KEY, NOWHERE, SECRET, cloud_at
from testkit.support import connected, rpc_error, run_cli
from testkit.tfrecords import flat, tfrecord

NO_KEYS = {"AWS_ACCESS_KEY_ID": None, "AWS_SECRET_ACCESS_KEY": None}


def refusal(client, source, kind):
    """All that a traceback would show of the error."""
    with pytest.raises(kind) as caught:
        flat(client.read_records(source))
    return "".join(traceback.format_exception(caught.value.with_traceback(None)))


@pytest.mark.parametrize(
    ("url", "variables", "kind", "words"),
    [
        ("s3://data/absent", {}, sw.NotFoundError, "'s3://data/absent': there is no such object"),
        ("s3://data/absent-*", {}, sw.NotFoundError, "no file matches"),
        ("s3://absent/*", {}, sw.NotFoundError, "NoSuchBucket"),
        ("s3://data/first", {"AWS_SECRET_ACCESS_KEY": "wrong"}, sw.PermissionDeniedError, "403"),
        ("s3://data/f*", {"AWS_SKIP_SIGNATURE": "true"}, sw.PermissionDeniedError, "AccessDenied"),
        ("s3://data/first", {"AWS_ENDPOINT": f"http://{NOWHERE}"}, sw.UnavailableError, "refused"),
        ("s3://data/first", {"AWS_ALLOW_HTTP": None}, sw.FailedPreconditionError, "AWS_ALLOW_HTTP"),
        ("s3://data/a", {"AWS_ACCESS_KEY_ID": f"{KEY}\n"}, sw.FailedPreconditionError, "line end"),
        ("s3://data/a", {"AWS_ENDPOINT": NOWHERE}, sw.FailedPreconditionError, "http://"),
        (
            "az://c/a",
            {"AZURE_STORAGE_ACCOUNT_NAME": None},
            sw.FailedPreconditionError,
            "ACCOUNT_NAME",
        ),
        (
            "s3://data/a",
            {"AWS_SKIP_SIGNATURE": SECRET},
            sw.FailedPreconditionError,
            "AWS_* variables",
        ),
        (Path(f"http://{NOWHERE}/a?sig={SECRET}"), {}, sw.InvalidArgumentError, "URL as a str"),
        (f" s3://data/absent?sig={SECRET}\n", {}, sw.InvalidArgumentError, "malformed"),
        ("hdfs://host/a", {}, sw.InvalidArgumentError, "wanted s3://, gs://, az://, https://"),
        (f"s3://{KEY}:{SECRET}/x@data/a", {}, sw.InvalidArgumentError, "go in variables"),
        (f"az://data/a?sv=1&sig={SECRET}", {}, sw.InvalidArgumentError, "starts with https://"),
    ],
)
def test_what_went_wrong_is_named(own, gateway, url, variables, kind, words):
    with cloud_at(gateway.address, **variables):
        shown = refusal(own, url, kind)
    assert words in shown
    assert SECRET not in shown


@pytest.mark.parametrize("prefix", ["a//", "a/./"])
def test_a_listing_that_obstore_refuses_is_not_blamed_on_the_settings(own, gateway, prefix):
    folders = f"<CommonPrefixes><Prefix>{prefix}</Prefix></CommonPrefixes>"
    listing = f"<ListBucketResult>{folders}</ListBucketResult>".encode()
    gateway.before = lambda request: (200, listing) if request.is_listing else None
    assert "name the files" in refusal(own, "s3://data/a/*", sw.FailedPreconditionError)


def test_with_no_credentials_the_error_names_the_setting_for_public_buckets(own, gateway):
    gateway.before = lambda request: (404, b"")
    with cloud_at(gateway.address, **NO_KEYS):  # Its metadata endpoint is on loopback.
        assert "AWS_SKIP_SIGNATURE" in refusal(own, "s3://data/first", sw.PermissionDeniedError)


@pytest.mark.parametrize(
    ("status", "kind"),
    [(403, sw.PermissionDeniedError), (404, sw.NotFoundError), (400, sw.InvalidArgumentError)],
)
def test_a_reply_that_echoes_a_secret_is_not_passed_on(own, s3, large, gateway, status, kind):
    gateway.before = lambda request: request.range and (status, request.path.encode())
    url = s3.signed("large.tfrecord", gateway.address)
    shown = refusal(own, url, kind)
    assert f"/data/large.tfrecord': the store answered {status}" in shown
    assert "X-Amz" not in shown


def test_damage_is_placed_without_the_secrets_of_its_url(own, s3, gateway):
    s3.put("public/cut", tfrecord([b"record"])[:-1])
    url = f"http://{gateway.address}/data/public/cut"
    shown = refusal(own, f"{url}?token={SECRET}", sw.DataLossError)
    assert f"'{url}', record 0 at offset 0" in shown
    login = url.replace("://", f"://user:{SECRET}@")
    assert SECRET not in shown + refusal(own, login, sw.Error)
    assert SECRET.encode() not in run_cli("inspect", f"{url}-absent?token={SECRET}").stderr


def test_a_missing_extra_gives_the_command_that_adds_it():
    program = "import sys, shapewire.cli; sys.modules['obstore'] = None; shapewire.cli.main()"
    for arguments in (["inspect", "s3://data/first"], ["serve", "--data-root", "s3://data"]):
        done = subprocess.run([sys.executable, "-c", program, *arguments], capture_output=True)
        assert b"-m pip install" in done.stderr
        assert b"[stores]" in done.stderr


@pytest.fixture(scope="module")
def rooted(s3):
    hidden = ("root/.env", "root/in/.env", "root/.git/a")
    for key in ("root/in/a", "root/in/b", "root-2/a", "outside", *hidden):
        s3.put(key, tfrecord([key.encode()]))
    with cloud_at(s3.address), connected("--data-root", "s3://data/root", retries=0) as pair:
        yield pair


def test_a_shared_server_reads_under_its_root(rooted, s3):
    _, client = rooted
    assert flat(client.read_records(sw.ServerFile("*/?"))) == [b"root/in/a", b"root/in/b"]
    assert flat(client.read_records(sw.ServerFile("./in/../in/a"))) == [b"root/in/a"]
    values = np.arange(3_000_000, dtype=np.int32)
    s3.put("root/values", values.tobytes())
    read = client.read_literal(sw.ServerFile("values"), "s32[3000000]")
    assert np.array_equal(read.to_numpy(), values)


@pytest.mark.parametrize(
    ("path", "kind"),
    [
        ("../outside", sw.PermissionDeniedError),
        ("../root-2/a", sw.PermissionDeniedError),
        ("../root/in/a", sw.PermissionDeniedError),
        ("in/../../*", sw.PermissionDeniedError),
        ("/outside", sw.PermissionDeniedError),
        ("-2/a", sw.NotFoundError),
        ("%2e%2e/outside", sw.NotFoundError),
        ("[.][.]/outside", sw.NotFoundError),
        ("in\\..\\..\\outside", sw.PermissionDeniedError),
        ("in%2F..%2F..%2Foutside", sw.NotFoundError),
        ("in%5C..%5C..%5Coutside", sw.NotFoundError),
    ],
)
def test_no_path_leads_outside_the_prefix(rooted, path, kind):
    assert "s3://" not in refusal(rooted[1], sw.ServerFile(path), kind)


@pytest.mark.parametrize("path", [".env", "in/.env", ".git/a", ".git", ".*", "**/.e*", "in\\.env"])
def test_hidden_objects_are_not_served(rooted, path):
    assert "starts with a dot" in refusal(rooted[1], sw.ServerFile(path), sw.PermissionDeniedError)


def test_no_wildcard_finds_a_hidden_object(rooted):
    assert flat(rooted[1].read_records(sw.ServerFile("*/**"))) == [b"root/in/a", b"root/in/b"]
    refusal(rooted[1], sw.ServerFile("[.]env"), sw.NotFoundError)


def test_a_prefix_may_itself_be_hidden(client_with, s3):
    s3.put(".cache/root/a", tfrecord([b"a"]))
    with client_with("--data-root", "s3://data/.cache/root") as client:
        assert flat(client.read_records(sw.ServerFile("*"))) == [b"a"]


def test_a_shared_server_fetches_no_address_that_a_caller_names(rooted, gateway):
    server, client = rooted
    url = f"http://{gateway.address}/data/first?token={SECRET}"
    shown = refusal(client, url, sw.InvalidArgumentError)
    assert "--data-root" in shown
    shown += refusal(client, sw.ServerFile(url), sw.InvalidArgumentError)
    with grpc.insecure_channel(server.address) as channel:
        for source in (stream_pb2.Source(path=url), stream_pb2.Source(local_path=url)):
            request = decoder_pb2.ReadLiteralRequest(source=source, packed={"shape_text": "u8[]"})
            with rpc_error(grpc.StatusCode.PERMISSION_DENIED):
                DecoderStub(channel).ReadLiteral(request)
    assert not gateway.requests
    assert SECRET not in shown + server.log()


def test_a_web_root_keeps_its_query_and_its_prefix(client_with, s3, gateway):
    s3.put("public/web/a b?", tfrecord([b"inside"]))
    root = f"http://{gateway.address}/data/public/web/?token={SECRET}"
    with client_with("--data-root", root) as client:
        assert flat(client.read_records(sw.ServerFile("a b?"))) == [b"inside"]
        refusal(client, sw.ServerFile("%2e%2e/x"), sw.NotFoundError)
    assert {request.path for request in gateway.requests} == {
        f"/data/public/web/{path}?token={SECRET}" for path in ("a%20b%3F", "%252e%252e/x")
    }


def test_a_malformed_root_is_refused_without_being_shown():
    done = run_cli("serve", "--data-root", f"s3://{KEY}:{SECRET}@data")
    assert done.returncode == 2
    assert b"malformed" in done.stderr
    assert SECRET.encode() not in done.stderr


def test_a_busy_credentials_service_is_unavailable_and_worth_a_retry(own, gateway):
    gateway.before = lambda request: (503, b"busy")
    with (
        cloud_at(gateway.address, **NO_KEYS, AWS_METADATA_ENDPOINT=f"http://{gateway.address}"),
        pytest.raises(sw.UnavailableError, match="credentials service answered 503") as caught,
    ):
        own.load("s3://data/first")
    assert caught.value.retryable


@pytest.mark.parametrize("kind", ["external_account", "impersonated_service_account"])
def test_google_credentials_that_obstore_lacks_are_named_and_spare_public_buckets(
    own, s3, gateway, tmp_path, kind
):
    s3.put("public/one", tfrecord([b"r"]))
    (tmp_path / "default.json").write_text(f'{{"type": "{kind}"}}')
    default = {"GOOGLE_APPLICATION_CREDENTIALS": str(tmp_path / "default.json")}
    with cloud_at(gateway.address, **default):
        assert next(own.read_records("gs://data/public/one")).tolist() == [b"r"]
    with cloud_at(gateway.address, **default, GOOGLE_SKIP_SIGNATURE=None):
        shown = refusal(own, "gs://data/public/one", sw.FailedPreconditionError)
        assert "federated or impersonated" in shown
    with cloud_at(gateway.address, **default, GOOGLE_SKIP_SIGNATURE=None, GOOGLE_BEARER_TOKEN="t"):
        gateway.hidden = {"authorization"}
        assert next(own.read_records("gs://data/public/one")).tolist() == [b"r"]


def test_an_object_that_google_decompresses_on_the_way_is_named(own, s3, gateway):
    s3.put("public/encoded", tfrecord([b"r"]))
    gateway.hidden = {"content-length"}
    shown = refusal(own, "gs://data/public/encoded", sw.FailedPreconditionError)
    assert "Content-Encoding: gzip" in shown
