"""A real S3 server, SeaweedFS, on loopback."""

import json
import secrets
from contextlib import contextmanager, suppress

import s3fs

from catalog.stack import processes
from catalog.stack.cache import conda_prefix
from catalog.stack.ports import free_port
from catalog.stack.processes import Service
from tests.stacks import wait_until


@contextmanager
def s3_bucket(folder, bucket):
    """Yield the `AWS_*` variables that reach a new bucket, and a file system for looking in it."""
    weed = conda_prefix("seaweedfs", "SeaweedFS", "seaweedfs") / "bin/weed"
    (folder / "logs").mkdir(parents=True)
    key, secret = secrets.token_hex(8), secrets.token_hex(16)
    credentials = [{"accessKey": key, "secretKey": secret}]
    user = {"name": "catalog", "credentials": credentials, "actions": ["Admin", "Read", "Write"]}
    (folder / "users.json").write_text(json.dumps({"identities": [user]}))
    ports = {}
    for part in ("master", "volume", "filer", "s3"):
        for kind in ("port", "port.grpc"):
            while (port := free_port()) in ports.values():
                pass
            ports[f"{part}.{kind}"] = port
    options = {
        "dir": folder,
        "ip": "127.0.0.1",
        "ip.bind": "127.0.0.1",
        "master.telemetry": "false",
        "master.volumeSizeLimitMB": 64,
        "master.peers": "none",
        "volume.max": 32,
        "volume.minFreeSpace": 0,
        "s3": "true",
        "s3.config": folder / "users.json",
        "s3.port.iceberg": 0,
        **ports,
    }
    command = [str(weed), "server", *(f"-{name}={value}" for name, value in options.items())]
    server = Service("seaweedfs", folder, command)
    endpoint = f"http://127.0.0.1:{ports['s3.port']}"
    files = s3fs.S3FileSystem(
        key=key, secret=secret, endpoint_url=endpoint, use_listings_cache=False
    )

    def takes_files():
        assert not server.poll_exit(), server.log_tail()
        with suppress(Exception):  # it refuses in several ways while it starts
            files.makedirs(bucket, exist_ok=True)
            files.pipe(f"{bucket}/first", b"written")
            return True

    server.start()
    try:
        wait_until(takes_files, what="SeaweedFS")
        variables = {
            "AWS_ACCESS_KEY_ID": key,
            "AWS_SECRET_ACCESS_KEY": secret,
            "AWS_ENDPOINT_URL": endpoint,
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        yield variables, files
    finally:
        processes.stop([server.identity], 0)
