"""Where a server with no --queue-dir stores its queues, and who can read them."""

import signal
import stat
from contextlib import closing, contextmanager
from unittest import mock

import pytest

import shapewire as sw
from shapewire_server.queues import folder
from shapewire_server.queues.stored.database import Database
from testkit.support import run_cli, serving


@pytest.fixture
def state(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    return tmp_path / "state"


@contextmanager
def client_at(address, *flags):
    with serving("--listen", address, *flags) as server, sw.connect(server.address) as client:
        yield server, client


def modes(*paths):
    return [stat.S_IMODE(path.stat().st_mode) for path in paths]


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL], ids=["term", "kill"])
@pytest.mark.parametrize("address", ["127.0.0.1:0", "unix:{}/socket"], ids=["tcp", "unix"])
def test_the_next_server_at_the_address_has_the_queues_at_once(state, tmp_path, address, how):
    with client_at(address.format(tmp_path)) as (server, client):
        client.queue("work", ["s64"], [[]]).enqueue_many([range(100)])
        server.process.send_signal(how)
        server.process.wait(20)
    with client_at(server.address.replace("127.0.0.1", "localhost")) as (_, client):
        assert [(queue.name, queue.size) for queue in client.list_queues()] == [("work", 100)]
        assert client.open_queue("work").dequeue_many(100)[0].tolist() == list(range(100))


def test_the_folder_is_made_with_the_first_stored_queue_and_for_this_user_alone(state):
    with sw.connect() as private:
        private.queue("q", ["s8"]).enqueue([1])
    with client_at("127.0.0.1:0") as (server, client):
        client.queue("in memory", ["s8"], durable=False).enqueue([1])
        assert not state.exists()
        client.queue("stored", ["s8"]).enqueue([1])
        assert [queue.durable for queue in client.list_queues()] == [False, True]
    own = state / "shapewire" / "queues" / server.address.replace(":", "-")
    assert modes(state, own.parent.parent, own.parent, own) == [0o700] * 4
    assert modes(*own.iterdir()) == [0o600] * 2


def test_two_servers_keep_their_queues_apart(state):
    with client_at("127.0.0.1:0") as (server, first), client_at("127.0.0.1:0") as (_, second):
        first.queue("q", ["s8"]).enqueue([1])
        assert second.queue("q", ["f32"]).size() == 0
        third = run_cli("serve", "--listen", server.address)
        assert (third.returncode, b"in use by another server" in third.stderr) == (1, True)


def test_with_nowhere_to_write_only_queues_in_memory_are_accepted(state):
    state.write_text("a file, which even root cannot make a folder in")
    with client_at("127.0.0.1:0") as (_, client):
        for durable in (None, True):
            with pytest.raises(sw.FailedPreconditionError, match=r"--queue-dir.*durable=False"):
                client.queue("q", ["s8"], durable=durable)
        assert client.list_queues() == []
        client.queue("q", ["s8"], durable=False).enqueue([1])
        assert client.queue("q", ["s8"]).dequeue() == (1,)
        state.unlink()
        client.queue("later", ["s8"], durable=True)


def test_a_server_that_may_have_no_queues_needs_no_folder(tmp_path):
    with client_at("127.0.0.1:0", "--queue-dir", tmp_path / "q", "--max-queues", 0) as (_, client):
        with pytest.raises(sw.ResourceExhaustedError, match="--max-queues"):
            client.queue("q", ["s8"])
        assert not (tmp_path / "q").exists()


def test_port_0_passes_over_a_port_that_has_stored_queues(state):
    asked = []

    def first_two_are_taken(path):
        asked.append(path.name)
        return len(asked) <= 2

    with mock.patch.object(folder, "has_store", first_two_are_taken):
        address = folder.with_unused_port("127.0.0.1:0")
    assert (len(set(asked)), asked[2]) == (3, address.replace(":", "-"))


def test_a_sockets_folder_does_not_depend_on_how_its_path_is_written(state, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    spellings = "unix:s", f"unix:{tmp_path}/s", f"unix://{tmp_path}/s"
    (found,) = set(map(folder.usual_folder, spellings))
    assert found != folder.usual_folder("unix:other/s")


def test_a_relative_state_folder_is_ignored(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", "relative")
    monkeypatch.setenv("HOME", str(tmp_path))
    assert folder.usual_folder("[::1]:5") == tmp_path / ".local/state/shapewire/queues/::1-5"


@pytest.mark.parametrize(("is_shared", "folder_mode"), [(False, 0o700), (True, 0o755)])
def test_a_store_that_others_could_read_is_closed_to_them(tmp_path, is_shared, folder_mode):
    with closing(Database(tmp_path)) as database:
        database.add([], [], 0)
    files = list(tmp_path.iterdir())
    assert modes(*files) == [0o600] * 2
    for path in files:
        path.chmod(0o644)
    tmp_path.chmod(0o755)
    if is_shared:
        (tmp_path / "something else").touch()
    Database(tmp_path).close()
    assert modes(tmp_path, *files) == [folder_mode, 0o600, 0o600]
