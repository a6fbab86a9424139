"""A real S3 server on loopback, and variables that keep every cloud client there."""

import json
import os
import socket
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from pathlib import Path
from unittest import mock

import obstore
from obstore.store import S3Store

from testkit.support import program, wait_until

KEY, SECRET = "dummy-key-id", "dummy-secret-key"
BUCKET = "data"
NOWHERE = "127.0.0.1:1"  # Nothing listens there.

_IDENTITIES = [
    {
        "name": "tests",
        "credentials": [{"accessKey": KEY, "secretKey": SECRET}],
        "actions": ["Admin", "Read", "List", "Write"],
    },
    {"name": "anonymous", "actions": [f"{verb}:{BUCKET}/public/*" for verb in ("Read", "List")]},
]


@contextmanager
def cloud_at(address, **changes):
    """In the block, every store is at this address. A change of None unsets its variable."""
    variables = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("AWS_", "GOOGLE_", "CLOUDSDK_", "AZURE_", "IDENTITY_"))
        and not name.upper().endswith("_PROXY")
    }
    for cloud in ("AWS", "GOOGLE", "AZURE"):
        variables[f"{cloud}_ALLOW_HTTP"] = "true"
    variables |= {
        "AWS_ENDPOINT": f"http://{address}",
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_METADATA_ENDPOINT": f"http://{NOWHERE}",
        "AWS_ENDPOINT_URL_STS": f"http://{NOWHERE}",
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_CONFIG_FILE": os.devnull,
        "GOOGLE_BASE_URL": f"http://{address}",
        "GOOGLE_SKIP_SIGNATURE": "true",
        "GCE_METADATA_HOST": NOWHERE,
        "GCE_METADATA_ROOT": NOWHERE,
        "GCE_METADATA_IP": NOWHERE,
        "AZURE_STORAGE_ENDPOINT": f"http://{address}",
        "AZURE_STORAGE_ACCOUNT_NAME": "dummy",
        "AZURE_SKIP_SIGNATURE": "true",
        "AZURE_AUTHORITY_HOST": f"http://{NOWHERE}",
        "AZURE_MSI_ENDPOINT": f"http://{NOWHERE}",
    }
    variables = {name: value for name, value in (variables | changes).items() if value is not None}
    with mock.patch.dict(os.environ, variables, clear=True):
        yield


class S3:
    """One bucket. Anybody may read what is under public/."""

    def __init__(self, address):
        self.address = address
        with cloud_at(address):
            self.bucket = S3Store(BUCKET)

    def put(self, key, data):
        """Returns its URL."""
        self.bucket.put(key, data)
        return f"s3://{BUCKET}/{key}"

    def signed(self, key, address):
        """A URL that needs no credentials, for a server at `address` that leads here."""
        with cloud_at(address):
            return obstore.sign(S3Store(BUCKET), "GET", key, timedelta(hours=1))

    def put_folder(self, prefix, folder):
        for path in Path(folder).rglob("*"):
            if path.is_file():
                self.put(f"{prefix}/{path.relative_to(folder)}", path)
        return f"s3://{BUCKET}/{prefix}"


@contextmanager
def s3_server():
    services = ["master", "volume", "filer", "s3"]
    names = [f"{service}.port{kind}" for service in services for kind in ("", ".grpc")]
    ports = dict(zip(names, _free_ports(len(names)), strict=True))
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "s3.json").write_text(json.dumps({"identities": _IDENTITIES}))
        command = [
            program("weed"),
            "-logtostderr=true",
            "server",
            "-ip=127.0.0.1",
            "-ip.bind=127.0.0.1",
            "-master.telemetry=false",
            "-master.peers=none",
            "-master.volumeSizeLimitMB=8192",
            "-volume.max=64",
            "-volume.minFreeSpace=0",
            "-dir=.",
            "-filer.localSocket=filer.sock",
            "-s3",
            "-s3.config=s3.json",
            "-s3.localSocket=s3.sock",
            "-s3.port.iceberg=0",
            *(f"-{name}={port}" for name, port in ports.items()),
        ]
        # One volume is enough, and a new server is slow to make a second.
        variables = os.environ | {"WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"}
        with (
            open(Path(folder, "log"), "w") as log,
            subprocess.Popen(command, cwd=folder, env=variables, stdout=log, stderr=log) as process,
        ):

            def is_listening():
                assert process.poll() is None, Path(log.name).read_text()[-2000:]
                with socket.socket() as probe:
                    return not probe.connect_ex(("127.0.0.1", ports["s3.port"]))

            try:
                wait_until(is_listening, 60)
                s3 = S3(f"127.0.0.1:{ports['s3.port']}")
                s3.put("first", b"An administrator's first object makes the bucket.")
                yield s3
            finally:
                process.kill()
                for service in services:
                    port = ports[f"{service}.port.grpc"]
                    Path(f"/tmp/seaweedfs-{service}-grpc-{port}.sock").unlink(missing_ok=True)


def _free_ports(count):
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in held]
