"""A URL works wherever a path does."""

import asyncio
import gzip
import io
import json
import multiprocessing
import ssl
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import numpy as np
import pytest
import safetensors.numpy
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

import shapewire as sw
from testkit.buckets import cloud_at
from testkit.gateway import Gateway
from testkit.support import MIB, SAMPLES, run_cli
from testkit.tfrecords import example, flat, tfrecord

VALUES = np.arange(5 * MIB, dtype=np.int32)


@pytest.fixture(scope="module")
def packed(s3):
    return s3.put("values.bin", VALUES.tobytes())


@pytest.fixture(scope="module")
def tree(s3):
    """Each file's one record is its own name."""
    names = ["a-0", "a-1", "a-10", "b-0", ".hidden", "x/a-0", "y/a-0", "y/z/a-0", "odd[1] %41#é"]
    for name in names:
        s3.put(f"tree/{name}", tfrecord([name.encode()]))
    s3.put("tree-2/a-0", tfrecord([b"a sibling"]))
    return "s3://data/tree"


def test_records(own, large):
    assert flat(own.read_records(large.url)) == large.records


def test_compressed_records_and_an_empty_file(own, s3):
    s3.put("mixed/0", gzip.compress(tfrecord([example(n=[1]), example(n=[2])])))
    s3.put("mixed/1", b"")
    s3.put("mixed/2", tfrecord([example(n=[3])]))
    (batch,) = own.read_examples("s3://data/mixed/*", {"n": sw.Feature("s64[]")})
    assert batch["n"].tolist() == [1, 2, 3]


def test_asyncio(large):
    async def read():
        async with sw.aio.connect() as client:
            return [batch async for batch in client.read_records(large.url)]

    assert flat(asyncio.run(read())) == large.records


def test_packed_values_are_fetched_from_their_offset_alone(own, packed, gateway):
    assert np.array_equal(own.read_literal(packed, f"s32[{len(VALUES)}]").to_numpy(), VALUES)
    gateway.requests.clear()
    assert own.read_literal(packed, "s32[2]", offset=4000).to_numpy().tolist() == [1000, 1001]
    assert gateway.bytes_asked == 8
    swapped = own.read_literal(packed, f"s32[{len(VALUES)}]", byte_order="big")
    assert np.array_equal(swapped.to_numpy(), VALUES.byteswap())


def test_a_packed_reader_notices_a_new_version(own, s3):
    url = s3.put("reader.bin", bytes([1, 2]))
    with own.open_packed(url) as reader:
        assert reader.read("u8[]").to_numpy() == 1
        s3.put("reader.bin", bytes([3, 4]))
        with pytest.raises(sw.DataLossError, match="changed"):
            reader.read("u8[]")


def test_dumps(own, s3):
    saved = io.BytesIO()
    np.save(saved, VALUES[:9])
    (tensor,) = own.load(
        s3.put("a.npy.gz", gzip.compress(saved.getvalue())), compression="GZIP"
    ).values()
    assert tensor.to_numpy().tolist() == list(range(9))


def test_open_fetches_only_the_tensor_that_is_asked_for(own, s3, gateway):
    url = s3.put("w.safetensors", safetensors.numpy.save({"large": VALUES, "small": VALUES[:3]}))
    with own.open(url) as tensors:
        assert tensors["small"].to_numpy().tolist() == [0, 1, 2]
        assert gateway.bytes_asked < MIB
        assert np.array_equal(tensors["large"].to_numpy(), VALUES)


@pytest.mark.parametrize("name", ["saved_model", "saved_model/", "tf2", "tf2_maxshard/ckpt-1"])
def test_checkpoints(own, s3, name):
    folder = name.partition("/")[0]
    s3.put_folder(f"weights/{folder}", SAMPLES / "weights" / folder)
    assert own.load(f"s3://data/weights/{name}") == own.load(SAMPLES / "weights" / name)


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("a-*", ["a-0", "a-1", "a-10"]),
        ("a-?", ["a-0", "a-1"]),
        ("[ab]-0", ["a-0", "b-0"]),
        ("[!xy]*", ["a-0", "a-1", "a-10", "b-0", "odd[1] %41#é"]),
        ("**/a-0", ["a-0", "x/a-0", "y/a-0", "y/z/a-0"]),
        (".*", [".hidden"]),
        ("*/a-0", ["x/a-0", "y/a-0"]),
        ("y//z/../a-*", ["y/a-0"]),
        ("odd[1] %41#é", ["odd[1] %41#é"]),
    ],
)
def test_globs(own, tree, pattern, names):
    assert flat(own.read_records(f"{tree}/{pattern}")) == [name.encode() for name in names]


def test_shards_take_turns_at_a_globs_files_and_fetch_no_others(own, tree, gateway):
    assert flat(own.read_records(f"{tree}/a-?", shard=(1, 2))) == [b"a-1"]
    assert [r.path for r in gateway.requests if not r.is_listing] == ["/data/tree/a-1"]


def test_a_listing_of_several_pages_is_whole_and_costs_no_request_a_file(own, s3, gateway):
    names = [f"{number:04}" for number in range(1100)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda name: s3.put(f"many/{name}", tfrecord([name.encode()])), names))
    assert flat(own.read_records("s3://data/many/*")) == [name.encode() for name in names]
    assert sum(request.is_listing for request in gateway.requests) == 2
    assert len(gateway.requests) == 2 + len(names)


def test_a_public_bucket_needs_one_setting(own, s3, gateway):
    url = s3.put("public/r", tfrecord([b"open"]))
    no_keys = {"AWS_ACCESS_KEY_ID": None, "AWS_SECRET_ACCESS_KEY": None}
    with cloud_at(gateway.address, AWS_SKIP_SIGNATURE="true", **no_keys):
        assert flat(own.read_records(url)) == [b"open"]


@pytest.mark.parametrize(
    "url", ["gs://data/public/g/*", "az://data/public/g/r", "S3://data/public/g/r"]
)
def test_the_other_clients_read_what_an_s3_server_can_give_them(own, s3, url):
    s3.put("public/g/r", tfrecord([b"open"]))
    assert flat(own.read_records(url)) == [b"open"]


def test_the_question_mark_of_a_signed_url_is_no_wildcard(own, s3, large, gateway):
    assert flat(own.read_records(s3.signed("large.tfrecord", gateway.address))) == large.records
    s3.put("signed/a b[1]%41", tfrecord([b"odd"]))
    assert flat(own.read_records(s3.signed("signed/a b[1]%41", gateway.address))) == [b"odd"]


def test_a_web_server_with_no_etag_or_ranges(own, s3, large, gateway):
    s3.put("public/small", tfrecord([b"small"]))
    gateway.hidden = {"etag"}
    assert flat(own.read_records(s3.signed("large.tfrecord", gateway.address))) == large.records
    gateway.hidden = {"etag", "range"}
    assert flat(own.read_records(f"http://{gateway.address}/data/public/small")) == [b"small"]
    with pytest.raises(sw.FailedPreconditionError, match="does not serve parts"):
        flat(own.read_records(s3.signed("large.tfrecord", gateway.address)))


def test_a_small_file_with_no_etag_or_date_is_known_by_its_content(own, s3, gateway):
    def put(value):
        tensors = {name: np.full(50_000, value, np.float32) for name in "ab"}
        s3.put("public/unmarked", safetensors.numpy.save(tensors))

    gateway.hidden = {"etag", "last-modified"}
    url = f"http://{gateway.address}/data/public/unmarked"
    put(1)
    tensors = own.open(url)
    assert tensors["a"].to_numpy().tolist() == [1] * 50_000
    put(2)
    with pytest.raises(sw.DataLossError, match="changed"):
        tensors["b"]
    assert own.load(url)["b"].to_numpy().tolist() == [2] * 50_000
    assert not any(request.range for request in gateway.requests)


def test_records_with_no_etag_or_date_are_indexed_anew(own, s3, gateway):
    gateway.hidden = {"etag", "last-modified"}
    url = f"http://{gateway.address}/data/public/unmarked-records"
    for records in ([b"x" * 48] * 2, [b"y" * 16] * 4):
        s3.put("public/unmarked-records", tfrecord(records))
        assert list(own.dataset(url)) == flat(own.read_records(url)) == records


def test_a_large_file_with_no_etag_or_date_is_refused(client_with, s3, gateway):
    s3.put("public/unmarked-large", tfrecord([bytes(2 * MIB)]))
    gateway.hidden = {"etag", "last-modified"}
    refused = pytest.raises(sw.FailedPreconditionError, match=r"neither ETag.*download it first")
    with client_with("--data-root", f"http://{gateway.address}/data/public") as client, refused:
        flat(client.read_records(sw.ServerFile("unmarked-large")))


def test_tls_needs_a_certificate_that_is_trusted(own, s3, gateway, tmp_path):
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=web")
    now, day = datetime.now(UTC), timedelta(1)
    draft = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    loopback = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
    certificate = draft.add_extension(loopback, critical=False).sign(key, hashes.SHA256())
    (tmp_path / "crt").write_bytes(certificate.public_bytes(Encoding.PEM))
    secret = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    (tmp_path / "key").write_bytes(secret)
    context, web = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), Gateway(s3.address)
    context.load_cert_chain(tmp_path / "crt", tmp_path / "key")
    web.socket = context.wrap_socket(web.socket, server_side=True)
    s3.put("public/tls", tfrecord([b"safe"]))
    with web:
        url = f"https://{web.address}/data/public/tls"
        with pytest.raises(sw.FailedPreconditionError, match="SSL_CERT_FILE"):
            flat(own.read_records(url))
        with cloud_at(gateway.address, SSL_CERT_FILE=str(tmp_path / "crt")):
            assert flat(own.read_records(url)) == [b"safe"]


def test_a_queue_is_filled_from_a_bucket(own, tree):
    queue = own.queue("names", ["string"], [()], capacity=9)
    queue.fill(f"{tree}/a-?")
    assert queue.dequeue_many(2)[0].tolist() == [b"a-0", b"a-1"]


def test_commands(s3, gateway, tmp_path):
    s3.put("cli/text.gz", gzip.compress(b"words"))
    url = s3.put("cli/records", tfrecord([example(n=[1])] * 3))
    assert json.loads(run_cli("inspect", "--json", url).stdout)["records"] == 3
    signed = s3.signed("cli/text.gz", gateway.address)
    assert run_cli("read", signed, "--shape", "u8[5]", "-o", tmp_path / "w.npy").returncode == 0
    assert np.load(tmp_path / "w.npy").tobytes() == b"words"
    assert b"the output is a URL" in run_cli("decompress", signed, "-o", url).stderr


def test_forked_processes_read_while_their_parent_does(own, large):
    def read_and_fork(depth):
        batches = own.read_records(large.url, 10)
        records = next(batches).tolist()
        if depth:
            child = multiprocessing.get_context("fork").Process(
                target=read_and_fork, args=[depth - 1]
            )
            child.start()
            child.join(30)
            child.kill()
            assert child.exitcode == 0
        assert records + flat(batches) == large.records

    read_and_fork(2)


def test_a_forked_process_that_cannot_load_obstore_anew_gives_the_way_on(own, large, monkeypatch):
    def read():
        with pytest.raises(sw.FailedPreconditionError, match=r"survive a fork.*'spawn'"):
            flat(own.read_records(large.url))

    monkeypatch.setattr("tempfile.tempdir", "/no/such/folder")
    child = multiprocessing.get_context("fork").Process(target=read)
    child.start()
    child.join(30)
    assert child.exitcode == 0
