"""Uploads a large access log to `fastclick serve`, loads it, and prints the memory of the server and of its worker."""

import argparse
import base64
import hashlib
import os
import re
import secrets
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import cycle

import httpx

from bench.rig import temporary_server
from fastclick.generate import access_log

REQUESTS = 8  # each far larger than the page's, so that a server that held one in memory would show


def log(pieces: list[bytes], size: int) -> Iterator[bytes]:
    for piece in cycle(pieces):
        if size <= 0:
            return
        size -= len(piece)
        yield piece


def resident_mb(parent: int) -> tuple[float, float]:
    """Of a process, and of its children."""
    listing = subprocess.run(["ps", "-A", "-o", "pid=,ppid=,rss="], capture_output=True, text=True, check=True).stdout
    rows = [[int(number) for number in line.split()] for line in listing.splitlines()]
    own, children = (sum(row[2] for row in rows if row[column] == parent) * 1024 / 1e6 for column in (0, 1))
    return own, children


def measure(api: httpx.Client, pid: int, size: int) -> None:
    pieces, digest, part = list(access_log(100_000)), hashlib.sha256(), size // REQUESTS
    size = 0
    for _ in range(REQUESTS):
        for piece in log(pieces, part):
            digest.update(piece)
            size += len(piece)
    metadata = {"sha256": digest.hexdigest(), "options": '{"job": "crawl"}'}
    encoded = ",".join(f"{key} {base64.b64encode(value.encode()).decode()}" for key, value in metadata.items())
    created = api.post("/api/uploads", headers={"Upload-Length": str(size), "Upload-Metadata": encoded})
    location, offset, started = created.raise_for_status().headers["Location"], "0", time.perf_counter()
    samples = [resident_mb(pid)]
    print(f"before the upload: server {samples[0][0]:.0f} MB")

    def watched() -> Iterator[bytes]:
        for piece in log(pieces, part):
            yield piece
            samples.append(resident_mb(pid))

    for _ in range(REQUESTS):
        headers = {"Upload-Offset": offset, "Content-Type": "application/offset+octet-stream"}
        offset = api.patch(location, headers=headers, content=watched()).raise_for_status().headers["Upload-Offset"]
        print(f"{int(offset) / 1e9:.2f} GB after {time.perf_counter() - started:.0f} s: {samples[-1][0]:.0f} MB")
    while not (task := api.get("/api/tasks").json()[0])["ended_at"]:
        samples.append(resident_mb(pid))
        time.sleep(0.2)
    server, worker = map(max, zip(*samples, strict=True))
    print(f"{task['status']}, {task['records']:,} records. At most: server {server:.0f} MB, worker {worker:.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.upload", description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=2)
    size, token = int(parser.parse_args().gigabytes * 1e9), secrets.token_hex()
    with temporary_server() as database, tempfile.TemporaryDirectory() as uploads:
        command = [sys.executable, "-m", "fastclick", "serve", "--port", "0", "--uploads", uploads]
        env = os.environ | {"FASTCLICK_DSN": database.dsn, "FASTCLICK_TOKEN": token}
        with subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True) as server:
            try:
                said = server.stderr.readline()
                url = re.search(r"http://[^/]+", said) or sys.exit(said)
                headers = {"Authorization": f"Bearer {token}", "Tus-Resumable": "1.0.0"}
                with httpx.Client(base_url=url[0], headers=headers, timeout=120, trust_env=False) as api:
                    measure(api, server.pid, size)
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
