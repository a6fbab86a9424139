import asyncio
import io
import multiprocessing
import os
import pickle
import re
import socket
import stat
import subprocess
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

import shapewire as sw
from testkit.support import MIB, serving, wait_until
from testkit.unreliable import Relay


def test_the_asyncio_client(tmp_path):
    (tmp_path / "six").write_bytes(bytes(range(6)))

    async def scenario():
        async with sw.aio.connect() as client:
            packed, text, strings = await asyncio.gather(
                client.read_literal(bytes(5 * MIB), f"u8[{5 * MIB}]"),
                client.read_text_literal(io.BytesIO(b"s8[]\n(): 4")),
                client.decode_compressed([zlib.compress(b"x")], "zlib"),
            )
            assert (packed.to_numpy().size, text.to_numpy(), strings.tolist()) == (
                5 * MIB,
                4,
                [b"x"],
            )
            async with client.open_packed(tmp_path / "six") as reader:
                assert (await reader.read("u8[6]")).to_numpy().tolist() == list(range(6))
                assert reader.exhausted
            with pytest.raises(sw.OutOfRangeError):
                await client.read_literal(b"", "u8[]")

    asyncio.run(scenario())


def test_an_error_during_a_long_upload_keeps_its_status(server):
    text = b"f32[1]\nbad\n" + b"(0): 1\n" * 3_000_000

    async def scenario():
        async with sw.aio.connect(server.address, retries=0) as client:
            for _ in range(60):
                with pytest.raises(sw.InvalidArgumentError, match="line 2"):
                    await client.read_text_literal(text)

    asyncio.run(scenario())


def test_the_blocking_client_works_inside_an_event_loop(client):
    async def notebook_cell():
        return client.read_literal(b"\3", "u8[]").to_numpy()

    assert asyncio.run(notebook_cell()) == 3


def test_threads_share_a_client(client):
    def read(value):
        return int(client.read_literal(bytes([value]), "u8[]").to_numpy())

    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(read, range(200))) == list(range(200))


def read_three(client):
    return int(client.read_literal(b"\3", "u8[]").to_numpy())


def test_a_pickled_client_shares_a_private_server_without_owning_it():
    with sw.connect() as client:
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            assert pool.apply(read_three, (client,)) == 3
        pickle.loads(pickle.dumps(client)).close()
        assert read_three(client) == 3
    with pytest.raises(sw.FailedPreconditionError, match="closed"):
        read_three(client)


def test_a_private_server_is_its_owners_alone_and_ends_with_it():
    program = (
        "import shapewire as sw; c = sw.connect(); c.list_queues(); print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program], **pipes) as owner:
        owner.stdout.readline()
        (server,) = psutil.Process(owner.pid).children()
        folder = server.cmdline()[-2]
        assert stat.S_IMODE(os.stat(folder).st_mode) == 0o700
        assert not server.net_connections("inet")
        owner.kill()
    wait_until(lambda: not os.path.exists(folder))


@pytest.mark.parametrize(
    ("missing", "advice"),
    [
        ("zlib_ng", "server extra"),
        ("uvloop", "server extra"),  # Only the private server needs it.
        ("shapewire_server.native._loops", "compiler"),
    ],
)
def test_services_that_cannot_start_give_the_command_that_mends_them(tmp_path, missing, advice):
    (tmp_path / "sitecustomize.py").write_text(f"import sys; sys.modules[{missing!r}] = None")
    path = os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])
    done = subprocess.run(
        [sys.executable, "-c", "import shapewire; shapewire.connect().list_queues()"],
        env=os.environ | {"PYTHONPATH": path},
        capture_output=True,
        text=True,
    )
    wanted = rf"FailedPreconditionError: .*{advice}.* -m pip install .*\[server\]"
    assert re.search(wanted, done.stderr.splitlines()[-1])


def test_an_unreachable_server_is_unavailable():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        with (
            sw.connect(address, retries=1) as client,
            pytest.raises(sw.UnavailableError, match=address),
        ):
            read_three(client)


def test_a_cut_call_is_repeated_only_if_its_source_can_be():
    data = os.urandom(8 * MIB)

    class Pipe(io.BytesIO):
        def seekable(self):
            return False

    with serving() as server, Relay(server.address) as relay, sw.connect(relay.address) as client:
        relay.cut_after(3 * MIB)
        assert (
            client.read_literal(io.BytesIO(data), f"u8[{len(data)}]").to_numpy().tobytes() == data
        )
        assert relay.cuts == 1
        relay.cut_after(3 * MIB)
        with pytest.raises(sw.UnavailableError):
            client.read_literal(Pipe(data), f"u8[{len(data)}]")


def test_a_failing_file_is_reported_and_not_taken_for_its_end(client):
    class Failing(io.BytesIO):
        def read(self, size):
            if self.tell():
                raise OSError(5, "Input/output error")
            return super().read(14)

    with pytest.raises(sw.Error, match="Input/output error"):
        client.read_text_literal(Failing(b"f32[2]\n(0): 1\n(1): 2\n"))


def test_errors_survive_pickling():
    error = pickle.loads(pickle.dumps(sw.ResourceExhaustedError("busy", retryable=True)))
    assert (error.code.name, str(error), error.retryable) == ("RESOURCE_EXHAUSTED", "busy", True)
