import secrets

import pytest

from testkit.restarts import storing


@pytest.fixture
def name(client):
    """A queue name of this test's own."""
    chosen = secrets.token_hex(8)
    yield chosen
    if any(queue.name == chosen for queue in client.list_queues()):
        client.delete_queue(chosen)


@pytest.fixture
def stored(tmp_path):
    with storing(tmp_path) as server:
        yield server
