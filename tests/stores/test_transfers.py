"""How objects are fetched: ahead, within bounds, and through trouble."""

import math
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

import shapewire as sw
from shapewire._base.buffers import allocate
from shapewire._base.limits import MAX_STORE_REQUESTS
from shapewire._wire.urls import parse_url
from shapewire_server.storage.objects import ObjectStore
from shapewire_server.storage.objects.requests import _POOL
from testkit.buckets import cloud_at
from testkit.support import MIB, in_process, wait_until
from testkit.tfrecords import flat, tfrecord


@pytest.fixture
def held(gateway):
    """Until it is set, no range is answered."""
    released = threading.Event()
    gateway.before = lambda request: request.range and released.wait(30) and None
    yield released
    released.set()


def opened(url):
    return ObjectStore.holding(parse_url(url)).open(url)


def ranges_asked(gateway):
    return [request.range for request in gateway.requests if request.range]


def test_requests_go_in_parallel_and_hold_no_worker(large, gateway, held):
    with in_process("--workers", 1) as client, ThreadPoolExecutor(1) as reader:
        records = reader.submit(lambda: flat(client.read_records(large.url)))
        try:
            wait_until(lambda: len(ranges_asked(gateway)) >= 4)
            assert client.read_text_literal(b"s32[]\n(): 7\n", timeout=10).to_numpy() == 7
        finally:
            held.set()
        assert records.result() == large.records


def test_looking_up_many_names_goes_in_parallel_and_holds_no_worker(s3, gateway):
    urls = [s3.put(f"named/{number}", tfrecord([b"r"])) for number in range(8)]
    all_asked = threading.Barrier(len(urls), timeout=20)
    gateway.before = lambda request: request.method == "HEAD" and all_asked.wait() and None
    with in_process("--workers", 1) as client:
        assert flat(client.read_records(urls)) == [b"r"] * 8
    assert not all_asked.broken


def test_a_process_has_only_so_many_requests_in_flight(large, gateway, held):
    file = opened(large.url)
    fills = [file.fill([(at, allocate(10))]) for at in range(MAX_STORE_REQUESTS + 40)]
    futures = [next(fill) for fill in fills]
    wait_until(lambda: len(ranges_asked(gateway)) == MAX_STORE_REQUESTS)
    assert (_POOL().busy, _POOL().queued) == (MAX_STORE_REQUESTS, 40)
    for fill in fills[-20:]:
        fill.close()
    held.set()
    for future in futures:
        future.result()
    assert len(ranges_asked(gateway)) == len(fills) - 20
    assert next(fills[7]).tobytes() == large.data[7:17]


def test_a_small_budget_is_kept_to(large, gateway):
    with in_process("--memory-bytes", "8MiB") as client:
        batches = client.read_records(large.url, 4)
        first = next(batches).tolist()
        assert gateway.bytes_asked < 4 * MIB
        assert first + flat(batches) == large.records
        whole = client.read_literal(large.url, f"u16[{len(large.data) // 2}]", byte_order="big")
    assert whole.to_numpy().byteswap().tobytes() == large.data[: len(large.data) // 2 * 2]


def test_a_timeout_ends_the_wait_for_a_store(own, large, held):
    with pytest.raises(sw.DeadlineExceededError):
        flat(own.read_records(large.url, timeout=0.2))


@pytest.mark.parametrize("hidden", [set(), {"etag"}], ids=["by-etag", "by-date"])
def test_a_broken_transfer_goes_on_from_its_offset(own, s3, large, gateway, hidden):
    gateway.hidden, gateway.cut_after = hidden, lambda request: 3 * MIB // 2
    assert flat(own.read_records(s3.signed("large.tfrecord", gateway.address))) == large.records
    assert len(gateway.cuts) > 8
    # With no ETag, a block is asked for once more before it goes on from an offset.
    starts = Counter(asked.start for asked in ranges_asked(gateway))
    assert max(starts.values()) == 1 + len(hidden)


def test_a_read_that_outlasts_an_outage_fetches_only_the_rest(large, gateway):
    refusals = []

    def refuse_the_end(request):
        if request.range and request.range.stop == len(large.data) and len(refusals) < 14:
            refusals.append(len(gateway.requests))
            return 503, b""

    gateway.before = refuse_the_end
    with sw.connect() as client:
        assert flat(client.read_records(large.url, 8)) == large.records
    del gateway.requests[: refusals[-1]]
    assert 0 < gateway.bytes_asked < len(large.data) / 2


@pytest.mark.parametrize("size", [1, 0.01], ids=["same-size", "shorter"])
@pytest.mark.parametrize("cut_after", [math.inf, 100_000], ids=["between-requests", "in-a-request"])
def test_an_object_that_is_replaced_is_never_mixed(s3, large, gateway, size, cut_after):
    url = s3.put("replaced", large.data)
    other = tfrecord(reversed(large.records))[: int(len(large.data) * size)]
    is_replaced, lock = threading.Event(), threading.Lock()

    def replace(request):
        with lock:
            if request.range and request.range.start and not is_replaced.is_set():
                s3.put("replaced", other)
                is_replaced.set()

    gateway.before, gateway.cut_after = replace, lambda request: cut_after
    records = []
    changed = pytest.raises(sw.DataLossError, match="changed while it was being read")
    with in_process("--memory-bytes", "8MiB") as client, changed:
        records.extend(batch[0] for batch in client.read_records(url, 1))
    assert records == large.records[: len(records)]


def test_reopening_costs_no_request(large, gateway):
    version = opened(large.url).version
    gateway.requests.clear()
    file = ObjectStore.holding(parse_url(large.url)).reopen(large.url, version)
    assert not gateway.requests
    file.read_into(5, target := allocate(len(large.data) - 5))
    assert target.tobytes() == large.data[5:]


def test_an_identity_tells_services_apart_and_holds_no_secret(s3, large, gateway):
    identity = opened(large.url).identity
    assert opened("s3://data//large.tfrecord").identity == identity
    with cloud_at(s3.address):
        assert opened(large.url).identity != identity
    url = parse_url(s3.signed("large.tfrecord", gateway.address))
    assert url.query[-20:] not in ObjectStore.holding(url).open(url.shown).identity


@pytest.mark.parametrize("stalls", ["range", "is_listing"])
def test_a_stalled_store_holds_no_worker_and_does_not_delay_close(s3, gateway, stalls):
    s3.put("stalled/model.safetensors", bytes(MIB))
    s3.put("stalled/inner/part", b"")
    is_stalled, released = threading.Event(), threading.Event()

    def stall(request):
        if getattr(request, stalls) and "prefix=stalled%2F&" not in f"{request.path}&":
            is_stalled.set()
            released.wait(60)

    gateway.before = stall
    with in_process("--workers", 1) as client, ThreadPoolExecutor() as threads:
        try:
            if stalls == "range":
                waiting = threads.submit(client.load, "s3://data/stalled/model.safetensors")
            else:
                waiting = threads.submit(client.list_files, "s3://data/stalled")
            assert is_stalled.wait(20)
            assert client.load(b"f32[1] {7}", timeout=20).popitem()[1].to_numpy() == [7]
            threads.submit(client.close).result(20)
            assert isinstance(waiting.exception(20), sw.FailedPreconditionError)
        finally:
            released.set()
