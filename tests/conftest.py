import inspect
import shutil
from contextlib import contextmanager
from importlib.metadata import version

import grpc
import pytest
from hypothesis import HealthCheck, settings

import shapewire as sw
from shapewire._rpc import transport
from testkit.buckets import cloud_at, s3_server
from testkit.gateway import Gateway
from testkit.support import FIXED_WINDOW, connected, in_process, serving

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data_root(tmp_path_factory):
    return tmp_path_factory.mktemp("data-root")


@pytest.fixture(scope="module", autouse=True)
def emptied_data_root(data_root):
    """Chance decides which test files share a worker, so none may meet another's names."""
    yield
    for path in data_root.iterdir():
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink()


@pytest.fixture(scope="session")
def server(data_root):
    with serving(
        "--data-root", data_root, "--workers", 3, "--metrics-listen", "127.0.0.1:0"
    ) as running:
        yield running


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """Skips a test that uses a type which the ml_dtypes of `make oldest` lacks."""
    try:
        return (yield)
    except sw.FailedPreconditionError as error:
        if "--upgrade ml_dtypes" in error.message and version("ml_dtypes").startswith("0.4."):
            pytest.skip("ml_dtypes lacks the type")
        raise


def pytest_generate_tests(metafunc):
    """A test of a client runs through both ways in. Queues and tests of a server have one."""
    is_of_datasets = metafunc.definition.path.parent.name == "datasets"
    has_one_way = metafunc.definition.path.parent.name == "queues" or (
        "server" in inspect.signature(metafunc.function).parameters
    )
    if "client" in metafunc.fixturenames and not has_one_way:
        stores = ["from_s3"] if "folder" in metafunc.fixturenames and is_of_datasets else []
        metafunc.parametrize("client", ["remote", "local", *stores], indirect=True)


@pytest.fixture
def client(request):
    return request.getfixturevalue(getattr(request, "param", "remote"))


@pytest.fixture(scope="session")
def remote(server):
    with sw.connect(server.address, retries=0) as connection:
        yield connection


@pytest.fixture(scope="session")
def local(data_root):
    with in_process("--data-root", data_root, "--workers", 3, retries=0) as connection:
        yield connection


@pytest.fixture(params=["remote", "local"])
def client_with(request):
    """Makes a client whose services have these flags, through each way in."""

    @contextmanager
    def remote(*flags, **options):
        with connected(*flags, **options) as (_, client):
            yield client

    return remote if request.param == "remote" else in_process


@pytest.fixture
def fixed_window(monkeypatch):
    """On connections that the test opens, a paused reader is sure to hold its call open."""
    monkeypatch.setattr(transport, "CHANNEL_OPTIONS", [*transport.CHANNEL_OPTIONS, FIXED_WINDOW])


@pytest.fixture(scope="session")
def s3():
    with s3_server() as running:
        yield running


@pytest.fixture(scope="session", autouse=True)
def early_s3(request):
    """A new S3 server holds up writes for 15 seconds, which other tests can use."""
    items = request.session.items
    if shutil.which("weed") and any("s3" in i.fixturenames or "from_s3" in i.name for i in items):
        request.getfixturevalue("s3")


@pytest.fixture
def gateway(s3):
    """During the test, every store is the S3 server, by way of this."""
    with Gateway(s3.address) as running, cloud_at(running.address):
        yield running


@pytest.fixture(scope="session")
def channel(server):
    with grpc.insecure_channel(server.address) as connection:
        yield connection


@pytest.fixture(scope="session")
def decoder(channel):
    from shapewire.v1.decoder_pb2_grpc import DecoderStub

    return DecoderStub(channel)
