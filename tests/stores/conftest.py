import random
from types import SimpleNamespace

import pytest

import shapewire as sw
from testkit.tfrecords import tfrecord


@pytest.fixture(autouse=True)
def on_loopback(gateway):
    """No test here can reach a real store."""


@pytest.fixture
def own():
    with sw.connect(retries=0) as client:
        yield client


@pytest.fixture(scope="session")
def large(s3):
    """24 MB of records, which take many requests."""
    generator = random.Random(0)
    records = [generator.randbytes(generator.randrange(20_000, 100_000)) for _ in range(400)]
    data = tfrecord(records)
    return SimpleNamespace(url=s3.put("large.tfrecord", data), records=records, data=data)
