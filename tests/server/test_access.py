import asyncio
import copy
import datetime
import ipaddress
import multiprocessing
import os
import pickle
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from types import SimpleNamespace

import grpc
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

import shapewire as sw
from shapewire._rpc.transport import Transport
from shapewire.cli import main
from shapewire_server.rpc.access import Caller, Tokens, listen
from shapewire_server.server import _SERVICES
from shapewire_server.settings import parse_settings
from testkit.support import SAMPLES, rpc_error, run_cli, serving, wait_until


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    """A folder with a self-signed NAME.crt and its NAME.key for each of three parties."""
    folder, now = tmp_path_factory.mktemp("pem"), datetime.datetime.now(datetime.UTC)
    for party in ("server", "client", "stranger"):
        key = ec.generate_private_key(ec.SECP256R1())
        name = x509.Name.from_rfc4514_string(f"CN={party}")
        day, loopback = datetime.timedelta(1), x509.IPAddress(ipaddress.ip_address("127.0.0.1"))
        certificate = (
            x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
            .add_extension(x509.SubjectAlternativeName([loopback]), critical=False)
            .add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
            .sign(key, hashes.SHA256())
        )
        encoding, form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
        (folder / f"{party}.crt").write_bytes(certificate.public_bytes(encoding))
        (folder / f"{party}.key").write_bytes(
            key.private_bytes(encoding, form, serialization.NoEncryption())
        )
    return folder


class Unbound:
    """A gRPC server that binds nothing."""

    def add_insecure_port(self, address):
        return 1

    def add_secure_port(self, address, credentials):
        return 1


def call(address, **options):
    with sw.connect(address, retries=0, **options) as client:
        return int(client.read_literal(b"\7", "u8[]").to_numpy())


def test_tokens(tmp_path):
    (tmp_path / "tokens").write_bytes(b"\xef\xbb\xbffirst-secret\r\n\r\n  second-secret \r\n")
    with serving(env={"SHAPEWIRE_TOKEN_FILE": str(tmp_path / "tokens")}) as server:
        assert (
            call(server.address, token="first-secret")
            == call(server.address, token="second-secret")
            == 7
        )
        for token in (None, "first-secre", "first-secret2"):
            with pytest.raises(sw.UnauthenticatedError):
                call(server.address, token=token)
        with rpc_error(grpc.StatusCode.UNAUTHENTICATED):
            ProtoReflectionDescriptorDatabase(grpc.insecure_channel(server.address)).get_services()

        queues = "queues", "--server", server.address
        assert b"UNAUTHENTICATED" in run_cli(*queues).stderr
        assert run_cli(*queues, "--token-file", tmp_path / "tokens").returncode == 0
        assert (
            run_cli(*queues, env=os.environ | {"SHAPEWIRE_TOKEN": "second-secret"}).returncode == 0
        )
        assert run_cli("health", "--server", server.address).stdout == b"SERVING\n"
        assert "UNAUTHENTICATED" in server.log()
        assert "secre" not in server.log()


def test_a_read_only_token_reads_and_dequeues_and_changes_nothing_else(tmp_path):
    (tmp_path / "tokens").write_text("reads  Read-Only\tname=trainer\nwrites\n")
    with (
        serving("--token-file", tmp_path / "tokens", "--data-root", SAMPLES) as server,
        sw.connect(server.address, token="writes") as owner,
        sw.connect(server.address, token="reads") as trainer,
    ):
        owner.queue("work", ["string"], [[]]).enqueue_many([[b"a", b"b", b"c"]])
        queue, records = trainer.queue("work", ["string"], [[]]), sw.ServerFile("examples.tfrecord")
        for change in (
            lambda: trainer.queue("new", ["s8"]),
            lambda: trainer.delete_queue("work"),
            lambda: queue.enqueue([b"d"]),
            lambda: queue.fill(records),
            queue.close,
        ):
            with pytest.raises(sw.PermissionDeniedError, match="token is read-only"):
                change()
        with queue.lease() as (first,):
            assert (first.tolist(), queue.dequeue()[0].tolist()) == (b"a", b"b")
        assert [(q.name, q.size, q.is_closed) for q in trainer.list_queues()] == [
            ("work", 1, False)
        ]
        assert len(trainer.dataset(records)) == 6
        listing = run_cli("queues", "--server", server.address, "--token-file", tmp_path / "tokens")
        assert b"work" in listing.stdout


def test_a_read_only_token_is_refused_every_rpc_that_is_not_listed_as_reading():
    """A new RPC shows up here. If it changes nothing, list it in `access._READING_METHODS`."""

    def is_refused(method):
        with suppress(sw.PermissionDeniedError):
            return Caller(is_read_only=True).check(method)
        return True

    methods = [method for service in _SERVICES for method in service.descriptor.methods]
    refused = {method.name for method in methods if is_refused(method)}
    assert refused == {"CloseQueue", "DeleteQueue", "Enqueue", "FillQueue"}
    assert is_refused(SimpleNamespace(name="Later", containing_service=_SERVICES[0].descriptor))


@pytest.mark.parametrize(
    "text",
    ["secret readonly", "secret name=", "secret name=a name=b", "secret\nsecret read-only"],
)
def test_a_doubtful_line_of_tokens_is_refused_and_not_shown(tmp_path, text):
    (tmp_path / "tokens").write_text(text)
    with pytest.raises(sw.InvalidArgumentError, match="line 1") as caught:
        Tokens(parse_settings(["--token-file", str(tmp_path / "tokens")], {}))
    assert "secret" not in caught.value.message.replace(str(tmp_path), "")


def test_sighup_reads_the_tokens_again_unless_the_file_is_wrong(tmp_path):
    def hang_up(text, event):
        (tmp_path / "tokens").write_text(text)
        server.process.send_signal(signal.SIGHUP)
        wait_until(lambda: event in server.log())

    (tmp_path / "tokens").write_text("old")
    with serving("--token-file", tmp_path / "tokens") as server:
        hang_up("new", "tokens_read")
        hang_up("", "tokens_kept")
        assert call(server.address, token="new") == 7
        for token in ("old", None):
            with pytest.raises(sw.UnauthenticatedError):
                call(server.address, token=token)


@pytest.mark.parametrize("mutual", [False, True])
def test_tls(pem, mutual):
    flags = ["--tls-cert", pem / "server.crt", "--tls-key", pem / "server.key"]
    trusting = {"tls_ca": pem / "server.crt"}
    member, stranger = (
        trusting | {"tls_cert": pem / f"{party}.crt", "tls_key": pem / f"{party}.key"}
        for party in ("client", "stranger")
    )
    refused = [{}, {"tls": True}, {"tls_ca": pem / "stranger.crt"}, *[trusting, stranger] * mutual]
    accepted = member if mutual else trusting

    async def list_queues():
        async with sw.aio.connect(server.address, **accepted) as client:
            return await client.list_queues()

    with serving(*flags, *["--tls-client-ca", pem / "client.crt"] * mutual) as server:
        for options in refused:
            with pytest.raises(sw.UnavailableError):
                call(server.address, **options)
        assert (call(server.address, **accepted), asyncio.run(list_queues())) == (7, [])
        health = "health", "--server", server.address
        as_flags = [f"--{key.replace('_', '-')}={value}" for key, value in accepted.items()]
        assert run_cli(*health, *as_flags).returncode == 0
        failed = run_cli(*health, "--tls")
        assert (failed.returncode, failed.stderr.count(b"\n")) == (1, 1)


@pytest.mark.parametrize(
    ("flags", "environment", "is_allowed"),
    [
        ([], {}, True),
        (["--listen", "[::1]:1"], {}, True),
        (["--listen", "0.0.0.0:1"], {}, False),
        (["--listen", "[::]:1"], {"SHAPEWIRE_ALLOW_UNAUTHENTICATED": "false"}, False),
        ([], {"SHAPEWIRE_LISTEN": "localhost.example:1"}, False),
        (["--listen", "0.0.0.0:1", "--token-file", "tokens", "--private-network"], {}, True),
        (["--listen", "0.0.0.0:1", "--allow-unauthenticated"], {}, True),
        (["--listen", "0.0.0.0:1"], {"SHAPEWIRE_ALLOW_UNAUTHENTICATED": "True"}, True),
    ],
)
def test_listening_beyond_loopback_needs_a_guard_or_a_flag(flags, environment, is_allowed):
    settings = parse_settings(flags, environment)
    if is_allowed:
        assert listen(Unbound(), settings).endswith(":1")
    else:
        with pytest.raises(sw.FailedPreconditionError, match="--allow-unauthenticated"):
            listen(Unbound(), settings)


def test_a_server_takes_tokens_in_the_clear_only_on_loopback_or_a_private_network(pem):
    def listening(address, *flags, **environment):
        flags = ["--listen", address, "--token-file", "tokens", *map(str, flags)]
        return listen(Unbound(), parse_settings(flags, environment))

    for flags in ([], ["--allow-unauthenticated"]):
        with pytest.raises(sw.FailedPreconditionError, match=r"--tls-cert.*--private-network"):
            listening("0.0.0.0:1", *flags)
    assert listening("127.0.0.1:1")
    assert listening("0.0.0.0:1", SHAPEWIRE_PRIVATE_NETWORK="true")
    assert listening("0.0.0.0:1", "--tls-cert", pem / "server.crt", "--tls-key", pem / "server.key")


@pytest.fixture
def no_channels(monkeypatch):
    """Whatever a guard lets through ends here, and reaches no socket."""

    def refuse(transport):
        raise sw.InternalError("a channel was to open")

    monkeypatch.setattr(Transport, "_channel", refuse)


@pytest.mark.parametrize("connect", [sw.connect, sw.aio.connect])
def test_a_client_sends_a_token_in_the_clear_only_on_loopback_or_a_private_network(
    connect, no_channels
):
    for address in (
        "server.invalid:1",
        "localhost.invalid:1",
        "ipv4:127.0.0.1:1,192.0.2.1",
        "dns://127.0.0.1:53/server.invalid",
    ):
        with pytest.raises(sw.FailedPreconditionError, match=r"tls=True.*private_network=True"):
            connect(address, token="secret")
        with pytest.raises(sw.InvalidArgumentError, match="True or False"):
            connect(address, token="secret", private_network="false")
        connect(address, token="secret", private_network=True)
        connect(address, token="secret", tls=True)
        connect(address)
    for address in ("127.0.0.1:1", "[::1]:1", "dns:///localhost:1", "unix:socket"):
        connect(address, token="secret")


def test_a_command_sends_a_token_in_the_clear_only_if_told_to(no_channels, monkeypatch, capsys):
    monkeypatch.setenv("SHAPEWIRE_TOKEN", "secret")
    for flags, words in (([], "--private-network"), (["--private-network"], "a channel was to")):
        assert main(["queues", "--server", "server.invalid:1", *flags]) != 0
        assert words in capsys.readouterr().err


@pytest.fixture(scope="module")
def guarded(pem):
    """The arguments of `connect`, for a server that wants both a token and a client's key."""
    (pem / "tokens").write_text("dummy-token\n")
    flags = "--tls-cert", pem / "server.crt", "--tls-key", pem / "server.key"
    flags += "--tls-client-ca", pem / "client.crt", "--token-file", pem / "tokens"
    files = {"tls_ca": "server.crt", "tls_cert": "client.crt", "tls_key": "client.key"}
    with serving(*flags, "--data-root", SAMPLES) as server:
        paths = {argument: str(pem / name) for argument, name in files.items()}
        yield {"address": server.address, "token": "dummy-token"} | paths


def ids_of(client):
    return client.dataset(sw.ServerFile("examples.tfrecord"), {"id": sw.Feature("s64[]")})


def test_no_pickle_holds_a_token_or_a_key(guarded, pem):
    key_line = (pem / "client.key").read_bytes().splitlines()[1]
    with sw.connect(**guarded) as client:
        data, queue = ids_of(client), client.queue("q", ["s8"])
        for handle in (client, data, queue, sw.aio.connect(**guarded)):
            pickled = pickle.dumps(handle)
            assert (b"dummy-token" in pickled, key_line in pickled) == (False, False)
        sw.connect(**guarded | {"token": "wrong"})  # A copy has its own original's credentials.
        for make_copy in (copy.deepcopy, lambda handle: pickle.loads(pickle.dumps(handle))):
            assert (make_copy(data)[3]["id"], make_copy(queue).size()) == (3, 0)


def test_a_pickle_in_another_process_uses_only_credentials_given_for_its_address(guarded):
    program = f"""if True:
        import pickle, sys, shapewire as sw
        data = pickle.load(sys.stdin.buffer)
        sw.connect(**{guarded | {"address": "127.0.0.1:1"}})
        try:
            data[3]
        except sw.UnauthenticatedError as error:
            print(error)
        sw.connect(**{guarded})
        print(data[3]["id"])
    """
    with sw.connect(**guarded) as client:
        pickled = pickle.dumps(ids_of(client))
    environment = os.environ | {"SHAPEWIRE_TOKEN": "dummy-token"}
    printed = subprocess.check_output(
        [sys.executable, "-c", program], input=pickled, env=environment
    )
    refusal, value = printed.decode().splitlines()
    assert ("first call shapewire.connect" in refusal, value) == (True, "3")


def test_a_task_of_a_process_pool_gets_the_credentials(guarded):
    with sw.connect(**guarded) as client, multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.apply(ids_of(client).take, ([3],))["id"].tolist() == [3]


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_a_started_process_gets_the_credentials(guarded, method):
    program = f"""if True:
        import multiprocessing, shapewire as sw
        client = sw.connect(**{guarded})
        context = multiprocessing.get_context({method!r})
        context.Process(target=client.queue, args=({method!r}, ["s8"])).start()
    """
    subprocess.run([sys.executable, "-c", program], check=True)
    with sw.connect(**guarded) as client:
        assert client.open_queue(method).size() == 0


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--workers 0", "--workers: wanted a whole number from 1"),
        ("--memory-bytes lots", "--memory-bytes: wanted at least"),
        ("--data-root absent", "a folder that exists"),
        ("--nonsense", "unrecognized arguments"),
        ("--listen {busy}", "in use"),
        ("--listen unix:{socket}", "in use"),
        ("--metrics-listen {busy}", "cannot serve metrics"),
        ("--token-file absent", "'absent': No such file"),
        ("--token-file /dev/null", "has no token"),
        ("--tls-cert server.crt", "both --tls-cert and --tls-key"),
        ("--tls-cert server.crt --tls-key absent", "'absent': No such file"),
        ("--tls-cert server.crt --tls-key client.key", "key values mismatch"),
        (
            "--tls-cert server.crt --tls-key server.key --tls-client-ca client.key",
            "--tls-client-ca",
        ),
    ],
)
def test_a_server_that_cannot_start_says_why_in_one_line(server, pem, tmp_path, flags, message):
    with socket.create_server(str(tmp_path / "s"), family=socket.AF_UNIX):
        flags = flags.format(busy=server.address, socket=tmp_path / "s").split()
        done = run_cli("serve", "--listen", "127.0.0.1:0", *flags, cwd=pem)
    assert (done.returncode > 0, done.stderr.count(b"\n")) == (True, 1), done.stderr
    assert message in done.stderr.decode()


def test_flags_win_over_variables_and_sizes_take_units():
    environment = {
        "SHAPEWIRE_WORKERS": "5",
        "SHAPEWIRE_MEMORY_BYTES": " 2 gib ",
        "SHAPEWIRE_BACKLOG": "x",
    }
    settings = parse_settings(["--backlog", "1", "--max-tensor-bytes", "3MB"], environment)
    assert (settings.workers, settings.backlog, settings.max_tensor_bytes) == (5, 1, 3_000_000)
    assert (settings.memory_bytes, settings.queue_bytes) == (2**31, 2**30)
    with pytest.raises(sw.InvalidArgumentError, match="SHAPEWIRE_BACKLOG"):
        parse_settings([], environment)
