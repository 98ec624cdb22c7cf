"""A real nginx and logrotate, while `watch` is killed and restarted. FASTCLICK_SOAK_SECONDS makes it long."""

import gzip
import os
import random
import shutil
import socket
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from http.client import HTTPConnection
from itertools import count

import pytest
from unattended import column, loaded, until

SECONDS = float(os.environ.get("FASTCLICK_SOAK_SECONDS", 5))
REQUESTS_PER_SECOND = 1000
NGINX, LOGROTATE = (shutil.which(name, path=os.environ["PATH"] + ":/usr/sbin") for name in ("nginx", "logrotate"))
NGINX_CONF = """
daemon off; master_process off; pid nginx.pid; error_log error.log; events {{}}
http {{
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp; uwsgi_temp_path temp; scgi_temp_path temp;
    keepalive_requests 100000000;
    server {{ listen 127.0.0.1:{port}; access_log logs/access.log combined; return 204; }}
}}
"""
MODES = {"rename": "create\n delaycompress\n postrotate\n kill -USR1 {pid}\n endscript", "copytruncate": "copytruncate"}


@contextmanager
def ended(process):
    with process:
        try:
            yield process
        finally:
            process.kill()


@pytest.fixture
def nginx(tmp_path, logs):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (tmp_path / "nginx.conf").write_text(NGINX_CONF.format(port=port))
    client = HTTPConnection("127.0.0.1", port)

    def listens():
        with suppress(ConnectionRefusedError):
            client.connect()
            return True

    with ended(subprocess.Popen([NGINX, "-p", tmp_path, "-c", "nginx.conf", "-e", "error.log"])) as process:
        until(listens)
        yield process.pid, client
        client.close()


def traffic(client, pause, stop):
    """Returns the number of requests."""
    for number in count():
        if stop.wait(1 / REQUESTS_PER_SECOND):
            return number
        with pause:
            client.request("GET", f"/{number}", headers={"User-Agent": "soak " + "x" * 200})
            client.getresponse().read()


def rotate(config, pause, stop):
    chance = random.Random(1)
    while not stop.wait(chance.uniform(0.3, 2.5)):
        with pause:
            time.sleep(0.02)  # nginx logs a request after it has answered
            subprocess.run([LOGROTATE, "-f", "-s", config.with_name("state"), config], check=True, timeout=60)


@pytest.mark.skipif(not (NGINX and LOGROTATE), reason="needs nginx and logrotate")
@pytest.mark.parametrize("mode", MODES)
def test_every_logged_line_is_loaded_once(mode, nginx, logs, tmp_path, cli, db):
    pid, client = nginx
    (config := tmp_path / "logrotate.conf").write_text(
        f"{logs}/access.log {{\n rotate 2000\n compress\n {MODES[mode].format(pid=pid)}\n}}\n"
    )
    config.chmod(0o644)
    pause, stop, chance = threading.Lock(), threading.Event(), random.Random(2)

    with open(tmp_path / "watch.log", "wb") as log, ThreadPoolExecutor(2) as pool:
        requests = pool.submit(traffic, client, pause, stop)
        # copytruncate itself loses what is written between its two steps, so traffic pauses for it.
        rotations = pool.submit(rotate, config, pause if mode == "copytruncate" else nullcontext(), stop)
        try:
            deadline = time.monotonic() + SECONDS
            while time.monotonic() < deadline:
                with ended(cli.start("watch", logs, stderr=log)) as watch:
                    time.sleep(chance.uniform(0.1, min(SECONDS / 2, 10)))
                    assert watch.poll() is None
        finally:
            stop.set()
        rotations.result()
        expected = list(range(requests.result()))
        with ended(cli.start("watch", logs, stderr=log)) as watch:
            until(lambda: watch.pid in column(db, "select pid from fastclick.runs"))
            until(lambda: len(loaded(db)) >= len(expected))
            time.sleep(min(SECONDS / 10, 10))  # for anything that it would load twice
            watch.terminate()
            assert watch.wait(60) == 0

    texts = [(gzip.decompress if path.suffix == ".gz" else bytes)(path.read_bytes()) for path in logs.iterdir()]
    assert len(texts) > 1
    assert sorted(int(line.split()[6][1:]) for text in texts for line in text.splitlines()) == expected
    assert loaded(db) == expected
    assert column(db, "select count(*) from fastclick.rejects") == [0]
    assert "error" not in (tmp_path / "watch.log").read_text()
