"""A request is signed as the settings ask, or it is not sent."""

import json

import pytest

import shapewire as sw
from testkit.buckets import KEY, SECRET, cloud_at
from testkit.tfrecords import flat, tfrecord

NO_CREDENTIALS = dict.fromkeys(
    ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "GOOGLE_SKIP_SIGNATURE", "AZURE_SKIP_SIGNATURE"]
)


@pytest.fixture
def settings(gateway, tmp_path):
    """Sets variables, with a home of their own. The gateway also serves a container's keys."""
    files = {
        "keys": f"[mine]\naws_access_key_id = a\naws_secret_access_key = {SECRET}\n",
        "default-keys": f"[default]\naws_access_key_id = a\naws_secret_access_key = {SECRET}\n",
        "config": "[default]\nsso_session = s\n[profile plain]\nregion = us-east-1\n",
        "malformed": f"aws_secret_access_key = {SECRET}\n",
        "gcloud/application_default_credentials.json": "{}",
        "token": "dummy",
    }
    (tmp_path / "gcloud").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)

    def answer(request):
        if request.path == "/container":
            keys = {"AccessKeyId": KEY, "SecretAccessKey": SECRET, "Token": ""}
            return 200, json.dumps(keys | {"Expiration": "2099-01-01T00:00:00Z"}).encode()

    gateway.before = answer

    def with_variables(variables):
        places = {"home": tmp_path, "gateway": f"http://{gateway.address}"}
        filled = {name: value and value.format(**places) for name, value in variables.items()}
        return cloud_at(gateway.address, HOME=str(tmp_path), **NO_CREDENTIALS | filled)

    return with_variables


@pytest.mark.parametrize(
    ("scheme", "variables", "words"),
    [
        ("s3", {"AWS_PROFILE": "mine", "AWS_SHARED_CREDENTIALS_FILE": "{home}/keys"}, "'mine'"),
        ("s3", {"AWS_DEFAULT_PROFILE": "absent"}, "export-credentials"),
        ("s3", {"AWS_SHARED_CREDENTIALS_FILE": "~/default-keys"}, "default profile"),
        ("s3", {"AWS_CONFIG_FILE": "{home}/config"}, "default profile"),
        ("s3", {"AWS_CONFIG_FILE": "{home}/malformed"}, "is malformed"),
        ("s3", {"AWS_ROLE_ARN": "role"}, "set AWS_WEB_IDENTITY_TOKEN_FILE"),
        ("s3", {"AWS_WEB_IDENTITY_TOKEN_FILE": "{home}/token"}, "set AWS_ROLE_ARN"),
        ("s3", {"AWS_SESSION_TOKEN": SECRET}, "set AWS_ACCESS_KEY_ID"),
        ("s3", {"AWS_CONTAINER_CREDENTIALS_FULL_URI": "{gateway}/container"}, "TOKEN_FILE"),
        ("s3", {"AWS_EC2_METADATA_DISABLED": "true"}, "AWS_SKIP_SIGNATURE"),
        ("gs", {"GOOGLE_OAUTH_ACCESS_TOKEN": SECRET}, "GOOGLE_BEARER_TOKEN"),
        ("gs", {"CLOUDSDK_AUTH_IMPERSONATE_SERVICE_ACCOUNT": "other"}, "GOOGLE_BEARER_TOKEN"),
        ("gs", {"CLOUDSDK_CONFIG": "{home}/gcloud"}, "GOOGLE_APPLICATION_CREDENTIALS"),
        ("az", {"AZURE_STORAGE_CONNECTION_STRING": SECRET}, "AZURE_STORAGE_ACCOUNT_KEY"),
        ("az", {"AZURE_STORAGE_KEY": SECRET}, "AZURE_STORAGE_ACCOUNT_KEY"),
        ("az", {"AZURE_CLIENT_ID": "c", "AZURE_CLIENT_SECRET": SECRET}, "AZURE_TENANT_ID"),
        ("az", {"AZURE_CLIENT_CERTIFICATE_PATH": "{home}/token"}, "az login"),
    ],
)
def test_an_identity_that_would_be_passed_over_is_refused(
    own, gateway, settings, scheme, variables, words
):
    with settings(variables), pytest.raises(sw.FailedPreconditionError, match=words) as caught:
        flat(own.read_records(f"{scheme}://data/first"))
    assert SECRET not in str(caught.value)
    assert not gateway.requests


def test_a_server_refuses_it_too(client_with, settings):
    with (
        settings({"AWS_PROFILE": "mine"}),
        client_with("--data-root", "s3://data") as client,
        pytest.raises(sw.FailedPreconditionError, match="AWS_PROFILE"),
    ):
        flat(client.read_records(sw.ServerFile("first")))


@pytest.mark.parametrize(
    "variables",
    [
        pytest.param(
            {"AWS_PROFILE": "mine", "AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET},
            id="exported-keys",
        ),
        pytest.param({"AWS_PROFILE": "mine", "AWS_SKIP_SIGNATURE": "true"}, id="unsigned"),
    ],
)
def test_keys_or_no_signature_come_before_a_profile(own, s3, settings, variables):
    url = s3.put("public/identities", tfrecord([b"record"]))
    with settings(variables):
        assert flat(own.read_records(url)) == [b"record"]


def test_a_profile_with_no_identity_leaves_the_choice_to_a_container(own, gateway, settings):
    variables = {
        "AWS_PROFILE": "plain",
        "AWS_CONFIG_FILE": "{home}/config",
        "AWS_CONTAINER_CREDENTIALS_FULL_URI": "{gateway}/container",
        "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE": "{home}/token",
    }
    with settings(variables), pytest.raises((sw.NotFoundError, sw.PermissionDeniedError)):
        flat(own.read_records("s3://data/absent"))
    assert [request.path for request in gateway.requests[:2]] == ["/container", "/data/absent"]
