"""What ArrayRecord files ask of a bucket."""

from testkit.array_records import array_record
from testkit.support import MIB
from testkit.tfrecords import flat


def test_opening_downloads_only_the_ends_and_a_record_only_its_chunk(own, s3, gateway, large):
    url = s3.put("large.array_record", array_record(large.records))
    gateway.requests.clear()
    data = own.dataset(url)
    assert gateway.bytes_asked < MIB // 2
    gateway.requests.clear()
    assert data[123] == large.records[123]
    assert gateway.bytes_asked < len(large.records[123]) + 200
    assert flat(own.read_records(url)) == large.records
    assert sorted(flat(data.batches(64, seed=1))) == sorted(large.records)
